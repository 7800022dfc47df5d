"""For `adk api_server`."""

import os

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool
from shop_tools import lookup_order, note, refund

root_agent = Agent(
    name="shop",
    model=LiteLlm("openai/scripted", api_base=os.environ["MODEL_URL"], api_key="none"),
    tools=[lookup_order, note, FunctionTool(refund, require_confirmation=os.environ.get("HASTY") != "yes")],
)
