import argparse
from pathlib import Path

from matrix.language.errors import UsageError
from matrix.results import coverage, report
from matrix.results.compare import merge
from matrix.results.folder import REPORT, RunFolder
from matrix.results.format import EXIT_CODES
from matrix.results.opening import open_run
from matrix.results.report import caveats
from matrix.results.report.text import headline, one_line, whole_run_notes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="the run folder of every shard")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the joined run folder")


def execute(args: argparse.Namespace) -> int:
    places = [run.resolve() for run in args.runs]
    if args.out.resolve() in (*places, *(place.parent for place in places if place.is_file())):
        raise UsageError(f"--out {args.out} is one of the shards, which would be lost")
    folder = RunFolder(args.out)
    folder.claim()
    if len(set(places)) < len(places):
        raise UsageError("a shard is doubled: the same folder is named twice")
    results = merge({str(run): open_run(run) for run in args.runs})
    folder.create()
    folder.finish(results, report.for_folder(results))
    for label, words in caveats.brief(results.get("caveats", []), 5):
        print(f"{label:<7} {one_line(words, 400)}")
    for note in whole_run_notes(results):
        print(one_line(note))
    print(f"{headline(results)}: {coverage.figures(results)}\nReport: {folder.path / REPORT}")
    return EXIT_CODES[results["verdict"]]
