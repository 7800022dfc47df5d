"""Whether a row's refusals have a control outside the row, which a stand-in cannot show by itself."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from matrix.language.graphql import asked_by
from matrix.language.templates import Ref, Template
from matrix.language.types import Plan, Row, Step
from matrix.language.values import as_text
from matrix.plan.actions import ACTIONS
from matrix.plan.links import needed_by
from matrix.results.access import same_route
from matrix.wire.calls import method_of


class _Request(NamedTuple):
    address: str
    method: str
    route: str


def _outline(value: object, row: Row) -> str:
    """With `{}` for what is known only in the run."""
    if not isinstance(value, Template):
        return as_text(value)
    texts = []
    for part in value.parts:
        if isinstance(part, Ref) and part.root in ("env", "ports"):
            texts.append(f"<{part}>")
        elif isinstance(part, Ref):
            written = row.vars.get(part.path[0]) if part.root == "vars" and len(part.path) == 1 else None
            known = row.known(Template(value.source, [part], value.place, value.escape, as_text))
            texts.append(_outline(written, row) if isinstance(written, Template) else "{}" if known is None else known)
        else:
            texts.append(part)
    return "".join(texts)


def _request(step: Step, row: Row, plan: Plan) -> _Request:
    request = step.value
    target = plan.definitions["targets"].get(row.known(request.get("target")), {})
    method = method_of(row.partly_known(request))
    if asked := asked_by(row.partly_known(request)):
        method = str(asked)
    route = _outline(request.get("url", request.get("path", "")), row)
    return _Request(_outline(target.get("url", ""), row), method, re.split(r"[?#]", route)[0].removeprefix("/"))


def _requests(row: Row, plan: Plan, refused: bool) -> Iterator[_Request]:
    for one in [replace(row, vars=variables) for variables in row.samples] or [row]:
        for step in row.phases.get("steps", ()) if refused else row.steps:
            action = ACTIONS[step.action]
            if action.operation and action.only_denies(step, one) == refused and not step.no_control:
                yield _request(step, one, plan)


def refuses(row: Row) -> bool:
    return any(ACTIONS[step.action].operation and ACTIONS[step.action].only_denies(step, row) for step in row.steps)


class Controls:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tables: dict[str, list[Row]] = {}
        for row in plan.rows.values():
            self._tables.setdefault(row.base, []).append(row)
        self._allowed: dict[str, set[_Request]] = {}

    def _of_table(self, base: str) -> set[_Request]:
        if base not in self._allowed:
            rows = (row for row in self._tables[base] if not row.skip)
            self._allowed[base] = {request for row in rows for request in _requests(row, self._plan, refused=False)}
        return self._allowed[base]

    def cover(self, row: Row) -> bool:
        """Whether each refusal has `no_control`, or the same request is allowed in its table or a row that it needs."""
        plan = self._plan
        needed = (plan.rows[name] for name in needed_by(plan, [row]))
        allowed = self._of_table(row.base).union(*(_requests(one, plan, refused=False) for one in needed))
        return "no_control" in row.spec or all(
            any(one[:2] == other[:2] and same_route(one.route, other.route) for other in allowed)
            for one in _requests(row, plan, refused=True)
        )
