"""OpenAI's Chat Completions, and the many servers that speak it."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, Final

from matrix.assistants.providers import codec
from matrix.assistants.providers.codec import Call, Codec, Json, Request, Result, Speech, Tool
from matrix.assistants.providers.model import Asked, Completion, ModelChat, model_protocol
from matrix.assistants.reading.reader import total
from matrix.assistants.reading.signs import error_text, looks_failed
from matrix.language.values import MISSING, as_text, json_or_text

_OF_MESSAGE: Final = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_OF_CALL: Final = ("extra_content", "provider_specific_fields", "thought_signature")
"""What DeepSeek, OpenRouter, Gemini and LiteLLM add, and want back in a tool loop."""
_READ: Final = ("content", "refusal", "tool_calls", "function_call", "executed_tools", *_OF_MESSAGE)
_NO_CALLS: Final = ("audio", "images")
_OF_A_SEARCH: Final = ("citations", "search_results")


class _Completion(Completion):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._by_index: dict[Any, Asked] = {}
        self._extras: dict[str, list[Any]] = {}

    def read_body(self, body: Any) -> None:
        if body.get("error"):
            return self.report(body)
        choice = body["choices"][0]
        message = (choice.get("message") or {}) if choice.get("finish_reason") else choice["message"]
        calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self.read("", {**body, "choices": [{**choice, "index": 0, "delta": {**message, "tool_calls": calls}}]})
        self.ended = True

    def read_end_mark(self) -> None:
        self.ended = True

    def read(self, name: str, event: Any) -> None:
        self.served_by(event.get("model"))
        if usage := event.get("usage"):
            self.tokens = usage.get("total_tokens") or total(usage.get("prompt_tokens"), usage.get("completion_tokens"))
        if "choices" not in event and not usage:
            self.unknown(as_text(event.get("type") or event.get("object") or name or "chunk"), event)
        for key in filter(event.get, _OF_A_SEARCH):
            self.unknown(key, event[key])
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self._add(choice.get("delta") or choice.get("message") or {})
                self._check(choice)

    def _check(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            self.report(choice)
        if reason := choice.get("finish_reason"):
            self.ended = True
            self.finished(reason)
        results = choice.get("content_filter_results") or choice.get("content_filter_result") or {}
        if self.turn.blocked and results.get("error"):
            self.fail(f"the content filter broke: {error_text(results['error'])}")

    def _add(self, delta: dict[str, Any]) -> None:
        content = delta.get("content") or ""
        for part in content if isinstance(content, list) else [{"text": content}]:
            if part.get("type", "text") in ("text", "refusal"):
                self.write(0, part.get("text") or part.get("refusal") or "")
            elif part["type"] != "thinking":
                self.unknown(part["type"], part)
        self.write(0, delta.get("refusal") or "")
        for key in filter(delta.get, _OF_MESSAGE):
            self._extras.setdefault(key, []).append(delta[key])
        for key, value in delta.items():  # such as `annotations`, the only sign of a search that the provider ran
            if value and isinstance(value, dict | list) and key not in (*_READ, *_NO_CALLS):
                self.unknown(key, value)
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for piece in delta.get("tool_calls") or legacy:
            self._add_call(piece)
        for ran in delta.get("executed_tools") or ():  # Groq's own
            key = f"executed {id(self)} {ran.get('index')}"
            self.calls.start(key, ran.get("name") or ran["type"], json_or_text(ran.get("arguments", MISSING)))
            if ran.get("output") is not None:
                self.calls.end(key, json_or_text(ran["output"]), looks_failed(ran["output"]))

    def _add_call(self, piece: dict[str, Any]) -> None:
        index, function = piece.get("index", 0), piece.get("function") or piece.get("custom") or {}
        asked = self._by_index.get(index)
        # Some servers give parallel calls the same index; a new id with a name still means a new call.
        if asked is None or (function.get("name") and piece.get("id") and asked.id and piece["id"] != asked.id):
            asked = self._by_index[index] = self.ask("", "", {"type": "custom" if piece.get("custom") else "function"})
        asked.id = asked.id or piece.get("id") or ""
        if (name := function.get("name") or "") != asked.call.name:
            asked.call.name += name
        asked.wire |= {"name": asked.call.name, **{key: piece[key] for key in filter(piece.get, _OF_CALL)}}
        asked.pieces.append(as_text(function.get("arguments") or function.get("input") or ""))

    def history(self) -> list[dict[str, Any]]:
        message: dict[str, Any] = {"role": "assistant", "content": self.text(0)}
        if self.asked:
            message["tool_calls"] = [_sent_back(asked) for asked in self.asked]
            message |= {key: _whole(pieces) for key, pieces in self._extras.items()}
        return [message, *({"role": "tool", "tool_call_id": one.id, "content": one.result} for one in self.asked)]


def _sent_back(asked: Asked) -> dict[str, Any]:
    wire, text = dict(asked.wire), "".join(asked.pieces)
    written = {"input": text} if wire["type"] == "custom" else {"arguments": text or "{}"}
    wire[wire["type"]] = {"name": wire.pop("name"), **written}
    return {"id": asked.id, **wire}


def _whole(pieces: list[Any]) -> Any:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, list) for piece in pieces):
        return [item for piece in pieces for item in piece]
    return pieces[-1]


class Chat(ModelChat):
    path = "/chat/completions"
    completion = _Completion

    def tool(self, name: str, description: str, schema: Any) -> dict[str, Any]:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def body(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        system = [{"role": "system", "content": spec["system"]}] if "system" in spec else []
        body: dict[str, Any] = {"messages": system + self.messages}
        if self.wants_tokens and spec.get("stream"):  # only then, since some servers refuse the key
            body["stream_options"] = {"include_usage": True}
        return body


def _tool(offered: Json) -> Tool:
    if custom := offered.get("custom"):
        return Tool(custom["name"], custom.get("description") or "", custom.get("format"), "text")
    function = offered.get("function", offered)
    kind: Final = "function" if "function" in offered else "legacy"
    return Tool(function["name"], function.get("description") or "", function.get("parameters"), kind)


def _read(body: Json, path: str) -> Request:
    messages = body["messages"]
    offered = [one for one in body.get("tools") or () if "function" in one or "custom" in one]
    results = [
        Result(one.get("tool_call_id") or "", one.get("name") or "", codec.result_of(one.get("content")))
        for one in messages
        if one.get("role") in ("tool", "function")
    ]
    return Request(
        list(codec.parts_of([messages, body.get("prediction")])),
        [_tool(one) for one in (*offered, *(body.get("functions") or ()))],
        results,
        body.get("model") or codec.MODEL,
        bool(body.get("stream")),
    )


def _calling(call: Call, index: int, text: str, opens: bool = True) -> Json:
    """The keys of a message that hold a call. In a stream, only the piece that `opens` it names it."""
    kind, key = ("custom", "input") if call.tool.kind == "text" else ("function", "arguments")
    written = {"name": call.tool.name, key: text} if opens else {key: text}
    if call.tool.kind == "legacy":
        return {"function_call": written}
    return {"tool_calls": [{"index": index, **({"id": call.id, "type": kind} if opens else {}), kind: written}]}


def _ending(speech: Speech) -> str:
    if speech.ending != "whole":
        return "length" if speech.ending == "cut" else "content_filter"
    if not speech.calls:
        return "stop"
    return "function_call" if speech.calls[0].tool.kind == "legacy" else "tool_calls"


def _head(kind: str, request: Request) -> Json:
    return {"id": codec.new_id("chatcmpl"), "object": kind, "created": int(time.time()), "model": request.model}


def _usage(speech: Speech) -> Json:
    return {"prompt_tokens": speech.tokens - 1, "completion_tokens": 1, "total_tokens": speech.tokens}


def _body(speech: Speech, request: Request) -> Json:
    message: Json = {"role": "assistant", "content": speech.text or (None if speech.calls else "")}
    for index, call in enumerate(speech.calls):
        earlier = message.get("tool_calls", [])
        message |= _calling(call, index, call.arguments)
        if earlier:
            message["tool_calls"][:0] = earlier
    choice = {"index": 0, "message": message, "finish_reason": _ending(speech)}
    return _head("chat.completion", request) | {"choices": [choice], "usage": _usage(speech)}


def _events(speech: Speech, request: Request) -> Iterator[Json | str]:
    head = _head("chat.completion.chunk", request)
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in codec.pieces(speech.text))]
    for index, call in enumerate(speech.calls):
        deltas.append(_calling(call, index, ""))
        deltas += [_calling(call, index, piece, opens=False) for piece in codec.pieces(call.arguments)]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _ending(speech)}], "usage": _usage(speech)}
    yield "[DONE]"


PROTOCOL: Final = model_protocol(Chat)
CODEC: Final = Codec(
    name="openai",
    path=re.compile(r"/chat/completions/?(\?|$)"),
    read=_read,
    completion=_Completion,
    body=_body,
    events=_events,
    free_text=True,
)
