"""A2A over JSON-RPC, in version 1.0 or 0.3. An agent's tool calls are its own affair, and do not show."""

import uuid
from collections.abc import Collection, Mapping
from typing import Any, Final, Self

from matrix.assistants.keys import ANSWERS, PATH
from matrix.assistants.protocols.agent import AgentChat, agent_protocol
from matrix.assistants.reading.reader import Reader
from matrix.assistants.reading.signs import error_text
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.values import as_text
from matrix.wire.calls import Call

_METHODS: Final = {
    "1.0": {"stream": "SendStreamingMessage", "send": "SendMessage", "cancel": "CancelTask"},
    "0.3": {"stream": "message/stream", "send": "message/send", "cancel": "tasks/cancel"},
}
_OTHER_VERSION: Final = (-32601, -32009)
_UNSUPPORTED: Final = -32004
_KINDS: Final = {
    "task": "task",
    "message": "message",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}


def _text(holder: Mapping[str, Any] | None) -> str:
    """The text of a message or an artifact. Structured data is shown as JSON, and files are left out."""
    parts = (holder or {}).get("parts") or ()
    return "".join(part["text"] if "text" in part else as_text(part.get("data", "")) for part in parts)


def _is_the_users(message: Mapping[str, Any]) -> bool:
    return as_text(message.get("role")).lower() in ("user", "role_user")


class _Task(Reader):
    last_event = "a final state of its task"

    def __init__(self, chat: "Chat", turn: Turn, accepted: Collection[str]) -> None:
        super().__init__(turn, chat.calls, accepted)
        self._chat, self._before, self._artifacts = chat, chat.status, dict(chat.artifacts)
        self.refused_with: Any = None
        """The JSON-RPC error code, if that is all that came."""

    def read(self, name: str, event: Any) -> None:
        if event.get("error"):
            if len(self.kinds) == 1 and not self._chat.heard:
                self.refused_with = event["error"].get("code")
            return
        self._chat.heard, result = True, event["result"]
        kind = _KINDS.get(result["kind"], result["kind"]) if "kind" in result else next(iter(result), "")
        if kind not in _KINDS.values():
            return self.unknown(kind, {})
        item = result if "kind" in result else result[kind]
        self._chat.context_id = item.get("contextId") or self._chat.context_id
        self._chat.task = item["id"] if kind == "task" else item.get("taskId") or self._chat.task
        if kind == "message":
            self.write(item.get("messageId"), _text(item))
            self.ended = True
        elif kind == "artifactUpdate":
            add = self.write if item.get("append") else self.rewrite
            add(("artifact", item["artifact"].get("artifactId")), _text(item["artifact"]))
        else:
            for artifact in item.get("artifacts") or ():  # a task that goes on still has those of earlier turns
                key, text = ("artifact", artifact.get("artifactId")), _text(artifact)
                self.rewrite(key, text.removeprefix(self._artifacts.get(key, "")))
            self._add_history(item.get("history") or [], item["status"])
            if kind != "task" or not self._is_old(item["status"]):
                self._change(item["status"])

    def _add_history(self, history: list[dict[str, Any]], status: dict[str, Any]) -> None:
        """What the agent said while it worked. Where the task is not streamed, it shows only here."""
        asked = max((index for index, message in enumerate(history) if _is_the_users(message)), default=-1)
        shown = {*self.turn.progress, *map(self.text, self.texts), _text(status.get("message")), ""}
        for message in history[asked + 1 :]:
            if _text(message) not in shown and message.get("messageId") not in self._chat.messages:
                self._add_progress(message)

    def _add_progress(self, message: dict[str, Any]) -> None:
        self.turn.progress.append(_text(message))
        self.turn.heard()
        if key := message.get("messageId"):
            self._chat.messages.add(key)

    def _is_old(self, status: dict[str, Any]) -> bool:
        before = self._before
        return bool(before) and all(status.get(key) == before.get(key) for key in ("state", "timestamp"))

    def _change(self, status: dict[str, Any]) -> None:
        state, text = (
            status["state"].lower().removeprefix("task_state_").replace("_", "-"),
            _text(status.get("message")),
        )
        self.ended = state not in ("submitted", "working")
        if not self.ended:
            if text and not _is_the_users(status["message"]):
                self._add_progress(status["message"])
        elif state in ("completed", "input-required") or state in self.accepted:
            if text not in map(self.text, self.texts):
                self.rewrite("status", text)
            if state == "input-required":
                self._chat.status = status
                self.calls.pause(self._chat.task)
        else:
            self.fail(f"the task ended as `{state}`" + (f": {text}" if text else ""))

    def close(self) -> None:
        self._chat.artifacts |= {key: self.text(key) for key in self.texts}
        super().close()
        if not self.texts:  # some agents write their whole answer while they work
            self.turn.reply = "".join(self.turn.progress)


class Chat(AgentChat):
    marks_failures = False

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._version, self._method = "1.0", "stream"
        self.heard = False
        """The agent has taken a message, so the version and the method are right."""
        self.context_id = self.task = ""
        self.status: dict[str, Any] = {}
        self.artifacts: dict[Any, str] = {}
        self.messages: set[str] = set()
        """The ids of the progress messages that were counted."""

    def join(self, other: Self) -> None:
        super().join(other)
        self.context_id = other.context_id

    def _rpc(self, method: str, params: Mapping[str, Any], context: Context) -> Call:
        body = {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": _METHODS[self._version][method], "params": params}
        call = (self.stream if method == "stream" else self.call)(context, self.option("path", context), body)
        call.set_default("A2A-Version", self._version)
        return call

    def _params(self, said: Any, context: Context) -> dict[str, Any]:
        kind = "text" if isinstance(said, str) else "data"
        ids = {"messageId": str(uuid.uuid4()), "contextId": self.context_id, "taskId": self.task}
        message: dict[str, Any] = {key: value for key, value in ids.items() if value}
        if self._version == "1.0":
            return self.with_params({"message": message | {"role": "ROLE_USER", "parts": [{kind: said}]}}, context)
        message |= {"kind": "message", "role": "user", "parts": [{"kind": kind, kind: said}]}
        return self.with_params({"message": message, "configuration": {"blocking": True}}, context)

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        """Any message answers a task that waits for input."""
        if not self.calls.answers:
            self.task, self.status, self.artifacts, self.messages = "", {}, {}, set()
        yes = turn.resumes == "approve"
        said = self.answer(yes, context, "Yes, approved." if yes else "No, denied.") if turn.resumes else turn.said
        while True:
            task = _Task(self, turn, self.option("finish", context, ()))
            try:
                return await self.ask(
                    self._rpc(self._method, self._params(said, context), context), task, context, seen
                )
            except Inconclusive:
                if task.refused_with in _OTHER_VERSION and self._version == "1.0":
                    self._version = "0.3"
                elif task.refused_with == _UNSUPPORTED and self._method == "stream":
                    self._method = "send"
                else:
                    raise
                seen.show_nothing()

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if not self.task:
            raise Inconclusive("the agent had not yet named its task, so there was nothing to stop")
        answer = await self.fetch_json(self._rpc("cancel", {"id": self.task}, context), context, seen)
        if not isinstance(answer, dict) or "result" not in answer:
            raise Inconclusive(f"the agent did not cancel its task: {error_text(answer)}")


PROTOCOL: Final = agent_protocol(Chat, ("progress",), path=PATH, answers=ANSWERS)
