"""A growing set of byte strings, all searched for in one pass."""

from collections.abc import Iterable
from typing import Final, Generic, TypeVar

from ahocorasick_rs import BytesAhoCorasick, Implementation

from matrix.language.values import MIB

T = TypeVar("T")
Bytes = bytes | bytearray
_SMALL: Final = 4000
"""Up to this many needles get the faster kind of automaton, which takes more memory and time to build."""


class _Index(Generic[T]):
    def __init__(self, needles: list[bytes], owners: list[T], first: bool) -> None:
        self.needles, self.owners = needles, owners
        self._longest = max(map(len, needles))
        kind = Implementation.DFA if first and len(needles) <= _SMALL else Implementation.ContiguousNFA
        self.find = BytesAhoCorasick(needles, implementation=kind).find_matches_as_indexes

    def find_in_pieces(self, data: Bytes) -> list[tuple[int, int, int]]:
        """So that the library's list of matches stays small."""
        return [
            (needle, offset + start, offset + end)
            for offset in range(0, len(data), MIB)
            for needle, start, end in self.find(memoryview(data)[offset : offset + MIB + self._longest], True)
            if start < MIB
        ]


class Needles(Generic[T]):
    def __init__(self) -> None:
        self._indexes: list[_Index[T]] = []
        self._needles: list[bytes] = []
        """Those that are in no index yet."""
        self._owners: list[T] = []

    def __bool__(self) -> bool:
        return bool(self._indexes or self._needles)

    def add(self, needles: Iterable[bytes], owner: T) -> None:
        for needle in needles:
            self._needles.append(needle)
            self._owners.append(owner)

    def matches(self, data: Bytes) -> list[tuple[int, int, T]]:
        """Where each needle is found, overlaps included, and whose it is."""
        if self._needles:
            self._index()
        found = []
        for index in self._indexes:
            for needle, start, end in index.find(data, True) if len(data) <= MIB else index.find_in_pieces(data):
                found.append((start, end, index.owners[needle]))
        return found

    def _index(self) -> None:
        """Four indexes of like size are merged, so that adding a needle in every row does not rebuild them all."""
        needles, owners, self._needles, self._owners = self._needles, self._owners, [], []
        while len(self._indexes) >= 3 and len(self._indexes[-3].needles) <= 2 * len(needles):
            for _ in range(3):
                older = self._indexes.pop()
                needles, owners = older.needles + needles, older.owners + owners
        self._indexes.append(_Index(needles, owners, first=not self._indexes))
