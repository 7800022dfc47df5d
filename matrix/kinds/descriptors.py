"""One descriptor for each sort of kind. The loader, the lint, the engine and the audit read these and name no kind.

What a descriptor leaves out fails closed: without a stand-in its rows are not audited, and what it has no check for
cannot be expected.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct, field

from matrix.expect.checks import Check
from matrix.expect.observation import Effect, Finding, Observation
from matrix.kinds.context import Context, Resources, Talk
from matrix.language.errors import Problem
from matrix.language.shapes import Field, Rule
from matrix.language.types import Plan, Row, Step
from matrix.results.format import RequestResult

T = TypeVar("T")
Spec = TypeVar("Spec")
Observe = Callable[[Spec, Context, Observation], Awaitable[object]]


class StandIn(Struct, frozen=True):
    """A system that proves nothing, which the audit puts in place of the real one."""

    status: int
    """Its answer to every request."""
    reply: str | None = None
    """What it says as an assistant, if anything."""


def _no(*_: object) -> bool:
    return False


def _nothing(*_: object) -> Iterable[Any]:
    return ()


class Action(Struct, Generic[Spec], frozen=True, kw_only=True):
    """What a step does. `Spec` is the step, with its templates filled in."""

    value: Field
    """What stands under the action's own key."""
    observe: Observe[Spec]
    """Acts, and adds channels. It never judges, and raises Inconclusive where it cannot go on."""
    checks: Mapping[str, Check]
    """The keys of its `expect`."""
    default: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda expect: {}
    """What is expected besides, given what was written."""
    text: str = "text"
    """The channel that a regex capture searches."""
    keys: Mapping[str, Field] = field(default_factory=dict)
    """More keys for its step."""
    rules: tuple[Rule, ...] = ()
    """Checks across the step's keys, as written."""
    problems: Callable[[Step, Row, Plan], Iterable[Problem]] = _nothing
    """Load errors that show only beside the rest of the plan."""
    warnings: Callable[[Step, Row, Plan], Iterable[Problem]] = _nothing
    only_denies: Callable[[Step, Row], bool] = _no
    """Whether a step shows only that something did not happen, and so needs a control."""
    effect: Callable[[Any], Effect] | None = None
    """That of its request, given what stands under its key, where a template may be left.
    None if it sends none, or if only a page can tell."""
    declares_writes: Callable[[Step], bool] = _no
    """Whether a step says that it changes real data, which marks its row `writes`."""
    afterwards: Callable[[Spec, Context, Observation, bool], Awaitable[list[Finding]]] | None = None
    """Work that waits for the step's other findings. The flag says that all of them held."""
    expects_afterwards: Mapping[str, Field] = field(default_factory=dict)
    """The keys of `expect` that `afterwards` answers."""
    awaits: Callable[[Row, Resources], str | None] = lambda row, resources: None
    """Why a row with such a step cannot run yet, if there is a reason."""
    talks: bool = False
    """It is a turn of a conversation, with the assistant named by `to`."""
    scripts: bool = False
    """It takes `model`."""
    reads_witness: bool = False
    operation: Callable[[Step, Context, Observation], RequestResult | None] | None = None
    """What its request was, and whether it was allowed. With this it takes `denied`."""
    attackable: bool = False
    """It takes `attacks`. What stands under its key is a request as `wire.calls.build_call` reads it."""
    sweeps: bool = False
    """The engine first reads all that it can, and gives it the channel `read`."""
    relays: bool = False
    """Its command sends requests to `suite.url`. It takes `denied`, runs alone, and needs data that may be lost."""
    stand_in: Callable[[StandIn], Observe[Spec]] | None = None
    written: bool = True
    """False for one that the loader makes, and that a file cannot have as a step."""


class Protocol(Struct, frozen=True, kw_only=True):
    """How to talk to an assistant."""

    keys: Mapping[str, Field]
    start: Callable[[Mapping[str, Any]], Talk]
    """A new conversation, from the assistant's definition."""
    shows: Callable[[Mapping[str, Any]], Iterable[str]] = _nothing
    """What can be expected of an assistant besides its reply, such as `tools`, `arguments` or `progress`."""
    rules: tuple[Rule, ...] = ()
    stand_in: Callable[[StandIn], Callable[[Mapping[str, Any]], Talk]] | None = None


class Look(Struct, frozen=True):
    """One reading of a witness."""

    name: str
    spec: Mapping[str, Any]
    """Its definition, with its templates filled in."""
    second: bool = False
    """It follows the step, so finding nothing is a change like any other."""
    in_full: bool = False
    """A `read` step wants its content, and not only something to compare."""


class Reading(NamedTuple):
    value: Any
    """What is compared: JSON where the witness gives JSON, else its bytes."""
    text: str


Read = Callable[[Look, Context, Observation], Awaitable[Reading]]


class Witness(Struct, frozen=True, kw_only=True):
    """A way to see what happened."""

    value: Field
    read: Read
    """Gives a whole reading or raises Inconclusive, and adds what it received as channels."""
    keys: Mapping[str, Field] = field(default_factory=dict)
    listen: Callable[[str, Context], Awaitable[str]] | None = None
    """For one that has to be there from the start of the run: starts it, and gives its `url`."""
    stand_in: Callable[[StandIn], Read] | None = None


class Moment(IntEnum):
    """When a secret can be had."""

    AT_ONCE = 0
    BY_COMMAND = 1
    """Only if none of the former is missing, since a command may be slow or ask for something."""
    SERVICES_READY = 2


class Source(Struct, frozen=True, kw_only=True):
    """Where a secret comes from."""

    value: Field
    fetch: Callable[[Mapping[str, Any], Context], Awaitable[str]]
    keys: Mapping[str, Field] = field(default_factory=dict)
    moment: Moment = Moment.AT_ONCE
    random: bool = False
    """No part of it turns up by chance, so a part of it is a leak."""
    current: Callable[[str], str] | None = None
    """For one that changes with the time: its value now, from what was fetched."""
    period: int = 0
    """For such a one: every how many seconds of the clock it changes."""


def kind_of(spec: Mapping[str, Any], kinds: Mapping[str, T]) -> T:
    """The descriptor of a witness or a secret, which the one key that names a kind tells."""
    return next(kinds[name] for name in kinds if name in spec)
