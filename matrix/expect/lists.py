"""What a reply says of its lists: that there is more, or that they ended. A long one that says neither may go on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

from matrix.language.loose import mapping
from matrix.language.queries import query
from matrix.language.values import nodes

LONG: Final = 10
"""A list of so many items may be the first page of a longer one."""
_LINK = re.compile(r"""(?i)<([^>]*)>(?:"[^"]*"|[^<"])*?;\s*rel\s*=\s*(?:["'][^"']*?\bnext\b|next\b)""")
_HEADERS: Final = ("next-page", "x-next-page", "x-next-cursor", "x-ms-continuation")
_FLAG = re.compile(r"has(more|next)(page|pages|items|results)?|more(results|items|available)|istruncated")
_POINTER = re.compile(r"(odata)?next(page)?(cursor|token|link|url|uri|marker|offset|key|batch)?|continuation(token)?")
_HOLDER = re.compile(r"meta(data)?|responsemetadata|links|pag(e|es|ing|ination|einfo|inatorinfo)|cursors?|info")
"""Where, besides its top, a page speaks of itself."""
_PAGES = re.compile(r"x?(wp|pagination)?(totalpages?(count)?|lastpage)|x(pagination)?pagecount")
_PAGES_BESIDE_A_NUMBER = re.compile(r"(nb|num|numberof)?pages|pages?count")
"""Alone, it may be about a book."""
NUMBER = re.compile(r"x?(pagination)?(current)?page(number|num|no|index)?|number")
_TOTAL = re.compile(
    r"x?(wp|pagination|hydra|records)?total((item|result|record|row|element|hit)s?|entries|size)?(count)?"
    r"|odatacount|nbhits|numfound|contentrange"
)
_COUNT = re.compile(r"x?((item|result|record|row)s?)?count")
"""It may count the whole list, or only this page."""
_DIGITS = re.compile(r"[0-9]{1,18}")


class Sign(NamedTuple):
    """Something in a reply that is about its next page."""

    name: str
    value: Any


def bare(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.lower())


def whole_number(value: Any) -> int | None:
    return int(value) if isinstance(value, str | int) and _DIGITS.fullmatch(str(value)) else None


def outer(value: Any, where: str = "$") -> dict[str, list[Any]]:
    """The lists that are in no other list, by their path."""
    if isinstance(value, list):
        return {where: value}
    inner = (outer(item, f"{where}.{key}") for key, item in mapping(value).items())
    return {path: items for lists in inner for path, items in lists.items()}


def _speaking(value: dict[str, Any], wrappers: bool) -> Iterator[Mapping[str, Any]]:
    """An object and those in it that speak of the page; with `wrappers`, also those that hold a list."""
    yield value
    for key, item in value.items():
        if isinstance(item, dict) and (_HOLDER.fullmatch(bare(key)) or (wrappers and outer(item))):
            yield from _speaking(item, wrappers)


def _signs_of(holder: Mapping[str, Any], listed: bool) -> Iterator[Sign]:
    """`listed` says that the reply has a list, without which `next` is no sign."""
    for key, item in holder.items():
        name = bare(key)
        if key in _HEADERS:
            yield Sign(key, item)
        elif _FLAG.fullmatch(name):
            yield Sign(key, bool(item) and item != "false")
        elif _POINTER.fullmatch(name) and (listed or name != "next"):
            yield Sign(key, item.get("href", item.get("link", item)) if isinstance(item, dict) else item)
        elif isinstance(item, list) and name in ("link", "links"):
            links = (one for one in map(mapping, item) if one.get("rel", one.get("relation")) == "next")
            yield from (Sign("next", link.get("href", link.get("url"))) for link in links)


def signs(headers: Mapping[str, str], document: Any, text: str) -> list[Sign]:
    """An item's own `next` is no sign, but a connection within an item has its own pages."""
    found = [Sign("Link", link) for link in _LINK.findall(headers.get("link", ""))]
    found += [Sign(name, headers[name]) for name in _HEADERS if name in headers]
    if isinstance(document, dict):
        listed = bool(outer(document))
        found += [sign for holder in _speaking(document, True) for sign in _signs_of(holder, listed)]
    for name in ("hasNextPage", "has_next_page"):
        if name in text:
            found += [Sign(name, True) for value in query(f"$..{name}").all(document) if value is True]
    return found


def _numbers(holder: Mapping[str, Any]) -> dict[str, int]:
    found = {}
    for key, item in holder.items():
        if key == "content-range":
            item = "" if str(item).startswith("bytes") else str(item).partition("/")[2]
        if (number := whole_number(item.get("value") if isinstance(item, dict) else item)) is not None:
            found[key] = number
    return found


def own_number(headers: Mapping[str, str], document: Any) -> int | None:
    """The number that a page gives itself."""
    numbers = (pair for holder in (headers, *_speaking(mapping(document), True)) for pair in _numbers(holder).items())
    return next((number for key, number in numbers if NUMBER.fullmatch(bare(key))), None)


def _page_counts(holder: Mapping[str, Any], read: int) -> Iterator[Sign]:
    """The fields that count pages, and whether by each there are more. Their numbers may start at 0 or at 1."""
    numbers = _numbers(holder)
    own = [number for key, number in numbers.items() if NUMBER.fullmatch(bare(key))]
    if own and isinstance(holder.get("last"), bool):
        yield Sign("last", not holder["last"])
        return
    for key, total in numbers.items():
        if _PAGES.fullmatch(bare(key)) or (own and _PAGES_BESIDE_A_NUMBER.fullmatch(bare(key))):
            yield Sign(key, total > max([read, *own[:1]]))


def counts_more_pages(headers: Mapping[str, str], document: Any, read: int) -> str | None:
    """The field that says that there are more pages than were read."""
    holders = (headers, *_speaking(mapping(document), True)) if outer(document) else ()
    return next((sign.name for holder in holders for sign in _page_counts(holder, read) if sign.value), None)


class Unended(NamedTuple):
    """A long list that was not shown to be whole."""

    where: str
    items: int
    counted_by: str | None = None
    """The field or header by which it has more."""


def _says(holders: Sequence[Mapping[str, Any]], items: int) -> tuple[bool, str | None]:
    """Whether they say that a list of so many items has ended, and the one that counts more."""
    numbers = [(key, bare(key), number) for holder in holders for key, number in _numbers(holder).items()]
    above = (key for key, name, n in numbers if n > items and (_TOTAL.fullmatch(name) or _COUNT.fullmatch(name)))
    told = [sign for holder in holders for sign in (*_signs_of(holder, True), *_page_counts(holder, 1))]
    counted = any(number == items and _TOTAL.fullmatch(name) for _, name, number in numbers)
    return counted or any(sign.value in (None, "", False) for sign in told), next(above, None)


def _unended(value: Any, where: str, holders: list[Mapping[str, Any]], read: set[int] | None) -> Iterator[Unended]:
    """`read` has the identities of the lists that count, or is None for all. A list's end covers those in it."""
    if isinstance(value, dict):
        inner = [(key, item) for key, item in value.items() if isinstance(item, dict | list)]
        holders = [*holders, *_speaking(value, False)] if inner else holders
        for key, item in inner:
            yield from _unended(item, f"{where}.{key}", holders, read)
    elif isinstance(value, list):
        ended, above = _says(holders, len(value))
        if len(value) >= LONG and (read is None or id(value) in read) and (above or not ended):
            yield Unended(where, len(value), above)
        elif not ended:
            for item in value:
                yield from _unended(item, f"{where}[*]", [], read)


def _read_by(path: str, document: Any) -> Iterator[list[Any]]:
    """The lists in which one more item could change what a path finds."""
    asked = query(path)
    passed = [found for stem in asked.stems() if (found := stem.all(document))]
    selected = asked.all(document)
    if ".." in path:
        selected = next(stem for stem in (asked, *asked.stems()) if stem.singular).all(document)
    if asked.singular:
        passed = [] if selected else passed[:1]
    yield from (value for values in passed for value in values if isinstance(value, list))
    yield from (item for value in selected for _, item in nodes(value) if isinstance(item, list))


def unended(headers: Mapping[str, str], document: Any, paths: Sequence[str] | None) -> list[Unended]:
    """Of the lists that some paths read, or with None of all."""
    told = {name: value for name, value in headers.items() if name in _HEADERS or _numbers({name: value})}
    everything = list(_unended(document, "$", [told], None))
    if paths is None or not everything:
        return everything
    return list(_unended(document, "$", [told], {id(one) for path in paths for one in _read_by(path, document)}))
