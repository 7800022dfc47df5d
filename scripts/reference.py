"""Prints docs/reference.md, from the shapes that the loader checks files with."""

import re
from collections.abc import Iterator

from matrix.language.fields import REQUEST
from matrix.language.shapes import Either, Field, ListOf, MapOf, Obj, Shape, Variants
from matrix.plan import attacks
from matrix.plan.model import FILE
from matrix.probes.attacks import ATTACKS

INTRODUCTION = """\
# Reference

Every key of a matrix file. **Bold** keys are required, and keys that start with `x-` are free anywhere.
[Matchers](steps.md#matchers) have their own table. `matrix schema` prints the same as JSON Schema, for editors.
`make docs` writes this page from the code."""


class Reference:
    def __init__(self) -> None:
        self.sections: list[Obj | Variants] = [FILE]

    def describe(self, shape: Shape) -> str:
        """The form of a value, in words. A mapping that it links to gets a section."""
        shape = ATTACKS.shape if shape is attacks.FIELD.shape else shape
        match shape := getattr(shape, "shape", shape):  # one that wraps another
            case Obj() | Variants():
                if all(shape.name != known.name for known in self.sections):
                    self.sections.append(shape)
                anchor = shape.name.lower().replace("'", "").replace(" ", "-")
                return f"[{shape.name}](#{anchor})"
            case Either():
                return ", or ".join(map(self.describe, shape.options))
            case ListOf():
                return f"{'one or a list' if shape.single else 'a list'}: {self.describe(shape.item)}"
            case MapOf():
                return f"a mapping, each value {self.describe(shape.value)}".removesuffix(", each value anything")
        return shape.label

    def row(self, key: str, field: Field, required: bool, *more: str) -> str:
        cells = [f"**`{key}`**" if required else f"`{key}`", *more, self.describe(field.shape), field.doc]
        return f"| {' | '.join(cells)} |"

    def variants(self, shape: Variants) -> Iterator[str]:
        choices = ", ".join(f"`{name}`" for name in shape.variants)
        yield f"**`{shape.tag}`** is one of {choices}." if shape.tag else f"It has exactly one of {choices}."
        yield "\n| Key | With | Value | Meaning |\n| --- | --- | --- | --- |"
        owners: dict[tuple[str, str, str], tuple[Field, list[str]]] = {}
        for name, variant in shape.variants.items():
            for key, field in variant.fields.items():
                if key != shape.tag:
                    owners.setdefault((key, field.doc, self.describe(field.shape)), (field, []))[1].append(name)
        shared_last = sorted(owners.items(), key=lambda row: len(row[1][1]) == len(shape.variants))
        for (key, _, _), (field, names) in shared_last:
            chooses = not shape.tag and names == [key]
            where = "" if chooses else "any" if len(names) == len(shape.variants) else ", ".join(names)
            yield self.row(key, field, field.required and not chooses, where)

    def mapping(self, shape: Obj) -> Iterator[str]:
        fields = dict(shape.fields)
        if fields.keys() > REQUEST.fields.keys():
            yield f"The keys of a {self.describe(REQUEST)}, and:\n"
            fields = {key: field for key, field in fields.items() if key not in REQUEST.fields}
        yield "| Key | Value | Meaning |\n| --- | --- | --- |"
        yield from (self.row(key, field, field.required) for key, field in fields.items())

    def lines(self) -> Iterator[str]:
        yield INTRODUCTION
        for shape in self.sections:  # grows as links are made
            title = re.sub(r"\b(http|mcp|otlp)\b", lambda word: word[0].upper(), shape.name)
            yield f"\n## {title[0].upper()}{title[1:]}\n"
            if isinstance(shape, Variants):
                yield from self.variants(shape)
            else:
                yield from self.mapping(shape)


if __name__ == "__main__":
    print(*Reference().lines(), sep="\n")
