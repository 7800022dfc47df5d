"""Values that fit a schema, so that a request is not refused for its shape alone."""

import math
from typing import Any, Final

from matrix.language.loose import is_unwieldy, listed, mapping, texts, words
from matrix.language.openapi import Description

_FORMATS: Final = {
    "uuid": "00000000-0000-4000-8000-000000000000",
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "email": "nobody@example.com",
    "uri": "https://example.com/",
}
_DEPTH: Final = 10
_SCHEMAS: Final = 200
"""How many one example may visit. Schemas that require each other would make it grow without end."""


def _number(given: dict[str, Any], whole: bool) -> Any:
    """Its minimum, or 1, or what else is within its bounds. OpenAPI 3.0 makes a bound exclusive with `true`."""
    bounds = {key: value for key, value in given.items() if type(value) in (int, float)}
    above = bounds.get("minimum" if given.get("exclusiveMinimum") is True else "exclusiveMinimum", -math.inf)
    below = bounds.get("maximum" if given.get("exclusiveMaximum") is True else "exclusiveMaximum", math.inf)
    least, most = bounds.get("minimum", -math.inf), bounds.get("maximum", math.inf)
    middle = (max(above, least) + min(below, most)) / 2
    tries = (least or 1, 1, above + 1, most, below - 1, middle)
    fit = (one for one in tries if above < one < below and least <= one <= most and not (whole and one % 1))
    return next(fit, 1)


class Example:
    def __init__(self, description: Description, holder: Any) -> None:
        self._description, self._left = description, _SCHEMAS
        self.cut = False
        self.value = self._of(holder, ())

    def _stated(self, given: dict[str, Any]) -> Any:
        examples = given.get("examples")
        if isinstance(examples, dict):
            examples = [self._description.resolved(one).get("value") for one in examples.values()]
        stated = [given.get(key) for key in ("example", "x-example", "const", "default")]
        stated += [*listed(examples)[:5], *listed(given.get("enum"))[:5]]
        return next((value for value in stated if value is not None and not is_unwieldy(value, 20, 1000)), None)

    def _choose(self, options: list[Any]) -> Any:
        return options[0]

    def _names(self, given: dict[str, Any]) -> list[str]:
        return texts(given.get("required"))

    def _plain(self, given: dict[str, Any], kind: str) -> Any:
        if kind in ("integer", "number"):
            return _number(given, whole=kind == "integer")
        return True if kind == "boolean" else _FORMATS.get(words(given.get("format")), "example")

    def _each(self, holders: list[Any], above: tuple[Any, ...]) -> list[Any]:
        values = []
        for holder in holders:
            if self._left <= 0:
                self.cut = True
                break
            values.append(self._of(holder, above))
        return values

    def _of(self, holder: Any, above: tuple[Any, ...]) -> Any:
        """`above` has the `$ref`, or None, of each schema on the way here."""
        self._left -= 1
        given, ref = self._description.resolved(holder), mapping(holder).get("$ref")
        if (stated := self._stated(given)) is not None:
            return stated
        if len(above) > _DEPTH or (ref and ref in above):
            self.cut = True
            return {}
        above = (*above, ref)
        branches = [one for one in listed(given.get("oneOf") or given.get("anyOf")) if one != {"type": "null"}]
        if inner := given.get("schema") or (branches and self._choose(branches)):
            return self._of(inner, above)
        names, properties = self._names(given), mapping(given.get("properties"))
        parts = self._each(listed(given.get("allOf")), above)
        kinds = [name for name in texts(given.get("type")) if name != "null"]
        if parts and not isinstance(parts[0], dict):
            return parts[0]
        if parts or "object" in kinds[:1] or (properties and not kinds):
            inherited = {key: item for part in parts for key, item in mapping(part).items()}
            names = [name for name in names if name in properties or name not in inherited]
            return inherited | dict(zip(names, self._each([properties.get(n) for n in names], above), strict=False))
        kind = kinds[0] if kinds else "string"
        return self._each([given.get("items")], above) if kind == "array" else self._plain(given, kind)
