"""What is left of a secret in a text that was shortened before the secret was captured."""

import re
from bisect import bisect_left, insort
from typing import Final

from matrix.secrets.forms import encode
from matrix.secrets.needles import Bytes

MARK: Final = " […] "
SIGN: Final = "…]".encode()
_CUT: Final = " ?\\[…(?:[0-9,]+ bytes cut…)?\\] ?".encode()
_STEM: Final = 8
"""A shorter piece gives little away, and turns up by chance."""


def mark(size: int) -> str:
    return f" […{size:,} bytes cut…] "


class _Beginnings:
    def __init__(self) -> None:
        self._sorted: list[tuple[bytes, str]] = []
        self._stems: set[bytes] = set()

    def add(self, spelled: bytes, value: str) -> None:
        insort(self._sorted, (spelled, value))
        self._stems.add(spelled[:_STEM])

    def ending(self, text: bytes) -> tuple[int, str] | None:
        """The length of the longest end of a text that begins a secret, and that secret."""
        for start in range(len(text) - _STEM + 1):
            if text[start : start + _STEM] in self._stems:
                index = bisect_left(self._sorted, (text[start:],))
                if index < len(self._sorted) and self._sorted[index][0].startswith(text[start:]):
                    return len(text) - start, self._sorted[index][1]
        return None


class Stumps:
    def __init__(self) -> None:
        self._forwards, self._backwards = _Beginnings(), _Beginnings()
        self._longest = 0

    def add(self, value: str) -> None:
        raw = encode(value)
        self._forwards.add(raw, value)
        self._backwards.add(raw[::-1], value)
        self._longest = max(self._longest, len(raw))

    def spans(self, data: Bytes) -> list[tuple[int, int, str]]:
        """The start of a secret just before a cut, or its end just after one."""
        found = []
        for cut in re.finditer(_CUT, data) if self._longest and SIGN in data else ():
            start, end = cut.span()
            if head := self._forwards.ending(bytes(data[max(0, start - self._longest) : start])):
                found.append((start - head[0], start, head[1]))
            if tail := self._backwards.ending(bytes(data[end : end + self._longest])[::-1]):
                found.append((end, end + tail[0], tail[1]))
        return found
