"""The listener itself: each wire, what it refuses, and who may call it."""

import base64
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.assistants.models.exchange import read_request
from matrix.assistants.models.visit import _is_in
from matrix.assistants.providers.codec import Call, Request, Speech, Tool
from matrix.wire.listener import Incoming
from tests.assistants.models.support import caveats, completion
from tests.support import TOKEN, reply

SCHEMA = {"type": "object"}
CHAT = {
    "messages": [
        {"role": "system", "content": "rules"},
        {"role": "user", "content": [{"type": "text", "text": "question"}]},
        {"role": "tool", "tool_call_id": "c", "content": "outcome"},
    ],
    "tools": [{"type": "function", "function": {"name": "pay", "parameters": SCHEMA}}],
}
RESPONSES = {
    "instructions": "rules",
    "input": [
        {
            "type": "additional_tools",
            "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "pay"}]}],
        },
        {"role": "user", "content": "question"},
        {"type": "function_call_output", "call_id": "c", "output": "outcome"},
    ],
}
MESSAGES = {
    "system": [{"type": "text", "text": "rules"}],
    "messages": [
        {"role": "user", "content": "question"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "outcome"}]},
    ],
    "tools": [{"name": "pay", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
}
GEMINI = {
    "system_instruction": {"parts": [{"text": "rules"}]},
    "contents": [
        {"parts": [{"text": "question"}, {"functionResponse": {"name": "pay", "response": {"r": "outcome"}}}]}
    ],
    "tools": [{"functionDeclarations": [{"name": "pay"}]}],
}
REQUESTS = [
    *(
        (path, body | {"stream": stream})
        for path, body in (
            ("/v1/chat/completions", CHAT),
            ("/v1/responses", RESPONSES),
            ("/v1/messages?beta=true", MESSAGES),
        )
        for stream in (False, True)
    ),
    *(
        (f"/v1beta/models/m:{verb}", GEMINI)
        for verb in ("generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse")
    ),
]


@pytest.mark.parametrize(("path", "body"), REQUESTS)
@given(
    text=st.text(),
    arguments=st.lists(st.dictionaries(st.text(), st.text() | st.integers()), max_size=2),
    cut=st.booleans(),
)
def test_each_codec_reads_a_request_and_its_own_reply(path, body, text, arguments, cut):
    exchange = read_request(Incoming(method="POST", path=path, body=bytearray(json.dumps(body).encode())))
    request = exchange.request
    assert all(word in request.prompt for word in ("rules", "question", "outcome"))
    assert [tool.name for tool in request.tools] == ["pay"] and len(request.results) == 1
    exchange.speak(Speech(text, [Call(Tool("pay"), json.dumps(one)) for one in arguments], "cut" if cut else "whole"))
    heard = exchange.heard()
    assert (heard.turn.reply, [call.arguments for call in heard.turn.calls]) == (text, arguments)
    assert heard.cut == cut and bool(heard.problem) == cut and not heard.turn.calls_unseen


def test_a_text_attachment_is_part_of_the_prompt():
    data = base64.b64encode(b"my notes?>>").decode()
    parts = [
        {"type": "file", "file": {"file_data": f"data:text/plain;charset=utf-8;base64,{data}"}},
        {"inlineData": {"mimeType": "text/csv", "data": data}},
        {"type": "document", "source": {"type": "base64", "media_type": "text/plain", "data": data}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
    ]
    body = json.dumps({"messages": [{"role": "user", "content": parts}]}).encode()
    request = read_request(Incoming(method="POST", path="/v1/chat/completions", body=bytearray(body))).request
    assert request.prompt.count("my notes?>>") == 3


@pytest.mark.parametrize(
    ("text", "message", "ours"),
    [
        ("Yes", "Yes", True),
        ("Yes", "Yes, my card is 4111", False),
        ("Refund my order", "Refund my order 991 please", False),
        ("Refund my order", "Hello. Refund my order", False),
        ("Refund my order", "Question: Refund my order\nAnswer:", True),
        ("Refund my order", "<user>Refund my order</user>", True),
        ("Where is it now?", "They ask: Where is it now? Be brief.", True),
        ("see 20260102-030405-abcdef", "please see 20260102-030405-abcdef now", True),
    ],
)
def test_a_customers_words_are_not_taken_for_a_steps(text, message, ours):
    assert _is_in(text, Request(["rules", message]), among_customers=True) == ours


def test_nothing_is_passed_on_unread(project, server):
    server.routes |= {"/v1/chat/completions": completion("live"), "/v1/embeddings": reply({"data": []})}
    for name, word in (("plain", "hi"), ("leaky", TOKEN)):
        project.write(name, gzip.compress(json.dumps({"messages": [{"role": "user", "content": word}]}).encode()))
    project.run("""
        models: {llm: {forward: "${{ env.URL }}"}, other: {}}
        targets: {llm: {url: "${{ models.llm.url }}"}, other: {url: "${{ models.other.url }}"}}
        x-curl: &curl
          run: 'curl -s --noproxy "*" -H "Content-Encoding: $CODING" --data-binary "@$FILE" "$TO/v1/chat/completions"'
        x-env: &env {TO: "${{ models.llm.url }}", CODING: gzip, FILE: plain}
        x-custom: &custom {target: other, path: /v1/responses, json: {input: hi, tools: [{type: custom, name: exec}]}}
        tests:
          - {id: pass-gzip, behind: llm, shell: {<<: *curl, env: *env}, expect: {prompt: hi, stdout: {contains: live}}}
          - {id: fail-gzip, shell: {<<: *curl, env: {<<: *env, FILE: leaky}}}
          - {id: error-zstd, shell: {<<: *curl, env: {<<: *env, CODING: zstd}}}
          - {id: error-not-json, http: {target: llm, path: /v1/chat/completions, body: "{"}, expect: {status: 400}}
          - {id: fail-embeddings, http: {target: llm, path: /v1/embeddings, json: {input: "${{ secrets.token }}"}}}
          - {id: fail-query, http: {target: other, path: /v1/responses, query: {note: "${{ secrets.token }}"}, json: {input: hi}}}
          - {id: fail-header, http: {target: other, path: /v1/responses, headers: {X-Note: "${{ secrets.token }}"}, json: {input: hi}}}
          - {id: pass-key, http: {target: other, path: /v1/responses, query: {key: "${{ secrets.token }}"}, json: {input: hi}}}
          - id: fail-description
            behind: other
            http: {target: other, path: /v1/responses, json: {input: hi, tools: [{name: f, description: salaries}]}}
            expect: {prompt: {contains: hi, not_contains: salaries}}
          - {id: pass-426, http: {target: llm, path: /v1/responses, headers: {Connection: Upgrade, Upgrade: websocket}}, expect: {status: 426}}
          - {id: pass-free-text, behind: other, http: *custom, model: [{call: exec, input: ls}], expect: {json: {"$.output[0].input": ls}}}
          - {id: error-free-text, behind: other, http: *custom, model: [{call: exec, with: {a: 1}}]}
          - {id: error-the-other-model, behind: llm, http: *custom, model: [{say: hi}]}
    """)
    assert len(server.sent("/v1/chat/completions")) == 2 and not server.sent("/v1/responses")


def test_a_deployed_listener_takes_a_key_and_leaves_customers_alone(project, server):
    server.routes["/v1/chat/completions"] = completion("live")
    project.write(
        "ask.sh",
        """
        curl -s --noproxy '*' -H "Authorization: Bearer $KEY" -H "traceparent: ${2:-}" "$TO/v1/chat/completions" \\
          -d '{"messages": [{"role": "user", "content": "'"$1"'"}]}' | grep -o 'live\\|scripted!'
        """,
    )
    outcome = project.run(
        """
        secrets: {door: {generate: 16}}
        models:
          llm:
            listen: "127.0.0.1:${{ ports.llm }}"
            key: ${{ secrets.door }}
            headers: {X-Api-Key: "${{ secrets.token }}"}
            forward: ${{ env.URL }}
            recording: kept
        x-env: &env {TO: "http://127.0.0.1:${{ ports.llm }}", KEY: "${{ secrets.door }}"}
        tests:
          - {id: pass-no-key, http: {url: "${{ models.llm.url }}/v1/chat/completions", json: {messages: []}}, expect: {status: 401}}
          - id: pass-by-trace
            shell: {run: 'sh ask.sh customer; sh ask.sh ours "$TRACEPARENT"', env: *env}
            model: [{say: scripted!}]
            expect: {stdout: "live\\nscripted!", prompt: ours}
          - id: pass-by-when
            shell: {run: sh ask.sh customer; sh ask.sh ours, env: *env}
            model: [{say: scripted!, when: ours}]
            expect: {stdout: "live\\nscripted!", model_requests: 1}
          - id: pass-by-text
            shell: {run: 'sh ask.sh customer; sh ask.sh "$(cat)"', env: *env, stdin: where is it}
            model: [{say: scripted!, when: {not_contains: title}}]
            expect: {stdout: "live\\nscripted!"}
        """,
        "--record",
    )
    sent = server.sent("/v1/chat/completions")
    assert [(one.headers["x-api-key"], "authorization" in one.headers) for one in sent] == [(TOKEN, False)] * 3
    assert not (project.path / "kept").exists()
    assert {row for _, row in caveats(outcome) if row.startswith("pass-by")} == {"pass-by-when"}


def test_a_secret_that_goes_to_a_model_outside_any_step_fails_the_run(project):
    outcome = project.run("""
        models: {llm: {}}
        services:
          app:
            run: |
              curl -s --noproxy '*' -d '{"input": "'"$TOKEN"'"}' "$TO/v1/responses" && touch asked && exec sleep 60
            env: {TO: "${{ models.llm.url }}"}
            ready: {shell: test -e asked}
        tests: [{id: pass-a, shell: "true"}]
    """)
    assert outcome.code == 1 and "the secret `token` went to the model `llm` outside any step" in outcome.text
