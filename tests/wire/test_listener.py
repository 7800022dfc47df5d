"""Tripwires, through real sockets."""

import asyncio
import gzip
import signal

import httpx
import pytest

from matrix.wire.client import Client
from matrix.wire.listener import Answer, Listener
from matrix.wire.tripwire import Tripwire, Upstream


async def forward_to(answer):
    await (far := Listener(answer)).start()
    await (wire := Tripwire(Upstream(lambda: far.url, Client(), lambda *_: None))).server.start()
    return wire


@pytest.mark.parametrize("breaks", [False, True])
def test_a_stream_is_forwarded_as_it_is_sent_and_a_cut_stays_a_cut(breaks):
    async def main():
        async def pieces():
            yield b"first"
            await heard.wait()
            if breaks:
                raise ConnectionError
            yield b"last"

        async def answer(_):
            return Answer(200, body=pieces())

        heard, wire = asyncio.Event(), await forward_to(answer)
        async with httpx.AsyncClient(trust_env=False) as client, client.stream("GET", wire.server.url) as response:
            async for piece in response.aiter_raw():
                got.append(piece)
                heard.set()

    got = []
    if breaks:
        with pytest.raises(httpx.RemoteProtocolError):
            asyncio.run(main())
    else:
        asyncio.run(main())
    assert got == ([b"first"] if breaks else [b"first", b"last"])


def test_all_but_the_credentials_of_a_forwarded_request_is_searched():
    async def answer(request):
        return Answer(403, body=request.headers["x-api-key"].encode())

    async def main():
        wire = await forward_to(answer)
        headers = {"Authorization": "MEANT", "X-Api-Key": "MEANT", "X-Note": "HEADER", "Content-Encoding": "gzip"}
        async with httpx.AsyncClient(trust_env=False, headers=headers) as client:
            response = await client.post(f"{wire.server.url}/PATH?key=MEANT&q=QUERY", content=gzip.compress(b"BODY"))
        assert (response.status_code, response.text) == (403, "MEANT")
        return wire.take_unscanned()

    searched = asyncio.run(main())
    assert b"MEANT" not in searched and all(part in searched for part in (b"PATH", b"QUERY", b"HEADER", b"BODY"))


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"\x16\x03\x01\x02\x00\x01WORD",
        b"WORD\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nWORD",
        b"GET /WORD HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ],
)
def test_any_connection_registers_and_nothing_is_logged(sent, caplog):
    async def main():
        await (wire := Tripwire(None)).server.start()
        assert signal.getsignal(signal.SIGTERM) == handler
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(wire.server.url).port)
        writer.write(sent)
        writer.write_eof()
        await reader.read()
        writer.close()
        await wire.server.close()
        return wire

    handler = signal.getsignal(signal.SIGTERM)
    wire = asyncio.run(main())
    assert len(wire.entries()) == 1 and sent in wire.take_unscanned() and not caplog.records
    assert ("WORD" in str(wire.entries())) == bool(sent)


def test_a_read_gives_what_came_during_its_row(project):
    project.run("""
        jobs: 1
        witnesses: {out: {listen: true}}
        tests:
          - id: pass-own
            each: {name: [a, b]}
            steps:
              - http: {url: "${{ witnesses.out.url }}/${{ vars.name }}"}
              - {read: out, expect: {json: {"$[*].path": ["/${{ vars.name }}"]}}}
    """)
