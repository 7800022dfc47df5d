import argparse
import sys
from pathlib import Path

from matrix.results import report
from matrix.results.opening import open_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, such as reports/latest")
    parser.add_argument("--format", choices=report.FORMATS, default="markdown", help="default: markdown")


def execute(args: argparse.Namespace) -> int:
    sys.stdout.buffer.write(report.render(open_run(args.run), args.format).encode(errors="replace"))
    return 0
