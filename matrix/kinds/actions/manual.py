"""The `manual` action: a check that a person makes, and signs."""

from collections.abc import Iterator
from typing import Final, TypedDict

from matrix.expect.checks import Check
from matrix.expect.observation import Observation, Wording
from matrix.kinds.context import Context, Resources
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.errors import Problem
from matrix.language.shapes import Field, MapOf, Obj
from matrix.language.types import Plan, Row, Step
from matrix.results.format import Signed


class Manual(TypedDict):
    ask: str
    signers: dict[str, str]


class ManualStep(TypedDict):
    manual: Manual


async def _observe(step: ManualStep, context: Context, seen: Observation) -> None:
    sign_offs, row, manual = context.resources.sign_offs, context.scope.roots["row"]["id"], step["manual"]
    signers = {name: context.resources.plan.root / path for name, path in manual["signers"].items()}
    seen.summary = manual["ask"]
    answers = seen.whole("answers", seen.signed)
    answers.partial = "a sign-off could not be checked"
    for sign_off in sign_offs.offered_for(row):
        seen.signed.append(sign_offs.check(sign_off, row, manual["ask"], signers))
    answers.partial = None if seen.signed else "there is no sign-off"


def _rejections(answers: list[Signed], _: bool) -> Iterator[Wording]:
    for one in answers:
        if one["answer"] != "approve":
            yield (f"{one['signer']} rejected it" + (f": {one['note']}" if one["note"] else ""),)


def _awaits(row: Row, resources: Resources) -> str | None:
    return None if resources.sign_offs.offered_for(row.id) else f"nobody has signed it off: `matrix sign-off {row.id}`"


def _problems(step: Step, row: Row, plan: Plan) -> Iterator[Problem]:
    manual = step.spec["manual"] or {}
    if row.order < 0 or sum(one.action == step.action for one in row.steps) > 1:
        yield Problem(step.spec.place, "a sign-off is for a row, so `manual` stands in a row, once")
    if manual.get("ask") is not None and row.known(manual["ask"]) is None:
        yield Problem(step.spec.place, "`ask` is signed before the run, so it may use only plain vars")


_MANUAL: Final = Obj(
    "manual",
    {
        "ask": Field(s.FILLED, "What the person checks", required=True),
        "signers": Field(
            MapOf(s.FIXED, s.FIXED, empty=False, templated=False),
            "The public key file of each who may sign",
            required=True,
        ),
    },
)
ACTION: Final = Action(
    value=Field(_MANUAL, "A person checks it, and signs with `matrix sign-off`"),
    observe=_observe,
    checks={"approved": Check(None, "answers", _rejections, forbidden=_rejections)},
    default=lambda expect: {"approved": True},
    problems=_problems,
    awaits=_awaits,
)
