"""`attacks` as it is written. The loader is handed what each attack declares, and knows none by name."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from msgspec import Struct

from matrix.language import scalars as s
from matrix.language.errors import Problem
from matrix.language.reader import Map
from matrix.language.shapes import Either, Field, Later, ListOf, Notes, Obj, Shape, Variants
from matrix.language.types import Attack, Row, Step
from matrix.plan.actions import ACTIONS

FIELD: Final = Field(Later(Shape(), {"$ref": "#/$defs/attacks"}), "Send this again with one thing altered")


class Candidate(Struct, frozen=True):
    """A step that has an attack. Before the run, some of its templates are not filled in."""

    attack: Attack
    step: Step
    written: Step
    """With all of its templates."""
    row: Row
    reads: bool
    """Its request only reads."""


class Declared(Struct, frozen=True, kw_only=True):
    """What an attack tells the loader."""

    name: str
    doc: str
    tags: Sequence[str]
    action: str = "http"
    in_all: bool = False
    options: Obj | None = None
    hindrance: Callable[[Candidate], str | None] = lambda candidate: None
    """Why it does not apply, if there is a reason."""
    locks_an_account: bool = False
    """Its row is `writes`, and runs alone and last."""


def is_marked_writes(step: Step, row: Row) -> bool:
    return bool(step.writes) or (row.writes and len(row.phases.get("steps", ())) == 1)


def only_reads(step: Step, row: Row) -> bool:
    """By its effect or because the file says so, and with nothing in the file that says otherwise."""
    effect = ACTIONS[step.action].effect
    if not effect or step.changed or is_marked_writes(step, row):
        return False
    return step.writes is False or row.only_reads or effect(row.partly_known(step.value)) == "read"


def locks_an_account(step: Step) -> bool:
    return any(attack.locks_an_account for attack in step.attacks)


def _shape(kinds: Sequence[Declared]) -> Shape:
    bare = [
        kind.name for kind in kinds if not (kind.options and any(one.required for one in kind.options.fields.values()))
    ]
    with_options = {
        kind.name: Obj(f"{kind.name} attack", {kind.name: Field(kind.options, kind.doc, True)})
        for kind in kinds
        if kind.options
    }
    one = Either(text=s.one_of("all", *dict.fromkeys(bare)), mapping=Variants("attack", with_options))
    return ListOf(one, single=True, templated=False)


class Attacks:
    def __init__(self, kinds: Sequence[Declared]) -> None:
        self._kinds = {(kind.action, kind.name): kind for kind in kinds}
        self.shape = _shape(kinds)

    def typed(self, action: str, spec: Map, notes: Notes) -> list[Attack]:
        at, own = spec.places["attacks"], {name: kind for (of, name), kind in self._kinds.items() if of == action}
        written = self.shape.compile(spec["attacks"], "attacks", at, notes) or []
        found = {}
        for name, kind in own.items():
            if kind.in_all and "all" in written:
                found[name] = Attack(name, False, {}, kind.tags, kind.locks_an_account)
        for item in (item for item in written if item and item != "all"):
            name, options = (item, {}) if isinstance(item, str) else next(iter(item.items()))
            if name in own:
                found[name] = Attack(name, True, options or {}, own[name].tags, own[name].locks_an_account)
            else:
                notes.add(at, f"the attack `{name}` does not apply to `{action}`, which takes {', '.join(own)}")
        return list(found.values())

    def hindrance(self, attack: Attack, step: Step, row: Row) -> str | None:
        """As far as that is known before the run."""
        known = step.with_keys(**{step.action: row.partly_known(step.value)})
        candidate = Candidate(attack, known, step, row, only_reads(step, row))
        return self._kinds[step.action, attack.name].hindrance(candidate)

    def link(self, row: Row) -> Iterator[Problem]:
        """Check the attacks of a row, and tag it for those that apply."""
        for phase, step in ((phase, step) for phase, steps in row.phases.items() for step in steps):
            at = step.spec.places.get("attacks", step.spec.place)
            if step.attacks and (phase != "steps" or row.order < 0):
                yield Problem(at, "`attacks` belongs in the `steps` of a row")
            for attack in step.attacks if step.value is not None else ():
                if not (why := self.hindrance(attack, step, row)):
                    row.implied_tags += tuple(attack.tags)
                elif attack.named:
                    yield Problem(at, f"the attack `{attack.name}` does not apply: {why}")
