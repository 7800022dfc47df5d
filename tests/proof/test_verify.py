import base64
import json
from contextlib import nullcontext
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
ARCHIVE = Policy(signature_only=True)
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
    assert verify(with_payload(PAYLOAD, signatures=[{"sig": "AAAA"}, {"sig": signature}]), "proof", KEY, ARCHIVE)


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
        verify(envelope.seal(PAYLOAD.replace(b"WARNED", b"MAYBE"), key), "proof", key.public_key(), ARCHIVE)


@pytest.mark.parametrize(("hours", "refusal"), [(23.9, None), (24.1, "old"), (-1, "future")])
def test_a_proof_expires(hours, refusal):
    statement, key = json.loads(PAYLOAD), keys.generate()
    of_a_build = Policy(statement["subject"])
    statement["subject"] = statement["predicate"]["configuration"]
    of_no_build = envelope.seal(json.dumps(statement).encode(), key), "proof", key.public_key()
    started = datetime.fromisoformat(statement["predicate"]["releaseMatrix"]["started"])
    with freeze_time(started + timedelta(hours=hours)):
        for asked in ((*of_no_build, Policy()), (TEXT, "proof", KEY, Policy(of_a_build.artifacts, max_age=86400))):
            with pytest.raises(Refused, match=refusal) if refusal else nullcontext():
                assert verify(*asked)["predicate"]["result"] == "WARNED"
        assert verify(*of_no_build, ARCHIVE) and verify(TEXT, "proof", KEY, of_a_build)


@pytest.mark.heavy
def test_a_proof_is_tied_to_its_build_and_its_folder(project):
    def verified(*options, proof="out"):
        return project.matrix("verify", proof, "--key", "k.pub", *options)

    project.matrix("keygen", "k")
    project.write("app.tar", "build 1")
    project.write("web.tar", "pages")
    built = ("--artifact", "app.tar", "--artifact", "web.tar")
    project.run("tests: [{id: H1, shell: 'true'}]", "--key", "k.key", *built, command="prove")
    assert "NOT CHECKED: web.tar;" in verified("--artifact", "app.tar").stdout
    assert "NOT CHECKED" not in verified(*built).stdout
    bare, archived = verified(), verified("--signature-only")
    assert bare.code == 2 and "artifacts app.tar, web.tar" in bare.stderr and "--artifact" in bare.stderr
    assert archived.code == 0 and "VERIFIED" not in archived.text
    (project.path / "out/report.md").unlink()
    with (project.path / "out/results.json").open("a") as results:
        results.write(" ")
    refused = verified("--artifact", "app.tar")
    assert refused.code == 1 and "report.md is missing" in refused.stderr and "results.json is not" in refused.stderr
    assert "VERIFIED" in verified("--artifact", "app.tar", proof="out/proof.dsse.json").stdout
