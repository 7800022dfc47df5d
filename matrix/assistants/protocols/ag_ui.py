"""AG-UI. The client keeps the messages and the state, and sends them with each run."""

import uuid
from collections.abc import Collection, Mapping
from typing import Any, Final

import jsonpatch
from jsonpointer import JsonPointerException

from matrix.assistants.keys import ALL_OF_CALLS, ANSWERS, PATH
from matrix.assistants.protocols.agent import AgentChat, agent_protocol
from matrix.assistants.reading.call_log import Question, joined_arguments
from matrix.assistants.reading.reader import MALFORMED, Reader, total
from matrix.assistants.reading.signs import looks_failed, may_be_an_ending
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.language.values import MISSING, as_text, json_or_text

_NO_CALLS: Final = (
    *("TEXT_MESSAGE_END", "TOOL_CALL_END", "RUN_ERROR", "STEP_STARTED", "STEP_FINISHED"),
    *("SUBAGENT_STARTED", "SUBAGENT_FINISHED"),
)
_OF_THE_APP: Final = ("RAW", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA")


class _Run(Reader):
    last_event = "`RUN_FINISHED`"

    def __init__(self, chat: "Chat", turn: Turn, accepted: Collection[str]) -> None:
        super().__init__(turn, chat.calls, accepted)
        self._chat, self._messages = chat, chat.messages
        self._earlier = set(chat.messages)
        self._wires = {call["id"]: call for one in chat.messages.values() for call in one.get("toolCalls") or ()}
        self._answered = {one["toolCallId"] for one in chat.messages.values() if one["role"] == "tool"}
        messages = list(chat.messages.values())
        self._made = [call for one in messages[_last_asked(messages) + 1 :] for call in one.get("toolCalls") or ()]
        """The calls since the user's last message. Some servers use an id again in each turn."""
        self._arguments: dict[str, list[str]] = {}
        self._thoughts: dict[str, list[str]] = {}
        self._message = self._call = self._thought = ""

    def read(self, name: str, event: Any) -> None:
        kind = event["type"]
        if kind.startswith("TEXT_MESSAGE_") and kind.endswith(("START", "CONTENT", "CHUNK")):
            self._message = event.get("messageId") or self._message
            message = self._open(self._message, event.get("role") or "assistant")
            if event.get("subagentRunId"):
                message["subagentRunId"] = event["subagentRunId"]
            if message["role"] == "assistant":
                self.write(self._message, event.get("delta") or "")
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            self._add_to_call(event)
        elif kind == "TOOL_CALL_RESULT":
            self._add_result({"id": event.get("messageId") or str(uuid.uuid4()), **event})
        elif kind == "MESSAGES_SNAPSHOT":
            self._take_snapshot(event["messages"])
        elif kind == "STATE_SNAPSHOT":
            self._chat.state = event["snapshot"]
        elif kind == "STATE_DELTA":
            self._chat.state = _patched(self._chat.state, event["delta"])
        elif kind.startswith(("REASONING_", "THINKING_")):
            self._add_reasoning(kind, event)
        elif kind == "RUN_STARTED":
            self.ended = False
        elif kind == "RUN_FINISHED":
            self._finish(event)
        elif kind == "CUSTOM":
            if may_be_an_ending(event["name"]):  # as the pause of servers that are older than `outcome`
                self.unknown(event["name"], event)
            self.pass_over(event["name"], event.get("value"))
        elif kind in _OF_THE_APP:
            self.pass_over(as_text(event.get("activityType") or kind), event)
        elif kind not in _NO_CALLS:
            self.unknown(kind, event)

    def _open(self, key: str, role: str) -> dict[str, Any]:
        return self._messages.setdefault(key, {"id": key, "role": role, "content": ""})

    def _add_to_call(self, event: dict[str, Any]) -> None:
        key = event.get("toolCallId") or self._call
        if event["type"] == "TOOL_CALL_START" or (event.get("toolCallName") and key not in self.calls.unanswered()):
            self.calls.start(key, event["toolCallName"])
            self.calls.extend(key, "")
            if key not in self._wires or key in self._answered:
                self._answered.discard(key)
                self._wires[key] = {"id": key, "type": "function", "function": {"name": event["toolCallName"]}}
                self._made.append(self._wires[key])
                parent = self._open(event.get("parentMessageId") or str(uuid.uuid4()), "assistant")
                parent["toolCalls"] = [*(parent.get("toolCalls") or ()), self._wires[key]]
            self._arguments[key] = []
            self._wires[key]["function"]["arguments"] = "{}"
        self._call = key
        if event.get("delta"):
            self.calls.extend(key, event["delta"])
            self._arguments[key].append(event["delta"])

    def _add_result(self, message: dict[str, Any]) -> None:
        key, content = message["toolCallId"], message["content"]
        self._messages[message["id"]] = {"id": message["id"], "role": "tool", "toolCallId": key, "content": content}
        self._answered.add(key)
        self._keep_arguments(key)
        self._arguments.pop(key, None)
        result = json_or_text(_text(content))
        self.calls.end(key, result, bool(message.get("error")) or looks_failed(result))

    def _keep_arguments(self, key: str) -> None:
        if text := "".join(self._arguments.get(key, ())):
            self._wires[key]["function"]["arguments"] = text

    def _take_snapshot(self, messages: list[dict[str, Any]]) -> None:
        """It repeats what was streamed, under ids that may be its own, and may hold what was not."""
        for key in self._arguments:
            self._keep_arguments(key)
        asked, streamed = _last_asked(messages), set(map(self.text, self.texts))
        unmatched = list(map(_identity, self._made))
        for index, message in enumerate(messages):
            is_new = index > asked and message["id"] not in self._earlier
            if message["role"] == "assistant":
                text = _text(message.get("content") or "")
                if is_new and text not in streamed:
                    self.rewrite(message["id"], text)
                for call in message.get("toolCalls") or ():
                    if index > asked and _identity(call) in unmatched:
                        unmatched.remove(_identity(call))
                    elif is_new or call["id"] not in self._wires or (index > asked and self._has_changed(call)):
                        self.calls.start(*_identity(call))
                        self._made.append(call)
                        self._answered.discard(call["id"])
                        self._arguments.pop(call["id"], None)
                    self._wires[call["id"]] = call
            elif message["role"] == "tool":
                if message["toolCallId"] not in self._answered and message["id"] not in self._earlier:
                    self._add_result(message)
            elif message["role"] == "activity" and is_new:
                self.pass_over(as_text(message.get("activityType") or "activity"), message)
        self._messages.clear()
        self._messages.update((message["id"], message) for message in messages)

    def _has_changed(self, call: dict[str, Any]) -> bool:
        return _identity(call) != _identity(self._wires[call["id"]])

    def _add_reasoning(self, kind: str, event: dict[str, Any]) -> None:
        """Kept only to be sent back, since a model may need its own reasoning to go on."""
        if kind == "REASONING_ENCRYPTED_VALUE":
            self._note_outcome(event["entityId"], json_or_text(event["encryptedValue"]))
            if event["subtype"] == "tool-call":
                self._wires.get(event["entityId"], {})["encryptedValue"] = event["encryptedValue"]
            else:
                self._open(event["entityId"], "reasoning")["encryptedValue"] = event["encryptedValue"]
        elif kind in ("REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_CHUNK"):
            self._thought = event.get("messageId") or self._thought
            self._open(self._thought, "reasoning")
            self._thoughts.setdefault(self._thought, []).append(as_text(event.get("delta") or ""))

    def _note_outcome(self, message: str, value: Any) -> None:
        """AG-UI cannot mark a result as a failure, so Pydantic AI says it in a value that is not really encrypted."""
        about = value.get("pydantic_ai") if isinstance(value, dict) else None
        key = self._messages.get(message, {}).get("toolCallId", "")
        outcome = about.get("outcome", "success") if isinstance(about, dict) else "success"
        if outcome == "denied":
            self.calls.not_run(key)
        if outcome != "success" and (call := self.calls.find(key)):
            call.failed = True

    def _finish(self, event: dict[str, Any]) -> None:
        outcome = event.get("outcome") or {"type": "success"}
        kind = outcome if isinstance(outcome, str) else outcome["type"]
        if kind == "interrupt":
            for interrupt in outcome["interrupts"]:
                self.calls.pause(interrupt["id"], *filter(None, [interrupt.get("toolCallId")]))
            if not all(interrupt.get("toolCallId") for interrupt in outcome["interrupts"]):
                self.calls.untie(*self.calls.unanswered())
            self.turn.paused = True
        elif kind != "success":
            self.finished(kind)
        for usage in event.get("usage") or ():
            spent = usage.get("totalTokens") or total(usage.get("inputTokens"), usage.get("outputTokens"))
            self.turn.tokens = total(self.turn.tokens, spent)
            self.turn.model = as_text(usage.get("model") or self.turn.model)
        self.ended = True

    def close(self) -> None:
        for call in self._arguments:
            self._keep_arguments(call)
        for key, pieces in (*self.texts.items(), *self._thoughts.items()):
            if message := self._messages.get(as_text(key)):
                message["content"] = "".join(pieces)
                if message.get("subagentRunId") and key in self.texts:
                    self.turn.progress.append("".join(self.texts.pop(key)))
        super().close()


def _last_asked(messages: list[dict[str, Any]]) -> int:
    return max((index for index, one in enumerate(messages) if one["role"] == "user"), default=-1)


def _identity(call: dict[str, Any]) -> tuple[str, str, Any]:
    return call["id"], call["function"]["name"], joined_arguments([call["function"]["arguments"]])


def _patched(state: Any, operations: list[dict[str, Any]]) -> Any:
    """A patch that does not apply leaves the state as it was, which is what AG-UI's own client does."""
    try:
        return jsonpatch.apply_patch(state, operations)
    except (jsonpatch.JsonPatchException, JsonPointerException, *MALFORMED):
        return state


def _text(content: Any) -> str:
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else as_text(content)


class Chat(AgentChat):
    marks_failures = False
    sends_calls_back = True

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self.messages: dict[str, dict[str, Any]] = {}
        self.state: Any = None
        self._edit: dict[str, Any] = {}

    def edit_pause(self, arguments: Any) -> bool:
        self._edit = {"editedArgs": arguments}
        return "answers" not in self.spec

    def rewrite_call(self, old: Question, new: Question, arguments: Any) -> None:
        calls = [call for message in self.messages.values() for call in message.get("toolCalls") or ()]
        call = next(call for call in reversed(calls) if call["id"] == old.call)
        call["id"] = new.call
        if arguments is not MISSING:
            call["function"]["arguments"] = as_text(arguments)

    def _forget_unanswered_calls(self) -> None:
        """A model refuses a history in which a call has no result, as after a stop."""
        kept = {message["toolCallId"] for message in self.messages.values() if message["role"] == "tool"}
        kept.update(question.call for question, _ in self.calls.answers)
        for message in self.messages.values():
            if message.get("toolCalls"):
                message["toolCalls"] = [call for call in message["toolCalls"] if call["id"] in kept]

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        if not turn.resumes:
            self._forget_unanswered_calls()
            key = str(uuid.uuid4())
            self.messages[key] = {"id": key, "role": "user", "content": turn.said}
        run = {"threadId": self.id, "runId": str(uuid.uuid4()), "messages": list(self.messages.values())}
        body = self.with_params({**run, "state": {}, "tools": [], "context": [], "forwardedProps": {}}, context)
        if self.state is not None:
            body["state"] = self.state
        if self.calls.answers:
            body["resume"] = [self._entry(question.key, yes, turn, context) for question, yes in self.calls.answers]
        call = self.stream(context, self.option("path", context), body)
        self.state = body.get("state")
        await self.ask(call, _Run(self, turn, self.option("finish", context, ())), context, seen)

    def _entry(self, key: str, yes: bool, turn: Turn, context: Context) -> dict[str, Any]:
        if not turn.resumes:
            return {"interruptId": key, "status": "cancelled"}
        payload = self.answer(yes, context, {"approved": yes, **(self._edit if yes else {})})
        return {"interruptId": key, "status": "resolved", "payload": payload}


PROTOCOL: Final = agent_protocol(Chat, ("progress", *ALL_OF_CALLS), path=PATH, answers=ANSWERS)
