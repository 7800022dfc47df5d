"""Time limits on work in the event loop."""

import asyncio
import math
from functools import lru_cache
from typing import Self


class Deadline:
    """As `asyncio.timeout_at`, which makes and cancels a timer each time. All deadlines of a loop share one."""

    def __init__(self, when: float) -> None:
        self.when = when
        self._passed = False

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task
        self._task, self._cancelling, self._alarm = task, task.cancelling(), _alarm_of(task.get_loop())
        self._alarm.deadlines[self] = None
        self._alarm.ring_by(self.when)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if not self._passed:
            del self._alarm.deadlines[self]
        elif self._task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError from error

    def move(self, when: float) -> None:
        self.when = when
        self._alarm.ring_by(when)

    def cut_off(self) -> None:
        self._passed = True
        self._task.cancel()


class _Alarm:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.deadlines: dict[Deadline, None] = {}
        self._loop, self._due = loop, math.inf
        self._timer: asyncio.TimerHandle | None = None

    def ring_by(self, when: float) -> None:
        if when < self._due:
            if self._timer:
                self._timer.cancel()
            self._due, self._timer = when, self._loop.call_at(when, self._ring)

    def _ring(self) -> None:
        now, self._due = self._loop.time(), math.inf
        for deadline in [deadline for deadline in self.deadlines if deadline.when <= now]:
            del self.deadlines[deadline]
            deadline.cut_off()
        self.ring_by(min((deadline.when for deadline in self.deadlines), default=math.inf))


_alarm_of = lru_cache(4)(_Alarm)
