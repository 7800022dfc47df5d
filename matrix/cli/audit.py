import argparse
from typing import Final

from matrix.cli import options
from matrix.cli.terminal import Terminal, shown_path
from matrix.engine.run import new_run_id
from matrix.probes.audit import report
from matrix.probes.audit.trials import Audit, Interrupted, Mutant
from matrix.results.folder import RunFolder, write_file
from matrix.results.format import RowResult
from matrix.results.report.text import explanation, one_line

_FILES: Final = {"audit.json": report.as_json, "audit.md": report.as_markdown}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selecting(parser)
    options.add_loading(parser)
    options.add_running(parser)
    options.add_tape(parser, record=False)
    parser.add_argument(
        "--no-mutants", action="store_true", help="only the stand-ins: start nothing, send nothing, ask no judge"
    )


def execute(args: argparse.Namespace) -> int:
    terminal, signal = Terminal(), None

    def show(mutant: Mutant, results: dict[str, RowResult]) -> None:
        verdict = terminal.painted("pass" if mutant.caught else "fail", f"{report.fate(mutant).upper():<8}")
        terminal.say(
            f"{verdict} {mutant.id}" + (f"  by {one_line(', '.join(mutant.rows), 100)}" if mutant.caught else "")
        )
        debug = [explanation(row, 70_000, every_step=True) for row in results.values() if args.debug]
        for note in (*(one_line(note, 600) for note in mutant.notes), *debug):
            terminal.detail(note)

    folder = RunFolder(args.out or options.root_of(args) / "reports" / f"{new_run_id()}-audit")
    folder.claim(*_FILES)
    env, _ = options.environment(args.env_file)
    matrix = options.open_matrix(args)
    plan = matrix.plan(args.profile)
    audit = Audit(matrix, plan, options.chosen_rows(args, plan), env, args.jobs, args.tape)
    if args.no_mutants:
        audit.mutants = []
    try:
        audit.try_mutants(show, args.fail_fast)
        audit.try_stand_ins(ask_judge=not args.no_mutants)
        audit.finished = True
    except Interrupted as interruption:
        signal = interruption.signal
    for name, stand_ins in audit.weak.items():
        row = plan.rows[name]
        terminal.say(f"{terminal.painted('fail', 'WEAK    ')} {name}  {one_line(f'{row.title} ({row.place})')}")
        terminal.detail("\n".join(map(report.advice, stand_ins)))
    folder.create()
    for name, render in _FILES.items():
        write_file(folder.path / name, render(audit))
    terminal.say(f"\nAudit: {report.summary(audit)}\nReport: {shown_path(folder.path / 'audit.md')}")
    if signal:
        return 128 + signal
    return 3 if audit.tried_nothing else 0 if report.is_sound(audit) else 1
