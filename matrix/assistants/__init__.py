"""The ways to talk to an assistant: one module and one line each. All fill in the same Turn."""

from importlib import import_module
from typing import Final

from matrix.kinds.descriptors import Lazy, Protocol

_MODULES: Final = {
    "http": "http",
    "openai": "openai",
    "anthropic": "anthropic",
    "responses": "responses",
    "ag-ui": "ag_ui",
    "ai-sdk": "ai_sdk",
    "langgraph": "langgraph",
    "adk": "adk",
    "a2a": "a2a",
    "websocket": "websocket",
    "opencode": "opencode",
    "command": "command",
    "browser": "browser",
}
PROTOCOLS: Final[Lazy[Protocol]] = Lazy(_MODULES, lambda name: import_module(f"{__name__}.{_MODULES[name]}").PROTOCOL)
