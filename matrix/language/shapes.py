"""The vocabulary that the file format is declared in.

A shape checks a value, reports every problem with its line, notes the names that the value refers to, and returns the
form that the engine reads. The same shapes give the JSON Schema and the reference page.
"""

from collections.abc import Callable, Mapping
from typing import Any, Final

import msgspec
from msgspec import Struct

from matrix.language import templates
from matrix.language.errors import Place, Problem, nearest
from matrix.language.reader import Map, Seq
from matrix.language.templates import Escape, Ref, Template, as_is
from matrix.language.values import as_text

Schema = dict[str, Any]
_TEMPLATE: Final[Schema] = {"type": "string", "pattern": r"\$\{\{"}


class Use(Struct, frozen=True):
    """A place where the file names something: in a template (a Ref), or as `target: api` (a kind and a name)."""

    kind: str
    name: Ref | Template | str
    place: Place


class Notes(Struct):
    """What compiling finds besides the value."""

    problems: list[Problem]
    literal: bool = False
    """The value is data, and holds no templates."""
    renames: Mapping[str, str] | None = None
    """In a flow, the var that stands for each parameter."""
    in_pack: bool = False
    uses: list[Use] = msgspec.field(default_factory=list)

    def add(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place, message))


def _renamed(part: str | Ref, renames: Mapping[str, str]) -> str | Ref:
    if isinstance(part, Ref) and part.root == "vars" and part.path[0] in renames:
        return part._replace(path=(renames[part.path[0]], *part.path[1:]))
    return part


class Shape:
    label = "anything"
    templated = True
    escape: Escape = staticmethod(as_is)

    def compile(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        """The engine's form of `value`, which stands under `key`; None after a problem."""
        try:
            if isinstance(value, str) and "${{" in value and not notes.literal:
                parts = templates.parse(value)
                if notes.renames:
                    parts = [_renamed(part, notes.renames) for part in parts]
                if any(isinstance(part, Ref) for part in parts):
                    return self.template(Template(value, parts, at, self.escape, self.accept), notes)
                value = parts[0]
            return self.convert(value, key, at, notes)
        except ValueError as error:
            notes.add(at, f"`{key}` {error}")
            return None

    def template(self, template: Template, notes: Notes) -> Any:
        if not self.templated:
            raise ValueError(f"cannot be a template; it must be {self.label}")
        notes.uses += [Use("template", ref, template.place) for ref in template.refs]
        return template

    def accept(self, value: Any) -> Any:
        """Check what a template gave."""
        notes = Notes([], literal=True)
        result = self.convert(value, "it", Place("", 0), notes)
        if notes.problems:
            raise ValueError(f"does not fit: {notes.problems[0].message}")
        return result

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        raise NotImplementedError

    def schema(self) -> Schema:
        plain = self.plain_schema()
        return {"anyOf": [plain, _TEMPLATE]} if self.templated and plain else plain

    def plain_schema(self) -> Schema:
        return {}


class Scalar(Shape):
    def __init__(
        self, label: str, parse: Callable[[Any], Any], schema: Schema, escape: Escape = as_is, templated: bool = True
    ) -> None:
        self.label, self.parse, self._schema, self.escape, self.templated = label, parse, schema, escape, templated

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        return self.parse(value)

    def accept(self, value: Any) -> Any:
        return self.parse(value)

    def template(self, template: Template, notes: Notes) -> Any:
        if self.escape is not as_is and len(template.parts) > 1:
            self.parse(template.sample())
        return super().template(template, notes)

    def plain_schema(self) -> Schema:
        return self._schema


class Name(Shape):
    """The name of a target, witness, or anything else that is defined elsewhere."""

    def __init__(self, kind: str) -> None:
        self.kind, self.label = kind, f"a name in `{kind}`"

    def template(self, template: Template, notes: Notes) -> Any:
        notes.uses.append(Use(self.kind, template, template.place))
        return super().template(template, notes)

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if not isinstance(value, str):
            raise ValueError(f"must be {self.label}")
        notes.uses.append(Use(self.kind, value, at))
        return value

    def schema(self) -> Schema:
        return {"type": "string"}


class ListOf(Shape):
    """A list. With `single`, one item may stand for a list of one."""

    def __init__(self, item: Shape, *, single: bool = False, empty: bool = False, templated: bool = True) -> None:
        self.item, self.single, self.empty, self.templated = item, single, empty, templated
        self.label = f"a list, each {item.label}"

    def template(self, template: Template, notes: Notes) -> Any:
        if self.single and isinstance(self.item, Name):  # so that the name is checked
            return [self.item.compile(template.source, "name", template.place, notes)]
        return super().template(template, notes)

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if not isinstance(value, list):
            if not self.single:
                raise ValueError("must be a list")
            value = [value]
        if not value and not self.empty:
            raise ValueError("must not be an empty list")
        places = value.places if isinstance(value, Seq) else [at] * len(value)
        return [self.item.compile(item, key, place, notes) for item, place in zip(value, places, strict=True)]

    def plain_schema(self) -> Schema:
        array = {"type": "array", "items": self.item.schema(), "minItems": 0 if self.empty else 1}
        return {"anyOf": [array, self.item.schema()]} if self.single else array


class MapOf(Shape):
    """A mapping with free keys. With `pairs` it becomes a list of (key, value), so templated keys cannot collide."""

    def __init__(
        self, key: Shape, value: Shape, *, pairs: bool = False, empty: bool = True, templated: bool = True
    ) -> None:
        self.key, self.value, self.pairs, self.empty, self.templated = key, value, pairs, empty, templated
        self.label = f"a mapping, each value {value.label}"

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if not isinstance(value, dict):
            raise ValueError("must be a mapping")
        if not value and not self.empty:
            raise ValueError("is empty, so it would check nothing")
        places = value.places if isinstance(value, Map) else dict.fromkeys(value, at)
        entries = []
        for name, item in value.items():
            at = places[name]
            entries.append((self.key.compile(name, name, at, notes), self.value.compile(item, name, at, notes)))
        return entries if self.pairs else dict(entries)

    def plain_schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.value.schema()}


class Field(Struct, frozen=True):
    shape: Shape
    doc: str
    required: bool = False
    packs_only: bool = False
    """It is easy to write a check that cannot fail with it, so only a pack may use it."""


Rule = Callable[[Map], str | None]
"""A check across the keys of one mapping, as written. It returns what is wrong."""


class Obj(Shape):
    """A mapping with known keys."""

    templated = False

    def __init__(self, name: str, fields: Mapping[str, Field], *rules: Rule, empty: bool = True) -> None:
        self.name, self.rules, self.empty = name, rules, empty
        self.fields = {key: field for key, field in fields.items() if not field.packs_only}
        self._in_packs = fields
        self.label = f"a mapping: see {name}"
        self._required = [key for key, field in fields.items() if field.required]

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if value is None and self.empty:
            value = Map(at)
        if not isinstance(value, Map):
            raise ValueError(f"must be a mapping with keys such as {', '.join(list(self.fields)[:6])}")
        compiled, places, typo = Map(at, value.places), value.places, False
        fields = self._in_packs if notes.in_pack else self.fields
        for name, item in value.items():
            if field := fields.get(name):
                compiled[name] = field.shape.compile(item, name, places[name], notes)
            elif not name.startswith("x-"):
                typo = True
                notes.add(places[name], f"unknown key `{name}` in {self.name}{nearest(name, self.fields)}")
        if not typo:
            if not compiled and not self.empty:
                raise ValueError("is empty, so it would check nothing")
            for name in self._required:
                if name not in value:
                    notes.add(at, f"{self.name} needs `{name}`")
            for rule in self.rules:
                if message := rule(value):
                    notes.add(at, message)
        return compiled

    def plain_schema(self) -> Schema:
        return {
            "type": ["object", "null"] if self.empty and not self._required else "object",
            "properties": {
                key: {**field.shape.schema(), "description": field.doc} for key, field in self.fields.items()
            },
            "required": self._required,
            "patternProperties": {"^x-": {}},
            "additionalProperties": False,
        }


class Either(Shape):
    """One shape for text, one for a list and one for a mapping."""

    def __init__(self, text: Shape | None = None, items: Shape | None = None, mapping: Shape | None = None) -> None:
        self.text, self.items, self.mapping = text, items, mapping
        self.options = [shape for shape in (text, items, mapping) if shape]
        self.label = "; or ".join(shape.label for shape in self.options)

    def compile(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        shape = self.mapping if isinstance(value, dict) else self.items if isinstance(value, list) else self.text
        return (shape or self.options[0]).compile(value, key, at, notes)

    def schema(self) -> Schema:
        return {"anyOf": [shape.schema() for shape in self.options]}


class Variants(Shape):
    """One of several mappings, told apart by the value of the key `tag`, or else by which key is present."""

    templated = False

    def __init__(self, name: str, variants: Mapping[str, Obj], tag: str | None = None) -> None:
        self.name, self.variants, self.tag = name, variants, tag
        self._names, self._choices = frozenset(variants), ", ".join(variants)
        self.label = f"a mapping: see {name}"

    def kind(self, value: Mapping[str, Any]) -> str:
        (kind,) = self._names.intersection(value)
        return kind

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        choices = self._choices
        if not isinstance(value, Map):
            raise ValueError(f"must be a mapping with {f'`{self.tag}`' if self.tag else f'one of {choices}'}")
        if self.tag:
            chosen = value.get(self.tag)
            if not isinstance(chosen, str) or chosen not in self.variants:
                hint = nearest(str(chosen), self.variants) if chosen else f": one of {choices}"
                notes.add(value.places.get(self.tag, at), f"{self.name} needs a known `{self.tag}`{hint}")
                return None
            return self.variants[chosen].convert(value, key, at, notes)
        if len(kinds := self._names.intersection(value)) == 1:
            return self.variants[min(kinds)].convert(value, key, at, notes)
        present = [name for name in self.variants if name in value]
        known = {name for variant in self.variants.values() for name in variant.fields}
        unknown = [name for name in value if name not in known and not name.startswith("x-")]
        for name in unknown:
            notes.add(value.places[name], f"unknown key `{name}` in {self.name}{nearest(name, sorted(known))}")
        if present or not unknown:
            found = f", but has {' and '.join(present)}" if present else ""
            notes.add(at, f"{self.name} takes exactly one of {choices}{found}")
        return None

    def plain_schema(self) -> Schema:
        return {"anyOf": [variant.schema() for variant in self.variants.values()]}


class Later(Shape):
    """A part that is compiled in a later pass, once the profile or the row is known."""

    templated = False

    def __init__(self, shape: Shape, schema: Schema | None = None) -> None:
        self.shape, self.label, self._schema = shape, shape.label, schema

    def compile(self, value: Any, *_: Any) -> Any:
        return value

    def schema(self) -> Schema:
        return self.shape.schema() if self._schema is None else self._schema


class Data(Shape):
    """Any value, with templates anywhere inside."""

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if isinstance(value, Map):
            return {
                KEY.compile(name, name, value.places[name], notes): self.compile(item, name, value.places[name], notes)
                for name, item in value.items()
            }
        if isinstance(value, Seq):
            return [self.compile(item, key, place, notes) for item, place in zip(value, value.places, strict=True)]
        return value

    def accept(self, value: Any) -> Any:
        return value


KEY: Final = Scalar("text", as_text, {"type": "string"})
DATA: Final = Data()
