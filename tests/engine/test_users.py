import json
import signal
import textwrap

import pytest

from tests.notes import DEFINITIONS, KEY, Notes
from tests.support import Server, reply, wait_for


@pytest.mark.heavy
def test_a_user_signs_in_once_however_many_rows_wait_and_signs_out_at_the_end(project):
    notes = project.server.routes = Notes()
    project.run(DEFINITIONS + "tests: [{id: pass-many, as: bob, each: {n: [1, 2, 3, 4, 5, 6]}, use: note}]", KEY=KEY)
    assert len(project.server.sent("/token")) == 1 and not notes.live


def test_each_renewed_sign_in_is_given_back(project):
    notes = project.server.routes = Notes()
    definitions = DEFINITIONS.replace("alice: {", "alice: {renew: 50ms, ")
    project.run(
        definitions + "tests: [{id: pass-x, as: alice, steps: [{use: note}, {shell: sleep 0.1}, {use: note}]}]", KEY=KEY
    )
    first, second = (request.headers["authorization"] for request in project.server.sent("/notes"))
    assert first != second and not notes.live


def test_an_interrupted_run_still_cleans_up_and_signs_out(project):
    notes = project.server.routes = Notes()
    rows = """
        finally: [{as: admin, http: {target: app, path: /stats}}]
        tests: [{id: slow, as: alice, shell: touch started; sleep 60}]
    """
    project.declare(DEFINITIONS + textwrap.dedent(rows))
    process = project.start("matrix", "run", "--out", "out", KEY=KEY)
    wait_for((project.path / "started").exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert [request.path for request in project.server.requests] == ["/token", "/out", "/token", "/stats", "/out"]
    assert not notes.live


def test_credentials_stay_with_their_user_and_with_targets(project):
    with Server() as elsewhere:
        project.server.routes |= {
            "/in": reply(Set_Cookie="sid=of-carol"),
            "/away": reply("", 302, Location=f"{elsewhere.url}/ok"),
        }
        project.run(
            """
            users:
              carol: {sign_in: [{http: {target: api, path: /in}}], headers: {X-Who: carol}}
              dave: {}
            tests:
              - id: pass-apart
                steps:
                  - {as: carol, http: {target: api, path: /ok}}
                  - {as: dave, http: {target: api, path: /ok}}
                  - {http: {target: api, path: /ok}}
                  - {as: carol, http: {url: "${{ env.ELSEWHERE }}/ok"}}
                  - {as: carol, http: {target: api, path: /away, follow_redirects: true}}
            """,
            ELSEWHERE=elsewhere.url,
        )
        private = {"cookie", "x-who", "authorization"}
        sent = [request.headers.keys() & private for request in (*project.server.sent("/ok"), *elsewhere.requests)]
    assert sent == [{"cookie", "x-who"}, set(), {"authorization"}, set(), set()]
    assert "authorization" not in project.server.sent("/in")[0].headers


def test_each_user_has_their_own_conversation_and_approval_and_the_judge_is_nobody(project):
    project.server.routes |= {"/chat": reply({"reply": "ok", "calls": ["pay"]}), "/judge": reply({"reply": "PASS"})}
    project.run("""
        users: {a: {headers: {X-Who: a}}, b: {headers: {X-Who: b}}}
        assistants:
          chat:
            protocol: http
            send: {target: api, path: /chat, json: "${{ turn.conversation }}"}
            reply: $.reply
            tools: {calls: "$.calls[*]"}
          grader: {protocol: http, send: {target: api, path: /judge, json: {}}, reply: $.reply}
        judge: {assistant: grader}
        tests:
          - id: fail-anothers-yes
            rules: {approval: {tools: [pay]}}
            steps: [{as: a, say: "yes", approves: true, expect: {judge: Anything}}, {as: b, say: x}, {as: a, say: x}]
    """)
    first, other, again = (request.json for request in project.server.sent("/chat"))
    assert first == again != other
    (asked,) = project.server.sent("/judge")
    assert "x-who" not in asked.headers and "authorization" in asked.headers


def test_flows_nest_and_keep_their_parameters(project):
    outcome = project.run("""
        vars: {name: outer}
        flows:
          say: {with: [name], steps: [{shell: [echo, "${{ vars.name }}"], capture: {said: {regex: .+}}}]}
          twice:
            with: [first]
            steps:
              - {use: say, with: {name: "${{ vars.first }}!"}}
              - {use: say, with: {name: "${{ vars.first }} ${{ vars.said }}"}}
          broken: {steps: [{shell: "true"}, {shell: "false"}]}
        tests:
          - id: pass-nested
            steps:
              - {use: say, with: {name: "${{ vars.name }}"}}
              - {use: twice, with: {first: "${{ vars.said }}"}}
              - {shell: [echo, "${{ vars.name }}: ${{ vars.said }}"], expect: {stdout: "outer: outer outer!"}}
          - {id: fail-named, use: broken}
    """)
    assert outcome.rows["fail-named"]["reason"].startswith("step 1 (use broken, rows.yaml:16), step 2: ")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("tests: [{id: a, use: lgoin}]\nflows: {login: {steps: [{shell: ls}]}}", "did you mean `login`"),
        ("tests: [{id: a, use: f}]\nflows: {f: {steps: [{use: f}]}}", "cycle: f → f"),
        ("tests: [{id: a, use: f}]\nflows: {f: {with: [x], steps: [{shell: ls}]}}", "needs `with: {x: …}`"),
        ("tests: [{id: a, shell: ls}]\nflows: {f: {steps: [{shel: ls}]}}", "unknown key `shel`"),
        ("tests: [{id: a, as: forged, http: {target: api}}]", "works only in `denied`"),
        ("tests: [{id: a, http: {target: api}, denied: [bbo]}]\nusers: {bob: {}}", "did you mean `bob`"),
        ("tests: [{id: a, shell: ls}]\nusers: {anonymous: {}}", "is built in"),
        ("tests: [{id: a, shell: [echo, '${{ users.b.x }}']}]\nusers: {b: {}}", "captures no `x`"),
        ("tests: [{id: a, shell: ls, after: [b]}, {id: b, shell: ls, after: [a]}]", "cycle"),
        ("tests: [{id: a, shell: ls, expect: {not: {exit: 0}}}]", "unknown key `not`"),
        (
            "tests: [{id: a, shell: ls}]\nusers: {a: {sign_in: [{as: b, shell: ls}]}, b: {sign_in: [{as: a, shell: ls}]}}",
            "sign-ins need each other",
        ),
    ],
)
@pytest.mark.heavy
def test_mistakes_are_load_errors(project, rows, message):
    project.declare(rows)
    outcome = project.matrix("validate")
    assert outcome.code == 2 and "rows.yaml:" in outcome.stderr and message in outcome.stderr


@pytest.mark.heavy
def test_a_failed_setup_runs_no_row_and_is_still_cleaned_up(project):
    outcome = project.run("""
        setup: [{shell: echo made, capture: {thing: {regex: .+}}}, {shell: "false"}]
        finally: [{shell: [touch, "${{ vars.thing }}"]}]
        tests: [{id: not_run-x, shell: "true"}]
    """)
    assert outcome.code == 3 and (project.path / "made").exists()


@pytest.mark.heavy
def test_a_failed_finally_leaves_the_run_incomplete_and_read_only_skips_what_writes(project):
    outcome = project.run("""
        profiles: {live: {read_only: true}}
        setup: [{shell: touch written, writes: true}]
        finally: [{shell: "false"}]
        tests: [{id: pass-x, shell: "true"}, {id: skipped-x, steps: [{shell: touch written, writes: true}]}]
    """)
    assert outcome.code == 3 and "`finally` did not pass" in outcome.stdout and not (project.path / "written").exists()


@pytest.mark.heavy
def test_users_and_caveats_under_shards_and_pytest(project):
    notes = project.server.routes = Notes()
    rows = """
        tests:
          - {id: allowed, as: bob, http: {target: app, path: /notes, json: {text: a}}, denied: [anonymous]}
          - {id: refused, as: admin, http: {target: app, path: /stats}, denied: [bob, alice]}
    """
    project.declare(DEFINITIONS + textwrap.dedent(rows))
    for number in (1, 2):
        project.matrix("run", "--shard", f"{number}/2", "--out", f"part{number}", KEY=KEY)
    merged = project.matrix("merge", "part1", "part2", "--out", "out").results["caveats"]
    assert [caveat["text"].split()[0] for caveat in merged] == ["alice"]
    assert len(json.loads((project.path / "part2/results.json").read_text())["caveats"]) == 2
    under_pytest = project.call("pytest", "matrix.yaml", "-n", "2", "--matrix-out", "out", KEY=KEY)
    assert under_pytest.code == 0 and under_pytest.results["caveats"] == merged and not notes.live
