"""Secrets that have to be asked for: `shell` and `http`."""

import asyncio
from collections.abc import Mapping
from typing import Any, Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context, until
from matrix.kinds.descriptors import Moment, Source
from matrix.kinds.drivers.readings import fetch_text, selected
from matrix.language.errors import Inconclusive
from matrix.language.fields import REQUEST, SELECT, SHELL
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text, parse_json

_SECONDS: Final = 120


async def _fetch(spec: Mapping[str, Any], context: Context) -> str:
    deadline = asyncio.get_running_loop().time() + _SECONDS
    text, _ = await until(deadline, f"it took more than {_SECONDS}s", fetch_text(spec, context, Observation()))
    if "select" not in spec:
        return text
    found = selected(parse_json(text), spec["select"])
    found = found[0] if isinstance(found, list) and len(found) == 1 else found
    if found is MISSING or found is None or isinstance(found, dict | list | bool):
        raise Inconclusive(f"`select` ({spec['select']}) must find one text")
    return as_text(found)


COMMAND: Final = Source(value=Field(SHELL, "A command's output"), keys=SELECT, fetch=_fetch, moment=Moment.BY_COMMAND)
HTTP: Final = Source(
    value=Field(REQUEST, "A sign-in, sent once the services are ready"),
    keys=SELECT,
    fetch=_fetch,
    moment=Moment.SERVICES_READY,
)
