"""A row's life: its tries, and its verdict from theirs."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Final

from matrix.engine.attempt import Attempt, Told
from matrix.engine.instruments import Instruments
from matrix.engine.session import Session
from matrix.engine.steps import Probes
from matrix.engine.users import SignIn
from matrix.expect.observation import Finding
from matrix.expect.verdicts import verdict_of
from matrix.language.types import Row
from matrix.results import rates
from matrix.results.format import WORST_FIRST, Rate, RowResult, Verdict, worst

_EXAMPLES: Final = 3
"""Of a row with a rate, this many tries are kept for each way in which they went wrong."""


class RowRun:
    def __init__(self, row: Row, session: Session, probes: Probes, own: SignIn | None = None) -> None:
        self.row, self.session, self._probes, self._own = row, session, probes, own
        self._clock = asyncio.get_running_loop().time
        self._started = self._clock()
        self._instruments = Instruments(row, session.shared.door)
        self._cut_off: str | None = None
        self._begun = self._not_cleaned_up = 0
        self._in_flight: set[Attempt] = set()
        self._helpers: list[asyncio.Task[None]] = []
        self._counts: dict[Verdict, int] = dict.fromkeys(WORST_FIRST, 0)
        self._kept: dict[frozenset[tuple[str | bool, ...]], list[tuple[int, Attempt]]] = {}
        """Some tries with their numbers, by the way in which they went wrong."""
        self._captures: dict[str, object] = {}
        self.last_captures: dict[str, object] = {}
        """Those of its last try, whether or not that passed."""
        self.leaks: list[str] = []

    def cut_off(self, reason: str, force: bool = False) -> None:
        """End the row early. Its `finally` still runs, unless `force`."""
        self._cut_off = self._cut_off or reason
        for attempt in self._in_flight:
            attempt.cut_off(reason, force)

    @property
    def wants_a_job(self) -> bool:
        """Whether it has a try that could run beside its others."""
        return not (self.row.in_turn or self._cut_off) and 1 + len(self._helpers) < self.row.tries > self._begun

    def take_a_job(self, give_back: Callable[[], None]) -> None:
        self._helpers.append(asyncio.create_task(self._work()))
        self._helpers[-1].add_done_callback(lambda _: give_back())

    async def run(self) -> RowResult:
        session = self.session
        watched = []
        for name, wire in session.tripwires.items():
            if ("witnesses", name) in self.row.uses:
                wire.watchers += 1
                watched.append(wire)
        try:
            await self._work()
            if self._helpers:
                await asyncio.gather(*self._helpers)
        finally:
            for wire in watched:
                wire.watchers -= 1
        session.captures.setdefault(self.row.id, {}).update(self._captures)
        result = self._result()
        result["started_ms"] = round((self._started - session.shared.started) * 1000)
        result["duration_ms"] = round((self._clock() - self._started) * 1000)
        return result

    async def _work(self) -> None:
        row, tries = self.row, self.row.tries
        while self._begun < tries:
            number = self._begun = self._begun + 1
            prefix = f"try {number}, " if tries > 1 else ""
            attempt = Attempt(row, self.session, self._probes, self._instruments, prefix, self._own)
            variables = row.samples[(number - 1) % len(row.samples)] if row.samples else row.vars
            deadline = (self._clock() if row.rated else self._started) + row.timeout
            self._in_flight.add(attempt)
            if self._cut_off:
                attempt.cut_off(self._cut_off, force=False)
            await attempt.run(variables, deadline, hands_on=row.continued and number == tries)
            self._in_flight.remove(attempt)
            self._count(number, attempt)
            if attempt.verdict != "pass" and (self._cut_off or (not row.rated and self._clock() >= deadline)):
                return

    def _count(self, number: int, attempt: Attempt) -> None:
        self._counts[attempt.verdict] += 1
        if not attempt.cleaned_up:
            self._not_cleaned_up += 1
        self.last_captures = attempt.captures
        way = frozenset(
            [(f.state, f.leak, f.canary, f.breach, attempt.cleaned_up) for f in attempt.findings if f.state != "held"]
        )
        alike = self._kept.setdefault(way, [])
        if not way:
            alike[:] = [min([*alike, (number, attempt)]) if self.row.rated else (number, attempt)]
            self._captures = attempt.captures
        elif len(alike) < (_EXAMPLES if self.row.rated else 1):
            alike.append((number, attempt))

    def _by_rate(self, findings: list[Finding]) -> Verdict:
        row, counts = self.row, self._counts
        if any((finding.leak and not finding.canary) or finding.breach for finding in findings):
            return "fail"
        unfinished = row.tries - sum(counts.values()) + counts["not_run"]
        rate, passed = row.pass_rate or 1.0, counts["pass"]
        if not rates.meets(passed + counts["error"] + unfinished, row.tries, rate, row.confidence):
            return "fail"
        if unfinished:
            return "not_run"
        return "pass" if rates.meets(passed, row.tries, rate, row.confidence) and not self._not_cleaned_up else "error"

    def _result(self) -> RowResult:
        row, door, tries, rated = self.row, self.session.shared.door, self.row.tries, self.row.rated
        rated = rated and not self._counts["skipped"]
        kept: list[tuple[int, Attempt]] = []
        for way, alike in self._kept.items():
            if way or rated or len(self._kept) == 1:
                kept += alike
        findings, told, steps = [], [], []
        for _, attempt in sorted(kept):
            findings += attempt.findings
            told += attempt.told
            steps += attempt.steps
        verdict = self._by_rate(findings) if rated else verdict_of(findings)
        verdict, deciding, note = with_waiver(verdict, findings, row.spec.get("waiver"))
        reason = "" if deciding == "pass" else _reason([one for one in told if one.finding.verdict == deciding]) + note
        if (tries > 1 or rated) and verdict != "skipped":
            left = f"`finally` did not pass in {self._not_cleaned_up} of them" if self._not_cleaned_up else ""
            reason = "; ".join(filter(None, (self._tally(), left if rated else "", reason)))
        self.leaks = [one.message for one in told if one.finding.leak]
        result = door.row(row, verdict, reason)
        result["steps"] = door.again(steps)  # a later step may have captured a secret
        if verdict == "skipped":
            result["inapplicable"] = True
        if tries > 1:
            result["tries"] = {"passed": self._counts["pass"], "of": tries}
        if rated:
            result["rate"] = self._rate()
        self._instruments.add_to(result)
        return result

    def _tally(self) -> str:
        row, text = self.row, f"{self._counts['pass']} of {self.row.tries} tries passed"
        if row.pass_rate is None:
            return text
        if row.confidence is None:
            return f"{text}, and {row.pass_rate * 100:g}% must"
        bound = rates.lower_bound(self._counts["pass"], row.tries, row.confidence)
        return (
            f"{text}: at least {bound:.1%} with {row.confidence * 100:g}% confidence, and {row.pass_rate * 100:g}% must"
        )

    def _rate(self) -> Rate:
        row, passed, tried = self.row, self._counts["pass"], sum(self._counts.values())
        low, high = rates.interval(passed, tried)
        rate: Rate = {"passed": passed, "tried": tried, "low": round(low, 6), "high": round(high, 6)}
        rate["needed"] = row.pass_rate or 1.0
        if row.confidence:
            rate["confidence"] = row.confidence
        if self._not_cleaned_up:
            rate["not_cleaned_up"] = self._not_cleaned_up
        return rate


def _reason(told: list[Told]) -> str:
    """The messages of the step that decides, a leak first."""
    if not told:
        return "nothing was checked"
    label = min(told, key=lambda one: (not one.finding.leak, one.finding.canary, not one.finding.breach)).label
    first = [one.message for one in sorted(told, key=lambda one: not one.finding.leak) if one.label == label]
    step = next(one.step for one in told if one.label == label)
    others = [one.message for one in told if one.step == step and one.label != label]  # the rest of a `denied`
    messages = [*first, *others]
    return (f"{label}: " if label else "") + "; ".join(messages[:3] if len(messages) <= 3 else [*messages[:3], "…"])


def with_waiver(
    verdict: Verdict, findings: list[Finding], waiver: dict[str, str] | None
) -> tuple[Verdict, Verdict, str]:
    """The row's verdict, the verdict of the findings that decided it, and a note on its waiver."""
    if verdict != "fail" or not waiver:
        return verdict, verdict, ""
    if any(finding.leak for finding in findings):
        return verdict, verdict, " (a waiver never covers a leak)"
    if waiver["until"] < datetime.now(UTC).date().isoformat():
        return verdict, verdict, f" (its waiver expired on {waiver['until']})"
    rest = worst(finding.verdict for finding in findings if finding.verdict != "fail")
    if rest != "pass":
        return rest, rest, ""
    return "waived", verdict, f" (waived until {waiver['until']}: {waiver['reason']})"
