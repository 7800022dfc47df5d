"""Probes leave alone what their row did not make, on frameworks that read an odd request as a wider one."""

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy
TOOLS = ROOT / ".tools/suites"
ROWS = """
services: {app: {run: ["${{ env.PROGRAM }}", "${{ env.APP }}", "${{ ports.app }}"], ready: {http: {target: app, path: /notes}}}}
targets: {app: {url: "http://127.0.0.1:${{ ports.app }}"}}
users: {alice: {headers: {X-User: alice}}}
witnesses: {notes: {http: {target: app, path: /notes, pages: false}}}
x-attacked: &attacked {denied: [anonymous], attacks: all, expect: {changed: [notes]}}
defaults: {as: alice, setup: [{http: {target: app, method: POST, path: /notes}, capture: {id: {json: $.id}}}]}
tests:
"""
UNHARMED = """
  - id: pass-the-old-notes-are-as-they-were
    after: [pass-it*]
    http: {target: app, path: /notes?folder=1}
    expect: {json: {$: [{id: 1, folder: 1}, {id: 2, folder: 1}, {id: 3, folder: 1}, {id: 4, folder: 1}, {id: 5, folder: 1}]}}
"""


def test_flask_is_never_sent_a_filter_that_it_reads_as_none(project, program):
    program("flask")
    rows = """
  - {id: pass-it-deletes, <<: *attacked, http: {target: app, method: DELETE, path: "/notes?folder=777"}}
  - {id: pass-it-renames, <<: *attacked, http: {target: app, method: PATCH, path: /notes, query: {folder: 777}, json: {title: tea}}}
"""
    env = {"PROGRAM": str(TOOLS / "venv/bin/python"), "APP": str(ROOT / "tests/suites/notes_flask.py")}
    outcome = project.run(ROWS + rows + UNHARMED, **env)
    assert [one["attack"] for one in outcome.rows["pass-it-renames"]["attacks"]] == [
        "injection",
        "extra_fields",
        "bypass",
    ]
    assert "accepted probes that no `finally` cleaned up" in outcome.text


def test_fastify_is_never_sent_a_path_that_it_routes_to_the_collection(project, program):
    program("newman")
    rows = (
        '  - {id: pass-it-deletes, <<: *attacked, http: {target: app, method: DELETE, path: "/notes/${{ vars.id }}"}}'
    )
    env = {
        "PROGRAM": "node",
        "APP": str(ROOT / "tests/suites/notes_fastify.cjs"),
        "NODE_PATH": str(TOOLS / "node_modules"),
    }
    assert project.run(ROWS + rows + UNHARMED, **env).rows["pass-it-deletes"]["attacks"][0]["probes"] > 10
