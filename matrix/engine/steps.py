"""Getting a row's steps ready, and handing each to the probes, which the engine is given."""

from collections.abc import Awaitable, Callable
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

Later = Callable[[list[Outcome]], Awaitable[None]]
"""Probes that wait until the row has cleaned up. They add their outcomes to the list."""
Probes = Callable[[Control, "Steps"], Awaitable[Later | None]]
"""Performs a step, with all that should not work round it."""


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
        context.marked_writes, context.capturing = bool(written.writes or self.row.writes), bool(written.captures)
        context = await self._acting(user, context)
        for name in written.pins:
            context.captures.pop(name, None)
            context.captures[name] = context.scope.get(Ref("vars", (name,)))
        if self._own or written.action == "form":
            unspent = self.session.secrets.with_unspent_codes(partial(written.filled, context.scope))
            step = await until(context.deadline, context.late, unspent)
        else:
            step = written.filled(context.scope)
        if action.operation:
            step = replace(step, outline=operations.outline(written.value, context.scope))
        outcome = Outcome(step, self._prefix + written.label, user=user)
        anew = partial(self.control, written, of_row, outcomes)
        return Control(written, outcome, context, of_row, self._setting, outcomes, anew)
