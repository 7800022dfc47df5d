"""Options that several commands share."""

import argparse
import os
from pathlib import Path
from typing import Final

from matrix.language.errors import UsageError
from matrix.language.files import read_env_file
from matrix.language.types import Plan, Row
from matrix.plan.document import find_matrix
from matrix.plan.load import Matrix
from matrix.plan.selectors import select
from matrix.probes.attacks import ATTACKS

SIGNING_KEY: Final = "MATRIX_SIGNING_KEY"


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--file", type=Path, help="the matrix file (default: the nearest matrix.yaml)")
    parser.add_argument("--profile", help="the profile (default: the first)")
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="set a var; may be repeated")
    parser.add_argument(
        "--env-file", action="append", default=[], type=Path, metavar="FILE", help="read variables that are not set"
    )


def add_selecting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "selectors", nargs="*", metavar="SELECTOR", help="an id, 'S*', S1-S12 or a level (default: all)"
    )
    parser.add_argument("--tag", action="append", default=[], help="only rows with one of these tags")
    parser.add_argument("--exclude", action="append", default=[], metavar="SELECTOR", help="leave these rows out")


def add_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder (default: reports/<run id>)")
    parser.add_argument("-j", "--jobs", type=positive, metavar="N", help="rows in flight (default: the file's, or 8)")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first row that fails or errs")
    parser.add_argument("--debug", action="store_true", help="print every step's evidence, redacted")


def add_tape(parser: argparse.ArgumentParser, record: bool = True) -> None:
    either = parser.add_mutually_exclusive_group()
    if record:
        either.add_argument(
            "--record", dest="tape", action="store_const", const="record", help="save what providers answer"
        )
    either.add_argument(
        "--replay", dest="tape", action="store_const", const="replay", help="answer from the models' recordings"
    )


def add_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--artifact", action="append", default=[], metavar="A", help="a path, or NAME@sha256:HEX")
    parser.add_argument(
        "--sign-off", action="append", default=[], type=Path, metavar="FILE", help="an answer to a manual row"
    )


def overrides(assignments: list[str]) -> dict[str, str]:
    pairs = [assignment.partition("=") for assignment in assignments]
    if not all(name and sign for name, sign, _ in pairs):
        raise UsageError("--var takes NAME=VALUE")
    return {name: value for name, _, value in pairs}


def environment(env_files: list[Path]) -> tuple[dict[str, str], str]:
    """The variables of a run, and apart from them the signing key, which no child process may inherit."""
    env: dict[str, str] = {}
    for path in env_files:
        env |= read_env_file(path)
    env |= {name: value for name, value in os.environ.items() if value or name not in env}
    os.environ.pop(SIGNING_KEY, None)
    return env, env.pop(SIGNING_KEY, "")


def matrix_path(args: argparse.Namespace) -> Path:
    path: Path = args.file or find_matrix(Path.cwd())
    return path / "matrix.yaml" if path.is_dir() else path


def root_of(args: argparse.Namespace) -> Path:
    return Path(os.path.abspath(matrix_path(args))).parent


def open_matrix(args: argparse.Namespace) -> Matrix:
    return Matrix(matrix_path(args), ATTACKS, overrides(args.var))


def chosen_rows(args: argparse.Namespace, plan: Plan) -> list[Row]:
    return select(plan, args.selectors, args.tag, args.exclude)
