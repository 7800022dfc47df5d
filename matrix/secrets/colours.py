"""Seeing through what may fall in the middle of a secret: a terminal's colour codes, and the NULs of UTF-16."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Final

from matrix.secrets.needles import Bytes

_SPELLED: Final = (b"\\u001b", b"\\u001B", b"\\x1b", b"\\u0000", b"\\x00")
"""How JSON and Python spell the escape character and NUL."""
_ESCAPE: Final = rb"(?:\x1b|\\{1,4}(?:u001[bB]|x1b))"
_COLOUR: Final = rb"(?:\[[0-9;:]*[mK]|\(B|\]8;[^\x07\x1b\\]{0,2000}(?:\x07|\\+u0007|%s\\+))" % _ESCAPE
_BACKSLASHES: Final = rb"\\(?:(?<!\\\\)\\(?:\\\\)?|(?<=\\{5})(?<!\\{6})\\)?"
"""A code's own: all of a run of two or four, the last two of six, or else one. The rest spell the secret's own."""
_CODE: Final = rb"\x1b%s|%s(?:(?:u001[bB]|x1b)%s|u0000|x00)" % (_COLOUR, _BACKSLASHES, _COLOUR)
"""Each branch starts with a plain byte, so that `re` skips quickly to the next."""
_BLOCK: Final = 4096


def _narrow(data: Bytes) -> Bytes:
    return data.replace(b"\0", b"") if 0 in data else data


def _has_codes(data: Bytes) -> bool:
    return b"\x1b" in data or (b"\\" in data and any(sign in data for sign in _SPELLED))


def without_codes(data: Bytes) -> Bytes | None:
    """None if it has none."""
    plain = _narrow(data)
    if _has_codes(plain):
        plain = re.sub(_CODE, b"", plain)
    return plain if len(plain) < len(data) else None


def places(data: Bytes, positions: Iterable[int]) -> dict[int, int]:
    """Where some bytes of the data without its codes lie in the data."""
    ordered = sorted(positions)
    return dict(zip(ordered, _with_nuls(data, _with_codes(_narrow(data), ordered)), strict=True))


def _with_codes(data: Bytes, positions: Iterable[int]) -> Iterator[int]:
    codes, removed = re.finditer(_CODE, data if _has_codes(data) else b""), 0
    code = next(codes, None)
    for position in positions:
        while code and code.start() - removed <= position:
            removed += len(code[0])
            code = next(codes, None)
        yield position + removed


def _with_nuls(data: Bytes, positions: Iterable[int]) -> Iterator[int]:
    """A dump has millions of them, so they are counted a block at a time."""
    start = before = 0

    def kept(size: int) -> int:
        return size - data.count(0, start, start + size)

    for position in positions:
        while before + kept(_BLOCK) <= position:
            start, before = start + _BLOCK, before + kept(_BLOCK)
        yield start + bisect_right(range(1, _BLOCK + 1), position - before, key=kept)
