"""The operations that a target's OpenAPI description lists."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers.readings import fetch_text
from matrix.language import files
from matrix.language.errors import Inconclusive, UsageError
from matrix.language.loose import mapping
from matrix.language.names import is_like
from matrix.language.openapi import Description, Operation
from matrix.language.reader import read_yaml
from matrix.language.values import MISSING, parse_json
from matrix.results.access import Operations, origin_key
from matrix.results.format import Api
from matrix.wire.origins import split_url


class DescribedApi(Struct, frozen=True):
    description: Description
    operations: list[Operation]
    stored: Api
    base: str
    """What goes between the target's URL and an operation's path."""
    finder: Operations


def _operations(description: Description) -> list[Operation]:
    if not isinstance(description.document.get("paths"), dict):
        raise Inconclusive("it has no `paths`, so it is not an OpenAPI description")
    for path, item in description.document["paths"].items():
        if "$ref" in mapping(item) and not description.resolved(item):
            raise Inconclusive(f"{path} refers to {item['$ref']}, which is not in the file; bundle it into one")
    if not (operations := list(description.operations())):
        raise Inconclusive("it lists no operation")
    return operations


def _bases(document: Mapping[str, Any]) -> Iterator[str]:
    yield str(document.get("basePath") or "")
    for server in document.get("servers") or ():
        url = str(server.get("url", "")) if isinstance(server, dict) else ""
        for name, variable in (server.get("variables") or {}).items() if url else ():
            url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
        yield urlsplit(url).path


async def describe(name: str, context: Context) -> DescribedApi:
    target = context.definition("targets", name)
    try:
        where = context.scope.render(target["openapi"])
        if re.match(r"(?i)https?://", where):
            text, _ = await fetch_text({"http": {"target": name, "url": where}}, context, Observation())
        else:
            text = files.read_text(context.resources.plan.root / where, where)
        document = read_yaml(text, where, []) if (parsed := parse_json(text)) is MISSING else parsed
        description = Description(mapping(document), [])
        described, (origin, path, _) = _operations(description), split_url(context.scope.render(target["url"]))
        declared = [base.rstrip("/") for base in _bases(document)]
    except (Inconclusive, UsageError, AttributeError, TypeError, ValueError) as problem:
        raise Inconclusive(f"the `openapi` of the target {name} cannot be read: {problem}") from None
    own = path.partition("?")[0].rstrip("/")
    patterns = [" ".join((method.upper(), route)) for method, route in map(str.split, target.get("public", ()))]
    operations = [operation.route for operation in described]
    stored: Api = {
        "target": name,
        "origin": origin_key(origin.scheme, origin.host, origin.port, context.scope.roots["ports"]),
        "bases": sorted({own, *filter(None, declared), *(own + base for base in declared)}),
        "operations": operations,
        "public": [one for one in operations if any(is_like(one, pattern) for pattern in patterns)],
    }
    of_graphql = (one for one in target.get("public", ()) if re.match("query|mutation|persisted", one))
    stored["public"] += [" ".join(one.split()) for one in of_graphql]
    base = next(filter(None, declared), "")
    return DescribedApi(description, described, stored, "" if own.endswith(base) else base, Operations(stored))
