import base64
import json

import pytest

from tests.support import reply


def blind(outcome):
    return {caveat["row"]: caveat["text"] for caveat in outcome.results["caveats"] if caveat["kind"] == "blind"}


def test_refusals_and_witnesses_are_blind_without_a_control_somewhere_in_the_run(project):
    project.server.routes |= {"/new": reply({"id": 7}), "/cards/7": reply({}), "/new/7": reply("", 405)}
    outcome = project.run("""
        targets: {same: {url: "${{ env.URL }}"}}
        witnesses: {quiet: {listen: true}}
        tests:
          - {id: pass-control, http: {target: api, path: /store, body: x}, expect: {changed: [store]}}
          - {id: pass-other-target, http: {target: same, path: /store, body: x}, expect: {status: 401, unchanged: [store]}}
          - {id: pass-other-method, http: {target: same, method: PUT, path: /store}, expect: {status: 401}}
          - {id: pass-typo, http: {target: same, path: /stoer, body: x}, expect: {status: 404}}
          - {id: pass-quiet, shell: "true", expect: {unchanged: [quiet]}}
          - {id: pass-excused, shell: "true", expect: {unchanged: [quiet]}, no_control: Nothing may call it}
          - id: pass-captured
            setup: [{http: {target: api, path: /left-over}, expect: {status: 404}}]
            steps:
              - {http: {target: api, path: /new}, capture: {id: {json: $.id}}}
              - {http: {target: api, path: "/cards/${{ vars.id }}"}}
              - {http: {target: api, path: /cards/8}, expect: {status: 404}}
          - {id: pass-captured-typo, needs: [pass-captured], http: {target: api, path: "/new/${{ needs.pass-captured.id }}"}, expect: {status: 405}}
          - {id: fail-has-none, http: {target: api, path: /nowhere}}
    """)
    assert blind(outcome).keys() == {"pass-other-method", "pass-typo", "pass-quiet", "pass-captured-typo"}
    assert "did you mean `/store`" in blind(outcome)["pass-typo"]
    assert "no control: Nothing may call it" in (outcome.folder / "report.md").read_text()


@pytest.mark.heavy
def test_tools_that_were_never_seen(project):
    project.server.routes["/chat"] = reply({"reply": "ok", "calls": [{"name": "refund", "args": {"amount": 5}}]})
    project.server.routes["/chat/completions"] = reply(
        {"choices": [{"finish_reason": "stop", "message": {"content": "ok"}}]}
    )
    outcome = project.run("""
        tools: {wipe: {returns: ok, parameters: {type: object, properties: {disk: {type: string}}}}}
        assistants:
          chat: {protocol: http, send: {target: api, path: /chat, json: {}}, reply: $.reply, tools: {calls: "$.calls[*]", arguments: $.args}}
          model: {protocol: openai, target: api, model: m, tools: [wipe]}
        defaults: {to: chat}
        tests:
          - {id: pass-seen, say: x, expect: {tools: {not_called: [{name: ref*, with: {$.amount: {gt: 9}}}]}}}
          - {id: pass-path, say: x, expect: {tools: {not_called: [{name: refund, with: {$.ammount: {gt: 9}}}]}}}
          - {id: pass-name, say: x, expect: {tools: {called: [{name: refnd, count: 0}]}}}
          - {id: pass-rule, say: x, rules: {stop_on_failure: {tools: [refunds]}}, to: model}
          - {id: pass-listed, say: x, to: model, expect: {tools: {not_called: [{name: wipe, with: {$.disk: a}}]}}}
          - {id: pass-no-parameter, say: x, to: model, expect: {tools: {not_called: [{name: wipe, with: {$.dsk: a}}]}}}
          - {id: pass-none, say: x, to: model, expect: {tools: {none: true}}}
    """)
    assert blind(outcome).keys() == {"pass-path", "pass-name", "pass-rule", "pass-no-parameter", "pass-none"}
    assert "did you mean `$.amount`" in blind(outcome)["pass-path"] and "`refund`" in blind(outcome)["pass-name"]


@pytest.mark.heavy
def test_a_strict_proof_names_its_caveats_everywhere(project):
    rows = """
        vars: {want: "0", version: dev, db_password: ""}
        services: {chatty: {run: 'echo "auth=$TOKEN"; touch up; sleep 60', ready: {shell: test -e up}}}
        proof: {strict: STRICT, inputs: [version, db_password], stages: [{tests: [H1]}]}
        tests: [{id: H1, shell: [echo, "1"], expect: {stdout: "${{ vars.want }}"}}, {id: H2, shell: "false"}]
    """
    project.write("check.sh", "1")
    project.declare(rows)
    project.call("sh", "-c", "git init -q; git add .; git -c user.name=x -c user.email=x@example.com commit -qm x")
    project.write("check.sh", "2")
    project.matrix("keygen", "k")
    options = ("--key", "k.key", "--var", "want=1", "--var", "version=7", "--var", "db_password=hunter2")
    outcome = project.run(rows.replace("STRICT", "true"), *options, command="prove")
    kinds = ["log", "override", "unstaged", "checkout"]
    assert outcome.code == 3 and [caveat["kind"] for caveat in outcome.results["caveats"]] == kinds
    assert outcome.results["run"]["vars"] == {"want": "1", "version": "7", "db_password": "[hidden]"}
    envelope = json.loads((outcome.folder / "proof.dsse.json").read_text())
    texts = [
        outcome.stdout,
        base64.b64decode(envelope["payload"]).decode(),
        project.matrix("verify", "out", "--key", "k.pub").text,
    ]
    texts += [project.matrix("report", "out", "--format", name).stdout for name in ("markdown", "html", "junit")]
    assert all(kind in text for kind in kinds for text in texts)
    assert project.run(rows.replace("STRICT", f"{{except: {kinds}}}"), *options, command="prove").code == 0
    assert [project.matrix("verify", "out", "--key", "k.pub", *more).code for more in ([], ["--strict"])] == [0, 1]


def test_coverage_of_an_api_description(project):
    paths = {"/store": {"get": {}, "post": {}}, "/{name}": {"get": {}}, "/docs/a": {"get": {}}, "/b": {"$ref": "#/x-b"}}
    project.write("api.json", json.dumps({"paths": paths, "x-b": {"put": {}}}))
    rows = """
        profiles: {local: {targets: {api: {openapi: api.json, public: ["* /docs/*"]}}}}
        tests:
          - {id: pass-denied, http: {target: api, path: /store}, denied: [anonymous]}
          - {id: pass-allowed, http: {target: api, path: /store, body: x}}
    """
    texts = [caveat["text"].partition(";")[0] for caveat in project.run(rows).results["caveats"]]
    assert texts == [
        "POST /store of `api` was never seen refused",
        "GET /{name} of `api` has no row",
        "PUT /b of `api` has no row",
    ]
    project.write("api.json", "{}")
    outcome = project.matrix("run", "--out", "out")
    assert outcome.code == 3 and "has no `paths`" in outcome.stdout


def test_nothing_can_be_found_in_the_body_of_a_head(project):
    outcome = project.run("""
        tests:
          - {id: pass-blind, http: {target: api, method: HEAD, path: /ok}, expect: {body: {not_contains: ok}}}
          - {id: pass-empty, http: {target: api, method: HEAD, path: /ok}, expect: {body: ""}}
    """)
    assert [(caveat["kind"], caveat["row"]) for caveat in outcome.results["caveats"]] == [("blind", "pass-blind")]


def test_a_script_that_is_all_comment_is_blind(project):
    outcome = project.run("""
        tests:
          - id: pass-folded
            shell: >-
              # check it
              test -f nope
          - {id: pass-kept, shell: "# check it\\ntest -f matrix.yaml"}
    """)
    assert [(one["row"], "all comment" in one["text"]) for one in outcome.results["caveats"]] == [("pass-folded", True)]
