"""`python -m benchmarks.peers`: the same checks in `matrix` and in other tools, which `make bench-peers` installs."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from tabulate import tabulate

from benchmarks import workloads
from benchmarks.target import Target
from benchmarks.timing import Figure, Job, matrix_job, once, summed_up


class Checks(NamedTuple):
    """Each is one GET, with an assertion on its status and on the `id` of its JSON."""

    total: int
    jobs: int = 8
    wait_ms: int = 0

    def urls(self, target: Target) -> list[str]:
        return [f"{target.url}/item/{number}/{self.wait_ms}" for number in range(self.total)]


def _matrix(work: Checks, target: Target) -> Job:
    return matrix_job(workloads.checks(*work), target)


def _promptfoo(work: Checks, target: Target) -> Job:
    request = {"url": f"{target.url}/item/{{{{prompt}}}}/{work.wait_ms}", "method": "GET"}
    reading = {"validateStatus": "status === 200", "transformResponse": "`id ${json.id}`"}
    tests = [{"vars": {"n": str(n)}, "assert": [{"type": "equals", "value": f"id {n}"}]} for n in range(work.total)]
    config = {"providers": [{"id": "http", "config": request | reading}], "prompts": ["{{n}}"], "tests": tests}
    lean = ["--no-write", "--no-cache", "--no-table", "--no-progress-bar"]
    command = ["promptfoo", "eval", "--config", "checks.json", "--max-concurrency", str(work.jobs), *lean]
    return Job([*command, "--output", "report.json"], {"checks.json": json.dumps(config)})


def _tavern(work: Checks, target: Target) -> Job:
    stages = [
        {"name": "check", "request": {"url": url}, "response": {"status_code": 200, "json": {"id": number}}}
        for number, url in enumerate(work.urls(target))
    ]
    documents = [json.dumps({"test_name": f"check {number}", "stages": [stage]}) for number, stage in enumerate(stages)]
    command = ["tavern-ci", "test_checks.tavern.yaml", "--quiet", "--junitxml", "report.xml"]
    if work.wait_ms:
        command += ["--numprocesses", "16"]
    return Job(command, {"test_checks.tavern.yaml": "\n---\n".join(documents)})


def _newman(work: Checks, target: Target) -> Job | None:
    if work.wait_ms:
        return None  # it sends one request at a time
    items = []
    for number, url in enumerate(work.urls(target)):
        script = f"pm.test('id', () => pm.expect([pm.response.code, pm.response.json().id]).to.eql([200, {number}]))"
        items.append({"request": url, "event": [{"listen": "test", "script": {"exec": script}}]})
    collection = json.dumps({"info": {"name": "checks"}, "item": items})
    return Job(["newman", "run", "checks.json", "--reporters", "junit"], {"checks.json": collection})


def _k6(work: Checks, target: Target) -> Job:
    script = f"""
        import http from "k6/http";
        import {{ check }} from "k6";
        import execution from "k6/execution";
        export const options = {{
          vus: {min(work.jobs, work.total)}, iterations: {work.total}, thresholds: {{ checks: ["rate==1"] }},
        }};
        export default function () {{
          const number = execution.scenario.iterationInTest;
          const reply = http.get(`{target.url}/item/${{number}}/{work.wait_ms}`);
          check(reply, {{ id: (got) => got.status === 200 && got.json("id") === number }});
        }}
    """
    quiet = ["--quiet", "--no-usage-report", "--address", ""]
    return Job(["k6", "run", *quiet, "--summary-export", "report.json", "checks.js"], {"checks.js": script})


def _curl(work: Checks, target: Target) -> Job:
    together = ["--parallel", "--parallel-immediate", "--parallel-max", str(work.jobs)]
    return Job(["curl", "--fail", "--silent", *together, *work.urls(target)], {})


PEERS: dict[str, Callable[[Checks, Target], Job | None]] = {
    "promptfoo": _promptfoo,
    "tavern-ci": _tavern,
    "newman": _newman,
    "k6": _k6,
    "curl": _curl,
}
WORK = {"One check": Checks(1), "1,000 checks": Checks(1000), "500 checks of 500 ms": Checks(500, 50, 500)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each tool on each workload (default: 3)")
    runs, target, table = parser.parse_args().runs, Target(), []
    tools = {"matrix": _matrix, **{name: make for name, make in PEERS.items() if shutil.which(name)}}
    if missing := PEERS.keys() - tools:
        print(f"Not on PATH, so left out: {', '.join(sorted(missing))}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            no_proxy="*", PROMPTFOO_CONFIG_DIR=home, PROMPTFOO_DISABLE_TELEMETRY="1", PROMPTFOO_DISABLE_UPDATE="1"
        )
        for title, work in WORK.items():
            jobs = {name: job for name, make in tools.items() if (job := make(work, target))}
            figures: dict[str, list[Figure]] = {name: [] for name in jobs}
            for _ in range(runs):  # in turns, so that a busy spell hits every tool
                for name, job in jobs.items():
                    figures[name].append(once(job, work.total, target))
            cells = {name: "{:.2f} s, {:.0f} MiB".format(*summed_up(taken)) for name, taken in figures.items()}
            table.append([title, *(cells.get(name, "not run") for name in tools)])
    print(tabulate(table, ["Work", *tools], "github"))


if __name__ == "__main__":
    main()
