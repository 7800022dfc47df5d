"""What a sweep reads, and what it leaves out."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from matrix.engine.outcome import Worked
from matrix.engine.session import Session
from matrix.kinds.context import Context
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.graphql import asked_by
from matrix.language.loose import listed, mapping
from matrix.language.names import is_like
from matrix.language.openapi import Operation
from matrix.language.templates import Template
from matrix.language.types import Row, Step
from matrix.language.values import as_text
from matrix.plan.links import needed_by
from matrix.probes.filling import WAYS, Filling
from matrix.results.access import name_of, origin_key, same_route
from matrix.secrets.names import SIGN_OUT
from matrix.wire.calls import method_of
from matrix.wire.origins import split_url

_PAGING: Final = {"offset": r"(page)?(offset|skip)|start(index|at)?", "page": r"page(number|num|no|index)?"}


class Reading(NamedTuple):
    route: str
    request: Mapping[str, Any]
    outline: str | None
    protected: bool = False
    """The description says that it needs a credential, and `public` does not list it."""
    operation: Operation | None = None
    """The one that it was made from."""
    hops: int = 0
    """How many redirects led to it."""

    @property
    def key(self) -> str:
        return str(sorted(self.request.items()))


def _outlined(value: Any, context: Context) -> str:
    """With `{}` for what is not known here."""
    if not isinstance(value, Template):
        return str(value)
    try:
        return value.outline(context.scope)
    except Inconclusive:
        return "".join(part if isinstance(part, str) else "{}" for part in value.parts)


class Readings:
    def __init__(
        self, options: Mapping[str, Any], context: Context, session: Session, row: Row, worked: list[Worked]
    ) -> None:
        self._target, self._excepted = options["target"], options.get("except", ())
        self._context, self._plan, self._api = context.apart(), session.plan, session.apis.get(self._target)
        needed = sorted(needed_by(session.plan, [row]))
        self._origin = own = http.prepare({"target": self._target}, self._context).origin
        origin = origin_key(own.scheme, own.host, own.port, context.scope.roots["ports"])
        everything = [*worked, *(one for name in needed for one in session.worked.get(name, ()))]
        self._worked = [one for one in everything if one.request["origin"] == origin]
        self._captures = [context.captures, session.fixtures, *(session.captures.get(name, {}) for name in needed)]
        self._marked = {route for row, step in self._marked_steps() for route in self._routes_of(row, step)}
        self.unfilled: list[str] = []
        self.left_out: list[str] = []
        self.writing: list[str] = []
        """Those that were left out because they change something."""

    def _marked_steps(self) -> Iterator[tuple[Row, Step]]:
        """Those that the file says change something, in any row, whether or not this run takes it."""
        plan = self._plan
        for row in (*plan.rows.values(), *plan.routines):
            whole = row.writes and len(row.phases.get("steps", ())) == 1
            for step in row.steps:
                alone = whole and step.writes is not False and step in row.phases["steps"]
                if step.action == "http" and (step.writes or alone or row in plan.sign_outs.values()):
                    yield row, step

    def _routes_of(self, row: Row, step: Step) -> list[str]:
        request = row.partly_known(step.value)
        if (asked := asked_by(request)) and method_of(request) != "GET":
            return str(asked).split(", ")
        targets = self._plan.definitions["targets"]
        target = targets.get(row.known(request.get("target")), targets[self._target])
        url = _outlined(request.get("url", target["url"]), self._context).partition("?")[0]
        path = _outlined(request.get("path", ""), self._context).partition("?")[0]
        try:
            origin, base, _ = split_url(url)
        except Inconclusive:  # it is known only in its own row, so it may be here
            origin, base = self._origin, re.sub(r"^([a-z]+://)?[^/]*", "", url)
        whole = f"{base.rstrip('/')}/{path.lstrip('/')}".rstrip("/")
        if origin != self._origin or method_of(request) != "GET":
            return []
        return [f"GET {whole}", *(str(asked).split(", ") if asked else ())]

    def _writes(self, route: str) -> bool:
        """A route that is named for signing out is not tried, since a fixed token would be lost for good."""
        if not route.startswith("GET "):
            return bool(route) and route in self._marked
        route = route.rstrip("/")
        named = SIGN_OUT.fullmatch(route.rpartition("/")[2].partition(".")[0])
        return bool(named) or any(same_route(route, one) for one in self._marked)

    def is_left_out(self, name: str, *routes: str) -> bool:
        """`routes` are those of its request as it is sent."""
        patterns = [" ".join(pattern.split()).casefold() for pattern in self._excepted]
        names = [one.casefold() for one in (*name.split(", "), *routes)]
        if any(is_like(one, pattern) for one in names for pattern in patterns):
            self.left_out.append(name)
            return True
        if writes := any(map(self._writes, routes)):
            self.writing.append(name)
        return writes

    def _paged(self, request: Mapping[str, Any], operation: Operation | None) -> Mapping[str, Any]:
        """With the `pages` that the operation's parameters show, unless the file gives its own."""
        if not (self._api and operation) or "pages" in {**self._plan.definitions["targets"][self._target], **request}:
            return request
        for (where, name), parameter in operation.parameters.items():
            schema = self._api.description.schema_of(parameter)
            if where == "query" and not {"integer", "number"}.isdisjoint(listed(schema.get("type", "integer"))):
                for way, names in _PAGING.items():
                    if re.fullmatch(names, re.sub("[^a-z]", "", name.lower())):
                        return {**request, "pages": {way: name, "described": True}}
        return request

    def _described(self) -> Iterator[Reading]:
        if not (api := self._api):
            return
        vault, public = self._context.resources.vault, set(api.stored["public"])
        plain = [
            {name: value for name, value in one.items() if not vault.holds(as_text(value))} for one in self._captures
        ]
        filling = Filling(api, plain, self._worked)
        base = http.prepare({"target": self._target}, self._context).target.partition("?")[0].rstrip("/")
        for operation in api.operations:
            if operation.method != "GET" or self.is_left_out(operation.route):
                continue
            choices = filling.choices(operation)
            if lacking := [name for (_, name), values in choices.items() if not values]:
                self.unfilled.append(f"{operation.route}: nothing was captured for `{lacking[0]}`")
            elif (ways := math.prod(map(len, choices.values()))) > WAYS:
                self.unfilled.append(f"{operation.route}: only {WAYS} of {ways:,} ways were read")
            protected = api.description.protects(operation) and operation.route not in public
            for request in filling.requests(operation):
                if not self.is_left_out(operation.route, f"GET {base}{request['path']}"):
                    whole = self._paged({"target": self._target, **request}, operation)
                    yield Reading(operation.route, whole, api.base + operation.path, protected, operation)

    def _repeated(self) -> Iterator[Reading]:
        api = self._api
        operations = {operation.route: operation for operation in api.operations} if api else {}
        for step, request, effect in ((one.step, one.request, one.effect) for one in self._worked):
            if step.action != "http" or effect != "read" or request["method"] in ("HEAD", "OPTIONS"):
                continue
            route, path = name_of(request), f"{request['method']} {request['path']}"
            described = api.finder.find(request["method"], request["path"]) if api else None
            sent = route.split(", ") if "operations" in request else [path]
            if not (self.is_left_out(route, *sent) or self.is_left_out(described or path) or step.writes):
                whole = {key: one for key, one in step.value.items() if key != "race"}
                yield Reading(route, self._paged(whole, operations.get(described or "")), step.outline)

    def all(self) -> list[Reading]:
        once: dict[str, Reading] = {}
        for reading in (*self._described(), *self._repeated()):
            once.setdefault(reading.key, reading)
        return list(once.values())

    def variations(self, reading: Reading) -> Iterator[Reading]:
        """With each value of each optional boolean and enum. One such as `purge` may do harm, even on a GET."""
        if not (self._api and reading.operation and self._plan.may_lose(self._target)):
            return
        for (where, name), parameter in reading.operation.parameters.items():
            if where == "query" and not parameter.get("required"):
                for value in self._api.description.choices_of(parameter)[:WAYS]:
                    query = {**mapping(reading.request.get("query")), name: value}
                    yield reading._replace(request={**reading.request, "query": query})
