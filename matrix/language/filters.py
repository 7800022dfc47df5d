"""What a template may end in, as `${{ vars.login | base64 }}` does."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any, Final
from urllib.parse import quote

from matrix.language.values import MISSING, as_text, parse_json, to_json


class UrlEncoded(str):
    """It is not escaped again for a path or a form body."""


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else as_text(value).encode(errors="replace")


def plain(value: Any) -> Any:
    """Bytes may go from one filter to the next, but a template gives text."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None


def _from_base64(value: Any) -> bytes:
    text = re.sub(rb"\s", b"", _bytes(value)).rstrip(b"=")
    try:
        return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


def _from_json(value: Any) -> Any:
    if (document := parse_json(as_text(plain(value)))) is MISSING:
        raise ValueError("it is not JSON")
    return document


FILTERS: Final[dict[str, Callable[[Any], Any]]] = {
    "base64": lambda value: base64.b64encode(_bytes(value)).decode(),
    "base64url": lambda value: base64.urlsafe_b64encode(_bytes(value)).decode().rstrip("="),
    "from_base64": _from_base64,
    "sha256": lambda value: hashlib.sha256(_bytes(value)).hexdigest(),
    "urlencode": lambda value: UrlEncoded(quote(_bytes(value), safe="")),
    "json": lambda value: to_json(plain(value)),
    "from_json": _from_json,
}
"""Each raises a ValueError that does not quote the value, which may be a secret."""
