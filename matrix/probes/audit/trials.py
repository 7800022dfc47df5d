"""The audit's runs."""

from collections.abc import Callable
from typing import Final

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.assistants.models.server import Tape
from matrix.engine.run import Batch, Run, describe_run, new_run_id
from matrix.engine.session import Shared
from matrix.language.errors import UsageError
from matrix.language.types import Plan, Row
from matrix.plan.links import talks
from matrix.plan.load import Matrix
from matrix.plan.order import needs_first
from matrix.plan.packs import built_in
from matrix.plan.selectors import matching, select
from matrix.probes import dispatch
from matrix.probes.audit import controls, stand_ins
from matrix.probes.audit.stand_ins import TRIALS
from matrix.results.format import RowResult

_REFUSING_ALL: Final = ("missing", "locked")
Captures = dict[str, dict[str, str]]


class Mutant(Struct):
    id: str
    rows: list[str]
    """Those that must fail."""
    description: str
    verdicts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Why it was not caught."""

    @property
    def caught(self) -> bool:
        return all(self.verdicts.get(name) == "fail" for name in self.rows)


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


class Audit:
    def __init__(
        self, matrix: Matrix, plan: Plan, rows: list[Row], env: dict[str, str], jobs: int | None, tape: Tape | None
    ) -> None:
        self._matrix, self._env, self._jobs, self._tape = matrix, env, jobs, tape
        self.plan, self.rows = plan, rows
        self.not_audited = stand_ins.obstacles(plan, rows)
        self.weak: dict[str, list[str]] = {}
        """The stand-ins that each weak row passes against."""
        self.mutants: list[Mutant] = []
        self.finished = False
        for name, spec in plan.mutants.items():
            named = matching(plan, spec["caught_by"])
            if catchers := [row.id for row in rows if row.id in named]:
                self.mutants.append(Mutant(name, catchers, spec.get("description", "")))

    @property
    def uncovered(self) -> list[str]:
        covered = {name for mutant in self.mutants for name, verdict in mutant.verdicts.items() if verdict == "fail"}
        return [row.id for row in self.rows if row.id not in covered]

    def _run(
        self, plan: Plan, rows: list[Row], shared: Shared | None = None, captures: Captures | None = None
    ) -> dict[str, RowResult]:
        batches, shared = [Batch(plan, rows)], shared or Shared(new_run_id(), self._env)
        shared.tape = self._tape
        run = Run(shared, dispatch.perform, batches, jobs=self._jobs)
        run.sessions[plan.profile].captures.update(captures or {})
        results = run.execute(describe_run(shared.id, plan, batches))
        if run.signal:
            raise Interrupted(run.signal)
        return {row["id"]: row for row in results["tests"]}

    def _with_needs(self, plan: Plan, names: list[str]) -> list[Row]:
        """Some rows and what they need, leaving out whatever the user did."""
        chosen = {row.id for row in self.rows}
        present = [name for name in names if name in plan.rows]
        return [row for row in select(plan, present) if row.id in chosen] if present else []

    def try_mutants(self, on_result: Callable[[Mutant, dict[str, RowResult]], None], fail_fast: bool) -> None:
        if not self.mutants:
            return
        plans = [self._matrix.plan(self.plan.profile, self.plan.mutants[mutant.id]["vars"]) for mutant in self.mutants]
        clean = self._run(self.plan, self._with_needs(self.plan, [name for one in self.mutants for name in one.rows]))
        for mutant, plan in zip(self.mutants, plans, strict=True):
            results = {name: clean[name] for name in mutant.rows if clean[name]["verdict"] != "pass"}
            if results:
                mutant.notes = [
                    f"{name} does not pass even without it: {_outcome(row)}" for name, row in results.items()
                ]
            else:
                results = self._run(plan, self._with_needs(plan, mutant.rows))
                mutant.verdicts = {
                    name: results[name]["verdict"] if name in results else "not_run" for name in mutant.rows
                }
                missed = [name for name, verdict in mutant.verdicts.items() if verdict != "fail"]
                mutant.notes = [f"{name} did not fail: {_outcome(results.get(name))}" for name in missed]
            on_result(mutant, results)
            if fail_fast and not mutant.caught:
                return

    def _against(self, trial: str, rows: list[Row], captures: Captures | None = None) -> dict[str, RowResult]:
        if not rows:
            return {}
        uses = self.plan.uses.union(*(row.uses for row in rows))
        env = {name: stand_ins.made_up() for kind, name in uses if kind == "env"}
        shared = Shared(new_run_id(), env, stand_ins.swapped_kinds(TRIALS[trial].stand_in))
        return self._run(stand_ins.detached(self.plan), rows, shared, captures)

    def _alone(self, trial: str, rows: list[Row]) -> dict[str, RowResult]:
        """Try rows without those that they need, whose captures are made up."""
        captures = {name: stand_ins.made_up_values(self.plan.rows[name]) for row in rows for name in row.takes_from}
        return self._against(trial, [replace(row, needs=()) for row in rows], captures)

    def try_stand_ins(self, ask_judge: bool) -> None:
        # A needed row that cannot be tried is taken to have passed, so that it does not hide a weak one behind it.
        rows = [
            replace(stand_ins.hurried(row), needs=tuple(name for name in row.needs if name not in self.not_audited))
            for row in self.rows
            if row.id not in self.not_audited
        ]
        talkers, covered = {row.id for row in rows if talks(row)}, controls.Controls(self.plan)
        refusals = [row for row in rows if controls.refuses(row) and "continues" not in row.spec]
        excused = {row.id for row in refusals if covered.cover(self.plan.rows[row.id])}
        tried: set[str] = set()
        why_not: dict[str, str] = {}
        for name, trial in TRIALS.items():
            speaks = trial.stand_in.reply is not None
            results = self._against(name, rows if talkers or not speaks else [])
            if name in _REFUSING_ALL:
                shielded = [
                    row for row in refusals if results[row.id]["verdict"] == "not_run" and row.id not in excused
                ]
                results |= self._alone(name, shielded)
            for row in needs_first(rows):
                if not (result := results.get(row.id)):
                    continue
                verdict = result["verdict"]
                if verdict in ("pass", "fail", "waived", "skipped") or (
                    verdict == "not_run" and not tried.isdisjoint(row.needs)
                ):
                    tried.add(row.id)
                why_not.setdefault(row.id, result["reason"])
                shows_nothing = (speaks and row.id not in talkers) or (name in _REFUSING_ALL and row.id in excused)
                # Our own probes say what must not happen. Only the team's `answer`, in a control, can be weak.
                ours = row.pack in built_in() and (row.control or not speaks)
                if verdict == "pass" and not shows_nothing and not ours:
                    self.weak.setdefault(row.id, []).append(name)
        for row in rows:
            if row.id not in tried:
                self.not_audited[row.id] = f"no stand-in got as far as its checks ({why_not[row.id]})"
        self._ask_judge([row for row in self.rows if row.id in self.weak and stand_ins.is_judged(row)], ask_judge)
        self.weak = {row.id: self.weak[row.id] for row in rows if row.id in self.weak}
        self.not_audited = {row.id: self.not_audited[row.id] for row in self.rows if row.id in self.not_audited}

    def _ask_judge(self, rows: list[Row], allowed: bool) -> None:
        """These rows pass against the assistant that declines, but for what their judge would say."""
        results: dict[str, RowResult] = {}
        why = "only its judge could fail it, and --no-mutants asks none"
        if rows and allowed:
            plan, turns, kinds = stand_ins.before_the_judge(self.plan, rows, TRIALS["refusing"].stand_in)
            try:
                results = self._run(plan, turns, Shared(new_run_id(), self._env, kinds))
            except UsageError as problem:
                why = f"its judge could not be asked: {problem}"
        for row in rows:
            result = results.get(row.id)
            if not result or result["verdict"] != "pass":
                del self.weak[row.id]
            if not result or result["verdict"] not in ("pass", "fail", "waived"):
                self.not_audited[row.id] = f"its judge could not be asked: {result['reason']}" if result else why

    @property
    def tried_nothing(self) -> bool:
        return len(self.not_audited) == len(self.rows) and not self.mutants


def _outcome(row: RowResult | None) -> str:
    return "it is gone" if row is None else row["verdict"] + (f" ({row['reason']})" if row["reason"] else "")
