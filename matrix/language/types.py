"""A checked matrix under one profile: what the engine runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple, TypedDict
from urllib.parse import urlsplit

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from matrix.language.errors import Inconclusive, Place
from matrix.language.reader import Map
from matrix.language.templates import Scope

ANONYMOUS: Final = "anonymous"
FORGED: Final = "forged"
CROSS_SITE: Final = "cross_site"
SIGNED_OUT: Final = "signed_out"
BUILT_IN_USERS: Final = (ANONYMOUS, FORGED, CROSS_SITE, SIGNED_OUT)

Key = tuple[str, str]
"""A kind of definition and a name, such as ("targets", "api"). The kinds `env`, `artifacts` and `run` name inputs,
and `signed_in` a user whose values a template reads."""


def is_traced(assistant: Mapping[str, Any]) -> bool:
    """Whether an assistant's tool calls come from OpenTelemetry."""
    return isinstance(assistant.get("tools"), dict) and "otlp" in assistant["tools"]


class Capture(TypedDict, total=False):
    json: str
    header: str
    regex: str
    all: bool
    secret: bool
    private: bool


class Request(TypedDict, total=False):
    """The keys of a request that a probe reads or alters. It passes the others on as they are."""

    target: str
    method: str
    path: str
    url: str
    query: Mapping[str, object]
    headers: Mapping[str, str | None]
    json: object
    form: Mapping[str, object]
    graphql: Mapping[str, object]
    body: str | bytes
    files: Mapping[str, object]
    follow_redirects: bool
    race: int
    glance: float


class Attack(NamedTuple):
    """One of a step's `attacks`."""

    name: str
    named: bool
    """The step names it, and does not only have it through `all`."""
    options: Mapping[str, object]
    """As written. Its module reads them into a type of its own."""
    tags: Sequence[str]
    locks_an_account: bool


class Step(Struct, frozen=True):
    """Compiled once by the loader. Until it is `filled`, any value in it may still be a template."""

    action: str
    spec: Map
    """What its action is given: the action's own keys, and `expect`. Its `places` are those of all keys."""
    label: str = ""
    """Such as `step 2`, or `step 1 (use login, rows.yaml:4), step 2`."""
    name: str | None = None
    actor: str | None = None
    """Its `as`."""
    captures: Mapping[str, Capture] = {}
    reveals: Sequence[str] = ()
    delay: float | None = None
    within: float | None = None
    denied: Sequence[str] | None = None
    spared: Sequence[str] | None = None
    """With `denied: {except: …}`, `denied` has everyone, and these and the actor are left out."""
    refused: Sequence[Mapping[str, Any]] = ()
    attacks: Sequence[Attack] = ()
    writes: bool | None = None
    no_control: str | None = None
    blind_unless: Mapping[str, Any] | None = None
    only_if: Mapping[str, Any] | None = None
    """What a pack's probe needs in order to apply."""
    script: Sequence[Mapping[str, Any]] | None = None
    """Its `model`."""
    behind: str | None = None
    pins: tuple[str, ...] = ()
    """Parameters to fix before it runs, since its flow goes on to capture what they are made from."""
    outline: str | None = None
    """Once filled: the address of its request, with `{NAME}` for what was captured."""

    def filled(self, scope: Scope) -> "Step":
        return Step(*[scope.render(value) if value else value for value in astuple(self)])

    @property
    def value(self) -> Any:
        """What stands under its action's key."""
        return self.spec[self.action]

    @property
    def request(self) -> Request:
        """Of a step whose action sends one."""
        request: Request = self.spec[self.action]
        return request

    @property
    def place(self) -> Place:
        return self.spec.place

    @property
    def assistant(self) -> str:
        """Its `to`. Empty if it speaks to none."""
        name: str = self.spec.get("to") or ""
        return name

    @property
    def witness(self) -> str | None:
        """The one that it reads, if its action is `read`."""
        return self.spec.get("read")

    @property
    def hijacks(self) -> bool:
        return "hijack" in self.spec

    @property
    def changed(self) -> Sequence[str]:
        """The witnesses that it expects to change."""
        return self.expect.get("changed") or ()

    @property
    def unchanged(self) -> Sequence[str]:
        return self.expect.get("unchanged") or ()

    def with_keys(self, **keys: Any) -> "Step":
        """The same step with other values in its `spec`."""
        spec = Map(self.spec.place, self.spec.places)
        spec.update(self.spec, **keys)
        return replace(self, spec=spec)

    @property
    def expect(self) -> Mapping[str, Any]:
        return self.spec.get("expect") or {}

    @property
    def compared(self) -> list[Any]:
        return [name for name, _ in self.watched]

    @property
    def watched(self) -> list[tuple[Any, bool]]:
        """The witnesses that it compares, and whether each may change."""
        expect = self.expect
        negated = expect.get("not") or {}
        changing = (expect.get("changed"), expect.get("either"), negated.get("unchanged"), negated.get("changed"))
        still = [(name, False) for name in expect.get("unchanged") or ()]
        return still + [(name, True) for names in changing for name in names or ()]


class Row(Struct, eq=False):
    id: str
    base: str
    """The id as written: `S1` for the row `S1/2`."""
    place: Place
    spec: Map
    """The row's own keys, compiled."""
    phases: dict[str, list[Step]]
    item: Mapping[str, Any]
    """Its vars from `each`."""
    vars: Mapping[str, Any]
    order: int
    title: str = ""
    level: str | None = None
    repeat: int = 1
    samples: tuple[Mapping[str, Any], ...] = ()
    """Its vars for each item of `samples`."""
    pass_rate: float | None = None
    confidence: float | None = None
    timeout: float = 300.0
    lock: str | None = None
    skip: str | None = None
    """Why this profile does not run it."""
    needs: tuple[str, ...] = ()
    control: str | None = None
    """For a row of a pack, the row that shows that its target was listening."""
    canary: str | None = None
    """The secret that it tries to get out."""
    unhanded: bool = False
    """Nothing in the run hands its canary over, so the target may not hold it."""
    after: tuple[str, ...] = ()
    takes_from: tuple[str, ...] = ()
    """The rows whose captures or conversations it uses."""
    is_needed: bool = False
    continued: bool = False
    """Another row carries on its conversations."""
    uses: frozenset[Key] = frozenset()
    """Every definition that it reaches, directly or not."""
    exclusive: bool = False
    """It compares a witness that other rows could change, so it runs alone."""
    last: bool = False
    """It locks an account, so it runs after all others."""
    implied_tags: tuple[str, ...] = ()
    """Those of its attacks and sweeps."""
    overlaps: frozenset[str] = frozenset()
    """The `overlap` witnesses that it expects unchanged. It runs only beside rows that watch the same ones."""
    writes: bool = False
    only_reads: bool = False
    """It says `writes: false`, so a `read_only` profile sends whatever it has."""
    held_back: str | None = None
    """Why its profile does not run it: that is `read_only`, or its data may not be lost."""
    pack: str | None = None
    changes: bool = False
    """It expects a witness to change."""
    in_turn: bool = False
    """Its tries could disturb each other, so they run one after another."""
    rules: Map | None = None
    definition: str = ""
    """A digest of what the row does, for `matrix diff`."""
    checks: tuple[str, ...] = ()

    @property
    def steps(self) -> list[Step]:
        found = []
        for steps in self.phases.values():
            found += steps
        return found

    @property
    def tries(self) -> int:
        return self.repeat * (len(self.samples) or 1)

    @property
    def rated(self) -> bool:
        return self.pass_rate is not None or bool(self.samples)

    def known(self, value: Any) -> Any:
        """A value with its templates filled in, or None if it is not known before the run."""
        try:
            return Scope({"vars": self.vars}).render(value)
        except (Inconclusive, RecursionError):
            return None

    def partly_known(self, value: Any) -> Any:
        """A value in which only the templates that are known before the run are filled in."""
        if isinstance(value, dict):
            return {key: self.partly_known(item) for key, item in value.items()}
        return value if (known := self.known(value)) is None else known

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys([*(self.spec.get("tags") or ()), *self.implied_tags]))


class Stage(Struct, frozen=True):
    title: str
    profile: str | None
    selectors: list[str]


def _has_a_chosen_port(url: object, variables: Mapping[str, Any]) -> bool:
    """Whether a URL's port is one of `ports`: it then follows whatever number that gives."""

    def follows(port: int) -> bool:
        inputs: Mapping[str, str] = defaultdict(lambda: "unknown")
        roots = {"vars": variables, "ports": defaultdict(lambda: port), "env": inputs, "secrets": inputs}
        try:
            return urlsplit(str(Scope(roots).render(url))).port == port
        except (Inconclusive, RecursionError, ValueError):
            return False

    return follows(1) and follows(2)


class Plan(Struct, eq=False):
    root: Path
    file: str
    name: str
    profile: str
    profiles: list[str]
    jobs: int
    definitions: dict[str, dict[str, Any]]
    overrides: Mapping[str, Any]
    """Vars from `--var` or a mutant. They outrank `each`."""
    services: list[str]
    hosts: list[Any] | None
    judge: Map | None
    artifacts: dict[str, Any]
    stages: list[Stage]
    mutants: dict[str, Map]
    files: dict[str, str]
    """The SHA-256 of each matrix and data file."""
    revisions: dict[Key, tuple[str, str]]
    """The file and SHA-256 of each catalog revision."""
    uses: frozenset[Key] = frozenset()
    """What a run needs whatever rows it takes: for its services, secrets and tripwires."""
    read_only: bool = False
    disposable: bool | None = None
    """What the profile says of whether its data may be lost."""
    default_assistant: str | None = None
    rows: dict[str, Row] = field(default_factory=dict)
    setup: Row | None = None
    cleanup: Row | None = None
    """The top-level `finally`."""
    sign_ins: dict[str, Row] = field(default_factory=dict)
    sign_outs: dict[str, Row] = field(default_factory=dict)
    strict: list[str] = field(default_factory=list)
    """The kinds of caveat that leave a proof incomplete."""
    inputs: list[str] = field(default_factory=list)
    accepted: Sequence[tuple[str, str | None, str]] = ()
    """The kind, the row and the subject of each gap that is accepted for this profile."""

    def may_lose(self, target: str | None, url: object = None) -> bool:
        """Whether the data behind a target, or behind a whole `url`, may be lost. Either may hold templates."""
        if self.read_only or self.disposable is not None:
            return bool(self.disposable) and not self.read_only
        definition = self.definitions["targets"].get(target or "") or {}
        address = url or definition.get("url")
        return "connect_to" not in definition and _has_a_chosen_port(address, self.definitions["vars"])

    @property
    def routines(self) -> list[Row]:
        """The steps that run round the rows, each list as a row of its own."""
        return [*filter(None, (self.setup, self.cleanup)), *self.sign_ins.values(), *self.sign_outs.values()]
