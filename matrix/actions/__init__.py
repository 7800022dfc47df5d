"""What a step can do: one module and one line each."""

from typing import Any, Final

from matrix.kinds.descriptors import Action, Lazy, in_modules

ACTIONS: Final[Lazy[Action[Any]]] = in_modules(
    __name__,
    {
        "shell": "shell.ACTION",
        "http": "http.ACTION",
        "say": "say.ACTION",
        "resume": "resume.ACTION",
        "ws": "ws.ACTION",
        "mcp": "mcp.ACTION",
        "read": "read.ACTION",
        "sql": "sql.ACTION",
        "manual": "manual.ACTION",
    },
)
