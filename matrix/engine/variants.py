"""Variants of a step's request: the same one from another sender, or with one thing altered.

The step's own request is their control. It shows that what a variant did not get was there to be had.
"""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.step import Performance, Read, Setting
from matrix.expect.observation import Finding, held, unobserved
from matrix.kinds.context import Context
from matrix.language.reader import Map
from matrix.language.types import Step


class Variant(Struct, frozen=True):
    label: str
    """Such as `as bob`."""
    key: str
    """The key of the step that asks for it, at whose line its findings point."""
    context: Context
    """Who sends it."""
    request: object
    """What is sent."""
    read: Read
    unchanged: Sequence[str] = ()
    """The witnesses that it must leave as they were."""
    watched: Sequence[str] = ()
    """Those that are only read before and after."""
    of_a_sweep: bool = False
    """It is a read of all pages, and has no step of its own but this."""
    outline: str | None = None


async def answered(outcome: Outcome, context: Context) -> list[Finding]:
    """The reading of a variant of which any answer will do. A 429 is none: the request was not looked at."""
    if why := outcome.seen.error or outcome.seen.pages_unread:
        return [unobserved(why)]
    if outcome.request and outcome.request["status"] == 429:
        return [unobserved("it was answered 429, so nothing was shown; give the target a `max_rate`")]
    return [held()]


class Control(Struct):
    """A step that is about to run, or has, with the outcomes of its own request and its variants in the order sent."""

    written: Step
    outcome: Outcome
    context: Context
    of_row: Context
    """That of the row's try, before any step chose who acts."""
    setting: Setting
    outcomes: list[Outcome]
    anew: Callable[[], Awaitable["Control"]]
    """The same step, with its actor's credentials as they are by then, and a new `fresh`."""

    @property
    def step(self) -> Step:
        return self.outcome.step

    @property
    def witnesses(self) -> list[str]:
        return [*self.step.changed, *self.step.unchanged]

    async def perform(self) -> None:
        self.outcomes.append(self.outcome)
        await Performance(self.outcome, self.context, self.setting).run()

    async def send(self, variant: Variant) -> Outcome:
        own = self.step
        action = "http" if variant.of_a_sweep else own.action
        spec = Map(own.spec.places[variant.key], own.spec.places)
        expect = {"unchanged": variant.unchanged, "either": variant.watched}
        spec.update({action: variant.request, "expect": expect, "whole": variant.of_a_sweep})
        step = Step(action, spec, own.label, captures=own.captures, reveals=own.reveals, refused=own.refused)
        step = replace(step, denied=own.denied if variant.context.identity != self.context.identity else None)
        step = replace(step, no_control=own.no_control, outline=variant.outline or own.outline)
        outcome = Outcome(step, f"{self.outcome.label}, {variant.label}", user=variant.context.identity.name)
        self.outcomes.append(outcome)
        await Performance(outcome, variant.context, self.setting, variant.read, self.context).run()
        return outcome
