"""Seeing through a terminal's colour codes, which may fall in the middle of a secret."""

import re
from bisect import bisect_left, bisect_right
from typing import Final

from matrix.secrets.needles import Bytes

SIGNS: Final = (b"\x1b", b"\\u001b", b"\\u001B", b"\\x1b")
"""The escape character, and how JSON and Python spell it."""
_ESCAPE: Final = rb"(?:\x1b|\\{1,4}(?:u001[bB]|x1b))"
_CODE: Final = rb"%s(?:\[[0-9;:]*[mK]|\(B|\]8;[^\x07\x1b\\]{0,2000}(?:\x07|\\+u0007|%s\\+))" % (_ESCAPE, _ESCAPE)


def without_codes(data: Bytes) -> bytes | None:
    """None if it has none."""
    if not any(sign[0] in data and sign in data for sign in SIGNS):  # one byte is found much faster
        return None
    plain, count = re.subn(_CODE, b"", data)
    return plain if count else None


class Places:
    """Where a stretch of the data without its codes lies in the data."""

    def __init__(self, data: Bytes) -> None:
        self._at: list[int] = []
        self._removed = [0]
        for code in re.finditer(_CODE, data):
            self._at.append(code.start() - self._removed[-1])
            self._removed.append(self._removed[-1] + len(code[0]))

    def of(self, start: int, end: int) -> tuple[int, int]:
        return start + self._removed[bisect_right(self._at, start)], end + self._removed[bisect_left(self._at, end)]
