"""What a GraphQL request asks for."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple

from matrix.language.templates import Template
from matrix.language.values import to_json

_OPENING = re.compile(r"[\s,\ufeff]*(?:[#{]|(?:query|mutation|subscription|fragment)\b)")
"""Other text is not worth importing the parser for."""
_TOKEN_LIMIT: Final = 100_000
_KEYS: Final = {"query", "variables", "operationName", "extensions", "id", "documentId"}


class Root(NamedTuple):
    """A root field of an operation."""

    type: str
    name: str
    key: str
    """What its value stands under in the reply: its alias, or else its name."""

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
                roots.append(Root(chosen.operation.value, node.name.value, (node.alias or node.name).value))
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


def asked_by(request: Mapping[str, Any]) -> Asked | None:
    """None if it is not GraphQL. Templates may be left in the request."""
    if "graphql" in request:
        return Asked([_roots_in(request["graphql"], "operation")])
    if (body := request.get("json")) is None:
        return None
    parts = [_roots_in(one) for one in (body if isinstance(body, list) else [body])]
    return Asked(parts) if any(parts) else None


def has_other_keys(body: Any) -> bool:
    """Such a body may be for a REST route that stores a query."""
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
