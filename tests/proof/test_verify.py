import base64
import json
from datetime import datetime, timedelta

import pytest
from freezegun import freeze_time
from hypothesis import assume, given
from hypothesis import strategies as st

from matrix.language.errors import UsageError
from matrix.proof import envelope, keys
from matrix.proof.verify import Policy, Refused, verify
from tests.support import ROOT

FOLDER = ROOT / "tests/formats/results-1"
TEXT, KEY = (FOLDER / "proof.dsse.json").read_text(), keys.public_key((FOLDER / "signer.pub").read_text(), "key")
DOCUMENT = json.loads(TEXT)
PAYLOAD = base64.b64decode(DOCUMENT["payload"])


def with_payload(payload, **more):
    return json.dumps({**DOCUMENT, "payload": base64.b64encode(payload).decode(), **more})


@given(st.integers(0, len(PAYLOAD)), st.integers(0, 8), st.binary(max_size=4))
def test_no_change_to_the_payload_verifies(position, removed, inserted):
    changed = PAYLOAD[:position] + inserted + PAYLOAD[position + removed :]
    assume(changed != PAYLOAD)
    with pytest.raises(Refused, match="changed since"):
        verify(with_payload(changed), "proof", KEY, Policy())


def test_the_type_is_signed_and_either_base64_is_read():
    with pytest.raises(Refused):
        verify(with_payload(PAYLOAD, payloadType="application/json"), "proof", KEY, Policy())
    signature = base64.urlsafe_b64encode(base64.b64decode(DOCUMENT["signatures"][0]["sig"])).decode().rstrip("=")
    assert verify(with_payload(PAYLOAD, signatures=[{"sig": "AAAA"}, {"sig": signature}]), "proof", KEY, Policy())


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"payload": 1, "payloadType": 2, "signatures": []}', with_payload(b"", signatures=[1])]
)
def test_what_is_no_envelope_is_a_wrong_call(text):
    with pytest.raises(UsageError, match="not a proof"):
        verify(text, "proof", KEY, Policy())


def test_a_signed_statement_of_another_kind_or_result_does_not_pass():
    key = keys.generate()
    with pytest.raises(UsageError, match="not a proof that matrix made"):
        verify(envelope.seal(PAYLOAD.replace(b"test-result", b"provenance"), key), "proof", key.public_key(), Policy())
    with pytest.raises(Refused, match="the result is MAYBE"):
        verify(envelope.seal(PAYLOAD.replace(b"WARNED", b"MAYBE"), key), "proof", key.public_key(), Policy())


@pytest.mark.parametrize(("hours", "refusal"), [(23.9, None), (24.1, "old"), (-1, "future")])
def test_a_proof_expires(hours, refusal):
    started = datetime.fromisoformat(json.loads(PAYLOAD)["predicate"]["releaseMatrix"]["started"])
    with freeze_time(started + timedelta(hours=hours)):
        if refusal:
            with pytest.raises(Refused, match=refusal):
                verify(TEXT, "proof", KEY, Policy(max_age=86400))
        else:
            assert verify(TEXT, "proof", KEY, Policy(max_age=86400))["predicate"]["result"] == "WARNED"
