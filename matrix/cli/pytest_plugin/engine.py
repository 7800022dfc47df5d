"""The engine for a caller that takes rows one at a time."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from matrix.engine.run import Batch, Listener, Run, describe_run
from matrix.engine.session import Shared
from matrix.language.errors import UsageError
from matrix.language.types import Plan, Row
from matrix.probes import dispatch
from matrix.results.format import Results, RowResult

T = TypeVar("T")


class Engine(Listener):
    """Its loop has a thread of its own, so that services and tripwires are served between rows too."""

    def __init__(self, plan: Plan, rows: list[Row], shared: Shared) -> None:
        self._plan, batches = plan, [Batch(plan, rows)]
        self._run, self._info = Run(shared, dispatch.perform, batches, [self]), describe_run(shared.id, plan, batches)
        self._loop = asyncio.new_event_loop()
        self._ended: dict[str, RowResult] = {}
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        try:
            self._wait(self._run.open(self._info))
        except UsageError as problem:
            self._info["problems"].append(str(problem))
            self._run.halt(str(problem))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        """pytest would show what libraries log meanwhile, and that is not redacted."""
        disabled = logging.root.manager.disable
        logging.disable()
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except BaseException:
            if not future.done():  # interrupted: let the row's `finally` run
                self._loop.call_soon_threadsafe(self._run.halt, "cut off: pytest was interrupted")
                future.result()
            raise
        finally:
            logging.disable(disabled)

    def row_ended(self, result: RowResult) -> None:
        self._ended[result["id"]] = result

    def run(self, row: Row) -> RowResult:
        if row.id not in self._ended:  # a plugin that reruns failures gets the same answer: nothing retries until green
            self._wait(self._run.run_batch(Batch(self._plan, [row])))
        return self._ended[row.id]

    def close(self) -> Results:
        self._wait(self._run.close(self._info))
        self._loop.call_soon_threadsafe(self._loop.stop)
        return self._run.results(self._info)
