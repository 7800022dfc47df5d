"""`guessing`: on a sign-in, an unknown name, and then wrong passwords."""

from typing import Any, Final

from matrix.engine.outcome import Outcome
from matrix.expect.likeness import Likeness, differences, of_headers
from matrix.expect.observation import Finding, Shown, Wording, held, unobserved
from matrix.kinds.context import Context
from matrix.kinds.drivers import places
from matrix.language.errors import Inconclusive
from matrix.language.values import as_text, made_up_word
from matrix.probes.attacks.probing import Blind, Probe, Prober, Request

_OF_THE_BYTES: Final = frozenset(("content-length", "transfer-encoding", "content-encoding", "etag", "vary"))
"""A longer name that the body repeats can change these."""


async def _any_answer(outcome: Outcome, context: Context) -> list[Finding]:
    """Here a 429 is just what is hoped for."""
    return [unobserved(outcome.seen.error) if outcome.seen.error else held()]


def _told_apart(pairs: list[tuple[Probe, Probe]]) -> Wording | None:
    """How the answers to an unknown name and to a wrong password differ, in both pairs."""
    if any(probe.status == 429 for pair in pairs for probe in pair):
        return None
    unknown, known = pairs[1]
    if _steady([(one.likeness, other.likeness) for one, other in pairs]):
        bodies = [Shown(probe.outcome.seen.value("body")) for probe in (unknown, known)]
        return f"{unknown.status} ", bodies[0], f", and a wrong password {known.status} ", bodies[1]
    heads = [
        (of_headers(one.outcome.seen, one.sent), of_headers(other.outcome.seen, other.sent)) for one, other in pairs
    ]
    if names := _steady(heads) - differences(heads[0][1], heads[1][1]) - _OF_THE_BYTES:
        return (f"with another `{min(names)}` header than a wrong password",)
    return None


def _steady(pairs: list[tuple[Likeness, Likeness]]) -> set[str]:
    """Where each pair differs, and the first of one pair does not from the first of the other."""
    return set.intersection(*(differences(*pair) for pair in pairs)) - differences(pairs[0][0], pairs[1][0])


async def run(prober: Prober) -> None:
    attack, values = prober.attack, places.values_of(prober.request)
    fields = [next(one for one in values if one.name == key) for key in (attack.name_field, attack.password_field)]
    name, password = (field.value(prober.request) for field in fields)

    async def send(label: str, *sent: Any) -> Probe:
        """The account stays the control's. Only the row's reads are run again, for a new form and its token."""

        def alter(request: Request) -> Request:
            return fields[1].put(fields[0].put(request, sent[0]), sent[1])

        async with prober.afresh(only_reads=True) as control:
            return await prober.send_in(control, label, alter, read=_any_answer)

    async def wrong() -> Probe:
        guess = "0" * len(as_text(password)) if as_text(password).isdecimal() else f"{made_up_word(5).title()}7!"
        probe = await send("a wrong password", name, guess)
        if await probe.works():
            raise Inconclusive("a wrong password got all that the step expects; expect what only a sign-in gets")
        return probe

    if not await (probe := await send("unaltered", name, password)).works():
        raise Blind(f"the right password did not work a second time (it answered {probe.status})")
    pairs = []
    for _ in range(2):
        stranger = made_up_word(5) + "".join(as_text(name).partition("@")[1:])
        pairs.append((await send("an unknown name", stranger, f"{made_up_word(5).title()}7!"), await wrong()))
    if how := _told_apart(pairs):
        prober.found(
            pairs[1][0], f"{fields[0]} tells who has an account: an unknown name was answered ", *how, ", twice"
        )
    for _ in range(attack.tries - len(pairs)):
        await wrong()
    if await (probe := await send("the right password", name, password)).works():
        prober.found(probe, f"the right password still worked straight after {attack.tries} wrong ones in {fields[1]}")
