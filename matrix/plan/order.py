"""Taking rows in file order, as far as `needs` allows."""

import heapq
from collections.abc import Sequence

from matrix.language.types import Row


class ReadyQueue:
    """The rows whose needs have all ended. A need that is not among the rows is not waited for."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {row.order: row for row in rows}
        self._dependents: dict[str, list[Row]] = {row.id: [] for row in rows}
        self._unmet: dict[str, int] = {}
        for row in rows:
            needs = [name for name in row.needs if name in self._dependents]
            self._unmet[row.id] = len(needs)
            for name in needs:
                self._dependents[name].append(row)
        self._ready = sorted(row.order for row in rows if not self._unmet[row.id])

    def first(self) -> Row | None:
        return self._rows[self._ready[0]] if self._ready else None

    def pop(self) -> Row:
        return self._rows[heapq.heappop(self._ready)]

    def push(self, row: Row) -> None:
        heapq.heappush(self._ready, row.order)

    def ended(self, row: Row) -> None:
        for dependent in self._dependents[row.id]:
            self._unmet[dependent.id] -= 1
            if not self._unmet[dependent.id]:
                self.push(dependent)


def needs_first(rows: Sequence[Row]) -> list[Row]:
    queue, ordered = ReadyQueue(rows), []
    while queue.first():
        ordered.append(queue.pop())
        queue.ended(ordered[-1])
    return ordered
