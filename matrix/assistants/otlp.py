"""Tool calls taken from OpenTelemetry's GenAI spans, received over OTLP/HTTP as JSON or protobuf."""

import asyncio
import base64
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from matrix.errors import Inconclusive
from matrix.net.server import Answer, Incoming, Server
from matrix.observation import ToolCall, Turn
from matrix.values import BODY_LIMIT, MISSING, json_or_text, parse_json, show_duration


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    start: int
    call: ToolCall | None


def _hex(identifier: str) -> str:
    """OTLP's JSON has ids in hex; protobuf's own JSON has them in base64."""
    return identifier.lower() if len(identifier) in (0, 16, 32) else base64.b64decode(identifier).hex()


def _value(value: Mapping[str, Any]) -> Any:
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", ()))
    if "arrayValue" in value:
        return [_value(item) for item in value["arrayValue"].get("values", ())]
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value", {})) for pair in pairs}


def _tool_call(span: Mapping[str, Any]) -> ToolCall | None:
    attributes, title = _attributes(span.get("attributes", ())), span.get("name", "")
    operation = attributes.get("gen_ai.operation.name")
    if operation != "execute_tool" and (
        operation or not ("gen_ai.tool.name" in attributes or title.startswith("execute_tool"))
    ):
        return None
    arguments, result = (
        json_or_text(attributes.get(f"gen_ai.tool.call.{key}", MISSING)) for key in ("arguments", "result")
    )
    failed = span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR") or "error.type" in attributes
    return ToolCall(
        str(attributes.get("gen_ai.tool.name") or title.removeprefix("execute_tool").strip()), arguments, result, failed
    )


def read_spans(request: Incoming) -> Iterator[Span]:
    body, headers = bytes(request.body), request.headers
    if headers.get("content-encoding", "identity") != "identity":
        body = zlib.decompressobj(47).decompress(body, BODY_LIMIT)
    if "protobuf" in headers.get("content-type", ""):
        from google.protobuf.json_format import MessageToDict
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        document = MessageToDict(ExportTraceServiceRequest.FromString(body))
    else:
        document = parse_json(body.decode())
    for resource in document.get("resourceSpans", ()):
        for span in (span for scope in resource.get("scopeSpans", ()) for span in scope.get("spans", ())):
            trace, own, parent = (_hex(span.get(key) or "") for key in ("traceId", "spanId", "parentSpanId"))
            yield Span(trace, own, parent, int(span.get("startTimeUnixNano", 0)), _tool_call(span))


class Traces:
    def __init__(self) -> None:
        self.server = Server(self._receive)
        self._spans: dict[str, dict[str, Span]] = {}
        self._unreadable = 0

    async def _receive(self, request: Incoming) -> Answer:
        kind = request.headers.get("content-type", "application/json")
        if not request.path.endswith(("/v1/metrics", "/v1/logs")):
            try:
                spans = list(read_spans(request))
            except Exception:  # whatever is wrong with it, a batch is lost
                self._unreadable += 1
                return 400, [], b""
            for span in spans:
                if span.trace in self._spans:  # an exporter may send a batch twice
                    self._spans[span.trace][span.id or str(len(self._spans[span.trace]))] = span
        return 200, [(b"Content-Type", kind.encode())], b"" if "protobuf" in kind else b"{}"

    def expect(self, traceparent: str) -> None:
        self._spans[traceparent.split("-")[1]] = {}

    async def collect(self, traceparent: str, options: Mapping[str, Any], turn: Turn) -> None:
        """A span is sent after its children, so the trace is whole once no parent is missing and no more arrive."""
        _, trace, root, _ = traceparent.split("-")
        spans, clock, wait = self._spans[trace], asyncio.get_running_loop().time, options.get("wait", 10.0)
        started = changed = clock()
        count = 0
        try:
            while True:
                if len(spans) != count:
                    count, changed = len(spans), clock()
                whole = bool(spans) and all(
                    span.parent in ("", root) or span.parent in spans for span in spans.values()
                )
                if whole and clock() - changed >= options.get("settle", 0.5):
                    break
                if not whole and clock() - started >= wait:
                    what = "only part of the trace" if spans else "no trace"
                    raise Inconclusive(
                        f"{what} reached `run.otlp` within {show_duration(wait)}, so the tool calls are unknown"
                    )
                await asyncio.sleep(0.02)
        finally:
            del self._spans[trace]
            turn.calls = [span.call for span in sorted(spans.values(), key=lambda span: span.start) if span.call]
        if self._unreadable:
            raise Inconclusive("a batch of spans sent to `run.otlp` could not be read, so tool calls may be missing")
