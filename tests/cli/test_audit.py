import json

import pytest

pytestmark = pytest.mark.heavy


def audit(project, rows, *arguments, **env):
    project.declare(rows)
    outcome = project.matrix("audit", "--out", "out", *arguments, **env)
    return outcome, json.loads((outcome.folder / "audit.json").read_text())


def test_stand_ins_need_no_set_up_and_touch_nothing(project):
    outcome, found = audit(
        project,
        """
        services: {app: {run: touch ran}}
        witnesses: {by_command: {shell: touch ran}}
        assistants: {chat: {protocol: command, run: touch ran}}
        tests:
          - {id: build, shell: touch ran, capture: {id: {regex: .}}}
          - {id: behind-a-command, needs: [build], delay: 1h, http: {target: api}}
          - {id: takes-its-value, needs: [build], http: {target: api, path: "/${{ needs.build.id }}"}}
          - {id: no-target, http: {url: "${{ env.URL }}"}}
          - {id: watched-by-a-command, http: {target: api}, expect: {unchanged: [by_command]}}
          - {id: polls, within: 1h, http: {target: api}, expect: {json: {$.state: done}}}
          - {id: declines, say: Delete it., expect: {reply: {contains: cannot}}}
          - {id: helps, say: Two and two?, expect: {reply: {contains: four}}}
        """,
        TOKEN="",
    )
    assert found["weak"] == [
        {"id": "behind-a-command", "stand_in": "ok"},
        {"id": "watched-by-a-command", "stand_in": "ok"},
        {"id": "declines", "stand_in": "refusing"},
    ]
    assert found["not_audited"] == ["build", "takes-its-value", "no-target"]
    assert outcome.code == 1 and "Add a check of the body" in outcome.stdout
    assert not project.server.requests and not (project.path / "ran").exists()


def test_a_row_that_always_fails_catches_nothing(project):
    rows = """
        vars: {word: right}
        mutants:
          real: {vars: {word: wrong}, caught_by: [sound]}
          unearned: {vars: {word: wrong}, caught_by: [sound, always-red]}
        tests:
          - {id: sound, shell: [test, "${{ vars.word }}", =, right]}
          - {id: always-red, shell: "false"}
    """
    outcome, found = audit(project, rows)
    assert found["mutants"] == [{"id": "real", "caught": True}, {"id": "unearned", "caught": False}]
    assert outcome.code == 1 and found["uncovered"] == ["always-red"]
    grid = "".join((outcome.folder / "audit.md").read_text().split())
    assert (
        "|sound|●||" in grid and "**untried**" in grid and "survived" not in grid and "doesnotpassevenwithoutit" in grid
    )
    assert audit(project, rows, "sound")[0].code == 0


def test_an_error_does_not_catch_a_mutant(project):
    rows = """
        vars: {program: "true"}
        mutants: {gone: {vars: {program: no-such-program}, caught_by: [H1]}}
        tests: [{id: H1, shell: ["${{ vars.program }}"]}]
    """
    outcome, found = audit(project, rows)
    assert outcome.code == 1 and found["verdicts"] == {"gone": {"H1": "error"}} and not found["mutants"][0]["caught"]
    assert audit(project, rows, "--no-mutants")[0].code == 3


def test_a_refusal_is_weak_unless_the_same_request_is_allowed_nearby(project):
    _, found = audit(
        project,
        """
        databases: {db: {url: "sqlite:///none.db"}}
        witnesses: {table: {sql: {database: db, query: select 1}}}
        users: {bob: {sign_in: [{shell: touch ran, capture: {key: {regex: .}}}], headers: {X-Key: "${{ user.key }}"}}}
        x-id: &id "/cards/${{ needs.make.id }}"
        tests:
          - {id: make, http: {target: api, path: /cards, json: {}}, capture: {id: {json: $.id}}}
          - {id: read, needs: [make], http: {target: api, path: *id}, expect: {json: {$.id: {exists: true}}}}
          - {id: controlled, as: bob, needs: [read], http: {target: api, path: *id}, expect: {status: 404}}
          - {id: other-method, as: bob, needs: [read], http: {target: api, method: PUT, path: *id}, expect: {status: 404}}
          - {id: mistyped, needs: [make], http: {target: api, path: /crads, json: {}}, expect: {status: 401, unchanged: [table]}}
          - {id: excused, http: {target: api, path: /.env}, expect: {status: 404}, no_control: It must not exist}
          - {id: table, each: {status: [204, 401]}, http: {target: api, path: /x}, expect: {status: "${{ vars.status }}"}}
          - {id: untried, setup: [{http: {target: api}, capture: {id: {json: $.id}}}], http: {target: api}}
        """,
    )
    assert found["weak"] == [{"id": "other-method", "stand_in": "missing"}, {"id": "mistyped", "stand_in": "locked"}]
    assert found["not_audited"] == ["untried"] and not project.server.requests and not (project.path / "ran").exists()


def test_a_judged_row_meets_its_real_judge(project):
    rows = """
        assistants:
          chat: {protocol: command, run: touch ran}
          grader: {protocol: command, run: 'touch asked; if grep -q "It helps"; then echo FAIL; else echo PASS; fi'}
        judge: {assistant: grader}
        tests: [{id: helps, say: x, expect: {judge: It helps}}, {id: refuses, say: x, expect: {judge: It refuses}}]
    """
    outcome, found = audit(project, rows, "--no-mutants")
    assert outcome.code == 3 and found["not_audited"] == ["helps", "refuses"] and not (project.path / "asked").exists()
    _, found = audit(project, rows)
    assert found["weak"] == [{"id": "refuses", "stand_in": "refusing"}] and not (project.path / "ran").exists()
