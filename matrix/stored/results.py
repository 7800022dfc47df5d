"""The stored format, `matrix.results/1`. Keys may be added; none is ever renamed or given another meaning."""

from collections import Counter
from collections.abc import Iterable
from typing import Final, Literal, NotRequired, TypedDict

SCHEMA: Final = "matrix.results/1"
Verdict = Literal["pass", "fail", "error", "not_run", "skipped", "waived"]
Outcome = Literal["pass", "fail", "incomplete"]
WORST_FIRST: Final[tuple[Verdict, ...]] = ("fail", "error", "not_run", "skipped", "waived", "pass")
EXIT_CODES: Final[dict[Outcome, int]] = {"pass": 0, "fail": 1, "incomplete": 3}


class FindingResult(TypedDict):
    verdict: Verdict
    message: str
    source: str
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
    reproduce: NotRequired[str]
    screenshot: NotRequired[str]
    """A PNG, in base64."""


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


class Resource(TypedDict):
    """An in-toto resource descriptor."""

    name: str
    digest: dict[str, str]


class Shard(TypedDict):
    index: int
    count: int
    of: str
    """A digest of what all the shards must share: files, profile, vars, commit and selection."""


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


class Results(TypedDict):
    schema: str
    verdict: Outcome
    run: RunInfo
    tests: list[RowResult]
    proof: NotRequired[ProofInfo]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="pass")


def stage_outcome(verdicts: Iterable[Verdict], allow_waivers: bool) -> Outcome:
    found = set(verdicts)
    if "fail" in found or ("waived" in found and not allow_waivers):
        return "fail"
    return "pass" if found and found <= {"pass", "waived"} else "incomplete"


def outcome(run: RunInfo, tests: list[RowResult], proof: ProofInfo | None = None) -> Outcome:
    """The verdict of a whole run."""
    found = {row["verdict"] for row in tests}
    stages = {stage["verdict"] for stage in proof["stages"]} if proof else set()
    if "fail" in found or "fail" in stages or run["leaks"]:
        return "fail"
    unfinished = run["problems"] or found & {"error", "not_run"} or stages - {"pass"}
    return "incomplete" if unfinished or "pass" not in found else "pass"


def tally(tests: Iterable[RowResult]) -> str:
    words = {"pass": "passed", "fail": "failed", "error": "in error", "not_run": "not run"}
    counts: Counter[str] = Counter(row["verdict"] for row in tests)
    order = ("pass", *WORST_FIRST[:-1])
    return ", ".join(f"{counts[name]} {words.get(name, name)}" for name in order if counts[name]) or "no rows"


def combine(first: RowResult, second: RowResult) -> RowResult:
    """One result for a row that ran twice, as in two stages: the worse one, with the steps of both."""
    worse = second if WORST_FIRST.index(second["verdict"]) < WORST_FIRST.index(first["verdict"]) else first
    return {
        **worse,
        "steps": first["steps"] + second["steps"],
        "duration_ms": first["duration_ms"] + second["duration_ms"],
    }
