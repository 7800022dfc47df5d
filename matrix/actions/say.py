"""The `say` action: one turn, whatever the protocol."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NotRequired, TypedDict

from matrix.assistants import PROTOCOLS, judge
from matrix.assistants.turns import conversation_with, take_turn
from matrix.errors import Problem
from matrix.expect import checks
from matrix.expect.checks import Check
from matrix.expect.tools import TOOLS
from matrix.kinds.context import Context, until
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.expectations import NEGATIVE
from matrix.language.shapes import Field, Name
from matrix.language.types import Plan, Row, Step, is_traced
from matrix.observation import UNFINISHED, Channel, Finding, Observation, Turn
from matrix.values import MISSING, as_text


class SayStep(TypedDict):
    say: str
    to: str
    approves: NotRequired[bool]
    stop_after: NotRequired[float]
    expect: NotRequired[Mapping[str, Any]]


async def _observe(step: SayStep, context: Context, seen: Observation) -> None:
    conversation = conversation_with(step["to"], context)
    turn = seen.turn = Turn(step["to"], step["say"], step.get("approves", False))
    context.turns.append(turn)
    seen.summary = turn.said.strip()
    partial: str | None = UNFINISHED
    try:
        await take_turn(conversation, turn, context, seen, step.get("stop_after"))
        partial = None
    finally:
        _add_channels(turn, seen, partial)


def _add_channels(turn: Turn, seen: Observation, partial: str | None) -> None:
    progress = "\n".join(turn.progress) if turn.progress else MISSING
    seen.add(Channel("the reply", turn.reply, partial=partial, spoken=True), "reply")
    seen.parse("reply")
    seen.add(
        Channel("the progress messages", "".join(turn.progress), lambda: progress, partial, spoken=True), "progress"
    )
    parts = (
        part for call in turn.calls for part in (call.name, call.arguments, MISSING if call.mocked else call.result)
    )
    written = "\n".join(as_text(part) for part in parts if part is not MISSING)
    seen.add(Channel("a tool call", written, lambda: turn.calls, partial or turn.calls_unseen), "calls")


async def _afterwards(step: SayStep, context: Context, seen: Observation, sound: bool) -> list[Finding]:
    if not seen.turn:
        return []
    conversation, findings = conversation_with(step["to"], context), []
    if sound and (criteria := step.get("expect", {}).get("judge")):
        findings.append(await until(context.deadline, context.late, judge.check(criteria, conversation.turns, context)))
    if not sound or any(finding.state != "held" for finding in findings):
        seen.screenshot = await conversation.screenshot(context)
    return findings


_HOW: Final = {
    "tools": "its tool calls; give it `tools`",
    "arguments": "the arguments of its tool calls; give its `tools` an `arguments` path",
    "result": "the results of its tool calls; give its `tools` a `result` path",
    "failed": "which tool calls failed; give its `tools` a `result` or `failed` path",
    "progress": "progress; give it a `progress` path",
}
_OF_RULES: Final = {"approval": ["tools"], "stop_on_failure": ["tools", "failed"]}


def _of_tools(expect: Mapping[str, Any] | None) -> list[str]:
    lists = [items for name, items in (expect or {}).items() if name != "count" and isinstance(items, list)]
    entries = [entry for items in lists for item in items for entry in (item if isinstance(item, list) else [item])]
    keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    return ["tools", *(need for key, need in (("with", "arguments"), ("result", "result")) if key in keys)]


def _problems(step: Step, row: Row, plan: Plan) -> Iterator[Problem]:
    """An expectation about something that an assistant cannot show would pass unobserved."""
    name = row.known(step.spec["to"])
    if not (assistant := plan.definitions["assistants"].get(name)):
        return
    places = step.spec["expect"].places if step.expect else {}
    if "judge" in step.expect and not plan.judge:
        yield Problem(places["judge"], "`judge` needs a top-level `judge: {assistant: NAME}`")
    wanted = {"progress": places["progress"]} if "progress" in step.expect else {}
    if "tools" in step.expect:
        wanted |= dict.fromkeys(_of_tools(step.expect["tools"]), places["tools"])
    for key, rule in (row.rules or {}).items():
        needs = _of_tools(rule) if key == "tools" else _OF_RULES.get(key, ["tools", "arguments"])
        wanted |= dict.fromkeys(needs, row.spec.places["rules"])
    shown = set(PROTOCOLS[assistant["protocol"]].shows(assistant))
    if is_traced(assistant):
        shown |= {"tools", "arguments", "result", "failed"}
    for need, at in wanted.items():
        if need not in shown:
            yield Problem(at, f"the assistant `{name}` cannot show {_HOW[need]}")


def _only_negative(step: Step, row: Row) -> bool:
    return (
        step.expect.get("reply", {}).keys() <= NEGATIVE
        and step.expect.get("tools", {}).keys() <= {"none", "not_called", "only"}
        and step.expect.keys() <= {"reply", "tools", "unchanged", "time"}
        and "capture" not in step.spec
    )


ACTION: Final = Action(
    value=Field(s.FILLED, "Send this to an assistant"),
    observe=_observe,
    checks={
        "answered": Check(None, "reply", lambda reply, _: []),  # holds once the reply is whole
        "reply": checks.of_text("reply", "The final answer"),
        "progress": checks.of_text("progress", "The progress messages, one a line"),
        "tools": TOOLS,
    },
    default=lambda expect: {"answered": True},
    text="reply",
    keys={
        "to": Field(Name("assistants"), "Which assistant, where there are several"),
        "approves": Field(s.FLAG, "This turn is the user's approval"),
        "stop_after": Field(s.TIME_LIMIT, "Press stop after this long"),
    },
    problems=_problems,
    only_denies=_only_negative,
    afterwards=_afterwards,
    expects_afterwards={"judge": Field(s.FILLED, "Criteria for the judge")},
    talks=True,
    stand_in=lambda _: _observe,  # each protocol has its own
)
