"""The steps that run round the rows: the top-level `setup` and `finally`, and each user's sign-in and sign-out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from matrix.kinds.actions import oauth
from matrix.language.errors import Place, Problem, nearest
from matrix.language.reader import Map
from matrix.language.templates import Ref
from matrix.language.types import BUILT_IN_USERS, Key, Plan, Row, Step
from matrix.plan.definitions import Definitions, cycles, unknown
from matrix.plan.rows import RowBuilder, writes
from matrix.plan.sequences import Sequence
from matrix.plan.walk import template_uses

_NAMES_A_USER = re.compile(r"(?i)(user|name|mail|login|identifier)\]?$")


class _Routine(NamedTuple):
    row: Row
    sequence: Sequence


def captures_of(row: Row | None) -> frozenset[str]:
    steps = row.steps if row else []
    granted = (*oauth.TOKENS, oauth.CLAIMS) if any(step.action == "oauth" for step in steps) else ()
    return frozenset(name for step in steps for name in step.captures if name).union(granted)


def _grant(user: Map) -> Step:
    """A provider may well show who signs in and to which client, though the file keeps those secret."""
    spec, grant = Map(user.places["oauth"]), user["oauth"]
    spec.put("oauth", grant, spec.place)
    login = grant["login"] if isinstance(grant.get("login"), dict) else {}
    shown = [grant.get("client_id"), *(value for name, value in login.items() if _NAMES_A_USER.search(str(name)))]
    refs = [use.name for use in template_uses(shown) if isinstance(use.name, Ref)]
    return Step("oauth", spec, "oauth", reveals=[ref.path[0] for ref in refs if ref.root == "secrets"])


class Routines:
    def __init__(self, builder: RowBuilder, settings: Map) -> None:
        self._builder, self._plan = builder, builder.plan
        self._routines: list[_Routine] = []
        self.captured: frozenset[str] = frozenset()
        """The vars that `setup` gives."""
        plan = self._plan
        plan.setup = self._compile("setup", settings, "setup", "setup")
        if plan.setup:
            self.captured = self._routines[0].sequence.captured
        plan.cleanup = self._compile("finally", settings, "finally", "finally")
        for name, user in plan.definitions["users"].items():
            sign_in = self._compile(f"the sign-in of {name}", user, "sign_in", "steps")
            if user and user.get("oauth"):
                sign_in = sign_in or self._row(f"the sign-in of {name}", user.places["oauth"], "steps", [])
                sign_in.phases["steps"].insert(0, _grant(user))
                builder.definitions.captured_secrets |= {f"{name}.{token}" for token in oauth.TOKENS}
            if sign_in:
                plan.sign_ins[name] = sign_in
            if sign_out := self._compile(f"the sign-out of {name}", user, "sign_out", "finally", captures_of(sign_in)):
                plan.sign_outs[name] = sign_out

    def _compile(
        self, title: str, owner: Map | None, key: str, phase: str, more: frozenset[str] = frozenset()
    ) -> Row | None:
        if not owner or owner.get(key) is None:
            return None
        builder, at = self._builder, owner.places[key]
        sequence = builder.sequencer.compile(
            {phase: builder.sequencer.listed(owner, key)}, Map(at), self.captured | more
        )
        steps = sequence.phases.get(phase, [])
        if self._plan.read_only and key in ("setup", "finally"):
            steps = [step for step in steps if not writes(step)]
        row = self._row(title, at, phase, steps)
        self._routines.append(_Routine(row, sequence))
        return row if steps else None

    def _row(self, title: str, at: Place, phase: str, steps: list[Step]) -> Row:
        return Row(title, title, at, Map(at), {phase: steps}, {}, self._builder.definitions.vars, -1, in_turn=True)

    def link(self) -> None:
        for row, sequence in self._routines:
            self._builder.link(row, sequence, [], set(), {})


def users_of(row: Row) -> set[str]:
    return {name for kind, name in row.uses if kind in ("users", "signed_in")}


def link_users(plan: Plan, definitions: Definitions) -> Iterator[Problem]:
    """Give each row all that its users' sign-ins reach, and check the values that templates ask of them."""
    graph = {name: users_of(row) - {name} for name, row in plan.sign_ins.items()}
    for cycle in cycles(graph):
        yield Problem(plan.sign_ins[cycle[0]].place, f"these users' sign-ins need each other: {' → '.join(cycle)}")
    own: dict[str, frozenset[Key]] = {}
    for name in plan.definitions["users"].keys() - set(BUILT_IN_USERS):
        routines = filter(None, (plan.sign_ins.get(name), plan.sign_outs.get(name)))
        own[name] = definitions.reach(frozenset({("users", name)})).keys.union(*(row.uses for row in routines))
    for row in (*plan.rows.values(), *plan.routines) if own else ():
        met: set[str] = set()
        while fresh := (users_of(row) & own.keys()) - met:
            row.uses, met = row.uses.union(*(own[name] for name in fresh)), met | fresh
    captures = {name: captures_of(plan.sign_ins.get(name)) for name in own}
    anyone = frozenset[str]().union(*captures.values())
    for use in set(definitions.user_values):
        ref, at = use.name, use.place
        assert isinstance(ref, Ref)
        name, value = ref.path[0], ".".join(ref.path[1:2])
        if ref.root == "user" and name not in anyone:
            yield Problem(at, f"`{ref}`: no user's `sign_in` captures `{name}`{nearest(name, anyone)}")
        elif ref.root == "users" and name not in captures:
            yield Problem(at, unknown("users", name, captures))
        elif ref.root == "users" and value not in captures[name]:
            yield Problem(at, f"`{ref}`: the `sign_in` of {name} captures no `{value}`{nearest(value, captures[name])}")
