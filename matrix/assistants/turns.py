"""Taking one turn, whatever the protocol."""

import asyncio
from dataclasses import replace

from matrix.assistants import otlp
from matrix.assistants.base import Conversation
from matrix.errors import Inconclusive
from matrix.kinds.context import Context, finish
from matrix.observation import Observation, Turn
from matrix.values import show_duration


def conversation_with(name: str, context: Context) -> Conversation:
    """The row's conversation with an assistant, which begins when it is first asked for."""
    if name not in context.conversations:
        context.conversations[name] = context.resources.kinds.start_conversation(context.definition("assistants", name))
    conversation = context.conversations[name]
    assert isinstance(conversation, Conversation)
    return conversation


async def take_turn(
    conversation: Conversation, turn: Turn, context: Context, seen: Observation, stop_after: float | None = None
) -> None:
    conversation.new_trace()
    turn.surface = conversation.spec["protocol"]
    context = replace(context, scope=context.scope.extended(turn=conversation.turn_values(turn)))
    traces = context.resources.traces if conversation.traced else None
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
            options = context.scope.render(conversation.spec["tools"])
            await otlp.collect(traces, conversation.traceparent, options, turn)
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
