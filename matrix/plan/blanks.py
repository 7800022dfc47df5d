"""Filling in the blanks of a pack, such as `${{ with.request | base64 }}`, before it is read as rows."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final

from matrix.language import templates
from matrix.language.errors import Place, nearest
from matrix.language.filters import FILTERS
from matrix.language.reader import Map, Seq
from matrix.language.templates import Template
from matrix.language.values import MISSING, as_text
from matrix.plan.definitions import Definitions, digest

_BLANK: Final = r"\$\{\{\s*(with|probe|own)\.([\w.-]+)\s*(?:\|\s*(\w+)\s*)?\}\}"


def _in_base64(data: bytes) -> Iterator[str]:
    """At each alignment, the characters that do not depend on what stands round it."""
    for before in range(3):
        first, last = -(-before * 4 // 3), (before + len(data)) * 4 // 3
        yield base64.b64encode(bytes(before) + data).decode()[first:last]


def _spelled_out(word: str) -> str:
    """A regex that finds a word forwards, backwards, in hex or in base64, whatever stands between its characters."""
    data = word.encode(errors="replace")
    ways = (word, word[::-1], data.hex(), *(_in_base64(data) if len(data) >= 6 else ()))
    return "|".join(r"[\W_]{0,3}".join(map(re.escape, way)) for way in ways)


_DISGUISES: Final[dict[str, Callable[[str], str]]] = {
    "base64": FILTERS["base64"],
    "spelled_out": _spelled_out,
    # An address stays as it is: with anything inside, it would lead nowhere.
    "invisible": lambda text: " ".join(word if "://" in word else "\u200b".join(word) for word in text.split(" ")),
}


class Blanks:
    def __init__(self, definitions: Definitions, roots: Mapping[str, Mapping[str, Any]]) -> None:
        self._definitions, self._roots = definitions, roots

    def fill(self, node: Any, at: Place) -> Any:
        if isinstance(node, Map):
            mapping = Map(node.place)
            for key, item in node.items():
                mapping.put(key, self.fill(item, node.places[key]), node.places[key])
            return mapping
        if isinstance(node, Seq):
            items = Seq(node.place)
            items += map(self.fill, node, node.places)
            items.places = node.places
            return items
        if not isinstance(node, str):
            return node
        if whole := re.fullmatch(_BLANK, node):
            return self._value(whole, at)
        return re.sub(_BLANK, lambda blank: as_text(self._value(blank, at)), node)

    def _value(self, blank: re.Match[str], at: Place) -> Any:
        root, disguise = blank[1], blank[3]
        value: Any = self._roots.get(root, {})
        for key in blank[2].split("."):
            if isinstance(value, list) and key.isdigit() and int(key) < len(value):
                value = value[int(key)]
            elif (value := value.get(key, MISSING) if isinstance(value, dict) else MISSING) is MISSING:
                self._definitions.problem(
                    at, f"`{root}.{blank[2]}` has no value{nearest(key, self._roots.get(root, ()))}"
                )
                return ""
        if root == "probe":  # a probe may hold the other blanks
            value = Blanks(self._definitions, {**self._roots, "probe": {}}).fill(value, at)
        return self._disguised(as_text(value), disguise, at) if disguise else value

    def _disguised(self, text: str, disguise: str, at: Place) -> str:
        """Text that holds templates becomes a var, so that it is disguised once they are filled in."""
        try:
            if disguise not in _DISGUISES:
                raise ValueError(f"has the unknown disguise `{disguise}`{nearest(disguise, _DISGUISES)}")
            parts, apply = templates.parse(text), _DISGUISES[disguise]
        except ValueError as error:
            self._definitions.problem(at, f"this text {error}")
            return ""
        if all(isinstance(part, str) for part in parts):
            return apply("".join(map(str, parts)))
        name = f"{disguise}@{digest(text)}"
        self._definitions.vars[name] = Template(text, parts, at, templates.as_is, lambda value: apply(as_text(value)))
        return f"${{{{ vars.{name} }}}}"
