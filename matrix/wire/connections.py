"""Calls over httpx's transport: which connection each gets, and what a failure means.

httpx's `Client` is not used, because it keeps one cookie jar for all callers, and decompresses without a limit.
"""

import asyncio
import errno
import ipaddress
import logging
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, Final

import h2.exceptions
import h11
import httpcore2
import httpx
from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.language.values import show_duration
from matrix.wire.calls import READING, Call, tls_context
from matrix.wire.core import OneConnection
from matrix.wire.origins import authority
from matrix.wire.tap import NOT_HTTP2, Tap

_NOT_IN_HTTP2: Final = ("connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade")
_FIRST_WINDOW: Final = 65535
"""HTTP/2 waits to send a longer body, and httpcore2 would miss a refusal that comes meanwhile, such as a 413."""
_IDLE_LIMIT: Final = 256
_TLS_HINT: Final = "Check the scheme, `ca` and `client_cert`"
_FAILURES: Final = (httpx.TransportError, OSError, h11.ProtocolError, h2.exceptions.H2Error)
_parsed: Final = lru_cache(maxsize=1024)(httpx.URL)


class Unreachable(Inconclusive):
    """The connection was refused, or never accepted."""


class TlsFailure(Inconclusive):
    """The peer was reached, but TLS with it failed."""


class _OnlyHttp2(TlsFailure):
    """The peer refused HTTP/1.1 in the handshake."""


class Tls(Struct, frozen=True):
    version: str
    """As OpenSSL names it: `TLSv1.3`."""
    expires: float
    """When the peer's own certificate does, in seconds since the epoch."""


class _Line(Struct):
    transport: httpx.AsyncBaseTransport
    tap: Tap


class Exchange:
    """One request and its reply."""

    response: httpx.Response

    def __init__(self, call: Call, barrier: asyncio.Barrier | None) -> None:
        self.call, self._barrier = call, barrier
        self.connected = self.answered = self.whole = self._sent = False
        self.asides: list[bytes] = []
        self.overrun = b""
        self.tap = Tap()

    @property
    def tls(self) -> Tls | None:
        stream = self.response.extensions.get("network_stream")
        if stream is None or self.call.origin.scheme != "https":
            return None
        session = stream.get_extra_info("ssl_object")
        return Tls(session.version(), ssl.cert_time_to_seconds(session.getpeercert()["notAfter"]))

    async def read(self, take: Callable[[bytes], None]) -> None:
        """Hand over the body as it comes, still compressed."""
        assert isinstance(self.response.stream, httpx.AsyncByteStream)
        if self.response.status_code == 101:
            return
        async for piece in self.response.stream:
            self.tap.pass_body(piece)
            take(piece)
        await self.response.aclose()
        self.whole = True

    async def ask(self, line: _Line) -> None:
        self.tap = line.tap
        self.tap.begin()
        self.response = await line.transport.handle_async_request(self._request())
        self.answered = True
        self.tap.pass_head()
        if self.call.forwarded and self.response.status_code == 407:
            raise httpx.ProxyError("407")

    @property
    def met_a_closed_connection(self) -> bool:
        return not (self.answered or self.tap.heard)

    @property
    def _address(self) -> str:
        return authority(*self.call.diverted or (self.call.origin.ascii_host, self.call.origin.port))

    def _request(self) -> httpx.Request:
        call, origin = self.call, self.call.origin
        if call.forwarded and call.diverted:
            raise Inconclusive("`connect_to` goes through a `proxy` only for an https:// URL")
        url = f"{origin.scheme}://{self._address}/"
        extensions = {
            "target": (call.url if call.forwarded else call.target).encode(),
            "sni_hostname": origin.ascii_host.removesuffix("."),
            "timeout": dict.fromkeys(("connect", "read", "write"), call.timeout),
            "trace": self._follow,
        }
        stream = httpx.ByteStream(call.content)  # as a stream, so that httpx adds no header
        return httpx.Request(call.method, _parsed(url), headers=_headers(call), stream=stream, extensions=extensions)

    async def _follow(self, event: str, info: dict[str, Any]) -> None:
        """httpx calls this at each stage of a request."""
        match event.partition(".")[2]:
            case "connect_tcp.complete" | "start_tls.complete":
                self.connected |= not self.call.proxy
            case "connect_tcp.failed" if isinstance(info["exception"], Exception):
                raise _not_connected(self.call, info["exception"].args[0])
            case "start_tls.failed" if isinstance(info["exception"], Exception):
                raise _no_tls(self.call.origin.host, next(iter(info["exception"].args), ""))
            case "receive_response_headers.started":
                self._sent = True
            case "send_request_headers.started":
                self._sent = False
                await self._before_sending(info["request"])

    async def _before_sending(self, request: Any) -> None:
        if self.call.proxy and request.method == b"CONNECT":
            request.url.target = self._address.encode()  # httpcore2 leaves an IPv6 address without its brackets
            return
        self.connected = True
        if barrier := self._barrier:
            self._barrier = None
            await barrier.wait()

    def explain(self, error: Exception) -> Inconclusive:
        """The libraries' own words are left out where they quote, since a quoted secret may escape redaction."""
        if isinstance(error, httpx.TimeoutException):
            return Inconclusive(f"timed out: nothing arrived for {show_duration(self.call.timeout)}")
        if isinstance(error, httpx.ProxyError) and self.call.proxy:
            return Inconclusive(f"the proxy {self.call.proxy.origin.netloc} answered {str(error)[:3]}")
        if self._sent and isinstance(error, httpx.LocalProtocolError):  # httpcore2 takes any fault of HTTP/2 for ours
            return Inconclusive(NOT_HTTP2)
        if isinstance(error, httpx.LocalProtocolError | h11.LocalProtocolError):
            return Inconclusive("the request is not valid HTTP: check its method, headers and `Content-Length`")
        if self.answered:
            return Inconclusive("the reply broke off before its end")
        if isinstance(error, ssl.SSLError):  # TLS 1.3 refuses a client's certificate after the handshake
            return TlsFailure(f"TLS failed: {error}. {_TLS_HINT}")
        if self.tap.unread:
            return Inconclusive("the reply is not valid HTTP, or its headers are cut short or larger than 100 KiB")
        return Inconclusive("the connection closed with no reply")


def _headers(call: Call) -> list[tuple[bytes, bytes]]:
    headers = {"host": ("Host", call.origin.netloc), **call.headers}
    if headers["host"][1] is None:
        raise Inconclusive("a request cannot be sent without a `Host` header")
    if "transfer-encoding" not in headers and (call.content or call.method in ("POST", "PUT", "PATCH")):
        headers.setdefault("content-length", ("Content-Length", str(len(call.content))))
    if call.jar_cookies:
        headers.setdefault("cookie", ("Cookie", call.jar_cookies))
    sent = ((name, value.strip(" \t")) for name, value in headers.values() if value is not None)
    return [(name.encode(errors="replace"), value.encode(errors="replace")) for name, value in sent]


def _not_connected(call: Call, error: BaseException) -> Inconclusive:
    where = authority(*call.diverted) if call.diverted else call.origin.netloc
    if call.proxy:
        where = f"the proxy {call.proxy.origin.netloc}"
    cause = error if isinstance(error, TimeoutError) else error.__cause__ or error
    tries = cause.exceptions if isinstance(cause, ExceptionGroup) else (cause,)
    codes = [errno.ETIMEDOUT if isinstance(one, TimeoutError) else getattr(one, "errno", None) for one in tries]
    # An address family that this machine lacks says nothing of the peer; any other local failure leaves a doubt.
    telling = {code for code in codes if code not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)}
    if not telling or telling - {errno.ECONNREFUSED, errno.ETIMEDOUT, errno.EHOSTUNREACH}:
        return Inconclusive(f"could not connect to {where}: {getattr(tries[0], 'strerror', None) or tries[0]}")
    how = "refused" if errno.ECONNREFUSED in telling else "never accepted"
    return (Inconclusive if call.proxy else Unreachable)(f"the connection to {where} was {how}")


def _no_tls(host: str, error: object) -> TlsFailure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return TlsFailure(
            f"the TLS certificate of {host} could not be verified: {error.verify_message}. "
            "To trust a private authority, name its PEM file as the target's `ca`"
        )
    silence = "it timed out" if isinstance(error, TimeoutError) else "the connection closed"
    failure = _OnlyHttp2 if "no application protocol" in str(error) else TlsFailure
    return failure(f"TLS with {host} failed: {str(error) or silence}. {_TLS_HINT}")


class Connections:
    def __init__(self, in_place_of_network: httpx.AsyncBaseTransport | None) -> None:
        for library in ("httpcore2", "hpack"):  # under pytest's `--log-level=DEBUG`, they would log raw headers
            logging.getLogger(library).setLevel(logging.INFO)
        self._in_place_of_network = in_place_of_network
        self._idle: defaultdict[object, list[_Line]] = defaultdict(list)
        self._known_hosts: set[str] = set()

    @asynccontextmanager
    async def carry(self, exchange: Exchange, racing: bool) -> AsyncGenerator[None]:
        """Send the request. The reply can be read inside."""
        call = exchange.call
        http2 = call.origin.scheme == "https" and call.headers.keys().isdisjoint(_NOT_IN_HTTP2)
        idle = self._idle[call.origin, call.trust, call.proxy, call.diverted, http2]
        large = len(call.content) > _FIRST_WINDOW
        # A kept connection may have been closed by the server, and then the request has to be sent again. That is
        # harmless only for a read, so any other gets a connection of its own.
        shares = call.method in READING and call.effect == "read" and not (call.marked_writes or large)
        kept = shares and not racing and bool(idle)
        line = idle.pop() if kept else await self._open(call, http2 and not large)
        try:
            try:
                await exchange.ask(line)
            except (*_FAILURES, _OnlyHttp2) as error:
                stale = kept and exchange.met_a_closed_connection and not isinstance(error, httpx.TimeoutException)
                older = line.tap.wants_http1 and not exchange.answered
                if not (stale or older or (http2 and large and isinstance(error, _OnlyHttp2))):
                    raise
                await line.transport.aclose()
                exchange.connected, line = False, await self._open(call, http2 and not older)
                await exchange.ask(line)
            yield
        except _FAILURES as error:
            raise exchange.explain(error) from None
        finally:
            exchange.asides, exchange.overrun = line.tap.asides, line.tap.overrun
            if exchange.whole and shares and not (exchange.overrun or line.tap.going_away) and len(idle) < _IDLE_LIMIT:
                idle.append(line)
            elif exchange.answered and exchange.response.status_code == 101 and call.upgrade:
                line.tap.release()
                exchange.overrun = b""
                call.upgrade(exchange.response.extensions["network_stream"])
            else:
                await line.transport.aclose()

    async def _open(self, call: Call, http2: bool) -> _Line:
        if self._in_place_of_network:
            return _Line(self._in_place_of_network, Tap())
        proxy, host = None, call.diverted[0] if call.diverted else call.origin.ascii_host
        if call.proxy:
            host = call.proxy.origin.ascii_host
            trust = tls_context(None, None, None, False) if call.proxy.origin.scheme == "https" else None
            login = call.proxy.login and (call.proxy.login[0].encode(), call.proxy.login[1].encode())
            proxy = httpcore2.Proxy(str(call.proxy.origin), auth=login, ssl_context=trust)
        if host not in self._known_hosts:
            await _look_up(host, call.timeout)
            self._known_hosts.add(host)
        tls = tls_context(*call.trust, http2) if call.origin.scheme == "https" else None
        tap = Tap()
        return _Line(OneConnection(tls, http2, proxy, tap), tap)

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop().transport.aclose()


async def _look_up(host: str, timeout: float) -> None:
    """httpx gives the same time-out for a silent name server as for a silent host. Only the host is unreachable."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        try:
            await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo(host, None), timeout)
        except (OSError, UnicodeError):
            raise Inconclusive(f"the name {host} is unknown") from None
