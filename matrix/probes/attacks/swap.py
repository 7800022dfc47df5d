"""`swap`: each user in `denied` makes the same things, and sends their own request with an id of the actor's."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine.variants import Control
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field, ListOf, Obj
from matrix.language.templates import PARAMETER, Ref, Scope, Undefined
from matrix.language.types import BUILT_IN_USERS, Request, Row
from matrix.language.values import as_text
from matrix.plan.attacks import Candidate
from matrix.plan.walk import template_uses
from matrix.probes import denials, places, swapping
from matrix.probes.fixtures import Fixture, NotMade
from matrix.probes.probing import AttackKind, Blind, Prober
from matrix.probes.swapping import Held, NothingToSwap, Stage, Swap
from matrix.results.access import status_of
from matrix.secrets.names import CSRF

_IN_A_ROW: Final = 1000
"""Two numbers that a counter gave within one row are no further apart."""


class _Options(Struct):
    allow: list[str] = []


def _refs(value: object, row: Row) -> Iterator[Ref]:
    """What a request's templates name, also by way of vars."""
    for ref in (use.name for use in template_uses(value) if isinstance(use.name, Ref)):
        yield ref
        if ref.root == "vars" and not any(ref.path[0] in step.captures for step in row.steps):
            yield from _refs(row.vars.get(ref.path[0]), row)


def _own_refs(request: Request, row: Row) -> list[Ref]:
    """Those that may differ for a twin."""
    made = {name for step in row.steps for name in (*step.captures, *step.pins)}
    refs = _refs(
        [value for key, value in request.items() if key in ("path", "url", "query", "json", "form", "graphql", "body")],
        row,
    )
    own = (
        ref for ref in refs if ref.root in ("needs", "users", "user") or (ref.root == "vars" and ref.path[0] in made)
    )
    return list(dict.fromkeys(ref._replace(filters=()) for ref in own if not CSRF.search(ref.path[-1])))


class _Overridden(Scope):
    """A scope in which one name has another value."""

    given: Mapping[tuple[str, tuple[str, ...]], Any] = {}

    def get(self, ref: Ref) -> Any:
        if ref[:2] not in self.given:
            return super().get(ref)
        return self.filtered(self.given[ref[:2]], ref)


def _name_of(ref: Ref) -> str:
    return next(key for key in reversed(ref.path) if not key.isdecimal()).partition(PARAMETER)[0]


def _is_counted_apart(first: object, again: object, twins: object) -> bool:
    """The twin's was made between the actor's two. If it is above both, each user has a counter of their own."""
    numbers = [int(text) for value in (first, again, twins) if (text := as_text(value)).isdecimal()]
    return len(numbers) == 3 and numbers[0] < numbers[1] < min(numbers[2], numbers[0] + _IN_A_ROW)


def _texts(fixture: Fixture) -> set[str]:
    return {
        text
        for one in fixture.outcomes
        for text in (*swapping.texts_in(one.seen), *swapping.texts_sent(one.step.value))
    }


class _Twin:
    def __init__(self, prober: Prober, user: str) -> None:
        self._prober, self._user = prober, user
        self._refs = _own_refs(prober.control.written.request, prober.steps.row)
        self._for_reads: Stage | None = None
        self._fixtures: list[Fixture] = []
        self._made_one = False

    def _held(self, twin: Control, actor: Control) -> Iterator[Held]:
        """The places that each name fills, found by filling the request in with another value for it."""
        scope, own, vault = twin.context.scope, places.opened(twin.step.request), twin.context.resources.vault

        def with_value(ref: Ref, value: object) -> Request:
            other = _Overridden(scope.roots, scope.captures, scope.derived, {ref[:2]: value})
            return places.opened(other.render(twin.written.request))

        for ref in self._refs:
            first, theirs, ours = (one.context.scope.get(ref) for one in (self._prober.control, actor, twin))
            is_secret = any(not vault.owners(value) for value in vault.find(as_text(theirs)))
            if theirs == ours or is_secret or _is_counted_apart(first, theirs, ours):
                continue
            swapped, nobodys = with_value(ref, theirs), with_value(ref, swapping.made_up(theirs))
            for place in places.differing(own, swapped):
                with suppress(LookupError):  # an address of another length
                    yield Held(place, _name_of(ref), place.value(swapped), place.value(nobodys))

    async def _make_twin(self, fixture: Fixture) -> Control:
        try:
            await fixture.make(with_needs=True)
            return await fixture.control()
        except Undefined as problem:
            raise Blind(f"{self._user} has no twin: {problem}") from None
        except NotMade as problem:
            outcome, request = problem.outcome, problem.outcome.request
            if outcome.seen.error:
                raise Inconclusive(str(problem)) from None
            if request and request["access"] == "refused" and not self._made_one and self._may_not_make(fixture):
                raise NothingToSwap from None
            raise Blind(str(problem)) from None

    def _may_not_make(self, fixture: Fixture) -> bool:
        """Whether its last step was refused for who they are, and not for something of the actor's that it named."""
        *earlier, last = fixture.outcomes
        assert last.request
        writes = [bool(one.seen.sent and one.seen.sent.effect == "write") for one in earlier]
        shared = [as_text(value) for value in self._prober.steps.session.fixtures.values()]
        if status_of(last.request) == 401 or set(shared) & set(last.request["path"].split("/")):
            return False
        return status_of(last.request) != 404 or not any(writes)

    async def _make_actors(self, fixture: Fixture) -> Control:
        """A read makes do with the row's first things, if there can be no others and those are still there."""
        prober = self._prober
        try:
            await fixture.make(with_needs=True)
            return await fixture.control()
        except NotMade as problem:
            if prober.reads and not problem.outcome.seen.error:
                await prober.baseline()
                return await prober.control.anew()
            raise (Inconclusive if problem.outcome.seen.error else Blind)(str(problem)) from None

    async def _records(self, context: Context) -> set[str]:
        found = set[str]()
        for name in self._prober.control.witnesses:
            with suppress(Inconclusive):  # it may name things that are gone
                reading = await context.resources.kinds.read_witness(name, context, Observation())
                found.update(swapping.records(reading[0]))
        return found

    async def _stage(self) -> Stage:
        """The twin is made first, so that no number of the actor's can be an older one of the twin's."""
        prober = self._prober
        ours, theirs = Fixture(prober.control, prober.steps, self._user), Fixture(prober.control, prober.steps)
        self._fixtures += [theirs, ours]
        twin = await self._make_twin(ours)
        self._made_one, before = True, await self._records(prober.control.context)
        actor = await self._make_actors(theirs)
        context = twin.context
        if not prober.control.outcome.user:  # so the step may hold a credential of its own
            context = context.acting(replace(context.identity, sole=True))
        return Stage(
            places.opened(twin.step.request),
            list(self._held(twin, actor)),
            lambda label, request: prober.send_as(actor, context, f"as {self._user} with {label}", request),
            _texts(theirs) | swapping.texts_in(prober.control.outcome.seen),
            _texts(ours),
            lambda record: record not in before,
        )

    async def clean_up(self) -> None:
        fixtures, self._fixtures = self._fixtures, []
        if fixtures:
            await self._prober.clean_up(*fixtures)

    @asynccontextmanager
    async def staged(self) -> AsyncIterator[Stage]:
        if self._prober.reads:
            self._for_reads = self._for_reads or await self._stage()
            yield self._for_reads
            return
        try:
            yield await self._stage()
        finally:
            await self.clean_up()


async def _as(user: str, prober: Prober) -> None:
    twin, step = _Twin(prober, user), prober.control.step
    parties = f"{user} used {prober.control.outcome.user or 'the target'}'s"
    swap = Swap(twin.staged, parties, prober.reads, watched=bool(step.changed), afresh=True)
    try:
        if not await swap.run(prober.route, prober.options(_Options).allow):
            prober.note = f"{user}'s request has the same values"
    except NothingToSwap:
        prober.note = f"{user} may not make such things"
    finally:
        prober.findings += swap.findings
        prober.blind |= {f"`{name}` by {user}": why for name, why in swap.blind.items()}
        await twin.clean_up()


async def run(prober: Prober) -> None:
    request = prober.control.written.request
    may_lose = prober.steps.session.plan.may_lose(prober.request.get("target"), request.get("url"))
    if not may_lose and Fixture(prober.control, prober.steps).writes:
        raise Blind("a twin would write as another user; run it under a profile that has `disposable: true`")
    for user in (name for name in denials.names_in(prober.control) if name not in BUILT_IN_USERS):
        try:
            await _as(user, prober)
        except Blind as why:
            prober.blind[f"the twin of {user}"] = str(why)


def _hindrance(candidate: Candidate) -> str | None:
    step, row = candidate.written, candidate.row
    spared = {row.known(step.actor), *(row.known(step.spared) or ()), *BUILT_IN_USERS}
    if not step.denied or set(row.known(step.denied) or [""]) <= spared:
        return "it needs a user in `denied`, who makes the same things"
    if not _own_refs(step.request, row):
        return "the request holds no capture of its row, or of one that it needs, and no `users.…` value"
    return None


ATTACK: Final = AttackKind(
    name="swap",
    doc="Another user's own request, with one of the actor's ids in it",
    tags=("owasp:API1", "cwe:639"),
    in_all=True,
    options=Obj(
        "swap",
        {
            "allow": Field(
                ListOf(s.FIXED, single=True, templated=False), "Fields and captures that may name another's thing"
            )
        },
        empty=False,
    ),
    hindrance=_hindrance,
    run=run,
    waits=lambda control: True,
)
