"""A conversation's tool calls, put together from pieces and followed across a pause."""

from typing import Any, Final, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.assistants.reading.signs import mentions_a_denial
from matrix.expect.observation import ToolCall, Turn
from matrix.language.values import MISSING, parse_json

_UNTIED: Final = "the request for approval cannot be tied to one call, so it is not known which were allowed to run"


class Question(NamedTuple):
    """What a paused assistant waits to have answered."""

    key: str
    """The protocol's own id for it."""
    call: str | None
    """The id of the call that it is about, where the wire shows that."""


class _Entry(Struct):
    call: ToolCall
    listed_in: Turn | None
    pieces: list[str] = field(default_factory=list)
    open: bool = True
    refused: bool = False
    untied: bool = False
    """A question may have been about it, or about another call."""


def joined_arguments(pieces: list[str]) -> Any:
    """Arguments that are not JSON stay the text that the model wrote."""
    text = "".join(pieces)
    if (whole := parse_json(text.strip() or "{}")) is not MISSING:
        return whole
    last = parse_json(pieces[-1])  # a final event may repeat them whole
    return last if isinstance(last, dict) else text


class CallLog:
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
        self._entries = {
            key: entry
            for key, entry in self._entries.items()
            if entry.open and (entry.listed_in or (entry.untied and turn.resumes))
        }
        for question, yes in self.answers:
            if question.call:
                entry = self._carry_on(question.call, refused=not yes)
                if turn.resumes:
                    entry.call.permission = "granted" if yes else "denied"
        for key in [key for key, entry in self._entries.items() if entry.untied]:
            approved = bool(turn.resumes) and (turn.resumes == "approve" or self._entries[key].call.maybe_approved)
            entry = self._carry_on(key, refused=not approved)
            entry.untied, entry.call.maybe_approved = True, approved

    def _carry_on(self, key: str, refused: bool) -> _Entry:
        """The same call in this turn. The earlier turn keeps it as it was then."""
        before = self._entries[key]
        earlier = before.call if before.listed_in else before.call.continues
        call = replace(before.call, paused=False, continues=earlier, permission=None, outcome_unseen=True)
        entry = self._entries[key] = _Entry(call, None, refused=refused)
        return entry

    def call_of(self, question: Question) -> ToolCall | None:
        return self._entries[question.call].call if question.call else None

    def rename(self, old: Question, new: Question) -> None:
        assert old.call and new.call
        self.questions[self.questions.index(old)] = new
        self._entries[new.call] = self._entries.pop(old.call)

    def find(self, key: str) -> ToolCall | None:
        """This turn's call with that id."""
        entry = self._entries.get(key)
        return entry.call if entry and entry.listed_in is self._turn else None

    def unanswered(self) -> list[str]:
        return [key for key, entry in self._entries.items() if entry.open and entry.listed_in is self._turn]

    def unasked(self) -> dict[str, ToolCall]:
        """The calls of any turn that have no result, and that no waiting question is about."""
        asked = {question.call for question in self.questions}
        return {key: entry.call for key, entry in self._entries.items() if entry.open and key not in asked}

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
        if not (entry and self._is_again(entry, name, arguments)):
            if entry:
                self._join(entry)
            entry = self._entries[key] = _Entry(ToolCall(name, outcome_unseen=True), None)
        self._list(entry)
        self._turn.heard()
        if arguments is not MISSING:
            self.give(key, arguments)
        return entry.call

    def _is_again(self, entry: _Entry, name: str, arguments: Any) -> bool:
        if not entry.open or entry.call.name != name:
            return False
        same = MISSING in (arguments, entry.call.arguments) or arguments == entry.call.arguments
        return not entry.listed_in or (entry.listed_in is self._turn and same)

    def give(self, key: str, arguments: Any) -> None:
        """A call's arguments, whole."""
        entry = self._entries[key]
        entry.call.arguments, entry.pieces = arguments, []

    def revise(self, key: str, name: str, arguments: Any) -> None:
        """The app changed a call that it had shown. An approval was for the call as it was."""
        entry = self._entries.get(key)
        if entry and entry.open:
            if entry.listed_in:
                self._list(entry)
            self.give(key, arguments)
            entry.call.name, entry.call.continues, entry.call.permission = name, None, None
        elif call := self.find(key):
            self._turn.doubt_calls(
                f"the call to {call.name} was shown changed after its result, so either may have run"
            )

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
        entry.refused |= entry.untied and mentions_a_denial(result)
        if entry.refused and not ran and (failed or mentions_a_denial(result) or not isinstance(result, dict | list)):
            if entry.open:
                self._turn.maybe_ran[key] = entry.call.name
            return self.drop(key)
        self._list(entry)
        self._join(entry)
        self._close(key)
        entry.call.result, entry.call.failed = result, failed

    def not_run(self, key: str) -> None:
        """The wire's own flag says that a call's result is its denial."""
        self._turn.maybe_ran.pop(key, None)

    def _close(self, key: str) -> None:
        """If it was asked about, it waits no more."""
        entry = self._entries[key]
        if entry.call.paused and not entry.untied:
            self.questions = [question for question in self.questions if question.call != key]
            self._turn.paused = bool(self.questions)
        entry.open = entry.call.paused = entry.call.outcome_unseen = False

    def drop(self, key: str) -> None:
        """The call was denied. If it has a result, it ran all the same. One that was paused is counted in that turn."""
        entry = self._entries.get(key)
        if not entry or entry.call.result is not MISSING:
            return
        self._close(key)
        if entry.refused or entry.untied:
            self._turn.calls[:] = [call for call in self._turn.calls if call is not entry.call]
            entry.listed_in = None
        else:
            entry.call.permission, entry.call.failed = "denied", True

    def pause(self, key: str, *calls: str) -> None:
        """The assistant asks, about one of these calls. A call that already has its result is not waiting."""
        if not isinstance(key, str):
            raise TypeError("the id of a pause is not text")
        unasked = self.unasked()
        waiting = [call for call in calls if call in unasked]
        if len(waiting) == 1:
            entry = self._hold(waiting[0])
            entry.untied = entry.call.maybe_approved = entry.call.outcome_unseen = False
            self.questions.append(Question(key, waiting[0]))
        elif all(question.key != key for question in self.questions):
            self.questions.append(Question(key, None))
        self.untie(*waiting)
        self._turn.paused = True

    def untie(self, *calls: str) -> None:
        """Each of these may be waiting, or may have run. Those that a question is known to be about are left so."""
        for key in filter(self.unasked().__contains__, calls):
            entry = self._entries[key]
            if entry.listed_in:  # or else it was counted when it first waited, and has just had an answer
                self._hold(key)
            entry.call.maybe_approved |= entry.call.permission == "granted"
            entry.untied = entry.call.outcome_unseen = True

    def _hold(self, key: str) -> _Entry:
        entry = self._entries[key]
        self._list(entry)
        entry.refused, entry.call.paused, entry.call.permission = False, True, None
        return entry

    def settle(self) -> None:
        """The turn is over, however it ended."""
        turn = self._turn
        for entry in self._entries.values():
            self._join(entry)
        untied = any(entry.untied and (turn.resumes or entry.listed_in is turn) for entry in self._entries.values())
        if any(yes and not question.call for question, yes in self.answers):
            ran = [call for call in turn.calls if not (call.paused or call.permission)]
            if len(ran) == len(self.answers) == 1 and not untied:  # one question, and one call after the yes
                ran.pop().permission = "granted"
            for call in ran:
                untied = call.maybe_approved = True
        if untied:
            turn.doubt_calls(_UNTIED)

    def take_traced(self, calls: list[ToolCall]) -> None:
        """Put a trace's calls in place of the wire's. What was paused or approved shows only on the wire."""
        turn = self._turn
        turn.calls, turn.calls_unseen = calls + [call for call in turn.calls if call.paused], None
        if not (approved := next((self.call_of(question) for question, yes in self.answers if yes), None)):
            return
        named = [call for call in calls if call.name == approved.name]
        same = [call for call in named if call.arguments == approved.arguments]
        alone = len(named) == len(self.answers) == 1 and MISSING in (named[0].arguments, approved.arguments)
        if same or alone:
            call = (same or named)[0]
            call.permission, call.continues = "granted", approved.continues
        elif named:  # a trace may spell the arguments in its own way
            turn.doubt_calls(_UNTIED)
            for call in named:
                call.maybe_approved = True
