"""Telling the time that matrix itself was busy from the time that a target took."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_TICK: Final = 0.005


class Stalls:
    def __init__(self) -> None:
        self.seconds = 0.0
        """For how long the event loop could not have noticed a reply."""
        self._loop = asyncio.get_running_loop()
        self._due = 0.0

    def _tick(self) -> None:
        if (late := self._loop.time() - self._due) > _TICK:
            self.seconds += late
        self._wind()

    def _wind(self) -> None:
        self._due = self._loop.time() + _TICK
        self._timer = self._loop.call_at(self._due, self._tick)

    @contextmanager
    def counted(self) -> Iterator[None]:
        self._wind()
        try:
            yield
        finally:
            self._timer.cancel()
            self._tick()
            self._timer.cancel()
