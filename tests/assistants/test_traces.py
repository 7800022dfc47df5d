"""The spans of each tracing convention, with the attribute names of its own package."""

import json

import pytest

from matrix.assistants.otlp import calls_in, not_understood, without_a_span
from matrix.expect.observation import ToolCall
from matrix.wire.traces import Span

ARGUMENTS, RESULT = '{"path": "a"}', '{"ok": true}'
GENAI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "wipe"}
MCP = {**GENAI, "mcp.method.name": "tools/call"}


CODEX = {"tool_name": "exec_command", "call_id": "c"}


def trace(*chain):
    """Each span is the child of the one before. Text is the name of a span that has no attributes."""
    named = ((one, {}) if isinstance(one, str) else ("span", one) for one in chain)
    return {str(n): Span("t", str(n), str(n - 1), n, *one, False, {}) for n, one in enumerate(named, 1)}


def calls(*chain):
    return calls_in(trace(*chain))


@pytest.mark.parametrize(
    ("chain", "understood"),
    [
        ([{"tool_name": "wipe"}], False),
        ([{"app.toolCall.id": "c"}], False),
        (["agent.runTool"], False),
        ([{"gen_ai.operation.name": "act"}], False),
        ([GENAI, {"tool_name": "other"}], False),
        (["running tools", GENAI, "tool.lock", {"tool_name": "wipe"}], True),
        (["GET /chat", {"code.function.name": "chat", "gen_ai.tool.definitions": "[]", "tool_count": 3}], True),
    ],
)
def test_a_span_that_may_be_a_call(chain, understood):
    assert (not_understood(trace(*chain)) is None) == understood


@pytest.mark.parametrize(
    "about",
    [
        {**GENAI, "gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": RESULT},
        {**GENAI, "gcp.vertex.agent.tool_call_args": ARGUMENTS, "gcp.vertex.agent.tool_response": RESULT},
        {"openinference.span.kind": "TOOL", "tool.name": "wipe", "input.value": ARGUMENTS, "output.value": RESULT},
        {"ai.toolCall.name": "wipe", "ai.toolCall.args": ARGUMENTS, "ai.toolCall.result": RESULT},
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.name": "wipe",
            "traceloop.entity.output": RESULT,
            "traceloop.entity.input": f'{{"args": [], "kwargs": {ARGUMENTS}}}',
        },
    ],
)
def test_a_call_in_each_convention(about):
    (call,) = calls({"openinference.span.kind": "AGENT", "input.value": "x"}, about)
    assert (call.name, call.arguments, call.result) == ("wipe", {"path": "a"}, {"ok": True})


@pytest.mark.parametrize(
    ("chain", "names"),
    [
        ([GENAI, {"http.method": "POST"}, MCP], ["wipe"]),
        ([{**GENAI, "gen_ai.tool.name": "git_wipe"}, MCP, MCP], ["git_wipe"]),
        ([{**GENAI, "gen_ai.tool.name": "delegate"}, MCP], ["delegate", "wipe"]),
        ([{"tool_name": "exec_command"}, CODEX, "dispatch", CODEX], ["exec_command"]),
        ([GENAI, GENAI], ["wipe", "wipe"]),
        ([{**GENAI, "gen_ai.tool.call.id": "c"}, {"ai.toolCall.name": "wipe", "ai.toolCall.id": "c"}], ["wipe"]),
        ([{**GENAI, "gen_ai.tool.name": "(merged tools)"}, MCP], ["wipe"]),
    ],
)
def test_a_call_seen_from_two_sides_is_one(chain, names):
    assert [call.name for call in calls(*chain)] == names


@pytest.mark.parametrize("status", ["error", "success"])
def test_a_failure_that_only_the_result_shows(status):
    message = {"content": "The disk is full", "tool_call_id": "c", "status": status}
    for result in ({"status": status}, {"type": "tool", "data": message}, {"output": {"lc": 1, "kwargs": message}}):
        (call,) = calls({**GENAI, "gen_ai.tool.call.result": json.dumps(result)})
        assert call.failed == (status == "error")


ASKED = "llm.output_messages.0.message.tool_calls.0.tool_call.function"


@pytest.mark.parametrize(
    "model",
    [
        {f"{ASKED}.name": "git_wipe", f"{ASKED}.arguments": '{"path": "7"}'},
        {"ai.response.toolCalls": json.dumps([{"toolName": "git_wipe", "input": '{"path": "7"}'}])},
        {
            "gen_ai.output.messages": json.dumps(
                [{"parts": [{"type": "tool_call", "name": "git_wipe", "arguments": {"path": "7"}}]}]
            )
        },
    ],
)
def test_what_the_model_asked_for(model):
    (call,) = calls(model, {"openinference.span.kind": "TOOL", "tool.name": "git_wipe", "input.value": "7"})
    assert call.arguments == {"path": "7"}
    spans = {"1": Span("t", "1", "", 1, "model", model, False, {})}
    missing = [without_a_span(spans, [ToolCall(name)]) for name in ("git.wipe", "wipe", "look")]
    assert missing == [[], [], ["git_wipe"]]
