import argparse
import re
import sys
from pathlib import Path

from matrix.importers import convert, extending, writer
from matrix.importers.draft import Options
from matrix.importers.openapi.security import SECURED_HELP
from matrix.language.errors import UsageError
from matrix.results.folder import write_file
from matrix.results.report.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a recording, description, conversation or plan; or a folder of tests")
    add("-o", "--out", type=Path, metavar="OUT", help="where to write (default: standard output)")
    add("--force", action="store_true", help="overwrite OUT")
    add("--url", help="the address of the system under test")
    add("--ca", type=Path, metavar="PEM", help="the authorities to trust for it")
    for flag, metavar, text in (
        ("--only", "ROUTE", "HAR, OpenAPI: keep just these routes, such as 'GET /repos/*'"),
        ("--public", "ROUTE", "HAR, OpenAPI: these routes are open on purpose"),
        ("--credential", "[HOW=]ENV", "OpenAPI: the environment variable that will hold a real credential"),
        ("--value", "NAME=VALUE", "OpenAPI: a real value for the parameters of this name"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{text} (repeatable)")
    add(
        "--secured",
        nargs="?",
        const="bearer",
        metavar="HOW",
        help=f"OpenAPI: treat operations that declare nothing as secured by {SECURED_HELP}",
    )
    add(
        "--add-to", type=Path, metavar="MATRIX", help="OpenAPI: add rows to this file, for the operations that it lacks"
    )
    add("--origin", metavar="URL", help="HAR: the origin whose requests to keep (default: the app's own)")


def _route(text: str) -> str:
    """As a target's `public` has them."""
    if not (found := re.fullmatch(r"(?:([A-Za-z*]+) +)?([/*]\S*)", text.strip())):
        raise UsageError(f"`{text}` is not a route; write it as '/repos/*' or 'GET /repos/*'")
    return f"{(found[1] or '*').upper()} {found[2]}"


def _options(args: argparse.Namespace) -> Options:
    if args.url and not re.match(r"https?://[^/?#\s]", args.url):
        raise UsageError("--url must start with http:// or https://")
    if args.url and re.match(r"https?://[^/?#]*@", args.url):
        raise UsageError("--url holds a password, which would be written to the file; leave it out")
    if args.ca and not args.ca.is_file():
        raise UsageError(f"--ca: there is no file {args.ca}")
    if not all(re.fullmatch(r"[^=]+=.+", pair) for pair in args.value):
        raise UsageError("--value takes NAME=VALUE")
    if args.add_to and (args.out or args.url or args.ca or args.credential):
        raise UsageError("--add-to uses that file's own target, so it takes no -o, --url, --ca or --credential")
    return Options(
        url=args.url,
        secured=args.secured,
        credential=args.credential,
        value=dict(pair.split("=", 1) for pair in args.value),
        only=[_route(text) for text in args.only],
        public=[_route(text) for text in args.public],
        ca=args.ca,
        origin=args.origin,
        add_to=args.add_to,
        folder=(args.out or args.add_to or Path("matrix.yaml")).parent,
    )


def execute(args: argparse.Namespace) -> int:
    if args.out and args.out.exists() and (not args.force or args.out.resolve() == args.file.resolve()):
        advice = "" if args.force else ", or add --force to overwrite it"
        raise UsageError(f"{args.out} exists; choose another name{advice}")
    draft = convert(args.file, _options(args))
    if args.add_to:
        extending.add_rows(args.add_to, draft)
    elif args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        write_file(args.out, writer.write(draft))
    else:
        sys.stdout.buffer.write(writer.write(draft).encode(errors="replace"))
    to_a_file = args.out or args.add_to
    if to_a_file or not sys.stdout.isatty():
        print(printable(writer.summary(draft)), file=sys.stdout if to_a_file else sys.stderr)
    return 0
