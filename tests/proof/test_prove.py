import base64
import hashlib
import json

import pytest


@pytest.fixture
def prove(project):
    project.matrix("keygen", "gate")
    return lambda rows, *arguments: project.run(rows, "--key", "gate.key", *arguments, command="prove")


def statement(outcome):
    return json.loads(base64.b64decode(json.loads((outcome.folder / "proof.dsse.json").read_text())["payload"]))


def test_the_statement_binds_the_run(project, prove):
    project.write("dist/a/b.txt", "one")
    project.write("dist/a.txt", "two")
    outcome = prove("""
        profiles: {local: {}, other: {}}
        proof:
          artifacts: {site: dist}
          strict: {except: [unstaged]}
          stages: [{tests: [pass-first]}, {tests: [pass-second]}, {tests: [pass-first], profile: other}]
        tests:
          - {id: pass-first, shell: echo >> count}
          - {id: pass-second, needs: [pass-first], shell: [echo, "${{ artifacts.site }}"], capture: {it: {regex: .+}}}
          - {id: outside, shell: "false"}
    """)
    listing = "cd dist; find . -type f | cut -c3- | LC_ALL=C sort | xargs sha256sum | sha256sum | cut -c-64"
    signed, digest = statement(outcome), project.call("bash", "-c", listing).stdout.strip()
    run = signed["predicate"]["releaseMatrix"]
    assert signed["subject"] == [{"name": "site", "digest": {"dirHash": digest}}]
    assert [file["name"] for file in signed["predicate"]["configuration"]] == ["matrix.yaml", "rows.yaml"]
    assert run["results"]["sha256"] == hashlib.sha256((outcome.folder / "results.json").read_bytes()).hexdigest()
    assert run["verdicts"] == {"pass-first": "pass", "pass-second": "pass"} and run["outside"] == ["outside"]
    assert (project.path / "count").read_text() == "\n\n"  # once for each profile
    assert "says nothing of them: outside" in (outcome.folder / "report.md").read_text()
    assert project.matrix("verify", "out", "--key", "gate.pub", "--artifact", "dist").code == 0


@pytest.mark.heavy
def test_a_proof_never_names_a_profile_that_nothing_ran_under(project, prove):
    rows = """
        profiles: {local: {}, live: {}}
        proof: {stages: [{tests: [A], profile: local}]}
        tests: [{id: A, shell: 'true'}]
    """
    assert prove(rows, "--profile", "live").code == 0
    assert project.matrix("verify", "out", "--key", "gate.pub", "--profile", "live").code == 1


@pytest.mark.parametrize("row", ["{id: B, todo: later}", "{id: B, shell: echo 2 > app.tar}"])
@pytest.mark.heavy
def test_an_incomplete_run_or_a_changed_artifact_is_signed_as_failed(project, prove, row):
    project.write("app.tar", "1")
    outcome = prove(f"tests: [{{id: A, shell: 'true'}}, {row}]", "--artifact", "app.tar")
    assert outcome.code == 3 and statement(outcome)["predicate"]["result"] == "FAILED"
    assert project.matrix("verify", "out", "--key", "gate.pub", "--artifact", "app.tar").code == 1


@pytest.mark.parametrize(
    "arguments", [["--artifact", "gone"], ["--artifact", "a@sha256:12"], ["--key", "gate.pub"], ["--key", ""]]
)
@pytest.mark.heavy
def test_a_bad_input_is_refused_before_any_row(project, prove, arguments):
    project.declare("tests: [{id: A, shell: touch ran}]")
    assert project.matrix("prove", *arguments).code == 2 and not (project.path / "ran").exists()


def test_the_key_is_kept_from_children_and_from_reports(project, prove):
    pem = (project.path / "gate.key").read_text()
    project.write("ci.env", f'MATRIX_SIGNING_KEY="{pem}"')
    rows = "tests: [{id: pass-unset, shell: '! env | grep SIGNING'}, {id: fail-printed, shell: cat gate.key}]"
    outcome = project.run(rows, "--env-file", "ci.env", command="prove")
    assert pem.split("\n")[1] not in outcome.everything and (outcome.folder / "proof.dsse.json").exists()
