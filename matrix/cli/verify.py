import argparse
import hashlib
import re
import sys
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from matrix.language import files
from matrix.language.errors import UsageError
from matrix.language.values import parse_duration, plural
from matrix.proof import artifacts, keys
from matrix.proof.statement import EXTENSION
from matrix.proof.verify import SIGNED_FILES, Policy, Refused, not_given, verify
from matrix.results.folder import PROOF
from matrix.results.format import Caveat
from matrix.results.report.caveats import brief
from matrix.results.report.text import one_line


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", text):
        raise argparse.ArgumentTypeError("must be a commit's hash, of at least 7 hex digits")
    return text.lower()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "proof",
        type=Path,
        metavar="PROOF",
        help=f"a {PROOF}, or its run folder, whose report and results are checked too",
    )
    parser.add_argument("--key", required=True, metavar="PEM", help="the public key that you trust")
    parser.add_argument(
        "--artifact", action="append", default=[], metavar="A", help="this was proven: a path, or NAME@sha256:HEX"
    )
    parser.add_argument("--profile", metavar="P", help="it was proven under this profile")
    parser.add_argument(
        "--max-age", type=_duration, metavar="24h", help="the run is no older (default: 24h, if it has no artifact)"
    )
    parser.add_argument("--report", type=Path, metavar="MD", help="this is the report that was signed")
    parser.add_argument("--strict", action="store_true", help="it has no caveat")
    parser.add_argument(
        "--require", action="append", default=[], metavar="SELECTOR", help="these rows are there, and passed"
    )
    parser.add_argument("--commit", type=_commit, metavar="SHA", help="it is of this git commit")
    parser.add_argument("--signature-only", action="store_true", help="for an archive: ask for no artifact and no age")


def execute(args: argparse.Namespace) -> int:
    if "-----BEGIN" in args.key:
        raise UsageError("--key takes a file's path, not the text of a key")
    key = keys.public_key(files.read_text(Path(args.key)), args.key)
    wanted = [artifacts.describe(given, Path.cwd()) for given in args.artifact]
    report = hashlib.sha256(files.read_bytes(args.report)).hexdigest() if args.report else None
    policy = Policy(
        wanted, args.profile, args.max_age, report, args.strict, args.require, args.commit, args.signature_only
    )
    return check(args.proof, key, policy)


def check(path: Path, key: keys.PublicKey, policy: Policy) -> int:
    """`path` is a proof, or its run folder."""
    if path.is_dir():
        found = {name: artifacts.file_digest(path / name) if (path / name).is_file() else None for name in SIGNED_FILES}
        path, policy = path / PROOF, replace(policy, folder=found)
    try:
        statement = verify(files.read_text(path), str(path), key, policy)
    except Refused as refusal:
        print(f"REFUSED: {one_line(str(refusal))}", file=sys.stderr)
        _name_caveats(refusal.caveats, sys.stderr)
        return 1
    predicate = statement["predicate"]
    run, waived = predicate[EXTENSION], predicate["warnedTests"]
    rows = f"{plural(len(predicate['passedTests']), 'row')} passed" + (
        f", waived: {', '.join(waived)}" if waived else ""
    )
    rows += "".join(f", {figure}" for figure in run.get("shown", ()))
    heading = "SIGNED (for an archive, not a deploy)" if policy.signature_only else "VERIFIED"
    print(one_line(f"{heading}: {run['name']}, profile {run['profile']}, {rows}, at {run['started']}"))
    if policy.artifacts and (others := not_given(statement, policy)):
        print(one_line(f"NOT CHECKED: {', '.join(others)}; name with --artifact all that you deploy"))
    _name_caveats(run.get("caveats", []), sys.stdout)
    return 0


def _name_caveats(caveats: list[Caveat], stream: TextIO) -> None:
    for label, words in brief(caveats, 20):
        print(f"{label}: {one_line(words, 400)}", file=stream)
