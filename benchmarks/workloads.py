"""What is measured, and the bounds that the figures must keep."""

from dataclasses import dataclass

from benchmarks.target import MIB

GROWTH = 11
"""Ten times the work may cost this many times the time."""
SCAN_MIB_PER_SECOND = 100
OPEN_FILES = 1024


@dataclass(frozen=True)
class Workload:
    rows: list[str]
    """Each the keys of a row, in YAML's flow style."""
    requests: int
    jobs: int = 8
    secrets: int = 1
    overlap: bool = False
    ideal: float | None = None
    """The seconds that waiting for the target alone takes."""
    slack: float = 1.15
    memory_mib: int = 200

    def matrix_file(self, url: str) -> str:
        secrets = ", ".join(f"s{number}: {{generate: 24}}" for number in range(self.secrets))
        lines = [
            f"version: 1\njobs: {self.jobs}\nsecrets: {{{secrets}}}",
            f"targets: {{api: {{url: '{url}', headers: {{Authorization: 'Bearer ${{{{ secrets.s0 }}}}'}}}}}}",
        ]
        if "say:" in self.rows[0]:
            send = "{target: api, method: GET, path: '/events/${{ turn.text }}/0'}"
            lines.append(f"assistants: {{bot: {{protocol: http, send: {send}, reply: $.text, done: $.done}}}}")
        if any("unchanged" in row for row in self.rows):
            lines.append(f"witnesses: {{state: {{http: {{target: api, path: /state/0/0}}, overlap: {self.overlap}}}}}")
        return "\n".join([*lines, "tests:", *(f"  - {{id: R{number}, {row}}}" for number, row in enumerate(self.rows))])


def check(number: int, wait_ms: int = 0, watching: bool = False) -> str:
    expect = f"status: 200, json: {{$.id: {number}}}{', unchanged: [state]' if watching else ''}"
    return f"http: {{target: api, path: /item/{number}/{wait_ms}}}, expect: {{{expect}}}"


def checks(count: int, jobs: int = 8, wait_ms: int = 0) -> Workload:
    ideal = count / jobs * wait_ms / 1000
    return Workload([check(number, wait_ms) for number in range(count)], count, jobs, ideal=ideal or None, slack=1.08)


def _chain(count: int) -> Workload:
    return Workload([check(0), *(f"{check(number)}, needs: [R{number - 1}]" for number in range(1, count))], count)


def _body(size: int) -> str:
    return f"http: {{target: api, path: /text/{size}/0}}, expect: {{status: 200, body: {{not_contains: '!'}}}}"


def _bodies(count: int, size: int, secrets: int = 10) -> Workload:
    return Workload([_body(size)] * count, count, secrets=secrets)


def _stream(events: int) -> Workload:
    return Workload([f"say: '{events}', timeout: 5m, expect: {{reply: {{contains: word}}}}"], 1)


def _captures(count: int) -> Workload:
    rest = "expect: {status: 200}, capture: {key: {json: $.issued, secret: true}}"
    rows = [f"http: {{target: api, path: /issue/{number}/0}}, {rest}" for number in range(count)]
    return Workload(rows, count, memory_mib=300)  # every spelling of every secret is indexed


SINGLE = {
    "1 row": checks(1),
    "500 rows of 500 ms, 50 at once": checks(500, jobs=50, wait_ms=500),
    "1,000 rows of 500 ms, 200 at once": Workload([check(number, 500) for number in range(1000)], 1000, jobs=200),
    "200 rows of 500 ms that watch with `overlap`": Workload(
        [check(number, 500, watching=True) for number in range(200)], 200, overlap=True, ideal=12.5
    ),
    "80 plain and 20 watching rows of 500 ms, mixed": Workload(
        [check(number, 500, watching=number % 5 == 4) for number in range(100)], 100, ideal=15
    ),
    "160 tries of 500 ms": Workload([f"{check(1, 500)}, repeat: 160, pass_rate: 0.9"], 160, ideal=10),
    "3,000 bodies of 100 KB": _bodies(3000, 100_000),
    "1 row of 200 bodies of 5 MB": Workload([f"timeout: 5m, steps: [{f'{{{_body(5_000_000)}}}, ' * 200}]"], 200),
}
TENFOLD = [
    {"1,000 rows": checks(1000), "10,000 rows": checks(10_000)},
    {"A chain of 1,000 needs": _chain(1000), "A chain of 10,000 needs": _chain(10_000)},
    {"1,000 captured secrets": _captures(1000), "10,000 captured secrets": _captures(10_000)},
    {"40,000 stream events": _stream(40_000), "400,000 stream events": _stream(400_000)},
    {
        "10 secrets, 10 bodies of 3 MiB": _bodies(10, 3 * MIB),
        "100 secrets, 10 bodies of 3 MiB": _bodies(10, 3 * MIB, secrets=100),
    },
    {"A body of 3 MiB": _bodies(1, 3 * MIB), "A body of 30 MiB": _bodies(1, 30 * MIB)},
]
