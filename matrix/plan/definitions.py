"""A profile's definitions, and the check that every name refers to something."""

import hashlib
from collections import ChainMap
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, Final, TypeVar

from msgspec import Struct

from matrix.kinds.descriptors import kind_of
from matrix.kinds.witnesses import WITNESSES
from matrix.language.errors import Inconclusive, Place, Problem, UsageError, nearest
from matrix.language.expectations import RULES, ExpectedFile
from matrix.language.reader import Map
from matrix.language.shapes import Notes, Shape, Use
from matrix.language.templates import PARAMETER, Ref, Scope, Template
from matrix.language.types import BUILT_IN_USERS, Key
from matrix.language.values import to_json
from matrix.plan import model
from matrix.plan.catalog import Revision
from matrix.plan.document import Document
from matrix.secrets.vault import PRIVATE

_FIXED_NAMES: Final = {
    "row": ("id",),
    "suite": ("url",),
    "run": ("id", "dir", "python", "otlp"),
    "turn": ("text", "conversation", "history", "messages", "traceparent", "approved", "paused"),
}
_ONLY_IN: Final = {"turn": "assistants", "args": "tools"}
_SINGULAR: Final = {"witnesses": "witness", "policies": "policy"}
Node = TypeVar("Node")


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    known = [name for name in known if PARAMETER not in name]
    return f"there is no {_SINGULAR.get(kind, kind[:-1])} `{name}`{nearest(name, known)}"


def listens(witness: Mapping[str, Any] | None) -> bool:
    return bool(witness and kind_of(witness, WITNESSES).listen)


def cycles(graph: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """Some cycles of a graph, each from a node back to itself; none only if there is none."""
    found: list[list[Node]] = []
    remaining = {node: edges for node, edges in graph.items() if edges}
    while len(found) < 20:
        try:
            TopologicalSorter(remaining).prepare()
            break
        except CycleError as error:
            found.append(error.args[1][::-1])
            del remaining[found[-1][0]]
    return found


class Reach(Struct, frozen=True):
    """All that some definitions lead to."""

    keys: frozenset[Key]
    open: list[Use]
    """The `vars` and `needs` that they name, and the templated names, which each row supplies for itself."""
    digest: str


class Definitions:
    def __init__(
        self, document: Document, profile: Map, catalog: dict[Key, Revision], overrides: Mapping[str, Any]
    ) -> None:
        self.problems: list[Problem] = []
        self.compiled: dict[str, dict[str, Any]] = {kind: {} for kind in (*model.DEFINITIONS, "policies", "datasets")}
        self.compiled["profiles"] = document.sections["profiles"]
        self.compiled["artifacts"] = (document.settings.get("proof") or {}).get("artifacts") or {}
        self.places: dict[Key, Place] = {}
        self._sources: dict[Key, Any] = {}
        self._uses: dict[Key, list[Use]] = {}
        self._edges: dict[Key, tuple[set[Key], list[Use]]] = {}
        self._reached: dict[frozenset[Key], Reach] = {}
        self.overrides = overrides
        self.captured_secrets: set[str] = set()
        for kind, shape in model.DEFINITIONS.items():
            section = _overlaid(kind, document.sections[kind], profile)
            for name, source in section.items():
                self._compile((kind, name), shape, source, section.places[name])
        self.captured_secrets |= {f"databases.{name}" for name in self.compiled["databases"]}  # their passwords
        self._document, self.compiled["files"] = document, {}
        for name in BUILT_IN_USERS:
            if name in self.compiled["users"]:
                self.problem(self.places["users", name], f"`{name}` is built in; give this user another name")
            self.compiled["users"][name] = {}
        self.user_values: list[Use] = []
        """Every `user.…` and `users.…`, to be checked once the sign-ins are known."""
        for key, revision in catalog.items():
            if key[0] == "datasets":
                self.compiled["datasets"][key[1]] = revision.body
            elif key[0] != "packs":
                self._compile(key, model.DEFINITIONS.get(key[0], RULES), revision.body, Place(revision.file, 1))
        self._published = set(catalog)
        self.vars: dict[str, Any] = {**self.compiled["vars"], **overrides}
        """With the parameters of each use of a flow, as those are met."""

    def _compile(self, key: Key, shape: Shape, source: Any, at: Place) -> None:
        notes = Notes(self.problems)
        self.compiled[key[0]][key[1]] = shape.compile(source, key[1], at, notes)
        self.places[key], self._sources[key], self._uses[key] = at, source, notes.uses

    def source(self, key: Key) -> Any:
        """A definition as written, with the profile's overrides."""
        return self._sources.get(key)

    def define(self, key: Key, source: Any, at: Place) -> None:
        if key in self._sources:
            self.problem(at, f"this pack defines `{key[1]}` among the {key[0]}, and so does {self.places[key]}")
        self._compile(key, model.DEFINITIONS[key[0]], source, at)

    def problem(self, at: Place, message: str) -> None:
        self.problems.append(Problem(at, message))

    def row_vars(self, item: Mapping[str, Any]) -> Mapping[str, Any]:
        return ChainMap(self.overrides, item, self.vars) if item else self.vars  # type: ignore[arg-type]

    def static(self, value: Any, variables: Mapping[str, Any], what: str, at: Place) -> Any:
        """A value that must be known before the run; None after a problem."""
        try:
            return Scope({"vars": variables}).render(value)
        except Inconclusive as error:
            self.problem(at, f"{what} must be known before the run, from plain vars: {error}")
        except RecursionError:
            self.problem(at, f"{what} uses vars that refer to each other in a cycle")
        return None

    def resolve(self, use: Use, within: str = "") -> Key | None:
        """The definition that a use names, or None after a problem or when it names none."""
        kind, name = use.kind, use.name
        if isinstance(name, Ref):
            kind, path = name.root, name.path
            name = path[0]
            if _ONLY_IN.get(kind, within) != within:
                self.problem(use.place, f"`{kind}.{name}` has a value only in the definitions of {_ONLY_IN[kind]}")
            elif kind in _FIXED_NAMES and name not in _FIXED_NAMES[kind]:
                self.problem(use.place, f"there is no `{kind}.{name}`{nearest(name, _FIXED_NAMES[kind])}")
            if kind in ("env", "run"):
                return kind, name
            if kind == "private":
                return self._private(name, use.place)
            if kind in ("user", "users"):
                self.user_values.append(use)
                return ("signed_in", name) if kind == "users" else None
            if kind not in ("secrets", "witnesses", "artifacts", "files", "models"):
                return None
            if kind == "models" and path[1:] != ("url",):
                self.problem(use.place, f"`{use.name}`: the one value of a model is its `url`")
            witness = self.compiled[kind].get(name) if kind == "witnesses" else None
            if witness and (path[1:] != ("url",) or not listens(witness)):
                self.problem(use.place, f"`{use.name}`: only a `listen` or `forward` witness has a value, its `url`")
        elif kind == "secrets":  # `reveals`, which does not need the secret to be set
            if str(name).startswith(PRIVATE):
                self._private(str(name).removeprefix(PRIVATE), use.place)
            elif name not in self.compiled[kind] and name not in self.captured_secrets:
                self.problem(use.place, unknown(kind, str(name), self.compiled[kind]))
            return None
        if kind == "files":
            return self._expected_file(str(name), use.place)
        if name not in self.compiled[kind]:
            self.problem(use.place, unknown(kind, str(name), self.compiled[kind]))
            return None
        return kind, str(name)

    def _private(self, owner: str, at: Place) -> Key | None:
        users = [name for name in self.compiled["users"] if name not in BUILT_IN_USERS]
        if owner not in users:
            self.problem(at, f"`private.{owner}`: {unknown('users', owner, users)}")
            return None
        return "private", owner

    def _expected_file(self, name: str, at: Place) -> Key | None:
        """The file of an `equals_file` is a part of the matrix, so it is read now, and digested."""
        if name not in self.compiled["files"]:
            try:
                self.compiled["files"][name] = ExpectedFile(name, self._document.read_bytes(name))
            except UsageError as error:
                self.problem(at, f"`equals_file`: {error}")
                return None
            self._sources["files", name] = self._document.digests[name]
        return "files", name

    def edges(self, key: Key) -> tuple[set[Key], list[Use]]:
        """The definitions that one names, and what it leaves open for a row to supply."""
        if key not in self._edges:
            keys, left_open = set(), []
            definition = self.compiled.get(key[0], {}).get(key[1])
            own = (key[0] == "assistants" and definition and (definition.get("start") or {}).get("capture")) or ()
            for use in self._uses.get(key, ()):
                if is_open(use):
                    if not (isinstance(use.name, Ref) and use.name.root == "vars" and use.name.path[0] in own):
                        left_open.append(use)
                elif target := self.resolve(use, key[0]):
                    keys.add(target)
            self._edges[key] = keys, left_open
        return self._edges[key]

    def reach(self, keys: frozenset[Key]) -> Reach:
        if keys not in self._reached:
            found, pending, left_open = set(keys), list(keys), []
            while pending:
                targets, uses = self.edges(pending.pop())
                left_open += uses
                pending += targets - found
                found |= targets
            # Where a row is aimed and with which credentials is not part of what it checks.
            meaning = [(key, self._sources.get(key)) for key in sorted(found) if key[0] in _CHECKING]
            self._reached[keys] = Reach(frozenset(found), left_open, digest(meaning))
        return self._reached[keys]

    def uses_of_var(self, name: str) -> list[Use]:
        return [] if name in self.overrides else self._uses.get(("vars", name), [])

    def check(self, row_names: set[str]) -> None:
        """Check the definitions that no row uses too. `row_names` are the vars that some row supplies."""
        for key in self._uses.keys() - self._published:
            for use in self.edges(key)[1]:
                ref = use.name
                if (
                    isinstance(ref, Ref)
                    and ref.root == "vars"
                    and not (ref.path[0] in self.vars or ref.path[0] in row_names)
                ):
                    self.problem(use.place, unknown("vars", ref.path[0], self.vars))
        services = {name: (spec or {}).get("needs") or () for name, spec in self.compiled["services"].items()}
        variables = {
            name: [
                use.name.path[0]
                for use in self.uses_of_var(name)
                if isinstance(use.name, Ref) and use.name.root == "vars"
            ]
            for name in self.compiled["vars"]
        }
        secrets = {
            name: [
                use.name.path[0]
                for use in self._uses["secrets", name]
                if isinstance(use.name, Ref) and use.name.root == "secrets"
            ]
            for name in self.compiled["secrets"]
        }
        for kind, graph in (("services", services), ("vars", variables), ("secrets", secrets)):
            for cycle in cycles(graph):
                self.problem(self.places[kind, cycle[0]], f"these {kind} make a cycle: {' → '.join(cycle)}")


_CHECKING: Final = ("files", "witnesses", "policies", "tools", "assistants", "flows")


def is_open(use: Use) -> bool:
    return isinstance(use.name, Template) or (isinstance(use.name, Ref) and use.name.root in ("vars", "needs"))


def digest(value: Any) -> str:
    """Results hold these, so the text that is hashed must stay the same from release to release."""
    return hashlib.sha256(to_json(_ordered(value)).encode(errors="replace")).hexdigest()[:16]


def _ordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _ordered(value[key]) for key in sorted(value, key=str)}
    return [_ordered(item) for item in value] if isinstance(value, (list, tuple)) else value


def _overlaid(kind: str, section: Map, profile: Map) -> Map:
    """A section with a profile's overrides: targets and assistants key by key, the rest whole."""
    if kind not in model.OVERRIDABLE or not profile.get(kind):
        return section
    merged = section.under(Map(section.place))
    for name, value in profile[kind].items():
        base = section.get(name)
        by_key = kind in ("targets", "assistants") and isinstance(base, Map) and isinstance(value, Map)
        if by_key and value.get("protocol", section[name].get("protocol")) == section[name].get("protocol"):
            value = section[name].under(value)
            for key in [key for key in value if value[key] is None]:
                del value[key]
        if name is not None:
            merged.put(name, value, getattr(value, "place", profile.places[kind]))
    return merged
