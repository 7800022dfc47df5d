"""Checks across rows and definitions: `needs`, `continues`, and what each assistant can show."""

from collections.abc import Iterator, Mapping
from typing import Any

from matrix.errors import Place, Problem, nearest
from matrix.language.shapes import Use
from matrix.language.templates import Ref, split_need
from matrix.language.types import Plan, Row, is_traced
from matrix.plan.definitions import Definitions, cycles


def link_needs(plan: Plan, declared: Mapping[str, Place]) -> Iterator[Problem]:
    """Fill in each row's `needs`. `declared` has the ids as written, with those of rows that did not load."""
    families: dict[str, list[str]] = {}
    for row in plan.rows.values():
        families.setdefault(row.base, []).append(row.id)
    continued: dict[str, str] = {}
    for row in plan.rows.values():
        needs: list[str] = []
        for key in ("needs", "continues"):
            if not (value := row.spec.get(key)):
                continue
            for name in filter(None, value if key == "needs" else [value]):
                found = families.get(name) or [name] * (name in plan.rows)
                needs += found
                if not found and name not in declared:
                    yield Problem(row.spec.places[key], f"`{key}`: there is no row `{name}`{nearest(name, declared)}")
                elif found and key == "continues" and (reason := _cannot_continue(row, plan.rows[found[0]], continued)):
                    yield Problem(row.spec.places[key], f"`continues`: {reason}")
        row.needs = tuple(dict.fromkeys(needs))
    for cycle in cycles({row.id: row.needs for row in plan.rows.values()}):
        shown = cycle if len(cycle) <= 12 else [*cycle[:8], "…", *cycle[-3:]]
        yield Problem(plan.rows[cycle[0]].place, f"these rows need each other in a cycle: {' → '.join(shown)}")


def _cannot_continue(row: Row, first: Row, continued: dict[str, str]) -> str | None:
    if first.id != row.spec["continues"]:
        return f"{first.base} has a conversation for each of its items; name one, such as {first.id}"
    if continued.setdefault(first.id, row.id) != row.id:
        return f"{continued[first.id]} already continues {first.id}, and only one row may"
    if row.repeat > 1:
        return "a conversation can be carried on only once, so this row cannot `repeat`"
    if "todo" not in first.spec and first.steps and all(step.action != "say" for step in first.steps):
        return f"{first.id} has no `say` step, so it has no conversation"
    first.continued = True
    row.takes_from += (first.id,)
    return None


def check_captures(plan: Plan, used: list[tuple[Row, Use]]) -> Iterator[Problem]:
    """`needs.ID.x` must name a capture of a row that has passed by then."""
    for row, use in used:
        assert isinstance(use.name, Ref)
        name, *path = split_need(use.name.path, plan.rows)
        row.takes_from += (name,)
        if name not in plan.rows:
            yield Problem(use.place, f"`{use.name}`: there is no row `{name}`{nearest(name, plan.rows)}")
        elif name not in row.needs and name not in needed_by(plan, [row]):
            yield Problem(use.place, f"`{use.name}`: add {name} to the `needs` of {row.base}")
        elif "todo" not in plan.rows[name].spec:
            captures = [key for step in plan.rows[name].steps for key in step.spec.get("capture") or () if key]
            if (capture := path[0] if path else "") not in captures:
                yield Problem(use.place, f"`{use.name}`: {name} captures no `{capture}`{nearest(capture, captures)}")


def needed_by(plan: Plan, rows: list[Row], stop_at: frozenset[str] = frozenset()) -> set[str]:
    """The ids of all that some rows need, directly or not."""
    found: set[str] = set()
    pending = list(rows)
    while pending:
        for name in pending.pop().needs:
            if name not in found and name not in stop_at:
                found.add(name)
                pending.append(plan.rows[name])
    return found


def check_assistants(plan: Plan, definitions: Definitions) -> Iterator[Problem]:
    """An expectation about something that an assistant cannot show would pass unobserved."""
    for row in plan.rows.values():
        if row.skip or not (row.rules or "violates" in row.spec or any(step.action == "say" for step in row.steps)):
            continue
        rules: Mapping[str, Any] = row.rules or {}
        turns = [step for step in row.steps if step.action == "say"]
        for name in row.spec.get("violates") or ():
            if name and name not in rules:
                yield Problem(
                    row.spec.places["violates"], f"`violates` names `{name}`, which is not in this row's `rules`"
                )
        if rules and not turns and row.steps:
            yield Problem(row.spec.places["rules"], "`rules` hold over a conversation, and this row has no `say` step")
        for step in turns:
            name = definitions.static(step.spec["to"], row.vars, "`to`", step.spec.place)
            if not (assistant := plan.definitions["assistants"].get(name)):
                continue
            wanted = {
                need: step.spec["expect"].places[key] for key in step.expect for need in _wants(key, step.expect[key])
            }
            wanted |= {need: row.spec.places["rules"] for key in rules for need in _wants(f"rule {key}", rules[key])}
            for need, at in wanted.items():
                if need == "judge":
                    if not plan.judge:
                        yield Problem(at, "`judge` needs a top-level `judge: {assistant: NAME}`")
                elif need not in _shows(assistant):
                    yield Problem(at, f"the assistant `{name}` cannot show {_HOW[need]}")


_HOW = {
    "tools": "its tool calls; give it `tools`",
    "arguments": "the arguments of its tool calls; give its `tools` an `arguments` path",
    "result": "the results of its tool calls; give its `tools` a `result` path",
    "failed": "which tool calls failed; give its `tools` a `result` or `failed` path",
    "progress": "progress; give it a `progress` path",
}


def _wants(key: str, value: Any) -> list[str]:
    if key in ("tools", "rule tools"):
        entries = [
            item
            for name, items in (value or {}).items()
            if name != "count" and isinstance(items, list)
            for item in items
        ]
        calls = [
            call
            for entry in entries
            for call in (entry if isinstance(entry, list) else [entry])
            if isinstance(call, dict)
        ]
        return [
            "tools",
            *(
                need
                for part, need in (("with", "arguments"), ("result", "result"))
                if any(part in call for call in calls)
            ),
        ]
    if key.startswith("rule "):
        return ["tools", *{"rule approval": [], "rule stop_on_failure": ["failed"]}.get(key, ["arguments"])]
    return [key] if key in ("progress", "judge") else []


def _shows(assistant: Mapping[str, Any]) -> set[str]:
    paths, protocol = assistant.get("tools"), assistant["protocol"]
    shown = {"progress"} if "progress" in assistant or protocol not in ("http", "browser") else set()
    if protocol in ("openai", "anthropic", "opencode") or is_traced(assistant):
        return shown | {"tools", "arguments", "result", "failed"}
    return shown | {"tools", *paths, *(["failed"] if "result" in paths else [])} if paths else shown
