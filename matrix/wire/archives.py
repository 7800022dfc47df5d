"""What a gzip or zip file holds, such as an export or a spreadsheet."""

import base64
import gzip
import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import Final

from matrix.language.values import BODY_LIMIT

_GZIP: Final = b"\x1f\x8b\x08"
_ZIP: Final = b"PK\x03\x04"
_GZIP_IN_BASE64: Final = re.compile(rb"H4sI[\w+/\\\r\n-]{16,}")
_NOT_BASE64: Final = re.compile(rb"\\[rn]|[\\\r\n]")


def is_archive(data: bytes) -> bool:
    return data.startswith((_GZIP, _ZIP))


def unpacked(data: bytes) -> tuple[bytes, bool]:
    """As much as can be read within the limit on a body, and whether that is all."""
    content = bytearray()
    try:
        if data.startswith(_GZIP):
            content += gzip.GzipFile(fileobj=io.BytesIO(data)).read(BODY_LIMIT + 1)
        else:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                for member in archive.infolist():
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        return bytes(content), False  # the other methods are unpacked without a bound
                    content += archive.open(member).read(BODY_LIMIT + 1 - len(content))
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
        return bytes(content), False
    return bytes(content), len(content) <= BODY_LIMIT


def unpacked_from_base64(data: bytes | bytearray) -> bytes:
    """What the gzip files hold that stand in some text as base64, within the limit on a body."""
    content = bytearray()
    for found in _GZIP_IN_BASE64.finditer(data):
        text = _NOT_BASE64.sub(b"", found[0])
        with suppress(zlib.error):
            packed = base64.urlsafe_b64decode(text[: len(text) // 4 * 4])  # what this drops is part of the checksum
            content += zlib.decompressobj(wbits=31).decompress(packed, BODY_LIMIT - len(content))
        if len(content) >= BODY_LIMIT:
            break
    return bytes(content)
