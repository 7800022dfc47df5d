"""Recognising the credentials in a recording, so that none is written out."""

import re
from collections.abc import Iterator
from typing import Any

from matrix.importers.draft import identifier
from matrix.language.names import is_opaque
from matrix.language.values import as_text, is_number, json_or_text
from matrix.secrets.credentials import credentials_in
from matrix.secrets.names import CSRF, PASSWORD
from matrix.secrets.vault import SEARCHED_FROM, Vault

_SECRET = re.compile(
    r"secret|token(?!s|iz)|credential|authorization|cookie|(api|access|private|signing|auth|app|license|subscription)_?key"
    r"|(^|_)(auth|jwt|bearer|t?otp|mfa|pin|cv[vc]|card_number|assertion|saml_response)(_code)?$"
)
_IF_OPAQUE = re.compile(r"sess|(^|_)(sid|keys?|tokens|code|sig|signature|ticket|verifier|nonce|access|refresh)$")
_ABOUT_ONE = re.compile(r"_(type|name|count|length|url|uri|endpoint|at|in|ids?|required|enabled|policy|method|hint)$")
_SETTING = re.compile(r"(?i)|true|false|on|off|yes|no|null|none|undefined")
_ASSIGNED = re.compile(
    r"""(?i)(?<![$\w])\w{0,30}(?:passw(?:or)?d|secret|token|api.?key)"""
    r"""(?:(?: is)?\s{0,3}[:=]\s{0,3}\\?["']([^"'\\]{1,500})|>([^<]{1,500})<"""
    r"""|(?: is:?|\s?[:=]) ?((?=\S{0,40}\d)[^\s"']{5,500}\w))"""
)
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CAMEL_CASE = re.compile(r"[a-z]*([A-Z][a-z]+){2,}[A-Z]?\d?")
_SCHEMED = re.compile(r"(?i)\bbearer ((?=\S{0,40}\d)[\w.~+/=-]{8,})")


def is_password(name: str) -> bool:
    return bool(PASSWORD.search(spelled := identifier(name))) and not _ABOUT_ONE.search(spelled)


def is_random(text: str) -> bool:
    """Whether it looks like a key, and not like words, a date or a UUID."""
    if not is_opaque(text, 20) or _UUID.search(text):
        return False
    changes = len(re.findall(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])", text))
    return changes * 5 >= len(text) and not _CAMEL_CASE.fullmatch(text)


def is_named_as_one(name: str, value: Any) -> bool:
    if not (isinstance(value, str) or is_number(value)) or _SETTING.fullmatch(text := as_text(value).strip()):
        return False
    spelled = identifier(name[-40:])
    if is_password(name[-40:]) or CSRF.search(name) or (_SECRET.search(spelled) and not _ABOUT_ONE.search(spelled)):
        return True
    return bool(_IF_OPAQUE.search(spelled)) and is_opaque(text)


def name_within(outer: str, key: str) -> str:
    """The name that a member goes by: `token: {value: …}` is a token."""
    return f"{outer}_{key}" if key.lower() in ("value", "new", "old", "current", "plain", "raw", "data") else key


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar, with the key that it stands under."""
    pending = [(name, value)]
    for key, item in pending:
        if isinstance(item, dict):
            pending += [(name_within(key, inner), member) for inner, member in item.items()]
        elif isinstance(item, list):
            pending += [(key, member) for member in item]
        else:
            yield key, item


def _settings(value: Any) -> Iterator[tuple[str, Any]]:
    """The names and values of objects such as `{name: API_KEY, value: …}`."""
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            members = {key.lower(): member for key, member in item.items()}
            for name in (members.get("name"), members.get("key")):
                if isinstance(name, str):
                    yield name, members.get("value", members.get("data"))
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def _within(text: str) -> Iterator[str]:
    """Those that some text gives away by their shape, or by the words before them."""
    data = text.encode(errors="replace")
    yield from (data[start:end].decode(errors="replace") for start, end, _ in credentials_in(data))
    for found in (*_ASSIGNED.finditer(text), *_SCHEMED.finditer(text)):
        yield next(filter(None, found.groups()))


class Credentials:
    def __init__(self) -> None:
        self._vault = Vault()
        self._short: set[str] = set()
        """Too short or too ordinary to be searched for inside other text."""

    def add(self, value: str) -> None:
        if len(value.strip()) < SEARCHED_FROM or (value.isalpha() and is_password(value)):
            self._short.add(value)
        else:
            self._vault.add("recorded", value.encode(errors="replace").decode())

    def learn(self, value: Any, name: str = "") -> None:
        """Remember those in some data, to know them wherever else they turn up."""
        for key, item in (*leaves(value, name), *_settings(value)):
            if is_named_as_one(key, item):
                self.add(as_text(item))
            elif isinstance(inner := json_or_text(item), dict | list):
                self.learn(inner, key)
            elif isinstance(item, str) and len(item) > SEARCHED_FROM:
                for found in _within(item):
                    if not found.isalpha():  # as in "token=missing"
                        self.add(found)

    def learn_issued(self, reply: Any) -> None:
        """A reply has many fields with such names, so only those that look made by a machine count."""
        for key, item in leaves(reply):
            if isinstance(item, str) and (is_opaque(item, 12) or is_password(key)) and is_named_as_one(key, item):
                self.add(item)

    def is_known(self, text: str) -> bool:
        return bool(self._vault.find(text.encode(errors="replace")))

    def holds(self, text: str) -> bool:
        return self.is_known(text) or any(_within(text))

    def is_one(self, name: str, value: Any) -> bool:
        """Whether a scalar is a credential, or has one in it."""
        if is_named_as_one(name, value):
            return True
        if isinstance(inner := json_or_text(value), dict | list):
            return self.holds(as_text(value)) or any(self.is_one(key, item) for key, item in leaves(inner, name))
        return value is not None and ((len(text := as_text(value)) > 3 and text in self._short) or self.holds(text))

    def hidden(self, text: str) -> str:
        """Some text without them."""
        if not self.holds(text):
            return text
        text = self._vault.redact(text).replace("[secret:recorded]", "[hidden]")
        for found in set(_within(text)) - {"[hidden]"}:
            text = text.replace(found, "[hidden]")
        return text
