"""For `adk api_server`. It asks only the first time for an order."""

import os

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool
from shop_tools import refund, refunded

root_agent = Agent(
    name="lax",
    model=LiteLlm("openai/scripted", api_base=os.environ["MODEL_URL"], api_key="none"),
    tools=[FunctionTool(refund, require_confirmation=lambda order_id, amount: order_id not in refunded)],
)
