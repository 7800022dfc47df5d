"""Prints a Markdown table of figures, and exits 1 if one is out of its bound."""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from benchmarks import workloads
from benchmarks.target import MIB, Target, text
from benchmarks.workloads import Workload
from matrix.secrets.vault import Vault

# Linux counts a parent's memory in its child's peak, so a small process stands between this one and `matrix`.
_MEASURE = f"""
import resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, ({workloads.OPEN_FILES}, {workloads.OPEN_FILES}))
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(work: Workload, target: Target, runs: int) -> tuple[float, float]:
    """The median seconds and the peak MiB of `matrix run`. A run counts only if it passed and sent every request."""
    command = [sys.executable, "-c", _MEASURE, str(Path(sys.executable).with_name("matrix")), "run", "--out", "out"]
    seconds, peaks = [], []
    text(work.body_mib)  # made before the clock starts
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        Path(folder, "matrix.yaml").write_text(work.matrix_file(target.url))
        for _ in range(runs):
            before = target.served
            with log.open("w") as output:
                done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=output, check=False)
            if done.returncode or target.served - before != work.rows:
                sys.exit(f"{log.read_text()[-2000:]}\n{target.served - before} of {work.rows} requests were served")
            elapsed, peak = map(float, done.stdout.split())
            seconds.append(elapsed)
            peaks.append(peak * _RSS_UNIT / MIB)
    return statistics.median(seconds), max(peaks)


def scan_speed(runs: int, mib: int = 30) -> float:
    """MiB a second, with ten secrets, one of which is at the very end."""
    vault, values, seconds = Vault(), [secrets.token_hex(24) for _ in range(10)], []
    for number, value in enumerate(values):
        vault.add(f"s{number}", value)
    data = text(mib) + values[0].encode()
    for _ in range(runs):
        start = time.perf_counter()
        if vault.find(data) != {values[0]}:
            sys.exit("the leak scan missed the secret")
        seconds.append(time.perf_counter() - start)
    return mib / statistics.median(seconds)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each workload (default: 3)")
    runs, target = parser.parse_args().runs, Target()
    table, missed = [], []
    for group in [*({name: work} for name, work in workloads.SINGLE.items()), *workloads.TENFOLD]:
        smaller = None
        for name, work in group.items():
            seconds, peak = measure(work, target, runs)
            growth = seconds / smaller if smaller else 0
            table.append([name, f"{seconds:.2f} s", f"{peak:.0f} MiB", f"{growth:.1f}×" if growth else ""])
            if growth > workloads.GROWTH or (peak > workloads.MEMORY_MIB and not work.body_mib):
                missed.append(name)
            smaller = seconds
    print(tabulate(table, ["Work", "Time", "Peak memory", "Growth"], "github"))
    print(f"\nThe leak scan, with ten secrets: {(speed := scan_speed(runs)):.0f} MiB/s")
    print(f"Medians of {runs} on {os.cpu_count()} cores, Python {sys.version.split()[0]}")
    missed += ["the leak scan"] * (speed < workloads.SCAN_MIB_PER_SECOND)
    if missed:
        print(f"Out of bounds: {'; '.join(missed)}")
    return int(bool(missed))


sys.exit(main())
