"""What came of one step, before the door."""

from msgspec import Struct, field

from matrix.expect.observation import Finding, Observation
from matrix.expect.verdicts import verdict_of
from matrix.language.types import Step
from matrix.results.format import RequestResult, Verdict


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

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def troubles(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.state != "held"]
