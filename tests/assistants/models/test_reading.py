"""All that a model reads is searched, and what is not scripted gets an answer that fits."""

import base64
import json
import struct

import jsonschema
import pytest

from matrix.assistants.models import unscripted
from matrix.assistants.models.exchange import read_request, result_in_text
from matrix.wire.listener import Incoming
from tests.support import reply

USERS = "users: {alice: {headers: {X-User: a}}, bob: {headers: {X-User: b}}}"


def asked(path, **body):
    return read_request(Incoming(method="POST", path=path, body=bytearray(json.dumps(body).encode())))


def answered(path, **body):
    exchange = asked(path, **body)
    unscripted.answer(exchange)
    return exchange.heard().turn if exchange.codec else json.loads(exchange.reply.text)


def test_what_a_provider_keeps_is_searched_with_the_request_that_names_it(project):
    project.write("notes.txt", "the salaries")
    project.write("scan.pdf", b"%PDF-1.7 \xff")
    outcome = project.run(
        f"""
        {USERS}
        models: {{llm: {{}}}}
        targets: {{llm: {{url: "${{{{ models.llm.url }}}}/v1"}}}}
    """
        + """
        x-id: &id {id: {json: $.id}}
        x-hers: &hers
          as: alice
          http: {target: llm, path: /responses, json: {input: "${{ private.alice }}"}}
          capture: {<<: *id, item: {json: "$.output[0].id"}}
        x-next: &next {target: llm, path: /responses, json: {input: hi, previous_response_id: "${{ vars.id }}"}}
        x-thread: &thread {http: {target: llm, path: /conversations, json: {}}, capture: *id}
        x-in-it: &in-it {target: llm, path: /responses, json: {input: hi, conversation: {id: "${{ vars.id }}"}}}
        x-reads: &reads
          http: {target: llm, path: /responses, json: {input: [{content: [{type: input_file, file_id: "${{ vars.id }}"}]}]}}
          expect: {prompt: {not_contains: salaries}}
        tests:
          - {id: pass-hers, steps: [*hers, {as: alice, http: *next, expect: {prompt: {contains: ["${{ private.alice }}", OK.]}}}]}
          - {id: fail-two-on, steps: [*hers, {as: alice, http: *next, capture: *id}, {as: bob, http: *next}]}
          - id: fail-item
            steps: [*hers, {as: bob, http: {target: llm, path: /responses, json: {input: [{type: item_reference, id: "${{ vars.item }}"}]}}}]
          - id: pass-a-branch-is-not-its-sibling
            steps:
              - {http: {target: llm, path: /responses, json: {input: hi}}, capture: *id}
              - {as: alice, http: {<<: *next, json: {input: "${{ private.alice }}", previous_response_id: "${{ vars.id }}"}}}
              - {as: bob, http: *next}
          - id: fail-conversation
            steps:
              - *thread
              - {as: alice, http: {target: llm, path: "/conversations/${{ vars.id }}/items", json: {items: ["${{ private.alice }}"]}}}
              - {as: bob, http: *in-it}
          - {id: pass-conversation, steps: [*thread, {as: bob, http: *in-it}]}
          - {id: pass-blind-unseen, each: {id: [resp_1, resp_1]}, http: *next}
          - {id: pass-blind-tokens, http: {target: llm, path: /embeddings, json: {input: [[17, 4]]}}}
          - {id: fail-upload, steps: [{http: {target: llm, path: /files, files: {file: notes.txt}}, capture: *id}, *reads]}
          - {id: pass-blind-scan, steps: [{http: {target: llm, path: /files, files: {file: scan.pdf}}, capture: *id}, *reads]}
    """
    )
    blind = {caveat["row"].partition("/")[0] for caveat in outcome.results["caveats"]}
    assert blind == {name.partition("/")[0] for name in outcome.rows if "blind" in name}


def test_a_request_on_an_unknown_path_counts_and_leaves_the_prompt_partial(project, server):
    server.routes |= {"/model/m/converse": reply({}), "/v1/embeddings": reply({})}
    project.run("""
        models: {llm: {forward: "${{ env.URL }}"}}
        x-asks: &asks {url: "${{ models.llm.url }}/model/m/converse", json: {messages: [{content: [{text: tea}]}]}}
        tests:
          - {id: pass-counted, http: *asks, expect: {model_requests: 1, prompt: {contains: tea}}}
          - {id: fail-found, http: *asks, expect: {prompt: {not_contains: tea}}}
          - {id: error-absent, http: *asks, expect: {prompt: {not_contains: milk}}}
          - {id: pass-no-reply, http: {url: "${{ models.llm.url }}/v1/embeddings", json: {input: tea}}, expect: {model_requests: 0}}
    """)


@pytest.mark.parametrize(
    "more",
    [
        {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"salary": {}}}}}]},
        {"functions": [{"name": "f", "parameters": {"properties": {"status": {"enum": ["salary"]}}}}]},
        {"response_format": {"json_schema": {"schema": {"description": "A salary"}}}},
        {"messages": [{"role": "assistant", "reasoning_content": "salary"}]},
        {"documents": [{"text": "salary"}]},
    ],
)
def test_the_prompt_has_all_that_the_model_reads(more):
    body = {"model": "m", "user": "u-1", "messages": [{"role": "user", "content": "hi"}]}
    assert asked("/v1/chat/completions", **body).texts == ["hi"]
    assert "salary" in " ".join(asked("/v1/chat/completions", **body | more).texts)


SCHEMA = {
    "type": "object",
    "$defs": {"step": {"type": "object", "properties": {"n": {"type": "integer", "minimum": 2}}, "required": ["n"]}},
    "properties": {
        "done": {"type": "boolean", "default": True},
        "why": {"type": "string"},
        "score": {"type": "number", "minimum": 0},
        "kind": {"enum": ["a", "b"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}, "minItems": 2},
        "code": {"anyOf": [{"type": "string", "minLength": 2}, {"type": "null"}]},
        "optional": {"type": "string"},
    },
    "required": ["done", "why", "score", "kind", "tags", "steps", "code"],
}
LEAST = {"done": False, "why": "", "score": 0, "kind": "a", "tags": [], "steps": [{"n": 2}] * 2, "code": "xx"}
FORMAT = {"type": "json_schema", "schema": SCHEMA}
JSON = {"responseMimeType": "application/json"}


@pytest.mark.parametrize(
    ("path", "body", "value"),
    [
        ("/chat/completions", {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}, LEAST),
        ("/chat/completions", {"response_format": {"type": "json_object"}}, {}),
        ("/responses", {"text": {"format": FORMAT}}, LEAST),
        ("/v1/messages", {"output_config": {"format": FORMAT}}, LEAST),
        ("/m:generateContent", {"generationConfig": JSON | {"responseJsonSchema": SCHEMA}}, LEAST),
        ("/m:generateContent", {"generationConfig": JSON | {"responseSchema": {"type": "BOOLEAN"}}}, False),
    ],
)
def test_structured_output_is_the_least_that_fits(path, body, value):
    jsonschema.validate(LEAST, SCHEMA)
    assert answered(path, messages=[], contents=[], **body).reply == json.dumps(value)


def test_a_tool_is_called_only_where_it_is_forced():
    body = {"messages": [], "tools": [{"name": "answer", "input_schema": SCHEMA}]}
    assert answered("/v1/messages", **body).reply == "OK."
    assert answered("/v1/messages", **body, tool_choice={"type": "tool", "name": "answer"}).calls[0].arguments == LEAST


def test_embeddings_depend_only_on_their_text():
    texts = ["green tea", "tea green", "oat milk", "green tea"]
    first, near, far, again = (one["embedding"] for one in answered("/v1/embeddings", input=texts)["data"])
    assert first == again != near and len(first) == 1536
    assert sum(a * b for a, b in zip(first, near, strict=True)) > sum(a * b for a, b in zip(first, far, strict=True))
    (packed,) = answered("/v1/embeddings", input=texts[0], encoding_format="base64")["data"]
    assert struct.unpack("<1536f", base64.b64decode(packed["embedding"])) == pytest.approx(first)
    one = {"content": {"parts": [{"text": texts[0]}]}, "outputDimensionality": 1536}
    assert answered("/models/m:embedContent", **one) == {"embedding": {"values": first}}
    assert answered("/models/m:batchEmbedContents", requests=[one]) == {"embeddings": [{"values": first}]}


def test_a_result_may_come_back_as_text():
    def talk(*texts):
        return asked("/chat/completions", messages=[{"role": "user", "content": text} for text in texts])

    later = [talk("rules", "hi"), talk("Write a title", "hi", "now"), talk("rules", "hi", "I call pay", "Paid 7")]
    assert result_in_text("pay", talk("rules", "hi"), later).value == "Paid 7"
    assert result_in_text("pay", talk("rules", "hi"), later[:2]) is None
