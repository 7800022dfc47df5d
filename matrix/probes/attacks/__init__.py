"""`attacks`: a step's request, sent again with one thing altered. A finding needs a proof by what came of it."""

from collections.abc import Awaitable, Callable
from typing import Final

from matrix.engine.outcome import Outcome
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.expect.observation import Observation, held, unobserved
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.types import Attack
from matrix.language.values import plural
from matrix.plan.attacks import hindrance
from matrix.probes.attacks import bypass, extra_fields, fetch, guessing, injection, replay
from matrix.probes.attacks.probing import Blind, Prober, Stopped, is_a_read

_ATTACKS: Final[dict[str, Callable[[Prober], Awaitable[None]]]] = {
    "injection": injection.run,
    "extra_fields": extra_fields.run,
    "fetch": fetch.run,
    "bypass": bypass.run,
    "replay": replay.run,
    "guessing": guessing.run,
}


def _runs_afresh(attack: Attack, control: Control) -> bool:
    return attack.name != "guessing" and (attack.name == "replay" or not is_a_read(control))


def in_place(control: Control) -> list[Attack]:
    """Those that follow their control at once."""
    return [attack for attack in control.step.attacks if not _runs_afresh(attack, control)]


def deferred(control: Control) -> list[Attack]:
    """Those whose probes each run the row afresh."""
    return [attack for attack in control.step.attacks if _runs_afresh(attack, control)]


async def _run(prober: Prober, told: Outcome) -> None:
    try:
        await _ATTACKS[prober.attack.name](prober)
        told.findings.append(held("attacks"))
    except Blind as why:
        told.findings.append(held("attacks"))
        told.seen.doubt(f"the attack `{prober.attack.name}` showed nothing: {why}")
    except Stopped:
        told.findings.append(held("attacks"))
        told.folded = True
    except Inconclusive as problem:
        told.findings.append(unobserved(str(problem), key="attacks"))


async def run(attacks: list[Attack], control: Control, steps: Steps, of_row: Context) -> None:
    """Add one outcome for each attack, after those of its probes that found something."""
    own, outcomes = control.outcome, control.outcomes
    probers = [Prober(attack, control, steps, of_row) for attack in attacks]
    applying = [one for one in probers if one.attack.named or not hindrance(one.attack, own.step, one.request)]
    if attacks and not applying and len(attacks) == len(own.step.attacks):
        outcomes.append(told := Outcome(own.step.with_keys(expect={}), f"{own.label}, attacks", findings=[held()]))
        told.seen.doubt("no attack of `all` applies to this request: it has no value, body or `denied`")
    for prober in applying:
        told, first = Outcome(own.step.with_keys(expect={}), f"{own.label}, {prober.attack.name}"), len(outcomes)
        try:
            if why := hindrance(prober.attack, own.step, prober.request):
                told.findings.append(unobserved(f"it does not apply: {why}", key="attacks"))
            else:
                await _run(prober, told)
        finally:
            outcomes[first:] = [outcome for outcome in outcomes[first:] if not outcome.folded]
            for outcome in outcomes[first:]:  # a probe's odd path or sender is no route of the grid
                outcome.request, outcome.seen.registered = None, []
        told.seen = Observation(summary=plural(prober.sent, "probe"), relies_on=told.seen.relies_on)
        if prober.not_cleaned_up:
            told.seen.summary += f"; {plural(prober.not_cleaned_up, 'step')} of `finally` did not pass after them"
        if own.request and prober.sent and not told.seen.relies_on:
            found = any(outcome.verdict == "fail" for outcome in outcomes[first:])
            told.attack = {"attack": prober.attack.name, "request": own.request, "probes": prober.sent, "found": found}
        outcomes.append(told)
