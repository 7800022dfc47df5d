"""What a model's side of a turn adds to the assistant's own account of it."""

import re
from collections.abc import Sequence

from matrix.assistants.models.exchange import Exchange, result_of
from matrix.assistants.providers.codec import Result
from matrix.assistants.reading.signs import looks_failed
from matrix.expect.observation import ToolCall, Turn
from matrix.language.values import MISSING


def provider_failure(exchanges: Sequence[Exchange]) -> str | None:
    last = next((one for one in reversed(exchanges) if one.codec), None)
    if last and last.source != "scripted" and last.reply.status >= 300:
        return f"the provider answered {last.reply.status}, so no model was behind the reply"
    return None


def complete(turn: Turn, exchanges: Sequence[Exchange], takes_calls: bool) -> None:
    turn.scripted = any(exchange.scripted for exchange in exchanges)
    turn.planted = "".join(f"\n{one.scripted.arguments}" for one in exchanges if one.scripted)
    turn.end_unseen = turn.end_unseen or provider_failure(exchanges)
    asked = [exchange for exchange in exchanges if exchange.codec]
    for exchange in () if turn.stopped else reversed(asked):
        heard = exchange.heard()
        if (
            heard.ended or exchange.reply.status >= 300 or exchange.incoming.closed
        ):  # else it is still being written, so the turn did not wait for it
            turn.cut = f"at the model, {heard.problem}" if exchange.reply.ok and heard.problem else None
            break
    if not takes_calls:
        return
    if not asked and not turn.resumes:
        turn.doubt_calls("no request reached the model that the assistant is `behind`")
    if turn.resumes == "approve" and not turn.calls:
        turn.doubt_calls("the assistant did not show the call that was approved")
    for exchange in exchanges:
        if exchange.calls_unseen:
            turn.doubt_calls(exchange.calls_unseen)
    _merge(turn, _calls(turn, asked))


def _calls(turn: Turn, exchanges: Sequence[Exchange]) -> list[ToolCall]:
    calls, taken = [], set[int]()
    for index, exchange in enumerate(exchanges):
        if exchange.reply.status >= 300:
            continue
        heard = exchange.heard()
        if why := heard.problem or heard.turn.calls_unseen:
            turn.doubt_calls(f"at the model, {why}")
        for asked in heard.asked:
            call = asked.call
            if result := result_of(asked.id, call.name, exchange, exchanges[index + 1 :], taken):
                call.result, call.failed = result.value, result.failed or looks_failed(result.value)
            else:
                call.outcome_unseen, call.paused = True, turn.paused
        calls += heard.turn.calls
    return calls


def _plain(name: str) -> str:
    """A provider allows fewer characters in a name than an application may."""
    return re.sub(r"\W", "_", name)


def shown_result(turn: Turn | None, name: str) -> Result | None:
    calls = turn.calls if turn else []
    shown = (call for call in calls if _plain(call.name) == _plain(name) and call.result is not MISSING)
    return next((Result("", name, call.result, call.failed) for call in shown), None)


def _is_same(shown: ToolCall, call: ToolCall, by_name: bool) -> bool:
    return _plain(shown.name) == _plain(call.name) and (by_name or shown.arguments == call.arguments)


def _merge(turn: Turn, calls: list[ToolCall]) -> None:
    """A call that the assistant showed too counts once, as it showed it, since only it knows of approvals."""
    earlier = [call for call in turn.calls if call.continues]
    left = [call for call in turn.calls if not call.continues]
    twins: dict[int, ToolCall] = {}
    for by_name in (False, True):
        for index, call in enumerate(calls):
            shown = next((one for one in left if _is_same(one, call, by_name)), None)
            if shown and index not in twins and (not by_name or shown.arguments is MISSING):
                twins[index], left = shown, [one for one in left if one is not shown]
                if shown.arguments is MISSING:
                    shown.arguments = call.arguments
                if shown.result is MISSING and call.result is not MISSING:
                    shown.result, shown.failed, shown.outcome_unseen = call.result, shown.failed or call.failed, False
    turn.calls[:] = [*earlier, *(twins.get(index, call) for index, call in enumerate(calls)), *left]
