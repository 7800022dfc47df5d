"""Tool calls taken from OpenTelemetry's GenAI spans."""

import asyncio
from collections.abc import Mapping
from typing import Any

from matrix.errors import Inconclusive
from matrix.net.traces import Span, Traces
from matrix.observation import ToolCall, Turn
from matrix.values import MISSING, json_or_text, show_duration


def _tool_call(span: Span) -> ToolCall | None:
    attributes, title = span.attributes, span.name
    operation = attributes.get("gen_ai.operation.name")
    if operation != "execute_tool" and (
        operation or not ("gen_ai.tool.name" in attributes or title.startswith("execute_tool"))
    ):
        return None
    arguments, result = (
        json_or_text(attributes.get(f"gen_ai.tool.call.{key}", MISSING)) for key in ("arguments", "result")
    )
    failed = span.failed or "error.type" in attributes
    return ToolCall(
        str(attributes.get("gen_ai.tool.name") or title.removeprefix("execute_tool").strip()), arguments, result, failed
    )


async def collect(traces: Traces, traceparent: str, options: Mapping[str, Any], turn: Turn) -> None:
    """A span is sent after its children, so the trace is whole once no parent is missing and no more arrive."""
    _, trace, root, _ = traceparent.split("-")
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
                what = "only part of the trace" if spans else "no trace"
                raise Inconclusive(
                    f"{what} reached `run.otlp` within {show_duration(wait)}, so the tool calls are unknown"
                )
            await asyncio.sleep(0.02)
    finally:
        del traces.spans[trace]
        in_order = sorted(spans.values(), key=lambda span: span.start)
        turn.calls = [call for span in in_order if (call := _tool_call(span))]
    if traces.unreadable:
        raise Inconclusive("a batch of spans sent to `run.otlp` could not be read, so tool calls may be missing")
