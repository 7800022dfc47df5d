import argparse
from collections import Counter
from pathlib import Path

from tabulate import tabulate

from matrix.results.compare import changed_replies, diff
from matrix.results.opening import open_run
from matrix.results.report.text import one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier run folder")
    parser.add_argument("new", type=Path, metavar="NEW", help="the later one")
    parser.add_argument("--replies", action="store_true", help="show the replies that changed, side by side")


def execute(args: argparse.Namespace) -> int:
    old, new = open_run(args.old), open_run(args.new)
    changes = diff(old, new)
    if old["run"]["profile"] != new["run"]["profile"]:
        print(one_line(f"The profiles differ: {old['run']['profile']}, then {new['run']['profile']}."))
    if args.replies and (replies := list(changed_replies(old, new))):
        lines = [[one_line(text, 1000) or "(nothing)" for text in reply] for reply in replies]
        print(
            tabulate(
                lines, ("Row", "Said", "Old reply", "New reply"), disable_numparse=True, maxcolwidths=[24, 24, 36, 36]
            )
        )
        print()
    if not changes:
        print("No row differs.")
        return 0
    table = [
        (kind, one_line(row["id"]), one_line(row["title"], 50), "\n".join(one_line(detail, 200) for detail in details))
        for kind, row, details in changes
    ]
    counts = Counter(change.kind for change in changes)
    print(tabulate(table, ("Change", "Row", "Title", "Details"), disable_numparse=True))
    print("\n" + ", ".join(f"{count} {kind}" for kind, count in counts.items()))
    return 1 if counts["regressed"] or counts["vanished"] or counts["fell"] else 0
