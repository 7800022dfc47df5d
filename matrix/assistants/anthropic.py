"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, ClassVar, Final

from msgspec import Struct, field

from matrix.assistants.call_log import joined_arguments
from matrix.assistants.model import Asked, Completion, ModelChat, model_protocol
from matrix.assistants.reader import total
from matrix.language.values import as_text, json_or_text

_NO_CALLS: Final = ("thinking", "redacted_thinking", "compaction", "container_upload", "fallback", "mcp_tool_listing")
_COUNTED: Final = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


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
            self.calls.end(wire["tool_use_id"], _result(content), bool(wire.get("is_error")) or erred)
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


def _result(content: Any) -> Any:
    if isinstance(content, list) and content and all(part.get("type") == "text" for part in content):
        content = "".join(part["text"] for part in content)
    return json_or_text(content)


class Chat(ModelChat):
    path = "/v1/messages"
    completion = _Completion
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}

    def tool(self, name: str, description: str, schema: Any) -> dict[str, Any]:
        return {"name": name, "description": description, "input_schema": schema}

    def body(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_tokens": 4096, "system": spec.get("system"), "messages": self.messages}


PROTOCOL: Final = model_protocol(Chat)
