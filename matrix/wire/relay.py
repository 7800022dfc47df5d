"""A loopback address that passes all on to one origin as it comes, and shows each exchange to its owner.

The listener will not do here: it reads a whole request first, takes one a connection, and has no WebSockets.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, Final

import h11
import httpcore2
import httpx

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT, MIB
from matrix.wire.calls import Call, tls_context
from matrix.wire.client import Reply
from matrix.wire.codings import Decoder
from matrix.wire.core import OneConnection
from matrix.wire.origins import authority

_PIECE: Final = 256 * 1024
_PER_HOP: Final = ("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade")
_NAME_AN_ORIGIN: Final = ("location", "content-location", "link", "access-control-allow-origin")
_BROKE_OFF: Final = (OSError, h11.ProtocolError, httpx.TransportError, httpcore2.NetworkError)

Headers = list[tuple[str, str]]


class _Caller:
    """One connection of a client."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer, self.state = reader, writer, h11.Connection(h11.SERVER, MIB)

    async def next_event(self) -> Any:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            if self.state.they_are_waiting_for_100_continue:
                await self.send(h11.InformationalResponse(status_code=100, headers=[]))
            self.state.receive_data(await self.reader.read(_PIECE))
        return event

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.state.send(event) or b"" for event in events))
        await self.writer.drain()

    async def hung_up(self) -> None:
        """Returns once they have. What they send meanwhile is their next request."""
        with suppress(OSError):
            while data := await self.reader.read(_PIECE):
                self.state.receive_data(data)


class _Upload(httpx.AsyncByteStream):
    def __init__(self, start: bytes, rest: _Caller | None) -> None:
        self._start, self._rest = start, rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._start
        while self._rest and isinstance(event := await self._rest.next_event(), h11.Data):
            yield bytes(event.data)


async def _until_one_ends(*works: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


class Passing:
    """A request on its way. The client gets the end of its reply only after the relay's owner is done with it."""

    def __init__(self, caller: _Caller, head: h11.Request, upstream: Call, own_port: int) -> None:
        self._caller, self._upstream = caller, upstream
        self.method, self.target = head.method.decode(), re.sub(r"^https?://[^/]*", "", head.target.decode("latin-1"))
        given = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items()]
        by_name = {name.lower(): value for name, value in given}
        self._own = f"http://{by_name.get('host', f'127.0.0.1:{own_port}')}"
        self.upgrades = by_name.get("upgrade", "").lower() == "websocket"
        self.headers: Headers = [
            (name, self._outward(name.lower(), value))
            for name, value in given
            if name.lower() not in ("host", "expect", "content-length", "http2-settings", *_PER_HOP)
        ]
        """As they go to the origin, but for those that belong to one connection."""
        if self.upgrades:
            self.headers += [("Connection", "Upgrade"), ("Upgrade", "websocket")]
        self._length = by_name.get("content-length") if "transfer-encoding" not in by_name else None
        self.body, self.whole = b"", False
        """Past the limit it is not whole, and the rest goes on unread."""
        self.reply, self.ended = Reply(), False
        self.too_large = False
        """The reply's body is."""
        self._line: OneConnection | None = None
        self._held: list[h11.Event] = []

    def _outward(self, name: str, value: str) -> str:
        if name == "accept-encoding":  # only what can be searched for secrets
            return (
                ", ".join(re.findall(r"(?i)\b(?:gzip|deflate)\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", value)) or "identity"
            )
        return _moved(value, self._own, str(self._upstream.origin)) if name in ("origin", "referer") else value

    def _inward(self, name: str, value: str) -> str:
        """A cookie for the origin's domain, or for HTTPS alone, would not come back to loopback."""
        if name == "set-cookie":
            needs_secure = re.search(r"(?i)^\s*__(host|secure)-|;\s*samesite=none", value)
            dropped = (
                "domain=[^;]*"
                if needs_secure or self._upstream.origin.scheme == "http"
                else r"domain=[^;]*|secure\s*(?=;|$)"
            )
            return re.sub(rf"(?i);\s*({dropped})", "", value)
        return _moved(value, str(self._upstream.origin), self._own) if name in _NAME_AN_ORIGIN else value

    async def take_body(self) -> None:
        body = bytearray()
        while len(body) <= BODY_LIMIT and not self.whole:
            event = await self._caller.next_event()
            self.whole = not isinstance(event, h11.Data)
            body += b"" if self.whole else event.data
        self.body = bytes(body)

    async def ask(self) -> None:
        """Send it on, and wait for the head of the reply. Raises Inconclusive if none comes."""
        call, origin = self._upstream, self._upstream.origin
        headers = [("Host", origin.netloc), *self.headers]
        if self._length is not None or (self.whole and self.body):
            headers.append(("Content-Length", self._length or str(len(self.body))))
        elif not self.whole:
            headers.append(("Transfer-Encoding", "chunked"))
        proxy = call.proxy and httpcore2.Proxy(str(call.proxy.origin), auth=call.proxy.login)
        self._line = OneConnection(tls_context(*call.trust) if origin.scheme == "https" else None, False, proxy)
        request = httpx.Request(
            self.method,
            f"{origin.scheme}://{authority(*call.diverted or (origin.ascii_host, origin.port))}/",
            headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers],
            stream=_Upload(self.body, None if self.whole else self._caller),
            extensions={
                "target": f"{origin if call.forwarded else ''}{self.target}".encode("latin-1"),
                "sni_hostname": origin.ascii_host.removesuffix("."),
                "timeout": {"connect": call.timeout},
            },
        )
        try:
            self._response = await self._line.handle_async_request(request)
        except _BROKE_OFF:
            raise Inconclusive("the target gave no reply") from None
        self.reply.take_head(self._response.status_code, self._response.headers.raw)

    def _head(self) -> h11.Response | h11.InformationalResponse:
        status, headers = self.reply.status, []
        for raw_name, raw_value in self.reply.raw_headers:
            name = raw_name.decode("latin-1").lower()
            if status == 101 or name not in _PER_HOP:
                headers.append((raw_name, self._inward(name, raw_value.decode("latin-1")).encode("latin-1")))
        kind = h11.InformationalResponse if status == 101 else h11.Response
        return kind(status_code=status, headers=headers, reason=self._response.extensions.get("reason_phrase", b""))

    async def read(self) -> None:
        """Pass the reply on as it comes, all but its end. It returns early if either side breaks off."""
        if self.reply.status == 101:
            self.ended = True
            return
        with suppress(*_BROKE_OFF):
            is_short = "content-length" in self.reply.headers or not self.whole
            await (self._pass_body() if is_short else _until_one_ends(self._pass_body(), self._caller.hung_up()))

    async def _pass_body(self) -> None:
        length, size = self.reply.headers.get("content-length", ""), 0
        self._held = [self._head()]
        if self.method != "HEAD" and self.reply.status not in (204, 304) and length != "0":
            await self._caller.send(self._held.pop())
        decoder = None
        with suppress(Inconclusive):
            decoder = Decoder(self.reply.headers)
        assert isinstance(self._response.stream, httpx.AsyncByteStream)
        async for piece in self._response.stream:
            size += len(piece)
            try:
                self.reply.body += decoder.feed(piece) if decoder and not self.too_large else b""
            except Inconclusive:
                decoder = None
            self.too_large |= len(self.reply.body) > BODY_LIMIT or not decoder
            if length.isdecimal() and size >= int(length):
                self._held.append(h11.Data(piece))
            elif piece:
                await self._caller.send(h11.Data(piece))
        self._held.append(h11.EndOfMessage())
        self.ended = True

    async def finish(self) -> bool:
        """Returns whether the client's connection can take another request."""
        caller = self._caller
        if not self.ended:
            return False
        if self.reply.status != 101:
            await caller.send(*self._held)
            return bool(caller.state.our_state is h11.DONE and caller.state.their_state is h11.DONE)
        stream = self._response.extensions["network_stream"]
        await caller.send(self._head())

        async def outward() -> None:
            await stream.write(bytes(caller.state.trailing_data[0]))
            while data := await caller.reader.read(_PIECE):
                await stream.write(data)

        async def inward() -> None:
            while data := await stream.read(_PIECE):
                caller.writer.write(data)
                await caller.writer.drain()

        await _until_one_ends(outward(), inward())
        return False

    async def close(self) -> None:
        if self._line:
            await self._line.aclose()


def _moved(value: str, old: str, new: str) -> str:
    return re.sub(rf"(?i){re.escape(old)}(?=[/?#>]|$)", lambda _: new, value)


class Relay:
    def __init__(self, upstream: Call, handle: Callable[[Passing], Awaitable[None]]) -> None:
        """`upstream` says where the origin is, and how to reach it. `handle` calls `ask`, and then `read`."""
        self._upstream, self._handle = upstream, handle
        self._tasks: set[asyncio.Task[Any]] = set()
        self.port = 0

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]

    async def close(self) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A client whose request gets no reply sees its connection close, as it would without us."""
        task, caller = asyncio.current_task(), _Caller(reader, writer)
        assert task
        self._tasks.add(task)
        try:
            while isinstance(head := await caller.next_event(), h11.Request):
                passing = Passing(caller, head, self._upstream, self.port)
                try:
                    await passing.take_body()
                    await self._handle(passing)
                    if not await passing.finish():
                        break
                finally:
                    await passing.close()
                caller.state.start_next_cycle()
        except (*_BROKE_OFF, Inconclusive, asyncio.CancelledError):
            pass
        finally:
            self._tasks.discard(task)
            writer.close()
