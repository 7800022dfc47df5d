"""The catalog: immutable `NAME@N.yaml` revisions of agents, tools, datasets, policies and packs."""

import os
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from matrix.language import files
from matrix.language.errors import LoadError, Place, Problem, UsageError
from matrix.language.reader import Map, read_yaml
from matrix.plan.document import Document
from matrix.proof import git
from matrix.secrets import names

KINDS: Final = {
    "agents": "assistants",
    "tools": "tools",
    "datasets": "datasets",
    "policies": "policies",
    "packs": "packs",
}
REVISION: Final = re.compile(r"[\w.-]+@[1-9][0-9]*")
_CREDENTIAL: Final = rf"(?i)(.*[-_])?(authorization|cookie|token|(?!session)(?:{names.FIELD}))"


class Revision(NamedTuple):
    file: str
    digest: str
    body: Any


def read_catalog(document: Document) -> dict[tuple[str, str], Revision]:
    """Every revision, by its kind of definition and its name."""
    folder = document.settings.get("catalog")
    if folder is None:
        return {}
    if not (document.root / folder).is_dir():
        document.problems.append(Problem(document.settings.places["catalog"], f"there is no folder {folder}"))
    revisions = {}
    for subfolder, kind in KINDS.items():
        for path in sorted((document.root / folder / subfolder).glob("*.y*ml")):
            name = os.path.relpath(path, document.root)
            try:
                if path.suffix != ".yaml" or not REVISION.fullmatch(path.stem):
                    raise LoadError.at(name, 1, "a catalog file is named NAME@N.yaml, where N counts from 1")
                body = read_yaml(document.read(name), name)
                if kind in ("assistants", "tools"):
                    document.problems += _credentials(body)
            except LoadError as error:
                document.problems += error.problems
            else:  # a revision is part of a run's configuration only if the run uses it
                revisions[kind, path.stem] = Revision(name, document.digests.pop(name), body)
    return revisions


def _credentials(body: Any) -> Iterator[Problem]:
    for key, value in body.items() if isinstance(body, Map) else ():
        if isinstance(value, str) and re.fullmatch(_CREDENTIAL, key) and not re.search(r"\$\{\{\s*secrets\.", value):
            yield Problem(
                body.places[key], f"`{key}` looks like a credential; in a catalog, use ${{{{ secrets.NAME }}}}"
            )
        elif key not in ("parameters", "returns"):
            yield from _credentials(value)


def changes_since(document: Document, ref: str) -> list[Problem]:
    """The revisions that were published at a git ref and have changed or gone since."""
    if (folder := document.settings.get("catalog")) is None:
        raise UsageError("--against compares the catalog with a git ref, and this matrix has no `catalog`")
    commit = git.output(document.root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref + "^{commit}")
    if commit is None:
        raise UsageError(f"--against: git knows no commit `{ref}` here; in a shallow clone, fetch it first")
    revision = commit.decode().strip()
    listing = git.output(document.root, "ls-tree", "-r", "-z", "--name-only", revision, "--", folder)
    if listing is None:
        raise UsageError(f"--against: git cannot list {folder} at `{ref}`")
    problems = []
    for name in map(os.fsdecode, filter(None, listing.split(b"\0"))):
        path = document.root / name
        if path.suffix != ".yaml" or not REVISION.fullmatch(path.stem):
            continue
        published = git.output(document.root, "cat-file", "blob", f"{revision}:./{name}") or b""
        if not path.is_file():
            problems.append(Problem(Place(name, 1), f"{path.stem} was published at {ref} and is gone; restore it"))
        elif files.read_text(path, name) != files.decode(published, name):
            message = f"{path.stem} was published at {ref} and has changed; restore it and add a new revision"
            problems.append(Problem(Place(name, 1), message))
    return problems
