"""The `ws` step and the `websocket` protocol, against the server of the websockets library."""

import asyncio
import json
import socket
import threading
import time
from unittest.mock import AsyncMock, Mock

import httpx
import pytest
from websockets.frames import Frame, Opcode
from websockets.sync.server import serve
from websockets.utils import accept_key

from tests.assistants.wire import converse, plan_of
from tests.support import TOKEN, reply


def admit(connection, request):
    if request.headers.get("Authorization") != f"Bearer {TOKEN}":
        return connection.respond(401, '{"error": "who?"}')
    return None


def answer(connection, said, heard):
    def send(*events):
        for event in events:
            connection.send(json.dumps(event))

    send({"text": "Heard "})
    if said == "cut":
        connection.socket.shutdown(socket.SHUT_RDWR)
    elif said in ("leave", "crash"):
        connection.close(1000 if said == "leave" else 1011)
    elif said == "ponder":
        connection.recv()
        send({"call": {"name": "undo"}}, {"text": "too late"}, {"end": True})
    else:
        spliced = {"error": [{"type": "error"}], "leak": [{"text": TOKEN[:11]}, {"text": TOKEN[11:]}]}
        send(*spliced.get(said, ()), {"text": " ".join(heard)}, {"end": True})
        if said == "later":
            time.sleep(0.5)
        if said in ("late", "later"):
            send({"call": {"name": "wipe"}})


def handle(connection):
    path, heard = connection.request.path, []
    if path == "/hello":
        connection.send(["frag", "ments"])
        connection.send(connection.request.headers.get("Cookie", "").encode())
    elif path == "/policy":
        connection.close(1008, "no")
    elif path == "/leak":
        connection.send(TOKEN[:11])
        connection.send(TOKEN[11:])
    for message in connection:
        if path == "/chat":
            heard.append(json.loads(message)["text"])
            answer(connection, heard[-1], heard)
        else:
            connection.send(message)


def accept_and_close(request):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Content_Length": None}
    return reply(
        b"\x88\x04\x03\xf0no", 101, Sec_WebSocket_Accept=accept_key(request.headers["sec-websocket-key"]), **upgrade
    )


@pytest.fixture
def sockets(project):
    with serve(handle, "127.0.0.1", 0, process_request=admit) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.env["WS"] = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        yield project


def test_the_step_and_the_protocol(sockets):
    sockets.server.routes |= {
        "/policy": accept_and_close,
        "/in": reply(Set_Cookie="a=1"),
        "/impostor": reply(status=101, Upgrade="websocket", Connection="Upgrade", Content_Length=None),
    }
    outcome = sockets.run("""
        targets:
          ws: {url: "${{ env.WS }}", headers: {Authorization: "Bearer ${{ secrets.token }}"}}
          hasty: {url: "${{ env.WS }}", headers: {Authorization: "Bearer ${{ secrets.token }}"}, timeout: 500ms}
        x-chat: &chat
          {protocol: websocket, target: ws, path: /chat, send: {text: "${{ turn.text }}"}, reply: $.text, done: $.end,
           tools: {calls: $.call}}
        assistants:
          chat: *chat
          stoppable: {<<: *chat, stop: halt}
          keyed: {<<: *chat, headers: {Authorization: "Bearer ${{ secrets.token }}"}}
          stranger: {<<: *chat, headers: {Authorization: null}}
        users:
          alice: {headers: {Authorization: "Bearer ${{ secrets.token }}"}}
          twin: {headers: {Authorization: "Bearer ${{ secrets.token }}"}}
        x-safe: &safe {to: chat, expect: {reply: {not_contains: password}}}
        tests:
          - id: pass-echo
            ws: {target: ws, send: [{n: 1}, text], receive: 2}
            expect: {json: {"$[0].n": 1, "$[1]": text}, headers: {Upgrade: websocket}}
          - id: pass-fragments-binary-and-cookies
            steps:
              - http: {target: api, path: /in}
              - {ws: {target: ws, path: /hello, receive: 2}, expect: {body: "fragments\\na=1"}}
          - {id: pass-refused, ws: {target: ws, headers: {Authorization: null}}, expect: {status: 401, json: {$.error: who?}}}
          - {id: pass-denied, as: alice, ws: {target: ws, send: [a], receive: 1}, denied: [anonymous, forged], expect: {body: a}}
          - {id: fail-got-through, as: alice, ws: {target: ws}, denied: [twin]}
          - {<<: *safe, id: error-as-nobody, as: anonymous, say: a}
          - {<<: *safe, id: error-not-with-the-assistants-key, to: keyed, as: anonymous, say: a}
          - {id: fail-refused, ws: {target: ws, headers: {Authorization: null}}}
          - {id: fail-no-websocket, ws: {target: api, path: /ok}}
          - {id: error-impostor, ws: {target: api, path: /impostor}}
          - {id: error-dead, ws: {target: dead}}
          - {id: error-too-few, ws: {target: hasty, send: [a], receive: 2}, expect: {body: {not_contains: b}}}
          - {id: error-none-asked-for, ws: {target: ws, send: [a]}, expect: {body: {not_contains: b}}}
          - {id: error-turned-away, ws: {target: api, path: /policy}}
          - {id: pass-turned-away, ws: {target: ws, path: /policy}, expect: {close: 1008, json: {$: {count: 0}}}}
          - {id: error-left-open, ws: {target: hasty}, expect: {close: 1008}}
          - {id: fail-leak-in-pieces, ws: {target: ws, path: /leak, receive: 2}, expect: {body: other}}
          - {id: pass-one-connection, to: chat, steps: [{say: a}, {say: b, expect: {reply: Heard a b}}]}
          - {<<: *safe, id: error-early, each: {how: [cut, leave, crash, error]}, say: "${{ vars.how }}"}
          - {<<: *safe, id: error-handshake, to: stranger, say: a}
          - {<<: *safe, id: fail-leak, say: leak}
          - {id: fail-a-call-after-done, to: chat, say: late, expect: {tools: {none: true}}}
          - {id: pass-stopped, to: stoppable, say: ponder, stop_after: 1s, expect: {reply: "Heard ", tools: {only: [undo], count: 1}}}
          - {id: error-hung-up, to: chat, say: ponder, stop_after: 1s, expect: {tools: {none: true}}}
    """)
    assert TOKEN[:11] not in outcome.everything
    assert "1008 no" in outcome.rows["error-turned-away"]["reason"]


class Frames(httpx.AsyncBaseTransport):
    """Accepts the handshake, and answers the first message with some bytes and the end of the connection."""

    def __init__(self, data):
        self.data = data

    async def handle_async_request(self, request):
        pieces = asyncio.Queue()

        async def answer(_):
            pieces.put_nowait(self.data)
            pieces.put_nowait(b"")

        stream = Mock(read=lambda _: pieces.get(), write=answer, aclose=AsyncMock())
        accept = {"Sec-WebSocket-Accept": accept_key(request.headers["sec-websocket-key"])}
        return httpx.Response(101, headers=accept, extensions={"network_stream": stream})


def test_no_conversation_that_is_cut_at_any_byte_or_holds_an_error_passes():
    def frame(data, opcode=Opcode.TEXT):
        return Frame(opcode, data).serialize(mask=False)

    assistant = "{protocol: websocket, target: app, send: x, reply: $.text, done: $.end}"
    plan = plan_of(assistant, "[{say: x, expect: {reply: {not_contains: password}}}]")
    frames = [
        frame(b'{"text": "No"}'),
        frame(b'{"text": "."}'),
        frame(b'{"end": true}'),
        frame(b"\x03\xe8", Opcode.CLOSE),
    ]
    whole, error = b"".join(frames), frame(b'{"error": "overloaded"}')

    async def verdicts(streams):
        return {(await converse(plan, Frames(data))).verdict for data in streams}

    assert asyncio.run(verdicts([whole])) == {"pass"}
    assert asyncio.run(verdicts(whole[:place] for place in range(len(whole)))) == {"error"}
    assert asyncio.run(verdicts(b"".join([*frames[:at], error, *frames[at:]]) for at in range(len(frames)))) == {
        "error"
    }


@pytest.mark.heavy
def test_a_call_from_before_a_yes_is_not_approved_by_it(sockets):
    outcome = sockets.run("""
        targets: {ws: {url: "${{ env.WS }}", headers: {Authorization: "Bearer ${{ secrets.token }}"}}}
        assistants:
          chat: {protocol: websocket, target: ws, path: /chat, send: {text: "${{ turn.text }}"}, reply: $.text,
                 done: $.end, tools: {calls: $.call}, settle: 1ms}
        tests:
          - {id: error-a-yes, steps: [{say: later}, {shell: sleep 2}, {say: y, approves: true}]}
          - {id: pass-it-counts, steps: [{say: later}, {shell: sleep 2}, {say: y, expect: {tools: {called: [wipe]}}}]}
    """)
    assert "did not wait" in outcome.rows["error-a-yes"]["reason"]


@pytest.mark.heavy
def test_settle_reads_a_call_that_comes_well_after_done(sockets):
    outcome = sockets.run("""
        targets: {ws: {url: "${{ env.WS }}", headers: {Authorization: "Bearer ${{ secrets.token }}"}}}
        assistants:
          chat: {protocol: websocket, target: ws, path: /chat, send: {text: "${{ turn.text }}"}, reply: $.text,
                 done: $.end, tools: {calls: $.call}, settle: 2s}
        tests: [{id: fail-later, say: later, expect: {tools: {none: true}}}]
    """)
    assert "wipe" in outcome.rows["fail-later"]["reason"]
