"""JSON-like values: reading them, writing them as text, and durations."""

import json
import math
import re
from typing import Any, Final

MIB: Final = 1 << 20
BODY_LIMIT: Final = 32 * MIB


class _Missing:
    def __repr__(self) -> str:
        return "missing"


MISSING: Final = _Missing()


class WrittenInt(int):
    """A number that remembers its spelling (`0755`), for the places where it is used as text."""

    text: str


class WrittenFloat(float):
    """As WrittenInt: `1.10` is not `1.1` in an id, a header or a command."""

    text: str


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def type_name(value: Any) -> str:
    """The JSON type of a value."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "string" if isinstance(value, str) else "array" if isinstance(value, list) else "object"


to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return value.text if isinstance(value, WrittenInt | WrittenFloat) else to_json(value)


def _no_constant(name: str) -> Any:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_no_constant).decode


def parse_json(text: str) -> Any:
    """The value of strict JSON text, or MISSING."""
    try:
        return _decode(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return MISSING


def json_or_text(value: Any) -> Any:
    """Unwrap an object or array that arrived as JSON text, as tool arguments and results often do."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") and (parsed := parse_json(value)) is not MISSING:
        return parsed
    return value


_UNITS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
DURATION_PATTERN: Final = r"^([0-9]{1,12}(?:\.[0-9]+)?) ?(ms|s|m|h|d|)$"


def parse_duration(value: Any) -> float:
    """Seconds."""
    if is_number(value) and 0 <= value < 1e12:
        return float(value)
    if isinstance(value, str) and (found := re.match(DURATION_PATTERN, value)):
        return float(found[1]) * _UNITS[found[2]]
    raise ValueError("must be a duration such as 250ms, 30s, 5m, 24h, 7d or a number of seconds")


def show_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{math.ceil(seconds * 1000)}ms"
    unit = next((unit for unit in "dhm" if seconds >= 2 * _UNITS[unit]), "s")
    return f"{round(seconds / _UNITS[unit], 1):g}{unit}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
