"""What a GraphQL request asks for."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl

from matrix.language.loose import mapping
from matrix.language.templates import Template
from matrix.language.values import json_or_text, to_json

_OPENING = re.compile(r"[\s,\ufeff]*(?:[#{]|(?:query|mutation|subscription|fragment)\b)")
"""Other text is not worth importing the parser for."""
_TOKEN_LIMIT: Final = 100_000
_KEYS: Final = {"query", "variables", "operationName", "extensions", "id", "documentId"}
PERSISTED: Final = "persisted"
"""The type of an operation whose text only the server has."""


class Root(NamedTuple):
    """A root field of an operation."""

    type: str
    name: str
    key: str
    """What its value stands under in the reply: its alias, or else its name."""
    inner: tuple[str, ...] = ()
    """If it may only be a namespace, the keys of the fields in it that take arguments."""

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Asked(NamedTuple):
    parts: list[tuple[Root, ...]]
    """One for each request of a batch. That of a query which cannot be read is empty."""

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(str(root) for roots in self.parts for root in roots))

    @property
    def only_reads(self) -> bool:
        return all(roots and all(root.type == "query" for root in roots) for roots in self.parts)


@lru_cache(maxsize=1024)
def roots_of(text: str, operation: str | None = None) -> tuple[Root, ...]:
    """Those of the operation with that name, or else of all. A ValueError says why the text is not a request."""
    import graphql

    try:
        definitions = graphql.parse(text, no_location=True, max_tokens=_TOKEN_LIMIT).definitions
    except (graphql.GraphQLError, RecursionError) as error:
        raise ValueError(getattr(error, "message", "it nests too deeply")) from None
    operations = [one for one in definitions if isinstance(one, graphql.OperationDefinitionNode)]
    if not operations:
        raise ValueError("it has no operation")
    roots = []
    for chosen in [one for one in operations if one.name and one.name.value == operation] or operations:
        fragments = {one.name.value: one for one in definitions if isinstance(one, graphql.FragmentDefinitionNode)}
        pending = list(chosen.selection_set.selections)
        for node in pending:
            if isinstance(node, graphql.FieldNode):
                within = node.selection_set.selections if node.selection_set and not node.arguments else ()
                fields = [one for one in within if isinstance(one, graphql.FieldNode) and one.arguments]
                inner = tuple((one.alias or one.name).value for one in fields)
                roots.append(Root(chosen.operation.value, node.name.value, (node.alias or node.name).value, inner))
            elif isinstance(node, graphql.InlineFragmentNode):
                pending += node.selection_set.selections
            elif isinstance(node, graphql.FragmentSpreadNode) and node.name.value in fragments:
                pending += fragments.pop(node.name.value).selection_set.selections
    return tuple(dict.fromkeys([root for root in roots if root.name != "__typename"] or roots))


def _roots_in(body: Any, naming: str = "operationName") -> tuple[Root, ...]:
    query = body.get("query") if isinstance(body, dict) else None
    text = query.sample() if isinstance(query, Template) else query
    if not isinstance(text, str) or not _OPENING.match(text):
        return ()
    try:
        return roots_of(text, operation if isinstance(operation := body.get(naming), str) else None)
    except ValueError:
        return ()


def _persisted(body: Any, kind: str) -> tuple[Root, ...]:
    """An id alone, which any API may take, is not enough to tell."""
    body = mapping(body)
    name = mapping(mapping(json_or_text(body.get("extensions"))).get("persistedQuery")).get("sha256Hash")
    if "variables" in body or "operationName" in body or str(body.get("documentId")).startswith("sha256:"):
        name = name or (body.keys() <= _KEYS and (body.get("documentId") or body.get("id")))
    name = name and not body.get("query") and re.sub(r"[^\w:.-]", "_", str(body.get("operationName") or name))
    return (Root(kind, name, ""),) if name else ()


def asked_by(request: Mapping[str, Any], media_type: str = "") -> Asked | None:
    """None if it is not GraphQL. Templates may be left in the request. `media_type` is one that its target sets."""
    if "graphql" in request:
        return Asked([_roots_in(request["graphql"], "operation")])
    address = str(request.get("path", request.get("url", "")))
    parameters = {**dict(parse_qsl(address.partition("?")[2])), **mapping(request.get("query"))}
    headers = {str(name).lower(): value for name, value in mapping(request.get("headers")).items()}
    if "body" in request and re.match(r"(?i)application/graphql\s*(;|$)", str(headers.get("content-type", media_type))):
        return Asked([_roots_in({**parameters, "query": request["body"]})])
    body = request.get("json", request.get("form", json_or_text(request.get("body"))))
    by_get = body is None and str(request.get("method", "GET")).upper() == "GET" and "files" not in request
    sent = [parameters] if by_get else body if isinstance(body, list) else [body]
    parts = [_roots_in(one) or _persisted(one, "query" if by_get else PERSISTED) for one in sent]
    return Asked(parts) if any(parts) else None


def has_other_keys(request: Mapping[str, Any]) -> bool:
    """Such a body may be for a REST route that stores a query."""
    body = request.get("json", request.get("form", json_or_text(request.get("body"))))
    return any(isinstance(one, dict) and one.keys() - _KEYS for one in (body if isinstance(body, list) else [body]))


def is_mutation(text: Any) -> bool:
    return any(root.type == "mutation" for root in _roots_in({"query": text}))


def as_http(request: Mapping[str, Any]) -> Mapping[str, Any]:
    """The same request with its `graphql` as a JSON body, or for a GET in the query."""
    names = {"query": "query", "variables": "variables", "operation": "operationName"}
    body = {names[key]: value for key, value in request["graphql"].items()}
    rest = {key: value for key, value in request.items() if key != "graphql"}
    if str(request.get("method")).upper() != "GET":
        return {**rest, "json": body}
    parameters = {key: to_json(value) if key == "variables" else value for key, value in body.items()}
    return {**rest, "query": {**request.get("query", {}), **parameters}}
