import argparse
import sys
from pathlib import Path

from tabulate import tabulate

from matrix.language import files
from matrix.language.errors import UsageError, nearest
from matrix.language.reader import read_yaml
from matrix.plan import packs
from matrix.plan.catalog import read_catalog
from matrix.plan.document import Document, find_matrix
from matrix.probes import data
from matrix.results.report.text import one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME@N", help="print this pack")
    parser.add_argument(
        "-f", "--file", type=Path, help="the matrix file whose catalog has your own (default: the nearest)"
    )


def _own(file: Path | None) -> dict[str, Path]:
    try:
        document = Document(file or find_matrix(Path.cwd()))
    except UsageError:
        if file:
            raise
        return {}
    return {name: document.root / one.file for (kind, name), one in read_catalog(document).items() if kind == "packs"}


def execute(args: argparse.Namespace) -> int:
    known = packs.built_in() | _own(args.file) | {"attacks": data.FILE}
    if args.name is not None:
        if args.name not in known:
            raise UsageError(f"there is no pack `{args.name}`{nearest(args.name, known)}")
        sys.stdout.buffer.write(files.read_bytes(known[args.name]))
        return 0
    table = []
    for name, path in known.items():
        pack = read_yaml(files.read_text(path), str(path))
        pack = pack if isinstance(pack, dict) else {}
        table.append(
            (name, one_line(", ".join(map(str, pack.get("with") or ()))), one_line(str(pack.get("title", ""))))
        )
    print(tabulate(table, ("Pack", "With", "What it tries")))
    return 0
