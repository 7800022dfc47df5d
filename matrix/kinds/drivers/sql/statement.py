"""What is asked of a database."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec import Struct


class Statement(Struct, frozen=True):
    url: str
    query: str
    params: Mapping[str, Any]
    writes: bool
    root: Path
    """What a SQLite path is relative to."""
    allow: Callable[[str, int], None]
    """Refuses a host that the profile does not list."""
    marks_bytes: bool
    """Bytes become `{"bytes": HEX}`, which no text equals."""


def passwords_in(url: str) -> list[str]:
    """Before the `@` or among the options, both as written and as meant."""
    if url.startswith("sqlite"):
        return []
    login = re.match(r"[^:/]*://[^:/]*:([^@]*(?:@[^@/?]*)*)@", url)
    written = [login[1], unquote(login[1])] if login else []
    options = [value for name, value in parse_qsl(url.partition("?")[2]) if name.endswith(("password", "passwd"))]
    return [password for password in dict.fromkeys(written + options) if password]
