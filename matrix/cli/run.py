import argparse
import re

from matrix.cli import options, running
from matrix.engine.run import Batch, describe_run
from matrix.plan.definitions import digest
from matrix.plan.selectors import shard
from matrix.stored.folder import RunFolder


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("must be K/N, with K from 1 to N")
    return int(found[1]), int(found[2])


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selecting(parser)
    options.add_loading(parser)
    options.add_running(parser)
    parser.add_argument("--shard", type=_shard, metavar="K/N", help="take share K of N; join them with `matrix merge`")


def execute(args: argparse.Namespace) -> int:
    running.clear_stale(args)
    shared, _ = running.new_shared(args)
    plan = options.open_matrix(args).plan(args.profile)
    rows = options.chosen_rows(args, plan)
    batches = [Batch(plan, shard(rows, *args.shard) if args.shard else rows)]
    info = describe_run(shared.id, plan, batches)
    if args.shard:
        common = [
            plan.files,
            list(plan.revisions.values()),
            plan.profile,
            plan.overrides,
            info["commit"],
            [row.id for row in rows],
        ]
        info["shard"] = {"index": args.shard[0], "count": args.shard[1], "of": digest(common)}
    return running.drive(args, RunFolder.choose(args.out, plan.root, shared.id), shared, batches, info)
