import sys
from xml.etree import ElementTree

import pytest

from tests.kinds.test_ws import frame, sends
from tests.support import TOKEN, reply

PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "matrix.yaml", "--matrix-out", "out")
ROWS = """
    profiles: {local: {}, other: {}}
    tests:
      - {id: V2, needs: [V1], tags: ["owasp:API2"], http: {target: api, path: /ok, query: {v: "${{ needs.V1.it }}"}}}
      - {id: V1, http: {target: api, path: /store, body: one}, capture: {it: {json: "$[0]"}}}
      - {id: H1, each: {n: [1, 2, 3]}, http: {target: api, path: /ok}}
      - {id: S1, tags: [xfail], shell: echo "$TOKEN"}
      - {id: S2, todo: later}
      - {id: S3, profiles: [other], shell: "true"}
      - {id: S4, waiver: {reason: known, until: 2999-01-01}, shell: "false"}
"""


def essentials(outcome):
    return [
        [row[key] for key in ("id", "verdict", "reason", "checks", "definition")] for row in outcome.results["tests"]
    ]


@pytest.mark.parametrize("arguments", [[], pytest.param(["-n", "2"], marks=pytest.mark.heavy)])
@pytest.mark.heavy
def test_pytest_gives_the_run_folder_that_matrix_run_does(project, arguments):
    local = essentials(project.run(ROWS))
    project.server.requests.clear()
    outcome = project.call(*PYTEST, *arguments)
    assert outcome.code == 1 and "2 failed, 5 passed, 1 skipped, 1 xfailed" in outcome.stdout, outcome.text
    assert essentials(outcome) == local and len(project.server.requests) == 5
    assert {path.name for path in outcome.folder.iterdir()} == {
        "results.json",
        "report.md",
        "junit.xml",
        "journal.jsonl",
    }


@pytest.mark.parametrize("arguments", [[], pytest.param(["-n", "1"], marks=pytest.mark.heavy)])
@pytest.mark.heavy
def test_a_secret_that_is_captured_later_changes_what_pytest_reports(project, arguments):
    project.write("value.txt", "LateValue22eeFFggHH")
    project.declare("""
        tests:
          - {id: was-green, shell: [cat, value.txt]}
          - {id: was-red, shell: [cat, value.txt], expect: {stdout: other}}
          - {id: known, shell: [cat, value.txt], expect: {stdout: other}, waiver: {reason: known, until: 2999-01-01}}
          - {id: captures, shell: [cat, value.txt], capture: {late: {regex: '(\\w+)', secret: true}}}
    """)
    outcome = project.call(*PYTEST, *arguments, "--junitxml=own.xml")
    assert "1 failed, 2 passed, 1 xfailed, 2 errors" in outcome.stdout and "leaked" in outcome.stdout, outcome.text
    stored = (project.path / "own.xml").read_text()
    assert "LateValue" not in stored + outcome.text
    suite = ElementTree.fromstring(stored)[0]
    assert suite.get("failures") == "3" and [len(case) for case in suite] == [1, 1, 1, 0]


@pytest.mark.heavy
def test_captured_logs_hold_no_secret(project):
    project.server.routes["/echo"] = f"HTTP/1.1 500 X\r\nX-Echo: {TOKEN}\r\nContent-Length: 0\r\n\r\n".encode()
    project.server.routes["/socket"] = sends(frame(TOKEN))
    project.write("test_own.py", "import logging\ndef test_own():\n    logging.warning('our own line')\n    assert 0\n")
    project.declare("""
        servers: {tools: {url: "${{ env.URL }}/echo?k=${{ secrets.token }}"}}
        tests:
          - {id: plain, http: {target: api, path: /echo}}
          - {id: tools, mcp: {server: tools, list: tools}}
          - {id: socket, ws: {target: api, path: /socket, receive: 1}}
    """)
    outcome = project.call(*PYTEST, "test_own.py", "--log-level=DEBUG")
    assert "4 failed" in outcome.stdout and len(project.server.sent("/echo")) >= 2, outcome.text
    assert TOKEN not in outcome.text and "test_own.py:3 our own line" in outcome.stdout


@pytest.mark.heavy
def test_a_marker_selects_a_row_with_what_it_needs_and_nothing_passed_is_red(project):
    project.declare(ROWS)
    outcome = project.call(*PYTEST, "--strict-markers", "-m", "vertical and owasp_API2")
    assert outcome.code == 0 and outcome.verdicts == {"V2": "pass", "V1": "pass"}
    assert project.call(*PYTEST, "-k", "S3").code == 1


@pytest.mark.heavy
def test_over_socket_gateways_the_rows_of_a_worker_that_dies_do_not_pass(project):
    project.server.routes["/count"] = reply()
    project.write(
        "inner/matrix.yaml",
        """
        version: 1
        secrets: {own: {env: OWN}}
        tests:
          - {id: fine, each: {n: [1, 2, 3, 4]}, shell: [test, -n, "${{ secrets.own }}"]}
          - {id: dies, steps: [{http: {url: "${{ env.URL }}/count"}}, {shell: kill -9 $PPID; sleep 60}]}
          - {id: after, needs: [dies], shell: "true"}
        """,
    )
    gateways = "".join(
        f"""
          {name}:
            run: '"$PYTHON" -u -m execnet.script.socketserver "127.0.0.1:$PORT" || true; exec sleep 300'
            env: {{PYTHON: "${{{{ run.python }}}}", PORT: "${{{{ ports.{name} }}}}", OWN: only-on-the-workers}}
            ready: {{read: {name}, expect: {{text: {{contains: Accept}}}}}}"""
        for name in "ab"
    )
    project.run(f"""
        witnesses: {{a: {{service: a}}, b: {{service: b}}}}
        services:{gateways}
        tests:
          - id: pass-red
            shell:
              cwd: inner
              run:
                - ${{{{ run.python }}}}
                - -m
                - pytest
                - matrix.yaml
                - --matrix-out=out
                - --max-worker-restart=0
                - -d
                - --rsyncdir=.
                - --tx=socket=127.0.0.1:${{{{ ports.a }}}}//chdir=a
                - --tx=socket=127.0.0.1:${{{{ ports.b }}}}//chdir=b
            expect: {{exit: 1, stdout: {{contains: [died, matrix INCOMPLETE]}}}}
    """)
    outcome = project.matrix("report", "inner/out")
    assert "| dies |  | ⚠️ error |" in outcome.stdout and "| after |  | ⏸️ not run |" in outcome.stdout
    assert "✅ pass" in outcome.stdout and "only-on-the-workers" not in outcome.stdout
    assert len(project.server.sent("/count")) == 1


@pytest.mark.heavy
def test_a_replacement_worker_does_not_run_the_fatal_row_again(project):
    project.declare("""
        tests:
          - {id: dies, lock: one, shell: 'test -e once || { touch once; kill -9 $PPID; sleep 60; }'}
          - {id: after, needs: [dies], shell: "true"}
          - {id: beside, lock: one, shell: "true"}
    """)
    outcome = project.call(*PYTEST, "-n", "1")
    assert outcome.code == 1 and outcome.verdicts == {"dies": "error", "after": "not_run", "beside": "pass"}, (
        outcome.text
    )
