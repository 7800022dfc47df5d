"""Reading a value from a request or a command, as witnesses and secrets do."""

from collections.abc import Mapping
from typing import Any

from matrix.expect.graphql import first_error
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers import http, shell
from matrix.language.errors import Inconclusive
from matrix.language.queries import Selection, query
from matrix.language.values import MISSING


async def fetch_text(spec: Mapping[str, Any], context: Context, seen: Observation) -> tuple[str, bytes]:
    """The body of `http` or the output of `shell`, as text and as it came. No 2xx, or no exit 0, is Inconclusive."""
    if "http" in spec:
        reply = await http.fetch(http.prepare(spec["http"], context), context, seen)
        if not reply.ok:
            raise Inconclusive(f"{seen.summary} answered {reply.status}")
        if error := first_error(seen):
            raise Inconclusive(f"{seen.summary} answered with a GraphQL error: {error}")
        return reply.text, bytes(reply.body)
    if code := await shell.run(spec["shell"], context, seen):
        complaint = seen.value("stderr").strip()
        raise Inconclusive(f"its command exited with {code}" + (f": {complaint}" if complaint else ""))
    return seen.value("stdout"), bytes(seen.named["stdout"].raw.data)


def selected(document: Any, path: str, may_be_empty: bool = False) -> Any:
    if document is MISSING:
        raise Inconclusive(f"it is not JSON, so `select` ({path}) cannot be applied")
    value = query(path).value(document)
    if not may_be_empty and (value is MISSING or (isinstance(value, Selection) and not value)):
        raise Inconclusive(f"`select` ({path}) finds nothing")
    return list(value) if isinstance(value, Selection) else value
