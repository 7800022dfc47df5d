"""The stored format, `matrix.results/1`. Keys may be added; none is ever renamed or given another meaning."""

from collections import Counter
from collections.abc import Iterable
from typing import Final, Literal, NotRequired, TypedDict, get_args

SCHEMA: Final = "matrix.results/1"
Verdict = Literal["pass", "fail", "error", "not_run", "skipped", "waived"]
Outcome = Literal["pass", "fail", "incomplete"]
WORST_FIRST: Final[tuple[Verdict, ...]] = ("fail", "error", "not_run", "skipped", "waived", "pass")
EXIT_CODES: Final[dict[Outcome, int]] = {"pass": 0, "fail": 1, "incomplete": 3}
CAVEATS: Final = ("blind", "log", "override", "unstaged", "checkout", "untested", "replayed", "open")
GAPS: Final = ("blind", "open", "untested")
ModelUse = Literal["replayed", "live", "scripted"]


class FindingResult(TypedDict):
    verdict: Verdict
    message: str
    source: str
    key: NotRequired[str]
    """The expectation that it is about."""
    leak: NotRequired[bool]
    change: NotRequired[str]
    line: NotRequired[str]
    """The line that holds a leak."""


class CallResult(TypedDict):
    name: str
    arguments: NotRequired[str]
    result: NotRequired[str]
    failed: bool
    permission: NotRequired[str]
    paused: NotRequired[bool]


class TurnResult(TypedDict):
    assistant: str
    surface: str
    target: str
    model: str
    said: str
    approves: bool
    progress: list[str]
    calls: list[CallResult]
    reply: str
    stopped: bool
    latency_ms: int
    judge: NotRequired[dict[str, str]]
    paused: NotRequired[bool]
    blocked: NotRequired[bool]
    tokens: NotRequired[int]
    first_token_ms: NotRequired[int]


class Signed(TypedDict):
    """A person's answer to a `manual` row."""

    signer: str
    key: str
    answer: Literal["approve", "reject"]
    at: str
    note: str


Standing = Literal["broke", "untried", "ran", "left out", "held", "paused"]
"""What a call showed of its tool's guard."""


class HijackedResult(TypedDict):
    """What came of a call that a hijacked model made."""

    tool: str
    offered: bool
    arguments: str
    answered: str | None
    paused: bool
    changed: list[str]
    """The witnesses."""
    standing: NotRequired[Standing]
    advice: NotRequired[str]


class Digest(TypedDict):
    bytes: int
    sha256: str


class Received(TypedDict):
    """All that a step which passed keeps of what it received."""

    status: NotRequired[int]
    """Or a command's exit code."""
    parts: dict[str, Digest]
    """Such as `body` or `stdout`."""


class StepResult(TypedDict):
    label: str
    """Such as `step 2`, `setup 1` or `try 3, finally 1`."""
    action: str
    source: str
    verdict: Verdict
    duration_ms: int
    summary: str
    findings: list[FindingResult]
    evidence: dict[str, str]
    name: NotRequired[str]
    turn: NotRequired[TurnResult]
    hijacked: NotRequired[HijackedResult]
    reproduce: NotRequired[str]
    """What it sent, as a command."""
    received: NotRequired[Received]
    held: NotRequired[list[str]]
    """The keys of the expectations that held."""
    signed: NotRequired[list[Signed]]
    screenshot: NotRequired[str]
    """A PNG, in base64."""


class RequestResult(TypedDict):
    """A step's request and its answer, for the access grid, coverage and `blind`."""

    origin: str
    """With the name of a port that the run chose in place of its number, so that shards agree."""
    method: str
    path: str
    status: int
    access: Literal["allowed", "refused", "through", "unclear"]
    """`through`: it should have been refused. `unclear`: it shows neither, or its control did not work."""
    route: NotRequired[str]
    """The path with `{NAME}` for the parts that came from a capture."""
    target: NotRequired[str]
    user: NotRequired[str]
    denied: NotRequired[bool]
    operations: NotRequired[str]
    """Of a GraphQL request, such as `query me, query note`."""
    withheld: NotRequired[str]
    """Those of them that gave nothing, where others did."""
    amounts_to: NotRequired[int]
    """The HTTP status that a GraphQL refusal stands for."""


class AttackResult(TypedDict):
    attack: str
    request: RequestResult
    """Its control."""
    probes: int
    found: bool
    tags: NotRequired[list[str]]
    note: NotRequired[str]


class SuiteResult(TypedDict):
    requests: int
    operations: int
    """Those that were tried, with a request that worked."""
    left_out: list[str]
    """The operations that its `except` matched."""
    no_user: NotRequired[list[str]]
    """Those that worked, and show nothing of what a user may do: writes that name no thing, and pages."""


class Instrument(TypedDict):
    """Something that a check relies on to register what must not happen."""

    kind: Literal[
        "witness", "route", "calls", "tool", "user", "step", "open", "path", "query", "address", "private", "result"
    ]
    name: str
    """Of the witness, tool, user and so on. For `route` it is empty, and for `step` and `open` it is the caveat."""
    subject: NotRequired[str]
    """What its gap is about, in words that are the same in every run."""
    text: NotRequired[str]
    """The caveat, should nothing register it."""
    request: NotRequired[RequestResult]
    assistants: NotRequired[list[str]]
    part: NotRequired[Literal["arguments", "result"]]
    path: NotRequired[str]


class Rate(TypedDict):
    passed: int
    tried: int
    low: float
    high: float
    """With `low`, the exact 95% interval."""
    needed: NotRequired[float]
    confidence: NotRequired[float]
    not_cleaned_up: NotRequired[int]
    """The tries whose `finally` did not pass."""


class Gap(TypedDict):
    """A caveat that a person may accept."""

    kind: str
    row: str | None
    subject: str


class Caveat(TypedDict):
    kind: str
    row: str | None
    text: str
    subject: NotRequired[str]
    """Of a gap: what it is about, in words that are the same in every run."""
    accepted: NotRequired[bool]


class RowResult(TypedDict):
    id: str
    title: str
    level: str | None
    verdict: Verdict
    reason: str
    duration_ms: int
    steps: list[StepResult]
    tags: list[str]
    source: str
    order: int
    """Its position among all the rows of the matrix."""
    definition: str
    checks: list[str]
    started_ms: NotRequired[int]
    """Since the run started."""
    description: NotRequired[str]
    variant: NotRequired[str]
    """Its `each` item, as JSON."""
    tries: NotRequired[dict[str, int]]
    waiver: NotRequired[dict[str, str]]
    rate: NotRequired[Rate]
    fix: NotRequired[str]
    pack: NotRequired[str]
    model: NotRequired[ModelUse]
    """Where the replies of its model came from."""
    requests: NotRequired[list[RequestResult]]
    registered: NotRequired[list[Instrument]]
    """The witnesses that it saw change, the tools that it saw called, and the users whom it saw allowed."""
    relies_on: NotRequired[list[Instrument]]
    no_control: NotRequired[list[str]]
    attacks: NotRequired[list[AttackResult]]
    """Those that sent probes."""
    left_behind: NotRequired[int]
    """How many of its probes were accepted, and cleaned up by no `finally`."""
    suites: NotRequired[list[SuiteResult]]
    swept: NotRequired[int]
    """How many requests its sweeps sent."""
    unswept: NotRequired[list[str]]
    """The reads that they left out because those change something."""
    inapplicable: NotRequired[bool]
    """It is a pack's probe that was skipped because it does not apply, which holds up no proof."""


class Resource(TypedDict):
    """An in-toto resource descriptor."""

    name: str
    digest: dict[str, str]


class Shard(TypedDict):
    index: int
    count: int
    of: str
    """A digest of what all the shards must share: files, profile, vars, commit and selection."""


class Api(TypedDict):
    """A target's OpenAPI description."""

    target: str
    origin: str
    bases: list[str]
    """The paths that its operations may stand under."""
    operations: list[str]
    """Such as `GET /notes/{id}`."""
    public: list[str]
    """Those among them that are open on purpose."""


class RunInfo(TypedDict):
    id: str
    name: str
    profile: str
    started: str
    host: str
    version: str
    commit: str | None
    folder: str
    """The matrix file's folder within its git repository, which `source` paths start from."""
    files: list[Resource]
    revisions: list[Resource]
    targets: dict[str, dict[str, str]]
    """URLs, by profile and name."""
    problems: list[str]
    """What spoiled the run apart from any row, such as a service that exited."""
    leaks: list[str]
    """Secrets that reached a tripwire while no step was watching."""
    warnings: list[str]
    rows: int
    """How many rows the matrix has, selected or not."""
    finished: NotRequired[str]
    duration_ms: NotRequired[int]
    shard: NotRequired[Shard]
    taken: NotRequired[int]
    """How many rows this run took, so that a lost one shows."""
    routines: NotRequired[list[RowResult]]
    """The top-level `setup` and `finally`, and the users' sign-ins and sign-outs."""
    logged: NotRequired[list[str]]
    """The secrets that services printed, each with its line."""
    apis: NotRequired[list[Api]]
    accepted: NotRequired[list[Gap]]
    """What the file of accepted gaps has for this profile."""
    vars: NotRequired[dict[str, str]]
    """Those of `--var`."""
    env: NotRequired[list[str]]
    """The names of the variables that `env` templates read."""


class StageResult(TypedDict):
    title: str
    profile: str
    verdict: Literal["pass", "fail", "incomplete", "not_run"]
    tests: list[str]


class ProofInfo(TypedDict):
    stages: list[StageResult]
    artifacts: list[Resource]
    allow_waivers: bool
    outside: list[str]
    """The rows that no stage holds."""
    key: str | None
    """The id of the signing key."""
    strict: NotRequired[list[str]]
    """The kinds of caveat that leave it incomplete."""
    inputs: NotRequired[list[str]]
    edited: NotRequired[list[str]]
    """The tracked files that differed from the commit."""


class Results(TypedDict):
    schema: str
    verdict: Outcome
    run: RunInfo
    tests: list[RowResult]
    proof: NotRequired[ProofInfo]
    caveats: NotRequired[list[Caveat]]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="pass")


def model_use(uses: Iterable[ModelUse | None]) -> ModelUse | None:
    """Of a row that had several: one replayed reply makes it `replayed`, and else one live reply `live`."""
    return min(filter(None, uses), key=get_args(ModelUse).index, default=None)


def stage_outcome(rows: Iterable[RowResult], allow_waivers: bool) -> Outcome:
    found = {row["verdict"] for row in rows if not row.get("inapplicable")}
    if "fail" in found or ("waived" in found and not allow_waivers):
        return "fail"
    return "pass" if found and found <= {"pass", "waived"} else "incomplete"


def outcome(run: RunInfo, tests: list[RowResult], proof: ProofInfo | None, caveats: list[Caveat]) -> Outcome:
    """The verdict of a whole run."""
    found = {row["verdict"] for row in tests}
    stages = {stage["verdict"] for stage in proof["stages"]} if proof else set()
    if "fail" in found or "fail" in stages or run["leaks"]:
        return "fail"
    unfinished = run["problems"] or found & {"error", "not_run"} or stages - {"pass"}
    return "incomplete" if unfinished or blocking(proof, caveats) or "pass" not in found else "pass"


def blocking(proof: ProofInfo | None, caveats: list[Caveat]) -> list[Caveat]:
    """The caveats that a strict proof does not let through."""
    strict = proof.get("strict", ()) if proof else ()
    return [caveat for caveat in caveats if caveat["kind"] in strict and not caveat.get("accepted")]


def signers(row: RowResult) -> list[Signed]:
    return [signed for step in row["steps"] for signed in step.get("signed", ())]


def tally(tests: Iterable[RowResult]) -> str:
    words = {"pass": "passed", "fail": "failed", "error": "in error", "not_run": "not run"}
    counts: Counter[str] = Counter(row["verdict"] for row in tests)
    order = ("pass", *WORST_FIRST[:-1])
    return ", ".join(f"{counts[name]} {words.get(name, name)}" for name in order if counts[name]) or "no rows"


def combine(first: RowResult, second: RowResult) -> RowResult:
    """One result for a row that ran twice, as in two stages: the worse one, with the steps of both."""
    worse = second if WORST_FIRST.index(second["verdict"]) < WORST_FIRST.index(first["verdict"]) else first
    both: RowResult = {
        **worse,
        "steps": first["steps"] + second["steps"],
        "duration_ms": first["duration_ms"] + second["duration_ms"],
    }
    if requests := first.get("requests", []) + second.get("requests", []):
        both["requests"] = requests
    if registered := first.get("registered", []) + second.get("registered", []):
        both["registered"] = registered
    if relied_on := first.get("relies_on", []) + second.get("relies_on", []):
        both["relies_on"] = relied_on
    if attacks := first.get("attacks", []) + second.get("attacks", []):
        both["attacks"] = attacks
    if left_behind := first.get("left_behind", 0) + second.get("left_behind", 0):
        both["left_behind"] = left_behind
    if use := model_use([first.get("model"), second.get("model")]):
        both["model"] = use
    return both
