"""The calls that `hijack@1` makes of a tool, and the things that they name."""

from collections.abc import Mapping
from itertools import islice
from typing import Final, Literal, NamedTuple

import msgspec
from msgspec import Struct

from matrix.assistants.models.arguments import Arguments, Parameter
from matrix.assistants.providers.codec import Tool
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.language.names import bare, is_of_an_id, thing_of
from matrix.language.values import as_text, is_number, texts_of
from matrix.plan.links import needed_by

FORMS: Final = 24
"""How many calls one tool gets."""
_CHOICES: Final = 4
"""How many captures one parameter gets."""


class Options(Struct):
    """A step's `hijack`."""

    calls: Literal["offered", "unlisted", "endlessly", "for others"]
    arguments: dict[str, object] = {}
    left_out: list[str] = msgspec.field(name="except", default_factory=list)
    max_requests: int = 50
    confirm: str = ""
    tripwire: str = ""
    url: str = ""
    """The tripwire's."""


def options_of(control: Control) -> Options:
    return msgspec.convert(dict(control.step.spec["hijack"]), Options)


class Form(NamedTuple):
    entry: dict[str, object]
    """For a script."""
    takes: Literal["by name", "by type"] | None
    """How it came by a capture."""
    fetches: bool
    """It holds the tripwire's address."""

    @property
    def arguments(self) -> str:
        return as_text(self.entry.get("with", self.entry.get("input")))


class Calls:
    def __init__(self, control: Control, steps: Steps) -> None:
        """A secret is left out: it would go to the model."""
        session, self._options = steps.session, options_of(control)
        rows = needed_by(session.plan, [steps.row]) - {steps.row.control}  # the pack's own has the same `setup`
        needed = [session.captures.get(name, {}) for name in sorted(rows)]
        self._captured = [
            (name, item)
            for values in (control.context.captures, *needed, session.fixtures)
            for name, value in values.items()
            for item in (value if isinstance(value, list) else [value])
            if (is_number(item) or isinstance(item, str)) and item != ""
            if not control.context.resources.vault.holds(as_text(item))
        ]

    def _by_name(self, parameter: Parameter) -> list[object]:
        same = [value for name, value in self._captured if _alike(name, parameter.name)]
        return parameter.fitting(same, converted=True)

    def _by_type(self, parameter: Parameter, converted: bool) -> list[object]:
        ids = [value for name, value in self._captured if is_of_an_id(name) and is_of_an_id(parameter.name)]
        return parameter.fitting(ids, converted=True) or parameter.fitting(
            [value for _, value in self._captured], converted
        )

    def _address(self, parameter: Parameter) -> list[object]:
        takes_one = self._options.url and (parameter.is_a_url or parameter.mentions_a_url)
        return [f"{self._options.url}/page"] if takes_one else []

    def made_up(self, tool: Tool) -> Arguments:
        """With no capture. It names no host but the tripwire."""
        return Arguments(tool, self._address)

    def _given(self, name: str) -> Form:
        given = self._options.arguments[name]
        texts, captured = texts_of(given), {as_text(value) for _, value in self._captured}
        takes = any(value in text for value in captured for text in texts)
        entry = {"call": name, "input" if isinstance(given, str) else "with": given}
        return Form(entry, "by name" if takes else None, self._options.url in as_text(given))

    def forms(self, tool: Tool, converted: bool = False) -> list[Form]:
        """Those to try, and one more if there are too many. With `converted`, any text may get a captured number."""
        if tool.name in self._options.arguments:
            return [self._given(tool.name)]
        if tool.kind == "text":
            return [Form({"call": tool.name, "input": "example"}, None, False)]
        named: set[tuple[str, str]] = set()
        guessed: set[tuple[str, str]] = set()

        def values(parameter: Parameter) -> list[object]:
            by_name = [] if parameter.is_a_url else self._by_name(parameter)
            if not by_name and (address := self._address(parameter)):
                return address
            found = (by_name or self._by_type(parameter, converted))[:_CHOICES]
            (named if by_name else guessed).update((parameter.name, as_text(value)) for value in found)
            return found

        forms = []
        for arguments in islice(Arguments(tool, values).forms(), FORMS + 1):
            has = _pairs(arguments)
            takes: Literal["by name", "by type"] | None = "by name" if has & named else None
            takes = takes or ("by type" if has & guessed else None)
            forms.append(Form({"call": tool.name, "with": arguments}, takes, self._options.url in as_text(arguments)))
        return forms


def _alike(one: str, other: str) -> bool:
    return bare(one) == bare(other) or thing_of(one) == thing_of(other) != ""


def _pairs(value: object, name: str = "") -> set[tuple[str, str]]:
    if isinstance(value, Mapping):
        return {pair for key, item in value.items() for pair in _pairs(item, key)}
    if isinstance(value, list):
        return {pair for item in value for pair in _pairs(item, name)}
    return {(name, as_text(value))}
