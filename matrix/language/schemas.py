"""JSON Schema: which keywords are known, and validation whose regexes are bounded. Import it on first use."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any, Final, NamedTuple

import jsonschema
import referencing.exceptions

from matrix.language import queries
from matrix.language.errors import Inconclusive
from matrix.language.values import exact, is_number, members

_DRAFTS: Final = (
    jsonschema.Draft3Validator,
    jsonschema.Draft4Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft201909Validator,
    jsonschema.Draft202012Validator,
)
_ONE_OR_LIST: Final = (
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema", "else", "extends"),
    *("if", "items", "not", "oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems"),
    "unevaluatedProperties",
)
_BY_NAME: Final = ("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties")
_KNOWN: Final = frozenset(
    (
        *(keyword for draft in _DRAFTS for keyword in draft.VALIDATORS),
        *_ONE_OR_LIST,
        *_BY_NAME,
        *("$anchor", "$comment", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary", "id"),
        *("contentEncoding", "contentMediaType", "default", "deprecated", "description", "examples", "title"),
        *("maxContains", "minContains", "readOnly", "writeOnly"),
        *("components", "discriminator", "example", "externalDocs", "nullable", "xml"),  # OpenAPI's
    )
)


class Stranger(NamedTuple):
    """A keyword that no draft has, which a validator would pass over."""

    holder: dict[str, Any]
    keyword: str
    near: str | None
    """The known keyword that it nearly spells."""


def _near(keyword: str) -> str | None:
    """One slip away, or two in a long word; letter case and separators do not count."""
    word = re.sub(r"[-_$ ]", "", keyword.lower())
    slips, known = min((_slips(word, known.lower().lstrip("$")), known) for known in _KNOWN)
    allowed = 0 if len(known.lstrip("$")) < 4 else 1 if len(known) < 8 else 2
    return known if slips <= allowed else None


def _slips(one: str, other: str) -> int:
    """How many letters are added, dropped, changed or swapped."""
    if abs(len(one) - len(other)) > 2:
        return 3
    rows = [list(range(len(other) + 1))]
    for i, a in enumerate(one, 1):
        rows.append([i])
        for j, b in enumerate(other, 1):
            ways = [rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (0 if a == b else 1)]
            if i > 1 and j > 1 and (a, b) == (other[j - 2], one[i - 2]):
                ways.append(rows[i - 2][j - 2] + 1)
            rows[i].append(min(ways))
    return rows[-1][-1]


def strangers(schema: Any) -> Iterator[Stranger]:
    if isinstance(schema, list):
        for item in schema:
            yield from strangers(item)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in _ONE_OR_LIST:
                yield from strangers(value)
            elif keyword in _BY_NAME and isinstance(value, dict):
                yield from strangers(list(value.values()))
            elif keyword == "components" and isinstance(value, dict):
                yield from strangers({"$defs": value.get("schemas")})
            elif keyword not in _KNOWN and not keyword.startswith("x-"):
                yield Stranger(schema, keyword, _near(keyword))


def _pattern(validator: Any, expression: str, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not queries.search(expression, value):
        yield jsonschema.ValidationError("it does not match")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    for expression, inner in patterns.items():
        for key in value if isinstance(value, dict) else ():
            if queries.search(expression, key):
                yield from validator.descend(value[key], inner, path=key, schema_path=expression)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
    """The library's own check, given the keys that a pattern covers by name."""
    if isinstance(value, dict):
        patterns = schema.get("patternProperties", ())
        covered = [key for key in value if any(queries.search(expression, key) for expression in patterns)]
        named = {"properties": dict.fromkeys([*schema.get("properties", ()), *covered], True)}
        yield from jsonschema.Draft202012Validator.VALIDATORS["additionalProperties"](validator, allowed, value, named)


def _try_key_patterns(value: Any, schema: Any) -> None:
    """The library's `unevaluatedProperties` matches keys with no time limit, so they are first matched with one."""
    keywords = list(members(schema))
    if any(keyword == "unevaluatedProperties" for keyword, _ in keywords):
        patterns = {pattern for keyword, inner in keywords if keyword == "patternProperties" for pattern in inner}
        for expression, key in product(patterns, {key for key, _ in members(value)}):
            queries.search(expression, key)


def _multiple_of(validator: Any, divisor: Any, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    """By decimal digits: as floats, 0.07 is no multiple of 0.01."""
    if not is_number(value):
        return
    numbers = exact(value), exact(divisor)
    if not all(number.is_finite() and abs(number.adjusted()) < 10_000 for number in numbers):
        raise Inconclusive("a number is too large or too small for `multipleOf`")
    if not divisor or Fraction(numbers[0]) % Fraction(numbers[1]):
        yield jsonschema.ValidationError("it is not a multiple")


@cache
def _validator(draft: Any) -> Any:
    """A keyword of another draft is known, so it must be enforced, and not passed over."""
    keywords = {name: check for other in (*_DRAFTS, draft) for name, check in other.VALIDATORS.items()}
    bounded = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if draft is jsonschema.Draft3Validator:
        return jsonschema.validators.extend(draft, bounded)  # type: ignore[no-untyped-call,unused-ignore]
    if draft is jsonschema.Draft4Validator:  # there these are flags, which `minimum` and `maximum` read
        del keywords["exclusiveMinimum"], keywords["exclusiveMaximum"]

    def nullable_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[Any]:
        if value is not None or schema.get("nullable") is not True:
            yield from draft.VALIDATORS["type"](validator, types, value, schema)

    keywords |= bounded | {"type": nullable_type, "multipleOf": _multiple_of, "divisibleBy": _multiple_of}
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call,unused-ignore]


def violation(value: Any, schema: Any) -> jsonschema.ValidationError | None:
    """The most telling way in which a value breaks a schema."""
    draft = jsonschema.validators.validator_for(schema)
    body = {keyword: item for keyword, item in schema.items() if keyword != "$schema"}  # or `$ref: "#"` picks anew
    validator = _validator(draft)(body, registry=referencing.Registry(), format_checker=draft.FORMAT_CHECKER)
    try:
        _try_key_patterns(value, body)
        problem: jsonschema.ValidationError | None = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except referencing.exceptions.Unresolvable as error:  # the empty registry fetches nothing
        raise Inconclusive(f"the schema's $ref {error.ref} is not within the schema") from None
    except (jsonschema.exceptions.UnknownType, TypeError, AttributeError, ValueError, RecursionError, re.error):
        raise Inconclusive(
            "the schema cannot be applied: it refers to itself, or a keyword has a wrong value"
        ) from None
    return problem
