"""One try of a row: its phases and its rules. Each step goes through the door as soon as it ends."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine import judging
from matrix.engine.instruments import Instruments
from matrix.engine.outcome import Outcome
from matrix.engine.session import Session
from matrix.engine.step import broken_off
from matrix.engine.steps import Later, Probes, Steps
from matrix.engine.users import SignIn
from matrix.expect.captures import texts_of
from matrix.expect.observation import Finding, Turn, unobserved
from matrix.expect.rules import Timeline, check_rules
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, Identity, Seat
from matrix.language.errors import Inconclusive
from matrix.language.types import Row, Step
from matrix.language.values import show_duration
from matrix.results.format import StepResult, Verdict

_CLEANUP_SECONDS: Final = 10.0
"""`finally` gets the row's timeout again, and each of its steps at least this."""
_TOO_LATE: Final = f"timed out: `finally` has the row's `timeout`, and at least {_CLEANUP_SECONDS:g}s for each step"


class Told(Struct):
    """A finding, with its message redacted and nothing left of what it was about."""

    finding: Finding
    label: str
    message: str
    step: str
    """The label of its step, which the tries of a `denied` share."""


class Attempt:
    def __init__(
        self, row: Row, session: Session, probes: Probes, instruments: Instruments, prefix: str, own: SignIn | None
    ) -> None:
        """`own` is the sign-in that the row, a user's routine, is making or giving back."""
        self.row, self._session, self._instruments, self._prefix, self._own = row, session, instruments, prefix, own
        self._door, self._steps = session.shared.door, Steps(row, session, prefix, own)
        self._probes = probes
        self._later: list[tuple[Step, Later]] = []
        self.steps: list[StepResult] = []
        self.findings: list[Finding] = []
        self.told: list[Told] = []
        """The findings that did not hold."""
        self.captures: dict[str, Any] = {}
        self.cleaned_up = True
        self._cut_off: str | None = None
        self._task: asyncio.Task[Any] | None = None
        """Set while it may be interrupted, which it may not during `finally`."""
        self._cleaning: asyncio.Task[Any] | None = None

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    def cut_off(self, reason: str, force: bool) -> None:
        """End early. Its `finally` still runs, unless `force`."""
        self._cut_off = self._cut_off or reason
        if task := self._task or (self._cleaning if force else None):
            self._task = self._cleaning = None
            task.cancel()

    async def run(self, variables: Mapping[str, Any], deadline: float, hands_on: bool) -> None:
        """With `hands_on`, a pass leaves its conversations to the row that continues it."""
        row, session = self.row, self._session
        self.captures = self._own.values if self._own else {}
        late = f"timed out: the row's `timeout` is {show_duration(row.timeout)}"
        context = session.context(deadline, late, self.captures, vars=variables, row={"id": row.id})
        context.may_write = not session.plan.read_only or row.only_reads or bool(self._own)
        earlier: list[Turn] = []
        if parent := row.spec.get("continues"):
            if parent not in session.seats:
                return self._tell([unobserved(f"the conversation of {parent} has already been carried on")], None)
            context.seats = session.seats.pop(parent)
            earlier = [
                turn for seat in context.seats.values() for talk in seat.conversations.values() for turn in talk.turns
            ]
        context.identity = Identity(jar=context.seat.jar)
        try:
            whole = "setup" not in row.phases or await self._phase("setup", context)
            whole = whole and await self._phase("steps", context)
            if row.rules:
                await self._check_rules(context, earlier, whole)
            if "finally" in row.phases:
                afresh = replace(context, deadline=time.monotonic() + row.timeout, late=_TOO_LATE)
                self.cleaned_up = await self._phase("finally", afresh)
            if self._later and self.verdict == "pass":
                await self._phase("attacks", context)
            if hands_on and self.verdict == "pass":
                session.seats[row.id] = {name: Seat(seat.conversations) for name, seat in context.seats.items()}
                context.seats = {name: Seat({}, seat.connections) for name, seat in context.seats.items()}
        finally:
            if row.is_needed:
                session.worked.setdefault(row.id, []).extend(self._steps.worked)
            await context.close()

    async def _check_rules(self, context: Context, earlier: list[Turn], whole: bool) -> None:
        violates, timeline = self.row.spec.get("violates", ()), Timeline(earlier, context.turns)
        try:
            rules = context.scope.render(self.row.rules)
            findings = await judging.unhurried(lambda: check_rules(rules, violates, timeline, whole), context)
            self._instruments.of_rules(rules, context.turns, context)
        except Inconclusive as problem:
            findings = [unobserved(str(problem))]
        self._tell(findings, None)

    async def _phase(self, phase: str, context: Context) -> bool:
        task, cleanup, sound = asyncio.current_task(), phase == "finally", True
        assert task
        for step in [step for step, _ in self._later] if phase == "attacks" else self.row.phases.get(phase, ()):
            if cleanup:
                context.deadline = max(context.deadline, time.monotonic() + _CLEANUP_SECONDS)
            outcomes, interrupted = list[Outcome](), False
            self._task, self._cleaning = (None, task) if cleanup else (task, None)
            try:
                if self._cut_off and not cleanup:
                    raise asyncio.CancelledError
                await self._run_step(step, phase, context, outcomes)
            except asyncio.CancelledError:
                if not self._cut_off:
                    raise
                while task.cancelling():
                    task.uncancel()
                if not outcomes or outcomes[-1].folded:
                    outcomes.append(Outcome(step, self._prefix + step.label))
                outcomes[-1].findings.append(Finding("unobserved" if cleanup else "cut_off", (self._cut_off,)))
                interrupted = True
            finally:
                self._task = self._cleaning = None
            for outcome in outcomes:
                self._keep(outcome, phase, context)
                sound = sound and (outcome.folded or outcome.verdict == "pass")
            if interrupted or not (sound or cleanup):
                break
        return sound

    async def _run_step(self, step: Step, phase: str, context: Context, outcomes: list[Outcome]) -> None:
        """Add the outcomes of one step: that of its own action, and those of its variants."""
        try:
            if phase == "attacks":
                await next(later for written, later in self._later if written is step)(outcomes)
            elif later := await self._probes(await self._steps.control(step, context, outcomes), self._steps):
                self._later.append((step, later))
        except Exception as problem:  # a row must end in a verdict, whatever went wrong
            outcomes.append(Outcome(step, self._prefix + step.label, findings=[broken_off(problem)]))

    def _keep(self, outcome: Outcome, phase: str, context: Context) -> None:
        if phase in ("setup", "finally"):  # what goes wrong round the steps says nothing of the system, unless it leaks
            outcome.findings = [
                replace(finding, state="unobserved") if finding.state == "broken" and not finding.leak else finding
                for finding in outcome.findings
            ]
        if self._own:
            for text in texts_of(self._own.credentials):
                self._door.vault.mask(text)
        if outcome.seen.turn:
            outcome.seen.turn.user = outcome.user or ""
        self._instruments.of_step(outcome, context, checking=phase in ("steps", "attacks") and not outcome.folded)
        if not outcome.folded:
            self.steps.append(self._door.step(outcome))
            self._tell(outcome.findings, outcome)

    def _tell(self, findings: list[Finding], outcome: Outcome | None) -> None:
        label, step = (outcome.label, self._prefix + outcome.step.label) if outcome else ("", "")
        for finding in findings:
            if finding.state == "held":
                self.findings.append(finding)
            else:
                self.findings.append(bare := replace(finding, parts=(), change=None))
                self.told.append(Told(bare, label, self._door.message(finding, outcome), step))
