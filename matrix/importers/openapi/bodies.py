"""The body of a write that is to run as it is: new names, a private word, and nothing that only looks real."""

import re
from typing import Any, Final

from matrix.importers.draft import FREE_TEXT, Live, identifier, template
from matrix.importers.openapi.things import properties_of
from matrix.language.loose import mapping
from matrix.language.openapi import Description, Operation

_A_NAME = re.compile(r"(^|_)(name|title|username|slug|login)$")
_REAL = re.compile(r"(^|_)(key|token|password|secret|signature|url|uri|addr|address|sha|e?mail|phone|owner|to|ids?)$")
"""No made-up value would work for these, or it might name something that is not ours."""
_SWITCHED_ON: Final = ("private", "is_private", "auto_init")
"""Without these a new thing is open to all, or has nothing in it to read."""
_IN_BASE64: Final = "ZXhhbXBsZQ=="
_WORD_FITS: Final = 40


def _is_free(schema: dict[str, Any]) -> bool:
    limit = schema.get("maxLength", _WORD_FITS)
    fits = isinstance(limit, int) and limit >= _WORD_FITS and not schema.get("readOnly")
    return fits and schema.get("type", "string") == "string" and schema.keys().isdisjoint(("enum", "format", "pattern"))


class Body:
    def __init__(self, description: Description, operation: Operation, example: dict[str, Any]) -> None:
        media = mapping(description.resolved(operation.spec.get("requestBody")).get("content")).values()
        holders = [*media, *(one for (where, _), one in operation.parameters.items() if where == "body")]
        self._fields = properties_of(description, mapping(next(iter(holders), None)).get("schema"))
        self._free = {identifier(name): name for name, one in self._fields.items() if _is_free(one)}
        self.value = dict(example)
        self.lacking = [
            name
            for name, value in example.items()
            if value == {} or (_REAL.search(identifier(name)) and "enum" not in self._fields.get(name, {}))
        ]
        """The fields that need a real value."""
        self.is_private = False
        for name, schema in self._fields.items():
            encoded = schema.get("format") == "byte" or "base64" in f"{name} {schema.get('description')}".lower()
            if encoded and schema.get("type") == "string":
                self.value[name] = _IN_BASE64
                self._free.pop(identifier(name), None)

    def of_a_new_thing(self, owner: str) -> None:
        names = [name for plain, name in self._free.items() if _A_NAME.search(plain)]
        names = [name for name in names if name in self.value] or sorted(names, key=len)[:1]
        self.value |= dict.fromkeys(names, template("fresh"))
        for name, schema in self._fields.items():
            if identifier(name) in _SWITCHED_ON and schema.get("type") == "boolean":
                self.value[name] = True
            elif name == "visibility" and "private" in schema.get("enum", ()):
                self.value[name] = "private"
        if text := next((self._free[name] for name in FREE_TEXT if name in self._free), None):
            word = template(f"private.{owner}")
            self.value[text], self.is_private = Live(f"{word} {template('fresh')}") if text in names else word, True

    def keep_private(self, owner: str) -> None:
        """A change that must send a text would otherwise wipe the word."""
        for name in (self._free[one] for one in FREE_TEXT if self._free.get(one) in self.value):
            self.value[name] = template(f"private.{owner}")
