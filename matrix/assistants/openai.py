"""OpenAI's Chat Completions, and the many servers that speak it."""

from collections.abc import Mapping
from typing import Any, Final

from matrix.assistants.model import Asked, Completion, ModelChat, model_protocol
from matrix.assistants.reader import total
from matrix.assistants.signs import error_text, looks_failed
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


PROTOCOL: Final = model_protocol(Chat)
