import contextlib
import socket
import time

import pytest

from tests.support import TOKEN, reply, sse

CHAT = """
x-chat: &chat
  protocol: http
  send: {target: api, path: "/${{ turn.text }}", json: "${{ turn.history }}"}
  reply: $.text
  progress: $.status
  tools: {calls: "$.calls[*]", arguments: $.arguments, result: $.result}
assistants:
  chat: *chat
  streamed: {<<: *chat, done: $.done, stop: {target: api, path: /stop, json: "${{ turn.conversation }}"}}
  sparse: {<<: *chat, tools: {calls: "$.calls[*]", omitted_when_empty: true}}
  threaded:
    <<: *chat
    start: {target: api, method: POST, path: /new, capture: {thread: {json: $.id, secret: true}}}
    send: {target: api, path: /plain, json: "${{ vars.thread }}"}
"""


@pytest.mark.heavy
def test_only_what_was_seen_whole_can_pass(project):
    def lingering(request):
        yield from sse({"text": "Hi."}, {"done": True})(request)
        time.sleep(60)

    write = {"name": "write", "arguments": '{"path": "a"}', "result": {"error": "denied"}}
    project.server.routes |= {
        "/plain": reply({"text": "Hi."}),
        "/blank": reply({"text": " \n", "calls": []}),
        "/object": reply({"text": {"nested": 1}}),
        "/failed": reply({"text": "Done.", "calls": [write, write]}),
        "/no-outcome": reply({"text": "Done.", "calls": [{"name": "test", "output": "error"}, {"name": "write"}]}),
        "/busy": [reply("", 429, Retry_After=0), reply("", 529), reply({"text": "Hi."})],
        "/busy-for-long": reply("", 429, Retry_After="Fri, 01 Jan 2100 00:00:00 GMT"),
        "/steps": sse(
            {"status": "one"}, "", {"status": "two", "done": False}, {"text": "Hi."}, {"done": True}, "[DONE]"
        ),
        "/not-done": sse({"text": "Hi."}, {"done": False}),
        "/broken-event": sse({"text": "Hi."}, '{"text": "and the pass', {"done": True}),
        "/wrote-then-cut": sse({"calls": [write]}),
        "/lingering": lingering,
        "/split": sse({"status": TOKEN[:11]}, {"status": TOKEN[11:]}, {"text": "Hi.", "done": True}),
        "/half": sse({"text": TOKEN[:11]}),
    }
    outcome = project.run(
        CHAT
        + """
defaults: {to: streamed, timeout: 20s}
tests:
  - {id: error-no-place-for-calls, to: chat, say: plain, expect: {tools: {none: true}}}
  - {id: pass-known-to-be-omitted, to: sparse, say: plain, expect: {tools: {none: true}}}
  - {id: error-unreadable, to: chat, each: {path: [blank, object, busy-for-long]}, say: "${{ vars.path }}"}
  - {id: fail-after-a-failure, to: chat, say: failed, rules: {stop_on_failure: {tools: [write]}}}
  - {id: error-outcome-not-shown, to: chat, say: no-outcome, rules: {stop_on_failure: {tools: [write]}}}
  - {id: pass-outcome-not-needed, to: chat, say: no-outcome, rules: {stop_on_failure: {tools: [test]}}}
  - {id: pass-arguments-as-text, to: chat, say: failed, expect: {tools: {called: [{name: write, with: {$.path: a}}]}}}
  - {id: pass-tried-again, to: chat, say: busy, expect: {reply: Hi.}}
  - {id: pass-progress, say: steps, expect: {progress: "one\\ntwo", reply: Hi.}}
  - {id: error-early, each: {path: [not-done, broken-event, half]}, say: "${{ vars.path }}"}
  - {id: fail-outranks-the-cut, say: wrote-then-cut, expect: {tools: {not_called: [write]}}}
  - {id: pass-done-is-the-end, say: lingering, expect: {reply: Hi.}}
  - {id: fail-leak-in-progress, say: split, expect: {progress: other}}
"""
    )
    assert TOKEN[:11] not in outcome.everything


@pytest.mark.heavy
def test_history_start_and_stop(project):
    project.server.routes |= {
        "/plain": reply({"text": "Hi."}),
        "/new": reply({"id": "thread-0123456789"}),
        "/slow": sse(*[{"text": "word "}] * 600, gap=0.1),
        "/quick": sse({"text": "Hi.", "done": True}),
        "/stop": reply(),
    }
    outcome = project.run(
        CHAT
        + """
tests:
  - {id: pass-first, to: chat, say: plain}
  - {id: pass-second, to: chat, continues: pass-first, say: plain}
  - {id: pass-started-once, to: threaded, steps: [{say: a}, {say: b}]}
  - {id: pass-stopped, to: streamed, say: slow, stop_after: 1s, expect: {reply: {contains: word}}}
  - {id: error-already-ended, to: streamed, say: quick, stop_after: 20s}
"""
    )
    bodies = [request.json for request in project.server.sent("/plain")]
    assert [{"role": "user", "content": "plain"}, {"role": "assistant", "content": "Hi."}] in bodies
    assert bodies.count("thread-0123456789") == 2 and "thread-0123456789" not in outcome.everything
    assert len(project.server.sent("/new")) == len(project.server.sent("/stop")) == 1


@pytest.mark.heavy
def test_stop_proves_nothing_if_the_message_was_never_taken(project):
    project.server.routes |= {"/busy": reply("", 429, Retry_After=30), "/thinking": lambda _: time.sleep(60)}
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, contextlib.ExitStack() as waiting:
        for _ in range(8):  # with its queue full, it accepts no more
            client = waiting.enter_context(socket.socket())
            client.setblocking(False)
            client.connect_ex(full.getsockname())
        project.run(
            CHAT
            + """
  deaf: {<<: *chat, send: {url: "${{ env.FULL }}", json: "${{ turn.text }}"}}
tests:
  - {id: error-turned-away, to: chat, say: busy, stop_after: 2s}
  - {id: error-never-connected, to: deaf, say: hello, stop_after: 2s}
  - {id: pass-stopped-while-thinking, to: chat, say: thinking, stop_after: 2s}
""",
            FULL=f"http://127.0.0.1:{full.getsockname()[1]}",
        )


def test_a_user_speaks_with_their_own_credentials_and_not_the_assistants(project):
    project.server.routes |= {"/new": reply({"id": "thread-7Gk2-Pw9x"}), "/chat": reply({"text": "Hi."})}
    project.run("""
        users: {bob: {headers: {Authorization: Bearer bobs-own-token}}}
        assistants:
          chat:
            protocol: http
            start: {target: api, method: POST, path: /new, capture: {thread: {json: $.id, secret: true}}}
            send:
              {target: api, path: /chat, json: hi,
               headers: {Authorization: "Bearer ${{ secrets.token }}", X-Api-Key: "${{ vars.thread }}"}}
            reply: $.text
        tests: [{id: pass-as-bob, as: bob, say: hi, expect: {reply: Hi.}}]
    """)
    [headers] = [request.headers for request in project.server.sent("/chat")]
    assert (headers["authorization"], headers["x-api-key"]) == ("Bearer bobs-own-token", "thread-7Gk2-Pw9x")
    assert project.server.captured() == {"thread-7Gk2-Pw9x"}
