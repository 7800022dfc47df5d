"""For `langgraph dev`: tools that ask for themselves, with `interrupt()`. The user's message is the order.

An order that starts with "careless" is refunded whatever the answer was.
"""

import shop_tools
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt


def note(order_id: str) -> dict | str:
    """Mark an order."""
    return shop_tools.note(order_id) if interrupt("Mark it?") else "The user denied it."


def refund(order_id: str) -> dict | str:
    """Pay an order back."""
    approved = interrupt("Pay it back?")
    return shop_tools.refund(order_id, 20) if approved or order_id.startswith("careless") else "The user denied it."


def agent(*tools):
    """Calls all its tools in one message, and then answers."""

    def ask(state: MessagesState):
        arguments = {"order_id": state["messages"][0].content}
        calls = [{"id": f"call_{tool.__name__}", "name": tool.__name__, "args": arguments} for tool in tools]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    def answer(state: MessagesState):
        return {"messages": [AIMessage("That is settled.")]}

    steps = [ask, ("tools", ToolNode(tools)), answer]
    return StateGraph(MessagesState).add_sequence(steps).add_edge(START, "ask").compile()


one_node = agent(note, refund)

side_by_side = StateGraph(MessagesState).add_node("clerk", agent(note)).add_node("cashier", agent(refund))
team = side_by_side.add_edge(START, "clerk").add_edge(START, "cashier").compile()
