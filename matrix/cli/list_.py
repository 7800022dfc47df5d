import argparse
import json

from matrix.cli import options
from matrix.language.values import plural
from matrix.plan.actions import ACTIONS
from matrix.results.report.text import one_line


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selecting(parser)
    options.add_loading(parser)
    parser.add_argument("--json", action="store_true", help="a list of {id, title, level, tags}")


def execute(args: argparse.Namespace) -> int:
    rows = options.chosen_rows(args, options.open_matrix(args).plan(args.profile))
    if args.json:
        print(
            json.dumps(
                [{"id": row.id, "title": row.title, "level": row.level, "tags": row.tags} for row in rows], indent=1
            )
        )
        return 0
    from tabulate import tabulate

    table = [
        (
            row.id,
            row.level or "",
            one_line(row.title, 70),
            one_line(" ".join(row.tags)),
            "todo" if "todo" in row.spec else row.skip or "",
        )
        for row in rows
    ]
    print(tabulate(table, ("Row", "Level", "Title", "Tags", "Note"), disable_numparse=True))
    running = [row for row in rows if not row.skip and "todo" not in row.spec]
    tries = sum(row.tries for row in running)
    talks = (step for row in running for step in row.steps if ACTIONS[step.action].talks for _ in range(row.tries))
    turns = sum(2 if "judge" in step.expect else 1 for step in talks)
    work = f"{tries} {'try' if tries == 1 else 'tries'}, {plural(turns, 'turn')} with assistants"
    print(f"\n{plural(len(rows), 'row')}: {work}")
    return 0
