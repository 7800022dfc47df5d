"""Values that are made from a schema: arguments for a tool, and structured output."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

from matrix.assistants.providers.codec import Tool
from matrix.language import scalars
from matrix.language.errors import Inconclusive
from matrix.language.examples import Example
from matrix.language.loose import listed, mapping, texts
from matrix.language.openapi import Description
from matrix.language.values import parse_json, to_json

_DEPTH: Final = 10


class _Form(Example):
    def __init__(self, schema: dict[str, Any], full: bool, varied: tuple[int, int] = (0, 0), serial: int = 0) -> None:
        """`full` fills what is optional. `varied` is the number of a choice, and the option to take there."""
        self._full, self._varied, self._serial = full, varied, serial
        self.choices: list[int] = []
        """How many options each had."""
        super().__init__(Description(schema, []), {"type": "object", **schema})

    def _choose(self, options: list[Any]) -> Any:
        choice, option = self._varied
        self.choices.append(len(options))
        return options[option if choice == len(self.choices) - 1 else 0]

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
    from matrix.language import schemas

    with suppress(ValueError, Inconclusive):
        return not (schema and schemas.violation(value, scalars.JSON_SCHEMA.parse(schema)))
    return True


def least(schema: Any, text: str = "") -> Any:
    """Only what is required: false, zero, no items, and `text` for each free text."""
    return _Least(_usual(schema), text).value


class Arguments:
    def __init__(self, tool: Tool) -> None:
        self._schema = _usual(tool.schema)

    def fit(self, value: Any) -> bool:
        return _fits(value, self._schema)

    def _forms(self) -> Iterator[Any]:
        for full in (False, True):
            yield (first := _Form(self._schema, full)).value
            for choice, options in enumerate(first.choices):
                yield from (_Form(self._schema, full, (choice, option)).value for option in range(1, options))

    def forms(self) -> Iterator[Any]:
        """Without and with what is optional, and each of those with every other option of one choice at a time."""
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
