"""`guessing`: on a sign-in, an unknown name, and then wrong passwords."""

from collections.abc import Callable
from typing import Any, Final

from msgspec import Struct

from matrix.engine.outcome import Outcome
from matrix.expect.likeness import Differences, Likeness
from matrix.expect.observation import Finding, Shown, Wording, held, unobserved
from matrix.kinds.context import Context
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field, Obj
from matrix.language.types import Request
from matrix.language.values import as_text, made_up_word
from matrix.plan.attacks import Candidate
from matrix.probes import places
from matrix.probes.fixtures import Fixture, NotMade
from matrix.probes.probing import AWAY, AttackKind, Blind, Probe, Prober, reached

_OF_THE_BYTES: Final = frozenset(("content-length", "transfer-encoding", "content-encoding", "etag", "vary"))
"""A longer name that the body repeats can change these."""


class _Options(Struct):
    name: str
    password: str
    tries: int = 20


async def _any_answer(outcome: Outcome, context: Context) -> list[Finding]:
    """Here a 429 is just what is hoped for."""
    if outcome.request and outcome.request["status"] in AWAY:
        return await reached(outcome, context)
    return [unobserved(outcome.seen.error) if outcome.seen.error else held()]


def _told_apart(pairs: list[tuple[Probe, Probe]]) -> Wording | None:
    """How the answers to an unknown name and to a wrong password differ, in both pairs."""
    if any(probe.status == 429 for pair in pairs for probe in pair):
        return None
    unknown, known = pairs[1]
    if _steady(pairs, Likeness.beside):
        bodies = [Shown(probe.outcome.seen.value("body")) for probe in (unknown, known)]
        return f"{unknown.status} ", bodies[0], f", and a wrong password {known.status} ", bodies[1]
    noise = pairs[0][1].likeness.headers_beside(known.likeness)
    if names := _steady(pairs, Likeness.headers_beside) - noise.keys() - _OF_THE_BYTES:
        return (f"with another `{min(names)}` header than a wrong password",)
    return None


def _steady(pairs: list[tuple[Probe, Probe]], compare: Callable[[Likeness, Likeness], Differences]) -> set[str]:
    """Where each pair differs, and the first of one pair does not from the first of the other."""
    always = set.intersection(*(set(compare(one.likeness, other.likeness)) for one, other in pairs))
    return always - compare(pairs[0][0].likeness, pairs[1][0].likeness).keys()


def _hindrance(candidate: Candidate) -> str | None:
    request, options = places.opened(candidate.step.request), candidate.attack.options
    names = {place.name for place in places.values_of(request)}
    lacking = [options[key] for key in ("name", "password") if options.get(key) and options[key] not in names]
    return f"the request has no field `{lacking[0]}`" if lacking and not places.is_unknown(request) else None


async def run(prober: Prober) -> None:
    attack, values = prober.options(_Options), places.values_of(prober.request)
    fields = [next(one for one in values if one.name == key) for key in (attack.name, attack.password)]
    name, password = (field.value(prober.request) for field in fields)

    async def send(label: str, *sent: Any) -> Probe:
        """The account stays the control's. Only the row's reads are run again, for a new form and its token."""

        def alter(request: Request) -> Request:
            return fields[1].put(fields[0].put(request, sent[0]), sent[1])

        fixture = Fixture(prober.control, prober.steps)
        try:
            await fixture.read_again()
            return await prober.send_in(await fixture.control(), label, alter, read=_any_answer)
        except NotMade as problem:
            raise Inconclusive(str(problem)) from None
        finally:
            await fixture.clean_up()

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


ATTACK: Final = AttackKind(
    name="guessing",
    doc="Wrong passwords on a sign-in",
    tags=("owasp:API2", "cwe:307"),
    options=Obj(
        "guessing",
        {
            "name": Field(s.FIXED, "The field that holds the user's name", required=True),
            "password": Field(s.FIXED, "The field that holds the password", required=True),
            "tries": Field(s.whole(2, 1000), "How many wrong passwords must stop the right one; by default 20"),
        },
    ),
    hindrance=_hindrance,
    locks_an_account=True,
    run=run,
    waits=lambda control: False,
)
