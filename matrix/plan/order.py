"""Taking rows in file order, as far as `needs` and `after` allow."""

import heapq
from collections.abc import Sequence

from msgspec import Struct

from matrix.language.types import Row


class Company(Struct, frozen=True):
    """Rows are in flight together only if this is the same for all of them."""

    overlaps: frozenset[str]
    alone: bool
    barrier: bool
    """It runs alone to change something, which the rows below it may count on, so none of them overtakes it."""
    last: bool


def company_of(row: Row) -> Company:
    return Company(row.overlaps, row.exclusive, row.exclusive and (row.changes or row.writes), row.last)


class ReadyQueue:
    """The rows that wait for no other. A row that is not among the rows is not waited for."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {row.order: row for row in rows}
        self._dependents: dict[str, list[Row]] = {row.id: [] for row in rows}
        self._unmet: dict[str, int] = {}
        self._ready: dict[Company, list[int]] = {}
        for row in rows:
            awaited = {name for name in (*row.needs, *row.after) if name in self._dependents}
            self._unmet[row.id] = len(awaited)
            for name in awaited:
                self._dependents[name].append(row)
            if not awaited:
                self.push(row)

    def pop(self) -> Row | None:
        """The first of all."""
        first = min(self._ready, key=lambda company: (company.last, self._ready[company][0]), default=None)
        return self._take(first) if first else None

    def pop_beside(self, running: Row) -> Row | None:
        """The first that may join a row in flight. It may overtake rows that only wait to watch a witness."""
        company = company_of(running)
        if company.alone or company not in self._ready:
            return None
        row = self._rows[self._ready[company][0]]
        for other, orders in self._ready.items():
            if orders[0] < row.order and not other.last and (row.lock or row.writes or other.barrier):
                return None
        return self._take(company)

    def _take(self, company: Company) -> Row:
        row = self._rows[heapq.heappop(self._ready[company])]
        if not self._ready[company]:
            del self._ready[company]
        return row

    def push(self, row: Row) -> None:
        heapq.heappush(self._ready.setdefault(company_of(row), []), row.order)

    def ended(self, row: Row) -> None:
        for dependent in self._dependents[row.id]:
            self._unmet[dependent.id] -= 1
            if not self._unmet[dependent.id]:
                self.push(dependent)


def needs_first(rows: Sequence[Row]) -> list[Row]:
    queue, ordered = ReadyQueue(rows), []
    while row := queue.pop():
        ordered.append(row)
        queue.ended(row)
    return ordered
