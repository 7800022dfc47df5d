"""The text of a body, in the charset that it or its header declares, else in UTF-8."""

import codecs
import re
from functools import lru_cache
from typing import Final

from msgspec import Struct

_MARKS: Final = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_CHARSETS: Final = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "charmap")
_PARAMETER = re.compile(r""";\s*charset\s*=\s*["']?([^\s"';,]+)""", re.IGNORECASE)
_XML = re.compile(r"""\s*<\?xml\s[^>]{0,200}?encoding\s*=\s*["']([^"'>]{1,60})["']""")
_COMMENT_OR_META = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<meta[\s/]([^<>]*)")
_IN_META = re.compile(r"""(?i)(?:^|[\s;])charset\s*=\s*["']?([^\s"';/]+)""")
_HEAD_SIZE: Final = 65536


class Decoded(Struct, frozen=True):
    text: str
    codec: str = "utf-8"
    undecoded: str | None = None
    """Why the text is only a partial reading."""
    ascii_whole: bool = False
    """All the ASCII in it was read all the same."""


def _declared(body: bytes | bytearray, content_type: str) -> str | None:
    if parameter := _PARAMETER.search(content_type):
        return parameter[1]
    head = body[:_HEAD_SIZE].decode("latin-1")
    if declaration := _XML.match(head):
        return declaration[1]
    if content_type and "html" not in content_type.lower():
        return None
    return next((found[1] for meta in _COMMENT_OR_META.findall(head) if (found := _IN_META.search(meta))), None)


@lru_cache(64)
def _codec(label: str) -> str | None:
    try:
        name = codecs.lookup(label).name
        b"    ".decode(name, "replace")  # refuses the likes of `base64`
    except (LookupError, ValueError):
        return None
    if name == "iso8859-1":  # on the web this label means Windows' larger set
        return "cp1252"
    return None if name in _NOT_CHARSETS else name


def decode(body: bytes | bytearray, content_type: str) -> Decoded:
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), None)
    label = marked or _declared(body, content_type)
    codec, reason = _codec(label or "utf-8"), None
    if codec is None:
        codec, reason = "utf-8", f"the body declares the unknown charset `{label}`"
    elif codec in ("utf-16", "utf-32") and not marked:
        codec, reason = "utf-8", f"the body declares `{label}`, and has no byte order mark"
    elif not label and 0 in body[:2] and re.search("(?i)text|json|xml", content_type):
        reason = "the body starts as UTF-16 does, and declares no charset"
    try:
        return Decoded(body.decode(codec), codec, reason if body else None)
    except UnicodeError:
        invalid = f"is not valid `{label}`, which it declares" if label else "is not UTF-8, and declares no charset"
        return Decoded(body.decode(codec, "replace"), codec, reason or f"the body {invalid}", not (label or reason))
