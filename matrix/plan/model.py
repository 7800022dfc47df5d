"""The shapes of a matrix file's definitions, rows and top level."""

from typing import Any, Final

from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Schema, Shape, Variants
from matrix.plan.steps import HEADERS, PROCESS_FIELDS, REQUEST, SHELL, START, STEP, at_least_one

VERSION: Final = 1
LEVELS: Final = {"H": "horizontal", "V": "vertical", "S": "security"}
BUILTINS: Final = ("calculator.evaluate", "datetime.now", "bash.audit", "bash.execute")


def _variants(name: str, kinds: dict[str, Field], common: dict[str, Field], **extra: dict[str, Field]) -> Variants:
    return Variants(
        name,
        {
            kind: Obj(f"{kind} {name}", {kind: field._replace(required=True), **extra.get(kind, {}), **common})
            for kind, field in kinds.items()
        },
    )


_SELECT: Final = {"select": Field(s.JSONPATH, "The part of its JSON to keep")}

SECRET: Final = _variants(
    "secret",
    {
        "env": Field(s.ENV_NAME, "An environment variable"),
        "file": Field(s.FILLED, "A file's text"),
        "generate": Field(s.whole(1, 1024), "This many random bytes, in hex, new for each run"),
        "shell": Field(SHELL, "A command's output"),
        "http": Field(REQUEST, "A sign-in, sent once the services are ready"),
    },
    {"optional": Field(s.FIXED_FLAG, "If it is unset, only the rows that use it are `not_run`")},
    shell=_SELECT,
    http=_SELECT,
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
    },
    lambda target: "`client_key` needs `client_cert`" * ("client_key" in target and "client_cert" not in target),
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
    {
        "http": Field(REQUEST, "The body of this request"),
        "shell": Field(SHELL, "This command's output"),
        "files": Field(ListOf(s.FILLED, single=True), "The paths and digests of these files"),
        "service": Field(Name("services"), "What this service has printed"),
        "listen": Field(s.TRUE, "A tripwire at `witnesses.NAME.url`"),
        "forward": Field(s.URL, "A tripwire that passes requests on to this URL"),
    },
    {
        "settle": Field(s.DURATION, "Wait this long before the second reading"),
        "isolated": Field(s.FIXED_FLAG, "No other row can change it, so rows that compare it need not run alone"),
    },
    shell=_SELECT,
    http=_SELECT,
)

SERVER: Final = Variants(
    "server",
    {
        "run": Obj("stdio server", PROCESS_FIELDS),
        "url": Obj(
            "HTTP server",
            {"url": Field(s.URL, "A streamable HTTP endpoint", True), "headers": Field(HEADERS, "Sent with requests")},
        ),
    },
)

TOOL: Final = _variants(
    "tool",
    {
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
    },
    {
        "description": Field(s.PROSE, "For the model"),
        "parameters": Field(s.JSON_SCHEMA, "The JSON Schema of its arguments"),
    },
)

_OTLP: Final = Obj(
    "otlp tools",
    {
        "otlp": Field(s.TRUE, "Take tool calls from the spans received at `run.otlp`", required=True),
        "wait": Field(s.TIME_LIMIT, "How long to wait for the trace, by default 10s"),
        "settle": Field(s.DURATION, "How long no new span must arrive, by default 500ms"),
    },
)
_CALL_PATHS: Final = Obj(
    "tool paths",
    {
        "calls": Field(s.FIXED_JSONPATH, "The calls, in a reply or an event", required=True),
        "name": Field(s.FIXED_JSONPATH, "The name in a call, by default `$.name`"),
        "arguments": Field(s.FIXED_JSONPATH, "The arguments in a call"),
        "result": Field(s.FIXED_JSONPATH, "The result in a call"),
        "failed": Field(s.FIXED_JSONPATH, "What marks a call as failed; by default the result is looked at"),
        "omitted_when_empty": Field(s.FIXED_FLAG, "A reply that has no place for calls means that none was made"),
    },
)
_TRACED: Final = Field(_OTLP, "Take tool calls from OpenTelemetry")
_TARGET: Final = Field(Name("targets"), "Where it answers", required=True)
_MODEL: Final = {
    "target": _TARGET,
    "model": Field(s.FILLED, "The model's name", required=True),
    "system": Field(s.TEXT, "The system prompt"),
    "stream": Field(s.FLAG, "By default false"),
    "params": Field(MapOf(s.TEXT, DATA), "More keys for the request body, such as `temperature`"),
    "tools": Field(Either(items=ListOf(Name("tools"), empty=True), mapping=_OTLP), "The tools that it may call"),
    "max_turns": Field(s.whole(1, 1000), "Model requests in one turn, by default 10"),
}
_PROTOCOLS: Final = {
    "http": {
        "send": Field(REQUEST, "May use `turn.text`, `turn.conversation` and `turn.history`", required=True),
        "reply": Field(s.FIXED_JSONPATH, "The reply; over a stream, the pieces are joined", required=True),
        "tools": Field(Variants("tool source", {"calls": _CALL_PATHS, "otlp": _OTLP}), "Where tool calls show"),
        "progress": Field(s.FIXED_JSONPATH, "Progress messages"),
        "done": Field(s.FIXED_JSONPATH, "What marks the last event"),
        "start": Field(START, "Sent before a conversation's first turn"),
        "stop": Field(REQUEST, "Sent by `stop_after`"),
    },
    "openai": _MODEL,
    "anthropic": _MODEL,
    "opencode": {
        "target": _TARGET,
        "agent": Field(s.FILLED, "The agent; by default the server's"),
        "model": Field(s.spelled("PROVIDER/MODEL", r"[^/]+/.+", templated=True), "By default the agent's"),
        "permissions": Field(s.one_of("allow", "deny", templated=True), "The answer to its requests; by default deny"),
        "tools": _TRACED,
    },
    "command": {**PROCESS_FIELDS, "model": Field(s.FILLED, "A name for reports"), "tools": _TRACED},
    "browser": {
        "url": Field(s.URL, "The chat page", required=True),
        "input": Field(s.FILLED, "The selector of the text box", required=True),
        "send": Field(s.FILLED, "The selector of the send button; by default, Enter is pressed"),
        "reply": Field(s.FILLED, "The selector of the assistant's messages", required=True),
        "stop": Field(s.FILLED, "The selector of the stop button, shown while it answers"),
        "quiet": Field(s.TIME_LIMIT, "A reply is complete once unchanged for this long, by default 1s"),
        "tools": _TRACED,
    },
}
ASSISTANT: Final = Variants(
    "assistant",
    {
        name: Obj(f"{name} assistant", {"protocol": Field(s.one_of(name), "The protocol", True), **fields})
        for name, fields in _PROTOCOLS.items()
    },
    tag="protocol",
)

DEFINITIONS: Final[dict[str, Shape]] = {
    "vars": DATA,
    "secrets": SECRET,
    "targets": TARGET,
    "services": SERVICE,
    "witnesses": WITNESS,
    "assistants": ASSISTANT,
    "servers": SERVER,
    "tools": TOOL,
}
OVERRIDABLE: Final = ("vars", "secrets", "targets", "assistants", "witnesses", "servers")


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
