"""The HTTP listener of tripwires, traces and models: one request a connection, and a reply that may be a stream."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from msgspec import Struct, field

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT


class Answer(NamedTuple):
    status: int
    headers: Sequence[tuple[bytes, bytes]] = ()
    body: bytes | AsyncGenerator[bytes] = b""
    """Each piece of a stream is sent at once. If the stream raises, the reply is cut off."""


class Incoming(Struct):
    """A connection, filled in as it arrives. It has no method if its bytes are not HTTP, as with a TLS handshake."""

    at: float = field(default_factory=time.monotonic)
    raw: bytearray = field(default_factory=bytearray)
    method: str = ""
    path: str = ""
    """As it was sent, with its query."""
    raw_headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    complete: bool = False
    closed: bool = False

    @property
    def headers(self) -> dict[str, str]:
        joined: dict[str, list[str]] = {}
        for name, value in self.raw_headers:
            joined.setdefault(name.decode(errors="replace").lower(), []).append(value.decode(errors="replace"))
        return {name: ", ".join(values) for name, values in joined.items()}


class Listener:
    """`answer` gets each whole request, and an upgrade as any other. `record` gets each connection as it is made."""

    def __init__(
        self,
        answer: Callable[[Incoming], Awaitable[Answer]],
        record: Callable[[Incoming], None] = lambda _: None,
        too_large: Callable[[Incoming], None] = lambda _: None,
    ) -> None:
        self._answer, self._record, self._too_large = answer, record, too_large
        self.url = ""

    async def start(self, host: str = "127.0.0.1", port: int = 0) -> None:
        from matrix.wire.serving import Serving  # uvicorn is heavy, and most runs have no listener

        self._serving = Serving(self._app, self._connected)
        try:
            self._server = await asyncio.get_running_loop().create_server(self._serving.protocol, host, port)
        except OSError as error:
            raise Inconclusive(f"could not listen on {host}:{port}: {error.strerror}") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        self._server.close()
        await self._serving.close()

    def _connected(self) -> Incoming:
        self._record(request := Incoming())
        return request

    async def _app(self, scope: Any, receive: Any, send: Any) -> None:
        request, query = scope["state"]["incoming"], scope["query_string"]
        request.method, request.raw_headers = scope["method"], scope["headers"]
        request.path = (scope["raw_path"] + (b"?" + query if query else b"")).decode(errors="replace")
        while not request.complete and len(request.body) <= BODY_LIMIT:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            request.body += message["body"]
            request.complete = not message["more_body"]
        if not request.complete:
            self._too_large(request)
        status, headers, body = await self._answer(request) if request.complete else Answer(413)
        headers = [*headers, (b"connection", b"close")]
        if isinstance(body, bytes):
            headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        if not isinstance(body, bytes):
            async with aclosing(body):
                async for piece in body:
                    if request.closed:
                        return
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": body if isinstance(body, bytes) else b""})
