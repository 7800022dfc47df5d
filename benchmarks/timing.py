"""Timing a whole process."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.target import MIB, Target
from benchmarks.workloads import OPEN_FILES, Workload

# Linux counts a parent's memory in its child's peak, so a small process stands between this one and the tool.
_MEASURE = f"""
import resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(done.returncode)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Job(NamedTuple):
    """A command, and the files of the folder that it runs in."""

    command: list[str]
    files: Mapping[str, str]
    exit: int = 0
    says: str = ""


class Figure(NamedTuple):
    seconds: float
    mib: float


def matrix_job(work: Workload, target: Target) -> Job:
    command = [str(Path(sys.executable).with_name("matrix")), *work.command]
    return Job(command, {"matrix.yaml": work.matrix_file(target.url), **work.files}, work.exit, work.says)


def once(job: Job, requests: int | None, target: Target) -> Figure:
    """A run counts only if it ended as it should and sent every request, if their number is known."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in job.files.items():
            Path(folder, name).write_text(text)
        log, before = Path(folder, "log"), target.served
        with log.open("w") as output:
            command = [sys.executable, "-c", _MEASURE, *job.command]
            done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=output, check=False)
        lost = requests not in (None, target.served - before)
        if done.returncode != job.exit or job.says not in log.read_text() or lost:
            sys.exit(f"{log.read_text()[-2000:]}\n{target.served - before} of {requests} requests were served")
    seconds, peak = map(float, done.stdout.split())
    return Figure(seconds, peak * _RSS_UNIT / MIB)


def summed_up(figures: list[Figure]) -> Figure:
    """The median time, and the highest peak."""
    return Figure(statistics.median(figure.seconds for figure in figures), max(figure.mib for figure in figures))
