"""The shapes of a matrix file's definitions, rows and top level."""

from collections.abc import Mapping
from typing import Any, Final

from matrix.assistants import PROTOCOLS
from matrix.kinds.descriptors import Lazy, Source, Witness
from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.fields import HEADERS, PROCESS_FIELDS, REQUEST, at_least_one, needs
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Schema, Shape, Variants
from matrix.plan.steps import STEP
from matrix.sources import SOURCES
from matrix.witnesses import WITNESSES

VERSION: Final = 1
LEVELS: Final = {"H": "horizontal", "V": "vertical", "S": "security"}
BUILTINS: Final = ("calculator.evaluate", "datetime.now", "bash.audit", "bash.execute")


def _variants(name: str, kinds: Mapping[str, Mapping[str, Field]], common: Mapping[str, Field]) -> Variants:
    """Each kind has its own key among its fields."""
    required = {kind: {**fields, kind: fields[kind]._replace(required=True)} for kind, fields in kinds.items()}
    return Variants(name, {kind: Obj(f"{kind} {name}", {**fields, **common}) for kind, fields in required.items()})


def _fields_of(kinds: Mapping[str, Source] | Mapping[str, Witness]) -> dict[str, dict[str, Field]]:
    return {name: {name: kind.value, **kind.keys} for name, kind in kinds.items()}


SECRET: Final = _variants(
    "secret",
    _fields_of(SOURCES),
    {
        "optional": Field(s.FIXED_FLAG, "If it is unset, only the rows that use it are `not_run`"),
        "canary": Field(s.FIXED_FLAG, "It is planted to be leaked, so a `pass_rate` may cover its leak"),
    },
)

TARGET: Final = Obj(
    "target",
    {
        "url": Field(s.URL, "The base URL", required=True),
        "headers": Field(HEADERS, "Sent with every request to this origin"),
        "timeout": Field(s.TIME_LIMIT, "For one request, by default 30s; for an assistant, the longest silence"),
        "basic": Field(
            Obj("basic", {"user": Field(s.TEXT, "The user", True), "password": Field(s.TEXT, "The password", True)}),
            "HTTP Basic credentials",
        ),
        "ca": Field(s.FILLED, "A PEM file of the authorities to trust, in place of the usual ones"),
        "client_cert": Field(s.FILLED, "A PEM client certificate"),
        "client_key": Field(s.FILLED, "Its key, if that is in another file"),
        "proxy": Field(s.URL, "An HTTP proxy"),
        "connect_to": Field(s.ADDRESS, "Connect there, in place of where the URL's name points"),
        "max_rate": Field(s.RATE, "Space its requests, but for the copies of a race"),
    },
    needs("client_key", "client_cert"),
)

SERVICE: Final = Obj(
    "service",
    {
        **PROCESS_FIELDS,
        "ready": Field(STEP, "A step that is polled until it passes"),
        "timeout": Field(s.TIME_LIMIT, "How long to poll, by default 30s"),
        "needs": Field(ListOf(Name("services"), single=True, empty=True, templated=False), "Start these first"),
    },
)

WITNESS: Final = _variants(
    "witness",
    _fields_of(WITNESSES),
    {
        "settle": Field(s.DURATION, "Wait this long before the second reading"),
        "isolated": Field(s.FIXED_FLAG, "No other row can change it, so rows that compare it need not run alone"),
    },
)

SERVER: Final = Variants(
    "server",
    {
        "run": Obj("stdio server", PROCESS_FIELDS),
        "url": Obj(
            "HTTP server",
            {
                "url": Field(s.URL, "A streamable HTTP endpoint", True),
                "headers": Field(HEADERS, "Sent with requests"),
                **{key: TARGET.fields[key] for key in ("ca", "client_cert", "client_key", "proxy")},
            },
            needs("client_key", "client_cert"),
        ),
    },
)

DATABASE: Final = Obj("database", {"url": Field(s.DATABASE_URL, "sqlite:///PATH, postgresql://… or mysql://…", True)})

_TOOL_KINDS: Final = {
    "returns": Field(DATA, "A mock result, which may use `args`"),
    "builtin": Field(s.one_of(*BUILTINS), "One of matrix's own tools"),
    "http": Field(REQUEST, "A request, which may use `args`; if it does not, the arguments are its body or query"),
    "mcp": Field(
        Obj(
            "tool's mcp",
            {
                "server": Field(Name("servers"), "The MCP server", required=True),
                "tool": Field(s.FILLED, "Its name there; by default the same"),
            },
        ),
        "A tool of an MCP server",
    ),
}
TOOL: Final = _variants(
    "tool",
    {kind: {kind: field} for kind, field in _TOOL_KINDS.items()},
    {
        "description": Field(s.PROSE, "For the model"),
        "parameters": Field(s.JSON_SCHEMA, "The JSON Schema of its arguments"),
    },
)


def _assistant(name: str) -> Obj:
    fields = {"protocol": Field(s.one_of(name), "The protocol", required=True), **PROTOCOLS[name].keys}
    return Obj(f"{name} assistant", fields, *PROTOCOLS[name].rules)


ASSISTANT: Final = Variants("assistant", Lazy(PROTOCOLS, _assistant), tag="protocol")

DEFINITIONS: Final[dict[str, Shape]] = {
    "vars": DATA,
    "secrets": SECRET,
    "targets": TARGET,
    "services": SERVICE,
    "witnesses": WITNESS,
    "assistants": ASSISTANT,
    "servers": SERVER,
    "databases": DATABASE,
    "tools": TOOL,
}
OVERRIDABLE: Final = ("vars", "secrets", "targets", "assistants", "witnesses", "servers", "databases")


class Later(Shape):
    """A part that is compiled in a later pass, once the profile or the row is known."""

    templated = False

    def __init__(self, shape: Shape, schema: Schema | None = None) -> None:
        self.shape, self.label, self._schema = shape, shape.label, schema

    def compile(self, value: Any, *_: Any) -> Any:
        return value

    def schema(self) -> Schema:
        return self.shape.schema() if self._schema is None else self._schema


def _section(shape: Shape, schema: Schema | None = None) -> MapOf:
    return MapOf(
        s.spelled("a name of letters, digits, `_`, `-` and `.`", r"[\w.-]+"), Later(shape, schema), templated=False
    )


_IDS: Final = ListOf(s.FIXED, single=True, empty=True, templated=False)
_SELECTORS: Final = ListOf(s.FIXED, single=True, templated=False)
_STEPS: Final = Later(ListOf(STEP), {"type": "array", "items": {"$ref": "#/$defs/step"}})

ROW: Final = Obj(
    "row",
    {
        "id": Field(s.ID, "Taken as written", required=True),
        "title": Field(Later(s.TEXT), "Shown in reports; may use the vars of `each`"),
        "description": Field(s.PROSE, "Shown in reports"),
        "tags": Field(_IDS, "For `--tag`; those like `cwe:306` give a coverage table"),
        "level": Field(s.one_of(*LEVELS.values()), "By default from an id such as H1, V1 or S1"),
        "setup": Field(_STEPS, "Steps that prepare; a failure here is an `error`"),
        "steps": Field(_STEPS, "They stop at the first that does not pass"),
        "finally": Field(_STEPS, "Steps that always run; a failure here is an `error`"),
        "needs": Field(_IDS, "Rows that must pass first"),
        "continues": Field(s.FIXED, "Carry on this row's conversations"),
        "to": Field(Later(Name("assistants")), "The assistant for `say` steps that name none"),
        "each": Field(Later(DATA), "A list of mappings, a mapping of lists, a data file or a catalog dataset"),
        "repeat": Field(s.whole(1, 10_000), "Passes only if this many tries all pass"),
        "timeout": Field(s.TIME_LIMIT, "For the whole row, by default 5m"),
        "lock": Field(s.FILLED, "Rows with the same lock never overlap"),
        "writes": Field(s.FLAG, "It changes real data, so `read_only` profiles skip it"),
        "profiles": Field(ListOf(Name("profiles"), single=True, templated=False), "The only profiles it is for"),
        "waiver": Field(
            Obj("waiver", {"reason": Field(s.PROSE, "Why", True), "until": Field(s.DATE, "The last UTC day", True)}),
            "A failure is `waived` for now",
        ),
        "todo": Field(s.PROSE, "The row is planned, not yet automated"),
        "rules": Field(Either(text=Name("policies"), mapping=e.RULES), "What must hold over all turns"),
        "violates": Field(ListOf(s.one_of(*e.RULES.fields), single=True, templated=False), "Rules that must be broken"),
    },
)

PROFILE: Final = Obj(
    "profile",
    {
        **{kind: Field(_section(DEFINITIONS[kind], {}), "Overrides, by name") for kind in OVERRIDABLE},
        "services": Field(ListOf(Name("services"), empty=True, templated=False), "Those to start; by default all"),
        "hosts": Field(Later(ListOf(s.FILLED, empty=True)), "The only hosts that may be contacted; globs work"),
        "read_only": Field(s.FIXED_FLAG, "Skip rows marked `writes`"),
    },
)

_STAGE: Final = Obj(
    "stage",
    {
        "title": Field(s.PROSE, "Shown in the report"),
        "tests": Field(_SELECTORS, "Selectors of its rows", required=True),
        "profile": Field(s.FIXED, "By default the one chosen"),
    },
)
_PROOF: Final = Obj(
    "proof",
    {
        "artifacts": Field(MapOf(s.FIXED, s.FILLED, templated=False), "Files, folders or NAME@sha256:HEX, by name"),
        "stages": Field(ListOf(_STAGE, templated=False), "Run in order, up to the first that does not pass"),
    },
    at_least_one("`proof`", "artifacts", "stages"),
)
_CONTROL: Final = Obj(
    "judge control",
    {
        "criteria": Field(s.PROSE, "What to judge by", required=True),
        "reply": Field(s.PROSE, "The reply to judge", required=True),
        "verdict": Field(s.spelled("pass or fail", "(?i)pass|fail"), "The right answer", required=True),
    },
)
_JUDGE: Final = Obj(
    "judge",
    {
        "assistant": Field(Name("assistants"), "Who judges", required=True),
        "rubric": Field(ListOf(s.PROSE, single=True, templated=False), "Criteria for every judged step"),
        "controls": Field(ListOf(_CONTROL, empty=True, templated=False), "Cases that it must get right first"),
    },
)
_MUTANT: Final = Obj(
    "mutant",
    {
        "vars": Field(MapOf(s.FIXED, DATA, empty=False, templated=False), "The vars that switch the fault on", True),
        "caught_by": Field(_SELECTORS, "Rows that must each fail", required=True),
        "description": Field(s.PROSE, "Shown in the audit"),
    },
)

FILE: Final = Obj(
    "matrix file",
    {
        "version": Field(Later(s.NUMBER, {"const": VERSION}), "The format's version: 1. The root file needs it"),
        "name": Field(s.PROSE, "Shown in reports"),
        "include": Field(_IDS, "More matrix files, by glob"),
        "jobs": Field(s.whole(1, 10_000), "Rows in flight, by default 8"),
        "catalog": Field(s.FIXED, "A folder of `NAME@N.yaml` revisions"),
        **{kind: Field(_section(shape), f"The {kind}, by name") for kind, shape in DEFINITIONS.items()},
        "profiles": Field(MapOf(s.ID, PROFILE, templated=False), "The first is the default"),
        "defaults": Field(Later(ROW, {"type": "object"}), "Row keys for the rows of this file"),
        "tests": Field(Later(ListOf(ROW), {"type": "array", "items": {"$ref": "#/$defs/row"}}), "The rows"),
        "judge": Field(_JUDGE, "Who answers `judge` expectations"),
        "proof": Field(_PROOF, "What `matrix prove` runs and signs"),
        "mutants": Field(MapOf(s.ID, _MUTANT, templated=False), "Faults for `matrix audit`"),
    },
)


def json_schema() -> Schema:
    row = ROW.schema()
    one_step = [
        {**step, "properties": step["properties"] | row["properties"], "required": ["id", *step["required"]]}
        for step in (variant.schema() for variant in STEP.variants.values())
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "matrix file",
        **FILE.schema(),
        "$defs": {"matcher": e.MATCHER.definition(), "step": STEP.schema(), "row": {"anyOf": [row, *one_step]}},
    }
