"""An app behind the API server of Google's Agent Development Kit, which keeps the session."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, Final, Self
from urllib.parse import quote

from matrix.assistants.base import NOT_LISTED, HttpError
from matrix.assistants.keys import ALL_OF_CALLS, ANSWERS
from matrix.assistants.protocols.agent import AgentChat, agent_protocol
from matrix.assistants.reading import signs
from matrix.assistants.reading.reader import MALFORMED, Reader, total
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text

_CONFIRMATION: Final = "adk_request_confirmation"
_NO_CALLS: Final = (
    *("text", "thought", "thoughtSignature", "inlineData", "fileData"),
    *("mediaResolution", "audioTranscription", "mediaProcessing"),
)
_SEARCHES: Final = {"webSearchQueries": "google_search", "retrievalQueries": "retrieval"}
_OF_A_WEB_SEARCH: Final = ("webSearchQueries", "searchEntryPoint", "groundingChunks", "groundingSupports")
_CODE: Final = "code_execution"
_TO_ABORT: Final = 0.3
"""How long the server gets to notice a disconnect, which is how it is stopped."""


class _Events(Reader):
    """Partial events are followed by a final one that repeats them. The stream has no last event of its own."""

    last_event = "a final answer"

    def __init__(self, chat: "Chat", turn: Turn, accepted: Collection[str]) -> None:
        super().__init__(turn, chat.calls, accepted)
        self._known, self._requests = chat.known, chat.requests
        self._open: dict[str, int] = {}
        """The message that each author is writing."""
        self._announced: dict[str, dict[str, str]] = {}
        """The calls that each author has begun, and no final event has yet given."""

    @property
    def over(self) -> bool:
        return self.problem is not None

    def is_error(self, name: str, event: Any) -> bool:
        return _code(event).lower() not in signs.FILTER_ENDINGS and super().is_error(name, event)

    def read_body(self, body: Any) -> None:
        for event in body if isinstance(body, list) else [body]:
            super().read_body(event)

    def read(self, name: str, event: Any) -> None:
        if "author" not in event and "content" not in event and not _code(event):
            return self.unknown(as_text(event.get("type") or name or "event"), event)
        author, parts = event.get("author", ""), (event.get("content") or {}).get("parts") or []
        if author == "user":
            return None
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        self._add_searches(event.get("groundingMetadata") or {})
        if event.get("partial"):
            self._add_partial(author, text, parts)
        else:
            self._add_final(author, text, parts, event)
        self.turn.model = as_text(event.get("modelVersion") or self.turn.model)
        self.finished(event.get("finishReason"))
        self.finished(_code(event))
        if event.get("interrupted"):
            self.fail("the model was interrupted")
        self.ended |= bool(self.turn.blocked)
        return None

    def _add_searches(self, grounding: dict[str, Any]) -> None:
        """Gemini runs these tools itself, and shows only what it looked for or found."""
        for key, name in _SEARCHES.items():
            if queries := grounding.get(key):
                self.calls.start(f"{name} {queries}", name, {"queries": queries}).outcome_unseen = False
        shown = set(filter(grounding.get, grounding)) - {"retrievalMetadata"}
        if shown - set(_OF_A_WEB_SEARCH) or (shown and "webSearchQueries" not in shown):
            self.turn.doubt_calls("the reply is grounded by a tool of the provider's that it does not name")

    def _add_partial(self, author: str, text: str, parts: list[dict[str, Any]]) -> None:
        self.ended = False
        if text:
            self.write(self._open.setdefault(author, len(self.texts)), text)
        for call in (part["functionCall"] for part in parts if part.get("functionCall", {}).get("name")):
            self._announced.setdefault(author, {})[call.get("id") or call["name"]] = call["name"]
            self.turn.heard()

    def _add_final(self, author: str, text: str, parts: list[dict[str, Any]], event: dict[str, Any]) -> None:
        self._known.add(event.get("id", ""))
        self.turn.tokens = total(self.turn.tokens, (event.get("usageMetadata") or {}).get("totalTokenCount"))
        if not parts:
            return
        self.rewrite(self._open.pop(author, len(self.texts)), text)
        actions = event.get("actions") or {}
        held_up = {**(actions.get("requestedToolConfirmations") or {}), **(actions.get("requestedAuthConfigs") or {})}
        goes_on = [self._add_part(author, part, held_up) for part in parts]
        settled = bool(actions.get("skipSummarization") or event.get("longRunningToolIds") or actions.get("escalate"))
        self.ended = (not any(goes_on) or settled) and not self._open and not any(self._announced.values())

    def _add_part(self, author: str, part: dict[str, Any], held_up: Collection[str]) -> bool:
        """Whether the agent has more to do after it."""
        if call := part.get("functionCall"):
            self._announced.pop(author, None)
            self._add_call(call.get("id") or call["name"], call["name"], call.get("args") or {})
        elif answer := part.get("functionResponse"):
            key, result = answer.get("id") or answer["name"], answer.get("response", MISSING)
            if key in held_up:
                return not self.turn.paused
            if key not in self._requests:
                self.calls.end(key, result, signs.looks_failed(result), answer["name"])
        elif code := part.get("executableCode"):
            self.calls.start(_CODE, _CODE, code)
        elif outcome := part.get("codeExecutionResult"):
            self.calls.end(_CODE, outcome, outcome.get("outcome") != "OUTCOME_OK", _CODE)
        else:
            for key in part.keys() - _NO_CALLS:
                if not key.endswith("Metadata"):
                    self.turn.doubt_calls(f"the reply holds a `{key}`, which is not known and may be a call")
            return False
        return True

    def _add_call(self, key: str, name: str, arguments: dict[str, Any]) -> None:
        if not name.startswith("adk_request_"):
            self.calls.start(key, name, arguments)
            return
        self._requests[key] = name
        if name == _CONFIRMATION:
            original = arguments["originalFunctionCall"]
            if not self.calls.find(original["id"]):
                self.calls.start(original["id"], original["name"], original.get("args") or {})
            self.calls.pause(key, original["id"])
        else:
            self.calls.pause(key)

    def close(self) -> None:
        for announced in self._announced.values():
            for key, name in announced.items():
                self.calls.start(key, name)
        self._announced.clear()
        super().close()


def _code(event: Any) -> str:
    return as_text(event.get("errorCode") or "") if isinstance(event, dict) else ""


class Chat(AgentChat):
    marks_failures = False
    _events: _Events

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._ids: dict[str, str] = {}
        self._session = ""
        self.known: set[str] = set()
        """The final events that were counted."""
        self.requests: dict[str, str] = {}
        """The name of each of ADK's own requests to the user."""

    def join(self, other: Self) -> None:
        super().join(other)
        self._ids, self._session = other._ids, other._session

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        if self._session:
            return
        app, user = self.option("agent", context), self.option("user", context, f"matrix-{self.id}")
        path = f"/apps/{quote(app, safe='')}/users/{quote(user, safe='')}/sessions"
        created = await self.fetch_json(self.call(context, path, {}), context, seen)
        if not isinstance(created, dict) or not isinstance(created.get("id"), str):
            raise Inconclusive("the server made no session; is this `adk api_server`?")
        self._ids = {"appName": app, "userId": user, "sessionId": created["id"]}
        self._session = f"{path}/{quote(created['id'], safe='')}"

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        parts: list[dict[str, Any]] = [{"text": turn.said}]
        if turn.resumes:
            parts = [self._response(question.key, yes, context) for question, yes in self.calls.answers]
        body = self.with_params(
            {**self._ids, "newMessage": {"role": "user", "parts": parts}, "streaming": True}, context
        )
        self._events = _Events(self, turn, self.option("finish", context, ()))
        await self.ask(self.stream(context, "/run_sse", body), self._events, context, seen)

    def _response(self, key: str, yes: bool, context: Context) -> dict[str, Any]:
        response = self.answer(yes, context, {"confirmed": yes})
        return {"functionResponse": {"id": key, "name": self.requests[key], "response": response}}

    async def list_calls(self, turn: Turn, context: Context, seen: Observation, ended: bool) -> None:
        await asyncio.sleep(_TO_ABORT)
        try:
            session = await self.fetch_json(self.call(context, self._session), context, Observation())
            events = session["events"]
            asked = max(index for index, event in enumerate(events) if event.get("author") == "user")
            for event in events[asked + 1 :]:
                if event["id"] not in self.known:
                    self._events.read("", event)
        except (HttpError, *MALFORMED):
            turn.doubt_calls(NOT_LISTED)


PROTOCOL: Final = agent_protocol(
    Chat,
    ALL_OF_CALLS,
    agent=Field(s.FILLED, "The app's name", required=True),
    user=Field(s.FILLED, "The session's user id; by default each conversation has its own"),
    answers=ANSWERS,
)
