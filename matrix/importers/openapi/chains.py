"""Rows for a file that has users: one of them makes things and works on those, and the others are denied.

A write runs only if it makes a thing, or if its path names one that was made.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct, field

from matrix.importers.draft import Draft, Live, identifier, literal, template, unused
from matrix.importers.openapi.bodies import Body
from matrix.importers.openapi.existing import Existing
from matrix.importers.openapi.requests import Request
from matrix.importers.openapi.security import Security
from matrix.importers.openapi.things import Source, Things, is_for_admins, slots_of
from matrix.language.openapi import Description, Operation
from matrix.language.types import BUILT_IN_USERS

_A_NAME: Final = "example"
_MOVES = re.compile(r"(?i)\b(rename|transfer|move)\b")
"""After that, the thing could not be found to be removed."""
_SIGN_OUT = re.compile(r"(?i)\b(log|sign)[-_]?(out|off)\b")


class _Row(Struct, eq=False):
    operation: Operation
    id: str
    actor: str
    request: dict[str, Any] = field(default_factory=dict)
    lacking: list[str] = field(default_factory=list)
    needs: list["_Row"] = field(default_factory=list)
    within: list["_Row"] = field(default_factory=list)
    """The rows that made the things that its path names, and the things that those are in."""
    removes: "_Row | None" = None
    captures: dict[str, Any] = field(default_factory=dict)
    todo: str | None = "It needs what it makes itself."
    is_private: bool = False
    is_removed: bool = False


class Chains:
    def __init__(
        self,
        description: Description,
        operations: list[Operation],
        draft: Draft,
        existing: Existing,
        security: Security,
        values: Mapping[str, str],
    ) -> None:
        self._description, self._draft, self._existing, self._security = description, draft, existing, security
        self._values, self._given = values, draft.source.options.value
        self._operations = [one for one in operations if draft.source.options.keeps(one.route)]
        self._things = Things(description, self._operations)
        self._sources = self._things.sources
        self._makers = {source.operation.route for source in self._sources.values() if source.operation.writes}
        self._rows: dict[str, _Row] = {}
        self._ids = set(draft.ids)

    def _take(self, row: _Row, source: Source, name: str) -> str | None:
        if (giver := self._row(source.operation)).todo:
            return None
        row.needs += [] if giver in row.needs else [giver]
        if not source.json:
            return _A_NAME
        known = next((key for key, how in giver.captures.items() if how["json"] == source.json), None)
        giver.captures[key := known or unused(identifier(name), giver.captures)] = {"json": source.json}
        return template(f"needs.{giver.id}.{key}")

    def _path_values(self, row: _Row) -> dict[str, str]:
        values, operation = dict(self._values), row.operation
        for slot in (slot for slot in slots_of(operation.path) if slot.name not in self._given):
            if not (source := self._sources.get(slot.stem)):
                continue
            if not source.operation.writes:  # it names the user, who is nothing to write to
                if not operation.writes and slot.name not in values and (value := self._take(row, source, slot.name)):
                    values[slot.name] = value
            elif source.operation is operation and row.within:  # in a new thing, any name is free
                values[slot.name] = _A_NAME
            elif value := self._take(row, source, slot.name):
                maker = self._rows[source.operation.route]
                values[slot.name], row.actor, row.within = value, maker.actor, [*row.within, *maker.within, maker]
                if operation.method == "DELETE" and operation.path.rstrip("/").endswith(f"{{{slot.name}}}"):
                    row.removes = maker
        return values

    def _request(self, operation: Operation, values: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
        ways, base = self._security.ways(operation) or [], self._existing.base
        request = Request(self._description, operation, ways, values, invent=False, with_body=operation.writes)
        keys = {"target": self._existing.target, **request.keys}
        if operation.method == "GET" and keys.keys().isdisjoint(("json", "form", "body", "files")):
            del keys["method"]
        return keys | {"path": Live(literal(base) + literal(keys["path"]))}, request.lacking

    def _row(self, operation: Operation) -> _Row:
        if operation.route in self._rows:
            return self._rows[operation.route]
        users, makes = self._existing, operation.route in self._makers
        name = unused(operation.id.replace(".", "-") or "row", self._ids)
        self._ids.add(name)
        actor = users.admin if users.admin and is_for_admins(operation) else users.owner
        row = self._rows[operation.route] = _Row(operation, name, actor)
        row.request, row.lacking = self._request(operation, self._path_values(row))
        for key in ("json", "form"):
            if isinstance(row.request.get(key), dict):
                body = Body(self._description, operation, row.request[key])
                if makes:
                    body.of_a_new_thing(row.actor)
                elif row.within:
                    body.keep_private(row.actor)
                row.request[key], row.is_private = body.value, body.is_private
                row.lacking += body.lacking
        wants = [f"a real {' and '.join(row.lacking)}"] if row.lacking else []
        for upload in row.request.get("files", {}).values():
            upload["filename"] = "example.txt"
        strays = _MOVES.search(operation.path) or (not makes and self._things.leaves_something(operation))
        if operation.writes and (strays or not (row.within or (makes and not operation.path.endswith("}")))):
            wants.append("data that it may change, and a witness")
        elif operation.writes and is_for_admins(operation) and not row.within:
            wants.append("a look at what it would make, since it is for administrators")
        elif row.removes and row.removes.is_removed:
            wants.append(f"a thing of its own, since another row removes that of {row.removes.id}")
        elif row.removes and not wants:
            row.removes.is_removed = True
        row.todo = f"Needs {'; '.join(wants)}." if wants else None
        return row

    def _denied(self, row: _Row) -> list[str]:
        if self._security.ways(row.operation) is None:
            return []
        theirs_alone = row.within or (row.actor == self._existing.admin and is_for_admins(row.operation))
        return [*(self._existing.strangers_to(row.actor) if theirs_alone else ()), "anonymous", "forged"]

    def _sweep(self, rows: list[_Row], after: str) -> str:
        """Without an `openapi` on the target, it reads only what its row has read."""
        made, target = [row for row in rows if row.operation.route in self._makers], self._existing.target
        reads = (self._request(one, self._values) for one in self._operations if one.method == "GET")
        first = [{"http": request, "expect": {"status": {"lt": 500}}} for request, lacking in reads if not lacking]
        return self._draft.add(
            unused(f"{target}-sweep", self._ids),
            title="Nobody reads what is another's",
            level="security",
            needs=[row.id for row in made if row.is_private and not row.within],
            after=[after],
            **{"as": self._existing.owner},
            setup=[] if self._existing.is_described else [one for one in first if not _SIGN_OUT.search(str(one))],
            steps=[{"sweep": target}],
        )

    def _turn(self, row: _Row) -> tuple[int, int]:
        """Things are made, read, changed and then removed, the innermost first."""
        depth, method = len(set(row.within)), row.operation.method
        if row.operation.route in self._makers:
            return 0, depth
        if row.captures:  # it tells who the user is
            return -1, 0
        if not row.operation.writes:
            return 1, 0
        return (3, -depth) if row.removes else (2, method == "DELETE")

    def _add(self, row: _Row, after: str | None) -> str:
        needs, denied = [one.id for one in row.needs], self._denied(row)
        swaps = self._existing.may_be_lost and row.needs and set(denied) - set(BUILT_IN_USERS)
        return self._draft.add(
            row.id,
            title=row.operation.route,
            level="security",
            writes=row.operation.writes,
            todo=row.todo,
            needs=needs,
            after=[after] if after and after not in needs else None,
            **{"as": row.actor},
            http=row.request,
            denied=denied,
            attacks=["swap"] if swaps and any(one.captures for one in row.needs) else None,
            capture=row.captures,
        )

    def write(self, wanted: list[Operation]) -> Counter[str]:
        """Returns how many rows wait for each value."""
        for operation in wanted:
            self._row(operation)
        for operation in self._operations:  # what is made again for the new rows is removed again
            slots = slots_of(operation.path)
            source = self._sources.get(slots[-1].stem) if slots and operation.path.rstrip("/").endswith("}") else None
            if operation.method == "DELETE" and source and source.operation.route in self._rows:
                self._row(operation)
        new, needed = {one.route for one in wanted}, {one for row in self._rows.values() for one in row.needs}
        rows = [row for route, row in self._rows.items() if route in new or row in needed or row.removes]
        ready = sorted((row for row in rows if not row.todo), key=self._turn)
        reads, last = [row for row in ready if row.operation.method == "GET"], None
        for row in ready:
            last = self._add(row, last)
            if reads and row is reads[-1] and not self._existing.has_sweep:
                last = self._sweep(ready, last)
        for row in (row for row in rows if row.todo):
            self._add(row, None)
        if any(row.operation.writes for row in ready):
            self._draft.fill_in.append(
                "A witness for each write. Rows marked `writes` make, change and remove things under any profile that "
                "is not `read_only`. Their bodies, and who is `denied`, are guesses."
            )
        if not self._existing.may_be_lost and any(row.within for row in ready):
            self._draft.notes.append("No `swap`, since no profile has `disposable: true`.")
        return Counter(name for row in rows for name in set(row.lacking))
