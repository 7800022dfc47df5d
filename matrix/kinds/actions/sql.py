"""The `sql` action."""

from collections.abc import Mapping
from typing import Any, Final, TypedDict

from matrix.expect import checks
from matrix.expect.checks import Check
from matrix.expect.observation import Channel, Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers import sql
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.fields import QUERY_FIELDS
from matrix.language.shapes import Field, Obj
from matrix.language.values import to_json


class SqlStep(TypedDict):
    sql: Mapping[str, Any]


async def _observe(step: SqlStep, context: Context, seen: Observation) -> None:
    request = step["sql"]
    seen.summary = f"{request['database']}: {' '.join(request['query'].split())}"
    if "params" in request:
        seen.summary += f" with {to_json(request['params'])}"
    if request.get("writes") and (plan := context.resources.plan).read_only:  # a row is skipped, but not a sign-in
        raise Inconclusive(f"the statement writes, and the profile {plan.profile} is read-only")
    rows = await sql.rows(request, context)
    sql.note_rows(request, bool(rows), seen)
    seen.add(Channel("the rows", to_json(rows), partial=None, heading="rows", witnessed=True), "text")
    seen.add(Channel("the rows", rows, partial=None, searched=False), "json")


_WRITES: Final = Field(s.FIXED_FLAG, "It may change data, and so its row `writes`")
ACTION: Final = Action(
    value=Field(Obj("sql", {**QUERY_FIELDS, "writes": _WRITES}), "Run one SQL statement"),
    observe=_observe,
    checks={"json": checks.JSON, "answered": Check(None, "json", lambda rows, _: ())},
    default=lambda expect: {"answered": True},
    declares_writes=lambda step: bool((step.spec["sql"] or {}).get("writes")),
)
