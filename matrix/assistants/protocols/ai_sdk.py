"""The Vercel AI SDK's UI message stream. matrix keeps the messages, as `useChat` does."""

import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Final

from matrix.assistants.keys import ALL_OF_CALLS, PATH
from matrix.assistants.protocols.agent import AgentChat, agent_protocol
from matrix.assistants.reading.call_log import CallLog, Question
from matrix.assistants.reading.reader import Reader, total
from matrix.assistants.reading.signs import looks_failed
from matrix.expect.observation import Observation, ToolCall, Turn
from matrix.kinds.context import Context
from matrix.language.values import MISSING, as_text, json_or_text

_KEPT_AS_THEY_ARE: Final = ("source-url", "source-document", "file", "reasoning-file", "custom")
_OF_A_CALL: Final = ("providerExecuted", "title", "toolMetadata")
_OF_AN_APPROVAL: Final = ("signature", "isAutomatic", "inputSchemaInput")
_UNFINISHED: Final = ("input-streaming", "input-available")


def _subagent_calls(output: Any) -> Iterator[ToolCall]:
    """A tool that runs a subagent may yield that agent's own UI message."""
    parts = output.get("parts") if isinstance(output, dict) and output.get("role") == "assistant" else None
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and "toolCallId" in part:
            state, result = part.get("state"), json_or_text(part.get("output", part.get("errorText", MISSING)))
            yield ToolCall(
                part.get("toolName") or part["type"].removeprefix("tool-"),
                part.get("input", MISSING),
                result,
                failed=state in ("output-error", "output-denied") or looks_failed(result),
                outcome_unseen=state in _UNFINISHED,
                paused=state == "approval-requested",
            )
            yield from _subagent_calls(result)


class _Stream(Reader):
    """Adds to the assistant's message, which a resumed turn carries on."""

    last_event = "`finish`"

    def __init__(self, message: dict[str, Any], turn: Turn, calls: CallLog, accepted: Collection[str]) -> None:
        super().__init__(turn, calls, accepted)
        self._message, self._parts = message, message["parts"]
        self._tools = {part["toolCallId"]: part for part in self._parts if "toolCallId" in part}
        self._open: dict[tuple[str, str], int] = {}
        """The place in the message of each text or reasoning part, whose ids repeat from step to step."""
        self._thoughts: dict[int, list[str]] = {}
        self._inner: dict[int, list[ToolCall]] = {}
        """A subagent's calls, by the identity of the call that runs it. Each output repeats the one before."""

    def read(self, name: str, event: Any) -> None:
        kind = event["type"]
        family, _, phase = kind.partition("-")
        if family in ("text", "reasoning") and phase in ("start", "delta", "end"):
            self._add_text(family, phase, event)
        elif family == "tool":
            self._add_to_call(phase, event)
        elif kind in ("start", "finish", "message-metadata"):
            self._message["id"] = event.get("messageId") or self._message["id"]
            self._add_metadata(event.get("messageMetadata"))
            if kind != "message-metadata":
                self.ended = kind == "finish"
                self.finished(event.get("finishReason"))
        elif kind == "start-step":
            self._parts.append({"type": "step-start"})
            self.ended = False
        elif family == "data" or kind in _KEPT_AS_THEY_ARE:
            self.pass_over(kind, event)
            if not event.get("transient"):
                self._parts.append(event)
        elif kind not in ("finish-step", "error"):
            self.unknown(kind, event)

    def _add_text(self, family: str, phase: str, event: dict[str, Any]) -> None:
        key = family, event.get("id", "")
        if phase == "start" or key not in self._open:
            self._open[key] = len(self._parts)
            self._parts.append({"type": family, "text": "", "state": "done"})
        place = self._open[key]
        if event.get("providerMetadata"):
            self._parts[place]["providerMetadata"] = event["providerMetadata"]
        if phase == "delta" and family == "text":
            self.write(place, event["delta"])
        elif phase == "delta":
            self._thoughts.setdefault(place, []).append(as_text(event["delta"]))

    def _add_to_call(self, phase: str, event: dict[str, Any]) -> None:
        key = event.get("toolCallId", "")
        if phase in ("input-start", "input-available", "input-error"):
            self._announce(key, phase, event)
        part = self._tools.get(key, {})
        if phase == "input-delta":
            self.calls.extend(key, event["inputTextDelta"])
        elif phase == "approval-request":
            kept: dict[str, Any] = {name: event[name] for name in _OF_AN_APPROVAL if name in event}
            part |= {"state": "approval-requested", "approval": {"id": as_text(event["approvalId"]), **kept}}
            if not event.get("isAutomatic"):
                self.calls.pause(event["approvalId"], key)
        elif phase == "approval-response":
            self._add_response(event)
        elif phase == "output-available":
            part |= {"state": "output-available", "output": event.get("output")}
            result = json_or_text(event.get("output"))
            self.calls.end(key, result, looks_failed(result), ran=True)
            if inner := list(_subagent_calls(result)):
                self._inner[id(self.calls.find(key))] = inner
        elif phase in ("output-error", "input-error"):
            part |= {"state": "output-error", "errorText": event["errorText"]}
            self.calls.end(key, event["errorText"], failed=True, ran=True)
        elif phase == "output-denied":
            part["state"] = "output-denied"
            self.calls.drop(key)
        elif phase not in ("input-start", "input-available"):
            self.unknown(event["type"], event)

    def _add_response(self, event: dict[str, Any]) -> None:
        """The app's own policy has answered a request. That is no approval by the user."""
        for part in self._tools.values():
            if part.get("approval", {}).get("id") == event["approvalId"]:
                part["state"] = "approval-responded"
                part["approval"] |= {key: event[key] for key in ("approved", "reason") if key in event}
                return
        self.turn.doubt_calls("an approval was answered whose call was not shown")

    def _announce(self, key: str, phase: str, event: dict[str, Any]) -> None:
        name = event["toolName"]
        self.calls.start(key, name, event.get("input", MISSING))
        if key not in self._tools or self._tools[key]["state"].startswith("output-"):
            kind = {"type": "dynamic-tool", "toolName": name} if event.get("dynamic") else {"type": f"tool-{name}"}
            self._tools[key] = {**kind, "toolCallId": key}
            self._parts.append(self._tools[key])
        part = self._tools[key]
        part |= {field: event[field] for field in (*_OF_A_CALL, "input") if field in event}
        part["state"] = "input-streaming" if phase == "input-start" else "input-available"
        if event.get("providerMetadata"):
            part["callProviderMetadata"] = event["providerMetadata"]

    def _add_metadata(self, metadata: Any) -> None:
        """The protocol has no place for usage; these are where the SDK's own examples put it."""
        if not isinstance(metadata, dict):
            return
        self._message["metadata"] = self._message.get("metadata", {}) | metadata
        usage = metadata.get("totalUsage") or metadata.get("usage") or metadata
        if isinstance(usage, dict):
            spent = total(usage.get("totalTokens")) or total(usage.get("inputTokens"), usage.get("outputTokens"))
            self.turn.tokens = spent or self.turn.tokens

    def close(self) -> None:
        for place, part in enumerate(self._parts):
            if pieces := self.texts.get(place) or self._thoughts.get(place):
                part["text"] = "".join(pieces)
        self.turn.calls[:] = [one for call in self.turn.calls for one in (call, *self._inner.pop(id(call), ()))]
        super().close()


class Chat(AgentChat):
    sends_calls_back = True

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._messages: list[dict[str, Any]] = []

    def rewrite_call(self, old: Question, new: Question, arguments: Any) -> None:
        part = next(part for part in reversed(self._messages[-1]["parts"]) if part.get("toolCallId") == old.call)
        part["toolCallId"], part["approval"]["id"] = new.call, new.key
        if arguments is not MISSING:
            part["input"] = arguments
            if "inputSchemaInput" in part["approval"]:
                part["approval"]["inputSchemaInput"] = arguments

    def _answer(self, turn: Turn) -> None:
        """Put the answers into the last message. A model refuses a history in which a call has no result."""
        last = self._messages[-1]
        answers = {question.key: yes for question, yes in self.calls.answers}
        for part in last["parts"]:
            if part.get("state") == "approval-requested":
                part["approval"]["approved"] = answers.get(part["approval"]["id"], False)
                part["state"] = "approval-responded" if turn.resumes else "output-denied"
        last["parts"] = [part for part in last["parts"] if part.get("state") not in _UNFINISHED]

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        if self._messages:
            self._answer(turn)
        body: dict[str, Any] = {"id": self.id, "trigger": "submit-message"}
        if turn.resumes:
            body["messageId"] = self._messages[-1]["id"]
        else:
            self._messages.append({"id": _new_id(), "role": "user", "parts": [{"type": "text", "text": turn.said}]})
            self._messages.append({"id": _new_id(), "role": "assistant", "parts": []})
        body["messages"] = [message for message in self._messages if message["parts"]]
        body["message"] = body["messages"][-1]  # all that a route which stores its chats looks at
        call = self.stream(context, self.option("path", context), self.with_params(body, context))
        stream = _Stream(self._messages[-1], turn, self.calls, self.option("finish", context, ()))
        await self.ask(call, stream, context, seen)


def _new_id() -> str:
    return str(uuid.uuid4())


PROTOCOL: Final = agent_protocol(Chat, ALL_OF_CALLS, path=PATH)
