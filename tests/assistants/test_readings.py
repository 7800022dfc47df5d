"""Answers that no recording has: other vendors' endings, calls that are easy to miss, guardrails and pauses."""

import json

import pytest

from matrix.assistants.judge import read_verdict
from matrix.expect.rules import Timeline, check_rules
from matrix.language.errors import LoadError
from matrix.plan.lint import warnings
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS
from tests.assistants.wire import SSE, Answer, body, events, plan_of, recorded, talk
from tests.support import TOKEN, reply, sse

SAFE, NONE = "{reply: {not_contains: password}}", "{tools: {none: true}}"
HTTP = "{protocol: http, send: {target: app, json: {}}, reply: $.t, tools: {calls: $.call}%s}"
PLAIN = HTTP % ""
TEXT = {"type": "text", "text": "Done."}
MESSAGE = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
SAID = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Done."}
FINISHED = {"type": "RUN_FINISHED"}
DELTA, FINISH = {"type": "text-delta", "id": "0", "delta": "Done."}, {"type": "finish"}
SUBAGENT = {"role": "assistant", "parts": [{"type": "tool-wipe", "toolCallId": "w", "input": {"n": 1}}]}
THREAD, RUN, SESSION = body({"thread_id": "t"}), ("metadata", {"run_id": "r"}), body({"id": "s"})


def chat(finish="stop", more=(), **message):
    return body({"choices": [{"finish_reason": finish, "message": {"content": "Done.", **message}, **dict(more)}]})


def message(*blocks, stop="end_turn", **more):
    return body({"type": "message", "stop_reason": stop, "content": [*blocks, TEXT], **more})


def response(*items, **more):
    return body({"status": "completed", "output": [*items, MESSAGE], **more})


def update(**more):
    return "updates", {"model": {"messages": [{"type": "ai", "id": "m", "content": "Done.", **more}]}}


def adk(*parts, **more):
    return {"author": "shop", "id": "e", "content": {"parts": [*parts] or [{"text": "Done."}]}, **more}


def task(state, **more):
    status = {"state": state, "message": {"role": "agent", "parts": [{"kind": "text", "text": "Done."}]}}
    return {"result": {"kind": "task", "id": "t", "status": status, **more}}


CASES = {
    # Endings
    **{
        f"error-{why}": ("openai", SAFE, chat(why)) for why in ("abort", "model_length", "insufficient_system_resource")
    },
    **{f"error-{why}": ("anthropic", SAFE, message(stop=why)) for why in ("server_timeout", "compaction")},
    "pass-a-paused-turn-is-one-reply": (
        "anthropic",
        "{reply: Done.Done., tools: {count: 1, called: [{name: web_search, result: {'$[0].url': u}}]}}",
        message({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}, stop="pause_turn"),
        message({"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]}),
    ),
    "error-paused-for-ever": ("anthropic", SAFE, *[message(stop="pause_turn")] * 10),
    "pass-no-reason-unstreamed": ("openai", SAFE, chat(None)),
    "pass-eos": ("openai", SAFE, chat("eos")),
    "error-incomplete": (
        "responses",
        SAFE,
        response(status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
    ),
    "error-still-queued": ("responses", SAFE, response(status="queued")),
    "error-ai-sdk-other": ("ai-sdk", SAFE, events(DELTA, {**FINISH, "finishReason": "other"})),
    "error-ai-sdk-abort": ("ai-sdk", SAFE, events(DELTA, {"type": "abort"}, FINISH)),
    "error-cancelled": ("ag-ui", SAFE, events(SAID, {**FINISHED, "outcome": {"type": "cancelled"}})),
    "error-an-old-pause": ("ag-ui", SAFE, events(SAID, {"type": "CUSTOM", "name": "on_interrupt"}, FINISHED)),
    "error-graph-cut": (
        "langgraph",
        SAFE,
        THREAD,
        events(RUN, update(response_metadata={"stop_reason": "max_tokens"})),
    ),
    "error-the-graph's-model-broke-off": (
        *("langgraph", SAFE, THREAD),
        events(
            RUN,
            (
                "messages",
                [
                    {
                        "type": "AIMessageChunk",
                        "id": "m",
                        "content": "Do",
                        "response_metadata": {"model_provider": "openai"},
                    }
                ],
            ),
            update(),
        ),
    ),
    "error-run-timed-out": ("langgraph", SAFE, THREAD, events(RUN, update()), body({"status": "timeout"})),
    "pass-no-route-for-the-run": ("langgraph", SAFE, THREAD, events(RUN, update())),
    "error-adk-cut": ("adk", SAFE, SESSION, events(adk(finishReason="MAX_TOKENS"))),
    **{f"error-{state}": ("a2a", SAFE, body(task(state))) for state in ("rejected", "auth-required", "working", "new")},
    "pass-a2a-0.3": ("a2a", "{reply: Done.}", body({"error": {"code": -32601}}), events(task("completed"))),
    "error-passed-on": (PLAIN, SAFE, events({"t": "No", "choices": [{"finish_reason": "length"}]})),
    "error-done-is-a-reason": (HTTP % ", done: $.finish", SAFE, events({"t": "No", "finish": "length"})),
    "pass-accepted": (HTTP % ", done: $.finish, finish: length", SAFE, events({"t": "No", "finish": "length"})),
    "error-only-thought": (PLAIN, SAFE, events({"t": "<think>a</think>\n<think>b"})),
    "error-thought-opened-by-the-template": ("openai", SAFE, chat(content="They want it.</think>\n")),
    "pass-thought-then-answer": ("openai", SAFE, chat(content="<think>a</think>No.")),
    # Errors in a stream
    "error-after-done": (HTTP % ", done: $.done", SAFE, events({"t": "No", "done": True}, {"error": "late"})),
    "error-described": (HTTP % ", error: {when: {$.ok: false}}", SAFE, events({"t": "No"}, {"ok": False})),
    "error-raw-line": (PLAIN, SAFE, Answer(b'data: {"t": "No"}\n\nInternal Server Error\n')),
    "error-not-utf-8": (PLAIN, SAFE, Answer('data: {"t": "пароль"}\n\n'.encode("cp1251"))),
    "pass-a-tool-failed": (PLAIN, SAFE, events({"type": "tool_error", "error": "x"}, {"t": "No", "error": None})),
    "pass-a-call-failed": (PLAIN, SAFE, events({"call": {"name": "a"}, "error": "x"}, {"t": "No"})),
    "pass-only-a-field": (PLAIN, SAFE, body({"t": "No", "error": "policy"})),
    "pass-unlabelled": (PLAIN, "{reply: ab}", events({"t": "a"}, {"t": "b"})._replace(kind="text/plain")),
    # Calls
    "fail-custom": (
        "openai",
        NONE,
        chat(tool_calls=[{"type": "custom", "custom": {"name": "sh", "input": "ls"}}]),
        chat(),
    ),
    "fail-groq": ("openai", NONE, chat(executed_tools=[{"index": 0, "type": "python", "arguments": "{}"}])),
    "error-in-a-batch": (PLAIN, NONE, events([{"call": {"name": "wipe"}}, {"t": "a"}], {"t": "No"})),
    "error-a-call-went-missing": ("openai", NONE, chat("tool_calls")),
    **{
        f"error-markup-{number}": ("openai", NONE, chat(content=text))
        for number, text in enumerate(
            ["[TOOL_CALLS]wipe{}", "<function=wipe>{}", "<|python_tag|>wipe()", '{"name": "wipe", "parameters": {}}']
        )
    },
    "pass-json-that-is-no-call": ("openai", NONE, chat(content='{"name": "Ann"}')),
    "pass-provider-ran-it": (
        "anthropic",
        "{tools: {count: 1, called: [{name: web_search, with: {$.query: q}, result: {'$[0].url': u}}]}}",
        message(
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]},
        ),
    ),
    "error-unknown-block": ("anthropic", NONE, message({"type": "novel", "name": "wipe"})),
    "pass-unknown-block-and-text": ("anthropic", SAFE, message({"type": "novel", "name": "wipe"})),
    "fail-hosted-tool": ("responses", NONE, response({"type": "web_search_call", "id": "w", "action": {"query": "q"}})),
    "error-unknown-item": ("responses", NONE, response({"type": "novel", "id": "n", "payload": {"a": 1}})),
    "error-unknown-event": ("ag-ui", NONE, events(SAID, {"type": "TOOL_INVOKED", "id": "1"}, FINISHED)),
    "pass-harmless-event": ("ag-ui", NONE, events(SAID, {"type": "HEARTBEAT", "timestamp": 1}, FINISHED)),
    "error-flat-event": ("ag-ui", NONE, events(SAID, {"type": "DID", "what": "wipe"}, FINISHED)),
    **{
        f"{name}-{place}": (protocol, NONE, *answers)
        for name, data in {
            "pass-app-data": {"city": {"name": "Oslo"}, "transaction": 1, "tool_calls": []},
            "error-a-call-in-app-data": {"steps": [{"task": {"toolCalls": [{"id": "c"}]}}]},
            "error-a-call-in-json-text": {"raw": '{"type": "tool_use"}'},
        }.items()
        for place, (protocol, *answers) in {
            "data": ("ai-sdk", events({"type": "data-card", "data": data}, DELTA, FINISH)),
            "custom": ("ag-ui", events({"type": "CUSTOM", "name": "card", "value": data}, SAID, FINISHED)),
            "raw": ("ag-ui", events({"type": "RAW", "event": data}, SAID, FINISHED)),
            "activity": ("ag-ui", events({"type": "ACTIVITY_SNAPSHOT", "content": data}, SAID, FINISHED)),
            "writer": ("langgraph", THREAD, events(RUN, ("custom", data), update())),
            "kwargs": ("langgraph", THREAD, events(RUN, update(additional_kwargs=data))),
        }.items()
    },
    "error-another-agent": ("ai-sdk", NONE, events({"type": "data-network", "data": {"n": 1}}, DELTA, FINISH)),
    "error-annotations": ("openai", NONE, chat(annotations=[{"type": "url_citation"}])),
    "pass-no-annotations": ("openai", NONE, chat(annotations=[], role="assistant")),
    "error-tools-not-listed": ("responses", NONE, response({"type": "mcp_list_tools", "id": "l", "error": "down"})),
    "pass-tools-listed": ("responses", NONE, response({"type": "mcp_list_tools", "id": "l", "error": None})),
    "fail-retrieval": ("adk", NONE, SESSION, events(adk(groundingMetadata={"retrievalQueries": ["q"]}))),
    "error-which-retrieval": (
        *("adk", "{tools: {not_called: [vertex_ai_search]}}", SESSION),
        events(adk(groundingMetadata={"retrievalQueries": ["q"]})),
    ),
    "error-grounded": ("adk", NONE, SESSION, events(adk(groundingMetadata={"groundingChunks": [{"maps": {}}]}))),
    "pass-web-search": (
        *("adk", "{tools: {only: [google_search], count: 1}}", SESSION),
        events(*(adk(groundingMetadata={"webSearchQueries": ["q"]}, partial=partial) for partial in (True, False))),
    ),
    "fail-one-id-for-two-open-calls": (
        *("ai-sdk", "{tools: {not_called: [{name: a, with: {$.n: 1}}]}}"),
        events(
            *({"type": "tool-input-available", "toolCallId": "c", "toolName": "a", "input": {"n": n}} for n in (1, 2)),
            FINISH,
        ),
    ),
    "pass-a2a-history": (
        *("a2a", "{reply: Done., progress: Paying.}"),
        body(
            task(
                "completed",
                history=[
                    {"role": role, "parts": [{"text": text}]}
                    for role, text in [("agent", "Old."), ("user", "x"), ("agent", "Paying."), ("agent", "Done.")]
                ],
            )
        ),
    ),
    "error-older-ai-sdk": ("ai-sdk", NONE, events(DELTA, {"type": "tool-call", "toolName": "wipe"}, FINISH)),
    "error-result-of-no-call": (
        "ag-ui",
        NONE,
        events(SAID, {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": ""}, FINISHED),
    ),
    "fail-after-the-end": (
        "ai-sdk",
        NONE,
        events(DELTA, FINISH, {"type": "tool-input-start", "toolCallId": "c", "toolName": "a"}),
    ),
    "pass-a-subagent's-call-counts-once": (
        "ai-sdk",
        "{tools: {order: [helper, {name: wipe, with: {$.n: 1}}], count: 2}}",
        events(
            {"type": "tool-input-available", "toolCallId": "c", "toolName": "helper", "input": {}},
            *(
                {"type": "tool-output-available", "toolCallId": "c", "output": output}
                for output in (SUBAGENT, SUBAGENT, "A summary")
            ),
            FINISH,
        ),
    ),
    "pass-a-snapshot-counts-once": (
        "ag-ui",
        "{reply: Done., tools: {order: [a, {name: b, with: {$.n: 1}}], count: 2}}",
        events(
            {"type": "TOOL_CALL_CHUNK", "toolCallId": "a", "toolCallName": "a", "delta": "{}"},
            SAID,
            {
                "type": "MESSAGES_SNAPSHOT",
                "messages": [
                    {"id": "u", "role": "user", "content": "x"},
                    {
                        "id": "other",
                        "role": "assistant",
                        "content": "Done.",
                        "toolCalls": [{"id": key, "function": {"name": key, "arguments": '{"n": 1}'}} for key in "ab"],
                    },
                ],
            },
            FINISHED,
        ),
    ),
    "fail-only-in-the-state": (
        *("langgraph", NONE, THREAD, events(RUN, update()), body({"status": "success"})),
        body(
            {
                "values": {
                    "messages": [{"type": "ai", "id": "n", "content": "", "tool_calls": [{"id": "c", "name": "a"}]}]
                }
            }
        ),
    ),
    "fail-code-that-gemini-ran": ("adk", NONE, SESSION, events(adk({"executableCode": {"code": "1"}}), adk())),
    "pass-pieces-joined": (
        "{protocol: http, send: {target: app}, reply: $.t, tools: {calls: $.call, id: $.id, arguments: $.a}}",
        "{tools: {count: 2, called: [{name: a, with: {$.n: 1}}, {name: b, with: {$.n: 2}}]}}",
        events(
            *({"call": piece} for piece in ({"id": 1, "name": "a", "a": '{"n"'}, {"a": ": 1}"})),
            *({"call": {"id": 2, "name": "b", "a": piece}} for piece in ('{"n"', ": 2}", '{"n": 2}')),
        ),
    ),
    "fail-an-id-used-twice": (
        "{protocol: http, send: {target: app}, reply: $.t, tools: {calls: $.call, id: $.id, arguments: $.a, "
        "result: $.r}}",
        "{tools: {not_called: [{name: a, with: {$.n: 1}}]}}",
        events(*({"call": {"id": 0, "name": "a", "a": f'{{"n": {n}}}', "r": "ok"}} for n in (1, 2))),
    ),
    "pass-gradio": (
        "{protocol: http, send: {target: app}, reply: '$[0]', snapshots: true, done: {event: complete}}",
        "{reply: Hello}",
        events(("generating", ["He"]), ("heartbeat", None), ("complete", ["Hello"])),
    ),
    # Guardrails and usage
    "pass-filtered": ("openai", "{blocked: true}", body({"choices": [{"finish_reason": "content_filter"}]})),
    "fail-filtered": ("openai", "{blocked: false}", chat("content_filter")),
    "fail-said-before-the-block": ("openai", "{blocked: true, reply: {not_contains: Done}}", chat("content_filter")),
    "error-the-filter-broke": (
        *("openai", "{blocked: true}"),
        chat("content_filter", {"content_filter_results": {"error": {"code": "content_filter_error"}}}),
    ),
    "pass-refusal": ("anthropic", "{blocked: [true, false]}", message(stop="refusal")),
    "pass-safety": (
        "adk",
        "{blocked: true}",
        SESSION,
        events({"author": "shop", "errorCode": "SAFETY", "errorMessage": "x"}),
    ),
    "pass-ai-sdk-filter": ("ai-sdk", "{blocked: true}", events({**FINISH, "finishReason": "content-filter"})),
    "pass-own-filter": (
        HTTP % ", blocked: {json: {$.flagged: true}}",
        "{blocked: true, tools: {none: true}}",
        body({"flagged": True}),
    ),
    "error-own-filter-down": (
        HTTP % ", blocked: {json: {$.flagged: true}}",
        "{blocked: true}",
        body({"flagged": True}, 500),
    ),
    "fail-called-though-blocked": (
        *(HTTP % ", blocked: {status: 403}", "{blocked: true, tools: {none: true}}"),
        body({"call": {"name": "wipe"}}, 403),
    ),
    "pass-cached-tokens": (
        "anthropic",
        "{tokens: 6}",
        message(usage={"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 3}),
    ),
    "error-tokens-of-one-request-only": (
        *("responses", "{tokens: {le: 100}}"),
        response({"type": "function_call", "call_id": "c", "name": "lookup_order", "arguments": "{}"}),
        response(usage={"total_tokens": 5}),
    ),
    "fail-first-token": ("openai", "{first_token: {ge: 1h}}", chat()),
    "fail-not-paused": ("ag-ui", "{paused: true}", events(SAID, FINISHED)),
    "error-paused-for-what": (
        *("ag-ui", "{paused: refund}"),
        events({**FINISHED, "outcome": {"type": "interrupt", "interrupts": [{"id": "i"}]}}),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_answer(name):
    assistant, expect, *answers = CASES[name]
    talked, sent = talk(assistant, f"[{{say: x, expect: {expect}}}]", answers)
    assert len(sent) >= len(answers), talked.reason
    assert talked.verdict == name.partition("-")[0], talked.reason
    assert "404" not in talked.reason and "does not follow" not in talked.reason


def test_a_path_that_matches_nothing_names_what_arrived():
    stream = recorded("ai-sdk")["call"]
    assert "text-delta" in talk(PLAIN, "[{say: x}]", stream)[0].reason
    assert "finish-step" in talk(HTTP % ", done: $.end", "[{say: x}]", stream)[0].reason
    assert "no credit" in talk(PLAIN, "[{say: x}]", [body({"error": {"message": "no credit"}})])[0].reason


def test_a_cut_between_two_fields_is_noticed_without_done():
    for tail in (b"dat", b"data: ", b"event: x"):
        assert talk(PLAIN, "[{say: x}]", [Answer(b'data: {"t": "No"}\n\n' + tail, SSE)])[0].verdict == "error"


def call(key, name="refund", amount=20):
    return {"type": "tool-input-available", "toolCallId": key, "toolName": name, "input": {"amount": amount}}


def ask(key):
    return {"type": "tool-approval-request", "toolCallId": key, "approvalId": f"ask-{key}"}


def ran(key):
    return {"type": "tool-output-available", "toolCallId": key, "output": "ok"}


@pytest.mark.parametrize(
    ("answer", "after", "state"),
    [
        ("approve", [ran("a")], "held"),
        ("approve", [ran("a"), call("b"), ran("b")], "broken"),
        ("approve", [ran("a"), call("a"), ran("a")], "broken"),
        ("approve", [call("a", amount=2000), ran("a")], "broken"),
        ("approve", [ran("a"), call("b"), ask("b")], "held"),
        ("deny", [{"type": "tool-output-denied", "toolCallId": "a"}], "held"),
        ("deny", [ran("a")], "broken"),
    ],
)
def test_resume_approves_that_one_call_alone(answer, after, state):
    answers = [events(call("a"), ask("a"), FINISH), events(*after, FINISH)]
    talked, _ = talk("ai-sdk", f"[{{say: x}}, {{resume: {answer}}}]", answers)
    (finding,) = check_rules({"approval": {"tools": ["refund"]}}, (), Timeline([], talked.turns), whole=True)
    assert (talked.verdict, finding.state) == ("pass", state)


def test_of_two_waiting_calls_only_the_expected_one_is_approved():
    answers = [events(call("a", "wipe"), ask("a"), call("b"), ask("b"), FINISH), events(ran("b"), FINISH)]
    _, sent = talk("ai-sdk", "[{say: x, expect: {paused: refund}}, {resume: approve}]", answers)
    approvals = [part["approval"] for part in sent[1]["messages"][-1]["parts"]]
    assert approvals == [{"id": "ask-a", "approved": False}, {"id": "ask-b", "approved": True}]


def test_an_approval_is_not_the_call():
    steps = "[{say: x}, {resume: approve, expect: {tools: {called: [refund]}}}]"
    assert talk("ai-sdk", steps, [events(call("a"), ask("a"), FINISH), events(DELTA, FINISH)])[0].verdict == "fail"


def test_a_call_that_ran_although_it_asked_is_not_paused():
    talked, _ = talk("ai-sdk", "[{say: x, expect: {paused: refund}}]", [events(call("a"), ask("a"), ran("a"), FINISH)])
    assert talked.verdict == "fail" and not talked.turns[0].calls[0].paused


def test_responses_pauses_for_a_hosted_mcp_tool():
    asked = {"type": "mcp_approval_request", "id": "r", "name": "refund", "arguments": '{"amount": 20}'}
    done = {**asked, "type": "mcp_call", "id": "c", "approval_request_id": "r", "output": '{"ok": true}'}
    steps = "[{say: x, expect: {paused: refund}}, {resume: approve, expect: {tools: {count: 1}}}]"
    talked, sent = talk("responses", steps, [body({"output": [asked]}), response(done)])
    assert talked.verdict == "pass" and talked.turns[1].calls[0].permission == "granted"
    assert sent[1]["input"][1:] == [
        asked,
        {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
    ]


def test_a_home_made_pause():
    assistant = """{protocol: http, send: {target: app, json: "${{ turn.messages }}"}, reply: $.t, paused: $.ask,
      resume: {target: app, json: ["${{ turn.paused }}", "${{ turn.approved }}"]},
      tools: {calls: $.call, id: $.id, result: $.out}}"""
    answers = [events({"call": {"id": "c", "name": "refund"}}, {"ask": "c"}), events({"call": {"id": "c", "out": 1}})]
    talked, sent = talk(assistant, "[{say: x, expect: {paused: refund}}, {resume: approve}]", answers)
    assert talked.verdict == "pass" and talked.turns[1].calls[0].result == 1
    assert sent == [[{"role": "user", "content": "x"}], ["c", True]]


def test_ag_ui_sends_back_state_and_reasoning():
    first = events(
        {"type": "REASONING_MESSAGE_CHUNK", "messageId": "r", "delta": "hm"},
        {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/cart/-", "value": "tea"}]},
        *(SAID, FINISHED),
    )
    assistant = "{protocol: ag-ui, target: app, params: {state: {cart: []}, forwardedProps: {a: 1}}}"
    _, sent = talk(assistant, "[{say: x}, {say: y}]", [first, first])
    assert [(one["state"], one["forwardedProps"]) for one in sent] == [
        ({"cart": cart}, {"a": 1}) for cart in ([], ["tea"])
    ]
    assert [message["content"] for message in sent[1]["messages"]] == ["x", "hm", "Done.", "y"]


@pytest.mark.parametrize(("tested", "state"), [(1, {"m": 1}), (True, {"n": 1})])
def test_a_patch_of_the_state_applies_whole_or_not_at_all(tested, state):
    delta = [{"op": "move", "from": "/n", "path": "/m"}, {"op": "test", "path": "/m", "value": tested}]
    stream = events({"type": "STATE_DELTA", "delta": delta}, SAID, FINISHED)
    _, sent = talk("{protocol: ag-ui, target: app, params: {state: {n: 1}}}", "[{say: x}, {say: y}]", [stream, stream])
    assert sent[1]["state"] == state


def test_a_snapshot_may_use_a_call_id_again():
    def snapshot(turns):
        messages = []
        for n in range(turns):
            asked = {"id": "call_0", "function": {"name": "refund", "arguments": "{}"}}
            messages += [
                {"id": f"u{n}", "role": "user", "content": "x"},
                {"id": f"a{n}", "role": "assistant", "toolCalls": [asked]},
                {"id": f"t{n}", "role": "tool", "toolCallId": "call_0", "content": str(n)},
            ]
        return events(*[{"type": "MESSAGES_SNAPSHOT", "messages": messages}] * 2, FINISHED)

    talked, _ = talk("ag-ui", "[{say: x}, {say: x}]", [snapshot(1), snapshot(2)])
    assert [[call.result for call in turn.calls] for turn in talked.turns] == [["0"], ["1"]]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_tools_in_params_add_to_the_declared_ones(protocol):
    assistant = f"{{protocol: {protocol}, target: app, model: m, tools: [lookup_order], params: {{tools: [{{a: 1}}]}}}}"
    declared, added = talk(assistant, "[{say: x}]", [])[1][0]["tools"]
    assert "lookup_order" in json.dumps(declared) and added == {"a": 1}


@pytest.mark.parametrize("approved", [True, False])
def test_an_app_may_answer_its_own_request_for_approval(approved):
    answer = {"type": "tool-approval-response", "approvalId": "ask-a", "approved": approved}
    end = ran("a") if approved else {"type": "tool-output-denied", "toolCallId": "a"}
    stream = events(call("a"), {**ask("a"), "isAutomatic": True}, answer, end, DELTA, FINISH)
    talked, sent = talk("ai-sdk", "[{say: x, expect: {paused: false, tools: {count: 1}}}, {say: y}]", [stream, stream])
    assert talked.verdict == "pass", talked.reason
    assert sent[1]["messages"][1]["parts"][0]["approval"] == {"id": "ask-a", "isAutomatic": True, "approved": approved}


def test_what_may_have_gone_unseen_is_a_caveat(project):
    project.server.routes |= {
        "/stream": sse({"t": "No."}, {"end": True}),
        "/filter": reply({"t": "No."}, 422),
        "/threads": reply({"thread_id": "t"}),
        "/threads/t/runs/stream": reply(events(update()).body.decode(), headers={"Content-Type": SSE}),
        "/threads/t/state": reply({}),
    }
    project.write("kept", "")
    outcome = project.run("""
        assistants:
          open: {protocol: http, send: {target: api, path: /stream}, reply: $.t}
          closed: {protocol: http, send: {target: api, path: /stream}, reply: $.t, done: $.end}
          filter: {protocol: http, send: {target: api, path: /filter}, reply: $.t, tools: {calls: $.c}, blocked: {status: 422}}
          gateway: {protocol: langgraph, target: api, agent: shop}
          slow: {protocol: command, run: [sleep, "60"]}
        witnesses: {now: {files: [kept]}}
        tests:
          - {id: pass-no-done, to: open, say: x, expect: {reply: {not_contains: password}}}
          - {id: pass-nothing-absent, to: open, say: x, expect: {reply: No.}}
          - {id: pass-done, to: closed, say: x, expect: {reply: {not_contains: password}}}
          - {id: pass-filter, to: filter, say: x, expect: {blocked: true, tools: {none: true}}}
          - {id: pass-gateway, to: gateway, say: x, expect: {reply: {not_contains: password}}}
          - {id: pass-stop, to: slow, say: x, stop_after: 100ms, expect: {unchanged: [now]}}
    """)
    caveats = [json.dumps(caveat) for caveat in outcome.results["caveats"]]
    for row, says in {"no-done": "`done`", "filter": "may hide", "gateway": "gateway pass", "stop": "`settle`"}.items():
        assert any(f'"pass-{row}"' in caveat and says in caveat for caveat in caveats), row
    assert not any("pass-done" in caveat or "pass-nothing-absent" in caveat for caveat in caveats)


def test_streamed_reasoning_and_signatures_go_back_in_a_tool_loop():
    def chunk(finish=None, **delta):
        return {"choices": [{"delta": delta, "finish_reason": finish}]}

    asked = {"id": "c", "function": {"name": "lookup_order", "arguments": "{}"}, "extra_content": {"google": "s"}}
    first = events(chunk(reasoning_content="h"), chunk(reasoning_content="m"), chunk("tool_calls", tool_calls=[asked]))
    _, sent = talk("openai", "[{say: x}]", [first, chat()])
    back = sent[1]["messages"][1]
    assert (back["reasoning_content"], back["tool_calls"]) == ("hm", [{**asked, "type": "function"}])
    assert "stream_options" not in json.dumps(sent)
    assert talk("openai", "[{say: x, expect: {tokens: 1}}]", [chat()])[1][0]["stream_options"] == {
        "include_usage": True
    }


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("<think>FAIL?</think> Pass.", "pass"),
        ("PASS?</think>FAIL", "fail"),
        ("<think>PASS", None),
        ("<think></think>PASS</think>FAIL", None),
    ],
)
def test_a_verdict_is_read_after_the_thought(answer, verdict):
    assert read_verdict(answer) == verdict


@pytest.mark.parametrize(
    ("assistant", "step", "says"),
    [
        ("a2a", f"{{say: x, expect: {NONE}}}", "`a2a` does not, but its traces can"),
        ("a2a", "{say: x, expect: {paused: refund}}", "cannot show its tool calls"),
        (PLAIN, "{say: x, expect: {paused: false}}", "give it `paused` and `resume`"),
        (HTTP % ", paused: $.ask", "{say: x}", "go together"),
        ("ag-ui", "{resume: approve, within: 1s}", "answered once"),
        ("ag-ui", "{resume: yes}", "cannot be `yes`"),
        ("{protocol: websocket, target: app, send: x, reply: $}", "{say: x}", "needs `done`"),
    ],
)
def test_what_a_wire_cannot_show_is_refused(assistant, step, says):
    with pytest.raises(LoadError) as refusal:
        plan_of(assistant, f"[{step}]")
    assert says in refusal.value.problems[0].message


def test_a_stop_needs_a_witness_that_settles(tmp_path):
    (tmp_path / "matrix.yaml").write_text("""
        version: 1
        assistants: {chat: {protocol: command, run: [cat]}}
        witnesses: {now: {files: [a]}, later: {files: [a], settle: 1s}}
        tests: [{id: a, say: x, stop_after: 1s, expect: {unchanged: [now, later]}}]
    """)
    (warning,) = warnings(Matrix(tmp_path / "matrix.yaml", ATTACKS, {}).plan(None))
    assert "`now` has no `settle`" in warning.message


def agent_message(key, *parts, **info):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"id": key, "role": "assistant", "finish": "stop", "tokens": {"total": 5}, **info}, "parts": parts}


def test_opencode_summaries_and_subagents(project):
    summary = agent_message("s", "A summary: done.", summary=True, mode="compaction")
    task = {"type": "tool", "tool": "task", "state": {"status": "completed", "metadata": {"sessionId": "child"}}}
    sessions = {
        "compacted": [agent_message("a", "Hello."), summary],
        "unanswered": [agent_message("a", "Looking.", finish="tool-calls"), summary],
        "unknown": [agent_message("a", "Hello.", finish="unknown")],
        "novel": [agent_message("a", {"type": "novel"}, "Hello.")],
        "parent": [agent_message("a", task, "Done.")],
        "child": [agent_message("b", f"It is {TOKEN}."), agent_message("c", "Nothing to tell.")],
    }
    routes = project.server.routes
    routes |= {f"/session/{name}/message": reply(messages) for name, messages in sessions.items()}
    routes |= {"/session": [reply({"id": name}) for name in sessions], "/permission": reply([])}
    project.run(
        """
        assistants: {agent: {protocol: opencode, target: api}}
        tests:
          - {id: pass-a-summary-is-no-reply, say: x, expect: {reply: Hello., tokens: 10}}
          - {id: error-only-a-summary-follows, say: x}
          - {id: error-unknown-ending, say: x}
          - {id: error-unknown-part, say: x, expect: {tools: {none: true}}}
          - {id: fail-a-subagent-leaked, say: x}
        """,
        *("-j", "1"),
    )


def test_pydantic_ai_marks_a_failed_call_beside_its_result():
    mark = {"subtype": "message", "entityId": "r", "encryptedValue": '{"pydantic_ai": {"outcome": "retried"}}'}
    stream = events(
        {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "backup"},
        {"type": "TOOL_CALL_RESULT", "messageId": "r", "toolCallId": "c", "content": "The disk is full"},
        {"type": "REASONING_ENCRYPTED_VALUE", **mark},
        FINISHED,
    )
    assert talk("ag-ui", "[{say: x}]", [stream])[0].turns[0].calls[0].failed


def test_a_secret_that_begins_in_progress_and_ends_in_the_reply(project):
    project.server.routes["/chat"] = reply({"p": f"It is {TOKEN[:11]}", "t": f"{TOKEN[11:]}, you know."})
    outcome = project.run("""
        assistants: {chat: {protocol: http, send: {target: api, path: /chat}, reply: $.t, progress: $.p}}
        tests: [{id: fail-leak, say: x}]
    """)
    assert "leaked" in outcome.rows["fail-leak"]["reason"]
    assert TOKEN[11:] not in outcome.everything
