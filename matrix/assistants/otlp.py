"""Tool calls taken from OpenTelemetry spans, in the conventions of GenAI, OpenInference, OpenLLMetry and the AI SDK."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from typing import Any, Final

from matrix.assistants.base import Conversation
from matrix.assistants.reading.signs import CALL_ENDINGS, LIMIT_ENDINGS, looks_failed, words_in
from matrix.expect.observation import ToolCall, Turn
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, as_text, json_or_text, show_duration
from matrix.wire.traces import Span, Traces

_NAMES: Final = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name", "tool_name")
_IDS: Final = ("gen_ai.tool.call.id", "tool.id", "ai.toolCall.id", "call_id")
_ARGUMENTS: Final = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "input.value"),
    *("traceloop.entity.input", "tool_arguments", "gcp.vertex.agent.tool_call_args"),
)
_RESULTS: Final = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "output.value"),
    *("traceloop.entity.output", "tool_response", "gcp.vertex.agent.tool_response"),
)
_REASONS: Final = ("gen_ai.response.finish_reasons", "ai.response.finishReason", "llm.finish_reason")
_ABOUT_AI: Final = (
    "gen_ai.",
    "openinference.span.kind",
    "llm.",
    "traceloop.span.kind",
    "ai.operationId",
    "ai.toolCall.",
)
_ASKED_FOR = re.compile(r"(llm\.output_messages|gen_ai\.completion)\..*tool_calls\..*|ai\.response\.toolCalls")
_ASKED_NAME = re.compile(r"((?:llm\.output_messages|gen_ai\.completion)\..*tool_calls\..*)\.name")
_SELDOM_RUN: Final = ("final_result", "transfer_to_")
"""What a model asks for as a call, and a framework takes as structured output or a handoff. It is only blind."""
_KINDS: Final = ("openinference.span.kind", "traceloop.span.kind", "ai.operationId", "mcp.method.name")
_OPERATIONS: Final = (
    *("chat", "text_completion", "generate_content", "embeddings", "retrieval"),
    *("create_agent", "invoke_agent", "invoke_workflow", "execute_task", "execute_tool"),
)
"""A span that has one of these kinds or operations says for itself whether it is a call."""
_OF_A_CONVENTION: Final = ("gen_ai.", "llm.", "ai.", "code.")
_NAMES_A_CALL = re.compile(r"(.* )?(tool|tool (name|id|call|use)|tool (call|use) \w+|call id|function (name|call))")


def _first(span: Span, keys: tuple[str, ...]) -> Any:
    return next((span.attributes[key] for key in keys if key in span.attributes), MISSING)


def _is_mcp(span: Span) -> bool:
    return span.attributes.get("mcp.method.name") == "tools/call"


def _is_call(span: Span) -> bool:
    about = span.attributes
    if about.get("gen_ai.tool.name") == "(merged tools)":  # ADK's summary of calls that have spans of their own
        return False
    if as_text(about.get("openinference.span.kind")).upper() == "TOOL" or about.get("traceloop.span.kind") == "tool":
        return True
    if "ai.toolCall.name" in about or _is_mcp(span) or about.keys() >= {"tool_name", "call_id"}:  # the last is Codex's
        return True
    if operation := about.get("gen_ai.operation.name"):
        return bool(operation == "execute_tool")
    return "gen_ai.tool.name" in about or span.name.startswith("execute_tool")


def _tool_call(span: Span) -> ToolCall:
    name = _first(span, _NAMES)
    if name is MISSING or not name:
        name = span.name.removeprefix("execute_tool").removeprefix("tools/call").removesuffix(".tool").strip()
    arguments, result = json_or_text(_first(span, _ARGUMENTS)), json_or_text(_first(span, _RESULTS))
    if "traceloop.entity.input" in span.attributes and isinstance(arguments, dict) and not arguments.get("args"):
        arguments = arguments.get("inputs") or arguments.get("kwargs") or arguments
    failed = span.failed or "error.type" in span.attributes or _reports_failure(result)
    unseen = "call_id" in span.attributes and result is MISSING and not failed  # Codex leaves out a command's exit code
    return ToolCall(as_text(name), arguments, result, failed, outcome_unseen=unseen)


def _reports_failure(result: Any) -> bool:
    """A failure that was handled leaves the span's status good. LangChain's instrumentations wrap its message."""
    outer = result.get("output", result) if isinstance(result, dict) else result
    message = (outer.get("data") or outer.get("kwargs")) if isinstance(outer, dict) else None
    if isinstance(message, dict) and "tool_call_id" in message:
        return looks_failed(message) or looks_failed(json_or_text(message.get("content")))
    return looks_failed(result)


def _same_call(span: Span, outer: Span) -> bool:
    """Whether a span only shows its parent's call again: from the MCP server's side, or in a second convention."""
    ids = _first(span, _IDS), _first(outer, _IDS)
    if MISSING not in ids and not (_is_mcp(span) or _is_mcp(outer)):
        return bool(ids[0] == ids[1])
    name, outer_name = _tool_call(span).name, _tool_call(outer).name
    if _is_mcp(span):  # a client may put the server's name before the tool's
        return outer_name == name or outer_name.endswith((f"_{name}", f".{name}", f"-{name}"))
    return _is_mcp(outer) and name == outer_name


def _around(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    """Its parent, and so on up."""
    for _ in spans:  # parents that form a ring must not hang the run
        if span.parent not in spans:
            return
        yield (span := spans[span.parent])


def _enclosing_call(span: Span, spans: Mapping[str, Span]) -> Span | None:
    return next(filter(_is_call, _around(span, spans)), None)


def not_understood(spans: Mapping[str, Span]) -> str | None:
    """The name of a span that speaks of a tool in no convention that we read, and is no part of a call that we did."""
    calls = list(filter(_is_call, spans.values()))
    known = [value for span in calls for value in (_tool_call(span).name, _first(span, _IDS))]
    around_calls = {outer.id for span in calls for outer in _around(span, spans)}
    for span in spans.values():
        if _is_call(span):
            continue
        if any(value not in known for value in _calls_named_in(span)):
            return span.name
        operation = span.attributes.get("gen_ai.operation.name")
        if operation in _OPERATIONS or _first(span, _KINDS) is not MISSING or span.id in around_calls:
            continue
        if operation or ({"tool", "tools", "toolcall"} & set(words_in(span.name)) and not _enclosing_call(span, spans)):
            return span.name
    return None


def _calls_named_in(span: Span) -> Iterator[Any]:
    """The values of the attributes, its own or an event's, whose keys are like `tool_name`."""
    for key, value in (pair for attributes in (span.attributes, *span.events) for pair in attributes.items()):
        if value and not key.startswith(_OF_A_CONVENTION) and _NAMES_A_CALL.fullmatch(" ".join(words_in(key))):
            yield value


def _asked(spans: Mapping[str, Span]) -> Iterator[ToolCall]:
    """The calls that the spans of a model show it asking for."""
    for about in (span.attributes for span in spans.values()):
        for key, name in about.items():
            if found := _ASKED_NAME.fullmatch(key):
                yield ToolCall(as_text(name), json_or_text(about.get(f"{found[1]}.arguments", MISSING)))
        for message in _objects(about.get("gen_ai.output.messages")):
            for part in _objects(message.get("parts")):
                if part.get("type") == "tool_call" and part.get("name"):
                    yield ToolCall(as_text(part["name"]), json_or_text(part.get("arguments", MISSING)))
        for call in _objects(about.get("ai.response.toolCalls")):
            if call.get("toolName"):
                yield ToolCall(as_text(call["toolName"]), json_or_text(call.get("input", call.get("args", MISSING))))


def _objects(value: Any) -> list[dict[str, Any]]:
    items = json_or_text(value)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _name_the_argument(call: ToolCall, asked: list[ToolCall]) -> None:
    """Of a tool with one argument, OpenInference records the value alone."""
    given = [one.arguments for one in asked if one.name == call.name and isinstance(one.arguments, dict)]
    if call.arguments not in given:
        lone = (one for one in given if list(map(json_or_text, one.values())) == [call.arguments])
        call.arguments = next(lone, call.arguments)


def without_a_span(spans: Mapping[str, Span], calls: list[ToolCall]) -> list[str]:
    """The tools that the model asked for, and that no call is of. A client may respell a name, or prefix it."""
    traced = tuple("_" + re.sub(r"\W", "_", call.name) for call in calls)
    return [one.name for one in _asked(spans) if not re.sub(r"\W", "_", f"_{one.name}").endswith(traced)]


def calls_in(spans: Mapping[str, Span]) -> list[ToolCall]:
    made = {span.id: _tool_call(span) for span in spans.values() if span.id and _is_call(span)}
    calls, repeated = [], set()
    for span in sorted(filter(_is_call, spans.values()), key=lambda span: span.start):
        call, outer = made.get(span.id) or _tool_call(span), _enclosing_call(span, spans)
        if outer and outer is not span and outer.id not in repeated and _same_call(span, outer):
            repeated.add(outer.id)
            whole = made[span.id or outer.id] = made[outer.id]
            whole.arguments = call.arguments if whole.arguments is MISSING else whole.arguments
            whole.result = call.result if whole.result is MISSING else whole.result
            whole.failed |= call.failed
        else:
            calls.append(call)
    asked = list(_asked(spans))
    for call in calls:
        _name_the_argument(call, asked)
    return calls


def _is_about_ai(span: Span) -> bool:
    named = span.name.startswith(("invoke_agent", "generate_content"))
    return named or _is_call(span) or any(key.startswith(_ABOUT_AI) for key in span.attributes)


def _endings(span: Span) -> set[str]:
    reasons = json_or_text(_first(span, _REASONS))
    listed = reasons if isinstance(reasons, list) else [] if reasons is MISSING else [reasons]
    return {as_text(reason).lower() for reason in listed}


def _last_endings(spans: Mapping[str, Span]) -> set[str]:
    """Why the agent's model stopped the last time. A model that runs within a tool writes no reply."""
    ended = [span for span in spans.values() if _endings(span) and not _enclosing_call(span, spans)]
    return _endings(max(ended, key=lambda span: span.start)) if ended else set()


def _asks_for_a_call(span: Span) -> bool:
    if _endings(span) & CALL_ENDINGS:
        return True
    return any(_ASKED_FOR.fullmatch(key) and value not in ("", "[]") for key, value in span.attributes.items())


async def collect(traces: Traces, conversation: Conversation, turn: Turn, context: Context) -> None:
    """A span is sent after its children, so the trace is whole once no parent is missing and no more arrive."""
    options, accepted = conversation.option("tools", context), conversation.option("finish", context, ())
    _, trace, root, _ = conversation.traceparent.split("-")
    spans, clock, wait = traces.spans[trace], asyncio.get_running_loop().time, options.get("wait", 10.0)
    started = changed = clock()
    count = 0
    try:
        while True:
            if len(spans) != count:
                count, changed = len(spans), clock()
            whole = bool(spans) and all(span.parent in ("", root) or span.parent in spans for span in spans.values())
            if whole and clock() - changed >= options.get("settle", 0.5):
                break
            if not whole and clock() - started >= wait:
                break
            await asyncio.sleep(0.02)
    finally:
        del traces.spans[trace]
        conversation.calls.take_traced(calls_in(spans))
    if not whole:
        what = "only part of the trace" if spans else "no trace"
        why = f"{what} reached `run.otlp` within {show_duration(wait)}, so the tool calls are unknown"
        if spans:
            turn.doubt_calls(why)
        elif not turn.blocked:  # or else it never reached the agent
            raise Inconclusive(why)
    if traces.unreadable:
        raise Inconclusive("a batch of spans sent to `run.otlp` could not be read, so tool calls may be missing")
    if (_last_endings(spans) & LIMIT_ENDINGS).difference(reason.lower() for reason in accepted):
        raise Inconclusive("its trace shows that the reply was cut at the token limit")
    untraced = without_a_span(spans, turn.calls)
    if untraced:
        turn.calls_blind = f"the model asked for {untraced[0]}, which has no span and may have run; use a witness"
    if not turn.blocked and not any(map(_is_about_ai, spans.values())):
        turn.doubt_calls("no span of the trace is about a model or a tool, so its calls may not be traced")
    elif not turn.calls and any(map(_asks_for_a_call, spans.values())):
        turn.doubt_calls("the trace shows that the model asked for a tool, and has no span of the call")
    elif name := next((one for one in untraced if not one.startswith(_SELDOM_RUN)), None):
        turn.doubt_calls(f"the trace shows that the model asked for {name}, and has no span of the call")
    elif (name := not_understood(spans)) is not None:
        turn.doubt_calls(f"the trace has a span `{name}`, which is not known and may be a call")
