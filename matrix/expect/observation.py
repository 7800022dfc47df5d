"""What kinds see and what expectations make of it. Nothing here is redacted yet."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct, field

from matrix.language.graphql import Asked
from matrix.language.values import MISSING, parse_json
from matrix.results.format import Instrument, ModelUse, Signed, Verdict

UNFINISHED: Final = "it did not come to its end"
SCRIPTED: Final = "a call was scripted, so the calls show nothing; judge the turn by a witness, or by `paused`"


class ToolCall(Struct):
    name: str
    arguments: Any = MISSING
    result: Any = MISSING
    failed: bool = False
    permission: Literal["granted", "denied"] | None = None
    mocked: bool = False
    """The result is the matrix file's own text, so it was not received from anyone."""
    outcome_unseen: bool = False
    """Nothing showed whether it failed."""
    paused: bool = False
    """The turn ended with it waiting for approval, so it has not run."""
    maybe_approved: bool = False
    """An approval was given that may have been for this call, or for another."""
    continues: "ToolCall | None" = None
    """The same call in an earlier turn, which a pause held up."""


class Turn(Struct):
    """One message to an assistant and all that followed. Every protocol fills in the same."""

    assistant: str
    said: str
    approves: bool = False
    surface: str = ""
    target: str = ""
    model: str = ""
    reply: str = ""
    progress: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    calls_unseen: str | None = None
    """Why `calls` may not be all of them."""
    calls_blind: str | None = None
    """Why a call that is not among them may still have been made."""
    maybe_ran: dict[str, str] = field(default_factory=dict)
    """The names of the denied calls that got a result, by id. They are not among `calls`."""
    marks_failures: bool = True
    """False where only the words of a result tell that its call failed."""
    end_unseen: str | None = None
    """Why a reply that ended cleanly may not be all of it."""
    cut: str | None = None
    """Why the model's last reply was not whole, whatever the assistant made of it."""
    scripted: bool = False
    """One of its calls was scripted, so its calls say nothing of the assistant."""
    planted: str = ""
    """The arguments of its scripted calls. We sent them, so they are no news to its user."""
    status: int = 0
    """That of the HTTP error which ended it."""
    failed: bool = False
    """The assistant itself ended it with an error, or with nothing."""
    stopped: bool = False
    judge: dict[str, str] | None = None
    user: str = ""
    """Whose conversation it is, under `as`."""
    resumes: Literal["approve", "deny"] | None = None
    """It is the answer to a pause, and no message."""
    paused: bool = False
    """It ended waiting for approval."""
    blocked: str | None = None
    """The sign that a guardrail blocked it."""
    tokens: int | None = None
    began: float = 0.0
    """On the monotonic clock, as is `over_at`."""
    over_at: float | None = None
    """When the reply ended, if matrix went on listening."""
    first_token: float | None = None
    """Seconds to the first text or call."""

    def heard(self) -> None:
        if self.first_token is None:
            self.first_token = time.monotonic() - self.began

    def doubt_calls(self, why: str) -> None:
        self.calls_unseen = self.calls_unseen or why


class Channel(Struct, eq=False):
    """One thing that arrived. It is partial until its kind says otherwise, and it is searched for secrets."""

    label: str
    """For messages, such as `the body`."""
    raw: Any
    """As it came: text, bytes, a process's Output, or a JSON value."""
    read: Callable[[], Any] | None = None
    """Gives the value that expectations see, where that is not `raw`."""
    partial: str | None = UNFINISHED
    """Why it may not be all of it."""
    ascii_whole: bool = False
    """It is partial only for bytes outside ASCII, so it is whole for an expectation that is written in ASCII."""
    heading: str = ""
    """What it is shown as in the evidence. Without one it is only searched."""
    media_type: str = ""
    """Where this names a stream, a secret may be spread over its events."""
    spoken: bool = False
    """A model wrote it, so a secret in it may be disguised."""
    searched: bool = True
    """False only for what is meant to hold credentials, or is made from a channel that is searched."""
    witnessed: bool = False
    """A witness or a database gave it, and those may see any user's private words."""
    ours: bool = False
    """It is matrix's own account of the step, and nothing that was received."""
    to_model: list[str] | None = None
    """For what was sent to a model, the secrets that it may get."""
    _value: Any = MISSING

    @property
    def value(self) -> Any:
        if self.read is None:
            return self.raw
        if self._value is MISSING:
            self._value = self.read()
        return self._value


class NotJson(NamedTuple):
    """The value of a `json` channel whose text is something else."""

    name: str
    text: Any


Effect = Literal["read", "write"]
"""What a request does to a system. One that is not known to only read may write."""


class Sent(Struct, frozen=True):
    """A request as it left."""

    scheme: str
    host: str
    port: int
    method: str
    target: str
    """Its path and query."""
    body: str
    headers: Mapping[str, str]
    effect: Effect
    credentialed: bool
    """Something in it says who sent it."""
    graphql: Asked | None = None
    forwarded: bool = False
    """A proxy read it, and may have answered it itself."""

    @property
    def text(self) -> str:
        return "\n".join((self.target, *self.headers.values(), self.body))


class Observation(Struct):
    """A kind fills this in as things arrive, so that a time-out still leaves evidence."""

    summary: str = ""
    channels: list[Channel] = field(default_factory=list)
    named: dict[str, Channel] = field(default_factory=dict)
    """The channels that an expectation or a capture can read."""
    copies: list["Observation"] = field(default_factory=list)
    """The replies of a race."""
    pages: list["Observation"] = field(default_factory=list)
    """The further pages of a reply."""
    pages_unread: str | None = None
    """Why there are more that were not read."""
    may_go_on: str | None = None
    """Why there may be more, which leaves what was not found in it blind."""
    sent: Sent | None = None
    """The first request that it answers."""
    registered: list[Instrument] = field(default_factory=list)
    """The instruments that were seen to work."""
    relies_on: list[Instrument] = field(default_factory=list)
    """Those without which a pass is blind."""
    issued: set[str] = field(default_factory=set)
    """The secrets that were captured from it, which are no leak here."""
    reproduce: Callable[[], list["Word"]] | None = None
    turn: Turn | None = None
    model: ModelUse | None = None
    screenshot: bytes | None = None
    signed: list[Signed] = field(default_factory=list)
    seconds: float = 0.0
    waited: float = 0.0
    """Seconds for which matrix itself held it back, which are not the target's."""
    error: str | None = None

    def add(self, channel: Channel, name: str = "") -> Channel:
        self.channels.append(channel)
        if name:
            self.named[name] = channel
        return channel

    def whole(self, name: str, value: Any, label: str = "") -> Channel:
        """Add a channel that is known to be all there, such as a status."""
        return self.add(Channel(label or name, value, partial=None), name)

    def offer(self, name: str, label: str, read: Callable[[], Any], partial: str | None = UNFINISHED) -> Channel:
        """Let expectations read something that is worked out from what arrived, and is neither searched nor shown."""
        channel = self.named[name] = Channel(label, None, read, partial)
        return channel

    def aside(self, label: str, raw: Any, heading: str = "") -> Channel:
        """Add something that no expectation reads."""
        return self.add(Channel(label, raw, heading=heading))

    def parse(self, name: str) -> None:
        """Offer the text of a channel as `json`, which is as whole as that channel is by now."""
        source = self.named[name]

        def read() -> Any:
            document = parse_json(source.value)
            return NotJson(name, source.value) if document is MISSING else document

        self.offer("json", source.label, read, source.partial).ascii_whole = source.ascii_whole

    def note(self, heading: str, text: str) -> None:
        """Add something of our own to the evidence."""
        self.add(Channel(heading, text, heading=heading, searched=False, ours=True))

    def absorb(self, other: "Observation", label: str = "") -> None:
        """Take in what some work on the side received, to be searched and not shown."""
        for channel in other.channels:
            channel.heading, channel.label = "", label or channel.label
            self.channels.append(channel)
        self.issued |= other.issued
        self.registered += other.registered

    def doubt(self, why: str, subject: str = "") -> None:
        """Say why a pass would not show that the check ran. It is then blind.

        `subject` names the gap for `matrix accept`, so it is the same in every run: a route, a field, a tool or a user.
        """
        self.relies_on.append({"kind": "step", "name": why, "subject": subject})

    def leave_open(self, why: str, subject: str) -> None:
        """Say that something was allowed, and that only a person can tell whether it is meant."""
        self.relies_on.append({"kind": "open", "name": why, "subject": subject})

    def show_nothing(self) -> None:
        """Leave what has arrived so far out of the evidence."""
        for channel in self.channels:
            channel.heading = ""

    def value(self, name: str) -> Any:
        return self.named[name].value if name in self.named else MISSING


class Word(Struct, frozen=True):
    """A piece of a command line. It is quoted only after redaction, since quoting can disguise a secret."""

    text: str
    bare: str = ""
    """Shell syntax that goes before it, unquoted."""


class Shown(NamedTuple):
    """A value in a message. It is shortened only after redaction, since a cut could leave half a secret."""

    value: Any


Wording = tuple[str | Shown, ...]
State = Literal["held", "broken", "unobserved", "cut_off", "inapplicable"]
_VERDICTS: Final[dict[State, Verdict]] = {
    "held": "pass",
    "broken": "fail",
    "unobserved": "error",
    "cut_off": "not_run",
    "inapplicable": "skipped",
}


class Finding(Struct, frozen=True):
    """How one expectation came out."""

    state: State
    parts: Wording = ()
    key: str = ""
    """The expectation that it is about, for its line."""
    leak: bool = False
    canary: bool = False
    """What leaked was planted to be leaked, so a pass rate may cover it."""
    breach: bool = False
    """Someone got in who may not, so no pass rate covers it."""
    line: str = ""
    """Where a leak is, already redacted."""
    lasting: bool = False
    """It happened, and trying again cannot undo it."""
    change: tuple[Any, Any] | None = None
    """A witness before and after."""

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS[self.state]


def held(key: str = "") -> Finding:
    return Finding("held", (), key)


def broken(*parts: str | Shown, key: str = "") -> Finding:
    return Finding("broken", parts, key)


def unobserved(*parts: str | Shown, key: str = "") -> Finding:
    return Finding("unobserved", parts, key)
