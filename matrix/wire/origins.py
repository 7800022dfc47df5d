"""Where a request goes: the scheme, host and port of a URL."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from matrix.language.errors import Inconclusive

_DEFAULT_PORTS: Final = {"http": 80, "https": 443}
_ADDRESS = re.compile(r"(https?://[^/?#\\]*)([^#]*)(?:#.*)?", re.IGNORECASE | re.DOTALL)
_OCTET: Final = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PLAIN = re.compile(
    rf"(https?)://((?!xn--)[a-z][a-z0-9.-]{{,252}}|(?:{_OCTET}\.){{3}}{_OCTET})(?::([1-9][0-9]{{,4}}))?"
)

Login = tuple[str, str]


class Origin(NamedTuple):
    scheme: str
    host: str
    """As people write it."""
    ascii_host: str
    """As it is sent."""
    port: int
    netloc: str
    """As in the `Host` header."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.netloc}"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _origin(scheme: str, host: str, ascii_host: str, port: int | None) -> Origin:
    usual = _DEFAULT_PORTS[scheme]
    netloc = authority(ascii_host, port or usual).removesuffix(f":{usual}")
    return Origin(scheme, host, ascii_host, port or usual, netloc)


def _read_by_httpx(text: str) -> tuple[Origin, Login | None]:
    import httpx

    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ValueError from error
    origin = _origin(url.scheme, url.host, url.raw_host.decode(), url.port)
    return origin, (url.username, url.password) if url.userinfo else None


@lru_cache(maxsize=1024)
def _read(text: str) -> tuple[Origin, Login | None]:
    """A plain name or IPv4 address needs no parser, which spares most runs the import."""
    if plain := _PLAIN.fullmatch(text):
        scheme, host, port = plain.groups()
        origin, login = _origin(scheme, host, host, int(port) if port else None), None
    else:
        origin, login = _read_by_httpx(text)
    if not origin.host or not 0 < origin.port < 65536:
        raise ValueError
    return origin, login


def _refusal(url: str, what: str) -> Inconclusive:
    """It quotes the whole URL or none of its login, since a part of a password would not be redacted."""
    if "@" not in url:
        return Inconclusive(f"{url} is not {what}")
    hint = "; in a password, write `/`, `?`, `#` and `\\` as %2F, %3F, %23 and %5C, or use `basic`"
    return Inconclusive(f"a URL with an `@` is not {what}{hint}")


def split_url(url: str) -> tuple[Origin, str, Login | None]:
    """The origin, the rest as written, and the user and password if it has them."""
    if not (found := _ADDRESS.fullmatch(url)):
        raise _refusal(url, "an http:// or https:// URL")
    try:
        origin, login = _read(found[1])
    except (ValueError, KeyError):
        raise _refusal(url, "a valid address") from None
    return origin, found[2], login


def needs_httpx(url: str) -> bool:
    """Whether reading a URL, which may still hold templates, may take that import."""
    found = _ADDRESS.fullmatch(url)
    return not (found and _PLAIN.fullmatch(found[1]))
