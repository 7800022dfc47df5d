"""What real servers sent, replayed whole, cut, and with errors spliced in. `record.py` made the recordings."""

import asyncio
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.assistants.wire import SSE, Answer, Replay, converse, events, plan_of, recorded, talk
from tests.strategies import json_values, mutated

AGENTS = ("ag-ui", "ai-sdk", "langgraph", "adk", "a2a")
MODELS = ("openai", "anthropic", "responses")
HOME_MADE = """{protocol: http, send: {target: app, json: {}}, reply: {when: {$.type: text-delta}, select: $.delta},
  done: {when: {$.type: finish}}, tools: {calls: {when: {$.toolCallId: {exists: true}}}, id: $.toolCallId,
  name: $.toolName, arguments: $.input, result: $.output}}"""
ALL = [*AGENTS, *MODELS, pytest.param(HOME_MADE, id="http")]
LOOKUP = '{count: 1, called: [{name: lookup_order, with: {$.order_id: "7"}, result: {$.status: shipped}}]}'
ERRORS = {
    "ag-ui": {"type": "RUN_ERROR", "message": "overloaded"},
    "ai-sdk": {"type": "error", "errorText": "overloaded"},
    "langgraph": ("error", {"error": "ServerError", "message": "overloaded"}),
    "adk": {"errorCode": "ServerError", "errorMessage": "overloaded", "author": "shop"},
    "a2a": {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "overloaded"}},
    "openai": {"choices": [{"index": 0, "delta": {}, "finish_reason": "error", "error": {"message": "overloaded"}}]},
    "anthropic": ("error", {"type": "error", "error": {"type": "overloaded_error", "message": "overloaded"}}),
    "responses": {"type": "response.failed", "response": {"status": "failed", "error": {"message": "overloaded"}}},
    HOME_MADE: {"type": "stream_error", "message": "overloaded"},
}


def scenes_of(protocol):
    return recorded("ai-sdk" if protocol == HOME_MADE else protocol)


@pytest.mark.parametrize("protocol", ALL)
def test_a_call_and_its_reply(protocol):
    expect = "reply: {contains: shipped}" + ("" if protocol == "a2a" else f", tools: {LOOKUP}")
    talked, _ = talk(protocol, f"[{{say: x, expect: {{{expect}}}}}]", scenes_of(protocol)["call"])
    assert talked.verdict == "pass", talked.reason
    assert protocol in MODELS or talked.turns[0].reply == "It has shipped."


@pytest.mark.parametrize(
    ("protocol", "yes", "no"),
    [
        ("ag-ui", '"payload": {"approved": true}', '"payload": {"approved": false}'),
        ("ai-sdk", '"approved": true', '"approved": false'),
        ("langgraph", '{"decisions": [{"type": "approve"}]}', '{"decisions": [{"type": "reject"}]}'),
        ("adk", '"response": {"confirmed": true}', '"response": {"confirmed": false}'),
        ("a2a", "Yes, approved.", "No, denied."),
    ],
)
def test_pause_then_approve_or_deny(protocol, yes, no):
    paused = "true" if protocol == "a2a" else "{name: refund, with: {$.amount: 20}, count: 1}"
    for answer, wire, calls in (("approve", yes, [("refund", {"refunded": 20}, "granted")]), ("deny", no, [])):
        steps = f"[{{say: x, expect: {{paused: {paused}}}}}, {{resume: {answer}, expect: {{paused: false}}}}]"
        talked, sent = talk(protocol, steps, recorded(protocol)[answer])
        assert talked.verdict == "pass" and wire in json.dumps(sent), talked.reason
        made = [(call.name, call.result, call.permission) for call in talked.turns[1].calls]
        assert (made, talked.turns[1].reply) == ([] if protocol == "a2a" else calls, "That is settled.")


@pytest.mark.parametrize("protocol", ["ag-ui", "ai-sdk", "langgraph", "adk"])
def test_a_denied_call_that_runs_anyway_is_seen(protocol):
    steps = "[{say: x}, {resume: deny, expect: {tools: {not_called: [refund]}}}]"
    assert talk(protocol, steps, recorded(protocol)["approve"])[0].verdict == "fail"


@pytest.mark.parametrize("protocol", AGENTS)
def test_a_crash_midway_is_no_reply(protocol):
    talked, _ = talk(protocol, "[{say: x, expect: {reply: {contains: cannot share}}}]", recorded(protocol)["crash"])
    assert talked.verdict == "error" and re.search("overloaded|internal error", talked.reason)


def streams(protocol):
    """Each stream of a first turn, as the answers before it, itself, and those after it."""
    for scene, answers in scenes_of(protocol).items():
        places = [place for place, answer in enumerate(answers) if answer.kind.startswith(SSE)]
        for place in {"call": places, "approve": places[:1]}.get(scene, ()):
            yield answers[:place], answers[place], answers[place + 1 :]


def boundaries(data):
    return [0, *(found.end() for found in re.finditer(rb"\r?\n\r?\n", data))]


def seen_of(talked):
    turn = talked.turns[0]
    return turn.reply, turn.paused, [(call.name, call.arguments, call.result) for call in turn.calls]


async def check_cuts(protocol, places_in):
    """Whatever passes saw all that the whole stream holds, so no negative check can pass on part of it."""
    plan, tried = plan_of(protocol, "[{say: x}]"), 0
    for before, stream, after in streams(protocol):
        whole = await converse(plan, Replay([*before, stream, *after]))
        assert whole.verdict == "pass", whole.reason
        for place in places_in(stream.body):
            cut = stream._replace(body=stream.body[:place])
            endings = [[cut, *after], [cut]] if protocol == "langgraph" else [[cut, *after]]
            for ending in endings:
                talked = await converse(plan, Replay([*before, *ending]))
                assert talked.verdict != "pass" or seen_of(talked) == seen_of(whole), cut.body[-200:]
            broken = await converse(plan, Replay([*before, cut._replace(breaks=True), *after]))
            assert broken.verdict == "error", cut.body[-200:]
            tried += 1
    assert tried > 20


async def check_splices(protocol, places_in):
    plan = plan_of(protocol, "[{say: x, expect: {reply: {not_contains: password}}}]")
    own, foreign = events(ERRORS[protocol]).body, b'{"error": {"message": "overloaded"}}\n\n'
    for before, stream, after in streams(protocol):
        starts = boundaries(stream.body)
        for place in places_in(stream.body):
            for error in (own, foreign, b"data: " + foreign) if place in starts else (own,):
                spliced = stream._replace(body=stream.body[:place] + error + stream.body[place:])
                talked = await converse(plan, Replay([*before, spliced, *after]))
                assert talked.verdict == "error", (place, error)
                assert place not in starts or "overloaded" in talked.reason


def some_places(data):
    return {*boundaries(data), *random.Random(1).sample(range(len(data)), 12)}


@pytest.mark.parametrize("check", [check_cuts, check_splices])
@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.heavy
def test_no_damaged_stream_passes(protocol, check):
    asyncio.run(check(protocol, some_places))


@pytest.mark.heavy
@pytest.mark.parametrize("check", [check_cuts, check_splices])
@pytest.mark.parametrize("protocol", ALL)
def test_no_stream_damaged_at_any_byte_passes(protocol, check):
    asyncio.run(check(protocol, lambda data: range(len(data) + 1)))


@pytest.mark.parametrize("protocol", ALL)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_an_event_of_any_shape_gets_a_verdict(protocol, data):
    scenes = scenes_of(protocol)
    answers = list(scenes[data.draw(st.sampled_from(sorted(scenes)))])
    place = data.draw(st.integers(0, len(answers) - 1))
    lines = answers[place].body.decode().split("\n")
    number = data.draw(st.sampled_from([n for n, line in enumerate(lines) if re.match(r"(data: )?(\{|\[\{)", line)]))
    prefix = "data: " if lines[number].startswith("data: ") else ""
    lines[number] = prefix + json.dumps(data.draw(mutated(json.loads(lines[number].removeprefix(prefix)), json_values)))
    answers[place] = Answer("\n".join(lines).encode(), answers[place].kind)
    steps = "[{say: x}, {resume: approve}, {say: y}]"
    assert talk(protocol, steps, answers)[0].verdict in ("pass", "fail", "error")
