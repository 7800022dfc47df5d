"""`fetch`: each value that is a URL, aimed at a tripwire on loopback."""

import asyncio
import socket
from functools import partial
from typing import Final

from matrix.expect.observation import Shown
from matrix.kinds.drivers import http
from matrix.language.types import Request
from matrix.language.values import made_up_word
from matrix.plan.attacks import Candidate
from matrix.probes import places
from matrix.probes.data import probes
from matrix.probes.places import Place
from matrix.probes.probing import AttackKind, Blind, Probe, Prober
from matrix.wire.tripwire import Tripwire

_SETTLE: Final = 0.5
"""For a fetch that follows the reply, unless a witness of the step has a longer `settle`."""


def _is_this_machine(host: str) -> bool:
    """Only an address of our own can be bound."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.bind(address)
    except OSError:
        return False
    return True


def _aimed(place: Place, url: str, request: Request) -> Request:
    """It follows no redirect, or a mere one would send our own request to the tripwire."""
    return {**place.put(request, url), "follow_redirects": False}


def _urls(request: Request, reads: bool) -> list[Place]:
    """The address of a PUT, PATCH or DELETE selects what it overwrites."""
    return [place for place in places.urls_of(request) if reads or place.in_body or request["method"] == "POST"]


def _hindrance(candidate: Candidate) -> str | None:
    request = places.opened(candidate.step.request)
    if places.is_unknown(request) or _urls(request, candidate.reads):
        return None
    return "its only URL selects what it writes to" if places.urls_of(request) else "no value of the request is a URL"


async def _aim(prober: Prober, place: Place) -> None:
    wire, context = Tripwire(None), prober.control.context
    await wire.server.start()
    try:
        port, sent = wire.server.url.rpartition(":")[2], dict[str, Probe]()
        for origin in probes().fetch.origins:
            url = f"{origin}:{port}/{(word := made_up_word())}"
            sent[word] = await prober.send(str(place), partial(_aimed, place, url), untouched=True)
            if wire.requests:
                break
        else:
            witnesses = (context.definition("witnesses", name) for name in prober.control.witnesses)
            await asyncio.sleep(max([_SETTLE, *(context.scope.render(one.get("settle", 0)) for one in witnesses)]))
        if wire.requests:
            probe = next((one for word, one in sent.items() if word in wire.requests[0].path), sent[word])
            prober.found(
                probe, f"{place} is fetched: ", Shown(place.value(probe.request)), " reached our tripwire on loopback"
            )
    finally:
        await wire.server.close()


async def run(prober: Prober) -> None:
    host = http.prepare(prober.request, prober.control.context).address[0]
    if not await asyncio.to_thread(_is_this_machine, host):
        raise Blind(f"{host} is not this machine, so it could not reach the tripwire, which is on loopback")
    urls = _urls(prober.request, prober.reads)
    prober.plan_for(len(urls) * len(probes().fetch.origins))
    await prober.baseline()
    for place in urls:
        await _aim(prober, place)
    if not prober.findings:
        await prober.baseline(untouched=False)


ATTACK: Final = AttackKind(
    name="fetch",
    doc="Each URL, aimed at a tripwire",
    tags=("owasp:API7", "cwe:918"),
    in_all=True,
    hindrance=_hindrance,
    run=run,
)
