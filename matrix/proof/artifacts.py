"""The digests of what is being released."""

import hashlib
import os
import re
from pathlib import Path
from typing import Final

from matrix.language.errors import UsageError
from matrix.results.format import Resource

_PINNED: Final = r"(.+)@sha256:([0-9a-fA-F]{64})"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folder_digest(folder: Path, given: str) -> str:
    """in-toto's `dirHash`: the SHA-256 of what `sha256sum` prints for the folder's files, sorted by path."""
    paths = sorted(folder.rglob("*"), key=lambda path: os.fsencode(path.relative_to(folder)))
    if link := next((path for path in paths if path.is_symlink() or "\n" in path.name), None):
        raise UsageError(f"the artifact {given} holds a link ({link.name}), which its digest cannot cover; archive it")
    lines = [b"%s  %s\n" % (file_digest(p).encode(), os.fsencode(p.relative_to(folder))) for p in paths if p.is_file()]
    if not lines:
        raise UsageError(f"the artifact {given} is a folder with no files")
    return hashlib.sha256(b"".join(lines)).hexdigest()


def describe(given: str, base: Path, name: str | None = None) -> Resource:
    """A file, a folder, or NAME@sha256:HEX for something that is not here, such as an image."""
    if pinned := re.fullmatch(_PINNED, given):
        return {"name": pinned[1], "digest": {"sha256": pinned[2].lower()}}
    if "@sha256:" in given:
        raise UsageError(f"the artifact {given} needs a name, then 64 hex digits after `@sha256:`")
    path = base / given
    try:
        if not given or not (path.is_dir() or path.is_file()):
            raise UsageError(f"the artifact `{given}` is missing: there is no such file or folder")
        digest = {"dirHash": _folder_digest(path, given)} if path.is_dir() else {"sha256": file_digest(path)}
    except OSError as error:
        raise UsageError(f"the artifact {given} cannot be read: {error.strerror}") from None
    return {"name": name or given, "digest": digest}


def hex_of(artifact: Resource) -> str:
    return next(iter(artifact["digest"].values()))


class Artifacts:
    """The artifacts of one run, as they were before its first row."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Path, str | None], Resource] = {}

    def add(self, given: str, base: Path, name: str | None = None) -> Resource:
        if (given, base, name) not in self._known:
            self._known[given, base, name] = describe(given, base, name)
        return self._known[given, base, name]

    def all(self) -> list[Resource]:
        return list({str(artifact): artifact for artifact in self._known.values()}.values())

    def changed(self) -> list[str]:
        """A proof must not name one build after testing another."""
        problems = []
        for key, artifact in self._known.items():
            try:
                if describe(*key) != artifact:
                    problems.append(f"the artifact {key[0]} changed during the run")
            except UsageError as problem:
                problems.append(f"after the run, {problem}")
        return problems
