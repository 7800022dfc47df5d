"""JSON-like values: reading them, writing them as text, and durations."""

import json
import math
import operator
import random
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, Final

MIB: Final = 1 << 20
BODY_LIMIT: Final = 32 * MIB


class _Missing:
    def __repr__(self) -> str:
        return "missing"

    def __reduce__(self) -> str:
        return "MISSING"  # so that a copy is the same object


MISSING: Final = _Missing()


class WrittenInt(int):
    """A number that remembers its spelling (`0755`), for the places where it is used as text."""

    text: str


class Untyped(str):
    """Text that a template gave. From `--var`, a CSV file or a header, `7` may well mean the number."""


def exact(number: float) -> Decimal:
    """A number with the digits that it was written with."""
    if isinstance(number, WrittenFloat) and not number.text[-1].isalpha():
        return Decimal(number.text)
    return Decimal(float.__repr__(number) if isinstance(number, float) else number)


def _by_digits(compare: Callable[[Any, Any], bool]) -> Callable[[float, Any], Any]:
    def method(self: float, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = exact(self), exact(other)
        return compare(math.nan, 0) if left.is_nan() or right.is_nan() else compare(left, right)

    return method


class WrittenFloat(float):
    """As WrittenInt: `1.10` is not `1.1` in an id, a header or a command. It is compared by all of its digits, so that
    matchers, JSONPath filters and schemas all tell 0.10000000000000000001 from 0.1."""

    text: str

    __eq__ = _by_digits(operator.eq)
    __ne__ = _by_digits(operator.ne)
    __lt__ = _by_digits(operator.lt)
    __le__ = _by_digits(operator.le)
    __gt__ = _by_digits(operator.gt)
    __ge__ = _by_digits(operator.ge)

    def __hash__(self) -> int:
        return hash(exact(self)) if self.is_integer() else float.__hash__(self)

    def is_integer(self) -> bool:
        digits = exact(self)
        return digits.is_finite() and digits == digits.to_integral_value()


def read_float(text: str) -> float:
    """A plain float where that loses nothing, as is usual."""
    number = float(text)
    if repr(number) == text and -1e15 < number < 1e15:
        return number
    if len(text.lower().partition("e")[2].lstrip("+-0")) > 9:
        raise ValueError("the exponent is too large")
    written = WrittenFloat(number)
    written.text = text
    return written


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def type_name(value: Any) -> str:
    """The JSON type of a value."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "string" if isinstance(value, str) else "array" if isinstance(value, list) else "object"


_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
_encode_strictly = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_YAML_FLOAT: Final = r"\+?(-?)0*([0-9]*)(?:(\.[0-9]+)|\.)?([eE].*)?"


Keys = tuple[str | int, ...]


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, (list, tuple)) else ()


def nodes(value: Any) -> Iterator[tuple[Keys, Any]]:
    """A document and all that is in it, in order, each with the keys that lead to it."""
    yield (), value
    pending: list[tuple[Keys, Iterator[tuple[Any, Any]]]] = [((), iter(children(value)))]
    while pending:
        keys, rest = pending[-1]
        for key, item in rest:
            yield (*keys, key), item
            if isinstance(item, (dict, list, tuple)):
                pending.append(((*keys, key), iter(children(item))))
                break
        else:
            pending.pop()


def members(value: Any) -> Iterator[tuple[str, Any]]:
    """Those of every object in a document."""
    return ((keys[-1], item) for keys, item in nodes(value) if keys and isinstance(keys[-1], str))


def _holds_written_float(value: Any) -> bool:
    """Every value that is written as JSON comes through here, and `nodes` would take several times as long."""
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, (list, tuple)):
            pending += item
        elif isinstance(item, WrittenFloat):
            return True
    return False


def _with_all_digits(value: Any, encode: Callable[[Any], str]) -> str:
    if isinstance(value, dict):
        pairs = [f"{encode(as_text(key))}: {_with_all_digits(item, encode)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join([_with_all_digits(item, encode) for item in value]) + "]"
    if isinstance(value, WrittenFloat) and (found := re.fullmatch(_YAML_FLOAT, value.text)):
        sign, whole, fraction, exponent = found.groups("")  # YAML has `+1.`, `.5` and `01.5`, which JSON has not
        return sign + (whole or "0") + (fraction + exponent or ".0")
    return encode(value)


def to_json(value: Any) -> str:
    if type(value) is int:
        return str(value)
    return _with_all_digits(value, _encode) if _holds_written_float(value) else _encode(value)


def to_strict_json(value: Any) -> str:
    """For sending. A number that JSON cannot express is a ValueError."""
    return _with_all_digits(value, _encode_strictly)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return value.text if isinstance(value, (WrittenInt, WrittenFloat)) else to_json(value)


def _no_constant(name: str) -> Any:
    raise ValueError(f"{name} is not JSON")


class AmbiguousObject(dict[str, Any]):
    """A document in which some object repeats a key with different values. Parsers disagree on which one counts."""

    other: Any
    """The same document, as a parser that chooses otherwise reads it."""


class AmbiguousList(list[Any]):
    other: Any


def _choosing_otherwise(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    last = dict(pairs)
    if len(last) == len(pairs):
        return last
    return last | {key: value for key, value in pairs if to_json(value) != to_json(last[key])}


class _Repeated(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise _Repeated
    return made


_USUAL, _LAST_COUNTS, _ANOTHER_COUNTS = (
    json.JSONDecoder(object_pairs_hook=hook, parse_float=read_float, parse_constant=_no_constant)
    for hook in (_object, dict, _choosing_otherwise)
)


def parse_json(text: str) -> Any:
    """The value of strict JSON text, or MISSING."""
    text = text.removeprefix("\ufeff")
    try:
        try:
            return _USUAL.decode(text)
        except _Repeated:
            last = _LAST_COUNTS.decode(text)
            document = AmbiguousObject(last) if isinstance(last, dict) else AmbiguousList(last)
            document.other = _ANOTHER_COUNTS.decode(text)
            return document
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


def made_up_word(syllables: int = 7, chance: random.Random | None = None) -> str:
    """One that can be said, and that nothing else holds."""
    chance = chance or random.SystemRandom()
    return "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(syllables))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy in which each text, but for the keys, is changed."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return changed if isinstance(value, str) and (changed := change(value)) != value else value


def texts_of(value: Any) -> list[str]:
    """A secret that is an object or a list is made of several."""
    return [as_text(item) for _, item in nodes(value) if not isinstance(item, dict | list | tuple | bool | None)]
