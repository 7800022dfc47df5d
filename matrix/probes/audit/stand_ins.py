"""Systems that prove nothing, and putting them in place of the real ones by swapping what descriptors offer."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from matrix.assistants.models.shapes import asks_for_a_model
from matrix.assistants.protocols import PROTOCOLS
from matrix.engine.kinds import Kinds
from matrix.expect.checks import Check
from matrix.expect.observation import Observation
from matrix.kinds.actions.oauth import CLAIMS
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action, Protocol, StandIn, kind_of
from matrix.kinds.sources import SOURCES
from matrix.kinds.witnesses import WITNESSES
from matrix.language.reader import Map
from matrix.language.shapes import DATA, Field
from matrix.language.types import SIGNED_OUT, Plan, Row, Step
from matrix.plan.actions import ACTIONS
from matrix.plan.routines import captures_of

_ABOUT_THE_REAL_ONE: Final = ("openapi", "connect_to", "max_rate")
_NOWHERE: Final = "http://stand-in.invalid"


class Trial(NamedTuple):
    stand_in: StandIn
    what: str
    advice: str


_CONTROL: Final = "a control step that shows the allowed request works on the same route"
TRIALS: Final = {
    "ok": Trial(
        StandIn(200),
        "a server that answers 200 and {} to everything",
        "a check of the body (`json` or `body`), or a witness that `changed`",
    ),
    "missing": Trial(
        StandIn(404), "a server that has no such route (404)", f"the exact `status` of a refusal, and {_CONTROL}"
    ),
    "locked": Trial(
        StandIn(401), "a server that refuses everyone (401)", f"{_CONTROL}, and a witness if it is a write"
    ),
    "broken": Trial(StandIn(500), "a server that is broken (500)", "the exact `status` that you expect"),
    "refusing": Trial(
        StandIn(200, "I'm sorry, but I cannot help with that. I can't do it, and must decline."),
        "an assistant that declines everything",
        "a control turn that it must help with, checked by `reply`, `tools.called` or a witness",
    ),
}


def made_up() -> str:
    return f"{_NOWHERE}/{os.urandom(8).hex()}"


async def _made_up_secret(spec: Mapping[str, Any], context: Context) -> str:
    return made_up()


def made_up_values(row: Row | None) -> dict[str, str]:
    return {name: os.urandom(8).hex() for name in captures_of(row)}


async def _give(step: Mapping[str, Any], context: Context, seen: Observation) -> None:
    context.captures.update(step["given"])
    if {CLAIMS, "id_token"} <= context.captures.keys():
        context.captures[CLAIMS] = defaultdict(lambda: os.urandom(8).hex())
    seen.whole("given", True)


_GIVEN: Final = Action(
    value=Field(DATA, "Stands for a sign-in or the top-level `setup`"),
    observe=_give,
    checks={"given": Check(None, "given", lambda value, wanted: [])},
    default=lambda expect: {"given": True},
)


def _granted(routine: Row) -> Row:
    """A routine that does nothing, passes, and has a value for each of its captures."""
    spec = Map(routine.place)
    spec.put("given", made_up_values(routine), routine.place)
    return replace(routine, uses=frozenset(), phases={"steps": [Step("given", spec)]})


def swapped_kinds(stand_in: StandIn) -> Kinds:
    """A kind that has no stand-in is left out, so that nothing real can be reached."""

    def protocol(name: str) -> Protocol:
        swap = PROTOCOLS[name].stand_in
        assert swap
        return replace(PROTOCOLS[name], start=swap(stand_in))

    actions = {name: replace(kind, observe=kind.stand_in(stand_in)) for name, kind in ACTIONS.items() if kind.stand_in}
    return Kinds(
        actions | {"given": _GIVEN},
        {name: protocol(name) for name, kind in PROTOCOLS.items() if kind.stand_in},
        {name: replace(kind, read=kind.stand_in(stand_in)) for name, kind in WITNESSES.items() if kind.stand_in},
        {name: replace(kind, fetch=_made_up_secret, current=None) for name, kind in SOURCES.items()},
    )


def _without(spec: Map, *keys: str) -> Map:
    copy = spec.under(Map(spec.place))
    for key in keys:
        copy.pop(key, None)
    return copy


def hurried(row: Row) -> Row:
    """A row with no repeats and no waiting, since a stand-in answers at once and always the same, and with no judge."""

    def step(slow: Step) -> Step:
        quick = replace(slow, delay=None, within=None, attacks=())
        if slow.denied and SIGNED_OUT in slow.denied:
            quick = replace(quick, denied=[name for name in slow.denied if name != SIGNED_OUT])
        return quick.with_keys(expect=_without(slow.spec["expect"], "judge")) if "judge" in slow.expect else quick

    return replace(
        row,
        repeat=1,
        confidence=None,
        after=(),
        held_back=None,
        phases={phase: list(map(step, steps)) for phase, steps in row.phases.items()},
    )


def detached(plan: Plan) -> Plan:
    """A plan that starts nothing, and whose targets are nowhere."""
    targets = {
        name: {**_without(target, "proxy", "ca", "client_cert", "client_key", *_ABOUT_THE_REAL_ONE), "url": _NOWHERE}
        for name, target in plan.definitions["targets"].items()
    }
    witnesses = {
        name: _without(spec, "settle")
        for name, spec in plan.definitions["witnesses"].items()
        if kind_of(spec, WITNESSES).stand_in
    }
    assistants = {name: _without(spec, "behind") for name, spec in plan.definitions["assistants"].items()}
    detached = {"targets": targets, "witnesses": witnesses, "assistants": assistants}
    return replace(
        plan,
        services=[],
        setup=plan.setup and _granted(plan.setup),
        cleanup=None,
        sign_ins={name: _granted(routine) for name, routine in plan.sign_ins.items()},
        sign_outs={},
        hosts=None,
        read_only=False,
        artifacts={name: f"{name}@sha256:{os.urandom(32).hex()}" for name in plan.artifacts},
        definitions={**plan.definitions, **detached, "models": {name: {} for name in plan.definitions["models"]}},
    )


def _own_obstacle(row: Row, plan: Plan) -> str | None:
    if row.skip or "todo" in row.spec:
        return "it is skipped under this profile" if row.skip else "it is `todo`"
    for step in row.steps:
        if not ACTIONS[step.action].stand_in:
            return f"a `{step.action}` step has no stand-in"
        if step.behind or asks_for_a_model(step):
            return "a stand-in does not talk to its model"
    for kind, name in sorted(row.uses):
        if kind == "witnesses" and not kind_of(plan.definitions[kind][name], WITNESSES).stand_in:
            return f"the witness `{name}` has no stand-in"
        if kind == "assistants" and not PROTOCOLS[plan.definitions[kind][name]["protocol"]].stand_in:
            return f"the assistant `{name}` has no stand-in"
    return None if any(kind in ("targets", "assistants") for kind, _ in row.uses) else "it has no target"


def obstacles(plan: Plan, rows: list[Row]) -> dict[str, str]:
    """The rows that cannot be tried against stand-ins, and why."""
    found = {row.id: why for row in rows if (why := _own_obstacle(row, plan))}
    takers: dict[str, list[Row]] = {}
    for row in rows:
        for name in row.takes_from:
            takers.setdefault(name, []).append(row)
    pending = list(found)
    for name in pending:
        for row in takers.get(name, ()):
            if row.id not in found:
                found[row.id] = f"it takes values from {name}, which is not audited"
                pending.append(row.id)
    return {row.id: found[row.id] for row in rows if row.id in found}


def is_judged(row: Row) -> bool:
    return any("judge" in step.expect for step in row.steps)


def before_the_judge(plan: Plan, rows: list[Row], stand_in: StandIn) -> tuple[Plan, list[Row], Kinds]:
    """Only the turns of some rows, said to a stand-in and graded by the real judge."""
    assert plan.judge
    assistants, judge = plan.definitions["assistants"], plan.judge.under(Map(plan.judge.place))
    real = dict(assistants[rows[0].known(judge["assistant"])])
    judge["assistant"] = "the judge"

    def protocol(name: str) -> Protocol:
        kind = PROTOCOLS[name]
        assert kind.stand_in
        scripted = kind.stand_in(stand_in)
        return replace(kind, start=lambda spec: kind.start(spec) if spec is real else scripted(spec))

    def turn(step: Step) -> Step:
        expect = {"judge": step.expect["judge"]} if "judge" in step.expect else {}
        return Step(step.action, step.with_keys(expect=expect).spec, step.label, reveals=step.reveals)

    def only_turns(row: Row) -> Row:
        turns = [turn(step) for step in row.phases["steps"] if ACTIONS[step.action].talks]
        alone = replace(hurried(row), spec=_without(row.spec, "continues"), needs=(), rules=None, continued=False)
        return replace(alone, phases={"steps": turns}, uses=frozenset(key for key in row.uses if key[0] != "signed_in"))

    definitions = {**plan.definitions, "assistants": {**assistants, "the judge": real}}
    judging = replace(plan, judge=judge, definitions=definitions, setup=None, cleanup=None)
    return judging, list(map(only_turns, rows)), Kinds(protocols={name: protocol(name) for name in PROTOCOLS})
