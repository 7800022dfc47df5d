"""`http` and `shell` witnesses."""

from typing import Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Read, Reading, StandIn, Witness
from matrix.kinds.drivers.http import answered_by_stand_in
from matrix.kinds.drivers.readings import fetch_text, selected
from matrix.kinds.witnesses.still import held_still
from matrix.language.errors import Inconclusive
from matrix.language.fields import REQUEST, SELECT, SHELL
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text, parse_json


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    text, raw = await fetch_text(look.spec, context, seen)
    if "body" in seen.named and (undecoded := seen.named["body"].partial):
        if look.in_full or "select" in look.spec:
            raise Inconclusive(undecoded)
        return Reading(raw, text)
    if "select" in look.spec:
        value = selected(text, look.spec["select"], may_be_empty=look.second)
        return Reading(value, as_text(value))
    return Reading(raw if (document := parse_json(text)) is MISSING else document, text)


def _stand_in(stand_in: StandIn) -> Read:
    """Where only the assistant is in doubt, the rest of the system is taken to work, and to stay as it is."""
    return answered_by_stand_in(_read)(stand_in) if stand_in.reply is None else held_still(stand_in)


HTTP: Final = Witness(value=Field(REQUEST, "The body of this request"), keys=SELECT, read=_read, stand_in=_stand_in)
COMMAND: Final = Witness(value=Field(SHELL, "This command's output"), keys=SELECT, read=_read, stand_in=held_still)
