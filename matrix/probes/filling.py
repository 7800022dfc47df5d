"""Filling in the parameters of a description's operations, from what some rows captured and sent."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any, Final
from urllib.parse import quote, unquote

from matrix.engine.apis import DescribedApi
from matrix.engine.outcome import Worked
from matrix.language.names import bare, is_of_an_id, thing_of
from matrix.language.openapi import Operation
from matrix.language.values import as_text

WAYS: Final = 25
"""One operation is filled in at most so many ways."""
_PARAMETER = re.compile(r"\{([^}]*)\}")


def _stems(path: str) -> list[str]:
    """For each parameter, the path up to it."""
    return [_PARAMETER.sub("{}", path[: found.end()]) for found in _PARAMETER.finditer(path)]


class Filling:
    def __init__(self, api: DescribedApi, captures: Iterable[Mapping[str, Any]], worked: Iterable[Worked]) -> None:
        self._api = api
        self._captured: dict[str, dict[str, None]] = {}
        for name, value in (pair for values in captures for pair in values.items()):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str | int) and not isinstance(item, bool) and as_text(item).strip(" ."):
                    self._captured.setdefault(bare(name), {})[as_text(item)] = None
        self._sent: dict[str, dict[str, None]] = {}
        """What stood at the end of each beginning of a path, in a request that worked."""
        for one in worked:
            operation, values = api.finder.match(one.request["method"], one.request["path"])
            for stem, value in zip(_stems((operation or "").partition(" ")[2]), values, strict=True):
                self._sent.setdefault(stem, {})[unquote(value)] = None

    def _values(self, name: str, stem: str = "") -> list[str]:
        """The likeliest first: of the same name or place, named after the same thing, or else any id for an id."""
        things = {thing_of(name), thing_of(stem.removesuffix("/{}").rpartition("/")[2])} - {""}
        related = [values for captured, values in self._captured.items() if thing_of(captured) in things]
        known = [self._sent.get(stem, {}), self._captured.get(bare(name), {}), *related]
        if not any(known) and is_of_an_id(name):
            known = [
                {value: None for value in values if is_of_an_id(captured) or re.fullmatch(r"[\w-]*[0-9][\w-]*", value)}
                for captured, values in self._captured.items()
            ]
        return list(dict.fromkeys(value for values in known for value in values))

    def choices(self, operation: Operation) -> dict[tuple[str, str], list[Any]]:
        """The values for each parameter that it needs, by where that goes and its name."""
        names, description = _PARAMETER.findall(operation.path), self._api.description
        needed = {("path", name): stem for name, stem in zip(names, _stems(operation.path), strict=True)}
        needed |= {key: "" for key, one in operation.parameters.items() if key[0] == "query" and one.get("required")}
        found = {}
        for key, stem in needed.items():
            fixed = description.fixed_value(operation.parameters.get(key, {}))
            found[key] = self._values(key[1], stem) or ([] if fixed is None else [fixed])
        return found

    def requests(self, operation: Operation) -> Iterator[dict[str, Any]]:
        choices = self.choices(operation)
        for values in islice(product(*choices.values()), WAYS):
            chosen = dict(zip(choices, values, strict=True))
            path = operation.path
            for (where, name), value in chosen.items():
                path = path.replace(f"{{{name}}}", quote(as_text(value), safe="")) if where == "path" else path
            query = {name: value for (where, name), value in chosen.items() if where == "query"}
            yield {"path": self._api.base + path, **({"query": query} if query else {})}
