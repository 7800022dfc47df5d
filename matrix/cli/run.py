import argparse
import re
from pathlib import Path

from matrix.cli import options, running
from matrix.engine.run import Batch, describe_run
from matrix.language.errors import UsageError
from matrix.plan.definitions import digest
from matrix.plan.selectors import select, shard
from matrix.results.opening import open_run


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("must be K/N, with K from 1 to N")
    return int(found[1]), int(found[2])


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selecting(parser)
    options.add_loading(parser)
    options.add_running(parser)
    options.add_tape(parser)
    options.add_build(parser)
    parser.add_argument("--failed", type=Path, metavar="RUN", help="only the rows that did not pass in that run folder")
    parser.add_argument("--shard", type=_shard, metavar="K/N", help="take share K of N; join them with `matrix merge`")


def execute(args: argparse.Namespace) -> int:
    earlier = open_run(args.failed) if args.failed else None  # it may be the very folder that this run takes
    if earlier and all(row["verdict"] in ("pass", "skipped") for row in earlier["tests"]):
        raise UsageError(f"--failed: no row of {args.failed} is left to run again")
    folder, run_id = running.claim_folder(args, lambda: options.root_of(args))
    shared, _ = running.new_shared(args, run_id)
    plan = options.open_matrix(args).plan(args.profile)
    among = {row["id"] for row in earlier["tests"] if row["verdict"] not in ("pass", "skipped")} if earlier else None
    rows = select(plan, args.selectors, args.tag, args.exclude, among)
    batches = [Batch(plan, shard(rows, *args.shard) if args.shard else rows)]
    info = describe_run(shared.id, plan, batches)
    if args.shard:
        shared.split = args.shard[1] > 1
        common = [
            plan.files,
            list(plan.revisions.values()),
            plan.profile,
            plan.overrides,
            info["commit"],
            [row.id for row in rows],
        ]
        info["shard"] = {"index": args.shard[0], "count": args.shard[1], "of": digest(common)}
    return running.drive(args, folder, shared, batches, info)
