"""The forms that a secret can take on the wire: plain, hex, and base64 at each alignment, any character escaped."""

import base64
import html
import json
import re
import unicodedata
from collections.abc import Callable
from functools import cache, cached_property
from typing import Final
from urllib.parse import quote

_ANCHOR: Final = 8
_JSON: Final = {'"': '\\"', "\\": "\\\\", "/": "\\/", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\b": "\\b", "\f": "\\f"}
_OTHER: Final = {
    " ": ("+",),
    "\n": ("\r\n", "\\r\\n"),
    "&": ("&amp;",),
    "<": ("&lt;",),
    ">": ("&gt;",),
    '"': ("&quot;", '""'),
    "'": ("&apos;", "&#039;", "''", "'\\''", "'\\\\''", "'\"'\"'"),  # as SQL and shells quote it too
}
_URL_SAFE: Final = {"+": "-", "/": "_"}
_LINE_BREAK: Final = rb"(?:\r?\n|(?:\\r)?\\n)?"

Spellings = tuple[bytes, ...]


def encode(text: str) -> bytes:
    return text.encode("utf-8", "replace")


@cache
def _spellings(char: str) -> Spellings:
    raw, units = encode(char), char.encode("utf-16-be", "replace").hex(" ", 2).split()
    percent = ["".join(f"%{byte:02X}" for byte in raw), "".join(f"%{byte:02x}" for byte in raw)]
    escaped = ["".join(f"\\u{unit}" for unit in units), "".join(f"\\u{unit.upper()}" for unit in units)]
    found = [*percent, *escaped]
    if not (char.isascii() and char.isalnum()):
        escaped += [_JSON[char]] if char in _JSON else []
        if char.isascii():
            escaped.append(f"\\{char}")  # in a regex, or quoted for a shell
        else:  # as bytes in Python, or for a shell in the C locale
            escaped += ["".join(f"\\x{byte:02x}" for byte in raw), "".join(f"\\{byte:o}" for byte in raw)]
            escaped += [f"\\x{ord(char):02x}"] if ord(char) < 0x100 else []
        found += [*escaped, *_OTHER.get(char, ()), f"&#{ord(char)};", f"&#x{ord(char):x};", f"&#x{ord(char):X};"]
        found += [text.replace("%", "%25") for text in percent]  # a URL inside a URL
        twice = [json.dumps(text, ensure_ascii=False)[1:-1] for text in escaped]  # JSON inside JSON
        found += [*twice, *(json.dumps(text, ensure_ascii=False)[1:-1] for text in twice)]
        for text in (json.dumps(char)[1:-1], _JSON.get(char, char)):  # JSON inside a URL, or a page
            found += [quote(text, errors="replace"), quote(text, "", errors="replace"), html.escape(text)]
        found += ["\\&#34;"] if char == '"' else []
        found += ["\\\\\\/"] if char == "/" else []
    if not char.isascii():
        misread = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in raw)
        decomposed = unicodedata.normalize("NFD", char)
        found += [misread, decomposed, json.dumps(decomposed)[1:-1]]
    latin = [char.encode("latin-1"), "\ufffd".encode()] if 0x7F < ord(char) < 0x100 else []
    return tuple(sorted({raw, *latin, *map(encode, found)}, key=len, reverse=True))


@cache
def _hex_spellings(digit: str) -> Spellings:
    return (digit.encode(),)


@cache
def _base64_spellings(char: str) -> Spellings:
    return (*_spellings(char), _URL_SAFE[char].encode()) if char in _URL_SAFE else (char.encode(),)


def _openings(symbols: list[Spellings]) -> set[bytes]:
    """Every way that a run of symbols can start, each long enough to be rare."""
    done, growing = set(), {b""}
    for spellings in symbols:
        grown = {start + spelling for start in growing for spelling in spellings}
        done |= {start[:_ANCHOR] for start in grown if len(start) >= _ANCHOR}
        if not (growing := {start for start in grown if len(start) < _ANCHOR}):
            break
    return done | growing


class Form:
    """One form of one secret. Any occurrence holds one of `anchors`; `pattern` then confirms it."""

    def __init__(self, value: str, text: str, spell: Callable[[str], Spellings], wraps: bool) -> None:
        self.value, self._text, self._spell, self._wraps = value, text, spell, wraps
        symbols = list(map(spell, text))
        self._plain = (
            value.encode() if value.isascii() and value.isalnum() and len(value) > _ANCHOR and not wraps else b""
        )
        self.reach = sum(len(spellings[0]) + (4 if wraps else 0) for spellings in symbols)
        """No occurrence is longer."""
        if wraps:  # a line break can spoil one of two neighbouring anchors, but not both
            half = min(_ANCHOR, len(symbols) // 2)
            self.anchors = tuple(_openings(symbols[-half:]) | _openings(symbols[-2 * half : -half]))
        else:
            self.anchors = tuple(_openings(symbols[-_ANCHOR:]))

    def spans(self, data: bytes | bytearray, low: int, high: int) -> list[tuple[int, int]]:
        """Its occurrences in a stretch of data. The pattern is slow to make, and mostly not needed."""
        if self._plain:
            start = data.find(self._plain, low, high)
            end = start + len(self._plain)
            if start >= 0 and not any(anchor in data[low:start] or anchor in data[end:high] for anchor in self.anchors):
                return [(start, end)]
        return [found.span() for found in self.pattern.finditer(data, low, high)]

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        parts = [b"(?:%s)" % b"|".join(map(re.escape, spellings)) for spellings in map(self._spell, self._text)]
        return re.compile((_LINE_BREAK if self._wraps else b"").join(parts))


def forms_of(value: str) -> list[Form]:
    raw = encode(value)
    forms = [Form(value, value, _spellings, wraps=False)]
    if len(raw) < 4:  # its encodings would be found all over ordinary text
        return forms
    for digits in {raw.hex(), raw.hex().upper()}:
        forms.append(Form(value, digits, _hex_spellings, wraps=True))
    return forms + [Form(value, core, _base64_spellings, wraps=True) for core in _in_base64(value)]


def rarer_forms_of(value: str) -> list[Form]:
    """Bytes one by one, and base64 of another form. They take too much memory to keep for thousands of values."""
    raw = encode(value)
    dumps = {digits for gap in " :" for digits in (raw.hex(gap), raw.hex(gap).upper())}
    dumps |= {gap.join(map(str, raw)) for gap in (",", ", ")}
    quoted = (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], quote(value, "", errors="replace"))
    inner = {*quoted, *_in_base64(value)} - {value}
    return [
        *(Form(value, text, _hex_spellings, wraps=True) for text in dumps),
        *(Form(value, core, _base64_spellings, wraps=True) for text in inner for core in _in_base64(text)),
    ]


def _in_base64(text: str) -> list[str]:
    """At each alignment. The characters at each end also hold bits of the neighbouring bytes, so they are left out."""
    raw = encode(text)
    return [
        base64.b64encode(bytes(offset) + raw).decode()[skipped : (offset + len(raw)) * 8 // 6]
        for offset, skipped in enumerate((0, 2, 3))
    ]
