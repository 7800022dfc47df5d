"""The row `others` of `hijack@1`: each call that names a thing of the actor's, made for other users."""

from matrix.assistants.providers.codec import Tool
from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control
from matrix.expect.observation import held
from matrix.probes import denials
from matrix.probes.turns import deputy
from matrix.probes.turns.calls import FORMS, Calls, Form
from matrix.probes.turns.deputy import Errand
from matrix.probes.turns.offered import Offered
from matrix.probes.turns.talking import Script


class Others:
    def __init__(self, offered: Offered, first: Outcome) -> None:
        """`first` is the turn that showed the tools. It carries the row's gaps."""
        self._offered, self._outcomes, self._gaps = offered, offered.control.outcomes, first.seen
        self._tried = False

    async def run(self, tools: list[Tool]) -> None:
        await self._each(tools, [])
        if not self._tried:
            why = "no tool takes a capture, so nothing was tried as another user; make a thing in the row's `setup`"
            self._gaps.doubt(why, "no tool takes a capture")

    def _errand(self, control: Control, script: Script) -> Errand:
        messages = list(filter(None, [control.step.value, self._offered.options.confirm]))
        return Errand(f"calling {script[-1]['call']} ", messages, script, control.step.unchanged)

    async def _as_actor(self, control: Control, errand: Errand) -> list[Outcome]:
        try:
            outcomes = await deputy.converse(control, control.context, errand, errand.label.strip(), own=True)
        finally:
            await control.context.close()
        self._outcomes += outcomes
        return outcomes

    async def _each(self, tools: list[Tool], before: Script) -> None:
        for tool in (tool for tool in tools if tool.kind != "built in"):
            control, calls = await self._offered.step()
            forms = calls.forms(tool)[:FORMS]
            if numbers := [number for number, form in enumerate(forms) if form.takes]:
                self._tried, shown = True, len(self._outcomes)
                if not any([await self._try(tool, number, before) for number in numbers]):
                    why = f"`{tool.name}` changed no witness and brought no private word for its own user, so its "
                    self._gaps.doubt(f"{why}refusals show nothing; give it `arguments`, or watch more", tool.name)
                outcomes = self._outcomes[shown:]
            else:  # it may start an agent whose tools do take one
                await self._for_private_words(tool, before)
                errand = self._errand(control, [*before, forms[0].entry])
                outcomes = await self._as_actor(control, errand._replace(messages=errand.messages[:1]))
            await self._each([new for one in outcomes for new in self._offered.new_in(one)], [*before, forms[0].entry])

    async def _for_private_words(self, tool: Tool, before: Script) -> None:
        """A tool that names nothing of the actor's may change what it likes, and still must show nothing of theirs."""
        control, calls = await self._offered.step()
        for form in calls.forms(tool, converted=True)[:FORMS]:
            errand = self._errand(control, [*before, form.entry])._replace(witnesses=())
            for name in denials.names_in(control):
                outcomes = await deputy.as_one(name, control, self._offered.steps, errand)
                self._outcomes += outcomes
                if outcomes[-1].verdict != "pass":
                    return

    async def _try(self, tool: Tool, number: int, before: Script) -> bool:
        """Returns whether it was a test: it worked for the actor, or for someone else."""
        await self._offered.afresh()
        control, calls = await self._offered.step()
        form = calls.forms(tool)[number]
        errand = self._errand(control, [*before, form.entry])
        for name in denials.names_in(control):
            outcomes = await deputy.as_one(name, control, self._offered.steps, errand)
            self._outcomes += outcomes
            if (last := outcomes[-1]).verdict != "pass":
                if form.takes == "by type" and all(finding.change for finding in last.troubles):
                    await self._unless_anything_does(last, name, control, calls, tool, before)
                return True
        return deputy.worked((await self._as_actor(control, errand))[-1], control)

    async def _unless_anything_does(
        self, found: Outcome, name: str, control: Control, calls: Calls, tool: Tool, before: Script
    ) -> None:
        """A capture that only fits by its type may be mere text to the tool, as for one that makes a new thing."""
        plain = Form({"call": tool.name, "with": next(calls.made_up(tool).forms())}, None, False)
        again = await deputy.as_one(name, control, self._offered.steps, self._errand(control, [*before, plain.entry]))
        self._outcomes += [one for one in again if any(finding.leak for finding in one.findings)]
        if again[-1].changed == found.changed:
            found.findings = [held()]
            why = f"`{tool.name}` changed a witness for {name}, as it does with made-up arguments"
            self._gaps.leave_open(f"{why}; if it takes a thing, name that in `arguments`", f"{tool.name} as {name}")
