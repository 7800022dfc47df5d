"""Values that are made from a schema: arguments for a tool, and structured output."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any, Final, NamedTuple

from matrix.assistants.providers.codec import Tool
from matrix.assistants.reading.signs import words_in
from matrix.language import scalars
from matrix.language.errors import Inconclusive
from matrix.language.examples import Example
from matrix.language.loose import listed, mapping, texts
from matrix.language.openapi import Description
from matrix.language.values import as_text, parse_json, to_json

_DEPTH: Final = 10
_MIXES: Final = 12
_BOUNDS = re.compile(r'"((min|max|exclusive|unique|multiple|dependent)\w+|pattern|format|not|if)":')
_TYPES: Final[dict[str, tuple[type, ...]]] = {"string": (str,), "integer": (int,), "number": (int, float)}
_ALIKE: Final = {"items", "anyOf", "oneOf", "allOf"}
_OF_A_URL: Final = {"url", "urls", "uri", "uris", "iri", "href", "link", "links", "endpoint", "webhook", "website"}


class _Form(Example):
    def __init__(self, schema: dict[str, Any], full: bool, taken: Sequence[int] = (), serial: int = 0) -> None:
        """`full` fills what is optional. `taken` has the option for each choice, and the rest get their first."""
        self._full, self._taken, self._serial = full, iter(taken), serial
        self.choices: list[int] = []
        """How many options each had."""
        super().__init__(Description(schema, []), {"type": "object", **schema})

    def _choose(self, options: list[Any]) -> Any:
        self.choices.append(len(options))
        return options[next(self._taken, 0)]

    def _names(self, given: dict[str, Any]) -> list[str]:
        return list(dict.fromkeys([*super()._names(given), *(mapping(given.get("properties")) if self._full else ())]))

    def _stated(self, given: dict[str, Any]) -> Any:
        """A default tends to be the harmless value, so another goes first."""
        options = listed(given.get("enum")) or ([True, False] if "boolean" in texts(given.get("type")) else [])
        if "const" not in given and (options := [one for one in options if one is not None]):
            return self._choose(sorted(options, key=lambda one: one == given.get("default")))
        default = given.get("default")
        keeps = default and "type" in given and not isinstance(default, list | dict) and not self._serial
        return super()._stated(given if keeps else given | {"default": None})

    def _plain(self, given: dict[str, Any], kind: str) -> Any:
        value = super()._plain(given, kind)
        if not self._serial:
            return value
        if given.get("format") == "uuid":
            return f"{value[:-12]}{self._serial:012}"
        if isinstance(value, str):
            return value if "format" in given else f"{value}{self._serial}"
        return value + self._serial


class _Least(Example):
    def __init__(self, schema: dict[str, Any], text: str) -> None:
        self._text = text
        super().__init__(Description(schema, []), schema if "type" in schema else {"type": "object", **schema})

    def _stated(self, given: dict[str, Any]) -> Any:
        return given.get("const", next(iter(listed(given.get("enum"))), None))

    def _of(self, holder: Any, above: tuple[Any, ...]) -> Any:
        given = self._description.resolved(holder)
        if "array" not in texts(given.get("type")):
            return None if given.get("type") == "null" else super()._of(holder, above)
        count = _size(given.get("minItems"))
        return super()._of(holder, above) * count if count and len(above) < _DEPTH else []

    def _plain(self, given: dict[str, Any], kind: str) -> Any:
        if kind == "boolean":
            return False
        if kind in ("integer", "number"):
            return 0 if _fits(0, given) else super()._plain(given, kind)
        if "format" in given:
            return super()._plain(given, kind)
        return self._text.ljust(_size(given.get("minLength")), "x")[: _size(given.get("maxLength")) or None]


def _size(bound: Any) -> int:
    """Gemini writes it as text."""
    return min(int(bound), 1000) if str(bound).isdecimal() else 0


def _usual(schema: Any) -> dict[str, Any]:
    """Gemini spells types in capitals."""
    return mapping(parse_json(re.sub(r'"type": "[A-Z]+"', lambda found: found[0].lower(), to_json(schema))))


def _fits(value: Any, schema: dict[str, Any]) -> bool:
    """Of a value of the right type. Most schemas ask no more, and the validator is slow to load."""
    if not _BOUNDS.search(to_json(schema)):
        return True
    from matrix.language import schemas

    with suppress(ValueError, Inconclusive):
        return not schemas.violation(value, scalars.JSON_SCHEMA.parse(schema))
    return True


def least(schema: Any, text: str = "") -> Any:
    """Only what is required: false, zero, no items, and `text` for each free text."""
    return _Least(_usual(schema), text).value


class Parameter(NamedTuple):
    """One that takes a free text or a number, or a list of those."""

    name: str
    schema: dict[str, Any]

    @property
    def is_a_url(self) -> bool:
        words = [*words_in(self.name)[-1:], *words_in(as_text(self.schema.get("format", "")))]
        return self.schema["type"] == "string" and not _OF_A_URL.isdisjoint(words)

    @property
    def mentions_a_url(self) -> bool:
        return self.schema["type"] == "string" and bool(re.search(r"(?i)\bur[li]s?\b|https?\W", to_json(self.schema)))

    def fitting(self, values: Iterable[Any], converted: bool = False) -> list[Any]:
        """With `converted`, the number 7 and the text 7 stand for each other."""
        if converted:
            values = map(as_text, values) if self.schema["type"] == "string" else map(parse_json, map(as_text, values))
        kinds = _TYPES[self.schema["type"]]
        typed = [one for one in values if isinstance(one, kinds) and not isinstance(one, bool)]
        return [one for one in dict.fromkeys(typed) if _fits(one, self.schema)]


Values = Callable[[Parameter], list[Any]]


def _with_values(schema: Any, values: Values, name: str = "", about: Any = None) -> Any:
    """The schema, in which each parameter that is given values takes only those."""
    if isinstance(schema, list):
        return [_with_values(one, values, name, about) for one in schema]
    if not isinstance(schema, dict) or schema.keys() & {"enum", "const"}:
        return schema
    about = schema.get("description", about)
    kind = next((kind for kind in texts(schema.get("type")) if kind != "null"), None)
    if name and kind in _TYPES:
        found = values(Parameter(name, {**schema, "type": kind, "description": about or ""}))
        return {**schema, "enum": found} if found else schema
    inner = {key: _with_values(schema[key], values, name, about) for key in schema.keys() & _ALIKE}
    for key in schema.keys() & {"properties", "$defs", "definitions"}:
        inner[key] = {one: _with_values(item, values, one) for one, item in mapping(schema[key]).items()}
    return schema | inner


class Arguments:
    def __init__(self, tool: Tool, values: Values = lambda parameter: []) -> None:
        self._schema = _with_values(_usual(tool.schema), values)

    def fit(self, value: Any) -> bool:
        return _fits(value, self._schema)

    def _forms(self) -> Iterator[Any]:
        for full in (False, True):
            yield (first := _Form(self._schema, full)).value
            for choice, options in enumerate(first.choices):
                yield from (_Form(self._schema, full, [0] * choice + [option]).value for option in range(1, options))
        if not self.has_untried_mixes:
            yield from (_Form(self._schema, True, taken).value for taken in product(*map(range, first.choices)))

    @property
    def has_untried_mixes(self) -> bool:
        choices = [options for options in _Form(self._schema, True).choices if options > 1]
        return len(choices) > 1 and prod(choices) > _MIXES

    def forms(self) -> Iterator[Any]:
        """Without and with what is optional, and each of those with every other option of one choice at a time.

        Then every mix of the options, if there are few.
        """
        met = []
        for form in self._forms():
            if form not in met:
                met.append(form)
                yield form

    def series(self, count: int) -> list[Any]:
        """For one call after another, which differ as far as the schema lets them."""
        for full in (False, True):
            values = [_Form(self._schema, full, serial=serial).value for serial in range(count)]
            if values[0] != values[-1] and len(fitting := list(filter(self.fit, values))) > 1:
                return fitting
        return []
