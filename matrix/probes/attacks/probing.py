"""Sending the probes of one attack. Each is a variant of the step's request with one thing altered."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine import judging
from matrix.engine.outcome import Outcome
from matrix.engine.step import Read
from matrix.engine.steps import Steps
from matrix.engine.variants import Control, Variant, answered
from matrix.expect import likeness
from matrix.expect.observation import Shown, broken
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, Identity
from matrix.kinds.drivers import places
from matrix.language.errors import Inconclusive
from matrix.language.types import Attack, Step
from matrix.language.values import as_text
from matrix.probes import denials

LIMIT: Final = 5000
_CLEANUP_SECONDS: Final = 30.0

Request = Mapping[str, Any]
Alter = Callable[[Request], Request]


class Blind(Exception):
    """The attack could not have found anything."""


class Stopped(Exception):
    """A probe did not pass, and its outcome says why."""


class Probe(Struct, frozen=True):
    outcome: Outcome
    request: Request
    control: Control
    """The step as it stood for this probe."""

    @property
    def status(self) -> int:
        return self.outcome.request["status"] if self.outcome.request else 0

    @property
    def text(self) -> str:
        return "\n".join([*self.outcome.seen.value("headers").values(), self.outcome.seen.value("body")])

    @property
    def sent(self) -> list[str]:
        requests = self.request, places.opened(self.control.step.value)
        return [as_text(place.value(request)) for request in requests for place in places.values_of(request)]

    @property
    def likeness(self) -> likeness.Likeness:
        return likeness.of(self.outcome.seen, self.sent, self.outcome.changed)

    async def works(self) -> bool:
        """Whether it got all that the step expects of its own."""
        step, seen = self.control.step, self.outcome.seen
        action = self.control.setting.kinds.actions[step.action]
        wanted = {**action.default(step.expect), **step.expect}
        findings = await judging.judge(action.checks, wanted, seen, self.control.context)
        return verdict_of(findings) == "pass" and set(step.expect.get("changed", ())) <= set(self.outcome.changed)


def unaltered(request: Request) -> Request:
    return request


def is_a_read(control: Control) -> bool:
    sent, row = control.outcome.seen.sent, control.setting.row
    says_so = control.step.writes is False or bool(row and row.only_reads)
    return bool(sent and (sent.effect == "read" or says_so)) and "changed" not in control.step.expect


class Prober:
    def __init__(self, attack: Attack, control: Control, steps: Steps, of_row: Context) -> None:
        """`of_row` is the context of the row's try, before any step chose who acts."""
        self.attack, self.control, self.steps, self._of_row = attack, control, steps, of_row
        self.reads = is_a_read(control)
        self.request = places.opened(control.step.value)
        self.sent = self.not_cleaned_up = 0
        self.findings = 0

    def plan_for(self, probes: int) -> None:
        if probes > LIMIT:
            why = f"it would send about {probes:,} probes, past the limit of {LIMIT:,}"
            raise Inconclusive(f"{why}; attack a smaller request")

    def _context(self, captures: dict[str, Any]) -> Context:
        """A new try of the row, with no cookie or conversation."""
        row, base = self.steps.row, self._of_row
        roots = {"vars": base.scope.roots["vars"], "row": {"id": row.id}}
        context = self.steps.session.context(base.deadline, base.late, captures, **roots)
        return replace(context, may_write=base.may_write, identity=Identity(jar=context.seat.jar))

    async def _quietly(self, step: Step, context: Context) -> Outcome:
        """Run a step with none of its variants. Only a leak in it is told."""
        own = replace(step, denied=None, attacks=(), label=f"{step.label}, afresh")
        control = await self.steps.control(own, context, [])
        await control.perform()
        if any(finding.leak for finding in control.outcome.findings):
            self.control.outcomes.append(control.outcome)
            raise Stopped
        return control.outcome

    @asynccontextmanager
    async def afresh(self, only_reads: bool = False) -> AsyncIterator[Control]:
        """The step, ready to be sent, after the row's earlier steps. With `only_reads`, the row is still in place."""
        row, written, kinds = self.steps.row, self.control.written, self.control.setting.kinds
        context = self._context(dict(self.control.context.captures) if only_reads else {})
        before = row.phases["steps"][: next(n for n, step in enumerate(row.phases["steps"]) if step is written)]
        try:
            for step in before if only_reads else (*row.phases.get("setup", ()), *before):
                action = kinds.actions[step.action]
                if action.sweeps or (
                    only_reads and not (action.effect and action.effect(row.partly_known(step.value)) == "read")
                ):
                    continue
                if (outcome := await self._quietly(step, context)).verdict != "pass":
                    why = self.steps.session.shared.door.message(outcome.troubles[0], outcome)
                    raise (Inconclusive if self.sent or outcome.seen.error else Blind)(
                        f"{step.label} did not pass when it was run afresh: {why}"
                    )
            yield await self.steps.control(written, context, self.control.outcomes)
        finally:
            await self._clean_up(() if only_reads else row.phases.get("finally", ()), context)

    async def _clean_up(self, steps: Iterable[Step], context: Context) -> None:
        """A refused probe may leave nothing to clean up, so a step that does not pass is only counted."""
        try:
            for step in steps:
                context.deadline = max(context.deadline, time.monotonic() + _CLEANUP_SECONDS)
                try:
                    self.not_cleaned_up += (await self._quietly(step, context)).verdict != "pass"
                except Inconclusive:  # it names a capture that the probe did not give
                    continue
        finally:
            await context.close()

    @asynccontextmanager
    async def _ready(self) -> AsyncIterator[Control]:
        if self.reads:
            control = await self.control.anew()
            yield replace(control, outcomes=self.control.outcomes, context=replace(control.context, captures={}))
        else:
            async with self.afresh() as control:
                yield control

    async def send(self, label: str, alter: Alter = unaltered, sender: str | None = None) -> Probe:
        """A probe of a write starts from the row's earlier steps, run afresh, and ends with its `finally`."""
        async with self._ready() as control:
            return await self.send_in(control, label, alter, sender)

    async def send_in(
        self, control: Control, label: str, alter: Alter = unaltered, sender: str | None = None, read: Read = answered
    ) -> Probe:
        context, request = control.context, control.step.value
        if sender:
            context = await denials.sender(sender, control, self.steps.session.users)
            request = denials.request_of(context, control)
        altered, watched = alter(places.opened(request)), denials.watched_by(control)
        variant = Variant(f"{self.attack.name}, {label}", "attacks", context, altered, read, watched=watched)
        outcome = await control.send(variant)
        self.sent += 1
        if outcome.verdict != "pass":
            raise Stopped
        outcome.folded = True
        return Probe(outcome, altered, control)

    async def baseline(self) -> Probe:
        probe = await self.send("unaltered")
        if not await probe.works():
            raise Blind(f"the unaltered request did not work again (it answered {probe.status})")
        return probe

    def found(self, probe: Probe, *parts: str | Shown) -> None:
        """Turn a probe into a finding."""
        probe.outcome.folded = False
        probe.outcome.findings.append(replace(broken(*parts, key="attacks"), breach=True, lasting=True))
        self.findings += 1
