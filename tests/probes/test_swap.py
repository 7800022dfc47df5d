"""`swap`, against a FastAPI application on PostgreSQL that checks the parent and trusts the child."""

import itertools
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.probes.swapping import made_up
from tests.counterparts.conftest import postgresql  # noqa: F401
from tests.support import ROOT, CatchAll, reply

FOUND = {
    "path": "`task` in segment 4 of the path of GET /projects/{project}/tasks/{task}",
    "query": "`task` in the query parameter `like`",
    "nested": "`label` in the field `meta.label.id`",
    "body": "`project` in the body, as `project` or `project_id` or `projectId`",
    "list": "`task` in the field `tasks.0`, beside their own",
    "graphql": "`task` in the variable `t` of query title",
}


@pytest.mark.heavy
@pytest.mark.parametrize("ids", ["number", "uuid", "name"])
def test_each_kind_of_bug_is_found_and_none_is_made_up(project, postgresql, ids):  # noqa: F811
    run = (
        "run",
        "-f",
        ROOT / "tests/probes/tracker.yaml",
        "--out",
        "out",
        f"--var=ids={ids}",
        f"--var=database={postgresql}",
    )
    sound = project.matrix(*run)
    assert set(sound.verdicts.values()) == {"pass"} and not sound.results["caveats"], sound.text
    report = (sound.folder / "report.md").read_text()
    assert "| Swapped ids (probes) |" in report and "guest may not make such things" in report
    buggy = project.matrix(*run, f"--var=bugs={','.join(FOUND)}")
    assert {row for row, verdict in buggy.verdicts.items() if verdict == "fail"} == set(FOUND), buggy.text
    for row, words in FOUND.items():
        assert f"bob used alice's {words}" in buggy.rows[row]["reason"]


def test_it_needs_a_user_and_a_value_that_a_twin_has_too(project):
    project.declare("""
        users: {bob: {headers: {X-User: bob}}}
        tests:
          - {id: a, steps: [{http: {target: api, path: /ok}, capture: {id: {json: $.id}}}, {http: {target: api, path: "/${{ vars.id }}"}, denied: [anonymous], attacks: [swap]}]}
          - {id: b, http: {target: api, path: /notes/7}, denied: [bob], attacks: [swap]}
    """)
    said = project.matrix("validate").text
    assert ":3: the attack `swap` does not apply: it needs a user" in said and ":4: the attack `swap`" in said


@pytest.mark.heavy
def test_no_twin_writes_to_data_that_may_not_be_lost(project, server):
    server.routes |= {
        "/notes": reply({"id": 7}),
        "/notes/7": lambda request: reply({}, 403 if "x-user" in request.headers else 200),
    }
    outcome = project.run("""
        users: {bob: {headers: {X-User: bob}, check: {target: api, path: /ok}}}
        tests:
          - id: pass-it
            steps:
              - {http: {target: api, method: POST, path: /notes}, capture: {id: {json: $.id}}}
              - {http: {target: api, path: "/notes/${{ vars.id }}"}, denied: [bob], attacks: [swap]}
    """)
    assert len(server.sent("/notes")) == 1 and "disposable: true" in outcome.results["caveats"][0]["text"]


@given(st.uuids(version=4), st.integers(0, 10**9), st.from_regex(r"cus_[A-Za-z0-9]{14}", fullmatch=True))
def test_a_made_up_id_has_the_same_shape(one, number, prefixed):
    assert uuid.UUID(other := made_up(str(one))).version == 4 and other != str(one)
    assert 2**31 - 100_000 <= made_up(number) < 2**31 and 2**31 - 100_000 <= int(made_up(str(number))) < 2**31
    assert re.fullmatch(r"cus_\w{14}", other := made_up(prefixed)) and other != prefixed


@pytest.mark.parametrize("verdict", ["pass", "fail"])
@pytest.mark.heavy
def test_a_number_of_the_actors_is_data_too_and_servers_that_take_turns_are_not(project, server, verdict):
    owners, turns = [], itertools.cycle("ab")

    def serve(request):
        user = request.headers["x-user"]
        if request.method == "POST":
            owners.append(user)
            return reply({"id": len(owners)}, 201)
        _, _, folder, note = request.path.split("/")
        if int(folder) > len(owners) or owners[int(folder) - 1] != user:
            return reply({}, 404)
        found = int(note) <= len(owners) and (verdict == "fail" or owners[int(note) - 1] == user)
        return reply({"note": int(note), "size": 19 * found, "node": next(turns)})

    server.routes = CatchAll({"/": serve})
    outcome = project.run(f"""
        profiles: {{sandbox: {{disposable: true}}}}
        users: {{alice: {{headers: {{X-User: alice}}}}, bob: {{headers: {{X-User: bob}}}}}}
        tests:
          - id: {verdict}-it
            as: alice
            steps:
              - {{http: {{target: api, method: POST, path: /folders}}, capture: {{folder: {{json: $.id}}}}}}
              - {{http: {{target: api, method: POST, path: /notes}}, capture: {{note: {{json: $.id}}}}}}
              - {{http: {{target: api, path: "/size/${{{{ vars.folder }}}}/${{{{ vars.note }}}}"}}, denied: [bob], attacks: [swap]}}
    """)
    assert ("differs in 1 place" in outcome.text) == (verdict == "fail")
