"""Adding rows to a matrix file, with all that its authors wrote left as it is."""

import shutil
import tempfile
from pathlib import Path

import yaml

from matrix.importers import writer
from matrix.importers.draft import Draft
from matrix.language import files
from matrix.language.errors import LoadError, UsageError
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS


def _extended(text: str, name: str, draft: Draft) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)  # it has been loaded as a matrix
    tests = next((value for key, value in root.value if key.value == "tests"), None)
    if root.flow_style or (tests and (not isinstance(tests, yaml.SequenceNode) or tests.flow_style)):
        line = (tests or root).start_mark.line + 1
        raise LoadError.at(name, line, "rows can be added only to a `tests` list that has a `-` before each row")
    text = text if text.endswith("\n") else text + "\n"
    if not tests:
        return f"{text}\ntests:\n{writer.rows_of(draft)}"
    lines, end = text.splitlines(keepends=True), tests.end_mark.line
    end += 1 if lines[end:] and lines[end][: tests.end_mark.column].strip() else 0
    while not lines[end - 1].strip() or lines[end - 1].startswith("#"):  # these belong to what follows
        end -= 1
    first = next(line for line in lines[tests.start_mark.line :] if line.lstrip().startswith("-"))
    return "".join([*lines[:end], "\n", writer.rows_of(draft, first[: first.index("-")]), *lines[end:]])


def add_rows(path: Path, draft: Draft) -> None:
    if not draft.rows:
        return
    path, data = path.resolve(), files.read_bytes(path)
    text = _extended(files.decode(data, path.name), path.name, draft)
    encoding = files.encoding_of(data).removesuffix("-sig")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        before = Path(shutil.copy2(path, folder))
        try:
            path.write_text(text, encoding, "replace", "\r\n" if b"\r\n" in data else "\n")
            Matrix(path, ATTACKS).plan()
        except (UsageError, OSError) as problem:
            before.replace(path)
            raise UsageError(f"{path.name} is unchanged, since it could not take the new rows:\n{problem}") from None
