"""`listen` and `forward` witnesses."""

from typing import Any, Final

from matrix.drivers.context import Resources
from matrix.errors import Inconclusive
from matrix.net.server import Answer, Incoming, Server
from matrix.values import to_json

_PER_HOP: Final = ("host", "connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te", "upgrade")


class Tripwire:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.upstream: str | None = None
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
        from matrix.net.calls import build_call
        from matrix.net.client import Reply

        reply = Reply()
        headers = {name: value for name, value in request.headers.items() if name not in (*_PER_HOP, "accept-encoding")}
        try:
            passed = {"method": request.method, "path": request.path, "headers": headers}
            call = build_call(passed, {"url": self.upstream, "timeout": 300}, self._resources.plan.root)
            call.content = bytes(request.body)
            await self._resources.client.send(call, reply, self._resources.allow)
        except Inconclusive as problem:
            return 502, [(b"Content-Type", b"text/plain")], self._resources.vault.redact(f"matrix: {problem}").encode()
        kept = [
            pair
            for pair in reply.raw_headers
            if pair[0].lower().decode("latin-1") not in (*_PER_HOP, "content-encoding")
        ]
        return reply.status, kept, bytes(reply.body)
