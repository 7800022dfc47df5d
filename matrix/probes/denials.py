"""`denied`: a step's very request, sent first as each one who must be refused."""

from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.step import broken_off
from matrix.engine.users import Users
from matrix.engine.variants import Control, Variant, answered
from matrix.expect.observation import unobserved
from matrix.kinds.context import Context, until
from matrix.language.errors import Inconclusive
from matrix.language.templates import Scope, Undefined
from matrix.language.types import ANONYMOUS, CROSS_SITE, FORGED, SIGNED_OUT, Request
from matrix.probes import forgery
from matrix.probes.refusals import Refusal, failed_check
from matrix.wire.calls import method_of
from matrix.wire.cookies import Jar


def _without_lacking(value: Any, scope: Scope) -> Any:
    """A value with its templates filled in, and without the fields that hold a `user.…` which this user lacks."""
    if not isinstance(value, dict | list):
        return scope.render(value)
    kept = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            kept.append((scope.render(key), _without_lacking(item, scope)))
        except Undefined as lack:
            if lack.ref.root != "user":
                raise
    return dict(kept) if isinstance(value, dict) else [item for _, item in kept]


def names_in(control: Control) -> list[str]:
    step, actor = control.step, control.outcome.user
    spared = () if step.spared is None else {*step.spared, actor, FORGED if actor == ANONYMOUS else None}
    return [name for name in step.denied or () if name not in spared]


async def _as_signed_out(control: Control, users: Users) -> Context:
    """A second session of the actor, which is shown to work and then signed out."""
    own, name = control.context, control.outcome.user
    assert name
    second = await until(own.deadline, own.late, users.second_session(name, own))
    context = replace(own, captures={}, seats={}, scope=own.scope.anew()).acting(second.identity(own))
    doubt, action = (
        await failed_check(name, context, control.outcome.seen),
        control.setting.kinds.actions[control.step.action],
    )
    if not doubt and action.effect and action.effect(control.step.value) == "read":
        before = await control.send(
            Variant("in a second session", "denied", context, request_of(context, control), answered)
        )
        before.folded = before.verdict == "pass"
        doubt = None if before.request and before.request["access"] == "allowed" else "it was not allowed this request"
    if doubt:
        raise Inconclusive(f"a second session of {name} did not work even before it was signed out: {doubt}")
    ended = replace(context.identity, name=SIGNED_OUT, jar=second.jar.copy(), values=dict(second.values), sole=True)
    ended = replace(ended, renew_at=None)
    await until(own.deadline, own.late, users.end(second))
    again = await control.anew()
    control.context, control.outcome.step = again.context, again.step
    return context.acting(ended)


async def sender(
    name: str,
    control: Control,
    users: Users,
    way: forgery.Way = "a wrong value",
    only: str | None = None,
    preflighted: bool = False,
) -> Context:
    """The context of one who must be refused. It has no cookie from an earlier step, and keeps no capture."""
    if name == SIGNED_OUT:
        return await _as_signed_out(control, users)
    own = control.context
    context = replace(own, captures={}, seats={}, scope=own.scope.anew())
    if name == FORGED:
        tamper = forgery.Forgery(own.identity, own.resources.vault, way, only)
        return replace(context, identity=replace(own.identity, jar=Jar(), tamper=tamper))
    if name == CROSS_SITE:
        writes = "changed" in control.step.expect
        from_elsewhere = forgery.CrossSite(own.identity, own.resources.vault, writes, preflighted)
        identity = replace(own.identity, jar=Jar(), tamper=from_elsewhere)
        return replace(context, identity=identity, scope=context.scope.extended(user={}))
    identity = await until(own.deadline, own.late, users.identity(name, context))
    return context.acting(replace(identity, sole=True))


def request_of(context: Context, control: Control) -> Request:
    """The step's request, with the `user.…` values of another sender."""
    own, theirs = control.step.value, _without_lacking(control.written.value, context.scope)
    return cast(
        Request, {**{key: own[key] for key in ("path", "url") if key in own}, "method": method_of(own), **theirs}
    )


class Denials:
    def __init__(self, control: Control, users: Users) -> None:
        self._control, self._users = control, users
        self._sent: list[tuple[Refusal, Outcome]] = []

    async def run(self) -> None:
        """Send the variants, and then their control, unless a write may have happened that would spoil it."""
        control = self._control
        if not (names := names_in(control)):
            raise Inconclusive("`denied` leaves nobody to try")
        try:
            for name in names:
                await self._send_as(name)
                if any(self._wrote(outcome) for _, outcome in self._sent):
                    return
            if not any(self._may_have_written(outcome) for _, outcome in self._sent):
                await control.perform()
        finally:
            self._conclude()

    async def _send_as(self, name: str, only: str | None = None) -> None:
        if not (context := await self._send(name, only=only)):
            return
        refusal, first = self._sent[-1]
        if refusal.json_is_let_in and not self._wrote(first):
            await self._send(name, preflighted=True)
        if not isinstance(tamper := context.identity.tamper, forgery.Forgery):
            return
        for way in tamper.further_ways():
            if not self._wrote(self._sent[-1][1]):
                await self._send(name, way, only)
        # With another credential intact, a write could rightly happen, and that would spoil its control.
        if first.seen.sent and first.seen.sent.effect == "read" and "changed" not in self._control.step.expect:
            for place, headers in tamper.jwts_among_others.items():
                if await self._is_needed(place, headers):
                    await self._send_as(name, place)

    async def _is_needed(self, place: str, without: Mapping[str, str | None]) -> bool:
        """If the other credentials are enough, a forged one that gets through beside them shows nothing."""
        control, own = self._control, self._control.context
        identity = replace(own.identity, jar=Jar())
        context = replace(own, captures={}, seats={}, scope=own.scope.anew(), identity=identity)
        request: Request = {**control.step.request, "headers": {**control.step.request.get("headers", {}), **without}}
        outcome = await control.send(Variant(f"without {place}", "denied", context, request, answered))
        answer, outcome.request = outcome.request, None  # it says nothing of what the actor may do
        outcome.folded = outcome.verdict == "pass"
        return bool(answer and answer["access"] != "allowed")

    async def _variant(
        self, name: str, way: forgery.Way, only: str | None, preflighted: bool
    ) -> tuple[Context, Request]:
        context = await sender(name, self._control, self._users, way, only, preflighted)
        return context, request_of(context, self._control)

    async def _send(
        self, name: str, way: forgery.Way = "a wrong value", only: str | None = None, preflighted: bool = False
    ) -> Context | None:
        control, who = self._control, f"{name} (as JSON, which CORS allows)" if preflighted else name
        if name == FORGED:
            who = f"{name} ({way}, in {only} alone)" if only else f"{name} ({way})"
        try:
            context, request = await self._variant(name, way, only, preflighted)
        except Inconclusive as problem:
            label = f"{control.outcome.label}, as {who}"
            control.outcomes.append(Outcome(control.step, label, findings=[broken_off(problem)]))
            return None
        refusal = Refusal(control, name, who)
        variant = Variant(f"as {who}", "denied", context, request, refusal.read, control.witnesses)
        self._sent.append((refusal, await control.send(variant)))
        return context

    @staticmethod
    def _may_have_written(outcome: Outcome) -> bool:
        sent = outcome.seen.sent
        return bool(sent and sent.effect == "write" and outcome.request and outcome.verdict != "pass")

    @staticmethod
    def _wrote(outcome: Outcome) -> bool:
        """After that, the answers to others would show nothing."""
        sent, request = outcome.seen.sent, outcome.request
        accepted = sent and request and sent.effect == "write" and request["status"] < 300 and outcome.verdict == "fail"
        return bool(outcome.changed or accepted)

    def _conclude(self) -> None:
        """A refusal counts once its control has worked, and has shown what there was to give away."""
        own = self._control.outcome
        if own.verdict == "pass" and own.request and own.request["access"] == "refused":
            own.findings.append(
                unobserved("its own answer counts as a refusal, so the refusals of `denied` show nothing")
            )
        for refusal, outcome in self._sent:
            if own.verdict == "pass" and outcome.verdict == "pass":
                outcome.findings += refusal.beside(outcome, own)
            outcome.findings = [replace(one, breach=one.state == "broken") for one in outcome.findings]
            if request := outcome.request:
                refused = outcome.verdict == "pass" and own.verdict == "pass"
                request["access"] = "through" if outcome.verdict == "fail" else "refused" if refused else "unclear"
                request["user"], request["denied"] = refusal.name, True
