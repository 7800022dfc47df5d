"""What is measured, and the bounds that the figures must keep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    rows: int = 1
    jobs: int = 8
    wait_ms: int = 0
    secrets: int = 1
    body_mib: int = 0
    chained: bool = False

    def matrix_file(self, url: str) -> str:
        secrets = ", ".join(f"s{number}: {{generate: 24}}" for number in range(self.secrets))
        lines = [
            f"version: 1\njobs: {self.jobs}\nsecrets: {{{secrets}}}",
            f"targets: {{api: {{url: '{url}', headers: {{Authorization: 'Bearer ${{{{ secrets.s0 }}}}'}}}}}}",
            "tests:",
        ]
        for number in range(self.rows):
            expect = "body: {not_contains: '!'}" if self.body_mib else f"json: {{$.id: {number}}}"
            lines += [
                f"  - id: R{number}",
                f"    http: {{target: api, path: /{number}/{self.wait_ms}/{self.body_mib}}}",
                f"    expect: {{status: 200, {expect}}}",
                *([f"    needs: [R{number - 1}]"] if self.chained and number else []),
            ]
        return "\n".join(lines)


GROWTH = 11
"""Ten times the work may cost this many times the time."""
MEMORY_MIB = 200
SCAN_MIB_PER_SECOND = 100
OPEN_FILES = 1024

SINGLE = {
    "1 row": Workload(),
    "500 rows of 500 ms, 50 at once": Workload(500, jobs=50, wait_ms=500),
    "1,000 rows of 500 ms, 200 at once": Workload(1000, jobs=200, wait_ms=500),
}
TENFOLD = [
    {"1,000 rows": Workload(1000), "10,000 rows": Workload(10_000)},
    {"A chain of 1,000 needs": Workload(1000, chained=True), "A chain of 10,000 needs": Workload(10_000, chained=True)},
    {
        "10 secrets, 10 bodies of 3 MiB": Workload(10, secrets=10, body_mib=3),
        "100 secrets, 10 bodies of 3 MiB": Workload(10, secrets=100, body_mib=3),
    },
    {"A body of 3 MiB": Workload(secrets=10, body_mib=3), "A body of 30 MiB": Workload(secrets=10, body_mib=30)},
]
