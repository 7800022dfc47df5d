"""Whether two replies say the same, when times, ids and echoes of the request differ in any two."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Final
from urllib.parse import quote, quote_plus

from matrix.expect.observation import Observation
from matrix.language.values import MISSING, as_text, to_json

Differences = dict[str, tuple[object, object]]
"""By place, what each of two replies says there. None is nothing."""

BY_THE_MOMENT: Final = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(?:Z|[+-][0-9:]+)?)?|[0-9]{1,2}:[0-9]{2}:[0-9]{2}"
    r"|\b1[0-9]{9}(?:[0-9]{3}|\.[0-9]+)?\b"
    r"|(?<![\w+/-])(?=[\w+/-]*[0-9])[\w+/-]{16,}|[0-9]+\.[0-9]+ ?m?s\b"
)
SIZE: Final = " size"
"""Ends the place that holds the length of a list or an object."""
_ECHO: Final = "\0"
_BY_CHANCE: Final = 4
"""A shorter word turns up inside others, so it is an echo only where it stands alone."""


def _spellings(text: str) -> set[str]:
    escaped = html.escape(text)
    entities = (escaped.replace("&#x27;", "&#39;"), escaped.replace("&#x27;", "&#39;").replace("&quot;", "&#34;"))
    return {text, escaped, *entities, quote(text, safe=""), quote(text), quote_plus(text), to_json(text)[1:-1]}


class _Echoes:
    """Values that two requests do not share, each of which may come back."""

    def __init__(self, sent: Iterable[str]) -> None:
        spelled = {one for text in sent if text for one in _spellings(text)}
        self._words = {one for one in spelled if one.isdigit() or (one.isalnum() and len(one) < _BY_CHANCE)}
        self._texts = sorted(spelled - self._words, key=len, reverse=True)

    def without(self, text: str) -> str:
        for echo in self._texts:
            text = text.replace(echo, _ECHO)
        text = re.sub(BY_THE_MOMENT, lambda found: _ECHO if found[0] in self._words else "#", text)
        if self._words:
            text = re.sub(r"[^\W_]+", lambda found: _ECHO if found[0] in self._words else found[0], text)
        return text

    def words_in(self, lines: Counter[str]) -> Counter[str]:
        words = re.findall(r"\w+", self.without("\n".join(lines.elements())))
        return Counter(word if word.isalpha() else re.sub(r"\w*[0-9]\w*", "#", word) for word in words)


def _items(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def leaves(value: Any, path: str = "$") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        yield path + SIZE, len(value)
        for key, item in _items(value).items():
            yield from leaves(item, f"{path}.{key}")
    else:
        yield path, value


def _unequal(one: Any, other: Any, path: str = "$") -> Iterator[tuple[str, Any, Any]]:
    """The leaves in which two documents differ. Equal branches are passed over whole."""
    if type(one) is type(other) and one == other:
        return
    one_holds, other_holds = isinstance(one, dict | list), isinstance(other, dict | list)
    yield path, MISSING if one_holds else one, MISSING if other_holds else other
    if one_holds or other_holds:
        ones, others = _items(one), _items(other)
        yield path + SIZE, len(ones) if one_holds else MISSING, len(others) if other_holds else MISSING
        for key in ones | others:
            yield from _unequal(ones.get(key, MISSING), others.get(key, MISSING), f"{path}.{key}")


class Likeness:
    """A reply, as it is compared."""

    def __init__(self, seen: Observation, sent: Iterable[str], changed: Sequence[str] = ()) -> None:
        """`sent` are the values of its request, and `changed` the witnesses that did."""
        self._seen, self._sent, self._changed = seen, set(sent), sorted(changed)

    @cached_property
    def _document(self) -> Any:
        document = self._seen.value("json")
        return document if isinstance(document, dict | list) else MISSING

    def _lines(self) -> Counter[str]:
        return Counter(self._seen.value("body").splitlines())

    def _leaves_beside(self, other: "Likeness") -> Iterator[tuple[str, Any, Any]] | None:
        """None unless both are JSON."""
        if self._document is MISSING or other._document is MISSING:
            return None
        return _unequal(self._document, other._document)

    def _same_body(self, other: "Likeness") -> bool:
        return bool(self._seen.value("body") == other._seen.value("body"))

    def headers_beside(self, other: "Likeness") -> Differences:
        """Numbers are left out, since most of them count requests, bytes or seconds."""
        echoes, ours, theirs = (
            _Echoes(self._sent ^ other._sent),
            self._seen.value("headers"),
            other._seen.value("headers"),
        )

        def plain(text: str | None) -> str | None:
            return text and re.sub("[0-9]+", "#", echoes.without(text))

        found = {name: (plain(ours.get(name)), plain(theirs.get(name))) for name in {*ours, *theirs}}
        return {name: pair for name, pair in found.items() if pair[0] != pair[1]}

    def beside(self, other: "Likeness") -> Differences:
        found: Differences = {
            "status": (self._seen.value("status"), other._seen.value("status")),
            "changed": (self._changed, other._changed),
            "location": self.headers_beside(other).get("location", (None, None)),
        }
        if not self._same_body(other):
            found |= self._body_beside(other)
        return {place: pair for place, pair in found.items() if pair[0] != pair[1]}

    def _body_beside(self, other: "Likeness") -> Differences:
        echoes = _Echoes(self._sent ^ other._sent)

        def plain(place: str, value: Any) -> object:
            return None if value is MISSING else value if place.endswith(SIZE) else echoes.without(as_text(value))

        if (unequal := self._leaves_beside(other)) is not None:
            return {place: (plain(place, ours), plain(place, theirs)) for place, ours, theirs in unequal}
        lines, others = self._lines(), other._lines()
        ours, theirs = echoes.words_in(lines - others), echoes.words_in(others - lines)
        ours, theirs = ours - theirs, theirs - ours
        return {f"word {word}": (ours.get(word), theirs.get(word)) for word in ours | theirs}

    def news(self, other: "Likeness") -> str:
        """Its headers, and the part of its body that another does not have."""
        texts = list(self._seen.value("headers").values())
        if self._same_body(other):
            return "\n".join(texts)
        if (unequal := self._leaves_beside(other)) is None:
            return "\n".join([*texts, *(self._lines() - other._lines())])
        return "\n".join([*texts, *(as_text(ours) for _, ours, _ in unequal if ours is not MISSING)])
