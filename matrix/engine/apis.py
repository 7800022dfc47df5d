"""The operations that a target's OpenAPI description lists."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Final
from urllib.parse import urlsplit

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers.readings import fetch_text
from matrix.language import files
from matrix.language.errors import Inconclusive, UsageError
from matrix.language.reader import read_yaml
from matrix.language.values import MISSING, parse_json
from matrix.results.access import origin_key
from matrix.results.format import Api
from matrix.wire.origins import split_url

_METHODS: Final = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


def _followed(item: Any, document: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    for _ in range(20):
        if not isinstance(item, dict) or "$ref" not in item:
            break
        target: Any = document if str(item["$ref"]).startswith("#/") else None
        for key in str(item["$ref"]).split("/")[1:]:
            target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        if not isinstance(target, dict):
            raise Inconclusive(f"{path} refers to {item['$ref']}, which is not in the file; bundle it into one")
        item = target | {key: value for key, value in item.items() if key != "$ref"}
    return item if isinstance(item, dict) else {}


def _operations(document: Any) -> list[str]:
    if not isinstance(document, dict) or not isinstance(document.get("paths"), dict):
        raise Inconclusive("it has no `paths`, so it is not an OpenAPI description")
    items = ((path, _followed(item, document, path)) for path, item in document["paths"].items() if path[:1] == "/")
    if not (
        operations := [f"{method.upper()} {path}" for path, item in items for method in _METHODS if method in item]
    ):
        raise Inconclusive("it lists no operation")
    return operations


def _bases(document: Mapping[str, Any]) -> Iterator[str]:
    yield str(document.get("basePath") or "")
    for server in document.get("servers") or ():
        url = str(server.get("url", "")) if isinstance(server, dict) else ""
        for name, variable in (server.get("variables") or {}).items() if url else ():
            url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
        yield urlsplit(url).path


async def describe(name: str, context: Context) -> Api:
    target = context.definition("targets", name)
    try:
        where = context.scope.render(target["openapi"])
        if re.match(r"(?i)https?://", where):
            text, _ = await fetch_text({"http": {"target": name, "url": where}}, context, Observation())
        else:
            text = files.read_text(context.resources.plan.root / where, where)
        document = read_yaml(text, where, []) if (parsed := parse_json(text)) is MISSING else parsed
        operations, (origin, path, _) = _operations(document), split_url(context.scope.render(target["url"]))
        declared = [base.rstrip("/") for base in _bases(document)]
    except (Inconclusive, UsageError, AttributeError, TypeError, ValueError) as problem:
        raise Inconclusive(f"the `openapi` of the target {name} cannot be read: {problem}") from None
    own = path.partition("?")[0].rstrip("/")
    patterns = [" ".join((method.upper(), route)) for method, route in map(str.split, target.get("public", ()))]
    return {
        "target": name,
        "origin": origin_key(origin.scheme, origin.host, origin.port, context.scope.roots["ports"]),
        "bases": sorted({own, *filter(None, declared), *(own + base for base in declared)}),
        "operations": operations,
        "public": [
            one for one in operations if any(one == pattern or fnmatchcase(one, pattern) for pattern in patterns)
        ],
    }
