"""The leak scan: all that a step received, searched for every marked value, at once and again at the end of the run."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Final

import msgspec
from msgspec import Struct

from matrix.expect.observation import Channel, Finding, Observation, unobserved
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.types import ANONYMOUS, Step
from matrix.language.values import as_text, to_json
from matrix.secrets.forms import encode
from matrix.secrets.needles import Bytes
from matrix.secrets.vault import PRIVATE, Vault
from matrix.wire import archives
from matrix.wire.events import is_stream, joined_fields
from matrix.wire.process import Output

_AT_A_GLANCE: Final = 400
"""Evidence of this size shows a leak well enough, without its line."""


def content_of(channel: Channel) -> Bytes:
    raw = channel.raw
    if isinstance(raw, (bytes, bytearray)):
        return raw
    return raw.data if isinstance(raw, Output) else encode(as_text(raw))


def joined(channel: Channel) -> str | None:
    """A stream's text with its pieces joined, so that a secret which is spread over events is whole again."""
    if channel.media_type and is_stream(channel.media_type):
        return joined_fields(channel.media_type, bytes(content_of(channel)))
    return None


class Piece(Struct, array_like=True):
    """One channel, as it is searched."""

    label: str
    content: bytes
    spoken: bool = False
    witnessed: bool = False
    glanceable: bool = False
    """The evidence shows all of it."""
    cut: bool = False
    """Its middle was searched as it went by, and is gone."""
    to_model: list[str] | None = None


class Reader(Struct, array_like=True):
    """A user, or `anonymous`, who may not see everyone's private words."""

    name: str
    sees: list[str]
    route: str
    sent: bytes
    """What they sent in this request or conversation. It is no news to them."""


def reader_of(step: Step, seen: Observation, context: Context) -> Reader | None:
    """None for the target's own credentials, and for a user who `sees: all`."""
    identity, sent = context.identity, seen.sent
    has_some = not identity.name or identity.headers or identity.basic or identity.cookies
    bare = sent and not sent.credentialed and has_some and not identity.signing_in
    name = ANONYMOUS if bare or identity.tamper else identity.name
    if name is None or (sees := context.definition("users", name).get("sees", [])) == "all":
        return None
    said = (
        [turn.said + turn.planted for talk in context.conversations.values() for turn in talk.turns]
        if seen.turn
        else []
    )
    route = f"{sent.method} {sent.target.partition('?')[0]}" if sent else f"the `{step.action}` step"
    if sent and sent.graphql:
        route += f" ({sent.graphql})"
    texts = [*said, sent.text if sent else to_json(step.value)]
    return Reader(name, [name, *sees], encode(route).decode(), encode("\n".join(texts)))


class Receipt(Struct, array_like=True):
    """What one step received, and what it was allowed to."""

    row: str
    label: str
    action: str
    source: str
    summary: bytes
    reveals: list[str]
    only_to_witnesses: bool
    """It is a variant of `denied`, so `reveals` is for its witnesses alone."""
    reader: Reader | None
    pieces: list[Piece] = []
    known: int = 0
    """How many marked values there were when it was searched."""


def _pieces(seen: Observation) -> Iterator[Piece]:
    for channel in (channel for channel in seen.channels if channel.searched):
        content, cut = content_of(channel), isinstance(channel.raw, Output) and channel.raw.dropped > 0
        glanceable = len(content) <= _AT_A_GLANCE and bool(channel.heading or seen.turn)
        yield Piece(channel.label, bytes(content), channel.spoken, channel.witnessed, glanceable, cut, channel.to_model)
        if pieces := joined(channel):
            yield Piece(channel.label, encode(pieces), witnessed=channel.witnessed, glanceable=glanceable)


class Leaks:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._spool: IO[bytes] | None = None
        """Every receipt. The file has no name and only we can read it, since it holds what was received in clear."""
        self._issued: dict[tuple[str, str], set[str]] = {}
        """The secrets that each step captured, which are no leak there."""
        self._lost: str | None = None
        self._judged: int | None = None
        """How many values all the receipts have been searched for."""

    def close(self) -> None:
        if self._spool:
            with suppress(OSError):
                self._spool.close()

    def search(self, receipt: Receipt, seen: Observation) -> list[Finding]:
        if seen.issued:
            self._issued.setdefault((receipt.row, receipt.label), set()).update(seen.issued - self._vault.declared)
        receipt.pieces, receipt.known = list(_pieces(seen)), len(self._vault.names)
        unread = []
        for piece in list(receipt.pieces):
            if archives.is_archive(piece.content):
                kind, (content, whole) = "the archive", archives.unpacked(piece.content)
            else:
                kind, (content, whole) = "gzip", archives.unpacked_from_base64(piece.content)
            label = f"{kind} in {piece.label}"
            if content:
                receipt.pieces.append(Piece(label, content, witnessed=piece.witnessed, to_model=piece.to_model))
            if not whole and receipt.reader and not piece.witnessed and any(map(self._vault.owners, self._vault.names)):
                unread.append(unobserved(f"{label} is damaged, locked or over 32 MiB unpacked"))
        found = [(piece, self._values_in(piece)) for piece in receipt.pieces]
        for channel in seen.channels:
            if channel.searched and isinstance(channel.raw, Output):
                found.append((Piece(channel.label, b"", witnessed=channel.witnessed), channel.raw.found))
        self._judged = receipt.known if self._judged is None else self._judged
        self._keep(receipt)
        for piece, lines in found:
            for value in lines.keys() & self._vault.declared:
                if piece.to_model is not None and not self._was_kept(receipt, value):
                    continue
                if (owners := self._vault.owners(value)) and self._may_see(receipt, piece, owners):
                    seen.registered.append({"kind": "private", "name": owners[0]})
        return self._findings(receipt, found) + unread

    def _was_kept(self, receipt: Receipt, value: str) -> bool:
        """Of a word in a prompt: whether it came from somewhere else than this very step."""
        return bool(receipt.reader and value not in self._vault.find(receipt.reader.sent))

    def _keep(self, receipt: Receipt) -> None:
        record = msgspec.msgpack.encode(receipt)
        try:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            self._spool.writelines((len(record).to_bytes(8), record))
        except OSError as error:
            self._lost = error.strerror

    def _kept(self) -> Iterator[Receipt]:
        try:
            if self._spool:
                self._spool.flush()
        except OSError as error:
            self._lost = error.strerror
        if self._lost:
            why = f"what the steps received could not be kept ({self._lost})"
            raise Inconclusive(f"{why}, so it was not searched for the secrets that were captured later")
        if spool := self._spool:
            spool.seek(0)
            while size := spool.read(8):
                yield msgspec.msgpack.decode(spool.read(int.from_bytes(size)), type=Receipt)

    def late(self) -> Iterator[tuple[Receipt, list[Finding]]]:
        """The steps that received a value before it was marked, and were not found out by an earlier call."""
        count = len(self._vault.names)
        judged, self._judged = count if self._judged is None else self._judged, count
        order = {value: number for number, value in enumerate(self._vault.names)}
        for receipt in self._kept() if judged < count else ():
            if (known := max(judged, receipt.known)) == count:
                continue
            for piece in receipt.pieces:
                piece.glanceable = False  # the step passed, and so kept none of it
            found = [
                (piece, {value: line for value, line in self._values_in(piece).items() if order[value] >= known})
                for piece in receipt.pieces
            ]
            findings = self._findings(receipt, found)
            for piece in (piece for piece in receipt.pieces if piece.cut):
                findings.append(unobserved(f"{piece.label} was too long to keep, and a secret was captured after it"))
            if findings:
                yield receipt, findings

    def _values_in(self, piece: Piece) -> dict[str, str]:
        """Each with the line that holds it, redacted. One that is disguised, or there in part, has none."""
        vault = self._vault
        if not vault.names:
            return {}
        disguised = vault.unmask(piece.content.decode(errors="replace")) if piece.spoken else set()
        return dict.fromkeys(disguised | vault.mostly(piece.content), "") | vault.locate(piece.content)

    @staticmethod
    def _may_see(receipt: Receipt, piece: Piece, owners: list[str]) -> bool:
        reader, reveals = (
            receipt.reader,
            [*(() if receipt.only_to_witnesses else receipt.reveals), *(piece.to_model or ())],
        )
        return not reader or piece.witnessed or any(one in reader.sees or PRIVATE + one in reveals for one in owners)

    def _wrong(self, receipt: Receipt, piece: Piece, value: str, disguised: bool) -> str | None:
        """Why a piece must not hold a value, if there is a reason."""
        vault, reader, how = self._vault, receipt.reader, ", disguised or in part," if disguised else ""
        if owners := vault.owners(value):
            if not reader or self._may_see(receipt, piece, owners) or value in vault.find(reader.sent):
                return None
            if piece.to_model is not None:
                return f"private data of {owners[0]} is in {piece.label}{how} while {reader.name} acts"
            return f"private data of {owners[0]} reached {reader.name}{how} in {piece.label} of {reader.route}"
        if piece.to_model is not None:
            meant = value in vault.canaries or any(one in piece.to_model for one in vault.names[value])
            return None if meant else f"the secret `{vault.secret_name(value)}` leaked{how} in {piece.label}"
        reveals = receipt.reveals if piece.witnessed or not receipt.only_to_witnesses else ()
        if vault.made_from.get(value, value) in self._issued.get((receipt.row, receipt.label), ()) or any(
            one in reveals for one in vault.names[value]
        ):
            return None
        return f"the secret `{vault.secret_name(value)}` leaked{how} in {piece.label}"

    def _findings(self, receipt: Receipt, found: list[tuple[Piece, dict[str, str]]]) -> list[Finding]:
        findings: dict[str, Finding] = {}
        for piece, lines in found:
            for value, line in lines.items():
                if value not in findings and (why := self._wrong(receipt, piece, value, disguised=not line)):
                    canary, shown = value in self._vault.canaries, "" if piece.glanceable else line
                    findings[value] = Finding("broken", (why,), leak=True, canary=canary, lasting=True, line=shown)
        return list({one.parts: one for one in findings.values()}.values())  # a name may have several values
