"""A run on the screen: live progress in a terminal, plain lines anywhere else."""

import os
import re
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, Final

from matrix.engine.run import Listener
from matrix.language.types import Row
from matrix.language.values import plural, show_duration
from matrix.results import coverage, tools
from matrix.results.format import Results, RowResult, StageResult, tally
from matrix.results.report import caveats, families, text

_COLOURS: Final = {"pass": "32", "fail": "31", "error": "33", "incomplete": "33", "waived": "35"}
_BAR: Final = "{bar:20} {n}/{total} {desc}"
_TOLD_EVERY: Final = 5.0
"""Seconds between two lines of progress in a log."""
_CI_COMMAND = re.compile(r"(?m)^([ \t]*):(?=:)|#(?=#(?:vso|teamcity)?\[)")


def _inert(block: str) -> str:
    """CI systems obey some lines of a log, such as `::error::`. A target's text must not give them orders."""
    return _CI_COMMAND.sub(lambda found: found[0] + "\u200b", block)


def _brief(reason: str) -> str:
    return _inert(text.one_line(reason.partition("\n")[0], 160)) if reason else ""


class Terminal(Listener):
    def __init__(self, debug: bool = False) -> None:
        self._debug = debug
        self._live = sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb" and not os.environ.get("CI")
        self._colour = self._live and not os.environ.get("NO_COLOR")
        self._progress: Any = None
        self._in_flight: dict[str, None] = {}
        self._width = self._warned = 0
        self._told_at = 0.0
        self._unrun: dict[str, int] = {}
        self._sizes, self._troubled = Counter[str](), Counter[str]()
        self._families: dict[str, families.Family] = {}
        """The rows that have ended, of each pack or `each` whose passes are folded into a line."""

    def painted(self, verdict: str, words: str) -> str:
        return f"\x1b[1;{_COLOURS.get(verdict, '90')}m{words}\x1b[0m" if self._colour else words

    def say(self, line: str) -> None:
        if self._progress:
            self._progress.write(line, file=sys.stdout)
        else:
            sys.stdout.write(line + "\n")

    def detail(self, block: str) -> None:
        self.say(_inert("\n".join(f"  {line}" for line in block.split("\n"))))

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings[self._warned :]:
            print(f"warning: {text.printable(warning)}", file=sys.stderr)
        self._warned = len(warnings)

    def run_started(self, draft: Results) -> None:
        run, tests = draft["run"], draft["tests"]
        self._sizes = Counter(map(families.base_of, tests))
        self._width = min(24, max((len(family.id) for family in families.lines(tests)), default=0))
        self._warn(run["warnings"])
        self.say(f"{text.one_line(run['name'])}: {plural(len(tests), 'row')}, profile {run['profile']}")
        if self._live:
            from tqdm import tqdm

            total = sum(len(stage["tests"]) for stage in draft["proof"]["stages"]) if "proof" in draft else len(tests)
            width, height = shutil.get_terminal_size()
            self._progress = tqdm(total=total, bar_format=_BAR, file=sys.stdout, leave=False, ncols=width, nrows=height)

    def stage_started(self, number: int, stage: StageResult) -> None:
        self.say(f"Stage {number}: {text.one_line(stage['title'])} [{stage['profile']}]")

    def _show_progress(self, advance: int) -> None:
        if self._progress:
            self._progress.update(advance)
            self._progress.set_description_str(text.one_line(" ".join(self._in_flight), 40))

    def row_started(self, row: Row) -> None:
        self._in_flight[row.id], self._told_at = None, time.monotonic()
        self._show_progress(0)

    def row_advanced(self, row: str, progress: str) -> None:
        if self._progress:
            self._progress.set_description_str(f"{row}: {progress}")
        elif time.monotonic() - self._told_at >= _TOLD_EVERY:
            self._told_at = time.monotonic()
            self.say(f"{'…':<7} {row:<{self._width}}  {progress}")

    def row_ended(self, result: RowResult) -> None:
        self._in_flight.pop(result["id"], None)
        self._show_progress(1)
        base = families.base_of(result)
        if self._debug or self._sizes[base] < families.FOLDED_FROM:
            return self._show(result, in_full=True)
        family = self._families.setdefault(base, families.Family(base, []))
        family.rows.append(result)
        if result["verdict"] not in ("pass", "skipped"):
            self._troubled[base] += 1
            self._show(result, in_full=self._troubled[base] <= families.IN_FULL)
        if len(family.rows) == self._sizes[base]:
            self._fold(base)

    def row_revised(self, result: RowResult) -> None:
        self.say(f"{result['id']} had received a value that was marked only afterwards:")
        self._show(result, in_full=True)

    def _fold(self, base: str) -> None:
        family = self._families.pop(base)
        label = self.painted(family.verdict, f"{text.LABELS[family.verdict]:<7}")
        notes = "; ".join(filter(None, (family.tally, text.family_note(family.rows))))
        self.say(f"{label} {base:<{self._width}}  {_brief(family.title)}".rstrip() + f"  ({_brief(notes)})")

    def _show(self, result: RowResult, in_full: bool) -> None:
        verdict, reason = result["verdict"], result["reason"]
        if verdict == "not_run" and not result["steps"]:
            self._unrun[reason] = self._unrun.get(reason, 0) + 1
            if self._unrun[reason] > 3:  # the summary counts the rest
                return
        label = self.painted(verdict, f"{text.LABELS[verdict]:<7}")
        line = f"{label} {result['id']:<{self._width}}  {_brief(result['title'])}"
        if (in_full and verdict in ("fail", "error", "waived")) or (self._debug and result["steps"]):
            self.say(f"{line.rstrip()}  ({text.printable(result['source'])})")
            self.detail(text.explanation(result, 70_000 if self._debug else 600, every_step=self._debug))
        else:
            self.say(f"{line.rstrip()}  ({_brief(note)})" if (note := text.note_of(result)) else line.rstrip())

    def close(self) -> None:
        for base in list(self._families):
            self._fold(base)
        if self._progress:
            self._progress.close()
            self._progress = None

    def _tools(self, results: Results) -> None:
        """One that was not offered is worth a line only if it did something."""
        lines = [line for line in tools.lines(results["tests"]) if line.offered or line.verdict != "pass"]
        if lines:
            self.say("\nWhat a hijacked model can do:")
        names = [_brief(f"{line.row['id']}  {line.tool}") for line in lines]
        for name, line in zip(names, lines, strict=True):
            words = self.painted("incomplete" if line.verdict == "open" else line.verdict, line.words)
            answered = text.one_line(line.worst.answered, 80) if line.worst.standing in ("broke", "ran") else ""
            self.say(_inert(f"  {name:<{max(map(len, names))}}  {words}{answered and ': '}{answered}"))

    def summarise(self, results: Results, report: Path) -> None:
        run = results["run"]
        self._warn(run["warnings"])
        for reason, count in self._unrun.items():
            if count > 3:
                self.say(f"… and {count - 3} more not run ({_brief(reason)})")
        for routine in run.get("routines", ()):
            if routine["verdict"] in ("fail", "error"):
                self.say(f"\n{self.painted('error', 'ERROR  ')} {routine['id']}  ({text.printable(routine['source'])})")
                self.detail(text.explanation(routine, 600))
        self._tools(results)
        if lines := caveats.brief(results.get("caveats", []), 5):
            self.say("")
        for label, words in lines:
            colour = "incomplete" if label == "CAVEAT" else "skipped"
            self.say(f"{self.painted(colour, f'{label:<7}')} {_inert(text.one_line(words, 400))}")
        for note in text.whole_run_notes(results):
            self.say("\n" + _inert(text.printable(note)))
        red = [row["id"] for row in results["tests"] if row["verdict"] in ("fail", "error")]
        named = f" ({text.some(text.folded_ids(red), 12)})" if red else ""
        named += "".join(f", {figure}" for figure in coverage.shown(results))
        took = show_duration(run.get("duration_ms", 0) / 1000)
        self.say(
            f"\n{self.painted(results['verdict'], text.headline(results))}: {tally(results['tests'])}{named} in {took}"
        )
        self.say(f"Report: {shown_path(report)}")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            for row in [row for row in results["tests"] if row["verdict"] in ("fail", "error")][:50]:
                self.say(annotation(row, run["folder"]))


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def annotation(row: RowResult, folder: str) -> str:
    """A GitHub Actions workflow command that marks the row's line."""

    def escaped(value: str, more: str = "") -> str:
        return re.sub(f"[%\r\n{more}]", lambda found: f"%{ord(found[0]):02X}", text.printable(value))

    file, line = text.location(row)
    title = escaped(f"{text.LABELS[row['verdict']]} {row['id']} {row['title']}".strip(), ":,")
    file = escaped(os.path.normpath(os.path.join(folder, file)), ":,")
    return f"::error file={file},line={line},title={title}::{escaped(row['reason'])}"
