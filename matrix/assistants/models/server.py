"""The listeners of a run's models: who may ask, whose request it is, and where its answer comes from."""

import asyncio
import hmac
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Final, Literal
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from matrix.assistants.models import unscripted
from matrix.assistants.models.exchange import Exchange, read_request
from matrix.assistants.models.history import History
from matrix.assistants.models.recording import Recording
from matrix.assistants.models.shapes import NEEDS_A_KEY, is_loopback
from matrix.assistants.models.visit import Received, Visit
from matrix.assistants.models.volatile import Volatile
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.wire.codings import TOO_LARGE
from matrix.wire.listener import Answer, Incoming, Listener
from matrix.wire.tripwire import Upstream

Tape = Literal["record", "replay"]
_KEY_HEADERS: Final = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_QUIET: Final = 0.5
"""How long after the last request the services stay up for one more, in seconds."""
_KEY_PARAMETER = re.compile(r"(?<=[?&])key=([^&]*)&?")


def _keys_sent(incoming: Incoming) -> list[str]:
    headers = incoming.headers
    keys = [re.sub(r"(?i)^bearer ", "", headers[name]) for name in _KEY_HEADERS if name in headers]
    return [*keys, *map(unquote, _KEY_PARAMETER.findall(incoming.path))]


class Models(Struct):
    """Those of one profile."""

    tape: Tape | None
    folders: Collection[str]
    ports: Collection[int]
    """The run's own, which differ from those of the run that was recorded."""
    all: dict[str, "Model"] = {}
    visits: list[Visit] = []
    """Those of the steps that are running."""
    past_traces: set[str] = set()
    actors: dict[str, Visit] = {}
    """By row, the last step in which somebody acted."""
    last_actor: Visit | None = None
    last_asked: float | None = None

    def follow(self, row: str, visit: Visit, seen: Observation) -> None:
        """What comes during a step that only waits is held against whoever acted before it."""
        if visit.acts(seen):
            self.actors[row] = self.last_actor = visit
        elif actor := self.actors.get(row):
            for one in visit.received:
                if not visit.is_carried_by(one.model, one.exchange.request) and (why := actor.objection(one)):
                    visit.problems[why] = None

    async def quiet(self) -> None:
        """Wait for what the last step left running in the background, but not for ever."""
        for _ in range(6):
            if self.last_asked and (left := self.last_asked + _QUIET - time.monotonic()) > 0:
                await asyncio.sleep(left)

    @contextmanager
    def visited(self, visit: Visit) -> Iterator[None]:
        self.visits.append(visit)
        try:
            yield
        finally:
            self.visits.remove(visit)
            self.past_traces.update(visit.traceparent.split("-")[1:2])

    @contextmanager
    def left(self, visit: Visit) -> Iterator[None]:
        self.visits.remove(visit)
        try:
            yield
        finally:
            self.visits.append(visit)


class Model:
    def __init__(self, name: str, context: Context, models: Models) -> None:
        self.name, self._context, self._models = name, context, models
        self._spec, self._vault = context.definition("models", name), context.resources.vault
        canaries = {row.canary for row in context.resources.plan.rows.values() if row.canary}
        self._reveals = [*self._spec.get("reveals", ()), *canaries]
        self._server = Listener(self._answer, too_large=self._too_large)
        self._recording: Recording | None = None
        self._history = History()
        self._strays: list[Exchange] = []
        """What came while no step was running."""
        self.problems: dict[str, None] = {}

    def _option(self, key: str, default: Any = None) -> Any:
        """Filled in late, since it may name a listener or a secret that comes after this."""
        return self._context.scope.render(self._spec.get(key, default))

    async def start(self) -> str:
        resources, models = self._context.resources, self._models
        host, port = self._option("listen", ("127.0.0.1", 0))
        if not is_loopback(host) and "key" not in self._spec:
            raise Inconclusive(f"the model `{self.name}`: {NEEDS_A_KEY}")
        if models.tape and "recording" in self._spec:
            self._recording = Recording(resources.plan.root / self._option("recording"), self._vault, self._volatile)
            if models.tape == "replay":
                self._recording.load()
        await self._server.start(host, port)
        resources.closers.push_async_callback(self._server.close)
        url = self._server.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        resources.listening.add(url)
        return url

    def _volatile(self) -> Volatile:
        folders = [str(self._context.resources.plan.root), *self._models.folders]
        return Volatile(self._option("ignore", []), [*folders, *map(os.path.realpath, folders)], self._models.ports)

    def _admits(self, incoming: Incoming) -> bool:
        if "key" not in self._spec:
            return True
        key = self._option("key")
        key = self._context.scope.roots["secrets"].get(key, key).strip()
        self._vault.mask(key, sent=True)
        return any(hmac.compare_digest(sent.strip().encode(), key.encode()) for sent in _keys_sent(incoming))

    def _owners(self, incoming: Incoming, exchange: Exchange) -> tuple[list[Visit], bool]:
        """The steps whose request it may be, and whether its `traceparent` says so."""
        visits, trace = self._models.visits, "".join(incoming.headers.get("traceparent", "").split("-")[1:2])
        if traced := [visit for visit in visits if visit.has_trace(trace)]:
            return traced[-1:], True
        if self._spec.get("overlap") and trace in self._models.past_traces:
            return [], True
        if len(visits) == 1 and "listen" not in self._spec:
            return list(visits), False
        carried = [
            visit for visit in visits if visit.is_carried_by(self.name, exchange.request, "listen" in self._spec)
        ]
        return carried if carried or "listen" in self._spec else list(visits), False

    async def _answer(self, incoming: Incoming) -> Answer:
        if incoming.headers.get("upgrade", "").lower() == "websocket":
            return Answer(426)
        if not self._admits(incoming):
            return Exchange(incoming).fail(401, "The API key is missing or wrong.")
        exchange = read_request(incoming)
        owners, traced = self._owners(incoming, exchange)
        ours = bool(owners) or "listen" not in self._spec
        if ours:
            self._history.recall(exchange)
        for visit in owners:
            visit.received.append(Received(self.name, exchange, self._reveals, shared=len(owners) > 1))
        for key in _keys_sent(incoming) if ours else ():
            self._vault.mask(key, sent=True)
        if ours and not owners:
            self._strays.append(exchange)
            actor = None if traced else self._models.last_actor
            if actor and (why := actor.objection(Received(self.name, exchange, self._reveals))):
                self.problems[why] = None
        if ours:
            self._models.last_asked = time.monotonic()
        elif exchange.body:
            for visit in self._models.visits:
                visit.met_strangers |= visit.model == self.name
        try:
            if exchange.unreadable:
                raise Inconclusive(f"a request could not be read, so it was not passed on: {exchange.unreadable}")
            if owners and exchange.body and self._spec.get("overlap") and not traced:
                raise Inconclusive("it has `overlap`, and a request came without its row's `traceparent`")
            return await self._reply(incoming, exchange, owners, ours)
        except Exception as problem:  # the listener has no log, and a row must not pass on an answer that failed
            self._blame(owners, ours, str(problem) if isinstance(problem, Inconclusive) else repr(problem))
            status = 502 if exchange.source == "live" else 400
            return exchange.fail(status, "matrix could not answer this request; its report says why.")

    def _too_large(self, incoming: Incoming) -> None:
        if self._admits(incoming):
            owners, _ = self._owners(incoming, Exchange(incoming))
            self._blame(owners, "listen" not in self._spec, f"a request could not be read: {TOO_LARGE}")

    def _blame(self, owners: list[Visit], ours: bool, why: str) -> None:
        for problems in [visit.problems for visit in owners] or ([self.problems] if ours else []):
            problems[f"the model `{self.name}`: {why}"] = None

    async def _reply(self, incoming: Incoming, exchange: Exchange, owners: list[Visit], ours: bool) -> Answer:
        script = owners[0].script if len(owners) == 1 and owners[0].model == self.name else None
        exchange.source = "scripted" if exchange.codec else None
        if script and exchange.codec and (answer := script.answer(exchange)):
            return answer
        if self._models.tape == "replay" and not self._spec.keys().isdisjoint(("forward", "recording")):
            exchange.source = "replayed"
            if not self._recording:
                raise Inconclusive("it has no `recording`, and --replay opens no connection")
            return self._recording.replay(exchange)
        if "forward" in self._spec:
            exchange.source = "live"
            answer = await self._forward(incoming, exchange)
            if self._recording and ours:
                self._recording.note(exchange)
            return answer
        return unscripted.answer(exchange)

    async def _forward(self, incoming: Incoming, exchange: Exchange) -> Answer:
        resources, given = self._context.resources, self._option("headers", {})
        dropped, path = {name.lower() for name in given}, incoming.path
        if "key" in self._spec:
            dropped, path = dropped.union(_KEY_HEADERS), _KEY_PARAMETER.sub("", path).rstrip("?&")
        headers = [pair for pair in incoming.raw_headers if pair[0].decode(errors="replace").lower() not in dropped]
        headers += [(name.encode(), value.encode()) for name, value in given.items() if value is not None]
        passed = replace(incoming, path=path, raw_headers=headers)
        for key in _keys_sent(passed) if given else ():
            self._vault.mask(key, sent=True)
        upstream = Upstream(lambda: self._option("forward"), resources.client, resources.allow)
        return await upstream.answer(passed, exchange.reply)

    def finish(self) -> list[str]:
        """Save the recording. Returns the leaks that went to it outside any step."""
        if self._recording and self._models.tape == "record":
            try:
                self._recording.save()
            except OSError as error:
                self._blame([], True, f"its recording could not be written: {error.strerror}")
        vault = self._vault
        return [
            f"the secret `{vault.secret_name(value)}` went to the model `{self.name}` outside any step"
            for value in {value for exchange in self._strays for value in vault.find(exchange.sent)}
            if not (vault.owners(value) or value in vault.canaries or set(vault.names[value]) & set(self._reveals))
        ]
