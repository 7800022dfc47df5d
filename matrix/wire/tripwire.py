"""A loopback address that records what reaches it, and may pass it on."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.secrets.names import NAMED_AS_ONE
from matrix.wire.calls import build_call
from matrix.wire.client import Client, Reply
from matrix.wire.codings import Decoder
from matrix.wire.listener import Answer, Incoming, Listener

_PER_HOP: Final = ("host", "connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te", "upgrade")


class Upstream(Struct, frozen=True):
    url: Callable[[], str]
    client: Client
    allow: Callable[[str, int], None]

    async def answer(self, request: Incoming, reply: Reply) -> Answer:
        """Pass a request on. `reply` is filled in as the answer's body is sent."""
        body = self._relay(request, reply)
        await anext(body)
        dropped = set(_PER_HOP)
        if "content-encoding" in reply.headers or "transfer-encoding" in reply.headers:
            dropped.add("content-encoding")
        else:
            dropped.remove("content-length")
        kept = [(name, value) for name, value in reply.raw_headers if name.lower().decode("latin-1") not in dropped]
        return Answer(reply.status, kept, body)

    async def _relay(self, request: Incoming, reply: Reply) -> AsyncGenerator[bytes]:
        """The body as it arrives. The first piece is empty, and comes once `reply` has its status and headers."""
        headers = {name: value for name, value in request.headers.items() if name not in (*_PER_HOP, "accept-encoding")}
        passed = {"method": request.method, "path": request.path, "headers": headers}
        call = build_call(passed, {"url": self.url(), "timeout": 300}, Path())
        call.content = bytes(request.body)
        pieces: asyncio.Queue[bytes | None] = asyncio.Queue()
        put = pieces.put_nowait
        sending = asyncio.create_task(self.client.send(call, reply, self.allow, on_data=put, on_head=lambda: put(b"")))
        sending.add_done_callback(lambda _: put(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await sending
            if not reply.ok:
                yield bytes(reply.body)
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)


def _body(request: Incoming) -> bytes:
    """Unpacked, where that can be done."""
    with suppress(Inconclusive):
        return Decoder(request.headers).feed(bytes(request.body if request.method else request.raw))
    return bytes(request.body)


class Tripwire:
    def __init__(self, upstream: Upstream | None) -> None:
        self.upstream = upstream
        self.requests: list[Incoming] = []
        self.watchers = 0
        """The rows in flight that use it."""
        self._unscanned: list[Incoming] = []
        self.server = Listener(self._answer, self._record)

    def _record(self, request: Incoming) -> None:
        self.requests.append(request)
        self._unscanned.append(request)

    def entries(self, since: float = 0.0) -> list[dict[str, Any]]:
        return [
            {
                "method": got.method,
                "path": got.path,
                "headers": got.headers,
                "body": _body(got).decode(errors="replace"),
            }
            for got in self.requests
            if got.at >= since
        ]

    def take_unscanned(self) -> bytes:
        """What has arrived since this was last called. A request that is still arriving is given again next time."""
        taken, self._unscanned = self._unscanned, [got for got in self._unscanned if not (got.complete or got.closed)]
        return b"\n".join(part for got in taken for part in self._searched(got))

    def _searched(self, request: Incoming) -> list[bytes]:
        """What is forwarded is meant to carry a credential, in a header or a parameter that is named as one."""
        if self.upstream is None:
            return [bytes(request.raw), _body(request)]
        if not request.method:
            return [re.split(rb"\n\r?\n", request.raw, maxsplit=1)[-1] if request.closed else b""]
        path, _, query = request.path.partition("?")
        named = [*(pair.partition("=")[::2] for pair in query.split("&")), *request.headers.items()]
        plain = [value.encode() for name, value in named if not NAMED_AS_ONE.search(name)]
        unparsed = b"" if request.complete else re.split(rb"\n\r?\n", request.raw, maxsplit=1)[-1]
        return [path.encode(), *plain, _body(request), unparsed]

    async def _answer(self, request: Incoming) -> Answer:
        if self.upstream is None:
            return Answer(200, [(b"Content-Type", b"application/json")], b"{}")
        try:
            return await self.upstream.answer(request, Reply())
        except Inconclusive:  # its words could hold a secret of the upstream's address
            return Answer(
                502, [(b"Content-Type", b"text/plain")], b"matrix: the tripwire could not pass this request on"
            )
