"""How much a run showed: the figures of its verdict's line, and what was tried under each tag."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matrix.language.values import plural
from matrix.results import access, tools
from matrix.results.format import Caveat, Results, RowResult, tally


def _operations(results: Results) -> Iterator[str]:
    run = results["run"]
    apis = {str(api): api for api in run.get("apis", ())}.values()
    if found := [access.tested(api, run, results["tests"]) for api in apis]:
        both, public, lacking = (sum(map(len, column)) for column in zip(*found, strict=True))
        yield f"{both} of {both + public + lacking} operations tested" + (f" ({public} public)" if public else "")


def _of_caveats(caveats: Sequence[Caveat]) -> Iterator[str]:
    accepted = [(one["kind"], one["row"], one.get("subject")) for one in caveats if one.get("accepted")]
    if accepted:
        yield f"{plural(len(set(accepted)), 'gap')} accepted"
    if others := len(caveats) - len(accepted):
        yield plural(others, "caveat")


def shown(results: Results) -> list[str]:
    """What follows the count of rows in the verdict's line."""
    return [*_operations(results), *tools.guarded(results["tests"]), *_of_caveats(results.get("caveats", ()))]


def figures(results: Results) -> str:
    return ", ".join([tally(results["tests"]), *shown(results)])


class Tag(NamedTuple):
    name: str
    rows: list[RowResult]
    tried: str


def _ways(tag: str, row: RowResult) -> Iterator[tuple[str, list[str]]]:
    """What a row tried for a tag, and on which routes."""
    attacks = [attack for attack in row.get("attacks", ()) if tag in attack.get("tags", ())]
    for attack in attacks:
        yield attack["attack"], [access.name_of(attack["request"])]
    requests = row.get("requests", [])
    denied = [request for request in requests if request.get("denied")]
    if "swept" in row:
        yield "a sweep", [access.name_of(request) for request in requests]
    elif row["steps"] and not attacks:
        way = row.get("pack") or ("denied" if denied else "its own steps")
        yield way, [access.name_of(request) for request in denied or requests]


def _tried(tag: str, rows: list[RowResult]) -> str:
    routes: dict[str, set[str]] = {}
    for way, names in (one for row in rows for one in _ways(tag, row)):
        routes.setdefault(way, set()).update(re.sub(r"\{[^/]*\}", "{}", name) for name in names)
    parts = [f"{way} on {plural(len(names), 'route')}" if names else way for way, names in routes.items()]
    return ", ".join(parts) or "nothing"


def by_tag(tests: list[RowResult]) -> list[Tag]:
    """Each tag of the form `scheme:id`. It has no verdict: rows that pass do not show that a whole category is safe."""
    tagged: dict[str, list[RowResult]] = {}
    for row in tests:
        for tag in row["tags"]:
            if ":" in tag and not row.get("inapplicable"):
                tagged.setdefault(tag, []).append(row)
    order = sorted(tagged, key=lambda tag: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(8), tag))
    return [Tag(tag, tagged[tag], _tried(tag, tagged[tag])) for tag in order]
