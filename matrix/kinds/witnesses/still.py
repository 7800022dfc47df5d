"""The stand-in of a witness that cannot be read without the real system."""

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Read, Reading, StandIn


def held_still(_: StandIn) -> Read:
    async def read(look: Look, context: Context, seen: Observation) -> Reading:
        return Reading({}, "{}")

    return read
