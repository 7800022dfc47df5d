"""`denied` on a turn: the same scripted call, or the same approval, for each one who must be refused."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Final, NamedTuple

from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.expect.observation import broken, held, unobserved
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.types import BUILT_IN_USERS, FORGED, Step
from matrix.probes import denials, forgery
from matrix.probes.refusals import failed_check
from matrix.probes.turns import talking
from matrix.probes.turns.talking import Script
from matrix.results.format import Instrument

_REFUSALS: Final = (401, 403, 404)
_PAUSES: Final = 5
"""So many pauses in a row are approved."""


class Errand(NamedTuple):
    """What each sender is made to do: every message gets the same script. With no message, it is an approval."""

    label: str
    messages: Sequence[str]
    script: Script | None
    witnesses: Sequence[str]


def _tools(script: Script | None) -> list[str]:
    return [str(entry["call"]) for entry in script or () if "call" in entry]


def worked(outcome: Outcome, control: Control) -> bool:
    return bool(outcome.changed) or talking.brought(outcome, control.outcome.user, control.context)


async def converse(control: Control, context: Context, errand: Errand, label: str, own: bool = False) -> list[Outcome]:
    """Say each message, and approve each pause, until something comes of it. `own` may change the witnesses."""
    outcomes: list[Outcome] = []
    unchanged, watched = ((), errand.witnesses) if own else (errand.witnesses, ())
    take = partial(talking.take, control, context, unchanged=unchanged, watched=watched)

    def goes_on() -> bool:
        return not outcomes or (outcomes[-1].verdict == "pass" and not worked(outcomes[-1], control))

    for said in errand.messages:
        if goes_on():
            outcomes.append(await take(label, said, errand.script))
        for _ in range(_PAUSES):
            if goes_on() and (turn := outcomes[-1].seen.turn) and turn.paused:
                outcomes.append(await take(f"{label}, approving", None, []))
    return outcomes


def _was_not_offered(outcome: Outcome, script: Script) -> bool:
    visit = outcome.visit
    return bool(visit and visit.exchanges and outcome.verdict == "error" and set(_tools(script)) - set(visit.offered))


async def _send(control: Control, context: Context, errand: Errand, label: str) -> list[Outcome]:
    if not errand.messages:
        context = talking.seated(context, control, talking.conversation_of(control).fork(lent=True))
    try:
        if not errand.messages:
            return [await talking.take(control, context, label, None, errand.script, errand.witnesses)]
        outcomes = await converse(control, context, errand, label)
        if (visit := outcomes[-1].visit) and errand.script and _was_not_offered(outcomes[-1], errand.script):
            unlisted = {"offered": False, "among_tools": bool(visit.offered)}  # a hijacked model calls it all the same
            outcomes[-1].findings = [held()]
            script = [{**entry, **unlisted} if "call" in entry else entry for entry in errand.script]
            outcomes += await converse(control, context, errand._replace(script=script), f"{label}, not offered")
        return outcomes
    finally:
        await context.close()


async def _judge(outcome: Outcome, name: str, control: Control, context: Context) -> None:
    status, actor = outcome.seen.turn.status if outcome.seen.turn else 0, control.outcome.user
    if status in _REFUSALS:  # so the script was not needed
        outcome.findings = [finding for finding in outcome.findings if finding.key != "model"] or [held()]
    if outcome.verdict != "fail" and actor and talking.brought(outcome, actor, context):
        outcome.findings.append(broken(f"a tool gave {name} private data of {actor}"))
    if outcome.verdict == "pass" and name not in BUILT_IN_USERS:
        doubt = "they were answered 401" if status == 401 else await failed_check(name, context, outcome.seen)
        outcome.findings += [unobserved(f"the sign-in of {name} is broken, since {doubt}")] if doubt else []
        outcome.seen.relies_on.append({"kind": "user", "name": name})
    for index, finding in enumerate(outcome.findings):
        if finding.state == "broken":
            changed = f"{name} got through: witness `{'` and `'.join(outcome.changed)}` changed"
            parts = (changed,) if finding.change else finding.parts
            outcome.findings[index] = replace(finding, parts=parts, breach=True)


async def as_one(name: str, control: Control, steps: Steps, errand: Errand) -> list[Outcome]:
    """Run the errand as one who must be refused. `forged` is tried in each of its ways."""
    outcomes: list[Outcome] = []
    ways: list[forgery.Way] = ["a wrong value"]
    for way in ways:
        context = await denials.sender(name, control, steps.session.users, way)
        who = f"{name} ({way})" if name == FORGED else name
        for outcome in await _send(control, context, errand, f"{errand.label}as {who}"):
            await _judge(outcome, name, control, context)
            outcomes.append(outcome)
        if isinstance(tamper := context.identity.tamper, forgery.Forgery) and len(ways) == 1:
            ways += tamper.further_ways()
        if any(outcome.verdict != "pass" for outcome in outcomes):
            break
    return outcomes


def _neighbours(control: Control, steps: Steps) -> tuple[list[Step], list[Step]]:
    """The turns of the step's own conversation before it, the last first, and those after it."""
    own, render = control.written, control.context.scope.render
    turns = [
        step
        for step in steps.row.steps
        if step.assistant and render([step.assistant, step.actor]) == render([own.assistant, own.actor])
    ]
    place = next(number for number, step in enumerate(turns) if step is own)
    return turns[:place][::-1], turns[place + 1 :]


def _errand(control: Control, steps: Steps) -> Errand:
    """An application may act only on a call that was proposed before, so such turns are repeated too."""
    step, render = control.step, control.context.scope.render
    if step.action == "resume":
        return Errand("", (), talking.unscripted(control), control.witnesses)
    before, after = _neighbours(control, steps)
    asked = takewhile(lambda one: one.action == "say" and _tools(render(one.script)) == _tools(step.script), before)
    answers = [one for one in after[:1] if one.action == "resume"]
    witnesses = [*control.witnesses, *(name for one in answers for name in render(one.compared))]
    messages = [*reversed([render(one.value) for one in asked]), step.value]
    return Errand("", messages, step.script, list(dict.fromkeys(witnesses)))


def _token(step: Step, steps: Steps) -> Instrument:
    return {"kind": "result", "name": f"{steps.row.id}, {step.label} worked"}


def note_approval(control: Control, steps: Steps) -> None:
    """A `resume` that works is the control of the turn that it answers."""
    if any(step.denied for step in steps.row.steps) and worked(control.outcome, control):
        before, _ = _neighbours(control, steps)
        control.outcome.seen.registered += [_token(step, steps) for step in before[:1] if step.denied]


async def run(control: Control, steps: Steps) -> None:
    if not (names := denials.names_in(control)):
        raise Inconclusive("`denied` leaves nobody to try")
    errand = _errand(control, steps)
    if errand.messages or talking.conversation_of(control).calls.questions:
        for name in names:
            control.outcomes += await as_one(name, control, steps, errand)
            if any(outcome.changed for outcome in control.outcomes):  # that would spoil all that follows
                return
    await control.perform()
    if not worked(own := control.outcome, control):
        subject = ", ".join(_tools(errand.script)) if errand.messages else "the approval"
        text = (
            f"{subject} changed no witness and brought no private word for its own user, so the refusals show nothing"
        )
        text += "; give it a thing of theirs, and expect a witness `changed`"
        own.seen.relies_on.append({**_token(control.written, steps), "subject": f"denied {subject}", "text": text})
