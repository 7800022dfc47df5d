"""The requests of steps, witnesses, sign-ins, tools and assistants."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar
from urllib.parse import unquote_plus

import httpx
from msgspec import Struct
from msgspec.structs import replace

from matrix.expect.files import Exact
from matrix.expect.graphql import errors_in
from matrix.expect.observation import Channel, Effect, Observation, Sent
from matrix.kinds.context import Context
from matrix.kinds.descriptors import StandIn
from matrix.kinds.drivers import credentials
from matrix.language import graphql
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.language.values import show_duration
from matrix.wire.calls import OVERRIDE, READING, Call, build_call, method_of
from matrix.wire.client import Client, Jar, Reply
from matrix.wire.cookies import header_of
from matrix.wire.origins import split_url

Spec = TypeVar("Spec")
T = TypeVar("T")
Work = Callable[[Spec, Context, Observation], Awaitable[T]]


_OVERRIDE_IN_ADDRESS = re.compile(r"[?&]_method=([^&]*)")
_QUERY_IN_ADDRESS = re.compile(r"[?&]query=([^&]*)")


class Redirect(Struct, frozen=True):
    """A reply that was followed."""

    seen: Observation
    same_method: bool
    """It answered the request as it was sent, and not a GET that an earlier redirect made of it."""
    changes_method: bool


def effect_of(request: Mapping[str, Any], media_type: str = "") -> Effect:
    """A template that is left in the request may stand for anything."""
    named = (request.get(part) for part in ("headers", "query"))
    overrides = [
        value
        for part in named
        if isinstance(part, dict)
        for key, value in part.items()
        if value is not None and OVERRIDE.fullmatch(str(key))
    ]
    address = str(request.get("path", request.get("url")))
    overrides += _OVERRIDE_IN_ADDRESS.findall(address)
    method, parameters, asked = method_of(request), request.get("query"), graphql.asked_by(request, media_type)
    if asked and (not asked.only_reads or graphql.has_other_keys(request)):
        return "write"
    reading = (*READING, "POST") if asked else READING
    documents = [unquote_plus(text) for text in _QUERY_IN_ADDRESS.findall(address)]
    if isinstance(parameters, dict) and "query" in parameters:
        documents.append(parameters["query"])
    reads = all(str(one).upper() in reading for one in (method, *overrides))
    return "read" if reads and not any(map(graphql.is_mutation, documents)) else "write"


def prepare(request: Mapping[str, Any], context: Context) -> Call:
    """The call for a request whose templates are filled in, as whoever is acting."""
    target: dict[str, Any] = {}
    if "target" in request:
        definition = context.definition("targets", request["target"])
        overridden = {name.lower() for name in request.get("headers", ())}
        for key, value in definition.items():
            if key == "headers":
                target[key] = _headers(value, overridden, context)
            elif key != "basic" or "authorization" not in overridden:
                target[key] = context.scope.render(value)
    call = build_call(request, target, context.resources.plan.root)
    if "basic" in request:
        credentials.sign_with(call, request["basic"])
    media_type, identity = call.headers.get("content-type", ("", None))[1] or "", context.identity
    call.effect, call.asked = effect_of(request, media_type), graphql.asked_by(request, media_type)
    call.marked_writes = context.marked_writes
    if identity.name:
        if target:
            context.resources.origins.add(split_url(target["url"])[0])
        credentials.act_as(identity, call, request, target.get("url", ""), context.resources)
    if identity.tamper:
        identity.tamper(call, request)
    if call.asks_to_write:  # the target and the user add headers and parameters too
        call.effect = "write"
    if context.traceparent:
        call.set_default("traceparent", context.traceparent)
    credentials.mask_sent(call, context.resources.vault)
    return call


def _headers(headers: Mapping[Any, Any], overridden: set[str], context: Context) -> dict[str, str | None]:
    filled = {}
    for key, value in headers.items():
        if (name := context.scope.render(key)).lower() not in overridden:
            try:
                filled[name] = context.scope.render(value)
            except Undefined:
                if not context.resources.signing_in:
                    raise
    return filled


def _hold_back_a_write(context: Context, call: Call) -> None:
    if call.effect == "write":
        context.hold_back(str(call.asked or "") or f"{call.method} {call.target.partition('?')[0]}")


async def exchange(
    call: Call,
    reply: Reply,
    context: Context,
    seen: Observation,
    jar: Jar | None,
    on_data: Callable[[bytes], None] | None = None,
    barrier: asyncio.Barrier | None = None,
    limit: asyncio.Timeout | None = None,
) -> None:
    """Send a call. However it ends, all that arrived is added: the channels `status`, `headers` and `body`."""
    ended, seen.sent = False, seen.sent or _as_sent(call, jar, context)
    client, allow = context.resources.client, context.resources.allow
    on_redirect = partial(_hold_back_a_write, context) if call.effect == "read" else None
    try:
        await client.send(call, reply, allow, jar, on_data, barrier, limit, on_redirect=on_redirect)
        ended = True
    finally:
        _add_channels(reply, seen, ended)
    if reply.status == 206 and not call.headers.get("range", ("", None))[1]:
        seen.named["body"].partial = seen.named["body bytes"].partial = "it is a 206, which was not asked for"
        seen.named["body"].ascii_whole = False


def _as_sent(call: Call, jar: Jar | None, context: Context) -> Sent:
    headers = {key: value for key, (_, value) in call.headers.items() if value is not None}
    if jar and "cookie" not in call.headers and (cookies := jar.cookies_for(call)):
        headers["cookie"] = header_of(cookies)
    credentialed = credentials.is_credentialed(call, headers, context)
    body, (scheme, host, _, port, _) = call.content.decode(errors="replace"), call.origin
    return Sent(
        scheme,
        host,
        port,
        call.method,
        call.target,
        body,
        headers,
        call.effect,
        credentialed,
        call.asked,
        call.forwarded,
    )


def _add_channels(reply: Reply, seen: Observation, ended: bool) -> None:
    seen.waited += reply.waited
    if reply.cookie_notes:
        seen.add(Channel("the cookies", "\n".join(reply.cookie_notes), searched=False, ours=True), "cookie notes")
    if reply.asides:
        seen.aside("the response headers", b"\n".join(reply.asides))
    if not reply.status:
        return
    seen.named["status"] = Channel("status", reply.status, partial=None)  # it is searched as a part of the head
    head = b"HTTP %d\n%s" % (reply.status, reply.head)
    seen.add(Channel("the response headers", head, lambda: reply.headers, partial=None), "headers")
    seen.offer("cookies", "the cookies", lambda: reply.cookies, None)
    seen.offer("tls", "the connection", lambda: reply.tls, None)
    decoded = reply.decoded()
    body = Channel("the body", reply.body, lambda: decoded.text, media_type=reply.headers.get("content-type", ""))
    exact = seen.offer("body bytes", "the body", lambda: Exact(bytes(reply.body)))
    if decoded.codec != "utf-8":
        seen.aside("the body", reply.body).media_type = body.media_type
        body.raw = decoded.text
    if ended:
        exact.partial, body.partial = None, decoded.undecoded
        body.ascii_whole = decoded.ascii_whole
    seen.add(body, "body")
    if reply.overrun:
        seen.aside("what came past the end of the reply", reply.overrun)
    if reply.redirects:
        seen.offer("redirects", "the redirects", lambda: _redirects(reply), None)


def take_in(call: Call, reply: Reply, context: Context, seen: Observation, ended: bool) -> None:
    """Add an exchange that someone else made."""
    seen.summary, seen.sent = f"{call.method} {call.url}", _as_sent(call, None, context)
    _add_channels(reply, seen, ended)
    seen.parse("body")


def _redirects(reply: Reply) -> list[Redirect]:
    found, first = [], reply.redirects[0].method
    for redirect, following in pairwise([*reply.redirects, reply]):
        _add_channels(redirect, seen := Observation(), ended=True)
        seen.parse("body")
        found.append(Redirect(seen, redirect.method == first, redirect.method != following.method))
    return found


def redirects_of(seen: Observation) -> list[Redirect]:
    return list(seen.value("redirects")) if "redirects" in seen.named else []


def show(seen: Observation) -> None:
    """Keep the last reply as evidence."""
    for name in ("headers", "body"):
        if name in seen.named:
            seen.named[name].heading = name
    if "cookie notes" in seen.named:
        seen.named["cookie notes"].heading = "cookies"


async def fetch(call: Call, context: Context, seen: Observation, barrier: asyncio.Barrier | None = None) -> Reply:
    """Send a call, and add its reply as the channels that an `http` step can expect."""
    _hold_back_a_write(context, call)
    reply = Reply()
    seen.summary, seen.reproduce = f"{call.method} {call.url}", lambda: credentials.curl_of(call, context)
    try:
        # A little longer than the transport's own limit for connecting, so that its more telling message comes first.
        async with asyncio.timeout_at(time.monotonic() + call.timeout + 0.15) as limit:
            await exchange(call, reply, context, seen, context.jar, barrier=barrier, limit=limit)
    except TimeoutError:
        raise Inconclusive(f"timed out: the reply was not complete after {show_duration(call.timeout)}") from None
    finally:
        if reply.connected or reply.status:
            how = f"answered {reply.status}" if reply.status else "accepted the connection"
            seen.offer("reached", "reached", lambda: how, None)
        if reply.status:
            seen.parse("body")
            document, in_part = seen.named["json"], seen.named["body"].partial if call.asked else None
            seen.offer(
                "errors", "the body", lambda: errors_in(document.value) if call.asked and reply.ok else [], in_part
            )
        show(seen)
    return reply


def answered_by_stand_in(work: Work[Spec, T]) -> Callable[[StandIn], Work[Spec, T]]:
    """The stand-in of a kind that only sends requests. They are answered from memory, so none leaves the process."""

    def swap(stand_in: StandIn) -> Work[Spec, T]:
        client = Client(httpx.MockTransport(lambda _: httpx.Response(stand_in.status, json={})))
        return lambda spec, context, seen: work(
            spec, replace(context, resources=replace(context.resources, client=client)), seen
        )

    return swap
