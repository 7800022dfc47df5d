"""What a kind is given besides its step."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.expect.observation import Observation, Turn
from matrix.language.errors import Inconclusive, NotSent
from matrix.language.names import is_like
from matrix.language.templates import Scope
from matrix.language.types import Plan
from matrix.proof.sign_offs import SignOffs
from matrix.secrets.vault import Vault
from matrix.wire.calls import Call
from matrix.wire.client import Client, Jar
from matrix.wire.cookies import Cookie
from matrix.wire.origins import Origin
from matrix.wire.process import Output, Process
from matrix.wire.traces import Traces
from matrix.wire.tripwire import Tripwire

T = TypeVar("T")


class Connection(Protocol):
    async def close(self) -> None: ...


class Talk(Connection, Protocol):
    """A conversation, as far as the engine knows it."""

    turns: list[Turn]


class Visit(Protocol):
    """A step's time at the models, as far as an action knows it."""

    traceparent: str
    """To send along, if the models need one."""

    def complete(self, turn: Turn) -> None:
        """Add what the model's side showed of a turn."""


class Started(Struct, frozen=True):
    """A service."""

    process: Process
    output: Output


class Identity(Struct, frozen=True):
    """Who sends a request. Without a name it goes with the target's own credentials."""

    name: str | None = None
    jar: Jar | None = None
    headers: Mapping[str, str | None] = {}
    basic: Mapping[str, str] | None = None
    values: Mapping[str, Any] = {}
    """What their sign-in captured."""
    signing_in: bool = False
    sole: bool = False
    """Their credentials take the place of the step's own too, and not only of the target's."""
    tamper: Callable[[Call, Mapping[str, Any]], None] | None = None
    """Has the last word on each call, given the request that it was made from."""
    renew_at: float | None = None
    """When their token is about to expire."""

    @property
    def cookies(self) -> list[Cookie]:
        return self.jar.all() if self.jar else []


class Seat(Struct):
    """What one user has to themselves within a row."""

    conversations: dict[str, Talk] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    """To MCP servers, by name."""
    jar: Jar = field(default_factory=Jar)
    """For one who has none that outlasts the row."""

    async def close(self) -> None:
        for opened in (*self.conversations.values(), *self.connections.values()):
            await opened.close()


class Users(Protocol):
    async def identity(self, name: str, context: "Context") -> Identity:
        """That of a user, who is signed in first if need be."""


class Dispatch(Protocol):
    """How one kind reaches another that the matrix file chooses."""

    def start_conversation(self, spec: Mapping[str, Any]) -> Talk: ...

    async def read_witness(self, name: str, context: "Context", seen: Observation) -> tuple[Any, str]:
        """The value and the text of a witness, in full."""


class Resources(Struct, eq=False):
    """What the rows of one profile share."""

    plan: Plan
    env: dict[str, str]
    vault: Vault
    kinds: Dispatch
    users: Users
    sign_offs: SignOffs
    origins: set[Origin] = field(default_factory=set)
    """Those of the targets, which are the only ones that get a user's credentials."""
    client: Client = field(default_factory=Client)
    hosts: list[str] | None = None
    signing_in: bool = True
    """Secrets that come from a sign-in are not known yet, so target headers that hold one are left out."""
    closers: AsyncExitStack = field(default_factory=AsyncExitStack)
    services: dict[str, Started] = field(default_factory=dict)
    tripwires: dict[str, Tripwire] = field(default_factory=dict)
    listening: set[str] = field(default_factory=set)
    """The URLs of our own tripwires and models."""
    traces: Traces | None = None
    split: bool = False
    """Other shards or workers run the other rows."""
    _made: dict[Hashable, asyncio.Future[Any]] = field(default_factory=dict)

    async def once(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Something that is made for the first row that needs it. A row's time-out does not abandon it."""
        if key not in self._made:
            task = self._made[key] = asyncio.ensure_future(make())
            self.closers.push_async_callback(finish, task)
        made: T = await asyncio.shield(self._made[key])
        return made

    def allow(self, host: str, port: int) -> None:
        if self.hosts is None or f"http://{host}:{port}" in self.listening:
            return
        bracketed = f"[{host}]" if ":" in host else host
        names = {host.lower(), bracketed.lower(), f"{bracketed}:{port}".lower()}
        patterns = [pattern.lower() for pattern in self.hosts]
        if not any(is_like(name, pattern) for name in names for pattern in patterns):
            raise Inconclusive(
                f"{host} is not among the `hosts` of the profile {self.plan.profile}, so nothing was sent"
            )


class Context(Struct, eq=False):
    """One try of one row."""

    resources: Resources
    scope: Scope
    deadline: float
    """On the event loop's clock."""
    late: str
    """What to say once the deadline has passed."""
    captures: dict[str, Any] = field(default_factory=dict)
    identity: Identity = Identity()
    seats: dict[str | None, Seat] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    may_write: bool = True
    """False under a `read_only` profile, unless the step or its row says `writes: false`."""
    marked_writes: bool = False
    """The step or its row says `writes: true`."""
    capturing: bool = False
    """The step has a `capture`."""
    began: float = field(default_factory=time.monotonic)
    visit: Visit | None = None
    traces: list[str] = field(default_factory=list)
    """The ids of those that its steps have sent for the models."""

    @property
    def traceparent(self) -> str:
        return self.visit.traceparent if self.visit else ""

    @property
    def seat(self) -> Seat:
        """That of whoever is acting."""
        if self.identity.name not in self.seats:
            self.seats[self.identity.name] = Seat()
        return self.seats[self.identity.name]

    @property
    def conversations(self) -> dict[str, Talk]:
        return self.seat.conversations

    @property
    def connections(self) -> dict[str, Connection]:
        return self.seat.connections

    @property
    def jar(self) -> Jar | None:
        return self.identity.jar

    def acting(self, identity: Identity) -> "Context":
        return replace(self, identity=identity, scope=self.scope.extended(user=identity.values))

    async def renewed(self) -> "Context":
        """The same, with a new token if the actor's has grown old while their step waited."""
        old = self.identity
        if not old.name or old.tamper or old.renew_at is None or time.monotonic() < old.renew_at:
            return self
        return self.acting(replace(await self.resources.users.identity(old.name, self), sole=old.sole))

    def apart(self) -> "Context":
        """For work on the side, which has the target's credentials and none of the row's cookies or conversations."""
        return replace(self, identity=Identity(jar=Jar()), seats={})

    def hold_back(self, what: str) -> None:
        """Called before something that may write is sent."""
        if not self.may_write:
            raise NotSent(unmarked_write(what, self.resources.plan.profile))

    @property
    def seconds_left(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()

    def definition(self, kind: str, name: str) -> Any:
        return self.resources.plan.definitions[kind][name]

    async def close(self) -> None:
        for seat in self.seats.values():
            await seat.close()


def unmarked_write(what: str, profile: str) -> str:
    return f"{what} may write, and {profile} is read-only; say `writes: true` to skip it, or `writes: false` to send it"


async def finish(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks, and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def until(deadline: float, message: str, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout_at(deadline):
            return await work
    except TimeoutError:
        raise Inconclusive(message) from None
