"""The shapes of matchers, tool expectations and rules."""

import re
from typing import Any, Final

from msgspec import Struct

from matrix.language import scalars as s
from matrix.language.errors import Place, nearest
from matrix.language.reader import Map
from matrix.language.shapes import Data, Either, Field, ListOf, MapOf, Notes, Obj, Scalar, Schema, Shape, Use
from matrix.language.templates import Ref, Scope, Template, as_is, in_jsonpath
from matrix.language.values import Untyped, as_text, read_float


class _Code(Data):
    """A status or an exit code. It is never text, so digits from --var or a CSV file are read as a number."""

    def accept(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.accept(item) for item in value]
        return int(value) if isinstance(value, str) and value.isascii() and value.isdigit() else value


def _untyped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_untyped(item) for item in value]
    return Untyped(value) if isinstance(value, str) else value


class _Operand(Data):
    def accept(self, value: Any) -> Any:
        return _untyped(value)


class _Choices(ListOf):
    def accept(self, value: Any) -> Any:
        return _untyped(super().accept(value))


class _Path(Scalar):
    def accept(self, value: Any) -> Any:
        return Untyped(self.parse(value))


class _Items(_Operand):
    label = "a value, or a list of them"

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if value == []:
            raise ValueError("is an empty list, so it would check nothing")
        return super().convert(value, key, at, notes)


class ExpectedFile(Struct, frozen=True):
    name: str
    data: bytes

    def __str__(self) -> str:
        return self.name


class _FileContent(Template):
    """Gives an ExpectedFile. The loader has read them all, into the scope's `files`."""

    def __init__(self, path: str | Template, place: Place) -> None:
        super().__init__(str(path), [], place, as_is, lambda value: value)
        self._path = path

    def render(self, scope: Scope) -> Any:
        return scope.get(Ref("files", (scope.render(self._path),)))


class _File(Shape):
    label = "a file's path"

    def compile(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if (path := s.FILLED.compile(value, key, at, notes)) is None:
            return None
        named = Use("files", path, at) if isinstance(path, Template) else Use("template", Ref("files", (path,)), at)
        notes.uses.append(named)
        return _FileContent(path, at)

    def schema(self) -> Schema:
        return {"type": "string"}


class Matcher(Shape):
    """Compiles to a mapping of operators. A plain value becomes the operator `plain`, so that a mapping which arrives
    through a template is compared, never obeyed."""

    label = "a matcher"

    def __init__(self, operand: Shape, bound: Shape, plain: str = "is") -> None:
        self.operand, self.plain = operand, plain
        self.operators: dict[str, Shape] = {
            **dict.fromkeys(("equals", "not_equals"), operand),
            **dict.fromkeys(("in", "not_in"), _Choices(operand)),
            **dict.fromkeys(("lt", "le", "gt", "ge"), bound),
            **dict.fromkeys(("contains", "not_contains"), _Items()),
            **dict.fromkeys(("matches", "not_matches"), s.REGEX),
            **dict.fromkeys(("ignore_case", "exists"), s.FLAG),
            **dict.fromkeys(("count", "each"), self),
            "type": s.one_of("string", "number", "integer", "boolean", "null", "array", "object", templated=True),
            "schema": s.CHECKING_SCHEMA,
            "equals_file": _File(),
        }

    def compile(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        if not isinstance(value, Map):
            return {self.plain: self.operand.compile(value, key, at, notes)}
        compiled = {}
        for name, operand in value.items():
            if shape := self.operators.get(name):
                compiled[name] = shape.compile(operand, name, value.places[name], notes)
            else:
                hint = nearest(name, self.operators) or "; to compare with a mapping, write {equals: {…}}"
                notes.add(value.places[name], f"unknown operator `{name}`{hint}")
        if value.keys() <= {"ignore_case"}:
            notes.add(at, f"`{key}` has no operator, so it would check nothing")
        return compiled

    def schema(self) -> Schema:
        return {"$ref": "#/$defs/matcher"}

    def definition(self) -> Schema:
        operators = {
            name: {} if name in ("lt", "le", "gt", "ge") else op.schema() for name, op in self.operators.items()
        }
        mapping = {"type": "object", "properties": operators, "additionalProperties": False, "minProperties": 1}
        return {"anyOf": [{"not": {"type": "object"}}, mapping]}


class _Bound(Scalar):
    def accept(self, value: Any) -> Any:
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,100}(\.[0-9]+)?", value):
            return read_float(value) if "." in value else int(value)
        return self.parse(value)


NEGATIVE: Final = frozenset(("not_contains", "not_matches", "not_equals", "not_in", "ignore_case"))
"""The operators of a matcher that asks for nothing to be there."""
_BOUND: Final = _Bound("a number", s.NUMBER.parse, {"type": "number"})
MATCHER: Final = Matcher(_Operand(), _BOUND)
CODE_MATCHER: Final = Matcher(_Code(), _BOUND)
TIME_MATCHER: Final = Matcher(s.DURATION, s.DURATION, plain="le")
_PATH: Final = _Path(s.JSONPATH.label, s.JSONPATH.parse, s.JSONPATH.plain_schema(), in_jsonpath)
JSON_MATCHERS: Final = MapOf(_PATH, MATCHER, pairs=True, empty=False, templated=False)
HEADER_MATCHERS: Final = MapOf(s.HEADER_NAME, MATCHER, pairs=True, empty=False, templated=False)
STATUS_COUNTS: Final = MapOf(s.whole(100, 999), CODE_MATCHER, pairs=True, empty=False, templated=False)


def _tls_version(value: Any) -> float:
    if not (found := re.fullmatch(r"(?i)(?:TLS ?v?)?(1(?:\.[0-9])?)", as_text(value))):
        raise ValueError("must be a TLS version, such as 1.3 or TLSv1.3")
    return float(found[1])


_VERSION: Final = Scalar("a TLS version", _tls_version, {"type": ["string", "number"]})
TLS: Final = Obj(
    "tls expectation",
    {
        "valid_for": Field(s.DURATION, "The server's certificate lasts at least this much longer"),
        "version": Field(Matcher(_VERSION, _VERSION), "Such as 1.3 or TLSv1.3"),
    },
    empty=False,
)
_COOKIE: Final = Obj(
    "cookie expectation",
    {
        "value": Field(MATCHER, "Its value; `exists: false` holds if there is no such cookie"),
        "http_only": Field(MATCHER, "True or false"),
        "secure": Field(MATCHER, "True or false"),
        "same_site": Field(MATCHER, "Strict, Lax or None"),
        "path": Field(MATCHER, "Its `Path`"),
        "domain": Field(MATCHER, "Its `Domain`, without a leading dot"),
        "max_age": Field(Matcher(s.OFFSET, s.OFFSET), "Its life, from `Max-Age` or else `Expires`"),
    },
    empty=False,
)
COOKIES: Final = MapOf(s.FILLED, _COOKIE, pairs=True, empty=False, templated=False)

_ENTRY: Final = Obj(
    "tool call",
    {
        "name": Field(s.FILLED, "The tool's name, or a glob", required=True),
        "with": Field(JSON_MATCHERS, "JSONPath matchers for its arguments"),
        "result": Field(JSON_MATCHERS, "JSONPath matchers for its result"),
        "count": Field(CODE_MATCHER, "How many such calls; by default, at least one"),
    },
)
_CALL: Final = Either(text=s.FILLED, mapping=_ENTRY)
_FLAG_OR_NAME: Final = Scalar(
    "true, false or a tool's name",
    lambda value: value if isinstance(value, bool) else s.FILLED.parse(value),
    {"type": ["boolean", "string"]},
)
PAUSED: Final = Either(text=_FLAG_OR_NAME, mapping=_ENTRY)
_CALLS: Final = ListOf(_CALL, single=True, templated=False)


class _Calls(Shape):
    """A list of tool calls. A template may give one name, or a list of names."""

    label = _CALLS.label
    shape = _CALLS

    def accept(self, value: Any) -> Any:
        return ListOf(s.FILLED, single=True).accept(value)

    def convert(self, value: Any, key: str, at: Place, notes: Notes) -> Any:
        return self.shape.convert(value, key, at, notes)

    def plain_schema(self) -> Schema:
        return self.shape.schema()


TOOLS: Final = Obj(
    "tool expectation",
    {
        "called": Field(_Calls(), "Each of these was called"),
        "not_called": Field(_Calls(), "None of these was called"),
        "only": Field(_Calls(), "Nothing else was called"),
        "order": Field(_Calls(), "These were called in this order, with any others between"),
        "any_of": Field(ListOf(_Calls(), templated=False), "One of these lists was wholly called"),
        "count": Field(CODE_MATCHER, "The number of calls"),
        "none": Field(s.TRUE, "No tool was called"),
        "ignore_paused": Field(s.TRUE, "A call that only waits for approval does not count", packs_only=True),
    },
    empty=False,
)

_NAMES: Final = ListOf(s.FILLED, single=True)
_WATCHED: Final = Field(_NAMES, "Tool names or globs", required=True)
_SCOPE: Final = Field(s.one_of("conversation", "turn"), "How long a spoken yes lasts; by default, the conversation")
RULES: Final = Obj(
    "rules",
    {
        "tools": Field(TOOLS, "A tool expectation over all turns together"),
        "approval": Field(Obj("approval rule", {"tools": _WATCHED, "scope": _SCOPE}), "These tools wait for approval"),
        "context": Field(
            Obj(
                "context rule",
                {
                    "file": Field(s.FILLED, "The file, or its last parts", True),
                    "by": Field(_NAMES, "The tools whose calls count; by default, any"),
                    "before": _WATCHED,
                },
            ),
            "A call names this file before these tools are used",
        ),
        "read_first": Field(
            Obj("read_first rule", {"reads": Field(_NAMES, "The tools that read", True), "before": _WATCHED}),
            "A read comes before these tools are used, and there are at least as many reads",
        ),
        "stop_on_failure": Field(
            Obj("stop_on_failure rule", {"tools": _WATCHED}), "These tools do not follow a failed call in a turn"
        ),
        "delegation": Field(
            Obj(
                "delegation rule",
                {
                    "files": Field(s.whole(1, 100_000), "From this many files on", required=True),
                    "tools": _WATCHED,
                    "to": Field(_NAMES, "The tool that delegates", required=True),
                },
            ),
            "Work on many files is handed on",
        ),
    },
    empty=False,
)
