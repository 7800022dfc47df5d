"""What differs from run to run in a request, and is left out when one is matched to its recording."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Final

from matrix.language import queries

_MONTH: Final = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:[a-z]{0,6})\b\.?"
_WEEKDAY: Final = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?"
_DAY: Final = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_TIME: Final = (
    r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-][0-9]{2}:?[0-9]{2}| UTC| GMT)?"
)
_EPOCH: Final = (
    r"\b(?=1[7-9])(?<!(?i:(?:account|acct|order|invoice|customer|phone|card|number|(?:\b|_)(?:id|no))\W{1,5}|[#+$]))"
    r"1[7-9][0-9]{8}(?:[0-9]{3}|\.[0-9]+)?\b"
)
"""Seconds or milliseconds since 1970, unless the word before it says that it is some other number."""
_DATES: Final = (
    rf"[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}(?:[T ]{_TIME})?",
    r"[0-9]{1,2}[./][0-9]{1,2}[./][0-9]{4}",
    rf"{_MONTH} +{_DAY}(?: {_TIME})?,? [0-9]{{4}}",
    rf"{_DAY} (?:of )?{_MONTH},? [0-9]{{4}}",
)
_KINDS: Final = (
    ("run.id", r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}"),
    ("uuid", r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{32}(?:-[0-9a-f]{16})?\b"),
    ("call id", r"\b(?:call|toolu|fc|ctc)_(?=[A-Za-z]*[0-9])\w+"),
    ("port", r"(?<=(?:localhost|[0-9]\.[0-9]+|\[::1\]|://[\w.-]+):)[0-9]{2,5}\b"),
    ("date", rf"(?<![0-9])(?:{_WEEKDAY},? )?(?:{'|'.join(_DATES)})(?![0-9])(?:,? \(?{_WEEKDAY}\b\)?)?"),
    ("time", rf"(?<![0-9]){_TIME}(?![0-9])|{_EPOCH}"),
    ("word", r"(?<![a-z])(?:[bdfgklmnprstvz][aeiou]){7}(?![a-z])"),
)
_NUMBERED = re.compile(r"<([a-z. ]+) ([0-9]+)>")


class Volatile:
    """The values that one request has. A reply that repeats one is recorded with its number, such as `<uuid 2>`."""

    def __init__(self, ignored: Sequence[str], folders: Iterable[str], ports: Iterable[int]) -> None:
        paths = "|".join(map(re.escape, sorted(set(folders) - {"/"}, key=len, reverse=True)))
        numbers = "|".join(map(str, ports))
        self._kinds = [
            *(("ignored", one) for one in ignored),
            *([("folder", rf"(?:{paths})(?![\w-])")] if paths else []),
            *_KINDS,
            *([("port", rf"\b(?:{numbers})\b")] if numbers else []),
        ]
        self._values: dict[str, list[str]] = {}

    def _replaced(self, text: str, replace: Callable[[str, Any], str]) -> str:
        for kind, expression in self._kinds:
            text = queries.pattern(expression).sub(partial(replace, kind), text, timeout=queries.REGEX_SECONDS)
        return text

    def _note(self, kind: str, found: Any) -> str:
        if found[0] not in (values := self._values.setdefault(kind, [])):
            values.append(found[0])
        return f"<{kind}>" if found[0] else ""

    def _number(self, kind: str, found: Any) -> str:
        values, value = self._values.get(kind, []), str(found[0])
        return f"<{kind} {values.index(value) + 1}>" if value and value in values else value

    def left_out(self, text: str) -> str:
        """Of the request."""
        return self._replaced(text, self._note)

    def numbered(self, text: str) -> str:
        """Of its reply."""
        return self._replaced(text, self._number)

    def filled(self, text: str) -> str:
        """Of a recorded reply."""

        def value(found: re.Match[str]) -> str:
            values = self._values.get(found[1], [])
            return values[int(found[2]) - 1] if 0 < int(found[2]) <= len(values) else found[0]

        return _NUMBERED.sub(value, text)
