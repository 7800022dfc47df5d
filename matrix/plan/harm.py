"""Probes that write go only to data that may be lost."""

from msgspec.structs import replace

from matrix.language.loose import mapping
from matrix.language.types import Plan, Row, Step
from matrix.plan.actions import ACTIONS
from matrix.plan.attacks import Attacks, locks_an_account, only_reads


def _what_writes(step: Step, row: Row, attacks: Attacks) -> str | None:
    if ACTIONS[step.action].relays:
        return "the requests of a `suite`" if step.value else None
    if step.hijacks:
        return "the calls of a hijacked model"
    if step.value is None or not any(not attacks.hindrance(attack, step, row) for attack in step.attacks):
        return None
    return "the probes of a write" if locks_an_account(step) or not only_reads(step, row) else None


def _may_lose(step: Step, row: Row, plan: Plan) -> bool:
    if not ACTIONS[step.action].talks:
        request = row.partly_known(step.value)
        return plan.may_lose(row.known(request.get("target")), request.get("url"))
    assistant = mapping(plan.definitions["assistants"].get(row.known(step.assistant)))
    request = assistant if "target" in assistant else mapping(assistant.get("send"))
    target = row.known(request.get("target"))
    return plan.may_lose(target, request.get("url") if target else None)


def held_back(row: Row, plan: Plan, attacks: Attacks) -> str | None:
    """Why none of a row's steps is sent, if there is a reason."""
    for one in [replace(row, vars=variables) for variables in row.samples] or [row]:
        for step in row.steps:
            if (what := _what_writes(step, one, attacks)) and not _may_lose(step, one, plan):
                advice = "run it under a profile that has `disposable: true`"
                if plan.read_only:
                    advice += " and is not `read_only`"
                return f"{what} ({step.place}) go only to data that may be lost; {advice}"
    return None
