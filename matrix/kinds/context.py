"""What a kind is given besides its step."""

import asyncio
import fnmatch
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field

from matrix.expect.observation import Observation, Turn
from matrix.language.errors import Inconclusive
from matrix.language.templates import Scope
from matrix.language.types import Plan
from matrix.proof.sign_offs import SignOffs
from matrix.secrets.vault import Vault
from matrix.wire.calls import Call
from matrix.wire.client import Client, Jar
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


class Started(Struct, frozen=True):
    """A service."""

    process: Process
    output: Output


class Actor(Struct, frozen=True):
    """The user as whom requests are sent."""

    name: str
    headers: Mapping[str, str | None]
    basic: Mapping[str, str] | None
    values: Mapping[str, Any]
    """What their sign-in captured."""
    sole: bool = False
    """Their credentials take the place of the step's own too, and not only of the target's."""


class Seat(Struct):
    """What one user has to themselves within a row."""

    conversations: dict[str, Talk] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    jar: Jar = field(default_factory=Jar)
    """For a user who has none that outlasts the row."""

    async def close(self) -> None:
        for opened in (*self.conversations.values(), *self.connections.values()):
            await opened.close()


class Cast(Protocol):
    async def acting(self, name: str, context: "Context") -> "Context":
        """The context of a user, who is signed in first if need be."""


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
    users: Cast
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
    traces: Traces | None = None
    _made: dict[Hashable, asyncio.Future[Any]] = field(default_factory=dict)

    async def once(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Something that is made for the first row that needs it. A row's time-out does not abandon it."""
        if key not in self._made:
            task = self._made[key] = asyncio.ensure_future(make())
            self.closers.push_async_callback(finish, task)
        made: T = await asyncio.shield(self._made[key])
        return made

    def allow(self, host: str, port: int) -> None:
        if self.hosts is None or any(wire.server.url == f"http://{host}:{port}" for wire in self.tripwires.values()):
            return
        bracketed = f"[{host}]" if ":" in host else host
        names = {host.lower(), bracketed.lower(), f"{bracketed}:{port}".lower()}
        patterns = [pattern.lower() for pattern in self.hosts]
        if not any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns):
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
    conversations: dict[str, Talk] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    """To MCP servers, by name."""
    turns: list[Turn] = field(default_factory=list)
    jar: Jar = field(default_factory=Jar)
    actor: Actor | None = None
    seats: dict[str, Seat] = field(default_factory=dict)
    tamper: Callable[[Call, Mapping[str, Any]], None] | None = None
    """Has the last word on each call, given the request that it was made from."""
    prepared: list[Call] = field(default_factory=list)
    """The calls that the step has made ready."""
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()

    def definition(self, kind: str, name: str) -> Any:
        return self.resources.plan.definitions[kind][name]

    async def close(self) -> None:
        await Seat(self.conversations, self.connections, self.jar).close()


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
