import asyncio
import socket

import pytest

from matrix.language.errors import Inconclusive
from matrix.wire.origins import split_url
from matrix.wire.transport import Request, Transport, Unreachable


def test_an_unknown_name_is_not_unreachable(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    request = Request("GET", split_url("http://mistyped.invalid")[0], "/", [], b"", 1)
    with pytest.raises(Inconclusive, match="is unknown") as caught:
        asyncio.run(Transport().send(request))
    assert not isinstance(caught.value, Unreachable)


def test_each_request_on_a_kept_connection_has_its_own_limit_on_silence():
    async def serve(reader, writer):
        connections.append(writer)
        while line := await reader.readline():
            if line.startswith(b"GET /late"):
                await asyncio.sleep(0.6)
            if line.startswith((b"GET /late", b"GET /soon")):
                writer.write(b"HTTP/1.1 204 X\r\n\r\n")

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(60):
            origin, transport = split_url(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")[0], Transport()
            for path, limit in (("/soon", 0.5), ("/late", 600)):
                (await transport.send(Request("GET", origin, path, [], b"", limit))).close()
            with pytest.raises(Inconclusive, match="nothing arrived for 50ms"):
                await transport.send(Request("GET", origin, "/never", [], b"", 0.05))
            for writer in connections:
                writer.close()

    connections = []
    asyncio.run(main())
    assert len(connections) == 1
