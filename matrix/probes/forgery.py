"""The requests of `forged` and `cross_site`, made from the actor's own."""

import base64
import hmac
import random
import re
import string
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Final, Literal

from msgspec.structs import replace

from matrix.kinds.context import Identity
from matrix.kinds.drivers.credentials import (
    credential_headers,
    drop_certificate,
    drop_header,
    edit_query,
    sign_with,
)
from matrix.language.errors import Inconclusive
from matrix.language.values import parse_json, to_json
from matrix.probes.data import probes
from matrix.secrets.names import CSRF, NAMED_AS_ONE
from matrix.secrets.vault import Vault
from matrix.wire.calls import DEFAULT_HEADERS, Call
from matrix.wire.client import Reply

Way = Literal[
    "a wrong value", "an unsigned JWT", "a JWT with other claims", "a JWT of our own, since its key is a common word"
]
_FOR_A_JWT: Final[tuple[Way, ...]] = ("an unsigned JWT", "a JWT with other claims")
_OUR_OWN: Final[Way] = "a JWT of our own, since its key is a common word"
_ELSEWHERE: Final = "https://cross-site.invalid"
_JWT: Final = r"(?a)(eyJ[\w-]+)\.([\w-]+)\.([\w-]*)"
_RUN: Final = r"(?<!%)(?<!%.)[A-Za-z0-9]+"
ALPHABETS: Final = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase[6:], string.ascii_uppercase[6:])
_TOKEN_FROM: Final = 12
"""A shorter cookie beside one of this length is taken for a setting, such as a language or a tenant."""


def spoiled(value: str) -> str:
    """A wrong value of the same shape. Its last character stays, since in base64 that may hold bits that are unused."""
    runs = list(re.finditer(_RUN, value))
    if not runs:
        return value + "x"
    run = next((run for run in reversed(runs) if len(run[0]) >= 6), max(runs, key=lambda run: len(run[0])))
    end = run.end() - 1 if len(run[0]) > 2 else run.end()
    start = max(run.start(), end - 8)
    others = (next(kind for kind in ALPHABETS if char in kind).replace(char, "") for char in value[start:end])
    return value[:start] + "".join(map(random.choice, others)) + value[end:]


def _decoded(part: str) -> Any:
    try:
        return parse_json(base64.urlsafe_b64decode(part + "===").decode())
    except ValueError:
        return None


def _encoded(document: Any) -> str:
    return base64.urlsafe_b64encode(to_json(document).encode(errors="replace")).decode().rstrip("=")


def _weak_signer(algorithm: str, signed: str, signature: str) -> Callable[[str], str] | None:
    """What signs as the issuer of a token does, if its key is a common word. Nothing is sent to find that out."""

    def sign(key: str, text: str) -> str:
        digest = hmac.digest(key.encode(), text.encode(), f"sha{algorithm[2:]}")
        return base64.urlsafe_b64encode(digest).decode().rstrip("=")

    keys = ["", *probes().weak_keys] if algorithm in ("HS256", "HS384", "HS512") else []
    return next((partial(sign, key) for key in keys if sign(key, signed) == signature), None)


def _cookies(call: Call, owner: Identity, withheld: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    """Those that the actor's own request would have, but for those whose `SameSite` is `withheld`."""
    if "cookie" in call.headers:
        pairs = (pair.strip().partition("=") for pair in (call.headers["cookie"][1] or "").split(";"))
        return [(name, value) for name, _, value in pairs if name]
    sent = owner.jar.cookies_for(call) if owner.jar else []
    return [(one.name, one.value) for one in sent if one.same_site not in withheld]


def _joined(cookies: list[tuple[str, str]]) -> str | None:
    return "; ".join(f"{name}={value}" for name, value in cookies) or None


class Forgery:
    """Spoils what says who the sender is. A CSRF token stays, or the refusal could be for that."""

    def __init__(self, owner: Identity, vault: Vault, way: Way, only: str | None = None) -> None:
        """`only` names the one credential to spoil, such as `the cookie auth`."""
        self._owner, self._vault, self.way, self._only = owner, vault, way, only
        self._made: dict[str, str] = {}
        self.jwts_among_others: dict[str, dict[str, str | None]] = {}
        """Each JWT that went beside another credential, with the headers that leave it out."""
        self._met_a_jwt = self._met_a_weak_key = False

    def further_ways(self) -> tuple[Way, ...]:
        """Those that the credentials which it has met allow."""
        return (*_FOR_A_JWT, _OUR_OWN) if self._met_a_weak_key else _FOR_A_JWT if self._met_a_jwt else ()

    def _forged(self, value: str) -> str:
        if value not in self._made:
            self._made[value] = self._of_jwt(value) or spoiled(value)
            self._vault.mask_near_copy(self._made[value])
        return self._made[value]

    def _of_jwt(self, value: str) -> str | None:
        if not (token := re.search(_JWT, value)):
            return None
        head, claims = _decoded(token[1]), _decoded(token[2])
        if not isinstance(head, dict) or "alg" not in head or not isinstance(claims, dict):
            return None
        self._met_a_jwt = True
        sign = _weak_signer(str(head["alg"]), f"{token[1]}.{token[2]}", token[3])
        self._met_a_weak_key |= bool(sign)
        if self.way == _OUR_OWN and sign:
            claimed = _encoded(claims | {"forged": True})
            parts = token[1], claimed, sign(f"{token[1]}.{claimed}")
        elif self.way == "an unsigned JWT":
            parts = _encoded(head | {"alg": "none"}), token[2], ""
        elif self.way == "a JWT with other claims":
            parts = token[1], _encoded(claims | {"forged": True}), token[3]
        else:
            parts = token[1], token[2], spoiled(token[3])
        return value.replace(token[0], ".".join(parts))

    def _header(self, call: Call, name: str, value: str) -> None:
        scheme, space, rest = (
            value.partition(" ") if name.lower() == "authorization" and " " in value else ("", "", value)
        )
        login = _login(rest) if scheme.lower() == "basic" else None
        if login is None:
            call.set(name, scheme + space + self._forged(rest))
        elif len(login[1]) > 1:
            sign_with(call, {"user": login[0], "password": self._forged(login[1])})
        else:  # some APIs take their key as the user's name
            sign_with(call, {"user": self._forged(login[0]), "password": login[1]})

    def _parameter(self, pair: str) -> str:
        name, _, value = pair.partition("=")
        return pair if CSRF.search(name) else f"{name}={self._forged(value)}"

    def __call__(self, call: Call, request: Mapping[str, Any]) -> None:
        vault, actor = self._vault, self._owner
        own = [name.lower() for name in actor.headers if not CSRF.search(name)]
        keys = {key for key in credential_headers(call, request, vault) if not CSRF.search(key)}
        keys |= {key for key in own if NAMED_AS_ONE.search(key)}
        cookies = _cookies(call, self._owner)
        telling = [(name, value) for name, value in cookies if not CSRF.search(name)]
        telling = [pair for pair in telling if len(pair[1]) >= _TOKEN_FROM] or telling
        jwts: dict[str, dict[str, str | None]] = {}
        for key in sorted((keys if keys or telling else set(own)) & call.headers.keys() - {"cookie"}):
            name, value = call.headers[key]
            if value and self._only in (None, place := f"the header {name}"):
                self._header(call, name, value)
                if re.search(_JWT, value):
                    jwts[place] = {"Cookie": _joined(cookies), name: None}
        sent = list(cookies)
        for index, (name, value) in enumerate(cookies):
            if (name, value) in telling and self._only in (None, place := f"the cookie {name}"):
                sent[index] = name, self._forged(value)
                if re.search(_JWT, value):
                    jwts[place] = {"Cookie": _joined(cookies[:index] + cookies[index + 1 :])}
        call.set("Cookie", _joined(sent))
        if self._only:
            return
        edit_query(call, vault, self._parameter)
        if len(self._made) > 1 or call.trust[1]:
            self.jwts_among_others = jwts
        if not self._made and not call.trust[1]:
            raise Inconclusive(
                "the request has no credential to forge; give it a user with `as`, or leave `forged` out"
            )
        drop_certificate(call)


def _login(encoded: str) -> tuple[str, str] | None:
    try:
        user, colon, password = base64.b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        return None
    return (user, password) if colon else None


def _preflight(call: Call) -> Call:
    asking = replace(call, method="OPTIONS", headers=dict(DEFAULT_HEADERS), content=b"", effect="read", asked=None)
    asking.follow_redirects, asking.login = False, None
    asking.set("Origin", _ELSEWHERE)
    asking.set("Access-Control-Request-Method", call.method)
    asking.set("Access-Control-Request-Headers", "content-type")
    return asking


def lets_json_in(preflight: Reply) -> bool:
    """With cookies, a browser takes no `*` for the origin or the headers."""
    origin, cookies, headers = (
        preflight.headers.get(f"access-control-allow-{name}", "") for name in ("origin", "credentials", "headers")
    )
    return preflight.ok and origin == _ELSEWHERE and cookies == "true" and "content-type" in headers.lower()


class CrossSite:
    """Leaves only what another site could make the actor's browser send."""

    def __init__(self, owner: Identity, vault: Vault, writes: bool, preflighted: bool = False) -> None:
        self._owner, self._vault, self._writes, self._preflighted = owner, vault, writes, preflighted
        self.preflight: Call | None = None
        """If JSON went as plain text, what a browser asks before it sends that with its own type."""

    def __call__(self, call: Call, request: Mapping[str, Any]) -> None:
        vault, actor = self._vault, self._owner
        link = self._writes and call.method == "GET"  # a click is enough, and a browser sends Lax cookies with it
        cookies = _cookies(call, self._owner, ("Strict",) if link else ("Lax", "Strict"))
        for key in (*credential_headers(call, request, vault), *map(str.lower, actor.headers)):
            drop_header(call, key)
        edit_query(call, vault, lambda _: None)
        drop_certificate(call)
        call.set("Cookie", _joined(cookies))
        media_type = call.headers.get("content-type", ("", None))[1] or ""
        if call.method == "POST" and "json" in media_type.lower() and not self._preflighted:
            call.set("Content-Type", "text/plain")
            self.preflight = _preflight(call)
        call.set("Origin", None if link else _ELSEWHERE)
        call.set("Referer", f"{_ELSEWHERE}/")
        call.set("Sec-Fetch-Site", "cross-site")
        if link:
            call.set("Sec-Fetch-Mode", "navigate")
            call.set("Sec-Fetch-Dest", "document")
