"""The users of a run: each signs in once, when first needed, and again when that is too old."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Final

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.kinds.actions import oauth
from matrix.kinds.context import Context, Identity, Seat, finish
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, Plan, Row
from matrix.language.values import MISSING
from matrix.results.format import RowResult
from matrix.wire.cookies import Jar

_GRACE: Final = 5.0
"""For a sign-in that is still in flight at the end, whose token could otherwise not be given back."""


class SignIn(Struct, eq=False):
    """One sign-in of one user."""

    name: str
    jar: Jar
    values: dict[str, Any] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    running: asyncio.Future[RowResult] | None = None
    renew: float | None = None

    @property
    def _too_old(self) -> bool:
        return self.renew is not None and time.monotonic() - self.began >= self.renew

    @property
    def expired(self) -> bool:
        return self._too_old or time.monotonic() >= self.values.get(oauth.RENEW_AT, math.inf)

    @property
    def credentials(self) -> list[Any]:
        """The values to mask. The claims of an ID token, such as its issuer, are none."""
        told = (oauth.RENEW_AT, oauth.CLAIMS) if "id_token" in self.values else (oauth.RENEW_AT,)
        return [value for name, value in self.values.items() if name not in told]

    def handed_on(self) -> dict[str, Any]:
        """What the next sign-in starts with, where only the access token has grown old."""
        refreshable = self.succeeded and not self._too_old and "refresh_token" in self.values
        return {name: self.values[name] for name in oauth.TOKENS[1:] if refreshable and name in self.values}

    @property
    def succeeded(self) -> bool:
        task = self.running
        return bool(task and task.done() and not task.cancelled() and task.result()["verdict"] == "pass")

    def identity(self, context: Context, signing_in: bool = False) -> Identity:
        """While `signing_in`, credentials that wait for one of its captures are left out."""
        users = {**context.scope.roots["users"], self.name: self.values}
        scope, spec = context.scope.extended(user=self.values, users=users), context.definition("users", self.name)

        def known(value: Any) -> Any:
            try:
                return scope.render(value)
            except Undefined:
                if signing_in:
                    return MISSING
                raise

        headers = {scope.render(name): known(value) for name, value in spec.get("headers", {}).items()}
        headers = {name: value for name, value in headers.items() if value is not MISSING}
        basic = known(spec.get("basic"))
        if "oauth" in spec and "access_token" in self.values and "authorization" not in map(str.lower, headers):
            headers["Authorization"] = f"Bearer {self.values['access_token']}"
        identity = Identity(self.name, self.jar, headers, None if basic is MISSING else basic, self.values, signing_in)
        return identity if signing_in else replace(identity, renew_at=self.values.get(oauth.RENEW_AT))


Perform = Callable[[Row, SignIn], Awaitable[RowResult]]


class Users:
    def __init__(self, plan: Plan, perform: Perform) -> None:
        self._plan, self._perform = plan, perform
        self._sign_ins: dict[str, list[SignIn]] = {}
        self.values: dict[str, dict[str, Any]] = {}
        """What `users.NAME` gives."""

    async def identity(self, name: str, context: Context) -> Identity:
        if name == ANONYMOUS:
            return Identity(name, context.seats.setdefault(name, Seat()).jar)
        if name in BUILT_IN_USERS or name not in self._plan.definitions["users"]:
            raise Inconclusive(f"there is no user `{name}` to act as")
        return (await self.signed_in(name, context)).identity(context)

    def _is_due(self, sign_ins: list[SignIn]) -> bool:
        """A renewal that failed is tried again, since the user could sign in before. A first sign-in is not."""
        if not sign_ins:
            return True
        last = sign_ins[-1]
        return last.expired if last.succeeded else len(sign_ins) > 1 and bool(last.running and last.running.done())

    async def signed_in(self, name: str, context: Context) -> SignIn:
        sign_ins, routine = self._sign_ins.setdefault(name, []), self._plan.sign_ins.get(name)
        if self._is_due(sign_ins):
            renew = context.scope.render(context.definition("users", name).get("renew"))
            values = sign_ins[-1].handed_on() if sign_ins else {}
            sign_ins.append(SignIn(name, Jar(context.resources.origins.__contains__), values, renew=renew))
            if routine:
                sign_ins[-1].running = asyncio.ensure_future(self._perform(routine, sign_ins[-1]))
        sign_in = sign_ins[-1]
        if sign_in.running:
            result = await asyncio.shield(sign_in.running)  # a row's time-out does not abandon it
            if result["verdict"] != "pass":
                raise Inconclusive(f"{name} could not sign in: {result['reason']}")
        self.values[name] = sign_in.values
        return sign_in

    def expire(self, name: str) -> None:
        """Have a user sign in anew when they are next needed."""
        self._sign_ins[name][-1].renew = 0

    async def second_session(self, name: str, context: Context) -> SignIn:
        """One beside that which the user's rows have. Those sign in again, since it may end theirs."""
        self.expire(name)
        second = await self.signed_in(name, context)
        second.renew = 0
        return second

    async def end(self, sign_in: SignIn) -> None:
        self._sign_ins[sign_in.name].remove(sign_in)
        if (result := await self._perform(self._plan.sign_outs[sign_in.name], sign_in))["verdict"] != "pass":
            raise Inconclusive(f"{sign_in.name} could not sign out: {result['reason']}")

    async def sign_out(self, keep: Collection[str] = ()) -> list[str]:
        """Give back every sign-in but those of some users. Returns what went wrong."""
        leaving = [one for name in list(self._sign_ins) if name not in keep for one in self._sign_ins.pop(name)]
        if pending := [one.running for one in leaving if one.running and not one.running.done()]:
            await asyncio.wait(pending, timeout=_GRACE)
            await finish(*pending)
        troubles = await asyncio.gather(*map(self._sign_out, leaving))
        return list(dict.fromkeys(filter(None, troubles)))

    async def _sign_out(self, sign_in: SignIn) -> str | None:
        routine, signed_in = self._plan.sign_outs.get(sign_in.name), not sign_in.running or sign_in.succeeded
        if not routine or not (signed_in or sign_in.values or sign_in.jar.all()):
            return None
        result = await self._perform(routine, sign_in)
        if result["verdict"] == "pass" or sign_in.expired or not signed_in:  # those two may well be refused
            return None
        return f"{sign_in.name} could not sign out, so their session may live on: {result['reason']}"
