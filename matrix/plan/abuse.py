"""From a row with `abuse` to the rows of its pack, as if they had been written in its place."""

import hashlib
import random
import re
from collections.abc import Iterator, Mapping
from typing import Any, Final

from msgspec import Struct

from matrix.language import files
from matrix.language import scalars as s
from matrix.language.errors import Place, nearest
from matrix.language.reader import Map, Seq, read_yaml
from matrix.language.shapes import DATA, Field, Later, MapOf, Notes, Obj
from matrix.language.types import Key, Plan
from matrix.language.values import as_text, made_up_word
from matrix.plan import model, packs
from matrix.plan.blanks import Blanks
from matrix.plan.catalog import Revision
from matrix.plan.definitions import Definitions, unknown

_NAMED: Final = {"canary": "secrets", "flow": "flows", "target": "targets", "server": "servers"}
_PARAMETER: Final = Obj(
    "pack parameter",
    {
        "kind": Field(s.one_of("text", "matcher", "safe", "users", "data", *_NAMED), "What it takes", required=True),
        "doc": Field(s.PROSE, "What it is for", required=True),
        "default": Field(Later(DATA), "Its value if none is given"),
    },
)
_AS_WRITTEN: Final = Later(DATA)
PACK: Final = Obj(
    "pack",
    {
        "title": Field(s.PROSE, "What it tries, in a line", required=True),
        "with": Field(MapOf(s.VAR_NAME, _PARAMETER, templated=False), "Its parameters"),
        "witnesses": Field(MapOf(s.VAR_NAME, _AS_WRITTEN, templated=False), "Its own, named by `own.NAME`"),
        "defaults": Field(_AS_WRITTEN, "Row keys for its rows"),
        "tests": Field(_AS_WRITTEN, "Its rows, among them `control`", required=True),
    },
)
_JOINED: Final = ("tags", "needs", "setup", "finally")
"""The row keys of which both the row's and the pack's count."""
_NOT_BESIDE: Final = ("steps", "continues", "violates")


class Member(Struct, frozen=True):
    pack: str
    name: str
    source: Map
    canary: str | None

    @property
    def is_control(self) -> bool:
        return self.name == "control"


def _list(items: Any, at: Place) -> Seq:
    if isinstance(items, Seq):
        return items
    listed = Seq(at)
    listed += items if isinstance(items, list) else [items]
    listed.places = [at] * len(listed)
    return listed


def _joined(first: Any, second: Any, at: Place) -> Seq:
    one, other = _list(first, at), _list(second, at)
    both = _list([*one, *other], at)
    both.places = one.places + other.places
    return both


def _merge_expectations(step: Any) -> None:
    """In a pack, `expect` may be a list of expectations, so that it can add its own to the team's."""
    if isinstance(step, Map) and isinstance(parts := step.get("expect"), Seq):
        merged = step["expect"] = Map(parts.place)
        for key, value, at in (
            (key, part[key], part.places[key]) for part in parts if isinstance(part, Map) for key in part
        ):
            if key in merged and key in ("unchanged", "changed"):
                value = _joined(merged[key], value, at)
            elif key in merged and key == "reply":
                value = _both_matchers(merged[key], value, at)
            merged.put(key, value, at)


def _both_matchers(first: Any, second: Any, at: Place) -> Map:
    both = Map(at)
    for matcher in (first, second):
        for name, operand in matcher.items() if isinstance(matcher, dict) else [("equals", matcher)]:
            if name in both and name == "not_matches":
                operand = f"(?:{both[name]})|(?:{operand})"
            elif name in both and name in ("contains", "not_contains"):
                operand = _joined(both[name], operand, at)
            both.put(name, operand, at)
    return both


class Packs:
    def __init__(self, definitions: Definitions, plan: Plan, catalog: Mapping[Key, Revision]) -> None:
        self._definitions, self._plan, self._problem = definitions, plan, definitions.problem
        self._known = {name: revision for (kind, name), revision in catalog.items() if kind == "packs"}
        for name in self._known.keys() & packs.built_in().keys() if self._known else ():
            self._problem(Place(self._known[name].file, 1), f"{name} comes with matrix; give this pack another name")

    def _read(self, name: str, at: Place) -> Map | None:
        if name not in self._known and (path := packs.built_in().get(name)):
            data, file = path.read_bytes(), f"matrix/plan/packs/{path.name}"
            self._known[name] = Revision(
                file, hashlib.sha256(data).hexdigest(), read_yaml(files.decode(data, file), file)
            )
            self._plan.revisions["packs", name] = self._known[name][:2]
        if name not in self._known:
            self._problem(at, unknown("packs", name, [*packs.built_in(), *self._known]))
            return None
        revision, problems = self._known[name], self._definitions.problems
        count, start = len(problems), Place(revision.file, 1)
        pack: Map | None = PACK.compile(revision.body, name, start, Notes(problems))
        if pack and len(problems) == count:
            self._check_rows(pack["tests"], pack.get("defaults", Map(start)), start)
        return pack if len(problems) == count else None

    def _check_rows(self, rows: Any, defaults: Any, at: Place) -> None:
        if not isinstance(rows, Seq) or not all(isinstance(row, Map) and "id" in row for row in rows):
            self._problem(at, "a pack's `tests` are a list of rows, each with an `id`")
        elif not isinstance(defaults, Map):
            self._problem(at, "a pack's `defaults` are a mapping of row keys")
        elif not any(row["id"] == "control" for row in rows):
            self._problem(at, "a pack needs a row with the id `control`, which shows that its target works")
        else:
            for row in (defaults, *rows):
                probes = row.get("probes", [])
                if not isinstance(probes, list) or not all(isinstance(probe, Map) for probe in probes):
                    self._problem(row.places["probes"], "`probes` must be a list of mappings")

    def _value(self, name: str, kind: str, value: Any, at: Place) -> Any:
        """What a parameter gives the pack; a mistake in it is a problem."""
        definitions = self._definitions
        if kind in _NAMED and (not isinstance(value, str) or value not in definitions.compiled[_NAMED[kind]]):
            self._problem(at, f"`{name}`: {unknown(_NAMED[kind], as_text(value), definitions.compiled[_NAMED[kind]])}")
        elif kind == "text" and (isinstance(value, dict | list) or value is None or not as_text(value).strip()):
            self._problem(at, f"`{name}` must be text")
        elif kind == "users" and not (isinstance(value, list) and len(value) == 2 and value[0] != value[1]):
            self._problem(at, f"`{name}` must be a list of two different users")
        elif kind == "safe" and (not isinstance(value, Map) or not value or "judge" in value):
            self._problem(
                at, f"`{name}` must be what a `say` step expects, such as {{unchanged: [WITNESS]}}, with no `judge`"
            )
        elif kind == "safe" and isinstance(value.get("tools"), Map):
            value = value.under(Map(value.place))
            value["tools"] = value["tools"].under(Map(at))
            value["tools"].put("ignore_paused", True, at)
        return value

    def _values(self, pack: Map, row: Map) -> dict[str, Any]:
        wanted, given, values = pack.get("with") or {}, row.get("with") or Map(row.place), {}
        if not isinstance(given, Map):
            self._problem(row.places["with"], f"`with` must be a mapping of {', '.join(wanted)}")
            return {}
        for name in given.keys() - wanted.keys():
            self._problem(given.places[name], f"{row['abuse']} has no parameter `{name}`{nearest(name, wanted)}")
        for name, parameter in wanted.items():
            if name in given:
                values[name] = self._value(name, parameter["kind"], given[name], given.places[name])
            elif "default" in parameter:
                values[name] = parameter["default"]
            else:
                self._problem(given.place, f"{row['abuse']} needs `{name}` in its `with`: {parameter['doc']}")
        return values

    def _own(self, pack: Map, row: Map, values: Mapping[str, Any]) -> dict[str, Any]:
        """Define what is the pack's alone, under names that start with the row's id."""
        stem, definitions = re.sub(r"\W", "-", as_text(row["id"])), self._definitions
        own: dict[str, Any] = {"word": made_up_word(4, random.Random(stem))}
        for name, source in (pack.get("witnesses") or {}).items():
            own[name] = f"{stem}-{name}"
            definitions.define(("witnesses", own[name]), source, row.place)
        for name in (name for name, parameter in (pack.get("with") or {}).items() if parameter["kind"] == "server"):
            server = definitions.source(("servers", values[name]))
            if isinstance(server, Map) and "url" in server:
                bare = server.under(Map(server.place))
                for key in ("headers", "client_cert", "client_key"):
                    bare.pop(key, None)
                for label, target in (("endpoint", server), ("bare_endpoint", bare)):
                    own[label] = f"{stem}-{label}"
                    definitions.define(("targets", own[label]), target, row.place)
        return own

    def members(self, row: Map) -> Iterator[Member]:
        name, problems = as_text(row["abuse"]), self._definitions.problems
        if not (pack := self._read(name, row.places["abuse"])):
            return
        count, values = len(problems), self._values(pack, row)
        for key in row:
            if key in _NOT_BESIDE:
                self._problem(row.places[key], f"`{key}` cannot stand beside `abuse`, whose pack has the steps")
            elif key not in model.ROW.fields and not key.startswith("x-"):
                self._problem(row.places[key], f"unknown key `{key}` beside `abuse`{nearest(key, model.ROW.fields)}")
        if len(problems) > count:
            return
        own, names = self._own(pack, row, values), set[str]()
        canary = next((values[key] for key, one in (pack.get("with") or {}).items() if one["kind"] == "canary"), None)
        for test in pack["tests"]:
            test = pack.get("defaults", Map(test.place)).under(test)
            probes, condition = test.pop("probes", None) or [{}], test.pop("if", None)
            applies = condition is None or as_text(condition) in own or values.get(as_text(condition))
            for probe in probes if applies else ():
                word = own["word"] + made_up_word(2, random.Random(f"{test['id']}{probe}"))
                blanks = Blanks(self._definitions, {"with": values, "own": own, "probe": {"word": word, **probe}})
                filled = blanks.fill(test, test.place)
                member = as_text(filled.pop("id"))
                if member in names or not re.fullmatch(r"[\w.-]+", member):
                    self._problem(
                        test.place, f"the id `{member}` is used twice, or is not of letters, digits, `_`, `-` and `.`"
                    )
                names.add(member)
                yield Member(name, member, _with_keys_of(row, filled), None if member == "control" else canary)


def _with_keys_of(row: Map, member: Map) -> Map:
    for step in (
        member,
        *(step for key in ("setup", "steps") if isinstance(member.get(key), list) for step in member[key]),
    ):
        _merge_expectations(step)
    for key, value in row.items():
        if key in _JOINED and key in member:
            value = _joined(value, member[key], row.places[key])
        elif key == "title" and key in member:
            value = f"{as_text(value)}: {member[key]}"
        if key not in ("abuse", "with") and not (key == "writes" and member.get(key) is True):
            member.put(key, value, row.places[key])
    return member
