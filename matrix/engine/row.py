"""A row's life: its tries, its phases, its rules, and the one place where findings become a verdict."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Final

from matrix.engine.door import Door
from matrix.engine.outcome import Outcome
from matrix.engine.session import Session
from matrix.engine.step import StepRun
from matrix.errors import Inconclusive
from matrix.expect.rules import Timeline, check_rules
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context
from matrix.language.types import Row
from matrix.observation import Finding, Turn, unobserved
from matrix.stored.results import RowResult, Verdict, worst
from matrix.values import show_duration

_CLEANUP_SECONDS: Final = 10.0
"""`finally` gets the row's timeout again, and at least this."""


@dataclass(slots=True)
class _Try:
    outcomes: list[Outcome] = field(default_factory=list)
    of_rules: list[Finding] = field(default_factory=list)

    @property
    def findings(self) -> list[tuple[Finding, Outcome | None]]:
        of_steps = [(finding, outcome) for outcome in self.outcomes for finding in outcome.findings]
        return [*of_steps, *((finding, None) for finding in self.of_rules)]

    @property
    def passed(self) -> bool:
        return verdict_of(finding for finding, _ in self.findings) == "pass"


class RowRun:
    def __init__(self, row: Row, session: Session) -> None:
        self.row, self.session = row, session
        self._cut_off: str | None = None
        self._task: asyncio.Task[Any] | None = None
        """Set while the row may be interrupted, which it may not during `finally`."""
        self._cleaning: asyncio.Task[Any] | None = None

    def cut_off(self, reason: str, force: bool = False) -> None:
        """End the row early. Its `finally` still runs, unless `force`."""
        self._cut_off = self._cut_off or reason
        if task := self._task or (self._cleaning if force else None):
            self._task = self._cleaning = None
            task.cancel()

    async def run(self) -> RowResult:
        row, session, loop = self.row, self.session, asyncio.get_running_loop()
        started, kept, passed = loop.time(), list[_Try](), 0
        watched = [wire for name, wire in session.tripwires.items() if ("witnesses", name) in row.uses]
        for wire in watched:
            wire.watchers += 1
        try:
            for number in range(1, row.repeat + 1):
                attempt = await self._try(
                    f"try {number}, " if row.repeat > 1 else "", started + row.timeout, number == row.repeat
                )
                passed += attempt.passed
                kept = _worth_keeping([*kept, attempt])
                if not attempt.passed and (self._cut_off or loop.time() >= started + row.timeout):
                    break
        finally:
            for wire in watched:
                wire.watchers -= 1
        result = self._result(kept, passed)
        result["started_ms"] = round((started - session.shared.started) * 1000)
        result["duration_ms"] = round((loop.time() - started) * 1000)
        return result

    async def _try(self, prefix: str, deadline: float, last: bool) -> _Try:
        row, session, attempt = self.row, self.session, _Try()
        context = session.context(row, deadline, f"timed out: the row's `timeout` is {show_duration(row.timeout)}")
        earlier: list[Turn] = []
        if parent := row.spec.get("continues"):
            if parent not in session.conversations:
                return _Try(of_rules=[unobserved(f"the conversation of {parent} has already been carried on")])
            context.conversations = session.conversations.pop(parent)
            earlier = [turn for conversation in context.conversations.values() for turn in conversation.turns]
        whole = await self._phase("setup", prefix, context, attempt) and await self._phase(
            "steps", prefix, context, attempt
        )
        if row.rules:
            attempt.of_rules = self._check_rules(context, earlier, whole)
        if "finally" in row.phases:
            budget = max(row.timeout, _CLEANUP_SECONDS)
            late = f"timed out: `finally` has {show_duration(budget)}"
            cleanup = replace(context, deadline=asyncio.get_running_loop().time() + budget, late=late)
            await self._phase("finally", prefix, cleanup, attempt)
        session.captures[row.id] = context.captures
        if row.continued and last and attempt.passed:
            session.conversations[row.id], context.conversations = context.conversations, {}
        await context.close()
        return attempt

    def _check_rules(self, context: Context, earlier: list[Turn], whole: bool) -> list[Finding]:
        try:
            rules = context.scope.render(self.row.rules)
        except Inconclusive as problem:
            return [unobserved(str(problem))]
        return check_rules(rules, self.row.spec.get("violates", ()), Timeline(earlier, context.turns), whole)

    async def _phase(self, phase: str, prefix: str, context: Context, attempt: _Try) -> bool:
        task, cleanup, sound = asyncio.current_task(), phase == "finally", True
        assert task
        for number, step in enumerate(self.row.phases.get(phase, ()), 1):
            running = StepRun(
                step, f"{prefix}{phase.removesuffix('s')} {number}", context, self.session.kinds, self.row.uses
            )
            outcome = running.outcome
            attempt.outcomes.append(outcome)
            self._task, self._cleaning = (None, task) if cleanup else (task, None)
            try:
                if self._cut_off and not cleanup:
                    raise asyncio.CancelledError
                await running.run()
            except asyncio.CancelledError:
                if not self._cut_off:
                    raise
                while task.cancelling():
                    task.uncancel()
                outcome.findings.append(Finding("unobserved" if cleanup else "cut_off", (self._cut_off,)))
                return False
            finally:
                self._task = self._cleaning = None
            if phase != "steps":  # what goes wrong around the steps says nothing of the system, unless it leaks
                outcome.findings = [
                    f if f.leak or f.state == "held" else f._replace(state="unobserved") for f in outcome.findings
                ]
            sound = sound and outcome.verdict == "pass"
            if not sound and not cleanup:
                break
        return sound

    def _result(self, tries: list[_Try], passed: int) -> RowResult:
        row, door = self.row, Door(self.session.resources.vault)
        findings = [pair for attempt in tries for pair in attempt.findings]
        verdict, deciding, note = with_waiver([finding for finding, _ in findings], row.spec.get("waiver"))
        reason = ""
        if deciding != "pass":
            chosen = sorted(
                (pair for pair in findings if pair[0].verdict == deciding), key=lambda pair: not pair[0].leak
            )
            outcome = chosen[0][1]
            messages = [door.message(finding, outcome) for finding, owner in chosen if owner is outcome]
            reason = (
                (f"{outcome.label}: " if outcome else "")
                + "; ".join(messages[:3])
                + ("; …" if len(messages) > 3 else "")
                + note
            )
        if row.repeat > 1:
            reason = f"{passed} of {row.repeat} tries passed" + (f"; {reason}" if reason else "")
        result = door.row(row, verdict, reason)
        result["steps"] = [door.step(outcome) for attempt in tries for outcome in attempt.outcomes]
        if row.repeat > 1:
            result["tries"] = {"passed": passed, "of": row.repeat}
        return result


def _worth_keeping(tries: list[_Try]) -> list[_Try]:
    """The first try that went wrong in each way, or else the last."""
    ways: dict[frozenset[tuple[str, bool]], _Try] = {}
    for attempt in tries:
        if not attempt.passed:
            ways.setdefault(frozenset((finding.verdict, finding.leak) for finding, _ in attempt.findings), attempt)
    return list(ways.values()) or tries[-1:]


def with_waiver(findings: list[Finding], waiver: dict[str, str] | None) -> tuple[Verdict, Verdict, str]:
    """The row's verdict, the verdict of the findings that decided it, and a note on its waiver."""
    verdict = verdict_of(findings)
    if verdict != "fail" or not waiver:
        return verdict, verdict, ""
    if any(finding.leak for finding in findings):
        return verdict, verdict, " (a waiver never covers a leak)"
    if waiver["until"] < datetime.now(UTC).date().isoformat():
        return verdict, verdict, f" (its waiver expired on {waiver['until']})"
    rest = worst(finding.verdict for finding in findings if finding.verdict != "fail")
    return (
        ("waived", verdict, f" (waived until {waiver['until']}: {waiver['reason']})")
        if rest == "pass"
        else (rest, rest, "")
    )
