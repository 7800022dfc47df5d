"""Reading a home-made API, whose events the matrix file describes by JSONPaths."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Final

from matrix.assistants.keys import FINISH, OTLP
from matrix.assistants.reading import signs
from matrix.assistants.reading.call_log import CallLog
from matrix.assistants.reading.reader import Reader, total
from matrix.expect.matchers import json_mismatches
from matrix.expect.observation import ToolCall, Turn
from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.queries import query
from matrix.language.shapes import Either, Field, Obj, Variants
from matrix.language.values import MISSING, as_text, json_or_text, parse_json
from matrix.wire.events import Event

_REASON_KEYS: Final = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_REASON_PATH = re.compile(r"(finish|(finish|stop|done)_?reason)\W*$", re.IGNORECASE)
_PLAIN_ENDINGS: Final = ("done", "end", "completed", "finished", "success")


class Picker:
    """A JSONPath, or `{event, when, select}`."""

    def __init__(self, given: str | Mapping[str, Any]) -> None:
        parts: Mapping[str, Any] = {"select": given} if isinstance(given, str) else given
        self.event, self.when, self.path = parts.get("event"), parts.get("when"), parts.get("select", "$")
        self.selects = "select" in parts
        self.query = query(self.path)

    def picks(self, name: str, event: Any) -> bool:
        if self.event and (name or "message") != self.event:
            return False
        return not self.when or not json_mismatches(event, self.when)

    def all(self, name: str, event: Any) -> list[Any]:
        return self.query.all(event) if self.picks(name, event) else []

    def items(self, name: str, event: Any) -> list[Any]:
        """As `all`, with lists opened and nulls left out."""
        lists = (found if isinstance(found, list) else [found] for found in self.all(name, event))
        return [item for items in lists for item in items if item is not None]

    def marks(self, name: str, event: Any) -> list[Any]:
        found = self.all(name, event)
        return [value for value in found if value is not None and value is not False] if self.selects else found

    def __str__(self) -> str:
        conditions = [f"event {self.event}"] if self.event else []
        conditions += [f"when {path}" for path, _ in self.when or ()]
        return ", ".join([self.path, *conditions] if self.selects else conditions)


class DescribedReader(Reader):
    def __init__(self, spec: Mapping[str, Any], turn: Turn, calls: CallLog) -> None:
        """`spec` has the keys of READING_KEYS, filled in."""
        super().__init__(turn, calls, (*_PLAIN_ENDINGS, *spec.get("finish", ())))
        self._lists_endings = "finish" in spec
        self._paths: Mapping[str, Any] = spec.get("tools", {})
        self._snapshots = spec.get("snapshots", False)
        self._reply = Picker(spec["reply"])
        self._progress, self._done, self._error, self._paused, self._tokens = (
            Picker(spec[key]) if key in spec else None for key in ("progress", "done", "error", "paused", "tokens")
        )
        self._calls = Picker(self._paths["calls"]) if "calls" in self._paths else None
        self._last_id: str | None = None
        self._matched = False
        self._needs_an_end = self._has_an_end = False
        """It is a stream; and something in it said that it was over."""

    def take(self, event: Event) -> None:
        self._needs_an_end = True
        super().take(event)

    def finished(self, reason: Any) -> None:
        self._has_an_end |= bool(reason)
        super().finished(reason)

    def parse(self, data: str) -> Any:
        document = parse_json(data)
        if document is MISSING and self._was_meant_as_json(data.strip()):
            raise Inconclusive("an event of the stream is broken JSON, so part of the reply could not be read")
        quoted = isinstance(document, str) and data[:1] == '"'
        return document if quoted or isinstance(document, dict | list) else data

    def _was_meant_as_json(self, data: str) -> bool:
        return data.startswith(("{", '["', "[{")) or (self._reply.path != "$" and (data == "[" or '{"' in data))

    def is_unlabelled_stream(self, text: str) -> bool:
        return super().is_unlabelled_stream(text) and (self._reply.path != "$" or text.lstrip().startswith("{"))

    def is_error(self, name: str, event: Any) -> bool:
        if not signs.is_error_event(name, event):
            return False
        return "error" in signs.kinds_of(name, event) or not self._is_about_a_call(name, event)

    def _is_about_a_call(self, name: str, event: Any) -> bool:
        return bool(self._calls and self._calls.items(name, event))

    def take_body(self, text: str) -> None:
        if self.is_unlabelled_stream(text):
            return super().take_body(text)
        body = text if (document := parse_json(text)) is MISSING else document
        calls = self._calls
        if calls and not self._paths.get("omitted_when_empty") and not calls.query.reaches(body):
            self.turn.doubt_calls(
                f"the reply has no place for tool calls at {calls}; "
                "if it leaves them out when there are none, set `omitted_when_empty: true` in the assistant's `tools`"
            )
        try:
            self.read("", body)
        except Inconclusive as problem:
            self.fail(str(problem))
        self.kinds[f"{{{', '.join(body)}}}" if isinstance(body, dict) else "text"] = None
        # Beside a reply, an `error` field is only a field.
        if "error" in signs.kinds_of("", body) or (not self.news and signs.is_error_event("", body)):
            self.report(body)

    def read_end_mark(self) -> None:
        self._has_an_end = True
        if self._done and self._done.when and self._done.picks("", "[DONE]"):
            self.ended = True

    def read(self, name: str, event: Any) -> None:
        if self._error and (errors := [error for error in self._error.marks(name, event) if error not in ("", [], {})]):
            self.turn.failed = True
            self.fail(f"the assistant reported an error: {signs.error_text(errors[0])}")
        calls = self._calls.items(name, event) if self._calls else []
        for item in calls:
            self._add_call(item)
        if not calls and isinstance(event, list) and any(self._is_about_a_call(name, item) for item in event):
            self.turn.doubt_calls(f"an event is a list of events, and `tools.calls` ({self._calls}) misses its call")
        self._add_text(self._reply.all(name, event))
        if self._progress:
            self.turn.progress += [as_text(item) for item in self._progress.items(name, event) if item != ""]
        if self._paused:
            for mark in self._paused.marks(name, event):
                self._pause(mark)
        if self._tokens and (tokens := total(*self._tokens.all(name, event))) is not None:
            self.turn.tokens = tokens
        if isinstance(event, dict) and not any(item is event for item in calls):
            self._check_reasons(event)
        if self._done and (marks := self._done.marks(name, event)):
            self.ended = True
            if self._done.selects and (self._lists_endings or _REASON_PATH.search(self._done.path)):
                self.finished(marks[0] if isinstance(marks[0], str) else None)

    def _add_text(self, found: list[Any]) -> None:
        if not found:
            return
        if any(isinstance(piece, dict | list | bool) for piece in found):
            raise Inconclusive(f"the assistant's `reply` ({self._reply}) selects something that is not text")
        self._matched, text = True, "".join(as_text(piece) for piece in found if piece is not None)
        if self._snapshots:
            self.rewrite(0, text)
        else:
            self.write(0, text)

    def _check_reasons(self, event: dict[str, Any]) -> None:
        """A home-made API often passes on its model's own chunks."""
        places = [event, event.get("delta")]
        for key in ("choices", "candidates"):
            if isinstance(event.get(key), list):
                places += event[key]
        for place in places:
            if isinstance(place, dict):
                self.finished(next(filter(None, map(place.get, _REASON_KEYS)), None))

    def _part(self, key: str, item: Any) -> Any:
        return query(self._paths[key]).value(item) if key in self._paths else MISSING

    def _add_call(self, item: Any) -> None:
        paths = self._paths
        name = item if isinstance(item, str) and "name" not in paths else query(paths.get("name", "$.name")).value(item)
        result = json_or_text(self._part("result", item))
        failed = bool(Picker(paths["failed"]).marks("", item)) if "failed" in paths else signs.looks_failed(result)
        if "id" in paths:
            return self._add_piece(item, name if isinstance(name, str) else "", result, failed)
        if not isinstance(name, str):
            raise Inconclusive(f"a tool call has no name at {paths.get('name', '$.name')}")
        unseen = result is MISSING and "failed" not in paths
        arguments = json_or_text(self._part("arguments", item))
        self.turn.calls.append(ToolCall(name, arguments, result, failed, outcome_unseen=unseen))
        self.turn.heard()

    def _add_piece(self, item: Any, name: str, result: Any, failed: bool) -> None:
        """A piece with neither id nor name belongs to the last call."""
        given, arguments = self._part("id", item), self._part("arguments", item)
        if given not in (MISSING, None, ""):
            key = as_text(given)
        elif name or self._last_id is None:
            key = f"#{len(self.turn.calls)}"
        else:
            key = self._last_id
        self._last_id, call = key, self.calls.find(key)
        has_arguments = arguments is not MISSING and arguments is not None
        if name and (not call or call.name != name or (has_arguments and _is_another(call, arguments))):
            call = self.calls.start(key, name)
        if call and has_arguments:
            if isinstance(arguments, str):
                self.calls.extend(key, arguments)
            else:
                self.calls.give(key, arguments)
        if failed or (result is not MISSING and result is not None):
            self.calls.end(key, result, failed)
        elif not call:
            raise Inconclusive(f"a tool call has no name at {self._paths.get('name', '$.name')}")
        elif "failed" in self._paths:
            call.outcome_unseen = False

    def _pause(self, mark: Any) -> None:
        """The mark is the id of the call that waits, or of the question, or just a sign."""
        key = mark if isinstance(mark, str) else as_text(mark) if type(mark) is int else ""
        self.calls.pause(key, *([key] if self.calls.find(key) else self.calls.unanswered()))

    def conclude(self) -> None:
        if self.problem:
            raise Inconclusive(self.problem)
        if self._done and not self.ended:
            raise Inconclusive(f"the reply ended early: nothing matched `done` ({self._done}); {self.arrived()}")
        turn = self.turn
        if not (self._matched or turn.calls or turn.paused or turn.blocked or turn.stopped or turn.resumes == "deny"):
            raise Inconclusive(f"nothing matched `reply` ({self._reply}); {self.arrived()}")
        if self._needs_an_end and not (self.ended or self._has_an_end):
            turn.end_unseen = "a stream that stops early looks whole; give the assistant a `done` for its last event"
        self.ended = True
        super().conclude()


def _is_another(call: ToolCall, arguments: Any) -> bool:
    """Whether the id of a call that has ended comes again with other arguments."""
    return call.result is not MISSING and call.arguments is not MISSING and json_or_text(arguments) != call.arguments


def filled(spec: Mapping[str, Any], render: Callable[[Any], Any]) -> dict[str, Any]:
    """The reading keys of a definition. Its requests are filled in only when they are sent."""
    return {key: render(spec[key]) for key in READING_KEYS if key in spec}


def shows(spec: Mapping[str, Any]) -> set[str]:
    shown = {key for key in ("progress", "paused") if key in spec}
    if paths := spec.get("tools"):
        shown |= {"tools", *paths}
        if "result" in paths:
            shown.add("failed")
    return shown


def pause_rule(spec: Mapping[str, Any]) -> str | None:
    if ("paused" in spec) != ("resume" in spec):
        return "`paused` and `resume` go together: one reads the question, and the other answers it"
    tools = spec.get("tools")
    if "paused" in spec and isinstance(tools, dict) and "calls" in tools and "id" not in tools:
        return "`paused` needs `tools.id`, to follow a call across the pause"
    return None


_PICKER: Final = Either(
    text=s.FIXED_JSONPATH,
    mapping=Obj(
        "event picker",
        {
            "event": Field(s.FIXED, "Only server-sent events of this name"),
            "when": Field(e.JSON_MATCHERS, "Only events that meet these JSONPath matchers"),
            "select": Field(s.FIXED_JSONPATH, "What to take from them; by default, the whole event"),
        },
        empty=False,
    ),
)
_CALL_PATHS: Final = Obj(
    "tool paths",
    {
        "calls": Field(_PICKER, "The calls, in a reply or an event", required=True),
        "id": Field(s.FIXED_JSONPATH, "The id in a call, which joins its pieces"),
        "name": Field(s.FIXED_JSONPATH, "The name in a call, by default `$.name`"),
        "arguments": Field(s.FIXED_JSONPATH, "The arguments in a call"),
        "result": Field(s.FIXED_JSONPATH, "The result in a call"),
        "failed": Field(s.FIXED_JSONPATH, "What marks a call as failed; by default the result is looked at"),
        "omitted_when_empty": Field(s.FIXED_FLAG, "A reply that has no place for calls means that none was made"),
    },
)
READING_KEYS: Final = {
    "reply": Field(_PICKER, "The reply; over a stream, the pieces are joined", required=True),
    "snapshots": Field(s.FIXED_FLAG, "Each event holds the whole reply so far"),
    "tools": Field(Variants("tool source", {"calls": _CALL_PATHS, "otlp": OTLP}), "Where tool calls show"),
    "progress": Field(_PICKER, "Progress messages"),
    "done": Field(_PICKER, "What marks the last event"),
    "error": Field(_PICKER, "What marks an error, besides the usual signs"),
    "paused": Field(_PICKER, "What marks a wait for approval; it selects the id of the call"),
    "tokens": Field(_PICKER, "The turn's total of tokens"),
    "finish": FINISH,
}
