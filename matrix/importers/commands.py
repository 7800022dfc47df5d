"""Whether a plan's command can become a step: only if its exit code would show what the plan expects."""

import re
from typing import Any, Final


def _starting(*programs: str) -> re.Pattern[str]:
    return re.compile(rf"(\w+=\S* +)*(sudo +)?({'|'.join(programs)})(\s|$)")


_RUNNER = _starting(
    *(r"\.{0,2}/\S+", r"\S+\.(sh|py|m?js|ts|rb)", r"cd \S+ &&", r"python[\d.]*", r"make(?! (sure|an?|the)\b)"),
    *("sh", "bash", "node", "npm", "npx", "pnpm", "yarn", "pytest", "tox", "uv", "poetry", "cargo", "mvn", "gradle"),
    *(r"go (test|build|vet|run)", "dotnet", "ruff", "mypy", "docker", "kubectl", "helm", "terraform", "curl", "git"),
)
_REPORTER = _starting(
    *("cat", "ls", "echo", "printf", "head", "tail", "ps", "find", "wc", "df", "du", "env", "printenv", "date", "less"),
    *("dig", "nslookup", "netstat", "ss", "lsof", "stat", "sed", "awk", "sort", "tee", "whoami", "id", "open", "true"),
    *("psql", "mysql", "sqlite3", "redis-cli", "journalctl", "nmap", "openssl", r"jq(?! .*(-e|--exit-status))"),
    *(r"\w*sum(?! .*-c)", r"git (status|log|show|branch|diff(?! .*--(exit-code|quiet|check)))"),
    *(r"(docker|podman)( compose)? (ps|logs|images|inspect|stats)", r"kubectl (get|describe|logs|top)"),
    *(r"aws \S+ (ls|describe\S*|list\S*|get\S*)", r"\S+ (--version|-v|-V|version)"),
)
_FETCHER = _starting("curl", "wget", "https?", "xh", "grpcurl")
_ASSERTER = _starting("e?grep", "rg", "diff", "cmp", "test", r"jq .*(-e|--exit-status)")
_PROGRAM = re.compile(r"(\w+=\S* +)*[a-z0-9./$(\[][\w./$+:()\[-]*(\s|$)", re.ASCII)
_REQUEST = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\s|https?://|/[\w/{}:-]*$")
_PLACEHOLDER = re.compile(r"<[^<>\s][^<>]*(?<=\S)>|(?<![$%])\{\{?[A-Za-z_][\w-]*\}|…|(?<![./])\.\.\.|\bYOUR_")
_EXIT = re.compile(r"(?i)\b(?:exits?|rc|return code)(?: with)?(?: code| status)?\s*[:=]?\s*(\d{1,3})\b")
_NON_ZERO = re.compile(r"(?i)non-?zero|exits? (code )?(!=|≠) ?0")
_PLAIN_SUCCESS = re.compile(r"(?i)\W*(ok|pass(es|ed)?|succe(ss|eds?)|works|green|no errors?|(http )?2(00|xx)( ok)?)\W*")
_REFUSAL = re.compile(
    r"(?i)^\W*(it |command |request |is |must |should |be )*(fails?|errors?|reject|refus|den(y|ie)|block|abort|not )"
    r"|\b(must|should) (fail|not)\b|\bfails with\b|\b[45](\d\d|xx)\b(?! (tests|checks|ms|passed))"
    r"|^\W*(no|zero|0) (match|output|result|hit|line)|^\W*(nothing|empty)\b"
)
_OUTPUT = re.compile(
    r"(?i)\b(prints?|outputs?|shows?|displays?|lists?|returns?|says?|std(out|err))\b"
    r"|[<>≤≥]=? ?\d|\b(under|within|at least) \d"
)
_SENDS = re.compile(
    r"\b(curl|wget|https?|xh)\s.*?(?<!\S)("
    r"(-[A-Za-z]*X|--request|--method)[ =]?(?![ '\"]*(GET|HEAD|OPTIONS)\b)|-[A-Za-z]*[dFT]"
    r"|--(data|form|json|upload-file|post-|body-)|(POST|PUT|PATCH|DELETE)\s|[\w-]+:?=(?!=))|\bgrpcurl\s",
    re.DOTALL,
)
"""A request with a body, or with a method that is not known to be a read."""
_SWALLOWED: Final = r"\|\|\s*(true|:|echo)|(?<!&)&\s*$"


def looks_like_command(text: str, as_code: bool, in_command_column: bool) -> bool:
    if as_code and in_command_column:
        return bool(_PROGRAM.match(text) or _REQUEST.match(text))
    if as_code:
        return any(kind.match(text) for kind in (_RUNNER, _REPORTER, _FETCHER, _ASSERTER, _REQUEST))
    return in_command_column and bool(_RUNNER.match(text))


def _doubt(command: str, expected: str) -> str | None:
    parts = [part.strip() for part in re.split(r"&&|\|\|?|;", command) if part.strip()] or [command]
    last, unsaid = parts[-1], _NON_ZERO.sub("", _EXIT.sub("", expected))
    only_a_code = bool(expected) and not re.search(r"\w", unsaid)
    if _REQUEST.match(command):
        return "it is a request, not a command: make it an `http` step"
    if _PLACEHOLDER.search(command):
        return "it has a placeholder to fill in"
    if re.search(_SWALLOWED, command):
        return "it exits 0 whatever happens"
    if any(map(_FETCHER.match, parts)) and not _ASSERTER.match(last):
        strict = re.search(r"\s(-[A-Za-z]*f[A-Za-z]*|--fail\S*|--check-status)(\s|$)", last) or last.startswith("wget")
        if not strict or not (only_a_code or not expected or _PLAIN_SUCCESS.fullmatch(expected)):
            return "its exit code does not show what the server answered: make it an `http` step"
    elif _REPORTER.match(last) and not only_a_code:
        return "it exits 0 whatever it prints: add an expectation on `stdout`"
    if _OUTPUT.search(unsaid) and not _ASSERTER.match(last):
        return "its exit code does not show what it prints: add an expectation on `stdout`"
    if _REFUSAL.search(expected) and unsaid == expected:
        return "exit 0 would not show the refusal or absence that is expected: add `expect`"
    return None


def step_for(command: str, expected: str) -> dict[str, Any]:
    """The keys of a row for a command: a `shell` step, or else a `todo` that says why not."""
    if doubt := _doubt(command, expected):
        return {"todo": f"`{command}`, but {doubt}"}
    codes = sorted({int(code) for code in _EXIT.findall(expected)})
    if len(codes) > 1 or (codes and _NON_ZERO.search(expected)):
        return {"todo": f"`{command}`, but several exit codes are named: choose one in `expect`"}
    exit_code = {"not_equals": 0} if _NON_ZERO.search(expected) else codes[0] if codes else 0
    return {
        "writes": bool(_SENDS.search(command)),
        "shell": command,
        "expect": {"exit": exit_code} if exit_code else None,
    }
