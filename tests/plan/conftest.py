import textwrap

import pytest

from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS


@pytest.fixture
def load(tmp_path):
    """The plan of some YAML. Its first line is line 1 of matrix.yaml."""

    def plan(text, profile=None, files=(), **overrides):
        for name, content in {
            "matrix.yaml": textwrap.dedent(text).lstrip("\n") + "\nversion: 1",
            **dict(files),
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return Matrix(tmp_path / "matrix.yaml", ATTACKS, overrides).plan(profile)

    return plan
