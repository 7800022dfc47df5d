"""What `run`, `prove` and `demo` share: the engine between a terminal and a run folder."""

import argparse
import gc
import signal
from collections.abc import Callable, Sequence

from matrix import report
from matrix.cli import options
from matrix.cli.terminal import Terminal
from matrix.engine.run import Batch, Listener, Run, new_run_id
from matrix.engine.session import Shared
from matrix.stored.folder import REPORT, RunFolder
from matrix.stored.results import EXIT_CODES, ProofInfo, Results, RowResult, RunInfo


class _Journal(Listener):
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def run_started(self, draft: Results) -> None:
        self._folder.begin(draft)

    def row_ended(self, result: RowResult) -> None:
        self._folder.append(result)


def new_shared(args: argparse.Namespace) -> tuple[Shared, str]:
    """The state of a new run, and the text of the signing key if the environment has one."""
    env, signing_key = options.environment(args.env_file)
    shared = Shared(new_run_id(), env)
    shared.vault.add(options.SIGNING_KEY, signing_key)
    return shared, signing_key


def clear_stale(args: argparse.Namespace) -> None:
    """Before anything can go wrong, so that a call which fails leaves no earlier pass in its place."""
    if args.out:
        RunFolder(args.out).clear()


def drive(
    args: argparse.Namespace,
    folder: RunFolder,
    shared: Shared,
    batches: Sequence[Batch],
    info: RunInfo,
    proof: ProofInfo | None = None,
    then: Callable[[Results], None] | None = None,
) -> int:
    """Run, write the folder, and give the exit code."""
    gc.freeze()  # the plan lives to the end, so the collector need not walk it again and again
    terminal = Terminal(args.debug)
    run = Run(shared, batches, [_Journal(folder), terminal], jobs=args.jobs, fail_fast=args.fail_fast)
    try:
        results = run.execute(info, proof)
    finally:
        terminal.close()
    held = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])  # until the folder is whole
    try:
        folder.finish(results, report.for_folder(results), rewrite_journal=run.secrets_came_late)
        terminal.summarise(results, folder.path / REPORT)
        if then:
            then(results)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)
    return 128 + run.signal if run.signal else EXIT_CODES[results["verdict"]]
