"""A loopback address that records what reaches it, and may pass it on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.language.values import to_json
from matrix.wire.calls import build_call
from matrix.wire.client import Client, Reply
from matrix.wire.server import Answer, Incoming, Server

_PER_HOP: Final = ("host", "connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te", "upgrade")


class Upstream(Struct, frozen=True):
    url: Callable[[], str]
    client: Client
    allow: Callable[[str, int], None]


class Tripwire:
    def __init__(self, upstream: Upstream | None) -> None:
        self.upstream = upstream
        self.requests: list[Incoming] = []
        self.watchers = 0
        """The rows in flight that use it."""
        self._unscanned: list[Incoming] = []
        self.server = Server(self._answer, self._record)

    def _record(self, request: Incoming) -> None:
        self.requests.append(request)
        if self.upstream is None:
            self._unscanned.append(request)

    def entries(self) -> list[dict[str, Any]]:
        return [
            {"method": got.method, "path": got.path, "headers": got.headers, "body": got.body.decode(errors="replace")}
            for got in self.requests
        ]

    def take_unscanned(self) -> bytes:
        """What has arrived since this was last called. A request that is still arriving is given again next time."""
        taken, self._unscanned = self._unscanned, [got for got in self._unscanned if not (got.complete or got.closed)]
        return b"\n".join(b"%s\n%s\n%s" % (got.path.encode(), to_json(got.headers).encode(), got.body) for got in taken)

    async def _answer(self, request: Incoming) -> Answer:
        if self.upstream is None:
            return 200, [(b"Content-Type", b"application/json")], b"{}"
        reply = Reply()
        headers = {name: value for name, value in request.headers.items() if name not in (*_PER_HOP, "accept-encoding")}
        try:
            passed = {"method": request.method, "path": request.path, "headers": headers}
            call = build_call(passed, {"url": self.upstream.url(), "timeout": 300}, Path())
            call.content = bytes(request.body)
            await self.upstream.client.send(call, reply, self.upstream.allow)
        except Inconclusive:  # its words could hold a secret of the upstream's address
            return 502, [(b"Content-Type", b"text/plain")], b"matrix: the tripwire could not pass this request on"
        kept = [
            pair
            for pair in reply.raw_headers
            if pair[0].lower().decode("latin-1") not in (*_PER_HOP, "content-encoding")
        ]
        return reply.status, kept, bytes(reply.body)
