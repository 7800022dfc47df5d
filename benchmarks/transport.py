"""`python -m benchmarks.transport`: what a request costs on our transport, and on httpx's own."""

import asyncio
import time

import httpx

from benchmarks.target import Target
from matrix.net.transport import Route, Transport

REQUESTS, JOBS = 4000, 8


async def microseconds(transport: httpx.AsyncBaseTransport, url: str) -> float:
    """Of CPU, for one request. The server is another thread's, and is not counted."""

    async def ask() -> None:
        for _ in range(REQUESTS // JOBS):
            request = httpx.Request("GET", address, extensions={"route": Route(address.raw_path, 10)})
            response = await transport.handle_async_request(request)
            if await response.aread() != b'{"id": 1}':
                raise SystemExit("a reply was wrong")

    address, began = httpx.URL(f"{url}/item/1/0"), time.thread_time()
    async with transport:
        await asyncio.gather(*(ask() for _ in range(JOBS)))
    return (time.thread_time() - began) / REQUESTS * 1e6


if __name__ == "__main__":
    target = Target()
    for name, kind in (("matrix", Transport), ("httpx", httpx.AsyncHTTPTransport)):
        print(f"{name}: {min(asyncio.run(microseconds(kind(), target.url)) for _ in range(3)):.0f} µs a request")
