"""The loopback server that the benchmarks aim at."""

import asyncio
import base64
import random
import threading
from functools import cache

MIB = 1 << 20


@cache
def text(mib: int) -> bytes:
    """Random base64, which is harder on the leak scan than prose: every byte could be part of an encoded secret."""
    return base64.b64encode(random.Random(0).randbytes(mib * MIB * 3 // 4))


class Target:
    """`GET /N/MS/MIB` answers after MS milliseconds, with MIB mebibytes of text or else with `{"id": N}`."""

    def __init__(self) -> None:
        self.served = 0
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                number, wait_ms, mib = map(int, path.split(b"/")[1:])
                if wait_ms:
                    await asyncio.sleep(wait_ms / 1000)
                body = text(mib) or b'{"id": %d}' % number
                self.served += 1
                writer.writelines([b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body), body])
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
