"""The audit's runs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from matrix.audit.stand_ins import TRIALS, detached, hurried, made_up, obstacles, swapped_kinds
from matrix.engine.run import Batch, Run, describe_run, new_run_id
from matrix.engine.session import Shared
from matrix.language.types import Plan, Row
from matrix.plan.links import talks
from matrix.plan.load import Matrix
from matrix.plan.selectors import matching, select
from matrix.stored.results import RowResult


@dataclass
class Mutant:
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
    def __init__(self, matrix: Matrix, plan: Plan, rows: list[Row], env: dict[str, str], jobs: int | None) -> None:
        self._matrix, self._env, self._jobs = matrix, env, jobs
        self.plan, self.rows = plan, rows
        self.not_audited = obstacles(plan, rows)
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

    def _run(self, plan: Plan, rows: list[Row], shared: Shared | None = None) -> dict[str, RowResult]:
        batches, shared = [Batch(plan, rows)], shared or Shared(new_run_id(), self._env)
        run = Run(shared, batches, jobs=self._jobs)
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

    def try_stand_ins(self) -> None:
        # A needed row that cannot be tried is taken to have passed, so that it does not hide a weak one behind it.
        rows = [
            replace(hurried(row), needs=tuple(name for name in row.needs if name not in self.not_audited))
            for row in self.rows
            if row.id not in self.not_audited
        ]
        talkers, plan = {row.id for row in rows if talks(row)}, detached(self.plan)
        env = {name: made_up() for kind, name in plan.uses.union(*(row.uses for row in rows)) if kind == "env"}
        for name, trial in TRIALS.items():
            speaks = trial.stand_in.reply is not None
            if talkers if speaks else rows:
                for row in self._run(plan, rows, Shared(new_run_id(), env, swapped_kinds(trial.stand_in))).values():
                    if row["verdict"] == "pass" and (row["id"] in talkers or not speaks):
                        self.weak.setdefault(row["id"], []).append(name)
        self.weak = {row.id: self.weak[row.id] for row in rows if row.id in self.weak}


def _outcome(row: RowResult | None) -> str:
    return "it is gone" if row is None else row["verdict"] + (f" ({row['reason']})" if row["reason"] else "")
