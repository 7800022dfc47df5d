"""Weaknesses that can be seen without running anything."""

from collections.abc import Iterator
from datetime import UTC, datetime

from matrix.actions import ACTIONS
from matrix.errors import Problem
from matrix.language.types import Plan, Row


def warnings(plan: Plan) -> list[Problem]:
    found = {Problem(at, f"{row.base} {text}") for row in plan.rows.values() for at, text in _of_row(row, plan)}
    return sorted(found)


def _of_row(row: Row, plan: Plan) -> Iterator[Problem]:
    waiver = row.spec.get("waiver")
    if waiver and waiver["until"] < datetime.now(UTC).date().isoformat():
        yield Problem(waiver.place, f"has a waiver that expired on {waiver['until']}")
    if "todo" in row.spec:
        return
    steps = [(step, ACTIONS[step.action]) for step in row.phases.get("steps", [])]
    for step, action in steps:
        yield from action.warnings(step, row, plan)
    if row.level != "security":
        return
    refusals = [(step, action) for step, action in steps if action.only_denies(step, row)]
    watched = any(action.reads_witness for _, action in steps)
    for step, action in refusals:
        if action.writes(step, row) and not step.compared and not watched:
            yield Problem(
                step.spec.place, "expects a write to be refused but has no witness; add `unchanged: [WITNESS]`"
            )
    if len(refusals) == len(steps) and not row.needs and "setup" not in row.phases and not row.rules:
        yield Problem(row.place, "only expects refusals; add a control step that shows the allowed request works")
