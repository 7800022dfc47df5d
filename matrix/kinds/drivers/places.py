"""The values of a request, each with a way to put another in its place."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, Literal
from urllib.parse import parse_qsl, quote, unquote

from msgspec import Struct

from matrix.language.graphql import asked_by
from matrix.language.templates import Template
from matrix.language.values import parse_json
from matrix.wire.calls import method_of

Part = Literal["path", "query", "form", "json", "graphql"]
_WORDS: Final[dict[Part, str]] = {
    "query": "query parameter",
    "form": "form field",
    "json": "field",
    "graphql": "variable",
}
_ORIGIN = re.compile(r"(?i)https?://[^/?#]*|")


def _address_key(request: Mapping[str, Any]) -> str:
    return "url" if "url" in request else "path"


def address_of(request: Mapping[str, Any]) -> tuple[str, str]:
    """The origin, if the request has a whole `url`, and the path."""
    address = str(request.get(_address_key(request), ""))
    origin = found[0] if (found := _ORIGIN.match(address)) else ""
    return origin, address[len(origin) :].partition("?")[0]


def with_path(request: Mapping[str, Any], path: str) -> dict[str, Any]:
    return {**request, _address_key(request): address_of(request)[0] + path}


def opened(request: Mapping[str, Any]) -> dict[str, Any]:
    """The same request, with what its address or its raw body holds as `query`, `json` or `form`."""
    plain = with_path({**request, "method": method_of(request)}, address_of(request)[1])
    query: dict[str, Any] = {}
    for name, value in parse_qsl(str(request.get(_address_key(request), "")).partition("?")[2], True):
        query[name] = (
            [*query[name], value]
            if isinstance(query.get(name), list)
            else [query[name], value]
            if name in query
            else value
        )
    if query:
        plain["query"] = {**query, **request.get("query", {})}
    headers = request.get("headers", {})
    media_type = next((str(value) for name, value in headers.items() if str(name).lower() == "content-type"), "")
    if isinstance(body := request.get("body"), str):
        if isinstance(document := parse_json(body), dict | list):
            plain["json"] = document
        elif "urlencoded" in media_type:
            plain["form"] = dict(parse_qsl(body, True))
    return {key: value for key, value in plain.items() if key != "body" or plain.keys().isdisjoint(("json", "form"))}


def _put(holder: Any, keys: tuple[str | int, ...], value: Any) -> Any:
    if not keys:
        return value
    copy = list(holder) if isinstance(holder, list) else dict(holder)
    inner = holder[keys[0]] if keys[1:] else None
    copy[keys[0]] = _put(inner, keys[1:], value)  # type: ignore[index]
    return copy


class Place(Struct, frozen=True):
    """Where a value is, in an `opened` request."""

    part: Part
    keys: tuple[str | int, ...]
    """Within the part. For the path, the number of a segment."""

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.keys) if isinstance(key, str)), "")

    def __str__(self) -> str:
        if self.part == "path":
            return f"segment {self.keys[0]} of the path"
        return f"the {_WORDS[self.part]} `{'.'.join(str(key) for key in self.keys).removeprefix('variables.')}`"

    def value(self, request: Mapping[str, Any]) -> Any:
        if self.part == "path":
            return unquote(address_of(request)[1].split("/")[int(self.keys[0])])
        value = request[self.part]
        for key in self.keys:
            value = value[key]
        return value

    def put(self, request: Mapping[str, Any], value: Any) -> dict[str, Any]:
        if self.part == "path":
            segments = address_of(request)[1].split("/")
            segments[int(self.keys[0])] = quote(value, safe="")
            return with_path(request, "/".join(segments))
        return {**request, self.part: _put(request[self.part], self.keys, value)}

    def beside(self, name: str) -> "Place":
        return Place(self.part, (*self.keys, name))


def _nodes(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    yield place, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _nodes(Place(place.part, (*place.keys, key)), item)


def _in_body(request: Mapping[str, Any]) -> Iterator[tuple[Place, Any]]:
    """The text of a GraphQL query is no value."""
    for part in ("form", "json", "graphql"):
        body = request.get(part)
        nodes = _nodes(Place(part, ()), body) if body is not None else ()
        if body is not None and asked_by(request):
            yield from (node for node in nodes if node[0].keys[isinstance(body, list) :][:1] == ("variables",))
        else:
            yield from nodes


def values_of(request: Mapping[str, Any], outline: str | None = None) -> list[Place]:
    """Of the path, these are values: what was captured, what has a digit or a dot, and the last of several parts."""
    segments = address_of(request)[1].split("/")
    outlined = address_of({"path": outline})[1].split("/") if outline else []
    found = [
        Place("path", (number,))
        for number, segment in enumerate(segments)
        if (len(outlined) == len(segments) and "{" in outlined[number])
        or (re.search(r"[0-9.{]", segment) and not re.fullmatch(r"v[0-9.]+", segment))
        or (segment and 2 <= number == len(segments) - 1)
    ]
    nodes = (*_nodes(Place("query", ()), request.get("query")), *_in_body(request))
    return found + [
        one for one, value in nodes if isinstance(value, str | int | float | Template) and not isinstance(value, bool)
    ]


def objects_of(request: Mapping[str, Any]) -> list[Place]:
    """Where a field could be added: the body, and each object directly in it."""
    nodes = [(place, value) for place, value in _in_body(request) if isinstance(value, dict | Template)]
    whole = [place for place, value in nodes if isinstance(value, dict) or not place.keys]
    return [place for place in whole if len(place.keys) <= len(whole[0].keys) + 1]


def urls_of(request: Mapping[str, Any]) -> list[Place]:
    """A template that is left in the request may give one."""
    values = ((place, place.value(request)) for place in values_of(request))
    return [place for place, value in values if re.match(r"(?i)https?://|\$\{\{", str(value))]
