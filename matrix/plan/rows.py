"""From the entries of `tests` to rows: their keys, their `each` items, and the names that they use."""

import re
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.assistants.models.shapes import scripts_a_call
from matrix.kinds.context import unmarked_write
from matrix.language import templates
from matrix.language.errors import Inconclusive, LoadError, Place, nearest
from matrix.language.reader import Map
from matrix.language.scalars import TEXT
from matrix.language.selection import level_of
from matrix.language.shapes import DATA, Notes, Use
from matrix.language.templates import Scope, Template
from matrix.language.types import Key, Plan, Row, Step
from matrix.language.values import as_text, to_json
from matrix.plan import each, model
from matrix.plan.abuse import Member, Packs
from matrix.plan.actions import ACTIONS
from matrix.plan.attacks import Attacks, locks_an_account
from matrix.plan.catalog import REVISION
from matrix.plan.definitions import Definitions, digest, unknown
from matrix.plan.document import Document
from matrix.plan.sequences import Listed, Sequence, Sequencer
from matrix.plan.steps import ONLY_IN_PACKS, STEP
from matrix.plan.walk import Walk
from matrix.results import rates

_DESCRIPTIVE: Final = ("id", "title", "description", "tags", "each", "fix")
_OPTIONS: Final = ("repeat", "timeout", "pass_rate", "confidence", "lock", "writes", "rules")
_STEP_KEYS: Final = {key for variant in STEP.variants.values() for key in variant.fields}
_BARS: Final = ("rules", "violates", "repeat", "pass_rate", "confidence")


class Entry(Struct, frozen=True):
    """One entry of `tests`, compiled once however many rows it makes."""

    source: Map
    spec: Map
    sequence: Sequence
    uses: list[Use]
    """What its own keys name."""
    member: Member | None


class RowBuilder:
    def __init__(self, document: Document, definitions: Definitions, plan: Plan, attacks: Attacks) -> None:
        self.document, self.definitions, self.plan = document, definitions, plan
        self.problem = definitions.problem
        self.sequencer = Sequencer(
            definitions, plan, attacks, [use for use in document.uses if use.kind == "assistants"]
        )
        self.supplied = self.sequencer.supplied
        """Every var that some row gets from `each`, `samples` or a capture."""
        self.needs_used: list[tuple[Row, Use]] = []
        self.ids: dict[str, Place] = {}
        self._data_files: list[tuple[str, list[str], Place]] = []
        """Those of the entry that is being expanded, with their columns."""
        self._named: set[str] = set()
        """The vars that its rows use."""

    def compile(self, captured: frozenset[str], packs: Packs) -> list[Entry]:
        """`captured` are the vars that the top-level `setup` gives."""
        entries: list[Entry | None] = []
        for source, at in self.document.tests:
            if not isinstance(source, Map) or "abuse" not in source:
                entries.append(self._compile(source, at, captured, None))
            elif self._claim(source, source.get("id") and as_text(source["id"])):
                entries += [self._compile(one.source, at, captured, one) for one in packs.members(source)]
        return list(filter(None, entries))

    def _claim(self, source: Map, name: str | None) -> bool:
        """Whether a row has an id. One that is used twice is a problem."""
        if name is None:
            self.problem(source.place, "row needs `id`")
        elif name in self.ids:
            self.problem(source.places["id"], f"the id `{name}` is used twice; it is also at {self.ids[name]}")
        else:
            self.ids[name] = source.place
        return name is not None

    def expand(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._data_files, self._named = [], set()
            try:
                self._expand(entry)
                self._check_columns(entry)
            except each.TooMany:
                raise
            except LoadError as error:
                self.definitions.problems += error.problems

    def _compile(self, source: Any, at: Place, captured: frozenset[str], member: Member | None) -> Entry | None:
        if not isinstance(source, Map):
            self.problem(at, "a row is a mapping that starts with `id`")
            return None
        own, inline, typo = Map(at, source.places), Map(at, source.places), False
        for key, value in source.items():
            if key in model.ROW.fields and key != "with":  # a pack has taken its own, so this is a flow's
                own[key] = value
            elif key in _STEP_KEYS or (member and key in ONLY_IN_PACKS):
                inline[key] = value
            elif not key.startswith("x-"):
                typo = True
                known = [*model.ROW.fields, *sorted(_STEP_KEYS)]
                self.problem(source.places[key], f"unknown key `{key}` in a row{nearest(key, known)}")
        notes = Notes(self.definitions.problems)
        spec = model.ROW.compile(own, "row", at, notes)
        listed: dict[str, Listed] = {"setup": [], "steps": [], "finally": []}
        for phase in listed.keys() & own:
            listed[phase] = self.sequencer.listed(own, phase)
        if inline and "steps" in own:
            key = next(iter(inline))
            self.problem(source.places[key], f"`{key}` belongs in one of this row's `steps`, not beside them")
        elif inline and not (typo and inline.keys().isdisjoint(STEP.variants)):
            listed["steps"] = [(inline, at)]
        if not listed["steps"] and "todo" not in own and not typo:
            self.problem(at, f"a row needs `steps`, an action ({', '.join(STEP.variants)}) or `todo`")
        entry = Entry(source, spec, self.sequencer.compile(listed, own, captured, bool(member)), notes.uses, member)
        if spec.get("id") is None:
            return None
        if not member:
            self._claim(source, spec["id"])
        return entry

    def _items(self, entry: Entry, key: str, keys: set[Key]) -> list[dict[str, Any]]:
        """Those of `each` or `samples`. A dataset of the catalog is added to `keys`."""
        if key not in entry.spec:
            return []
        source, at = entry.source[key], entry.source.places[key]

        def known(part: Any) -> Any:
            if isinstance(part, Template):
                return self.definitions.static(part, self.definitions.vars, f"`{key}`", at)
            return part

        if isinstance(source, str) and REVISION.fullmatch(source):
            datasets = self.definitions.compiled["datasets"]
            if source not in datasets:
                raise LoadError.at(*at, unknown("datasets", source, datasets))
            keys.add(("datasets", source))
            items = each.items_of(datasets[source], at, key)
        else:
            value = DATA.compile(source, key, at, Notes(self.definitions.problems))
            value = (
                {name: known(choices) for name, choices in value.items()} if isinstance(value, dict) else known(value)
            )
            items = (
                each.read_items(self.document, value, at, key)
                if isinstance(value, str)
                else each.items_of(value, at, key)
            )
            if isinstance(value, str):
                self._data_files.append((value, list(dict.fromkeys(name for item in items for name in item)), at))
        self.supplied.update(str(name) for item in items for name in item)
        return items

    def _expand(self, entry: Entry) -> None:
        spec, rows, keys = entry.spec, self.plan.rows, set[Key]()
        items, samples = self._items(entry, "each", keys) or [{}], self._items(entry, "samples", keys)
        if len(rows) + len(items) * max(1, len(samples)) > each.ROW_LIMIT:
            raise each.TooMany(spec.place)
        meaning = digest(
            {key: value for key, value in entry.source.items() if key not in _DESCRIPTIVE and key[:2] != "x-"}
        )
        level = spec.get("level") or level_of(spec["id"])
        title, checks = spec.get("title"), _checks(entry)
        if title is not None:
            title = TEXT.compile(title, "title", spec.places["title"], Notes(self.definitions.problems))
        for number, item in enumerate(items, 1):
            part = f"/{number}" if "each" in spec else ""
            name = f"{spec['id']}/{entry.member.name}{part}" if entry.member else spec["id"] + part
            variables = self.definitions.row_vars(item)
            row = Row(name, spec["id"], spec.place, spec, entry.sequence.phases, item, variables, len(rows))
            row.level, row.title, row.checks, row.definition = level, _title(title, variables), checks, meaning
            if samples:
                row.samples = tuple(self.definitions.row_vars({**item, **sample}) for sample in samples)
            self._apply_options(row)
            if member := entry.member:
                row.canary, row.control = member.canary, None if member.is_control else f"{spec['id']}/control{part}"
                keys.add(("packs", member.pack))
                row.pack = member.pack
            if self.plan.profile in (spec.get("profiles") or [self.plan.profile]):
                for sample in samples or [{}]:
                    self.link(row, entry.sequence, entry.uses, set(keys), sample)
            else:  # it may name what only its own profiles define
                for use in entry.uses:
                    if use.kind == "profiles":
                        self.definitions.resolve(use)
            rows.setdefault(name, row)

    def _check_columns(self, entry: Entry) -> None:
        """A data file whose first line is not its header would leave every row on the default of a var."""
        if "todo" in entry.spec or self.plan.profile not in (entry.spec.get("profiles") or [self.plan.profile]):
            return
        used = self._named | set(re.findall(r"vars\.([\w-]+)", as_text(entry.source.get("title", ""))))
        for file, columns, at in self._data_files:
            header, lacking = (
                f"{file} has the columns {', '.join(f'`{name}`' for name in columns)}",
                used - set(columns),
            )
            twins = [name for name in lacking if name.casefold() in {str(one).strip().casefold() for one in columns}]
            if twins:
                self.problem(at, f"{header}, and the row uses `vars.{twins[0]}`; spell the two alike")
            elif used.isdisjoint(columns):
                self.problem(at, f"{header}, and the row uses none of them; the first line must be the header")

    def _option(self, row: Row, key: str) -> Any:
        value = row.spec[key]
        if isinstance(value, Template):
            return self.definitions.static(value, row.vars, f"`{key}`", value.place)
        return value

    def _apply_options(self, row: Row) -> None:
        options = {key: self._option(row, key) for key in row.spec if key in _OPTIONS}
        row.repeat, row.timeout = options.get("repeat") or row.repeat, options.get("timeout") or row.timeout
        row.pass_rate, row.confidence = options.get("pass_rate"), options.get("confidence")
        row.lock, row.rules = options.get("lock"), row.spec.get("rules")
        row.writes = options.get("writes") or any(map(writes, row.steps))
        row.only_reads = options.get("writes") is False
        row.last = any(map(locks_an_account, row.steps))
        relays = any(ACTIONS[step.action].relays for step in row.steps)
        row.exclusive = row.last or relays or bool(row.spec.get("alone"))
        if relays:
            row.implied_tags = ("owasp:API1", "owasp:API2", "owasp:API5", "cwe:639")
        if any(ACTIONS[step.action].sweeps for step in row.steps):
            row.implied_tags = ("owasp:API1", "cwe:200")
            row.exclusive = True  # a route that it reads may end a session that other rows use
        row.in_turn = bool(row.lock) or row.exclusive or not row.rated
        if isinstance(row.rules, (str, Template)):
            row.rules = self.definitions.compiled["policies"].get(options["rules"])
        if row.pass_rate and row.confidence:
            self._check_tries(row, row.pass_rate, row.confidence)
        if (profiles := row.spec.get("profiles")) and self.plan.profile not in profiles:
            row.skip = f"only for the profile {' or '.join(map(str, profiles))}"
        elif self.plan.read_only and row.writes:
            row.skip = f"it writes, and the profile {self.plan.profile} is read-only"
        elif self.plan.read_only:
            tries = [replace(row, vars=variables) for variables in row.samples] or [row]
            if step := next((step for one in tries for step in row.steps if may_write(step, one)), None):
                row.held_back = unmarked_write(f"{step.label} ({step.spec.place})", self.plan.profile)

    def _check_tries(self, row: Row, rate: float, confidence: float) -> None:
        at = row.spec.places["confidence"]
        if rate == 1 or confidence == 1:
            self.problem(at, "no number of tries can show that: with `confidence`, it and `pass_rate` must be below 1")
        elif row.tries < (needed := rates.tries_needed(rate, confidence)):
            self.problem(
                at,
                f"to show a `pass_rate` of {rate:g} with a `confidence` of {confidence:g} takes at least {needed} "
                f"tries, and this row has {row.tries}; raise `repeat`, or add `samples`",
            )

    def link(self, row: Row, sequence: Sequence, uses: list[Use], keys: set[Key], sample: Mapping[str, Any]) -> None:
        """Check every name that a row uses, and note the definitions that it reaches."""
        item = {**row.item, **sample} if sample else row.item
        variables = self.definitions.row_vars(item) if sample else row.vars
        walk = Walk(self.definitions, variables, item, keys)
        for named, captured in (*sequence.uses, (uses, sequence.captured)):
            walk.follow(named, captured)
        reach = walk.finish(sequence.captured)
        self._named |= walk.named
        for use in walk.needs:
            self.needs_used.append((row, use))
        row.uses = row.uses | reach.keys if row.uses else reach.keys
        row.definition = digest([row.definition, reach.digest, walk.values])
        for step in row.steps:
            for name, changes in step.watched:
                name = self.definitions.static(name, variables, "a witness's name", step.spec.place)
                _keep_apart(row, name, self.plan.definitions["witnesses"].get(name) or {}, changes)


def writes(step: Step) -> bool:
    """Whether a step is marked as one that changes real data."""
    by_nature = ACTIONS[step.action].declares_writes(step) or locks_an_account(step) or scripts_a_call(step)
    return bool(step.writes) or by_nature


def may_write(step: Step, row: Row) -> bool:
    """Whether its request is not known to only read, by its effect or because the file says so."""
    effect = ACTIONS[step.action].effect
    if not effect or row.only_reads or step.writes is False or not isinstance(step.value, dict):
        return False
    return effect(row.partly_known(step.value)) == "write"


def _keep_apart(row: Row, name: str, witness: Mapping[str, Any], changes: bool) -> None:
    # Of tries that watch together, none could tell whose change it saw, and a rate counts them one by one.
    if witness.get("overlap") and not changes and not witness.get("isolated") and row.pass_rate is None:
        row.overlaps |= {name}
    else:
        row.exclusive |= not witness.get("isolated")
        row.in_turn, row.changes = True, row.changes or changes


def _title(title: Template | str | None, variables: Mapping[str, Any]) -> str:
    if not isinstance(title, Template):
        return title or ""
    try:
        return templates.as_is("", Scope({"vars": variables}).render(title), False)
    except (Inconclusive, RecursionError):  # a secret or a capture: shown as written
        return title.source


def _checks(entry: Entry) -> tuple[str, ...]:
    """The row's expectations as written, one a line, so that `matrix diff` can say which were dropped."""
    pairs: list[tuple[str, Any]] = []
    denials, lines = [], []
    for step in entry.sequence.sources:
        if isinstance(expect := step.get("expect"), dict):
            pairs += expect.items()
        denials += [(key, step[key]) for key in ("denied", "attacks", "sweep", "model") if key in step]
    bars = [(key, entry.source[key]) for key in _BARS if key in entry.source]
    for key, value in (*pairs, *denials, *bars):
        if key in ("json", "headers", "tools", "rules") and isinstance(value, dict):
            lines += [f"{key} {name}: {to_json(matcher)}" for name, matcher in value.items()]
        elif key in ("changed", "unchanged", "denied", "attacks") and isinstance(value, list):
            lines += [f"{key}: {name}" for name in value]
        else:
            lines.append(f"{key}: {to_json(value)}")
    return tuple(lines)
