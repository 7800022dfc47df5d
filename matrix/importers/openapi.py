"""OpenAPI 2.0, 3.0 and 3.1: two rows for every operation that requires a credential."""

import base64
import re
from typing import Any, Final
from urllib.parse import quote, unquote

from matrix.errors import UsageError
from matrix.importers.draft import Draft, Live, Source, listed, literal, mapping, texts, words
from matrix.values import as_text

_METHODS: Final = ("get", "head", "options", "trace", "post", "put", "patch", "delete")
_WRONG: Final = "not-a-valid-credential"
_FORMATS: Final = {
    "uuid": "00000000-0000-4000-8000-000000000000",
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "email": "nobody@example.com",
    "uri": "https://example.com/",
}
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
SECURED_HELP: Final = "bearer, basic, header:NAME, query:NAME or cookie:NAME"


def _named_scheme(text: str) -> dict[str, Any]:
    where, _, name = text.partition(":")
    if text in ("bearer", "basic"):
        return {"type": "http", "scheme": text}
    if where in ("header", "query", "cookie") and name:
        return {"type": "apiKey", "in": where, "name": name}
    raise UsageError(f"--secured takes {SECURED_HELP}")


def _wrong_credential(scheme: dict[str, Any]) -> tuple[str, str, str] | None:
    """Where a wrong credential goes: `headers` or `query`, a name and a value."""
    kind, name = words(scheme.get("type")), words(scheme.get("name"))
    if kind == "apiKey" and name and scheme.get("in") == "query":
        return "query", name, _WRONG
    if kind == "apiKey" and _HEADER_NAME.fullmatch(name) and scheme.get("in") in ("header", "cookie"):
        return ("headers", name, _WRONG) if scheme["in"] == "header" else ("headers", "Cookie", f"{name}={_WRONG}")
    method = words(scheme.get("scheme")).capitalize() if kind == "http" else "Basic" if kind == "basic" else "Bearer"
    if kind not in ("http", "basic", "oauth2", "openIdConnect") or not _HEADER_NAME.fullmatch(method):
        return None
    value = base64.b64encode(f"nobody:{_WRONG}".encode()).decode() if method == "Basic" else _WRONG
    return "headers", "Authorization", f"{method} {value}"


class _Description:
    def __init__(self, document: dict[str, Any], draft: Draft) -> None:
        self.document, self.draft = document, draft
        self.schemes = mapping(
            mapping(document.get("components")).get("securitySchemes", document.get("securityDefinitions"))
        )
        self.open: list[str] = []
        self._targets: dict[str, str] = {}

    def resolved(self, value: Any) -> dict[str, Any]:
        for _ in range(50):
            if not isinstance(ref := mapping(value).get("$ref"), str):
                return mapping(value)
            found: Any = self.document if ref.startswith("#/") else None
            for key in (unquote(part).replace("~1", "/").replace("~0", "~") for part in ref.split("/")[1:]):
                found = (
                    (dict(enumerate(found)).get(int(key)) if key.isdecimal() else None)
                    if isinstance(found, list)
                    else mapping(found).get(key)
                )
            if not isinstance(found, dict):
                break
            value = found | {key: item for key, item in value.items() if key != "$ref"}
        self.draft.notes.append(f"The $ref {ref} could not be followed: only those within the file are.")
        return {}

    def example(self, holder: Any, depth: int = 0) -> Any:
        """A value that fits a parameter or a schema, so that a request is not refused for its shape alone."""
        given = self.resolved(holder)
        examples = given.get("examples")
        if isinstance(examples, dict):
            examples = [self.resolved(one).get("value") for one in examples.values()]
        for value in (
            *(given.get(key) for key in ("example", "x-example", "const", "default")),
            *listed(examples),
            *listed(given.get("enum")),
        ):
            if value is not None:
                return value
        if depth > 5:
            return {}
        if inner := given.get("schema") or next(iter(listed(given.get("oneOf") or given.get("anyOf"))), None):
            return self.example(inner, depth + 1)
        if parts := [self.example(part, depth + 1) for part in listed(given.get("allOf"))]:
            return {key: item for part in parts for key, item in mapping(part).items()} or parts[0]
        kind = next(
            (name for name in texts(given.get("type")) if name != "null"),
            "object" if "properties" in given else "string",
        )
        if kind == "object":
            return {
                key: self.example(mapping(given.get("properties")).get(key), depth + 1)
                for key in texts(given.get("required"))[:30]
            }
        if kind == "array":
            return [self.example(given.get("items"), depth + 1)]
        simple = {"integer": given.get("minimum") or 1, "number": given.get("minimum") or 1, "boolean": True}
        return simple.get(kind, _FORMATS.get(words(given.get("format")), "example"))

    def target(self, *holders: dict[str, Any]) -> str:
        """The target for the nearest `servers`. Its URL is a var, so that --var can aim the rows elsewhere."""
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
        url = (url + words(self.document.get("basePath"))).rstrip("/")
        if url not in self._targets:
            name = self._targets[url] = "api" + f"_{len(self._targets) + 1}" * bool(self._targets)
            absolute, given = re.match(r"https?://[^/?#\s]+", url), self.draft.source.url
            base = url[absolute.end() :] if absolute else "/" * bool(url) + url.lstrip("./")
            if given:
                url = given.rstrip("/").removesuffix(base) + base
            elif absolute:
                self.draft.fill_in.append(
                    f"`vars.{name}_url` is the description's {url}. Make sure that it is yours to test."
                )
            else:
                url = Live("${{ env.API_URL }}" + literal(base))
                self.draft.fill_in.append(
                    "API_URL in the environment: the server's address, such as http://127.0.0.1:8000."
                )
            self.draft.sections.setdefault("vars", {})[f"{name}_url"] = url
            self.draft.sections.setdefault("targets", {})[name] = {"url": Live(f"${{{{ vars.{name}_url }}}}")}
            return name
        return self._targets[url]

    def request(self, path: str, method: str, item: dict[str, Any], operation: dict[str, Any]) -> dict[str, Any]:
        declared = [self.resolved(one) for holder in (item, operation) for one in listed(holder.get("parameters"))]
        needed = {(words(one.get("in")), words(one.get("name"))): one for one in declared}
        values = {
            key: self.example(one) for key, one in needed.items() if key[0] == "path" or one.get("required") is True
        }
        filled = re.sub(
            r"\{([^{}]+)\}",
            lambda found: quote(as_text(values.get(("path", found[1]), 1)), safe="", errors="replace"),
            path,
        )
        request: dict[str, Any] = {
            "target": self.target(operation, item, self.document),
            "method": method.upper(),
            "path": filled,
        }
        for (where, name), value in values.items():
            if where in ("query", "formData"):
                request.setdefault("query" if where == "query" else "form", {})[name] = value
            elif where == "header" and _HEADER_NAME.fullmatch(name) and name.lower() != "authorization":
                request.setdefault("headers", {})[name] = " ".join(as_text(value).split())
        bodies = [value for (where, _), value in values.items() if where == "body"]
        body = self.resolved(operation.get("requestBody"))
        for kind, media in mapping(body.get("content")).items() if body.get("required") else ():
            if "json" in kind:
                bodies.append(self.example(media))
            elif "urlencoded" in kind:
                request["form"] = mapping(self.example(media))
        return (
            {key: value for key, value in request.items() if key != "form"} | {"json": bodies[0]} if bodies else request
        )

    def add_operation(self, path: str, method: str, item: dict[str, Any]) -> None:
        operation, label, secured = mapping(item[method]), f"{method.upper()} {path}", self.draft.source.secured
        choices = listed(operation.get("security", self.document.get("security")))
        if choices and all(map(mapping, choices)):
            ways = [[_wrong_credential(self.resolved(self.schemes.get(name))) for name in choice] for choice in choices]
        elif secured and not choices and "security" not in operation:
            ways = [[_wrong_credential(_named_scheme(secured))]]
        else:
            return self.open.append(label + " (optional)" * bool(choices))
        request, way = self.request(path, method, item, operation), next(filter(all, ways), [])
        for where, name, _ in filter(None, (part for one in ways for part in one)):  # it may be a parameter as well
            request[where] = {
                key: value for key, value in request.get(where, {}).items() if key.lower() != name.lower()
            }
        bare = {key: value for key, value in request.items() if value != {} or key == "json"}
        wrong = {key: dict(value) if key in ("headers", "query") else value for key, value in bare.items()}
        for where, name, value in filter(None, way):
            earlier = wrong.setdefault(where, {}).get(name)
            wrong[where][name] = f"{earlier}; {value}" if earlier and name == "Cookie" else value
        stem = re.sub(r"[^\w.]+", "-", words(operation.get("operationId")) or f"{method} {path}").strip("-")
        for suffix, title, sent in (
            ("none", "without a credential", bare),
            ("wrong", "with a wrong credential", wrong),
        ):
            self.draft.add(
                f"{stem}-{suffix}",
                title=f"{label} {title}",
                level="security",
                writes=method in _METHODS[4:],
                todo="Send a wrong credential: its security scheme is undefined, or is not sent in the request."
                * (suffix == "wrong" and not way),
                http=sent,
                expect={"status": [401, 403]},
            )


def read(source: Source) -> Draft | None:
    document = mapping(source.document)
    if document.keys().isdisjoint(("openapi", "swagger")) or not isinstance(document.get("paths", {}), dict):
        return None
    draft = Draft(source, words(mapping(document.get("info")).get("title")) or source.path.stem)
    description = _Description(document, draft)
    for path, given in document.get("paths", {}).items():
        if path.startswith("/"):
            item = description.resolved(given)
            for method in [key for key in item if key in _METHODS]:
                description.add_operation(path, method, item)
    if not draft.rows:
        raise UsageError(
            f"{source.path} declares no security: none of {len(description.open)} operations needs a credential.\n"
            f"To treat every operation as secured, add --secured bearer (or {SECURED_HELP.partition(', ')[2]})"
        )
    draft.sections["profiles"] = (
        {"all": {}, "read-only": {"read_only": True}} if any("writes" in row for row in draft.rows) else {}
    )
    if draft.sections["profiles"]:
        draft.fill_in.append(
            "A route whose guard is open will carry a write out. Use `--profile read-only` where that matters."
        )
    draft.fill_in.append(
        "A control for each route, with a real credential: these rows also pass on a server that refuses everyone."
    )
    if description.open:
        draft.notes.append(f"No rows for what needs no credential: {', '.join(description.open)}.")
    return draft
