"""One step: read the witnesses, act, judge, capture, and look for leaks."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, Final, TypeVar

from matrix.drivers.context import Context
from matrix.engine import witnesses
from matrix.errors import Inconclusive
from matrix.expect.steps import check_step, find_capture
from matrix.language.types import Key, Step
from matrix.observation import Finding, Observation, error, failure
from matrix.process import Output
from matrix.stored.results import Verdict, worst
from matrix.values import as_text, show_duration

_ACTIONS: Final = {
    "shell": "matrix.drivers.shell",
    "http": "matrix.drivers.http",
    "mcp": "matrix.drivers.mcp",
    "say": "matrix.assistants.say",
    "read": "matrix.engine.witnesses",
}
_WITNESS_GRACE: Final = 5.0
"""After a time-out the witnesses are still read: a request that hung may have written."""
T = TypeVar("T")


@cache
def runner(action: str) -> Any:
    return import_module(_ACTIONS[action])


@dataclass(slots=True)
class Outcome:
    step: Step
    label: str
    seen: Observation = field(default_factory=Observation)
    findings: list[Finding] = field(default_factory=list)
    seconds: float = 0.0
    withheld: bool = False
    """A secret was to be captured and was not, so it may be anywhere in what was seen."""

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for finding in self.findings)


async def until(deadline: float, message: str, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout_at(deadline):
            return await work
    except TimeoutError:
        raise Inconclusive(message) from None


class StepRun:
    def __init__(self, step: Step, label: str, context: Context, uses: frozenset[Key] | None) -> None:
        """`uses` are the definitions of the step's row. A service's `ready` step has no row, and is no leak test."""
        self.outcome, self.context, self.uses = Outcome(step, label), context, uses
        self.spec: Mapping[str, Any] = step.spec
        self.clock = asyncio.get_running_loop().time
        self._issued: set[str] = set()

    async def run(self, patience: float | None = None) -> Outcome:
        """Never raises, except to pass on a cancellation; `outcome` then holds what was seen by then."""
        outcome, context, started = self.outcome, self.context, self.clock()
        try:
            if outcome.step.templated:
                self.spec = context.scope.render(self.spec)
            await self._run(patience or self.spec.get("within"))
        except Inconclusive as problem:
            outcome.findings += [error(str(problem)), *self._leaks()]
        except asyncio.CancelledError:
            self._capture(sound=False)
            outcome.findings = [finding for finding in outcome.findings if finding.leak] + self._leaks()
            raise
        except Exception as problem:  # a row must end in a verdict, whatever went wrong
            outcome.findings += [
                error(f"matrix could not finish this step: {type(problem).__name__}: {problem}"),
                *self._leaks(),
            ]
        finally:
            outcome.seconds = self.clock() - started
        return outcome

    async def _run(self, within: float | None) -> None:
        outcome, context, waits = self.outcome, self.context, not self.context.resources.stand_in
        if self.clock() >= context.deadline:
            raise Inconclusive(context.late)
        if "delay" in self.spec and waits:
            await until(context.deadline, context.late, asyncio.sleep(self.spec["delay"]))
        before = {}
        if "expect" in self.spec:
            for name in (*self.spec["expect"].get("unchanged", ()), *self.spec["expect"].get("changed", ())):
                before[name] = await until(context.deadline, context.late, witnesses.read(name, context, outcome.seen))
        if within is None or not waits:
            return await self._attempt(before, context.deadline, context.late)
        await self._poll(before, within)

    async def _poll(self, before: Mapping[str, witnesses.Reading], within: float) -> None:
        outcome, context = self.outcome, self.context
        end, pause, answered = min(self.clock() + within, context.deadline), 0.02, None
        late = "there was no answer"
        while True:
            await self._attempt(before, end, late)
            # Trying again cannot undo a leak, or a change to a witness.
            if not outcome.findings or any(finding.leak or finding.change for finding in outcome.findings):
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
        first, *others = outcome.findings
        outcome.findings = [first._replace(parts=(f"after {show_duration(within)}, ", *first.parts)), *others]

    async def _attempt(self, before: Mapping[str, witnesses.Reading], deadline: float, late: str) -> None:
        outcome, context, seen = self.outcome, self.context, self.outcome.seen
        action, expect, observe = outcome.step.action, self.spec.get("expect", {}), runner(outcome.step.action).observe
        outcome.findings, started = [], self.clock()
        try:
            await until(deadline, late, observe(self.spec, context, seen))
        except Inconclusive as problem:
            seen.error = str(problem)
        seen.seconds = seen.seconds or self.clock() - started
        findings = outcome.findings = check_step(action, expect, seen)
        findings += self._capture(sound=not findings)
        if before:
            limit = max(context.deadline, self.clock() + _WITNESS_GRACE) if seen.error else context.deadline
            findings += await until(limit, context.late, witnesses.compare(expect, before, context, seen, not findings))
        findings[:0] = self._leaks()
        if seen.turn and "judge" in expect and not findings:
            from matrix.assistants import judge

            turns = context.conversations[seen.turn.assistant].turns
            verdict = await until(context.deadline, context.late, judge.check(expect["judge"], turns, context))
            findings += [finding._replace(key="judge") for finding in verdict]
        if seen.turn and findings and (conversation := context.conversations.get(seen.turn.assistant)):
            seen.screenshot = await conversation.screenshot(context)

    def _capture(self, sound: bool) -> list[Finding]:
        """A secret is taken even from a step that did not pass, so that its evidence is redacted."""
        outcome, findings = self.outcome, []
        outcome.withheld = False
        for name, how in self.spec.get("capture", {}).items():
            readable = outcome.seen.text_key in outcome.seen.values
            found, where = find_capture(how, outcome.seen) if readable else ([], ())
            if how.get("secret"):
                for value in (text for one in found for text in _texts(one)):
                    self.context.resources.vault.add(name, value, captured=True)
                    self._issued.add(value.strip())
                refused = outcome.seen.values.get("status", 0) >= 400
                outcome.withheld |= not found and not refused
            if len(found) == 1 and not outcome.seen.error:
                self.context.captures[name] = found[0]
            elif sound:
                count = f"found {len(found)} values" if found else "found nothing"
                findings.append(
                    failure(f"capture `{name}`: ", *where, f" {count}, expected one")._replace(key="capture")
                )
        return findings

    def _leaks(self) -> list[Finding]:
        resources, seen = self.context.resources, self.outcome.seen
        if self.uses is None:
            return []
        for name, tripwire in resources.shared["tripwires"].items():
            if ("witnesses", name) in self.uses or not tripwire.watchers:
                seen.received.append((f"what the tripwire `{name}` got", tripwire.take_unscanned()))
        vault = resources.vault
        found: dict[str, str] = {}
        for where, blob in seen.received if vault.names else ():
            for value in blob.found | vault.find(blob.data) if isinstance(blob, Output) else vault.find(blob):
                found.setdefault(value, where)
        seen.received = []
        allowed = (self._issued | {*seen.values.get("issued", ())}) - vault.declared
        return [
            Finding("fail", (f"the secret `{vault.names[value][0]}` leaked in {where}",), leak=True)
            for value, where in found.items()
            if value not in allowed and not any(name in self.spec.get("reveals", ()) for name in vault.names[value])
        ]


def _texts(value: Any) -> list[str]:
    """A captured secret that is an object or a list is made of several."""
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [] if value is None or isinstance(value, bool) else [as_text(value)]
