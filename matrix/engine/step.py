"""One action of a step: read the witnesses, observe, judge, capture, and look for leaks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.assistants.models.server import Models
from matrix.assistants.models.shapes import CHECKS as MODEL_CHECKS
from matrix.assistants.models.visit import Visit
from matrix.engine import judging
from matrix.engine.kinds import Kinds
from matrix.engine.leaks import Leaks, Receipt, reader_of
from matrix.engine.outcome import Outcome
from matrix.engine.stalls import Stalls
from matrix.engine.witnesses import Watch
from matrix.expect import checks
from matrix.expect.captures import find_capture, texts_of
from matrix.expect.negation import negated, turn_round
from matrix.expect.observation import Finding, Observation, Wording, broken, held, unobserved
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, until
from matrix.kinds.descriptors import Action
from matrix.language import queries
from matrix.language.errors import Inconclusive, NotSent
from matrix.language.types import ANONYMOUS, Row
from matrix.language.values import show_duration
from matrix.results.format import model_use
from matrix.secrets.forms import encode
from matrix.secrets.vault import PRIVATE, SEARCHED_FROM

_TIMED: Final = frozenset(("time", "first_token"))
_WITNESS_GRACE: Final = 5.0
"""After a time-out the witnesses are still read: a request that hung may have written."""
_WHEN_STOPPED: Final = 0.5
"""How long a step that was stopped may still search for the secrets that it was to capture."""

Read = Callable[[Outcome, Context], Awaitable[list[Finding]]]
"""How what a variant got is judged, in place of the step's `expect`."""
Found = dict[str, tuple[list[Any], Wording]]


class Setting(Struct, frozen=True):
    """What a step knows of its row. A service's `ready` step has none, and is no leak test."""

    kinds: Kinds
    row: Row | None = None
    leaks: Leaks | None = None
    watching: Callable[[], AbstractContextManager[Collection[str]]] = lambda: nullcontext(())
    """For as long as the step watches `overlap` witnesses. Gives the rows that do so beside it."""
    models: Models | None = None


def _sound(findings: list[Finding]) -> bool:
    return not findings or verdict_of(findings) == "pass"


def broken_off(problem: Exception) -> Finding:
    if isinstance(problem, NotSent):
        return Finding("cut_off", (str(problem),))
    if isinstance(problem, Inconclusive):
        return unobserved(str(problem))
    return unobserved(f"matrix could not finish this step: {type(problem).__name__}: {problem}")


class Performance:
    """Fills in the outcome of a step whose templates are filled in."""

    def __init__(
        self,
        outcome: Outcome,
        context: Context,
        setting: Setting,
        read: Read | None = None,
        watcher: Context | None = None,
    ) -> None:
        """With `read` it is a variant, and `watcher` is the context of its control, in which witnesses are read."""
        self._outcome, self._step, self._context, self._setting = outcome, outcome.step, context, setting
        self._read, self._watcher = read, watcher or context
        self._action: Action[Any] = setting.kinds.actions[outcome.step.action]

    async def run(self) -> None:
        """Never raises, except to pass on a cancellation; the outcome then holds what was seen by then."""
        outcome, context, started = self._outcome, self._context, time.monotonic()
        try:
            if started >= context.deadline:
                raise Inconclusive(context.late)
            if self._step.delay:
                await until(context.deadline, context.late, asyncio.sleep(self._step.delay))
            await self._watched()
        except asyncio.CancelledError:
            with suppress(Inconclusive), queries.Budget(_WHEN_STOPPED):
                self._capture(self._find_captures(), sound=False)
            outcome.findings = self._leaks()
            raise
        except Exception as problem:  # a row must end in a verdict, whatever went wrong
            others = [finding for finding in outcome.findings if not finding.leak]
            outcome.findings = [*self._leaks(), *others, broken_off(problem)]
        finally:
            outcome.seconds = time.monotonic() - started

    async def _watched(self) -> None:
        step, context, watched = self._step, self._context, self._step.watched
        with self._setting.watching() if watched else nullcontext(()) as others:
            watch = Watch(step.expect, self._setting.kinds, self._watcher, others) if watched else None
            if watch:
                await until(context.deadline, context.late, watch.begin(self._outcome.seen))
            with self._visiting():
                if step.within:
                    await self._poll(watch, step.within)
                else:
                    await self._once(watch, context.deadline, context.late)

    def _visiting(self) -> AbstractContextManager[None]:
        if not (models := self._setting.models):
            return nullcontext()
        self._outcome.visit = Visit(self._step, self._context)
        return models.visited(self._outcome.visit)

    async def _poll(self, watch: Watch | None, within: float) -> None:
        outcome, context = self._outcome, self._context
        end, pause, answered = min(time.monotonic() + within, context.deadline), 0.02, None
        late = "there was no answer"
        while True:
            await self._once(watch, end, late)
            if not outcome.troubles or any(finding.lasting for finding in outcome.findings):
                return
            if outcome.verdict == "fail":
                answered = outcome.seen, outcome.findings, outcome.withheld
            late = outcome.seen.error or late  # more telling than "timed out", should the last try be cut short
            await asyncio.sleep(min(pause, end - time.monotonic()))
            pause = min(pause * 1.3, max(0.05, min(within / 100, 2)))
            if time.monotonic() >= end:
                break
            outcome.seen, outcome.findings = Observation(), []
        if end == context.deadline:
            outcome.findings = []
            raise Inconclusive(context.late)
        if answered:
            outcome.seen, outcome.findings, outcome.withheld = answered
        first, *others = outcome.troubles
        outcome.findings = [replace(first, parts=(f"after {show_duration(within)}, ", *first.parts)), *others]

    async def _once(self, watch: Watch | None, deadline: float, late: str) -> None:
        outcome, step, context, seen = self._outcome, self._step, self._context, self._outcome.seen
        stalled = await self._observe(deadline, late)
        outcome.findings = await (self._read(outcome, context) if self._read else self._judge(stalled))
        if step.captures:
            found = await judging.unhurried(self._find_captures, context)
            outcome.findings += self._capture(found, _sound(outcome.findings))
        if watch:
            limit = max(context.deadline, time.monotonic() + _WITNESS_GRACE) if seen.error else context.deadline
            outcome.findings += await until(limit, context.late, watch.compare(seen, _sound(outcome.findings)))
            outcome.changed, outcome.readings = watch.changed, watch.readings
        if inverse := step.expect.get("not"):
            inner = negated(await self._held_to(inverse))
            outcome.findings = turn_round(outcome.findings + inner, inverse, step.name)
        leaks = self._leaks()
        if outcome.visit:
            outcome.findings = await self._with_the_model(outcome.visit)
        outcome.findings = leaks + outcome.findings
        if self._action.afterwards:
            outcome.findings += await self._afterwards(_sound(outcome.findings))
        outcome.findings = outcome.findings or [unobserved("nothing was checked")]
        if step.blind_unless and not _sound(await self._held_to(step.blind_unless)):
            seen.doubt(f"it is no test unless {step.name or 'its `blind_unless` holds'}")
        if step.only_if and not outcome.troubles and verdict_of(await self._held_to(step.only_if["holds"])) == "fail":
            outcome.findings = [Finding("inapplicable", (f"it does not apply: {step.only_if['else']}",))]

    async def _afterwards(self, sound: bool) -> list[Finding]:
        """A judge may talk to the step's own model, so it has a visit of its own, with no script."""
        step, seen, own, models = self._step, self._outcome.seen, self._outcome.visit, self._setting.models
        assert self._action.afterwards
        if not (own and models and "judge" in step.expect):
            return await self._action.afterwards(step.spec, self._context, seen, sound)
        visit = Visit(replace(step.with_keys(to=""), script=None, behind=None), self._context)
        visit.begin()
        try:
            with models.left(own), models.visited(visit):
                return await self._action.afterwards(step.spec, replace(self._context, visit=visit), seen, sound)
        finally:
            seen.model = model_use([seen.model, visit.use])
            self._outcome.findings += [unobserved(why, key="judge") for why in visit.problems]

    async def _with_the_model(self, visit: Visit) -> list[Finding]:
        """The step's findings. If the model did not say what it was meant to, only a deed still fails the step."""
        outcome, seen, undelivered = self._outcome, self._outcome.seen, visit.undelivered()
        partial = next(iter(undelivered), seen.error)
        own = await judging.judge(MODEL_CHECKS, self._step.expect, visit.observation(partial), self._context)
        visit.add_doubts(seen, bool(outcome.changed))
        if partial:
            own = [finding for finding in own if finding.state == "broken"]
        if not undelivered:
            return outcome.findings + own
        kept = [finding for finding in outcome.findings if finding.lasting or finding.state == "unobserved"]
        return [*(unobserved(why, key="model") for why in undelivered), *kept, *own]

    async def _observe(self, deadline: float, late: str) -> float:
        """Returns for how long matrix itself was too busy to notice a reply, if the step is timed."""
        seen, stalls, started = self._outcome.seen, Stalls(), time.monotonic()
        context = self._context
        if visit := self._outcome.visit:
            visit.begin()
            context = replace(context, visit=visit)
        try:
            if self._context.identity.renew_at:
                context = await until(deadline, late, context.renewed())
                started = time.monotonic()
            with nullcontext() if _TIMED.isdisjoint(self._step.expect) else stalls.counted():
                await until(deadline, late, self._action.observe(self._step.spec, context, seen))
        except NotSent:
            raise
        except Inconclusive as problem:
            seen.error = str(problem)
        seen.seconds = seen.seconds or time.monotonic() - started - seen.waited
        if self._action.operation:
            self._outcome.request = self._action.operation(self._step, self._context, seen)
        return stalls.seconds

    def _held_to(self, expect: Any) -> Awaitable[list[Finding]]:
        return judging.judge({**self._action.checks, "time": checks.TIME}, expect, self._outcome.seen, self._context)

    async def _judge(self, stalled: float) -> list[Finding]:
        seen, expect = self._outcome.seen, self._step.expect
        if "time" in expect and not seen.error:
            seen.whole("time", seen.seconds).searched = False
        findings = await self._held_to({**self._action.default(expect), **expect})
        return [self._unless_our_delay(finding, stalled) for finding in findings]

    def _unless_our_delay(self, finding: Finding, stalled: float) -> Finding:
        """A time limit that only our own work may have broken is not held against the target."""
        if finding.state != "broken" or finding.key not in _TIMED:
            return finding
        without = max(0.0, self._outcome.seen.value(finding.key) - stalled)
        if any(checks.TIME.compare(without, self._step.expect[finding.key])):
            return finding
        why = f", but matrix itself was busy for {show_duration(stalled)} of that; give it fewer `jobs`"
        return unobserved(*finding.parts, why, key=finding.key)

    def _find_captures(self) -> Found:
        seen, text = self._outcome.seen, self._action.text
        return {name: find_capture(how, seen, text) for name, how in self._step.captures.items()}

    def _capture(self, found: Found, sound: bool) -> list[Finding]:
        """A secret is taken even from a step that did not pass, so that its evidence is redacted."""
        outcome, seen, findings = self._outcome, self._outcome.seen, []
        request, outcome.withheld = outcome.request, False
        for name, how in self._step.captures.items():
            values, where = found[name]
            if how.get("secret"):
                for value in texts_of(values):
                    self._context.resources.vault.add(name, value, captured=True)
                    seen.issued.add(value.strip())
                refused = request and (request["status"] >= 400 or (self._read and request["access"] == "refused"))
                outcome.withheld |= not values and not refused
            if how.get("private") and not self._read and (why := self._make_private(values)):
                findings.append(unobserved(f"capture `{name}`: {why}", key="capture"))
            elif len(values) == 1 and not seen.error:
                self._context.captures[name] = values[0]
                findings.append(held("capture"))
            elif sound:
                count = f"found {len(values)} values" if values else "found nothing"
                findings.append(broken(f"capture `{name}`: ", *where, f" {count}, expected one", key="capture"))
        return [] if self._read else findings

    def _make_private(self, values: list[Any]) -> str | None:
        """Returns why it cannot be, if there is a reason."""
        owner, texts = self._context.identity.name, texts_of(values)
        if owner in (None, ANONYMOUS):
            return "a private value belongs to whoever acts, so its step needs `as: USER`"
        if any(len(text.strip()) < SEARCHED_FROM for text in texts) or (values and not texts):
            return f"a private value under {SEARCHED_FROM} characters would turn up by chance"
        for text in texts:
            self._context.resources.vault.add(f"{PRIVATE}{owner}", text, captured=True)
        return None

    def _leaks(self) -> list[Finding]:
        outcome, step, row, leaks = self._outcome, self._step, self._setting.row, self._setting.leaks
        if not row or not leaks:
            return []
        for name, tripwire in self._context.resources.tripwires.items():
            if ("witnesses", name) in row.uses or not tripwire.watchers:
                outcome.seen.aside(f"what the tripwire `{name}` got", tripwire.take_unscanned()).witnessed = True
        if outcome.visit and self._setting.models:
            self._setting.models.follow(row.id, outcome.visit, outcome.seen)
            outcome.visit.hand_over(outcome.seen)
        reader = reader_of(step, outcome.seen, self._context)
        where = row.id, outcome.label, step.action, str(step.place), encode(outcome.seen.summary)
        return leaks.search(Receipt(*where, list(step.reveals), bool(step.denied and self._read), reader), outcome.seen)
