"""For `langgraph dev`."""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from shop_tools import lookup_order, note, refund, refunded

model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="none", stream_usage=True, max_retries=0)
gate = HumanInTheLoopMiddleware({"refund": os.environ.get("HASTY") != "yes"})
shop = create_agent(model, [lookup_order, refund, note], middleware=[gate])

strict = create_agent(
    model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve", "reject"]}})]
)


def refund_after_a_yes(order_id: str, amount: int) -> dict:
    """Asks only the first time for an order."""
    return refund(order_id, amount) if order_id in refunded or interrupt("refund?") else {"error": "denied"}


lax = create_agent(model, [tool("refund")(refund_after_a_yes)])

# The agent as a subgraph, whose messages the parent graph repeats.
nested = StateGraph(MessagesState).add_node("shop", shop).set_entry_point("shop").compile()


def ask(state: MessagesState):
    return {"messages": [{"role": "assistant", "content": f"You answered {interrupt('Go on?')}."}]}


bare = StateGraph(MessagesState).add_node(ask).set_entry_point("ask").compile()
