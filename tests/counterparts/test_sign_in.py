"""Signing in through npm's `oidc-provider`, to a Strawberry API and to a cookie session."""

import json
import shutil

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy


@pytest.fixture
def example(project, program):
    program("node")
    if not (modules := ROOT / ".tools/oidc/node_modules").is_dir():
        pytest.skip("oidc-provider is not installed")
    project.env["NODE_PATH"] = str(modules)
    shutil.copytree(ROOT / "examples/single-sign-on", project.path, dirs_exist_ok=True)
    return (project.path / "matrix.yaml").read_text()


def test_the_example_is_proven_and_its_audit_catches_each_bug(project, example):
    proof = project.matrix("prove", "--out", "out")
    assert proof.code == 0 and not proof.results["caveats"], proof.text
    assert all(name in (proof.folder / "report.md").read_text() for name in ("query note", "mutation deleteNote"))
    audit = project.matrix("audit", "--out", "out")
    mutants = json.loads((audit.folder / "audit.json").read_text())["mutants"]
    assert audit.code == 0 and [mutant["caught"] for mutant in mutants] == [True, True], audit.text


def test_renewal_signing_out_and_each_way_of_not_getting_in(project, example):
    users = """
  leaver:
    oauth: {<<: *client, login: {<<: *login, login: leaver}}
    sign_out: [{http: {url: "${{ vars.issuer }}/token/revocation", form: {token: "${{ user.access_token }}"},
                       basic: {user: notes, password: "${{ secrets.client }}"}}}]
  stranger: {oauth: {<<: *client, client_id: nobody, login: {login: x}}}
  impostor: {oauth: {<<: *client, client_secret: not-the-secret, login: {<<: *login, login: x}}}
  unwilling: {oauth: {<<: *client, login: {login: x, password: y}}}
x-api:"""
    rows = """
x-me: &me {http: {<<: *api, graphql: {query: "{ me }"}}}
tests:
  - {id: renewed, as: alice, steps: [*me, {<<: *me, delay: 4500ms, expect: {json: {$.data.me: "${{ user.claims.sub }}"}}}]}
  - {<<: *me, id: leaver, as: leaver, denied: [signed_out]}
  - {id: attacked, as: alice, steps: [{use: note}, {attacks: all, denied: [bob], http: {<<: *api,
      graphql: {query: "query($id: Int!) { note(id: $id) { text } }", variables: {id: "${{ vars.id }}"}}}}]}
"""
    failing = "".join(f"  - {{<<: *me, id: {name}, as: {name}}}\n" for name in ("stranger", "impostor", "unwilling"))
    rows += failing
    project.write(
        "matrix.yaml",
        example.replace("\nmutants:", "\nx-mutants:").replace("\nx-api:", users).partition("\ntests:")[0].encode()
        + rows.encode(),
    )
    outcome = project.matrix("run", "--out", "out", "--var", "seconds=4")
    assert outcome.code == 3, outcome.text
    assert {name for name, verdict in outcome.verdicts.items() if verdict == "pass"} == {
        "renewed",
        "leaver",
        "attacked",
    }, outcome.text
    reasons = {name: row["reason"] for name, row in outcome.rows.items()}
    assert "invalid_client" in reasons["stranger"] and "check `client_id`" in reasons["stranger"]
    assert "invalid_client" in reasons["impostor"] and "`client_secret`" in reasons["impostor"]
    assert "add to `login`" in reasons["unwilling"] and "`prompt: consent`" in reasons["unwilling"]
