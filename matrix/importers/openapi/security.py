"""Security schemes: where a credential goes, and what a real or a wrong one looks like."""

import base64
import re
from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple

from matrix.importers.credentials import Credentials
from matrix.language.errors import UsageError, nearest
from matrix.language.loose import listed, mapping, words
from matrix.language.openapi import Description, Operation

SECURED_HELP: Final = "bearer, basic, header:NAME, query:NAME or cookie:NAME"
HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_WRONG: Final = "not-a-valid-credential"


class Slot(NamedTuple):
    """Where a credential is sent."""

    where: Literal["header", "query", "cookie"]
    name: str
    prefix: str = ""

    @property
    def wrong(self) -> str:
        if self.prefix == "Basic ":
            return self.prefix + base64.b64encode(f"nobody:{_WRONG}".encode()).decode()
        return self.prefix + _WRONG


Way = tuple[Slot, ...]
"""The credentials that one security alternative takes together."""


def _slot(scheme: dict[str, Any]) -> Slot | None:
    kind, name, where = words(scheme.get("type")), words(scheme.get("name")), scheme.get("in")
    if kind == "apiKey" and name and where == "query":
        return Slot("query", name)
    if kind == "apiKey" and HEADER_NAME.fullmatch(name) and where in ("header", "cookie"):
        return Slot(where, name)
    methods = {"http": words(scheme.get("scheme")), "basic": "basic", "oauth2": "bearer", "openIdConnect": "bearer"}
    method = methods.get(kind, "").capitalize()
    return Slot("header", "Authorization", f"{method} ") if HEADER_NAME.fullmatch(method) else None


def _spelled(text: str) -> Slot | None:
    where, _, name = text.partition(":")
    if text in ("bearer", "basic"):
        return _slot({"type": "http", "scheme": text})
    return _slot({"type": "apiKey", "in": where, "name": name})


def with_wrong(request: dict[str, Any], way: Way) -> dict[str, Any]:
    headers, query = dict(request.get("headers", {})), dict(request.get("query", {}))
    for slot in way:
        if slot.where == "cookie":
            headers["Cookie"] = "; ".join(filter(None, [headers.get("Cookie"), f"{slot.name}={slot.wrong}"]))
        else:
            (query if slot.where == "query" else headers)[slot.name] = slot.wrong
    return request | {key: value for key, value in (("headers", headers), ("query", query)) if value}


class Security:
    def __init__(self, description: Description, secured: str | None) -> None:
        self._description = description
        self._slots = {name: _slot(scheme) for name, scheme in description.schemes.items()}
        self._assumed = _spelled(secured) if secured else None
        if secured and not self._assumed:
            raise UsageError(f"--secured takes {SECURED_HELP}")

    def _choices(self, operation: Operation) -> list[Any]:
        return listed(operation.spec.get("security", self._description.document.get("security")))

    def is_optional(self, operation: Operation) -> bool:
        return not all(map(mapping, self._choices(operation)))

    def ways(self, operation: Operation) -> list[Way] | None:
        """The alternatives that a request can carry, or None if the operation is open."""
        if not (choices := self._choices(operation)):
            return [(self._assumed,)] if self._assumed and "security" not in operation.spec else None
        if self.is_optional(operation):
            return None
        ways = []
        for choice in choices:
            if unsent := [name for name in choice if not self._slots.get(name)]:
                self._description.notes.append(
                    f"No wrong `{unsent[0]}` is tried: that scheme is undefined, or is not sent in the request."
                )
            else:
                ways.append(tuple(slot for name in choice if (slot := self._slots[name])))
        return list(dict.fromkeys(ways))

    def real(self, given: Sequence[str], operations: list[Operation]) -> dict[Slot, str]:
        """The environment variable for each credential of --credential."""
        real = {}
        for how, _, env in (text.rpartition("=") for text in given):
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", env) or Credentials().holds(env):
                raise UsageError("--credential takes the NAME of an environment variable, in capitals, not its value")
            slot = (self._slots.get(how) or _spelled(how)) if how else self._likeliest(operations)
            if not slot:
                raise UsageError(
                    f"--credential: before `=` goes {SECURED_HELP}, or a security scheme"
                    + nearest(how, [name for name, slot in self._slots.items() if slot])
                )
            if slot in real:
                raise UsageError(f"--credential: two go to `{slot.name}`; say where each goes, as HOW={env}")
            real[slot] = env
        return real

    def _likeliest(self, operations: list[Operation]) -> Slot | None:
        """A token in `Authorization`, or else the first that is used."""
        slots = [slot for operation in operations for way in self.ways(operation) or () for slot in way]
        return min(slots, key=lambda one: (one.name.lower() != "authorization", one.prefix == "Basic "), default=None)
