"""The `http` action, and the requests of witnesses, sign-ins, tools and assistants."""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import Any

from matrix.drivers.context import Context, finish
from matrix.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.net.calls import Call, build_call
from matrix.net.client import Jar, Reply
from matrix.net.events import joined_fields
from matrix.net.transport import Unreachable
from matrix.observation import Observation
from matrix.values import show_duration

_COOKIE_VALUE = re.compile(rb"(?im)^(set-cookie: [^=;\n]*=)[^;\n]+")


def prepare(request: Mapping[str, Any], context: Context) -> Call:
    """The call for a request whose templates are filled in."""
    resources = context.resources
    target: dict[str, Any] = {}
    if "target" in request:
        definition = context.definition("targets", request["target"])
        overridden = {name.lower() for name in request.get("headers", ())}
        for key, value in definition.items():
            if key == "headers":
                target[key] = _headers(value, overridden, context)
            elif key == "url" and resources.stand_in:
                target[key] = "http://stand-in.invalid"
            elif key != "basic" or "authorization" not in overridden:
                target[key] = context.scope.render(value)
        if resources.stand_in:
            target.pop("proxy", None)
    return build_call(request, target, resources.plan.root)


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


async def exchange(
    call: Call,
    reply: Reply,
    context: Context,
    seen: Observation,
    jar: Jar | None,
    on_data: Callable[[bytes], None] | None = None,
    barrier: asyncio.Barrier | None = None,
) -> None:
    """Send a call. However it ends, all that arrived is handed to the leak scan."""
    try:
        await context.resources.client.send(call, reply, context.resources.allow, jar, on_data, barrier)
    finally:
        seen.received += [("the response headers", b"\n".join([reply.head, *reply.asides])), ("the body", reply.body)]
        if reply.charset != "utf-8":
            seen.received.append(("the body", reply.text))
        if (joined := _joined(reply)) is not None:
            seen.received.append(("the stream", joined))


def _joined(reply: Reply) -> str | None:
    return joined_fields(reply.headers.get("content-type", ""), bytes(reply.body)) if reply.body else None


def show(reply: Reply, context: Context, seen: Observation) -> None:
    """Keep a reply as evidence."""
    if not reply.status:
        return
    head = _COOKIE_VALUE.sub(rb"\1[hidden]", reply.head) if "set-cookie" in reply.headers else reply.head
    seen.evidence["headers"] = b"HTTP %d\n%s" % (reply.status, head)
    seen.evidence["body"] = reply.body if reply.charset == "utf-8" else reply.text
    # Redaction cannot see a secret that is spread over events, so such a stream is shown with its pieces joined.
    joined = _joined(reply)
    if joined and (redacted := context.resources.vault.redact(joined)) != joined:
        seen.evidence["body"] = seen.values["shown_as"] = f"(the stream's pieces, joined)\n{redacted}"


async def fetch(
    call: Call, context: Context, seen: Observation, jar: Jar | None, barrier: asyncio.Barrier | None = None
) -> Reply:
    """Send a call and record its reply as the values that `expect` names."""
    reply = Reply()
    seen.summary, seen.reproduce, seen.text_key = f"{call.method} {call.url}", call.as_curl, "body"
    try:
        # A little longer than the transport's own limit for connecting, so that its more telling message comes first.
        async with asyncio.timeout(call.timeout + 0.05):
            await exchange(call, reply, context, seen, jar, barrier=barrier)
    except TimeoutError:
        raise Inconclusive(f"timed out: the reply was not complete after {show_duration(call.timeout)}") from None
    finally:
        show(reply, context, seen)
        if reply.connected or reply.status:
            seen.values["unreachable"] = False
        if reply.status:
            seen.values.update(status=reply.status, headers=reply.headers, body=lambda: reply.text)
    return reply


async def observe(step: Mapping[str, Any], context: Context, seen: Observation) -> None:
    call = prepare(step["http"], context)
    if "unreachable" in step.get("expect", ()):
        await _probe(call, context, seen)
    elif "race" in step["http"]:
        await _race(call, step["http"]["race"], context, seen)
    else:
        await fetch(call, context, seen, context.jar)


async def _probe(call: Call, context: Context, seen: Observation) -> None:
    call.timeout = min(call.timeout, context.seconds_left * 0.8)  # silence is an answer here, so it must come in time
    try:
        await fetch(call, context, seen, context.jar)
    except Unreachable as refusal:
        seen.values.setdefault("unreachable", True)
        seen.evidence["connection"] = str(refusal)
    except Inconclusive as problem:
        if "`ca`" in str(problem):  # a TLS failure is always an error
            seen.values.pop("unreachable", None)
        raise


async def _race(call: Call, count: int, context: Context, seen: Observation) -> None:
    seen.summary, seen.reproduce = f"{count} × {call.method} {call.url}", call.as_curl
    seen.copies, barrier = [Observation() for _ in range(count)], asyncio.Barrier(count)
    tasks = [asyncio.create_task(fetch(call, context, copy, context.jar, barrier)) for copy in seen.copies]
    try:
        await asyncio.gather(*tasks)
    finally:
        await finish(*tasks)
        for copy in seen.copies:
            seen.received += copy.received
            if "status" in copy.values:
                seen.evidence.setdefault(f"a {copy.values['status']} reply", copy.evidence["body"])
