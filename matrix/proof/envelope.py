"""DSSE 1.0."""

import base64
import json
from typing import Final, NamedTuple

from matrix.language.errors import UsageError
from matrix.language.values import parse_json
from matrix.proof import keys

PAYLOAD_TYPE: Final = "application/vnd.in-toto+json"


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """The specification's pre-authentication encoding."""
    kind = payload_type.encode(errors="replace")
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def seal(payload: bytes, key: keys.PersonalKey, payload_type: str = PAYLOAD_TYPE) -> str:
    signature = keys.sign(key, _signed_bytes(payload_type, payload))
    envelope = {
        "payloadType": payload_type,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": keys.key_id(key.public_key()), "sig": base64.b64encode(signature).decode()}],
    }
    return json.dumps(envelope) + "\n"


def _decoded(text: str) -> bytes:
    """Either base64 alphabet, as the specification requires."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)


class Envelope(NamedTuple):
    payload_type: str
    payload: bytes
    signatures: list[bytes]

    @classmethod
    def parse(cls, text: str, name: str) -> "Envelope":
        document = parse_json(text)
        try:
            signatures = [_decoded(entry["sig"]) for entry in document["signatures"]]
            return cls(document["payloadType"] + "", _decoded(document["payload"]), signatures)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UsageError(f"{name} is not a proof: it is not a DSSE envelope in JSON") from None

    def is_signed_by(self, key: keys.PersonalPublicKey) -> bool:
        """The key ids are not signed, so they are not looked at."""
        message = _signed_bytes(self.payload_type, self.payload)
        return any(keys.is_signature(key, signature, message) for signature in self.signatures)
