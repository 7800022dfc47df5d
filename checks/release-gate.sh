#!/usr/bin/env bash
# The gate that a deploy script calls. It exits 0 only after a proof has passed.
#
#     checks/release-gate.sh --profile deploy-host --artifact dist/app.tar && ./deploy.sh
#
# The options are those of `matrix prove`. With MATRIX_PUBLIC_KEY set to the path of a public key, the proof must also
# be signed (--key or MATRIX_SIGNING_KEY), and is verified for the same profile and artifacts.
set -euo pipefail

matrix=${MATRIX:-matrix}
here=$(cd "$(dirname "$0")/.." && pwd)
[ -n "${MATRIX:-}" ] || [ ! -x "$here/.venv/bin/matrix" ] || matrix=$here/.venv/bin/matrix

out=$here/reports/gate
must_agree=(--max-age 24h)
previous=
for word in "$@"; do
  case $previous in
    --out) out=$word ;;
    --profile | --artifact) must_agree+=("$previous" "$word") ;;
  esac
  case $word in
    --out=*) out=${word#*=} ;;
    --profile=* | --artifact=*) must_agree+=("$word") ;;
    -h | --help) sed -n '2,7s/^# \{0,1\}//p' "$0"; exit 2 ;;
  esac
  previous=$word
done

trap 'echo "Deploy blocked." >&2' ERR
"$matrix" prove -f "$here/matrix.yaml" --out "$out" "$@"
if [ -n "${MATRIX_PUBLIC_KEY:-}" ]; then
  "$matrix" verify "$out" --key "$MATRIX_PUBLIC_KEY" --report "$out/report.md" "${must_agree[@]}"
fi
echo "The deploy may go on."
