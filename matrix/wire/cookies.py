"""Cookies as a browser keeps them (RFC 6265bis), with the reason for each one that is rejected or withheld.

The standard library's jar follows an older rule: it keeps `Secure` cookies from loopback, renames `localhost`, knows no
prefixes, and drops a cookie without a word. There is no list of public suffixes here: only a `Domain` of one label is
refused. `SameSite=None` is kept without `Secure`, as some browsers do.
"""

import ipaddress
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Final, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.wire.calls import Call
from matrix.wire.origins import Origin

SameSite = Literal["Lax", "Strict", "None"]

_SAME_SITE: Final[dict[str, SameSite]] = {"lax": "Lax", "strict": "Strict", "none": "None"}
_MONTHS: Final = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SIZE_LIMIT: Final = 4096
_JAR_LIMIT: Final = 3000


class Cookie(Struct, frozen=True):
    """What one `Set-Cookie` header says. An attribute that it does not have, or that a browser ignores, is None."""

    name: str
    value: str
    http_only: bool = False
    secure: bool = False
    same_site: SameSite | None = None
    path: str | None = None
    domain: str | None = None
    max_age: int | None = None
    """Its life in seconds, from `Max-Age` or else from `Expires`."""


def _date(text: str) -> float | None:
    """Section 5.1.1: the parts of a date may come in any order, between any punctuation."""
    clock = day = month = year = None
    for token in re.split(r"[\t\x20-\x2f\x3b-\x40\x5b-\x60\x7b-\x7e]+", text):
        if clock is None and (found := re.match(r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(?![0-9])", token)):
            clock = int(found[1]), int(found[2]), int(found[3])
        elif day is None and (found := re.match(r"[0-9]{1,2}(?![0-9])", token)):
            day = int(found[0])
        elif month is None and token[:3].lower() in _MONTHS:
            month = _MONTHS.index(token[:3].lower()) + 1
        elif year is None and (found := re.match(r"[0-9]{2,4}(?![0-9])", token)):
            year = int(found[0])
    if clock is None or day is None or month is None or year is None:
        return None
    if year < 100:
        year += 1900 if year >= 70 else 2000
    try:
        return datetime(year, month, day, *clock, tzinfo=UTC).timestamp() if year > 1600 else None
    except ValueError:
        return None


def parse(header: str) -> Cookie:
    """Section 5.6. Of a repeated attribute, the last counts."""
    pair, *attributes = header.split(";")
    name, value = pair.split("=", 1) if "=" in pair else ("", pair)
    cookie, expires = Cookie(name.strip(" \t"), value.strip(" \t")), None
    for attribute in attributes:
        key, _, text = (part.strip(" \t") for part in attribute.partition("="))
        match key.lower():
            case _ if len(text) > 1024:
                pass
            case "httponly":
                cookie = replace(cookie, http_only=True)
            case "secure":
                cookie = replace(cookie, secure=True)
            case "samesite":
                cookie = replace(cookie, same_site=_SAME_SITE.get(text.lower()))
            case "path":
                cookie = replace(cookie, path=text if text.startswith("/") else None)
            case "domain":
                cookie = replace(cookie, domain=text.removeprefix(".").lower() or None)
            case "max-age" if re.fullmatch(r"-?[0-9]+", text):
                cookie = replace(cookie, max_age=int(text))
            case "expires" if (moment := _date(text)) is not None:
                expires = moment
    if cookie.max_age is None and expires is not None:
        cookie = replace(cookie, max_age=round(expires - time.time()))
    return cookie


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    if address := _address(host):
        return address.is_loopback
    return host.removesuffix(".").rpartition(".")[2] == "localhost"


def _within(host: str, domain: str) -> bool:
    return host == domain or (host.endswith("." + domain) and not _address(host))


class _Site(Struct, frozen=True):
    """A request, as cookies see it."""

    origin: Origin
    host: str
    """The name that the server was asked for: the `Host` header's, if that is overridden."""
    url_host: str
    path: str
    secure: bool

    @classmethod
    def of(cls, call: Call) -> "_Site":
        host = url_host = call.origin.ascii_host.lower()
        if named := call.headers.get("host", ("", None))[1]:
            host = re.sub(r":[0-9]*$", "", named.strip()).strip("[]").lower()
        secure = call.origin.scheme == "https" or _is_loopback(call.address[0])
        return cls(call.origin, host, url_host, call.target.partition("?")[0], secure)


def _rejection(cookie: Cookie, site: _Site) -> str | None:
    """Section 5.7: why a browser would not keep it."""
    prefixed = (cookie.name or cookie.value).lower()
    if not prefixed:
        return "it is empty"
    if _CONTROL.search(cookie.name + cookie.value):
        return "it holds a control character"
    if len((cookie.name + cookie.value).encode(errors="replace")) > _SIZE_LIMIT:
        return f"it is larger than {_SIZE_LIMIT} bytes"
    if cookie.domain and cookie.domain not in (site.host, site.url_host):
        if not (_within(site.host, cookie.domain) or _within(site.url_host, cookie.domain)):
            return f"its Domain does not cover {site.host}"
        if "." not in cookie.domain.rstrip("."):
            return "its Domain is a top-level one"
    if cookie.secure and not site.secure:
        return "it is Secure, and came over plain HTTP"
    if prefixed.startswith(("__secure-", "__host-")) and not (cookie.name and cookie.secure):
        return "its prefix needs Secure"
    if prefixed.startswith("__host-") and (cookie.domain or cookie.path != "/"):
        return "its prefix needs Path=/ and no Domain"
    return None


class _Kept(Struct, frozen=True):
    cookie: Cookie
    origin: Origin
    """Where it came from."""
    domain: str
    path: str
    expires: float | None

    def is_for_host(self, site: _Site) -> bool:
        if site.host == site.url_host and site.origin == self.origin:  # it was set here, perhaps under another `Host`
            return True
        if self.cookie.domain:
            return _within(site.host, self.domain) or _within(site.url_host, self.domain)
        return self.domain in (site.host, site.url_host)

    def is_for_path(self, path: str) -> bool:
        return path == self.path or path.startswith(self.path.removesuffix("/") + "/")


class Choice(Struct):
    """The cookies that go with one request, and the names of those that do not, each with its reason."""

    sent: list[Cookie] = field(default_factory=list)
    withheld: list[tuple[str, str]] = field(default_factory=list)


def header_of(cookies: list[Cookie]) -> str:
    return "; ".join(f"{cookie.name}={cookie.value}" if cookie.name else cookie.value for cookie in cookies)


class Jar:
    """One row's or one user's cookies.

    A browser sends a cookie to every port of its host. With `trusted`, a cookie goes only to the origin that set it,
    and to those that `trusted` accepts.
    """

    def __init__(self, trusted: Callable[[Origin], bool] | None = None) -> None:
        self._trusted = trusted
        self._kept: dict[tuple[str, str, bool, str], _Kept] = {}

    @property
    def is_empty(self) -> bool:
        return not self._kept

    def copy(self) -> "Jar":
        jar = Jar(self._trusted)
        jar._kept = dict(self._kept)
        return jar

    def all(self) -> list[Cookie]:
        """Those that have not expired."""
        now = time.time()
        return [kept.cookie for kept in self._kept.values() if kept.expires is None or kept.expires > now]

    def cookies_for(self, call: Call) -> list[Cookie]:
        """Those that a browser would send, in its order, whatever `Cookie` header the call has."""
        return [] if self.is_empty else self.choose(call).sent

    def choose(self, call: Call) -> Choice:
        choice = Choice()
        site = _Site.of(call)
        for kept in sorted(self._kept.values(), key=lambda kept: -len(kept.path)):
            if reason := self._obstacle(kept, site):
                choice.withheld.append((kept.cookie.name, reason))
            else:
                choice.sent.append(kept.cookie)
        return choice

    def _obstacle(self, kept: _Kept, site: _Site) -> str | None:
        if kept.expires is not None and kept.expires <= time.time():
            return "it has expired"
        if not kept.is_for_host(site):
            return f"it is for {kept.domain}"
        if not kept.is_for_path(site.path):
            return f"it is for the path {kept.path}"
        if kept.cookie.secure and not site.secure:
            return "it is Secure, and this is plain HTTP"
        if self._trusted and site.origin != kept.origin and not self._trusted(site.origin):
            return "this origin is not a target's"
        return None

    def take(self, call: Call, cookie: Cookie) -> str | None:
        """Keep a cookie of the reply to `call`, or say why it is rejected."""
        site = _Site.of(call)
        if reason := _rejection(cookie, site):
            return reason
        domain, path = cookie.domain or site.host, cookie.path or site.path.rpartition("/")[0] or "/"
        if not site.secure and self._shadows_secure(cookie.name, domain, path):
            return "it came over plain HTTP, and would replace a Secure one"
        key = cookie.name, domain, bool(cookie.domain) and not _address(domain), path
        if cookie.max_age is not None and cookie.max_age <= 0:
            self._kept.pop(key, None)
        elif key not in self._kept and len(self._kept) >= _JAR_LIMIT:
            return f"there are {_JAR_LIMIT} cookies already"
        else:
            expires = None if cookie.max_age is None else time.time() + min(cookie.max_age, 400 * 86400)
            self._kept[key] = _Kept(cookie, site.origin, domain, path, expires)
        return None

    def _shadows_secure(self, name: str, domain: str, path: str) -> bool:
        return any(
            kept.is_for_path(path) and (_within(domain, kept.domain) or _within(kept.domain, domain))
            for kept in self._kept.values()
            if kept.cookie.secure and kept.cookie.name == name
        )
