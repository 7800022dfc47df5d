"""Rows as pytest items, in the process that collects and runs them."""

import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, Final

import pytest

from matrix.cli.pytest_plugin.engine import Engine
from matrix.engine.session import Shared
from matrix.language.types import Plan, Row
from matrix.language.values import to_json
from matrix.plan.links import needed_by
from matrix.plan.order import needs_first
from matrix.results.format import Results, RowResult
from matrix.results.report.text import LABELS, explanation

_RESERVED: Final = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "flaky", "timeout")


def marker_name(tag: str) -> str:
    """`owasp:API2` is `owasp_API2`. A tag never becomes a marker that would change a row's outcome."""
    name = re.sub(r"\W", "_", tag)
    return f"tag_{name}" if name in _RESERVED or not name[:1].isalpha() else name


def failure_of(result: RowResult) -> str:
    """What pytest shows of a red row. For any other it is empty."""
    if result["verdict"] in ("pass", "skipped", "waived"):
        return ""
    heading = f"{LABELS[result['verdict']]} {result['id']} {result['title']}".rstrip()
    return f"{heading}  ({result['source']})\n{explanation(result, 2000)}"


class RowItem(pytest.Item):
    def __init__(self, *, row: Row, rows: "Rows", **more: Any) -> None:
        super().__init__(**more)
        self.row, self._rows = row, rows
        self.result: RowResult | None = None
        for tag in filter(None, (row.level, *row.tags)):
            self.add_marker(marker_name(tag))

    def runtest(self) -> None:
        result = self.result = self._rows.engine.run(self.row)
        if result["verdict"] == "skipped":
            pytest.skip(result["reason"])
        if result["verdict"] == "waived":
            pytest.xfail(result["waiver"]["reason"])  # the row's own reason may quote what is captured later
        if result["verdict"] != "pass":
            pytest.fail(failure_of(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self._rows.plan.root / self.row.place.file, self.row.place.line - 1, self.row.id


class MatrixFile(pytest.File):
    rows: "Rows"

    def collect(self) -> Iterator[RowItem]:
        for row in self.rows.plan.rows.values():
            self.rows.items[row.id] = RowItem.from_parent(self, name=row.id, row=row, rows=self.rows)
            yield self.rows.items[row.id]


class Rows:
    def __init__(self, config: pytest.Config, path: Path, plan: Plan, shared: Shared) -> None:
        self._path, self.plan, self._shared = path, plan, shared
        self.items: dict[str, RowItem] = {}
        self._chosen: list[Row] = []
        self._engine: Engine | None = None
        for tag in sorted({tag for row in plan.rows.values() for tag in (row.level, *row.tags) if tag}):
            config.addinivalue_line("markers", f"{marker_name(tag)}: matrix rows of the level or tag {tag}")

    @property
    def engine(self) -> Engine:
        self._engine = self._engine or Engine(self.plan, self._chosen, self._shared)
        return self._engine

    def close(self) -> Results | None:
        engine, self._engine = self._engine, None
        return engine.close() if engine else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> MatrixFile | None:
        if file_path.resolve() != self._path:
            return None
        file = MatrixFile.from_parent(parent, path=file_path)
        file.rows = self
        return file

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """After every other plugin: selecting a row selects what it needs, and those come first."""
        yield
        chosen = [item.row for item in items if isinstance(item, RowItem)]
        ids = {row.id for row in chosen} | needed_by(self.plan, [row for row in chosen if not row.skip])
        self._chosen = needs_first([row for row in self.plan.rows.values() if row.id in ids])
        items[:] = [
            *(item for item in items if not isinstance(item, RowItem)),
            *(self.items[r.id] for r in self._chosen),
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, RowItem) and item.result and report.when == "call":
            report.__dict__["matrix_row"] = to_json(item.result)  # redacted, like every result
        return report
