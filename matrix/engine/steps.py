"""Getting a row's steps ready, and running each with the variants that come before it."""

from functools import partial

from msgspec.structs import replace

from matrix.engine.outcome import Outcome, Worked
from matrix.engine.session import Session
from matrix.engine.step import Setting
from matrix.engine.users import SignIn
from matrix.engine.variants import Control
from matrix.kinds.context import Context, until
from matrix.kinds.drivers import operations
from matrix.language.templates import Ref
from matrix.language.types import Row, Step
from matrix.probes.denials import Denials
from matrix.probes.hijack import Hijack
from matrix.probes.refusals import failed_check
from matrix.probes.sweep import Sweep


class Steps:
    def __init__(self, row: Row, session: Session, prefix: str, own: SignIn | None) -> None:
        """`own` is the sign-in that the row, a user's routine, is making or giving back."""
        self.row, self.session, self._prefix, self._own = row, session, prefix, own
        watching = partial(session.watchers.beside, row.id, row.overlaps)
        self._setting = Setting(
            session.kinds, row, session.shared.leaks, watching, session.models if session.models.all else None
        )
        self.worked: list[Worked] = []

    async def _acting(self, name: str | None, context: Context) -> Context:
        users, own = self.session.users, self._own
        for kind, other in self.row.uses:
            if kind == "signed_in" and not (own and own.name == other):
                await until(context.deadline, context.late, users.signed_in(other, context))
        if own and name in (None, own.name):
            context = replace(context, scope=context.scope.extended(users={**users.values, own.name: own.values}))
            return context.acting(own.identity(context, signing_in=True))
        if name is None:
            return context
        return context.acting(await until(context.deadline, context.late, users.identity(name, context)))

    async def control(self, written: Step, of_row: Context, outcomes: list[Outcome]) -> Control:
        """Find out who acts, and fill the templates in."""
        action, user = self.session.kinds.actions[written.action], of_row.scope.render(written.actor)
        context = replace(of_row, may_write=of_row.may_write or written.writes is False, scope=of_row.scope.anew())
        context.marked_writes = bool(written.writes or self.row.writes)
        context = await self._acting(user, context)
        for name in written.pins:
            context.captures.pop(name, None)
            context.captures[name] = context.scope.get(Ref("vars", (name,)))
        step = written.filled(context.scope)
        if action.operation:
            step = replace(step, outline=operations.outline(written.value, context.scope))
        outcome = Outcome(step, self._prefix + written.label, user=user)
        return Control(
            written, outcome, context, self._setting, outcomes, partial(self.control, written, of_row, outcomes)
        )

    async def perform(self, control: Control) -> None:
        if self.session.kinds.actions[control.step.action].sweeps:
            await Sweep(control, self.session, self.row, self.worked).run()
        elif "hijack" in control.step.spec:
            await Hijack(control).run()
        elif control.step.denied:
            await Denials(control, self.session.users).run()
        else:
            await control.perform()
        own = control.outcome
        if own.verdict == "pass" and own.request and own.seen.sent:
            if own.request["access"] == "allowed":
                self.worked.append(Worked(own.step, own.request, own.seen.sent.effect))
            elif own.request["access"] == "refused" and own.user:  # the row may well have ended the session on purpose
                await failed_check(own.user, control.context, own.seen)
