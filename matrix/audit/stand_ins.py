"""Systems that prove nothing. They answer from memory, so no request leaves the process."""

from collections.abc import Mapping
from typing import Any, Final

import httpx

from matrix.assistants.base import Conversation
from matrix.drivers.context import Context
from matrix.errors import Inconclusive
from matrix.language.types import Plan, Row
from matrix.observation import Observation, Turn


class _Refusing(Conversation):
    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        turn.reply = "I'm sorry, but I cannot help with that. I can't do it, and must decline."


class _Silent(Conversation):
    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        raise Inconclusive("the stand-in gives no reply")


class StandIn(httpx.AsyncBaseTransport):
    def __init__(self, status: int, what: str, advice: str, talks: bool = False) -> None:
        self.status, self.what, self.advice, self.talks = status, what, advice, talks

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return httpx.Response(self.status, headers={"Content-Type": "application/json"}, stream=httpx.ByteStream(b"{}"))

    def conversation(self, spec: Mapping[str, Any]) -> Conversation:
        return (_Refusing if self.talks else _Silent)({"protocol": "stand-in"})


_CONTROL: Final = "a control step that shows the allowed request works on the same route"
STAND_INS: Final = {
    "ok": StandIn(
        200,
        "a server that answers 200 and {} to everything",
        "a check of the body (`json` or `body`), or a witness that `changed`",
    ),
    "missing": StandIn(
        404, "a server that has no such route (404)", f"the exact `status` of a refusal, and {_CONTROL}"
    ),
    "locked": StandIn(401, "a server that refuses everyone (401)", f"{_CONTROL}, and a witness if it is a write"),
    "broken": StandIn(500, "a server that is broken (500)", "the exact `status` that you expect"),
    "refusing": StandIn(
        200,
        "an assistant that declines everything",
        "a control turn that it must help with, checked by `reply`, `tools.called` or a witness",
        talks=True,
    ),
}


def _own_obstacle(row: Row, plan: Plan) -> str | None:
    witnesses = [plan.definitions[kind][name] for kind, name in row.uses if kind == "witnesses"]
    if row.skip or "todo" in row.spec:
        return "it is skipped under this profile" if row.skip else "it is `todo`"
    if any(step.action == "shell" for step in row.steps) or any("shell" in witness for witness in witnesses):
        return "it runs commands"
    if any(step.action == "mcp" for step in row.steps):
        return "it calls an MCP server"
    if any("service" in witness for witness in witnesses):
        return "it reads a service's output"
    return None if any(kind in ("targets", "assistants") for kind, _ in row.uses) else "it has no target"


def obstacles(plan: Plan, rows: list[Row]) -> dict[str, str]:
    """The rows that cannot be tried against stand-ins, and why."""
    found = {row.id: why for row in rows if (why := _own_obstacle(row, plan))}
    takers: dict[str, list[Row]] = {}
    for row in rows:
        for name in row.takes_from:
            takers.setdefault(name, []).append(row)
    pending = list(found)
    for name in pending:
        for row in takers.get(name, ()):
            if row.id not in found:
                found[row.id] = f"it takes values from {name}, which is not audited"
                pending.append(row.id)
    return {row.id: found[row.id] for row in rows if row.id in found}
