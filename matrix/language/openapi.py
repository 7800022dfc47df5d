"""Reading OpenAPI 2.0, 3.0 and 3.1: references, servers and operations."""

import re
from collections.abc import Iterator
from typing import Any, Final
from urllib.parse import unquote

from msgspec import Struct

from matrix.language.loose import listed, mapping, texts, words

_SAFE: Final = ("get", "head", "options")
_METHODS: Final = (*_SAFE, "post", "put", "patch", "delete", "trace", "query")


class Operation(Struct):
    method: str
    path: str
    spec: dict[str, Any]
    parameters: dict[tuple[str, str], dict[str, Any]]
    """By where they go, and name."""
    server: str

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def writes(self) -> bool:
        return self.method.lower() not in _SAFE

    @property
    def id(self) -> str:
        name = words(self.spec.get("operationId")) or f"{self.method.lower()} {self.path}"
        return re.sub(r"[^\w.]+", "-", name).strip("-")


def split_server(url: str) -> tuple[str, str]:
    """The origin, if there is one, and the base path."""
    if absolute := re.match(r"(https?://)(?:[^/?#\s]*@)?([^/?#\s]+)", url):
        return absolute[1] + absolute[2], url[absolute.end() :]
    return "", "/" + url.lstrip("./") if url else ""


class Description:
    def __init__(self, document: dict[str, Any], notes: list[str]) -> None:
        self.document, self.notes = document, notes
        schemes = mapping(document.get("components")).get("securitySchemes", document.get("securityDefinitions"))
        self.schemes = {name: self.resolved(scheme) for name, scheme in mapping(schemes).items()}

    def resolved(self, value: Any) -> dict[str, Any]:
        for _ in range(50):
            if not isinstance(ref := mapping(value).get("$ref"), str):
                return mapping(value)
            found: Any = self.document if ref.startswith("#/") else None
            for key in (unquote(part).replace("~1", "/").replace("~0", "~") for part in ref.split("/")[1:]):
                if isinstance(found, list):
                    found = {str(index): item for index, item in enumerate(found)}
                found = mapping(found).get(key)
            if not isinstance(found, dict):
                break
            value = found | {key: item for key, item in value.items() if key != "$ref"}
        self.notes.append(f"The $ref {ref} could not be followed: only those within the file are.")
        return {}

    def fixed_value(self, parameter: dict[str, Any]) -> Any:
        """A value that it says every server takes, or None. An `example` is only an illustration."""
        for holder in (parameter, self.resolved(parameter.get("schema"))):
            for value in (holder.get("const"), holder.get("default"), *listed(holder.get("enum"))[:1]):
                scalars = value if isinstance(value, list) else [value]
                if (
                    value is not None
                    and len(scalars) < 100
                    and not any(isinstance(one, dict | list) for one in scalars)
                ):
                    return value
        return None

    def schema_of(self, parameter: dict[str, Any]) -> dict[str, Any]:
        """That of one of its values, also where it takes a list of them, or null as well."""
        schema = self.resolved(parameter.get("schema")) or parameter
        for _ in range(3):
            inner = (
                self.resolved(one) for key in ("allOf", "anyOf", "oneOf", "items") for one in listed(schema.get(key))
            )
            schema = next((one for one in inner if one.get("type") != "null"), schema)
        return schema

    def choices_of(self, parameter: dict[str, Any]) -> list[Any]:
        """The values of a boolean or an enum, but for its default."""
        schema = self.schema_of(parameter)
        default = (self.resolved(parameter.get("schema")) or parameter).get("default")
        values = listed(schema.get("enum")) or ([True, False] if "boolean" in listed(schema.get("type")) else [])
        return [one for one in values if isinstance(one, str | int | float) and one != default]

    def protects(self, operation: Operation) -> bool:
        """Whether it says that an operation needs a credential. An empty alternative makes that optional."""
        alternatives = listed(operation.spec.get("security", self.document.get("security")))
        return bool(alternatives) and all(alternatives)

    def request_fields(self, operation: Operation) -> dict[str, dict[str, Any]]:
        """The schema of each field that an operation's request body may have, at any depth, but for `readOnly` ones."""
        media = mapping(self.resolved(operation.spec.get("requestBody")).get("content")).values()
        sent = [one for (where, _), one in operation.parameters.items() if where == "body"]
        names = {name: one for (where, name), one in operation.parameters.items() if where == "formData"}
        pending, met = [mapping(holder).get("schema") for holder in (*media, *sent)], set()
        for given in pending:
            if not given or id(given) in met:
                continue
            met.add(id(given))
            schema = self.resolved(given)
            for name, inner in mapping(schema.get("properties")).items():
                if not self.resolved(inner).get("readOnly"):
                    names.setdefault(name, self.resolved(inner))
                    pending.append(inner)
            pending += [one for key in ("allOf", "oneOf", "anyOf", "items") for one in listed(schema.get(key))]
        return names

    def _server(self, *holders: dict[str, Any]) -> str:
        """The URL of the nearest `servers`."""
        server = mapping(next((listed(holder["servers"])[0] for holder in holders if holder.get("servers")), None))
        variables = mapping(server.get("variables"))
        url = re.sub(
            r"\{([^{}]+)\}",
            lambda found: words(mapping(variables.get(found[1])).get("default")),
            words(server.get("url")),
        )
        if host := words(self.document.get("host")):
            schemes = texts(self.document.get("schemes"))
            url = f"{'http' if 'http' in schemes and 'https' not in schemes else 'https'}://{host}"
        return (url + words(self.document.get("basePath"))).rstrip("/")

    def operations(self) -> Iterator[Operation]:
        for path, given in self.document.get("paths", {}).items():
            item = self.resolved(given) if path.startswith("/") else {}
            for method in [key for key in item if key in _METHODS]:
                spec = mapping(item[method])
                declared = [self.resolved(one) for holder in (item, spec) for one in listed(holder.get("parameters"))]
                parameters = {(words(one.get("in")), words(one.get("name"))): one for one in declared}
                yield Operation(method.upper(), path, spec, parameters, self._server(spec, item, self.document))
