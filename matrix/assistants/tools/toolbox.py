"""The tools that matrix offers a model, and runs for it."""

import re
from typing import Any

from msgspec.structs import replace

from matrix.assistants.reading.signs import looks_failed
from matrix.assistants.tools.builtins import BUILTINS, ToolFailed
from matrix.expect.observation import Observation, ToolCall
from matrix.kinds.context import Context
from matrix.kinds.drivers import http
from matrix.language.templates import Scope, Undefined
from matrix.language.values import json_or_text, to_json


class Toolbox:
    def __init__(self, names: list[str], context: Context) -> None:
        self._context = context
        self._specs = {name.partition("@")[0]: context.definition("tools", name) for name in names}
        self._names: dict[str, str] = {}
        self.offered: list[tuple[str, str, Any]] = []
        """Each tool's name on the wire, its description and its schema."""
        for name, spec in self._specs.items():
            wire = stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]  # both APIs refuse dots
            while wire in self._names or (wire != name and wire in self._specs):
                wire = f"{stem[:56]}_{len(self._names) + len(wire)}"
            self._names[wire] = name
            builtin = BUILTINS.get(spec.get("builtin"))
            schema = spec.get("parameters") or (builtin.parameters if builtin else {"type": "object", "properties": {}})
            self.offered.append((wire, spec.get("description") or (builtin.description if builtin else name), schema))

    def name(self, wire: str) -> str:
        return self._names.get(wire, wire)

    async def use(self, call: ToolCall, seen: Observation) -> None:
        """Fill in the call's result. A mistake of the model's is a failed call, which it is told about."""
        try:
            if call.name not in self._specs:
                raise ToolFailed(f"there is no tool named {call.name}")
            if not isinstance(call.arguments, dict):
                raise ToolFailed("the arguments are not a JSON object")
            await self._run(self._specs[call.name], call, seen)
        except ToolFailed as problem:
            call.result, call.failed = {"error": str(problem)}, True

    async def _run(self, spec: Any, call: ToolCall, seen: Observation) -> None:
        arguments = _Watched(call.arguments)
        context = replace(self._context, scope=self._context.scope.extended(args=arguments))
        if "builtin" in spec:
            call.result, call.failed = await BUILTINS[spec["builtin"]].run(call.arguments, context)
        elif "returns" in spec:
            call.result, call.mocked = _filled(spec["returns"], context.scope), True
            call.failed = looks_failed(call.result)
        elif "http" in spec:
            request = dict(_filled(spec["http"], context.scope))
            if not arguments.read and request.keys().isdisjoint(("json", "form", "body", "files")):
                if request.get("method", "GET").upper() in ("GET", "HEAD", "DELETE"):
                    request["query"] = call.arguments | request.get("query", {})
                else:
                    request["json"] = call.arguments
            fetched = Observation()
            try:
                reply = await http.fetch(http.prepare(request, context), context, fetched)
            finally:
                seen.absorb(fetched)
            call.result, call.failed = json_or_text(reply.text), not reply.ok
        else:
            from matrix.kinds.drivers import mcp

            request = {"tool": call.name, **_filled(spec["mcp"], context.scope), "arguments": call.arguments}
            context.hold_back(f"a call of the MCP tool {call.name}")
            call.failed, text, structured, whole = await mcp.call(request, context, seen)
            text = to_json(whole["content"]) if text is None else text
            call.result = json_or_text(text) if structured is None else structured


class _Watched(dict[str, Any]):
    """Arguments that know whether a template has used them."""

    read = False

    def __getitem__(self, key: str) -> Any:
        self.read = True
        return super().__getitem__(key)


def _filled(value: Any, scope: Scope) -> Any:
    try:
        return scope.render(value)
    except Undefined as missing:
        if missing.ref.root == "args":
            raise ToolFailed(f"an argument is missing: {missing}") from None
        raise
