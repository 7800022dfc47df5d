"""Others' verifiers accept our proofs, and actionlint accepts our workflow."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from tests.support import ROOT

pytestmark = pytest.mark.heavy

KINDS = {"ed25519": ed25519.Ed25519PrivateKey.generate, "p256": lambda: ec.generate_private_key(ec.SECP256R1())}


@pytest.fixture(params=KINDS)
def public_key(request, project):
    key, pem = KINDS[request.param](), serialization.Encoding.PEM
    project.write("gate.key", key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    project.write("gate.pub", key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    project.write("app.tar", "build 1")
    project.run("tests: [{id: pass-one, shell: 'true'}]", "--key", "gate.key", "--artifact", "app.tar", command="prove")
    return key.public_key()


def test_securesystemslib(project, public_key):
    document = json.loads((project.path / "out/proof.dsse.json").read_text())
    key = SSlibKey.from_crypto(public_key, keyid=document["signatures"][0]["keyid"])
    envelope = Envelope.from_dict(document)
    assert list(envelope.verify([key], 1)) == [key.keyid]
    envelope.payload += b" "
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)


def test_cosign(project, public_key, program):
    command = (
        *(program("cosign"), "verify-blob-attestation", "--key", "gate.pub", "--insecure-ignore-tlog"),
        *("--type", "https://in-toto.io/attestation/test-result/v0.1", "--signature", "out/proof.dsse.json"),
    )
    accepted = project.call(*command, "app.tar", HOME=str(project.path))
    assert accepted.code == 0, accepted.text
    project.write("app.tar", "build 2")
    assert project.call(*command, "app.tar", HOME=str(project.path)).code != 0

    # The manual warns that cosign does not look at the result.
    project.run(
        "tests: [{id: fail-one, shell: 'false'}]", "--key", "gate.key", "--artifact", "app.tar", command="prove"
    )
    assert project.call(*command, "app.tar", HOME=str(project.path)).code == 0


def test_actionlint(project, program):
    outcome = project.call(program("actionlint"), ROOT / "infra/ci/github-actions.yml")
    assert outcome.code == 0, outcome.text
