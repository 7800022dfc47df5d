"""`fetch`: each value that is a URL, aimed at a tripwire on loopback."""

import asyncio
import socket
from functools import partial
from typing import Final

from matrix.expect.observation import Shown
from matrix.kinds.drivers import http, places
from matrix.kinds.drivers.places import Place
from matrix.language.values import made_up_word
from matrix.plan.probes import probes
from matrix.probes import denials
from matrix.probes.attacks.probing import Blind, Probe, Prober, Request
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


async def _aim(prober: Prober, place: Place) -> None:
    wire, context = Tripwire(None), prober.control.context
    await wire.server.start()
    try:
        port, sent = wire.server.url.rpartition(":")[2], dict[str, Probe]()
        for origin in probes().fetch.origins:
            url = f"{origin}:{port}/{(word := made_up_word())}"
            sent[word] = await prober.send(str(place), partial(_aimed, place, url))
            if wire.requests:
                break
        else:
            witnesses = (context.definition("witnesses", name) for name in denials.watched_by(prober.control))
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
    urls = places.urls_of(prober.request)
    prober.plan_for(len(urls) * len(probes().fetch.origins))
    await prober.baseline()
    for place in urls:
        await _aim(prober, place)
