"""Who sent each request: sign-ins, sign-outs, and credentials that were there from the start."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct, field

from matrix.importers.credentials import Credentials, is_named_as_one, is_password, is_random
from matrix.importers.draft import identifier, unused
from matrix.importers.har.recording import Exchange, header
from matrix.importers.har.requests import says_who
from matrix.importers.har.values import Given, Sent, fields_of, in_json, looks_like_an_id, path_values, sent_by
from matrix.language.names import is_opaque
from matrix.language.values import as_text
from matrix.secrets.names import CSRF, SIGN_IN, SIGN_OUT

_ISSUES = re.compile(r"(?i)/(sessions?|tokens?|jwt|\w*auth\w*|[\w-]*-auth)(/create)?/?$")
_NEW_ACCOUNT = re.compile(r"(?i)regist|sign.?up|reset|change|users?/?$|accounts?/?$")
_NAME = re.compile(r"(^|_)(user_?name|user|login|e_?mail|name|account|identifier|identity|uid|log|client_id|phone)$")
_BEFORE_A_KEY = re.compile(r"(^|_)(token|key|apikey|secret|password|reset|invite|webhook|verify|confirm)$")
_SESSION = re.compile(r"(?i)sess|sid$|auth|token|jwt|login|identity")


class Way(Struct, eq=False):
    """One way of showing who one is. The users who share it differ only in their secrets."""

    sign_in: Exchange | None = None
    sign_out: Exchange | None = None
    cookies: bool = False
    headers: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each header, what goes before its credential, and the credential as it was first seen."""
    users: dict[str, str] = field(default_factory=dict)
    """The user for each name that signed in, or for each fixed credential."""
    sign_ins: list[Exchange] = field(default_factory=list)


class Sender(NamedTuple):
    user: str
    way: Way
    name: str = ""
    """What they signed in as."""


def password_of(exchange: Exchange) -> Sent | None:
    fields = [one for one in fields_of(exchange) if as_text(one.value)]
    passwords = [one for one in fields if is_password(one.name) and is_named_as_one(one.name, one.value)]
    passwords = passwords or [one for one in fields if identifier(one.name) == "client_secret"]
    return passwords[0] if exchange.writes and len(passwords) == 1 else None


def name_of(exchange: Exchange) -> Sent | None:
    names = [one for one in fields_of(exchange) if _NAME.search(identifier(one.name)) and as_text(one.value)]
    return min(names, key=lambda one: "client" in one.name, default=None)


def tokens_of(exchange: Exchange) -> list[Given]:
    found = (one for one in in_json(exchange) if is_named_as_one(one.name, one.value) and not CSRF.search(one.name))
    return [one for one in found if not one.by_position and len(as_text(one.value)) >= 8]


def basic_login(value: str) -> tuple[str, str] | None:
    try:
        name, colon, password = base64.b64decode(value).decode().partition(":")
    except ValueError:
        return None
    return (name, password) if colon else None


def _identifying(exchange: Exchange) -> dict[str, tuple[str, str]]:
    found = {}
    if exchange.login:
        found["Authorization"] = "Basic ", base64.b64encode(exchange.login.encode(errors="replace")).decode()
    for name, value in exchange.headers:
        if says_who(name, value):
            scheme = re.match(r"(?i)(bearer|basic|token|jwt|api-?key|bot) ", value)
            found[name.title()] = (scheme[0], value[scheme.end() :].strip()) if scheme else ("", value)
    return found


def _keys_in_urls(exchanges: list[Exchange]) -> Iterator[str]:
    """What follows a word such as `token` in a path, and what looks random, unless a reply shows it as an id."""
    unnamed = set[str]()
    for exchange in exchanges:
        for sent in (*path_values(exchange.path), *(Sent(*pair) for pair in exchange.parameters)):
            named = sent.in_path and _BEFORE_A_KEY.search(identifier(sent.name))
            if named and is_opaque(sent.value, 8) and not sent.value.isdecimal():
                yield sent.value
            elif is_random(sent.value) and (sent.in_path or not looks_like_an_id(sent)):
                unnamed.add(sent.value)
    replies = [text for one in exchanges for text in (one.reply, one.location if one.writes else "")]
    yield from (value for value in unnamed if not any(value in reply for reply in replies))


def learn_credentials(exchanges: list[Exchange]) -> Credentials:
    """Those of every origin, since one may be passed on to the app."""
    credentials = Credentials()
    for exchange in exchanges:
        for prefix, value in _identifying(exchange).values():
            credentials.add(value)
            if prefix.lower() == "basic " and (login := basic_login(value)):
                credentials.add(login[1] if len(login[1]) > 1 else login[0])
        for name, value in (*exchange.cookies, *exchange.cookies_set):
            if is_opaque(value, 12) or (_SESSION.search(name) and len(value) >= 8) or CSRF.search(name):
                credentials.add(value)
        for sent in sent_by(exchange):
            credentials.learn(sent.value, "" if sent.in_path else sent.name)
        for name, value in (*exchange.headers, *exchange.reply_headers):
            if CSRF.search(name) or (is_opaque(value) and says_who(name, value)):
                credentials.add(value)
        if exchange.body.form is None:
            credentials.learn(exchange.body.text)
        else:
            credentials.learn(dict(exchange.body.form))
        if "secret" in exchange.path.lower():  # as in `PUT /secrets/DEPLOY {data: …}`
            for sent in fields_of(exchange):
                if identifier(sent.name).rpartition("_")[2] in ("value", "data"):
                    credentials.learn(sent.value, "secret")
        credentials.learn_issued(exchange.reply_json)
    for key in _keys_in_urls(exchanges):
        credentials.add(key)
    return credentials


class Sessions:
    def __init__(self, exchanges: list[Exchange], left_out: Counter[str], notes: list[str]) -> None:
        """The exchanges are the app's own calls, in order."""
        self._notes, self._ways = notes, dict[Any, Way]()
        self._current: Sender | None = None
        self._cookies_set: set[str] = set()
        self._stripped = not any(one.cookies or one.cookies_set or _identifying(one) for one in exchanges)
        self.senders: dict[Exchange, Sender | None] = {}
        """Of the exchanges that neither sign in nor sign out."""
        for exchange in exchanges:
            if self._tries_to_sign_in(exchange):
                signed_in = self._sign_in(exchange)
                left_out["sign-ins and sign-outs, which are in `users`" if signed_in else "refused or failed"] += 1
            elif self._sign_out(exchange):
                left_out["sign-ins and sign-outs, which are in `users`"] += 1
            else:
                self.senders[exchange] = self._sender(exchange)
            self._cookies_set |= {name for name, _ in exchange.cookies_set}
        self.ways = list(self._ways.values())
        if self._stripped:
            notes.append(
                "The recording has no cookie or credential header, so who sent what is a guess. "
                "Chrome and Edge leave those out, unless you export a HAR with sensitive data."
            )

    def _as(self, key: Any, identity: str) -> tuple[str, Way]:
        way = self._ways.setdefault(key, Way())
        taken = [user for one in self._ways.values() for user in one.users.values()]
        return way.users.setdefault(identity, unused("owner", taken)), way

    def _tries_to_sign_in(self, exchange: Exchange) -> bool:
        if not password_of(exchange):
            return False
        if SIGN_IN.search(exchange.path):
            return True
        alone = not self._current and not _identifying(exchange)
        issues = _ISSUES.search(exchange.path) and (alone or tokens_of(exchange))
        gives = tokens_of(exchange) or exchange.cookies_set
        return bool(issues or (alone and gives and not _NEW_ACCOUNT.search(exchange.path)))

    def _sign_in(self, exchange: Exchange) -> bool:
        cookies, tokens = [name for name, _ in exchange.cookies_set if not CSRF.search(name)], tokens_of(exchange)
        sent_back = SIGN_IN.search(exchange.location.partition("?")[0])
        form_again = exchange.status == 200 and re.search(r"""type=["']?password""", exchange.reply)
        if sent_back or form_again:
            return False
        name = as_text(found.value) if (found := name_of(exchange)) else ""
        user, way = self._as(exchange.route, name)
        way.sign_in, way.cookies = way.sign_in or exchange, way.cookies or bool(cookies) or not tokens
        way.sign_ins.append(exchange)
        if self._stripped and tokens:
            token = min(tokens, key=lambda one: "refresh" in one.name.lower())
            way.headers.setdefault("Authorization", ("Bearer ", as_text(token.value)))
        self._current = Sender(user, way, name)
        return True

    def _sign_out(self, exchange: Exchange) -> bool:
        way = self._current.way if self._current else None
        undoes = way and way.sign_in and exchange.method == "DELETE" and exchange.path == way.sign_in.path
        if not (undoes or SIGN_OUT.search(exchange.path.rstrip("/").rpartition("/")[2])):
            return False
        if way:  # one who did not sign in here must not be signed out by a run
            way.sign_out = way.sign_out or exchange
        self._current = None
        self._cookies_set |= {name for name, _ in exchange.cookies}
        return True

    def _sender(self, exchange: Exchange) -> Sender | None:
        headers = _identifying(exchange)
        if self._current:
            way = self._current.way
            for name, credential in headers.items():
                if way.headers.setdefault(name, credential) != credential and len(way.sign_ins) == 1:
                    self._notes.append(f"`{name}` changed within a session; its user sends the first kind throughout.")
            return self._current if way.cookies or headers or self._stripped else None
        earlier = [name for name, value in exchange.cookies if name not in self._cookies_set and not CSRF.search(name)]
        known = self._ways.get(("Cookie",))
        if not headers and (any(map(_SESSION.search, earlier)) or (known and exchange.cookies and earlier)):
            headers = {"Cookie": ("", header(exchange.headers, "cookie"))}
        if not headers:
            return None
        identity = "" if "Cookie" in headers else str(sorted(headers.items()))
        user, way = self._as(tuple(sorted(headers)), identity)
        way.headers, way.cookies = way.headers or headers, "Cookie" in headers
        login = basic_login(headers.get("Authorization", ("", ""))[1])
        return Sender(user, way, login[0] if login else "")
