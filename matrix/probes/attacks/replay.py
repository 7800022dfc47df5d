"""`replay`: the same request again, and several copies of it at once."""

from collections import Counter
from typing import Any, Final

from matrix.expect.likeness import SIZE, leaves
from matrix.language.values import as_text, is_number, parse_json
from matrix.probes.data import probes
from matrix.probes.probing import AttackKind, Blind, Probe, Prober

_A_TIME_FROM: Final = 10**9
"""A larger number is taken for a clock, which moves by any amount."""


def growth(before: Any, after: Any) -> dict[str, float]:
    """By how much each list and each number of a witness moved."""
    if isinstance(before, bytes) and isinstance(after, bytes):
        before, after = (text.splitlines() for text in (before, after))
    old = dict(leaves(before))
    moved = {}
    for path, value in leaves(after):
        new, was = parse_json(as_text(value)), parse_json(as_text(old.get(path)))
        if is_number(new) and is_number(was) and new != was and abs(new) < _A_TIME_FROM:
            moved[path] = abs(new - was)
    sizes = {path: amount for path, amount in moved.items() if path.endswith(SIZE)}
    return sizes or moved  # in a list that grew, a place need not hold the same item


def _moved_more(once: Probe, race: Probe, witness: str) -> str | None:
    single, many = (sum(growth(*probe.outcome.readings[witness]).values()) for probe in (once, race))
    return (
        f"witness `{witness}` moved by {many:g}, and by {single:g} for one" if single and many >= 2 * single else None
    )


async def run(prober: Prober) -> None:
    witnesses, copies = prober.control.step.changed, probes().replay.copies
    async with prober.afresh() as control:
        first = await prober.send_in(control, "unaltered")
        if not await first.works():
            raise Blind(f"the unaltered request did not work after the earlier steps were run afresh ({first.status})")
        again = await prober.send_in(control, "the same request again")
    if changed := [name for name in witnesses if name in again.outcome.changed]:
        return prober.found(again, f"the same request took effect again: witness `{changed[0]}` changed a second time")
    if not witnesses and await again.works():
        return prober.found(again, f"the same request was accepted twice: it answered {again.status} again")
    async with prober.afresh() as control:
        race = await prober.send_in(control, f"{copies} copies at once", lambda request: {**request, "race": copies})
    statuses = Counter(race.outcome.seen.value("statuses"))
    accepted = statuses[first.status] if again.status != first.status else 0
    proofs = [_moved_more(first, race, name) for name in witnesses]
    if accepted > 1 and not (witnesses and all(growth(*first.outcome.readings[name]) for name in witnesses)):
        proofs.append(f"{accepted} of them were accepted")
    if proof := next(filter(None, proofs), None):
        prober.found(race, f"{copies} copies sent at once took effect more than once: {proof}")
    elif not statuses[first.status]:
        raise Blind("none of the copies that were sent at once was accepted")


ATTACK: Final = AttackKind(
    name="replay", doc="The same request again", tags=("owasp:API6", "cwe:294"), run=run, waits=lambda control: True
)
