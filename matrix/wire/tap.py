"""What httpx reads and drops, kept for the leak scan: interim replies, trailers, and bytes past the end.

It also holds back the one frame of HTTP/2 that httpcore2 misreads.
"""

import re
from typing import Any, Final

from matrix.language.errors import Inconclusive
from matrix.language.values import MIB

_HEAD: Final = re.compile(rb"HTTP/\S+ ([0-9]{3}).*?\n\r?\n", re.DOTALL)
_CHUNK_SIZES: Final = re.compile(rb"[0-9A-Fa-f\r\n]{0,24}")
_ENDINGS: Final = (b"", b"0\r\n\r\n", b"\r\n0\r\n\r\n")
_FRAME_HEAD: Final = 9
_HEADERS, _GOAWAY, _CONTINUATION = 1, 7, 9
_END_HEADERS, _PADDED, _PRIORITY = 0x4, 0x8, 0x20
_NO_ERROR: Final = bytes(4)


class _Frames:
    """Follows HTTP/2's frames (RFC 9113, section 4.1), and unpacks every block of headers among them.

    A server may say that it goes away after this reply (section 6.8). That frame is not passed on, since httpcore2
    would give up the reply.
    """

    def __init__(self) -> None:
        import hpack  # only for a server that speaks HTTP/2

        self._decoder, self._failure = hpack.Decoder(MIB), hpack.HPACKError
        self._frames, self._block = bytearray(), b""
        self.stream = 1
        """The id that the current request has."""
        self.going_away = False

    def feed(self, data: bytes) -> tuple[bytes, list[bytes]]:
        """The frames to pass on, and the blocks that are now complete, but for the reply's own headers."""
        self._frames += data
        passed, found = bytearray(), []
        while len(self._frames) >= (end := _FRAME_HEAD + int.from_bytes(self._frames[:3])):
            kind, flags, payload = self._frames[3], self._frames[4], bytes(self._frames[_FRAME_HEAD:end])
            if kind == _GOAWAY and int.from_bytes(payload[:4]) >= self.stream and payload[4:8] == _NO_ERROR:
                self.going_away = True
            else:
                passed += self._frames[:end]
            del self._frames[:end]
            if kind == _HEADERS and flags & _PADDED and payload:
                payload = payload[1 : len(payload) - payload[0]]
            if kind in (_HEADERS, _CONTINUATION):
                self._block += payload[5:] if kind == _HEADERS and flags & _PRIORITY else payload
                if flags & _END_HEADERS:
                    found += self._unpack()
        return bytes(passed), found

    def _unpack(self) -> list[bytes]:
        block, self._block = self._block, b""
        try:
            fields: list[Any] = list(self._decoder.decode(block, raw=True))
        except self._failure:
            raise Inconclusive("the reply is not valid HTTP/2") from None
        return [] if dict(fields).get(b":status", b"1") >= b"2" else [b": ".join(field) for field in fields]


class Tap:
    """Keeps a copy of what is read, and drops from it each part that httpx hands over."""

    def __init__(self) -> None:
        self._stream: Any = None
        self._http2: _Frames | None = None
        self.begin()

    def begin(self) -> None:
        self.unread = bytearray()
        self.asides: list[bytes] = []
        self.heard = False
        """Part of a reply has come. HTTP/2 also speaks of the connection itself, so there it cannot tell."""
        self._since_body, self._last = 0, b""
        if self._http2:
            self._http2.stream += 2

    def attach(self, stream: Any) -> None:
        """To one of httpcore2's network streams. TLS gives a new one, on top of the last."""
        read, session = stream.read, stream.get_extra_info("ssl_object")
        self.begin()
        self._stream = stream
        self._http2 = _Frames() if session and session.selected_alpn_protocol() == "h2" else None

        async def read_and_copy(max_bytes: int, timeout: float | None = None) -> bytes:
            while True:
                data: bytes = await read(max_bytes, timeout)
                if not data or self._stream is not stream:
                    return data
                if passed := self._take(data):
                    return passed

        stream.read = read_and_copy

    def release(self) -> None:
        """Another protocol takes over the connection."""
        self._stream = None
        self.unread.clear()

    def _take(self, data: bytes) -> bytes:
        self._since_body += len(data)
        if self._since_body > MIB:
            raise Inconclusive("the reply's headers or trailers are larger than 1 MiB")
        if self._http2:
            data, blocks = self._http2.feed(data)
            self.asides += blocks
        else:
            self.heard = True
            self.unread += data
        return data

    @property
    def going_away(self) -> bool:
        return bool(self._http2 and self._http2.going_away)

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
