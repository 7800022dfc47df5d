"""JSONPath queries and regular expressions. Matching keeps to a budget of time."""

import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Final

import jsonpath_rfc9535 as jsonpath
import regex
from iregexp_check import check
from jsonpath_rfc9535.filter_expressions import ComparisonExpression, FunctionExtension, RelativeFilterQuery
from jsonpath_rfc9535.function_extensions import Match
from jsonpath_rfc9535.selectors import FilterSelector
from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, AmbiguousList, AmbiguousObject, read_float, show_duration, to_json

REGEX_SECONDS: Final = 10
_DOT: Final = r"(?s)\\.|\[(?:\\.|[^\]\\])*\]|\."
_STRING_OR_MEMBER: Final = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(\.\.?)((?![0-9])(?:\w|[^\x00-\x7f])+)"""


def _bracketed(found: re.Match[str]) -> str:
    """The library's lexer refuses valid names after a dot, such as `$.名前`, and takes any name in brackets."""
    dots, name = found.groups()
    if not name or name.isascii():
        return found[0]
    return f"..['{name}']" if dots == ".." else f"['{name}']"


def _any_but_a_line_end(found: re.Match[str]) -> str:
    """That is what a dot means in an I-Regexp."""
    return r"[^\r\n]" if found[0] == "." else found[0]


class _Bounded(Match):
    """`match` or `search`, within the budget."""

    def __init__(self, whole: bool) -> None:
        self.whole = whole

    def __call__(self, string: object, expression: object) -> bool:
        if not isinstance(string, str) or not isinstance(expression, str):
            return False
        try:
            compiled = pattern(re.sub(_DOT, _any_but_a_line_end, expression)) if check(expression) else None
        except ValueError:
            compiled = None
        if compiled is None:  # the RFC has it match nothing, which a check for `count: 0` would pass on
            raise Inconclusive("a regex in a JSONPath is not an I-Regexp (RFC 9485): write [0-9], not \\d")
        return bool(_within_budget(compiled.fullmatch if self.whole else compiled.search, string))


class _Parser(jsonpath.Parser):
    """Its numbers keep their digits."""

    def parse_integer_literal(self, stream: Any) -> Any:
        return _with_digits(super().parse_integer_literal(stream))

    def parse_float_literal(self, stream: Any) -> Any:
        return _with_digits(super().parse_float_literal(stream))


class _Environment(jsonpath.JSONPathEnvironment):
    parser_class = _Parser


_ENVIRONMENT: Final = _Environment()
_ENVIRONMENT.function_extensions.update(match=_Bounded(whole=True), search=_Bounded(whole=False))


def _with_digits(literal: Any) -> Any:
    text = literal.token.value
    literal.value = int(text) if text.lstrip("-").isdigit() else read_float(text)
    return literal


class Selection(list[Any]):
    """What a query that is not singular found."""


class Query:
    """An RFC 9535 query."""

    def __init__(self, text: str) -> None:
        try:
            self._compiled = _ENVIRONMENT.compile(re.sub(_STRING_OR_MEMBER, _bracketed, text))
        except (jsonpath.JSONPathError, RecursionError, ValueError, OverflowError) as error:
            hint = "" if text.startswith("$") else " (it must start with `$`)"
            raise ValueError(f"is not a valid JSONPath: {error}{hint}") from None
        self.singular = self._compiled.singular_query()

    def all(self, document: Any) -> list[Any]:
        try:
            found = list(self._compiled.find(document).values())
        except jsonpath.JSONPathError as error:
            raise Inconclusive(f"a JSONPath could not be applied: {error}") from None
        if isinstance(document, AmbiguousObject | AmbiguousList) and to_json(found) != to_json(
            self.all(document.other)
        ):
            raise Inconclusive(f"{self._compiled} goes through a key that its object repeats with different values")
        return found

    def value(self, document: Any) -> Any:
        """A singular query's value or MISSING; any other query's Selection."""
        found = self.all(document)
        return (found[0] if found else MISSING) if self.singular else Selection(found)

    def stems(self) -> list["Query"]:
        """The query without its last segment, without its last two, and so on down to `$`."""
        segments = [str(segment) for segment in self._compiled.segments]
        return [query("$" + "".join(segments[:end])) for end in range(len(segments) - 1, -1, -1)]

    def reaches(self, document: Any) -> bool:
        """Whether the document has the place this query looks in, even if that place is empty."""
        return bool(next(stem for stem in (self, *self.stems()) if stem.singular).all(document))

    def ends_at_an_empty_list(self, document: Any) -> bool:
        """For a query that selects nothing: whether all that it got to is a list with no items."""
        reached = next(filter(None, (stem.all(document) for stem in self.stems())), None)
        return reached is not None and all(value == [] for value in reached)

    def unknown_field(self, document: Any) -> str | None:
        """A field that a filter compares, and that none of the filtered items has."""
        for stem, segment in zip(self.stems(), reversed(self._compiled.segments), strict=True):
            for selector in segment.selectors:
                for field in _compared(selector.expression) if isinstance(selector, FilterSelector) else ():
                    descends = ".." if str(segment).startswith("..") else ""
                    if not query(f"{stem._compiled}{descends}[?{field}]").all(document):
                        return field
        return None


def _compared(expression: Any) -> list[str]:
    """The fields of an item that a filter reads. One that only asks whether a field is there reads none."""
    if isinstance(expression, RelativeFilterQuery):
        return [str(expression)]
    if isinstance(expression, FunctionExtension):
        return [field for argument in expression.args for field in _compared(argument)]
    if isinstance(expression, ComparisonExpression):
        return _compared(expression.left) + _compared(expression.right)
    parts = (getattr(expression, name, None) for name in ("expression", "left", "right"))
    return [field for part in parts if part and not isinstance(part, RelativeFilterQuery) for field in _compared(part)]


query = lru_cache(maxsize=4096)(Query)


@lru_cache(maxsize=4096)
def pattern(text: str, ignore_case: bool = False) -> Any:
    try:
        return regex.compile(text, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise ValueError(f"is not a valid regex: {error}") from None


class TooSlow(Inconclusive):
    """Regexes have used up their time."""


class Budget(Struct):
    """All matching inside a `with` may take this long together. Outside of one, each match has the default."""

    seconds: float
    spent: float = 0.0
    _outer: "Budget | None" = None

    def __enter__(self) -> None:
        self._outer = _budget.get()
        _budget.set(self)

    def __exit__(self, *_: object) -> None:
        _budget.set(self._outer)


_budget: Final[ContextVar[Budget | None]] = ContextVar("budget", default=None)


def _within_budget(match: Callable[..., Any], text: str) -> Any:
    """A row's timeout cannot interrupt a regex, so it has its own. Other threads run meanwhile."""
    allowed, began = _budget.get() or Budget(REGEX_SECONDS), time.monotonic()
    try:
        if allowed.spent >= allowed.seconds:
            raise TimeoutError
        return match(text, timeout=allowed.seconds - allowed.spent, concurrent=True)
    except TimeoutError:
        allowed.spent = allowed.seconds
        raise TooSlow(f"a regex took more than {show_duration(allowed.seconds)}; simplify the pattern") from None
    finally:
        allowed.spent += time.monotonic() - began


def search(expression: str, text: str, ignore_case: bool = False) -> Any:
    """The first match."""
    return _within_budget(pattern(expression, ignore_case).search, text)
