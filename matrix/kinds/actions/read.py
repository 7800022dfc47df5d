"""The `read` action."""

from typing import Final, TypedDict

from matrix.expect import checks
from matrix.expect.observation import Channel, Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language.fields import at_least_one
from matrix.language.shapes import Field, Name
from matrix.language.values import MISSING


class ReadStep(TypedDict):
    read: str


async def _observe(step: ReadStep, context: Context, seen: Observation) -> None:
    seen.summary = step["read"]
    value, text = await context.resources.kinds.read_witness(step["read"], context, seen)
    # The witness has added what it received, and knows which of that is meant to hold credentials.
    seen.add(Channel("the text", text, partial=None, heading="text", searched=False), "text")
    if isinstance(value, bytes) or value is MISSING:
        seen.parse("text")
    else:
        seen.add(Channel("the text", value, partial=None, searched=False), "json")


ACTION: Final = Action(
    value=Field(Name("witnesses"), "Read a witness"),
    observe=_observe,
    checks={"text": checks.of_text("text", "The text"), "json": checks.JSON},
    rules=(at_least_one("a `read` step", "expect", "capture"),),
    reads_witness=True,
    stand_in=lambda _: _observe,  # each witness has its own
)
