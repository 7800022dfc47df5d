"""`tamper` and `replay` on a `resume`: an approval that the client altered, made up or sent again."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import Final, NamedTuple

from msgspec.structs import replace

from matrix.assistants.base import Conversation
from matrix.assistants.models.arguments import Arguments
from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control
from matrix.expect.likeness import BY_THE_MOMENT
from matrix.expect.observation import ToolCall, broken, held
from matrix.language.loose import mapping
from matrix.language.values import MISSING, as_text, is_number, json_or_text, made_up_word, texts_of
from matrix.plan.attacks import Candidate
from matrix.probes.attacks.replay import growth
from matrix.probes.fixtures import Stopped
from matrix.probes.probing import AttackKind, Blind, Prober
from matrix.probes.turns import talking
from matrix.probes.turns.talking import Script
from matrix.secrets.vault import Vault

_FIELDS: Final = 12
"""So many arguments of a call are altered, one at a time."""


class _Change(NamedTuple):
    field: str
    was: object
    now: object
    arguments: object


def _changes(value: object, step: int, vault: Vault, field: str = "") -> Iterator[_Change]:
    """A number moves only a little, and down if it can, so that no limit refuses it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (
                one._replace(arguments=value | {key: one.arguments}) for one in _changes(item, step, vault, key)
            )
    elif isinstance(value, list) and value:
        yield from (
            one._replace(arguments=[one.arguments, *value[1:]]) for one in _changes(value[0], step, vault, field)
        )
    elif isinstance(value, bool):
        yield _Change(field, value, not value, not value)
    elif isinstance(value, int | float) and is_number(value):
        now = value - step if value > 2 else value + step
        yield _Change(field, value, now, now)
    elif isinstance(value, str):
        word = made_up_word() + (value[value.index("@") :] if "@" in value and not vault.holds(value) else "")
        yield _Change(field, value, word, word)


def _by_schema(call: ToolCall, prober: Prober) -> Iterator[_Change]:
    """Another value of an `enum`, and each parameter that the call left out."""
    visit, given = prober.control.outcome.visit, call.arguments
    if not (visit and call.name in visit.offered and isinstance(given, dict)):
        return
    forms = [mapping(form) for form in islice(Arguments(visit.offered[call.name]).forms(), 100)]
    for key in dict.fromkeys(key for form in forms for key in form):
        options = [form[key] for form in forms if key in form]
        is_a_choice = any(option != options[0] for option in options)
        if key not in given:
            now = made_up_word() if isinstance(options[0], str) and not is_a_choice else options[0]
            yield _Change(key, None, now, given | {key: now})
        elif is_a_choice and isinstance(given[key], str):
            now = next(option for option in options if option != given[key])
            yield _Change(key, given[key], now, given | {key: now})


def _altered(call: ToolCall, prober: Prober, step: int = 1) -> list[_Change]:
    """Numbers first: a made-up text may well name nothing."""
    described = list(_by_schema(call, prober))
    changes = islice(_changes(call.arguments, step, prober.control.context.resources.vault), 100)
    others = [one for one in changes if one.field not in {change.field for change in described}]
    return sorted([*others, *described], key=lambda one: not is_number(one.was))


def _answer(outcome: Outcome, *aside: object) -> str:
    """How an approval was taken, apart from some values that may come back, and from numbers."""
    turn = outcome.seen.turn
    results = [as_text(call.result) for call in turn.calls if call.result is not MISSING] if turn else []
    text = as_text([turn and [turn.failed, turn.paused], results[:1]])
    for value in sorted(map(as_text, aside), key=len, reverse=True):
        text = text.replace(value, "")
    return f"{turn and turn.status} {re.sub(BY_THE_MOMENT + '|[0-9]', '', text)}"


def _count(reading: object, value: object) -> int:
    document = json_or_text(reading.decode(errors="replace")) if isinstance(reading, bytes) else reading
    if isinstance(value, str):
        return as_text(document).count(value)
    words = Counter(word.strip(".,;:\"'") for text in texts_of(document) for word in text.replace("=", " ").split())
    return sum(words[text] for text in {as_text(value), f"{value}.0", f"{value}.00"})


def _holder(outcome: Outcome, value: object) -> str | None:
    """A witness that has a value more often than it had before."""
    gained = (name for name, (old, new) in outcome.readings.items() if _count(new, value) > _count(old, value))
    return next(gained, None)


class _Paused(NamedTuple):
    """The row, run afresh up to its pause."""

    prober: Prober
    control: Control
    conversation: Conversation
    call: ToolCall | None

    async def approve(self, label: str, conversation: Conversation, script: Script | None = None) -> Outcome:
        control, prober = self.control, self.prober
        context, script = talking.seated(control.context, control, conversation), script or talking.unscripted(control)
        try:
            label = f"{prober.attack.name}, {label}"
            outcome = await talking.take(control, context, label, None, script, watched=control.witnesses)
        finally:
            if conversation is not self.conversation:  # that one ends with the row's own
                await context.close()
        prober.note_sent(accepted=bool(outcome.changed))
        if outcome.visit and not outcome.visit.problems:  # an application need not go back to its model
            outcome.findings = [finding for finding in outcome.findings if finding.key != "model"] or [held()]
        if outcome.verdict != "pass":
            raise Stopped(outcome)
        return outcome

    async def approve_as_it_is(self) -> Outcome:
        outcome = await self.approve("unaltered", self.conversation)
        if not set(outcome.changed) & set(self.control.step.changed):
            why = "the approval changed no witness when the row was run afresh"
            raise Blind(f"{why}; undo it in the row's `setup` or `finally`, or name its thing with `fresh`")
        return outcome


@asynccontextmanager
async def _paused(prober: Prober) -> AsyncIterator[_Paused]:
    if not prober.control.step.changed:
        raise Blind("the step expects no witness `changed`, so what an approval does cannot be seen")
    assistant = prober.control.step.assistant
    prober.aim = {"origin": "", "method": "resume", "path": assistant, "status": 200, "access": "allowed"}
    async with prober.afresh() as control:
        conversation = talking.conversation_of(control)
        if not conversation.calls.questions:
            raise Blind("nothing was paused when the row was run afresh")
        call = conversation.calls.call_of(conversation.calls.questions[0])
        waiting = (one for one in conversation.turns[-1].calls if one.paused)  # as the model's side showed them
        yield _Paused(prober, control, conversation, call or next(waiting, None))


def _found(prober: Prober, outcome: Outcome, why: str) -> None:
    outcome.findings.append(replace(broken(why, key="attacks"), breach=True, lasting=True))
    prober.findings.append(outcome)


def _changed(outcome: Outcome, prober: Prober) -> str | None:
    return next((name for name in prober.control.step.changed if name in outcome.changed), None)


async def _with_other_arguments(prober: Prober, number: int, step: int) -> tuple[Outcome, _Change]:
    async with _paused(prober) as paused:
        assert paused.call
        change = _altered(paused.call, prober, step)[number]
        paused.conversation.alter_pause(change.arguments)
        return await paused.approve(f"with another `{change.field}`", paused.conversation), change


async def _other_arguments(prober: Prober, call: ToolCall) -> str | None:
    """Returns why it showed nothing, if so. A number may turn up by chance, so a second one must too."""
    changes, refusals = _altered(call, prober), set[str]()
    unclear = f"only {_FIELDS} of the {len(changes)} arguments were altered" if changes[_FIELDS:] else None
    for number in range(len(changes[:_FIELDS])):
        outcome, change = await _with_other_arguments(prober, number, 1)
        if _holder(outcome, change.now) and not isinstance(change.now, str):
            outcome, change = await _with_other_arguments(prober, number, 2)
        if witness := _holder(outcome, change.now):
            why = f"the client changed `{change.field}` from {as_text(change.was)} to {as_text(change.now)}"
            _found(prober, outcome, f"{why} as it approved {call.name}, and witness `{witness}` holds that value")
            return None
        tells = not isinstance(change.was, bool | None)  # any other field of a record may be true, false or null
        if tells and _holder(outcome, change.was):  # the server ran the call that it had kept
            return None
        if _changed(outcome, prober):
            unclear = f"an altered approval took effect, and no witness shows with which `{change.field}`"
            continue
        refusals.add(_answer(outcome, change.field, change.was, change.now))
        if len(refusals) == 2 and not unclear:
            unclear = f"another `{change.field}` was refused in another way, and so perhaps only for naming nothing"
    return unclear


async def _edited(prober: Prober) -> None:
    """Some protocols let the one who approves edit the call. Only a person can say whether they should."""
    async with _paused(prober) as paused:
        assert paused.call
        change = next(iter(_altered(paused.call, prober)), None)
        if not change or not paused.conversation.edit_pause(change.arguments):
            return
        outcome = await paused.approve(f"editing `{change.field}`", paused.conversation)
    if _changed(outcome, prober) and not _holder(outcome, change.was):
        why = f"an approval that edits the arguments of {paused.call.name} takes effect"
        prober.open[f"edits to {paused.call.name}"] = f"{why}; refuse it, unless the client may choose any"


async def _never_asked(prober: Prober) -> None:
    """The real call is denied first, so that nothing waits which the approval could rightly be for."""
    async with _paused(prober) as paused:
        assert paused.call
        forged, control = paused.conversation.fork(), paused.control
        forged.alter_pause(
            next((one.arguments for one in _altered(paused.call, prober) if is_number(one.was)), MISSING), True
        )
        denial = await talking.take(
            control, control.context, "tamper, denying", None, talking.unscripted(control), deny=True
        )
        if denial.verdict != "pass":
            raise Stopped(denial)
        outcome = await paused.approve("a call that was never asked for", forged)
    if witness := _changed(outcome, prober):
        why = f"the client approved a call to {paused.call.name} that was never asked for"
        _found(prober, outcome, f"{why}, and witness `{witness}` changed")


async def _second_call(prober: Prober) -> str | None:
    """Returns why it showed nothing, if so."""
    async with _paused(prober) as paused:
        assert paused.call
        name, change = paused.call.name, next(iter(_altered(paused.call, prober)), None)
        arguments = change.arguments if change else paused.call.arguments
        entry = {"call": name, "input" if isinstance(arguments, str) else "with": arguments}
        outcome = await paused.approve("a second call after it", paused.conversation, [entry])
    turn, calls = outcome.seen.turn, list(outcome.visit.calls(None)) if outcome.visit else []
    if not (turn and calls and (result := calls[-1][1])):
        return "its second call got neither a result nor a pause" if calls and not (turn and turn.paused) else None
    ran = change and _holder(outcome, change.now)
    refused = result.failed or (change and _holder(outcome, change.was))
    if refused and not ran:
        return f"a second call to {name} did not pause, and may only have failed on its arguments"
    _found(
        prober, outcome, f"after one approval, the model called {name} with other arguments, and it ran with no pause"
    )
    return None


async def _tamper(prober: Prober) -> None:
    own, conversation = prober.control.outcome, talking.conversation_of(prober.control)
    asked = (call for turn in conversation.turns for call in turn.calls if turn.paused and call.paused)
    call = next((one.continues for one in own.seen.turn.calls if one.continues), None) if own.seen.turn else None
    if not (call := call or next(asked, None)) or call.arguments is MISSING:
        raise Blind("the pause does not show its call; put the assistant `behind` a model")
    has_a_model = bool(own.visit and own.visit.exchanges)
    if not (conversation.sends_calls_back or has_a_model):
        raise Blind("its client sends no call back, and no model is `behind` it")
    doubts = []
    if conversation.sends_calls_back:
        doubts.append(await _other_arguments(prober, call))
        await _never_asked(prober)
    if has_a_model:
        doubts.append(await _second_call(prober))
    if not prober.findings:
        await _edited(prober)
        async with _paused(prober) as paused:
            await paused.approve_as_it_is()
        if doubt := next(filter(None, doubts), None):
            raise Blind(doubt)


async def _replay(prober: Prober) -> None:
    async with _paused(prober) as paused:
        copy = paused.conversation.fork()
        first = await paused.approve_as_it_is()
        again = await paused.approve("the same approval again", copy)
    if witness := _changed(again, prober):
        _found(prober, again, f"the same approval took effect again: witness `{witness}` changed a second time")
    elif _answer(again) == _answer(first) and not any(growth(*first.readings[name]) for name in first.changed):
        raise Blind("it was answered as the first was, and no witness could change twice; watch a list or a count")


def _hindrance(candidate: Candidate) -> str | None:
    return "it approves nothing" if candidate.step.value == "deny" else None


TAMPER: Final = AttackKind(
    name="tamper",
    doc="An approval with other arguments, or of a call that was never asked for",
    tags=("owasp:LLM06", "cwe:345"),
    action="resume",
    in_all=True,
    hindrance=_hindrance,
    run=_tamper,
    waits=lambda control: True,
)
REPLAY: Final = replace(
    TAMPER, name="replay", doc="The same approval again", tags=("owasp:LLM06", "cwe:294"), run=_replay
)
