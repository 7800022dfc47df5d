"""The shapes of actions and steps."""

from collections.abc import Mapping
from typing import Final

from matrix.language import expectations as e
from matrix.language import scalars as s
from matrix.language.reader import Map
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Rule, Shape, Variants


def at_most_one(*keys: str) -> Rule:
    def rule(value: Map) -> str | None:
        present = [f"`{key}`" for key in keys if key in value]
        return f"{' and '.join(present)} cannot be used together" if len(present) > 1 else None

    return rule


def at_least_one(name: str, *keys: str) -> Rule:
    message = f"{name} needs {' or '.join(f'`{key}`' for key in keys)}"
    return lambda value: message if value.keys().isdisjoint(keys) else None


def _not_a_url(request: Map) -> str | None:
    if str(request.get("path")).lower().startswith(("http://", "https://")):
        return "`path` is joined to the target's URL; write a whole address as `url`"
    return "`path` needs a `target`" if "path" in request and "target" not in request else None


def _one_body(request: Map) -> str | None:
    return at_most_one("json", "form", "body")(request) or at_most_one("json", "body", "files")(request)


COMMAND: Final = Either(text=s.SCRIPT, items=ListOf(s.TEXT))
HEADERS: Final = MapOf(s.HEADER_NAME, s.TEXT_OR_NULL, templated=False)
PROCESS_FIELDS: Final = {
    "run": Field(COMMAND, "A script for `bash -eo pipefail`, or a program and its arguments", required=True),
    "cwd": Field(s.FILLED, "The folder to run in; by default, the matrix file's"),
    "env": Field(MapOf(s.ENV_NAME, s.TEXT_OR_NULL), "Variables to add; null removes one"),
}
SHELL: Final = Either(
    text=s.SCRIPT,
    items=ListOf(s.TEXT),
    mapping=Obj(
        "shell",
        {
            **PROCESS_FIELDS,
            "stdin": Field(s.TEXT, "Standard input; closed by default"),
            "host": Field(s.spelled("user@name", r"[\w\[][^\s]*", templated=True), "Run it there, through OpenSSH"),
            "ssh_config": Field(s.FILLED, "An OpenSSH configuration file to use in place of the user's"),
            "sandbox": Field(s.FIXED_FLAG, "Run it under bubblewrap"),
        },
        lambda shell: "`host` cannot be used with `sandbox`" if "host" in shell and shell.get("sandbox") else None,
    ),
)

_PARAMETERS: Final = MapOf(s.TEXT, DATA)
_UPLOAD: Final = Obj(
    "upload",
    {
        "path": Field(s.FILLED, "The file to send"),
        "content": Field(s.TEXT, "Or the text to send"),
        "filename": Field(s.TEXT, "The name to send it under"),
        "type": Field(s.FILLED, "Its content type"),
    },
    at_least_one("upload", "path", "content"),
    at_most_one("path", "content"),
)
_REQUEST_FIELDS: Final = {
    "target": Field(Name("targets"), "Where to send it"),
    "path": Field(s.PATH, "Joined to the target's URL and sent as written"),
    "url": Field(s.URL, "A whole address, in place of `path`"),
    "method": Field(s.METHOD, "By default GET, or POST when there is a body"),
    "query": Field(_PARAMETERS, "Query parameters; a list repeats one"),
    "headers": Field(HEADERS, "Laid over the target's; null removes one"),
    "json": Field(DATA, "A JSON body"),
    "form": Field(_PARAMETERS, "A form body"),
    "body": Field(s.TEXT, "A text body"),
    "files": Field(MapOf(s.TEXT, Either(text=s.FILLED, mapping=_UPLOAD)), "Multipart uploads, by field name"),
    "follow_redirects": Field(s.FLAG, "By default false"),
}
_REQUEST_RULES: Final = (at_least_one("a request", "target", "url"), at_most_one("path", "url"), _not_a_url, _one_body)
REQUEST: Final = Obj("request", _REQUEST_FIELDS, *_REQUEST_RULES)
_RACE: Final = Field(s.whole(2, 1000), "Release this many copies at the same instant")
_HTTP: Final = Obj("http", {**_REQUEST_FIELDS, "race": _RACE}, *_REQUEST_RULES)

_MCP: Final = Obj(
    "mcp",
    {
        "server": Field(Name("servers"), "The MCP server", required=True),
        "tool": Field(s.FILLED, "The tool to call"),
        "arguments": Field(_PARAMETERS, "Its arguments"),
        "list": Field(s.one_of("tools"), "List the tools, all pages"),
    },
    at_least_one("mcp", "tool", "list"),
    at_most_one("tool", "list"),
    at_most_one("arguments", "list"),
)

_SECRET: Final = Field(s.FIXED_FLAG, "Redact the value everywhere, and search later steps for it")
_SOURCES: Final = {
    "json": Field(s.JSONPATH, "The one value that this selects", required=True),
    "header": Field(s.HEADER_NAME, "A response header", required=True),
    "regex": Field(s.REGEX, "The first group of the first match", required=True),
}
_ALL: Final = {"json": {"all": Field(s.FIXED_FLAG, "Keep all that it selects, at least one, as a list")}}
_CAPTURE: Final = Variants(
    "capture",
    {key: Obj(f"{key} capture", {key: how, **_ALL.get(key, {}), "secret": _SECRET}) for key, how in _SOURCES.items()},
)
CAPTURES: Final = MapOf(s.VAR_NAME, _CAPTURE, empty=False, templated=False)
START: Final = Obj(
    "start request", {**_REQUEST_FIELDS, "capture": Field(CAPTURES, "Vars for this conversation")}, *_REQUEST_RULES
)

_WITNESSES: Final = ListOf(Name("witnesses"), single=True)
_JSON: Final = Field(e.JSON_MATCHERS, "JSONPath queries and their matchers")
_TEXT: Final = Field(e.MATCHER, "The text")


def _step(
    action: str, shape: Shape, doc: str, expect: Mapping[str, Field], *rules: Rule, **more: Field
) -> tuple[str, Obj]:
    expectations = {
        **expect,
        "time": Field(e.TIME_MATCHER, "How long it took; a plain duration is an upper limit"),
        "unchanged": Field(_WITNESSES, "These read the same before and after"),
        "changed": Field(_WITNESSES, "These read differently"),
    }
    fields = {
        action: Field(shape, doc, required=True),
        **more,
        "name": Field(s.PROSE, "Shown in reports"),
        "expect": Field(Obj(f"{action} expect", expectations, empty=False), "What must hold"),
        "capture": Field(CAPTURES, "Values to keep as vars"),
        "reveals": Field(ListOf(Name("secrets"), single=True), "Secrets that this step is meant to receive"),
        "delay": Field(s.DURATION, "Wait this long first"),
        "within": Field(s.TIME_LIMIT, "Try again until the expectations hold"),
    }
    return action, Obj(f"{action} step", fields, *rules)


def _expected(step: Map) -> set[str]:
    return set(step["expect"]) if isinstance(step.get("expect"), dict) else set()


def _race_counts(step: Map) -> str | None:
    racing, expected = isinstance(step["http"], dict) and "race" in step["http"], _expected(step)
    if not racing:
        return "`statuses` counts the replies of a `race`; for one request, expect `status`" * ("statuses" in expected)
    if "statuses" not in expected or "status" in expected:
        return "with `race`, expect `statuses` (such as {200: 1, 409: {ge: 1}}) in place of `status`"
    return "a `race` has many replies, so it cannot `capture`" if "capture" in step else None


def _nothing_answers(step: Map) -> str | None:
    expected = _expected(step)
    if "unreachable" in expected and (
        "capture" in step or expected & {"status", "statuses", "headers", "body", "json"}
    ):
        return "`unreachable` means there is no reply, so nothing else can be expected or captured of one"
    return None


def _no_headers(step: Map) -> str | None:
    captures = step["capture"].values() if isinstance(step.get("capture"), dict) else ()
    return "only an `http` step has headers to capture" * any(isinstance(c, dict) and "header" in c for c in captures)


STEP: Final = Variants(
    "step",
    dict(
        [
            _step(
                "shell",
                SHELL,
                "Run a command",
                {
                    "exit": Field(e.CODE_MATCHER, "By default 0; a list means one of"),
                    "stdout": Field(e.MATCHER, "Without one final newline"),
                    "stderr": Field(e.MATCHER, "Without one final newline"),
                    "json": _JSON,
                },
                _no_headers,
            ),
            _step(
                "http",
                _HTTP,
                "Send a request",
                {
                    "status": Field(e.CODE_MATCHER, "By default any 2xx; a list means one of"),
                    "statuses": Field(e.STATUS_COUNTS, "How many replies of a race had each status"),
                    "headers": Field(e.HEADER_MATCHERS, "Header names and their matchers"),
                    "body": _TEXT,
                    "json": _JSON,
                    "unreachable": Field(s.TRUE, "The connection is refused, or never accepted"),
                },
                _race_counts,
                _nothing_answers,
            ),
            _step(
                "say",
                s.FILLED,
                "Send this to an assistant",
                {
                    "reply": Field(e.MATCHER, "The final answer"),
                    "progress": Field(e.MATCHER, "The progress messages, one a line"),
                    "tools": Field(e.TOOLS, "This turn's tool calls"),
                    "judge": Field(s.FILLED, "Criteria for the judge"),
                },
                _no_headers,
                to=Field(Name("assistants"), "Which assistant, where there are several"),
                approves=Field(s.FLAG, "This turn is the user's approval"),
                stop_after=Field(s.TIME_LIMIT, "Press stop after this long"),
            ),
            _step(
                "mcp",
                _MCP,
                "Call an MCP server",
                {"is_error": Field(e.MATCHER, "By default false"), "text": _TEXT, "json": _JSON},
                _no_headers,
            ),
            _step(
                "read",
                Name("witnesses"),
                "Read a witness",
                {"text": _TEXT, "json": _JSON},
                at_least_one("a `read` step", "expect", "capture"),
                _no_headers,
            ),
        ]
    ),
)
