"""A growing set of byte strings, all searched for in one pass."""

from collections.abc import Iterable
from typing import Final, Generic, TypeVar

from ahocorasick_rs import BytesAhoCorasick, Implementation

from matrix.values import MIB

T = TypeVar("T")
Bytes = bytes | bytearray
_SMALL: Final = 4000
"""Up to this many needles get the faster kind of automaton, which takes more memory and time to build."""


class _Index(Generic[T]):
    def __init__(self, entries: list[tuple[bytes, T]], first: bool) -> None:
        self.entries = entries
        owners: dict[bytes, list[T]] = {}
        for needle, owner in entries:
            owners.setdefault(needle, []).append(owner)
        self._owners, self._longest = list(owners.values()), max(map(len, owners))
        kind = Implementation.DFA if first and len(owners) <= _SMALL else Implementation.NoncontiguousNFA
        self._find = BytesAhoCorasick(list(owners), implementation=kind).find_matches_as_indexes

    def matches(self, data: Bytes) -> list[tuple[int, int, T]]:
        if len(data) <= MIB:
            found = self._find(data, True)
            return (
                [(start, end, owner) for needle, start, end in found for owner in self._owners[needle]] if found else []
            )
        return [
            (offset + start, offset + end, owner)
            for offset in range(0, len(data), MIB)  # in pieces, so that the library's list of matches stays small
            for needle, start, end in self._find(memoryview(data)[offset : offset + MIB + self._longest], True)
            if start < MIB
            for owner in self._owners[needle]
        ]


class Needles(Generic[T]):
    def __init__(self) -> None:
        self._indexes: list[_Index[T]] = []
        self._pending: list[tuple[bytes, T]] = []

    def __bool__(self) -> bool:
        return bool(self._indexes or self._pending)

    def add(self, needles: Iterable[bytes], owner: T) -> None:
        self._pending += [(needle, owner) for needle in needles]

    def matches(self, data: Bytes) -> list[tuple[int, int, T]]:
        """Where each needle is found, overlaps included, and whose it is."""
        if self._pending:
            # Indexes of like size are merged, so that adding a needle in every row does not rebuild them all.
            entries, self._pending = self._pending, []
            while self._indexes and len(self._indexes[-1].entries) <= len(entries):
                entries = self._indexes.pop().entries + entries
            self._indexes.append(_Index(entries, first=not self._indexes))
        found = []
        for index in self._indexes:
            found += index.matches(data)
        return found
