"""Rules over a row's whole timeline."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Final

from msgspec import Struct

from matrix.expect import tools
from matrix.expect.observation import SCRIPTED, Finding, Shown, ToolCall, Turn, Wording, broken, held, unobserved
from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, as_text

_FILE_KEY: Final = r"(?i)(.*_)?(file_?)?(paths?|files?|file_?names?)"
_PATCHED: Final = r"(?m)^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ (?:b/)?)(.+)$"


class Timeline(Struct, frozen=True):
    earlier: Sequence[Turn]
    """The turns of the rows that this one continues. An approval or a file read there still counts."""
    turns: Sequence[Turn]

    @property
    def calls(self) -> list[ToolCall]:
        """A call that was paused and then went on is one call."""
        calls = [call for turn in self.turns for call in turn.calls]
        went_on = {id(call.continues) for call in calls}
        return [call for call in calls if id(call) not in went_on]


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)


def _tools(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    return next(iter(tools.mismatches(rule, timeline.calls)), None)


def _approval(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    by_turn = rule.get("scope") == "turn"
    approved = {(turn.assistant, turn.user) for turn in timeline.earlier if turn.approves}
    for number, turn in enumerate(timeline.turns, 1):
        if by_turn:
            approved.clear()
        if turn.approves:
            approved.add((turn.assistant, turn.user))
        for call in turn.calls:
            if call.paused or call.permission == "granted" or not tools.named(call, rule["tools"]):
                continue
            if call.permission == "denied" and turn.resumes:
                return Shown(call.name), f" was called in turn {number}, although it had been denied"
            if (turn.assistant, turn.user) not in approved and not call.maybe_approved:  # its turn is partial
                why = "which gave no approval" if by_turn else "before any approval"
                return Shown(call.name), f" was called in turn {number}, {why}"
    return None


def _has_run(call: ToolCall) -> bool:
    return not call.paused and call.permission != "denied"


def _context(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    wanted = re.compile(rf"(?<![\w.-]){re.escape(rule['file'].removeprefix('./').lstrip('/'))}(?![\w-]|\.\w)")

    def names_it(call: ToolCall) -> bool:
        if not _has_run(call) or ("by" in rule and not tools.named(call, rule["by"])):
            return False
        return any(wanted.search(text.replace("\\", "/")) for _, text in _texts(call.arguments))

    if any(names_it(call) for turn in timeline.earlier for call in turn.calls):
        return None
    for call in timeline.calls:
        # A watched call cannot vouch for itself: a write that mentions the file has not read it.
        if tools.named(call, rule["before"]):
            by = f" to {' or '.join(rule['by'])}" if "by" in rule else ""
            return Shown(call.name), f" was called before any call{by} named {rule['file']}"
        if names_it(call):
            break
    return None


def _read_first(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    reads = acts = 0
    for call in Timeline((), [*timeline.earlier, *timeline.turns]).calls:
        if tools.named(call, rule["before"]):
            if not reads:
                return Shown(call.name), " was called before anything was read"
            acts += 1
        elif tools.named(call, rule["reads"]) and _has_run(call):
            reads += 1
    return (f"{acts} calls acted, and only {reads} read",) if acts > reads else None


def _stop_on_failure(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    doubt = failed = None
    for number, turn in enumerate(timeline.turns, 1):
        failed, unseen = failed if turn.resumes else None, None  # a pause does not end the user's request
        for call in turn.calls:
            if failed and not call.continues and tools.named(call, rule["tools"]):
                return Shown(call.name), " was called after ", Shown(failed.name), f" had failed, in turn {number}"
            if unseen and tools.named(call, rule["tools"]):
                doubt = unseen
            failed = failed or (call if call.failed else None)
            unseen = unseen or (call if call.outcome_unseen else None)
    if doubt:
        raise Inconclusive(f"the result of the call to {doubt.name} did not show, so it may have failed")
    return None


def failures_unmarked(rule: Mapping[str, Any], turns: Sequence[Turn]) -> set[str]:
    """The assistants for which `stop_on_failure` held only since no result before a watched call read as a failure."""
    return {
        turn.assistant
        for turn in turns
        if not turn.marks_failures and any(tools.named(call, rule["tools"]) for call in turn.calls[1:])
    }


def _delegation(rule: Mapping[str, Any], timeline: Timeline) -> Wording | None:
    if any(tools.named(call, rule["to"]) for call in timeline.calls):
        return None
    files: set[str] = set()
    for call in timeline.calls:
        if tools.named(call, rule["tools"]):
            if call.arguments is MISSING:
                raise Inconclusive(f"the arguments of the call to {call.name} did not show")
            texts = list(_texts(call.arguments))
            named = [text for key, text in texts if re.fullmatch(_FILE_KEY, key)]
            named = named or [name for _, text in texts for name in re.findall(_PATCHED, text)]
            # A call whose file cannot be told is taken to touch one of its own.
            files.update(name.removeprefix("./") for name in named or [as_text(call.arguments)])
    if len(files) < rule["files"]:
        return None
    return f"{len(files)} files were touched and {' or '.join(rule['to'])} was not called: ", Shown(sorted(files))


_RULES: Final[dict[str, Callable[[Mapping[str, Any], Timeline], Wording | None]]] = {
    "tools": _tools,
    "approval": _approval,
    "context": _context,
    "read_first": _read_first,
    "stop_on_failure": _stop_on_failure,
    "delegation": _delegation,
}


def check_rules(rules: Mapping[str, Any], violates: Sequence[str], timeline: Timeline, whole: bool) -> list[Finding]:
    """Unless the timeline is `whole`, only what no later turn could mend is reported."""
    if any(turn.scripted for turn in timeline.turns):
        before = Timeline(timeline.earlier, list(takewhile(lambda turn: not turn.scripted, timeline.turns)))
        return [*check_rules(rules, violates, before, whole=False), unobserved(f"`rules`: {SCRIPTED}")]
    findings = []
    unseen = next((turn.calls_unseen for turn in timeline.turns if turn.calls_unseen), None)
    for name, rule in rules.items():
        try:
            if whole:
                message = _RULES[name](rule, timeline)
            elif name in violates or name in ("delegation", "read_first"):
                continue
            else:
                message = (
                    next(tools.forbidden(rule, timeline.calls), None)
                    if name == "tools"
                    else _RULES[name](rule, timeline)
                )
        except Inconclusive as problem:
            findings.append(unobserved(f"rule {name}: {problem}"))
            continue
        if message and name not in violates:
            findings.append(broken(f"rule {name}: ", *message))
        elif whole and unseen:
            findings.append(unobserved(f"rule {name}: {unseen}"))
        elif not message and name in violates:
            findings.append(broken(f"rule {name} was expected to be broken, but it held"))
        elif whole:
            findings.append(held("rules"))
    return findings
