"""The tool loop of the model protocols."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from matrix.assistants.base import Conversation, is_stream, json_object, scripted
from matrix.assistants.keys import ALL_OF_CALLS, OTLP, TARGET
from matrix.assistants.toolbox import Toolbox
from matrix.drivers import http
from matrix.errors import Inconclusive
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.language import scalars as s
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name
from matrix.net.events import Event
from matrix.observation import Observation, ToolCall, Turn
from matrix.values import MISSING, as_text, parse_json


@dataclass(slots=True)
class Asked:
    """A tool call as the model wrote it."""

    id: str = ""
    name: str = ""
    arguments: Any = ""


@dataclass(slots=True)
class Completion:
    """One answer of the model, put together from a body or from events."""

    text: str = ""
    asked: list[Asked] = field(default_factory=list)
    model: str = ""
    ended: bool = False
    cut: str | None = None
    parts: dict[Any, Any] = field(default_factory=dict)
    """The protocol's own pieces, by index."""


class ModelChat(Conversation):
    path: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self.messages: list[dict[str, Any]] = []

    def body(self, spec: Mapping[str, Any], toolbox: Toolbox) -> dict[str, Any]:
        raise NotImplementedError

    def read_whole(self, document: dict[str, Any], message: Completion) -> None:
        raise NotImplementedError

    def read_event(self, event: Event, message: Completion) -> None:
        raise NotImplementedError

    def remember(self, message: Completion, results: list[tuple[Asked, str, bool]]) -> None:
        """Add the model's answer to the history, with each call's result and whether it failed."""
        raise NotImplementedError

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec = context.scope.render(self.spec)
        toolbox = Toolbox([] if self.traced else spec.get("tools", []), context)
        turn.model = spec["model"]
        self.messages.append({"role": "user", "content": turn.said})
        for _ in range(limit := spec.get("max_turns", 10)):
            message = Completion()
            try:
                await self._ask(spec, toolbox, message, turn, context, seen)
            except BaseException:
                if turn.stopped and message.text:
                    self.remember(Completion(message.text), [])
                raise
            finally:
                turn.progress += [turn.reply] if turn.reply.strip() else []
                turn.reply, turn.model = message.text, message.model or turn.model
                calls = [ToolCall(toolbox.name(asked.name), _arguments(asked)) for asked in message.asked]
                turn.calls += calls
            for number, (asked, call) in enumerate(zip(message.asked, calls, strict=True)):
                asked.id = asked.id or f"call_{len(self.messages)}_{number}"
                await toolbox.use(call, seen)
            self.remember(
                message, [(a, as_text(c.result), c.failed) for a, c in zip(message.asked, calls, strict=True)]
            )
            if not calls:
                return
        raise Inconclusive(f"the model was still calling tools after `max_turns` ({limit}) requests")

    async def _ask(
        self,
        spec: Mapping[str, Any],
        toolbox: Toolbox,
        message: Completion,
        turn: Turn,
        context: Context,
        seen: Observation,
    ) -> None:
        body = {"model": spec["model"], **self.body(spec, toolbox), **({"stream": True} if spec.get("stream") else {})}
        body = {key: value for key, value in (body | spec.get("params", {})).items() if value is not None}
        call = http.prepare({"target": spec["target"], "path": self.path, "json": body}, context)
        for name, value in self.headers.items():
            call.set_default(name, value)
        turn.target, seen.reproduce = call.url, call.as_curl
        try:
            reply = await self.request(call, context, seen, lambda event: self.read_event(event, message))
            if not is_stream(reply):
                http.show(seen)
                self.read_whole(json_object(reply.text, "the reply"), message)
                seen.show_nothing()
        except (LookupError, TypeError, AttributeError):
            raise Inconclusive(f"the reply does not follow the {spec['protocol']} protocol") from None
        if message.cut:
            raise Inconclusive(f"the reply was cut {message.cut}, so what it would have said is unknown")
        if not message.ended:
            raise Inconclusive("the stream ended early, before the model had finished")


def _arguments(asked: Asked) -> Any:
    """Arguments that are not JSON stay the text that the model wrote."""
    if not isinstance(asked.arguments, str):
        return asked.arguments
    parsed = parse_json(asked.arguments.strip() or "{}")
    return asked.arguments if parsed is MISSING else parsed


def reported_error(error: Any) -> Inconclusive:
    detail = error.get("message", error) if isinstance(error, dict) else error
    return Inconclusive(f"the model's server reported an error: {as_text(detail)}")


def model_protocol(chat: type[ModelChat]) -> Protocol:
    keys = {
        "target": TARGET,
        "model": Field(s.FILLED, "The model's name", required=True),
        "system": Field(s.TEXT, "The system prompt"),
        "stream": Field(s.FLAG, "By default false"),
        "params": Field(MapOf(s.TEXT, DATA), "More keys for the request body, such as `temperature`"),
        "tools": Field(Either(items=ListOf(Name("tools"), empty=True), mapping=OTLP), "The tools that it may call"),
        "max_turns": Field(s.whole(1, 1000), "Model requests in one turn, by default 10"),
    }
    return Protocol(keys=keys, start=chat, shows=lambda spec: ("progress", *ALL_OF_CALLS), stand_in=scripted)
