"""Which row runs when: in file order as far as `needs`, `after`, `lock`, witnesses and the number of jobs allow."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Final

from matrix.engine.row import RowRun
from matrix.engine.session import Session
from matrix.engine.steps import Probes
from matrix.language.types import Row
from matrix.plan.order import ReadyQueue
from matrix.results.format import RowResult

_STAGGER: Final = 0.001
"""Jobs open this far apart. Rows that start together end together, and then queue for the one event loop."""


class Scheduler:
    def __init__(
        self,
        session: Session,
        probes: Probes,
        rows: Sequence[Row],
        jobs: int,
        on_start: Callable[[Row], None],
        on_end: Callable[[RowResult], None],
    ) -> None:
        self._session, self._jobs, self._on_start, self._on_end = session, jobs, on_start, on_end
        self._probes, self._ready = probes, ReadyQueue(rows)
        self._parked: dict[str, deque[Row]] = {}
        """The rows that wait for each lock."""
        self._running: dict[asyncio.Task[RowResult], RowRun] = {}
        self._open = 1
        """How many of the jobs may be used so far."""
        self._rated = any(row.rated for row in rows)
        self._lent = 0
        """The jobs that rows with a rate have for their further tries."""
        self._halted: str | None = None
        self._idle: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        self._advance()
        while self._open < self._jobs and not self._idle.done():
            await asyncio.sleep(_STAGGER)
            self._open += 1
            self._advance()
        await self._idle

    def halt(self, reason: str, force: bool = False) -> None:
        """Start nothing more, and cut off what is in flight."""
        self._halted = self._halted or reason
        for running in self._running.values():
            running.cut_off(reason, force)

    def _advance(self) -> None:
        while len(self._running) + self._lent < self._open:
            in_flight = self._running.values()
            if self._rated and (eager := next((running for running in in_flight if running.wants_a_job), None)):
                self._lent += 1
                eager.take_a_job(self._given_back)
            elif row := self._ready.pop_beside(next(iter(in_flight)).row) if in_flight else self._ready.pop():
                self._start(row)
            else:
                break
        if not self._running and not self._lent and not self._idle.done():
            self._idle.set_result(None)

    def _start(self, row: Row) -> None:
        hindrance = self._session.hindrance(row)
        if self._halted and not row.skip and "todo" not in row.spec:
            hindrance = "not_run", self._halted
        if row.lock and any(running.row.lock == row.lock for running in self._running.values()):
            self._parked.setdefault(row.lock, deque()).append(row)
        elif hindrance:
            self._record(row, self._session.shared.door.row(row, *hindrance))
        else:
            running = RowRun(row, self._session, self._probes)
            task = asyncio.create_task(running.run())
            self._running[task] = running
            task.add_done_callback(self._ended)
            self._on_start(row)

    def _given_back(self) -> None:
        self._lent -= 1
        self._advance()

    def _ended(self, task: asyncio.Task[RowResult]) -> None:
        row = self._running.pop(task).row
        try:
            if task.cancelled() or task.exception():
                why = "cancelled" if task.cancelled() else repr(task.exception())
                self._record(
                    row, self._session.shared.door.row(row, "error", f"matrix could not finish this row: {why}")
                )
            else:
                self._record(row, task.result())
            self._advance()
        except Exception as problem:  # such as a full disk under the journal
            self.halt(f"cut off: {problem}")
            if not self._idle.done():
                self._idle.set_exception(problem)

    def _record(self, row: Row, result: RowResult) -> None:
        self._session.verdicts[row.id] = result["verdict"]
        if row.lock and self._parked.get(row.lock):
            self._ready.push(self._parked[row.lock].popleft())
        self._ready.ended(row)
        self._on_end(result)
