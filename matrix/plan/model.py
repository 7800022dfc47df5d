"""The shapes of a matrix file's definitions, rows and top level."""

from collections.abc import Mapping
from typing import Final

from msgspec.structs import replace

from matrix.assistants.models.shapes import BEHIND, MODEL
from matrix.assistants.protocols import PROTOCOLS
from matrix.kinds.actions.oauth import OAUTH
from matrix.kinds.descriptors import Source, Witness
from matrix.kinds.sources import SOURCES
from matrix.kinds.witnesses import WITNESSES
from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.fields import BASIC, HEADERS, OPERATIONS, PAGES, PROCESS_FIELDS, REQUEST, at_least_one, needs
from matrix.language.selection import LEVELS
from matrix.language.shapes import DATA, Either, Field, Later, ListOf, MapOf, Name, Obj, Schema, Shape, Variants
from matrix.plan.steps import AS, NO_CONTROL, READY, REFUSED, STEP
from matrix.results.format import CAVEATS

VERSION: Final = 1
BUILTINS: Final = ("calculator.evaluate", "datetime.now", "bash.audit", "bash.execute")


_STEPS: Final = Later(ListOf(STEP), {"type": "array", "items": {"$ref": "#/$defs/step"}})


def _variants(name: str, kinds: Mapping[str, Mapping[str, Field]], common: Mapping[str, Field]) -> Variants:
    """Each kind has its own key among its fields."""

    def variant(kind: str) -> Obj:
        fields = kinds[kind]
        return Obj(f"{kind} {name}", {**fields, kind: replace(fields[kind], required=True), **common})

    return Variants(name, {kind: variant(kind) for kind in kinds})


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
        "basic": Field(BASIC, "HTTP Basic credentials"),
        "ca": Field(s.FILLED, "A PEM file of the authorities to trust, in place of the usual ones"),
        "client_cert": Field(s.FILLED, "A PEM client certificate"),
        "client_key": Field(s.FILLED, "Its key, if that is in another file"),
        "proxy": Field(s.URL, "An HTTP proxy"),
        "refused": Field(REFUSED, "What its refusals look like, for `denied`; by default 401, 403 or 404"),
        "openapi": Field(s.FILLED, "Its OpenAPI description, a file or a URL; an operation with no row is a caveat"),
        "public": Field(OPERATIONS, "The operations that are open on purpose"),
        "shared": Field(OPERATIONS, "For a `suite`: the operations that are open to every user who is signed in"),
        "connect_to": Field(s.ADDRESS, "Connect there, in place of where the URL's name points"),
        "pages": PAGES,
        "max_rate": Field(s.RATE, "Space its requests, but for the copies of a race"),
    },
    needs("client_key", "client_cert"),
)

SERVICE: Final = Obj(
    "service",
    {
        **PROCESS_FIELDS,
        "ready": Field(READY, "A step that is polled until it passes"),
        "timeout": Field(s.TIME_LIMIT, "How long to poll, by default 30s"),
        "reveals": Field(ListOf(Name("secrets"), single=True, templated=False), "Secrets that it is meant to print"),
        "needs": Field(ListOf(Name("services"), single=True, empty=True, templated=False), "Start these first"),
    },
)

WITNESS: Final = _variants(
    "witness",
    _fields_of(WITNESSES),
    {
        "settle": Field(s.DURATION, "Wait this long before the second reading"),
        "isolated": Field(s.FIXED_FLAG, "No other row can change it, so rows that compare it need not run alone"),
        "overlap": Field(
            s.FIXED_FLAG, "Rows that only expect it `unchanged` may run together; a change fails them all"
        ),
        "as": Field(Name("users"), "Read it as this user"),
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
    fields["behind"] = replace(BEHIND, doc="The model that it talks to, where its tool calls show too")
    return Obj(f"{name} assistant", fields, *PROTOCOLS[name].rules)


ASSISTANT: Final = Variants("assistant", {name: _assistant(name) for name in PROTOCOLS}, tag="protocol")

USER: Final = Obj(
    "user",
    {
        "oauth": OAUTH,
        "sign_in": Field(_STEPS, "Run once, when the user is first needed; its captures are `user.…`"),
        "headers": Field(HEADERS, "Sent with their requests, to targets only"),
        "basic": Field(BASIC, "HTTP Basic credentials"),
        "renew": Field(s.TIME_LIMIT, "Sign in again once a sign-in is this old"),
        "sign_out": Field(_STEPS, "Run at the end for each sign-in, whatever happened"),
        "sees": Field(
            Either(text=s.one_of("all"), items=ListOf(Name("users"), templated=False)),
            "Whose private data they may see",
        ),
        "check": Field(REQUEST, "Must answer 2xx after each refusal of this user"),
    },
)
FLOW: Final = Obj(
    "flow",
    {
        "with": Field(ListOf(s.VAR_NAME, single=True, empty=True, templated=False), "Its parameters, seen as vars"),
        "steps": Field(_STEPS, "Their captures come out", required=True),
    },
)

DEFINITIONS: Final[dict[str, Shape]] = {
    "vars": DATA,
    "secrets": SECRET,
    "targets": TARGET,
    "services": SERVICE,
    "witnesses": WITNESS,
    "assistants": ASSISTANT,
    "models": MODEL,
    "servers": SERVER,
    "databases": DATABASE,
    "tools": TOOL,
    "users": USER,
    "flows": FLOW,
}
OVERRIDABLE: Final = (
    "vars",
    "users",
    "secrets",
    "targets",
    "assistants",
    "witnesses",
    "servers",
    "databases",
    "models",
)


def _section(shape: Shape, schema: Schema | None = None) -> MapOf:
    return MapOf(
        s.spelled("a name of letters, digits, `_`, `-` and `.`", r"[\w.-]+"), Later(shape, schema), templated=False
    )


_IDS: Final = ListOf(s.FIXED, single=True, empty=True, templated=False)
_SELECTORS: Final = ListOf(s.FIXED, single=True, templated=False)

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
        "after": Field(_IDS, "Selectors of rows to wait for if they are in the run, whether they pass or not"),
        "as": replace(AS, shape=Later(AS.shape)),
        "no_control": NO_CONTROL,
        "continues": Field(s.FIXED, "Carry on this row's conversations"),
        "to": Field(Later(Name("assistants")), "The assistant for `say` steps that name none"),
        "each": Field(Later(DATA), "A list of mappings, a mapping of lists, a data file or a catalog dataset"),
        "repeat": Field(s.whole(1, 10_000), "Passes only if this many tries all pass"),
        "samples": Field(Later(DATA), "As `each`, but its items are tries of one row"),
        "pass_rate": Field(s.SHARE, "Passes if this share of its tries pass"),
        "confidence": Field(s.SHARE, "The exact lower bound at this confidence must reach `pass_rate`"),
        "timeout": Field(s.TIME_LIMIT, "For the whole row, or for each try with a rate; by default 5m"),
        "alone": Field(s.FIXED_FLAG, "No other row runs beside it"),
        "lock": Field(s.FILLED, "Rows with the same lock never overlap"),
        "writes": Field(s.FLAG, "For `read_only` profiles: true skips it; false lets all of its requests be sent"),
        "profiles": Field(ListOf(Name("profiles"), single=True, templated=False), "The only profiles it is for"),
        "waiver": Field(
            Obj("waiver", {"reason": Field(s.PROSE, "Why", True), "until": Field(s.DATE, "The last UTC day", True)}),
            "A failure is `waived` for now",
        ),
        "fix": Field(s.PROSE, "What usually mends it; shown when it fails"),
        "abuse": Field(s.FIXED, "A pack, as NAME@N, whose rows take this one's place"),
        "with": Field(Later(DATA), "The values that the pack, or the flow of `use`, asks for"),
        "todo": Field(s.PROSE, "The row is planned, not yet automated"),
        "rules": Field(Either(text=Name("policies"), mapping=e.RULES), "What must hold over all turns"),
        "violates": Field(ListOf(s.one_of(*e.RULES.fields), single=True, templated=False), "Rules that must be broken"),
    },
    needs("confidence", "pass_rate"),
)

PROFILE: Final = Obj(
    "profile",
    {
        **{kind: Field(_section(DEFINITIONS[kind], {}), "Overrides, by name") for kind in OVERRIDABLE},
        "services": Field(ListOf(Name("services"), empty=True, templated=False), "Those to start; by default all"),
        "hosts": Field(Later(ListOf(s.FILLED, empty=True)), "The only hosts that may be contacted; globs work"),
        "read_only": Field(s.FIXED_FLAG, "Skip rows marked `writes`, and send no other request that may write"),
        "disposable": Field(
            s.FIXED_FLAG, "Its data may be lost, so probes may write; by default only at a port from `ports`"
        ),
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
_EXCEPT: Final = Obj(
    "strict",
    {
        "except": Field(
            ListOf(s.one_of(*CAVEATS), single=True, empty=True, templated=False), "Kinds to let through", True
        )
    },
)
_PROOF: Final = Obj(
    "proof",
    {
        "artifacts": Field(MapOf(s.FIXED, s.FILLED, templated=False), "Files, folders or NAME@sha256:HEX, by name"),
        "stages": Field(ListOf(_STAGE, templated=False), "Run in order, up to the first that does not pass"),
        "strict": Field(
            Either(text=s.FIXED_FLAG, mapping=_EXCEPT), "By default true: a caveat leaves the proof incomplete"
        ),
        "inputs": Field(_IDS, "The vars that `prove --var` may set without a caveat"),
    },
    at_least_one("`proof`", "artifacts", "stages", "strict", "inputs"),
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
        "setup": Field(_STEPS, "Run once, before all rows; its captures are vars"),
        "finally": Field(_STEPS, "Run once, after all rows, whatever happened"),
        "judge": Field(_JUDGE, "Who answers `judge` expectations"),
        "proof": Field(_PROOF, "What `matrix prove` runs and signs"),
        "mutants": Field(MapOf(s.ID, _MUTANT, templated=False), "Faults for `matrix audit`"),
    },
)


def json_schema(attacks: Shape) -> Schema:
    row = ROW.schema()
    one_step = [
        {**step, "properties": step["properties"] | row["properties"], "required": ["id", *step["required"]]}
        for step in (variant.schema() for variant in STEP.variants.values())
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "matrix file",
        **FILE.schema(),
        "$defs": {
            "matcher": e.MATCHER.definition(),
            "step": STEP.schema(),
            "attacks": attacks.schema(),
            "row": {"anyOf": [row, *one_step]},
        },
    }
