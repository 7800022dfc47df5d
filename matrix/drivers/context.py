"""What a runner is given besides its step."""

import asyncio
import fnmatch
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from matrix.errors import Inconclusive
from matrix.language.templates import Scope
from matrix.language.types import Plan
from matrix.observation import Turn
from matrix.secrets.vault import Vault

if TYPE_CHECKING:
    from matrix.net.client import Client, Jar

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Resources:
    """What the rows of one profile share."""

    plan: Plan
    env: dict[str, str]
    vault: Vault
    hosts: list[str] | None = None
    stand_in: Any = None
    """For the audit: an httpx transport that answers in place of every target."""
    signing_in: bool = True
    """Secrets that come from a sign-in are not known yet, so target headers that hold one are left out."""
    closers: AsyncExitStack = field(default_factory=AsyncExitStack)
    shared: dict[Any, Any] = field(default_factory=dict)
    _client: "Client | None" = None

    @property
    def client(self) -> "Client":
        if self._client is None:
            from matrix.net.client import Client

            self._client = Client(self.stand_in)
            self.closers.push_async_callback(self._client.transport.aclose)
        return self._client

    async def once(self, key: Any, make: Callable[[], Awaitable[T]]) -> T:
        """Something that is made for the first row that needs it. A row's time-out does not abandon it."""
        if key not in self.shared:
            task = self.shared[key] = asyncio.ensure_future(make())
            self.closers.push_async_callback(finish, task)
        made: T = await asyncio.shield(self.shared[key])
        return made

    def allow(self, host: str, port: int) -> None:
        if self.hosts is None or self.stand_in:
            return
        bracketed = f"[{host}]" if ":" in host else host
        names = {host.lower(), bracketed.lower(), f"{bracketed}:{port}".lower()}
        patterns = [pattern.lower() for pattern in self.hosts]
        if not any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns):
            raise Inconclusive(
                f"{host} is not among the `hosts` of the profile {self.plan.profile}, so nothing was sent"
            )


@dataclass(slots=True, eq=False)
class Context:
    """One try of one row."""

    resources: Resources
    scope: Scope
    deadline: float
    """On the event loop's clock."""
    late: str
    """What to say once the deadline has passed."""
    captures: dict[str, Any] = field(default_factory=dict)
    conversations: dict[str, Any] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    cookies: list["Jar"] = field(default_factory=list)

    @property
    def jar(self) -> "Jar":
        if not self.cookies:
            from matrix.net.client import Jar

            self.cookies.append(Jar())
        return self.cookies[0]

    @property
    def seconds_left(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()

    def definition(self, kind: str, name: str) -> Any:
        return self.resources.plan.definitions[kind][name]


async def finish(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks, and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
