"""The shape of a step, from the actions' descriptors."""

from typing import Final

from msgspec.structs import replace

from matrix.assistants.models import shapes as models
from matrix.expect.checks import TIME
from matrix.kinds.drivers import replies
from matrix.language import scalars as s
from matrix.language.fields import CAPTURES, expected, needs
from matrix.language.reader import Map
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Variants
from matrix.language.types import Step
from matrix.plan import attacks
from matrix.plan.actions import ACTIONS

_WITNESSES: Final = ListOf(Name("witnesses"), single=True)
_USERS: Final = ListOf(Name("users"), single=True)
AS: Final = Field(Name("users"), "Send its requests as this user")
NO_CONTROL: Final = Field(s.PROSE, "Why nothing in the run can show its checks registering, so that it is no caveat")
_REFUSAL: Final = Obj(
    "refusal",
    {key: check.field for key, check in replies.CHECKS.items() if check.field},
    empty=False,
)
REFUSED: Final = ListOf(_REFUSAL, single=True)
_DENIED: Final = Either(
    items=_USERS,
    mapping=Obj(
        "denied",
        {
            "except": Field(
                ListOf(Name("users"), single=True, empty=True), "All other users, `anonymous` and `forged`", True
            )
        },
    ),
)
_ANY_STEP: Final = {
    "name": Field(s.PROSE, "Shown in reports"),
    "as": AS,
    "no_control": NO_CONTROL,
    "writes": Field(
        s.FIXED_FLAG, "For `read_only` profiles: true skips its row, or this top-level step; false lets it be sent"
    ),
}


def _has_a_control(step: Map) -> str | None:
    if (keys := step.keys() & {"denied", "attacks"}) and expected(step) & {"unreachable", "statuses"}:
        return f"`{min(keys)}` takes the step's own reply as its control, so it cannot be a `race` or `unreachable`"
    return None


def _no_headers(step: Map) -> str | None:
    captures = step["capture"].values() if isinstance(step.get("capture"), dict) else ()
    if any(isinstance(capture, dict) and "header" in capture for capture in captures):
        return "only an `http` step has headers to capture"
    return None


def _step(name: str) -> Obj:
    action = ACTIONS[name]
    expectations = {key: check.field for key, check in {**action.checks, "time": TIME}.items() if check.field}
    expectations["unchanged"] = Field(_WITNESSES, "These read the same before and after")
    expectations["changed"] = Field(_WITNESSES, "These read differently")
    negated = Obj(f"{name} expect", dict(expectations), empty=False)
    expectations |= action.expects_afterwards
    expectations |= {key: check.field for key, check in models.CHECKS.items() if check.field}
    expectations["not"] = Field(negated, "These must not all hold", packs_only=True)
    expect = Obj(f"{name} expect", expectations, empty=False)
    sighted = Obj(expect.name, {key: expectations[key] for key in action.checks if key in expectations}, empty=False)
    fields = {
        name: replace(action.value, required=True),
        **action.keys,
        **_ANY_STEP,
        "expect": Field(expect, "What must hold"),
        "blind_unless": Field(
            sighted, "What shows that the step was a real test; else a pass has a caveat", packs_only=True
        ),
        "only_if": Field(
            Obj("only_if", {"holds": Field(sighted, "The expectation", True), "else": Field(s.PROSE, "Why not", True)}),
            "What a probe needs in order to apply; else its row is `skipped`",
            packs_only=True,
        ),
        "capture": Field(CAPTURES, "Values to keep as vars"),
        "reveals": Field(
            ListOf(Name("secrets"), single=True), "Secrets, or `private.USER`, that this step is meant to receive"
        ),
        "behind": models.BEHIND,
        **({"model": models.SCRIPT} if action.scripts else {}),
        "delay": Field(s.DURATION, "Wait this long first"),
        "within": Field(s.TIME_LIMIT, "Try again until the expectations hold"),
    }
    rules = action.rules if "headers" in action.checks else (*action.rules, _no_headers)
    if action.talks:
        fields["denied"] = Field(_DENIED, "For whom this scripted call, or this approval, must do nothing")
    if action.relays or action.operation:
        fields["denied"] = Field(
            _DENIED, "Who must be refused this very request: users, `anonymous`, `forged`, `cross_site`, `signed_out`"
        )
        fields["refused"] = Field(REFUSED, "What refusals look like; by default the target's, or 401, 403 or 404")
        rules = (*rules, _has_a_control, needs("refused", "denied"))
    if action.attackable:
        fields["attacks"] = attacks.FIELD
    return Obj(f"{name} step", fields, *rules)


USE: Final = Obj(
    "use step",
    {
        "use": Field(s.FIXED, "Take the steps of this flow", required=True),
        "with": Field(MapOf(s.VAR_NAME, DATA, templated=False), "A value for each of its parameters"),
        "to": Field(Name("assistants"), "The assistant for its `say` steps that name none"),
        **_ANY_STEP,
    },
)
_ACTING: Final = {name: _step(name) for name, action in ACTIONS.items() if action.written}
STEP: Final = Variants("step", {**_ACTING, "use": USE})
READY: Final = Variants("step", _ACTING)
"""A service's step, which runs before any flow could."""


ONLY_IN_PACKS: Final = ("blind_unless", "only_if", "or_resume", "or_fails", "joins", "hijack")
_TYPED: Final = {
    **{key: key for key in ("name", "reveals", "delay", "within", "refused", "writes", "no_control")},
    **{key: key for key in ("denied", "blind_unless", "only_if", "behind")},
    "model": "script",
    "as": "actor",
    "capture": "captures",
}
"""The field of a Step for each key that is not its action's."""


def typed(action: str, compiled: Map, label: str = "") -> Step:
    spec = Map(compiled.place, compiled.places)
    spec.update({key: value for key, value in compiled.items() if key not in _TYPED and key != "attacks"})
    fields = {_TYPED[key]: value for key, value in compiled.items() if key in _TYPED and value is not None}
    return Step(action, spec, label, **fields)
