"""What probes and a suite cost. As a program, the suite: URL REQUESTS OPERATIONS FILE"""

import asyncio
import http.client
import itertools
import json
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Final

from benchmarks.models import Line
from benchmarks.target import Target
from benchmarks.timing import Figure, Job, once, summed_up
from benchmarks.workloads import GROWTH

_MATRIX: Final = str(Path(sys.executable).with_name("matrix"))
_ROOT: Final = str(Path(__file__).resolve().parents[1])
_LARGE: Final = [{"id": number, "text": f"note {number} " + "word " * 16} for number in range(9_500)]
_SUITE: Final = "Bearer key-of-the-suite"


class Service(Target):
    """`/slow` takes 100 ms and `/large` gives 1 MiB. Under `/own…`, a thing is for whoever made it."""

    def __init__(self) -> None:
        super().__init__()
        self.methods, self.times = Counter[str](), list[float]()
        self._owners: dict[str, str] = {}
        self._numbers, self._large = itertools.count(1), json.dumps(_LARGE)[1:]

    def _answer(self, method: str, target: str, user: str) -> tuple[int, str]:
        path = target.partition("?")[0]
        if path == "/large":
            return 200, f"[{json.dumps({'asked': target})}, {self._large}"
        if not path.startswith("/own"):
            return 200, '{"id": 7, "text": "tea"}'
        if user not in (_SUITE, "Bearer key-of-bob"):
            return 401, "{}"
        if method == "POST":
            self._owners[f"{path}/{(number := next(self._numbers))}"] = user
            return 201, f'{{"id": {number}}}'
        return (200, '{"text": "tea"}') if self._owners.get(path) == user else (404, "{}")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                headers = {name.lower(): value for name, value in re.findall(r"(?m)^([\w-]+): (.*)\r", head)}
                await reader.readexactly(int(headers.get("content-length", 0)))
                method, target, _ = head.split(maxsplit=2)
                self.times.append(time.perf_counter())
                await asyncio.sleep(0.1 * target.startswith("/slow"))
                status, body = self._answer(method, target, headers.get("authorization", ""))
                self.methods[method] += 1
                start = f"HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
                writer.write((start + body).encode())
                self.times.append(time.perf_counter())
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def _run(row: Mapping[str, object], runs: int) -> tuple[Figure, float, Counter[str]]:
    """The whole process, the time from the first request to the last reply, and the requests by method."""
    figures, spans = [], []
    for _ in range(runs):
        service = Service()
        matrix = {
            "version": 1,
            "profiles": {"it": {"disposable": True}},
            "targets": {"app": {"url": service.url}},
            "users": {"bob": {"headers": {"Authorization": "Bearer key-of-bob"}}},
            "tests": [{"id": "S1", **row}],
        }
        figures.append(once(Job([_MATRIX, "run"], {"matrix.yaml": json.dumps(matrix)}), None, service))
        spans.append(service.times[-1] - service.times[0])
    return summed_up(figures), statistics.median(spans), service.methods


def _attacks(runs: int) -> Iterator[Line]:
    def fields(count: int) -> dict[str, str]:
        return {f"field{number}": "tea" for number in range(count)}

    _, span, sent = _run({"http": {"target": "app", "path": "/slow", "query": fields(4)}, "attacks": "all"}, runs)
    times = span / (sent.total() * 0.1 / 8)
    yield f"{sent.total()} requests of a read's attacks, 100 ms each, 8 jobs: {times:.2f}× their ideal", times <= 1.5
    make = {"http": {"target": "app", "method": "POST", "path": "/make"}, "capture": {"id": {"json": "$.id"}}}
    patch = {"target": "app", "method": "PATCH", "path": "/notes/${{ vars.id }}", "json": {"text": "tea"}}
    _, _, sent = _run({"steps": [make] * 3 + [{"http": patch, "attacks": "all"}]}, 1)
    each = sent.total() / sent["PATCH"]
    yield f"Requests for each probe of a PATCH that needs three steps first: {each:.2f}", each <= 1.5
    few, many = (
        _run({"http": {"target": "app", "json": fields(count)}, "attacks": "injection"}, runs)[0].seconds
        for count in (20, 200)
    )
    yield f"`injection` of 20 fields: {few:.1f} s; of 200: {many:.1f} s, {many / few:.1f}× that", many <= few * GROWTH
    figure, _, sent = _run({"http": {"target": "app", "path": "/large?q=tea"}, "attacks": "all"}, runs)
    seconds = figure.seconds * max(1, 33 / sent.total())
    yield f"33 probes of a GET that gives 1 MiB: {seconds:.1f} s", seconds <= 3


def _suite(url: str, requests: int, operations: int) -> dict[str, float]:
    """Half of its operations make a thing, and the others read one."""
    connection, seconds = http.client.HTTPConnection(url.removeprefix("http://")), []

    def send(method: str, path: str, body: str | None = None) -> str:
        start = time.perf_counter()
        connection.request(method, path, body, {"Authorization": _SUITE, "Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
        seconds.append(time.perf_counter() - start)
        return text if response.status < 300 else sys.exit(f"{method} {path} answered {response.status}")

    for number in range(requests // 2):
        path = "/own" + "".join(chr(ord("a") + int(digit)) for digit in str(number % (operations // 2))) + "xs"
        made = json.loads(send("POST", path, json.dumps({"text": f"A note of the suite, number {number}"})))
        send("GET", f"{path}/{made['id']}")
    return {"whole": sum(seconds), "median": statistics.median(seconds)}


def _suites(runs: int) -> Iterator[Line]:
    def through(requests: int) -> tuple[Figure, dict[str, float]]:
        with tempfile.NamedTemporaryFile("r") as file:
            command = [sys.executable, "-m", "benchmarks.probes", "${{ suite.url }}", str(requests), "200", file.name]
            row = {"suite": {"target": "app", "run": command, "cwd": _ROOT}, "denied": ["bob", "anonymous", "forged"]}
            return _run(row | {"timeout": "30m"}, runs)[0], json.load(file)

    alone, (few, times), (many, _) = _suite(Service().url, 2000, 200), through(2000), through(20_000)
    added, more = (times["median"] - alone["median"]) * 1000, few.seconds - alone["whole"]
    yield f"A request of a suite that is only passed on: {added:.1f} ms more", added < 5
    yield (
        f"A suite of 2,000 requests over 200 operations: {more:.1f} s more, {few.mib:.0f} MiB",
        more < 30 and few.mib <= 200,
    )
    yield f"Ten times the requests: {many.seconds / few.seconds:.1f}× as long", many.seconds <= few.seconds * GROWTH


def figures(runs: int) -> Iterator[Line]:
    yield from _attacks(runs)
    yield from _suites(runs)


if __name__ == "__main__":
    Path(sys.argv[4]).write_text(json.dumps(_suite(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
