"""A step's `capture`, applied to the channels that its action gave."""

from typing import Any

from matrix.expect.observation import NotJson, Observation, Shown, Wording
from matrix.language import queries
from matrix.language.types import Capture
from matrix.language.values import MISSING
from matrix.language.values import texts_of as texts_of


def _group(expression: str, content: Any) -> list[str]:
    match = queries.search(expression, content) if isinstance(content, str) else None
    group = match and match[1 if match.re.groups else 0]
    return [] if group is None else [group]


def find_capture(how: Capture, seen: Observation, text: str) -> tuple[list[Any], Wording]:
    """All that a capture finds, and where it looked. `text` names the channel that a regex alone searches."""
    if "header" in how:
        header = seen.value("headers").get(how["header"].lower()) if "headers" in seen.named else None
        found, where = [] if header is None else [header], f"the header {how['header']}"
    elif "json" in how:
        document = seen.value("json")
        if document is MISSING or isinstance(document, NotJson):
            return [], (f"{how['json']}, in a {text} that is not JSON,",)
        found, where = queries.query(how["json"]).all(document), how["json"]
    else:
        return _group(how["regex"], seen.value(text)), ("the regex ", Shown(how["regex"]))
    wording: Wording = (where,)
    if found and "regex" in how:
        found = [group for value in found for group in _group(how["regex"], value)]
        wording = "the regex ", Shown(how["regex"]), f" in {where}"
    return [found] if found and how.get("all") else found, wording
