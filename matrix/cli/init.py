import argparse
from importlib.resources import files
from pathlib import Path

from matrix.language.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--file", type=Path, default=Path("matrix.yaml"), help="default: matrix.yaml")


def execute(args: argparse.Namespace) -> int:
    try:
        with args.file.open("xb") as file:
            file.write((files("matrix.cli") / "starter.yaml").read_bytes())
    except FileExistsError:
        raise UsageError(f"{args.file} exists, and init never overwrites") from None
    print(f"Wrote {args.file}. Try `matrix run`; its reports go to reports/, which you may want git to ignore.")
    print("If you have end-to-end tests, see the `suite` row in it: they can be your plan.")
    return 0
