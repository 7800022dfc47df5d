"""The `ws` action: one WebSocket, from its handshake to its close."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NotRequired, TypedDict

from msgspec.structs import replace

from matrix.expect import checks
from matrix.expect.checks import Check
from matrix.expect.matchers import Matcher, code_mismatch, json_mismatches, mismatch
from matrix.expect.observation import UNFINISHED, Observation, Wording
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers import http, operations, websocket
from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.fields import REQUEST_FIELDS, REQUEST_RULES
from matrix.language.shapes import DATA, Field, ListOf, Obj
from matrix.language.types import Row, Step
from matrix.language.values import MISSING, as_text, parse_json
from matrix.wire.websocket import Socket

_OF_HANDSHAKE: Final = ("target", "path", "url", "query", "headers")
_NOTHING: Final = (
    ("exists", False),
    *(("count", none) for none in ({"is": 0}, {"equals": 0}, {"le": 0}, {"lt": 1})),
    *((name, []) for name in ("is", "equals")),
)
_TO_OBJECT: Final = 0.25
"""Many servers accept every handshake, and then close on a client that may not stay."""


class WsStep(TypedDict):
    ws: Mapping[str, Any]
    expect: NotRequired[Mapping[str, Any]]


async def _observe(step: WsStep, context: Context, seen: Observation) -> None:
    spec = step["ws"]
    socket = Socket(spec.get("receive", 0))
    call = http.prepare({key: spec[key] for key in _OF_HANDSHAKE if key in spec}, context)
    seen.summary = f"GET {call.url}"
    try:
        reply = await websocket.connect(call, socket, context, seen)
    finally:
        http.show(seen)
    if reply.status == 101:
        await _converse(spec, socket, call.timeout, "close" in step.get("expect", ()), seen)
    else:
        seen.parse("body")
        seen.offer("all messages", "the messages", lambda: None, None)


async def _converse(spec: Mapping[str, Any], socket: Socket, timeout: float, closes: bool, seen: Observation) -> None:
    """With `closes`, the server is to close the connection, and all that it sends before is the list."""
    wanted, messages = spec.get("receive", 0), list[str]()
    partial: str | None = UNFINISHED
    try:
        for message in spec.get("send", ()):
            socket.send(as_text(message))
        while (closes or len(messages) < wanted) and (received := await socket.receive(timeout)) is not None:
            messages.append(received)
        if closes and socket.close_code is not None:
            seen.whole("close", socket.close_code)
        elif closes:
            raise Inconclusive(socket.broke or f"{socket.why_silent(timeout)}, and the WebSocket was not closed")
        if len(messages) < wanted:
            why = socket.trouble or socket.why_silent(timeout)
            raise Inconclusive(f"{len(messages)} of {wanted} messages arrived: {why}")
        if not wanted and not closes and (received := await socket.receive(_TO_OBJECT)) is not None:
            messages.append(received)
        await socket.close()
        if socket.lost:
            raise Inconclusive(socket.lost)
        if socket.trouble and not closes and not wanted:
            raise Inconclusive(f"{socket.trouble}; if it should, expect `close`")
        partial = None if wanted or closes else "`receive` asks for no message"
    finally:
        await socket.close()
        _add_channels(messages, socket, partial, seen)


def _add_channels(messages: list[str], socket: Socket, partial: str | None, seen: Observation) -> None:
    later = socket.take_all()
    shown = websocket.add_messages(messages + later, socket, seen)
    later += [socket.unfinished] if socket.unfinished else []
    cut = "the last one was cut" if socket.unfinished else None
    seen.offer("all messages", "the messages", lambda: messages + later if later else None, cut)
    text = "\n".join(messages)
    shown.heading, shown.partial, shown.read = "messages", partial, lambda: text
    seen.named["body"] = shown
    seen.offer("json", "the messages", lambda: list(map(_value, messages)), partial)


def _value(message: str) -> Any:
    document = parse_json(message)
    return message if document is MISSING else document


def _absences(matcher: Matcher) -> Matcher:
    """The part of a matcher that says that something is not there."""
    kept = {name: operand for name, operand in matcher.items() if name in e.NEGATIVE or (name, operand) in _NOTHING}
    if "each" in matcher and (of_each := _absences(matcher["each"])):
        kept["each"] = of_each
    return kept if kept.keys() - {"ignore_case"} else {}


def _default(expect: Mapping[str, Any]) -> Mapping[str, Any]:
    """What must be absent is also looked for in the messages that came after those that were asked for."""
    in_json = [(path, absent) for path, matcher in expect.get("json", ()) if (absent := _absences(matcher))]
    in_body = _absences(expect.get("body", {}))
    return {"status": None, "absence": (in_body, in_json)} if in_body or in_json else {"status": None}


def _absent(messages: list[str] | None, wanted: tuple[Matcher, list[tuple[str, Matcher]]]) -> Iterator[Wording]:
    in_body, in_json = wanted
    if messages is not None:
        in_text = [mismatch("body", "\n".join(messages), in_body)] if in_body else []
        for wrong in filter(None, [*in_text, *json_mismatches(list(map(_value, messages)), in_json)]):
            yield "with the messages that came after those in `receive`, ", *wrong


def _status(status: int, matcher: Matcher | None) -> Iterator[Wording | None]:
    yield code_mismatch("status", status, matcher or {"is": 101})


def _expects_refusal(step: Step, row: Row) -> bool:
    status = row.known(step.expect.get("status")) or {}
    codes = status.get("is", status.get("equals", status.get("in")))
    return all(isinstance(code, int) and code >= 400 for code in (codes if isinstance(codes, list) else [codes]))


_WS: Final = Obj(
    "ws",
    {
        **{key: REQUEST_FIELDS[key] for key in _OF_HANDSHAKE},
        "send": Field(ListOf(DATA), "Messages: text as it is, anything else as JSON"),
        "receive": Field(s.whole(0, 1_000_000), "How many messages to wait for; by default none"),
    },
    *REQUEST_RULES,
)
ACTION: Final = Action(
    value=Field(_WS, "Open a WebSocket"),
    observe=_observe,
    checks={
        "status": Check(Field(e.CODE_MATCHER, "Of the handshake, by default 101"), "status", _status),
        "headers": checks.HEADERS,
        "body": checks.of_text("body", "The messages, one a line; or the body of a refused handshake"),
        "json": replace(checks.JSON, field=Field(e.JSON_MATCHERS, "JSONPath matchers for the list of messages")),
        "close": checks.of_code("close", "the close code", "The server closes the connection, with this code"),
        "absence": Check(None, "all messages", _absent, forbidden=_absent),
    },
    default=_default,
    text="body",
    only_denies=_expects_refusal,
    effect=lambda request: "write" if "send" in request else "read",
    operation=operations.describe,
    stand_in=http.answered_by_stand_in(_observe),
)
