"""Weaknesses that can be seen without running anything."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from matrix.language.errors import Problem
from matrix.language.reader import Map
from matrix.language.types import Plan, Row
from matrix.plan import packs
from matrix.plan.actions import ACTIONS
from matrix.plan.rows import may_write


def warnings(plan: Plan) -> list[Problem]:
    found = {Problem(at, f"{row.base} {text}") for row in plan.rows.values() for at, text in _of_row(row, plan)}
    return sorted(found)


def _entries(expected: Any) -> Iterator[tuple[Any, Any]]:
    """Each key and its value, at any depth but inside a schema."""
    if isinstance(expected, dict):
        yield from expected.items()
        expected = [item for key, item in expected.items() if key != "schema"]
    if isinstance(expected, list | tuple):
        for item in expected:
            yield from _entries(item)


def _unknown_keywords(expected: Any) -> Iterator[Problem]:
    for key, schema in _entries(expected):
        if key == "schema" and isinstance(schema, Map):  # any other mapping there has been compiled to a dict
            from matrix.language import schemas

            for holder, keyword, _ in schemas.strangers(schema):
                place = holder.places[keyword] if isinstance(holder, Map) else schema.place
                yield Problem(place, f"has a schema with the unknown keyword `{keyword}`, which checks nothing")


def _slips(expected: Any) -> Iterator[str]:
    """Where YAML has probably read other text than was meant, in a way that lets a negative hold."""
    for key, operand in _entries(expected):
        if key == "not_matches" and "\b" in str(operand):
            yield "has `\\b` between double quotes, where it is a backspace; use single quotes"
        elif key in ("not_matches", "not_contains", "not_equals") and str(operand).endswith("\n"):
            yield f"has a `{key}` that ends in a line break; if that is not meant, write `|-` or `>-`"


def _of_row(row: Row, plan: Plan) -> Iterator[Problem]:
    waiver = row.spec.get("waiver")
    if waiver and waiver["until"] < datetime.now(UTC).date().isoformat():
        yield Problem(waiver.place, f"has a waiver that expired on {waiver['until']}")
    if "todo" in row.spec or row.pack in packs.built_in():
        return
    yield from _unknown_keywords([row.rules, *(step.expect for step in row.steps)])
    yield from (Problem(step.spec.place, slip) for step in row.steps for slip in _slips(step.expect))
    steps = [(step, ACTIONS[step.action]) for step in row.phases.get("steps", [])]
    for step, action in steps:
        yield from action.warnings(step, row, plan)
        if step.denied and may_write(step, row) and not step.compared:
            yield Problem(step.spec.place, "denies a write but has no witness; add `expect: {changed: [WITNESS]}`")
    if row.level != "security":
        return
    refusals = [(step, action) for step, action in steps if action.only_denies(step, row)]
    excused = "no_control" in row.spec or any(step.no_control for step, _ in steps)
    watched = any(action.reads_witness for _, action in steps)
    for step, _ in refusals:
        if may_write(step, row) and not step.compared and not watched:
            yield Problem(
                step.spec.place, "expects a write to be refused but has no witness; add `unchanged: [WITNESS]`"
            )
    if len(refusals) == len(steps) and not row.needs and "setup" not in row.phases and not (row.rules or excused):
        yield Problem(row.place, "only expects refusals; add a control step that shows the allowed request works")
