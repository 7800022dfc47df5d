"""Deciding whether a proof lets a deploy go on. Nothing in the payload is read before its signature holds."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final

from msgspec import Struct

from matrix.language import selection
from matrix.language.errors import UsageError
from matrix.language.values import parse_json, plural, show_duration
from matrix.proof.artifacts import hex_of
from matrix.proof.envelope import PAYLOAD_TYPE, Envelope
from matrix.proof.keys import PublicKey
from matrix.proof.statement import EXTENSION, FORMAT, PREDICATE_TYPE, STATEMENT_TYPE
from matrix.results.folder import PROOF, REPORT, RESULTS
from matrix.results.format import Caveat, Resource

CLOCK_SKEW: Final = 300
DEFAULT_MAX_AGE: Final = 24 * 3600
"""For a proof that no artifact ties to a build."""
SIGNED_FILES: Final = {REPORT: "report", RESULTS: "results"}


class Refused(Exception):
    """The proof is readable, and does not show what was asked."""

    def __init__(self, reason: str, caveats: Sequence[Caveat] = ()) -> None:
        super().__init__(reason)
        self.caveats = list(caveats)


class Policy(Struct, frozen=True):
    artifacts: Sequence[Resource] = ()
    profile: str | None = None
    max_age: float | None = None
    report_digest: str | None = None
    strict: bool = False
    require: Sequence[str] = ()
    """Selectors of rows that must have passed."""
    commit: str | None = None
    signature_only: bool = False
    """For an archive: the proof need not be tied to a build, or to the present."""
    folder: Mapping[str, str | None] | None = None
    """The digests of the run folder's SIGNED_FILES; None for one that is not there."""


def _artifacts(statement: dict[str, Any]) -> list[str]:
    """With none, the subjects are the matrix files. Earlier releases left that to be worked out."""
    predicate = statement["predicate"]
    subjects = [] if statement["subject"] == predicate["configuration"] else statement["subject"]
    return list(predicate[EXTENSION].get("artifacts", [subject["name"] for subject in subjects]))


def _is_subject(artifact: Resource, subject: dict[str, Any]) -> bool:
    """in-toto matches a subject by its digest, whatever its name."""
    return bool(artifact["digest"].items() <= subject["digest"].items())


def not_given(statement: dict[str, Any], policy: Policy) -> list[str]:
    """The proof's artifacts that nothing was compared with."""
    return [
        subject["name"]
        for subject in statement["subject"]
        if subject["name"] in _artifacts(statement)
        and not any(_is_subject(given, subject) for given in policy.artifacts)
    ]


def _of_age(statement: dict[str, Any], policy: Policy) -> Iterator[str]:
    started = datetime.fromisoformat(statement["predicate"][EXTENSION]["started"])  # its oldest evidence
    age = (datetime.now(UTC) - started).total_seconds()
    if policy.max_age is not None:
        limit, advice = policy.max_age, f"--max-age is {show_duration(policy.max_age)}"
    elif policy.signature_only or _artifacts(statement):
        return
    else:
        limit = DEFAULT_MAX_AGE
        advice = "one with no artifact lasts 24h: prove again, or give --max-age, or --signature-only for an archive"
    if age > limit:
        yield f"the proof is {show_duration(age)} old, and {advice}"
    elif age < -CLOCK_SKEW:
        yield f"the proof is dated {show_duration(-age)} in the future; one of the two clocks is wrong"


def _unmet(selector: str, run: dict[str, Any]) -> Iterator[str]:
    """A row that the proof does not have cannot have passed, so deleting one gets no build through."""
    verdicts = {**dict.fromkeys(run["outside"], "in no stage"), **run["verdicts"]}
    inapplicable = set(run.get("inapplicable", ()))
    levels = run.get("levels", {})
    rows = [
        selection.Named(name, name.partition("/")[0], levels.get(name) or selection.level_of(name)) for name in verdicts
    ]
    index = selection.Index(rows)
    for word in selection.words([selector]):
        wanted = [word] if index.named(word) else selection.each_of(word)
        if absent := [one for one in wanted if not index.find(one)]:
            yield f"--require {word}: the proof has no row {', '.join(absent[:20])}"
        # A pack's probe that does not apply holds up no group of rows, but it has not passed.
        found = (row.id for one in wanted for row in index.find(one))
        own = {one.casefold() for one in wanted}
        meant = (name for name in found if name not in inapplicable or name.casefold() in own)
        red = {name: verdicts[name] for name in meant if verdicts[name] != "pass"}
        if red:
            named = ", ".join(f"{name} ({verdict})" for name, verdict in list(red.items())[:20])
            yield f"--require {word}: these did not pass: {named}"


def _objections(statement: dict[str, Any], policy: Policy) -> Iterator[str]:
    predicate = statement["predicate"]
    run = predicate[EXTENSION]
    if predicate["result"] not in ("PASSED", "WARNED"):
        rows = [f"{name} ({verdict})" for name, verdict in run["verdicts"].items() if verdict in ("fail", "error")]
        yield f"the result is {predicate['result']}" + (f": {', '.join(rows[:10])}" if rows else "")
    if policy.strict and "caveats" not in run:
        yield "--strict: the proof is from a release that did not record caveats"
    elif policy.strict and run["caveats"]:
        yield f"--strict: the proof has {plural(len(run['caveats']), 'caveat')}"
    for selector in policy.require:
        yield from _unmet(selector, run)
    if policy.commit is not None and not (run["commit"] or "").startswith(policy.commit):
        yield f"the proof is of {'the commit ' + run['commit'] if run['commit'] else 'no commit'}, not {policy.commit}"
    for artifact in policy.artifacts:
        if not any(_is_subject(artifact, subject) for subject in statement["subject"]):
            yield f"the artifact {artifact['name']} ({hex_of(artifact)}) is not among those that were proven"
    if policy.profile is not None and run["profile"] != policy.profile:
        yield f"the proof is for the profile {run['profile']}, not {policy.profile}"
    yield from _of_age(statement, policy)
    for name, digest in (policy.folder or {}).items():
        if digest != run[SIGNED_FILES[name]]["sha256"]:
            what = "is not the one that was signed" if digest else "is missing"
            yield f"the folder's {name} {what}; restore it, or name {PROOF} itself to check the proof alone"
    if policy.report_digest is not None and run["report"]["sha256"] != policy.report_digest:
        yield "the report is not the one that was signed"


def verify(text: str, name: str, key: PublicKey, policy: Policy) -> dict[str, Any]:
    """The statement, if every check holds. Otherwise Refused, or UsageError for what is no proof at all."""
    envelope = Envelope.parse(text, name)
    if not envelope.is_signed_by(key):
        raise Refused(
            "it was not signed by this key, or was changed since" if envelope.signatures else "it has no signature"
        )
    statement: dict[str, Any] = parse_json(envelope.payload.decode(errors="replace"))
    try:
        if (envelope.payload_type, statement["_type"], statement["predicateType"]) != (
            PAYLOAD_TYPE,
            STATEMENT_TYPE,
            PREDICATE_TYPE,
        ):
            raise ValueError
        if statement["predicate"][EXTENSION]["format"] > FORMAT:
            raise UsageError(f"{name} is in a newer format than this matrix reads; upgrade it")
        if (named := _artifacts(statement)) and not (policy.artifacts or policy.signature_only):
            raise UsageError(
                f"the proof is of the {'artifacts' if named[1:] else 'artifact'} {', '.join(named)}: "
                "name what you deploy with --artifact, or give --signature-only for an archive"
            )
        objections = list(_objections(statement, policy))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UsageError(f"{name} is signed by this key, but is not a proof that matrix made") from None
    if objections:
        raise Refused("; ".join(objections), statement["predicate"][EXTENSION].get("caveats", ()))
    return statement
