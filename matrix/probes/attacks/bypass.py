"""`bypass`: the request of each one in `denied`, by another method, path or header."""

import re
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial
from typing import Final

from matrix.expect import telling
from matrix.language.types import SIGNED_OUT, Request
from matrix.language.values import made_up_word
from matrix.plan.attacks import Candidate
from matrix.probes import denials, places
from matrix.probes.attacks.injection import filled
from matrix.probes.data import probes
from matrix.probes.probing import Alter, AttackKind, Blind, Probe, Prober


def _with_headers(headers: dict[str, str], request: Request) -> Request:
    return {**request, "headers": {**request.get("headers", {}), **headers}}


def _overridden(method: str, header: str | None, request: Request) -> Request:
    """Sent by another method, and asking for its own in a header or the query."""
    if header:
        return _with_headers({header: request["method"]}, {**request, "method": method})
    return {**request, "method": method, "query": {**request.get("query", {}), "_method": request["method"]}}


def _respelled(spelling: str, request: Request) -> Request:
    first, slash, rest = places.address_of(request)[1].lstrip("/").partition("/")
    encoded = re.sub("(?<!%)(?<!%.)[A-Za-z]", lambda letter: f"%{ord(letter[0]):02X}", first, count=1)
    blanks = {"FIRST": first, "REST": slash + rest, "ENCODED": encoded, "UPPER": first.upper(), "WORD": made_up_word(3)}
    path = filled(spelling, **blanks)
    return places.with_path(request, path[:-2] if path.endswith("//") else path)


def _elsewhere(request: Request) -> Request:
    return places.with_path(request, f"/{made_up_word()}")


def _rewritten(header: str, request: Request) -> Request:
    return _with_headers({header: places.address_of(request)[1]}, _elsewhere(request))


def _ways(method: str, reads: bool) -> Iterator[tuple[str, Alter]]:
    data = probes().bypass
    yield "with forwarding headers", partial(_with_headers, data.forwarding)
    others = ["OPTIONS"] if reads else [one for one in ("POST", "GET") if one != method]
    for other in others:
        for header in (*data.overrides, None):
            yield f"by {other} with {header or '_method'}", partial(_overridden, other, header)
    if method == "POST" or not reads:
        yield "by GET", lambda request: {**request, "method": "GET"}
    for spelling in (*data.paths, *(data.paths_of_reads if reads else ())):
        yield "by another spelling of the path", partial(_respelled, spelling)
    for header in data.rewrites if reads else ():
        yield f"with {header}", partial(_rewritten, header)


def _gets_it(prober: Prober, probe: Probe) -> str | None:
    """What a probe got that was the control's alone."""
    if probe.outcome.changed:
        return f"witness `{probe.outcome.changed[0]}` changed"
    own, seen, step = prober.control.outcome.seen, probe.outcome.seen, probe.control.step
    if seen.sent and seen.sent.graphql and probe.outcome.request and probe.outcome.request["access"] != "allowed":
        return None
    if probe.status >= 300 or (
        not prober.reads and probe.request["method"] == "GET"
    ):  # that may be a read of their own
        return None
    if telling.has_all_expected(seen, step.expect, probe.control.setting.kinds.actions[step.action].checks):
        return f"it was answered {probe.status} with what the step expects of its own"
    same = own.value("body").strip() and seen.value("body") == own.value("body")
    return f"it was answered {probe.status} with the very body of the step's own answer" if same else None


async def _anyone_gets_it(prober: Prober, probe: Probe, control: Probe, name: str) -> bool:
    """A site that answers every path with one page gives that to a made-up path too."""
    decoy = await prober.send(f"as {name}", _elsewhere, name)
    if probe.outcome.changed:
        return bool(decoy.outcome.changed)
    from_control, from_decoy = (len(probe.likeness.beside(other.likeness)) for other in (control, decoy))
    return bool(_gets_it(prober, decoy)) and from_decoy <= from_control


async def run(prober: Prober) -> None:
    control = await prober.baseline()
    names = [name for name in denials.names_in(prober.control) if name != SIGNED_OUT]
    if not names:
        raise Blind(f"`denied` has only `{SIGNED_OUT}`")
    ways = [(name, way, alter) for name in names for way, alter in _ways(prober.request["method"], prober.reads)]
    sends = (partial(prober.send, f"as {name} {way}", alter, name, untouched=True) for name, way, alter in ways)
    async with aclosing(prober.in_order(sends)) as replies:
        for name, way, _ in ways:
            probe = await anext(replies)
            if not (proof := _gets_it(prober, probe)):
                continue
            if prober.reads and await _anyone_gets_it(prober, probe, control, name):
                continue
            sent = probe.outcome.seen.sent
            assert sent
            prober.found(probe, f"{name} got round the refusal {way}, as {sent.method} {sent.target}: {proof}")
            return
    expect = prober.control.step.expect
    if not prober.reads and expect.keys().isdisjoint(("changed", "unchanged", "json", "body")):
        raise Blind("a write that got through would not show; expect a witness `changed`")
    if prober.reads:
        await prober.baseline()


def _hindrance(candidate: Candidate) -> str | None:
    return None if candidate.step.denied else "it tries to get round the refusals of `denied`, and this step has none"


ATTACK: Final = AttackKind(
    name="bypass",
    doc="Other methods, paths and headers, as each one in `denied`",
    tags=("owasp:API5", "cwe:288"),
    in_all=True,
    hindrance=_hindrance,
    run=run,
)
