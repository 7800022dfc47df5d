"""One request of the suite, as the control of its variants."""

import re
from copy import copy
from functools import cached_property
from typing import Final

from msgspec.structs import replace

from matrix.engine.apis import DescribedApi
from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control, Variant
from matrix.expect.observation import held
from matrix.kinds.context import Context
from matrix.kinds.drivers import http, operations
from matrix.language.names import is_opaque
from matrix.language.reader import Map
from matrix.language.types import Request, Step
from matrix.probes import places
from matrix.probes.probing import Probe, reached
from matrix.probes.suite.requests import Senders
from matrix.probes.suite.things import Things
from matrix.wire.relay import Passing

ITSELF: Final = "(the suite)"


class Setting:
    """What the requests of one suite have in common."""

    def __init__(self, control: Control, senders: Senders, things: Things, api: DescribedApi | None, base: str) -> None:
        """`base` is the path of the target's URL."""
        self.control, self.senders, self.things, self.api, self.base = control, senders, things, api, base
        self.witnesses: list[str] = control.step.value.get("witnesses", [])

    def control_of(self, request: Request, context: Context, label: str, writes: bool) -> Control:
        """As if a step had sent the request, with the suite's `denied` and witnesses."""
        own = self.control
        spec = Map(own.step.place, own.step.spec.places)
        spec.update(http=request, expect={"changed": self.witnesses} if writes and self.witnesses else {})
        step = Step(
            "http", spec, own.step.label, reveals=own.step.reveals, refused=own.step.refused, denied=own.step.denied
        )
        outcome = Outcome(step, f"{own.outcome.label}, {label}")
        return replace(own, written=step, outcome=outcome, context=context, outcomes=[])


class Passage:
    def __init__(self, passing: Passing, request: Request, setting: Setting) -> None:
        self.passing, self.request, self.setting = passing, request, setting
        context, alone = setting.senders.itself(request)
        self._call = http.prepare(alone, context)
        self.writes, self.graphql = self._call.effect == "write", str(self._call.asked or "")
        self.signed_in = bool(context.identity.headers)
        self.path = places.address_of(request)[1]
        self.named = setting.things.named_in(request, self.graphql)
        self.name_it()
        self.control = setting.control_of(alone, context, self.operation, self.writes)

    def name_it(self, made: str = "") -> None:
        """`made` is the sort of thing that the end of its path turned out to name."""
        setting, method = self.setting, self.request["method"]
        described = setting.api.finder.find(method, self.path) if setting.api else None
        parts, named = self.path.split("/"), {one.place.keys[0]: one for one in self.named if one.place.part == "path"}
        for number, part in enumerate(parts):
            if number in named:
                parts[number] = f"{{{named[number].thing.name}}}"
            elif made and number == len(parts) - 1:
                parts[number] = f"{{{made}}}"
            elif number > setting.base.count("/") + 1 and part in setting.things.accounts:
                parts[number] = f"{{{setting.things.accounts[part]}}}"
            elif number > setting.base.count("/") and (
                part.isdecimal()
                or (is_opaque(part, 12) and re.search(r"\d.*\d", part))
                or part in setting.things.handed_out
            ):
                parts[number] = "{id}"
        route = described.partition(" ")[2] if described else "/".join(parts).removeprefix(setting.base)
        self.operation = self.graphql or f"{method} {route}"
        self.route = "/".join(parts[: len(parts) - route.count("/")]) + route
        """Its whole path, with `{NAME}` for what varies."""

    @cached_property
    def key(self) -> tuple[str, frozenset[str]]:
        """Its operation, and the fields that name things. A list may be chosen otherwise for each parameter."""
        fields = {f"{one.place.part} {one.place.name or one.place.keys[0]} {one.within}" for one in self.named}
        if not fields and not self.writes and not self.graphql:
            fields = {place.name for place in places.values_of(self.request) if place.part == "query"}
        return self.operation, frozenset(fields)

    @property
    def names(self) -> list[str]:
        """What a list such as `public` may call it."""
        return [self.operation, f"{self.request['method']} {self.path.removeprefix(self.setting.base)}"]

    @property
    def own(self) -> Outcome:
        return self.control.outcome

    def with_control(self, control: Control) -> "Passage":
        other = copy(self)
        other.control = control
        return other

    def take_reply(self) -> None:
        own, passing, context = self.own, self.passing, self.control.context
        http.take_in(self._call, passing.reply, context, own.seen, passing.ended and not passing.too_large)
        own.request, own.findings, own.user = operations.describe(own.step, context, own.seen), [held()], ITSELF

    @property
    def worked(self) -> bool:
        return bool(self.own.request and self.own.request["access"] == "allowed")

    def file_under_its_route(self, outcome: Outcome) -> None:
        if outcome.request:
            outcome.request["route"] = self.route
            outcome.request["user"] = outcome.request.get("user") or ITSELF

    async def send(self, user: str, label: str, request: Request, watched: bool = True) -> Probe:
        """Any request, as a user."""
        context, request = await self.setting.senders.another(user, request)
        witnesses = self.control.witnesses if watched else []
        variant = Variant(f"as {user} {label}", "denied", context, request, reached, watched=witnesses)
        return Probe(await replace(self.control, outcomes=[]).send(variant), request, self.control)
