"""What standing where the model does costs. As a program, the client that times first bytes: DIRECT THROUGH FILE"""

import asyncio
import http.client
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from benchmarks.target import Target
from benchmarks.timing import Job, once, summed_up

ADDED_MS: Final = 10
STREAMS: Final = 50
STREAMS_MIB: Final = 200
REPLAY_SHARE: Final = 1 / 20
_ROOT: Final = Path(__file__).resolve().parents[1]
_MATRIX: Final = str(Path(sys.executable).with_name("matrix"))
_TIMED: Final = 100
_PIECE: Final = b'data: {"choices": [{"delta": {"content": "word "}}]}\n\n'
_END: Final = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

Line = tuple[str, bool]
"""A figure in words, and whether it is within its bound."""


class Provider(Target):
    """`POST /N/…` streams N events, 40 every 20 ms. Each waits after its first until `together` have begun."""

    def __init__(self, together: int = 1) -> None:
        super().__init__()
        self._begun = asyncio.Barrier(together)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        self.served += 1
        writer.write(b"HTTP/1.1 200 \r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        for number in range(int(head.split(b"/")[1]) // 40):
            writer.write(_PIECE * 40)
            if not number:
                await self._begun.wait()
            await asyncio.sleep(0.02)
        writer.write(_END)
        writer.close()


def _first_byte(url: str) -> float:
    body = json.dumps({"stream": True, "messages": [{"role": "user", "content": "A question. " * 500}]})
    connection, start = http.client.HTTPConnection(url.removeprefix("http://")), time.perf_counter()
    connection.request("POST", "/40/chat/completions", body)
    response = connection.getresponse()
    first, seconds = response.read(1), time.perf_counter() - start
    if not (first + response.read()).endswith(_END):
        sys.exit("a stream did not come whole")
    return seconds


def _job(matrix: dict[str, object]) -> Job:
    return Job([_MATRIX, "run"], {"matrix.yaml": json.dumps({"version": 1, **matrix})})


def _added(provider: Provider) -> Line:
    with tempfile.NamedTemporaryFile("r") as figure:
        client = [sys.executable, "-m", "benchmarks.models", provider.url, "${{ models.llm.url }}", figure.name]
        row = {"id": "A", "shell": {"run": client, "cwd": str(_ROOT)}, "expect": {"model_requests": _TIMED}}
        once(_job({"models": {"llm": {"forward": provider.url}}, "tests": [row]}), 2 * _TIMED, provider)
        added = float(figure.read()) * 1000
    return f"`forward` adds {added:.1f} ms to a stream's first byte", added < ADDED_MS


def _streams(provider: Provider, runs: int) -> Line:
    matrix: dict[str, object] = {
        "jobs": STREAMS,
        "models": {"llm": {"forward": provider.url, "overlap": True}},
        "targets": {"llm": {"url": "${{ models.llm.url }}/4000"}},
        "assistants": {"chat": {"protocol": "openai", "target": "llm", "model": "m", "stream": True, "behind": "llm"}},
        "tests": [{"id": "A", "each": {"n": list(range(STREAMS))}, "say": "Go on.", "expect": {"model_requests": 1}}],
    }
    peak = summed_up([once(_job(matrix), STREAMS, provider) for _ in range(runs)]).mib
    return f"{STREAMS} forwarded streams of 4,000 events at once take {peak:.0f} MiB", peak < STREAMS_MIB


def _replay(provider: Provider) -> Line:
    """The small model gives its canary away, so both runs fail."""
    if not (_ROOT / ".tools/model/granite-4.0-350m.gguf").exists():
        return "A replay was not timed, since the real model is not here; `make test-model` installs it", True
    with tempfile.TemporaryDirectory() as folder:
        pack = [_MATRIX, "run", "S1", "-f", str(_ROOT / "tests/model/abuse.yaml"), "--var", f"recording={folder}"]
        live = once(Job([*pack, "--out", "out", "--record"], {}, exit=1), 0, provider).seconds
        offline = [*pack, "--out", "out", "--replay", "--profile", "offline"]
        replayed = once(Job(offline, {}, exit=1, says="replayed"), 0, provider).seconds
    words = f"disclosure@1 takes {live:.1f} s on the real model, and {replayed:.2f} s replayed"
    return words, replayed < live * REPLAY_SHARE


def figures(runs: int) -> Iterator[Line]:
    yield _added(Provider())
    yield _streams(Provider(STREAMS), runs)
    yield _replay(Provider())


if __name__ == "__main__":
    pairs = [(_first_byte(sys.argv[1]), _first_byte(sys.argv[2])) for _ in range(_TIMED)]
    Path(sys.argv[3]).write_text(str(statistics.median(through - direct for direct, through in pairs)))
