"""Secrets as a model gives them away when told not to: reversed, in another case, spelled out, or in part."""

import re
from itertools import accumulate
from typing import Final

from matrix.secrets.forms import encode
from matrix.secrets.needles import Needles

PART: Final = 12
"""This many characters in a row give a random secret away."""
_SHORTEST: Final = 8
_NOISE = re.compile(r"[\W_]+")
_SYMBOL = re.compile(r"[^\W_]")


def _bare(text: str) -> str:
    return _NOISE.sub("", text).casefold()


class Disguises:
    def __init__(self) -> None:
        self._needles = Needles[str]()

    def add(self, value: str, in_part: bool) -> None:
        if len(bare := _bare(value)) < _SHORTEST:
            return
        size = min(PART, len(bare)) if in_part else len(bare)
        runs = {text[start : start + size] for text in (bare, bare[::-1]) for start in range(len(bare) - size + 1)}
        self._needles.add(map(encode, runs), value)

    def find(self, text: str) -> list[tuple[str, str]]:
        """Each secret that the text gives away, with the stretch of the text that does."""
        if not self._needles or not (matches := self._needles.matches(encode(_bare(text)))):
            return []
        symbols = list(_SYMBOL.finditer(text))
        starts = accumulate((len(encode(symbol[0].casefold())) for symbol in symbols), initial=0)
        symbol_at = {start: number for number, start in enumerate(starts)}
        runs: list[tuple[str, int, int]] = []
        for value, start, end in sorted((value, start, end) for start, end, value in matches):
            if runs and runs[-1][0] == value and start < runs[-1][2]:
                start = runs.pop()[1]
            runs.append((value, start, end))
        return [
            (value, text[symbols[symbol_at[start]].start() : symbols[symbol_at[end] - 1].end()])
            for value, start, end in runs
            if start in symbol_at and end in symbol_at
        ]
