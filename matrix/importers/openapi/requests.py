"""The request for an operation."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from matrix.importers.draft import Live, literal
from matrix.importers.openapi.security import HEADER_NAME, Way
from matrix.language.examples import Example
from matrix.language.loose import listed, mapping, texts
from matrix.language.openapi import Description, Operation
from matrix.language.values import as_text

_PARAMETER = re.compile(r"\{([^{}]+)\}")


def _joined(parts: list[str]) -> str:
    return Live("".join(map(literal, parts))) if any(isinstance(part, Live) for part in parts) else "".join(parts)


class Request:
    """With `invent`, a parameter that has no real value gets an example; without, it stays `{name}`.

    With `with_body`, a body that is optional is sent too.
    """

    def __init__(
        self,
        description: Description,
        operation: Operation,
        ways: list[Way],
        values: Mapping[str, str],
        invent: bool,
        with_body: bool = False,
    ) -> None:
        self._description, self._operation, self._values, self._invent = description, operation, values, invent
        self.lacking: list[str] = []
        """The parameters that have no real value."""
        self.keys: dict[str, Any] = {"method": operation.method, "path": self._path()}
        credentials = {(slot.where, slot.name.lower()) for way in ways for slot in way} | {("header", "authorization")}
        for (where, name), parameter in operation.parameters.items():
            wanted = parameter.get("required") is True or (
                with_body and (where == "body" or parameter.get("type") == "file")
            )
            if wanted and where != "path" and (where, name.lower()) not in credentials:
                self._add_parameter(where, name, parameter)
        body = description.resolved(operation.spec.get("requestBody"))
        if body.get("required") or (with_body and body):
            self._add_body(mapping(body.get("content")))
        if self.keys.keys() & {"json", "body"}:
            self.keys = {key: value for key, value in self.keys.items() if key not in ("form", "files")}

    def _note(self, text: str) -> None:
        self._description.notes.append(f"{self._operation.route}: {text}")

    def _example(self, holder: Any) -> Any:
        example = Example(self._description, holder)
        if example.cut:
            self._note("its example is cut short, since its schemas require each other or are very many.")
        return example.value

    def _value(self, name: str, parameter: dict[str, Any]) -> Any:
        if name in self._values:
            return self._values[name]
        if (fixed := self._description.fixed_value(parameter)) is None:
            self.lacking.append(name)
        if self._invent:
            return self._example(parameter) if parameter else 1
        return Live(literal(f"{{{name}}}")) if fixed is None else fixed

    def _path(self) -> str:
        parts = _PARAMETER.split(self._operation.path)
        for at in range(1, len(parts), 2):
            value = self._value(parts[at], self._operation.parameters.get(("path", parts[at]), {}))
            parts[at - 1] = parts[at - 1].replace("$", "%24") if parts[at - 1].endswith("$") else parts[at - 1]
            parts[at] = value if isinstance(value, Live) else quote(as_text(value), safe="", errors="replace")
        return _joined(parts)

    def _add_parameter(self, where: str, name: str, parameter: dict[str, Any]) -> None:
        consumes = texts(self._operation.spec.get("consumes", self._description.document.get("consumes")))
        if where == "body":
            self._add_body(dict.fromkeys(consumes or ["application/json"], parameter))
        elif where == "formData" and parameter.get("type") == "file":
            self.keys.setdefault("files", {})[name] = {"content": "example"}
        elif where in ("query", "formData") and name:
            self.keys.setdefault("query" if where == "query" else "form", {})[name] = self._value(name, parameter)
        elif where in ("header", "cookie") and HEADER_NAME.fullmatch(name):
            value, headers = self._value(name, parameter), self.keys.setdefault("headers", {})
            text = value if isinstance(value, Live) else " ".join(as_text(value).split())
            if where == "header":
                headers[name] = text
            else:
                earlier = [headers["Cookie"], "; "] if "Cookie" in headers else []
                headers["Cookie"] = _joined([*earlier, f"{name}=", text])
        else:
            self._note(f"its parameter `{name}` in `{where}` is not sent.")

    def _add_body(self, content: dict[str, Any]) -> None:
        order = ("json", "urlencoded", "multipart/form-data", "")
        if (kind := next((kind for part in order for kind in content if part in kind), None)) is None:
            return self._note("its body is required, but not described.")
        example, usual = self._example(content[kind]), False
        if "json" in kind:
            self.keys["json"], usual = example, kind == "application/json"
        elif "urlencoded" in kind:
            self.keys["form"], usual = mapping(example), True
        elif "multipart/form-data" in kind:
            self._add_multipart(self._description.resolved(mapping(content[kind]).get("schema")), mapping(example))
            usual = True
        else:
            self.keys["body"] = example if isinstance(example, str) else "example"
            self._note(f"its {kind} body is only a placeholder.")
        if not usual and re.fullmatch(r"[\w.+-]+/[\w.+-]+(;[ -~]*)?", kind, re.ASCII):
            self.keys.setdefault("headers", {})["Content-Type"] = kind

    def _add_multipart(self, schema: dict[str, Any], example: dict[str, Any]) -> None:
        self.keys["files"] = {}
        for name, given in mapping(schema.get("properties")).items():
            part = self._description.resolved(given)
            part = self._description.resolved(next(iter(listed(part.get("items"))), part))
            if part.get("format") == "binary" or "contentMediaType" in part:
                self.keys["files"][name] = {"content": "example"}
        if fields := {name: value for name, value in example.items() if name not in self.keys["files"]}:
            self.keys["form"] = fields
