"""Weaknesses that can be seen without running anything."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from matrix.errors import Inconclusive, Problem
from matrix.language.templates import Scope
from matrix.language.types import Plan, Row, Step

_NEGATIVE = {"not_contains", "not_matches", "not_equals", "not_in", "ignore_case"}


def warnings(plan: Plan) -> list[Problem]:
    found = {Problem(at, f"{row.base} {text}") for row in plan.rows.values() for at, text in _of_row(row)}
    return sorted(found)


def _known(value: Any, row: Row) -> Any:
    try:
        return Scope({"vars": row.vars}).render(value)
    except Inconclusive:
        return None


def _expects_refusal(step: Step, row: Row) -> bool:
    status = _known(step.expect.get("status"), row) or {}
    codes = status.get("is", status.get("equals", status.get("in", status.get("ge", status.get("gt")))))
    codes = codes if isinstance(codes, list) else [codes]
    return bool(status.keys() & _NEGATIVE) or all(isinstance(code, int) and code >= 399 for code in codes)


def _writes(step: Step, row: Row) -> bool:
    request = step.spec["http"]
    implied = "GET" if request.keys().isdisjoint(("json", "form", "body", "files")) else "POST"
    return (_known(request.get("method"), row) or implied).upper() not in ("GET", "HEAD", "OPTIONS")


def _only_negative(step: Step) -> bool:
    tools = step.expect.get("tools", {})
    return (
        step.expect.get("reply", {}).keys() <= _NEGATIVE
        and tools.keys() <= {"none", "not_called", "only"}
        and step.expect.keys() <= {"reply", "tools", "unchanged", "time"}
        and "capture" not in step.spec
    )


def _of_row(row: Row) -> Iterator[tuple[Any, str]]:
    waiver = row.spec.get("waiver")
    if waiver and waiver["until"] < datetime.now(UTC).date().isoformat():
        yield waiver.place, f"has a waiver that expired on {waiver['until']}"
    if "todo" in row.spec:
        return
    steps = row.phases.get("steps", [])
    refusals = [step for step in steps if step.action == "http" and _expects_refusal(step, row)]
    for step in refusals:
        if step.expect["status"].keys() & {*_NEGATIVE, "ge", "gt"} and not step.expect["status"].keys() & {"lt", "le"}:
            yield step.spec.place, "accepts a 404 or a 500 as a refusal; name the statuses, as in `status: [401, 403]`"
    if row.level != "security":
        return
    watched = any(step.action == "read" for step in steps)
    for step in refusals:
        if _writes(step, row) and not step.compared and not watched:
            yield step.spec.place, "expects a write to be refused but has no witness; add `unchanged: [WITNESS]`"
    doubtful = len(refusals) + sum(step.action == "say" and _only_negative(step) for step in steps)
    if doubtful == len(steps) and not row.needs and "setup" not in row.phases and not row.rules:
        yield row.place, "only expects refusals; add a control step that shows the allowed request works"
