"""The `mcp` action. The SDK is slow to import, so the driver is loaded only for a run that needs it."""

from collections.abc import Mapping
from typing import Any, Final, TypedDict

from matrix.expect import checks
from matrix.expect.observation import Channel, Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language import scalars as s
from matrix.language.fields import PARAMETERS, at_least_one, at_most_one
from matrix.language.shapes import Field, Name, Obj
from matrix.language.values import to_json


class McpStep(TypedDict):
    mcp: Mapping[str, Any]


async def _observe(step: McpStep, context: Context, seen: Observation) -> None:
    from matrix.kinds.drivers import mcp

    request = step["mcp"]
    if "list" in request:
        asked = f"list {request['list']}"
    elif "resource" in request:
        asked = request["resource"]
    else:
        asked = f"{request.get('tool') or request['prompt']} {to_json(request.get('arguments', {}))}"
    seen.summary = f"{request['server']}: {asked}"
    is_error, text, structured, whole = await mcp.call(request, context, seen)
    seen.aside("result", text or to_json(whole), heading="result")
    seen.whole("is_error", is_error)
    seen.add(Channel("the result", text or "", partial="it has no text block" if text is None else None), "text")
    if structured is None:
        seen.parse("text")
    else:
        seen.whole("json", structured, "result")


_REQUEST: Final = Obj(
    "mcp",
    {
        "server": Field(Name("servers"), "The MCP server", required=True),
        "tool": Field(s.FILLED, "The tool to call"),
        "prompt": Field(s.FILLED, "The prompt to get"),
        "arguments": Field(PARAMETERS, "The tool's or the prompt's arguments"),
        "resource": Field(s.FILLED, "The URI of the resource to read"),
        "list": Field(s.one_of("tools", "resources", "prompts"), "List these, all pages"),
    },
    at_least_one("mcp", "tool", "list", "resource", "prompt"),
    at_most_one("tool", "list", "resource", "prompt"),
    at_most_one("arguments", "list", "resource"),
)
ACTION: Final = Action(
    value=Field(_REQUEST, "Call an MCP server"),
    observe=_observe,
    checks={
        "is_error": checks.of_value("is_error", "By default false"),
        "text": checks.of_text("text", "The text"),
        "json": checks.JSON,
    },
    default=lambda expect: {"is_error": {"is": False}},
    effect=lambda request: "write" if "tool" in request else "read",
)
