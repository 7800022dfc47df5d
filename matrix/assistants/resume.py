"""The `resume` action: a turn that answers an assistant's wait for approval."""

from collections.abc import Iterator
from typing import Any, Final, Literal

from msgspec.structs import replace

from matrix.assistants import say
from matrix.assistants.turns import conversation_with
from matrix.expect.checks import Check
from matrix.expect.observation import Observation, Turn, Wording
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.reader import Map
from matrix.language.shapes import Field


class ResumeStep(say.TurnStep):
    resume: Literal["approve", "deny"]


async def _observe(step: ResumeStep, context: Context, seen: Observation) -> None:
    waits = bool(conversation_with(step["to"], context).calls.questions)
    seen.summary = step["resume"]
    seen.whole("waiting", waits)
    if waits:
        await say.observe_turn(Turn(step["to"], step["resume"], resumes=step["resume"]), step, context, seen)


def _waiting(waits: bool, _: bool) -> Iterator[Wording]:
    if not waits:
        yield ("nothing is paused, so there was nothing to resume",)


def _only_once(step: Map) -> str | None:
    return (
        "a pause is answered once, so `resume` takes no `within`; give the witness `settle`"
        if "within" in step
        else None
    )


def _denies_an_approval(step: Map) -> str | None:
    return "`denied` belongs on `resume: approve`" if "denied" in step and step.get("resume") == "deny" else None


ACTION: Final[Action[Any]] = replace(
    say.ACTION,
    value=Field(s.one_of("approve", "deny", templated=True), "Answer the call that an assistant paused for"),
    observe=_observe,
    checks={"waiting": Check(None, "waiting", _waiting), **say.ACTION.checks},
    default=lambda expect: {"waiting": True, **say.ACTION.default(expect)},
    keys={key: field for key, field in say.ACTION.keys.items() if key in ("to", "or_fails", "stop_after")},
    rules=(_only_once, _denies_an_approval),
    attackable=True,
    stand_in=lambda _: _observe,
)
