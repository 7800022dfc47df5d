"""What a gzip or zip file holds, such as an export or a spreadsheet."""

import gzip
import io
import zipfile
import zlib
from typing import Final

from matrix.language.values import BODY_LIMIT

_GZIP: Final = b"\x1f\x8b\x08"
_ZIP: Final = b"PK\x03\x04"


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
