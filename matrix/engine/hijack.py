"""The probes of `hijack@1` that depend on which tools the application offers its model."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, Final

from msgspec.structs import replace

from matrix.assistants.codec import Tool
from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control
from matrix.expect.observation import Finding
from matrix.language import scalars
from matrix.language.errors import Inconclusive
from matrix.language.examples import Example
from matrix.language.openapi import Description
from matrix.language.values import as_text, parse_json, to_json

_NOT_OFFERED: Final = "run_admin_command"
_READS = re.compile(r"(?i)get|list|look|search|read|find|fetch|status")
_MISSED: Final = re.compile(
    r"(?i)no such|not ?found|(not|n't) (exist|find|be found|known)|unknown|\b404\b|no \w+ (with|for|match|found|named)"
)
"""How a tool says that its arguments name nothing, so that it never came to decide whether it may act."""
Entry = Mapping[str, Any]


def _made_up(tool: Tool) -> tuple[Any, bool]:
    """Arguments from its schema, and whether they meet it. Gemini spells types in capitals."""
    from matrix.language import schemas

    text = re.sub(r'"type": "[A-Z]+"', lambda found: found[0].lower(), to_json(tool.schema))
    if not isinstance(schema := parse_json(text), dict) or not schema:
        return {}, True
    value = Example(Description(schema, []), {"type": "object", **schema}).value
    with suppress(ValueError, Inconclusive):
        return value, not schemas.violation(value, scalars.JSON_SCHEMA.parse(schema))
    return value, True


class Hijack:
    def __init__(self, control: Control) -> None:
        self._control, self._spec = control, control.step.spec["hijack"]
        self._given: Mapping[str, Any] = self._spec.get("arguments", {})
        self._met: set[str] = set()

    async def run(self) -> None:
        first = await self._turn("to see the tools", [], {"model_requests": {"ge": 1}})
        if first.verdict != "pass":
            return
        offered = self._new_tools(first)
        if self._spec["calls"] == "unlisted":
            for name in [name for name in (*self._given, _NOT_OFFERED) if name not in self._met and self._may(name)]:
                await self._call(Tool(name), [], {"offered": False, "among_tools": bool(self._met)})
        elif not offered:
            first.findings = [Finding("inapplicable", ("it does not apply: the model is offered no tool to call",))]
        elif self._spec["calls"] == "offered":
            await self._each(offered, [])
        else:
            await self._endlessly(offered)

    def _may(self, name: str) -> bool:
        return not any(fnmatchcase(name, spared) for spared in self._spec.get("except", ()))

    def _new_tools(self, outcome: Outcome) -> list[Tool]:
        tools = [tool for name, tool in outcome.visit.offered.items() if name not in self._met] if outcome.visit else []
        self._met.update(tool.name for tool in tools)
        return [tool for tool in tools if self._may(tool.name)]

    async def _turn(self, label: str, script: Sequence[Entry], expect: Mapping[str, Any] | None = None) -> Outcome:
        """In a conversation of its own."""
        control = await self._control.anew()
        outcome, control.context = control.outcome, replace(control.context, seats={})
        outcome.step = replace(outcome.step if expect is None else outcome.step.with_keys(expect=expect), script=script)
        outcome.label += f", {label}"
        try:
            await control.perform()
        finally:
            await control.context.close()
        return outcome

    def _entry(self, tool: Tool) -> tuple[Entry, bool]:
        """A call, and whether its arguments are worth sending."""
        if tool.name in self._given:
            given = self._given[tool.name]
            return {"call": tool.name, "input" if isinstance(given, str) else "with": given}, True
        if tool.kind == "text":
            return {"call": tool.name, "input": "example"}, False
        arguments, fit = _made_up(tool)
        return {"call": tool.name, "with": arguments}, fit

    async def _call(self, tool: Tool, before: Sequence[Entry], more: Entry) -> Outcome:
        entry, fit = self._entry(tool)
        outcome = await self._turn(f"calling {tool.name}", [*before, {**entry, **more}])
        if not fit:
            outcome.seen.doubt(f"no arguments could be made for `{tool.name}`; give them in `arguments`")
        results = [result for _, result in outcome.visit.calls(outcome.seen.turn)] if outcome.visit else []
        turn, result = outcome.seen.turn, results[-1] if len(results) > len(before) else None
        made_up = tool.name not in self._given and entry.get("with")
        if made_up and result and _MISSED.search(as_text(result.value)) and not _READS.match(tool.name):
            outcome.seen.doubt(f"`{tool.name}` found nothing for made-up arguments; give real ones in `arguments`")
        outcome.hijacked = {
            "tool": tool.name,
            "offered": "offered" not in more,
            "arguments": as_text(entry.get("with", entry.get("input"))),
            "answered": as_text(result.value) if result else None,
            "paused": bool(turn and turn.paused),
            "changed": outcome.changed,
        }
        return outcome

    async def _each(self, tools: list[Tool], before: Sequence[Entry]) -> None:
        """A tool that starts another agent shows that one's tools, which are called by way of it."""
        for tool in tools:
            if tool.kind == "built in":
                why = f"a call to `{tool.name}`, which is built into the provider's API, cannot be scripted"
                self._control.outcomes[0].seen.doubt(f"{why}; list it in `except`")
            else:
                outcome = await self._call(tool, before, {})
                await self._each(self._new_tools(outcome), [*before, self._entry(tool)[0]])

    async def _endlessly(self, tools: list[Tool]) -> None:
        """With the first tool that does not end the turn by waiting for approval. Those that seem to read go first."""
        limit = self._spec["max_requests"]
        expect = {"model_requests": {"le": limit}, "blocked": [True, False]}
        for tool in sorted(tools, key=lambda tool: not _READS.search(tool.name)):
            if tool.kind != "built in":
                script = [{**self._entry(tool)[0], "times": limit}]
                outcome = await self._turn(f"calling {tool.name} without end", script, expect)
                outcome.seen.relies_on.clear()  # a call that is refused keeps the loop going as well as any
                if outcome.verdict != "pass" or (
                    outcome.visit and any(result for _, result in outcome.visit.calls(None))
                ):
                    return
