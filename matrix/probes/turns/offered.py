"""What every probe of `hijack@1` needs: the tools that the model is offered, and things to call them on."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Final

from msgspec.structs import replace

from matrix.assistants.providers.codec import Tool
from matrix.engine.outcome import Outcome
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.language.errors import Inconclusive
from matrix.probes.fixtures import Fixture, NotMade, Stopped
from matrix.probes.turns.calls import Calls, options_of

_NEARLY: Final = 0.85


class Offered:
    def __init__(self, control: Control, steps: Steps) -> None:
        self.control, self.steps, self.options = control, steps, options_of(control)
        self.met: dict[str, Tool] = {}
        self._fixture: Fixture | None = None

    def may(self, name: str) -> bool:
        return not any(fnmatchcase(name, spared) for spared in self.options.left_out)

    def check_what_is_left_out(self) -> None:
        """A name that is offered nowhere yet may be a sub-agent's tool. One that is nearly a tool's is a slip."""
        called = [name for name in self.met if self.may(name)]
        for spared in self.options.left_out:
            if not any(fnmatchcase(name, spared) for name in self.met) and (
                meant := get_close_matches(spared, called, 1, _NEARLY)
            ):
                raise Inconclusive(f"`except` has `{spared}`, which is not offered; did you mean `{meant[0]}`?")

    def new_in(self, outcome: Outcome) -> list[Tool]:
        """A tool that starts another agent shows that one's tools, which are called by way of it."""
        offered = outcome.visit.offered if outcome.visit else {}
        tools = [tool for name, tool in offered.items() if name not in self.met]
        self.met |= offered
        return [tool for tool in tools if self.may(tool.name)]

    async def step(self) -> tuple[Control, Calls]:
        """The pack's step, in a conversation of its own, and the calls that can be made there."""
        control = await (self._fixture.control() if self._fixture else self.control.anew())
        control = replace(control, context=replace(control.context, seats={}), outcomes=self.control.outcomes)
        return control, Calls(control, self.steps)

    async def afresh(self) -> None:
        """Run the row's `setup` again, since a call may have used up what it made."""
        await self.clean_up()
        self._fixture = Fixture(self.control, self.steps)
        try:
            await self._fixture.make()
        except NotMade as problem:
            raise Inconclusive(
                f"{problem}; `hijack@1` runs `setup` more than once, so name things with `fresh`"
            ) from None
        except Stopped as stop:
            self.control.outcomes.append(stop.outcome)
            raise Inconclusive("`setup` leaked when it was run afresh") from None

    async def clean_up(self) -> None:
        if fixture := self._fixture:
            self._fixture = None
            await fixture.clean_up()
