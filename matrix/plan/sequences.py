"""From lists of steps as written to the steps that run: flows are expanded, and each step is given its user."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.language.errors import Place, nearest
from matrix.language.reader import Map, Seq
from matrix.language.shapes import Notes, Use
from matrix.language.templates import PARAMETER, Ref
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, FORGED, Plan, Step
from matrix.plan.actions import ACTIONS
from matrix.plan.attacks import Attacks
from matrix.plan.definitions import Definitions, digest, unknown
from matrix.plan.steps import STEP, typed
from matrix.plan.walk import template_uses

_FRESH: Final = ""
"""The name under which a template reads `fresh`."""
_STEP_LIMIT: Final = 10_000

Listed = list[tuple[Any, Place]]


class _Given(NamedTuple):
    """A key that a step takes from its row, or from the use of its flow."""

    source: Any
    place: Place
    renames: Mapping[str, str]


class _Frame(Struct, frozen=True):
    """Where some steps stand: in a row, or in a flow that it uses."""

    prefix: str
    given: Mapping[str, _Given]
    renames: dict[str, str]
    flows: tuple[str, ...] = ()
    in_pack: bool = False


class Sequence(Struct):
    """The steps of one entry of `tests`, or of one routine, compiled once however many rows they make."""

    captured: frozenset[str]
    phases: dict[str, list[Step]] = field(default_factory=dict)
    uses: list[tuple[list[Use], frozenset[str]]] = field(default_factory=list)
    """What each step names, and the captures that it can see."""
    sources: list[Map] = field(default_factory=list)
    """The steps as written, those of its flows too."""


class Sequencer:
    def __init__(self, definitions: Definitions, plan: Plan, attacks: Attacks, judge_uses: list[Use]) -> None:
        self._attacks = attacks
        self._definitions, self._plan, self._judge_uses = definitions, plan, judge_uses
        self._problem = definitions.problem
        self.supplied: set[str] = set()
        """Every var that some step captures."""

    def listed(self, owner: Map, key: str) -> Listed:
        if isinstance(steps := owner[key], Seq):
            return list(zip(steps, steps.places, strict=True))
        self._problem(owner.places[key], f"`{key}` must be a list of steps, each starting with `- `")
        return []

    def compile(
        self, phases: Mapping[str, Listed], row: Map, captured: frozenset[str], in_pack: bool = False
    ) -> Sequence:
        """`row` gives its `as` and `to` to the steps that have none."""
        sequence = Sequence(captured)
        given = {key: _Given(row[key], row.places[key], {}) for key in ("as", "to") if key in row}
        for phase, listed in phases.items():
            if listed:
                self._add_all(sequence, phase, listed, _Frame(phase.removesuffix("s"), given, {}, in_pack=in_pack))
        return sequence

    def check_flows(self) -> None:
        """Report the mistakes of flows that no row uses, too."""
        for flow in self._plan.definitions["flows"].values():
            for source, at in self.listed(flow, "steps") if flow and "steps" in flow else ():
                notes = Notes(self._definitions.problems)
                if (spec := STEP.compile(source, "step", at, notes)) and "attacks" in spec:
                    self._attacks.typed(STEP.kind(spec), spec, notes)

    def _add_all(self, sequence: Sequence, phase: str, listed: Listed, frame: _Frame) -> None:
        for number, (source, at) in enumerate(listed, 1):
            notes = Notes(self._definitions.problems, renames=frame.renames, in_pack=frame.in_pack)
            if (spec := STEP.compile(source, "step", at, notes)) is None:
                continue
            sequence.sources.append(source)
            if "use" in spec:
                sequence.uses.append((notes.uses, sequence.captured))
                self._use(sequence, phase, source, spec, replace(frame, prefix=f"{frame.prefix} {number}"))
            elif self._inherit(action := STEP.kind(spec), spec, notes, frame):
                self._add(sequence, phase, action, spec, notes, f"{frame.prefix} {number}")
            for name in spec.get("capture") or ():
                frame.renames.pop(name, None)  # from here on, the name means the capture

    def _inherit(self, action: str, spec: Map, notes: Notes, frame: _Frame) -> bool:
        given, talks = dict(frame.given), ACTIONS[action].talks
        if talks and self._plan.default_assistant:
            given.setdefault("to", _Given(self._plan.default_assistant, spec.place, {}))
        for key, (source, at, renames) in given.items():
            fields = STEP.variants[action].fields
            if key not in spec and key in fields:
                own = Notes(self._definitions.problems, renames=renames)
                spec.places = dict(spec.places)  # an anchor may share them with other steps
                spec.put(key, fields[key].shape.compile(source, key, at, own), at)
                notes.uses += own.uses
        if talks and "to" not in spec:
            names = ", ".join(self._plan.definitions["assistants"])
            self._problem(
                spec.place, f"`say` needs `to`: one of {names}" if names else "`say` needs an entry in `assistants`"
            )
        return not talks or "to" in spec

    def _add(self, sequence: Sequence, phase: str, action: str, spec: Map, notes: Notes, label: str) -> None:
        if spec.get("as") in BUILT_IN_USERS and spec["as"] != ANONYMOUS:
            self._problem(spec.places["as"], f"`{spec['as']}` is made from another user, so it works only in `denied`")
        step = typed(action, spec, label)
        if "attacks" in spec:
            step = replace(step, attacks=self._attacks.typed(action, spec, notes))
        for use in notes.uses:
            if isinstance(use.name, Ref) and use.name.root == "suite" and not ACTIONS[action].relays:
                self._problem(use.place, "`suite.url` has a value only in a `suite`")
        others = [name for name in self._plan.definitions["users"] if name not in BUILT_IN_USERS]
        if ACTIONS[action].sweeps and not (isinstance(step.value, dict) and "as" in step.value):
            notes.uses += [Use("users", name, spec.place) for name in others]
        if isinstance(spec.get("denied"), dict):
            step = replace(step, denied=[*others, ANONYMOUS, FORGED], spared=spec["denied"].get("except") or ())
            notes.uses += [Use("users", name, spec.places["denied"]) for name in others]
        sequence.phases.setdefault(phase, []).append(step)
        sequence.uses.append((notes.uses + (self._judge_uses if "judge" in step.expect else []), sequence.captured))
        if captures := spec.get("capture"):
            secret = (name for name, how in captures.items() if how and how.get("secret"))
            self._definitions.captured_secrets.update(secret)
            self.supplied.update(captures)
            sequence.captured = sequence.captured.union(captures)

    def _use(self, sequence: Sequence, phase: str, source: Map, use: Map, frame: _Frame) -> None:
        name, flows, steps = use["use"], self._plan.definitions["flows"], sequence.phases.setdefault(phase, [])
        if name is not None and name not in flows:
            self._problem(use.places["use"], unknown("flows", name, flows))
        elif name in frame.flows:
            self._problem(use.place, f"these flows make a cycle: {' → '.join([*frame.flows, name])}")
        elif len(frame.flows) > 50 or len(sequence.sources) > _STEP_LIMIT:
            self._problem(use.place, f"flows nest more than 50 deep here, or make more than {_STEP_LIMIT:,} steps")
        elif flows.get(name) and "steps" in flows[name]:
            sequence.uses.append(([Use("flows", name, use.place)], sequence.captured))
            first, renames = len(steps), self._parameters(flows[name], use)
            given = {
                key: _Given(source[key], use.places[key], dict(frame.renames)) for key in ("as", "to") if key in use
            }
            prefix = f"{frame.prefix} (use {name}, {use.place}), step"
            inner = _Frame(prefix, {**frame.given, **given}, dict(renames), (*frame.flows, name))
            self._add_all(sequence, phase, self.listed(flows[name], "steps"), inner)
            for key in use.keys() & {"name", "no_control", "writes"}:
                steps[first:] = [
                    one if getattr(one, key) is not None else replace(one, **{key: use[key]}) for one in steps[first:]
                ]
            recaptured = {name for step in steps[first:] for name in step.captures}
            if pins := tuple(var for var in renames.values() if self._made_from(var) & {*recaptured, _FRESH}):
                steps[first] = replace(steps[first], pins=(*pins, *steps[first].pins))

    def _parameters(self, flow: Map, use: Map) -> dict[str, str]:
        """Make a var of each value in `with`."""
        wanted, given, renames = list(filter(None, flow.get("with") or ())), use.get("with") or {}, {}
        for name in given.keys() - {*wanted, None}:
            self._problem(
                use.places["with"], f"the flow `{use['use']}` has no parameter `{name}`{nearest(name, wanted)}"
            )
        for name in wanted:
            if name not in given:
                self._problem(use.place, f"the flow `{use['use']}` needs `with: {{{name}: …}}`")
            value = given.get(name, "")
            refs = [one.name[:2] for one in template_uses(value) if isinstance(one.name, Ref)]
            renames[name] = f"{name}{PARAMETER}{digest([value, refs])}"
            self._definitions.vars[renames[name]] = value
        return renames

    def _made_from(self, var: str) -> set[str]:
        refs = (use.name for use in template_uses(self._definitions.vars[var]))
        names = {ref.path[0] for ref in refs if isinstance(ref, Ref) and ref.root in ("vars", "fresh")}
        return names.union(*(self._made_from(name) for name in names if PARAMETER in name))
