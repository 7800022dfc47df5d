"""The `sql` witness."""

from typing import Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Reading, Witness
from matrix.kinds.drivers import sql
from matrix.kinds.witnesses.still import held_still
from matrix.language.fields import QUERY_FIELDS
from matrix.language.shapes import Field, Obj
from matrix.language.values import to_json


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    rows = await sql.rows(look.spec["sql"], context, marks_bytes=not look.in_full)
    sql.note_rows(look.spec["sql"], bool(rows), seen)
    if not look.in_full:  # a database may give the same rows in another order
        rows.sort(key=to_json)
    text = to_json(rows)
    seen.aside("the rows", text)
    return Reading(rows, text)


WITNESS: Final = Witness(
    value=Field(Obj("query", QUERY_FIELDS), "The rows of this query, in any order"), read=_read, stand_in=held_still
)
