"""What is measured, and the bounds that the figures must keep."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.target import MIB, records

GROWTH = 11
"""Ten times the work may cost this many times the time."""
SCAN_MIB_PER_SECOND = 100
OPEN_FILES = 1024
_ROOT = Path(__file__).resolve().parents[1]
_PROVIDER = _ROOT / ".tools/oidc/node_modules/oidc-provider"


@dataclass(frozen=True)
class Workload:
    rows: list[str]
    """Each the keys of a row, in YAML's flow style."""
    requests: int
    jobs: int = 8
    secrets: int = 1
    users: int = 0
    overlap: bool = False
    ideal: float | None = None
    """The seconds that waiting for the target alone takes."""
    slack: float = 1.10
    mib: float | None = None
    """How much it receives, for a figure in MiB a second."""
    memory_mib: int = 200
    most_seconds: float | None = None
    command: tuple[str, ...] = ("run", "--out", "out")
    files: Mapping[str, str] = field(default_factory=dict)
    exit: int = 0
    says: str = ""
    """What its output must hold, to show that it did the work."""

    def matrix_file(self, url: str) -> str:
        secrets = ", ".join(f"s{number}: {{generate: 24}}" for number in range(self.secrets))
        lines = [
            f"version: 1\njobs: {self.jobs}\nsecrets: {{{secrets}}}",
            f"targets: {{api: {{url: '{url}', headers: {{Authorization: 'Bearer ${{{{ secrets.s0 }}}}'}}}}}}",
        ]
        if "say:" in self.rows[0]:
            send = "{target: api, method: GET, path: '/events/${{ turn.text }}/0'}"
            lines.append(f"assistants: {{bot: {{protocol: http, send: {send}, reply: $.text, done: $.done}}}}")
        if self.users:
            users = ", ".join(f"u{number}: {{headers: {{X-User: u{number}}}}}" for number in range(self.users))
            lines.append(f"users: {{{users}}}")
        if "api.json" in self.files and "sweep" in self.rows[0]:
            lines[1] = f"targets: {{api: {{url: '{url}', openapi: api.json}}}}"
        if any("unchanged" in row for row in self.rows):
            lines.append(f"witnesses: {{state: {{http: {{target: api, path: /state/0/0}}, overlap: {self.overlap}}}}}")
        return "\n".join([*lines, "tests:", *(f"  - {{id: R{number}, {row}}}" for number, row in enumerate(self.rows))])


def check(number: int, wait_ms: int = 0, watching: bool = False) -> str:
    expect = f"status: 200, json: {{$.id: {number}}}{', unchanged: [state]' if watching else ''}"
    return f"http: {{target: api, path: /item/{number}/{wait_ms}}}, expect: {{{expect}}}"


def checks(count: int, jobs: int = 8, wait_ms: int = 0) -> Workload:
    ideal = count / jobs * wait_ms / 1000
    return Workload([check(number, wait_ms) for number in range(count)], count, jobs, ideal=ideal or None, slack=1.20)


def _chain(count: int) -> Workload:
    return Workload([check(0), *(f"{check(number)}, needs: [R{number - 1}]" for number in range(1, count))], count)


def _word(number: int) -> str:
    """Letters only, so that no two are taken for ids on one route."""
    return str(number).translate(str.maketrans("0123456789", "ghijklmnop"))


def _blind(count: int) -> Workload:
    row = "http: {{target: api, path: /{}{}/0/0}}, expect: {{status: {}}}"
    rows = [row.format(kind, _word(n), status) for n in range(count) for kind, status in (("gone", 404), ("here", 200))]
    return Workload(rows, 2 * count, says=f"{count} caveats")


def _afters(count: int) -> Workload:
    rows = [check(0), *(f"{check(number)}, after: [R{number - 1}]" for number in range(1, count))]
    return Workload(rows, 0, command=("validate",))


def _additions(count: int) -> Workload:
    """Half of the operations have a row already."""
    paths = [f"/{_word(number)}/items" for number in range(count)]
    description = {
        "openapi": "3.0.3",
        "info": {"title": "Shop", "version": "1"},
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
        "paths": {path: {"get": {"responses": {"200": {"description": "The items"}}}} for path in paths},
    }
    rows = [f"http: {{target: api, path: {path}}}" for path in paths[::2]]
    command = ("import", "api.json", "--add-to", "matrix.yaml")
    return Workload(rows, 0, command=command, files={"api.json": json.dumps(description)}, says=f"{count // 2}")


def _body(size: int) -> str:
    return f"http: {{target: api, path: /text/{size}/0}}, expect: {{status: 200, body: {{not_contains: '!'}}}}"


def _bodies(count: int, size: int, secrets: int = 10) -> Workload:
    return Workload([_body(size)] * count, count, secrets=secrets)


def _records(expect: str, count: int = 100, size: int = 5_000_000) -> Workload:
    row = f"http: {{target: api, path: /records/{size}/0}}, expect: {{{expect}}}"
    return Workload([row] * count, count, jobs=1, secrets=10, mib=count * len(records(size)) / MIB)


def _stream(events: int) -> Workload:
    return Workload([f"say: '{events}', timeout: 5m, expect: {{reply: {{contains: word}}}}"], 1)


def _captures(count: int) -> Workload:
    rest = "expect: {status: 200}, capture: {key: {json: $.issued, secret: true}}"
    rows = [f"http: {{target: api, path: /issue/{number}/0}}, {rest}" for number in range(count)]
    return Workload(rows, count, memory_mib=300)  # every spelling of every secret is indexed


def _private_words(count: int) -> Workload:
    """Each is captured by one of five users, and searched for in what the other four received, before and after."""
    rest = "capture: {word: {json: $.issued, private: true}}"
    rows = [f"as: u{number % 5}, http: {{target: api, path: /issue/{number}/0}}, {rest}" for number in range(count)]
    return Workload(rows, count, users=5, memory_mib=300)


def _sweep(operations: int, users: int) -> Workload:
    """`anonymous` reads them too."""
    paths: dict[str, object] = {f"/item{_word(number)}/{{id}}/0": {"get": {}} for number in range(operations)}
    first = "{as: u0, http: {target: api, path: /issue/1/0}, capture: {word: {json: $.issued, private: true}}}"
    second = "{as: u0, http: {target: api, path: /item/7/0}, capture: {id: {json: $.id}}}"
    row = f"steps: [{first}, {second}, {{sweep: {{target: api, except: [GET /issue/*]}}}}]"
    requests, files = 2 + (operations + 1) * (users + 1), {"api.json": json.dumps({"paths": paths})}
    return Workload([row], requests, users=users, files=files, most_seconds=15, says="swept with")


def _sign_ins(count: int) -> Workload:
    """Each passes the provider's login and consent pages, and then asks it who they are. Its start is timed too."""
    url, secret = "http://127.0.0.1:${{ ports.id }}", "${{ secrets.client }}"
    provider = {
        "run": ["node", str(_ROOT / "examples/single-sign-on/provider.cjs"), "${{ ports.id }}", "https://app.invalid"],
        "env": {"NODE_PATH": str(_PROVIDER.parent), "CLIENT_SECRET": secret},
        "ready": {"http": {"target": "id", "path": "/jwks"}},
    }
    client = {"issuer": url, "client_id": "notes", "client_secret": secret, "scope": "openid"}
    client["redirect_uri"] = "https://app.invalid/callback"
    names, login = [f"u{number}" for number in range(count)], {"password": "tea", "prompt": "consent"}
    matrix = {
        "version": 1,
        "secrets": {"client": {"generate": 24}},
        "services": {"provider": provider},
        "targets": {"id": {"url": url}},
        "users": {name: {"oauth": {**client, "login": {**login, "login": name}}} for name in names},
        "tests": [
            {"id": name, "as": name, "http": {"target": "id", "path": "/me"}, "expect": {"json": {"$.sub": name}}}
            for name in names
        ],
    }
    return Workload([""], 0, files={"matrix.yaml": json.dumps(matrix)}, most_seconds=10, says=f"{count} passed")


SINGLE = {
    "1 row": checks(1),
    "500 rows of 500 ms, 50 at once": checks(500, jobs=50, wait_ms=500),
    "1,000 rows of 500 ms, 200 at once": Workload([check(number, 500) for number in range(1000)], 1000, jobs=200),
    "200 rows of 500 ms that watch with `overlap`": Workload(
        [check(number, 500, watching=True) for number in range(200)], 200, overlap=True, ideal=12.5
    ),
    "80 plain and 20 watching rows of 500 ms, mixed": Workload(
        [check(number, 500, watching=number % 5 == 4) for number in range(100)], 100, ideal=15
    ),
    "160 tries of 500 ms": Workload([f"{check(1, 500)}, repeat: 160, pass_rate: 0.9"], 160, ideal=10),
    "3,000 bodies of 100 KB": _bodies(3000, 100_000),
    "1 row of 200 bodies of 5 MB": Workload([f"timeout: 5m, steps: [{f'{{{_body(5_000_000)}}}, ' * 200}]"], 200),
    "100 JSON bodies of 5 MB": _records("status: 200"),
    "100 JSON bodies of 5 MB, with a `json` check": _records("json: {$.total: {gt: 0}}"),
    "100 JSON bodies of 5 MB, with a check of absence": _records("body: {not_contains: '!'}"),
    "A sweep of 500 operations by 5 users": _sweep(500, 5),
    "Refusing a WebSocket flood": Workload(
        ["ws: {target: api, path: /flood/0/0}, expect: {close: 1000}"], 1, most_seconds=5, exit=3, says="the limit of"
    ),
}
if _PROVIDER.is_dir():  # .ci/install-counterparts puts it there
    SINGLE["Signing in 50 users at `oidc-provider`"] = _sign_ins(50)
TENFOLD = [
    {"1,000 rows": checks(1000), "10,000 rows": checks(10_000)},
    {"A chain of 1,000 needs": _chain(1000), "A chain of 10,000 needs": _chain(10_000)},
    {"Loading a chain of 1,000 `after`": _afters(1000), "Loading a chain of 10,000 `after`": _afters(10_000)},
    {"300 blind routes beside 300 allowed": _blind(300), "3,000 blind routes beside 3,000 allowed": _blind(3000)},
    {"`import --add-to`, 300 operations": _additions(300), "`import --add-to`, 3,000 operations": _additions(3000)},
    {"1,000 captured secrets": _captures(1000), "10,000 captured secrets": _captures(10_000)},
    {"1,000 private words": _private_words(1000), "10,000 private words": _private_words(10_000)},
    {"40,000 stream events": _stream(40_000), "400,000 stream events": _stream(400_000)},
    {
        "10 secrets, 10 bodies of 3 MiB": _bodies(10, 3 * MIB),
        "100 secrets, 10 bodies of 3 MiB": _bodies(10, 3 * MIB, secrets=100),
    },
    {"A body of 3 MiB": _bodies(1, 3 * MIB), "A body of 30 MiB": _bodies(1, 30 * MIB)},
]
