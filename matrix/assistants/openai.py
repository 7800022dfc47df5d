"""OpenAI's Chat Completions, and the many servers that speak it."""

from collections.abc import Mapping
from typing import Any, Final

from matrix.assistants.base import json_object
from matrix.assistants.model import Asked, Completion, ModelChat, model_protocol, reported_error
from matrix.assistants.toolbox import Toolbox
from matrix.net.events import Event
from matrix.values import as_text

_CUTS: Final = {"length": "at the token limit", "content_filter": "by a content filter", "error": "by an error"}


class Chat(ModelChat):
    path = "/chat/completions"

    def body(self, spec: Mapping[str, Any], toolbox: Toolbox) -> dict[str, Any]:
        system = [{"role": "system", "content": spec["system"]}] if "system" in spec else []
        tools = [
            {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
            for name, description, schema in toolbox.offered
        ]
        return {"messages": system + self.messages, "tools": tools or None}

    def read_whole(self, document: dict[str, Any], message: Completion) -> None:
        if document.get("error"):
            raise reported_error(document["error"])
        choice = document["choices"][0]
        calls = [{**call, "index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())]
        _add(document, choice, {**choice["message"], "tool_calls": calls}, message)
        message.ended = True

    def read_event(self, event: Event, message: Completion) -> None:
        if event.data.strip() == "[DONE]":
            message.ended = True
        elif event.data.strip():
            chunk = json_object(event.data, "an event of the stream")
            if chunk.get("error") or event.name == "error":
                raise reported_error(chunk.get("error", chunk))
            for choice in chunk.get("choices") or ():  # a chunk that only reports usage has none
                if not choice.get("index"):
                    _add(chunk, choice, choice.get("delta") or {}, message)

    def remember(self, message: Completion, results: list[tuple[Asked, str, bool]]) -> None:
        calls = [
            {
                "id": asked.id,
                "type": "function",
                "function": {"name": asked.name, "arguments": as_text(asked.arguments) or "{}"},
            }
            for asked, _, _ in results
        ]
        self.messages.append({"role": "assistant", "content": message.text} | ({"tool_calls": calls} if calls else {}))
        self.messages += [{"role": "tool", "tool_call_id": asked.id, "content": text} for asked, text, _ in results]


def _add(document: dict[str, Any], choice: dict[str, Any], delta: dict[str, Any], message: Completion) -> None:
    content = delta.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    message.text += content + (delta.get("refusal") or "")
    message.model = as_text(document.get("model") or message.model)
    legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
    for piece in delta.get("tool_calls") or legacy:
        index, function = piece.get("index", 0), piece.get("function") or {}
        asked = message.parts.get(index)
        # Some servers give parallel calls the same index; a new id with a name still means a new call.
        if asked is None or (function.get("name") and piece.get("id") and asked.id and piece["id"] != asked.id):
            asked = message.parts[index] = Asked()
            message.asked.append(asked)
        asked.id = asked.id or piece.get("id") or ""
        if (name := function.get("name") or "") != asked.name:
            asked.name += name
        asked.arguments += as_text(function.get("arguments") or "")
    if reason := choice.get("finish_reason"):
        message.ended, message.cut = True, message.cut or _CUTS.get(reason)


PROTOCOL: Final = model_protocol(Chat)
