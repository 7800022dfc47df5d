"""A WebSocket on a connection that the HTTP client opened, so that it has the target's TLS, proxy and cookies."""

import asyncio
import base64
import os
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final, cast

import httpcore2

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT, show_duration
from matrix.wire.calls import Call
from matrix.wire.client import Reply

if TYPE_CHECKING:
    from websockets.frames import Frame
    from websockets.protocol import Protocol

_PIECE: Final = 65536
_TO_CLOSE: Final = 1.0
_FRAME_LIMIT: Final = 50_000
"""For each message sent, beyond those that are asked for."""
_GOOD_CODES: Final = (1000, 1005)
"""A normal closure, and one that gives no code."""


class Socket:
    _wire: "Protocol"

    def __init__(self, wanted: int = 0) -> None:
        self.is_open = False
        self.close_code: int | None = None
        """The code that the server closed with, if it closed first."""
        self.close_reason = ""
        self.broke: str | None = None
        """Why the connection ended other than by a close frame."""
        self.lost: str | None = None
        """Why some of what the server sent was not read."""
        self.unfinished = ""
        """The start of a message that was cut."""
        self.asides: list[bytes] = []
        """Pings, and `unfinished`, for the leak scan."""
        self._key = base64.b64encode(os.urandom(16)).decode()
        self._messages: deque[str] = deque()
        self._fragments: list[bytes] = []
        self._bytes = self._frames = 0
        self._frame_limit = wanted + _FRAME_LIMIT
        self._tasks: list[asyncio.Task[None]] = []
        self._outgoing: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._closing = False
        self._arrived = asyncio.Event()

    def offer(self, call: Call) -> None:
        """Make a call the handshake."""
        call.upgrade = self._take_over
        call.set("Connection", "Upgrade")
        call.set("Upgrade", "websocket")
        call.set("Sec-WebSocket-Key", self._key)
        call.set_default("Sec-WebSocket-Version", "13")

    def check(self, reply: Reply) -> None:
        from websockets.utils import accept_key

        if reply.headers.get("sec-websocket-accept") != accept_key(self._key):
            self._end()
            raise Inconclusive("the server answered 101, but not as a WebSocket does: its accept key is wrong")

    def _take_over(self, stream: Any) -> None:
        from websockets.protocol import Protocol, Side

        self._wire, self.is_open = Protocol(Side.CLIENT, max_size=BODY_LIMIT), True
        self._tasks = [asyncio.create_task(self._read(stream)), asyncio.create_task(self._write(stream))]

    async def _read(self, stream: Any) -> None:
        with suppress(httpcore2.NetworkError, OSError):
            while self.is_open and (data := await stream.read(_PIECE)):
                self._feed(data)
        if self.is_open and not self._closing:
            self.broke = "the WebSocket broke off, with no close frame"
        self._end()

    async def _write(self, stream: Any) -> None:
        try:
            while (data := await self._outgoing.get()) is not None:
                with suppress(httpcore2.NetworkError, OSError):  # the reading side says how it ended
                    await stream.write(data)
        finally:
            await stream.aclose()

    def _feed(self, data: bytes) -> None:
        self._bytes += len(data)
        self._wire.receive_data(data)
        for frame in self._wire.events_received():
            self._frames += 1
            self._take(cast("Frame", frame))
        self._flush()
        if self._wire.parser_exc:
            self.asides.append(data)
            self.lost = f"the WebSocket could not be read: {self._wire.parser_exc}"
        elif self._bytes > BODY_LIMIT:
            self.lost = "the WebSocket sent more than the limit of 32 MiB"
        elif self._frames > self._frame_limit:
            self.lost = f"the WebSocket sent more than the limit of {self._frame_limit:,} messages"
        self.broke = self.lost
        if self.broke or self._wire.close_rcvd:
            self._end()
        self._arrived.set()

    def _take(self, frame: "Frame") -> None:
        if frame.opcode.name in ("TEXT", "BINARY", "CONT"):
            self._fragments.append(bytes(frame.data))
            if frame.fin:
                self._messages.append(b"".join(self._fragments).decode(errors="replace"))
                self._fragments.clear()
            return
        self.asides.append(bytes(frame.data))
        if (closed := self._wire.close_rcvd) and frame.opcode.name == "CLOSE":
            echoed = self._closing and closed.code in _GOOD_CODES
            self.close_code, self.close_reason = None if echoed else int(closed.code), closed.reason

    def _end(self) -> None:
        if self.is_open:
            self.is_open = False
            self._outgoing.put_nowait(None)
            if rest := b"".join([*self._fragments, self._wire.reader.buffer]):
                self.asides.append(rest)
                self.unfinished = rest.decode(errors="replace")
                self.broke = self.broke or "the WebSocket closed in the middle of a message"
        self._arrived.set()

    def _flush(self) -> None:
        for data in filter(None, self._wire.data_to_send()):
            self._outgoing.put_nowait(data)

    @property
    def trouble(self) -> str | None:
        """How the connection ended, if that was not well."""
        if self.close_code is None or self.close_code in _GOOD_CODES:
            return self.broke
        return f"the server closed the WebSocket with {self.close_code} {self.close_reason}".strip()

    def why_silent(self, waited: float) -> str:
        return f"nothing arrived for {show_duration(waited)}" if self.is_open else "the server closed the WebSocket"

    def send(self, message: str) -> None:
        """Does nothing once the connection has ended, which `receive` then shows."""
        if self.is_open and not self._closing:
            self._bytes = self._frames = 0
            self._wire.send_text(message.encode(errors="replace"))
            self._flush()

    async def receive(self, patience: float) -> str | None:
        """The next message; None if the connection has ended, or nothing came in time."""
        if not self._messages:
            await self._wait(patience, for_the_end=False)
        return self._messages.popleft() if self._messages else None

    def take_all(self) -> list[str]:
        messages = list(self._messages)
        self._messages.clear()
        return messages

    async def _wait(self, patience: float, for_the_end: bool) -> None:
        try:
            async with asyncio.timeout(patience):
                while self.is_open and (for_the_end or not self._messages):
                    self._arrived.clear()
                    await self._arrived.wait()
        except TimeoutError:
            return

    async def close(self) -> None:
        """The server answers a close once it has read all that was sent before."""
        try:
            if self.is_open and not self._closing:
                self._closing = True
                self._wire.send_close(1000)
                self._flush()
                await self._wait(_TO_CLOSE, for_the_end=True)
        finally:
            self._end()
            await asyncio.sleep(0)  # for the answer to the server's close frame
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
