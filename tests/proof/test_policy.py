"""What a deployer may ask of a proof, and what a person may sign."""

import base64
import json
import subprocess
import time

import pytest

ROWS = """
    proof: {artifacts: {app: app.tar}}
    tests:
      - {id: S1, each: {n: [1, 2]}, shell: "true"}
      - {id: S2, shell: "true"}
      - {id: S4, shell: "false", waiver: {reason: known, until: 2999-01-01}}
      - {id: login, level: vertical, shell: "true"}
"""
MANUAL = """
    proof: {artifacts: {app: app.tar}}
    x-signers: &signers {ed: ed.pub, rsa: rsa.pub, gate: k.pub}
    tests:
      - {id: V8, manual: {ask: The logo is right, signers: *signers}}
      - {id: V9, manual: {ask: The invoice is right, signers: *signers}}
"""


@pytest.fixture
def keyed(project):
    project.write("app.tar", "build 1")
    project.matrix("keygen", "k")
    return project


def predicate(outcome):
    envelope = json.loads((outcome.folder / "proof.dsse.json").read_text())
    return json.loads(base64.b64decode(envelope["payload"]))["predicate"]


@pytest.mark.heavy
def test_what_a_deployer_may_ask(keyed):
    def refusal(*options):
        outcome = keyed.matrix("verify", "out", "--key", "k.pub", "--artifact", "app.tar", *options)
        assert outcome.code == (1 if outcome.stderr else 0)
        return outcome.stderr

    keyed.declare(ROWS)
    keyed.call(
        "sh",
        "-c",
        "git init -q; git add matrix.yaml rows.yaml; git -c user.name=x -c user.email=x@example.com commit -q --allow-empty -m x",
    )
    assert predicate(keyed.run(ROWS, "--key", "k.key", command="prove"))["failedTests"] == ["S4"]
    assert "FAILED" in refusal()
    outcome = keyed.run(ROWS, "--key", "k.key", "--allow-waivers", command="prove")
    assert (predicate(outcome)["result"], predicate(outcome)["warnedTests"]) == ("WARNED", ["S4"])
    commit, report = outcome.results["run"]["commit"], outcome.folder / "report.md"
    assert not refusal(
        "--require", "s1-2,vertical", "--commit", commit[:8], "--strict", "--max-age", "1h", "--report", report
    )
    assert "has no row S3" in (said := refusal("--require", "S1-S4")) and "S4 (waived)" in said
    assert "has no row H*" in refusal("--require", "H*") and commit in refusal("--commit", "0" * 40)
    time.sleep(0.01)
    assert "--max-age is 1ms" in refusal("--max-age", "1ms")
    report.write_text(report.read_text().replace("waived", "passed"))
    assert "not the one that was signed" in refusal("--report", report)


@pytest.mark.heavy
def test_a_sign_off_is_for_one_row_one_build_and_known_keys(keyed, program):
    def verdicts(*files, rows=()):
        return keyed.matrix("run", *rows, "--out", "out", *(f"--sign-off={file}" for file in files)).verdicts

    for name, kind, passphrase in (("ed", "ed25519", "open sesame"), ("rsa", "rsa", ""), ("stranger", "ecdsa", "")):
        keyed.call(program("ssh-keygen"), "-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", name)
    keyed.declare(MANUAL)
    for passphrase, code in (("wrong", 2), ("open sesame", 0)):
        asked = ["matrix", "sign-off", "V9", "--key", "ed", "--note", "<b>fine</b>", "-o", "yes.json"]
        typed = subprocess.run(
            asked, cwd=keyed.path, env=keyed.env, input=f"{passphrase}\n".encode(), start_new_session=True
        )
        assert typed.returncode == code
    keyed.matrix("sign-off", "V8", "--key", "rsa", "-o", "logo.json")
    keyed.matrix("sign-off", "V9", "--key", "k.key", "--reject", "-o", "no.json")
    assert "warning" in keyed.matrix("sign-off", "V9", "--key", "stranger", "-o", "stranger.json").stderr
    assert keyed.matrix("sign-off", "V9", "--key", "rsa", "-o", "rsa").code == 2
    assert verdicts("yes.json") == {"V8": "not_run", "V9": "pass"}
    assert verdicts("yes.json", rows=["V8"]) == {"V8": "error"}
    assert verdicts("logo.json", "yes.json", "no.json") == {"V8": "pass", "V9": "fail"}
    assert verdicts("stranger.json")["V9"] == "error"
    proven = keyed.matrix(
        "prove", "--key", "k.key", "--out", "out", "--sign-off", "yes.json", "--sign-off", "logo.json"
    )
    assert proven.code == 0 and predicate(proven)["releaseMatrix"]["signOffs"]["V9"][0]["signer"] == "ed"
    assert "signed off by ed" in (report := (proven.folder / "report.md").read_text()) and "<b>" not in report
    keyed.declare(MANUAL.replace("invoice", "contract"))
    assert verdicts("logo.json", "yes.json") == {"V8": "pass", "V9": "error"}
    keyed.write("app.tar", "build 2")
    assert verdicts("logo.json")["V8"] == "error"


@pytest.mark.heavy
def test_a_probe_that_did_not_apply_cannot_be_required(keyed):
    outcome = keyed.run(
        """
        tests:
          - {id: S1, abuse: web@1, with: {target: api, path: /ok}, waiver: {reason: a plain server, until: 2999-01-01}}
    """,
        "--key",
        "k.key",
        "--allow-waivers",
        command="prove",
    )
    skipped = next(name for name, verdict in outcome.verdicts.items() if verdict == "skipped")
    said = keyed.matrix("verify", "out", "--key", "k.pub", "--require", skipped)
    assert said.code == 1 and f"{skipped} (skipped)" in said.text
    assert "(skipped)" not in keyed.matrix("verify", "out", "--key", "k.pub", "--require", "S1").text
