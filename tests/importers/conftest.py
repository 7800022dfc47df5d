import json

import pytest

from matrix.importers import convert, writer
from matrix.importers.draft import Options
from matrix.language.errors import UsageError
from matrix.language.reader import read_yaml
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS


@pytest.fixture
def imported(tmp_path):
    """The rows of an import by id, once it has been shown to load."""

    def rows(source, name="plan", **options):
        if isinstance(source, str | dict | list):
            (tmp_path / name).write_text(source if isinstance(source, str) else json.dumps(source))
            source = tmp_path / name
        rows.text = writer.write(convert(source, Options(folder=tmp_path, **options)))
        (tmp_path / "matrix.yaml").write_text(rows.text)
        try:
            rows.plan = Matrix(tmp_path / "matrix.yaml", ATTACKS).plan()
        except UsageError as error:
            pytest.fail(f"{error}\n{rows.text}")
        rows.file = read_yaml(rows.text, "out")
        assert "strict" not in rows.file.get("proof", {})
        assert list(rows.file["profiles"].items()) == [
            ("read-only", {"read_only": True}),
            ("sandbox", {"disposable": True}),
        ]
        assert ("--profile sandbox" in rows.text.replace("\n# ", " ")) == any(
            "writes" in row for row in rows.file["tests"]
        )
        return {row["id"]: row for row in rows.file["tests"]}

    return rows
