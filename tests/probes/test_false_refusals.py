"""Answers that look like a refusal, and checks that look like a pass, but show nothing."""

import base64

from tests.support import TOKEN, reply

PRIVATE = {"salary": 123456, "owner": "Alice Liddell"}


def guarded(own, other):
    return lambda request: own if request.headers.get("authorization") == f"Bearer {TOKEN}" else other


def caveats(outcome):
    return {(caveat["kind"], caveat["row"]) for caveat in outcome.results["caveats"]}


def test_denied_reads_the_redirects_that_it_follows(project):
    project.server.routes |= {
        "/login": reply("please sign in to see the payroll"),
        "/sound": guarded(reply("payroll"), reply("", 302, Location="/login")),
        "/tells": guarded(reply("private words"), reply("private words", 302, Location="/login")),
        "/mine": guarded(reply("mine"), reply("", 403)),
        "/open-write": reply("", 303, Location="/mine"),
        "/shut-write": guarded(reply("", 303, Location="/mine"), reply("", 302, Location="/login")),
        "/moved": reply("", 307, Location="/mine"),
        "/moved-open": reply("", 302, Location="/ok"),
    }
    project.run("""
        x-get: &get {target: api, follow_redirects: true}
        x-post: &post {<<: *get, method: POST}
        x-page: &page {body: {contains: sign in}}
        tests:
          - {id: pass-sound, http: {<<: *get, path: /sound}, denied: [anonymous], refused: {status: 302},
             expect: {body: {contains: payroll}}}
          - {id: fail-tells, http: {<<: *get, path: /tells}, denied: [anonymous], refused: *page,
             expect: {body: {contains: private}}}
          - {id: error-open-write, http: {<<: *post, path: /open-write}, denied: [anonymous]}
          - {id: pass-by-page, http: {<<: *post, path: /shut-write}, denied: [anonymous], refused: *page}
          - {id: pass-by-redirect, http: {<<: *post, path: /shut-write}, denied: [anonymous], refused: {status: 302}}
          - {id: pass-moved, http: {<<: *post, path: /moved}, denied: [anonymous]}
          - {id: error-all-move, http: {<<: *get, path: /moved-open}, denied: [anonymous], refused: {status: 302}}
    """)


def test_a_refusal_that_holds_the_answer_fails(project):
    project.server.routes |= {
        "/same": guarded(reply(PRIVATE), reply(PRIVATE, 403)),
        "/part": guarded(reply(PRIVATE), reply(PRIVATE | {"error": "no"}, 403)),
        "/nests": guarded(reply(PRIVATE), reply({"error": "no", "record": PRIVATE}, 403)),
        "/nests-part": guarded(reply(PRIVATE), reply({"errors": [{"on": {"salary": 123456}}]}, 403)),
        "/words": guarded(reply(PRIVATE), reply({"error": "it belongs to Alice Liddell"}, 403)),
        "/plain-word": guarded(reply({"kind": "document"}), reply({"error": "not your document"}, 403)),
        "/empty": guarded(reply({}), reply({}, 403)),
    }
    outcome = project.run("""
        tests:
          - {id: fail-same, http: {target: api, path: /same}, denied: [anonymous]}
          - {id: fail-in, http: {target: api, path: /part}, denied: [anonymous],
             expect: {json: {$.salary: {in: [123456, 1]}}}}
          - {id: fail-secret, http: {target: api, path: /part}, denied: [anonymous],
             capture: {owner: {json: $.owner, secret: true}}, after: [fail-same, fail-in]}
          - {id: fail-nested, http: {target: api, path: /nests}, denied: [anonymous]}
          - {id: fail-nested-value, http: {target: api, path: /nests-part}, denied: [anonymous], expect: {json: {$.salary: 123456}}}
          - {id: fail-in-words, http: {target: api, path: /words}, denied: [anonymous], expect: {json: {$.owner: Alice Liddell}}}
          - {id: pass-plain-word, http: {target: api, path: /plain-word}, denied: [anonymous], expect: {json: {$.kind: document}}}
          - {id: pass-empty, http: {target: api, path: /empty}, denied: [anonymous]}
    """)
    assert all("was answered 403, but" in outcome.rows[f"fail-{name}"]["reason"] for name in ("nested", "in-words"))
    assert "very body" in outcome.rows["fail-same"]["reason"]
    assert "captures as `owner`" in outcome.rows["fail-secret"]["reason"]
    assert outcome.rows["fail-same"]["requests"][0]["access"] == "through"


def test_a_jwt_is_forged_beside_other_credentials(project):
    jwt, key = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJlLW9mLWFubg", "0123456789abcdef"

    def route(accepts):
        def answer(request):
            sent = " ".join(request.headers.values())
            return reply() if key in sent and accepts(sent) else reply("", 401)

        return answer

    project.server.routes |= {
        "/in": reply(Set_Cookie=f"sid={key}\r\nSet-Cookie: auth={jwt}"),
        "/unverified": route(lambda sent: "eyJ" in sent),
        "/verified": route(lambda sent: jwt in sent),
        "/key-is-enough": route(lambda sent: True),
    }
    outcome = project.run(
        """
        users:
          ann: {headers: {Authorization: "Bearer ${{ env.J }}", X-Api-Key: "${{ env.K }}"}}
          cat: {sign_in: [{http: {target: api, path: /in}}]}
        x-step: &step {each: {who: [ann, cat]}, as: "${{ vars.who }}", denied: [forged]}
        tests:
          - {<<: *step, id: fail-unverified, http: {target: api, path: /unverified}}
          - {<<: *step, id: pass-verified, http: {target: api, path: /verified}}
          - {<<: *step, id: pass-key-is-enough, http: {target: api, path: /key-is-enough}}
          - {<<: *step, id: pass-a-write, http: {target: api, method: POST, path: /key-is-enough}}
        """,
        J=jwt,
        K=key,
    )
    assert "in the header Authorization alone" in outcome.text and "in the cookie auth alone" in outcome.text
    assert not caveats(outcome)


def test_another_site_sends_json_only_where_cors_allows_it(project):
    def json_only(**cors):
        def answer(request):
            if request.method == "OPTIONS":
                return reply("", 200, **{f"Access_Control_Allow_{name}": value for name, value in cors.items()})
            return reply() if "json" in request.headers["content-type"] else reply("", 415)

        return answer

    project.server.routes |= {
        "/in": reply(Set_Cookie="sid=0123456789abcdef"),
        "/shut": json_only(),
        "/public": json_only(Origin="*", Headers="Content-Type"),
        "/open": json_only(Origin="https://cross-site.invalid", Credentials="true", Headers="Content-Type"),
    }
    project.run("""
        users: {cat: {sign_in: [{http: {target: api, path: /in}}]}}
        x-step: &step {as: cat, denied: [cross_site]}
        tests:
          - {<<: *step, id: pass-shut, http: {target: api, path: /shut, json: {}}}
          - {<<: *step, id: pass-no-cookies, http: {target: api, path: /public, json: {}}}
          - {<<: *step, id: fail-open, http: {target: api, path: /open, json: {}}}
          - {<<: *step, id: fail-any-type, http: {target: api, path: /ok, json: {}}}
    """)


def test_a_user_whose_sign_in_gave_nothing_shows_nothing(project):
    project.server.routes["/mine"] = guarded(reply("mine"), reply("", 403))
    project.run("""
        users: {bob: {sign_in: [{http: {target: api, path: /ok}}]}}
        tests: [{id: error-bob, http: {target: api, path: /mine}, denied: [bob]}]
    """)


def test_a_link_from_another_site_carries_lax_cookies(project):
    server = project.server

    def delete(request):
        if "cookie" not in request.headers or "origin" in request.headers:
            return reply("", 403)
        server.store.append("deleted")
        return reply()

    server.routes |= {
        "/lax": reply(Set_Cookie="sid=0123456789abcdef; SameSite=Lax"),
        "/strict": reply(Set_Cookie="sid=0123456789abcdef; SameSite=Strict"),
        "/delete": delete,
    }
    project.run("""
        users:
          lax: {sign_in: [{http: {target: api, path: /lax}}]}
          strict: {sign_in: [{http: {target: api, path: /strict}}]}
        x-step: &step {http: {target: api, path: /delete}, denied: [cross_site], expect: {changed: [store]}}
        tests:
          - {<<: *step, id: fail-link, as: lax}
          - {<<: *step, id: pass-strict, as: strict}
          - {<<: *step, id: pass-post, as: lax, http: {target: api, method: POST, path: /delete}}
    """)


def test_a_redirect_to_sign_in_needs_a_control(project):
    project.server.routes |= {
        "/admin": guarded(reply("admin"), reply("", 302, Location="/login?next=%2Fadmin")),
        "/admni": reply("", 302, Location="/login?next=%2Fadmni"),
        "/described": reply("", 302, Location="/door"),
        "/logout": reply("", 302, Location="/login"),
    }
    outcome = project.run("""
        targets: {site: {url: "${{ env.URL }}", refused: {status: 302, headers: {Location: /door}}}}
        tests:
          - {id: pass-control, http: {target: api, path: /admin}}
          - {id: pass-sighted, as: anonymous, http: {target: api, path: /admin}, expect: {status: 302}}
          - {id: pass-typo, as: anonymous, http: {target: api, path: /admni}, expect: {status: 302}}
          - {id: pass-described, http: {target: site, path: /described}, expect: {status: 302}}
          - {id: pass-logout, http: {target: api, path: /logout}, expect: {status: 302}}
    """)
    assert caveats(outcome) == {("blind", "pass-typo"), ("blind", "pass-described")}


def test_a_thing_that_is_gone_is_no_test_of_access(project):
    project.server.routes |= {"/gone/1": [reply(), reply("", 404)], "/hidden/1": guarded(reply(), reply("", 404))}
    project.write("api.yaml", 'paths: {"/gone/{id}": {get: {}}, "/hidden/{id}": {get: {}}}')
    outcome = project.run("""
        targets: {site: {url: "${{ env.URL }}", openapi: api.yaml}}
        tests:
          - id: pass-all
            steps:
              - {http: {target: site, path: /gone/1}}
              - {http: {target: site, path: /gone/1}, expect: {status: 404}}
              - {http: {target: api, path: /hidden/1}}
              - {as: anonymous, http: {target: api, path: /hidden/1}, expect: {status: 404}}
    """)
    (caveat,) = outcome.results["caveats"]
    assert caveat["text"].startswith("GET /gone/{id} of `site` was never seen refused")


def test_reading_a_tripwire_that_never_fired_is_blind(project):
    outcome = project.run("""
        witnesses: {quiet: {listen: true}, heard: {listen: true}}
        tests:
          - {id: pass-quiet, read: quiet, expect: {json: {$: {count: 0}}}}
          - id: pass-heard
            steps:
              - {read: heard, expect: {json: {$: {count: 0}}}}
              - {http: {url: "${{ witnesses.heard.url }}"}}
              - {read: heard, expect: {json: {$: {count: 1}}}}
    """)
    assert caveats(outcome) == {("blind", "pass-quiet")}


def test_a_script_whose_check_did_not_run_is_blind(project):
    outcome = project.run(
        r"""
        tests:
          - {id: pass-blind-negated, shell: "! no-such-scanner ."}
          - {id: pass-blind-piped, shell: "no-such-scanner | grep -q x", expect: {exit: 1}}
          - {id: pass-blind-inner, shell: 'test -z "$(no-such-scanner)"'}
          - {id: pass-blind-file, shell: "! grep -q password no-such-file"}
          - {id: pass-blind-lines, shell: "! true\n! false"}
          - {id: pass-blind-loop, shell: "for x in true false; do ! $x; done"}
          - {id: pass-blind-not-executable, shell: "! /etc/passwd"}
          - {id: pass-blind-bad-regex, shell: "! grep -E 'eval(' /etc/passwd"}
          - {id: pass-blind-bad-option, shell: "! grep --exclud-dir=x password /etc/passwd"}
          - {id: pass-blind-match-lost, shell: "! yes | grep -q y"}
          - {id: pass-blind-match-lost-in-if, shell: "if yes | grep -im1 y; then exit 1; fi"}
          - {id: pass-blind-match-lost-to-head, shell: "yes | head -1 | grep y && exit 1; true"}
          - {id: pass-read-to-the-end, shell: "! echo a | grep -i 'b -q'"}
          - {id: pass-must-match, shell: "echo a | grep -q a; if ! echo a | grep -q a; then exit 1; fi"}
          - {id: pass-no-pipe, shell: "! grep -q no-such-user /etc/passwd || grep -q root /etc/passwd"}
          - {id: pass-last, shell: "true\n! false # the end\n"}
          - {id: pass-guarded, shell: "! false ||\n  exit 1\ntrue"}
          - {id: pass-condition, shell: "if ! false; then ! false; fi"}
          - {id: pass-text, shell: "echo '\n! a\n'; cat <<END\n! b\nEND\ntrue"}
          - {id: pass-meant, shell: "! no-such-scanner", expect: {stderr: {contains: not found}}}
          - {id: pass-named, shell: no-such-scanner, expect: {exit: 127}}
        """,
        LC_ALL="C",
    )
    assert caveats(outcome) == {("blind", name) for name in outcome.rows if "blind" in name}


def test_a_search_that_rg_could_not_do_is_blind(project, program):
    rg = program("rg")
    outcome = project.run(rf"""
        tests:
          - {{id: pass-blind-file, shell: "! {rg} password no-such-file"}}
          - {{id: pass-blind-regex, shell: "! {rg} 'eval(' /etc/passwd"}}
          - {{id: pass-blind-option, shell: "! {rg} --exclud-dir=x password /etc/passwd"}}
          - {{id: pass-blind-type, shell: "! {rg} -t no-such-type password /etc/passwd"}}
          - {{id: pass-blind-glob, shell: "! {rg} -g '[' password /etc/passwd"}}
          - {{id: pass-blind-two-lines, shell: '! {rg} "a\nb" /etc/passwd'}}
          - {{id: pass-blind-pcre, shell: "! {rg} -P '(' /etc/passwd"}}
          - {{id: pass-blind-no-files, shell: "! {rg} -g '*.no-such-type' password < /dev/null"}}
          - {{id: pass-blind-inner, shell: 'test -z "$({rg} password no-such-file)"'}}
          - {{id: pass-no-match, shell: "! {rg} no-such-user /etc/passwd"}}
    """)
    assert caveats(outcome) == {("blind", name) for name in outcome.rows if "blind" in name}


def test_a_credential_that_is_quoted_back_is_masked(project):
    def echo(request):
        sent = (request.headers.get(name, "").rpartition(" ")[2] for name in ("authorization", "x-api-key"))
        return reply("not known: " + " ".join(sent), 401)

    project.server.routes["/echo"] = echo
    outcome = project.run("""
        targets: {keyed: {url: "${{ env.URL }}", headers: {X-Api-Key: plain-key-0123}}}
        users: {joe: {basic: {user: joe, password: plain-password-1}}}
        tests:
          - {id: fail-key, http: {target: keyed, path: /echo}}
          - {id: fail-basic, after: [fail-key], as: joe, http: {target: keyed, path: /echo}}
    """)
    assert "plain-key-0123" not in outcome.everything
    assert base64.b64encode(b"joe:plain-password-1").decode() not in outcome.everything
    assert [one.headers.get("x-api-key") for one in project.server.sent("/echo")] == ["plain-key-0123", None]


def test_a_secret_is_known_as_a_shell_quotes_it(project):
    outcome = project.run(
        """
        secrets: {odd: {env: ODD}, jwt: {jwt: {key: "${{ secrets.token }}", claims: {sub: a}}}}
        tests:
          - {id: fail-traced, shell: 'set -x; true "$ODD"'}
          - {id: fail-signature, shell: {run: 'echo "${J##*.}" | tee signature', env: {J: "${{ secrets.jwt }}"}}}
        """,
        ODD="it's-a-long-one",
    )
    assert "a-long-one" not in outcome.everything
    assert (project.path / "signature").read_text().strip() not in outcome.everything
