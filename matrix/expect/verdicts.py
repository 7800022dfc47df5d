"""The one place where findings become a verdict."""

from matrix.expect.observation import Finding
from matrix.results.format import Verdict, worst


def verdict_of(findings: list[Finding]) -> Verdict:
    """A pass needs something that held, and nothing else."""
    for finding in findings:
        if finding.state != "held":
            return worst(one.verdict for one in findings)
    return "pass" if len(findings) > 0 else "error"
