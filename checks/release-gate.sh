#!/usr/bin/env bash
# The gate that a deploy script calls. It exits 0 only after a proof has passed.
#
#     checks/release-gate.sh --profile deploy-host --artifact dist/app.tar && ./deploy.sh
#
# The options are those of `matrix prove`. With MATRIX_PUBLIC_KEY set to the path of a public key, the proof must also
# be signed (--key or MATRIX_SIGNING_KEY), and is verified for the same profile and artifacts. It then also takes
# --require, --commit and --strict, and passes them on to `matrix verify`.
set -euo pipefail

matrix=${MATRIX:-matrix}
here=$(cd "$(dirname "$0")/.." && pwd)
[ -n "${MATRIX:-}" ] || [ ! -x "$here/.venv/bin/matrix" ] || matrix=$here/.venv/bin/matrix

out=$here/reports/gate
to_prove=(-f "$here/matrix.yaml" --out "$out")
must_agree=(--max-age 24h)
asks=
while [ $# -gt 0 ]; do
  case $1 in
    --out=* | --profile=* | --artifact=* | --require=* | --commit=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  case $1 in
    --out) out=${2:?$1 needs a value}; to_prove+=("$1" "$2"); shift ;;
    --profile | --artifact) must_agree+=("$1" "${2:?$1 needs a value}"); to_prove+=("$1" "$2"); shift ;;
    --require | --commit) asks=$1; must_agree+=("$1" "${2?$1 needs a value}"); shift ;;
    --strict) asks=$1; must_agree+=("$1") ;;
    -h* | --help) sed -n '2,8s/^# \{0,1\}//p' "$0"; exit 2 ;;
    *) to_prove+=("$1") ;;
  esac
  shift
done
if [ -n "$asks" ] && [ -z "${MATRIX_PUBLIC_KEY:-}" ]; then
  echo "$asks is checked against the signed proof, so it needs MATRIX_PUBLIC_KEY. Deploy blocked." >&2
  exit 2
fi
for name in MATRIX_SIGNING_KEY MATRIX_PUBLIC_KEY; do
  if [ -z "${!name-unset}" ]; then  # a CI secret that this job may not read arrives empty
    echo "$name is set but empty. Give it the key, or unset it. Deploy blocked." >&2
    exit 2
  fi
done

trap 'echo "Deploy blocked." >&2' ERR
"$matrix" prove "${to_prove[@]}"
if [ -n "${MATRIX_PUBLIC_KEY:-}" ]; then
  "$matrix" verify "$out" --key "$MATRIX_PUBLIC_KEY" "${must_agree[@]}"
fi
echo "The deploy may go on."
