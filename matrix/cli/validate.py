import argparse
import sys

from matrix.cli import options
from matrix.language.errors import LoadError, Problem
from matrix.language.values import plural
from matrix.plan import lint
from matrix.plan.catalog import changes_since
from matrix.results.report.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_loading(parser)
    parser.add_argument("--against", metavar="GITREF", help="no catalog revision there may have changed or gone")


def execute(args: argparse.Namespace) -> int:
    options.environment(args.env_file)
    matrix = options.open_matrix(args)
    profiles = [args.profile] if args.profile else matrix.profiles
    found: dict[Problem, list[str]] = {}
    plans = []
    for profile in profiles:
        try:
            plans.append(matrix.plan(profile))
        except LoadError as error:
            for problem in error.problems:
                found.setdefault(problem, []).append(profile)
    problems = [
        Problem(
            problem.place, problem.message + ("" if under == profiles else f" (under the profile {', '.join(under)})")
        )
        for problem, under in found.items()
    ]
    if args.against is not None:
        problems += changes_since(matrix.document, args.against)
    if problems:
        raise LoadError(problems)
    warnings = lint.warnings(plans[0])
    for warning in warnings:
        print(printable(f"{warning.place}: warning: {warning.message}"), file=sys.stderr)
    counts = [
        plural(len(plans[0].rows), "row"),
        plural(len(profiles), "profile"),
    ]
    if warnings:
        counts.append(plural(len(warnings), "warning"))
    print(f"{plans[0].file} is valid: {', '.join(counts)}")
    return 0
