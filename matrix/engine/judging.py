"""Judging without holding other rows up: a slow regex leaves the event loop, and ends with its row."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

from matrix.expect import checks
from matrix.expect.observation import Finding, Observation, unobserved
from matrix.kinds.context import Context
from matrix.language import queries

T = TypeVar("T")
ON_THE_LOOP: Final = 0.02
"""Seconds for which regexes may hold up every row."""


async def _in_a_thread(work: Callable[[], T]) -> T:
    """One that nobody waits for at the end, unlike those of `asyncio.to_thread`."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[T] = loop.create_future()

    def deliver(give: Callable[[Any], None], what: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if done.done() else give(what))

    def run() -> None:
        try:
            deliver(done.set_result, work())
        except Exception as problem:
            deliver(done.set_exception, problem)

    threading.Thread(target=run, daemon=True).start()
    return await done


def _within(seconds: float, work: Callable[[], T]) -> T:
    with queries.Budget(seconds):
        return work()


async def unhurried(work: Callable[[], T], context: Context) -> T:
    """Do some pure work that may run regexes. It raises TooSlow if they need more than the row has left."""
    try:
        return _within(ON_THE_LOOP, work)
    except queries.TooSlow:
        seconds = min(queries.REGEX_SECONDS, max(context.seconds_left, 0.1))
        return await _in_a_thread(lambda: _within(seconds, work))


async def judge(
    known: Mapping[str, checks.Check], expect: Mapping[str, Any], seen: Observation, context: Context
) -> list[Finding]:
    try:
        return await unhurried(lambda: checks.judge(known, expect, seen), context)
    except queries.TooSlow as problem:
        return [unobserved(str(problem))]
