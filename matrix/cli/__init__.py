"""The `matrix` command. Each module here is one command, with `configure(parser)` and `execute(args)`."""

import argparse
import contextlib
import gc
import os
import sys
from importlib import import_module
from typing import Final, NoReturn

from matrix import __version__
from matrix.cli.outlet import open_closed_streams, queued_output
from matrix.language.errors import LoadError, Unwritable, UsageError, nearest

COMMANDS: Final = {
    "run": "Run rows and write a run folder",
    "prove": "Run the proof's stages in order, and sign the result",
    "verify": "Check a proof, offline",
    "accept": "Record a run's gaps as reviewed",
    "keygen": "Make a signing key",
    "list": "Show the rows that a run would take",
    "validate": "Report every problem in the matrix files",
    "report": "Render a run folder",
    "diff": "Say what changed between two runs",
    "merge": "Join the run folders of shards",
    "audit": "Show that rows can fail",
    "packs": "List the abuse packs, or print one",
    "sign-off": "Sign your answer to a manual row",
    "import": "Turn a test plan into a matrix file",
    "init": "Write a starter matrix file",
    "demo": "Prove the reference workspace, end to end",
    "schema": "Print the matrix file's JSON Schema",
}
_RUNNING: Final = ("run", "prove", "demo", "audit")
_USAGE: Final = "\n".join(
    [
        "usage: matrix COMMAND [OPTIONS]\n\nA release gate: runs a test matrix and proves the result.\n",
        *(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        "\nSee `matrix COMMAND --help`. Exit codes: 0 passed, 1 failed, 2 wrong call or file, 3 incomplete.",
    ]
)


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_USAGE, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    name = arguments[0]
    if name in ("-V", "--version"):
        print(f"matrix {__version__}")
        return 0
    if name not in COMMANDS:
        hint = "; options go after the command" if name.startswith("-") else nearest(name, COMMANDS)
        raise UsageError(f"there is no command `{name}`{hint or '; see `matrix --help`'}")
    command = import_module("matrix.cli." + (f"{name}_" if name in ("import", "list") else name.replace("-", "_")))
    gc.freeze()  # modules live to the end, so the collector need not go through them
    parser = argparse.ArgumentParser(f"matrix {name}", description=COMMANDS[name] + ".", allow_abbrev=False)
    command.configure(parser)
    args = parser.parse_intermixed_args(arguments[1:])
    with queued_output() if name in _RUNNING else contextlib.nullcontext():
        code: int = command.execute(args)
    sys.stdout.flush()
    return code


def _complain(message: str, prefix: str = "matrix: ") -> None:
    from matrix.results.report.text import printable

    with contextlib.suppress(OSError):
        print(*(prefix + line for line in printable(message).split("\n")), sep="\n", file=sys.stderr)


def main() -> NoReturn:
    gc.set_threshold(100_000)  # a plan and its results live to the end, so frequent passes over it find nothing
    open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _dispatch(sys.argv[1:])
    except UsageError as error:
        _complain(str(error), "" if isinstance(error, LoadError) else "matrix: ")
        code = 2
    except Unwritable as error:
        _complain(str(error))
        code = 3
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        code = 2
    except Exception as error:  # its text could hold a secret, so only its kind and its place are shown
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        _complain(f"internal error: {type(error).__name__} at {frame.filename}:{frame.lineno}; please report it")
        code = 3
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it exits, and change the code
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # the process ends, so there is nothing worth collecting
    sys.exit(code)
