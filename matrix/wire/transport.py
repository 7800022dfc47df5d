"""HTTP/1.1 on asyncio and llhttp.

Beside being several times faster than httpx's transport, it sends a path as written, tells a refused connection from an
unknown name, and can hold the copies of a race until all are connected.
"""

import asyncio
import base64
import errno
import re
import socket
import ssl
from collections.abc import Iterable
from typing import Final, Protocol, cast

import httptools
from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.language.values import MIB, show_duration
from matrix.wire.origins import Login, Origin, authority

_SAFE: Final = ("GET", "HEAD", "OPTIONS")
_IDLE_LIMIT: Final = 256
_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"(?i)\ncontent-length:([^\n]*)")
_TLS_HINT: Final = "Check the scheme, `ca` and `client_cert`"

Headers = list[tuple[bytes, bytes]]
Fields = Iterable[tuple[str, str | None]]
"""The headers of a request. One whose value is None is not sent."""


class Unreachable(Inconclusive):
    """The connection was refused, or never accepted."""


class TlsFailure(Inconclusive):
    """The peer was reached, but TLS with it failed."""


class Tls(Struct, frozen=True):
    version: str
    """As OpenSSL names it: `TLSv1.3`."""
    expires: float
    """When the peer's own certificate does, in seconds since the epoch."""


class Proxy(Struct, frozen=True):
    origin: Origin
    login: Login | None


class Request(Struct):
    method: str
    origin: Origin
    target: str
    headers: Fields
    content: bytes
    timeout: float
    """For connecting, and for each silence."""
    tls: ssl.SSLContext | None = None
    proxy: Proxy | None = None
    barrier: asyncio.Barrier | None = None
    address: tuple[str, int] | None = None
    """Where to connect, in place of the URL's host and port."""
    upgrade: asyncio.Protocol | None = None
    connected: bool = False


class Response:
    """One whose body is all there."""

    def __init__(self, status: int, headers: Headers, body: bytes = b"") -> None:
        self.status, self.headers, self._body = status, headers, body
        self.asides: list[bytes] = []
        self.tls: Tls | None = None
        self.overrun = b""
        """Its last piece as it arrived, if that went on past its end, as when `Content-Length` counts characters."""

    async def read(self) -> bytes:
        """The next piece of the body. It is empty at the end."""
        piece, self._body = self._body, b""
        return piece

    def close(self) -> None: ...


class Sender(Protocol):
    async def send(self, request: Request) -> Response: ...


def _with_one_length(head: bytes) -> bytes:
    """RFC 9110 lets a repeated `Content-Length` stand if its values are equal. llhttp does not."""
    listed = b",".join(_LENGTH.findall(head))
    if b"," not in listed or len(lengths := {value.strip() for value in listed.split(b",")}) > 1:
        return head
    return _LENGTH.sub(b"", head).replace(b"\n", b"\nContent-Length: %s\r\n" % lengths.pop(), 1)


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.closed = False
        self.complete = True
        self.tls: Tls | None = None
        self.upgrade: asyncio.Protocol | None = None
        self._handed_over = False
        self._waiter: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._alarm: asyncio.TimerHandle | None = None
        """One serves many waits: when it rings early, it is set again."""
        self._silence = self._due = 0.0

    def expect_reply(self, bodiless: bool) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self._bodiless = bodiless
        self.status, self.size = 0, 0
        self._head = b""
        self._framing = 0
        """How much has arrived since the last byte of the body."""
        self.headers: Headers = []
        self.asides: list[bytes] = []
        """Reason phrases, interim headers and trailers: no expectation reads them, but the leak scan does."""
        self.chunks: list[bytes] = []
        self.overrun = b""
        self.complete = self.reusable = False
        self.failure: Inconclusive | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.complete:  # nothing was asked
            return self.close()
        self.size += len(data)
        self._framing += len(data)
        try:
            self._feed(data)
        except httptools.HttpParserUpgrade:
            self.complete, self.reusable = True, False
        except httptools.HttpParserError as error:
            self.reusable = False
            if self.complete:
                self.overrun = data
            else:
                self._fail(f"the reply is not valid HTTP: {error}")
        if self._framing > MIB and not self.complete:
            self._fail(f"the reply's {'trailers' if self.status else 'headers'} are larger than 1 MiB")
        self._wake()

    def _feed(self, data: bytes) -> None:
        """The parser gets each head whole, and the body as it comes."""
        if not self.status:
            data, start = (self._head + data).lstrip(b"\r\n"), 0
            while not self.status and (end := _HEAD_END.search(data, start)):
                try:
                    self._parser.feed_data(_with_one_length(data[start : end.end()]))
                except httptools.HttpParserUpgrade:
                    self._hand_over(data[end.end() :])
                    raise
                start = end.end()
            data = data[start:]
        if self.status:
            self._head = b""
            self._parser.feed_data(data)
        elif b"HTTP/".startswith(data.lstrip(b"\r\n")[:5]):
            self._head = data
        else:
            self._fail("the reply is not valid HTTP: it does not start with `HTTP/`")

    def _hand_over(self, rest: bytes) -> None:
        if self.upgrade and self.status == 101:
            self._handed_over = True
            self.transport.set_protocol(self.upgrade)
            self.upgrade.connection_made(self.transport)
            self.upgrade.data_received(rest)

    def _fail(self, reason: str) -> None:
        self.failure = self.failure or Inconclusive(reason)
        self.close()

    def _ends_by_closing(self) -> bool:
        codings = [value for name, value in self.headers if name.lower() == b"transfer-encoding"]
        if codings:
            return not codings[-1].lower().endswith(b"chunked")
        return all(name.lower() != b"content-length" for name, _ in self.headers)

    def connection_lost(self, error: Exception | None) -> None:
        self.closed = True
        if self._alarm:
            self._alarm.cancel()
        if not self.complete and not self.failure:
            if self.status and error is None and self._ends_by_closing():
                self.complete = True
            elif self.status:
                self.failure = Inconclusive("the reply broke off before its end")
            elif isinstance(error, ssl.SSLError):  # TLS 1.3 refuses a client's certificate after the handshake
                self.failure = TlsFailure(f"TLS failed: {error}. {_TLS_HINT}")
            else:
                self.failure = Inconclusive("the connection closed with no reply" + (f" ({error})" if error else ""))
        self._wake()

    def on_status(self, phrase: bytes) -> None:
        self.asides.append(phrase)

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:
            self.asides.append(name + b": " + value)
        else:
            self.headers.append((name, value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        if self.status:  # a second reply to one request
            self.reusable = False
        elif (status := self._parser.get_status_code()) < 200 and status != 101:
            self.asides += [name + b": " + value for name, value in self.headers]
            self.headers.clear()
        else:
            self.status, self.complete = status, self._bodiless

    def on_body(self, data: bytes) -> None:
        self._framing = 0
        (self.asides if self.complete else self.chunks).append(data)

    def on_message_complete(self) -> None:
        if self.status and not self.complete:
            self.complete, self.reusable = True, self._parser.should_keep_alive()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _ring(self) -> None:
        self._alarm = None
        if not self._waiter or self._waiter.done():
            return
        if self._loop.time() < self._due:
            self._alarm = self._loop.call_at(self._due, self._ring)
            return
        self.failure = self.failure or Inconclusive(f"timed out: nothing arrived for {show_duration(self._silence)}")
        self._wake()

    def more(self, timeout: float) -> asyncio.Future[None]:
        if self.failure:
            raise self.failure
        self._silence, self._due = timeout, self._loop.time() + timeout
        if self._alarm is None or self._alarm.when() > self._due:
            if self._alarm:
                self._alarm.cancel()
            self._alarm = self._loop.call_at(self._due, self._ring)
        self._waiter = self._loop.create_future()
        return self._waiter

    async def ask(self, message: bytes, bodiless: bool, timeout: float) -> None:
        """Send a request and wait for the head of its reply."""
        if self.closed:
            raise Inconclusive("the connection closed with no reply")
        self.expect_reply(bodiless)
        self.transport.write(message)
        while not self.status:
            await self.more(timeout)

    def close(self) -> None:
        self.closed = True
        if not self._handed_over:
            self.transport.abort()


class _Arriving(Response):
    def __init__(self, connection: _Connection, idle: list[_Connection] | None, timeout: float) -> None:
        super().__init__(connection.status, connection.headers)
        self.asides, self.tls = connection.asides, connection.tls
        self._connection, self._idle, self._timeout = connection, idle, timeout

    async def read(self) -> bytes:
        connection = self._connection
        while not (piece := b"".join(connection.chunks)) and not connection.complete:
            await connection.more(self._timeout)
        connection.chunks.clear()
        self.overrun = connection.overrun
        return piece

    def close(self) -> None:
        if self._connection.reusable and self._idle is not None and len(self._idle) < _IDLE_LIMIT:
            self._idle.append(self._connection)
        else:
            self._connection.close()


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()


def _head(method: str, target: str, headers: Fields) -> bytes:
    lines = [f"{name}: {value}\r\n" for name, value in headers if value is not None]
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode(errors="replace")


def _for_proxy(headers: Fields, proxy: Proxy) -> Fields:
    return [*headers, ("Proxy-Authorization", basic(*proxy.login) if proxy.login else None)]


class Transport:
    def __init__(self) -> None:
        self._idle: dict[object, list[_Connection]] = {}

    async def send(self, request: Request) -> Response:
        target, headers, safe = request.target, request.headers, request.method in _SAFE
        if request.proxy and not (request.tls or request.address):
            target, headers = f"{request.origin}{target}", _for_proxy(headers, request.proxy)
        message = _head(request.method, target, headers) + request.content
        # A kept connection may have been closed by the server, and then the request has to be sent again. That is
        # harmless only for a safe method, so any other gets a connection of its own.
        repeatable = safe and not request.barrier
        idle = self._idle.setdefault((request.origin, request.tls, request.proxy, request.address), [])
        while True:
            while idle and idle[-1].closed:
                idle.pop()
            kept = repeatable and bool(idle)
            connection = idle.pop() if kept else await _connect(request)
            request.connected, connection.upgrade = True, request.upgrade
            try:
                if request.barrier:
                    await request.barrier.wait()
                await connection.ask(message, request.method == "HEAD", request.timeout)
            except BaseException as error:
                stale = kept and connection.closed and not connection.size and isinstance(error, Inconclusive)
                connection.close()
                if not stale:
                    raise
                repeatable = request.connected = False
            else:
                return _Arriving(connection, idle if safe else None, request.timeout)

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()


async def _connect(request: Request) -> _Connection:
    origin, proxy, timeout = request.origin, request.proxy, request.timeout
    address = request.address or (origin.ascii_host, origin.port)
    if proxy:
        where = f"the proxy {proxy.origin.netloc}"
        connection = await _open(proxy.origin.ascii_host, proxy.origin.port, timeout, where, Inconclusive)
    else:
        where = authority(*address) if request.address else origin.netloc
        connection = await _open(*address, timeout, where, Unreachable)
    request.connected = not proxy
    try:
        if proxy and proxy.origin.scheme == "https":
            await _secure(connection, ssl.create_default_context(), proxy.origin, timeout)
        if proxy and (request.tls or request.address):
            far = authority(*address)
            await connection.ask(_head("CONNECT", far, _for_proxy([("Host", far)], proxy)), True, timeout)
            if connection.status != 200:
                raise Inconclusive(f"{where} answered {connection.status}")
        if request.tls:
            await _secure(connection, request.tls, origin, timeout)
            session = connection.transport.get_extra_info("ssl_object")
            connection.tls = Tls(session.version(), ssl.cert_time_to_seconds(session.getpeercert()["notAfter"]))
    except BaseException:
        connection.close()
        raise
    return connection


async def _open(host: str, port: int, timeout: float, where: str, unreachable: type[Inconclusive]) -> _Connection:
    loop = asyncio.get_running_loop()
    try:
        try:
            found = socket.getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
        except socket.gaierror:
            found = await asyncio.wait_for(loop.getaddrinfo(host, port, type=socket.SOCK_STREAM), timeout)
    except (OSError, UnicodeError, OverflowError):
        raise Inconclusive(f"the name {host} is unknown") from None
    failures: list[OSError] = []
    for *_, address in found:
        try:
            async with asyncio.timeout(timeout / len(found)):
                return (await loop.create_connection(_Connection, str(address[0]), port))[1]
        except OSError as error:
            failures.append(error)
    # An address family that this machine lacks says nothing of the peer; any other local failure leaves a doubt.
    telling = [error for error in failures if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)] or failures
    for failure in telling:
        if not isinstance(failure, ConnectionRefusedError | TimeoutError) and failure.errno != errno.EHOSTUNREACH:
            raise Inconclusive(f"could not connect to {where}: {failure.strerror or failure}")
    refused = isinstance(telling[0], ConnectionRefusedError)
    raise unreachable(f"the connection to {where} was {'refused' if refused else 'never accepted'}")


async def _secure(connection: _Connection, tls: ssl.SSLContext, peer: Origin, timeout: float) -> None:
    name = peer.ascii_host.removesuffix(".")  # RFC 6066, section 3
    try:
        secured = await asyncio.get_running_loop().start_tls(
            connection.transport, connection, tls, server_hostname=name, ssl_handshake_timeout=timeout
        )
    except ssl.SSLCertVerificationError as error:
        raise TlsFailure(
            f"the TLS certificate of {peer.host} could not be verified: {error.verify_message}. "
            "To trust a private authority, name its PEM file as the target's `ca`"
        ) from None
    except OSError as error:
        raise TlsFailure(f"TLS with {peer.host} failed: {str(error) or 'the connection closed'}. {_TLS_HINT}") from None
    if secured is None or connection.closed:
        raise TlsFailure(f"TLS with {peer.host} failed: the connection closed. {_TLS_HINT}")
    connection.transport = secured
