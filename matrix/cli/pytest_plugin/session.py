"""A pytest session as one run: the process that the user started gathers every worker's rows into one run folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from matrix.cli import options
from matrix.cli.pytest_plugin.items import Rows, failure_of
from matrix.cli.pytest_plugin.revisions import revise
from matrix.engine.door import Door
from matrix.engine.run import Batch, describe_run, new_run_id, timestamp
from matrix.engine.session import Shared
from matrix.language.errors import Unwritable, UsageError
from matrix.language.types import Plan
from matrix.language.values import to_json
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS
from matrix.results import coverage
from matrix.results.compare import join
from matrix.results.folder import REPORT, RunFolder
from matrix.results.format import SCHEMA, Results, RowResult, Verdict
from matrix.results.report import for_folder
from matrix.results.report.caveats import brief
from matrix.results.report.text import headline, printable, whole_run_notes
from matrix.secrets.vault import Vault


def register(config: pytest.Config, path: Path) -> None:
    given, option = getattr(config, "workerinput", None), config.option
    out = Path(option.matrix_out) if option.matrix_out else None
    run_id = given["matrix_run"] if given else new_run_id()
    folder = RunFolder.choose(out, path.parent, run_id)
    try:
        if not given and not option.collectonly:
            folder.claim()
        plan = Matrix(path, ATTACKS, options.overrides(option.matrix_var)).plan(option.matrix_profile)
        distributes = not given and config.pluginmanager.has_plugin("dsession")
        env, _ = options.environment([] if distributes else [Path(name) for name in option.matrix_env_file])
    except (UsageError, Unwritable) as problem:
        raise pytest.UsageError(str(problem)) from None
    if distributes:
        _name_in_full(config, path)
    shared = Shared(run_id, env)
    shared.split = bool(given and given["workercount"] > 1)
    shared.tape = "replay" if option.matrix_replay else None
    rows = Rows(config, path, plan, shared)
    config.pluginmanager.register(rows)
    if given:
        if given["matrix_files"] != plan.files:
            raise pytest.UsageError("this worker's matrix files differ from those where pytest was started")
        config.pluginmanager.register(Worker(rows))
    elif not option.collectonly:
        config.pluginmanager.register(Gatherer(rows, plan, shared.id, folder))


def _name_in_full(config: pytest.Config, path: Path) -> None:
    """For a worker on another machine, xdist finds a file under `--rsyncdir` only by its absolute path."""
    call = config.invocation_params
    parts = [str(argument).partition("::") for argument in call.args]
    full = [f"{path if (call.dir / file).resolve() == path else file}{sign}{row}" for file, sign, row in parts]
    config.invocation_params = replace(call, args=tuple(full))


class Worker:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if part := self._rows.close():
            session.config.workeroutput["matrix_part"] = to_json(part)  # type: ignore[attr-defined]


class Gatherer:
    def __init__(self, rows: Rows, plan: Plan, run_id: str, folder: RunFolder) -> None:
        self._rows, self._plan, self._id, self._folder = rows, plan, run_id, folder
        self._draft: Results | None = None
        self._ended: dict[str, RowResult] = {}
        self._reports: dict[str, pytest.TestReport] = {}
        self._parts: list[Results] = []
        self._problems: list[str] = []
        self._results: Results | None = None

    def _row_id(self, node_id: str) -> str | None:
        file, _, name = node_id.partition("::")
        return name if Path(file).name in (self._plan.file, "") and name in self._plan.rows else None

    def _unobserved(self, name: str, verdict: Verdict, reason: str) -> RowResult:
        return Door(Vault()).row(self._plan.rows[name], verdict, reason)

    def _begin(self, node_ids: list[str]) -> None:
        ids = set(map(self._row_id, node_ids))
        if not self._draft and (rows := [row for row in self._plan.rows.values() if row.id in ids]):
            tests = [self._unobserved(row.id, "not_run", "pytest ended before this row did") for row in rows]
            info = describe_run(self._id, self._plan, [Batch(self._plan, rows)])
            self._draft = {"schema": SCHEMA, "verdict": "incomplete", "run": info, "tests": tests}
            self._folder.begin(self._draft)

    def _record(self, result: RowResult) -> None:
        if result["id"] not in self._ended:
            self._ended[result["id"]] = result
            self._folder.append([result])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._begin([item.nodeid for item in session.items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if stored := report.__dict__.get("matrix_row"):
            result = json.loads(stored)
            self._reports[result["id"]] = report
            self._record(result)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput.update(matrix_run=self._id, matrix_files=self._plan.files)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from matrix.cli.pytest_plugin.scheduling import GroupScheduling

        return GroupScheduling(config, log, self._plan, self._row_id)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._begin(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        if name := self._row_id(crashitem):
            self._record(self._unobserved(name, "error", "its worker died while running it"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if part := getattr(node, "workeroutput", {}).get("matrix_part"):
            self._parts.append(json.loads(part))
        elif error:
            self._problems.append(f"the worker {node.gateway.id} died")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        parts = [*self._parts, *filter(None, [self._rows.close()])]
        if not (draft := self._draft):
            return
        # A worker's last word on its rows comes first, since it is redacted for secrets that were captured later.
        reported = {row["id"] for part in parts for row in part["tests"]}
        draft["tests"] = [self._ended.get(row["id"], row) for row in draft["tests"] if row["id"] not in reported]
        draft["run"]["problems"] += self._problems
        draft["run"]["finished"] = timestamp()
        self._results = join([draft, *parts], self._id)
        self._folder.finish(self._results, for_folder(self._results))
        told = [(self._reports[row["id"]], row) for row in self._results["tests"] if row["id"] in self._reports]
        revise(
            session.config,
            [(report, row) for report, row in told if failure_of(row) != failure_of(self._ended[row["id"]])],
        )
        if self._results["verdict"] != "pass" and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if results := self._results:
            caveats = [f"{label.lower()}, {words}" for label, words in brief(results.get("caveats", []), 5)]
            for note in (*caveats, *whole_run_notes(results)):
                terminalreporter.write_line(printable(note))
            terminalreporter.write_line(
                f"matrix {headline(results)}: {coverage.figures(results)}; see {self._folder.path / REPORT}"
            )
