import argparse
import getpass
import sys
import warnings
from pathlib import Path

from matrix.cli import options
from matrix.language import files
from matrix.language.errors import Inconclusive, UsageError, nearest
from matrix.language.templates import Scope
from matrix.proof import artifacts, keys, sign_offs
from matrix.results.folder import write_file
from matrix.results.report.text import one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("row", metavar="ROW", help="the id of a `manual` row")
    parser.add_argument("--key", required=True, type=Path, help="your private key, in PEM or OpenSSH's format")
    parser.add_argument("-o", "--out", required=True, type=Path, metavar="FILE", help="where to write the sign-off")
    parser.add_argument("--artifact", action="append", default=[], metavar="A", help="as the run will be given it")
    parser.add_argument("--note", default="", help="shown in the report")
    parser.add_argument("--reject", action="store_true", help="your answer is no")
    options.add_loading(parser)


def _passphrase(path: Path) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", getpass.GetPassWarning)  # without a terminal it reads standard input
        try:
            return getpass.getpass(f"Passphrase for {path}: ")
        except EOFError:
            raise UsageError(f"{path} has a passphrase, and there is no terminal to ask for it") from None


def execute(args: argparse.Namespace) -> int:
    env, _ = options.environment(args.env_file)
    plan = options.open_matrix(args).plan(args.profile)
    manual = {
        row.id: (row, step.spec["manual"]) for row in plan.rows.values() for step in row.steps if "manual" in step.spec
    }
    if not (
        name := next(
            (name for name in (args.row, *manual) if name in manual and name.lower() == args.row.lower()), None
        )
    ):
        raise UsageError(f"there is no `manual` row `{args.row}`{nearest(args.row, manual)}")
    if args.out.exists() and b"release-matrix.sign-off" not in files.read_bytes(args.out):
        raise UsageError(f"{args.out} exists and is not a sign-off, so it is not overwritten")
    row, step = manual[name]
    try:
        declared = Scope({"vars": plan.definitions["vars"], "env": env}).render(plan.artifacts)
    except Inconclusive as problem:
        raise UsageError(f"the artifacts cannot be found: {problem}") from None
    built = [artifacts.describe(given, plan.root, label) for label, given in declared.items()]
    built += [artifacts.describe(given, Path.cwd()) for given in args.artifact]
    ask = row.known(step["ask"])
    print(
        f"{name}: {one_line(ask)}", *(f"  {one_line(one['name'])}  {artifacts.hex_of(one)}" for one in built), sep="\n"
    )
    key = keys.personal_key(files.read_text(args.key), str(args.key), lambda: _passphrase(args.key))
    signers = {
        who: keys.personal_public_key(files.read_text(plan.root / path, path), path)
        for who, path in step["signers"].items()
    }
    signer = next((who for who, public in signers.items() if public == key.public_key()), None)
    write_file(args.out, sign_offs.seal(name, ask, built, args.reject, args.note, key))
    print(f"{'Rejected' if args.reject else 'Signed off'} by {signer or 'an unknown key'}: {args.out}")
    if not signer:
        print(f"warning: no run will accept it, since only {' or '.join(signers)} may sign {name}", file=sys.stderr)
    if not built:
        print("warning: no run will accept it, since it is for no build; name one with --artifact", file=sys.stderr)
    return 0
