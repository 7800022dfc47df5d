import argparse
import hashlib
import sys
from pathlib import Path

from matrix import artifacts, files
from matrix.errors import UsageError
from matrix.proof import keys
from matrix.proof.statement import EXTENSION
from matrix.proof.verify import Policy, Refused, verify
from matrix.report.text import one_line
from matrix.stored.folder import PROOF
from matrix.values import parse_duration, plural


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("proof", type=Path, metavar="PROOF", help=f"a {PROOF}, or its run folder")
    parser.add_argument("--key", required=True, metavar="PEM", help="the public key that you trust")
    parser.add_argument(
        "--artifact", action="append", default=[], metavar="A", help="this was proven: a path, or NAME@sha256:HEX"
    )
    parser.add_argument("--profile", metavar="P", help="it was proven under this profile")
    parser.add_argument("--max-age", type=_duration, metavar="24h", help="the run started no longer ago than this")
    parser.add_argument("--report", type=Path, metavar="MD", help="this is the report that was signed")


def execute(args: argparse.Namespace) -> int:
    if "-----BEGIN" in args.key:
        raise UsageError("--key takes a file's path, not the text of a key")
    key = keys.public_key(files.read_text(Path(args.key)), args.key)
    wanted = [artifacts.describe(given, Path.cwd()) for given in args.artifact]
    report = hashlib.sha256(files.read_bytes(args.report)).hexdigest() if args.report else None
    path = args.proof / PROOF if args.proof.is_dir() else args.proof
    return check(path, key, Policy(wanted, args.profile, args.max_age, report))


def check(path: Path, key: keys.PublicKey, policy: Policy) -> int:
    try:
        statement = verify(files.read_text(path), str(path), key, policy)
    except Refused as refusal:
        print(f"REFUSED: {one_line(str(refusal))}", file=sys.stderr)
        return 1
    predicate = statement["predicate"]
    run, waived = predicate[EXTENSION], predicate["warnedTests"]
    rows = f"{plural(len(predicate['passedTests']), 'row')} passed" + f", waived: {', '.join(waived)}" * bool(waived)
    print(one_line(f"VERIFIED: {run['name']}, profile {run['profile']}, {rows}, at {run['started']}"))
    return 0
