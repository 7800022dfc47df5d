"""`attacks` as it is written, which attacks apply to a request, and what they and `signed_out` ask of their row."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

from matrix.kinds.drivers import places
from matrix.language import scalars as s
from matrix.language.errors import Problem
from matrix.language.shapes import Either, Field, ListOf, Obj, Variants
from matrix.language.templates import Template
from matrix.language.types import SIGNED_OUT, Attack, Plan, Row, Step
from matrix.plan.probes import probes

_IN_ALL: Final = ("injection", "extra_fields", "fetch", "bypass")
_ALLOW: Final = Obj(
    "extra_fields", {"allow": Field(ListOf(s.FIXED, single=True, templated=False), "Fields that may be set", True)}
)
_GUESSING: Final = Obj(
    "guessing",
    {
        "name": Field(s.FIXED, "The field that holds the user's name", required=True),
        "password": Field(s.FIXED, "The field that holds the password", required=True),
        "tries": Field(s.whole(2, 1000), "How many wrong passwords must stop the right one; by default 20"),
    },
)
_WITH_OPTIONS: Final = Variants(
    "attack",
    {
        "extra_fields": Obj("extra_fields attack", {"extra_fields": Field(_ALLOW, "Fields that are not sent", True)}),
        "guessing": Obj("guessing attack", {"guessing": Field(_GUESSING, "Wrong passwords on a sign-in", True)}),
    },
)
ATTACKS: Final = Field(
    ListOf(Either(text=s.one_of("all", *_IN_ALL, "replay"), mapping=_WITH_OPTIONS), single=True, templated=False),
    "Send this request again with one thing altered; `all` is `injection`, `extra_fields`, `fetch` and `bypass`",
)


def typed(written: list[Any]) -> list[Attack]:
    found = {name: Attack(name, named=False) for name in _IN_ALL if "all" in written}
    for item in written:
        if isinstance(item, str) and item != "all":
            found[item] = Attack(item)
        elif isinstance(item, dict) and (options := item.get("extra_fields")):
            found["extra_fields"] = Attack("extra_fields", allow=options.get("allow") or ())
        elif isinstance(item, dict) and (options := item.get("guessing")):
            fields = options.get("name") or "", options.get("password") or ""
            found["guessing"] = Attack("guessing", True, (), *fields, options.get("tries") or 20)
    return list(found.values())


def hindrance(attack: Attack, step: Step, request: Mapping[str, Any]) -> str | None:
    """Why an attack does not apply to an `opened` request, if there is a reason."""
    unknown = any(isinstance(request.get(part), Template) for part in ("query", "form", "json", "body"))
    if attack.name == "bypass":
        return None if step.denied else "it tries to get round the refusals of `denied`, and this step has none"
    if unknown:
        return None
    if attack.name == "injection" and not places.values_of(request, step.outline):
        return "the request has no value in its path, query or body"
    if attack.name == "extra_fields" and not places.objects_of(request):
        return "the request has no JSON object, form or GraphQL variables"
    if attack.name == "fetch" and not places.urls_of(request):
        return "no value of the request is a URL"
    names = {place.name for place in places.values_of(request)}
    if attack.name == "guessing" and (lacking := {attack.name_field, attack.password_field} - names):
        return f"the request has no field `{min(lacking)}`"
    return None


def link(row: Row, plan: Plan) -> Iterator[Problem]:
    """Check the attacks of a row, and tag it for those that apply."""
    for phase, step in ((phase, step) for phase, steps in row.phases.items() for step in steps):
        at = step.spec.places.get("attacks", step.spec.place)
        if step.attacks and (phase != "steps" or row.order < 0):
            yield Problem(at, "`attacks` belongs in the `steps` of a row")
        for attack in step.attacks if isinstance(step.value, dict) else ():
            if not (why := hindrance(attack, step, places.opened(row.partly_known(step.value)))):
                row.implied_tags += tuple(probes().tags_of(attack.name))
            elif attack.named:
                yield Problem(at, f"the attack `{attack.name}` does not apply: {why}")
        if SIGNED_OUT in (row.known(step.denied) or ()):
            row.exclusive = row.in_turn = True
            if (actor := row.known(step.actor)) not in plan.sign_outs or actor not in plan.sign_ins:
                who = f"{actor} has none" if actor else "the step has no `as`"
                why = f"`{SIGNED_OUT}` needs an actor with a `sign_in` and a `sign_out`, and {who}"
                yield Problem(step.spec.places["denied"], why)


def locks_an_account(step: Step) -> bool:
    return any(attack.name == "guessing" for attack in step.attacks)
