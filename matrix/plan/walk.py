"""Following what a row names, through vars and definitions."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.language.errors import Place, nearest
from matrix.language.shapes import Use
from matrix.language.templates import Ref, Template
from matrix.language.types import Key
from matrix.plan.definitions import Definitions, Reach, unknown


class Walk(Struct):
    """Follows uses through vars and definitions, as seen from one row (or from none)."""

    definitions: Definitions
    variables: Mapping[str, Any]
    item: Mapping[str, Any]
    keys: set[Key]
    values: dict[str, Any] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)
    """Every var that was met, also by way of a definition."""
    needs: list[Use] = field(default_factory=list)
    _inside: list[str] = field(default_factory=list)

    def follow(self, uses: list[Use], captured: frozenset[str]) -> None:
        for use in uses:
            name = use.name
            if isinstance(name, Template):
                if (name := self.definitions.static(name, self.variables, "this name", use.place)) is None:
                    continue
                use = replace(use, name=name)
            if isinstance(name, Ref) and name.root == "needs":
                self.needs.append(use)
            elif isinstance(name, Ref) and name.root == "vars":
                if name.path[0] not in captured:
                    self._var(name, use.place, captured)
            elif key := self.definitions.resolve(use):
                self.keys.add(key)

    def _var(self, ref: Ref, at: Place, captured: frozenset[str]) -> None:
        name = ref.path[0]
        self.named.add(name)
        if name not in self.variables:
            return self.definitions.problem(at, unknown("vars", name, [*map(str, self.variables), *captured]))
        value = self.variables[name]
        for key in ref.path[1:]:
            if isinstance(value, Template):
                break
            try:
                value = value[int(key) if isinstance(value, list) else key]
            except (LookupError, TypeError, ValueError):
                hint = nearest(key, map(str, value)) if isinstance(value, dict) else ""
                return self.definitions.problem(at, f"`{ref}` has no value: there is no `{key}` in it{hint}")
        if name in self._inside and name in self.item:
            self.definitions.problem(at, f"these vars make a cycle: {' → '.join([*self._inside, name])}")
        elif len(self._inside) > 50:
            self.definitions.problem(at, "vars refer to vars more than 50 deep")
        elif name not in self.values:
            self.values[name] = self.variables[name]
            self._inside.append(name)
            self.follow(list(template_uses(self.variables[name])), captured)
            self._inside.pop()

    def finish(self, captured: frozenset[str] = frozenset()) -> Reach:
        """Follow the definitions that were named, and those that they lead to in turn."""
        own = self.values
        self.values = dict(own)
        while True:
            count, reach = len(self.keys), self.definitions.reach(frozenset(self.keys))
            self.follow(reach.open, captured)
            if len(self.keys) == count:
                self.values = own
                return reach


def template_uses(value: Any) -> Iterator[Use]:
    if isinstance(value, Template):
        yield from (Use("template", ref, value.place) for ref in value.refs)
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from template_uses(item)
