"""Sending a Call: the profile's hosts, cookies, redirects, and a body of bounded size.

httpx's own client is not used, because it keeps one cookie jar for all callers, and decompresses without a limit.
"""

import asyncio
import codecs
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

import httpx

from matrix.errors import Inconclusive
from matrix.net.calls import Call, tls_context
from matrix.net.transport import Route, Transport, port_of
from matrix.values import BODY_LIMIT

_REDIRECTS: Final = (301, 302, 303, 307, 308)
_REDIRECT_LIMIT: Final = 20
_TOO_LARGE: Final = "the body is larger than the limit of 32 MiB"


@dataclass(slots=True)
class Reply:
    """Filled in as it arrives."""

    status: int = 0
    raw_headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    """By lower-case name, repeats joined."""
    body: bytearray = field(default_factory=bytearray)
    asides: list[bytes] = field(default_factory=list)
    """All else that arrived: reason phrases, trailers, and the redirects on the way."""
    connected: bool = False

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def head(self) -> bytes:
        return b"\n".join([b"%s: %s" % pair for pair in self.raw_headers])

    @property
    def charset(self) -> str:
        if self.body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        declared = re.search(r"charset=\"?([\w-]+)", self.headers.get("content-type", ""), re.IGNORECASE)
        try:
            return codecs.lookup(declared[1]).name if declared else "utf-8"
        except LookupError:
            return "utf-8"

    @property
    def text(self) -> str:
        try:
            return self.body.decode(self.charset, "replace")
        except (LookupError, UnicodeError):
            return self.body.decode("utf-8", "replace")


class Jar:
    """One row's cookies."""

    def __init__(self) -> None:
        self._cookies: httpx.Cookies | None = None

    def header(self, call: Call) -> str | None:
        if self._cookies is None:
            return None
        request = httpx.Request(call.method, call.url)
        self._cookies.set_cookie_header(request)
        return str(request.headers["cookie"]) if "cookie" in request.headers else None

    def take(self, call: Call, response: httpx.Response) -> None:
        self._cookies = httpx.Cookies() if self._cookies is None else self._cookies
        response.request = httpx.Request(call.method, call.url)
        self._cookies.extract_cookies(response)


class _Inflater:
    def __init__(self, coding: str) -> None:
        if coding not in ("gzip", "x-gzip", "deflate"):
            raise Inconclusive(f"the body is encoded as {coding}, which cannot be read; it was not asked for")
        self._stream: zlib._Decompress | None = None

    def feed(self, data: bytes, room: int) -> bytes:
        plain = b""
        try:
            while data and len(plain) <= room:
                if self._stream is None or self._stream.eof:  # gzip may have several members
                    wrapped = data[0] == 0x1F or data[0] & 0x0F == 8
                    self._stream = zlib.decompressobj(47 if wrapped else -15)
                plain += self._stream.decompress(data, room + 1 - len(plain))
                data = self._stream.unused_data
        except zlib.error:
            raise Inconclusive("the compressed body is damaged") from None
        return plain

    def finish(self) -> None:
        if self._stream and not self._stream.eof:
            raise Inconclusive("the compressed body broke off before its end")


def _header_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


class Client:
    def __init__(self, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self.transport = transport or Transport()

    async def send(
        self,
        call: Call,
        reply: Reply,
        allow: Callable[[str, int], None],
        jar: Jar | None = None,
        on_data: Callable[[bytes], None] | None = None,
        barrier: asyncio.Barrier | None = None,
    ) -> None:
        """Fill in `reply`, or raise Inconclusive. `allow` may refuse a host; `on_data` gets a 2xx body as it comes."""
        for _ in range(_REDIRECT_LIMIT):
            allow(call.origin.host, port_of(call.origin))
            tls = tls_context(*call.trust) if call.origin.scheme == "https" else None
            route = Route(call.target.encode(), call.timeout, tls, call.proxy, barrier)
            try:
                response = await self.transport.handle_async_request(_request(call, route, jar))
            finally:
                reply.connected |= route.connected
            try:
                await self._receive(response, reply, on_data)
            finally:
                await response.aclose()
            if jar and "set-cookie" in reply.headers:
                jar.take(call, response)
            if not (call.follow_redirects and reply.status in _REDIRECTS and "location" in reply.headers):
                return
            location, status = reply.headers["location"], reply.status
            reply.asides += [reply.head, bytes(reply.body)]
            reply.status, reply.raw_headers, reply.headers, reply.body = 0, [], {}, bytearray()
            call, barrier = call.redirected(status, location), None
        raise Inconclusive(f"there were more than {_REDIRECT_LIMIT} redirects")

    async def _receive(self, response: httpx.Response, reply: Reply, on_data: Callable[[bytes], None] | None) -> None:
        reply.status, reply.raw_headers = response.status_code, response.headers.raw
        for raw_name, raw_value in reply.raw_headers:
            name, value = raw_name.decode("latin-1").lower(), _header_text(raw_value)
            reply.headers[name] = f"{reply.headers[name]}, {value}" if name in reply.headers else value
        coding, inflater = reply.headers.get("content-encoding", "").lower(), None
        assert isinstance(response.stream, httpx.AsyncByteStream)
        try:
            async for data in response.stream:
                if coding not in ("", "identity"):
                    inflater = inflater or _Inflater(coding)
                    data = inflater.feed(data, BODY_LIMIT - len(reply.body))
                reply.body += data
                if len(reply.body) > BODY_LIMIT:
                    raise Inconclusive(_TOO_LARGE)
                if on_data and reply.ok:
                    on_data(data)
        finally:
            reply.asides += response.extensions.get("asides", ())
        if inflater:
            inflater.finish()


def _request(call: Call, route: Route, jar: Jar | None) -> httpx.Request:
    headers = {"host": ("Host", call.origin.netloc.decode()), **call.headers}
    if "transfer-encoding" not in headers and (call.content or call.method in ("POST", "PUT", "PATCH")):
        headers.setdefault("content-length", ("Content-Length", str(len(call.content))))
    if jar and "cookie" not in headers:
        headers["cookie"] = "Cookie", jar.header(call)
    raw = [(name.encode(), value.encode(errors="replace")) for name, value in headers.values() if value is not None]
    stream = httpx.ByteStream(call.content)
    return httpx.Request(call.method, call.origin, headers=raw, stream=stream, extensions={"route": route})
