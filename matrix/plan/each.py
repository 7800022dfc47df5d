"""The items of `each` and `samples`: written in the row, or in a data file, which never holds templates."""

import itertools
import math
from typing import Any, Final

from matrix.language import files
from matrix.language.errors import LoadError, Place, Problem, UsageError
from matrix.language.reader import read_yaml
from matrix.language.values import MISSING, parse_json
from matrix.plan.document import Document

ROW_LIMIT: Final = 200_000


class TooMany(LoadError):
    def __init__(self, at: Place) -> None:
        super().__init__([Problem(at, f"this makes more than the limit of {ROW_LIMIT:,} rows")])


def items_of(value: Any, at: Place, key: str) -> list[dict[str, Any]]:
    def refuse(message: str) -> LoadError:
        return LoadError([Problem(at, f"`{key}` {message}")])

    if isinstance(value, dict) and value:
        if not all(isinstance(choices, list) for choices in value.values()):
            raise refuse("as a mapping gives a list for each var, such as {role: [admin, guest]}")
        if math.prod(map(len, value.values())) > ROW_LIMIT:
            raise TooMany(at)
        value = [dict(zip(value, choice, strict=True)) for choice in itertools.product(*value.values())]
    if not value:
        raise refuse("has no items, so the row would never run")
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise refuse("must be a list of mappings of vars, a mapping of lists, or the path of a data file")
    return value


def read_items(document: Document, name: str, at: Place, key: str) -> list[dict[str, Any]]:
    suffix = name.rpartition(".")[2].lower()
    if suffix not in _READERS:
        raise LoadError([Problem(at, f"`{key}` reads .csv, .tsv, .json, .jsonl and .yaml files, not {name}")])
    try:
        text = document.read(name)
    except LoadError:
        raise
    except UsageError as error:
        raise LoadError([Problem(at, f"`{key}`: {error}")]) from None
    return items_of(_READERS[suffix](text, name), at, key)


def _csv(text: str, name: str) -> list[dict[str, str]]:
    records = files.csv_records(text, name)
    if not records:
        return []
    (first, header), *body = records
    named = [column for column in header if column]
    if repeated := [column for column in named if named.count(column) > 1]:
        raise LoadError.at(name, first, f"the column `{repeated[0]}` is named twice")
    items = []
    for line, cells in body:
        stray = any(cell and not column for column, cell in itertools.zip_longest(header, cells))
        if stray or any(header[len(cells) :]):
            message = f"has {len(cells)} cells, but line {first} names {len(named)} columns"
            raise LoadError.at(
                name, line, f"{message}; the first line must be the header, and each column needs a name"
            )
        if cells == header:
            raise LoadError.at(name, line, f"repeats the header of line {first}")
        items.append({column: cell for column, cell in zip(header, cells, strict=False) if column})
    return items


def _json_lines(text: str, name: str) -> list[Any]:
    items = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if (item := parse_json(line)) is MISSING or not isinstance(item, dict):
                raise LoadError.at(name, number, "is not a JSON object")
            items.append(item)
    return items


_READERS: Final[dict[str, Any]] = {
    **dict.fromkeys(("csv", "tsv"), _csv),
    **dict.fromkeys(("jsonl", "ndjson"), _json_lines),
    **dict.fromkeys(("json", "yaml", "yml"), read_yaml),
}
