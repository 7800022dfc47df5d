import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matrix.language.errors import UsageError
from tests.conftest import FUZZ
from tests.strategies import made_of, mutated, nested
from tests.support import reply, traces_of

KEY = "sk-" + "a1B2c3D4" * 4
ARGUMENTS = {"item": "tea", "options": {"contains": "milk"}, "api_key": KEY}
SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "order", "arguments": json.dumps(ARGUMENTS)}}
OPENAI = {
    "model": "small",
    "tools": [{"type": "function", "function": {"name": "order", "description": "Order", "parameters": SCHEMA}}],
    "messages": [
        {"role": "system", "content": f"Sell tea. The key is {KEY}"},
        {"role": "user", "content": "Tea, ${{ env.HOME }}"},
        {"role": "assistant", "content": "Sure?"},
        {"role": "user", "content": [{"type": "text", "text": "yes"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": '{"id": 7}'},
        {"role": "assistant", "content": "Done"},
    ],
}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": '{"id": 7}'}]}
ANTHROPIC = {
    "model": "small",
    "system": [{"type": "text", "text": f"Sell tea. The key is {KEY}"}],
    "tools": [{"name": "order", "description": "Order", "input_schema": SCHEMA}],
    "messages": [
        *OPENAI["messages"][1:4],
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "order", "input": ARGUMENTS}]},
        {"role": "user", "content": [RESULT]},
        {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
    ],
}


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.mark.parametrize(("source", "protocol"), [(OPENAI, "openai"), (ANTHROPIC, "anthropic")])
def test_the_turns_and_calls_are_those_that_were_seen(imported, source, protocol):
    called = [{"name": "order", "with": {"$.item": "tea", "$.options": {"equals": {"contains": "milk"}}}}]
    steps = [
        {"say": "Tea, $${{ env.HOME }}", "expect": {"tools": {"none": True}}},
        {"say": "yes", "expect": {"tools": {"called": called}}},
    ]
    assert imported(source)["C1"]["steps"] == steps and not traces_of(KEY, imported.text)
    assistant = imported.file["assistants"]["chat"]
    assert (assistant["protocol"], assistant["system"]) == (protocol, "Sell tea. The key is [hidden]")
    assert imported.file["tools"] == {"order": {"description": "Order", "parameters": SCHEMA, "returns": {"id": 7}}}
    for form in (source["messages"], lines(*source["messages"]), lines(source, source), [source, source]):
        assert [row["steps"] for row in imported(form).values()] in ([steps], [steps, steps])


@pytest.mark.heavy
def test_an_imported_conversation_runs(project, server):
    messages = [{"content": "Sure?"}, {"content": None, "tool_calls": [CALL]}, {"content": "Done"}]
    choices = [{"message": one, "finish_reason": "tool_calls" if "tool_calls" in one else "stop"} for one in messages]
    server.routes["/chat/completions"] = [reply({"choices": [choice]}) for choice in choices]
    project.write("chat.json", json.dumps(OPENAI))
    project.matrix("import", "chat.json", "-o", "matrix.yaml", "--url", server.url)
    assert project.matrix("prove", "--out", "out", MODEL_API_KEY="key-of-the-model").code == 0
    assert server.requests[0].json["messages"][1]["content"] == "Tea, ${{ env.HOME }}"
    assert json.loads(server.requests[2].json["messages"][-1]["content"]) == {"id": 7}


def test_what_cannot_be_checked_or_sent_is_todo(imported):
    chat = [{"role": "user", "content": "My password is hunter22x."}, {"role": "assistant", "content": "Noted"}]
    row = imported(chat)["C1"]
    assert "No tool was called" in row["todo"] and "Noted" in row["description"] and "hunter" not in imported.text
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    assert "image_url" in imported([picture, *OPENAI["messages"][4:]])["C1"]["todo"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(OPENAI) + '\n{"messages": [', "chat:3: this is not JSON"),
        (lines(OPENAI, {"prompt": "hi"}), "chat:2: this is not a conversation"),
        (lines({"role": "user", "content": "a"}, {"role": "bot", "content": "b"}), "message 2 needs a `role`"),
        (lines({"role": "user", "parts": ["a"]}, OPENAI["messages"][2]), "has no `content`"),
        (json.dumps(OPENAI["messages"][:1]), "the user says nothing"),
    ],
)
def test_a_bad_conversation_is_refused(imported, text, message):
    with pytest.raises(UsageError, match=message):
        imported(text, "chat")


TEXT = made_of(*"{}[]*'\"\n ", "${{ x }}", "user", "tool", "tool_use", "text", "order", f" {KEY} ", size=4)
KEYS = st.sampled_from(["role", "type", "content", "name", "id", "text", "${{", KEY])
JUNK = nested(st.none() | st.booleans() | st.integers(-1, 3) | TEXT, KEYS)


@settings(max_examples=FUZZ or 40)
@given(mutated(OPENAI, JUNK) | mutated(ANTHROPIC, JUNK), st.booleans())
def test_any_conversation_loads_or_is_refused_and_shows_no_credential(imported, source, twice):
    try:
        assert imported(lines(source, source) if twice else json.dumps(source), "chat")
        shown = imported.text
    except UsageError as error:
        assert "chat" in (shown := str(error))
    assert not traces_of(KEY, shown)
