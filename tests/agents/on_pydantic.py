"""The example's agent, with one more tool, and also behind Pydantic AI's own AI SDK stream: on_pydantic.py PORT"""

import sys

import uvicorn
from agent import agent, app
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from shop_tools import note

agent.tool_plain(note)


async def as_ai_sdk(request):
    return await VercelAIAdapter.dispatch_request(request, agent=agent, sdk_version=6)


app.add_route("/ai-sdk", as_ai_sdk, methods=["POST"])

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
