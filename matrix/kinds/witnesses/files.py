"""The `files` witness."""

import asyncio
import glob
import os
import stat
from pathlib import Path
from typing import Final

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Look, Reading, Witness
from matrix.kinds.witnesses.still import held_still
from matrix.language import files
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field, ListOf
from matrix.language.values import BODY_LIMIT, parse_json
from matrix.proof.artifacts import file_digest


def _is_in_an_empty_folder(pattern: str, root: Path) -> bool:
    folder = root / os.path.dirname(pattern)
    return glob.has_magic(pattern) and folder.is_dir() and not any(folder.iterdir())


def _paths(patterns: list[str], root: Path, may_be_empty: bool) -> list[str]:
    found: set[str] = set()
    for pattern in patterns:
        literal = os.path.lexists(root / pattern)
        matched = [pattern] if literal else glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
        for folder in [name for name in matched if (root / name).is_dir()]:
            matched += glob.glob(glob.escape(folder) + "/**", root_dir=root, recursive=True, include_hidden=True)
        names = {os.path.normpath(name) for name in matched if os.path.lexists(root / name)}
        if not (names or may_be_empty or _is_in_an_empty_folder(pattern, root)):
            raise Inconclusive(f"{pattern} matches no file")
        found |= names
    return sorted(found)


def _state(path: Path) -> str:
    """Its kind, mode and owner as `ls -n` shows them, where it leads if it is a link, and its digest."""
    about = path.lstat()
    parts = [stat.filemode(about.st_mode), f"{about.st_uid}:{about.st_gid}"]
    if path.is_symlink():
        parts += ["->", os.readlink(path), stat.filemode(path.stat().st_mode) if path.exists() else "(not there)"]
    return " ".join([*parts, "sha256:" + file_digest(path)] if path.is_file() else parts)


def _read_files(patterns: list[str], root: Path, may_be_empty: bool, as_texts: bool) -> dict[str, str]:
    try:
        names = _paths(patterns, root, may_be_empty)
        if not as_texts:
            return {name: _state(root / name) for name in names}
        names = [name for name in names if (root / name).is_file()]
        if sum((root / name).stat().st_size for name in names) > BODY_LIMIT:
            raise Inconclusive("its files hold more than the limit of 32 MiB")
        contents = ((name, (root / name).read_bytes()) for name in names)
        return {name: data.decode(files.encoding_of(data), "replace") for name, data in contents}
    except OSError as error:
        raise Inconclusive(f"{error.filename} cannot be read: {error.strerror}") from None


async def _read(look: Look, context: Context, seen: Observation) -> Reading:
    patterns = look.spec["files"]
    contents = await asyncio.to_thread(_read_files, patterns, context.resources.plan.root, look.second, look.in_full)
    text = "\n".join(contents.values())
    seen.aside("the files", text)
    one_file = look.in_full and len(patterns) == 1 and list(contents) == [os.path.normpath(patterns[0])]
    return Reading(parse_json(text) if one_file else contents, text)


WITNESS: Final = Witness(
    value=Field(ListOf(s.FILLED, single=True), "These files and folders: their content, modes, owners and links"),
    read=_read,
    stand_in=held_still,
)
