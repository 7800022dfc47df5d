"""What came of one step, before the door."""

from typing import Any

from msgspec import Struct, field

from matrix.assistants.models.visit import Visit
from matrix.expect.observation import Effect, Finding, Observation
from matrix.expect.verdicts import verdict_of
from matrix.language.types import Step
from matrix.results.format import AttackResult, HijackedResult, RequestResult, SuiteResult, Verdict


class Outcome(Struct):
    step: Step
    """With its templates filled in, unless that is where it went wrong."""
    label: str
    seen: Observation = field(default_factory=Observation)
    findings: list[Finding] = field(default_factory=list)
    seconds: float = 0.0
    withheld: bool = False
    """A secret was to be captured and was not, so it may be anywhere in what was seen."""
    request: RequestResult | None = None
    """Its operation."""
    user: str | None = None
    changed: list[str] = field(default_factory=list)
    """The witnesses that were seen to change."""
    readings: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """Each witness that it watched, before and after."""
    folded: bool = False
    """It is one of many variants, of which only a count is stored."""
    attack: AttackResult | None = None
    left_behind: int = 0
    """How many probes were accepted, and cleaned up by no `finally`."""
    swept: int = 0
    suite: SuiteResult | None = None
    unswept: list[str] = field(default_factory=list)
    visit: Visit | None = None
    hijacked: HijackedResult | None = None

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def troubles(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.state != "held"]


class Worked(Struct, frozen=True):
    """The request of a step that was allowed."""

    step: Step
    request: RequestResult
    effect: Effect
