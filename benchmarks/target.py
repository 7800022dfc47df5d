"""The loopback server that the benchmarks aim at."""

import asyncio
import base64
import hashlib
import json
import random
import re
import threading
import uuid
from functools import cache

from websockets.utils import accept_key

MIB = 1 << 20


@cache
def text(size: int) -> bytes:
    """Random base64, which is harder on the leak scan than prose: every byte could be part of an encoded secret."""
    return base64.b64encode(random.Random(0).randbytes(size * 3 // 4))


@cache
def records(size: int) -> bytes:
    """Ordinary JSON: a list of orders, which says that it is whole."""
    chance, items = random.Random(0), list[object]()
    words = re.findall(
        r"\w+", "tea for two and a key to the garden shed please leave it by the door before noon on Monday"
    )
    for number in range(size // 290):
        note, made = " ".join(chance.choices(words, k=16)), f"2026-01-{number % 28 + 1:02}T10:00:00Z"
        customer = {"id": str(uuid.UUID(int=chance.getrandbits(128))), "email": f"user{number}@example.com"}
        price, tags = chance.randrange(10_000) / 100, chance.sample(words, 2)
        items.append({"id": number, "customer": customer, "note": note, "price": price, "tags": tags, "created": made})
    return json.dumps({"items": items, "total": len(items)}).encode()


@cache
def events(count: int) -> bytes:
    return b'data: {"text": "word "}\n\n' * count + b'data: {"done": true}\n\n'


def answer(kind: bytes, number: int) -> tuple[bytes, bytes]:
    """The media type and the body."""
    if kind == b"text":
        return b"text/plain", text(number)
    if kind == b"records":
        return b"application/json", records(number)
    if kind == b"events":
        return b"text/event-stream", events(number)
    if kind == b"issue":
        return b"application/json", b'{"issued": "%s"}' % hashlib.sha1(b"%d" % number).hexdigest().encode()
    return b"application/json", b'{"id": %d}' % number


async def _flood(request: bytes, writer: asyncio.StreamWriter) -> None:
    accept = accept_key(re.findall(r"Sec-WebSocket-Key: (\S+)", request.decode())[0]).encode()
    writer.write(
        b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n" % accept
    )
    while True:
        writer.write(b"\x81\x01x" * 10_000)
        await writer.drain()


class Target:
    """`GET /KIND/N/MS` gives its `answer` after MS milliseconds. `/state/0/0`, a witness, is not counted as served.

    `/gone…/0/0` answers 404, and `/flood/0/0` is a WebSocket that sends one-byte messages without end.
    """

    def __init__(self) -> None:
        self.served = 0
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                request = await reader.readuntil(b"\r\n\r\n")
                _, kind, number, wait_ms = request.split()[1].split(b"/")
                if int(wait_ms):
                    await asyncio.sleep(int(wait_ms) / 1000)
                media_type, body = answer(kind, int(number))
                if kind != b"state":
                    self.served += 1
                if kind == b"flood":
                    await _flood(request, writer)
                status = b"404 Not Found" if kind.startswith(b"gone") else b"200 OK"
                head = b"HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
                writer.writelines([head % (status, media_type, len(body)), body])
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
