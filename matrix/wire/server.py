"""A loopback HTTP server for tripwires and traces: one request a connection, and every connection is recorded."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import httptools
from msgspec import Struct, field

from matrix.language.values import BODY_LIMIT, MIB

Answer = tuple[int, list[tuple[bytes, bytes]], bytes]


class Incoming(Struct):
    """Filled in as it arrives. Bytes that are not HTTP, such as a TLS handshake, are kept as the body."""

    method: str = ""
    path: str = ""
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

    def on_url(self, piece: bytes) -> None:
        self.path += piece.decode(errors="replace")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.raw_headers.append((name, value))

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_complete(self) -> None:
        self.complete = True


class Server:
    def __init__(
        self, answer: Callable[[Incoming], Awaitable[Answer]], record: Callable[[Incoming], None] | None = None
    ) -> None:
        self._answer, self._record = answer, record
        self._serving: set[asyncio.Task[None]] = set()
        self.url = ""

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = Incoming()
        if self._record:
            self._record(request)
        try:
            with contextlib.suppress(OSError):
                await self._read(request, reader, writer)
                status, headers, body = await self._answer(request) if request.complete else (400, [], b"")
                lines = [*headers, (b"Content-Length", b"%d" % len(body)), (b"Connection", b"close")]
                head = b"HTTP/1.1 %d -\r\n%s\r\n" % (status, b"".join(b"%s: %s\r\n" % line for line in lines))
                writer.write(head if request.method == "HEAD" else head + body)
                await writer.drain()
        finally:
            request.closed = True
            writer.close()

    async def _read(self, request: Incoming, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        parser, size, continued = httptools.HttpRequestParser(request), 0, False
        while not request.complete and size <= BODY_LIMIT and (data := await reader.read(MIB)):
            size += len(data)
            try:
                parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                request.body += data[upgrade.args[0] :]
            except httptools.HttpParserError:
                request.body += data
                return
            request.method = parser.get_method().decode() if request.path else ""
            if not request.complete and not continued and request.headers.get("expect", "").lower() == "100-continue":
                writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                continued = True

    async def close(self) -> None:
        self._server.close()
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
