"""A request of the suite as one of ours, and the same request from someone else."""

from collections.abc import Mapping
from typing import Final
from urllib.parse import unquote

from matrix.engine.users import Users
from matrix.kinds.context import Context, Identity, until
from matrix.kinds.drivers.credentials import is_credential
from matrix.language.loose import is_unwieldy, mapping
from matrix.language.types import ANONYMOUS, Request
from matrix.language.values import MIB, as_text, parse_json
from matrix.probes import places
from matrix.secrets.forms import encode
from matrix.secrets.names import CSRF
from matrix.wire.bodies import parts_of
from matrix.wire.relay import Passing

_GLANCE: Final = 1.0
"""Seconds for which a variant reads a stream, while the suite waits."""
_OF_A_CACHE: Final = ("if-none-match", "if-modified-since", "accept-encoding")
_OF_ANYONE: Final = ("accept", "accept-language", "content-type", "user-agent", "origin", "referer")


def _body(data: bytes, headers: Mapping[str, str]) -> Request:
    """With its fields, if it has some and they can be sent again with the same meaning."""
    media_type = headers.get("content-type", "")
    if "content-encoding" in headers or not data:
        return {"body": data} if data else {}
    if media_type.lower().startswith("multipart/form-data") and len(data) <= MIB:
        parts = parts_of(media_type, data)
        texts = [part for part in parts if part.filename is None]
        plain = all(
            part.type == "text/plain" and part.content.decode(errors="ignore").encode() == part.content
            for part in texts
        )
        if parts and plain and len({part.field for part in parts}) == len(parts):
            files = {
                part.field: {"filename": part.filename, "content": part.content, "type": part.type}
                for part in parts
                if part.filename is not None
            }
            return {"form": {part.field: part.content.decode() for part in texts}, "files": files}
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {"body": data}
    return {"body": data} if is_unwieldy(parse_json(text)) else {"body": text}


def request_of(passing: Passing, target: str, origin: str) -> Request:
    """What a cache adds is left out, so that a variant is answered in full."""
    headers: dict[str, str | None] = {}
    for name, value in ((name.title(), value) for name, value in passing.headers if name.lower() not in _OF_A_CACHE):
        headers[name] = f"{headers[name]}{'; ' if name == 'Cookie' else ', '}{value}" if name in headers else value
    body = _body(passing.body, {name.lower(): value for name, value in passing.headers}) if passing.whole else {}
    if "files" in body:
        del headers["Content-Type"]  # it gets another boundary
    request: Request = {"target": target, "method": passing.method, "url": origin + passing.target, "headers": headers}
    return places.opened({**request, **body, "glance": _GLANCE})


def _cookies(request: Request) -> list[tuple[str, str]]:
    pairs = (pair.strip().partition("=") for pair in (request["headers"].get("Cookie") or "").split(";"))
    return [(name, value) for name, _, value in pairs if name]


class Senders:
    def __init__(self, target: str, context: Context, users: Users) -> None:
        self.base, self._users = context, users
        definitions, vault = context.resources.plan.definitions, context.resources.vault
        self._of_the_target = {
            name.title(): value
            for name, value in context.scope.render(definitions["targets"][target].get("headers", {})).items()
        }
        self._names = {
            "Authorization",
            *(name for name, value in self._of_the_target.items() if is_credential(name, value, vault)),
        }
        for user in definitions["users"].values():
            own = [
                as_text(name).title()
                for name in mapping(user.get("headers"))
                if as_text(name).lower() not in _OF_ANYONE
            ]
            own = [name for name in own if not CSRF.search(name)]
            self._names.update([name for name in own if is_credential(name, None, vault)] or own)
        self._names = {name for name in self._names if not CSRF.search(name)}

    def credentials(self, request: Request) -> dict[str, str]:
        """Those of the suite, by header. A CSRF token does not say who sends a request."""
        found = {name: value for name, value in request["headers"].items() if value and name in self._names}
        if cookies := [f"{name}={value}" for name, value in _cookies(request) if value and not CSRF.search(name)]:
            found["Cookie"] = "; ".join(cookies)
        return found

    def mask(self, request: Request, body: bytes) -> None:
        vault = self.base.resources.vault
        values = [value for name, value in self.credentials(request).items() if name != "Cookie"]
        for value in (*(value.split(" ", 1)[-1] for value in values), *(value for _, value in _cookies(request))):
            vault.mask(value, sent=True)
        if body:
            vault.learn(b"?" + body, sent=True)
            vault.learn(encode(as_text(request.get("form", ""))), sent=True)

    def itself(self, request: Request) -> tuple[Context, Request]:
        """With nothing of the target's added."""
        headers = {**dict.fromkeys(("Authorization", *self._of_the_target)), **request["headers"]}
        context = self.base.apart()
        context.identity = Identity(headers=self.credentials(request))
        return context, {**request, "headers": headers}

    async def context(self, name: str) -> Context:
        context = self.base.apart()
        context.captures = {}
        return context.acting(await until(context.deadline, context.late, self._users.identity(name, context)))

    async def another(self, name: str, request: Request) -> tuple[Context, Request]:
        """A refusal for want of a CSRF token shows nothing. So a user sends their own, and a visitor the suite's."""
        context = await self.context(name)
        sender, headers = context.identity, dict(request.get("headers", {}))
        for key in (*self._names, "Cookie"):
            headers.pop(key, None)
        if name == ANONYMOUS:
            headers["Cookie"] = (
                "; ".join(f"{key}={value}" for key, value in _cookies(request) if CSRF.search(key)) or None
            )
            return context, {**request, "headers": headers}
        theirs = [*sender.values.items(), *((cookie.name, unquote(cookie.value)) for cookie in sender.cookies)]
        token = next((value for key, value in theirs if CSRF.search(key)), None)
        for key in [key for key in headers if CSRF.search(key)]:
            headers[key] = token
        own = {key.title() for key in sender.headers}
        request = {**request, "headers": {key: value for key, value in headers.items() if key not in own}}
        for place in places.values_of(request):
            if place.part != "path" and CSRF.search(place.name):
                request = place.put(request, token)
        return context, request
