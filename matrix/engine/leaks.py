"""The leak scan: every channel of an observation, searched for every secret."""

from collections.abc import Collection

from matrix.net.events import joined_fields
from matrix.observation import Channel, Finding, Observation
from matrix.process import Output
from matrix.secrets.forms import encode
from matrix.secrets.vault import Bytes, Vault
from matrix.values import as_text


def content_of(channel: Channel) -> Bytes:
    raw = channel.raw
    if isinstance(raw, Output):
        return raw.data
    return raw if isinstance(raw, bytes | bytearray) else encode(as_text(raw))


def joined(channel: Channel) -> str | None:
    """A stream's text with its pieces joined, so that a secret which is spread over events is whole again."""
    return joined_fields(channel.media_type, bytes(content_of(channel))) if channel.media_type else None


def _secrets_in(channel: Channel, vault: Vault) -> set[str]:
    found = vault.find(content_of(channel))
    if isinstance(channel.raw, Output):
        found |= channel.raw.found
    if pieces := joined(channel):
        found |= vault.find(pieces)
    return found


def find_leaks(seen: Observation, vault: Vault, reveals: Collection[str]) -> list[Finding]:
    found: dict[str, Channel] = {}
    for channel in seen.channels if vault.names else ():
        if channel.searched:
            for value in _secrets_in(channel, vault):
                found.setdefault(value, channel)
    allowed = seen.issued - vault.declared
    return [
        Finding("broken", (f"the secret `{vault.names[value][0]}` leaked in {channel.label}",), leak=True, lasting=True)
        for value, channel in found.items()
        if value not in allowed and not any(name in reveals for name in vault.names[value])
    ]
