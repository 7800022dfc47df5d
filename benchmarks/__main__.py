"""Prints a Markdown table of figures, and exits 1 if one is out of its bound."""

import argparse
import itertools
import os
import secrets
import statistics
import sys
import time

from tabulate import tabulate

from benchmarks import models, probes, workloads
from benchmarks.target import MIB, Target, text
from benchmarks.timing import matrix_job, once, summed_up
from matrix.secrets.vault import Vault

_FURTHER = {"models": models.figures, "probes": probes.figures}


def scan_speed(runs: int, mib: int = 30) -> float:
    """MiB a second, with ten secrets, one of which is at the very end."""
    vault, values, seconds = Vault(), [secrets.token_hex(24) for _ in range(10)], []
    for number, value in enumerate(values):
        vault.add(f"s{number}", value)
    data = text(mib * MIB) + values[0].encode()
    for _ in range(runs):
        start = time.perf_counter()
        if vault.find(data) != {values[0]}:
            sys.exit("the leak scan missed the secret")
        seconds.append(time.perf_counter() - start)
    return mib / statistics.median(seconds)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each workload (default: 3)")
    parser.add_argument("only", nargs="?", default="", help="run only the workloads with this text in their name")
    arguments, target = parser.parse_args(), Target()
    runs, table, missed = arguments.runs, [], []
    for group in [*({name: work} for name, work in workloads.SINGLE.items()), *workloads.TENFOLD]:
        if not any(arguments.only in name for name in group):
            continue
        smaller = None
        for name, work in group.items():
            seconds, peak = summed_up([once(matrix_job(work, target), work.requests, target) for _ in range(runs)])
            against, within = "", True
            if work.ideal:
                against, within = f"{seconds / work.ideal:.2f}× the ideal", seconds <= work.ideal * work.slack
            elif work.mib:
                against = f"{work.mib / seconds:.0f} MiB/s"
            elif work.most_seconds:
                within = seconds <= work.most_seconds
            elif smaller:
                against, within = f"{seconds / smaller:.1f}× the above", seconds <= smaller * workloads.GROWTH
            table.append([name, f"{seconds:.2f} s", f"{peak:.0f} MiB", against])
            print(*table[-1], sep="  ", file=sys.stderr)  # the whole takes minutes
            if not within or peak > work.memory_mib:
                missed.append(name)
            smaller = seconds
    print(tabulate(table, ["Work", "Time", "Peak memory", "That is"], "github"))
    print(f"\nThe leak scan, with ten secrets: {(speed := scan_speed(runs)):.0f} MiB/s")
    measured = (figures(runs) for name, figures in _FURTHER.items() if arguments.only in name)
    for words, within in itertools.chain.from_iterable(measured):
        print(words)
        missed += [] if within else [words]
    print(f"Medians of {runs} on {os.cpu_count()} cores, Python {sys.version.split()[0]}")
    if speed < workloads.SCAN_MIB_PER_SECOND:
        missed.append("the leak scan")
    if missed:
        print(f"Out of bounds: {'; '.join(missed)}")
    return int(bool(missed))


sys.exit(main())
