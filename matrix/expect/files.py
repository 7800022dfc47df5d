"""`equals_file`: a body or an output against a file's bytes, and a JSON value against its JSON."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from matrix.expect.observation import Shown, Wording
from matrix.language.errors import Inconclusive
from matrix.language.expectations import ExpectedFile
from matrix.language.files import encoding_of
from matrix.language.values import MISSING, parse_json, plural

Same = Callable[[Any, Any], bool]
_SHOWN: Final = 3


class Exact(NamedTuple):
    """A channel's bytes."""

    data: bytes
    final_newline_optional: bool = False


def _differences(path: tuple[str | int, ...], got: Any, wanted: Any, same: Same) -> Iterator[Wording]:
    if isinstance(got, dict) and isinstance(wanted, dict):
        pairs = [(key, got.get(key, MISSING), wanted.get(key, MISSING)) for key in {**wanted, **got}]
    elif isinstance(got, list) and isinstance(wanted, list):
        pairs = list(_aligned(got, wanted, same))
    else:
        where = "$" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
        if got is MISSING:
            yield f"{where} is gone, where the file has ", Shown(wanted)
        elif wanted is MISSING:
            yield f"{where} is new: ", Shown(got)
        else:
            yield f"{where} is ", Shown(got), ", where the file has ", Shown(wanted)
        return
    for key, ours, theirs in pairs:
        if not same(ours, theirs):
            yield from _differences((*path, key), ours, theirs, same)


def _aligned(got: list[Any], wanted: list[Any], same: Same) -> Iterator[tuple[int, Any, Any]]:
    """Leaves out a common end, so that one added item is not told as a change to all that follow it."""
    got, wanted = list(got), list(wanted)
    while got and wanted and same(got[-1], wanted[-1]):
        del got[-1], wanted[-1]
    for index in range(max(len(got), len(wanted))):
        yield index, got[index] if index < len(got) else MISSING, wanted[index] if index < len(wanted) else MISSING


def _of_bytes(got: bytes, wanted: bytes) -> Wording:
    pairs = enumerate(zip(got, wanted, strict=False))
    at = next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(got), len(wanted)))
    line, sizes = got.count(b"\n", 0, at) + 1, f"it has {plural(len(got), 'byte')}, and the file {len(wanted)}"
    return (f"from byte {at + 1} on, in line {line} ({sizes})",)


def as_change(value: Exact, file: ExpectedFile) -> tuple[bytes, bytes] | None:
    """The two to show line by line, if they are text."""
    try:
        file.data.decode(), value.data.decode()
    except UnicodeDecodeError:
        return None
    return file.data, value.data


def file_mismatch(label: str, value: Any, file: ExpectedFile, same: Same) -> Wording | None:
    opening = f"{label} differs from {file.name}: "
    if isinstance(value, Exact):
        if value.data == file.data or (value.final_newline_optional and value.data == file.data + b"\n"):
            return None
        return opening, *_of_bytes(value.data, file.data)
    document = parse_json(file.data.decode(encoding_of(file.data), "replace"))
    if isinstance(value, str) and not isinstance(document, str):
        message = file_mismatch(label, Exact(value.encode(errors="surrogatepass")), file, same)
        return message and (*message, "; it is ", Shown(value))
    if document is MISSING:
        raise Inconclusive(f"{file.name} is not JSON, so {label} cannot be compared with it")
    if same(value, document) or (isinstance(value, str) and value.encode(errors="surrogatepass") == file.data):
        return None
    found = list(islice(_differences((), value, document, same), _SHOWN + 1))
    parts = [part for difference in found[:_SHOWN] for part in ("; ", *difference)][1:]
    return opening, *parts, "; and more" if len(found) > _SHOWN else ""
