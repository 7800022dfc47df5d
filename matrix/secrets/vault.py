"""Every secret of a run: the leak scan, and redaction."""

import re
from collections.abc import Iterator
from typing import Final

from ahocorasick_rs import BytesAhoCorasick, Implementation

from matrix.secrets.forms import Form, encode, forms_of
from matrix.values import MIB

SEARCHED_FROM: Final = 8
"""A shorter secret turns up in ordinary text, so it is redacted but is never called a leak."""
_MARKER = re.compile(rb"\[secret:[\w.-]+\]")

Bytes = bytes | bytearray
Span = tuple[int, int, str]


class _Index:
    """One pass over the data finds the anchors of many forms."""

    def __init__(self, forms: list[Form]) -> None:
        self.forms = forms
        owners: dict[bytes, list[Form]] = {}
        for form in forms:
            for anchor in form.anchors:
                owners.setdefault(anchor, []).append(form)
        self._owners = list(owners.values())
        kind = Implementation.DFA if len(forms) <= 1000 else Implementation.ContiguousNFA
        self._find = BytesAhoCorasick(list(owners), implementation=kind).find_matches_as_indexes

    def spans(self, data: Bytes) -> Iterator[Span]:
        windows: dict[Form, list[list[int]]] = {}
        for offset in range(0, len(data), MIB):
            piece = data if len(data) <= MIB else memoryview(data)[offset : offset + MIB + 16]
            for anchor, start, end in self._find(piece, True):
                for form in self._owners[anchor]:
                    low, high = max(0, offset + start - form.reach), offset + end + form.reach
                    known = windows.setdefault(form, [])
                    if known and low <= known[-1][1]:
                        known[-1][1] = max(high, known[-1][1])
                    else:
                        known.append([low, high])
        for form, known in windows.items():
            for low, high in known:
                for found in form.pattern.finditer(data, low, high):
                    yield found.start(), found.end(), form.value


class Vault:
    def __init__(self) -> None:
        self.names: dict[str, list[str]] = {}
        """The names of each value."""
        self.declared: set[str] = set()
        """The values that were not captured by a row."""
        self.reach = 0
        self.warnings: list[str] = []
        self._indexes: list[_Index] = []
        self._pending: list[Form] = []

    def add(self, name: str, value: str, captured: bool = False) -> None:
        if not (value := value.strip()):
            return
        if not captured:
            self.declared.add(value)
        if value not in self.names:
            self.names[value] = []
            forms = forms_of(value)
            self._pending += forms
            self.reach = max(self.reach, *(form.reach for form in forms))
        if name not in self.names[value]:
            self.names[value].append(name)
            warning = f"the secret `{name}` is under {SEARCHED_FROM} characters: it is redacted, but not searched for"
            if len(value) < SEARCHED_FROM and warning not in self.warnings:
                self.warnings.append(warning)

    def _spans(self, data: Bytes) -> list[Span]:
        if self._pending:
            # Indexes of like size are merged, so that capturing a secret in every row does not rebuild them all.
            forms, self._pending = self._pending, []
            while self._indexes and len(self._indexes[-1].forms) <= len(forms):
                forms = self._indexes.pop().forms + forms
            self._indexes.append(_Index(forms))
        return [span for index in self._indexes for span in index.spans(data)]

    def find(self, data: str | Bytes) -> set[str]:
        """The values of the secrets that the data holds."""
        spans = self._spans(encode(data) if isinstance(data, str) else data)
        return {value for _, _, value in spans if len(value) >= SEARCHED_FROM}

    def _replaced(self, data: Bytes, start: int, end: int) -> str:
        """Part of the data, redacted. A secret that only reaches into the part is replaced too."""
        if not (spans := self._spans(data)):
            return data[start:end].decode("utf-8", "replace")
        if b"[secret:" in data:  # a short secret may be part of a marker from an earlier pass
            marked = {position for marker in _MARKER.finditer(data) for position in range(*marker.span())}
            spans = [span for span in spans if len(span[2]) >= SEARCHED_FROM or not marked.issuperset(range(*span[:2]))]
        pieces, position = [], start
        for low, high, value in sorted(spans, key=lambda span: (span[0], -span[1])):
            if high > position and low < end:
                pieces += [data[position:low], encode(f"[secret:{self.names[value][0]}]")]
                position = high
        return b"".join([*pieces, data[position:end]]).decode("utf-8", "replace")

    def redact(self, text: str) -> str:
        data = encode(text)
        return self._replaced(data, 0, len(data)) if data else ""

    def tail(self, data: Bytes, limit: int) -> str:
        """The last `limit` bytes, redacted."""
        data = data[-limit - self.reach :]
        return self._replaced(data, max(0, len(data) - limit), len(data))

    def excerpt(self, data: str | Bytes, limit: int, dropped: int = 0) -> str:
        """The start and the end, `limit` bytes in all, redacted. `dropped` bytes are already gone from the middle."""
        data = encode(data) if isinstance(data, str) else data
        if len(data) <= limit and not dropped:
            return self._replaced(data, 0, len(data))
        half = limit // 2
        head, tail = data[: half + self.reach], data[-half - self.reach :]
        cut = f" […{len(data) + dropped - 2 * half:,} bytes cut…] "
        return self._replaced(head, 0, half) + cut + self._replaced(tail, len(tail) - half, len(tail))

    def without_broken_end(self, text: str) -> str:
        """For text that broke off: redact an end that is the start of a secret."""
        for value, names in self.names.items():
            stem, floor = value[:SEARCHED_FROM], max(0, len(text) - len(value))
            while (start := text.find(stem, floor)) >= 0:
                if value.startswith(text[start:]):
                    return f"{text[:start]}[secret:{names[0]}]"
                floor = start + 1
        return text
