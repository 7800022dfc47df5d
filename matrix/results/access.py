"""Who was seen to be let in where: the access grid, and coverage of a target's OpenAPI description."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from msgspec import Struct

from matrix.results.format import Api, AttackResult, RequestResult, RowResult, RunInfo

REFUSALS: Final = (401, 403, 404)
TARGET_ITSELF: Final = "(the target)"
_WORST_FIRST: Final = ("through", "unclear", "allowed", "refused")


def origin_key(scheme: str, host: str, port: int, chosen: Mapping[str, int]) -> str:
    """`chosen` are the ports that the run picked, which differ from shard to shard."""
    for name, number in chosen.items():
        if number == port:
            return f"{scheme}://{host}:{name}"
    return f"{scheme}://{host}:{port}"


def apart(request: RequestResult) -> Iterator[RequestResult]:
    """A GraphQL request counts once for each operation. Its type stands as the method, and its field ends the path."""
    if "operations" not in request:
        yield request
        return
    for operation in request["operations"].split(", "):
        one, (kind, _, name) = request.copy(), operation.partition(" ")
        one["operations"], one["method"] = operation, kind
        one["path"], one["route"] = f"{request['path']}/{name}", f"{route_of(request)}/{name}"
        if "withheld" in request and request["access"] in ("allowed", "refused"):
            if operation not in request["withheld"].split(", "):
                one["access"] = "allowed"
            elif request["access"] == "allowed":
                one["access"] = "unclear"
        yield one


def _requests(rows: Sequence[RowResult]) -> list[tuple[RowResult, RequestResult]]:
    return [(row, one) for row in rows for request in row.get("requests", ()) for one in apart(request)]


def all_requests(run: RunInfo, tests: list[RowResult]) -> list[tuple[RowResult, RequestResult]]:
    return _requests([*run.get("routines", ()), *tests])


def name_of(request: RequestResult) -> str:
    """Such as `GET /notes/{id}` or `query note`."""
    return request.get("operations") or f"{request['method']} {route_of(request)}"


def status_of(request: RequestResult) -> int:
    return request.get("amounts_to", request["status"])


def route_of(request: RequestResult) -> str:
    return request.get("route", request["path"])


def same_route(first: str, second: str) -> bool:
    """A part that came from a capture, and so is in braces, may differ."""
    ones, others = first.split("/"), second.split("/")
    pairs = zip(ones, others, strict=False)
    return len(ones) == len(others) and all(one == other or "{" in one or "{" in other for one, other in pairs)


class Routes:
    """A set of routes, in which to look one up without trying them all."""

    def __init__(self) -> None:
        self.all: dict[str, None] = {}
        self._stems: dict[tuple[int, tuple[str, ...]], set[str]] = {}
        """For each length of route and each beginning, the parts that follow."""

    def add(self, route: str) -> None:
        self.all[route] = None
        parts = self._parts(route)
        for end, part in enumerate(parts):
            self._stems.setdefault((len(parts), parts[:end]), set()).add(part)

    def __contains__(self, route: str) -> bool:
        """As `same_route` compares them."""
        parts, stems = self._parts(route), list[tuple[str, ...]]([()])
        for part in parts:
            known = ((stem, self._stems.get((len(parts), stem), set())) for stem in stems)
            stems = [(*stem, one) for stem, next_ in known for one in (next_ if part == "{}" else next_ & {part, "{}"})]
        return bool(stems)

    @staticmethod
    def _parts(route: str) -> tuple[str, ...]:
        return tuple("{}" if "{" in part else part for part in route.split("/"))


class Cell(Struct, frozen=True):
    access: str
    status: int
    row: RowResult
    denied: bool

    @property
    def state(self) -> str:
        """`open`: one in `denied` was allowed a read that gave none of the actor's data."""
        return "open" if self.denied and self.access == "allowed" else self.access


class Grid(NamedTuple):
    users: list[str]
    routes: dict[str, dict[str, list[Cell]]]
    """For each route and user, one cell for each thing that was seen, the worst first."""
    attacks: dict[str, dict[str, list[tuple[AttackResult, RowResult]]]]
    """For each further column, what else was tried on each route."""


def grid(tests: list[RowResult]) -> Grid:
    """The routes that some step denied or attacked, with all that rows saw of them. The worst come first."""
    seen = _requests(tests)

    def key(request: RequestResult) -> tuple[str, str, str]:
        return request["origin"], request["method"], re.sub(r"\{[^/]*\}", "{}", route_of(request))

    denied = {key(request): request for _, request in seen if request.get("denied")}
    attacked = [(one, it, row) for row in tests for it in row.get("attacks", ()) for one in apart(it["request"])]
    denied |= {key(request): request for request, _, _ in attacked}
    if not denied:
        return Grid([], {}, {})
    several = len({origin for origin, _, _ in denied}) > 1
    endpoints = {route.rpartition("/")[0] for (_, _, route), request in denied.items() if "operations" in request}

    def name(first: RequestResult) -> str:
        where = f"{first.get('target', first['origin'])}: " if several else ""
        at = f" at {route_of(first).rpartition('/')[0]}" if "operations" in first and len(endpoints) > 1 else ""
        return f"{where}{name_of(first)}{at}"

    attacks: dict[str, list[tuple[AttackResult, RowResult]]] = {}
    for request, attack, row in attacked:
        attacks.setdefault(name(denied[key(request)]), []).append((attack, row))
    routes: dict[str, dict[str, list[Cell]]] = {route: {} for route in attacks}
    for row, request in seen:
        if first := denied.get(key(request)):
            line = routes.setdefault(name(first), {})
            cells = line.setdefault(request.get("user", TARGET_ITSELF), [])
            if all(cell.access != request["access"] for cell in cells):
                cells.append(Cell(request["access"], request["status"], row, request.get("denied", False)))
                cells.sort(key=lambda cell: _WORST_FIRST.index(cell.access))
    last = ("anonymous", "forged", "cross_site", "signed_out")
    users = {user for line in routes.values() for user in line}

    def rank(route: str) -> int:
        found = ["through" for attack, _ in attacks.get(route, ()) if attack["found"]]
        worst = min(
            [*found, *(cells[0].access for cells in routes[route].values())], key=_WORST_FIRST.index, default=""
        )
        open_to_others = any(cell.state == "open" for cells in routes[route].values() for cell in cells)
        return 0 if worst == "through" else 1 if worst == "unclear" else 2 if open_to_others else 3

    columns = {
        title: {
            route: some
            for route, tried in attacks.items()
            if (some := [one for one in tried if (one[0]["attack"] == "swap") == swaps])
        }
        for title, swaps in (("Swapped ids (probes)", True), ("Attacks (probes)", False))
    }
    return Grid(
        [*sorted(users - set(last)), *(user for user in last if user in users)],
        {route: routes[route] for route in sorted(routes, key=rank)},
        {title: column for title, column in columns.items() if column},
    )


class Operations:
    """Tells which operation of a description a request is."""

    def __init__(self, api: Api) -> None:
        self._plain: dict[tuple[str, str], str] = {}
        self._by_size: dict[tuple[str, int], list[tuple[re.Pattern[str], str]]] = {}
        # A path without parameters is matched before one with them, as OpenAPI says.
        for operation in sorted(api["operations"], key=lambda text: ["{" in part for part in text.split("/")]):
            method, _, path = operation.partition(" ")
            for whole in (base + path for base in api["bases"]):
                if "{" in whole:
                    pattern = re.compile("([^/]+)".join(map(re.escape, re.split(r"\{[^}]*\}", whole))))
                    self._by_size.setdefault((method, whole.count("/")), []).append((pattern, operation))
                else:
                    self._plain.setdefault((method, whole), operation)

    def match(self, method: str, path: str) -> tuple[str | None, Sequence[str]]:
        """The operation, and what stands for each of its parameters."""
        if (method, path) in self._plain:
            return self._plain[method, path], ()
        for pattern, operation in self._by_size.get((method, path.count("/")), ()):
            if found := pattern.fullmatch(path):
                return operation, found.groups()
        return None, ()

    def find(self, method: str, path: str) -> str | None:
        return self.match(method, path)[0]


def _only_missing(request: RequestResult, allowed: Mapping[tuple[str | None, str], set[str]]) -> bool:
    """Whether a 404 may only say that the thing is not there. `allowed`: paths by user and route."""
    if status_of(request) != 404 or request.get("denied"):
        return False
    user, route = request.get("user"), route_of(request)
    if any(who == user and request["path"] in paths for (who, _), paths in allowed.items()):
        return True
    return bool(allowed) and not any(who != user and same_route(other, route) for who, other in allowed)


class Tested(NamedTuple):
    both: list[str]
    """The operations that were seen both allowed and refused."""
    public: list[str]
    lacking: dict[str, set[str]]
    """The others, with what was seen."""


def tested(api: Api, run: RunInfo, tests: list[RowResult]) -> Tested:
    sent: dict[str, list[RequestResult]] = {operation: [] for operation in api["operations"]}
    operations, endpoints = Operations(api), set[str | None]()
    for _, request in all_requests(run, tests):
        if request["origin"] != api["origin"]:
            continue
        if "operations" in request:  # they stand in place of the one route that serves them all
            sent.setdefault(request["operations"], []).append(request)
            endpoints |= {operations.find(method, request["path"].rpartition("/")[0]) for method in ("GET", "POST")}
        elif operation := operations.find(request["method"], request["path"]):
            sent[operation].append(request)
    seen: dict[str, set[str]] = {}
    for operation, requests in sent.items():
        allowed: dict[tuple[str | None, str], set[str]] = {}
        for one in requests:
            if one["access"] == "allowed":
                allowed.setdefault((one.get("user"), route_of(one)), set()).add(one["path"])
        refused = any(one["access"] == "refused" and not _only_missing(one, allowed) for one in requests)
        seen[operation] = {one["access"] for one in requests if refused or one["access"] != "refused"}
    patterns = [one for one in api["public"] if one.startswith(("query ", "mutation "))]
    public = {*api["public"], *(name for name in seen if any(fnmatchcase(name, one) for one in patterns))}
    both = {name: None for name, found in seen.items() if name not in endpoints and found >= {"allowed", "refused"}}
    rest = {name: found for name, found in seen.items() if name not in both and name not in endpoints}
    lacking = {name: found for name, found in rest.items() if name not in public}
    return Tested(list(both), [name for name in rest if name in public], lacking)
