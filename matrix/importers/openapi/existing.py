"""What a matrix file already has of a description."""

import re
from pathlib import Path

from matrix.language.errors import UsageError
from matrix.language.names import is_among
from matrix.language.openapi import Operation, split_server
from matrix.language.types import BUILT_IN_USERS
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS

_UNKNOWN = re.compile(r"\$\{\{.*?\}\}|\{[^{}]*\}")


class _Router:
    """Operations by the segments of their paths, so that finding one does not try them all."""

    def __init__(self) -> None:
        self._fixed: dict[str, _Router] = {}
        self._patterns: dict[str, _Router] = {}
        self._operations: list[Operation] = []

    def add(self, operation: Operation) -> None:
        node = self
        for segment in _segments(operation.method, operation.path):
            if "\0" in segment:
                node = node._patterns.setdefault(".+".join(map(re.escape, segment.split("\0"))), _Router())
            else:
                node = node._fixed.setdefault(segment, _Router())
        node._operations.append(operation)

    def _after(self, segment: str) -> list["_Router"]:
        fitting = [node for pattern, node in self._patterns.items() if re.fullmatch(pattern, segment)]
        return [self._fixed[segment], *fitting] if segment in self._fixed else fitting

    def find(self, method: str, path: str) -> Operation | None:
        """`/users/me` goes before `/users/{name}`."""
        nodes = [self]
        for segment in _segments(method, path):
            nodes = [following for node in nodes for following in node._after(segment)]
        fitting = (operation for node in nodes for operation in node._operations)
        return max(fitting, key=lambda one: len(_UNKNOWN.sub("", one.path)), default=None)


def _segments(method: str, path: str) -> list[str]:
    return [method, *_UNKNOWN.sub("\0", path).partition("?")[0].split("/")]


class Existing:
    def __init__(self, file: Path, operations: list[Operation]) -> None:
        matrix = Matrix(file, ATTACKS, needs_rows=False)
        plan = matrix.plan()
        targets = plan.definitions["targets"]
        self.ids = {row.base for row in plan.rows.values()}
        self.vars = set(plan.definitions["vars"])
        self.routes = {row.title for row in plan.rows.values()} & {one.route for one in operations}
        self.has_denied = any(step.denied for row in plan.rows.values() for step in row.steps)
        self.has_sweep = any(step.action == "sweep" for row in plan.rows.values() for step in row.steps)
        users = plan.definitions["users"]
        self._sees = {name: user.get("sees", []) for name, user in users.items() if name not in BUILT_IN_USERS}
        self.admin = next((name for name, sees in self._sees.items() if sees == "all"), None)
        self.owner = min(self._sees, key=lambda name: self._sees[name] == "all", default="")
        """The user who makes things. Empty if there are no users."""
        bases = {split_server(one.server)[1] for one in operations} - {""}
        router = _Router()
        for described_operation in operations:
            router.add(described_operation)
        found: list[tuple[str, str, str]] = []
        for row in plan.rows.values():
            for step in row.phases.get("steps", ()):
                if step.action != "http" or "path" not in (request := step.spec["http"]):
                    continue
                implied = "GET" if request.keys().isdisjoint(("json", "form", "body", "files")) else "POST"
                method = str(row.known(request.get("method")) or implied).upper()
                path = str(row.known(request["path"]) or request["path"])
                for base in (one for one in ("", *bases) if path.startswith(one)):
                    if operation := router.find(method, path.removeprefix(base)):
                        found.append((str(request["target"]), base, operation.route))
                        break
        described = [name for name, target in targets.items() if "openapi" in target]
        used = [target for target, _, _ in found if target in targets]
        if len(candidates := described or list(targets)) != 1 and not used:
            raise UsageError(f"{file}: cannot tell which target this describes; give that one an `openapi`")
        self.target: str = max(candidates, key=used.count)
        self.base = next((base for target, base, _ in found if target == self.target), "")
        """What the file's paths have before the description's."""
        self.is_described = self.target in described
        self.may_be_lost = any(matrix.plan(name).may_lose(self.target) for name in matrix.profiles)
        """Whether some profile lets a twin write."""
        self.routes |= {route for target, _, route in found if target == self.target}
        public = [f"{method.upper()} {path}" for method, path in map(str.split, targets[self.target].get("public", ()))]
        globs = [pattern for pattern in public if re.search(r"[*?\[]", pattern)]
        self.routes |= {one.route for one in operations if is_among(globs, one.route)} | set(public)

    def strangers_to(self, owner: str) -> list[str]:
        return [name for name, sees in self._sees.items() if name != owner and sees != "all" and owner not in sees]
