"""Which rows a command takes, and which must stay together when the work is shared out."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence

from matrix.errors import UsageError, nearest
from matrix.language.types import Plan, Row
from matrix.plan.links import needed_by
from matrix.plan.model import LEVELS

_RANGE = re.compile(r"(.*?)([0-9]{1,18})(?:-|–|—|\.\.)(?:\1)?([0-9]{1,18})")


def _words(selectors: Iterable[str]) -> list[str]:
    joined = (re.sub(r"\s*(–|—|\.\.)\s*", r"\1", selector) for selector in selectors)
    return [word for selector in joined for word in re.findall(r"[^\s,]+", selector) or [selector]]


def _read(word: str, rows: Iterable[Row]) -> list[Row]:
    """The rows of a selector that is not an id."""
    word = word.lower()
    level = LEVELS.get(word.upper(), word)
    if level in LEVELS.values():
        return [row for row in rows if row.level == level]
    if span := _RANGE.fullmatch(word):
        numbered = re.compile(re.escape(span[1]) + "([0-9]{1,18})")
        found = ((row, numbered.fullmatch(row.base.lower()) or numbered.fullmatch(row.id.lower())) for row in rows)
        return [row for row, number in found if number and int(span[2]) <= int(number[1]) <= int(span[3])]
    return [row for row in rows if any(fnmatch.fnmatchcase(name.lower(), word) for name in (row.id, row.base))]


def matching(plan: Plan, selectors: Sequence[str]) -> set[str]:
    """The ids that some selectors name. Each must name at least one."""
    exact: dict[str, list[Row]] = {}
    folded: dict[str, list[Row]] = {}
    for row in plan.rows.values():
        for name in {row.id, row.base}:
            exact.setdefault(name, []).append(row)
            folded.setdefault(name.lower(), []).append(row)
    ids: set[str] = set()
    for word in _words(selectors):
        found = exact.get(word) or folded.get(word.lower()) or _read(word, plan.rows.values())
        if not found:
            if path := next((name for name in (word, *selectors) if word in name and os.path.lexists(name)), None):
                raise UsageError(
                    f"`{path}` is a file, not a row: the shell probably expanded a glob. Quote it, as in "
                    f"matrix run '{path[0]}*'. To name a matrix file, use -f"
                )
            raise UsageError(f"the selector `{word}` matches no row{nearest(word, exact)}")
        ids.update(row.id for row in found)
    return ids


def select(
    plan: Plan, selectors: Sequence[str] = (), tags: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[Row]:
    """The chosen rows and those that they need, in file order. An excluded row is never taken, even if needed."""
    ids = matching(plan, selectors) if selectors else set(plan.rows)
    if tags:
        known = {tag.lower() for row in plan.rows.values() for tag in row.tags}
        wanted = {
            tag.strip().lower() for text in tags for tag in ([text] if text.lower() in known else text.split(","))
        }
        for tag in sorted(wanted - known):
            raise UsageError(f"no row has the tag `{tag}`{nearest(tag, sorted(known))}")
        ids = {name for name in ids if not wanted.isdisjoint(map(str.lower, plan.rows[name].tags))}
    excluded = frozenset(matching(plan, exclude) if exclude else ())
    ids -= excluded
    if not ids:
        raise UsageError("the selectors, tags and exclusions together leave no row")
    ids |= needed_by(plan, [plan.rows[name] for name in ids if not plan.rows[name].skip], excluded)
    return [row for row in plan.rows.values() if row.id in ids]


def groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows joined by `needs`, `continues`, `lock` or a witness. Groups and their rows are in file order."""
    parent: dict[object, object] = {}

    def root(node: object) -> object:
        while (above := parent.setdefault(node, node)) != node:
            parent[node] = parent[above]
            node = above
        return node

    for row in rows:
        shared = [key for key in row.uses if key[0] == "witnesses"]
        for other in (*row.needs, *shared, *([("lock", row.lock)] if row.lock else ())):
            parent[root(other)] = root(row.id)
    found: dict[object, list[Row]] = {}
    for row in rows:
        found.setdefault(root(row.id), []).append(row)
    return list(found.values())


def shard(rows: Sequence[Row], index: int, count: int) -> list[Row]:
    """Share `index` (from 1) of `count`. It depends on nothing but the files and the selection."""
    shares: list[list[Row]] = [[] for _ in range(count)]
    for group in sorted(groups(rows), key=len, reverse=True):
        min(shares, key=len).extend(group)
    return sorted(shares[index - 1], key=lambda row: row.order)
