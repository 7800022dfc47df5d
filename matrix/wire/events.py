"""Server-sent events and NDJSON, parsed as the bytes arrive."""

import re
from functools import lru_cache
from typing import Any, Final, NamedTuple

from matrix.language.values import MISSING, parse_json

_SSE_BREAK = re.compile(rb"\r\n|\r|\n")
STRAY: Final = "\n"
"""The name given to a line that is no field of a server-sent event. No real event can have it."""


class Event(NamedTuple):
    name: str
    data: str


class EventParser:
    """Only CR and LF end a line: text may hold U+2028 and its like."""

    def __init__(self, sse: bool) -> None:
        self._sse = sse
        self._line = bytearray()
        self._after_cr = False
        self._first = True
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        if self._sse:
            whole, chunk = chunk, chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = whole.endswith(b"\r")
        *ended, rest = _SSE_BREAK.split(chunk) if self._sse else chunk.split(b"\n")
        events = []
        for piece in ended:
            self._line += piece
            events += self._take_line()
        self._line += rest
        return events

    @property
    def within_a_line(self) -> bool:
        """Whether the bytes so far stop in a line that would have begun an event."""
        line = bytes(self._line[:6])
        return bool(line) and any(field.startswith(line[: len(field)]) for field in (b"data:", b"event:"))

    def finish(self) -> list[Event]:
        """An event that the stream's end left open. It may be cut short, which its reader must notice."""
        return self._take_line() + self._take_line()

    def _take_line(self) -> list[Event]:
        line = self._line.decode("utf-8", "replace")
        self._line.clear()
        if self._first:
            line, self._first = line.removeprefix("\ufeff"), False
        if not self._sse:
            return [Event("", data)] if (data := line.strip(" \t\r\x1e")) else []
        if not line:
            events = [Event(self._name, "\n".join(self._data))] if self._data else []
            self._name, self._data = "", []
            return events
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event" and "{" not in value:
            self._name = value.removeprefix(" ")
        elif field.strip() not in ("", "id", "retry"):  # a browser drops it, but it may be an error or part of the text
            return [Event(STRAY, line)]
        return []


@lru_cache(64)
def is_stream(content_type: str) -> bool:
    return bool(re.search(r"event-stream|nd-?json|json-?l|json-seq|stream\+json|json-stream", content_type.lower()))


def parser_for(content_type: str) -> EventParser | None:
    return EventParser(sse="event-stream" in content_type.lower()) if is_stream(content_type) else None


def joined_fields(content_type: str, body: bytes) -> str | None:
    """A stream's text with the pieces of each field joined, so that a secret split over events is whole again."""
    if (parser := parser_for(content_type)) is None:
        return None
    fields: dict[tuple[Any, ...], list[str]] = {}
    for event in parser.feed(body) + parser.finish():
        document = parse_json(event.data)
        pending: list[tuple[tuple[Any, ...], Any]] = [
            ((), document if isinstance(document, dict | list) else event.data)
        ]
        if document is not MISSING and isinstance(document, str):
            pending = [((), document)]
        while pending:
            path, value = pending.pop()
            if isinstance(value, str):
                fields.setdefault(path, []).append(value)
            elif isinstance(value, dict):
                pending += [((*path, key), item) for key, item in value.items()]
            elif isinstance(value, list):
                pending += [(path, item) for item in reversed(value)]
    return "\n".join("".join(pieces) for pieces in fields.values())
