"""Sending a Call: the profile's hosts, the target's pace, cookies, redirects, and a body of bounded size."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Final

import httpx
from msgspec import Struct, field
from msgspec.structs import replace

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT
from matrix.wire import charsets, cookies
from matrix.wire.calls import Call
from matrix.wire.codings import TOO_LARGE, Decoder
from matrix.wire.connections import Connections, Exchange, Tls
from matrix.wire.cookies import Cookie
from matrix.wire.cookies import Jar as Jar
from matrix.wire.events import is_stream
from matrix.wire.origins import Origin

REDIRECTS: Final = (301, 302, 303, 307, 308)
_REDIRECT_LIMIT: Final = 20


class Reply(Struct):
    """Filled in as it arrives."""

    status: int = 0
    raw_headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    """By lower-case name, repeats joined."""
    body: bytearray = field(default_factory=bytearray)
    asides: list[bytes] = field(default_factory=list)
    """All else that arrived: reason phrases, trailers, and the redirects on the way."""
    overrun: bytes = b""
    unframed: bool = False
    """Its body has no length and no chunks, so only the close of the connection ends it."""
    connected: bool = False
    tls: Tls | None = None
    cookies: list[Cookie] = field(default_factory=list)
    """Those that it sets, and that the redirects on the way did."""
    cookie_notes: list[str] = field(default_factory=list)
    """The names of the cookies that were sent, withheld or rejected, and why."""
    waited: float = 0.0
    """Seconds for which `max_rate` held the request back."""
    method: str = ""
    """Of the request that it answers, which a redirect may have turned into a GET."""
    redirects: list["Reply"] = field(default_factory=list)
    """Those that were followed on the way to it."""

    def take_head(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.status, self.raw_headers = status, headers
        for raw_name, raw_value in headers:
            name, value = raw_name.decode("latin-1").lower(), _header_text(raw_value)
            if name not in self.headers:
                self.headers[name] = value
            elif name != "location" or value != self.headers[name]:
                self.headers[name] += f", {value}"

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def head(self) -> bytes:
        return b"\n".join(map(b": ".join, self.raw_headers))

    def decoded(self) -> charsets.Decoded:
        return charsets.decode(self.body, self.headers.get("content-type", ""))

    @property
    def text(self) -> str:
        return self.decoded().text

    @property
    def undecoded(self) -> str | None:
        """Why `text` is only a partial reading."""
        return self.decoded().undecoded


def _header_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


class _Pace:
    """Lets requests go one at a time, in the order that they came."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._last = -math.inf

    async def wait(self, spacing: float, reply: Reply, limit: asyncio.Timeout | None) -> None:
        """The clock of `limit` stands still meanwhile."""
        began, deadline = time.monotonic(), (limit and limit.when()) or math.inf
        if limit:
            limit.reschedule(None)
        try:
            async with self._turn:
                await asyncio.sleep(self._last + spacing - time.monotonic())
                self._last = time.monotonic()
        finally:
            waited = time.monotonic() - began
            reply.waited += waited
        if limit:
            limit.reschedule(deadline + waited)


class Client:
    def __init__(self, in_place_of_network: httpx.AsyncBaseTransport | None = None) -> None:
        self._connections = Connections(in_place_of_network)
        self._paces: defaultdict[tuple[Origin, float], _Pace] = defaultdict(_Pace)

    async def close(self) -> None:
        await self._connections.close()

    async def send(
        self,
        call: Call,
        reply: Reply,
        allow: Callable[[str, int], None],
        jar: Jar | None = None,
        on_data: Callable[[bytes], None] | None = None,
        barrier: asyncio.Barrier | None = None,
        limit: asyncio.Timeout | None = None,
        on_head: Callable[[], None] | None = None,
        on_redirect: Callable[[Call], None] | None = None,
    ) -> None:
        """Fill in `reply`, or raise Inconclusive. `allow` may refuse a host; `on_data` gets a 2xx body as it comes.

        `limit` is the caller's timeout for this request, which is put off for as long as `max_rate` holds it back.
        `on_redirect` may refuse the call that a redirect leads to.
        """
        racing = barrier is not None
        for _ in range(_REDIRECT_LIMIT):
            reply.method = call.method
            allow(call.origin.host, call.origin.port)
            if call.connect_to:
                allow(*call.address)
            if call.proxy and call.forwarded:
                allow(call.proxy.origin.host, call.proxy.origin.port)
            if call.spacing and not racing:
                await self._paces[call.origin, call.spacing].wait(call.spacing, reply, limit)
            if jar and not jar.is_empty:
                _add_cookies(call, jar, reply)
            exchange = Exchange(call, barrier)
            try:
                async with self._connections.carry(exchange, barrier is not None):
                    _read_head(exchange, reply)
                    if "set-cookie" in reply.headers:
                        _take_cookies(call, jar, reply)
                    if on_head:
                        on_head()
                    await _read_body(exchange, reply, on_data)
            finally:
                reply.connected |= exchange.connected
                reply.asides += exchange.asides
                if exchange.answered:
                    reply.overrun += exchange.overrun
                else:
                    reply.asides.append(exchange.overrun)
            if not (call.follow_redirects and reply.status in REDIRECTS and "location" in reply.headers):
                return
            if len({value for name, value in reply.raw_headers if name.lower() == b"location"}) > 1:
                raise Inconclusive("the reply redirects to several places at once")
            location, status = reply.headers["location"], reply.status
            reply.asides += [reply.head, bytes(reply.body)]
            reply.redirects.append(replace(reply, asides=[], overrun=b"", redirects=[]))
            reply.status, reply.raw_headers, reply.headers, reply.body = 0, [], {}, bytearray()
            call, barrier = call.redirected(status, location), None
            if on_redirect:
                on_redirect(call)
            if reply.cookie_notes:
                reply.cookie_notes.append(f"then, redirected by a {status}:")
        raise Inconclusive(f"there were more than {_REDIRECT_LIMIT} redirects")


def _add_cookies(call: Call, jar: Jar, reply: Reply) -> None:
    choice = jar.choose(call)
    if "cookie" in call.headers:
        choice.withheld += [(cookie.name, "the request sets `Cookie` itself") for cookie in choice.sent]
        choice.sent = []
    call.jar_cookies = cookies.header_of(choice.sent)
    if choice.sent:
        reply.cookie_notes.append("sent " + ", ".join(cookie.name for cookie in choice.sent))
    reply.cookie_notes += [f"withheld {name}: {reason}" for name, reason in choice.withheld]


def _take_cookies(call: Call, jar: Jar | None, reply: Reply) -> None:
    for name, value in reply.raw_headers:
        if name.lower() == b"set-cookie":
            reply.cookies.append(cookie := cookies.parse(_header_text(value)))
            if jar and (reason := jar.take(call, cookie)):
                reply.cookie_notes.append(f"rejected {cookie.name}: {reason}")


def _read_head(exchange: Exchange, reply: Reply) -> None:
    response = exchange.response
    reply.take_head(response.status_code, response.headers.raw)
    reply.tls = exchange.tls
    reply.asides.append(response.extensions.get("reason_phrase", b""))


async def _read_body(exchange: Exchange, reply: Reply, on_data: Callable[[bytes], None] | None) -> None:
    decoder: Decoder | None = None  # made with the first byte: the coding of an empty body does not matter
    size = 0

    def take(data: bytes) -> None:
        nonlocal decoder, size
        if not data:
            return
        size += len(data)
        decoder = decoder or Decoder(reply.headers)
        plain = decoder.feed(data)
        reply.body += plain
        if len(reply.body) > BODY_LIMIT:
            raise Inconclusive(TOO_LARGE)
        if on_data and reply.ok:
            on_data(plain)

    if exchange.call.glance and is_stream(reply.headers.get("content-type", "")):
        with suppress(TimeoutError):
            await asyncio.wait_for(exchange.read(take), exchange.call.glance)
        return
    await exchange.read(take)
    has_a_body = exchange.call.method != "HEAD" and reply.status not in (101, 204, 304)
    promised = reply.headers.get("content-length", "").partition(",")[0]
    framed = promised or not reply.headers.keys().isdisjoint(("transfer-encoding", "content-encoding"))
    reply.unframed = has_a_body and not framed and exchange.response.http_version != "HTTP/2"
    if has_a_body and "transfer-encoding" not in reply.headers and promised.isdecimal() and size < int(promised):
        raise Inconclusive("the reply broke off before its end")  # HTTP/2 can end a stream with headers, unchecked
    if decoder:
        decoder.finish()
