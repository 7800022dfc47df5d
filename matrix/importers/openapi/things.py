"""Which operation makes the thing that a path names, and where its reply has the values for that path."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from matrix.importers.draft import identifier
from matrix.language.loose import listed, mapping
from matrix.language.openapi import Description, Operation

_PARAMETER = re.compile(r"\{([^{}]+)\}")
_ONESELF = re.compile(r"(/v\d+|/api)*/(user|me|users/me|account|profile)/?")
_AN_ID = re.compile(r"(^|_)(id|pk|uuid)$")
_OURS_TO_CHOOSE = re.compile(r"(?<!user)(?<!user_)name$|^(topic|tag|slug|key|file_?path)$")
_NAMES: Final = ("login", "username", "slug", "name", "key", "title", "id", "uuid")


class Slot(NamedTuple):
    """A parameter in a path."""

    name: str
    stem: str
    """The path up to it, without the names of parameters."""


def slots_of(path: str) -> list[Slot]:
    return [Slot(found[1], _PARAMETER.sub("{}", path[: found.end()])) for found in _PARAMETER.finditer(path)]


def is_for_admins(operation: Operation) -> bool:
    return "admin" in operation.path.lower().split("/")


def properties_of(description: Description, holder: Any) -> dict[str, dict[str, Any]]:
    schema = description.resolved(holder)
    parts = [schema, *map(description.resolved, listed(schema.get("allOf")))]
    return {name: description.resolved(one) for part in parts for name, one in mapping(part.get("properties")).items()}


class Source(NamedTuple):
    """Where the value of a parameter comes from."""

    operation: Operation
    """A create, or the read that tells users who they are."""
    json: str
    """Empty where the sender chooses the name, in the path of the operation that makes the thing."""


class Things:
    def __init__(self, description: Description, operations: list[Operation]) -> None:
        self._description, self._posts = description, dict[str, list[Operation]]()
        for operation in operations:
            if operation.method == "POST" or (operation.method == "GET" and _ONESELF.fullmatch(operation.path)):
                self._posts.setdefault(_PARAMETER.sub("{}", operation.path).rstrip("/"), []).append(operation)
                if kind := self._reply(operation).get("$ref"):
                    self._posts.setdefault(str(kind), []).append(operation)
        self._kinds = {
            slots[-1].stem: str(self._reply(one).get("$ref"))
            for one in operations
            if one.method == "GET" and one.path.rstrip("/").endswith("}") and (slots := slots_of(one.path))
        }
        """The schema of the thing at each stem."""
        self._namers = {
            slots[-1].stem: one
            for one in sorted(operations, key=lambda one: one.method == "POST")
            if one.method in ("PUT", "POST") and one.path.endswith("}") and len(slots := slots_of(one.path)) > 1
        }
        self.sources: dict[str, Source] = {}
        """By stem."""
        for operation in sorted(operations, key=lambda one: len(slots_of(one.path))):
            slots = slots_of(operation.path)
            for end in range(1, len(slots) + 1):
                if slots[end - 1].stem not in self.sources:
                    self.sources |= next(self._ways(slots[:end]), {})

    def _reply(self, operation: Operation) -> dict[str, Any]:
        """The schema of its answer, as written."""
        replies = (one for status, one in mapping(operation.spec.get("responses")).items() if status.startswith("2"))
        reply = self._description.resolved(next(replies, None))
        return mapping(mapping(next(iter(mapping(reply.get("content")).values()), reply)).get("schema"))

    def _ways(self, slots: list[Slot]) -> Iterator[dict[str, Source]]:
        """A POST to the list that the thing is in, or else the simplest operation that answers with its schema."""
        last, unknown = slots[-1], [slot for slot in slots[:-1] if slot.stem not in self.sources]
        to_the_list = [one for one in self._posts.get(last.stem.removesuffix("/{}"), ()) if one.writes and not unknown]
        alike = sorted(self._posts.get(self._kinds.get(last.stem, ""), ()), key=self._effort)
        for maker in (*to_the_list, *alike):
            within = [slot.stem for slot in slots_of(maker.path)]
            if last.stem in within or (maker not in to_the_list and not self.sources.keys() >= set(within)):
                continue
            if maker not in to_the_list and len(unknown) < len(slots) - 1 and slots[0].stem not in within:
                continue  # it is beneath another thing, which this maker knows nothing of
            fields = properties_of(self._description, self._reply(maker))
            paths = {slot.stem: self._of_a_holder(slot, fields) for slot in unknown}
            undescribed = not self._reply(maker) and "204" not in mapping(maker.spec.get("responses"))
            paths[last.stem] = "$.id" if undescribed else _field_for(last, fields)
            if all(paths.values()):
                yield {stem: Source(maker, path) for stem, path in paths.items()}
        if last.stem in self._namers and not unknown and _OURS_TO_CHOOSE.search(identifier(last.name)):
            yield {last.stem: Source(self._namers[last.stem], "")}

    def leaves_something(self, operation: Operation) -> bool:
        """Whether it makes, by another way, a top-level thing that no row would remove: a fork, say."""
        kind = self._reply(operation).get("$ref")
        others = (one for one in self._posts.get(str(kind), ()) if one.writes and not slots_of(one.path))
        return operation.method == "POST" and any(others)

    def _effort(self, maker: Operation) -> tuple[bool, bool, int, int]:
        bodies = self._description.request_fields(maker)
        return maker.writes, is_for_admins(maker), len(slots_of(maker.path)), len(bodies)

    def _of_a_holder(self, slot: Slot, fields: dict[str, dict[str, Any]]) -> str:
        """As the `owner` in `/repos/{owner}/{repo}`."""
        if slot.name not in fields or not slot.name.isidentifier():
            return ""
        inner = properties_of(self._description, fields[slot.name])
        return f"$.{slot.name}" + (_field_for(slot, inner).removeprefix("$") if inner else "")


def _field_for(slot: Slot, fields: dict[str, dict[str, Any]]) -> str:
    name = identifier(slot.name)
    scalars = {identifier(key): key for key, one in fields.items() if key.isidentifier() and "properties" not in one}
    usual = ("id", "uuid") if _AN_ID.search(name) else ("number", "id") if name in ("index", "number") else _NAMES
    return next((f"$.{scalars[one]}" for one in (name, f"{name}_name", *usual) if one in scalars), "")
