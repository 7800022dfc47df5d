"""What `run`, `prove` and `demo` share: the engine between a terminal and a run folder."""

import argparse
import asyncio
import gc
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Final

from matrix.cli import options
from matrix.cli.terminal import Terminal
from matrix.engine.run import SIGNALS, Batch, Listener, Run, new_run_id
from matrix.engine.session import Shared
from matrix.language.errors import UsageError
from matrix.probes import dispatch
from matrix.proof import sign_offs
from matrix.results import report
from matrix.results.folder import REPORT, RunFolder
from matrix.results.format import EXIT_CODES, ProofInfo, Results, RowResult, RunInfo

_CHECK_SECONDS: Final = 0.1


class _Journal(Listener):
    """Writes each row as it ends, and all of them anew if they hold a secret that a later row captures."""

    def __init__(self, folder: RunFolder, shared: Shared) -> None:
        self._folder, self._shared = folder, shared
        self._rows: list[RowResult] = []
        self._secrets = 0

    def run_started(self, draft: Results) -> None:
        self._folder.begin(draft)
        self._draft, self._secrets = draft, len(self._shared.vault.names)
        self._check()

    def row_ended(self, result: RowResult) -> None:
        self._rows.append(result)
        self._folder.append([result])

    def _check(self) -> None:
        vault, door, began = self._shared.vault, self._shared.door, time.monotonic()
        if self._secrets != len(vault.names):
            self._secrets = len(vault.names)
            if vault.shows_a_secret(self._folder.journal_text()):
                self._rows = door.again(self._rows)
                self._folder.replace_journal({**self._draft, "tests": door.again(self._draft["tests"])}, self._rows)
        # However long the journal gets, this takes a small share of the run's time.
        asyncio.get_running_loop().call_later(max(_CHECK_SECONDS, 30 * (time.monotonic() - began)), self._check)


def claim_folder(args: argparse.Namespace, root: Callable[[], Path]) -> tuple[RunFolder, str]:
    """The folder and the id of a new run. It comes first, so that a call which fails leaves no earlier pass."""
    run_id = new_run_id()
    folder = RunFolder(args.out) if args.out else RunFolder.choose(None, root(), run_id)
    folder.claim()
    return folder, run_id


def new_shared(args: argparse.Namespace, run_id: str) -> tuple[Shared, str]:
    """The state of a new run, and the text of the signing key if the environment has one."""
    env, signing_key = options.environment(args.env_file)
    shared = Shared(run_id, env)
    shared.vault.add(options.SIGNING_KEY, signing_key)
    shared.tape = args.tape
    shared.door.debug = args.debug
    shared.sign_offs.given = [sign_offs.read(path) for path in args.sign_off]
    for given in args.artifact:
        shared.artifacts.add(given, Path.cwd())
    return shared, signing_key


def drive(
    args: argparse.Namespace,
    folder: RunFolder,
    shared: Shared,
    batches: Sequence[Batch],
    info: RunInfo,
    proof: ProofInfo | None = None,
    sign: Callable[[Results, Mapping[str, str]], str] | None = None,
) -> int:
    """Run, write the folder, and give the exit code."""
    models = [model for batch in batches for model in batch.plan.definitions["models"].values()]
    needed = {"recording", "forward"} if shared.tape == "record" else {"recording"}
    if shared.tape and not any(needed <= model.keys() for model in models):
        raise UsageError(f"--{shared.tape} needs an entry in `models` that has `{'` and `'.join(sorted(needed))}`")
    shared.folders.append(str(folder.path.absolute()))
    gc.freeze()  # the plan lives to the end, so the collector need not go through it
    terminal = Terminal(args.debug)
    run = Run(
        shared,
        dispatch.perform,
        batches,
        [_Journal(folder, shared), terminal],
        jobs=args.jobs,
        fail_fast=args.fail_fast,
    )
    try:
        results = run.execute(info, proof)
    finally:
        terminal.close()
    late: list[int] = []
    handlers = {kind: signal.signal(kind, lambda number, _: late.append(number)) for kind in SIGNALS}
    try:  # no signal ends this before the folder is whole
        signer = (lambda digests: sign(results, digests)) if sign else None
        folder.finish(results, report.for_folder(results), signer)
        terminal.summarise(results, folder.path / REPORT)
    finally:
        for kind, handler in handlers.items():
            signal.signal(kind, handler)
    stopped_by = run.signal or next(
        (number for number in late if handlers[signal.Signals(number)] != signal.SIG_IGN), 0
    )
    return 128 + stopped_by if stopped_by else EXIT_CODES[results["verdict"]]
