"""Sending the probes of one attack. Each is a variant of the step's request with one thing altered."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Final, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from matrix.engine import judging
from matrix.engine.outcome import Outcome
from matrix.engine.step import Read
from matrix.engine.steps import Steps
from matrix.engine.variants import Control, Variant, answered
from matrix.expect.likeness import Likeness
from matrix.expect.observation import Finding, Shown, broken, unobserved
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, finish
from matrix.language.errors import Inconclusive
from matrix.language.types import Attack, Request
from matrix.language.values import as_text, texts_of
from matrix.plan.attacks import Declared, is_marked_writes
from matrix.probes import denials, places
from matrix.probes.fixtures import Fixture, NotMade, Stopped
from matrix.results.access import name_of

LIMIT: Final = 5000
AWAY: Final = (502, 503, 504)

T = TypeVar("T")
Alter = Callable[[Request], Request]


class Blind(Exception):
    """The attack could not have found anything."""


class Spent(Exception):
    """The unaltered request no longer works on things that several probes had, so those probes showed nothing."""


class _Answer(NamedTuple):
    """A kind of answer."""

    status: int
    access: str
    media_type: str
    keys: frozenset[str]

    def is_like(self, other: "_Answer") -> bool:
        return self[:3] == other[:3] and (self.keys <= other.keys or self.keys >= other.keys)


class Probe:
    def __init__(self, outcome: Outcome, request: Request, control: Control) -> None:
        """`control` is the step as it stood for this probe."""
        self.outcome, self.request, self.control = outcome, request, control
        self.status = outcome.request["status"] if outcome.request else 0
        self.allowed = bool(outcome.request and outcome.request["access"] == "allowed")

    @cached_property
    def likeness(self) -> Likeness:
        request = self.request
        sent = texts_of([request.get(part) for part in ("query", "form", "json", "graphql")])
        sent += [as_text(place.value(request)) for place in places.segments_of(request)]
        return Likeness(self.outcome.seen, sent, self.outcome.changed)

    @property
    def answer(self) -> _Answer:
        seen, request = self.outcome.seen, self.outcome.request
        if not request or "headers" not in seen.named:
            return _Answer(self.status, "", "", frozenset())
        document, media_type = seen.value("json"), seen.value("headers").get("content-type", "").partition(";")[0]
        return _Answer(
            self.status, request["access"], media_type, frozenset(document if isinstance(document, dict) else ())
        )

    async def works(self, changing: bool = True) -> bool:
        """Whether it got all that the step expects of its own. With `changing`, that includes its witnesses."""
        step, seen = self.control.step, self.outcome.seen
        action = self.control.setting.kinds.actions[step.action]
        wanted = {**action.default(step.expect), **step.expect}
        findings = await judging.judge(action.checks, wanted, seen, self.control.context)
        return verdict_of(findings) == "pass" and (not changing or set(step.changed) <= set(self.outcome.changed))


def unaltered(request: Request) -> Request:
    return request


def is_a_read(control: Control) -> bool:
    sent, row = control.outcome.seen.sent, control.setting.row
    assert row
    if not sent or control.step.changed or is_marked_writes(control.step, row):
        return False
    return sent.effect == "read" or control.step.writes is False or row.only_reads


async def reached(outcome: Outcome, context: Context) -> list[Finding]:
    if outcome.request and outcome.request["status"] in AWAY:
        return [unobserved(f"it was answered {outcome.request['status']}, so the service may never have seen it")]
    return await answered(outcome, context)


class Prober:
    def __init__(self, attack: Attack, control: Control, steps: Steps, keeps: bool = True) -> None:
        """With `keeps`, probes of a write share the things that they need, for as long as those are known to serve."""
        self.attack, self.control, self.steps = attack, control, steps
        self.reads = is_a_read(control)
        self.route = name_of(own) if (own := control.outcome.request) else f"the `{control.step.action}` step"
        self.aim = control.outcome.request
        """What the reports say that it was tried on."""
        self.sent = self.left_behind = 0
        self.findings: list[Outcome] = []
        self.open: dict[str, str] = {}
        """Why a person must decide, by what it is about."""
        self.blind: dict[str, str] = {}
        """Why a part of it showed nothing, by that part."""
        self.note = ""
        """What a reader of the grid should know."""
        self._width = steps.session.jobs if self.reads and not control.witnesses else 1
        self._answers = [Probe(control.outcome, {}, control).answer]
        self._accepted = 0
        """The probes of a write that were accepted since the last clean-up."""
        self._keeps, self._kept, self._used, self._unchecked = keeps, Fixture(control, steps), False, False
        self._is_kept = False

    @cached_property
    def request(self) -> Request:
        return places.opened(self.control.step.request)

    @property
    def shares(self) -> bool:
        """Whether the next probe gets things on which another was accepted."""
        return self._used

    def options(self, kind: type[T]) -> T:
        return msgspec.convert(dict(self.attack.options), kind)

    def plan_for(self, probes: int) -> None:
        if probes > LIMIT:
            why = f"it would send about {probes:,} probes, past the limit of {LIMIT:,}"
            raise Inconclusive(f"{why}; attack a smaller request")

    def found(self, probe: Probe, *parts: str | Shown) -> None:
        """Turn a probe into a finding."""
        probe.outcome.findings.append(replace(broken(*parts, key="attacks"), breach=True, lasting=True))
        self.findings += [] if any(one is probe.outcome for one in self.findings) else [probe.outcome]

    def note_sent(self, accepted: bool) -> None:
        self.sent += 1
        self._accepted += accepted

    async def _make(self, fixture: Fixture) -> None:
        try:
            await fixture.make()
        except NotMade as problem:
            raise (Inconclusive if self.sent or problem.outcome.seen.error else Blind)(str(problem)) from None

    async def clean_up(self, *fixtures: Fixture) -> None:
        accepted, self._accepted = self._accepted, 0
        self.left_behind += accepted
        cleaned = [await fixture.clean_up() for fixture in fixtures]
        if cleaned[-1]:
            self.left_behind -= accepted

    @asynccontextmanager
    async def afresh(self) -> AsyncIterator[Control]:
        """The step, ready to be sent, after the row's earlier steps. The row's `finally` follows."""
        fixture = Fixture(self.control, self.steps)
        try:
            await self._make(fixture)
            yield await fixture.control()
        finally:
            await self.clean_up(fixture)

    async def send_in(
        self, control: Control, label: str, alter: Alter = unaltered, sender: str | None = None, read: Read = reached
    ) -> Probe:
        context, request = control.context, control.step.request
        if sender:
            context = await denials.sender(sender, control, self.steps.session.users)
            request = denials.request_of(context, control)
        return await self.send_as(control, context, label, alter(places.opened(request)), read)

    async def send_as(
        self, control: Control, context: Context, label: str, request: Request, read: Read = reached
    ) -> Probe:
        variant = Variant(f"{self.attack.name}, {label}", "attacks", context, request, read, watched=control.witnesses)
        probe = Probe(await replace(control, outcomes=[]).send(variant), request, control)
        allowed = probe.allowed and not self.reads and request["method"] == self.request["method"]
        self.note_sent(allowed or (not self.reads and bool(probe.outcome.changed)))
        if probe.outcome.verdict != "pass":
            raise Stopped(probe.outcome)
        return probe

    async def let_go(self) -> None:
        """Clean up after the probes so far."""
        kept, self._is_kept, self._used, self._unchecked = self._is_kept, False, False, False
        if kept:
            await self.clean_up(self._kept)

    async def _write(self, label: str, alter: Alter, sender: str | None, untouched: bool) -> Probe:
        """Things are kept while nothing was accepted on them, or under a PATCH or PUT, which only overwrites."""
        if untouched and self._used:
            await self.start_afresh()
        if not self._is_kept:
            self._kept, self._is_kept = Fixture(self.control, self.steps), True
            await self._make(self._kept)
        doubtful, used = self._unchecked, self._used
        probe = await self.send_in(await self._kept.control(), label, alter, sender)
        works, made = await probe.works(changing=not used), self._kept.outcomes or "finally" in self.steps.row.phases
        if alter is unaltered and (doubtful or used) and made and not works:
            raise Spent
        accepted = bool(probe.outcome.changed) or (probe.allowed and not sender)
        self._used |= accepted
        self._unchecked = alter is not unaltered and not works
        overwrites = self.request["method"] in ("PATCH", "PUT") and not self.control.step.captures
        if not self._keeps or (accepted and not overwrites):
            await self.let_go()
            if doubtful and made and not works:  # this may be how it answers once a refused probe has used them up
                return await self._write(label, alter, sender, untouched)
        return probe

    async def _send(
        self, label: str, alter: Alter = unaltered, sender: str | None = None, untouched: bool = False
    ) -> Probe:
        if not self.reads:
            return await self._write(label, alter, sender, untouched)
        async with self.steps.session.probing:
            control = await self.control.anew()
            return await self.send_in(
                replace(control, context=replace(control.context, captures={})), label, alter, sender
            )

    async def start_afresh(self) -> None:
        """First show that the things which the last probes were refused on were still there to be had."""
        if self._unchecked:
            await self._unaltered(untouched=False)
        await self.let_go()

    async def _unaltered(self, untouched: bool, after: Probe | None = None) -> Probe:
        """Raises unless it works."""
        used = self._used and not untouched
        probe = await self._send("unaltered", untouched=untouched)
        if after and probe.answer == after.answer and not probe.answer.is_like(self._answers[0]):
            why = f"a probe was answered {after.status}, and so was the unaltered request after it"
            raise Inconclusive(f"{why}, which had been answered otherwise; the service was away, or had shut us out")
        if not await probe.works(changing=not used):
            raise Blind(f"the unaltered request did not work again (it answered {probe.status})")
        return probe

    async def baseline(self, untouched: bool = True) -> Probe:
        """The unaltered request. With `untouched`, no other probe of a write was accepted on its things."""
        return await self._unaltered(untouched)

    async def send(self, label: str, alter: Alter, sender: str | None = None, untouched: bool = False) -> Probe:
        """One probe. A new kind of answer must be the probe's own doing, so the unaltered request follows it."""
        probe = await self._send(label, alter, sender, untouched)
        if probe.status >= 500 or not any(map(probe.answer.is_like, self._answers)):
            self._answers.append(probe.answer)
            await self._unaltered(untouched=False, after=probe)
        return probe

    async def in_order(self, works: Iterable[Callable[[], Awaitable[T]]], ahead: int = 4) -> AsyncGenerator[T, None]:
        """What each gives. Probes of a read overlap, with so many begun early for each job. Use it in `aclosing`."""
        begun: deque[asyncio.Future[T]] = deque()
        try:
            for work in works:
                if self._width == 1:
                    yield await work()
                    continue
                begun.append(asyncio.ensure_future(work()))
                if len(begun) > ahead * self._width:
                    yield await begun.popleft()
            while begun:
                yield await begun.popleft()
        finally:
            await finish(*begun)

    async def each(self, works: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
        return [one async for one in self.in_order(works)]


class AttackKind(Declared, frozen=True, kw_only=True):
    """A whole attack."""

    run: Callable[[Prober], Awaitable[None]]
    """Calls `found` for each finding. Raises Blind if it could not have had one."""
    waits: Callable[[Control], bool] = lambda control: not is_a_read(control)
    """Whether its probes run the row's earlier steps afresh, and so wait until the row has cleaned up."""
