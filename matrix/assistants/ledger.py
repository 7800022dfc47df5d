"""A conversation's tool calls, put together from pieces and followed across a pause."""

from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.assistants.signs import says_not_run
from matrix.expect.observation import ToolCall, Turn
from matrix.language.values import MISSING, parse_json


class Question(NamedTuple):
    """What a paused assistant waits to have answered."""

    key: str
    """The protocol's own id for it."""
    calls: tuple[str, ...]
    """The ids of the calls that it is about, as far as the wire shows."""


class _Entry(Struct):
    call: ToolCall
    listed_in: Turn | None
    pieces: list[str] = field(default_factory=list)
    open: bool = True
    refused: bool = False


def joined_arguments(pieces: list[str]) -> Any:
    """Arguments that are not JSON stay the text that the model wrote."""
    text = "".join(pieces)
    if (whole := parse_json(text.strip() or "{}")) is not MISSING:
        return whole
    last = parse_json(pieces[-1])  # a final event may repeat them whole
    return last if isinstance(last, dict) else text


class Ledger:
    def __init__(self) -> None:
        self.questions: list[Question] = []
        """What the last turn left waiting. A `resume` is about the first."""
        self.answers: list[tuple[Question, bool]] = []
        """What this turn answers. All but the one question that it approves get a no."""
        self._turn = Turn("", "")
        self._entries: dict[str, _Entry] = {}

    def begin(self, turn: Turn) -> None:
        self._turn = turn
        self.answers = [(one, turn.resumes == "approve" and not index) for index, one in enumerate(self.questions)]
        self.questions = []
        # An answer lasts for its turn, so a call that it was about and that never showed again is forgotten.
        self._entries = {key: entry for key, entry in self._entries.items() if entry.open and entry.listed_in}
        for question, yes in self.answers:
            for key in question.calls:
                earlier = self._entries[key].call
                call = replace(earlier, paused=False, continues=earlier, permission=None, outcome_unseen=True)
                if turn.resumes:
                    call.permission = "granted" if yes else "denied"
                self._entries[key] = _Entry(call, None, refused=not yes)

    def calls_of(self, question: Question) -> list[ToolCall]:
        return [self._entries[key].call for key in question.calls]

    def find(self, key: str) -> ToolCall | None:
        """This turn's call with that id."""
        entry = self._entries.get(key)
        return entry.call if entry and entry.listed_in is self._turn else None

    def unanswered(self) -> list[str]:
        return [key for key, entry in self._entries.items() if entry.open and entry.listed_in is self._turn]

    def _list(self, entry: _Entry) -> None:
        if entry.listed_in is not self._turn:
            if entry.listed_in:  # it was made in an earlier turn, and held up by another call's pause
                entry.call = replace(entry.call, continues=entry.call, permission=None)
            entry.listed_in = self._turn
            self._turn.calls.append(entry.call)

    def start(self, key: str, name: str, arguments: Any = MISSING) -> ToolCall:
        """A call was announced, for the first time or again. An id whose call has ended names a new one."""
        if not isinstance(name, str) or not name:
            raise TypeError("a call has no name")
        entry = self._entries.get(key)
        if not (entry and entry.open and entry.call.name == name and (not entry.listed_in or self.find(key))):
            if entry:
                self._join(entry)
            entry = self._entries[key] = _Entry(ToolCall(name, outcome_unseen=True), None)
        self._list(entry)
        self._turn.heard()
        if arguments is not MISSING:
            self.give(key, arguments)
        return entry.call

    def give(self, key: str, arguments: Any) -> None:
        """A call's arguments, whole."""
        entry = self._entries[key]
        entry.call.arguments, entry.pieces = arguments, []

    def extend(self, key: str, piece: str) -> None:
        """A piece of the JSON text of a call's arguments."""
        if not isinstance(piece, str):
            raise TypeError("a piece of arguments is not text")
        self._entries[key].pieces.append(piece)

    def _join(self, entry: _Entry) -> None:
        call = entry.call
        if entry.pieces and (call.arguments is MISSING or any(entry.pieces)):
            call.arguments, entry.pieces = joined_arguments(entry.pieces), []
        if call.continues and call.arguments != call.continues.arguments:  # not the call that was asked about
            call.continues = call.permission = None

    def end(self, key: str, result: Any, failed: bool, name: str = "", ran: bool = False) -> None:
        """A call's result. `ran` says that the wire tells a result from a denial, and that this is a result."""
        if key not in self._entries and not name:
            self._turn.doubt_calls("a result arrived for a call that was not shown")
            return
        if key not in self._entries:
            self.start(key, name)
        entry = self._entries[key]
        if entry.refused and not ran:
            if says_not_run(result):
                return self.drop(key)
            if failed or not isinstance(result, dict | list):  # a call that failed may have run first
                self._turn.doubt_calls(f"the result does not tell whether the denied call to {entry.call.name} ran")
                return self.drop(key)
        self._list(entry)
        self._join(entry)
        self._close(key)
        entry.call.result, entry.call.failed = result, failed

    def _close(self, key: str) -> None:
        """If it was asked about, it waits no more."""
        entry = self._entries[key]
        if entry.call.paused:
            left = (one for one in self.questions if one.calls != (key,))
            self.questions = [one._replace(calls=tuple(call for call in one.calls if call != key)) for one in left]
            self._turn.paused = bool(self.questions)
        entry.open = entry.call.paused = entry.call.outcome_unseen = False

    def drop(self, key: str) -> None:
        """The call was denied, and did not run. One that was paused has been counted in that turn."""
        if not (entry := self._entries.get(key)):
            return
        self._close(key)
        if entry.refused:
            self._turn.calls[:] = [call for call in self._turn.calls if call is not entry.call]
            entry.listed_in = None
        else:
            entry.call.permission, entry.call.failed = "denied", True

    def pause(self, key: str, *calls: str) -> None:
        """The assistant asks. A call that already has its result is not waiting for anything."""
        if not isinstance(key, str):
            raise TypeError("the id of a pause is not text")
        asked = {call for question in self.questions for call in question.calls}
        waiting = tuple(c for c in calls if c in self._entries and self._entries[c].open and c not in asked)
        for call in waiting:
            entry = self._entries[call]
            self._list(entry)
            entry.refused = False
            entry.call.paused, entry.call.permission, entry.call.outcome_unseen = True, None, False
        if waiting or all(question.key != key for question in self.questions):
            self.questions.append(Question(key, waiting))
        self._turn.paused = True

    def doubt_pause(self, calls: list[str], why: str) -> None:
        """Not all of these calls need be waiting."""
        self._turn.doubt_calls(why)
        for key in calls:
            self._entries[key].call.outcome_unseen = True

    def settle(self) -> None:
        """The turn is over, however it ended."""
        for entry in self._entries.values():
            self._join(entry)
        if any(yes and not question.calls for question, yes in self.answers):
            self._grant(next((call for call in self._turn.calls if not call.paused), None))

    def take_traced(self, calls: list[ToolCall]) -> None:
        """Put a trace's calls in place of the wire's. What was paused or approved shows only on the wire."""
        turn = self._turn
        for granted in (call for question, yes in self.answers if yes for call in self.calls_of(question)):
            self._grant(next((call for call in calls if call.name == granted.name), None), granted.continues)
        turn.calls, turn.calls_unseen = calls + [call for call in turn.calls if call.paused], None

    def _grant(self, call: ToolCall | None, asked: ToolCall | None = None) -> None:
        if call:
            call.permission, call.continues = "granted", asked or call.continues
