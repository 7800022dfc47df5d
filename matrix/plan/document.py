"""A root matrix file and all that it includes, joined into one document."""

import glob
import hashlib
import os
from pathlib import Path
from typing import Any, Final

from matrix.language import files
from matrix.language.errors import LoadError, Place, Problem, UsageError, nearest
from matrix.language.reader import Map, Seq, read_yaml
from matrix.language.shapes import Notes, Use
from matrix.language.values import is_number
from matrix.plan import model
from matrix.results import gaps

DEFAULT_NAME: Final = "matrix.yaml"
_BY_NAME: Final = (*model.DEFINITIONS, "profiles", "mutants")
_SINGLE: Final = ("name", "jobs", "catalog", "judge", "proof", "setup", "finally")


def find_matrix(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / DEFAULT_NAME).is_file():
            return folder / DEFAULT_NAME
    raise UsageError(f"there is no {DEFAULT_NAME} in this folder or above it; name one with -f, or run `matrix init`")


class Document:
    """What the files say before a profile is chosen. Problems gather in `problems`; one that hides the rest of a
    file (bad syntax) is raised, since every name defined there would otherwise be reported as unknown."""

    def __init__(self, path: Path) -> None:
        self.root = Path(os.path.abspath(path)).parent
        self.file = path.name
        self.problems: list[Problem] = []
        self.digests: dict[str, str] = {}
        """The SHA-256 of every file that was read, by its path from the root."""
        self.start = Place(self.file, 1)
        self.sections = {kind: Map(self.start) for kind in _BY_NAME}
        self.settings = Map(self.start)
        self.uses: list[Use] = []
        self.tests: list[tuple[Any, Place]] = []
        self._size = 0
        self._fatal = False
        self._included: set[Path] = set()
        self._load(self.file, files.read_bytes(path), ())
        if self._fatal:
            raise LoadError(self.problems)
        name = gaps.name_for(self.file)
        self.accepted = gaps.parse(self.read(name), name) if (self.root / name).exists() else {}

    def read(self, name: str, data: bytes | None = None) -> str:
        """The text of a file that the matrix is made of."""
        return files.decode(self.read_bytes(name, data), name)

    def read_bytes(self, name: str, data: bytes | None = None) -> bytes:
        if data is None:
            data = files.read_bytes(self.root / name, name)
        if name not in self.digests:
            self._size += len(data)
            if self._size > files.SIZE_LIMIT:
                raise LoadError.at(name, 1, "the matrix files together are larger than the limit of 64 MiB")
        self.digests[name] = hashlib.sha256(data).hexdigest()
        return data

    def _problem(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place, message))

    def _load(self, name: str, data: bytes | None, above: tuple[Path, ...]) -> None:
        real = (self.root / name).resolve()
        self._included.add(real)
        try:
            tree = read_yaml(self.read(name, data), name, self.problems)
            tree = Map(Place(name, 1)) if tree is None else tree
            if not isinstance(tree, Map):
                raise LoadError.at(name, 1, "a matrix file is a mapping, with keys such as `version` and `tests`")
            self._check_version(tree, required=not above)
        except LoadError as error:
            self.problems += error.problems
            self._fatal = True
            return
        for key in [key for key in (*_BY_NAME, "tests", "include", "defaults") if tree.get(key, 0) is None]:
            del tree[key]  # a section whose entries are all commented out
        notes = Notes(self.problems)
        content = model.FILE.compile(tree, name, tree.place, notes)
        self.uses += notes.uses
        for key in content:  # in the order written, so that included rows stand where `include` does
            if content[key] is None:
                continue
            if key == "include":
                for pattern in filter(None, content[key]):
                    self._include(pattern, tree.places[key], (*above, real))
            elif key == "tests":
                self._add_tests(tree)
            elif key in _BY_NAME:
                for entry, value in content[key].items():
                    if entry is not None:
                        self._define(self.sections[key], entry, value, tree[key].places[entry], f"{key}.{entry}")
            elif key in _SINGLE:
                self._define(self.settings, key, content[key], tree.places[key], key)

    def _check_version(self, tree: Map, required: bool) -> None:
        version, at = tree.get("version"), tree.places.get("version", tree.place)
        if is_number(version) and tree["version"] > model.VERSION:
            raise LoadError.at(*at, f"version {version} is newer than this matrix reads ({model.VERSION}); upgrade it")
        if (required or "version" in tree) and not (is_number(version) and version == model.VERSION):
            self._problem(
                at, f"a matrix file needs `version: {model.VERSION}`{', unquoted' if isinstance(version, str) else ''}"
            )

    def _define(self, section: Map, name: str, value: Any, at: Place, label: str) -> None:
        if name in section:
            self._problem(at, f"`{label}` is defined twice; it is also at {section.places[name]}")
        else:
            section.put(name, value, at)

    def _include(self, pattern: str, at: Place, above: tuple[Path, ...]) -> None:
        found = [pattern] if (self.root / pattern).is_file() else glob.glob(pattern, root_dir=self.root, recursive=True)
        names = sorted(os.path.normpath(name) for name in found if (self.root / name).is_file())
        if not names:
            self._problem(at, f"`include` pattern {pattern} matches no file")
        for name in names:
            real = (self.root / name).resolve()
            if real in above and not glob.has_magic(pattern):
                self._problem(at, f"including {name} here makes a cycle")
            elif len(above) > 50:
                self._problem(at, "includes are nested more than 50 deep")
            elif real not in self._included:
                self._load(name, None, above)

    def _add_tests(self, tree: Map) -> None:
        tests, defaults = tree["tests"], tree.get("defaults", Map(tree.place))
        if not isinstance(tests, Seq):
            return self._problem(tree.places["tests"], "`tests` must be a list of rows, each starting with `- id:`")
        if not isinstance(defaults, Map):
            return self._problem(tree.places["defaults"], "`defaults` must be a mapping of row keys")
        allowed = [key for key in model.ROW.fields if key != "id"]
        for key in [key for key in defaults if key not in allowed]:
            if not key.startswith("x-"):
                self._problem(defaults.places[key], f"unknown key `{key}` in defaults{nearest(key, allowed)}")
            del defaults[key]
        for row, at in zip(tests, tests.places, strict=True):
            self.tests.append((defaults.under(row) if defaults and isinstance(row, Map) else row, at))
