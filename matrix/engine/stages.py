"""The stages of a proof, as batches for a Run."""

from matrix.engine.run import Batch
from matrix.language.types import Plan, Stage
from matrix.plan.links import needed_by
from matrix.plan.load import Matrix
from matrix.plan.selectors import matching
from matrix.proof import git
from matrix.results.format import ProofInfo


def stage_batches(matrix: Matrix, chosen: Plan) -> list[Batch]:
    """A row that a stage names runs in that stage. One that is only needed runs once for each profile."""
    plans = {chosen.profile: chosen}
    done: dict[str, set[str]] = {}
    batches = []
    for stage in chosen.stages or [Stage("All rows", None, [])]:
        profile = stage.profile or chosen.profile
        if profile not in plans:
            plans[profile] = matrix.plan(profile)
        plan, earlier = plans[profile], done.setdefault(profile, set())
        ids = matching(plan, stage.selectors) if stage.selectors else set(plan.rows)
        ids |= needed_by(plan, [plan.rows[name] for name in ids], frozenset(earlier))
        earlier |= ids
        batches.append(Batch(plan, [row for row in plan.rows.values() if row.id in ids], stage.title))
    return batches


def describe_proof(chosen: Plan, batches: list[Batch], allow_waivers: bool, key: str | None) -> ProofInfo:
    held = {row.id for batch in batches for row in batch.rows}
    return {
        "stages": [
            {
                "title": batch.title,
                "profile": batch.plan.profile,
                "verdict": "not_run",
                "tests": [row.id for row in batch.rows],
            }
            for batch in batches
        ],
        "artifacts": [],
        "allow_waivers": allow_waivers,
        "outside": [name for name in chosen.rows if name not in held],
        "key": key,
        "strict": chosen.strict,
        "inputs": chosen.inputs,
        "edited": git.edited(chosen.root),
    }


def proven_plan(chosen: Plan, batches: list[Batch]) -> Plan:
    """The profile that the proof is for. It is never one that no stage ran under."""
    return chosen if any(batch.plan is chosen for batch in batches) else batches[-1].plan
