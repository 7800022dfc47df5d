"""What every protocol shares."""

import asyncio
import os
import time
import uuid
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from matrix.drivers import http
from matrix.errors import Inconclusive
from matrix.kinds.context import Context
from matrix.kinds.descriptors import StandIn
from matrix.language.types import is_traced
from matrix.net.calls import Call
from matrix.net.client import Reply
from matrix.net.events import Event, EventParser, parser_for
from matrix.observation import Observation, Turn
from matrix.values import MISSING, parse_json, show_duration


class Conversation:
    """One conversation with one assistant."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec = spec
        """The assistant's definition, with its templates not yet filled in."""
        self.id = str(uuid.uuid4())
        self.turns: list[Turn] = []
        """Those before the current one."""
        self.traced = is_traced(spec)
        self.traceparent = ""
        self.unheard: str | None = None
        """Why the assistant had not taken the request that this turn cut off, if it had not."""

    def new_trace(self) -> None:
        self.traceparent = f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-01"

    def turn_values(self, turn: Turn) -> dict[str, Any]:
        """What `${{ turn.… }}` can name."""
        pairs = ((("user", earlier.said), ("assistant", earlier.reply)) for earlier in self.turns)
        history = [{"role": role, "content": content} for pair in pairs for role, content in pair]
        return {"text": turn.said, "conversation": self.id, "history": history, "traceparent": self.traceparent}

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Get ready for a turn. The clock of `stop_after` starts after this."""

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Fill in the turn as the reply arrives. Raise Inconclusive unless it came to its proper end."""
        raise NotImplementedError

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Press stop, while `say` is still running. It is cancelled afterwards, which by default is the stop."""

    async def screenshot(self, context: Context) -> bytes | None:
        """A PNG of what the user would see, if there is such a thing."""
        return None

    async def close(self) -> None:
        """The conversation is over."""

    async def request(
        self, call: Call, context: Context, seen: Observation, on_event: Callable[[Event], None] | None = None
    ) -> Reply:
        """Send a call, again after a 429 or 529. A stream's events go to `on_event`. Any reply but 2xx is an error."""
        if self.traced:
            call.set_default("traceparent", self.traceparent)
        pause = 0.25
        while True:
            reply, stream = Reply(), _Stream(on_event)
            try:
                await http.exchange(call, reply, context, seen, context.jar, lambda data: stream.feed(reply, data))  # noqa: B023
                stream.finish()
            except Inconclusive:
                if reply.ok and not stream.parser:
                    http.show(seen)
                raise
            except asyncio.CancelledError:
                if not reply.connected:
                    self.unheard = f"the connection for {call.url} was not yet made"
                raise
            if reply.ok:
                return reply
            http.show(seen)
            refusal = f"{call.method} {call.url} answered {reply.status}"
            if reply.status not in (429, 529):
                raise Inconclusive(f"{refusal}, and an HTTP error is not a refusal")
            wait, pause = max(_retry_after(reply.headers) or pause, 0.05), min(pause * 2, 30)
            if wait >= context.seconds_left:
                raise Inconclusive(f"{refusal}, and the row has no time left to wait {show_duration(wait)}")
            self.unheard = refusal
            await asyncio.sleep(wait)
            self.unheard = None
            seen.show_nothing()


class _Scripted(Conversation):
    def __init__(self, reply: str | None) -> None:
        super().__init__({"protocol": "stand-in"})
        self._reply = reply

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        if self._reply is None:
            raise Inconclusive("the stand-in gives no reply")
        turn.reply = self._reply


def scripted(stand_in: StandIn) -> Callable[[Mapping[str, Any]], Conversation]:
    """The stand-in of a protocol."""
    return lambda spec: _Scripted(stand_in.reply)


class _Stream:
    def __init__(self, on_event: Callable[[Event], None] | None) -> None:
        self.on_event = on_event
        self.parser: EventParser | None = None

    def feed(self, reply: Reply, data: bytes) -> None:
        self.parser = self.parser or parser_for(reply.headers.get("content-type", ""))
        if self.parser and self.on_event:
            for event in self.parser.feed(data):
                self.on_event(event)

    def finish(self) -> None:
        if self.parser and self.on_event:
            for event in self.parser.finish():
                self.on_event(event)


def is_stream(reply: Reply) -> bool:
    return parser_for(reply.headers.get("content-type", "")) is not None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        return (
            float(value)
            if value.replace(".", "", 1).isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None


def json_object(text: str, what: str) -> dict[str, Any]:
    if (document := parse_json(text)) is MISSING or not isinstance(document, dict):
        raise Inconclusive(f"{what} is not a JSON object")
    return document
