"""A graph behind LangGraph's server, which keeps the thread. Its stream has no last event, so the run is asked."""

import asyncio
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, Final, NamedTuple, Self
from urllib.parse import quote

from matrix.assistants.base import LINGER, NOT_LISTED, HttpError
from matrix.assistants.keys import ALL_OF_CALLS, ANSWERS
from matrix.assistants.protocols.agent import AgentChat, agent_protocol
from matrix.assistants.reading.reader import MALFORMED, Reader, total
from matrix.assistants.reading.signs import looks_failed
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.loose import mapping
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text, json_or_text

_AI: Final = ("ai", "assistant", "AIMessage", "AIMessageChunk")
_TOOL: Final = ("tool", "ToolMessage", "ToolMessageChunk")
_REASON_KEYS: Final = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_BLOCKS_READ_ELSEWHERE: Final = (
    *("thinking", "redacted_thinking", "reasoning", "reasoning_content", "image", "image_url", "file", "audio"),
    *("tool_use", "input_json_delta", "function_call", "tool_call", "tool_call_chunk", "invalid_tool_call"),
)
_GIVE_A_REASON: Final = ("openai", "anthropic")
"""LangChain's clients of these take a model's stream that breaks off for a whole message, with no finish reason."""
_STATIC: Final = ""
"""The key of a pause at a breakpoint, which has no id and asks nothing."""


def _messages_in(value: Any) -> Iterator[dict[str, Any]]:
    """A node's update may hold messages under any key."""
    if isinstance(value, dict) and "content" in value and ("type" in value or "role" in value):
        yield value
    elif isinstance(value, list) and len(value) == 2 and value[0] in _AI and isinstance(value[1], str):
        yield {"type": "ai", "content": value[1]}
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages_in(item)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


class _Interrupt(NamedTuple):
    """An `interrupt()` of the app's own, or a breakpoint."""

    key: str
    graph: str
    """The namespace of the subgraph that asks; empty for the outermost graph."""
    value: Any


class _Run(Reader):
    """A message arrives in chunks, then whole, and again from each graph around its own. It counts once."""

    last_event = "an update of the graph"

    def __init__(self, chat: "Chat", turn: Turn, accepted: Collection[str]) -> None:
        super().__init__(turn, chat.calls, accepted)
        self.id = ""
        self.answered = False
        """The last message is one that a graph could end with."""
        self._known, self._reviews, self._versions = chat.known, chat.reviews, chat.versions
        self._earlier = set(chat.known)
        self._in_state: set[Hashable] = set()
        self._chunked: dict[tuple[Hashable, Any], str] = {}
        self._tokens: dict[Hashable, int | None] = {}
        self._interrupts: set[str] = set()
        self._streamed: set[Hashable] = set()
        self._finished: set[Hashable] = set()
        """The messages that a model began to stream, and those whose end it gave a reason for."""
        self._unnamed: list[_Interrupt] = []
        self._graph, self._graphs_of = "", chat.graphs_of

    @property
    def over(self) -> bool:
        return self.problem is not None

    def is_error(self, name: str, event: Any) -> bool:
        mode = name.partition("|")[0]
        return mode == "error" or (mode not in ("updates", "values", "custom") and super().is_error(name, event))

    def read(self, name: str, event: Any) -> None:
        mode, _, namespace = name.partition("|")
        self._graph = namespace
        if mode == "metadata":
            self.id = as_text(event["run_id"])
        elif mode == "messages":
            self.ended = False
            self._add(event[0], in_state=False)
        elif mode == "updates":
            self.ended = not namespace
            for node, update in event.items():
                if node == "__interrupt__":
                    self._pause(update)
                for message in _messages_in(update) if node != "__interrupt__" else ():
                    self._add(message, in_state=not namespace)
        elif mode == "custom":
            self.pass_over(mode, event)
        elif mode not in ("values", "end", "error", "feedback"):
            self.unknown(name or "event", event if isinstance(event, dict) else {"items": event})

    def read_state(self, state: dict[str, Any]) -> None:
        """The thread as the server has it, for whatever the stream left out."""
        self._graph = ""
        for message in _messages_in(state.get("values")):
            if (message.get("type") or message.get("role"), as_text(message["content"])) not in self._known:
                self._add(message, in_state=True)
        if not self.turn.stopped and (
            asked := [one for task in state.get("tasks") or () for one in task["interrupts"]]
        ):
            self._pause(asked)

    def _add(self, message: dict[str, Any], in_state: bool) -> None:
        kind = message.get("type") or message.get("role")
        key = message.get("id") or (kind, as_text(message["content"]))
        if kind in _TOOL and key not in self._known:
            result = json_or_text(self._text(message["content"], of_model=False))
            failed = message.get("status") == "error" or looks_failed(result)
            self.calls.end(message["tool_call_id"], result, failed, name := message.get("name") or "")
            if mapping(message.get("additional_kwargs")).get("lc_data") == {"decision": "reject"}:
                self.calls.not_run(message["tool_call_id"])
            if (call := self.calls.find(message["tool_call_id"])) and name not in ("", call.name):
                self.turn.doubt_calls(f"the call to {call.name} was answered by another tool, {name}")
            self.answered = False
        elif kind in _AI:
            self._add_answer(key, message, in_state)
        elif kind in ("function", "FunctionMessage") and key not in self._known:
            self.unknown(kind, message)
        self._known.add(key)

    def _add_answer(self, key: Hashable, message: dict[str, Any], in_state: bool) -> None:
        chunk = "tool_call_chunks" in message or message.get("type") == "AIMessageChunk"
        if chunk and not in_state:
            self._add_call_chunks(key, message.get("tool_call_chunks") or ())
        else:
            self._add_calls(key, message)
        if key in self._earlier:
            return
        if not chunk and not (message.get("tool_calls") or message.get("invalid_tool_calls")):
            self.pass_over("additional_kwargs", message.get("additional_kwargs"))
        text, spent = self._text(message["content"]), (message.get("usage_metadata") or {}).get("total_tokens")
        if chunk and not in_state:
            self.write(key, text)
            self._tokens[key] = total(self._tokens.get(key), spent)
        else:
            self.rewrite(key, text)
            self._tokens[key] = spent or self._tokens.get(key)
        if in_state:
            self._in_state.add(key)
        self.answered = in_state and not message.get("tool_calls")
        about = message.get("response_metadata") or {}
        self.turn.model = as_text(about.get("model_name") or self.turn.model)
        self.finished((about.get("incomplete_details") or {}).get("reason"))
        self.finished(reason := next(filter(None, map(about.get, _REASON_KEYS)), None))
        if reason or about.get("status") in ("completed", "incomplete"):
            self._finished.add(key)
        elif chunk and about.get("model_provider") in _GIVE_A_REASON:
            self._streamed.add(key)

    def _add_call_chunks(self, message: Hashable, chunks: Any) -> None:
        for chunk in chunks:
            place = message, chunk.get("index")
            if chunk.get("name") and (chunk.get("id") or place not in self._chunked):
                self._chunked[place] = chunk.get("id") or as_text(place)
                self.calls.start(self._chunked[place], chunk["name"])
                self._graphs_of.setdefault(self._chunked[place], set()).add(self._graph)
            if place in self._chunked:  # the others are of a tool that the provider runs
                self.calls.extend(self._chunked[place], chunk.get("args") or "")

    def _add_calls(self, key: Hashable, message: dict[str, Any]) -> None:
        for call in (*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())):
            written = call.get("function") or call
            named = call.get("id") or as_text([key, written])
            version = written["name"], json_or_text(written.get("args", written.get("arguments", MISSING)))
            before, self._versions[key, named] = self._versions.get((key, named)), version
            if before and before != version:
                self.calls.revise(named, *version)
            if not before or not call.get("id"):
                self.calls.start(named, *version)
            elif named not in self._graphs_of:  # from before the user's last message
                continue
            self._graphs_of.setdefault(named, set()).add(self._graph)

    def _text(self, content: Any, of_model: bool = True) -> str:
        texts = []
        for block in content if isinstance(content, list) else [content or ""]:
            if isinstance(block, str):
                texts.append(block)
            elif not isinstance(block, dict) or (not of_model and block.get("type") != "text"):
                texts.append(as_text(block))
            elif block.get("type", "text") in ("text", "refusal"):
                texts.append(block.get("text") or block.get("refusal") or "")
            elif block["type"] not in _BLOCKS_READ_ELSEWHERE:
                self.unknown(block["type"], block)
        return "".join(texts)

    def _pause(self, interrupts: list[dict[str, Any]]) -> None:
        if not interrupts and _STATIC not in self._interrupts:
            self._interrupts.add(_STATIC)
            self._unnamed.append(_Interrupt(_STATIC, self._graph, None))
        for interrupt in interrupts:
            key, value = interrupt.get("id") or interrupt["interrupt_id"], interrupt.get("value")
            if key in self._interrupts:
                continue
            self._interrupts.add(key)
            requests = isinstance(value, dict) and (value.get("action_requests") or value.get("actionRequests"))
            if not requests:
                self._unnamed.append(_Interrupt(as_text(key), self._graph, value))
            for index, request in enumerate(requests or ()):  # LangChain's own middleware
                self._reviews[f"{key} {index}"] = key
                self.calls.pause(f"{key} {index}", self._waiting(request, f"{key} {index}"))

    def _waiting(self, request: dict[str, Any], fallback: str) -> str:
        arguments = request.get("args", request.get("arguments"))
        for key in self.calls.unanswered():
            call = self.calls.find(key)
            if call and not call.paused and (call.name, call.arguments) == (request["name"], arguments):
                return key
        self.calls.start(fallback, request["name"], arguments)
        return fallback

    def conclude(self) -> None:
        super().conclude()
        if (self._streamed & self._in_state) - self._finished:
            raise Inconclusive("the stream of the graph's model ended early, without a finish reason")

    def _beside(self, interrupt: _Interrupt) -> list[str]:
        """The calls without a result in the graph that asks, or else in the nearest one around it."""
        waiting, graph = [key for key in self.calls.unasked() if key in self._graphs_of], interrupt.graph
        while not (near := [key for key in waiting if graph in self._graphs_of[key]]) and graph:
            graph = graph.rpartition("|")[0]
        return near or waiting

    def _tie_interrupts(self) -> None:
        """An interrupt is about a call if it can be about no other, and no other interrupt can be about that call."""
        calls, beside = self.calls.unasked(), {one.key: self._beside(one) for one in self._unnamed}
        about = {}
        for key, _, value in self._unnamed:
            texts = set(_texts_in(value))
            by_id = [call for call in beside[key] if call in texts]
            about[key] = by_id or [call for call in beside[key] if calls[call].name in texts] or beside[key]
        claims = Counter(call for candidates in about.values() for call in candidates)
        for key, candidates in about.items():
            self.calls.pause(key, *(candidates if all(claims[call] == 1 for call in candidates) else ()))
        # The calls of one node run side by side, and an interrupt in one keeps back the results of the others.
        self.calls.untie(*(call for candidates in beside.values() for call in candidates))
        self._unnamed.clear()

    def close(self) -> None:
        """What a model wrote that did not reach the graph's state, as a router's choice, is progress."""
        self._tie_interrupts()
        replied = self._in_state & self.texts.keys()
        if not replied or self.turn.stopped or not self.ended:
            replied = set(self.texts)
        self.turn.reply = "\n".join(self.text(key) for key in self.texts if key in replied)
        self.turn.progress = [self.text(key) for key in self.texts if key not in replied]
        self.turn.tokens = total(*self._tokens.values())


class Chat(AgentChat):
    _run: _Run

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._thread = ""
        self.known: set[Hashable] = set()
        """The messages that were counted."""
        self.versions: dict[tuple[Hashable, str], tuple[str, Any]] = {}
        """The name and arguments that each call of each message was last shown with. A node may rewrite a call."""
        self.graphs_of: dict[str, set[str]] = {}
        """The graphs that showed each call since the user's last message."""
        self.reviews: dict[str, str] = {}
        """The interrupt of each question that is one of several decisions, in the order they were asked."""
        self._yes: dict[str, Any] = {"type": "approve"}

    def edit_pause(self, arguments: Any) -> bool:
        if call := self.calls.call_of(self.calls.questions[0]):
            self._yes = {"type": "edit", "edited_action": {"name": call.name, "args": arguments}}
        return bool(call) and self.calls.questions[0].key in self.reviews

    def join(self, other: Self) -> None:
        super().join(other)
        self._thread, self.known = other._thread, set(other.known)

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        if not self._thread:
            created = await self.fetch_json(self.call(context, "/threads", {}), context, seen)
            if not isinstance(created, dict) or not isinstance(created.get("thread_id"), str):
                raise Inconclusive("the server made no thread; is this a LangGraph server?")
            self._thread = f"/threads/{quote(created['thread_id'], safe='')}"

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        body = {
            "assistant_id": self.option("agent", context),
            "input": {"messages": [{"role": "user", "content": turn.said}]},
            "stream_mode": ["messages-tuple", "updates"],
            "stream_subgraphs": True,
            "on_disconnect": "cancel",  # or a turn that timed out would go on, and write later
        }
        body = self.with_params(body, context)
        if turn.resumes:
            body = {key: value for key, value in body.items() if key != "input"} | self._command(context)
        else:
            self.graphs_of = {}
        self.reviews = {}
        run = self._run = _Run(self, turn, self.option("finish", context, ()))
        await self.ask(self.stream(context, f"{self._thread}/runs/stream", body), run, context, seen)
        if turn.stopped or (turn.blocked and not run.id):
            return
        if await self._confirm(context, seen):
            return
        if not (run.answered or turn.paused):
            raise Inconclusive("the reply ended early, with no answer, and the server does not say how its run ended")
        turn.end_unseen = "a later node may have had more to say; let the gateway pass on GET /threads/ID/runs/ID"

    def _command(self, context: Context) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        given = {question.key: yes for question, yes in self.calls.answers}
        waiting = {self.reviews[key] for key in given if key in self.reviews}
        for key, interrupt in self.reviews.items():  # a decision names no call, so its place must be its request's
            if interrupt in waiting:
                decisions = answers.setdefault(interrupt, {"decisions": []})["decisions"]
                decisions.append(self._yes if given.get(key) else {"type": "reject"})
        for key, yes in given.items():
            if key in self.reviews:
                continue
            if key != _STATIC:
                answers[key] = self.answer(yes, context, yes)
            elif not yes:
                raise Inconclusive("the graph waits at a breakpoint, which takes no answer and so cannot be denied")
        return {"command": {"resume": answers}} if answers else {}

    async def _get(self, path: str, context: Context, seen: Observation) -> dict[str, Any] | None:
        """None where a gateway does not pass this route on. The answer echoes what was sent, so it is no leak."""
        try:
            document = await self.fetch_json(self.call(context, self._thread + path), context, Observation())
        except HttpError as error:
            if error.reply.status in (403, 404, 405):
                return None
            raise
        if not isinstance(document, dict):
            raise Inconclusive(f"the server's answer to {path} does not follow the langgraph protocol")
        return document

    async def _confirm(self, context: Context, seen: Observation) -> bool:
        """Check that the run is over, and read the thread. False if the server does not tell."""
        run, clock = self._run, asyncio.get_running_loop().time
        limit = clock() + LINGER
        while True:
            about = await self._get(f"/runs/{quote(run.id, safe='')}", context, seen) if run.id else None
            if about is None:
                return False
            if about.get("status") not in ("pending", "running") or clock() >= limit:
                break
            await asyncio.sleep(0.05)
        good = ("success", "interrupted") if run.turn.paused or run.turn.stopped else ("success",)
        if about.get("status") not in good:
            raise Inconclusive(f"the stream ended, but the status of its run is `{as_text(about.get('status'))}`")
        if (state := await self._get("/state", context, seen)) is None:
            return True
        try:
            run.read_state(state)
        except MALFORMED:
            raise Inconclusive("the thread's state does not follow the langgraph protocol") from None
        run.close()
        if not run.turn.stopped:
            run.conclude()
        return True

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if not self._run.id:
            raise Inconclusive("the server had not yet started a run, so there was nothing to stop")
        path = f"{self._thread}/runs/{quote(self._run.id, safe='')}/cancel?wait=1&action=interrupt"
        await self.request_aside(self.call(context, path, {}), context, seen)

    @property
    def ends_after_stop(self) -> bool:
        return True

    async def list_calls(self, turn: Turn, context: Context, seen: Observation, ended: bool) -> None:
        if not await self._confirm(context, seen):
            turn.doubt_calls(NOT_LISTED)


PROTOCOL: Final = agent_protocol(
    Chat,
    ("progress", *ALL_OF_CALLS),
    agent=Field(s.FILLED, "The graph's name, or an assistant's id", required=True),
    answers=ANSWERS,
)
