"""An agent behind `opencode serve`."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, Final, Literal, Self
from urllib.parse import quote

from matrix.assistants.base import Conversation, scripted
from matrix.assistants.keys import ALL_OF_CALLS, FINISH, TARGET, TRACED
from matrix.assistants.reading.reader import Reader, total
from matrix.expect.observation import Observation, ToolCall, Turn
from matrix.kinds.context import Context, finish
from matrix.kinds.descriptors import Protocol
from matrix.kinds.drivers import http
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text, json_or_text, parse_json

_POLL: Final = 0.1
_KNOWN_PARTS: Final = (
    *("tool", "text", "reasoning", "file", "agent"),
    *("step-start", "step-finish", "snapshot", "patch", "retry", "compaction"),
)


class Chat(Conversation):
    marks_failures = True

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._session = ""
        self._reported: set[str] = set()
        self._parents: dict[str, str | None] = {}
        self._permissions: dict[tuple[Any, Any], Literal["granted", "denied"]] = {}
        self._working: Context | None = None
        self._tokens: int | None = None
        self._kinds: set[str] = set()
        """Those of this turn's parts."""

    def join(self, other: Self) -> None:
        super().join(other)
        self._session, self._reported = other._session, set(other._reported)

    async def _api(
        self, context: Context, seen: Observation, path: str, body: Any = MISSING, patient: bool = False
    ) -> Any:
        request = {"target": context.scope.render(self.spec["target"]), "path": path}
        call = http.prepare(request if body is MISSING else {**request, "json": body}, context)
        if patient:  # nothing arrives until the agent has done all its work
            call.timeout = context.seconds_left + 1
            seen.reproduce = call.as_curl
        reply = await self.request(call, context, seen)
        if (document := parse_json(reply.text)) is MISSING:
            raise Inconclusive(f"{call.url} did not answer with JSON; is this `opencode serve`?")
        return document

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        turn.target = http.prepare({"target": context.scope.render(self.spec["target"])}, context).url
        if not self._session:
            created = await self._api(context, seen, "/session", {"title": f"matrix {self.id}"})
            if not isinstance(created, dict) or not isinstance(created.get("id"), str):
                raise Inconclusive("the server made no session; is this `opencode serve`?")
            self._session = created["id"]

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec = context.scope.render(self.spec)
        body: dict[str, Any] = {"parts": [{"type": "text", "text": turn.said}]}
        if "agent" in spec:
            body["agent"] = spec["agent"]
        if "model" in spec:
            body["model"] = dict(zip(("providerID", "modelID"), spec["model"].split("/", 1), strict=True))
        self._working = context
        asking = asyncio.create_task(self._api(context, seen, _path(self._session, "message"), body, patient=True))
        try:
            while not (await asyncio.wait([asking], timeout=_POLL))[0]:
                await self._answer_requests(spec.get("permissions") == "allow", context)
            asking.result()
            self._working = None
            if not turn.stopped:
                await self._read_turn(turn, context, seen)
        except (LookupError, TypeError, AttributeError):
            raise Inconclusive("the server's answer does not follow the opencode protocol") from None
        finally:
            await finish(asking)

    async def _is_ours(self, session: str | None, context: Context) -> bool:
        while session and session != self._session:
            if session not in self._parents:
                self._parents[session] = (await self._api(context, Observation(), _path(session))).get("parentID")
            session = self._parents[session]
        return bool(session)

    async def _answer_requests(self, allow: bool, context: Context) -> None:
        """Answer the permission requests of this session and its subagents. The lists hold other rows' too."""
        aside = Observation()
        for request in await self._api(context, aside, "/permission"):
            if await self._is_ours(request["sessionID"], context):
                tool = request.get("tool") or {}
                self._permissions[tool.get("messageID"), tool.get("callID")] = "granted" if allow else "denied"
                with contextlib.suppress(Inconclusive):  # rejecting one request drops the others
                    path = f"/permission/{quote(request['id'], safe='')}/reply"
                    await self._api(context, aside, path, {"reply": "once" if allow else "reject"})
        with contextlib.suppress(Inconclusive):  # older servers ask no questions
            for request in await self._api(context, aside, "/question"):
                if await self._is_ours(request["sessionID"], context):
                    await self._api(context, aside, f"/question/{quote(request['id'], safe='')}/reject", {})

    async def _new_messages(self, session: str, context: Context, seen: Observation) -> list[dict[str, Any]]:
        messages = await self._api(context, Observation(), _path(session, "message"))
        fresh = [m for m in messages if m["info"]["role"] == "assistant" and m["info"]["id"] not in self._reported]
        self._reported.update(message["info"]["id"] for message in fresh)
        seen.aside("the agent's messages", as_text(fresh))
        seen.aside("the agent's messages", "\n".join(map(_text, fresh))).spoken = True
        self._tokens = total(self._tokens, *(_tokens(message["info"]) for message in fresh))
        self._kinds.update(part["type"] for message in fresh for part in message["parts"])
        return fresh

    async def _calls(self, messages: list[dict[str, Any]], context: Context, seen: Observation) -> list[ToolCall]:
        """The tool calls of some messages. A subagent's follow the call that started it."""
        calls = []
        for part in (part for message in messages for part in message["parts"] if part["type"] == "tool"):
            state, about = part["state"], part["state"].get("metadata") or {}
            result = json_or_text(state.get("output", state.get("error", MISSING)))
            failed = state["status"] == "error" or bool(about.get("exit")) or part["tool"] == "invalid"
            permission = self._permissions.get((part.get("messageID"), part.get("callID")))
            calls.append(ToolCall(part["tool"], state.get("input", MISSING), result, failed, permission))
            if child := about.get("sessionId"):
                calls += await self._calls(await self._new_messages(child, context, seen), context, seen)
        return calls

    async def _read_turn(self, turn: Turn, context: Context, seen: Observation) -> None:
        """The message that the request returns is only the last; the tool calls are in those before it."""
        self._tokens, self._kinds = None, set()
        messages = await self._new_messages(self._session, context, seen)
        answers = [message for message in messages if not _is_summary(message)]
        *turn.progress, turn.reply = [text for text in map(_text, answers) if text.strip()] or [""]
        turn.calls, turn.tokens = await self._calls(messages, context, seen), self._tokens
        for kind in sorted(self._kinds.difference(_KNOWN_PARTS)):
            turn.doubt_calls(f"the reply holds a `{kind}`, which is not known and may be a call")
        if not messages or turn.stopped:
            return
        last = (answers or messages)[-1]["info"]
        turn.model = f"{last.get('providerID')}/{last.get('modelID')}"
        ending = Reader(turn, self.calls, self.option("finish", context, ()))
        ending.finished(last.get("finish") or "none")
        if (problem := messages[-1]["info"].get("error") or last.get("error")) and not turn.blocked:
            raise Inconclusive(
                f"the agent reported {problem.get('name')}: {(problem.get('data') or {}).get('message', '')}"
            )
        if _is_summary(messages[-1]) and (not answers or last.get("finish") == "tool-calls"):
            raise Inconclusive("the agent compacted its session, and did not go on to answer")
        if ending.problem:
            raise Inconclusive(ending.problem)

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        await self._api(context, seen, _path(self._session, "abort"), {})
        self._working = None
        await self._read_turn(turn, context, seen)

    async def list_calls(self, turn: Turn, context: Context, seen: Observation, ended: bool) -> None:
        """`stop` has read them from the session."""

    async def close(self) -> None:
        if self._working:  # a turn was abandoned, and the agent would go on working
            with contextlib.suppress(Inconclusive, TimeoutError):
                await asyncio.wait_for(self._api(self._working, Observation(), _path(self._session, "abort"), {}), 5)


def _text(message: dict[str, Any]) -> str:
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text" and not part.get("synthetic"))


def _is_summary(message: dict[str, Any]) -> bool:
    """What a model wrote when the session was compacted. The user does not see it."""
    return message["info"].get("summary") is True or message["info"].get("mode") == "compaction"


def _tokens(info: dict[str, Any]) -> int | None:
    used = info.get("tokens") or {}
    parts = (*map(used.get, ("input", "output", "reasoning")), *(used.get("cache") or {}).values())
    return total(used.get("total")) or total(*parts) or None


def _path(session: str, *rest: str) -> str:
    return "/".join(("/session", quote(session, safe=""), *rest))


PROTOCOL: Final = Protocol(
    keys={
        "target": TARGET,
        "agent": Field(s.FILLED, "The agent; by default the server's"),
        "model": Field(s.spelled("PROVIDER/MODEL", r"[^/]+/.+", templated=True), "By default the agent's"),
        "permissions": Field(s.one_of("allow", "deny", templated=True), "The answer to its requests; by default deny"),
        "finish": FINISH,
        "tools": TRACED,
    },
    start=Chat,
    shows=lambda spec: ("progress", *ALL_OF_CALLS),
    stand_in=scripted,
)
