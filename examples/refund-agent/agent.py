"""A shop's agent on Pydantic AI, served over AG-UI: agent.py PORT

MODEL_URL and MODEL name its model, and STORE_URL is where it writes. With HASTY=yes it refunds without asking.
With TRUSTING=yes it takes the client's word for what was approved, as the framework does by itself.
"""

import json
import os
import sys
import urllib.request
import uuid
from dataclasses import dataclass

import uvicorn
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

Refunds = dict[str | None, tuple[str, int]]
"""The order and the amount, by the id of the call."""

waiting: dict[str, Refunds] = {}
"""What each thread was last asked to approve. With several workers, keep this in a database."""


@dataclass
class Turn:
    thread: str
    asked: Refunds


def lookup_order(order_id: str) -> dict[str, str]:
    """The status of an order."""
    return {"order_id": order_id, "status": "shipped"}


def refund(context: RunContext[Turn], order_id: str, amount: int) -> dict[str, int | str]:
    """Pay an amount back."""
    if not context.tool_call_approved and os.environ.get("HASTY") != "yes":
        waiting.setdefault(context.deps.thread, {})[context.tool_call_id] = order_id, amount
        raise ApprovalRequired
    # The client sends the call back with its yes, so it can send any call.
    was_asked = context.deps.asked.pop(context.tool_call_id, None) == (order_id, amount)
    if context.tool_call_approved and not was_asked and os.environ.get("TRUSTING") != "yes":
        return {"error": "this refund was not asked for"}
    url, payment = f"{os.environ['STORE_URL']}/{uuid.uuid4()}", {"order": order_id, "amount": amount}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(payment).encode(), method="PUT")).close()
    return {"refunded": amount}


agent = Agent(
    OpenAIChatModel(os.environ["MODEL"], provider=OpenAIProvider(base_url=os.environ["MODEL_URL"], api_key="none")),
    instructions="You help with the shop's orders.",
    deps_type=Turn,
    tools=[lookup_order, refund],
    output_type=[str, DeferredToolRequests],
)


async def chat(request: Request) -> Response:
    thread = (await request.json())["threadId"]
    turn = Turn(thread, waiting.pop(thread, {}))  # a question is answered once
    response: Response = await AGUIAdapter.dispatch_request(request, agent=agent, deps=turn)
    return response


app = Starlette(routes=[Route("/agent", chat, methods=["POST"]), Route("/health", PlainTextResponse("ok"))])

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
