"""What httpcore2 reads and drops, kept for the leak scan: interim replies, trailers, and bytes past the end.

A tap is the network backend of one connection. It also holds back the one frame of HTTP/2 that httpcore2 misreads.
"""

import re
import ssl
from collections.abc import Iterable
from typing import Any, Final

import hpack
import httpcore2
from h2.errors import ErrorCodes
from hyperframe import exceptions, frame

from matrix.language.errors import Inconclusive
from matrix.language.values import MIB

NOT_HTTP2: Final = "the reply is not valid HTTP/2; a `Connection` header on the request selects HTTP/1.1"
_HEAD: Final = re.compile(rb"HTTP/\S+ ([0-9]{3}).*?\n\r?\n", re.DOTALL)
_CHUNK_SIZES: Final = re.compile(rb"[0-9A-Fa-f\r\n]{0,24}")
_ENDINGS: Final = (b"", b"0\r\n\r\n", b"\r\n0\r\n\r\n")
_FRAME_HEAD: Final = 9


class _Frames:
    """Follows a server's frames of HTTP/2.

    It may say that it goes away after this reply. That frame is not passed on, since httpcore2 would give up the reply.
    """

    def __init__(self) -> None:
        self._decoder, self._pending, self._block = hpack.Decoder(MIB), b"", b""
        self._answered, self.stream = 0, 1
        """The id that the current request has."""
        self.going_away = self.wants_http1 = False

    def feed(self, data: bytes, asides: list[bytes]) -> bytes:
        """The frames to pass on. Headers other than the reply's own go to `asides`."""
        pending, passed = memoryview(self._pending + data), bytearray()
        try:
            while len(pending) >= _FRAME_HEAD:
                one, size = frame.Frame.parse_frame_header(pending[:_FRAME_HEAD])
                if len(pending) < (end := _FRAME_HEAD + size):
                    break
                one.parse_body(pending[_FRAME_HEAD:end])
                passed += pending[:end] if self._passes(one, asides) else b""
                pending = pending[end:]
        except (exceptions.HyperframeError, hpack.HPACKError):
            raise Inconclusive(NOT_HTTP2) from None
        self._pending = bytes(pending)
        return bytes(passed)

    def _passes(self, one: frame.Frame, asides: list[bytes]) -> bool:
        if isinstance(one, frame.HeadersFrame | frame.ContinuationFrame):
            self._block += one.data
            if "END_HEADERS" in one.flags:
                self._take_headers(one.stream_id, asides)
        if isinstance(one, frame.GoAwayFrame | frame.RstStreamFrame):
            self.wants_http1 |= one.error_code == ErrorCodes.HTTP_1_1_REQUIRED
        if isinstance(one, frame.GoAwayFrame) and one.last_stream_id >= self.stream and not one.error_code:
            self.going_away = True
            return False
        return True

    def _take_headers(self, stream: int, asides: list[bytes]) -> None:
        fields: list[Any] = list(self._decoder.decode(self._block, raw=True))
        status, self._block = b" ".join(value for name, value in fields if name == b":status"), b""
        if stream != self._answered and not status.isdigit():  # httpcore2 would take none for a 200
            raise Inconclusive(NOT_HTTP2)
        if status >= b"2":
            self._answered = stream
        else:
            asides += map(b": ".join, fields)


class _Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, inner: httpcore2.AsyncNetworkStream, tap: "Tap") -> None:
        self._inner, self._tap = inner, tap
        session = inner.get_extra_info("ssl_object")
        tap.attach(http2=bool(session and session.selected_alpn_protocol() == "h2"))

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while data := await self._inner.read(max_bytes, timeout):
            if passed := self._tap.take(data):
                return passed
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._inner.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.AsyncNetworkStream:
        return _Stream(await self._inner.start_tls(ssl_context, server_hostname, timeout), self._tap)

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)


class Tap(httpcore2.AnyIOBackend):
    """Keeps a copy of what is read, and drops from it each part that httpx hands over."""

    def __init__(self) -> None:
        self._released = False
        self._http2: _Frames | None = None
        self.begin()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore2.SOCKET_OPTION] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        return _Stream(await super().connect_tcp(host, port, timeout, local_address, socket_options), self)

    def begin(self) -> None:
        self.unread = bytearray()
        self.asides: list[bytes] = []
        self.heard = False
        """Part of a reply has come. HTTP/2 also speaks of the connection itself, so there it cannot tell."""
        self._since_body, self._last = 0, b""
        if self._http2:
            self._http2.stream += 2

    def attach(self, http2: bool) -> None:
        """A stream has opened. TLS gives a new one, on top of the last."""
        self.begin()
        self._http2 = _Frames() if http2 else None

    def release(self) -> None:
        """Another protocol takes over the connection."""
        self._released = True
        self.unread.clear()

    def take(self, data: bytes) -> bytes:
        """Returns what to pass on."""
        if self._released:
            return data
        self._since_body += len(data)
        if self._since_body > MIB:
            raise Inconclusive("the reply's headers or trailers are larger than 1 MiB")
        if self._http2:
            return self._http2.feed(data, self.asides)
        self.heard = True
        self.unread += data
        return data

    @property
    def going_away(self) -> bool:
        return bool(self._http2 and self._http2.going_away)

    @property
    def wants_http1(self) -> bool:
        """The server turned the request away unread, since it came over HTTP/2."""
        return bool(self._http2 and self._http2.wants_http1)

    def pass_head(self) -> None:
        while head := _HEAD.match(self.unread):
            text, status = bytes(head[0]), int(head[1])
            del self.unread[: len(text)]
            if status >= 200 or status == 101:
                return
            self.asides.append(text)

    def pass_body(self, piece: bytes) -> None:
        self._since_body, self._last = 0, piece
        if (start := self.unread.find(piece)) >= 0:
            if not _CHUNK_SIZES.fullmatch(self.unread, 0, start):
                self.asides.append(bytes(self.unread[:start]))
            del self.unread[: start + len(piece)]

    @property
    def overrun(self) -> bytes:
        """What followed the body, with the body's last piece, since a secret may lie across the two."""
        return b"" if bytes(self.unread) in _ENDINGS else self._last + self.unread
