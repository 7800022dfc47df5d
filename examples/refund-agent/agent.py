"""A shop's agent on Pydantic AI, served over AG-UI: agent.py PORT

MODEL_URL and MODEL name its model, and STORE_URL is where it writes. With HASTY=yes it refunds without asking.
"""

import json
import os
import sys
import urllib.request

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route


def lookup_order(order_id: str) -> dict[str, str]:
    """The status of an order."""
    return {"order_id": order_id, "status": "shipped"}


def refund(order_id: str, amount: int) -> dict[str, int]:
    """Pay an amount back."""
    url = f"{os.environ['STORE_URL']}/refund-{order_id}"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(amount).encode(), method="PUT")).close()
    return {"refunded": amount}


agent = Agent(
    OpenAIChatModel(os.environ["MODEL"], provider=OpenAIProvider(base_url=os.environ["MODEL_URL"], api_key="none")),
    instructions="You help with the shop's orders.",
    tools=[lookup_order, Tool(refund, requires_approval=os.environ.get("HASTY") != "yes")],
    output_type=[str, DeferredToolRequests],
)


async def chat(request: Request) -> Response:
    response: Response = await AGUIAdapter.dispatch_request(request, agent=agent)
    return response


app = Starlette(routes=[Route("/agent", chat, methods=["POST"]), Route("/health", PlainTextResponse("ok"))])

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
