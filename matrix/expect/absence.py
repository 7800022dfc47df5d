"""Checks that something is not there: which they are, what they need to have seen, and what they make of pages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final

from matrix.expect.matchers import Matcher, holds_for_want_of_items, mismatch
from matrix.language.expectations import NEGATIVE
from matrix.language.queries import query
from matrix.language.values import MISSING
from matrix.results.format import Instrument

_LITERAL: Final = r"""(?<=[=<>,])\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9][0-9.]*|true|false)"""


def of_text(matcher: Matcher) -> bool:
    return not matcher.keys().isdisjoint(("not_contains", "not_matches"))


def of_json(path: str, matcher: Matcher) -> bool:
    """Whether one more item, on a further page, could break a matcher."""
    if matcher.keys() & (NEGATIVE - {"ignore_case"}) or "each" in matcher or matcher.get("exists") is False:
        return True
    if "count" in matcher and not matcher["count"].keys() <= {"ge", "gt"}:
        return True
    wanted = [matcher[name] for name in ("is", "equals") if name in matcher]
    return any(isinstance(value, list) or not query(path).singular for value in wanted)


def merged(pages: Sequence[Any]) -> Any:
    """One document for several pages: lists are joined, and of any other value the first page's counts."""
    if len(pages) == 1:
        return pages[0]
    if all(isinstance(page, list) for page in pages):
        return [item for page in pages for item in page]
    if all(isinstance(page, dict) for page in pages):
        keys = dict.fromkeys(key for page in pages for key in page)
        return {key: merged([page[key] for page in pages if page.get(key) is not None] or [None]) for key in keys}
    return pages[0]


def _name(path: str) -> str:
    """A filter that found Alice's items can find Bob's, so what it compares with is left out."""
    return re.sub(_LITERAL, "…", path)


def selecting(document: Any, paths: Sequence[str]) -> Iterator[Instrument]:
    """The paths that found items."""
    for path in paths:
        if isinstance(value := query(path).value(document), list) and value:
            yield {"kind": "path", "name": _name(path)}


def _blindness(document: Any, path: str, matcher: Matcher) -> str | None:
    asked = query(path)
    value = asked.value(document)
    if holds_for_want_of_items(document, path, value, matcher):
        return "the list is empty"
    if value is not MISSING and (asked.singular or value != []):
        return None
    if mismatch("", value, matcher):
        return None
    if field := asked.unknown_field(document):
        return f"no item has `{field}`"
    return None if asked.stems()[0].all(document) else "its parent is not there either"


def relied_on(document: Any, matchers: Sequence[tuple[str, Matcher]]) -> Iterator[Instrument]:
    """The paths that would have held as well if they were mistyped."""
    for path, matcher in matchers:
        if why := _blindness(document, path, matcher):
            advice = "check its spelling, add a step in which it finds something, or say why not in `no_control`"
            yield {"kind": "path", "name": _name(path), "text": f"`{path}` found nothing, but {why}; {advice}"}
