"""A whole run: its stages in order, the sessions that they need, signals, and the results."""

import asyncio
import contextlib
import os
import resource
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Final

from msgspec import Struct

from matrix import __version__
from matrix.engine.host import Host
from matrix.engine.scheduler import Scheduler
from matrix.engine.session import Shared
from matrix.engine.steps import Probes
from matrix.language.errors import Inconclusive
from matrix.language.types import Plan, Row
from matrix.language.values import as_text
from matrix.plan.packs import built_in
from matrix.proof import git
from matrix.results.caveats import conclude
from matrix.results.format import (
    SCHEMA,
    ProofInfo,
    Results,
    RowResult,
    RunInfo,
    StageResult,
    combine,
    stage_outcome,
)

SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


class Batch(Struct, frozen=True):
    """Rows that run together: all those of a plain run, or one stage of a proof."""

    plan: Plan
    rows: Sequence[Row]
    title: str = ""


class Listener:
    """Told of a run as it goes. All that it is given has been redacted."""

    def run_started(self, draft: Results) -> None:
        """The inputs are all there. `draft` has every row as `not_run`."""

    def stage_started(self, number: int, stage: StageResult) -> None: ...

    def row_started(self, row: Row) -> None: ...

    def row_advanced(self, row: str, progress: str) -> None: ...

    def row_ended(self, result: RowResult) -> None: ...

    def row_revised(self, result: RowResult) -> None:
        """A row that had ended turns out to have received a value that was marked only afterwards."""


def describe_run(run_id: str, plan: Plan, batches: Iterable[Batch]) -> RunInfo:
    uses = frozenset().union(*{row.uses for batch in batches for row in batch.rows if not row.skip})
    revisions = sorted((key[1], *found) for key, found in plan.revisions.items() if key in uses)
    return {
        "id": run_id,
        "name": plan.name,
        "profile": plan.profile,
        "started": timestamp(),
        "host": socket.gethostname(),
        "version": __version__,
        "commit": git.commit_holding(
            plan.root, [*plan.files, *(file for name, file, _ in revisions if name not in built_in())]
        ),
        "folder": git.folder_within(plan.root),
        "files": [
            {"name": name, "digest": {"sha256": digest}}
            for name, digest in (*plan.files.items(), *((file, digest) for _, file, digest in revisions))
        ],
        "revisions": [{"name": name, "digest": {"sha256": digest}} for name, _, digest in revisions],
        "targets": {},
        "problems": [],
        "leaks": [],
        "warnings": [],
        "rows": len(plan.rows),
        "accepted": [{"kind": kind, "row": row, "subject": subject} for kind, row, subject in plan.accepted],
    }


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10240 if hard < 0 else min(hard, 10240)), hard))


def _note_background_error(told: dict[str, Any], info: RunInfo) -> None:
    """asyncio's own report would not be redacted. A connection that breaks is told of by the step that used it."""
    error = told.get("exception")
    if error and not isinstance(error, OSError | Inconclusive):
        info["problems"].append(f"matrix met an internal error in the background: {type(error).__name__}")


class Run:
    def __init__(
        self,
        shared: Shared,
        probes: Probes,
        batches: Sequence[Batch],
        listeners: Sequence[Listener] = (),
        *,
        jobs: int | None = None,
        fail_fast: bool = False,
    ) -> None:
        self.shared, self.batches, self.listeners = shared, batches, listeners
        self._probes, self.jobs, self.fail_fast = probes, jobs, fail_fast
        plans = {batch.plan.profile: batch.plan for batch in batches}
        self._hosts = {profile: Host(plan, shared, probes) for profile, plan in plans.items()}
        self.sessions = {profile: host.session for profile, host in self._hosts.items()}
        shared.sign_offs.rows = {row.id for batch in batches for row in batch.rows}
        shared.tell = self._row_advanced
        self.signal: int | None = None
        self._ended: dict[str, RowResult] = {}
        self._halted: str | None = None
        self._scheduler: Scheduler | None = None
        self._starting: asyncio.Task[None] | None = None

    def execute(self, info: RunInfo, proof: ProofInfo | None = None) -> Results:
        """Run everything. With `proof`, the batches are its stages. A missing input is a UsageError."""
        return asyncio.run(self._execute(info, proof))

    def halt(self, reason: str, force: bool = False) -> None:
        self._halted = self._halted or reason
        if self._scheduler:
            self._scheduler.halt(reason, force)
        if self._starting:
            self._starting.cancel()
        for host in self._hosts.values():
            host.halt(reason, force)

    def _on_signal(self, number: int) -> None:
        # A terminal that goes away may send SIGHUP twice, and that is nobody's wish to skip the clean-up.
        again, self.signal = self.signal is not None and number != signal.SIGHUP, self.signal or number
        self.halt(f"cut off by {signal.Signals(number).name}", force=again)

    async def _interruptible(self, work: Any) -> None:
        self._starting = asyncio.create_task(work)
        await asyncio.wait([self._starting])
        task, self._starting = self._starting, None
        if not task.cancelled():
            task.result()

    async def _prepare(self, proof: ProofInfo | None) -> None:
        for profile, session in self.sessions.items():
            rows = [row for batch in self.batches if batch.plan.profile == profile for row in batch.rows]
            await session.prepare(rows, all_artifacts=bool(proof or self.shared.sign_offs.given))
        if proof:
            proof["artifacts"] = self.shared.artifacts.all()

    async def _execute(self, info: RunInfo, proof: ProofInfo | None) -> Results:
        for kind in SIGNALS:
            if kind != signal.SIGHUP or signal.getsignal(kind) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(kind, self._on_signal, kind)
        try:
            await self.open(info, proof)
            for number, batch in enumerate(self.batches, 1):
                await self._run_stage(number, batch, info, proof)
        finally:
            await self.close(info)
        return self.results(info, proof)

    async def open(self, info: RunInfo, proof: ProofInfo | None = None) -> None:
        """With `run_batch`, `close` and `results`, this is `execute` in parts, for a caller that sets the order."""
        _allow_open_files()
        asyncio.get_running_loop().set_exception_handler(lambda _, told: _note_background_error(told, info))
        await self._interruptible(self._prepare(proof))
        self._announce(info, proof)

    async def close(self, info: RunInfo) -> None:
        with self.shared.cleanup:
            for host in self._hosts.values():
                await host.close(info)

    def _announce(self, info: RunInfo, proof: ProofInfo | None) -> None:
        if not self.listeners:
            return
        door, rows = self.shared.door, {row.order: row for batch in self.batches for row in batch.rows}
        info["warnings"], info["name"] = self.shared.vault.warnings, door.note(info["name"])
        tests = [door.draft(rows[order]) for order in sorted(rows)]
        draft: Results = {"schema": SCHEMA, "verdict": "incomplete", "run": info, "tests": tests}
        for listener in self.listeners:
            listener.run_started({**draft, "proof": proof} if proof else draft)

    async def run_batch(self, batch: Batch) -> None:
        session = self.sessions[batch.plan.profile]
        runnable = any(not row.skip and "todo" not in row.spec for row in batch.rows)
        if runnable and not (self._halted or session.started):
            await self._interruptible(self._hosts[batch.plan.profile].start())
            if not self._halted:
                await self._hosts[batch.plan.profile].set_up()
        jobs = self.jobs or batch.plan.jobs
        session.jobs, session.probing = jobs, asyncio.Semaphore(jobs)
        self._scheduler = Scheduler(session, self._probes, batch.rows, jobs, self._row_started, self._row_ended)
        if self._halted:
            self._scheduler.halt(self._halted)
        await self._scheduler.run()

    async def _run_stage(self, number: int, batch: Batch, info: RunInfo, proof: ProofInfo | None) -> None:
        if not proof or self._halted:
            return await self.run_batch(batch)
        session, stage = self.sessions[batch.plan.profile], proof["stages"][number - 1]
        for listener in self.listeners:
            listener.stage_started(number, stage)
        await self.run_batch(batch)
        session.check_services()
        self._search_again(info)
        verdict = stage_outcome((self._ended[row.id] for row in batch.rows), proof["allow_waivers"])
        stage["verdict"] = "incomplete" if verdict == "pass" and session.broken else verdict
        self._revise_stages(proof)
        for count, one in enumerate(proof["stages"][:number], 1):
            if one["verdict"] != "pass":
                self.halt(f"stage {count} ({one['title']}) did not pass")

    def _search_again(self, info: RunInfo) -> None:
        """Judge all that was received against the values that were marked since, so that no verdict rests on order."""
        door, revised = self.shared.door, dict[str, None]()
        try:
            for receipt, findings in self.shared.leaks.late():
                if before := self._ended.get(receipt.row):
                    self._ended[receipt.row] = door.late(before, receipt, findings)
                    if self._ended[receipt.row]["verdict"] != before["verdict"]:
                        revised[receipt.row] = None
                for finding in () if before else findings:
                    info["leaks" if finding.leak else "problems"].append(f"in {receipt.row}, {door.message(finding)}")
        except Inconclusive as problem:
            info["problems"].append(str(problem))
        for name in revised:
            for listener in self.listeners:
                listener.row_revised(self._ended[name])

    def _revise_stages(self, proof: ProofInfo) -> None:
        for stage in proof["stages"]:
            if stage["verdict"] == "pass":
                stage["verdict"] = stage_outcome(map(self._ended.__getitem__, stage["tests"]), proof["allow_waivers"])

    def _row_started(self, row: Row) -> None:
        for listener in self.listeners:
            listener.row_started(row)

    def _row_advanced(self, row: str, progress: str) -> None:
        for listener in self.listeners:
            listener.row_advanced(row, progress)

    def _row_ended(self, result: RowResult) -> None:
        earlier = self._ended.get(result["id"])
        self._ended[result["id"]] = combine(earlier, result) if earlier else result
        for listener in self.listeners:
            listener.row_ended(result)
        if self.fail_fast and result["verdict"] in ("fail", "error"):
            self.halt(f"cut off by --fail-fast, after {result['id']}")

    def results(self, info: RunInfo, proof: ProofInfo | None = None) -> Results:
        vault, door = self.shared.vault, self.shared.door
        self._search_again(info)
        self.shared.leaks.close()
        if proof:
            self._revise_stages(proof)
        info["problems"] += [
            self.shared.door.note(session.broken) for session in self.sessions.values() if session.broken
        ]
        info["problems"] += [f"the run was interrupted by {signal.Signals(self.signal).name}"] if self.signal else []
        info["problems"] += self.shared.artifacts.changed()
        info["targets"] = {name: session.target_urls() for name, session in self.sessions.items() if session.started}
        info["warnings"], info["finished"] = vault.warnings, timestamp()
        info["duration_ms"] = round((time.monotonic() - self.shared.started) * 1000)
        overrides = self.batches[0].plan.overrides
        info["vars"] = {name: self.shared.door.named(name, as_text(value)) for name, value in overrides.items()}
        for key in ("problems", "leaks", "warnings", "routines", "logged", "targets", "name"):
            info[key] = door.again(info.get(key, []))
        return conclude(info, door.again(sorted(self._ended.values(), key=lambda result: result["order"])), proof)
