"""`pytest matrix.yaml`. pytest loads this in every session, so the rest is imported only for a matrix file."""

import re
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("matrix", "the rows of a matrix file")
    group.addoption("--matrix-profile", metavar="PROFILE", help="the profile (default: the first)")
    group.addoption("--matrix-var", action="append", default=[], metavar="NAME=VALUE", help="set a var")
    group.addoption("--matrix-env-file", action="append", default=[], metavar="FILE", help="each worker reads its own")
    group.addoption("--matrix-replay", action="store_true", help="answer from the models' recordings")
    group.addoption("--matrix-out", metavar="DIR", help="the run folder (default: reports/<run id>)")


def _is_matrix(path: Path) -> bool:
    """Other plugins collect YAML too, so a file under another name must look like a matrix."""
    if path.suffix not in (".yaml", ".yml", ".json") or not path.is_file():
        return False
    data = path.read_bytes().replace(b"\0", b"")
    keys = (rb'(?m)(^\W{0,3}|")version"?\s*:\s*\d', rb'(?m)(^|")(tests|include)"?\s*:')
    return path.stem.endswith("matrix") or all(re.search(key, data) for key in keys)


@pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    named = {(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args}
    if len(paths := [path for path in named if _is_matrix(path)]) > 1:
        raise pytest.UsageError("name one matrix file; it can `include` the others")
    if paths:
        from matrix.cli.pytest_plugin.session import register

        register(config, paths[0])
