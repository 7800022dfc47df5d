"""The values that requests sent, and the earlier replies that gave them."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from matrix.importers.credentials import Credentials, leaves, name_within
from matrix.importers.draft import identifier
from matrix.importers.har.recording import Exchange
from matrix.language.loose import is_unwieldy
from matrix.language.names import is_opaque, noun_of
from matrix.language.values import as_text, children, is_number, to_json
from matrix.secrets.names import CSRF

SUFFIX = re.compile(r"(?s)(.*?)(\.(?:json|html|xml|csv|pdf))?")
_ID_KEY = re.compile(r"(?:(.*)_)?(?:ids?|pk|uuid|guid|slug|number)")
_WRAPPERS: Final = ("data", "item", "result", "record", "content", "value", "node", "edge", "row", "object")
_LABELS: Final = ("name", "title", "slug", "label", "username", "email", "text")
_TAG = re.compile(r"(?i)<(?:input|meta)\s[^<>]{1,2000}>")
_ATTRIBUTE = re.compile(r"""\s([\w-]{1,30})=(["'])(.*?)\2""")
_IN_SCRIPT = re.compile(r"""(?i)(\b\w{0,20}[cx]srf[\w-]{0,20})(["']?\s{0,3}[:=]\s{0,3}["'])([\w.:+/=-]{8,500})["']""")


class Sent(NamedTuple):
    name: str
    """Its key, or for a part of the path the part before it."""
    value: Any
    in_path: bool = False
    in_json: bool = False
    unknown: bool = False
    """It is a header that looks made by a machine, and so may be a credential."""


class Given(Struct, eq=False):
    """A value in a reply."""

    exchange: Exchange
    name: str
    value: Any
    how: dict[str, Any]
    """The capture that finds it."""
    id_of: frozenset[str] = frozenset()
    """The kinds of thing that it may be the id of."""
    by_position: bool = False
    """It is found by its place in a list, which may hold something else next time."""


def _stem(word: str) -> str:
    return re.sub(r"(ies|es|s|e|y)$", "", identifier(word))


def looks_like_an_id(sent: Sent) -> bool:
    if (text := as_text(sent.value)) == "0":
        return False
    if not sent.in_path:
        return bool(_ID_KEY.fullmatch(identifier(sent.name))) and (text.isdecimal() or is_opaque(text, 8))
    return (text.isdecimal() and sent.name not in ("api", "page", "v")) or is_opaque(text, 12)


def path_values(path: str) -> list[Sent]:
    parts = [unquote(found[1]) for part in path.split("/") if (found := SUFFIX.fullmatch(part))]
    return [Sent(before, part, True) for before, part in zip(["", *parts], parts, strict=False)]


def fields_of(exchange: Exchange) -> list[Sent]:
    """Those of its body."""
    found = [*(exchange.body.form or ()), *leaves(exchange.body.json)]
    return [Sent(name, value) for name, value in found if isinstance(value, str) or is_number(value)]


def sent_by(exchange: Exchange) -> list[Sent]:
    return [*path_values(exchange.path), *(Sent(*pair) for pair in exchange.parameters), *fields_of(exchange)]


def _member(key: str) -> str:
    return f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else f"[{to_json(key)}]"


def _item(items: list[Any], index: int, wanted: Any) -> tuple[str, bool]:
    """A selector for an item of a list, by its name if it has one of its own; and whether it is by position."""
    for key in _LABELS if isinstance(items[index], dict) else ():
        label = items[index].get(key)
        if isinstance(label, str) and label.isprintable() and len(label) < 100 and label != wanted:
            namesakes = [one for one in items if isinstance(one, dict) and one.get(key) == label]
            if len(namesakes) == 1:
                return f"[?@.{key}=={to_json(label)}]", False
    return f"[{index}]", True


def _walk(value: Any, trail: tuple[tuple[Any, Any], ...] = ()) -> Iterator[tuple[tuple[tuple[Any, Any], ...], Any]]:
    """Each scalar, with the containers and keys that lead to it."""
    if isinstance(value, dict | list):
        for key, item in children(value):
            yield from _walk(item, (*trail, (value, key)))
    elif isinstance(value, str) or is_number(value):
        yield trail, value


def in_json(exchange: Exchange, wanted: set[str] | None = None) -> Iterator[Given]:
    if is_unwieldy(exchange.reply_json, size=5_000_000):
        return
    for trail, value in _walk(exchange.reply_json):
        keys = ["", "", *(key for _, key in trail if isinstance(key, str))]
        name = name_within(keys[-2], keys[-1])
        if wanted is not None and as_text(value) not in wanted and not CSRF.search(name):
            continue
        steps = [(_member(key), False) if isinstance(key, str) else _item(holder, key, value) for holder, key in trail]
        kinds: list[str] = []
        if found := _ID_KEY.fullmatch(identifier(name)):
            wrapped = not keys[-2] or _stem(keys[-2]) in map(_stem, _WRAPPERS)
            kinds = [found[1] or (noun_of(exchange.path) if wrapped else keys[-2])]
            name = name if found[1] else f"{kinds[0].removesuffix('s')}_{name}"
        how = {"json": "$" + "".join(step for step, _ in steps)}
        yield Given(exchange, name, value, how, frozenset(map(_stem, kinds)), any(fragile for _, fragile in steps))


def _in_headers(exchange: Exchange) -> Iterator[Given]:
    path, _, query = re.sub(r"^\w+://[^/]*|#.*", "", exchange.location).partition("?")
    for before, part, *_ in path_values(path):
        pattern = f"/{re.escape(before)}/([^/?#.]+)" if re.fullmatch(r"[A-Za-z_-]+", before) else "([^/?#]+)/?$"
        found = re.search(pattern, exchange.location)
        if found and found[1] == part and (part.isdecimal() or is_opaque(part, 6)):
            name, how = f"{before.removesuffix('s')}_id", {"header": "Location", "regex": pattern}
            yield Given(exchange, name, part, how, frozenset([_stem(before)]))
    for name, value in parse_qsl(query):
        if f"{name}={value}" in query:
            yield Given(exchange, name, value, {"header": "Location", "regex": f"[?&]{re.escape(name)}=([^&#]+)"})
    for name, value in exchange.reply_headers:
        if re.match(r"(?i)etag|x-|.*(token|authorization)", name) and not re.search(r"(?i)request|trace", name):
            yield Given(exchange, name, value, {"header": name})
            if value.lower().startswith("bearer "):
                yield Given(exchange, "token", value[7:], {"header": name, "regex": r" (\S+)"})
    for name, value in exchange.cookies_set:
        yield Given(exchange, name, value, {"header": "Set-Cookie", "regex": f"(?:^|, ){re.escape(name)}=([^;]+)"})


def _in_page(exchange: Exchange) -> Iterator[Given]:
    page, seen = exchange.reply if "html" in exchange.reply_type else "", set()
    for tag in _TAG.findall(page):
        attributes = {key.lower(): (mark, text) for key, mark, text in _ATTRIBUTE.findall(tag)}
        key = "value" if "value" in attributes else "content"
        (mark, name), (quote, value) = attributes.get("name", ("", "")), attributes.get(key, ("", ""))
        hidden = attributes.get("type", ("", ""))[1] == "hidden" or CSRF.search(name)
        if not (hidden and name and value) or name in seen:
            continue
        seen.add(name)
        named, valued = f"name={mark}{re.escape(name)}{mark}", f"{key}={quote}([^{quote}]+){quote}"
        for pattern in (f"{named}[^>]*{valued}", f"{valued}[^>]*{named}"):
            if (found := re.search(pattern, page)) and found[1] == value:
                yield Given(exchange, name, value, {"regex": pattern})
                break
    if found := _IN_SCRIPT.search(page):
        yield Given(exchange, found[1], found[3], {"regex": re.escape(found[1] + found[2]) + r"([\w.:+/=-]+)"})


class Provenance:
    """Is told of the exchanges in order, and says which reply so far gave a value."""

    def __init__(self, exchanges: list[Exchange], credentials: Credentials) -> None:
        self._credentials = credentials
        self._wanted = {as_text(sent.value) for one in exchanges for sent in sent_by(one)}
        self._wanted |= {
            part for one in exchanges for _, text in one.headers for part in (text, text.partition(" ")[2])
        }
        self._given: dict[str, list[Given]] = {}
        self._own: set[tuple[str, str]] = set()
        """What the client sent before any reply gave it: the kind of thing, if that matters, and the value."""
        self.csrf: list[Given] = []

    def _kind(self, sent: Sent, exchange: Exchange) -> str | None:
        """What a short value would be the id of. Empty for one too long to turn up by chance; None for any other."""
        text = as_text(sent.value)
        if is_opaque(text, 8) or (len(text) >= 8 and self._credentials.is_one(sent.name, sent.value)):
            return ""
        if sent.in_path:
            return _stem(sent.name) if sent.name else None
        found = _ID_KEY.fullmatch(identifier(sent.name))
        return _stem(found[1] or noun_of(exchange.path)) if found else None

    def source_of(self, sent: Sent, exchange: Exchange) -> Given | None:
        text, kind = as_text(sent.value), self._kind(sent, exchange)
        if kind is None or (kind, text) in self._own:
            return None
        found = self._given.get(text, [])
        if kind:
            made = [one for one in found if one.id_of and one.exchange.writes and len(text) > 2 and text.isdecimal()]
            found = [one for one in found if kind in one.id_of] or made
        return min(found, key=lambda one: one.by_position, default=None)

    def note(self, exchange: Exchange) -> None:
        sent = sent_by(exchange)
        for one in sent:
            if (kind := self._kind(one, exchange)) is not None and not self.source_of(one, exchange):
                self._own.add((kind, as_text(one.value)))
        echoed = {one.value for one in sent if isinstance(one.value, str) and not one.value.isdecimal()}
        for given in (*in_json(exchange, self._wanted), *_in_page(exchange), *_in_headers(exchange)):
            if any(self._credentials.is_known(part) for part in (given.name, *given.how.values())):
                continue
            if CSRF.search(given.name):
                self.csrf.append(given)
            if given.value not in echoed and as_text(given.value) in self._wanted:
                self._given.setdefault(as_text(given.value), []).append(given)

    def given_by(self, exchange: Exchange, value: str) -> Given | None:
        return next((one for one in self._given.get(value, ()) if one.exchange is exchange), None)

    def csrf_source(self, value: str) -> Given | None:
        return next((one for one in reversed(self.csrf) if one.value == value), None)
