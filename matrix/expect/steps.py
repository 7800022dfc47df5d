"""A step's `expect` and `capture`, applied to what its runner saw."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final

from matrix import queries
from matrix.errors import Inconclusive
from matrix.expect import tools
from matrix.expect.matchers import Message, code_mismatch, json_mismatches, mismatch
from matrix.observation import Finding, Observation, Shown, error, failure
from matrix.values import MISSING, parse_json, show_duration

_DEFAULTS: Final[dict[str, dict[str, Any]]] = {
    "shell": {"exit": {"is": 0}},
    "http": {"status": None},
    "mcp": {"is_error": {"is": False}},
}
_BY_THE_ENGINE: Final = ("changed", "unchanged", "judge")
_KNOWN_EARLY: Final = ("status", "headers", "unreachable")
"""These can be seen to be broken even when the rest of the reply never came."""


def document_of(seen: Observation) -> Any:
    """The observation as JSON, or MISSING."""
    if "json" not in seen.values:
        text = seen.value(seen.text_key)
        seen.values["json"] = parse_json(text) if isinstance(text, str) else MISSING
    return seen.value("json")


def _not_json(seen: Observation) -> Message:
    return f"the {seen.text_key} is not JSON: ", Shown(seen.value(seen.text_key))


def _status(seen: Observation, matcher: Any) -> Iterator[Message | None]:
    status = seen.values["status"]
    if matcher is not None:
        yield code_mismatch("status", status, matcher)
    elif not 200 <= status < 300:
        yield (f"status is {status}, expected 2xx",)


def _statuses(seen: Observation, matchers: Any) -> Iterator[Message | None]:
    counts = Counter(copy.values["status"] for copy in seen.copies)
    tally = ", ".join(f"{count} × {status}" for status, count in sorted(counts.items()))
    for status, matcher in matchers:
        if message := code_mismatch(f"the number of {status} replies", counts[status], matcher):
            yield *message, f" (the race gave {tally})"


def _headers(seen: Observation, matchers: Any) -> Iterator[Message | None]:
    for name, matcher in matchers:
        yield mismatch(f"header {name}", seen.values["headers"].get(name.lower(), MISSING), matcher)


def _json(seen: Observation, matchers: Any) -> Iterator[Message | None]:
    document = document_of(seen)
    yield from [_not_json(seen)] if document is MISSING else json_mismatches(document, matchers)


def _time(seen: Observation, matcher: Any) -> Iterator[Message | None]:
    if mismatch("time", seen.seconds, matcher):
        words = {"lt": "under", "le": "at most", "gt": "over", "ge": "at least"}
        limits = [f"{words[name]} {show_duration(limit)}" for name, limit in matcher.items() if name in words]
        yield (f"it took {show_duration(seen.seconds)}, expected {' and '.join(limits) or 'another time'}",)


def _unreachable(seen: Observation, _: Any) -> Iterator[Message | None]:
    if not seen.values["unreachable"]:
        answer = f"answered {seen.values['status']}" if "status" in seen.values else "accepted the connection"
        yield (f"it {answer}, expected it to be unreachable",)


_CHECKS: Final[dict[str, Callable[[Observation, Any], Iterator[Message | None]]]] = {
    "status": _status,
    "statuses": _statuses,
    "headers": _headers,
    "json": _json,
    "time": _time,
    "unreachable": _unreachable,
    "exit": lambda seen, matcher: iter([code_mismatch("the exit code", seen.values["exit"], matcher)]),
}


def _check_one(seen: Observation, key: str, matcher: Any) -> list[Finding]:
    if key == "tools":
        assert seen.turn
        if seen.error:
            return [failure(*message) for message in tools.forbidden(matcher, seen.turn.calls)]
        return tools.check_tools(matcher, seen.turn)
    if seen.error and not (key in _KNOWN_EARLY and key in seen.values):
        return []
    if seen.copies and key not in ("statuses", "time"):
        return next(filter(None, (_check_one(copy, key, matcher) for copy in seen.copies)), [])
    check = _CHECKS.get(key)
    messages = check(seen, matcher) if check else [mismatch(key, seen.value(key), matcher)]
    return [failure(*message) for message in messages if message]


def abnormal_exit(code: int) -> str | None:
    """An exit code that says the command never did its work."""
    if code in (126, 127):
        return f"exit code {code}: a command {'could not be run' if code == 126 else 'was not found'}"
    return f"exit code {code}: a command was killed by signal {code - 128}" if 128 < code < 160 else None


def _names_code(matcher: Mapping[str, Any], code: int) -> bool:
    operands = [matcher[name] for name in ("is", "equals", "in") if name in matcher]
    return any(code in (operand if isinstance(operand, list) else [operand]) for operand in operands)


def check_step(action: str, expect: Mapping[str, Any], seen: Observation) -> list[Finding]:
    wanted = {**_DEFAULTS.get(action, {}), **expect}
    if "statuses" in wanted or "unreachable" in wanted:
        del wanted["status"]
    if action == "shell" and not seen.error and not _names_code(wanted["exit"], seen.values["exit"]):
        seen.error = abnormal_exit(seen.values["exit"])
    findings = []
    for key, matcher in wanted.items():
        if key not in _BY_THE_ENGINE:
            try:
                findings += [finding._replace(key=key) for finding in _check_one(seen, key, matcher)]
            except Inconclusive as problem:
                findings.append(error(str(problem))._replace(key=key))
    return [*findings, error(seen.error)] if seen.error else findings


def find_capture(how: Mapping[str, Any], seen: Observation) -> tuple[list[Any], Message]:
    """All that a capture finds, and where it looked."""
    if "header" in how:
        header = seen.values["headers"].get(how["header"].lower())
        return [] if header is None else [header], (f"the header {how['header']}",)
    if "regex" in how:
        match = queries.search(how["regex"], seen.value(seen.text_key))
        group = match and match[1 if match.re.groups else 0]
        return [] if group is None else [group], ("the regex ", Shown(how["regex"]))
    document = document_of(seen)
    if document is MISSING:
        return [], (f"{how['json']}, in a {seen.text_key} that is not JSON,",)
    found = queries.query(how["json"]).all(document)
    return [found] if found and how.get("all") else found, (how["json"],)
