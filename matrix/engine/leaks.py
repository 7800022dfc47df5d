"""The leak scan: every channel of an observation, searched for every secret."""

from collections.abc import Collection
from typing import Final

from matrix.expect.observation import Channel, Finding, Observation
from matrix.language.values import as_text
from matrix.secrets.forms import encode
from matrix.secrets.needles import SHORT, Bytes
from matrix.secrets.vault import Vault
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


def is_plain(seen: Observation, vault: Vault) -> bool:
    """Whether one glance at all that arrived shows that it holds no secret or credential."""
    pieces = []
    for channel in seen.channels:
        may_be_disguised = channel.spoken or is_stream(channel.media_type)
        if may_be_disguised or not isinstance(channel.raw, (bytes, bytearray)) or len(channel.raw) > SHORT:
            return False
        pieces.append(channel.raw)
    return vault.sieve.clears(b"\n".join(pieces))


def secrets_in(channel: Channel, vault: Vault) -> dict[str, str]:
    """Each with the line that holds it, redacted."""
    content = content_of(channel)
    found = dict.fromkeys(vault.unmask(content.decode(errors="replace")), "") if channel.spoken else {}
    if pieces := joined(channel):
        found |= vault.locate(encode(pieces))
    found |= vault.locate(content)
    return found | channel.raw.found if isinstance(channel.raw, Output) else found


def find_leaks(seen: Observation, vault: Vault, reveals: Collection[str]) -> list[Finding]:
    if not vault.names or is_plain(seen, vault):
        return []
    allowed = seen.issued - vault.declared
    findings: dict[str, Finding] = {}
    for channel in seen.channels:
        for value, line in secrets_in(channel, vault).items() if channel.searched else ():
            names = vault.names[value]
            if value not in allowed and value not in findings and not any(name in reveals for name in names):
                how = "leaked" if line else "leaked, disguised or in part,"
                findings[value] = Finding(
                    "broken",
                    (f"the secret `{names[0]}` {how} in {channel.label}",),
                    leak=True,
                    canary=value in vault.canaries,
                    lasting=True,
                    line=line if len(content_of(channel)) > _AT_A_GLANCE or not (channel.heading or seen.turn) else "",
                )
    return list({finding.parts: finding for finding in findings.values()}.values())  # a name may have several values
