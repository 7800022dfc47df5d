"""Shapes that several kinds share: commands, requests and captures."""

from typing import Final

from matrix.language import scalars as s
from matrix.language.reader import Map
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Rule


def at_most_one(*keys: str) -> Rule:
    def rule(value: Map) -> str | None:
        if len(value.keys() & keys) < 2:
            return None
        return " and ".join(f"`{key}`" for key in keys if key in value) + " cannot be used together"

    return rule


def at_least_one(name: str, *keys: str) -> Rule:
    message = f"{name} needs {' or '.join(f'`{key}`' for key in keys)}"
    return lambda value: message if value.keys().isdisjoint(keys) else None


def needs(key: str, other: str) -> Rule:
    return lambda value: f"`{key}` needs `{other}`" if key in value and other not in value else None


def _not_a_url(request: Map) -> str | None:
    if str(request.get("path")).lower().startswith(("http://", "https://")):
        return "`path` is joined to the target's URL; write a whole address as `url`"
    return "`path` needs a `target`" if "path" in request and "target" not in request else None


_TEXT_BODIES: Final = at_most_one("json", "graphql", "form", "body")
_WHOLE_BODIES: Final = at_most_one("json", "graphql", "body", "files")


def _one_body(request: Map) -> str | None:
    return _TEXT_BODIES(request) or _WHOLE_BODIES(request)


COMMAND: Final = Either(text=s.SCRIPT, items=ListOf(s.TEXT))
HEADERS: Final = MapOf(s.HEADER_NAME, s.TEXT_OR_NULL, templated=False)
PROCESS_FIELDS: Final = {
    "run": Field(COMMAND, "A script for `bash -euo pipefail`, or a program and its arguments", required=True),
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

PARAMETERS: Final = MapOf(s.TEXT, DATA)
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
_SIGN: Final = Obj(
    "sign",
    {
        "hmac": Field(s.one_of("sha1", "sha256", "sha384", "sha512", templated=True), "The hash", required=True),
        "key": Field(s.FILLED, "The shared secret", required=True),
        "header": Field(s.HEADER_NAME, "The header to send it in", required=True),
        "prefix": Field(s.TEXT, "What goes before it there, such as `sha256=`"),
    },
)
BASIC: Final = Obj("basic", {"user": Field(s.TEXT, "The user", True), "password": Field(s.TEXT, "The password", True)})
PAGES: Final = Field(
    Either(
        text=s.FALSE,
        mapping=Obj(
            "pages",
            {
                "cursor": Field(s.JSONPATH, "Where a page has the cursor of the next"),
                "param": Field(s.FILLED, "The query parameter, or GraphQL variable, that takes it"),
                "offset": Field(s.FILLED, "The parameter or variable that says how many items to skip"),
                "page": Field(s.FILLED, "The one that takes the number of a page"),
            },
            at_least_one("`pages`", "cursor", "offset", "page"),
            at_most_one("cursor", "offset", "page"),
            needs("cursor", "param"),
            needs("param", "cursor"),
        ),
    ),
    "How to read further pages; `false` says that the first page is meant",
)
_GRAPHQL: Final = Obj(
    "graphql",
    {
        "query": Field(s.GRAPHQL, "The query or mutation", required=True),
        "variables": Field(PARAMETERS, "Its variables"),
        "operation": Field(s.FILLED, "Which operation to run, if `query` has several"),
    },
)
REQUEST_FIELDS: Final = {
    "target": Field(Name("targets"), "Where to send it"),
    "path": Field(s.PATH, "Joined to the target's URL and sent as written"),
    "url": Field(s.URL, "A whole address, in place of `path`"),
    "method": Field(s.METHOD, "By default GET, or POST when there is a body"),
    "query": Field(PARAMETERS, "Query parameters; a list repeats one"),
    "headers": Field(HEADERS, "Laid over the target's; null removes one"),
    "basic": Field(BASIC, "HTTP Basic credentials, in place of the `Authorization` of the target or user"),
    "json": Field(DATA, "A JSON body"),
    "graphql": Field(_GRAPHQL, "A GraphQL request: a JSON body, or with `method: GET` the query"),
    "form": Field(PARAMETERS, "A form body"),
    "body": Field(s.BODY, "A text body; a template in it is escaped for a JSON, XML or form content type"),
    "files": Field(MapOf(s.TEXT, Either(text=s.FILLED, mapping=_UPLOAD)), "Multipart uploads, by field name"),
    "sign": Field(_SIGN, "Sign the body as it is sent, in hex"),
    "follow_redirects": Field(s.FLAG, "By default false"),
    "pages": PAGES,
}
REQUEST_RULES: Final = (at_least_one("a request", "target", "url"), at_most_one("path", "url"), _not_a_url, _one_body)
REQUEST: Final = Obj("request", REQUEST_FIELDS, *REQUEST_RULES)
OPERATIONS: Final = ListOf(
    s.spelled("METHOD /path, where globs work", r"\S+ +[/*]\S*|(query|mutation|persisted) +\S+"),
    empty=True,
    templated=False,
)
SELECT: Final = {"select": Field(s.JSONPATH, "The part of its JSON to keep")}
QUERY_FIELDS: Final = {
    "database": Field(Name("databases"), "Where to run it", required=True),
    "query": Field(s.SQL, "One statement, with `:name` for each value", required=True),
    "params": Field(PARAMETERS, "The values, by name"),
}

_CAPTURE: Final = Obj(
    "capture",
    {
        "json": Field(s.JSONPATH, "The one value that this selects"),
        "header": Field(s.HEADER_NAME, "A response header"),
        "regex": Field(s.REGEX, "The first group of the first match: in the `json` or `header`, or else in the text"),
        "all": Field(s.FIXED_FLAG, "Keep all that `json` selects, at least one, as a list"),
        "secret": Field(s.FIXED_FLAG, "Redact the value everywhere, and search all steps for it"),
        "private": Field(s.FIXED_FLAG, "It belongs to whoever acts, and must reach no other user"),
    },
    at_least_one("a capture", "json", "header", "regex"),
    at_most_one("json", "header"),
    at_most_one("secret", "private"),
    needs("all", "json"),
)
CAPTURES: Final = MapOf(s.VAR_NAME, _CAPTURE, empty=False, templated=False)
START: Final = Obj(
    "start request", {**REQUEST_FIELDS, "capture": Field(CAPTURES, "Vars for this conversation")}, *REQUEST_RULES
)


def expected(step: Map) -> set[str]:
    """The keys of a step's `expect`, as written."""
    return set(step["expect"]) if isinstance(step.get("expect"), dict) else set()
