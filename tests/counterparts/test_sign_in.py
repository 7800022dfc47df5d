"""Signing in through npm's `oidc-provider`, to a Strawberry API and to a cookie session."""

import base64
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


def test_an_audience_and_a_secret_in_the_body(project, example):
    project.write(
        "strict.cjs",
        """
        const { Provider } = require("oidc-provider");
        const client = { client_secret: "tea-for-two-0123", token_endpoint_auth_method: "client_secret_post" };
        const provider = new Provider(`http://127.0.0.1:${process.argv[2]}`, {
          clients: [
            { ...client, client_id: "robot", redirect_uris: [], response_types: [], grant_types: ["client_credentials"] },
            { ...client, client_id: "notes", redirect_uris: ["https://app.invalid/back"] },
          ],
          features: {
            clientCredentials: { enabled: true },
            resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "read", accessTokenFormat: "jwt" }) },
          },
        });
        // This provider takes either way from any client. Others hold a client to the one that it registered.
        provider.use(async (call, next) => {
          if (call.path != "/token" || !call.get("authorization")) return next();
          Object.assign(call, { status: 401, body: { error: "invalid_client" } });
        });
        provider.listen(process.argv[2], "127.0.0.1");
        """,
    )
    outcome = project.run("""
        services: {id: {run: [node, strict.cjs, "${{ ports.id }}"], ready: {http: {url: "http://127.0.0.1:${{ ports.id }}/jwks"}}}}
        x-client: &client {issuer: "http://127.0.0.1:${{ ports.id }}", client_id: robot, client_secret: tea-for-two-0123}
        x-post: &post {<<: *client, client_auth: post, scope: openid read, params: {resource: "https://api.invalid/"}}
        users:
          robot: {oauth: {<<: *post, scope: read}}
          alice: {oauth: {<<: *post, client_id: notes, redirect_uri: "https://app.invalid/back",
                          login: {login: alice, password: x, prompt: consent}}}
          basic: {oauth: *client}
        tests:
          - {id: pass-in, each: {name: [robot, alice]}, as: "${{ vars.name }}", http: {target: api, path: /ok}}
          - {id: error-basic, as: basic, http: {target: api, path: /ok}}
    """)
    claims = [one.headers["authorization"].split(".")[1] + "==" for one in project.server.sent("/ok")]
    assert [json.loads(base64.urlsafe_b64decode(one))["aud"] for one in claims] == ["https://api.invalid/"] * 2
    assert "`client_auth: post`" in outcome.rows["error-basic"]["reason"]
