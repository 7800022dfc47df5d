"""What a matrix file already has of a description."""

import re
from pathlib import Path

from matrix.importers.draft import is_among
from matrix.importers.openapi.description import Operation, split_server
from matrix.language.errors import UsageError
from matrix.plan.load import Matrix

_UNKNOWN = re.compile(r"\$\{\{.*?\}\}|\{[^{}]*\}")


def _operation_of(method: str, path: str, operations: list[Operation]) -> Operation | None:
    """As a router chooses: `/users/me` before `/users/{name}`."""
    path = _UNKNOWN.sub("\0", path).partition("?")[0]
    fitting = (
        one
        for one in operations
        if one.method == method and re.fullmatch("[^/]+".join(map(re.escape, _UNKNOWN.split(one.path))), path)
    )
    return max(fitting, key=lambda one: len(_UNKNOWN.sub("", one.path)), default=None)


class Existing:
    def __init__(self, file: Path, operations: list[Operation]) -> None:
        plan = Matrix(file).plan()
        targets = plan.definitions["targets"]
        self.ids = {row.base for row in plan.rows.values()}
        self.vars = set(plan.definitions["vars"])
        self.routes = {row.title for row in plan.rows.values()} & {one.route for one in operations}
        self.has_denied = any("denied" in step.spec for row in plan.rows.values() for step in row.steps)
        bases = {split_server(one.server)[1] for one in operations} - {""}
        found: list[tuple[str, str, str]] = []
        for row in plan.rows.values():
            for step in row.phases.get("steps", ()):
                if step.action != "http" or "path" not in (request := step.spec["http"]):
                    continue
                implied = "GET" if request.keys().isdisjoint(("json", "form", "body", "files")) else "POST"
                method = str(row.known(request.get("method")) or implied).upper()
                path = str(row.known(request["path"]) or request["path"])
                for base in (one for one in ("", *bases) if path.startswith(one)):
                    if operation := _operation_of(method, path.removeprefix(base), operations):
                        found.append((str(request["target"]), base, operation.route))
                        break
        described = [name for name, target in targets.items() if "openapi" in target]
        used = [target for target, _, _ in found if target in targets]
        if len(candidates := described or list(targets)) != 1 and not used:
            raise UsageError(f"{file}: cannot tell which target this describes; give that one an `openapi`")
        self.target: str = max(candidates, key=used.count)
        self.base = next((base for target, base, _ in found if target == self.target), "")
        """What the file's paths have before the description's."""
        self.routes |= {route for target, _, route in found if target == self.target}
        public = [f"{method.upper()} {path}" for method, path in map(str.split, targets[self.target].get("public", ()))]
        self.routes |= {one.route for one in operations if is_among(one.route, public)}
