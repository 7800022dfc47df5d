"""`python -m benchmarks.transport`: what a request costs on our transport, and on httpx's."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import httpx

from benchmarks.target import Target
from matrix.wire.origins import split_url
from matrix.wire.transport import Request, Transport

REQUESTS, JOBS = 4000, 8


async def microseconds(get: Callable[[], Awaitable[bytes]]) -> float:
    """Of CPU, for one request. The server is another thread's, and is not counted."""

    async def ask() -> None:
        for _ in range(REQUESTS // JOBS):
            if await get() != b'{"id": 1}':
                raise SystemExit("a reply was wrong")

    began = time.thread_time()
    await asyncio.gather(*(ask() for _ in range(JOBS)))
    return (time.thread_time() - began) / REQUESTS * 1e6


async def ours(url: str) -> float:
    transport, (origin, path, _) = Transport(), split_url(url)

    async def get() -> bytes:
        request, body = Request("GET", origin, path, [("Host", origin.netloc)], b"", 10), b""
        response = await transport.send(request)
        while piece := await response.read():
            body += piece
        response.close()
        return body

    try:
        return await microseconds(get)
    finally:
        transport.close()


async def theirs(url: str) -> float:
    address = httpx.URL(url)

    async def get() -> bytes:
        return await (await transport.handle_async_request(httpx.Request("GET", address))).aread()

    async with httpx.AsyncHTTPTransport() as transport:
        return await microseconds(get)


if __name__ == "__main__":
    url = f"{Target().url}/item/1/0"
    for name, measure in (("matrix", ours), ("httpx", theirs)):
        print(f"{name}: {min(asyncio.run(measure(url)) for _ in range(3)):.0f} µs a request")
