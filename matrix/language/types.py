"""A checked matrix under one profile: what the engine runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, NamedTuple

from matrix.errors import Inconclusive, Place
from matrix.language.reader import Map
from matrix.language.templates import Scope

PHASES: Final = ("setup", "steps", "finally")

Key = tuple[str, str]
"""A kind of definition and a name, such as ("targets", "api"). The kinds `env`, `artifacts` and `run` name inputs."""


def is_traced(assistant: Mapping[str, Any]) -> bool:
    """Whether an assistant's tool calls come from OpenTelemetry."""
    return isinstance(assistant.get("tools"), dict) and "otlp" in assistant["tools"]


class Step(NamedTuple):
    action: str
    spec: Map
    """The step's keys, compiled. `place` and `places` give their lines."""
    templated: bool

    @property
    def expect(self) -> Mapping[str, Any]:
        return self.spec.get("expect") or {}

    @property
    def compared(self) -> list[Any]:
        return [*(self.expect.get("unchanged") or ()), *(self.expect.get("changed") or ())]


@dataclass(slots=True, eq=False)
class Row:
    id: str
    base: str
    """The id as written: `S1` for the row `S1/2`."""
    place: Place
    spec: Map
    """The row's own keys, compiled."""
    phases: dict[str, list[Step]]
    item: Mapping[str, Any]
    """Its vars from `each`."""
    vars: Mapping[str, Any]
    order: int
    title: str = ""
    level: str | None = None
    repeat: int = 1
    timeout: float = 300.0
    lock: str | None = None
    skip: str | None = None
    """Why this profile does not run it."""
    needs: tuple[str, ...] = ()
    takes_from: tuple[str, ...] = ()
    """The rows whose captures or conversations it uses."""
    continued: bool = False
    """Another row carries on its conversations."""
    uses: frozenset[Key] = frozenset()
    """Every definition that it reaches, directly or not."""
    exclusive: bool = False
    rules: Map | None = None
    definition: str = ""
    """A digest of what the row does, for `matrix diff`."""
    checks: tuple[str, ...] = ()

    @property
    def steps(self) -> list[Step]:
        return [step for steps in self.phases.values() for step in steps]

    def known(self, value: Any) -> Any:
        """A value with its templates filled in, or None if it is not known before the run."""
        try:
            return Scope({"vars": self.vars}).render(value)
        except (Inconclusive, RecursionError):
            return None

    @property
    def tags(self) -> list[str]:
        return self.spec.get("tags") or []


class Stage(NamedTuple):
    title: str
    profile: str | None
    selectors: list[str]


@dataclass(slots=True, eq=False)
class Plan:
    root: Path
    file: str
    name: str
    profile: str
    profiles: list[str]
    jobs: int
    definitions: dict[str, dict[str, Any]]
    overrides: Mapping[str, Any]
    """Vars from `--var` or a mutant. They outrank `each`."""
    services: list[str]
    hosts: list[Any] | None
    judge: Map | None
    artifacts: dict[str, Any]
    stages: list[Stage]
    mutants: dict[str, Map]
    files: dict[str, str]
    """The SHA-256 of each matrix and data file."""
    revisions: dict[Key, tuple[str, str]]
    """The file and SHA-256 of each catalog revision."""
    uses: frozenset[Key] = frozenset()
    """What a run needs whatever rows it takes: for its services, secrets and tripwires."""
    default_assistant: str | None = None
    rows: dict[str, Row] = field(default_factory=dict)
