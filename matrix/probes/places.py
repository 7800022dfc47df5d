"""The values of a request, each with a way to put another in its place."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final, Literal, cast
from urllib.parse import parse_qsl, quote, unquote

from msgspec import Struct

from matrix.language import values
from matrix.language.graphql import asked_by
from matrix.language.loose import mapping
from matrix.language.templates import Template
from matrix.language.types import Request
from matrix.language.values import as_text, parse_json
from matrix.wire.calls import method_of

Part = Literal["path", "query", "form", "json", "graphql"]
_WORDS: Final[dict[Part, str]] = {
    "query": "query parameter",
    "form": "form field",
    "json": "field",
    "graphql": "variable",
}
_ORIGIN = re.compile(r"(?i)https?://[^/?#]*|")


def _address(request: Request) -> str:
    return str(request.get("url", request.get("path", "")))


def address_of(request: Request) -> tuple[str, str]:
    """The origin, if the request has a whole `url`, and the path."""
    address = _address(request)
    origin = found[0] if (found := _ORIGIN.match(address)) else ""
    return origin, address[len(origin) :].partition("?")[0]


def _at(request: Request, address: str) -> Request:
    return {**request, "url": address} if "url" in request else {**request, "path": address}


def with_path(request: Request, path: str) -> Request:
    return _at(request, address_of(request)[0] + path + "".join(_address(request).partition("?")[1:]))


def fields_in(text: str) -> dict[str, object] | None:
    """Those of a query or a form. None if they could not be sent again with the same meaning."""
    try:
        pairs = parse_qsl(text, keep_blank_values=True, strict_parsing=True, errors="strict")
    except ValueError:
        return None
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in lists.items()}


def opened(request: Request) -> Request:
    """The same request, with what its address or its raw body holds as `query`, `json` or `form`."""
    plain: Request = {**request, "method": method_of(request)}
    address, _, text = _address(request).partition("?")
    if (query := fields_in(text)) and query.keys().isdisjoint(given := mapping(request.get("query"))):
        plain = {**_at(plain, address), "query": {**query, **given}}
    headers = mapping(request.get("headers"))
    media_type = next((str(value) for name, value in headers.items() if str(name).lower() == "content-type"), "")
    if isinstance(body := request.get("body"), str):
        if isinstance(document := parse_json(body), dict | list):
            plain["json"] = document
            del plain["body"]
        elif "urlencoded" in media_type and (form := fields_in(body)):
            plain["form"] = form
            del plain["body"]
    return plain


def is_unknown(request: Request) -> bool:
    """Before the run: whether a template gives a whole part of it."""
    return any(isinstance(request.get(part), Template) for part in ("query", "form", "json", "body"))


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

    @property
    def in_body(self) -> bool:
        return self.part not in ("path", "query")

    def __str__(self) -> str:
        if self.part == "path":
            return f"segment {self.keys[0]} of the path"
        return f"the {_WORDS[self.part]} `{'.'.join(str(key) for key in self.keys).removeprefix('variables.')}`"

    def value(self, request: Request) -> Any:
        if self.part == "path":
            return unquote(address_of(request)[1].split("/")[int(self.keys[0])])
        value: Any = request.get(self.part)
        for key in self.keys:
            value = value[key]
        return value

    def put(self, request: Request, value: Any) -> Request:
        if self.part == "path":
            segments = address_of(request)[1].split("/")
            segments[int(self.keys[0])] = quote(as_text(value), safe="")
            return with_path(request, "/".join(segments))
        return cast(Request, {**request, self.part: _put(request.get(self.part, {}), self.keys, value)})

    def beside(self, name: str) -> "Place":
        return Place(self.part, (*self.keys, name))


def nodes(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    return ((Place(place.part, (*place.keys, *keys)), item) for keys, item in values.nodes(value))


def _in_body(request: Request) -> Iterator[tuple[Place, Any]]:
    """The text of a GraphQL query is no value."""
    for part in ("form", "json", "graphql"):
        body = request.get(part)
        found = nodes(Place(part, ()), body) if body is not None else ()
        if body is not None and asked_by(request):
            yield from (node for node in found if node[0].keys[isinstance(body, list) :][:1] == ("variables",))
        else:
            yield from found


def segments_of(request: Request) -> list[Place]:
    return [Place("path", (number,)) for number in range(address_of(request)[1].count("/") + 1)]


def values_of(request: Request, outline: str | None = None) -> list[Place]:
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
    others = (*nodes(Place("query", ()), request.get("query")), *_in_body(request))
    return found + [
        one for one, value in others if isinstance(value, str | int | float | Template) and not isinstance(value, bool)
    ]


def differing(one: Request, other: Request) -> Iterator[Place]:
    """Where the second has another value. Within a list that both have, that is each item that both have."""
    parts: tuple[Part, ...] = ("query", "form", "json", "graphql")
    inner = (
        place
        for part in parts
        for place, value in nodes(Place(part, ()), other.get(part))
        if not isinstance(value, dict | list)
    )
    for place in (*segments_of(other), *inner):
        with suppress(LookupError, TypeError):
            if place.value(one) != place.value(other):
                yield place


def keyed(document: object) -> Iterator[tuple[str, Any]]:
    """Each value of a document at any depth, with the nearest key above it."""
    return ((Place("json", keys).name, item) for keys, item in values.nodes(document) if keys)


def objects_of(request: Request) -> list[Place]:
    """Where a field could be added: the body, and each object directly in it."""
    found = [(place, value) for place, value in _in_body(request) if isinstance(value, dict | Template)]
    whole = [place for place, value in found if isinstance(value, dict) or not place.keys]
    return [place for place in whole if len(place.keys) <= len(whole[0].keys) + 1]


def urls_of(request: Request) -> list[Place]:
    """A template that is left in the request may give one."""
    values = ((place, place.value(request)) for place in values_of(request))
    return [place for place, value in values if re.match(r"(?i)https?://|\$\{\{", str(value))]
