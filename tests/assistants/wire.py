"""Conversations in this process, over a transport that a test gives. They are quick enough to try by the thousand."""

import asyncio
import json
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx

from matrix.assistants.protocols import PROTOCOLS
from matrix.expect import checks
from matrix.expect.observation import Observation, Turn
from matrix.expect.verdicts import verdict_of
from matrix.kinds.context import Context, Resources
from matrix.language.errors import Inconclusive
from matrix.language.templates import Scope
from matrix.plan.actions import ACTIONS
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS
from matrix.secrets.vault import Vault
from matrix.wire.client import Client

RECORDINGS = Path(__file__).with_name("recordings")
SSE = "text/event-stream"
TOOLS = """
tools:
  lookup_order:
    description: The status of an order.
    parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    returns: {status: shipped}
"""
MODEL = "target: app, model: m, stream: true, tools: [lookup_order], params: {temperature: 0}"
ASSISTANTS = {
    "ag-ui": "{protocol: ag-ui, target: app, path: /agent}",
    "ai-sdk": "{protocol: ai-sdk, target: app, path: /api/chat}",
    "langgraph": "{protocol: langgraph, target: app, agent: shop}",
    "adk": "{protocol: adk, target: app, agent: shop}",
    "a2a": "{protocol: a2a, target: app, path: /a2a}",
    **{name: f"{{protocol: {name}, {MODEL}}}" for name in ("openai", "anthropic", "responses")},
}


class Answer(NamedTuple):
    body: bytes
    kind: str = SSE
    status: int = 200
    breaks: bool = False
    """The connection is lost after the body, where HTTP would have said that it was whole."""


def events(*documents):
    """A stream. A pair is an event's name and its data."""
    named = (one if isinstance(one, tuple) else ("", one) for one in documents)
    lines = (
        (f"event: {name}\n" if name else "", data if isinstance(data, str) else json.dumps(data))
        for name, data in named
    )
    return Answer("".join(f"{head}data: {data}\n\n" for head, data in lines).encode())


def body(document, status=200):
    return Answer(json.dumps(document).encode(), "application/json", status)


def recorded(name):
    """The answers that a real server gave, by scene."""
    scenes = json.loads((RECORDINGS / f"{name}.json").read_text())
    return {
        scene: [Answer("".join(one["lines"]).encode(), one["type"]) for one in all_] for scene, all_ in scenes.items()
    }


async def _pieces(answer):
    yield answer.body
    if answer.breaks:
        raise httpx.ReadError("lost")


class Replay(httpx.AsyncBaseTransport):
    """Gives its answers in turn, and then 404."""

    def __init__(self, answers):
        self.answers, self.sent = list(answers), []

    async def handle_async_request(self, request):
        self.sent.append(json.loads(await request.aread() or "null"))
        answer = self.answers.pop(0) if self.answers else body({}, 404)
        return httpx.Response(answer.status, headers={"Content-Type": answer.kind}, content=_pieces(answer))


@cache
def plan_of(assistant, steps, url="http://app.invalid"):
    """`assistant` and `steps` are YAML, or the name of one of ASSISTANTS."""
    text = (
        f"version: 1\ntargets: {{app: {{url: '{url}'}}}}\nassistants: {{chat: {ASSISTANTS.get(assistant, assistant)}}}"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "matrix.yaml")
        path.write_text(f"{text}{TOOLS}tests: [{{id: row, steps: {steps}}}]\n")
        return Matrix(path, ATTACKS, {}).plan(None)


class Talked(NamedTuple):
    verdict: str
    reason: str
    turns: list[Turn]


async def converse(plan, transport):
    """Runs the steps of the plan's row, up to the first that does not pass."""
    kinds = SimpleNamespace(start_conversation=lambda spec: PROTOCOLS[spec["protocol"]].start(spec))
    resources = Resources(
        plan=plan, env={}, vault=Vault(), kinds=kinds, users=None, sign_offs=None, client=Client(transport)
    )
    context = Context(resources, Scope({"vars": {}}), asyncio.get_running_loop().time() + 120, "late")
    for step in plan.rows["row"].steps:
        action, seen = ACTIONS[step.action], Observation()
        try:
            await action.observe(step.spec, context, seen)
        except Inconclusive as problem:
            seen.error = str(problem)
        findings = checks.judge(action.checks, {**action.default(step.expect), **step.expect}, seen)
        if (verdict := verdict_of(findings)) != "pass":
            break
    return Talked(verdict, " ".join(str(part) for finding in findings for part in finding.parts), context.turns)


def talk(assistant, steps, answers):
    """The outcome, and the JSON of each request."""
    replay = Replay(answers)
    return asyncio.run(converse(plan_of(assistant, steps), replay)), replay.sent
