"""The shape of a step, from the actions' descriptors."""

from typing import Any, Final

from matrix.actions import ACTIONS
from matrix.expect.checks import TIME
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.fields import CAPTURES
from matrix.language.reader import Map
from matrix.language.shapes import Field, ListOf, Name, Obj, Variants

_WITNESSES: Final = ListOf(Name("witnesses"), single=True)


def _no_headers(step: Map) -> str | None:
    captures = step["capture"].values() if isinstance(step.get("capture"), dict) else ()
    if any(isinstance(capture, dict) and "header" in capture for capture in captures):
        return "only an `http` step has headers to capture"
    return None


def _step(name: str, action: Action[Any]) -> Obj:
    expectations = {key: check.field for key, check in {**action.checks, "time": TIME}.items() if check.field}
    expectations["unchanged"] = Field(_WITNESSES, "These read the same before and after")
    expectations["changed"] = Field(_WITNESSES, "These read differently")
    expectations |= action.expects_afterwards
    fields = {
        name: action.value._replace(required=True),
        **action.keys,
        "name": Field(s.PROSE, "Shown in reports"),
        "expect": Field(Obj(f"{name} expect", expectations, empty=False), "What must hold"),
        "capture": Field(CAPTURES, "Values to keep as vars"),
        "reveals": Field(ListOf(Name("secrets"), single=True), "Secrets that this step is meant to receive"),
        "delay": Field(s.DURATION, "Wait this long first"),
        "within": Field(s.TIME_LIMIT, "Try again until the expectations hold"),
    }
    rules = action.rules if "headers" in action.checks else (*action.rules, _no_headers)
    return Obj(f"{name} step", fields, *rules)


STEP: Final = Variants("step", {name: _step(name, action) for name, action in ACTIONS.items()})
