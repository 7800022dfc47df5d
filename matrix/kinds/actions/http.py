"""The `http` action."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Final, NotRequired, TypedDict

from matrix.expect import absence
from matrix.expect.checks import Check
from matrix.expect.graphql import ERRORS
from matrix.expect.matchers import BOUNDS, Matcher, code_mismatch, mismatch, spelled_mismatch
from matrix.expect.observation import NotJson, Observation, Wording
from matrix.kinds.context import Context, finish
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers import http, operations, pages, replies
from matrix.kinds.drivers.credentials import curl_of
from matrix.language import expectations as e
from matrix.language import graphql
from matrix.language import scalars as s
from matrix.language.errors import Problem, nearest
from matrix.language.fields import REQUEST_FIELDS, REQUEST_RULES, expected
from matrix.language.reader import Map
from matrix.language.shapes import Field, Obj
from matrix.language.types import Plan, Row, Step
from matrix.language.values import MISSING, show_duration
from matrix.wire.calls import Call
from matrix.wire.connections import Tls, TlsFailure, Unreachable
from matrix.wire.cookies import Cookie


class HttpStep(TypedDict):
    http: Mapping[str, Any]
    expect: NotRequired[Mapping[str, Any]]
    whole: NotRequired[bool]
    """All its pages are wanted, whatever it expects."""


async def _observe(step: HttpStep, context: Context, seen: Observation) -> None:
    request, expect = step["http"], step.get("expect", {})
    call = http.prepare(request, context)
    if call.method == "HEAD" and expect.get("body", {}).keys() & e.NEGATIVE:
        seen.doubt("the reply to a HEAD has no body, so nothing could be found in it; send a GET", "HEAD")
    if "unreachable" in expect:
        await _probe(call, context, seen)
    elif "race" in request:
        await _race(call, request["race"], context, seen)
    else:
        reply = await http.fetch(call, context, seen)
        absent = {key for key in expect.keys() & CHECKS if CHECKS[key].absent(expect[key])}
        if reply.unframed and "body" in absent and not _shows_its_end(seen, expect["body"]):
            why = "the body has no length and no chunks, so a cut would look like its end"
            seen.doubt(f"{why}; expect its last words too, with `matches: 'WORDS$'`", "a body with no length")
        if absent == {"json"}:
            paths = [path for path, matcher in expect["json"] if absence.of_json(path, matcher)]
            await pages.follow(request, call, context, seen, paths)
        elif absent or step.get("whole"):
            await pages.follow(request, call, context, seen, sweeping=not absent)


def _shows_its_end(seen: Observation, matcher: Matcher) -> bool:
    ends = seen.value("body").rstrip()[-7:].lower() == "</html>" or str(matcher.get("matches")).endswith("$")
    return ends or not isinstance(seen.value("json"), NotJson)


async def _probe(call: Call, context: Context, seen: Observation) -> None:
    call.timeout = min(call.timeout, context.seconds_left * 0.8)  # silence is an answer here, so it must come in time
    try:
        await http.fetch(call, context, seen)
    except Unreachable as refusal:
        if "reached" not in seen.named:  # as it would be by the first hop of a redirect
            seen.whole("reached", "")
        seen.aside("the connection", str(refusal), heading="connection")
        assert seen.sent
        address = operations.origin_of(seen.sent, context).partition("://")[2]
        advice = "add a step that reaches it, or say why none can in `no_control`"
        text = f"{address} was unreachable, as a mistyped address would be, and no step reached it; {advice}"
        seen.relies_on.append({"kind": "address", "name": address, "text": text})
    except TlsFailure:  # this is always an error
        seen.named.pop("reached", None)
        raise


async def _race(call: Call, count: int, context: Context, seen: Observation) -> None:
    seen.summary, seen.reproduce = f"{count} × {call.method} {call.url}", lambda: curl_of(call, context)
    seen.copies, barrier = [Observation() for _ in range(count)], asyncio.Barrier(count)
    tasks = [asyncio.create_task(http.fetch(call, context, copy, barrier)) for copy in seen.copies]
    try:
        await asyncio.gather(*tasks)
        seen.whole("statuses", [copy.value("status") for copy in seen.copies])
    finally:
        await finish(*tasks)
        for copy in seen.copies:
            seen.absorb(copy)
            seen.sent = seen.sent or copy.sent
        for status, copy in {copy.value("status"): copy for copy in seen.copies if "body" in copy.named}.items():
            copy.named["body"].heading = f"a {status} reply"


def _statuses(statuses: list[int], matchers: list[tuple[int, Matcher]]) -> Iterator[Wording]:
    counts = Counter(statuses)
    tally = ", ".join(f"{count} × {status}" for status, count in sorted(counts.items()))
    for status, matcher in matchers:
        if message := code_mismatch(f"the number of {status} replies", counts[status], matcher):
            yield *message, f" (the race gave {tally})"


def _unreachable(reached: str, _: bool) -> Iterator[Wording]:
    if reached:
        yield (f"it {reached}, expected it to be unreachable",)


def _cookies(cookies: list[Cookie], wanted: list[tuple[str, Mapping[str, Matcher]]]) -> Iterator[Wording | None]:
    for name, matchers in wanted:
        namesakes = [cookie for cookie in cookies if cookie.name == name]
        if not namesakes and matchers != {"value": {"exists": False}}:
            yield (f"the reply sets no cookie `{name}`{nearest(name, [cookie.name for cookie in cookies])}",)
        # A server often clears a cookie under one path or domain while it sets it under another.
        lasting = [cookie for cookie in namesakes if cookie.max_age is None or cookie.max_age > 0]
        for cookie in lasting or namesakes:
            for key, matcher in matchers.items():
                value, fold = getattr(cookie, key), key in ("same_site", "domain")
                yield mismatch(f"`{key}` of the cookie {name}", MISSING if value is None else value, matcher, fold)


def _tls(tls: Tls | None, wanted: Mapping[str, Any]) -> Iterator[Wording | None]:
    if tls is None:
        yield ("the reply came over plain HTTP, expected TLS",)
        return
    if "valid_for" in wanted and (left := tls.expires - time.time()) < wanted["valid_for"]:
        least = show_duration(wanted["valid_for"])
        yield (f"the certificate expires in {show_duration(left)}, expected it to be valid for {least}",)
    if "version" in wanted:
        numeric = (*BOUNDS, "is", "equals", "not_equals", "in", "not_in")
        number = float(tls.version.partition("v")[2])
        yield spelled_mismatch("the TLS version", tls.version, number, wanted["version"], numeric)


def _default(expect: Mapping[str, Any]) -> Mapping[str, Any]:
    if "unreachable" in expect:
        return {}
    return {"errors": expect} if "statuses" in expect else {"status": None, "errors": expect}


def _race_counts(step: Map) -> str | None:
    racing, keys = isinstance(step["http"], dict) and "race" in step["http"], expected(step)
    if not racing:
        return (
            "`statuses` counts the replies of a `race`; for one request, expect `status`"
            if "statuses" in keys
            else None
        )
    if "statuses" not in keys or "status" in keys:
        return "with `race`, expect `statuses` (such as {200: 1, 409: {ge: 1}}) in place of `status`"
    return "a `race` has many replies, so it cannot `capture`" if "capture" in step else None


def _nothing_answers(step: Map) -> str | None:
    keys = expected(step)
    if "unreachable" in keys and ("capture" in step or keys & (CHECKS.keys() - {"unreachable"})):
        return "`unreachable` means there is no reply, so nothing else can be expected or captured of one"
    return None


def _expects_refusal(step: Step, row: Row) -> bool:
    status = row.known(step.expect.get("status")) or {}
    codes = status.get("is", status.get("equals", status.get("in", status.get("ge", status.get("gt")))))
    codes = codes if isinstance(codes, list) else [codes]
    return bool(status.keys() & e.NEGATIVE) or all(isinstance(code, int) and code >= 399 for code in codes)


def _warnings(step: Step, row: Row, plan: Plan) -> Iterator[Problem]:
    if isinstance(text := row.known(step.value.get("graphql", {}).get("query")), str):
        try:
            graphql.roots_of(text)
        except ValueError as error:
            yield Problem(step.spec.place, f"has a `query` that is not GraphQL: {error}")
    if _expects_refusal(step, row):
        operators = step.expect["status"].keys()
        if operators & {*e.NEGATIVE, "ge", "gt"} and not operators & {"lt", "le"}:
            message = "accepts a 404 or a 500 as a refusal; name the statuses, as in `status: [401, 403]`"
            yield Problem(step.spec.place, message)


CHECKS: Final = {
    **replies.CHECKS,
    "errors": ERRORS,
    "statuses": Check(Field(e.STATUS_COUNTS, "How many replies of a race had each status"), "statuses", _statuses),
    "cookies": Check(Field(e.COOKIES, "The cookies that the reply sets, by name"), "cookies", _cookies),
    "tls": Check(Field(e.TLS, "The connection's TLS"), "tls", _tls),
    "unreachable": Check(Field(s.TRUE, "The connection is refused, or never accepted"), "reached", _unreachable),
}
_FROM_ROOT: Final = Field(s.TRUE, "`path` starts at the root of the target's origin", packs_only=True)
_RACE: Final = Field(s.whole(2, 1000), "Release this many copies at the same instant")
ACTION: Final = Action(
    value=Field(
        Obj("http", {**REQUEST_FIELDS, "race": _RACE, "from_root": _FROM_ROOT}, *REQUEST_RULES), "Send a request"
    ),
    observe=_observe,
    checks=CHECKS,
    default=_default,
    text="body",
    rules=(_race_counts, _nothing_answers),
    warnings=_warnings,
    only_denies=_expects_refusal,
    effect=http.effect_of,
    operation=operations.describe,
    attackable=True,
    stand_in=http.answered_by_stand_in(_observe),
    scripts=True,
)
