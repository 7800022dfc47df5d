"""Performing a step with the probes that its keys ask for. The engine is handed this, and knows none by name."""

from matrix.engine.outcome import Worked
from matrix.engine.steps import Later, Steps
from matrix.engine.variants import Control
from matrix.probes import attacks, searches
from matrix.probes.denials import Denials
from matrix.probes.refusals import failed_check
from matrix.probes.sweep import Sweep
from matrix.probes.turns import deputy
from matrix.probes.turns.hijack import Hijack


async def perform(control: Control, steps: Steps) -> Later | None:
    session = steps.session
    if session.kinds.actions[control.step.action].sweeps:
        await Sweep(control, session, steps.row, steps.worked).run()
    elif session.kinds.actions[control.step.action].relays:
        from matrix.probes.suite.run import Suite  # few runs have one

        await Suite(control, steps).run()
    elif control.step.hijacks:
        await Hijack(control, steps).run()
    elif control.step.denied and session.kinds.actions[control.step.action].talks:
        await deputy.run(control, steps)
    elif control.step.denied:
        await Denials(control, session.users).run()
    else:
        await control.perform()
    own = control.outcome
    if control.step.action == "resume":
        deputy.note_approval(control, steps)
    await searches.compare(control, own, control.context)
    if own.verdict == "pass" and own.request and own.seen.sent:
        if own.request["access"] == "allowed":
            steps.worked.append(Worked(own.step, own.request, own.seen.sent.effect))
        elif own.request["access"] == "refused" and own.user:  # the row may well have ended the session on purpose
            await failed_check(own.user, control.context, own.seen)
    if control.written.attacks and all(outcome.verdict == "pass" for outcome in control.outcomes):
        return await attacks.run(control, steps)
    return None
