"""What runners see and what expectations make of it. Nothing here is redacted yet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from matrix.process import Output
from matrix.values import MISSING

Blob = str | bytes | bytearray | Output


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Any = MISSING
    result: Any = MISSING
    failed: bool = False
    permission: Literal["granted", "denied"] | None = None
    mocked: bool = False
    """The result is the matrix file's own text, so it was not received from anyone."""
    outcome_unseen: bool = False
    """Nothing showed whether it failed."""


@dataclass(slots=True)
class Turn:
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
    stopped: bool = False
    judge: dict[str, str] | None = None


@dataclass(slots=True)
class Observation:
    """A runner fills this in as things arrive, so that a time-out still leaves evidence."""

    summary: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    """What an expectation can name. A callable is a value that is worked out only if it is asked for."""
    text_key: str = "text"
    """The value that a regex capture searches, and that `json` is parsed from unless it is given."""
    copies: list["Observation"] = field(default_factory=list)
    """The replies of a race."""
    received: list[tuple[str, Blob]] = field(default_factory=list)
    """All that is searched for secrets."""
    evidence: dict[str, Blob] = field(default_factory=dict)
    reproduce: Callable[[], list["Word"]] | None = None
    turn: Turn | None = None
    screenshot: bytes | None = None
    seconds: float = 0.0
    error: str | None = None

    def keep(self, label: str, blob: Blob) -> None:
        self.received.append((label, blob))
        self.evidence[label] = blob

    def value(self, key: str) -> Any:
        value = self.values.get(key, MISSING)
        if callable(value):
            value = self.values[key] = value()
        return value


class Word(NamedTuple):
    """A piece of a command line. It is quoted only after redaction, since quoting can disguise a secret."""

    text: str
    bare: str = ""
    """Shell syntax that goes before it, unquoted."""


class Shown(NamedTuple):
    """A value in a message. It is shortened only after redaction, since a cut could leave half a secret."""

    value: Any


class Finding(NamedTuple):
    """One reason that a step did not pass."""

    verdict: Literal["fail", "error", "not_run"]
    parts: tuple[str | Shown, ...]
    key: str = ""
    """The expectation that it is about, for its line."""
    leak: bool = False
    change: tuple[Any, Any] | None = None
    """A witness before and after."""


def failure(*parts: str | Shown) -> Finding:
    return Finding("fail", parts)


def error(*parts: str | Shown) -> Finding:
    return Finding("error", parts)
