"""Any chat endpoint, described by a request and JSONPaths."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from matrix.assistants.base import Conversation, is_stream, scripted
from matrix.assistants.keys import OTLP
from matrix.drivers import http
from matrix.errors import Inconclusive
from matrix.expect.captures import find_capture
from matrix.kinds.context import Context, finish
from matrix.kinds.descriptors import Protocol
from matrix.language import scalars as s
from matrix.language.fields import REQUEST, START
from matrix.language.shapes import Field, Obj, Variants
from matrix.net.events import Event, EventParser
from matrix.observation import Observation, ToolCall, Turn
from matrix.queries import query
from matrix.values import MISSING, as_text, json_or_text, parse_json

_LINGER: Final = 0.5
"""How long to go on reading after the last event, for a server that keeps the stream open."""


def looks_failed(result: Any) -> bool:
    """Whether a tool's result reports a failure in one of the usual ways."""
    if isinstance(result, str):
        return result.lstrip().lower().startswith(("error", "failed"))
    return isinstance(result, dict) and bool(
        any(result.get(key) for key in ("error", "is_error", "isError", "failed", "exit", "exit_code", "exitCode"))
        or any(result.get(key) is False for key in ("ok", "success"))
        or result.get("status") in ("error", "failed")
    )


def _marks(path: str, document: Any) -> bool:
    return any(value is not None and value is not False for value in query(path).all(document))


class Chat(Conversation):
    _captures: dict[str, Any] | None = None

    def _call(self, key: str, context: Context) -> Any:
        context = replace(context, scope=context.scope.extended(self._captures))
        request = {name: value for name, value in self.spec[key].items() if name != "capture"}
        return http.prepare(context.scope.render(request), context)

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        if self._captures is not None or "start" not in self.spec:
            return
        started, captures, vault = Observation(), {}, context.resources.vault
        try:
            await self.request(self._call("start", context), context, started)
        finally:
            seen.absorb(started)
        started.parse("body")
        for name, how in context.scope.render(self.spec["start"].get("capture", {})).items():
            found, _ = find_capture(how, started, "body")
            if len(found) != 1:
                raise Inconclusive(f"the assistant's `start` found {len(found)} values for `{name}`, expected one")
            captures[name] = found[0]
            if how.get("secret"):
                vault.add(name, as_text(found[0]), captured=True)
                seen.issued.add(as_text(found[0]).strip())
        self._captures = captures

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        call = self._call("send", context)
        turn.target, seen.reproduce = call.url, call.as_curl
        done = asyncio.get_running_loop().create_future()

        def on_event(event: Event) -> None:
            if event.name == "error":
                raise Inconclusive(f"the stream reported an error: {event.data}")
            if not done.done() and event.data.strip() not in ("", "[DONE]") and self._take(_document(event.data), turn):
                done.set_result(None)

        sending = asyncio.create_task(self.request(call, context, seen, on_event))
        try:
            await asyncio.wait([sending, done], return_when=asyncio.FIRST_COMPLETED)
            if done.done():
                await asyncio.wait([sending], timeout=_LINGER)
                return
        finally:
            await finish(sending)
        reply = sending.result()
        if not is_stream(reply):
            ended = self._take_whole(reply.text, turn)
        if not turn.reply.strip():
            http.show(seen)
        if "done" in self.spec and (is_stream(reply) or not ended):
            raise Inconclusive(f"the reply ended early: nothing in it matched `done` ({self.spec['done']})")

    def _take_whole(self, text: str, turn: Turn) -> bool:
        if (document := parse_json(text)) is MISSING and text.lstrip().startswith("{"):  # NDJSON under another name
            lines = EventParser(sse=False).feed(text.encode(errors="replace") + b"\n")
            return any(self._take(_document(line.data), turn) for line in lines)
        document, paths = text if document is MISSING else document, self.spec.get("tools", {})
        if "calls" in paths and not paths.get("omitted_when_empty") and not query(paths["calls"]).reaches(document):
            turn.calls_unseen = (
                f"the reply has no place for tool calls at {paths['calls']}; "
                "if it leaves them out when there are none, set `omitted_when_empty: true` in the assistant's `tools`"
            )
        return self._take(document, turn)

    def _take(self, document: Any, turn: Turn) -> bool:
        """Add a reply or one event to the turn, and say whether it is the last."""
        for piece in query(self.spec["reply"]).all(document):
            if isinstance(piece, dict | list | bool):
                raise Inconclusive(f"the assistant's `reply` ({self.spec['reply']}) selects something that is not text")
            turn.reply += "" if piece is None else as_text(piece)
        if "progress" in self.spec:
            turn.progress += [as_text(item) for item in _flat(self.spec["progress"], document) if item != ""]
        if "calls" in (paths := self.spec.get("tools", {})):
            turn.calls += [_tool_call(item, paths) for item in _flat(paths["calls"], document)]
        return "done" in self.spec and _marks(self.spec["done"], document)

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if "stop" in self.spec:
            await self.request(self._call("stop", context), context, seen)


def _document(data: str) -> Any:
    document = parse_json(data)
    if document is MISSING and data.lstrip().startswith(("{", '["', "[{")):
        raise Inconclusive("an event of the stream is broken JSON, so part of the reply could not be read")
    return document if isinstance(document, dict | list) or (isinstance(document, str) and data[:1] == '"') else data


def _flat(path: str, document: Any) -> list[Any]:
    lists = (found if isinstance(found, list) else [found] for found in query(path).all(document))
    return [item for items in lists for item in items if item is not None]


def _tool_call(item: Any, paths: dict[str, Any]) -> ToolCall:
    def part(key: str) -> Any:
        return json_or_text(query(paths[key]).value(item)) if key in paths else MISSING

    name = item if isinstance(item, str) and "name" not in paths else query(paths.get("name", "$.name")).value(item)
    if not isinstance(name, str):
        raise Inconclusive(f"a tool call has no name at {paths.get('name', '$.name')}")
    result = part("result")
    failed = _marks(paths["failed"], item) if "failed" in paths else looks_failed(result)
    return ToolCall(name, part("arguments"), result, failed, outcome_unseen=result is MISSING and "failed" not in paths)


def _shows(spec: Mapping[str, Any]) -> set[str]:
    shown = {"progress"} if "progress" in spec else set()
    if paths := spec.get("tools"):
        shown |= {"tools", *paths}
        if "result" in paths:
            shown.add("failed")
    return shown


_CALL_PATHS: Final = Obj(
    "tool paths",
    {
        "calls": Field(s.FIXED_JSONPATH, "The calls, in a reply or an event", required=True),
        "name": Field(s.FIXED_JSONPATH, "The name in a call, by default `$.name`"),
        "arguments": Field(s.FIXED_JSONPATH, "The arguments in a call"),
        "result": Field(s.FIXED_JSONPATH, "The result in a call"),
        "failed": Field(s.FIXED_JSONPATH, "What marks a call as failed; by default the result is looked at"),
        "omitted_when_empty": Field(s.FIXED_FLAG, "A reply that has no place for calls means that none was made"),
    },
)
PROTOCOL: Final = Protocol(
    keys={
        "send": Field(REQUEST, "May use `turn.text`, `turn.conversation` and `turn.history`", required=True),
        "reply": Field(s.FIXED_JSONPATH, "The reply; over a stream, the pieces are joined", required=True),
        "tools": Field(Variants("tool source", {"calls": _CALL_PATHS, "otlp": OTLP}), "Where tool calls show"),
        "progress": Field(s.FIXED_JSONPATH, "Progress messages"),
        "done": Field(s.FIXED_JSONPATH, "What marks the last event"),
        "start": Field(START, "Sent before a conversation's first turn"),
        "stop": Field(REQUEST, "Sent by `stop_after`"),
    },
    start=Chat,
    shows=_shows,
    stand_in=scripted,
)
