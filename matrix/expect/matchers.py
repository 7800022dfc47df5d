"""Matchers. Whatever is missing, empty or of the wrong type fails: a negative never holds for want of a value."""

import operator
import unicodedata
from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any, Final

from matrix.expect.files import file_mismatch
from matrix.expect.observation import Shown, Wording
from matrix.expect.untyped import retyped, retyped_paths
from matrix.language import queries
from matrix.language.errors import Inconclusive
from matrix.language.expectations import NEGATIVE
from matrix.language.queries import Selection
from matrix.language.values import MISSING, as_text, is_number, type_name

Matcher = Mapping[str, Any]
BOUNDS: Final = ("lt", "le", "gt", "ge")
_EQUALITIES: Final = ("is", "equals", "in", "contains")


def _normal(text: str, fold: bool) -> str:
    if text.isascii():
        return text.lower() if fold else text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold() if fold else text)


def same(left: Any, right: Any, fold: bool = False) -> bool:
    """Equality by JSON type: 1 is 1.0, but is neither "1" nor true."""
    if isinstance(left, str):
        return isinstance(right, str) and (left == right or _normal(left, fold) == _normal(right, fold))
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all(map(same, left, right, [fold] * len(left)))
    if isinstance(left, dict):
        if not isinstance(right, dict) or len(left) != len(right):
            return False
        if left.keys() != right.keys():
            left, right = ({_normal(key, False): item for key, item in side.items()} for side in (left, right))
        return left.keys() == right.keys() and all(same(item, right[key], fold) for key, item in left.items())
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _listing(items: list[Any]) -> Wording:
    if not 0 < len(items) <= 6:
        return "one of ", Shown(items)
    return tuple(part for item in items for part in (" or ", Shown(item)))[1:]


def _wrong_type(wanted: str, value: Any) -> Wording:
    return (f"{wanted}, not {type_name(value)}" + ("; use `each` for its items" if isinstance(value, list) else ""),)


def _equals(value: Any, operand: Any, fold: bool) -> Wording | None:
    if isinstance(value, Selection) and not isinstance(operand, list):
        if len(value) > 1:
            return "only ", Shown(operand)
        value = value[0]
    if same(value, operand, fold):
        return None
    if type_name(value) != type_name(operand) and as_text(value) == as_text(operand):
        return Shown(operand), f" (a {type_name(operand)}, not a {type_name(value)})"
    return (Shown(operand),)


def _candidates(value: Any) -> list[Any]:
    """A selection is never equal to a plain value, so a negative is also tried on each of its items."""
    return [value, *value] if isinstance(value, Selection) else [value]


def _spelled(value: Any) -> Any:
    """With each number and flag as text."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return value if value is None else as_text(value)


def _any_is(values: list[Any], unwanted: Any, fold: bool) -> bool:
    if any(same(value, unwanted, fold) for value in values):
        return True
    readings = _spelled(unwanted), _spelled(retyped(unwanted))
    if any(same(_spelled(value), reading, fold) for value in values for reading in readings):
        raise Inconclusive(
            'the value that must not be there differs from one that is only by its type, as 7 does from "7"; '
            "give it the type that the reply has"
        )
    return False


def _not_equals(value: Any, operand: Any, fold: bool) -> Wording | None:
    return ("anything but ", Shown(operand)) if _any_is(_candidates(value), operand, fold) else None


def _in(value: Any, operand: list[Any], fold: bool) -> Wording | None:
    return None if any(same(value, item, fold) for item in operand) else _listing(operand)


def _not_in(value: Any, operand: list[Any], fold: bool) -> Wording | None:
    found = any(_any_is(_candidates(value), item, fold) for item in operand)
    return ("none of ", Shown(operand)) if found else None


def _containing(wanted: bool) -> Callable[[Any, Any, bool], Wording | None]:
    def check(value: Any, operand: Any, fold: bool) -> Wording | None:
        items = operand if isinstance(operand, list) else [operand]
        if not isinstance(value, str | list):
            return _wrong_type("text or a list", value)
        if not items or (wanted and isinstance(value, str) and "" in items):
            return ("something to look for, but was given nothing",)
        text = _normal(value, fold) if isinstance(value, str) else ""
        for item in items:
            if isinstance(value, str) and not isinstance(item, str):
                return "text to look for, but ", Shown(item), f" is a {type_name(item)}; quote it"
            if isinstance(value, str):
                found = _normal(item, fold) in text
            else:
                found = any(same(one, item, fold) for one in value) if wanted else _any_is(value, item, fold)
            if found != wanted:
                return "it to contain " if wanted else "it not to contain ", Shown(item)
        return None

    return check


def _matching(wanted: bool) -> Callable[[Any, Any, bool], Wording | None]:
    def check(value: Any, operand: str, fold: bool) -> Wording | None:
        if isinstance(value, Selection) and not wanted:
            return next(filter(None, (check(item, operand, fold) for item in value)), None)
        if not isinstance(value, str):
            return _wrong_type("text", value)
        found = queries.search(_normal(operand, False), _normal(value, False), fold)
        return None if bool(found) == wanted else (f"it {'' if wanted else 'not '}to match ", Shown(operand))

    return check


def _bounded(holds: Callable[[Any, Any], bool], words: str) -> Callable[[Any, Any, bool], Wording | None]:
    def check(value: Any, operand: Any, fold: bool) -> Wording | None:
        if not is_number(value):
            return _wrong_type("a number", value)
        return None if holds(value, operand) else (words, Shown(operand))

    return check


def _type(value: Any, operand: str, fold: bool) -> Wording | None:
    whole = is_number(value) and (isinstance(value, int) or value.is_integer())
    return None if type_name(value) == operand or (operand == "integer" and whole) else (f"the type {operand}",)


def _schema(value: Any, operand: Any, fold: bool) -> Wording | None:
    from matrix.language import schemas

    if (problem := schemas.violation(value, operand)) is None:
        return None
    return f"it to fit the schema, but {problem.json_path} breaks `{problem.validator}`: ", Shown(
        problem.validator_value
    )


_OPERATORS: Final[dict[str, Callable[[Any, Any, bool], Wording | None]]] = {
    "is": _equals,
    "equals": _equals,
    "not_equals": _not_equals,
    "in": _in,
    "not_in": _not_in,
    "contains": _containing(True),
    "not_contains": _containing(False),
    "matches": _matching(True),
    "not_matches": _matching(False),
    "lt": _bounded(operator.lt, "less than "),
    "le": _bounded(operator.le, "at most "),
    "gt": _bounded(operator.gt, "more than "),
    "ge": _bounded(operator.ge, "at least "),
    "type": _type,
    "schema": _schema,
    "exists": lambda value, operand, fold: None if operand else ("it not to exist",),
}


def mismatch(label: str, value: Any, matcher: Matcher, fold: bool = False) -> Wording | None:
    """What is wrong with a value, or None if every operator holds."""
    fold = matcher.get("ignore_case", fold)
    nothing = isinstance(value, Selection) and not value
    for name, operand in matcher.items():
        if name == "ignore_case":
            continue
        if value is MISSING or nothing:
            if (name, operand) == ("exists", False) or (nothing and name == "count" and _is_zero(operand)):
                continue
            return (f"{label} {'selects nothing' if nothing else 'is missing'}",)
        if name in ("count", "each"):
            if message := _of_items(label, value, name, operand, fold):
                return message
        elif name == "equals_file":
            if message := file_mismatch(label, value, operand, lambda left, right: same(left, right, fold)):
                return message
        elif expected := _OPERATORS[name](value, operand, fold):
            return f"{label} is ", Shown(value), ", expected ", *expected
    return None


def spelled_mismatch(label: str, text: str, number: Any, matcher: Matcher, numeric: Collection[str]) -> Wording | None:
    """For text that spells a number: the `numeric` operators read the number, and the rest the text."""
    of_number = {name: operand for name, operand in matcher.items() if name in numeric}
    of_text = {name: operand for name, operand in matcher.items() if name not in numeric}
    return mismatch(label, number, of_number) or mismatch(label, text, of_text)


def _is_zero(count: Matcher) -> bool:
    return len(count) == 1 and same(count.get("is", count.get("equals")), 0)


def _of_items(label: str, value: Any, name: str, matcher: Matcher, fold: bool) -> Wording | None:
    if not isinstance(value, list):
        return f"{label} is ", Shown(value), f", expected a list for `{name}`"
    if name == "count":
        return mismatch(f"the count of {label}", len(value), matcher)
    if not value:
        return (f"{label} is an empty list, so `each` checked nothing",)
    messages = (mismatch(f"item {number} of {label}", item, matcher, fold) for number, item in enumerate(value, 1))
    return next(filter(None, messages), None)


def code_mismatch(label: str, code: int, matcher: Matcher) -> Wording | None:
    """For a status, an exit code or a count: a plain list means one of, and every operand must be a number."""
    if isinstance(matcher.get("is"), list):
        matcher = {"in": matcher["is"]}
    for name in ("not_equals", "not_in"):
        for operand in (matcher[name] if name == "not_in" else [matcher[name]]) if name in matcher else ():
            if not is_number(operand):
                return f"{label} is a number, and cannot be compared with ", Shown(operand)
    return mismatch(label, code, matcher)


def _only_excludes(matcher: Matcher) -> bool:
    operators = matcher.keys() - {"ignore_case"}
    if operators == {"each"}:
        return NEGATIVE.issuperset(matcher["each"])
    return bool(operators) and operators <= {"not_contains", "not_matches"}


def holds_for_want_of_items(document: Any, path: str, value: Any, matcher: Matcher) -> bool:
    """Whether a matcher says only what must not be among the items of a list, which is there and is empty."""
    if value != [] or not _only_excludes(matcher):
        return False
    return not isinstance(value, Selection) or queries.query(path).ends_at_an_empty_list(document)


def _json_mismatch(document: Any, path: str, matcher: Matcher, prefix: str) -> Wording | None:
    value = queries.query(path).value(document)
    if holds_for_want_of_items(document, path, value, matcher):
        return None
    message = mismatch(prefix + path, value, matcher)
    if not message and (value is MISSING or (isinstance(value, Selection) and not value)):
        for other in retyped_paths(path):
            if message := mismatch(prefix + other, queries.query(other).value(document), matcher):
                break
    return message


def json_mismatches(document: Any, matchers: list[tuple[str, Matcher]], prefix: str = "") -> list[Wording]:
    return [message for path, matcher in matchers if (message := _json_mismatch(document, path, matcher, prefix))]


def fits_either_way(document: Any, matchers: list[tuple[str, Matcher]]) -> bool:
    """For matchers that describe what is forbidden: whether each holds as it is written, or retyped."""
    for path, matcher in matchers:
        other = {name: retyped(operand) if name in _EQUALITIES else operand for name, operand in matcher.items()}
        readings = product((path, *retyped_paths(path)), (matcher, other))
        if all(_json_mismatch(document, where, what, "") for where, what in readings):
            return False
    return True
