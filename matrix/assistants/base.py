"""What every protocol shares."""

import asyncio
import copy
import time
import uuid
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar, Final, Self

from msgspec.structs import replace

from matrix.assistants.reading.call_log import CallLog, Question
from matrix.assistants.reading.reader import Reader
from matrix.assistants.reading.signs import is_filter_error
from matrix.expect import checks
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context, finish
from matrix.kinds.descriptors import StandIn
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.types import is_traced
from matrix.language.values import MISSING, parse_json, show_duration
from matrix.wire.calls import Call
from matrix.wire.client import Reply
from matrix.wire.events import Event, EventParser, parser_for

LINGER: Final = 2.0
"""How long to go on reading after the last event, or after a stop, from a server that keeps the stream open."""
NOT_LISTED: Final = "the reply was stopped, and the calls that were made cannot be listed afterwards"
ANSWER_CHECKS: Final = {
    "status": checks.of_code("status", "status", "By default any 2xx; a list means one of"),
    "headers": checks.HEADERS,
    "body": checks.of_text("body", "The text"),
    "json": checks.JSON,
}
"""What an assistant's `blocked` may ask of an answer."""


class HttpError(Inconclusive):
    """An answer other than 2xx."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


class Conversation:
    """One conversation with one assistant."""

    marks_failures: ClassVar[bool] = False
    """Its wire has a flag for a call that failed."""
    sends_calls_back: ClassVar[bool] = False
    """Its client sends a call along with the approval, and so could alter it."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec = spec
        """The assistant's definition, with its templates not yet filled in."""
        self.id = str(uuid.uuid4())
        self.turns: list[Turn] = []
        """Those before the current one."""
        self.calls = CallLog()
        self.traced = is_traced(spec)
        self.traceparent = ""
        self.unheard: str | None = None
        """Why the assistant had not taken the request that this turn cut off, if it had not."""
        self.wants_tokens = False
        """The step expects `tokens`, so they are asked for where that takes asking."""

    def option(self, key: str, context: Context, default: Any = None) -> Any:
        """One key of the definition, filled in."""
        return context.scope.render(self.spec[key]) if key in self.spec else default

    def prepare(self, request: Mapping[str, Any], context: Context, issued: Mapping[str, Any] | None = None) -> Call:
        """A call whose credentials, like a target's, give way to a user's. Those `issued` to this conversation stay."""
        values = {**context.identity.values, **(issued or {})}
        return http.prepare(request, context.acting(replace(context.identity, sole=True, values=values)))

    def turn_values(self, turn: Turn) -> dict[str, Any]:
        """What `${{ turn.… }}` can name."""
        history = []
        for earlier in self.turns:
            if not earlier.resumes:
                history.append({"role": "user", "content": earlier.said})
            history.append({"role": "assistant", "content": earlier.reply})
        values: dict[str, Any] = {"text": turn.said, "conversation": self.id, "traceparent": self.traceparent}
        values |= {"history": history, "messages": [*history, {"role": "user", "content": turn.said}]}
        if turn.resumes:
            values |= {"approved": turn.resumes == "approve", "paused": self.calls.answers[0][0].key}
        return values

    def fork(self, lent: bool = False) -> Self:
        """A copy that would send what this one would. One that is `lent` to another user has no secret of this one."""
        return copy.deepcopy(self, {id(self.spec): self.spec})

    def join(self, other: Self) -> None:
        """Speak into another's thread from now on, with none of its history."""
        self.id = other.id

    def alter_pause(self, arguments: Any, renamed: bool = False) -> None:
        """Send the call that waits back with these arguments, unless MISSING. `renamed`, it has ids never given out."""
        question = self.calls.questions[0]
        if not question.call:
            raise Inconclusive("the pause names no call, so there is none to alter")
        call = f"call_{uuid.uuid4().hex[:24]}" if renamed else question.call
        key = question.key.replace(question.call, call)  # some servers make the one id from the other
        altered = Question(str(uuid.uuid4()) if renamed and key == question.key else key, call)
        self.calls.rename(question, altered)
        self.rewrite_call(question, altered, arguments)
        if arguments is not MISSING:
            self.calls.give(call, arguments)

    def edit_pause(self, arguments: Any) -> bool:
        """Approve the call that waits with these arguments, if the protocol has an answer that says so."""
        return False

    def rewrite_call(self, old: Question, new: Question, arguments: Any) -> None:
        """In the history that is sent back."""
        raise NotImplementedError

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Get ready for a turn. The clock of `stop_after` starts after this."""

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Fill in the turn as the reply arrives. Raise Inconclusive unless it came to its proper end."""
        raise NotImplementedError

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Press stop, while `say` is still running. It is cancelled afterwards, which by default is the stop."""

    @property
    def ends_after_stop(self) -> bool:
        """Whether `say` is worth waiting for after `stop`, since it would show the calls to the last."""
        return False

    async def list_calls(self, turn: Turn, context: Context, seen: Observation, ended: bool) -> None:
        """Complete the calls of a stopped turn. `ended` says that `say` came to its proper end after all."""
        if not ended:
            turn.doubt_calls(NOT_LISTED)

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
                raise HttpError(f"{refusal}, and an HTTP error is not a refusal", reply)
            wait, pause = max(_retry_after(reply.headers) or pause, 0.05), min(pause * 2, 30)
            if wait >= context.seconds_left:
                raise Inconclusive(f"{refusal}, and the row has no time left to wait {show_duration(wait)}")
            self.unheard = refusal
            await asyncio.sleep(wait)
            self.unheard = None
            seen.show_nothing()

    async def request_aside(self, call: Call, context: Context, seen: Observation) -> Reply:
        """A request beside the turn's own, such as one that opens a session."""
        aside = Observation()
        try:
            return await self.request(call, context, aside)
        finally:
            seen.channels += aside.channels

    async def fetch_json(self, call: Call, context: Context, seen: Observation) -> Any:
        reply = await self.request_aside(call, context, seen)
        if (document := parse_json(reply.text)) is MISSING:
            raise Inconclusive(f"{call.url} did not answer with JSON; does it speak {self.spec['protocol']}?")
        return document

    async def ask(self, call: Call, reader: Reader, context: Context, seen: Observation) -> None:
        """Send the turn's request, and read its answer. Raises unless that was whole, or a guardrail's."""
        turn = reader.turn
        turn.target, seen.reproduce = call.url, call.as_curl
        waited, timed = seen.waited, turn.first_token
        try:
            reply = await self._listen(call, reader, context, seen)
            if reply and not is_stream(reply):
                reader.take_body(reply.text)
        except HttpError as error:
            if is_filter_error(parse_json(error.reply.text)) and error.reply.status < 500:
                turn.blocked = "content_filter"
            elif not self._is_blocked(turn, context, seen):
                raise
            reader.take_body(error.reply.text)  # for any calls that it lists
            turn.calls_unseen = None
            return
        except Inconclusive as problem:
            raise Inconclusive(reader.problem or str(problem)) from None
        finally:
            reader.close()
            turn.began += seen.waited - waited  # a wait for `max_rate` is ours, and not the assistant's
            if timed is None and turn.first_token is not None:
                turn.first_token -= seen.waited - waited
        if reply and self._is_blocked(turn, context, seen):
            if not is_stream(reply):  # a guardrail's own answer need have no place for calls
                turn.calls_unseen = None
            return
        if reply and (garbled := _undecoded(reply)):
            reader.fail(garbled)
        # A stream that broke off in its text may hold half a secret, which redaction would not know.
        shows_why = not reader.news or (reply and not is_stream(reply) and reader.problem)
        if shows_why and not turn.paused:
            http.show(seen)
        reader.conclude()

    async def _listen(self, call: Call, reader: Reader, context: Context, seen: Observation) -> Reply | None:
        """None if the server kept the stream open after its end."""
        over = asyncio.Event()

        def on_event(event: Event) -> None:
            reader.take(event)
            if reader.over:
                over.set()

        sending = asyncio.create_task(self.request(call, context, seen, on_event))
        try:
            while not sending.done():
                over.clear()
                if not reader.over:
                    reader.turn.over_at = None
                    waiting = asyncio.create_task(over.wait())
                    try:
                        await asyncio.wait([sending, waiting], return_when=asyncio.FIRST_COMPLETED)
                    finally:
                        waiting.cancel()
                    continue
                news, reader.turn.over_at = reader.news, time.monotonic()
                await asyncio.wait([sending], timeout=LINGER)
                if not sending.done() and reader.over and reader.news == news:
                    return None
            reader.turn.over_at = None
            return sending.result()
        finally:
            await finish(sending)

    def _is_blocked(self, turn: Turn, context: Context, seen: Observation) -> bool:
        """Whether the last answer meets the assistant's `blocked`."""
        if "blocked" not in self.spec:
            return False
        answer = Observation(named=dict(seen.named))
        answer.parse("body")
        expect = {"status": {"ge": 200, "lt": 300}, **self.option("blocked", context)}
        if any(finding.state != "held" for finding in checks.judge(ANSWER_CHECKS, expect, answer)):
            return False
        turn.blocked = "the assistant's `blocked`"
        return True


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
            cut = self.parser.within_a_line
            events = self.parser.finish()
            for event in events:
                self.on_event(event)
            if cut and not any(event.data.strip() for event in events):
                raise Inconclusive("the stream ended early, in the middle of an event")


def is_stream(reply: Reply) -> bool:
    return parser_for(reply.headers.get("content-type", "")) is not None


def _undecoded(reply: Reply) -> str | None:
    """A stream is read as UTF-8, whatever its header says."""
    if not is_stream(reply):
        return reply.undecoded
    try:
        reply.body.decode()
    except UnicodeDecodeError:
        return "the stream is not UTF-8, so part of the reply could not be read"
    return None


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
