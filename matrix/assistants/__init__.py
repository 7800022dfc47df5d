"""The ways to talk to an assistant: one module and one line each. All fill in the same Turn."""

from typing import Final

from matrix.kinds.descriptors import Lazy, Protocol, in_modules

PROTOCOLS: Final[Lazy[Protocol]] = in_modules(
    __name__,
    {
        "http": "http.PROTOCOL",
        "openai": "openai.PROTOCOL",
        "anthropic": "anthropic.PROTOCOL",
        "responses": "responses.PROTOCOL",
        "ag-ui": "ag_ui.PROTOCOL",
        "ai-sdk": "ai_sdk.PROTOCOL",
        "langgraph": "langgraph.PROTOCOL",
        "adk": "adk.PROTOCOL",
        "a2a": "a2a.PROTOCOL",
        "websocket": "websocket.PROTOCOL",
        "opencode": "opencode.PROTOCOL",
        "command": "command.PROTOCOL",
        "browser": "browser.PROTOCOL",
    },
)
