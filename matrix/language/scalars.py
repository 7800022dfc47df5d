"""The shapes of single values."""

import re
from datetime import date
from typing import Any, Final

from matrix.language import queries
from matrix.language.errors import Place, nearest
from matrix.language.reader import Map, plain_scalar
from matrix.language.shapes import Notes, Scalar
from matrix.language.templates import Template, in_body, in_graphql, in_jsonpath, in_path, in_regex
from matrix.language.values import DURATION_PATTERN, as_text, is_number, parse_duration

_TEXT_SCHEMA: Final = {"type": ["string", "number", "boolean"]}
_DURATION_SCHEMA: Final = {"type": ["string", "number"], "pattern": DURATION_PATTERN, "minimum": 0}
_RATE_PATTERN: Final = r"^([0-9]{1,9}(?:\.[0-9]{1,9})?) ?/ ?(s|m|h)$"
_TOKEN: Final = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        raise ValueError("has no value; text that starts with `#` must be quoted")
    if isinstance(value, (dict, list)):
        raise ValueError("must be text; quote it if it holds `: ` or starts with `[` or `{`")
    return as_text(value)


def _filled(value: Any) -> str:
    if not (text := _text(value)).strip():
        raise ValueError("must not be empty")
    return text


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _true(value: Any) -> bool:
    if value is not True:
        raise ValueError("can only be true; leave it out otherwise")
    return True


def _false(value: Any) -> bool:
    if value is not False:
        raise ValueError("can only be false, or a mapping")
    return False


def _number(value: Any) -> Any:
    if not is_number(value):
        raise ValueError("must be a number")
    return value


def _positive_duration(value: Any) -> float:
    if not (seconds := parse_duration(value)):
        raise ValueError("must be longer than zero")
    return seconds


def _share(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"[0-9]*\.?[0-9]+", value):
        value = float(value)  # from --var or a CSV file
    if not is_number(value) or not 0 < value <= 1:
        raise ValueError("must be a number above 0 and at most 1, such as 0.95")
    return float(value)


def _date(value: Any) -> str:
    try:
        return date.fromisoformat(value if isinstance(value, str) else "").isoformat()
    except ValueError:
        raise ValueError("must be a date, written YYYY-MM-DD") from None


def _regex(value: Any) -> str:
    queries.pattern(text := _filled(value))
    return text


def _jsonpath(value: Any) -> str:
    queries.query(text := _filled(value))
    return text


def _json_schema(value: Any) -> Any:
    import jsonschema

    if not isinstance(value, dict) or not value:
        raise ValueError("must be a JSON Schema: a mapping that is not empty")
    try:
        jsonschema.validators.validator_for(value).check_schema(value)
    except (jsonschema.SchemaError, TypeError, AttributeError) as error:
        raise ValueError(f"is not a valid JSON Schema: {getattr(error, 'message', error)}") from None
    return value


def _url(value: Any) -> str:
    if not re.match(r"https?://[^/?#\s]", text := _text(value).strip(), re.IGNORECASE):
        raise ValueError("must be a URL that starts with http:// or https://")
    return text


def _offset(value: Any) -> float:
    if isinstance(value, str) and value.startswith("-"):
        return -parse_duration(value[1:])
    return -parse_duration(-value) if is_number(value) and value < 0 else parse_duration(value)


def _address(value: Any) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})", _text(value).strip())
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError("must be HOST:PORT, with an IPv6 address in brackets")
    return found[1] or found[2], int(found[3])


def _rate(value: Any) -> float:
    """Requests a second."""
    found = re.fullmatch(_RATE_PATTERN, _text(value))
    if not found or not float(found[1]):
        raise ValueError("must be a rate above zero, such as 10/s, 30/m or 100/h")
    return float(found[1]) / parse_duration(f"1{found[2]}")


def _database_url(value: Any) -> str:
    if not re.match(r"(sqlite|postgres|postgresql|mysql|mariadb)(\+\w+)?://", text := _text(value).strip()):
        raise ValueError("must be sqlite:///PATH, postgresql://… or mysql://…")
    return text


def whole(low: int, high: int) -> Scalar:
    def parse(value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,12}", value):
            value = int(value)  # from --var or a CSV file
        if not is_number(value) or not low <= value <= high or value != int(value):
            raise ValueError(f"must be a whole number from {low} to {high}")
        return int(value)

    return Scalar(f"a whole number, {low} to {high}", parse, {"type": "integer", "minimum": low, "maximum": high})


def one_of(*choices: str, templated: bool = False) -> Scalar:
    def parse(value: Any) -> str:
        if (text := as_text(value)) not in choices:
            raise ValueError(f"cannot be `{text}`{nearest(text, choices)}")
        return text

    allowed = [*choices, *([None] if "null" in choices else [])]
    return Scalar(" or ".join(f"`{choice}`" for choice in choices), parse, {"enum": allowed}, templated=templated)


def spelled(label: str, expression: str, templated: bool = False) -> Scalar:
    def parse(value: Any) -> str:
        if not re.fullmatch(expression, text := _text(value)):
            raise ValueError(f"must be {label}")
        return text

    return Scalar(label, parse, _TEXT_SCHEMA, templated=templated)


class _Flag(Scalar):
    def accept(self, value: Any) -> Any:
        """Text from --var, the environment or a CSV file may spell it."""
        return self.parse(plain_scalar(value) if isinstance(value, str) else value)


class _Script(Scalar):
    def template(self, template: Template, notes: Notes) -> Any:
        raise ValueError(
            "has a template in its script text, where data could become code. Pass the value in `env` and read it as "
            f'"$NAME": {{run: …, env: {{NAME: "${{{{ {template.refs[0]} }}}}"}}}}, or write the command as a list'
        )


class _Sql(Scalar):
    def template(self, template: Template, notes: Notes) -> Any:
        raise ValueError(
            "has a template in its SQL, where data could become code. Write :name there, and pass the value in "
            f'`params`: {{name: "${{{{ {template.refs[0]} }}}}"}}'
        )


class _CheckingSchema(Scalar):
    """A schema that a verdict rests on. A misspelt keyword in it would check nothing."""

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        from matrix.language import schemas

        for holder, keyword, near in schemas.strangers(self.parse(value)):
            if near:
                place = holder.places[keyword] if isinstance(holder, Map) else at
                notes.add(place, f"unknown keyword `{keyword}` in a schema; did you mean `{near}`?")
        return value


class _Prose(Scalar):
    """Text for people, kept exactly as written."""

    def template(self, template: Template, notes: Notes) -> Any:
        return template.source


TEXT: Final = Scalar("text", _text, _TEXT_SCHEMA)
FILLED: Final = Scalar("text", _filled, _TEXT_SCHEMA)
FIXED: Final = Scalar("text", _filled, _TEXT_SCHEMA, templated=False)
PROSE: Final = _Prose("text", _filled, _TEXT_SCHEMA, templated=False)
SCRIPT: Final = _Script("a script", _filled, _TEXT_SCHEMA, templated=False)
SQL: Final = _Sql("SQL", _filled, _TEXT_SCHEMA, templated=False)
TEXT_OR_NULL: Final = Scalar(
    "text or null",
    lambda value: None if value is None else _text(value),
    {"type": ["string", "number", "boolean", "null"]},
)
FLAG: Final = _Flag("true or false", _flag, {"type": "boolean"})
FIXED_FLAG: Final = Scalar("true or false", _flag, {"type": "boolean"}, templated=False)
TRUE: Final = Scalar("true", _true, {"const": True}, templated=False)
FALSE: Final = Scalar("false", _false, {"const": False}, templated=False)
NUMBER: Final = Scalar("a number", _number, {"type": "number"})
SHARE: Final = Scalar(
    "a number, above 0 and at most 1", _share, {"type": "number", "exclusiveMinimum": 0, "maximum": 1}
)
DURATION: Final = Scalar("a duration", parse_duration, _DURATION_SCHEMA)
TIME_LIMIT: Final = Scalar("a duration", _positive_duration, _DURATION_SCHEMA)
OFFSET: Final = Scalar("a duration, which may be negative", _offset, {"type": ["string", "number"]})
RATE: Final = Scalar("a rate such as 10/s", _rate, {"type": "string", "pattern": _RATE_PATTERN})
DATE: Final = Scalar("a date", _date, {"type": "string", "format": "date"}, templated=False)
REGEX: Final = Scalar("a regex", _regex, _TEXT_SCHEMA, in_regex)
JSONPATH: Final = Scalar("a JSONPath", _jsonpath, {"type": "string"}, in_jsonpath)
FIXED_JSONPATH: Final = Scalar("a JSONPath", _jsonpath, {"type": "string"}, templated=False)
JSON_SCHEMA: Final = Scalar("a JSON Schema", _json_schema, {"type": "object"}, templated=False)
CHECKING_SCHEMA: Final = _CheckingSchema("a JSON Schema", _json_schema, {"type": "object"}, templated=False)
URL: Final = Scalar("a URL", _url, {"type": "string"})
DATABASE_URL: Final = Scalar("a database URL", _database_url, {"type": "string"})
ADDRESS: Final = Scalar("HOST:PORT", _address, {"type": "string"})
BODY: Final = Scalar("text", _text, _TEXT_SCHEMA, in_body)
GRAPHQL: Final = Scalar("text", _filled, _TEXT_SCHEMA, in_graphql)
PATH: Final = Scalar("text", _text, _TEXT_SCHEMA, in_path)
METHOD: Final = spelled("an HTTP method", _TOKEN, templated=True)
HEADER_NAME: Final = spelled("a header name", _TOKEN, templated=True)
ENV_NAME: Final = spelled("the name of an environment variable", r"[^=\s\x00]+", templated=True)
VAR_NAME: Final = spelled("a name of letters, digits, `_` and `-`", r"[\w-]+")
ID: Final = spelled("an id of letters, digits, `_`, `-` and `.`", r"[\w.-]+")
