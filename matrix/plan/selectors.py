"""Which rows a command takes, and which must stay together when the work is shared out."""

import os
from collections.abc import Sequence

from matrix.language.errors import UsageError, nearest
from matrix.language.selection import Index, Named, words
from matrix.language.types import Plan, Row
from matrix.plan.links import needed_by


def index_of(plan: Plan) -> Index:
    return Index(Named(row.id, row.base, row.level) for row in plan.rows.values())


def matching(plan: Plan, selectors: Sequence[str], index: Index | None = None) -> set[str]:
    """The ids that some selectors name. Each must name at least one."""
    index, ids = index or index_of(plan), set[str]()
    for word in words(selectors):
        if not (found := index.find(word)):
            if path := next((name for name in (word, *selectors) if word in name and os.path.lexists(name)), None):
                raise UsageError(
                    f"`{path}` is a file, not a row: the shell probably expanded a glob. Quote it, as in "
                    f"matrix run '{path[0]}*'. To name a matrix file, use -f"
                )
            raise UsageError(f"the selector `{word}` matches no row{nearest(word, index.exact)}")
        ids.update(row.id for row in found)
    return ids


def select(
    plan: Plan,
    selectors: Sequence[str] = (),
    tags: Sequence[str] = (),
    exclude: Sequence[str] = (),
    among: set[str] | None = None,
) -> list[Row]:
    """The chosen rows and those that they need, in file order. An excluded row is never taken, even if needed."""
    ids = matching(plan, selectors) if selectors else set(plan.rows)
    if among is not None:
        ids &= among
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
    """Rows joined by `needs`, `after`, `continues`, `lock` or a witness. Groups and their rows are in file order."""
    parent: dict[object, object] = {}

    def root(node: object) -> object:
        while (above := parent.setdefault(node, node)) != node:
            parent[node] = parent[above]
            node = above
        return node

    for row in rows:
        shared = [key for key in row.uses if key[0] == "witnesses"]
        for other in (*row.needs, *row.after, *shared, *([("lock", row.lock)] if row.lock else ())):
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
