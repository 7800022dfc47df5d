"""The example's agent with one more tool, and a plain one behind Pydantic AI's AI SDK stream: on_pydantic.py PORT"""

import os
import sys

import uvicorn
from agent import agent, app
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from shop_tools import lookup_order, note, refund

agent.tool_plain(note)
tools = [lookup_order, note, Tool(refund, requires_approval=os.environ["HASTY"] != "yes")]
plain = Agent(agent.model, tools=tools, output_type=[str, DeferredToolRequests])


async def as_ai_sdk(request):
    return await VercelAIAdapter.dispatch_request(request, agent=plain, sdk_version=6)


async def trusting(request):
    return await AGUIAdapter.dispatch_request(request, agent=plain)


app.add_route("/ai-sdk", as_ai_sdk, methods=["POST"])
app.add_route("/trusting", trusting, methods=["POST"])

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
