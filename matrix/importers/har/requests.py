"""An exchange as the keys of an `http` step."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from matrix.importers.credentials import Credentials, is_named_as_one, name_within
from matrix.importers.draft import Live, literal
from matrix.importers.har.recording import FORM, Exchange, Pairs
from matrix.importers.har.values import SUFFIX, Sent, path_values
from matrix.language.names import is_opaque
from matrix.language.values import MISSING, is_number
from matrix.secrets.names import CSRF

Fill = Callable[[Sent], Any]
"""Gives the value to write for one that was sent: itself, or a template."""
_OF_THE_BROWSER = re.compile(
    r"host|connection|keep-alive|te|upgrade.*|user-agent|accept-(encoding|language|charset)|cookie|origin|referer|dnt"
    r"|content-(length|type)|transfer-encoding|cache-control|pragma|priority|purpose|if-(none-match|modified-since|range)"
    r"|range|sec-.*|proxy-.*|alt-used|expect|x-client-data|baggage|b3|x-b3-.*|x-datadog-.*|newrelic|.*trace.*"
    r"|.*(request|correlation)-id"
)


def says_who(name: str, value: str) -> bool:
    """Whether a header is a credential of its sender's."""
    if _OF_THE_BROWSER.fullmatch(name.lower()) or CSRF.search(name) or "idempotency" in name.lower():
        return False
    return is_named_as_one(name, value)


def _grouped(pairs: Pairs, fill: Fill, credentials: Credentials) -> dict[str, Any]:
    groups: dict[str, list[Any]] = {}
    for name, value in pairs:
        groups.setdefault(credentials.hidden(name), []).append(fill(Sent(name, value)))
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}


def _filled(value: Any, name: str, fill: Fill, credentials: Credentials) -> Any:
    if isinstance(value, dict):
        return {
            credentials.hidden(key): _filled(item, name_within(name, key), fill, credentials)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_filled(item, name, fill, credentials) for item in value]
    return fill(Sent(name, value, in_json=True)) if isinstance(value, str) or is_number(value) else value


def _path(exchange: Exchange, fill: Fill) -> Live:
    parts = []
    for written, sent in zip(exchange.path.split("/"), path_values(exchange.path), strict=True):
        filled, ending = fill(sent), SUFFIX.fullmatch(written)
        if isinstance(filled, Live):
            parts.append(filled + ((ending and ending[2]) or ""))
        else:
            parts.append(quote(written, safe="%!$&'()*+,;=:@~[]|"))
    return Live("/".join(parts))  # a `{` is quoted, so no recorded text is a template


def _headers(exchange: Exchange, fill: Fill, credentials: Credentials, as_user: bool) -> dict[str, Any]:
    headers: dict[str, tuple[str, Any]] = {}
    for name, _ in exchange.headers:
        key = name.lower()
        value = ", ".join(text for other, text in exchange.headers if other.lower() == key)
        usual = key == "accept" and value.startswith(("*/*", "text/html"))
        if _OF_THE_BROWSER.fullmatch(key) or usual or (as_user and says_who(name, value)) or credentials.holds(name):
            continue
        if "idempotency" in key:
            headers[key] = name, Live("${{ run.id }}-${{ row.id }}")
        else:
            headers[key] = name, fill(Sent(name, " ".join(value.split()), unknown=is_opaque(value, 20)))
    return dict(headers.values())


def _body(exchange: Exchange, fill: Fill, credentials: Credentials) -> tuple[dict[str, Any], str]:
    """Its keys, and the content type that they imply."""
    body, keys = exchange.body, dict[str, Any]()
    if body.json is not MISSING:
        return {"json": _filled(body.json, "", fill, credentials)}, "application/json"
    if body.form is None:
        return {"body": fill(Sent("body", body.text))} if body.text and not body.lost else {}, ""
    if body.form or body.uploads is None:
        keys["form"] = _grouped(body.form, fill, credentials)
    if body.uploads is None:
        return keys, FORM
    keys["files"] = {
        credentials.hidden(one.field): {
            "filename": credentials.hidden(one.filename),
            "content": "" if body.lost else fill(Sent(one.field, one.content)),
            "type": credentials.hidden(one.type),
        }
        for one in body.uploads
    }
    return keys, "multipart/form-data"


def request_of(exchange: Exchange, fill: Fill, credentials: Credentials, as_user: bool) -> dict[str, Any]:
    """With `as_user`, the headers that say who is asking are left to the user."""
    request: dict[str, Any] = {"target": "app", "method": exchange.method, "path": _path(exchange, fill)}
    query = _grouped(exchange.parameters, fill, credentials)
    if query == _grouped(exchange.parameters, lambda sent: sent.value, Credentials()) and not any(
        map(credentials.holds, (exchange.query, *(name for name, _ in exchange.parameters)))
    ):
        request["path"] = Live(request["path"] + literal(f"?{exchange.query}" if exchange.query else ""))
    elif query:
        request["query"] = query
    headers, (body, implied) = _headers(exchange, fill, credentials, as_user), _body(exchange, fill, credentials)
    if body and exchange.body.type.partition(";")[0].strip().lower() != implied and exchange.body.type:
        headers["Content-Type"] = credentials.hidden(" ".join(exchange.body.type.split()))
    if exchange.method == ("POST" if body else "GET"):
        del request["method"]
    return request | ({"headers": headers} if headers else {}) | body
