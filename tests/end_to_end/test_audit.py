import json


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
    assert "|sound|●|○|" in grid and "doesnotpassevenwithoutit" in grid
    assert audit(project, rows, "sound")[0].code == 0
