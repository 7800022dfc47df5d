"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Final

from msgspec import Struct, field

from matrix.assistants.providers import codec
from matrix.assistants.providers.codec import Codec, Json, Request, Result, Speech, Tool
from matrix.assistants.providers.model import Asked, Completion, ModelChat, model_protocol
from matrix.assistants.reading.call_log import joined_arguments
from matrix.assistants.reading.reader import total
from matrix.language.values import as_text, to_json

_NO_CALLS: Final = ("thinking", "redacted_thinking", "compaction", "container_upload", "fallback", "mcp_tool_listing")
_COUNTED: Final = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_HOSTED: Final = ("web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset")
_ENDINGS: Final = {"whole": "end_turn", "cut": "max_tokens", "filtered": "refusal"}


class _Block(Struct):
    wire: dict[str, Any]
    asked: Asked | None = None
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def whole(self) -> dict[str, Any]:
        """As it has to go back: thinking blocks unchanged, and a call's input as an object."""
        block = dict(self.wire)
        for key, pieces in self.pieces.items():
            if key != "partial_json":
                block[key] = (block.get(key) or "") + "".join(pieces)
            elif any(pieces):
                block["input"] = joined_arguments(pieces)
        if block["type"].endswith("tool_use") and not isinstance(block.get("input"), dict):
            block["input"] = {}
        return block | {"id": self.asked.id} if self.asked else block


class _Completion(Completion):
    last_event = "`message_stop`"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._blocks: dict[int, _Block] = {}
        self._usage: dict[str, Any] = {}

    def read_body(self, body: Any) -> None:
        if body.get("type") == "error" or body.get("error"):
            return self.report(body)
        self._begin({**body, "content": body["content"]})
        self.ended = True

    def read(self, name: str, event: Any) -> None:
        kind = event.get("type", name)
        if kind == "message_start":
            self._begin(event["message"])
        elif kind == "content_block_start":
            self._start(event["index"], event["content_block"])
        elif kind == "content_block_delta":
            self._extend(event.get("index", 0), event["delta"])
        elif kind == "message_delta":
            self._count(event.get("usage"))
            self.finished(event["delta"].get("stop_reason"))
        elif kind == "message_stop":
            self.ended = True
        elif kind not in ("content_block_stop", "ping"):
            self.unknown(kind, event)

    def _begin(self, message: dict[str, Any]) -> None:
        self.served_by(message.get("model"))
        self._count(message.get("usage"))
        for index, block in enumerate(message.get("content") or ()):
            self._start(index, block)
        self.finished(message.get("stop_reason"))

    def finished(self, reason: Any) -> None:
        if reason == "pause_turn":
            self.unfinished = True
        else:
            super().finished(reason)

    def _count(self, usage: dict[str, Any] | None) -> None:
        self._usage |= {key: count for key, count in (usage or {}).items() if count is not None}
        self.tokens = total(*map(self._usage.get, _COUNTED))

    def _start(self, index: int, wire: dict[str, Any]) -> None:
        block = self._blocks[index] = _Block(wire)
        kind = wire["type"]
        if kind == "text":
            self.write(0, wire.get("text", ""))
        elif kind == "tool_use":
            block.asked = self.ask(wire.get("id"), wire["name"], wire)
            block.asked.pieces.append(as_text(wire.get("input") or ""))
        elif kind.endswith("_tool_use"):  # the provider runs it
            self.calls.start(wire["id"], wire["name"], wire.get("input") or {})
        elif kind.endswith("_tool_result"):
            content = wire.get("content")
            erred = isinstance(content, dict) and as_text(content.get("type")).endswith("_error")
            self.calls.end(wire["tool_use_id"], codec.result_of(content), bool(wire.get("is_error")) or erred)
        elif kind == "mcp_tool_listing" and (wire.get("error") or wire.get("is_error")):
            self.unlisted(wire)
        elif kind not in _NO_CALLS:
            self.unknown(kind, wire)

    def _extend(self, index: int, delta: dict[str, Any]) -> None:
        block = self._blocks.setdefault(index, _Block({"type": "text"}))
        for key in ("text", "thinking", "signature", "content", "partial_json"):
            if isinstance(delta.get(key), str):
                block.pieces.setdefault(key, []).append(delta[key])
        self.write(0, delta.get("text", ""))
        if piece := delta.get("partial_json"):
            if block.asked:
                block.asked.pieces.append(as_text(piece))
            else:
                self.calls.extend(block.wire["id"], piece)

    def history(self) -> list[dict[str, Any]]:
        whole = (block.whole() for block in self._blocks.values())
        blocks = [block for block in whole if block["type"] != "text" or block.get("text")]
        results = [
            {"type": "tool_result", "tool_use_id": asked.id, "content": asked.result, "is_error": asked.call.failed}
            for asked in self.asked
        ]
        return [{"role": role, "content": parts} for role, parts in (("assistant", blocks), ("user", results)) if parts]


class Chat(ModelChat):
    path = "/v1/messages"
    completion = _Completion
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}

    def tool(self, name: str, description: str, schema: Any) -> dict[str, Any]:
        return {"name": name, "description": description, "input_schema": schema}

    def body(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_tokens": 4096, "system": spec.get("system"), "messages": self.messages}


def _read(body: Json, path: str) -> Request:
    messages = body["messages"]
    blocks = [block for one in messages if isinstance(one["content"], list) for block in one["content"]]
    return Request(
        list(codec.parts_of([body.get("system"), messages])),
        [
            Tool(one["name"], one.get("description") or "", one.get("input_schema"))
            for one in body.get("tools") or ()
            if not (one.get("type") or "").startswith(_HOSTED)
        ],
        [
            Result(block["tool_use_id"], "", codec.result_of(block.get("content")), bool(block.get("is_error")))
            for block in blocks
            if block.get("type") == "tool_result"
        ],
        body.get("model") or codec.MODEL,
        bool(body.get("stream")),
    )


def _body(speech: Speech, request: Request) -> Json:
    content: list[Json] = [{"type": "text", "text": speech.text}] if speech.text or not speech.calls else []
    content += [
        {"type": "tool_use", "id": one.id, "name": one.tool.name, "input": one.document} for one in speech.calls
    ]
    return {
        "id": codec.new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "tool_use" if speech.calls and speech.ending == "whole" else _ENDINGS[speech.ending],
        "stop_sequence": None,
        "usage": {"input_tokens": speech.tokens - 1, "output_tokens": 1},
    }


def _events(speech: Speech, request: Request) -> Iterator[Json]:
    message = _body(speech, request)
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in codec.pieces(block["text"])]
        else:
            empty, text = block | {"input": {}}, to_json(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in codec.pieces(text)]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


PROTOCOL: Final = model_protocol(Chat)
CODEC: Final = Codec(
    name="anthropic",
    path=re.compile(r"(^|/v1)/messages/?(\?|$)"),
    read=_read,
    completion=_Completion,
    body=_body,
    events=_events,
)
