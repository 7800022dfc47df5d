"""The `service` witness."""

from typing import Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Reading, Witness
from matrix.kinds.witnesses.still import held_still
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field, Name


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    name, resources = look.spec["service"], context.resources
    if not (service := resources.services.get(name)):
        raise Inconclusive(f"the service {name} was not started under the profile {resources.plan.profile}")
    service.process.drain()
    seen.aside("the service's output", service.output)
    text = service.output.text()
    return Reading(text.encode(), text)


WITNESS: Final = Witness(
    value=Field(Name("services"), "What this service has printed"), read=_read, stand_in=held_still
)
