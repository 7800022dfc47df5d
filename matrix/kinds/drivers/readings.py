"""Reading a value from a request or a command, as witnesses and secrets do."""

from collections.abc import Mapping
from typing import Any

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers import http, shell
from matrix.language.errors import Inconclusive
from matrix.language.queries import Selection, query
from matrix.language.values import MISSING, parse_json


async def fetch_text(spec: Mapping[str, Any], context: Context, seen: Observation) -> tuple[str, bytes]:
    """The body of `http` or the output of `shell`, as text and as it came. No 2xx, or no exit 0, is Inconclusive."""
    if "http" in spec:
        # It has none of the row's cookies: a witness must not see less because the row has signed in as someone else.
        jar = context.jar if context.actor else None
        reply = await http.fetch(http.prepare(spec["http"], context), context, seen, jar)
        if not reply.ok:
            raise Inconclusive(f"{seen.summary} answered {reply.status}")
        return reply.text, bytes(reply.body)
    if code := await shell.run(spec["shell"], context, seen):
        complaint = seen.value("stderr").strip()
        raise Inconclusive(f"its command exited with {code}" + (f": {complaint}" if complaint else ""))
    return seen.value("stdout"), bytes(seen.named["stdout"].raw.data)


def selected(text: str, path: str, may_be_empty: bool = False) -> Any:
    if (document := parse_json(text)) is MISSING:
        raise Inconclusive(f"it is not JSON, so `select` ({path}) cannot be applied")
    value = query(path).value(document)
    if not may_be_empty and (value is MISSING or (isinstance(value, Selection) and not value)):
        raise Inconclusive(f"`select` ({path}) finds nothing")
    return list(value) if isinstance(value, Selection) else value
