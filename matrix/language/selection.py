"""What a selector means: an id, a glob, a range or a level. A plan and a proof read it alike."""

import fnmatch
import re
from collections.abc import Iterable
from typing import Final, NamedTuple

LEVELS: Final = {"H": "horizontal", "V": "vertical", "S": "security"}
_RANGE: Final = r"(?i)(.*?)([0-9]{1,18})(?:-|–|—|\.\.)(?:\1)?([0-9]{1,18})"
_LEVELLED = re.compile(r"([HVS])[0-9]+(?:/.*)?", re.IGNORECASE)
_RANGE_LIMIT: Final = 200_000


class Named(NamedTuple):
    id: str
    base: str
    level: str | None


def level_of(name: str) -> str | None:
    """The level that an id such as H1 implies."""
    return LEVELS[found[1].upper()] if (found := _LEVELLED.fullmatch(name)) else None


def words(selectors: Iterable[str]) -> list[str]:
    joined = (re.sub(r"\s*(–|—|\.\.)\s*", r"\1", selector) for selector in selectors)
    return [word for selector in joined for word in re.findall(r"[^\s,]+", selector) or [selector]]


def each_of(word: str) -> list[str]:
    """A range as each of its ids, and any other selector as it is."""
    if not (span := re.fullmatch(_RANGE, word)) or int(span[2]) > int(span[3]):
        return [word]
    width = len(span[2]) if span[2].startswith("0") else 0
    return [f"{span[1]}{number:0{width}}" for number in range(int(span[2]), int(span[3]) + 1)[:_RANGE_LIMIT]]


class Index:
    def __init__(self, rows: Iterable[Named]) -> None:
        self._rows = list(rows)
        self.exact: dict[str, list[Named]] = {}
        self._folded: dict[str, list[Named]] = {}
        for row in self._rows:
            stems = {row.id, row.base, row.id.rpartition("/")[0] or row.id}
            for name in stems:
                self.exact.setdefault(name, []).append(row)
                self._folded.setdefault(name.lower(), []).append(row)

    def named(self, word: str) -> list[Named]:
        return self.exact.get(word) or self._folded.get(word.lower(), [])

    def find(self, word: str) -> list[Named]:
        """An id wins over any other reading."""
        if found := self.named(word):
            return found
        word = word.lower()
        level = LEVELS.get(word.upper(), word)
        if level in LEVELS.values():
            return [row for row in self._rows if row.level == level]
        if span := re.fullmatch(_RANGE, word):
            numbered = re.compile(re.escape(span[1]) + "([0-9]{1,18})")
            numbers = (numbered.fullmatch(row.base.lower()) or numbered.fullmatch(row.id.lower()) for row in self._rows)
            pairs = zip(self._rows, numbers, strict=True)
            return [row for row, number in pairs if number and int(span[2]) <= int(number[1]) <= int(span[3])]
        if not any(sign in word for sign in "*?["):
            return []
        return [
            row for row in self._rows if any(fnmatch.fnmatchcase(name.lower(), word) for name in (row.id, row.base))
        ]
