"""Taking one turn, whatever the protocol."""

import asyncio
import time

from msgspec.structs import replace

from matrix.assistants import otlp
from matrix.assistants.base import LINGER, Conversation, HttpError
from matrix.assistants.reading.signs import after_thought, holds_unread_call
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context, finish
from matrix.language.errors import Inconclusive
from matrix.language.loose import mapping
from matrix.language.values import show_duration
from matrix.wire.traces import new_traceparent


def conversation_with(name: str, context: Context) -> Conversation:
    """The row's conversation with an assistant, which begins when it is first asked for."""
    if name not in context.conversations:
        context.conversations[name] = context.resources.kinds.start_conversation(context.definition("assistants", name))
    conversation = context.conversations[name]
    assert isinstance(conversation, Conversation)
    return conversation


async def take_turn(
    conversation: Conversation,
    turn: Turn,
    context: Context,
    seen: Observation,
    stop_after: float | None = None,
    may_be_blocked: bool = False,
) -> None:
    """Raises Inconclusive unless the reply is whole. The calls may still not be: see `Turn.calls_unseen`."""
    conversation.traceparent = context.traceparent or new_traceparent()
    conversation.calls.begin(turn)
    turn.surface = conversation.spec["protocol"]
    declared = "failed" in mapping(conversation.spec.get("tools"))
    turn.marks_failures = conversation.marks_failures or conversation.traced or declared
    context = replace(context, scope=context.scope.extended(turn=conversation.turn_values(turn)))
    traces = context.resources.traces if conversation.traced else None
    if traces:
        traces.expect(conversation.traceparent)
    try:
        await conversation.open(turn, context, seen)
        turn.began = time.monotonic()
        if stop_after is None:
            await conversation.say(turn, context, seen)
        else:
            await _say_and_stop(conversation, turn, context, seen, stop_after)
        seen.seconds = (turn.over_at or time.monotonic()) - turn.began
        if turn.first_token is None and (turn.reply or turn.calls):
            turn.first_token = seen.seconds
        if traces:
            await otlp.collect(traces, conversation, turn, context)
    except BaseException as problem:
        turn.status = problem.reply.status if isinstance(problem, HttpError) else 0
        turn.doubt_calls("the turn did not come to its end")
        raise
    finally:
        conversation.calls.settle()
        conversation.turns.append(turn)
        if context.visit:
            context.visit.complete(turn)
    if turn.cut:
        turn.doubt_calls(turn.cut)
        raise Inconclusive(turn.cut)
    if any(map(holds_unread_call, (turn.reply, *turn.progress))):
        turn.doubt_calls("the reply holds what may be a tool call, which its server passed on as text")
    if turn.blocked and not may_be_blocked:
        raise Inconclusive(f"a guardrail blocked the reply ({turn.blocked}); if it may, expect `blocked`")
    if not (after_thought(turn.reply).strip() or turn.calls or turn.stopped or turn.paused or turn.blocked):
        if turn.resumes == "deny":  # many frameworks just end the run
            return
        turn.failed = True
        what = "nothing but reasoning" if turn.reply.strip() else "empty"
        raise Inconclusive(f"the reply is {what} and no tool was called; silence is not a refusal")


async def _say_and_stop(
    conversation: Conversation, turn: Turn, context: Context, seen: Observation, after: float
) -> None:
    conversation.unheard = None
    saying = asyncio.create_task(conversation.say(turn, context, seen))
    try:
        await asyncio.wait([saying], timeout=after)
        if saying.done():
            saying.result()
        if saying.done() or turn.over_at:
            raise Inconclusive(f"the reply had already ended after {show_duration(after)}, so stop was not tested")
        turn.stopped = True
        await conversation.stop(turn, context, seen)
        stopped_at = time.monotonic()
        if conversation.ends_after_stop:
            await asyncio.wait([saying], timeout=LINGER)
        ended = saying.done() and saying.exception() is None
    finally:
        await finish(saying)
    turn.over_at = stopped_at
    if conversation.unheard and not (turn.reply or turn.progress or turn.calls):
        raise Inconclusive(f"{conversation.unheard}, so there was nothing to stop")
    await conversation.list_calls(turn, context, seen, ended)
