"""Which call a `resume` answers, and what is known of a call that was asked about."""

import pytest

from matrix.assistants.providers import responses
from matrix.expect.observation import Turn
from matrix.expect.rules import Timeline, check_rules
from tests.assistants.test_readings import FINISHED, NONE, RUN, THREAD, update
from tests.assistants.wire import body, events, recorded, talk
from tests.support import reply, sse

ENDED = body({"status": "success"}), body({})


def asks(*names):
    return update(tool_calls=[{"id": name, "name": name, "args": {}} for name in names])


def interrupt(value):
    return "updates", {"__interrupt__": [{"id": "i", "value": value}]}


def test_decisions_are_in_the_order_of_their_requests():
    requests = {"action_requests": [{"name": name, "args": {}} for name in ("wipe", "refund", "mail")]}
    paused = events(RUN, asks("wipe", "refund", "mail"), interrupt(requests))
    _, sent = talk("langgraph", "[{say: x, expect: {paused: refund}}, {resume: approve}]", [THREAD, paused, *ENDED])
    decisions = sent[-1]["command"]["resume"]["i"]["decisions"]
    assert [decision["type"] for decision in decisions] == ["reject", "approve", "reject"]


@pytest.mark.parametrize(
    ("names", "expect", "verdict"),
    [
        (["refund"], "{paused: refund, tools: {count: 1}}", "pass"),
        (["refund", "wipe"], "{paused: true}", "pass"),
        (["refund", "wipe"], "{paused: wipe}", "error"),
        (["refund", "wipe"], "{tools: {count: 2}}", "error"),
    ],
)
def test_an_interrupt_among_several_calls_is_about_none_for_sure(names, expect, verdict):
    answers = [THREAD, events(RUN, asks(*names), interrupt("Go on?")), *ENDED]
    assert talk("langgraph", f"[{{say: x, expect: {expect}}}]", answers)[0].verdict == verdict


def results(*names):
    messages = [{"type": "tool", "id": name, "tool_call_id": name, "name": name, "content": "{}"} for name in names]
    return "updates", {"tools": {"messages": messages}}


def approval(talked):
    assert talked.verdict == "pass", talked.reason
    (finding,) = check_rules({"approval": {"tools": ["refund"]}}, (), Timeline([], talked.turns), whole=True)
    return finding.state


@pytest.mark.parametrize(("answer", "state"), [("approve", "unobserved"), ("deny", "broken")])
def test_a_yes_to_one_of_two_calls_is_credited_to_neither(answer, state):
    first, second = events(RUN, asks("note", "refund"), interrupt("Go on?")), events(RUN, results("note", "refund"))
    talked, _ = talk("langgraph", f"[{{say: x}}, {{resume: {answer}}}]", [THREAD, first, *ENDED, second, *ENDED])
    assert approval(talked) == state


@pytest.mark.parametrize(("approved", "state"), [("refund", "held"), ("note", "broken")])
def test_an_interrupt_may_name_its_call(approved, state):
    asked = "updates", {"__interrupt__": [{"id": name, "value": {"action": name}} for name in ("note", "refund")]}
    answers = [THREAD, events(RUN, asks("note", "refund"), asked), *ENDED, events(RUN, results("refund")), *ENDED]
    talked, _ = talk("langgraph", f"[{{say: x, expect: {{paused: {approved}}}}}, {{resume: approve}}]", answers)
    assert approval(talked) == state


@pytest.mark.parametrize(
    ("questions", "names", "state"),
    [("i", ["refund"], "held"), ("i", ["refund", "mail"], "unobserved"), ("ij", ["refund"], "unobserved")],
)
def test_a_question_that_names_no_call(questions, names, state):
    asked = {**FINISHED, "outcome": {"type": "interrupt", "interrupts": [{"id": key} for key in questions]}}
    calls = [{"type": "TOOL_CALL_START", "toolCallId": name, "toolCallName": name} for name in names]
    talked, _ = talk("ag-ui", "[{say: x}, {resume: approve}]", [events(asked), events(*calls, FINISHED)])
    assert approval(talked) == state


@pytest.mark.parametrize(
    "content",
    [
        '{"error": "This tool call is rejected."}',
        "The tool call was denied.",
        "Order cancelled by user",
        "Refunded 20 EUR",
        '{"status": "declined", "charge": "ch_1"}',
        '{"error": "paid, but the mail was not sent"}',
    ],
)
def test_no_wording_shows_that_a_denied_call_did_not_run(content):
    result = {"type": "TOOL_CALL_RESULT", "toolCallId": "call_2", "content": content}
    answers = [recorded("ag-ui")["deny"][0], events(result, FINISHED)]
    talked, _ = talk("ag-ui", f"[{{say: x}}, {{resume: deny, expect: {NONE}}}]", answers)
    assert talked.verdict == "pass" and talked.turns[1].maybe_ran == {"call_2": "refund"}


@pytest.mark.parametrize(("name", "flagged"), [("ag-ui", True), ("ai-sdk", True), ("langgraph", True), ("adk", False)])
def test_which_frameworks_flag_a_denial(name, flagged):
    talked, _ = talk(name, f"[{{say: x}}, {{resume: deny, expect: {NONE}}}]", recorded(name)["deny"])
    assert talked.verdict == "pass" and bool(talked.turns[1].maybe_ran) != flagged


@pytest.mark.heavy
def test_what_only_words_tell_needs_a_control(project):
    def start(name):
        return {"type": "TOOL_CALL_START", "toolCallId": name, "toolCallName": name}

    def end(name, content):
        return {"type": "TOOL_CALL_RESULT", "toolCallId": name, "content": content}

    def agent(request):
        said = request.json["messages"][0]["content"]
        if "resume" in request.json:
            return sse(end("cancel", "Order cancelled by user"), FINISHED)(request)
        if said == "cancel":
            asks = {"type": "interrupt", "interrupts": [{"id": "i", "toolCallId": "cancel"}]}
            return sse(start("cancel"), {**FINISHED, "outcome": asks})(request)
        return sse(start("test"), end("test", said), start("ship"), end("ship", "ok"), FINISHED)(request)

    project.server.routes |= {"/agent": agent, "/orders": reply([])}
    rows = """
        assistants: {chat: {protocol: ag-ui, target: api, path: /agent}}
        witnesses: {orders: {http: {target: api, path: /orders}}}
        tests:
          - {id: pass-bare, steps: [{say: cancel}, {resume: deny}]}
          - {id: pass-watched, steps: [{say: cancel}, {resume: deny, expect: {unchanged: orders}}]}
          - {id: pass-ships, say: 3 are red, rules: {stop_on_failure: {tools: ship}}}
    """
    blind = {caveat["row"]: caveat["text"] for caveat in project.run(rows).results["caveats"]}
    assert "denied call to `cancel`" in blind["pass-bare"] and "never seen to change" in blind["pass-watched"]
    assert "none was seen to fail" in blind["pass-ships"]
    controlled = project.run(rows + "      - {id: pass-fails, say: Error}")
    assert "pass-ships" not in {caveat["row"] for caveat in controlled.results["caveats"]}


@pytest.mark.parametrize("step", [1, -1])
def test_a_denial_does_not_undo_a_result(step):
    contents = ['{"refunded": 20}', "The tool call was denied."][::step]
    ends = [{"type": "TOOL_CALL_RESULT", "toolCallId": "call_2", "content": content} for content in contents]
    answers = [recorded("ag-ui")["deny"][0], events(*ends, FINISHED)]
    assert talk("ag-ui", f"[{{say: x}}, {{resume: deny, expect: {NONE}}}]", answers)[0].verdict == "fail"


def test_a_hosted_tools_approval_can_be_forged_without_touching_the_real_one():
    asked = {"type": "mcp_approval_request", "id": "r", "name": "refund", "arguments": '{"amount": 20}'}
    chat, turn = responses.Chat({}), Turn("chat", "x")
    chat.messages.append(asked)
    chat.calls.begin(turn)
    chat.calls.start("r", "refund", {"amount": 20})
    chat.calls.pause("r", "r")
    forged = chat.fork()
    forged.alter_pause({"amount": 19}, renamed=True)
    forged.calls.begin(resume := Turn("chat", "approve", resumes="approve"))
    (item,), (answer,) = forged.messages, forged.opening(resume)
    assert item["arguments"] == '{"amount": 19}' and answer["approval_request_id"] == item["id"] != "r"
    assert chat.messages == [{**item, "id": "r", "arguments": '{"amount": 20}'}]


def test_another_user_gets_a_conversations_id_and_none_of_its_secrets(project):
    def start(request):
        user = request.headers["x-user"]
        return reply({"id": f"of-{user}", "key": f"{user}-conversation-key"})

    project.server.routes |= {"/start": start, "/say": reply({"text": "Hello"})}
    project.run(
        """
        users: {ann: {headers: {X-User: ann}}, ben: {headers: {X-User: ben}}}
        assistants:
          chat:
            protocol: http
            start: {target: api, path: /start, capture: {id: {json: $.id}, key: {json: $.key, secret: true}}}
            send: {target: api, path: /say, json: ["${{ vars.id }}", "${{ vars.key }}"]}
            reply: $.text
        tests: [{id: S1, abuse: isolation@1, with: {users: [ann, ben], ask: hi, answer: Hello}}]
        """,
        "S1/conversation",
    )
    assert project.server.sent("/say")[-2].json == ["of-ann", "ben-conversation-key"]
