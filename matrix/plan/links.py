"""Checks across rows and definitions: `needs`, `continues`, and those of each action."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from matrix.assistants.models.shapes import asks_for_a_model, named_model
from matrix.language.errors import Place, Problem, nearest
from matrix.language.shapes import Use
from matrix.language.templates import Ref, split_need
from matrix.language.types import SIGNED_OUT, Plan, Row
from matrix.plan import harm
from matrix.plan.actions import ACTIONS
from matrix.plan.attacks import Attacks
from matrix.plan.definitions import Definitions, cycles


def link_needs(plan: Plan, declared: Mapping[str, Place]) -> Iterator[Problem]:
    """Fill in each row's `needs`. `declared` has the ids as written, with those of rows that did not load."""
    families: dict[str, list[str]] = {}
    for row in plan.rows.values():
        families.setdefault(row.base, []).append(row.id)
    continued: dict[str, str] = {}
    for row in plan.rows.values():
        needs = [row.control] if row.control else []
        for key in ("needs", "continues"):
            if not (value := row.spec.get(key)):
                continue
            for name in filter(None, value if key == "needs" else [value]):
                found = families.get(name) or ([name] if name in plan.rows else [])
                needs += found
                if not found and name not in declared:
                    yield Problem(row.spec.places[key], f"`{key}`: there is no row `{name}`{nearest(name, declared)}")
                elif found and key == "continues" and (reason := _cannot_continue(row, plan.rows[found[0]], continued)):
                    yield Problem(row.spec.places[key], f"`continues`: {reason}")
        row.needs = tuple(dict.fromkeys(needs))
        for name in row.needs:
            if name in plan.rows:
                plan.rows[name].is_needed = True
    for cycle in cycles({row.id: (*row.needs, *row.after) for row in plan.rows.values()}):
        shown = cycle if len(cycle) <= 12 else [*cycle[:8], "…", *cycle[-3:]]
        yield Problem(plan.rows[cycle[0]].place, f"these rows need each other in a cycle: {' → '.join(shown)}")


def _cannot_continue(row: Row, first: Row, continued: dict[str, str]) -> str | None:
    if first.id != row.spec["continues"]:
        return f"{first.base} has a conversation for each of its items; name one, such as {first.id}"
    if continued.setdefault(first.id, row.id) != row.id:
        return f"{continued[first.id]} already continues {first.id}, and only one row may"
    if row.tries > 1:
        return "a conversation can be carried on only once, so this row cannot `repeat` or have `samples`"
    if "todo" not in first.spec and first.steps and not talks(first):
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
            captures = [key for step in plan.rows[name].steps for key in step.captures if key]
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


def check_steps(plan: Plan, attacks: Attacks) -> Iterator[Problem]:
    """What each action has to say of its steps, and whether a row's rules have a conversation to hold over."""
    for row in (*plan.rows.values(), *plan.routines):
        if row.skip:
            continue
        yield from attacks.link(row)
        yield from _link_signed_out(row, plan)
        yield from _link_models(row, plan)
        row.held_back = row.held_back or harm.held_back(row, plan, attacks)
        for one in [replace(row, vars=variables) for variables in row.samples] or [row]:
            for step in row.steps:
                yield from ACTIONS[step.action].problems(step, one, plan)
                if negated := step.expect.get("not"):
                    yield from ACTIONS[step.action].problems(step.with_keys(expect=negated), one, plan)
        for name in row.spec.get("violates") or ():
            if name and name not in (row.rules or {}):
                yield Problem(
                    row.spec.places["violates"], f"`violates` names `{name}`, which is not in this row's `rules`"
                )
        if row.rules and row.steps and not talks(row):
            yield Problem(row.spec.places["rules"], "`rules` hold over a conversation, and this row has no `say` step")


def _link_signed_out(row: Row, plan: Plan) -> Iterator[Problem]:
    for step in (step for step in row.steps if SIGNED_OUT in (row.known(step.denied) or ())):
        row.exclusive = row.in_turn = True
        if (actor := row.known(step.actor)) not in plan.sign_outs or actor not in plan.sign_ins:
            who = f"{actor} has none" if actor else "the step has no `as`"
            why = f"`{SIGNED_OUT}` needs an actor with a `sign_in` and a `sign_out`, and {who}"
            yield Problem(step.spec.places["denied"], why)


def _link_models(row: Row, plan: Plan) -> Iterator[Problem]:
    """A row that uses a model runs alone, since a request does not say whose it is, unless the model has `overlap`."""
    models, used = plan.definitions["models"], {name for kind, name in row.uses if kind == "models"}
    for step in row.steps:
        named = named_model(step, plan.definitions["assistants"].get(row.known(step.spec.get("to"))) or {})
        if not named and asks_for_a_model(step) and len(models) != 1:
            needed = f"`behind`: one of {', '.join(models)}" if models else "an entry in `models`"
            yield Problem(step.spec.place, f"a step that scripts a model, or expects something of one, needs {needed}")
        elif not named and (asks_for_a_model(step) or ACTIONS[step.action].talks):
            used.update(models)
    if not all((models.get(name) or {}).get("overlap") for name in used):
        row.exclusive = row.in_turn = True


def talks(row: Row) -> bool:
    return any(ACTIONS[step.action].talks for step in row.steps)


def link_canaries(plan: Plan, definitions: Definitions) -> None:
    """Note the rows whose canary no service, assistant, `setup` or needed row is given."""
    if rows := [row for row in plan.rows.values() if row.canary]:
        services = definitions.reach(frozenset(("services", name) for name in plan.services)).keys
        standing = services | plan.setup.uses if plan.setup else services
        for row in rows:
            givers = (standing, row.uses, *(plan.rows[name].uses for name in needed_by(plan, [row])))
            row.unhanded = not any(("secrets", row.canary) in uses for uses in givers)
