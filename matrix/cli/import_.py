import argparse
import re
import sys
from pathlib import Path

from matrix.errors import UsageError
from matrix.importers import convert, writer
from matrix.importers.openapi import SECURED_HELP
from matrix.report.text import printable
from matrix.stored.folder import write_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a plan, or a folder of OpenAgent tests")
    parser.add_argument("-o", "--out", type=Path, metavar="OUT", help="where to write (default: standard output)")
    parser.add_argument("--force", action="store_true", help="overwrite OUT")
    parser.add_argument("--url", help="the address of the system under test")
    parser.add_argument(
        "--secured",
        nargs="?",
        const="bearer",
        metavar="HOW",
        help=f"OpenAPI: treat operations that declare nothing as secured by {SECURED_HELP}",
    )


def execute(args: argparse.Namespace) -> int:
    if args.out and args.out.exists() and (not args.force or args.out.resolve() == args.file.resolve()):
        raise UsageError(
            f"{args.out} exists; choose another name" + ", or add --force to overwrite it" * (not args.force)
        )
    if args.url and not re.match(r"https?://[^/?#\s]", args.url):
        raise UsageError("--url must start with http:// or https://")
    draft = convert(args.file, args.url, args.secured)
    text = writer.write(draft)
    if args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        write_file(args.out, text)
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
    if args.out or not sys.stdout.isatty():
        print(printable(writer.summary(draft)), file=sys.stdout if args.out else sys.stderr)
    return 0
