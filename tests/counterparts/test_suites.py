"""`suite` and `swap` with real clients and services. RUNS=20 repeats those on Gitea so many times."""

import json
import os

import pytest

from tests.counterparts.real_services import ADMIN_PASSWORD, gitea_running
from tests.counterparts.test_real_services import DJANGO, database  # noqa: F401
from tests.support import ROOT

pytestmark = pytest.mark.heavy
SUITES, TOOLS, RUNS = ROOT / "tests/suites", ROOT / ".tools/suites", int(os.environ.get("RUNS", 2))


def findings(outcome):
    """Each as its operation and sender."""
    steps = (step for row in outcome.rows.values() for step in row["steps"] if step["verdict"] == "fail")
    return {
        " ".join(step["label"].split(", ")[1:]).partition(" with ")[0] for step in steps if step["action"] == "http"
    }


def item(method, path, body=None, keep=""):
    script = "pm.test('ok', () => pm.response.to.be.success);"
    script += keep and f"pm.variables.set('{keep}', pm.response.json().{keep} ?? pm.response.json().id)"
    headers = [{"key": "X-CSRF-Token", "value": "{{csrf}}"}, {"key": "Content-Type", "value": "application/json"}]
    request = {
        "method": method,
        "url": "{{base}}" + path,
        "header": headers,
        "body": body and {"mode": "raw", "raw": json.dumps(body)},
    }
    return {"request": request, "event": [{"listen": "test", "script": {"exec": [script]}}]}


@pytest.mark.parametrize("ids", ["number", "name"])
def test_a_postman_collection_finds_each_planted_bug(project, program, ids):
    named = {"name": "{{$guid}}", "title": "Plans for the spring"}
    query = "query ($project: ID!, $task: ID!) { title(project: $project, task: $task) }"
    items = [
        item("POST", "/login", {"name": "carol"}, "csrf"),
        item("POST", "/projects", named, "project"),
        item("POST", "/labels", named, "label"),
        item("POST", "/projects/{{project}}/tasks", named | {"meta": {"label": {"id": "{{label}}"}}}, "task"),
        item("GET", "/projects/{{project}}/tasks/{{task}}"),
        item("POST", "/projects/{{project}}/finish", {"tasks": ["{{task}}"]}),
        item("POST", "/graphql", {"query": query, "variables": {"project": "{{project}}", "task": "{{task}}"}}),
    ]
    project.write("api.json", json.dumps({"info": {"name": "Tracker"}, "item": items}))
    tracker = (ROOT / "tests/probes/tracker.yaml").read_text().partition("\ndefaults:")[0]
    project.write(
        "matrix.yaml",
        tracker.replace("tracker.py", str(ROOT / "tests/probes/tracker.py"))
        + """
tests:
  - id: S1
    suite: {target: app, run: ["${{ env.NEWMAN }}", run, api.json, --env-var, "base=${{ suite.url }}"], witnesses: [tasks]}
    denied: [bob, anonymous, forged]
""",
    )
    run, env = ("run", "--out", "out", f"--var=ids={ids}"), {"NEWMAN": program("newman")}
    sound = project.matrix(*run, **env)
    assert sound.code == 0 and [one["subject"] for one in sound.results["caveats"]] == ["POST /login as anonymous"], (
        sound.text
    )
    assert findings(project.matrix(*run, "--var=bugs=path,nested,list,graphql", **env)) == {
        "GET /projects/{project}/tasks/{task} as bob",
        "POST /projects/{project}/tasks as bob",
        "POST /projects/{project}/finish as bob",
        "query title as bob",
    }


def test_a_browser_test_with_cookies_and_a_csrf_form(project, program, database):  # noqa: F811
    example = (
        DJANGO.read_text()
        .partition("\ndefaults:")[0]
        .replace("    env: {ADMIN", f"    cwd: {DJANGO.parent}\n    env: {{ADMIN")
    )
    example = example[: example.index("mutants:")] + example[example.index("secrets:") :]
    rows = """
tests:
  - id: S1
    suite:
      target: site
      run: ["${{ run.python }}", "${{ env.TEST }}", "${{ suite.url }}", "${{ env.CHROMIUM }}", "alice-${{ run.id }}"]
      env: {PASSWORD: "${{ secrets.password }}"}
      witnesses: [notes]
      except: [POST /logout/]
    denied: [bob, anonymous, forged]
"""
    project.write("matrix.yaml", example + rows)
    env = {"DATABASE_URL": database, "TEST": str(SUITES / "browser.py"), "CHROMIUM": program("chromium")}
    sound = project.matrix("run", "--out", "out", **env)
    assert sound.code == 0, sound.text
    assert {one["subject"] for one in sound.results["caveats"]} == {"POST /login/ as anonymous", "GET /notes/ as bob"}
    buggy = project.matrix("run", "--out", "out", "--var=bug=any_owner", **env)
    assert findings(buggy) == {"GET /notes/{note}/ as bob", "POST /notes/{note}/delete/ as bob"}, buggy.text
    buggy = project.matrix("run", "--out", "out", "--var=bug=deletes_first", **env)
    assert "witness `notes` changed" in buggy.rows["S1"]["reason"]


def test_schemathesis_stands_in_for_tests_that_nobody_wrote(project, program):
    rows = """
        vars: {bug: ""}
        services:
          shelf: {run: ["${{ run.python }}", "${{ env.SHELF }}", "${{ ports.shelf }}", "${{ vars.bug }}"], ready: {http: {target: shelf, path: /docs}}}
        targets: {shelf: {url: "http://127.0.0.1:${{ ports.shelf }}", openapi: "http://127.0.0.1:${{ ports.shelf }}/openapi.json", public: [GET /openapi.json]}}
        users: {bob: {headers: {Authorization: Bearer key-of-bob-himself}}}
        tests:
          - id: S1
            suite:
              target: shelf
              run: ["${{ env.SCHEMATHESIS }}", run, "${{ suite.url }}/openapi.json", --header, "Authorization: Bearer key-of-the-tester",
                    --checks, not_a_server_error, --phases, stateful, --max-examples, "10", --seed, "1", --workers, "2"]
            denied: [bob, anonymous, forged]
    """
    env = {"SHELF": str(SUITES / "shelf.py"), "SCHEMATHESIS": program("schemathesis")}
    sound = project.run(rows, **env)
    assert sound.code == 0 and "3 of 3 operations tested" in sound.text, sound.text
    assert findings(project.run(rows, "--var=bug=any_read", **env)) == {"GET /books/{book_id} as bob"}
    assert findings(project.run(rows, "--var=bug=any_remove", **env)) == {"DELETE /books/{book_id} as bob"}


@pytest.fixture(scope="module")
def gitea(program):
    """Bob has repositories, issues, comments and labels of his own."""
    with gitea_running(program("gitea")) as running:
        env = {"GITEA": running.url}
        for name in ("alice", "bob"):
            running.account(*(login := (name, ADMIN_PASSWORD)))
            token = running.api.post(f"/users/{name}/tokens", auth=login, json={"name": "t", "scopes": ["all"]})
            env[f"{name.upper()}_TOKEN"] = token.json()["sha1"]
            running.api.post("/user/repos", auth=login, json={"name": "home", "private": True}).raise_for_status()
        for number in range(1, 13):
            made = {
                "labels": {"name": f"l{number}", "color": "#00aabb"},
                "issues": {"title": "Mend the roof"},
                f"issues/{number}/comments": {"body": "Soon"},
            }
            for path, body in made.items():
                running.api.post(f"/repos/bob/home/{path}", auth=login, json=body).raise_for_status()
        yield running, env


ON_GITEA = """
version: 1
profiles: {local: {disposable: true}}
targets:
  gitea: {url: "${{ env.GITEA }}/api/v1", openapi: "${{ env.GITEA }}/swagger.v1.json", public: [GET /repos/search, GET /repos/issues/search]}
x-user: &user {check: {target: gitea, path: /user}, sign_in: [{http: {target: gitea, path: /user}, capture: {name: {json: $.login}}}]}
users:
  alice: {<<: *user, headers: {Authorization: "token ${{ env.ALICE_TOKEN }}"}}
  bob: {<<: *user, headers: {Authorization: "token ${{ env.BOB_TOKEN }}"}}
"""


def test_a_real_client_on_gitea_gives_the_same_grid_and_gaps_each_time(project, program, gitea):
    running, env = gitea
    rows = """
tests:
  - id: S1
    suite:
      target: gitea
      run: [node, "${{ env.TEST }}", "${{ suite.url }}"]
      env: {TOKEN: "${{ env.ALICE_TOKEN }}"}
      except: ["DELETE /repos/*/issues/{index}/labels/{id}"]  # it has a flaw, which the next test shows
    denied: [bob, anonymous, forged]
"""
    program("newman")
    project.write("matrix.yaml", ON_GITEA + rows)
    env, seen = env | {"TEST": str(SUITES / "gitea.cjs"), "NODE_PATH": str(TOOLS / "node_modules")}, set()
    for number in range(RUNS):
        outcome = project.matrix("prove", "--out", "out", **env)
        assert outcome.verdicts == {"S1": "pass"} and outcome.code == (0 if number else 3), outcome.text
        assert project.matrix("accept", "out").code == 0 and outcome.rows["S1"]["suites"][0]["operations"] >= 60
        grid = (outcome.folder / "report.md").read_text().partition("## Who was let in")[2].partition("\n## ")[0]
        seen.add((grid, (project.path / "matrix.accepted").read_text()))
    assert len(seen) == 1 and "left_behind" not in outcome.rows["S1"]
    assert [repo["name"] for repo in running.api.get("/users/bob/repos").json()] == ["home"]


def test_swap_raises_no_false_alarm_on_gitea(project, gitea):
    """Its one alarm is true: Gitea 1.25 looks up a label to detach among everyone's, and so tells which ids exist."""
    rows = """
flows:
  things:
    with: [repo]
    steps:
      - {http: {target: gitea, path: "${{ vars.repo }}/labels", json: {name: "${{ fresh }}", color: "#00aabb"}}, capture: {label: {json: $.id}}}
      - {http: {target: gitea, path: "${{ vars.repo }}/issues", json: {title: "${{ private.alice }}"}}, capture: {issue: {json: $.number}}}
      - {http: {target: gitea, path: "${{ vars.repo }}/issues/${{ vars.issue }}/comments", json: {body: "${{ private.alice }}"}}, capture: {comment: {json: $.id}}}
witnesses: {issues: {sql: {database: main, query: "select id, name, is_closed from issue union all select id, content, type from comment"}}}
databases: {main: {url: "sqlite:///${{ env.DATABASE }}"}}
defaults: {as: alice, setup: [{use: things, with: {repo: "/repos/${{ users.alice.name }}/home"}}]}
x-swap: &swap {denied: [bob], attacks: [swap]}
x-write: &write {<<: *swap, expect: {changed: [issues]}}
tests:
  - {id: issue, <<: *swap, http: {target: gitea, path: "/repos/${{ users.alice.name }}/home/issues/${{ vars.issue }}"}}
  - {id: comment, <<: *swap, http: {target: gitea, path: "/repos/${{ users.alice.name }}/home/issues/comments/${{ vars.comment }}"}}
  - {id: label, <<: *swap, http: {target: gitea, path: "/repos/${{ users.alice.name }}/home/labels/${{ vars.label }}"}}
  - {id: edit, <<: *write, http: {target: gitea, method: PATCH, path: "/repos/${{ users.alice.name }}/home/issues/comments/${{ vars.comment }}", json: {body: tea}}}
  - {id: attach, <<: *write, http: {target: gitea, path: "/repos/${{ users.alice.name }}/home/issues/${{ vars.issue }}/labels", json: {labels: ["${{ vars.label }}"]}}}
  - {id: detach, <<: *swap, http: {target: gitea, method: DELETE, path: "/repos/${{ users.alice.name }}/home/issues/${{ vars.issue }}/labels/${{ vars.label }}"}}
"""
    running, env = gitea
    project.write("matrix.yaml", ON_GITEA + rows)
    for _ in range(RUNS):
        outcome = project.matrix("run", "--out", "out", DATABASE=str(running.home / "data/gitea.db"), **env)
        assert [row for row, verdict in outcome.verdicts.items() if verdict != "pass"] == ["detach"], outcome.text
        assert "it was answered 204, and a made-up one 422" in outcome.rows["detach"]["reason"]
        assert all(row["attacks"][0]["probes"] > 4 for row in outcome.rows.values()), outcome.text
