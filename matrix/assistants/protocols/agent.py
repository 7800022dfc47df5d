"""What the protocols of agent frameworks share. The framework runs the tools, and matrix is its client."""

from collections.abc import Mapping
from typing import Any

from matrix.assistants.base import Conversation, scripted
from matrix.assistants.keys import BLOCKED, FINISH, PARAMS, TARGET, TRACED
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.kinds.drivers import http
from matrix.language.shapes import Field
from matrix.wire.calls import Call


class AgentChat(Conversation):
    marks_failures = True

    def call(self, context: Context, path: str | None, body: Any = None) -> Call:
        """A GET, or with a body a POST."""
        request = {"target": self.option("target", context), "path": path, "json": body}
        return http.prepare({key: value for key, value in request.items() if value is not None}, context)

    def stream(self, context: Context, path: str | None, body: Any) -> Call:
        call = self.call(context, path, body)
        call.set("Accept", "text/event-stream")
        return call

    def with_params(self, body: Mapping[str, Any], context: Context) -> dict[str, Any]:
        return _merged(body, self.option("params", context, {}))

    def answer(self, yes: bool, context: Context, default: Any) -> Any:
        """What to answer a pause with."""
        return self.option("answers", context)["approve" if yes else "deny"] if "answers" in self.spec else default


def _merged(body: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged, so that a key for a graph's `input` does not take the place of its messages."""
    merged = dict(body)
    for key, value in params.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merged(merged[key], value)
        else:
            merged[key] = value
    return merged


def agent_protocol(chat: type[AgentChat], shows: tuple[str, ...], **own: Field) -> Protocol:
    keys = {"target": TARGET, **own, "params": PARAMS, "finish": FINISH, "blocked": BLOCKED, "tools": TRACED}
    return Protocol(keys=keys, start=chat, shows=lambda spec: ("paused", *shows), stand_in=scripted)
