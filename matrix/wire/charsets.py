"""The text of a body: by its byte order mark, else its header, else what the document declares, else UTF-8."""

import codecs
import re
from functools import lru_cache
from typing import Final

from msgspec import Struct

_MARKS: Final = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (b"<\0?\0", "utf-16-le"),
    (b"\0<\0?", "utf-16-be"),
)
_ANY_MARK: Final = tuple(mark for mark, _ in _MARKS)
# The labels of the WHATWG Encoding Standard that Python does not know, beyond those that `_codec` respells.
_LABELS: Final = {
    label: codec
    for codec, labels in {
        "utf-8": "unicode-1-1-utf-8 unicode11utf8 unicode20utf8 x-unicode20utf8",
        "utf-16-le": "csunicode iso-10646-ucs-2 ucs-2 unicode unicodefeff",
        "utf-16-be": "unicodefffe",
        "iso8859-6": "csiso88596e csiso88596i iso-8859-6-e iso-8859-6-i",
        "iso8859-7": "sun_eu_greek",
        "iso8859-8": "csiso88598e csiso88598i iso-8859-8-e iso-8859-8-i logical visual",
        "iso8859-15": "csisolatin9",
        "koi8-r": "koi koi8",
        "koi8-u": "koi8-ru",
        "mac-roman": "csmacintosh mac",
        "mac-cyrillic": "x-mac-ukrainian",
        "cp874": "dos-874 windows-874",
        "gb18030": "csgb2312 gb_2312 gb_2312-80",
        "big5hkscs": "cn-big5 x-x-big5",
        "euc-jp": "cseucpkdfmtjapanese",
        "cp932": "windows-31j",
        "cp949": "cseuckr csksc56011987 iso-ir-149 ks_c_5601-1989 ksc_5601 windows-949",
    }.items()
    for label in labels.split()
}
# What a browser reads these as: the vendor's larger set.
_SUPERSETS: Final = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NOT_CHARSETS: Final = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "charmap")
_WINDOWS_1252: Final = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}
_PARAMETER = re.compile(r""";\s*charset\s*=\s*["']?([^\s"';,]+)""", re.IGNORECASE)
_XML = re.compile(rb"""\s*<\?xml\s[^>]{0,200}?encoding\s*=\s*["']([^"'>]{1,60})["']""")
_COMMENT_OR_META: Final = rb"(?is)<!--.*?(?:-->|\Z)|<meta[\s/]([^<>]*)"
_ATTRIBUTE: Final = r"""([^\s=/]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?"""
_HEAD_SIZE: Final = 65536


class Charset(Struct, frozen=True):
    label: str | None
    """As declared, if it was."""
    codec: str | None
    """None if the label is unknown."""

    @property
    def is_guess(self) -> bool:
        """Only its zero bytes speak for it, and it would not show plain ASCII as that."""
        return self.label is None and self.codec != "utf-8"


class Decoded(Struct, frozen=True):
    text: str
    charset: Charset
    undecoded: str | None = None
    """Why the text is only a partial reading."""


@lru_cache(256)
def _codec(label: str) -> str | None:
    label = label.strip().lower()
    label = _LABELS.get(label) or re.sub(r"^iso8859(?=[0-9])", "iso8859-", label.removeprefix("x-"))
    try:
        name = codecs.lookup(label).name
        b"    ".decode(name, "replace")  # refuses the likes of `base64`
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def _in_meta(head: bytes) -> str | None:
    for found in re.finditer(_COMMENT_OR_META, head):
        pairs = re.findall(_ATTRIBUTE, (found[1] or b"").decode("latin-1").lower())
        attributes: dict[str, str] = {name: value.strip("\"'") for name, value in reversed(pairs)}
        if label := attributes.get("charset", "").rstrip("/"):
            return label
        parameter = _PARAMETER.search(";" + attributes.get("content", "").replace(" charset", ";charset"))
        if parameter and attributes.get("http-equiv") == "content-type":
            return parameter[1]
    return None


def _by_its_zeros(body: bytes | bytearray) -> str | None:
    """UTF-16 with no byte order mark, if it starts with ASCII text."""
    if re.match(rb"(?:[\t\n\r -~]\0){4}", body):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t\n\r -~]){4}", body) else None


def charset_of(body: bytes | bytearray, content_type: str) -> Charset:
    if body.startswith(_ANY_MARK):
        return next(Charset(name, name) for mark, name in _MARKS if body.startswith(mark))
    if parameter := _PARAMETER.search(content_type):
        codec = _codec(parameter[1])
        if codec == "utf-16":
            codec = _by_its_zeros(body) or codec
        return Charset(parameter[1], codec)
    if 0 in body[:2] and re.search("(?i)text|json|xml", content_type) and (codec := _by_its_zeros(body)):
        return Charset(None, codec)
    label = None
    if declaration := _XML.match(body):
        label = declaration[1].decode("latin-1")
    elif not content_type or "html" in content_type.lower():
        label = _in_meta(bytes(body[:_HEAD_SIZE]))
    if label is None:
        return Charset(None, "utf-8")
    codec = _codec(label)
    if codec and codec.startswith(("utf-16", "utf-32")):  # the declaration was just read as ASCII, so it is wrong
        codec = "utf-8"
    return Charset(label, codec)


def decode(body: bytes | bytearray, content_type: str) -> Decoded:
    charset = charset_of(body, content_type)
    if charset.codec is None:
        reason = f"the body declares the unknown charset `{charset.label}`" if body else None
        return Decoded(body.decode("utf-8", "replace"), charset, reason)
    if charset.codec == "cp1252":  # Python's codec lacks five bytes that a browser's has
        return Decoded(body.decode("latin-1").translate(_WINDOWS_1252), charset)
    if charset.is_guess and re.search(rb"[ -~]{3}", body):
        reason = "the body starts as UTF-16, may go on as something else, and declares no charset"
        return Decoded(body.decode(charset.codec, "replace"), charset, reason)
    try:
        return Decoded(body.decode(charset.codec), charset)
    except UnicodeError:
        if charset.label:
            reason = f"the body is not valid `{charset.label}`, which it declares"
        else:
            reason = f"the body is not {'UTF-16' if charset.is_guess else 'UTF-8'}, and declares no charset"
        return Decoded(body.decode("utf-8" if charset.codec == "ascii" else charset.codec, "replace"), charset, reason)
