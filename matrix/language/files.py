"""Reading files as people save them: any BOM, any line ending, any common CSV separator."""

import codecs
import io
import re
from pathlib import Path
from typing import Final

from matrix.language.errors import LoadError, UsageError
from matrix.language.values import MIB

SIZE_LIMIT: Final = 64 * MIB
_MARKS: Final = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SEPARATORS: Final = ",;\t|"

Record = tuple[int, list[str]]
"""The line that a CSV record starts on, and its cells."""


def read_bytes(path: Path, name: str | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"{name or path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(data) > SIZE_LIMIT:
        raise UsageError(f"{name or path}: is larger than the limit of 64 MiB")
    return data


def encoding_of(data: bytes) -> str:
    return next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8-sig")


def decode(data: bytes, name: str) -> str:
    """Text with `\\n` line ends."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LoadError.at(name, line, "this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LoadError.at(name, line, "holds a NUL byte (UTF-16 without a BOM?); save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def read_text(path: Path, name: str | None = None) -> str:
    return decode(read_bytes(path, name), name or str(path))


def csv_records(text: str, name: str) -> list[Record]:
    """The records that are not blank, split by the separator that fits the file best."""
    import csv

    csv.field_size_limit(SIZE_LIMIT)
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # Excel's own marker
        separators, text = declared[1], "\n" + text[declared.end() :]

    def split(separator: str) -> tuple[list[Record], LoadError | None]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        records, line = [], 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    records.append((line, [cell.strip() for cell in cells]))
                line = reader.line_num + 1
        except csv.Error as error:
            return records, LoadError.at(name, line, f"is not valid CSV: {error}; check the quotes")
        return records, None

    def fit(reading: tuple[list[Record], LoadError | None]) -> tuple[bool, int, int]:
        widths = [len(cells) for _, cells in reading[0]] or [0]
        if widths[0] > 1:
            return True, widths.count(widths[0]), widths[0]
        return False, sum(width > 1 for width in widths), 0

    records, error = max(map(split, separators), key=fit)
    if error:
        raise error
    return records


def read_env_file(path: Path) -> dict[str, str]:
    """The variables of a dotenv file. Values are taken as written: `$NAME` is not expanded."""
    from dotenv.parser import parse_stream

    variables = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        if binding.error or (binding.key and binding.value is None):
            source = binding.original.string  # never shown: it may hold a secret
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise LoadError.at(str(path), line, "is not a NAME=VALUE line; check the `=` and the quotes")
        if binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables
