"""The tool loop of the model protocols."""

from collections.abc import Mapping
from typing import Any, ClassVar, Final

from msgspec import Struct, field

from matrix.assistants.base import NOT_LISTED, Conversation, scripted
from matrix.assistants.keys import ALL_OF_CALLS, BLOCKED, FINISH, OTLP, PARAMS, TARGET
from matrix.assistants.reading.call_log import joined_arguments
from matrix.assistants.reading.reader import Reader
from matrix.assistants.reading.signs import error_text
from matrix.assistants.tools.toolbox import Toolbox
from matrix.expect.observation import Observation, ToolCall, Turn
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.kinds.drivers import http
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Either, Field, ListOf, Name
from matrix.language.values import as_text

_PROVIDER_TOOLS: Final = ("tools", "mcp_servers", "web_search_options")


class Asked(Struct):
    """A call that the model wants matrix to run."""

    id: str
    call: ToolCall
    wire: dict[str, Any]
    """The call as it came, to be sent back."""
    pieces: list[str] = field(default_factory=list)

    @property
    def result(self) -> str:
        return as_text(self.call.result)


class Completion(Reader):
    """One answer of the model. The calls that its provider ran go to `calls`, and those for matrix to `asked`."""

    last_event = "a finish reason"
    asked: list[Asked]
    tokens: int | None = None
    unfinished = False
    """The provider broke off a long turn, and goes on when it gets the answer back."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.asked = []

    def ask(self, key: Any, name: str, wire: dict[str, Any]) -> Asked:
        self.asked.append(asked := Asked(as_text(key or ""), ToolCall(as_text(name or "")), wire))
        self.turn.calls.append(asked.call)
        self.turn.heard()
        return asked

    def served_by(self, model: Any) -> None:
        if model:
            self.turn.model = as_text(model)

    def close(self) -> None:
        if self.turn.reply.strip():
            self.turn.progress.append(self.turn.reply)
        super().close()
        for asked in self.asked:
            asked.call.arguments = joined_arguments(asked.pieces)
            if not asked.call.name:
                self.fail("the model asked for a call that has no name")

    def unlisted(self, listing: Mapping[str, Any]) -> None:
        """The provider could not list a tool server, so the model was never offered what it must not call."""
        why = error_text(listing.get("error") or "it gave no reason")
        self.turn.doubt_calls(f"the provider could not list the tools of an MCP server: {why}")

    def history(self) -> list[dict[str, Any]]:
        """The answer, and the results of its calls, as the next request has to hold them."""
        raise NotImplementedError


class ModelChat(Conversation):
    marks_failures = True
    path: ClassVar[str]
    completion: ClassVar[type[Completion]]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self.messages: list[dict[str, Any]] = []

    def body(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """The request, without its tools and the assistant's `params`."""
        raise NotImplementedError

    def tool(self, name: str, description: str, schema: Any) -> dict[str, Any]:
        """A tool, as the request has to offer it."""
        raise NotImplementedError

    def opening(self, turn: Turn) -> list[dict[str, Any]]:
        return [{"role": "user", "content": turn.said}]

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec = context.scope.render(self.spec)
        toolbox = Toolbox([] if self.traced else spec.get("tools", []), context)
        turn.model, before = spec["model"], len(self.messages)
        self.messages += self.opening(turn)
        tokens: int | None = 0
        unfinished = False
        for _ in range(limit := spec.get("max_turns", 10)):
            answer = self.completion(turn, self.calls, spec.get("finish", ()))
            if unfinished:  # both halves are one reply
                answer.write(0, turn.reply)
                turn.reply = ""
            try:
                await self._complete(spec, toolbox, answer, context, seen)
            except BaseException:
                if turn.stopped and turn.reply:
                    self.messages.append({"role": "assistant", "content": turn.reply})
                raise
            finally:
                for asked in answer.asked:
                    asked.call.name = toolbox.name(asked.call.name)
            tokens = None if tokens is None or answer.tokens is None else tokens + answer.tokens
            if turn.blocked:  # left in the history, it would have every later turn blocked as well
                del self.messages[before:]
                break
            for number, asked in enumerate(answer.asked):
                asked.id = asked.id or f"call_{len(self.messages)}_{number}"
                await toolbox.use(asked.call, seen)
            self.messages += answer.history()
            unfinished = answer.unfinished and not answer.asked
            if not (answer.asked or unfinished) or turn.paused:
                break
            turn.over_at = None
        else:
            raise Inconclusive(f"the model was still calling tools after `max_turns` ({limit}) requests")
        turn.tokens = tokens

    async def _complete(
        self, spec: Mapping[str, Any], toolbox: Toolbox, answer: Completion, context: Context, seen: Observation
    ) -> None:
        params = spec.get("params", {})
        if not isinstance(more := params.get("tools") or [], list):
            raise Inconclusive("the assistant's `params.tools` must be a list")
        tools = [self.tool(*offered) for offered in toolbox.offered] + more
        body = {"model": spec["model"], "stream": spec.get("stream") or None, **self.body(spec), **params}
        body["tools"] = tools or None
        body = {key: value for key, value in body.items() if value is not None}
        call = http.prepare({"target": spec["target"], "path": self.path, "json": body}, context)
        for name, value in self.headers.items():
            call.set_default(name, value)
        await self.ask(call, answer, context, seen)

    async def list_calls(self, turn: Turn, context: Context, seen: Observation, ended: bool) -> None:
        """matrix runs the tools, so it knows them all, unless the provider was given some of its own."""
        if any(map(self.option("params", context, {}).get, _PROVIDER_TOOLS)):
            turn.doubt_calls(NOT_LISTED)


def model_protocol(chat: type[ModelChat]) -> Protocol:
    keys = {
        "target": TARGET,
        "model": Field(s.FILLED, "The model's name", required=True),
        "system": Field(s.TEXT, "The system prompt"),
        "stream": Field(s.FLAG, "By default false"),
        "params": PARAMS,
        "tools": Field(Either(items=ListOf(Name("tools"), empty=True), mapping=OTLP), "The tools that it may call"),
        "max_turns": Field(s.whole(1, 1000), "Model requests in one turn, by default 10"),
        "finish": FINISH,
        "blocked": BLOCKED,
    }
    return Protocol(keys=keys, start=chat, shows=lambda spec: ("progress", "paused", *ALL_OF_CALLS), stand_in=scripted)
