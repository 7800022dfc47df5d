"""The `suite` action. It runs a team's tests as a command, and the probes stand between those and the service."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NotRequired, TypedDict

from msgspec.structs import replace

from matrix.expect.observation import Observation
from matrix.kinds.actions import shell
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.errors import Problem
from matrix.language.fields import OPERATIONS, PROCESS_FIELDS
from matrix.language.reader import Map
from matrix.language.shapes import Field, ListOf, Name, Obj
from matrix.language.types import CROSS_SITE, SIGNED_OUT, Plan, Row, Step


class SuiteStep(TypedDict):
    suite: Mapping[str, Any]
    expect: NotRequired[Mapping[str, Any]]


async def _observe(step: SuiteStep, context: Context, seen: Observation) -> None:
    command = {key: value for key, value in step["suite"].items() if key in PROCESS_FIELDS}
    await shell.ACTION.observe({"shell": command, "expect": step.get("expect", {})}, context, seen)


def _once_as_others(step: Map) -> str | None:
    if "within" in step:
        return "a `suite` runs once, so it takes no `within`"
    return None if "denied" in step else "a `suite` needs `denied`: who may not send its requests"


def _problems(step: Step, row: Row, plan: Plan) -> Iterator[Problem]:
    for name in {CROSS_SITE, SIGNED_OUT}.intersection(row.known(step.denied) or ()):
        yield Problem(
            step.spec.places["denied"], f"a `suite` is tried as users, `anonymous` and `forged`, not `{name}`"
        )
    if not any(step is one for one in row.phases.get("steps", ())) or row.order < 0:
        yield Problem(step.spec.place, "a `suite` belongs in the `steps` of a row")


_SUITE: Final = Obj(
    "suite",
    {
        "target": Field(Name("targets"), "Where `suite.url` passes its requests on to", required=True),
        **PROCESS_FIELDS,
        "witnesses": Field(ListOf(Name("witnesses"), single=True), "No one in `denied` may change these"),
        "except": Field(OPERATIONS, "Operations to pass on untried"),
        "allow": Field(ListOf(s.FIXED, single=True, templated=False), "Fields that may name another's thing"),
    },
)
ACTION: Final[Action[Any]] = replace(
    shell.ACTION,
    value=Field(_SUITE, "Run your own tests, and try their requests as each one in `denied`"),
    observe=_observe,
    rules=(_once_as_others,),
    problems=_problems,
    declares_writes=lambda step: True,
    relays=True,
    scripts=False,
)
