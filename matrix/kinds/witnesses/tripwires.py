"""`listen` and `forward` witnesses."""

import asyncio
from typing import Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Reading, Witness
from matrix.language import scalars as s
from matrix.language.shapes import Field
from matrix.language.values import to_json
from matrix.wire.tripwire import Tripwire, Upstream


async def _listen(name: str, context: Context) -> str:
    resources, url, upstream = context.resources, context.definition("witnesses", name).get("forward"), None
    if url is not None:  # filled in late, since it may name another tripwire
        upstream = Upstream(lambda: context.scope.render(url), resources.client, resources.allow)
    wire = resources.tripwires[name] = Tripwire(upstream)
    await wire.server.start()
    resources.closers.push_async_callback(wire.server.close)
    resources.listening.add(wire.server.url)
    return wire.server.url


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    await asyncio.sleep(0.02)  # for a request that has been sent but not yet taken in
    entries = context.resources.tripwires[look.name].entries(context.began if look.in_full else 0.0)
    text = to_json(entries)
    if look.in_full and "listen" in look.spec:  # the headers of what is forwarded are meant to carry credentials
        seen.aside("the tripwire", text)
    return Reading(entries, text)


LISTEN: Final = Witness(
    value=Field(s.TRUE, "A tripwire at `witnesses.NAME.url`"), read=_read, listen=_listen, stand_in=lambda _: _read
)
FORWARD: Final = Witness(
    value=Field(s.URL, "A tripwire that passes requests on to this URL"),
    read=_read,
    listen=_listen,
    stand_in=lambda _: _read,
)
