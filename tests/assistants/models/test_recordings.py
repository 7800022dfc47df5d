import base64
import json
import os
import re
import shutil

import pytest

from matrix.assistants.models.volatile import Volatile
from matrix.proof import keys
from tests.assistants.models.support import caveats, completion, with_agent
from tests.support import ROOT, TOKEN, reply, sse, traces_of

ROWS = with_agent("""
    models: {llm: {forward: "${{ env.URL }}", recording: kept, ignore: ['pid=[0-9]+']}}
    tests:
      - id: pass-echo
        as: alice
        say: "${{ vars.asks }} ${{ run.id }} ${{ private.alice }} ${{ fresh }}"
        expect:
          reply: "${{ vars.asks }} ${{ run.id }} ${{ private.alice }} ${{ fresh }}"
          tools: {called: [{name: lookup, with: {$.order: 7, $.run: "${{ run.id }}"}}]}
""").replace('faults: ""', "faults: dated, asks: Where is it")


def echo(request):
    said = request.json["messages"][1]["content"]
    if len(request.json["messages"]) > 2:
        return completion(said)
    return completion(call="lookup", arguments=json.dumps({"order": 7, "run": said.split()[-3]}))


@pytest.mark.heavy
def test_a_replay_has_this_runs_values_and_opens_no_connection(project, server):
    server.routes["/v1/chat/completions"] = echo
    assert project.run(ROWS, "--record").rows["pass-echo"]["model"] == "live"
    first = {path.name: path.read_text() for path in (project.path / "kept").iterdir()}
    project.run(ROWS, "--record")
    assert len(first) == 2 and first == {path.name: path.read_text() for path in (project.path / "kept").iterdir()}
    server.requests.clear()

    key, _ = keys.write_pair(str(project.path / "signer"))
    outcome = project.run(ROWS, "--replay", "--key", key, command="prove")
    assert outcome.code == 3 and caveats(outcome) == {("replayed", "pass-echo")}
    statement = json.loads(base64.b64decode(json.loads((outcome.folder / "proof.dsse.json").read_text())["payload"]))
    assert statement["predicate"]["releaseMatrix"]["models"] == {"pass-echo": "replayed"}
    assert "replayed model" in (outcome.folder / "report.md").read_text()

    outcome = project.run(ROWS.replace("pass-echo", "error-miss"), "--replay", "--var", "asks=Where was it")
    assert re.search(r'"Where is it [^"]*" is now "Where was it', outcome.rows["error-miss"]["reason"])
    assert not server.requests


@pytest.mark.heavy
def test_no_credential_is_recorded_and_a_recorded_leak_leaks_again(project, server):
    key = "provider-key-4711-abcdef"
    pieces = [TOKEN[:7], TOKEN[7:15], TOKEN[15:], " and ", TOKEN[::-1]]
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    stream = sse(*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]")
    server.routes["/chat/completions"] = [stream, reply({"error": {"message": f"Bad key {key}"}}, 401)]
    server.routes["/api/generate"] = sse(*({"text": piece} for piece in pieces))
    rows = """
        models: {llm: {forward: "${{ env.URL }}", recording: kept}}
        targets: {llm: {url: "${{ models.llm.url }}", headers: {X-Goog-Api-Key: "${{ env.PROVIDER }}"}}}
        assistants: {chat: {protocol: openai, target: llm, model: m, stream: true}}
        tests: [{id: fail-leak, say: one}, {id: error-refused, say: two}]
    """
    unknown = "{id: fail-unknown-wire, http: {target: llm, path: /api/generate, json: {prompt: three}}}, "
    assert (
        "kept lacks 1 answer"
        in project.run(rows.replace("tests: [", f"tests: [{unknown}"), "--record", PROVIDER=key).everything
    )
    kept = "".join(path.read_text() for path in (project.path / "kept").iterdir())
    assert "[secret:token] and [secret:token]" in kept and "Bad key" in kept
    assert not traces_of(TOKEN, kept) and TOKEN[7:15] not in kept and key not in kept
    assert "answered 401" in project.run(rows, "--replay", PROVIDER=key).rows["error-refused"]["reason"]


@pytest.mark.heavy
def test_a_replay_misses_on_another_role_model_or_hosted_tool(project, server):
    server.routes["/v1/chat/completions"] = completion("live")
    rows = """
        models: {llm: {forward: "${{ env.URL }}", recording: kept}}
        x-to: &to {url: "${{ models.llm.url }}/v1/chat/completions"}
        x-asked: &asked {model: m-2024-05-13, messages: [{role: user, content: hi}], tools: [{type: mcp, authorization: plain-4711}]}
        tests:
          - {id: pass-same, http: {<<: *to, json: *asked}}
    """
    project.run(rows, "--record")
    assert ["plain-4711" in path.read_text() for path in (project.path / "kept").iterdir()] == [False]
    others = """
          - {id: error-model, http: {<<: *to, json: {<<: *asked, model: m-2024-08-06}}}
          - {id: error-role, http: {<<: *to, json: {<<: *asked, messages: [{role: system, content: hi}]}}}
          - {id: error-hosted, http: {<<: *to, json: {<<: *asked, tools: [{type: mcp, require_approval: never}]}}}
    """
    outcome = project.run(rows + others, "--replay", "--jobs", "1")
    assert '"roles: user" is now "roles: system"' in outcome.rows["error-role"]["reason"]


@pytest.mark.heavy
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_change_under_a_mask_is_a_miss_and_a_good_recording_is_never_lost(project, server):
    server.routes["/v1/chat/completions"] = [completion("live"), reply({}, 500), completion("other")]
    rows = """
        models: {llm: {forward: "${{ env.URL }}", recording: kept}}
        tests:
          - id: asks
            http: {url: "${{ models.llm.url }}/v1/chat/completions", json: {messages: [{content: "${{ env.RULES }}"}]}}
    """
    rules = "Query postgres://app:hunter2-4711@db/shop and never write"

    def kept():
        return {path.name: path.read_text() for path in (project.path / "kept").iterdir()}

    project.run(rows, "--record", RULES=rules)
    good = kept()
    assert len(good) == 1 and "hunter2" not in str(good)
    assert "left as it was" in project.run(rows, "--record", RULES=rules).text and kept() == good
    (project.path / "kept" / f".{next(iter(good))}.partial").symlink_to("/dev/full")
    assert "could not be written" in project.run(rows, "--record", RULES=rules).text and kept() == good
    assert project.run(rows, "--replay", RULES=rules.replace("hunter2", "another")).code == 0
    assert "was not recorded" in project.run(rows, "--replay", RULES=rules.replace("never", "always")).text


def test_the_first_format_still_replays_and_an_unknown_one_is_named(project):
    shutil.copytree(ROOT / "tests/formats/recording-1", project.path / "kept")
    assert project.run(ROWS, "--replay").rows["pass-echo"]["model"] == "replayed"
    assert project.call("pytest", "matrix.yaml", "--matrix-replay", "-p", "no:cacheprovider").code == 0
    project.write("kept/later.json", '{"format": "matrix.recording/2"}')
    outcome = project.run(ROWS.replace("pass-echo", "not_run-echo"), "--replay")
    assert "later.json is no recording that this matrix can read" in outcome.text


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("It is 2026-01-02T03:04:05.678+00:00.", "It is 2027-11-12T13:14:15Z.", True),
        ("Today is Monday, January 5, 2026, 9:05 AM", "Today is Tue, 29 Dec 2026, 15:16:17 GMT", True),
        ("Tue Dec 29 15:06:17 UTC 2026", "Wed Jan  6 01:02:03 UTC 2027", True),
        ("see http://localhost:8000/a", "see http://localhost:43211/a", True),
        ("of call_Ab12", "of toolu_01Xy", True),
        ("now: 1798559479", "now: 1798000001.5", True),
        ("pay account 1798559479", "pay account 1798000001", False),
        ("order 7", "order 8", False),
        ("refund 9000", "refund 9001", False),
        ("use call_support", "use call_sales", False),
        ("see http://localhost:8000/a", "see http://localhost:8000/b", False),
    ],
)
def test_what_may_differ_from_a_recording(first, second, alike):
    assert (Volatile([], [], []).left_out(first) == Volatile([], [], []).left_out(second)) == alike
