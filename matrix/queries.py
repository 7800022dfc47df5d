"""JSONPath queries and regular expressions. Both libraries are imported when first needed."""

import re
from functools import lru_cache
from typing import Any, Final

from matrix.errors import Inconclusive
from matrix.values import MISSING

REGEX_SECONDS: Final = 10
_NAME_OR_INDEX = r"\.([A-Za-z_][A-Za-z0-9_]*)|\[(0|[1-9][0-9]{0,8})\]"
_PLAIN = re.compile(rf"\$(?:{_NAME_OR_INDEX})*")
_STRING_OR_MEMBER = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(\.\.?)([A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*)"""
)


def _bracketed(found: re.Match[str]) -> str:
    """The library's lexer refuses valid names after a dot, such as `$.名前`, and takes any name in brackets."""
    dots, name = found.groups()
    return found[0] if not name or name.isascii() else f"{dots * (len(dots) == 2)}['{name}']"


class Selection(list[Any]):
    """What a query that is not singular found."""


class Query:
    """An RFC 9535 query. Plain chains such as `$.a[0].b` are walked here, which spares most runs the import."""

    def __init__(self, text: str) -> None:
        self._keys: list[str | int] | None = None
        self.singular = True
        if _PLAIN.fullmatch(text):
            self._keys = [name or int(index) for name, index in re.findall(_NAME_OR_INDEX, text)]
            return
        import jsonpath_rfc9535 as library

        try:
            self._compiled = library.compile(_STRING_OR_MEMBER.sub(_bracketed, text))
        except (library.JSONPathError, RecursionError, ValueError, OverflowError) as error:
            hint = "" if text.startswith("$") else " (it must start with `$`)"
            raise ValueError(f"is not a valid JSONPath: {error}{hint}") from None
        self.singular = self._compiled.singular_query()

    def all(self, document: Any) -> list[Any]:
        if self._keys is None:
            from jsonpath_rfc9535 import JSONPathError

            try:
                return self._compiled.find(document).values()  # type: ignore[return-value,unused-ignore]
            except JSONPathError as error:
                raise Inconclusive(f"a JSONPath could not be applied: {error}") from None
        for key in self._keys:
            if isinstance(key, str):
                if not isinstance(document, dict) or key not in document:
                    return []
            elif not isinstance(document, list) or key >= len(document):
                return []
            document = document[key]
        return [document]

    def value(self, document: Any) -> Any:
        """A singular query's value or MISSING; any other query's Selection."""
        found = self.all(document)
        return (found[0] if found else MISSING) if self.singular else Selection(found)

    def reaches(self, document: Any) -> bool:
        """Whether the document has the place this query looks in, even if that place is empty."""
        if self.singular:
            return bool(self.all(document))
        segments = [str(segment) for segment in self._compiled.segments]
        stems = (query("$" + "".join(segments[:end])) for end in range(len(segments) - 1, -1, -1))
        return bool(next(stem for stem in stems if stem.singular).all(document))


query = lru_cache(maxsize=4096)(Query)


@lru_cache(maxsize=4096)
def pattern(text: str, ignore_case: bool = False) -> Any:
    import regex

    try:
        return regex.compile(text, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise ValueError(f"is not a valid regex: {error}") from None


def search(expression: str, text: str, ignore_case: bool = False) -> Any:
    """The first match. A row's timeout cannot interrupt a regex, so the search has its own."""
    try:
        return pattern(expression, ignore_case).search(text, timeout=REGEX_SECONDS)
    except TimeoutError:
        raise Inconclusive(f"a regex search took more than {REGEX_SECONDS}s; simplify the pattern") from None
