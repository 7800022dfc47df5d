"""Putting one answer together from its events. A reader does no I/O."""

from collections.abc import Collection, Hashable
from typing import Any, ClassVar, Final

from matrix.assistants.reading import signs
from matrix.assistants.reading.call_log import CallLog
from matrix.expect.observation import Turn
from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, as_text, parse_json
from matrix.wire.events import STRAY, Event, EventParser

_KINDS_NAMED: Final = 12
MALFORMED: Final = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
"""What reading JSON of the wrong shape raises."""


class Reader:
    """A protocol's reader sets `ended` when it sees a good end. Without that, `conclude` refuses the answer."""

    last_event: ClassVar[str]
    """What a whole answer ends with, for messages."""

    def __init__(self, turn: Turn, calls: CallLog, accepted: Collection[str] = ()) -> None:
        self.turn, self.calls = turn, calls
        self.accepted = {reason.lower() for reason in accepted}
        self.ended = False
        self.cut = False
        """The model stopped at its token limit."""
        self.problem: str | None = None
        self.texts: dict[Hashable, list[str]] = {}
        """The pieces of each message."""
        self.kinds: dict[str, None] = {}
        self._written = 0
        self._asked_for_a_call = False

    @property
    def over(self) -> bool:
        """Nothing more is due, though a server may keep the connection open."""
        return self.ended or self.problem is not None

    @property
    def news(self) -> int:
        """Grows with each piece of text and each call."""
        return self._written + len(self.turn.calls)

    def read(self, name: str, event: Any) -> None:
        """One event, parsed. What does not fit the protocol may simply raise."""
        raise NotImplementedError

    def read_body(self, body: Any) -> None:
        """An answer that was not streamed."""
        self._note("", body)
        self.read("", body)

    def read_end_mark(self) -> None:
        """The `[DONE]` that ends many streams."""

    def parse(self, data: str) -> Any:
        if (document := parse_json(data)) is MISSING:
            raise Inconclusive("part of the reply is not JSON, so it could not be read")
        return document

    def is_error(self, name: str, event: Any) -> bool:
        return signs.is_error_event(name, event)

    def take(self, event: Event) -> None:
        """What follows an error is read too: a call there still counts."""
        data = event.data.strip()
        try:
            if event.name == "error" and parse_json(data) is MISSING:
                self.report(data)
            elif event.name == STRAY:
                self._take_stray(data)
            elif data == "[DONE]":
                self.read_end_mark()
            elif data:
                document = self.parse(event.data)
                self._note(event.name, document)
                self.read(event.name, document)
        except Inconclusive as problem:
            self.fail(str(problem))
        except MALFORMED:
            self.fail(f"an event does not follow the {self.turn.surface} protocol")

    def _take_stray(self, line: str) -> None:
        document = parse_json(line.removeprefix("error:"))
        if document is not MISSING and (line.startswith("error:") or self.is_error("", document)):
            self.report(document)
        else:
            self.fail("the stream holds a line that is no part of an event, so some of the reply could not be read")

    def take_body(self, text: str) -> None:
        if self.is_unlabelled_stream(text):
            parser = EventParser(sse=not text.lstrip().startswith("{"))
            for event in parser.feed(text.encode(errors="replace")) + parser.finish():
                self.take(event)
            return
        try:
            self.read_body(self.parse(text))
        except Inconclusive as problem:
            self.fail(str(problem))
        except MALFORMED:
            self.fail(f"the reply does not follow the {self.turn.surface} protocol")

    def is_unlabelled_stream(self, text: str) -> bool:
        return text.lstrip().startswith(("{", "data:", "event:")) and parse_json(text) is MISSING

    def _note(self, name: str, event: Any) -> None:
        if len(self.kinds) < _KINDS_NAMED:
            kinds = signs.kinds_of(name, event)
            self.kinds[kinds[0] if kinds else f"{{{', '.join(event)}}}" if isinstance(event, dict) else "text"] = None
        if self.is_error(name, event):
            self.report(event)

    def fail(self, problem: str) -> None:
        self.problem = self.problem or problem

    def report(self, error: Any) -> None:
        if signs.is_filter_error(error):
            self.turn.blocked, self.ended = "content_filter", True
        else:
            self.turn.failed = True
            self.fail(f"the assistant reported an error: {signs.error_text(error)}")

    def unknown(self, kind: str, event: Any) -> None:
        """Something that the protocol did not have when this was written."""
        if signs.may_be_an_ending(kind) and kind.lower() not in self.accepted:
            self.fail(f"the reply holds a `{kind}`, which is not known and may have ended it")
        elif signs.may_be_a_call(kind, event):
            self.turn.doubt_calls(f"the reply holds a `{kind}`, which is not known and may be a call")

    def pass_over(self, kind: str, data: Any) -> None:
        """Something that the protocol leaves to the app to fill."""
        if signs.may_hold_a_call(kind, data):
            self.turn.doubt_calls(f"the reply holds a `{kind}` of the app's own, which may hold a call")

    def finished(self, reason: Any) -> None:
        """The reason that a model gave for stopping."""
        if not reason:
            return
        ending = as_text(reason).lower()
        self._asked_for_a_call |= ending in signs.CALL_ENDINGS
        if ending in signs.GOOD_ENDINGS or ending in self.accepted:
            return
        if ending in signs.FILTER_ENDINGS:
            self.turn.blocked = as_text(reason)
        elif ending in signs.LIMIT_ENDINGS:
            self.cut = True
            self.fail("the reply was cut at the token limit, so what it would have said is unknown")
        else:
            self.fail(
                f"the reply ended with the reason `{as_text(reason)}`, which is not known to be a good ending; "
                "if it is one, list it in the assistant's `finish`"
            )

    def write(self, message: Hashable, piece: str) -> None:
        """More of a message. A stopped reply is what had come by then."""
        if not isinstance(piece, str):
            raise TypeError("a piece of the reply is not text")
        if piece and not self.turn.stopped:
            self.texts.setdefault(message, []).append(piece)
            self._written += 1
            self.turn.heard()

    def rewrite(self, message: Hashable, text: str) -> None:
        """All of a message, in place of its pieces."""
        if text and not self.turn.stopped and text != self.text(message):
            self.texts[message] = []
            self.write(message, text)

    def text(self, message: Hashable) -> str:
        return "".join(self.texts.get(message, ()))

    def close(self) -> None:
        """Put what arrived into the turn, however the answer ended."""
        self.turn.reply = "\n".join(map(self.text, self.texts))

    def arrived(self) -> str:
        return f"what arrived was {', '.join(self.kinds)}" if self.kinds else "no event arrived"

    def conclude(self) -> None:
        if self.problem:
            raise Inconclusive(self.problem)
        if not self.ended:
            raise Inconclusive(f"the reply ended early, without {self.last_event}; {self.arrived()}")
        if self._asked_for_a_call and not self.turn.calls:
            self.turn.doubt_calls("the model stopped in order to call a tool, but no call was shown")


def total(*counts: Any) -> int | None:
    """The sum of the token counts that were reported, if any was."""
    numbers = [count for count in counts if isinstance(count, int) and not isinstance(count, bool)]
    return sum(numbers) if numbers else None
