import argparse
import os
from pathlib import Path

from matrix.cli import options
from matrix.cli.terminal import shown_path
from matrix.language.errors import UsageError
from matrix.language.values import plural
from matrix.plan.document import DEFAULT_NAME, Document
from matrix.results import gaps
from matrix.results.folder import write_file
from matrix.results.format import GAPS, Results
from matrix.results.opening import open_run
from matrix.results.report.text import one_line, some


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="a run folder (default: reports/latest)")
    parser.add_argument("-f", "--file", type=Path, help="the matrix file (default: the one that the run was of)")


def _root(args: argparse.Namespace, name: str) -> Path:
    """The matrix file: the one that is given, or else the nearest of that name."""
    if args.file:
        return Path(os.path.abspath(options.matrix_path(args)))
    here = Path.cwd()
    folders = [here, *here.parents, *(args.run.absolute().parents if args.run else ())]
    return next((folder / name for folder in folders if (folder / name).is_file()), here / name)


def _obstacle(results: Results) -> str | None:
    run, tests = results["run"], results["tests"]
    if red := [row["id"] for row in tests if row["verdict"] in ("fail", "error")]:
        return f"a failure or an error cannot be accepted, and this run has them: {some(red)}"
    if troubles := [*run["leaks"], *run["problems"]]:
        return f"a failure or an error cannot be accepted, and this run has one: {one_line(troubles[0], 300)}"
    taken = len(tests) + len(results["proof"]["outside"] if "proof" in results else ())
    if taken < run["rows"]:
        return f"this run took {taken} of the matrix's {run['rows']} rows; accept a run of them all"
    if "caveats" not in results or any(one["kind"] in GAPS and "subject" not in one for one in results["caveats"]):
        return "this run is from a release that did not name its gaps; run again"
    return None


def execute(args: argparse.Namespace) -> int:
    results = open_run(args.run or _root(args, DEFAULT_NAME).parent / "reports/latest")
    run = results["run"]
    if why := _obstacle(results):
        raise UsageError(why)
    document = Document(_root(args, ran := run["files"][0]["name"]))
    if document.file != ran or document.settings.get("name", run["name"]) != run["name"]:
        raise UsageError(f"this run is of {ran} ({run['name']}), and not of {document.root / document.file}; give -f")
    kept, added, dropped = gaps.reviewed(document.accepted.get(run["profile"], []), results)
    path = document.root / gaps.name_for(document.file)
    if added or dropped:
        write_file(path.resolve(), gaps.render({**document.accepted, run["profile"]: kept}))
    caveats = [caveat for caveat in results["caveats"] if "subject" in caveat]
    texts = {gaps.key_of(one["kind"], one["row"], one["subject"]): one["text"] for one in caveats}
    for gap in added:
        print(f"added    {gaps.line_of(gap)}\n         {one_line(texts[gaps.key_of(**gap)].partition('; ')[0], 300)}")
    for gap in dropped:
        print(f"dropped  {gaps.line_of(gap)}")
    counts = f"{plural(len(kept), 'gap')} accepted for the profile {run['profile']}"
    print(f"{shown_path(path)}: {counts}; {len(added)} added, {len(dropped)} dropped")
    if added or dropped:
        print("Review the file, and commit it.")
    if others := sorted({one["kind"] for one in results["caveats"] if one["kind"] not in GAPS}):
        print(f"Caveats of these kinds cannot be accepted, and remain: {', '.join(others)}")
    return 0
