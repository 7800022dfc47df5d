import base64
import hashlib
import json
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.support import reply, traces_of

BACK = "https://shop.invalid/back"
LOGIN = '<form method=post action=/login><input type=hidden name=key value="{}"><input name=username><input type=password name=password></form>'
CONSENT = '<form method=post action=/consent><input type=hidden name=key value="{}"><button name=do value=deny>No</button><button name=do value=allow>Yes</button></form>'


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Provider:
    """The name that signs in chooses what goes wrong."""

    def __init__(self, server):
        self.asked, self.issued, self.refused_refresh = {}, [], False
        endpoints = {"authorization_endpoint": f"{server.url}/auth?tenant=1", "token_endpoint": f"{server.url}/token"}
        server.routes["/.well-known/openid-configuration"] = reply(endpoints)
        server.routes |= {f"/{name}": getattr(self, name) for name in ("auth", "login", "consent", "token")}

    def auth(self, request):
        query = dict(parse_qsl(request.target.partition("?")[2]))
        self.asked[query["state"]] = query
        return reply(LOGIN.format(query["state"]), Set_Cookie="idp=0123456789abcdef")

    def login(self, request):
        sent = dict(parse_qsl(request.body.decode()))
        self.asked[sent["key"]]["name"] = sent["username"]
        if sent["username"] == "locked":
            return reply("<p>This account is locked</p>" + LOGIN.format(sent["key"]))
        return reply(CONSENT.format(sent["key"]))

    def consent(self, request):
        sent = dict(parse_qsl(request.body.decode()))
        state = "another" if self.asked[sent["key"]]["name"] == "crossed" else sent["key"]
        answer = {"code": sent["key"]} if sent["do"] == "allow" else {"error": "access_denied"}
        return reply("", 303, Location=f"{BACK}?{urlencode(answer | {'state': state})}")

    def token(self, request):
        sent = dict(parse_qsl(request.body.decode()))
        if sent["grant_type"] == "authorization_code":
            asked = self.asked[sent["code"]]
            assert asked["code_challenge"] == encoded(hashlib.sha256(sent["code_verifier"].encode()).digest())
            assert (asked["code_challenge_method"], sent["redirect_uri"], sent["client_id"]) == ("S256", BACK, "shop")
            name = asked["name"]
        elif (name := sent["refresh_token"].split("-")[0]) == "revoked":
            return reply({"error": "invalid_grant"}, 400)
        number = len(self.issued)
        claims = encoded(json.dumps({"sub": name, "email": f"{name}@example.com"}).encode())
        tokens = {kind: f"{name}-{kind}-{number:08}" for kind in ("access_token", "refresh_token")}
        tokens["id_token"] = f"eyJhbGciOiJSUzI1NiJ9.{claims}.signature{number:08}"
        self.issued += tokens.values()
        return reply(tokens | {"expires_in": 1 if name in ("brief", "revoked") else 600})


def user(name, more=", do: allow", where='issuer: "${{ env.URL }}"'):
    login = f"{{username: {name}, password: tea-for-two{more}}}"
    return f'  {name}: {{oauth: {{{where}, client_id: shop, scope: [openid, orders], redirect_uri: "{BACK}", login: {login}}}}}\n'


@pytest.mark.heavy
def test_the_code_grant(project):
    provider, routes = Provider(project.server), project.server.routes
    routes["/me"] = lambda request: reply({"name": request.headers["authorization"].split()[1].split("-")[0]})
    routes["/spill"] = lambda request: reply([one for one in provider.issued if one.startswith("alice-refresh")])
    users = (
        "".join(map(user, ("alice", "locked", "crossed", "brief", "revoked")))
        + user("shy", "")
        + user("no", ", do: deny")
    )
    users += user("direct", where='token_url: "${{ env.URL }}/token", authorize_url: "${{ env.URL }}/auth"')
    users += user("far", where="issuer: http://localhost:1")
    outcome = project.run(
        "profiles: {live: {read_only: true, hosts: [127.0.0.1]}}\nusers:\n"
        + users
        + """
x-me: &me {http: {target: api, path: /me}, expect: {json: {$.name: "${{ user.claims.sub }}"}}}
tests:
  - {<<: *me, id: pass-in, each: {name: [alice, direct]}, as: "${{ vars.name }}"}
  - {id: pass-renewed, each: {name: [brief, revoked]}, as: "${{ vars.name }}", steps: [*me, {<<: *me, delay: 600ms}]}
  - {<<: *me, id: error-out, each: {name: [locked, crossed, shy, "no", far]}, as: "${{ vars.name }}"}
  - {id: fail-leak, as: alice, http: {target: api, path: /spill}}
  - {id: pass-revealed, as: alice, http: {target: api, path: /spill}, reveals: [alice.refresh_token]}
  - {id: fail-curl, as: alice, http: {target: api, path: /me}, expect: {body: "${{ users.alice.claims.email }}"}}
"""
    )
    reasons = [row["reason"] for name, row in outcome.rows.items() if name.startswith("error-out")]
    for reason, told in zip(
        reasons, ('account is locked"', "`state`", "`do: allow`", "access_denied", "`hosts`"), strict=True
    ):
        assert told in reason
    assert "`alice.refresh_token` leaked" in outcome.rows["fail-leak"]["reason"]
    assert "alice@example.com" in outcome.rows["fail-curl"]["reason"]
    assert "Bearer [secret:alice.access_token]" in outcome.rows["fail-curl"]["steps"][0]["reproduce"]
    assert not any(traces_of(token, outcome.everything) for token in (*provider.issued, "tea-for-two"))
    logins = [dict(parse_qsl(one.body.decode()))["username"] for one in project.server.sent("/login")]
    assert logins.count("locked") == logins.count("brief") == 1 < logins.count("revoked")
    tokens = [
        one.headers["authorization"] for one in project.server.sent("/me") if "brief" in one.headers["authorization"]
    ]
    assert len(set(tokens)) == 2
    assert not any("cookie" in one.headers for one in project.server.sent("/me"))
    assert not any("authorization" in one.headers for one in project.server.sent("/login"))


def test_filters_and_one_time_codes(project):
    routes, digest = project.server.routes, hashlib.sha256(project.env["TOKEN"].encode()).hexdigest()
    routes |= {"/digest": reply(digest), "/echo": lambda request: reply(request.body)}
    routes["/keys"] = reply({"keys": json.dumps({"key": "inner-key-0123456789"})})
    outcome = project.run("""
        vars: {text: "a b/é?>>", object: {a: [1]}}
        secrets: {code: {totp: gezd gnbv gy3t qojq}}
        tests:
          - {id: fail-made-from-a-secret, http: {target: api, path: /digest}}
          - id: pass-filters
            needs: [pass-captured]
            http:
              target: api
              path: /ok?q=${{ vars.text | urlencode }}
              json: ["${{ vars.text | base64 }}", "${{vars.text|base64url}}", "${{ vars.text | base64url | from_base64 }}",
                     "${{ vars.object | json }}", "${{ vars.object | json | from_json }}", "${{ secrets.token | sha256 }}",
                     "${{ needs.pass-captured.keys | from_json }}"]
          - {id: pass-captured, http: {target: api, path: /keys}, capture: {keys: {json: $.keys, secret: true}}}
          - {id: error-not-json, http: {target: api, path: /ok, json: "${{ secrets.token | from_json }}"}}
          - {id: fail-code, http: {target: api, path: /echo, body: "${{ secrets.code }}"}, expect: {body: other}}
    """)
    (sent,) = project.server.sent("/ok")
    assert sent.target == "/ok?q=a%20b%2F%C3%A9%3F%3E%3E"
    text = "a b/é?>>"
    made = [base64.b64encode(text.encode()).decode(), encoded(text.encode()), text, '{"a": [1]}', {"a": [1]}, digest]
    assert sent.json == [*made, {"key": "inner-key-0123456789"}]
    code = project.server.sent("/echo")[0].body.decode()
    assert len(code) == 6 and code.isdigit() and "leaked" not in outcome.rows["fail-code"]["reason"]
    assert f'"{code}"' not in outcome.everything and "[secret:code]" in outcome.text
    assert digest not in outcome.everything and "under 8 characters" not in outcome.text


@pytest.mark.heavy
def test_a_sign_in_waits_for_a_code_that_is_not_spent(project):
    project.run("""
        secrets: {code: {totp: gezd gnbv gy3t qojq}}
        x-user: &user {sign_in: [{http: {target: api, path: /ok, body: "${{ secrets.code }}"}}]}
        users: {phone: *user, laptop: *user}
        tests: [{id: pass-in, each: {name: [phone, laptop]}, as: "${{ vars.name }}", shell: "true"}]
    """)
    assert len({request.body for request in project.server.sent("/ok")}) == 2
