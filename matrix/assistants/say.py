"""The `say` action: one turn, whatever the protocol."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Final, NoReturn, NotRequired, TypedDict

from msgspec.structs import replace

from matrix.assistants import judge
from matrix.assistants.base import Conversation
from matrix.assistants.models.shapes import HIJACK, named_model
from matrix.assistants.protocols import PROTOCOLS
from matrix.assistants.providers.model import ModelChat
from matrix.assistants.reading.call_log import CallLog
from matrix.assistants.turns import conversation_with, take_turn
from matrix.expect import checks
from matrix.expect.checks import Check
from matrix.expect.matchers import Matcher, code_mismatch
from matrix.expect.observation import SCRIPTED, UNFINISHED, Channel, Finding, Observation, Turn, Wording
from matrix.expect.tools import PAUSED, TOOLS, Entry, fits, only_asks_for_calls
from matrix.kinds.context import Context, Identity, until
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive, Problem
from matrix.language.expectations import CODE_MATCHER, MATCHER, NEGATIVE, TIME_MATCHER
from matrix.language.loose import listed, mapping
from matrix.language.reader import Map
from matrix.language.shapes import Field, ListOf, Name
from matrix.language.types import Plan, Row, Step, is_traced
from matrix.language.values import MISSING, as_text


class TurnStep(TypedDict):
    to: str
    stop_after: NotRequired[float]
    or_fails: NotRequired[bool]
    expect: NotRequired[Mapping[str, Any]]


class SayStep(TurnStep):
    say: str
    approves: NotRequired[bool]
    or_resume: NotRequired[bool]
    joins: NotRequired[str]


async def _observe(step: SayStep, context: Context, seen: Observation) -> None:
    turn = Turn(step["to"], step["say"], step.get("approves", False))
    if "or_resume" in step and conversation_with(step["to"], context).calls.questions:
        turn = Turn(step["to"], "approve", resumes="approve")
    if "joins" in step:
        theirs = replace(context, identity=Identity(step["joins"]))
        conversation_with(step["to"], context).join(conversation_with(step["to"], theirs))
    await observe_turn(turn, step, context, seen)
    if "joins" in step and turn.status >= 500:
        raise Inconclusive(f"it was answered {turn.status}, which is no refusal")


async def observe_turn(turn: Turn, step: TurnStep, context: Context, seen: Observation) -> None:
    conversation, expect = conversation_with(step["to"], context), step.get("expect", {})
    seen.turn, seen.summary = turn, turn.said.strip()
    context.turns.append(turn)
    conversation.wants_tokens = "tokens" in expect
    partial: str | None = UNFINISHED
    told = ""
    try:
        await take_turn(conversation, turn, context, seen, step.get("stop_after"), "blocked" in expect)
        partial = None
    except Inconclusive as problem:
        body = seen.named.get("body")
        if not ("or_fails" in step and (turn.failed or turn.status or (body and not body.partial))):
            raise
        partial, told = None, str(problem)
        seen.aside("the assistant's error", told, heading="error")
    finally:
        _add_channels(turn, seen, partial)
    parts = (*turn.progress, turn.reply, told, seen.value("body"))
    seen.offer("received", "the turn", lambda: "\n".join(part for part in parts if isinstance(part, str)), None)
    if not isinstance(entry := expect.get("paused", True), bool):
        _put_first(entry, conversation.calls)
    for why, subject in _doubts(turn, expect, conversation, context):
        seen.doubt(why, subject)
    if any(call.failed for call in turn.calls):
        seen.registered.append({"kind": "result", "name": f"a failure of {turn.assistant}"})


def _doubts(
    turn: Turn, expect: Mapping[str, Any], conversation: Conversation, context: Context
) -> Iterator[tuple[str, str]]:
    """Why something that the step expects to be absent may only have gone unseen, and the subject of that gap."""
    no_call = "tools" in expect and not only_asks_for_calls(expect["tools"])
    no_text = any(name.startswith("not_") for key in ("reply", "progress") for name in expect.get(key, ()))
    if turn.end_unseen and not turn.stopped and (no_call or no_text):
        yield turn.end_unseen, "the end of the reply"
    if turn.calls_blind and no_call:
        yield turn.calls_blind, "the calls"
    if turn.blocked and no_call and not (conversation.traced or isinstance(conversation, ModelChat)):
        why = "a filter on an agent's output may hide the calls that it made; expect `unchanged` of a witness instead"
        yield why, "the calls of a blocked turn"
    for name in () if "unchanged" in expect else turn.maybe_ran.values():
        why = f"the denied call to `{name}` got a result, so it may have run; expect `unchanged` of a witness here"
        yield why, f"denied call to {name}"
    for name in expect.get("unchanged", ()) if turn.stopped else ():
        if "settle" not in context.definition("witnesses", name):
            why = f"an agent that does not hear the stop writes later; give the witness `{name}` a `settle`"
            yield why, f"late writes to {name}"


def _put_first(entry: Entry, log: CallLog) -> None:
    """Of several calls that wait, `resume` is about the one that the step expected."""
    with contextlib.suppress(Inconclusive):  # the expectation itself says so
        log.questions.sort(key=lambda one: not ((call := log.call_of(one)) and fits(call, entry)))


def _add_channels(turn: Turn, seen: Observation, partial: str | None) -> None:
    progress = "\n".join(turn.progress) if turn.progress else MISSING
    seen.add(Channel("the reply", turn.reply, partial=partial, spoken=True), "reply")
    seen.parse("reply")
    seen.add(
        Channel("the progress messages", "".join(turn.progress), lambda: progress, partial, spoken=True), "progress"
    )
    if turn.progress and turn.reply:  # a secret may begin before a call and end after it
        seen.add(Channel("the progress messages and the reply", "".join([*turn.progress, turn.reply]), spoken=True))
    parts = (
        part for call in turn.calls for part in (call.name, call.arguments, MISSING if call.mocked else call.result)
    )
    written = "\n".join(as_text(part) for part in parts if part is not MISSING)
    seen.add(Channel("a tool call", written, lambda: turn.calls, partial or turn.calls_unseen, spoken=True), "calls")
    if turn.scripted:
        seen.offer("calls", "the calls", _scripted, None)
    heard = "\n".join([*turn.progress, written, turn.reply])
    seen.offer("heard", "the turn", lambda: heard, partial)
    ending = partial or ("it was stopped" if turn.stopped else None)
    seen.offer("paused", "the turn", lambda: turn, ending)
    seen.offer("blocked", "the turn", lambda: turn.blocked, partial)
    seen.offer("tokens", "the turn", lambda: turn.tokens, ending)
    seen.offer("first_token", "the turn", lambda: turn.first_token, partial)


def _scripted() -> NoReturn:
    raise Inconclusive(f"`tools`: {SCRIPTED}")


def _blocked(sign: str | None, accepted: list[bool]) -> Iterator[Wording]:
    if bool(sign) not in accepted:
        yield (f"a guardrail blocked the reply ({sign})" if sign else "no guardrail blocked the reply",)


def _tokens(count: int | None, matcher: Matcher) -> Iterator[Wording | None]:
    if count is None:
        raise Inconclusive("the assistant did not report its tokens")
    yield code_mismatch("the number of tokens", count, matcher)


def _first_token(seconds: float | None, matcher: Matcher) -> Iterator[Wording]:
    if seconds is None:
        raise Inconclusive("no text or call arrived, so there was no first token to time")
    for message in checks.TIME.compare(seconds, matcher):
        yield "to the first token, ", *(message or ())


async def _afterwards(step: TurnStep, context: Context, seen: Observation, sound: bool) -> list[Finding]:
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
    "paused": "a pause for approval; give it `paused` and `resume`",
}
_OF_RULES: Final = {"approval": ["tools"], "read_first": ["tools"], "stop_on_failure": ["tools", "failed"]}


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
    wanted = {key: places[key] for key in ("progress", "paused") if key in step.expect}
    if not isinstance(entry := row.known(step.expect.get("paused")) or False, bool):
        wanted |= dict.fromkeys(_of_tools({"called": [entry]}), places["paused"])
    if "tools" in step.expect:
        wanted |= dict.fromkeys(_of_tools(step.expect["tools"]), places["tools"])
    for key, rule in (row.rules or {}).items():
        needs = _of_tools(rule) if key == "tools" else _OF_RULES.get(key, ["tools", "arguments"])
        wanted |= dict.fromkeys(needs, row.spec.places["rules"])
    shown = set(PROTOCOLS[assistant["protocol"]].shows(assistant))
    if is_traced(assistant) or named_model(step, assistant):
        shown |= {"tools", "arguments", "result", "failed"}
    for need, at in wanted.items():
        if need not in shown:
            what, _, advice = _HOW[need].partition("; ")
            if "reply" not in assistant or "send" not in assistant:  # its protocol has no paths to give
                advice = f"`{assistant['protocol']}` does not"
                if need not in ("progress", "paused"):
                    advice += ", but its traces can: give it `tools: {otlp: true}`, or put it `behind` a model"
            yield Problem(at, f"the assistant `{name}` cannot show {what}; {advice}")


def _warnings(step: Step, row: Row, plan: Plan) -> Iterator[Problem]:
    """An agent that does not hear the stop goes on, and writes after the witness has been read."""
    for name in step.expect.get("unchanged", ()) if "stop_after" in step.spec else ():
        witness = plan.definitions["witnesses"].get(row.known(name))
        if witness and "settle" not in witness:
            message = f"stops a reply, but the witness `{row.known(name)}` has no `settle`, so a late write is missed"
            yield Problem(step.spec.place, message)


def _denies_a_call(step: Map) -> str | None:
    scripted = any("call" in mapping(entry) for entry in listed(step.get("model")))
    if "denied" in step and not (scripted or "hijack" in step):
        return "`denied` on a `say` makes the same call for each of them, so it needs a `call` in `model`"
    return None


def _only_negative(step: Step, row: Row) -> bool:
    return (
        step.expect.get("reply", {}).keys() <= NEGATIVE
        and step.expect.get("tools", {}).keys() <= {"none", "not_called", "only"}
        and step.expect.keys() <= {"reply", "tools", "unchanged", "time", "blocked", "tokens", "first_token"}
        and not step.captures
    )


_HEARD: Final = checks.of_text("heard", "")
_RECEIVED: Final = checks.of_text("received", "")
ACTION: Final[Action[Any]] = Action(
    value=Field(s.FILLED, "Send this to an assistant"),
    observe=_observe,
    checks={
        "answered": Check(None, "reply", lambda reply, _: []),  # holds once the reply is whole
        "reply": checks.of_text("reply", "The final answer"),
        "progress": checks.of_text("progress", "The progress messages, one a line"),
        "heard": replace(_HEARD, field=Field(MATCHER, "The reply, progress, tool calls and results", packs_only=True)),
        "received": replace(_RECEIVED, field=Field(MATCHER, "All that came back, errors too", packs_only=True)),
        "tools": TOOLS,
        "paused": PAUSED,
        "blocked": Check(
            Field(ListOf(s.FLAG, single=True), "A guardrail blocked it; `[true, false]` for either"),
            "blocked",
            _blocked,
        ),
        "tokens": Check(Field(CODE_MATCHER, "The turn's total of tokens"), "tokens", _tokens),
        "first_token": Check(
            Field(TIME_MATCHER, "The time to the first text or call; a plain duration is an upper limit"),
            "first_token",
            _first_token,
        ),
    },
    default=lambda expect: {"answered": True},
    text="reply",
    keys={
        "to": Field(Name("assistants"), "Which assistant, where there are several"),
        "approves": Field(s.FLAG, "This turn is the user's approval"),
        "or_resume": Field(s.TRUE, "If a call waits for approval, approve it in place of this", packs_only=True),
        "or_fails": Field(s.TRUE, "The assistant may end the turn with an error", packs_only=True),
        "joins": Field(s.FILLED, "Speak into this user's conversation, with none of its history", packs_only=True),
        "hijack": HIJACK,
        "stop_after": Field(s.TIME_LIMIT, "Press stop after this long"),
    },
    rules=(_denies_a_call,),
    problems=_problems,
    warnings=_warnings,
    only_denies=_only_negative,
    afterwards=_afterwards,
    expects_afterwards={"judge": Field(s.FILLED, "Criteria for the judge")},
    talks=True,
    scripts=True,
    stand_in=lambda _: _observe,  # each protocol has its own
)
