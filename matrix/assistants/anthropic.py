"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, ClassVar, Final

from matrix.assistants.base import json_object
from matrix.assistants.model import Asked, Completion, ModelChat, model_protocol, reported_error
from matrix.assistants.toolbox import Toolbox
from matrix.net.events import Event
from matrix.values import as_text, json_or_text

_CUTS: Final = {
    "max_tokens": "at the token limit",
    "model_context_window_exceeded": "at the end of the context window",
    "pause_turn": "by a pause in the server's own tools",
    "schema_enforcement_failed": "because it did not fit its schema",
}


class Chat(ModelChat):
    path = "/v1/messages"
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}

    def body(self, spec: Mapping[str, Any], toolbox: Toolbox) -> dict[str, Any]:
        tools = [{"name": name, "description": text, "input_schema": schema} for name, text, schema in toolbox.offered]
        return {"max_tokens": 4096, "system": spec.get("system"), "messages": self.messages, "tools": tools or None}

    def read_whole(self, document: dict[str, Any], message: Completion) -> None:
        if document.get("type") == "error":
            raise reported_error(document.get("error"))
        for index, block in enumerate(document["content"]):
            _start(index, block, message)
        message.model, message.ended = as_text(document.get("model") or ""), True
        message.cut = _CUTS.get(document.get("stop_reason", ""))

    def read_event(self, event: Event, message: Completion) -> None:
        data = json_object(event.data or "{}", "an event of the stream")
        kind = data.get("type", event.name)
        if kind == "error":
            raise reported_error(data.get("error"))
        if kind == "message_start":
            message.model = as_text(data["message"].get("model") or "")
        elif kind == "content_block_start":
            _start(data["index"], data["content_block"], message)
        elif kind == "content_block_delta":
            _extend(data.get("index", 0), data["delta"], message)
        elif kind == "message_delta":
            message.cut = message.cut or _CUTS.get(data["delta"].get("stop_reason"))
        elif kind == "message_stop":
            message.ended = True

    def remember(self, message: Completion, results: list[tuple[Asked, str, bool]]) -> None:
        blocks = []
        for block, asked in message.parts.values():  # thinking blocks have to go back unchanged
            if asked:
                arguments = json_or_text(asked.arguments)
                block |= {"id": asked.id, "input": arguments if isinstance(arguments, dict) else {}}
            if block.get("type") != "text" or block.get("text"):
                blocks.append(block)
        if blocks or message.text:
            self.messages.append({"role": "assistant", "content": blocks or message.text})
        answers = [
            {"type": "tool_result", "tool_use_id": asked.id, "content": text, "is_error": failed}
            for asked, text, failed in results
        ]
        if answers:
            self.messages.append({"role": "user", "content": answers})


def _start(index: int, block: dict[str, Any], message: Completion) -> None:
    asked = None
    if block["type"] == "tool_use":
        asked = Asked(block.get("id", ""), block["name"], block.get("input") or "")
        message.asked.append(asked)
    elif block["type"] == "text":
        message.text += block.get("text", "")
    message.parts[index] = block, asked


def _extend(index: int, delta: dict[str, Any], message: Completion) -> None:
    block, asked = message.parts.setdefault(index, ({"type": "text"}, None))
    if asked:
        asked.arguments += delta.get("partial_json", "")
    for key in delta.keys() & {"text", "thinking", "signature"}:
        block[key] = block.get(key, "") + delta[key]
    message.text += delta.get("text", "")


PROTOCOL: Final = model_protocol(Chat)
