"""A pack's `not`: expectations that must not all hold."""

from collections.abc import Mapping
from typing import Any, Final

from msgspec.structs import replace

from matrix.expect.observation import Finding, Shown, broken, held

_KEY: Final = "not"


def negated(findings: list[Finding]) -> list[Finding]:
    """Mark findings as standing under `not`, to be turned round together."""
    return [replace(finding, key=_KEY) for finding in findings]


def turn_round(findings: list[Finding], expect: Mapping[str, Any], name: str | None) -> list[Finding]:
    """`name` is the step's, which says in words what should be so."""
    inner = [finding for finding in findings if finding.key == _KEY]
    outer = [finding for finding in findings if finding.key != _KEY]
    if any(finding.state == "broken" for finding in inner):
        return [*outer, held(_KEY)]
    if unseen := [finding for finding in inner if finding.state != "held"]:
        return [*outer, unseen[0]]
    if name:
        return [*outer, broken(f"it is not so that {name}", key=_KEY)]
    written = {key: dict(value) if key in ("headers", "json") else value for key, value in expect.items()}
    return [*outer, broken("this must not be so, and it is: ", Shown(written), key=_KEY)]
