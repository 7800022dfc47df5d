"""What a `ws` step makes of more than it asked for."""

import pytest
from websockets.frames import Frame, Opcode
from websockets.utils import accept_key

from tests.support import TOKEN, reply


def frame(text):
    return Frame(Opcode.TEXT, text.encode()).serialize(mask=False)


def sends(data, endless=False):
    def route(request):
        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Content_Length": None}
        yield reply(data, 101, Sec_WebSocket_Accept=accept_key(request.headers["sec-websocket-key"]), **upgrade)
        while endless:
            yield data

    return route


@pytest.mark.heavy
def test_later_messages_cut_frames_and_a_flood(project):
    project.server.routes |= {
        "/later": sends(frame("hi") + frame('{"private": "BAD"}')),
        "/cut": sends(frame("hi") + frame("BAD and more")[:-4]),
        "/cut-leak": sends(frame("hi") + frame(f"{TOKEN} and more")[:-4]),
        "/flood": sends(frame("x") * 10_000, endless=True),
    }
    outcome = project.run("""
        x-later: &later {target: api, path: /later, receive: 1}
        x-cut: &cut {target: api, path: /cut, receive: 1}
        tests:
          - {id: pass-asked-for, ws: *later, expect: {body: {equals: hi, not_contains: other}, json: {$: {count: 1}}}}
          - {id: fail-text, ws: *later, expect: {body: {contains: hi, not_contains: BAD}}}
          - {id: fail-count, ws: *later, expect: {json: {"$[*].private": {count: 0}}}}
          - {id: fail-exists, ws: *later, expect: {json: {"$[1]": {exists: false}}}}
          - {id: fail-cut, ws: *cut, expect: {body: {not_contains: BAD}}}
          - {id: error-cut, ws: *cut, expect: {body: {not_contains: more}}}
          - {id: fail-leak, ws: {target: api, path: /cut-leak, receive: 1}}
          - {id: error-flood, ws: {target: api, path: /flood}, expect: {close: 1000}}
    """)
    assert "limit of 50,000 messages" in outcome.rows["error-flood"]["reason"]
