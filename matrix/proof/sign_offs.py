"""A person's signed answer to a `manual` row, for one build. The cryptography is loaded only if there is one."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal, TypedDict

import msgspec
from msgspec import Struct, field

from matrix.language import files
from matrix.language.errors import Inconclusive, UsageError
from matrix.language.values import parse_json
from matrix.results.format import Resource, Signed

if TYPE_CHECKING:
    from matrix.proof.envelope import Envelope
    from matrix.proof.keys import PersonalKey

PAYLOAD_TYPE: Final = "application/vnd.release-matrix.sign-off+json"
FORMAT: Final = 1


class Answer(TypedDict):
    """What is signed."""

    format: int
    row: str
    ask: str
    artifacts: list[Resource]
    answer: Literal["approve", "reject"]
    note: str
    at: str


def seal(row: str, ask: str, artifacts: list[Resource], reject: bool, note: str, key: "PersonalKey") -> str:
    from matrix.proof import envelope

    answer: Answer = {
        "format": FORMAT,
        "row": row,
        "ask": ask,
        "artifacts": artifacts,
        "answer": "reject" if reject else "approve",
        "note": note,
        "at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    return envelope.seal(json.dumps(answer).encode(), key, PAYLOAD_TYPE)


class SignOff(Struct, frozen=True):
    file: str
    envelope: "Envelope"
    claim: Answer
    """Not to be trusted before the signature is."""


def read(path: Path) -> SignOff:
    from matrix.proof.envelope import Envelope

    text = files.read_text(path)
    try:
        envelope = Envelope.parse(text, str(path))
        document = parse_json(envelope.payload.decode(errors="replace"))
        claim = msgspec.convert(document, Answer) if envelope.payload_type == PAYLOAD_TYPE else None
    except (UsageError, msgspec.ValidationError, UnicodeError):
        claim = None
    if claim is None:
        raise UsageError(f"{path} is not a sign-off; `matrix sign-off` writes one")
    if claim["format"] > FORMAT:
        raise UsageError(f"{path} is in a newer format than this matrix reads; upgrade it")
    return SignOff(str(path), envelope, claim)


def _digests(artifacts: Sequence[Resource]) -> set[tuple[str, str]]:
    return {pair for artifact in artifacts for pair in artifact["digest"].items()}


class SignOffs(Struct):
    """Those that a run was given."""

    given: list[SignOff] = field(default_factory=list)
    rows: Collection[str] = ()
    """The ids of the run's rows."""
    artifacts: Callable[[], list[Resource]] = list

    def offered_for(self, row: str) -> list[SignOff]:
        """Its own, or else those that are for no row of the run, and so must have been meant for it."""
        own = [one for one in self.given if one.claim["row"] == row]
        return own or [one for one in self.given if one.claim["row"] not in self.rows]

    def check(self, sign_off: SignOff, row: str, ask: str, signers: Mapping[str, Path]) -> Signed:
        from matrix.proof import keys

        try:
            known = {name: keys.personal_public_key(files.read_text(path), str(path)) for name, path in signers.items()}
        except UsageError as problem:
            raise Inconclusive(f"a signer's key cannot be used: {problem}") from None
        claim, file = sign_off.claim, sign_off.file
        if not (signer := next((name for name, key in known.items() if sign_off.envelope.is_signed_by(key)), None)):
            raise Inconclusive(f"{file} was not signed by {' or '.join(known)}, or was changed since")
        if (claim["row"], claim["ask"]) != (row, ask):
            raise Inconclusive(f"{file} answers another question: {claim['row']}, {claim['ask']}")
        if not self.artifacts():
            raise Inconclusive("there is no artifact to bind a sign-off to; name one in `proof` or with --artifact")
        if _digests(claim["artifacts"]) != _digests(self.artifacts()):
            raise Inconclusive(f"{file} is for another build: its artifacts are not those of this run")
        key = keys.key_id(known[signer])
        return {"signer": signer, "key": key, "answer": claim["answer"], "at": claim["at"], "note": claim["note"]}
