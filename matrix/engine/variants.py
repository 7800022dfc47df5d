"""Variants of a step's request: the same one from another sender, or with one thing altered.

The step's own request is their control. It shows that what a variant did not get was there to be had.
"""

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.step import Performance, Read, Setting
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
    unchanged: list[str] = []
    """The witnesses that it must leave as they were."""


class Control(Struct):
    """A step that is about to run, or has, with the outcomes of its own request and its variants in the order sent."""

    written: Step
    outcome: Outcome
    context: Context
    setting: Setting
    outcomes: list[Outcome]

    @property
    def step(self) -> Step:
        return self.outcome.step

    async def perform(self) -> None:
        self.outcomes.append(self.outcome)
        await Performance(self.outcome, self.context, self.setting).run()

    async def send(self, variant: Variant) -> Outcome:
        own = self.step
        spec = Map(own.spec.places[variant.key], own.spec.places)
        spec.update({own.action: variant.request, "expect": {"unchanged": variant.unchanged}})
        step = Step(own.action, spec, own.label, captures=own.captures, reveals=own.reveals, refused=own.refused)
        step = replace(step, no_control=own.no_control, outline=own.outline)
        outcome = Outcome(step, f"{self.outcome.label}, {variant.label}", user=variant.context.identity.name)
        self.outcomes.append(outcome)
        await Performance(outcome, variant.context, self.setting, variant.read, self.context).run()
        return outcome
