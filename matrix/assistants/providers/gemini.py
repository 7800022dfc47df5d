"""Gemini's `generateContent`. Its keys may be spelled in camel case or with underscores."""

import re
from typing import Any, Final

from matrix.assistants.providers.codec import Codec, Json, Request, Result, Speech, Tool, parts_of, pieces
from matrix.assistants.providers.model import Completion
from matrix.language.values import as_text

_PATH = re.compile(r"([^/]+):(generateContent|streamGenerateContent)$")
_ENDINGS: Final = {"whole": "STOP", "cut": "MAX_TOKENS", "filtered": "SAFETY"}
_NO_CALLS: Final = ("text", "thought", "thoughtSignature", "inlineData", "fileData", "functionCall")


class _Completion(Completion):
    def read_body(self, body: Any) -> None:
        for event in body if isinstance(body, list) else [body]:
            self.read("", event)

    def read(self, name: str, event: Any) -> None:
        if event.get("error"):
            return self.report(event)
        self.served_by(event.get("modelVersion"))
        self.tokens = (event.get("usageMetadata") or {}).get("totalTokenCount", self.tokens)
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.turn.blocked, self.ended = as_text(reason), True
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add(part)
            if grounding := candidate.get("groundingMetadata"):
                self.unknown("groundingMetadata", grounding)
            if reason := candidate.get("finishReason"):
                self.ended = True
                self.finished(reason)

    def _add(self, part: Json) -> None:
        if call := part.get("functionCall"):
            self.ask(call.get("id"), call["name"], part).pieces.append(as_text(call.get("args") or {}))
        if not part.get("thought"):
            self.write(0, part.get("text") or "")
        for key in part.keys() - _NO_CALLS:
            self.unknown(key, part[key])


def _get(holder: Json, key: str) -> Any:
    return holder.get(key) or holder.get(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _read(body: Json, path: str) -> Request:
    found = _PATH.search(path.partition("?")[0])
    assert found
    contents = _listed(body["contents"])
    declared = (one for group in _listed(body.get("tools")) for one in _listed(_get(group, "functionDeclarations")))
    answers = (_get(part, "functionResponse") for content in contents for part in _listed(content.get("parts")))
    return Request(
        list(parts_of([_get(body, "systemInstruction"), contents])),
        [
            Tool(one["name"], one.get("description") or "", one.get("parameters") or _get(one, "parametersJsonSchema"))
            for one in declared
        ],
        [Result(one.get("id") or "", one["name"], one.get("response")) for one in answers if one],
        model=found[1],
        stream="alt=sse" in path,
    )


def _chunk(parts: list[Json], request: Request, **ending: str) -> Json:
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
    return {"candidates": [candidate], "modelVersion": request.model}


def _last(text: str, speech: Speech, request: Request) -> Json:
    calls = [{"functionCall": {"id": one.id, "name": one.tool.name, "args": one.document}} for one in speech.calls]
    parts = [{"text": text}] if text or not calls else []
    usage = {"promptTokenCount": speech.tokens - 1, "candidatesTokenCount": 1, "totalTokenCount": speech.tokens}
    return _chunk([*parts, *calls], request, finishReason=_ENDINGS[speech.ending]) | {"usageMetadata": usage}


def _body(speech: Speech, request: Request) -> Json:
    return _last(speech.text, speech, request)


def _events(speech: Speech, request: Request) -> list[Json]:
    *first, last = pieces(speech.text) or [""]
    return [*(_chunk([{"text": piece}], request) for piece in first), _last(last, speech, request)]


CODEC: Final = Codec(
    name="gemini",
    path=re.compile(r":generateContent(\?|$)|:streamGenerateContent\?.*alt=sse"),
    read=_read,
    completion=_Completion,
    body=_body,
    events=_events,
)
AS_A_LIST: Final = Codec(
    name="gemini",
    path=re.compile(r":streamGenerateContent(\?|$)"),
    read=_read,
    completion=_Completion,
    body=_events,
    events=_events,
)
"""Without `alt=sse`, a stream is one JSON array."""
