import base64
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.probes.forgery import spoiled
from tests.notes import BUGS, DEFINITIONS, KEY, ROWS, Notes
from tests.support import TOKEN, reply, traces_of


def run(project, rows, *arguments, bug=""):
    notes = project.server.routes = Notes(bug)
    outcome = project.run(DEFINITIONS + textwrap.dedent(rows), *arguments, KEY=KEY)
    assert not [value for value in (*notes.issued, KEY) if traces_of(value, outcome.everything)]
    assert not notes.live
    return outcome


def test_six_rows_raise_no_false_alarm_and_fill_the_grid(project):
    outcome = run(project, ROWS, "--debug")
    assert outcome.code == 0 and outcome.results["caveats"] == []
    report = (outcome.folder / "report.md").read_text()
    assert "| Route | admin | alice | bob | carol | robot | anonymous | forged | cross_site |" in report
    assert "| DELETE /notes/{id} |  | 🔒 404 | ✅ allowed |  |  |  |  |  |" in report


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.heavy
def test_six_rows_find_each_of_ten_bugs(project, bug):
    outcome = run(project, ROWS, BUGS[bug], bug=bug)
    assert outcome.verdicts == {BUGS[bug]: "fail"}
    assert ", as " in outcome.rows[BUGS[bug]]["reason"] and "got through" in (outcome.folder / "report.md").read_text()


def test_a_delete_that_got_through_is_not_blamed_on_the_control(project):
    row = run(project, ROWS, "delete", bug="deletes_first").rows["delete"]
    assert row["reason"].startswith("step 2, as alice: it answered 404, as expected, but witness `notes` changed")
    assert row["steps"][-1]["label"] == "step 2, as alice"


def test_a_refusal_for_the_wrong_reason_is_no_pass(project):
    definitions = DEFINITIONS.replace(
        "  robot:",
        """  dave: {sign_in: *form}
  stale: {headers: {Authorization: Bearer gone}}
  locked: {<<: *bearer, sign_in: [{use: token, with: {name: locked}}], check: {target: app, path: /stats}}
  lost: {sign_in: [{http: {target: dead}}]}
  robot:""",
    )
    project.server.routes = Notes()
    outcome = project.run(
        definitions
        + textwrap.dedent("""
        x-stats: &stats {as: admin, http: {target: app, path: /stats}}
        tests:
          - {<<: *stats, id: error-stale, denied: [stale]}
          - {<<: *stats, id: error-check, denied: [locked]}
          - {<<: *stats, id: error-no-sign-in, denied: [lost]}
          - {id: error-nothing-to-forge, http: {target: app, path: /export}, denied: [forged], expect: {status: 401}}
          - {id: fail-mistyped, as: admin, http: {target: app, path: /stast}, denied: [bob]}
          - {id: error-expects-a-refusal, as: alice, http: {target: app, path: /stats}, denied: [bob], expect: {status: 403}}
          - id: error-her-token
            as: carol
            http: {target: app, path: /notes, form: {text: x, csrf: "${{ users.carol.csrf }}"}}
            denied: [dave]
        """),
        KEY=KEY,
    )
    assert "`csrf` was not their own" in outcome.rows["error-her-token"]["reason"]
    assert "lost could not sign in" in outcome.rows["error-no-sign-in"]["reason"]
    assert "🔒" not in (outcome.folder / "report.md").read_text()


def test_each_is_sent_the_very_request_with_only_their_own_credentials(project):
    def guarded(request):
        return reply({}, 200 if request.headers.get("x-step") == TOKEN and "k=" in request.target else 403)

    project.server.routes["/r"] = guarded
    project.run("""
        users: {bob: {basic: {user: bob, password: bobs-password}}}
        tests:
          - id: pass-own-credentials-go-too
            http:
              target: api
              path: /r
              query: {k: "${{ secrets.token }}", page: 2}
              headers: {X-Step: "${{ secrets.token }}", X-Plain: kept, Cookie: a=b}
              json: {n: 1}
              sign: {hmac: sha256, key: key, header: X-Signature}
            denied: [bob, anonymous]
    """)
    bob, nobody, own = project.server.requests
    assert bob.headers["authorization"] == "Basic " + base64.b64encode(b"bob:bobs-password").decode()
    assert "authorization" not in nobody.headers and "x-signature" in own.headers
    for request in (bob, nobody):
        assert (request.method, request.target, request.json) == ("POST", "/r?page=2", {"n": 1})
        assert request.headers.keys().isdisjoint(("x-step", "cookie", "x-signature")) and request.headers["x-plain"]


def test_cross_site_has_only_the_cookies_that_a_browser_would_send(project):
    cookies = (
        "open=1; Path=/\r\nSet-Cookie: lax=2; Path=/; SameSite=Lax\r\nSet-Cookie: none=3; Path=/; SameSite=None; Secure"
    )
    project.server.routes |= {"/in": reply(Set_Cookie=cookies), "/r": [reply("", 403), reply()]}
    project.run("""
        users: {carol: {sign_in: [{http: {target: api, path: /in}}], headers: {X-Requested-With: fetch}}}
        tests: [{id: pass-refused, as: carol, http: {target: api, path: /r}, denied: [cross_site]}]
    """)
    foreign = project.server.sent("/r")[0].headers
    assert (foreign["cookie"], foreign["origin"]) == ("open=1; none=3", "https://cross-site.invalid")
    assert foreign.keys().isdisjoint(("x-requested-with", "authorization"))


def test_a_described_refusal_replaces_the_rule(project):
    no = reply({"errors": [{"code": "FORBIDDEN"}]})
    project.server.routes |= {
        "/a": [no, reply({"data": 1})],
        "/b": reply({"data": 1}),
        "/c": [reply("", 403), reply({})],
    }
    project.run("""
        targets: {graph: {url: "${{ env.URL }}", refused: {json: {"$.errors[0].code": FORBIDDEN}}}}
        tests:
          - {id: pass-refused, http: {target: graph, path: /a}, denied: [anonymous]}
          - {id: fail-answered, http: {target: graph, path: /b}, denied: [anonymous]}
          - {id: error-another-answer, http: {target: graph, path: /c}, denied: [anonymous]}
    """)


@given(st.binary(min_size=3, max_size=40))
def test_a_spoiled_token_has_the_same_shape_and_other_bytes(raw):
    for encode, decode in ((base64.b64encode, base64.b64decode), (base64.b16encode, base64.b16decode)):
        token = encode(raw).decode()
        if any(char.isalnum() for char in token[: len(token.rstrip("=")) - 1]):
            assert len(forged := spoiled(token)) == len(token) and decode(forged) != raw


def test_validate_warns_of_a_denied_write_with_no_witness(project):
    project.declare("tests: [{id: S1, http: {target: api, path: /store, json: 1}, denied: [anonymous]}]")
    assert "denies a write but has no witness" in project.matrix("validate").stderr
