"""Where a request goes: the scheme, host and port of a URL."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

import httpx

from matrix.language.errors import Inconclusive

_DEFAULT_PORTS: Final = {"http": 80, "https": 443}
_ADDRESS = re.compile(r"(https?://[^/?#\\]*)([^#]*)(?:#.*)?", re.IGNORECASE | re.DOTALL)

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


@lru_cache(maxsize=1024)
def _read(text: str) -> tuple[Origin, Login | None]:
    url = httpx.URL(text)
    usual, ascii_host = _DEFAULT_PORTS[url.scheme], url.raw_host.decode()
    port = url.port or usual
    if not url.host or not 0 < port < 65536:
        raise ValueError
    origin = Origin(url.scheme, url.host, ascii_host, port, authority(ascii_host, port).removesuffix(f":{usual}"))
    return origin, (url.username, url.password) if url.userinfo else None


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
    except (httpx.InvalidURL, ValueError, KeyError):
        raise _refusal(url, "a valid address") from None
    return origin, found[2], login
