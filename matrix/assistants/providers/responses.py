"""OpenAI's Responses API. Each request holds the whole conversation, so the server need keep none."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, Final

from matrix.assistants.providers import codec
from matrix.assistants.providers.codec import Call, Codec, Json, Request, Result, Speech, Tool
from matrix.assistants.providers.model import Completion, ModelChat, model_protocol
from matrix.assistants.reading.call_log import Question, joined_arguments
from matrix.assistants.reading.reader import MALFORMED, total
from matrix.assistants.reading.signs import looks_failed
from matrix.expect.observation import Turn
from matrix.language.values import MISSING, as_text, json_or_text

_FOR_MATRIX: Final = ("function_call", "custom_tool_call")
_NO_CALLS: Final = (
    *("reasoning", "reasoning_deadline", "compaction", "mcp_list_tools", "mcp_approval_response"),
    *("additional_tools", "configuration_update", "current_time_reminder"),
)
_ENDINGS: Final = ("response.completed", "response.incomplete", "response.failed")
_OF_ANY_ITEM: Final = ("id", "call_id", "type", "status")
_BUILT_IN: Final = ("local_shell", "shell", "apply_patch", "computer", "computer_use_preview")
"""The application runs these too. The provider runs all others that are no function."""
_INCOMPLETE: Final = {"cut": {"reason": "max_output_tokens"}, "filtered": {"reason": "content_filter"}}


class _Completion(Completion):
    """Every call is an item, so the events between an item's start and its end hide none."""

    last_event = "`response.completed`"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._items: dict[tuple[str, Any], dict[str, Any]] = {}

    def read_body(self, body: Any) -> None:
        if body.get("error"):
            self.report(body)
        self._end({**body, "output": body["output"]})

    def read(self, name: str, event: Any) -> None:
        kind = event.get("type", name)
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.write(event.get("item_id"), event["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._keep(event["item"], event.get("output_index"))
        elif kind == "response.mcp_list_tools.failed":
            self.unlisted(event)
        elif kind in _ENDINGS:
            self._end({"status": kind.removeprefix("response."), **event["response"]})
        elif not kind.startswith("response.") or (kind.count(".") == 1 and "response" not in event):
            self.unknown(kind, event)

    def _keep(self, item: dict[str, Any], place: int | None) -> None:
        self._items[item["type"], item.get("call_id") or item.get("id") or place] = item
        if item["type"].endswith("_call"):
            self.turn.heard()

    def _end(self, response: dict[str, Any]) -> None:
        self.served_by(response.get("model"))
        usage = response.get("usage") or {}
        self.tokens = usage.get("total_tokens") or total(usage.get("input_tokens"), usage.get("output_tokens"))
        if output := response.get("output"):
            streamed, self._items = self._items, {}
            for place, item in enumerate(output):
                self._keep(item, place)
            for key, item in streamed.items():  # a call that was streamed counts, even if the end leaves it out
                if item["type"] not in ("message", "reasoning"):
                    self._items.setdefault(key, item)
        if (status := response.get("status") or "completed") != "completed":
            self.finished((response.get("incomplete_details") or {}).get("reason") or status)
        self.ended = True

    def close(self) -> None:
        try:
            said = [(key, _text(item)) for key, item in self._items.items() if item["type"] == "message"]
            if self.ended and not self.turn.stopped and any(text for _, text in said):
                self.texts.clear()
                for key, text in said:
                    self.write(key, text)
            for item in self._items.values():
                self._add_call(item)
        except MALFORMED:
            self.fail("an item of the reply does not follow the responses protocol")
        super().close()

    def _add_call(self, item: dict[str, Any]) -> None:
        kind, key = item["type"], item.get("approval_request_id") or item.get("call_id") or item.get("id", "")
        if kind in _FOR_MATRIX and (f"{kind}_output", key) not in self._items:
            self.ask(key, item["name"], item).pieces.append(as_text(item.get("arguments") or item.get("input") or ""))
        elif kind == "mcp_approval_request":
            self.calls.start(key, item["name"], _arguments(item))
            self.calls.pause(key, key)
        elif kind.endswith("_call") or kind == "program":
            self.calls.start(key, item.get("name") or kind.removesuffix("_call"), _arguments(item))
            if "call_id" not in item:  # it holds its own result
                self._add_result(key, item)
        elif kind.endswith("_output"):
            self._add_result(key, item)
        elif _is_unlisted(item):
            self.unlisted(item)
        elif kind not in ("message", *_NO_CALLS):
            self.unknown(kind, item)

    def _add_result(self, key: str, item: dict[str, Any]) -> None:
        found = (item[name] for name in ("error", "output", "outputs", "results", "result") if item.get(name))
        result = json_or_text(next(found, MISSING))
        failed = bool(item.get("error")) or item.get("status") == "failed" or looks_failed(result)
        self.calls.end(key, result, failed, ran=True)

    def history(self) -> list[dict[str, Any]]:
        for asked in self.asked:
            asked.wire["call_id"] = asked.id
        results = [{"type": f"{a.wire['type']}_output", "call_id": a.id, "output": a.result} for a in self.asked]
        if not self._items and self.turn.reply:
            return [{"role": "assistant", "content": self.turn.reply}]
        # Given a list of tools back, the provider would not ask their server again.
        return [*(item for item in self._items.values() if not _is_unlisted(item)), *results]


def _is_unlisted(item: dict[str, Any]) -> bool:
    return item["type"] == "mcp_list_tools" and bool(item.get("error") or item.get("status") == "failed")


def _text(message: dict[str, Any]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message.get("content") or ())


def _arguments(item: dict[str, Any]) -> Any:
    given = item.get("arguments", item.get("input", item.get("action")))
    if given is None:
        return {key: value for key, value in item.items() if key not in _OF_ANY_ITEM}
    return joined_arguments([given]) if isinstance(given, str) else given


class Chat(ModelChat):
    path = "/responses"
    completion = _Completion
    sends_calls_back = True

    def rewrite_call(self, old: Question, new: Question, arguments: Any) -> None:
        item = next(item for item in reversed(self.messages) if item.get("id") == old.key)
        item["id"] = new.key
        if arguments is not MISSING:
            item["arguments"] = as_text(arguments)

    def opening(self, turn: Turn) -> list[dict[str, Any]]:
        answers = [
            {"type": "mcp_approval_response", "approval_request_id": question.key, "approve": yes}
            for question, yes in self.calls.answers
        ]
        return answers if turn.resumes else [*answers, *super().opening(turn)]

    def tool(self, name: str, description: str, schema: Any) -> dict[str, Any]:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def body(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        return {"instructions": spec.get("system"), "input": self.messages}


def _tools(listed: Any, namespace: str = "") -> Iterator[Tool]:
    for one in listed or ():
        kind, description = one.get("type", "function"), one.get("description") or ""
        if kind == "namespace":
            yield from _tools(one["tools"], one["name"])
        elif kind == "function":
            yield Tool(one["name"], description, one.get("parameters"), "function", namespace)
        elif kind == "custom":
            yield Tool(one["name"], description, one.get("format"), "text", namespace)
        elif kind in _BUILT_IN:
            yield Tool(kind, kind="built in")


def _read(body: Json, path: str) -> Request:
    given = body.get("input")
    items = given if isinstance(given, list) else []
    lists = [body.get("tools"), *(item.get("tools") for item in items if item.get("type") != "mcp_list_tools")]
    return Request(
        list(codec.parts_of([body.get("instructions"), body.get("prompt"), given])),
        [tool for listed in lists for tool in _tools(listed)],
        [
            Result(item["call_id"], "", codec.result_of(item.get("output")))
            for item in items
            if item.get("type") in ("function_call_output", "custom_tool_call_output")
        ],
        body.get("model") or codec.MODEL,
        bool(body.get("stream")),
    )


def _item(call: Call) -> Json:
    item = {"call_id": call.id, "name": call.tool.name, "status": "completed"}
    item |= {"namespace": call.tool.namespace} if call.tool.namespace else {}
    if call.tool.kind == "text":
        return {"type": "custom_tool_call", "id": codec.new_id("ctc"), "input": call.arguments, **item}
    return {"type": "function_call", "id": codec.new_id("fc"), "arguments": call.arguments, **item}


def _body(speech: Speech, request: Request) -> Json:
    status = "completed" if speech.ending == "whole" else "incomplete"
    content = [{"type": "output_text", "text": speech.text, "annotations": [], "logprobs": []}]
    message = {"type": "message", "id": codec.new_id("msg"), "role": "assistant", "status": status, "content": content}
    return {
        "id": codec.new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": status,
        "error": None,
        "incomplete_details": _INCOMPLETE.get(speech.ending),
        "output": [*([message] if speech.text or not speech.calls else []), *map(_item, speech.calls)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": speech.tokens - 1,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 1,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": speech.tokens,
        },
    }


def _item_events(item: Json, index: int) -> Iterator[tuple[str, Json]]:
    at = {"item_id": item["id"], "output_index": index}
    if item["type"] == "message":
        part, at = item["content"][0], at | {"content_index": 0}
        yield "output_item.added", {"output_index": index, "item": item | {"status": "in_progress", "content": []}}
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for piece in codec.pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece, "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    else:
        key = "input" if "input" in item else "arguments"
        yield "output_item.added", {"output_index": index, "item": item | {"status": "in_progress", key: ""}}
        for piece in codec.pieces(item[key]):
            yield f"{item['type']}_{key}.delta", at | {"delta": piece}
        yield f"{item['type']}_{key}.done", at | {"name": item["name"], key: item[key]}
    yield "output_item.done", {"output_index": index, "item": item}


def _events(speech: Speech, request: Request) -> list[Json]:
    response = _body(speech, request)
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(response["output"]):
        events += _item_events(item, index)
    events.append((response["status"], {"response": response}))
    return [{"type": f"response.{kind}", "sequence_number": n, **event} for n, (kind, event) in enumerate(events)]


PROTOCOL: Final = model_protocol(Chat)
CODEC: Final = Codec(
    name="responses",
    path=re.compile(r"/responses/?(\?|$)"),
    read=_read,
    completion=_Completion,
    body=_body,
    events=_events,
    free_text=True,
)
