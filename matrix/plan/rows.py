"""From the entries of `tests` to rows: their keys, their steps, their `each` items and the names that they use."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from matrix.actions import ACTIONS
from matrix.errors import Inconclusive, LoadError, Place, nearest
from matrix.language import templates
from matrix.language.reader import Map, Seq
from matrix.language.scalars import TEXT
from matrix.language.shapes import DATA, Notes, Use
from matrix.language.templates import Ref, Scope, Template
from matrix.language.types import PHASES, Key, Plan, Row, Step
from matrix.plan import each, model
from matrix.plan.catalog import REVISION
from matrix.plan.definitions import Definitions, digest, unknown
from matrix.plan.document import Document
from matrix.plan.steps import STEP
from matrix.values import to_json

_STEP_KEYS: Final = {key for variant in STEP.variants.values() for key in variant.fields}
_TALKING: Final = {name for name, action in ACTIONS.items() if action.talks}
_DESCRIPTIVE: Final = ("id", "title", "description", "tags", "each")
_LEVEL = re.compile(r"([HVS])[0-9]+", re.IGNORECASE)


class Entry(NamedTuple):
    """One entry of `tests`, compiled once however many rows it makes."""

    source: Map
    spec: Map
    phases: dict[str, list[Step]]
    uses: list[tuple[list[Use], frozenset[str]]]
    """What each step names, and the captures that it can see."""
    checks: tuple[str, ...]


class RowBuilder:
    def __init__(self, document: Document, definitions: Definitions, plan: Plan, read_only: bool) -> None:
        self.document, self.definitions, self.plan, self.read_only = document, definitions, plan, read_only
        self.problem = definitions.problem
        self.supplied: set[str] = set()
        """Every var that some row gets from `each` or a capture."""
        self.needs_used: list[tuple[Row, Use]] = []
        self.ids: dict[str, Place] = {}
        self._judge_uses = [use for use in document.uses if use.kind == "assistants"]

    def build(self) -> None:
        entries = [entry for source, at in self.document.tests if (entry := self._compile(source, at))]
        for entry in entries:
            try:
                self._expand(entry)
            except LoadError as error:
                self.definitions.problems += error.problems
                if error.problems[0].message == each.TOO_MANY:
                    raise

    def _compile(self, source: Any, at: Place) -> Entry | None:
        if not isinstance(source, Map):
            self.problem(at, "a row is a mapping that starts with `id`")
            return None
        own, inline, typo = Map(at, source.places), Map(at, source.places), False
        for key, value in source.items():
            if key in model.ROW.fields:
                own[key] = value
            elif key in _STEP_KEYS:
                inline[key] = value
            elif not key.startswith("x-"):
                typo = True
                known = [*model.ROW.fields, *sorted(_STEP_KEYS)]
                self.problem(source.places[key], f"unknown key `{key}` in a row{nearest(key, known)}")
        notes = Notes(self.definitions.problems)
        spec = model.ROW.compile(own, "row", at, notes)
        listed = {phase: self._listed(own, phase) for phase in PHASES if phase in own}
        if inline and "steps" in own:
            key = next(iter(inline))
            self.problem(source.places[key], f"`{key}` belongs in one of this row's `steps`, not beside them")
        elif inline and not (typo and inline.keys().isdisjoint(STEP.variants)):
            listed["steps"] = [(inline, at)]
        if not listed.get("steps") and "todo" not in own and not typo:
            self.problem(at, f"a row needs `steps`, an action ({', '.join(ACTIONS)}) or `todo`")
        entry = Entry(source, spec, {}, [], _checks(listed, own))
        captured: frozenset[str] = frozenset()
        for phase in PHASES:
            for step_source, place in listed.get(phase, ()):
                captured = self._add_step(entry, phase, step_source, place, captured)
        entry.uses.append((notes.uses, captured))
        if spec.get("id") is None:
            return None
        if spec["id"] in self.ids:
            self.problem(
                source.places["id"], f"the id `{spec['id']}` is used twice; it is also at {self.ids[spec['id']]}"
            )
        self.ids.setdefault(spec["id"], at)
        return entry

    def _listed(self, row: Map, phase: str) -> list[tuple[Any, Place]]:
        if isinstance(steps := row[phase], Seq):
            return list(zip(steps, steps.places, strict=True))
        self.problem(row.places[phase], f"`{phase}` must be a list of steps, each starting with `- `")
        return []

    def _add_step(self, entry: Entry, phase: str, source: Any, at: Place, captured: frozenset[str]) -> frozenset[str]:
        if isinstance(source, Map) and not _TALKING.isdisjoint(source) and "to" not in source:
            if (to := entry.source.get("to", self.plan.default_assistant)) is None:
                names = ", ".join(self.plan.definitions["assistants"])
                self.problem(
                    at, f"`say` needs `to`: one of {names}" if names else "`say` needs an entry in `assistants`"
                )
                return captured
            source = source.under(Map(at))
            source.put("to", to, entry.source.places.get("to", at))
        notes = Notes(self.definitions.problems)
        if (spec := STEP.compile(source, "step", at, notes)) is None:
            return captured
        step = Step(STEP.kind(spec), spec, any(use.kind == "template" for use in notes.uses))
        entry.phases.setdefault(phase, []).append(step)
        entry.uses.append((notes.uses + (self._judge_uses if "judge" in step.expect else []), captured))
        if not (captures := spec.get("capture")):
            return captured
        self.definitions.captured_secrets.update(name for name, how in captures.items() if how and how.get("secret"))
        self.supplied.update(captures)
        return captured.union(captures)

    def _items(self, entry: Entry) -> tuple[list[dict[str, Any]], set[Key]]:
        source, at = entry.source["each"], entry.source.places["each"]
        if isinstance(source, str) and REVISION.fullmatch(source):
            datasets = self.definitions.compiled["datasets"]
            if source not in datasets:
                raise LoadError.at(*at, unknown("datasets", source, datasets))
            return each.items_of(datasets[source], at), {("datasets", source)}
        value = DATA.compile(source, "each", at, Notes(self.definitions.problems))

        def known(part: Any) -> Any:
            return (
                self.definitions.static(part, self.definitions.vars, "`each`", at)
                if isinstance(part, Template)
                else part
            )

        value = {key: known(choices) for key, choices in value.items()} if isinstance(value, dict) else known(value)
        return each.read_items(self.document, value, at) if isinstance(value, str) else each.items_of(value, at), set()

    def _expand(self, entry: Entry) -> None:
        spec, rows = entry.spec, self.plan.rows
        items, keys = self._items(entry) if "each" in spec else ([{}], set())
        if len(rows) + len(items) > each.ROW_LIMIT:
            raise LoadError.at(*spec.place, each.TOO_MANY)
        meaning = digest(
            {key: value for key, value in entry.source.items() if key not in _DESCRIPTIVE and key[:2] != "x-"}
        )
        level = spec.get("level") or (
            model.LEVELS[found[1].upper()] if (found := _LEVEL.fullmatch(spec["id"])) else None
        )
        title = spec.get("title")
        if title is not None:
            title = TEXT.compile(title, "title", spec.places["title"], Notes(self.definitions.problems))
        for number, item in enumerate(items, 1):
            self.supplied.update(map(str, item))
            name = f"{spec['id']}/{number}" if "each" in spec else spec["id"]
            row = Row(
                name, spec["id"], spec.place, spec, entry.phases, item, self.definitions.row_vars(item), len(rows)
            )
            row.level, row.title, row.checks = level, _title(title, row.vars), entry.checks
            self._apply_options(row)
            row.definition = meaning
            if self.plan.profile in (spec.get("profiles") or [self.plan.profile]):
                self._link(row, entry, set(keys))
            else:  # it may name what only its own profiles define
                for use in entry.uses[-1][0]:
                    if use.kind == "profiles":
                        self.definitions.resolve(use)
            rows.setdefault(name, row)

    def _apply_options(self, row: Row) -> None:
        def option(key: str, default: Any) -> Any:
            value = row.spec.get(key)
            if isinstance(value, Template):
                value = self.definitions.static(value, row.vars, f"`{key}`", value.place)
            return default if value is None else value

        row.repeat, row.timeout = option("repeat", row.repeat), option("timeout", row.timeout)
        row.lock, row.rules = option("lock", None), row.spec.get("rules")
        if isinstance(row.rules, str | Template):
            row.rules = self.definitions.compiled["policies"].get(option("rules", None))
        if (profiles := row.spec.get("profiles")) and self.plan.profile not in profiles:
            row.skip = f"only for the profile {' or '.join(map(str, profiles))}"
        elif (option("writes", False) or _declares_writes(row)) and self.read_only:
            row.skip = f"it writes, and the profile {self.plan.profile} is read-only"

    def _link(self, row: Row, entry: Entry, keys: set[Key]) -> None:
        """Check every name that a row uses, and note the definitions that it reaches."""
        walk = Walk(self.definitions, row.vars, row.item, keys)
        for uses, captured in entry.uses:
            walk.follow(uses, captured)
        reach = walk.finish(entry.uses[-1][1])
        self.needs_used += [(row, use) for use in walk.needs]
        row.uses = reach.keys
        row.definition = digest([row.definition, reach.digest, walk.values])
        witnesses = self.plan.definitions["witnesses"]
        for step in row.steps:
            for name in step.compared:
                name = self.definitions.static(name, row.vars, "a witness's name", step.spec.place)
                row.exclusive |= not (witnesses.get(name) or {}).get("isolated")


class Walk:
    """Follows uses through vars and definitions, as seen from one row (or from none)."""

    def __init__(
        self, definitions: Definitions, variables: Mapping[str, Any], item: Mapping[str, Any], keys: set[Key]
    ) -> None:
        self.definitions, self.variables, self.item, self.keys = definitions, variables, item, keys
        self.values: dict[str, Any] = {}
        self.needs: list[Use] = []
        self._inside: list[str] = []

    def follow(self, uses: list[Use], captured: frozenset[str]) -> None:
        for use in uses:
            name = use.name
            if isinstance(name, Template):
                if (name := self.definitions.static(name, self.variables, "this name", use.place)) is None:
                    continue
                use = use._replace(name=name)
            if isinstance(name, Ref) and name.root == "needs":
                self.needs.append(use)
            elif isinstance(name, Ref) and name.root == "vars":
                if name.path[0] not in captured:
                    self._var(name, use.place, captured)
            elif key := self.definitions.resolve(use):
                self.keys.add(key)

    def _var(self, ref: Ref, at: Place, captured: frozenset[str]) -> None:
        name = ref.path[0]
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
            self.follow(list(_template_uses(self.variables[name])), captured)
            self._inside.pop()

    def finish(self, captured: frozenset[str] = frozenset()) -> Any:
        """Follow the definitions that were named, and those that they lead to in turn."""
        own = self.values
        self.values = dict(own)
        while True:
            count, reach = len(self.keys), self.definitions.reach(frozenset(self.keys))
            self.follow(reach.open, captured)
            if len(self.keys) == count:
                self.values = own
                return reach


def _declares_writes(row: Row) -> bool:
    return any(ACTIONS[step.action].declares_writes(step) for step in row.steps)


def _template_uses(value: Any) -> Iterator[Use]:
    if isinstance(value, Template):
        yield from (Use("template", ref, value.place) for ref in value.refs)
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _template_uses(item)


def _title(title: Template | str | None, variables: Mapping[str, Any]) -> str:
    if not isinstance(title, Template):
        return title or ""
    try:
        return templates.as_is("", Scope({"vars": variables}).render(title), False)
    except (Inconclusive, RecursionError):  # a secret or a capture: shown as written
        return title.source


def _checks(listed: dict[str, list[tuple[Any, Place]]], row: Map) -> tuple[str, ...]:
    """The row's expectations as written, one a line, so that `matrix diff` can say which were dropped."""
    blocks = [step.get("expect") for steps in listed.values() for step, _ in steps if isinstance(step, Map)]
    blocks.append({key: row[key] for key in ("rules", "violates", "repeat") if key in row})
    lines = []
    for key, value in (entry for block in blocks if isinstance(block, dict) for entry in block.items()):
        if key in ("json", "headers", "tools", "rules") and isinstance(value, dict):
            lines += [f"{key} {name}: {to_json(matcher)}" for name, matcher in value.items()]
        elif key in ("changed", "unchanged") and isinstance(value, list):
            lines += [f"{key}: {name}" for name in value]
        else:
            lines.append(f"{key}: {to_json(value)}")
    return tuple(lines)
