"""The OpenTelemetry SDK as the sender of spans, in protobuf; and OTLP's JSON."""

import json
import urllib.request

import pytest

from tests.support import reply

AGENT = """
import os, sys
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

said, provider = sys.stdin.read(), TracerProvider()
if said != "silent":
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("agent")
root = tracer.start_span("GET /" if said == "web" else "invoke_agent", propagate.extract({"traceparent": os.environ["TRACEPARENT"]}))
for name in said.split() if said not in ("chat", "web", "asks", "cut") else ():
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": '{"n": 1}'}
    span = tracer.start_span("execute_tool " + name, trace.set_span_in_context(root), attributes=attributes)
    if name == "broken":
        span.set_status(trace.StatusCode.ERROR)
    span.end()
if said == "asks":
    root.set_attribute("gen_ai.response.finish_reasons", ["tool_calls"])
if said == "cut":
    root.set_attribute("gen_ai.response.finish_reasons", ["length"])
if said != "unfinished":
    root.end()
print("Done.")
"""


@pytest.mark.heavy
def test_spans_from_the_sdk(project):
    project.write("agent.py", AGENT)
    project.run("""
        assistants:
          agent:
            protocol: command
            run: ["${{ run.python }}", agent.py]
            env: {OTEL_EXPORTER_OTLP_ENDPOINT: "${{ run.otlp }}", OTEL_EXPORTER_OTLP_COMPRESSION: gzip}
            tools: {otlp: true, wait: 1s, settle: 100ms}
        tests:
          - {id: pass-calls, say: read write, expect: {tools: {order: [read, {name: write, with: {$.n: 1}}], count: 2}}}
          - {id: pass-a-trace-with-no-calls, say: chat, expect: {tools: {none: true}}}
          - {id: fail-after-a-failure, say: broken write, rules: {stop_on_failure: {tools: [write]}}}
          - {id: error-no-span-about-ai, say: web, expect: {tools: {none: true}}}
          - {id: error-only-the-model-is-traced, say: asks, expect: {tools: {none: true}}}
          - {id: error-the-reply-was-cut, say: cut}
          - {id: error-no-trace, say: silent, expect: {tools: {none: true}}}
          - {id: error-half-a-trace, say: unfinished, expect: {tools: {not_called: [write]}}}
    """)


def test_spans_as_json(project):
    def chat(request):
        _, trace, parent, _ = request.headers["traceparent"].split("-")
        name = {"key": "gen_ai.tool.name", "value": {"stringValue": "search"}}
        span = {"traceId": trace.upper(), "spanId": "1" * 16, "parentSpanId": parent, "attributes": [name]}
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span, {**span, "traceId": "2" * 32}]}]}]})
        sent = urllib.request.Request(
            request.json["otlp"] + "/v1/traces", body.encode(), {"Content-Type": "application/json"}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sent).close()
        return reply({"text": "Done."})

    project.server.routes["/chat"] = chat
    project.run("""
        assistants:
          chat: {protocol: http, send: {target: api, path: /chat, json: {otlp: "${{ run.otlp }}"}}, reply: $.text, tools: {otlp: true}}
        tests:
          - {id: pass-joined-by-trace, say: x, expect: {tools: {called: [search], count: 1}}}
          - {id: error-arguments-not-recorded, say: x, expect: {tools: {not_called: [{name: search, with: {$.q: x}}]}}}
    """)
