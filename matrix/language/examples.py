"""Values that fit a schema, so that a request is not refused for its shape alone."""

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
        if inner := given.get("schema") or next(iter(listed(given.get("oneOf") or given.get("anyOf"))), None):
            return self._of(inner, above)
        names, properties = texts(given.get("required")), mapping(given.get("properties"))
        parts = self._each(listed(given.get("allOf")), above)
        kinds = [name for name in texts(given.get("type")) if name != "null"]
        if parts and not isinstance(parts[0], dict):
            return parts[0]
        if parts or "object" in kinds[:1] or (properties and not kinds):
            inherited = {key: item for part in parts for key, item in mapping(part).items()}
            names = [name for name in names if name in properties or name not in inherited]
            return inherited | dict(zip(names, self._each([properties.get(n) for n in names], above), strict=False))
        match kinds[:1]:
            case ["array"]:
                return self._each([given.get("items")], above)
            case ["integer" | "number"]:
                return given["minimum"] if isinstance(given.get("minimum"), int | float) and given["minimum"] else 1
            case ["boolean"]:
                return True
        return _FORMATS.get(words(given.get("format")), "example")
