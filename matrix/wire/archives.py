"""What a gzip or zip file holds, such as an export or a spreadsheet."""

import gzip
import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import Final

from matrix.language.values import BODY_LIMIT
from matrix.secrets.credentials import base64_readings

_GZIP: Final = b"\x1f\x8b\x08"
_ZIP: Final = b"PK\x03\x04"
_GZIP_IN_BASE64: Final = re.compile(
    rb"H4sI(?:[\w+/-]|%2[BbFf]|\\++/|(?:\r?\n|(?:\\++r)?\\++n)(?!H4sI)){16,}+"  # a new line may start another
)
_IN_OTHER_BASE64: Final = re.compile(rb"(?<=[\w+/-]{20})|H4sI[^A-H]")
"""Any large image holds `H4sI` somewhere: in the middle of a line, or with flags that gzip does not have."""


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


def unpacked_from_base64(data: bytes) -> tuple[bytes, bool]:
    """As `unpacked`, for all the gzip files together that stand in some text as base64."""
    content, whole = bytearray(), True
    for found in _GZIP_IN_BASE64.finditer(data):
        unpacker = zlib.decompressobj(wbits=31)
        with suppress(zlib.error):
            content += unpacker.decompress(next(base64_readings(found[0])), BODY_LIMIT + 1 - len(content))
        if len(content) > BODY_LIMIT:
            return bytes(content), False
        by_chance = _IN_OTHER_BASE64.match(data, found.start())
        if unpacker.unused_data.startswith(_GZIP) or not (unpacker.eof or by_chance):
            whole = False
    return bytes(content), whole
