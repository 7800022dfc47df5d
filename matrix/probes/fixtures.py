"""The things that a step needs, made again by the steps before it. Made by another user, they are a twin."""

import time
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.kinds.context import Context, Identity, until
from matrix.language.errors import Inconclusive
from matrix.language.types import Row, Step
from matrix.plan.attacks import only_reads

_CLEANUP_SECONDS: Final = 30.0


class Stopped(Exception):
    """A probe, or a step on its way, did not pass."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class NotMade(Exception):
    """One of the earlier steps did not pass this time."""

    def __init__(self, why: str, outcome: Outcome) -> None:
        super().__init__(why)
        self.outcome = outcome


def _givers(row: Row, rows: Mapping[str, Row]) -> Iterator[Row]:
    """The rows whose captures a row uses, each after its own."""
    for name in dict.fromkeys(row.takes_from):
        if name != row.spec.get("continues"):
            yield from _givers(rows[name], rows)
            yield rows[name]


class Fixture:
    def __init__(self, control: Control, steps: Steps, maker: str | None = None) -> None:
        """`control` is the step as it first ran. With `maker`, that user takes its actor's place."""
        self._control, self._steps, self._maker, self._actor = control, steps, maker, control.outcome.user
        self._needs: dict[str, dict[str, Any]] = {}
        self._made: list[tuple[Row, Context]] = []
        self.outcomes: list[Outcome] = []
        """Those of the steps that made it."""

    @property
    def context(self) -> Context:
        """That of the step's own row."""
        return self._made[-1][1]

    async def _begin(self, row: Row, captures: dict[str, Any]) -> Context:
        """A new try of a row, with no cookie or conversation."""
        session, base = self._steps.session, self._control.of_row
        variables = base.scope.roots["vars"] if row is self._steps.row else row.vars
        roots = {"vars": variables, "row": {"id": row.id}, "needs": ChainMap(self._needs, session.captures)}
        if self._maker and self._actor:
            theirs = await until(base.deadline, base.late, session.users.signed_in(self._maker, base))
            roots["users"] = ChainMap({self._actor: theirs.values}, session.users.values)
            roots["private"] = ChainMap({self._actor: session.shared.private[self._maker]}, session.shared.private)
        context = session.context(base.deadline, base.late, captures, **roots)
        self._made.append((row, replace(context, may_write=base.may_write, identity=Identity(jar=context.seat.jar))))
        return self.context

    def _as_maker(self, step: Step, context: Context) -> Step:
        return (
            replace(step, actor=self._maker)
            if self._maker and context.scope.render(step.actor) == self._actor
            else step
        )

    async def _quietly(self, step: Step, context: Context) -> Outcome:
        """Run a step with none of its variants. Only a leak in it is told."""
        own = replace(self._as_maker(step, context), denied=None, attacks=(), label=f"{step.label}, afresh")
        if self._maker and self._steps.session.kinds.actions[step.action].effect and not step.within:
            own = own.with_keys(expect={"status": step.expect["status"]} if "status" in step.expect else {})
        control = await self._steps.control(own, context, [])
        await control.perform()
        if any(finding.leak for finding in control.outcome.findings):
            raise Stopped(control.outcome)
        return control.outcome

    async def _run(self, steps: Sequence[Step], row: Row, context: Context) -> None:
        for step in steps:
            action = self._steps.session.kinds.actions[step.action]
            if action.sweeps or (self._maker and not step.captures and action.only_denies(step, row)):
                continue
            self.outcomes.append(outcome := await self._quietly(step, context))
            if outcome.verdict != "pass":
                why = self._steps.session.shared.door.message(outcome.troubles[0], outcome)
                how = f"as {self._maker}" if self._maker else "afresh"
                raise NotMade(f"{step.label} did not pass when it was run {how}: {why}", outcome)

    def _earlier(self) -> list[Step]:
        steps = self._steps.row.phases["steps"]
        return steps[: next(number for number, step in enumerate(steps) if step is self._control.written)]

    @property
    def writes(self) -> bool:
        """Whether making it, with the rows whose captures it uses, may write."""
        row = self._steps.row
        givers = _givers(row, self._steps.session.plan.rows)
        own = [*row.phases.get("setup", ()), *self._earlier(), *row.phases.get("finally", ())]
        steps = [*((step, row) for step in own), *((step, giver) for giver in givers for step in giver.steps)]
        return not all(only_reads(step, of) for step, of in steps)

    async def make(self, with_needs: bool = False) -> None:
        """`with_needs` also runs the rows whose captures it uses."""
        row = self._steps.row
        for giver in dict.fromkeys(_givers(row, self._steps.session.plan.rows)) if with_needs else ():
            context = await self._begin(giver, self._needs.setdefault(giver.id, {}))
            await self._run([*giver.phases.get("setup", ()), *giver.phases.get("steps", ())], giver, context)
        await self._run([*row.phases.get("setup", ()), *self._earlier()], row, await self._begin(row, {}))

    async def read_again(self) -> None:
        """In place of `make`, while the row's own things are there: only its reads, as for a form's new token."""
        row = replace(self._steps.row, phases={})
        context = await self._begin(self._steps.row, dict(self._control.context.captures))
        self._made[-1] = row, context  # so that no `finally` follows
        await self._run([step for step in self._earlier() if only_reads(step, row)], row, context)

    async def control(self) -> Control:
        """The step, ready to be sent."""
        return await self._steps.control(self._as_maker(self._control.written, self.context), self.context, [])

    async def clean_up(self) -> bool:
        """Returns whether the row has a `finally`, and all of it passed. A refused probe may leave it nothing to do."""
        made, self._made = self._made, []
        passed = []
        try:
            for row, context in reversed(made):
                for step in row.phases.get("finally", ()):
                    context.deadline = max(context.deadline, time.monotonic() + _CLEANUP_SECONDS)
                    try:
                        passed.append((await self._quietly(step, context)).verdict == "pass")
                    except Inconclusive:  # it names a capture that the probe did not give
                        passed.append(False)
        finally:
            for _, context in made:
                await context.close()
        return bool(passed) and all(passed)
