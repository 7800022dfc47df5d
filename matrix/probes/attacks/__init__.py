"""`attacks`: a step's request, sent again with one thing altered. Each attack is one module, and one line here."""

from typing import Final

from matrix.engine.outcome import Outcome
from matrix.engine.steps import Later, Steps
from matrix.engine.variants import Control
from matrix.expect.observation import held, unobserved
from matrix.language.errors import Inconclusive
from matrix.language.types import Attack
from matrix.language.values import plural
from matrix.plan.attacks import Attacks, Candidate
from matrix.probes.attacks import approval, bypass, extra_fields, fetch, guessing, injection, replay, swap
from matrix.probes.fixtures import Stopped
from matrix.probes.probing import AttackKind, Blind, Prober, Spent, is_a_read
from matrix.results.access import name_of

_KINDS: Final = (
    injection.ATTACK,
    extra_fields.ATTACK,
    fetch.ATTACK,
    bypass.ATTACK,
    swap.ATTACK,
    replay.ATTACK,
    guessing.ATTACK,
    approval.TAMPER,
    approval.REPLAY,
)
ATTACKS: Final = Attacks(_KINDS)


def _kind(attack: Attack, control: Control) -> AttackKind:
    return next(kind for kind in _KINDS if (kind.action, kind.name) == (control.step.action, attack.name))


def _hindrance(attack: Attack, control: Control, steps: Steps) -> str | None:
    return _kind(attack, control).hindrance(
        Candidate(attack, control.step, control.written, steps.row, is_a_read(control))
    )


async def _probe(prober: Prober, told: Outcome) -> None:
    try:
        try:
            await _kind(prober.attack, prober.control).run(prober)
            if not prober.findings:
                await prober.start_afresh()
        finally:
            await prober.let_go()
    except Blind as why:
        name = prober.attack.name
        told.seen.doubt(f"the attack `{name}` showed nothing: {why}", f"{name} of {prober.route}")
    except Stopped as stop:
        prober.findings += [] if any(one is stop.outcome for one in prober.findings) else [stop.outcome]
        told.folded = True
    except Inconclusive as problem:
        told.findings.append(unobserved(str(problem), key="attacks"))


async def _attack(attack: Attack, control: Control, steps: Steps, outcomes: list[Outcome]) -> None:
    """Add one outcome for the attack, after those of its probes that found something."""
    own = control.outcome
    told = Outcome(own.step.with_keys(expect={}), f"{own.label}, {attack.name}", findings=[held("attacks")])
    if why := _hindrance(attack, control, steps):
        told.findings.append(unobserved(f"it does not apply: {why}", key="attacks"))
        return outcomes.append(told)
    prober = first = Prober(attack, control, steps)
    try:
        try:
            await _probe(prober, told)
        except Spent:
            prober = Prober(attack, control, steps, keeps=False)
            prober.sent, prober.left_behind = first.sent, first.left_behind
            await _probe(prober, told)
    finally:  # a row that is cut off keeps what was found
        for outcome in prober.findings:  # a probe's odd path or sender is no route of the grid
            outcome.request, outcome.seen.registered = None, []
            outcomes.append(outcome)
        outcomes.append(told)
        told.seen.summary, told.left_behind = plural(prober.sent, "probe"), prober.left_behind
    for subject, why in prober.blind.items():
        told.seen.doubt(
            f"the attack `{attack.name}` showed nothing: {why}", f"{attack.name} of {subject} in {prober.route}"
        )
    found = any(outcome.verdict == "fail" for outcome in prober.findings)
    if prober.aim and (prober.sent or prober.note) and (found or not told.seen.relies_on):
        told.attack = {"attack": attack.name, "request": prober.aim, "probes": prober.sent, "found": found}
        told.attack["tags"] = list(attack.tags)
        if prober.note:
            told.attack["note"] = prober.note
    for subject, why in prober.open.items():
        told.seen.leave_open(why, f"{subject} of {prober.route}")


async def run(control: Control, steps: Steps) -> Later | None:
    """Run the attacks that follow their control at once, and give those that wait."""
    own = control.outcome
    applying = [one for one in control.written.attacks if one.named or not _hindrance(one, control, steps)]
    if not applying:
        told = Outcome(own.step.with_keys(expect={}), f"{own.label}, attacks", findings=[held()])
        route = name_of(own.request) if own.request else own.step.action
        told.seen.doubt(
            "no attack of `all` applies to this request: it has no value, body or `denied`", f"attacks of {route}"
        )
        control.outcomes.append(told)
    waiting = [attack for attack in applying if _kind(attack, control).waits(control)]
    for attack in applying:
        if attack not in waiting:
            await _attack(attack, control, steps, control.outcomes)

    async def later(outcomes: list[Outcome]) -> None:
        for attack in waiting:
            await _attack(attack, control, steps, outcomes)

    return later if waiting else None
