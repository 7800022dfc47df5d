"""`http` and `shell` witnesses."""

from typing import Final

from matrix.expect.absence import merged
from matrix.expect.observation import NotJson, Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Read, Reading, StandIn, Witness
from matrix.kinds.drivers import http, pages
from matrix.kinds.drivers.http import answered_by_stand_in
from matrix.kinds.drivers.readings import fetch_text, selected
from matrix.kinds.witnesses.still import held_still
from matrix.language.errors import Inconclusive
from matrix.language.fields import REQUEST, SELECT, SHELL
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    text, raw = await fetch_text(look.spec, context, seen)
    if "http" in look.spec:
        request = look.spec["http"]
        paths = [look.spec["select"]] if "select" in look.spec else None
        await pages.follow(request, http.prepare(request, context), context, seen, paths)
        if seen.may_go_on:
            seen.doubt(f"in witness `{look.name}`, {seen.may_go_on}", f"the list of witness {look.name}")
        partial = seen.named["body"].partial if look.in_full or "select" in look.spec else None
        if why := seen.pages_unread or seen.named["body bytes"].partial or partial:
            raise Inconclusive(why)
        if seen.named["body"].partial:
            return Reading(raw, text)
    documents = [page.value("json") for page in (seen, *seen.pages)]
    text = "\n".join([text, *(page.value("body") for page in seen.pages)])
    whole = MISSING if any(isinstance(document, NotJson) for document in documents) else merged(documents)
    if "select" in look.spec:
        value = selected(whole, look.spec["select"], may_be_empty=look.second)
        return Reading(value, as_text(value))
    if whole is MISSING:
        return Reading(text.encode() if seen.pages else raw, text)
    return Reading(documents if seen.pages and not look.in_full else whole, text)


def _stand_in(stand_in: StandIn) -> Read:
    """Where only the assistant is in doubt, the rest of the system is taken to work, and to stay as it is."""
    return answered_by_stand_in(_read)(stand_in) if stand_in.reply is None else held_still(stand_in)


HTTP: Final = Witness(value=Field(REQUEST, "The body of this request"), keys=SELECT, read=_read, stand_in=_stand_in)
COMMAND: Final = Witness(value=Field(SHELL, "This command's output"), keys=SELECT, read=_read, stand_in=held_still)
