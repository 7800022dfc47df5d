"""One step: read the witnesses, act, judge, capture, and look for leaks."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine import judging, requests
from matrix.engine.kinds import Kinds
from matrix.engine.leaks import find_leaks
from matrix.engine.outcome import Outcome
from matrix.engine.stalls import Stalls
from matrix.engine.witnesses import Watch, compares_witnesses
from matrix.expect import checks
from matrix.expect.captures import find_capture, texts_of
from matrix.expect.negation import negated, turn_round
from matrix.expect.observation import Finding, Observation, Wording, broken, held, unobserved
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, until
from matrix.language import queries
from matrix.language.errors import Inconclusive
from matrix.language.templates import Ref
from matrix.language.types import Key, Step
from matrix.language.values import show_duration

_TIMED: Final = frozenset(("time", "first_token"))
_NOTHING: Final = nullcontext(())
_WITNESS_GRACE: Final = 5.0
"""After a time-out the witnesses are still read: a request that hung may have written."""
_WHEN_STOPPED: Final = 0.5
"""How long a step that was stopped may still search for the secrets that it was to capture."""


def _sound(findings: list[Finding]) -> bool:
    return not findings or verdict_of(findings) == "pass"


class Setting(Struct):
    """What a step knows of its row."""

    kinds: Kinds
    uses: frozenset[Key] | None = None
    """The definitions that it reaches. A service's `ready` step has no row, and is no leak test."""
    cast: Callable[[str | None, Context], Awaitable[Context]] | None = None
    """Gives the context of the step's user, if it has one."""
    watching: Callable[[], AbstractContextManager[Collection[str]]] = lambda: _NOTHING
    """For as long as the step watches `overlap` witnesses. Gives the rows that do so beside it."""


class StepRun:
    def __init__(self, step: Step, label: str, context: Context, setting: Setting) -> None:
        self.outcome, self.context, self.setting = Outcome(step, label), replace(context, prepared=[]), setting
        self.watcher = self.context
        """The context in which witnesses are read."""
        self.action = setting.kinds.actions[step.action]
        self.spec: Mapping[str, Any] = step.spec
        self.address: tuple[str, str] | None = None
        self.clock = asyncio.get_running_loop().time
        self._issued: set[str] = set()
        self._found: dict[str, tuple[list[Any], Wording]] = {}
        self._filled = False

    @property
    def outcomes(self) -> list[Outcome]:
        return [self.outcome]

    async def run(self, patience: float | None = None) -> Outcome:
        """Never raises, except to pass on a cancellation; `outcome` then holds what was seen by then."""
        outcome, context, started = self.outcome, self.context, self.clock()
        try:
            await self.prepare()
            outcome.spec, self._filled = self.spec, True
            if self.clock() >= context.deadline:
                raise Inconclusive(context.late)
            if "delay" in self.spec:
                await until(context.deadline, context.late, asyncio.sleep(self.spec["delay"]))
            await self.perform(patience or self.spec.get("within"))
        except Inconclusive as problem:
            self._break_off(str(problem))
        except asyncio.CancelledError:
            if self._filled:
                with suppress(queries.TooSlow), queries.Budget(_WHEN_STOPPED):
                    self._found = self._find_captures()
                    self.capture(sound=False)
            outcome.findings = self._leaks()
            raise
        except Exception as problem:  # a row must end in a verdict, whatever went wrong
            self._break_off(f"matrix could not finish this step: {type(problem).__name__}: {problem}")
        finally:
            outcome.seconds = self.clock() - started
        return outcome

    def _break_off(self, why: str) -> None:
        others = [finding for finding in self.outcome.findings if not finding.leak]
        self.outcome.findings = [*self._leaks(), *others, unobserved(why)]

    async def prepare(self) -> None:
        """Find out who acts, and fill the templates in."""
        step, context = self.outcome.step, self.context
        if cast := self.setting.cast:
            self.outcome.user = context.scope.render(step.spec.get("as"))
            context = self.context = self.watcher = await cast(self.outcome.user, context)
        for name in step.pins:
            context.captures.pop(name, None)
            context.captures[name] = context.scope.get(Ref("vars", (name,)))
        if step.templated:
            self.spec = context.scope.render(step.spec)
            self.address = requests.outline(step.spec[step.action], context.scope) if self.action.deniable else None

    def perform(self, within: float | None) -> Awaitable[None]:
        return self._watched(within) if compares_witnesses(self.spec.get("expect", {})) else self._act(None, within)

    async def _watched(self, within: float | None) -> None:
        expect, context = self.spec["expect"], self.context
        with self.setting.watching() as others:
            watch = Watch(expect, self.setting.kinds, self.watcher, others)
            await until(context.deadline, context.late, watch.begin(self.outcome.seen))
            await self._act(watch, within)

    def _act(self, watch: Watch | None, within: float | None) -> Awaitable[None]:
        context = self.context
        return self._attempt(watch, context.deadline, context.late) if within is None else self._poll(watch, within)

    async def _poll(self, watch: Watch | None, within: float) -> None:
        outcome, context = self.outcome, self.context
        end, pause, answered = min(self.clock() + within, context.deadline), 0.02, None
        late = "there was no answer"
        while True:
            await self._attempt(watch, end, late)
            if not outcome.troubles or any(finding.lasting for finding in outcome.findings):
                return
            if outcome.verdict == "fail":
                answered = outcome.seen, outcome.findings, outcome.withheld
            late = outcome.seen.error or late  # more telling than "timed out", should the last try be cut short
            await asyncio.sleep(min(pause, end - self.clock()))
            pause = min(pause * 1.3, max(0.05, min(within / 100, 2)))
            if self.clock() >= end:
                break
            outcome.seen = Observation()
        if end == context.deadline:
            outcome.findings = []
            raise Inconclusive(context.late)
        if answered:
            outcome.seen, outcome.findings, outcome.withheld = answered
        first, *others = outcome.troubles
        outcome.findings = [replace(first, parts=(f"after {show_duration(within)}, ", *first.parts)), *others]

    async def _attempt(self, watch: Watch | None, deadline: float, late: str) -> None:
        outcome, context, seen, action = self.outcome, self.context, self.outcome.seen, self.action
        outcome.findings, started, expect = [], self.clock(), self.spec.get("expect", {})
        stalls = Stalls() if not _TIMED.isdisjoint(expect) else None
        try:
            with stalls.counted() if stalls else _NOTHING:
                await until(deadline, late, action.observe(self.spec, context, seen))
        except Inconclusive as problem:
            seen.error = str(problem)
        seen.seconds = seen.seconds or self.clock() - started - seen.waited
        if action.deniable:
            outcome.request = requests.describe(self.spec, outcome.step.action, self.address, context, seen)
        findings = outcome.findings = await self.judge()
        if stalls:
            findings[:] = [self._unless_our_delay(finding, stalls.seconds) for finding in findings]
        if "capture" in self.spec:
            self._found = await judging.unhurried(self._find_captures, context)
            findings += self.capture(sound=_sound(findings))
        if watch:
            limit = max(context.deadline, self.clock() + _WITNESS_GRACE) if seen.error else context.deadline
            findings += await until(limit, context.late, watch.compare(seen, _sound(findings)))
            outcome.changed = watch.changed
        if inverse := expect.get("not"):
            findings += negated(await judging.judge(action.checks, inverse, seen, context))
            findings[:] = turn_round(findings, inverse, self.spec.get("name"))
        findings[:0] = self._leaks()
        if action.afterwards:
            findings += await action.afterwards(self.spec, context, seen, _sound(findings))
        if not findings:
            findings.append(unobserved("nothing was checked"))
        if "blind_unless" in self.spec:
            sighted = await judging.judge(action.checks, self.spec["blind_unless"], seen, context)
            outcome.unsighted = not _sound(sighted)

    def judge(self) -> Awaitable[list[Finding]]:
        seen, expect = self.outcome.seen, self.spec.get("expect", {})
        wanted = {**self.action.default(expect), **expect}
        if "time" not in expect:
            return judging.judge(self.action.checks, wanted, seen, self.context)
        if not seen.error:
            seen.whole("time", seen.seconds).searched = False
        return judging.judge({**self.action.checks, "time": checks.TIME}, wanted, seen, self.context)

    def _unless_our_delay(self, finding: Finding, stalled: float) -> Finding:
        """A time limit that only our own work may have broken is not held against the target."""
        if finding.state != "broken" or finding.key not in _TIMED:
            return finding
        without = max(0.0, self.outcome.seen.value(finding.key) - stalled)
        if any(checks.TIME.compare(without, self.spec["expect"][finding.key])):
            return finding
        why = f", but matrix itself was busy for {show_duration(stalled)} of that; give it fewer `jobs`"
        return unobserved(*finding.parts, why, key=finding.key)

    def _find_captures(self) -> dict[str, tuple[list[Any], Wording]]:
        wanted = self.spec.get("capture", {})
        return {name: find_capture(how, self.outcome.seen, self.action.text) for name, how in wanted.items()}

    def capture(self, sound: bool) -> list[Finding]:
        """A secret is taken even from a step that did not pass, so that its evidence is redacted."""
        outcome, seen, findings = self.outcome, self.outcome.seen, []
        outcome.withheld = False
        for name, how in self.spec.get("capture", {}).items():
            found, where = self._found[name]
            if how.get("secret"):
                for value in texts_of(found):
                    self.context.resources.vault.add(name, value, captured=True)
                    self._issued.add(value.strip())
                refused = "status" in seen.named and seen.value("status") >= 400
                outcome.withheld |= not found and not refused
            if len(found) == 1 and not seen.error:
                self.context.captures[name] = found[0]
                findings.append(held("capture"))
            elif sound:
                count = f"found {len(found)} values" if found else "found nothing"
                findings.append(broken(f"capture `{name}`: ", *where, f" {count}, expected one", key="capture"))
        return findings

    def _leaks(self) -> list[Finding]:
        resources, seen = self.context.resources, self.outcome.seen
        if self.setting.uses is None:
            return []
        for name, tripwire in resources.tripwires.items():
            if ("witnesses", name) in self.setting.uses or not tripwire.watchers:
                seen.aside(f"what the tripwire `{name}` got", tripwire.take_unscanned())
        seen.issued |= self._issued
        return find_leaks(seen, resources.vault, self.spec.get("reveals", ()))
