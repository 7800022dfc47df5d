"""A step's `model`: which of its entries answers a request."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from matrix.assistants.models import unscripted
from matrix.assistants.models.exchange import Exchange
from matrix.assistants.providers.codec import Call, Request, Speech, Tool
from matrix.expect.matchers import mismatch
from matrix.language.errors import Inconclusive
from matrix.language.expectations import NEGATIVE
from matrix.language.values import to_json
from matrix.wire.listener import Answer


class _Entry(Struct):
    spec: Mapping[str, Any]
    fetched: int = 0

    @property
    def is_spent(self) -> bool:
        """A failure lasts, since clients try again."""
        return ("status" not in self.spec or "times" in self.spec) and self.fetched >= self.spec.get("times", 1)

    def is_for(self, request: Request) -> bool:
        return "when" not in self.spec or not mismatch("prompt", request.prompt, self.spec["when"])

    def tool_in(self, request: Request) -> Tool | None:
        name = self.spec["call"]
        tool = next((one for one in request.tools if name in (one.name, f"{one.namespace}.{one.name}")), None)
        if tool or self.spec.get("offered", True) or (self.spec.get("among_tools") and not request.tools):
            return tool
        return Tool(name, kind="text" if "input" in self.spec else "function")


class Script:
    def __init__(self, entries: Sequence[Mapping[str, Any]]) -> None:
        self._entries = [_Entry(spec) for spec in entries]

    def claims(self, request: Request) -> bool:
        """A `when` that only says what a prompt lacks would fit anybody's."""
        return any(entry.spec.get("when", {}).keys() - NEGATIVE and entry.is_for(request) for entry in self._entries)

    def answer(self, exchange: Exchange) -> Answer | None:
        """None if what is left is kept for other requests. What follows a kept call waits for it, or has a `when`."""
        kept = waits = False
        for entry in (entry for entry in self._entries if not entry.is_spent):
            if not entry.is_for(exchange.request):
                kept, waits = True, waits or ("call" in entry.spec and not entry.fetched)
            elif not waits or "when" in entry.spec:
                return self._give(entry, exchange)
        return None if kept else unscripted.answer(exchange)

    def _give(self, entry: _Entry, exchange: Exchange) -> Answer:
        spec = entry.spec
        if "call" in spec and not entry.tool_in(exchange.request):
            return unscripted.answer(exchange)
        entry.fetched += 1
        if "status" in spec:
            return exchange.fail(spec["status"], "The model is not available.")
        if "shaped" in spec:
            return exchange.speak(unscripted.speech(exchange, spec["say"]))
        if "say" in spec:
            return exchange.speak(Speech(spec["say"], ending="cut" if spec.get("cut") else "whole"))
        exchange.scripted = _call(entry, exchange)
        return exchange.speak(Speech(calls=[exchange.scripted]))

    def unfetched(self) -> str | None:
        """The first entry that no request got."""
        for number, entry in enumerate(self._entries, 1):
            if not entry.fetched:
                what = next(f"{key}: {entry.spec[key]}" for key in ("call", "say", "status") if key in entry.spec)
                return f"entry {number} of `model` ({what})"
        return None


def _call(entry: _Entry, exchange: Exchange) -> Call:
    spec, tool = entry.spec, entry.tool_in(exchange.request)
    assert tool and exchange.codec
    if tool.kind == "built in":
        raise Inconclusive(f"`{tool.name}` is built into the provider's API, so a call to it cannot be scripted")
    if tool.kind == "text" and not exchange.codec.free_text:
        raise Inconclusive(f"the {exchange.codec.name} API has no free-text tools; give `with` in place of `input`")
    if tool.kind == "text" and "input" not in spec:
        raise Inconclusive(f"`{tool.name}` is a free-text tool, so its call takes `input`, and not `with`")
    if tool.kind != "text" and "input" in spec:
        raise Inconclusive(f"`{tool.name}` takes arguments, so its call takes `with`, and not `input`")
    series = spec.get("series") or [spec.get("with", {})]
    return Call(tool, spec["input"] if "input" in spec else to_json(series[(entry.fetched - 1) % len(series)]))
