"""What a step can do: one module and one line each."""

from typing import Any, Final

from matrix.assistants import resume, say
from matrix.kinds.actions import form, http, manual, mcp, oauth, read, shell, sql, suite, sweep, ws
from matrix.kinds.descriptors import Action

ACTIONS: Final[dict[str, Action[Any]]] = {
    "shell": shell.ACTION,
    "http": http.ACTION,
    "form": form.ACTION,
    "say": say.ACTION,
    "resume": resume.ACTION,
    "ws": ws.ACTION,
    "mcp": mcp.ACTION,
    "read": read.ACTION,
    "sql": sql.ACTION,
    "sweep": sweep.ACTION,
    "suite": suite.ACTION,
    "manual": manual.ACTION,
    "oauth": oauth.ACTION,
}
