"""The loopback server that the benchmarks aim at."""

import asyncio
import base64
import hashlib
import random
import threading
from functools import cache

MIB = 1 << 20


@cache
def text(size: int) -> bytes:
    """Random base64, which is harder on the leak scan than prose: every byte could be part of an encoded secret."""
    return base64.b64encode(random.Random(0).randbytes(size * 3 // 4))


@cache
def events(count: int) -> bytes:
    return b'data: {"text": "word "}\n\n' * count + b'data: {"done": true}\n\n'


def answer(kind: bytes, number: int) -> tuple[bytes, bytes]:
    """The media type and the body."""
    if kind == b"text":
        return b"text/plain", text(number)
    if kind == b"events":
        return b"text/event-stream", events(number)
    if kind == b"issue":
        return b"application/json", b'{"issued": "%s"}' % hashlib.sha1(b"%d" % number).hexdigest().encode()
    return b"application/json", b'{"id": %d}' % number


class Target:
    """`GET /KIND/N/MS` gives its `answer` after MS milliseconds. `/state/0/0`, a witness, is not counted as served."""

    def __init__(self) -> None:
        self.served = 0
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                _, kind, number, wait_ms = (await reader.readuntil(b"\r\n\r\n")).split()[1].split(b"/")
                if int(wait_ms):
                    await asyncio.sleep(int(wait_ms) / 1000)
                media_type, body = answer(kind, int(number))
                if kind != b"state":
                    self.served += 1
                head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n" % (media_type, len(body))
                writer.writelines([head, body])
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
