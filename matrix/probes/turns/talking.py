"""Turns that a probe takes beside a step's own."""

from collections.abc import Mapping, Sequence
from typing import Final

from msgspec.structs import replace

from matrix.assistants.base import Conversation
from matrix.assistants.turns import conversation_with
from matrix.engine.outcome import Outcome
from matrix.engine.step import Performance
from matrix.engine.variants import Control
from matrix.expect.observation import Finding, held, unobserved
from matrix.kinds.context import Context, Seat
from matrix.language.reader import Map
from matrix.language.types import Step
from matrix.language.values import MISSING, as_text

Script = Sequence[Mapping[str, object]]
_AWAY: Final = (502, 503, 504)


async def _reached(outcome: Outcome, context: Context) -> list[Finding]:
    """Any answer will do, an error too, if it is the assistant's own."""
    if turn := outcome.seen.turn:
        if turn.status in _AWAY:
            return [unobserved(f"it was answered {turn.status}, so the assistant may never have seen it")]
    elif not outcome.seen.error:
        return [unobserved("nothing was paused")]
    return [unobserved(outcome.seen.error) if outcome.seen.error else held()]


def conversation_of(control: Control) -> Conversation:
    return conversation_with(control.step.assistant, control.context)


def seated(context: Context, control: Control, conversation: Conversation) -> Context:
    """The same sender, in that conversation and no other."""
    return replace(context, seats={context.identity.name: Seat({control.step.assistant: conversation})})


async def take(
    control: Control,
    context: Context,
    label: str,
    said: str | None,
    script: Script | None,
    unchanged: Sequence[str] = (),
    watched: Sequence[str] = (),
    deny: bool = False,
) -> Outcome:
    """Say something, or with None answer the pause. Witnesses are read as the step's actor reads them."""
    own, is_another = control.step, context.identity != control.context.identity
    action, spec = "resume" if said is None else "say", Map(own.place, own.spec.places)
    expect = {"unchanged": unchanged, "either": watched, "blocked": [True, False]}
    spec.update(
        {action: said or ("deny" if deny else "approve"), "to": own.assistant, "or_fails": True, "expect": expect}
    )
    step = Step(action, spec, own.label, reveals=own.reveals, no_control=own.no_control, behind=own.behind)
    step = replace(step, script=script, denied=own.denied if is_another else None)
    outcome = Outcome(step, f"{control.outcome.label}, {label}", user=context.identity.name)
    await Performance(outcome, context, control.setting, _reached, control.context).run()
    outcome.seen.relies_on.clear()  # a probe has a control of its own
    return outcome


def unscripted(control: Control) -> Script | None:
    """For a probe of a `resume`: where the step keeps a live model out, so does the probe."""
    return None if control.step.script is None else []


def brought(outcome: Outcome, owner: str | None, context: Context) -> bool:
    """Whether a tool's result in a turn has a private word of that user which was not among its arguments."""
    turn, visit, vault = outcome.seen.turn, outcome.visit, context.resources.vault
    if not turn:
        return False
    results = [call.result for call in turn.calls]
    if visit:
        results += [result.value for _, result in visit.calls(turn) if result]
        last = [result.value for one in visit.exchanges for result in one.request.results[-1:]]
        results += last if turn.resumes else []
    given = vault.find(
        as_text([turn.planted, *(call.arguments for call in turn.calls if call.arguments is not MISSING)])
    )
    found = vault.find("\n".join(as_text(result) for result in results if result is not MISSING)) - given
    return any(owner in (None, name) for value in found for name in vault.owners(value))
