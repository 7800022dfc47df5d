"""`sweep`: all that can be read of a target, read as everyone. The leak scan of each reply is the test."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Final, NamedTuple
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from matrix.engine.outcome import Outcome, Worked
from matrix.engine.session import Session
from matrix.engine.variants import Control, Variant, answered
from matrix.expect.observation import Finding, Observation, broken, unobserved
from matrix.kinds.actions.sweep import options_of
from matrix.kinds.context import Context, finish, until
from matrix.kinds.drivers import http, operations
from matrix.language.errors import Inconclusive
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, Row
from matrix.language.values import as_text, plural
from matrix.plan.links import needed_by
from matrix.probes.filling import WAYS, Filling
from matrix.probes.refusals import failed_check
from matrix.results.access import name_of, origin_key, status_of

_LIMIT: Final = 5000
_AT_ONCE: Final = 8
_HOPS: Final = 3
_IN_FULL: Final = 20
"""Of the readings that went wrong in one way, so many are stored."""
_NARROW: Final = "narrow it with `{target, except: [GET /path/*], as: [USER]}`"
_SIGNS_OUT = re.compile(r"(?i)\b(log|sign)[-_]?(out|off)\b")


class Reading(NamedTuple):
    route: str
    request: Mapping[str, Any]
    outline: str | None
    protected: bool = False
    """The description says that it needs a credential, and `public` does not list it."""
    described: bool = False
    hops: int = 0
    """How many redirects led to it."""


async def _read(reading: Reading, outcome: Outcome, context: Context) -> list[Finding]:
    status = outcome.request["status"] if outcome.request else 0
    if (
        reading.protected
        and outcome.user == ANONYMOUS
        and outcome.request
        and outcome.request["access"] == "allowed"
        and status < 300
    ):
        advice = "if it is open on purpose, list it in the target's `public`"
        why = f"anonymous was answered {status} by {reading.route}, which the description protects; {advice}"
        return [replace(broken(why), breach=True)]
    if status in (502, 503, 504):
        return [unobserved(f"it was answered {status}, so nothing was shown")]
    return await answered(outcome, context)


class Sweep:
    def __init__(self, control: Control, session: Session, row: Row, worked: list[Worked]) -> None:
        self._control, self._session, options = control, session, options_of(control.step.value)
        self._target, self._excepted = options["target"], options.get("except", ())
        users = [name for name in session.plan.definitions["users"] if name not in BUILT_IN_USERS]
        self._names: list[str] = options.get("as", [ANONYMOUS, *users])
        needed = sorted(needed_by(session.plan, [row]))
        own = http.prepare({"target": self._target}, control.context.apart()).origin
        origin = origin_key(own.scheme, own.host, own.port, control.context.scope.roots["ports"])
        everything = [*worked, *(one for name in needed for one in session.worked.get(name, ()))]
        self._worked = [one for one in everything if one.request["origin"] == origin]
        self._captures = [
            control.context.captures,
            session.fixtures,
            *(session.captures.get(name, {}) for name in needed),
        ]
        self._notes: dict[str, list[str]] = {
            "not filled in": [],
            "left out": [],
            "not followed": [],
            "answered 5xx": [],
        }
        self._answers: dict[str, dict[str, int]] = {name: {} for name in (ANONYMOUS, *self._names)}
        """The status that each reader got for each request."""
        self._refused, self._unknown = set[str](), set[str]()
        """The users who were refused something, and those who were told that they are not signed in."""
        self._sent, self._read, self._troubled = 0, Counter[str](), Counter[str]()
        self._described_read = 0

    def _described(self) -> Iterator[Reading]:
        if not (api := self._session.apis.get(self._target)):
            return
        vault, public = self._control.context.resources.vault, set(api.stored["public"])
        plain = [
            {name: value for name, value in one.items() if not vault.holds(as_text(value))} for one in self._captures
        ]
        filling = Filling(api, plain, self._worked)
        for operation in api.operations:
            if operation.method != "GET" or self._is_left_out(operation.route):
                continue
            choices = filling.choices(operation)
            if lacking := [name for (_, name), values in choices.items() if not values]:
                self._notes["not filled in"].append(f"{operation.route}: nothing was captured for `{lacking[0]}`")
            elif (ways := math.prod(map(len, choices.values()))) > WAYS:
                self._notes["not filled in"].append(f"{operation.route}: only {WAYS} of {ways:,} ways were read")
            protected = api.description.protects(operation) and operation.route not in public
            for request in filling.requests(operation):
                outline = api.base + operation.path
                yield Reading(operation.route, {"target": self._target, **request}, outline, protected, described=True)

    def _is_left_out(self, *routes: str) -> bool:
        """A GET that signs its sender out would spoil all that follows."""
        patterns = [" ".join(pattern.split()).casefold() for pattern in self._excepted]
        named = any(
            one == pattern or fnmatchcase(one, pattern) for one in map(str.casefold, routes) for pattern in patterns
        )
        if left_out := named or bool(_SIGNS_OUT.search(routes[0])):
            self._notes["left out"].append(routes[0])
        return left_out

    def _readings(self) -> list[Reading]:
        readings, api = list(self._described()), self._session.apis.get(self._target)
        for step, request, effect in ((one.step, one.request, one.effect) for one in self._worked):
            if step.action != "http" or effect != "read" or request["method"] in ("HEAD", "OPTIONS"):
                continue
            route = name_of(request)
            described = api.finder.find(request["method"], request["path"]) if api else None
            if not self._is_left_out(*route.split(", "), f"{request['method']} {request['path']}", described or route):
                readings.append(
                    Reading(route, {key: one for key, one in step.value.items() if key != "race"}, step.outline)
                )
        once: dict[str, Reading] = {}
        for reading in readings:
            once.setdefault(str(sorted(reading.request.items())), reading)
        return list(once.values())

    async def _acting(self, name: str) -> Context:
        context = replace(self._control.context, captures={}, seats={})
        identity = await until(context.deadline, context.late, self._session.users.identity(name, context))
        return context.acting(replace(identity, sole=True, jar=identity.jar and identity.jar.copy()))

    def _onward(self, reading: Reading, seen: Observation, context: Context) -> Reading | None:
        """Where a redirect leads, if that is on the target."""
        if not 300 <= seen.value("status") < 400 or not (location := seen.value("headers").get("location")):
            return None
        here = http.prepare(reading.request, context).url
        there = urlsplit(urljoin(here, location))._replace(fragment="")
        if there[:2] != urlsplit(here)[:2] or reading.hops == _HOPS:
            self._notes["not followed"].append(f"{reading.route}: to {there.hostname}")
            return None
        if self._is_left_out(f"GET {there.path}"):
            return None
        return Reading(reading.route, {"target": self._target, "url": there.geturl()}, None, hops=reading.hops + 1)

    async def _send(self, name: str, reading: Reading) -> None:
        control, context, onward = self._control, await self._acting(name), None
        variant = Variant(f"{reading.route} as {name}", "sweep", context, reading.request, partial(_read, reading))
        outcome = await control.send(replace(variant, of_a_sweep=True, outline=reading.outline))
        self._sent += 1 + len(outcome.seen.pages)
        if request := outcome.request:
            self._read[name] += request["status"] < 300 and not reading.hops
            self._answers[name][str(reading.request)] = status = status_of(request)
            if name != ANONYMOUS and (request["access"] == "refused" or status == 401):
                self._refused.add(name)
                described = [one for one in operations.own_refusals(outcome.step, context) if "status" in one]
                if status == 401 and not (described and operations.is_refusal(outcome.seen, described)):
                    self._unknown.add(name)
            if request["access"] != "refused" and outcome.verdict == "pass":
                onward = self._onward(reading, outcome.seen, context)
            self._described_read += reading.described and request["status"] < 300
            if request["status"] >= 500:
                self._notes["answered 5xx"].append(f"{reading.route} as {name}")
            if outcome.verdict == "fail":
                request["access"], request["denied"] = "through", True
            elif request["access"] == "refused" and name != ANONYMOUS:
                control.outcome.seen.relies_on.append({"kind": "user", "name": name})
        self._troubled[outcome.verdict] += 1
        if outcome.verdict == "pass" or self._troubled[outcome.verdict] > _IN_FULL:
            outcome.folded, outcome.seen = True, Observation(registered=outcome.seen.registered)
        if onward:
            await self._send(name, onward)

    async def _check_sign_ins(self) -> None:
        """A user whose session has ended reads what `anonymous` does, and so cannot show what users get to see."""
        for name in sorted(self._refused):
            theirs, anyones = self._answers[name].items(), self._answers[ANONYMOUS]
            if any(status != 401 and status != anyones.get(request, 401) for request, status in theirs):
                continue
            context = await self._acting(name)
            why = await failed_check(name, context, self._control.outcome.seen)
            if not why and name in self._unknown and not context.definition("users", name).get("check"):
                why = "a 401 says that their sign-in is broken"
            if why:
                raise Inconclusive(f"{name} was answered only as one who is not signed in, and {why}")

    async def run(self) -> None:
        readings, control = self._readings(), self._control
        if (count := len(readings) * len(self._names)) > _LIMIT:
            raise Inconclusive(f"it would send {count:,} requests, past the limit of {_LIMIT:,}; {_NARROW}")
        pending = ((name, reading) for reading in readings for name in self._names)

        async def work() -> None:
            for name, reading in pending:
                await self._send(name, reading)
                if self._sent > _LIMIT:
                    raise Inconclusive(f"with their pages, its requests are past the limit of {_LIMIT:,}; {_NARROW}")

        workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            await finish(*workers)
        await self._check_sign_ins()
        self._sum_up(readings, control.outcome.seen)
        control.outcome.swept = self._sent
        await control.perform()

    def _sum_up(self, readings: list[Reading], seen: Observation) -> None:
        seen.whole("read", self._read.total())
        if any(reading.described for reading in readings) and not self._described_read:
            seen.doubt(f"no operation of the description of `{self._target}` could be read; check its base path")
        lines = [f"{plural(self._sent, 'request')} to {plural(len({one.route for one in readings}), 'route')}"]
        lines += [f"{name} was answered 2xx {plural(self._read[name], 'time')}" for name in self._names]
        lines += [
            f"{count - _IN_FULL} more that {'failed' if verdict == 'fail' else 'did not pass'} are not shown"
            for verdict, count in self._troubled.items()
            if verdict != "pass" and count > _IN_FULL
        ]
        for heading, notes in {"read": lines, **self._notes}.items():
            seen.aside(heading, "\n".join(dict.fromkeys(notes)), heading).searched = False
