"""Expectations about tool calls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from matrix.expect.checks import Check
from matrix.expect.matchers import code_mismatch, fits_either_way, json_mismatches
from matrix.expect.observation import Shown, ToolCall, Turn, Wording
from matrix.language import expectations as e
from matrix.language.errors import Inconclusive
from matrix.language.names import is_like
from matrix.language.shapes import Field
from matrix.language.values import MISSING

Entry = str | Mapping[str, Any]
"""A name, a glob, or {name, with, result, count}."""


def named(call: ToolCall, names: Sequence[str]) -> bool:
    return any(is_like(call.name, name) for name in names)


def _name(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry["name"]


def _difference(call: ToolCall, entry: Entry, unwanted: bool = False) -> Wording | None:
    """How a call of the right name differs from an entry."""
    for key, part, value in (("with", "arguments", call.arguments), ("result", "result", call.result)):
        if not isinstance(entry, str) and key in entry:
            if value is MISSING:
                raise Inconclusive(f"the {part} of the call to {call.name} did not show, so `{key}` cannot be checked")
            messages = json_mismatches(value, entry[key], f"in its {part} ")
            if messages and not (unwanted and fits_either_way(value, entry[key])):
                return messages[0]
    return None


def fits(call: ToolCall, entry: Entry, unwanted: bool = False) -> bool:
    return named(call, [_name(entry)]) and not _difference(call, entry, unwanted)


def may_be_absent(entry: Entry) -> bool:
    """Its `count` allows none, so it sets a limit on such calls."""
    return not isinstance(entry, str) and "count" in entry and not code_mismatch("", 0, entry["count"])


def _names(calls: Sequence[ToolCall]) -> Wording:
    return ("the calls were ", Shown([call.name for call in calls])) if calls else ("no tool was called",)


def _not_called_enough(entry: Entry, calls: Sequence[ToolCall], unwanted: bool = False) -> Wording | None:
    name, count = _name(entry), sum(fits(call, entry, unwanted or may_be_absent(entry)) for call in calls)
    if not isinstance(entry, str) and "count" in entry:
        message = code_mismatch(f"the number of calls to {name}", count, entry["count"])
        if count or not message:
            return message
    elif count:
        return None
    differences = (_difference(call, entry) for call in calls if named(call, [name]))
    if difference := next(filter(None, differences), None):
        return f"{name} was called, but ", *difference
    return f"{name} was not called; ", *_names(calls)


def forbidden(expect: Mapping[str, Any], calls: Sequence[ToolCall]) -> Iterator[Wording]:
    """What is broken by the calls that were seen, whatever others there may have been."""
    if expect.get("none") and calls:
        yield "no tool call was expected, but ", *_names(calls)
    for entry in expect.get("not_called", ()):
        fitting = any(fits(call, entry, unwanted=True) for call in calls)
        if fitting and not _not_called_enough(entry, calls, unwanted=True):
            yield f"{_name(entry)} must not be called, but ", *_names(calls)
    if "only" in expect and (others := [call for call in calls if not any(fits(call, e) for e in expect["only"])]):
        yield f"only {', '.join(map(_name, expect['only']))} may be called, but so was ", Shown(others[0].name)


def _required(expect: Mapping[str, Any], calls: Sequence[ToolCall]) -> Iterator[Wording | None]:
    for entry in expect.get("called", ()):
        yield _not_called_enough(entry, calls)
    for entry in (*expect.get("only", ()), *expect.get("order", ())):
        if not isinstance(entry, str) and "count" in entry:
            yield _not_called_enough(entry, calls)
    remaining = iter(calls)
    if not all(any(fits(call, entry) for call in remaining) for entry in expect.get("order", ())):
        yield f"the order {' → '.join(map(_name, expect['order']))} was expected, but ", *_names(calls)
    choices = expect.get("any_of")
    if choices and all(any(_not_called_enough(entry, calls) for entry in choice) for choice in choices):
        wanted = " or ".join(" + ".join(map(_name, choice)) for choice in choices)
        yield f"{wanted} was expected, but ", *_names(calls)
    if "count" in expect:
        yield code_mismatch("the number of tool calls", len(calls), expect["count"])


def mismatches(expect: Mapping[str, Any], calls: Sequence[ToolCall]) -> list[Wording]:
    return [*forbidden(expect, calls), *filter(None, _required(expect, calls))]


def only_asks_for_calls(expect: Mapping[str, Any]) -> bool:
    choices = (entry for choice in expect.get("any_of", ()) for entry in choice)
    entries = (*expect.get("called", ()), *expect.get("order", ()), *choices)
    counted = any(not isinstance(entry, str) and "count" in entry for entry in entries)
    return expect.keys() <= {"called", "order", "any_of"} and not counted


def _counted(calls: Sequence[ToolCall], expect: Mapping[str, Any]) -> Sequence[ToolCall]:
    return [call for call in calls if not call.paused] if "ignore_paused" in expect else calls


TOOLS: Final = Check(
    Field(e.TOOLS, "This turn's tool calls"),
    "calls",
    compare=lambda calls, expect: mismatches(expect, _counted(calls, expect)),
    forbidden=lambda calls, expect: forbidden(expect, _counted(calls, expect)),
    enough=only_asks_for_calls,
    lasting=True,
)


def _pause_mismatch(turn: Turn, wanted: bool | Entry) -> Iterator[Wording | None]:
    waiting = [call for call in turn.calls if call.paused]
    if not turn.paused:
        if wanted is not False:
            yield "it did not pause for approval; ", *_names(turn.calls)
    elif wanted is False:
        yield "it paused for approval", *((" of ", Shown([call.name for call in waiting])) if waiting else ())
    elif wanted is not True:
        if not waiting or any(call.outcome_unseen for call in waiting):
            raise Inconclusive("it paused, but did not show for which call; expect `paused: true`")
        if message := _not_called_enough(wanted, waiting):
            yield "it paused, but among the calls that wait, ", *message


PAUSED: Final = Check(Field(e.PAUSED, "The turn ended waiting for approval, of such a call"), "paused", _pause_mismatch)
