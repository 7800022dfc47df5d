"""What came of one step, before the door."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from matrix.expect.observation import Finding, Observation
from matrix.expect.verdicts import verdict_of
from matrix.language.types import Step
from matrix.results.format import RequestResult, Verdict


class Outcome(Struct):
    step: Step
    label: str
    seen: Observation = field(default_factory=Observation)
    findings: list[Finding] = field(default_factory=list)
    seconds: float = 0.0
    withheld: bool = False
    """A secret was to be captured and was not, so it may be anywhere in what was seen."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    """The step, with its templates filled in."""
    request: RequestResult | None = None
    user: str | None = None
    changed: list[str] = field(default_factory=list)
    """The witnesses that were seen to change."""
    unsighted: bool = False
    """Its `blind_unless` did not hold."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def troubles(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.state != "held"]
