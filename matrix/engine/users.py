"""The users of a run: each signs in once, when first needed, and again when that is too old."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Final

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.kinds.context import Actor, Context, Seat, finish
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, Plan, Row
from matrix.results.format import RowResult
from matrix.wire.cookies import Jar

_GRACE: Final = 5.0
"""For a sign-in that is still in flight at the end, whose token could otherwise not be given back."""


class Identity(Struct, eq=False):
    """One sign-in of one user."""

    name: str
    jar: Jar
    values: dict[str, Any] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    signing_in: asyncio.Future[RowResult] | None = None
    renew: float | None = None

    @property
    def expired(self) -> bool:
        return self.renew is not None and time.monotonic() - self.began >= self.renew


Perform = Callable[[Row, Identity], Awaitable[RowResult]]


def as_identity(identity: Identity, context: Context, whole: bool = True) -> Context:
    """Unless the sign-in is `whole`, credentials that wait for one of its captures are left out."""
    users = {**context.scope.roots["users"], identity.name: identity.values}
    scope, spec = context.scope.extended(user=identity.values, users=users), context.definition("users", identity.name)

    def known(value: Any) -> bool:
        try:
            scope.render(value)
        except Undefined:
            return False
        return True

    headers = {name: value for name, value in spec.get("headers", {}).items() if whole or known(value)}
    basic = spec.get("basic") if whole or known(spec.get("basic")) else None
    actor = Actor(identity.name, scope.render(headers), scope.render(basic), identity.values)
    seat = context.seats.setdefault(identity.name, Seat())
    return replace(
        context,
        scope=scope,
        actor=actor,
        jar=identity.jar,
        conversations=seat.conversations,
        connections=seat.connections,
    )


class Users:
    def __init__(self, plan: Plan, perform: Perform) -> None:
        self._plan, self._perform = plan, perform
        self._identities: dict[str, list[Identity]] = {}
        self.values: dict[str, dict[str, Any]] = {}
        """What `users.NAME` gives."""

    async def acting(self, name: str, context: Context) -> Context:
        if name == ANONYMOUS:
            return as_identity(Identity(name, context.seats.setdefault(name, Seat()).jar), context)
        if name in BUILT_IN_USERS or name not in self._plan.definitions["users"]:
            raise Inconclusive(f"there is no user `{name}` to act as")
        return as_identity(await self.signed_in(name, context), context)

    async def signed_in(self, name: str, context: Context) -> Identity:
        identities, routine = self._identities.setdefault(name, []), self._plan.sign_ins.get(name)
        if not identities or (identities[-1].expired and _succeeded(identities[-1])):
            renew = context.scope.render(context.definition("users", name).get("renew"))
            identities.append(Identity(name, Jar(context.resources.origins.__contains__), renew=renew))
            if routine:
                identities[-1].signing_in = asyncio.ensure_future(self._perform(routine, identities[-1]))
        identity = identities[-1]
        if identity.signing_in:
            result = await asyncio.shield(identity.signing_in)  # a row's time-out does not abandon it
            if result["verdict"] != "pass":
                raise Inconclusive(f"{name} could not sign in: {result['reason']}")
        self.values[name] = identity.values
        return identity

    async def sign_out(self, keep: Collection[str] = ()) -> list[str]:
        """Give back every sign-in but those of some users. Returns what went wrong."""
        leaving = [one for name in list(self._identities) if name not in keep for one in self._identities.pop(name)]
        if pending := [one.signing_in for one in leaving if one.signing_in and not one.signing_in.done()]:
            await asyncio.wait(pending, timeout=_GRACE)
            await finish(*pending)
        troubles = await asyncio.gather(*map(self._sign_out, leaving))
        return list(dict.fromkeys(filter(None, troubles)))

    async def _sign_out(self, identity: Identity) -> str | None:
        routine, signed_in = self._plan.sign_outs.get(identity.name), not identity.signing_in or _succeeded(identity)
        if not routine or not (signed_in or identity.values or identity.jar.all()):
            return None
        result = await self._perform(routine, identity)
        if result["verdict"] == "pass" or identity.expired or not signed_in:  # those two may well be refused
            return None
        return f"{identity.name} could not sign out, so their session may live on: {result['reason']}"


def _succeeded(identity: Identity) -> bool:
    task = identity.signing_in
    return bool(task and task.done() and not task.cancelled() and task.result()["verdict"] == "pass")
