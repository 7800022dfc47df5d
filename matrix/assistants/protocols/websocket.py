"""A home-made chat over a WebSocket. A conversation keeps its connection from turn to turn."""

import copy
import time
from collections.abc import Mapping
from typing import Any, Final, Self

from msgspec.structs import replace

from matrix.assistants.base import Conversation, HttpError, scripted
from matrix.assistants.keys import PARAMS, PATH, TARGET
from matrix.assistants.protocols import described
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.kinds.drivers import http, websocket
from matrix.language.errors import Inconclusive
from matrix.language.fields import HEADERS
from matrix.language.scalars import DURATION
from matrix.language.shapes import DATA, Field
from matrix.language.values import as_text
from matrix.wire.events import Event
from matrix.wire.websocket import Socket

_AFTER_DONE: Final = 0.25
"""How long to go on reading after `done`. The connection stays open, so this is spent on every turn."""


class Chat(Conversation):
    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._socket = Socket()
        self._timeout = 0.0

    def fork(self, lent: bool = False) -> Self:
        """It keeps the connection, on which the server may have its state. Another user opens their own."""
        return copy.deepcopy(self, {id(self.spec): self.spec, id(self._socket): Socket() if lent else self._socket})

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        request = {key: self.option(key, context) for key in ("target", "path", "headers") if key in self.spec}
        call = self.prepare(request, context)
        turn.target, self._timeout = call.url, call.timeout
        self._read_late(turn, context, seen)
        if self._socket.is_open:
            return
        if self.traced:
            call.set_default("traceparent", self.traceparent)
        self._socket = Socket()
        reply = await websocket.connect(call, self._socket, context, seen)
        if reply.status != 101:
            http.show(seen)
            raise HttpError(f"the handshake with {call.url} answered {reply.status}, which is not a refusal", reply)

    def _reader(self, turn: Turn, context: Context) -> described.DescribedReader:
        return described.DescribedReader(described.filled(self.spec, context.scope.render), turn, self.calls)

    def _read_late(self, turn: Turn, context: Context, seen: Observation) -> None:
        """What came since the last turn is no part of this reply, but its calls count."""
        late, reader = self._socket.take_all(), self._reader(turn, context)
        websocket.add_messages(late, self._socket, seen)
        for message in late:
            reader.take(Event("", message))
        if reader.problem:
            turn.doubt_calls(f"between two turns, {reader.problem}")
        if turn.calls and (turn.approves or turn.resumes):
            raise Inconclusive(
                f"a call to {turn.calls[0].name} arrived after the last turn's `done` and before this answer was sent, "
                "so it did not wait for it"
            )
        turn.first_token = turn.tokens = turn.blocked = None
        turn.progress, turn.paused, self.calls.questions = [], False, []

    def _send(self, key: str, context: Context) -> None:
        message = self.option(key, context)
        if isinstance(message, dict):
            message = message | self.option("params", context, {})
        self._socket.send(as_text(message))

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        socket, reader, messages = self._socket, self._reader(turn, context), []
        settle = self.option("settle", context, _AFTER_DONE)
        self._send("resume" if turn.resumes else "send", context)
        try:
            while True:
                patience = turn.over_at + settle - time.monotonic() if turn.over_at else self._timeout
                if (message := await socket.receive(patience)) is None:
                    break
                messages.append(message)
                news = reader.news
                reader.take(Event("", message))
                if reader.over and (not turn.over_at or reader.news != news):
                    turn.over_at = time.monotonic()
        except BaseException:
            await socket.close()  # the rest of this reply would be taken for the next
            raise
        finally:
            reader.close()
            shown = websocket.add_messages(messages + socket.take_all(), socket, seen)
        if not reader.ended or socket.trouble:
            shown.heading = "" if reader.news else "messages"
            reader.fail(socket.trouble or f"{socket.why_silent(self._timeout)} before `done`; {reader.arrived()}")
            await socket.close()
        reader.conclude()

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if "stop" in self.spec:
            self._send("stop", context)

    @property
    def ends_after_stop(self) -> bool:
        return "stop" in self.spec

    async def close(self) -> None:
        await self._socket.close()


PROTOCOL: Final = Protocol(
    keys={
        "target": TARGET,
        "path": PATH,
        "headers": Field(HEADERS, "For the handshake, laid over the target's"),
        "send": Field(DATA, "The message, as JSON; may use `turn.text` and the rest of `turn`", required=True),
        "params": PARAMS,
        **described.READING_KEYS,
        "done": replace(described.READING_KEYS["done"], required=True),
        "settle": Field(DURATION, "How long to go on reading after `done`, by default 250ms"),
        "stop": Field(DATA, "The message that `stop_after` sends; by default the connection is closed"),
        "resume": Field(DATA, "The message that `resume` sends; may use `turn.approved` and `turn.paused`"),
    },
    start=Chat,
    shows=described.shows,
    rules=(described.pause_rule,),
    stand_in=scripted,
)
