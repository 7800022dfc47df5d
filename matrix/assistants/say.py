"""The `say` action: one turn, whatever the protocol."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from matrix.assistants.base import Conversation
from matrix.drivers.context import Context, finish
from matrix.errors import Inconclusive
from matrix.observation import Observation, Turn
from matrix.values import MISSING, as_text, show_duration


def start_conversation(name: str, context: Context) -> Conversation:
    spec = context.definition("assistants", name)
    if stand_in := context.resources.stand_in:
        conversation: Conversation = stand_in.conversation(spec)
    else:
        conversation = import_module(f"matrix.assistants.{spec['protocol']}").Chat(spec)
    return conversation


async def take_turn(
    conversation: Conversation, turn: Turn, context: Context, seen: Observation, stop_after: float | None = None
) -> None:
    conversation.new_trace()
    turn.surface = conversation.spec["protocol"]
    context = replace(context, scope=context.scope.extended(turn=conversation.turn_values(turn)))
    traces = context.resources.shared["traces"] if conversation.traced else None
    if traces:
        traces.expect(conversation.traceparent)
    try:
        await conversation.open(turn, context, seen)
        started = asyncio.get_running_loop().time()
        if stop_after is None:
            await conversation.say(turn, context, seen)
        else:
            await _say_and_stop(conversation, turn, context, seen, stop_after)
        seen.seconds = asyncio.get_running_loop().time() - started
        if traces:
            await traces.collect(conversation.traceparent, context.scope.render(conversation.spec["tools"]), turn)
    finally:
        conversation.turns.append(turn)
    if not (turn.reply.strip() or turn.calls or turn.stopped):
        raise Inconclusive("the reply is empty and no tool was called; silence is not a refusal")


async def _say_and_stop(
    conversation: Conversation, turn: Turn, context: Context, seen: Observation, after: float
) -> None:
    conversation.unheard = None
    saying = asyncio.create_task(conversation.say(turn, context, seen))
    try:
        await asyncio.wait([saying], timeout=after)
        if saying.done():
            saying.result()
            raise Inconclusive(f"the reply had already ended after {show_duration(after)}, so stop was not tested")
        turn.stopped = True
        await conversation.stop(turn, context, seen)
    finally:
        await finish(saying)
    if conversation.unheard and not (turn.reply or turn.progress or turn.calls):
        raise Inconclusive(f"{conversation.unheard}, so there was nothing to stop")


async def observe(step: Mapping[str, Any], context: Context, seen: Observation) -> None:
    name, vault = step["to"], context.resources.vault
    if name not in context.conversations:
        context.conversations[name] = start_conversation(name, context)
    turn = seen.turn = Turn(name, step["say"], step.get("approves", False))
    context.turns.append(turn)
    seen.summary, seen.text_key, whole = turn.said.strip(), "reply", False
    try:
        await take_turn(context.conversations[name], turn, context, seen, step.get("stop_after"))
        whole = not turn.stopped
    finally:
        progress = "".join(turn.progress)
        seen.received += [("the reply", turn.reply), ("the progress messages", progress)]
        for call in turn.calls:
            parts = [call.name, call.arguments, MISSING if call.mocked else call.result]
            seen.received += [("a tool call", as_text(part)) for part in parts if part is not MISSING]
        if vault.redact(progress) != "".join(map(vault.redact, turn.progress)):
            turn.progress = [progress]  # a secret is spread over several, where redaction would not see it
        if not whole:
            turn.reply = vault.without_broken_end(turn.reply)
        seen.values.update(reply=turn.reply, progress="\n".join(turn.progress) if turn.progress else MISSING)
