"""The many rows of a pack or of an `each`, as one line."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Final

from msgspec import Struct

from matrix.results.format import RowResult, Verdict, tally, worst

FOLDED_FROM: Final = 6
IN_FULL: Final = 3
"""Of one family, this many failures are shown with their evidence, and the rest by their reason."""


class Family(Struct, frozen=True):
    id: str
    rows: list[RowResult]

    @property
    def folds(self) -> bool:
        return len(self.rows) >= FOLDED_FROM

    @property
    def verdict(self) -> Verdict:
        return worst({row["verdict"] for row in self.rows})

    @property
    def title(self) -> str:
        first, titles = self.rows[0], {row["title"] for row in self.rows}
        if not self.folds or len(titles) == 1:
            return first["title"]
        columns = takewhile(lambda words: len(set(words)) == 1, zip(*map(str.split, titles), strict=False))
        shared = " ".join(words[0] for words in columns)
        if "pack" in first:  # the title of the row with `abuse` comes before a colon
            return f"{shared.rpartition(':')[0]} ({first['pack']})" if ":" in shared else first["pack"]
        return f"{shared} …" if shared else ""

    @property
    def tally(self) -> str:
        return tally(self.rows)


def base_of(row: RowResult) -> str:
    return row["id"].partition("/")[0]


def families(rows: Iterable[RowResult]) -> list[Family]:
    found: dict[str, list[RowResult]] = {}
    for row in rows:
        found.setdefault(base_of(row), []).append(row)
    return [Family(base, members) for base, members in found.items()]


def lines(rows: Iterable[RowResult]) -> list[Family]:
    """A family that folds, or else each row as a family of its own."""
    return [
        one
        for family in families(rows)
        for one in ([family] if family.folds else [Family(row["id"], [row]) for row in family.rows])
    ]
