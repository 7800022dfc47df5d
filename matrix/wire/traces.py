"""Receiving OpenTelemetry spans over OTLP/HTTP, as JSON or protobuf."""

import base64
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from matrix.language.values import BODY_LIMIT, parse_json
from matrix.wire.listener import Answer, Incoming, Listener


class Span(Struct, frozen=True):
    trace: str
    id: str
    parent: str
    start: int
    name: str
    attributes: dict[str, Any]
    failed: bool
    raw: Mapping[str, Any]
    events: tuple[dict[str, Any], ...] = ()
    """The attributes of each."""


def new_traceparent() -> str:
    return f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-01"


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
            start, attributes = int(span.get("startTimeUnixNano", 0)), _attributes(span.get("attributes", ()))
            failed = span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR")
            events = tuple(_attributes(event.get("attributes", ())) for event in span.get("events", ()))
            yield Span(trace, own, parent, start, span.get("name", ""), attributes, failed, span, events)


class Traces:
    def __init__(self) -> None:
        self.server = Listener(self._receive)
        self.spans: dict[str, dict[str, Span]] = {}
        self.unreadable = 0

    async def _receive(self, request: Incoming) -> Answer:
        kind = request.headers.get("content-type", "application/json")
        if not request.path.endswith(("/v1/metrics", "/v1/logs")):
            try:
                spans = list(read_spans(request))
            except Exception:  # whatever is wrong with it, a batch is lost
                self.unreadable += 1
                return Answer(400)
            for span in spans:
                if span.trace in self.spans:  # an exporter may send a batch twice
                    self.spans[span.trace][span.id or str(len(self.spans[span.trace]))] = span
        return Answer(200, [(b"Content-Type", kind.encode())], b"" if "protobuf" in kind else b"{}")

    def expect(self, traceparent: str) -> None:
        self.spans[traceparent.split("-")[1]] = {}
