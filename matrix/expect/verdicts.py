"""The one place where findings become a verdict."""

from collections.abc import Iterable

from matrix.observation import Finding
from matrix.stored.results import Verdict, worst


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """A pass needs something that held, and nothing else."""
    verdicts = {finding.verdict for finding in findings}
    return worst(verdicts) if verdicts else "error"
