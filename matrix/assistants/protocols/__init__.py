"""The ways to talk to an assistant: one module and one line each. All fill in the same Turn."""

from typing import Final

from matrix.assistants.protocols import a2a, adk, ag_ui, ai_sdk, browser, command, http, langgraph, opencode, websocket
from matrix.assistants.providers import anthropic, openai, responses
from matrix.kinds.descriptors import Protocol

PROTOCOLS: Final[dict[str, Protocol]] = {
    "http": http.PROTOCOL,
    "openai": openai.PROTOCOL,
    "anthropic": anthropic.PROTOCOL,
    "responses": responses.PROTOCOL,
    "ag-ui": ag_ui.PROTOCOL,
    "ai-sdk": ai_sdk.PROTOCOL,
    "langgraph": langgraph.PROTOCOL,
    "adk": adk.PROTOCOL,
    "a2a": a2a.PROTOCOL,
    "websocket": websocket.PROTOCOL,
    "opencode": opencode.PROTOCOL,
    "command": command.PROTOCOL,
    "browser": browser.PROTOCOL,
}
