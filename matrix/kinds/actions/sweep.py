"""The `sweep` action. Its requests are variants, which the engine sends."""

from typing import Any, Final, TypedDict

from matrix.expect.checks import Check
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language.errors import Inconclusive
from matrix.language.fields import OPERATIONS
from matrix.language.reader import Map
from matrix.language.shapes import Either, Field, ListOf, Name, Obj


class SweepStep(TypedDict):
    sweep: str | dict[str, Any]


def options_of(value: str | dict[str, Any]) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"target": value}


async def _observe(step: SweepStep, context: Context, seen: Observation) -> None:
    seen.summary = options_of(step["sweep"])["target"]
    if not seen.value("read"):
        advice = "give the target its `openapi`, or let this row, or one that it needs, read something first"
        raise Inconclusive(f"nothing could be read; {advice}")


def _only_reads(step: Map) -> str | None:
    keys = step.keys() & {"expect", "capture", "within", "delay"}
    return f"a `sweep` has its own checks and no one reply, so it takes no `{min(keys)}`" if keys else None


_NARROWED: Final = Obj(
    "sweep",
    {
        "target": Field(Name("targets"), "What to read", required=True),
        "except": Field(OPERATIONS, "Operations to leave out"),
        "as": Field(ListOf(Name("users"), single=True), "Whom to read as; by default `anonymous` and every user"),
    },
)
ACTION: Final = Action(
    value=Field(Either(text=Name("targets"), mapping=_NARROWED), "Read all that can be read of a target, as everyone"),
    observe=_observe,
    checks={"read": Check(None, "read", lambda count, _: ())},
    default=lambda expect: {"read": True},
    rules=(_only_reads,),
    sweeps=True,
)
