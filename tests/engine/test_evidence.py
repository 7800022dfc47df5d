"""What a step that passed keeps, what a script's pass rests on, and what the parts of a split run know."""

import hashlib

import pytest

from tests.support import TOKEN, reply

USERS = "users: {ann: {headers: {X-User: a}}, bob: {headers: {X-User: b}}}"


@pytest.mark.heavy
def test_a_step_that_passed_keeps_nothing_that_it_received(project, server):
    body = "door code: larch-window-8830"
    server.routes["/config"] = reply(body, X_Code="birch-gate-1144")
    rows = """
        witnesses: {config: {http: {target: api, path: /config}}}
        tests:
          - {id: pass-http, http: {target: api, path: /config, json: {item: tea}}, expect: {body: {contains: door}}}
          - {id: pass-read, read: config, expect: {text: {contains: door}}}
          - {id: pass-shell, shell: 'curl -si --noproxy "*" "$URL/config"'}
          - {id: pass-secret, shell: 'printf %s "$TOKEN"', reveals: [token]}
          - {id: fail-later, steps: [{http: {target: api, path: /config}}, {shell: "false"}]}
    """
    outcome = project.run(rows)
    (step,) = outcome.rows["pass-http"]["steps"]
    digest = hashlib.sha256(body.encode()).hexdigest()
    assert step["received"] == {"status": 200, "parts": {"body": {"bytes": len(body), "sha256": digest}}}
    assert step["held"] == ["status", "body"] and '{"item": "tea"}' in step["reproduce"]
    assert "larch" not in outcome.everything and "birch" not in outcome.everything
    assert hashlib.sha256(TOKEN.encode()).hexdigest() not in outcome.everything
    assert digest in project.matrix("report", "out", "--format", "html").stdout
    assert project.run(rows, "--debug").rows["pass-http"]["steps"][0]["evidence"]["body"] == body


def test_a_credential_is_known_by_its_name_too(project, server):
    outcome = project.run(f"""
        targets: {{shop: {{url: "${{{{ env.URL }}}}?app_key=plain", headers: {{X-Shop-Auth: plainword, X-Author: me}}}}}}
        {USERS}
        tests:
          - {{id: pass-own, http: {{target: shop, path: /ok}}}}
          - id: pass-bob
            after: [pass-own]
            as: bob
            http: {{target: shop, path: /ok, query: {{key: "7"}}, headers: {{Idempotency-Key: "1"}}}}
    """)
    own, bobs = server.sent("/ok")
    assert own.headers["x-shop-auth"] == "plainword" and "plainword" not in outcome.everything
    assert "x-shop-auth" not in bobs.headers and {"x-author", "idempotency-key"} <= bobs.headers.keys()
    assert bobs.target == "/ok?key=7"


def test_a_body_that_only_the_connection_ends(project, server):
    server.routes |= {
        path: lambda _, body=body: iter([reply(body, Content_Length=None)])
        for path, body in {"/text": "one two", "/json": "[1]", "/page": "<html></html>\n"}.items()
    }
    outcome = project.run("""
        tests:
          - {id: pass-each, each: {path: [text, json, page]}, http: {target: api, path: "/${{ vars.path }}"}, expect: {body: {not_contains: x}}}
          - {id: pass-ended, http: {target: api, path: /text}, expect: {body: {not_contains: x, matches: two$}}}
    """)
    assert [one["row"] for one in outcome.results["caveats"]] == ["pass-each/1"]


def test_a_script_that_asks_and_complains_is_blind(project):
    outcome = project.run("""
        tests:
          - {id: pass-blind-not, shell: '! cat missing | grep password'}
          - {id: pass-blind-test, shell: 'cd . && test -z "$(find ./dsit)"'}
          - {id: pass-blind-bracket, shell: '[[ -z "$(ls nowhere)" ]]'}
          - {id: pass-blind-if, shell: 'for f in a; do if cmp a b; then exit 1; fi; done'}
          - {id: pass-blind-argv, shell: [sh, -ec, '! cat missing']}
          - {id: pass-blind-pipe, shell: 'cat missing | grep password', expect: {exit: 1}}
          - {id: pass-blind-and, shell: 'test -f missing && test -f matrix.yaml; echo done'}
          - {id: pass-blind-cd, shell: 'cd nowhere && ls; echo done'}
          - {id: pass-idioms, shell: 'cd . && ls; [ -f missing ] && rm missing; grep -x no rows.yaml && exit 1; ls && ls'}
          - {id: pass-expected, shell: '! cat missing', expect: {stderr: {contains: missing}}}
          - {id: pass-quiet, shell: '! grep -x nothing matrix.yaml'}
          - {id: pass-noisy, shell: 'echo test if [ ! >&2; echo "a; if b" # test'}
    """)
    assert {one["row"] for one in outcome.results["caveats"]} == {name for name in outcome.rows if "blind" in name}


@pytest.mark.heavy
def test_the_parts_of_a_split_run(project):
    project.declare(f"""
        {USERS}
        tests:
          - {{id: P1, as: ann, shell: {{run: 'echo "$W" > kept', env: {{W: "${{{{ private.ann }}}}"}}}}}}
          - {{id: P2, as: bob, shell: 'until test -s kept; do sleep 0.05; done; cat kept'}}
          - {{id: P3, shell: echo c0ffee-$(echo and)-cake, capture: {{key: {{regex: '(.+)', secret: true}}}}}}
    """)
    parts = [project.start("matrix", "run", "--shard", f"{n}/2", "--out", f"part-{n}") for n in (1, 2)]
    assert [project.finish(part).code for part in parts] == [0, 1]
    merged = project.matrix("merge", "part-1", "part-2", "--out", "out")
    first = (project.path / "kept").read_text().strip()
    (project.path / "kept").unlink()
    workers = project.call("pytest", "matrix.yaml", "-n", "2", "--matrix-out", "out", "-p", "no:cacheprovider")
    second = (project.path / "kept").read_text().strip()
    assert merged.code == 1 and first[-8:] not in merged.everything and first != second
    assert workers.verdicts["P2"] == "fail" and second[-8:] not in workers.everything
    assert any(one["row"] == "P3" and "split run" in one["text"] for one in workers.results["caveats"])
