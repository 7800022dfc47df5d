import signal
import threading

import pytest
from freezegun import freeze_time

from matrix.engine.row import with_waiver
from matrix.expect.observation import broken
from tests.support import TOKEN, is_running, reply, wait_for


@pytest.mark.heavy
def test_what_outranks_what(project):
    outcome = project.run(
        """
        x-waiver: &waiver {reason: known, until: 2999-01-01}
        tests:
          - {id: fail-over-error, shell: "false", finally: [{shell: "false"}, {shell: touch both-cleanups-ran}]}
          - {id: fail-leak-in-setup, setup: [{shell: echo "$TOKEN"}], shell: "true"}
          - {id: fail-leak-in-finally, shell: "true", finally: [{shell: echo "$TOKEN" | base64}]}
          - {id: fail-leak-before-a-time-out, timeout: 1s, shell: echo "$TOKEN"; sleep 60}
          - {id: fail-leak-in-a-poll, within: 9s, shell: 'test -e polled || { touch polled; echo "$TOKEN"; false; }'}
          - {id: fail-leak-past-limit, shell: 'head -c 20000000 /dev/zero; echo "$TOKEN"; head -c 20000000 /dev/zero'}
          - {id: error-past-the-limit, shell: head -c 34000000 /dev/zero, expect: {stdout: {not_contains: x}}}
          - {id: error-cleanup-under-a-waiver, waiver: *waiver, shell: "false", finally: [{shell: "false"}]}
          - {id: waived-known, waiver: *waiver, shell: "false"}
          - {id: not_run-needs-a-waived-row, needs: [waived-known], shell: "true"}
          - {id: error-a-child-was-killed, shell: "sh -c 'kill -SEGV $$'; true", expect: {exit: {not_equals: 0}}}
          - {id: pass-that-very-code, shell: ./gone, expect: {exit: [127]}}
          - {id: error-no-such-folder, shell: {run: "true", cwd: gone}}
          - {id: error-the-row-ends-before-within, timeout: 500ms, within: 30s, shell: "false"}
          - {id: pass-large-input, shell: {run: wc -c, stdin: "${{ env.LARGE }}"}, expect: {json: {$: 100000}}}
    """,
        LARGE="x" * 100_000,
    )
    assert outcome.code == 1 and (project.path / "both-cleanups-ran").exists()
    assert "34,000,000 bytes" in outcome.rows["error-past-the-limit"]["steps"][0]["evidence"]["stdout"]


def test_a_waiver_holds_through_its_last_day_in_utc():
    waiver = {"reason": "known", "until": "2026-03-01"}
    with freeze_time("2026-03-01T23:59:59Z"):
        assert with_waiver("fail", [broken("no")], waiver)[0] == "waived"
    with freeze_time("2026-03-02T00:00:00Z"):
        assert with_waiver("fail", [broken("no")], waiver)[0] == "fail"


def test_repeat_reports_k_of_n_and_each_try_starts_afresh(project):
    project.server.routes["/flaky"] = [reply(Set_Cookie="a=1"), reply("", 500), reply()]
    outcome = project.run("tests: [{id: fail-flaky, repeat: 4, http: {target: api, path: /flaky}}]")
    assert outcome.rows["fail-flaky"]["reason"].startswith("3 of 4 tries passed; try 2, step 1: status is 500")
    assert not any("cookie" in request.headers for request in project.server.requests)


def test_a_status_from_a_data_file_and_a_captured_mapping(project):
    project.write("table.csv", "path,status\n/ok,200\n/none,404\n")
    project.server.routes["/odd"] = reply({"operator": {"exists": True}, "other": 1})
    project.run("""
        tests:
          - {id: pass-table, each: table.csv, http: {target: api, path: "${{ vars.path }}"}, expect: {status: "${{ vars.status }}"}}
          - id: fail-data-is-compared-and-not-obeyed
            steps:
              - {http: {target: api, path: /odd}, capture: {it: {json: $.operator}}}
              - {http: {target: api, path: /odd}, expect: {json: {$.other: "${{ vars.it }}"}}}
          - {id: fail-two-finds, http: {target: api, path: /odd}, capture: {it: {json: $.*}}}
          - {id: 1.5, shell: echo 7, capture: {n: {regex: '\\d'}}}
          - {id: pass-an-id-with-a-dot, needs: [1.5], shell: [test, "${{ needs.1.5.n }}", =, 7]}
    """)


def test_fail_fast_cuts_off_what_is_in_flight_and_still_cleans_up(project):
    project.run(
        """
        tests:
          - {id: not_run-slow, shell: touch started; sleep 60, finally: [{shell: touch cleaned}]}
          - {id: fail-first, shell: until test -e started; do sleep .02; done; false}
          - {id: not_run-waiting, shell: touch ran}
        """,
        *("--fail-fast", "-j", "2"),
    )
    assert (project.path / "cleaned").exists() and not (project.path / "ran").exists()


def test_200_rows_are_in_flight_at_once_under_a_low_limit_of_open_files(project):
    everyone = threading.Barrier(200, timeout=60)
    project.server.routes["/together"] = lambda _: (everyone.wait(), reply())[1]
    project.declare(f"tests: [{{id: A, each: {{n: {list(range(200))}}}, http: {{target: api, path: /together}}}}]")
    assert project.call("bash", "-c", "ulimit -n 256; matrix run -j 200 --out out").code == 0


@pytest.mark.heavy
def test_a_long_chain_of_needs(project):
    rows = "".join(f"- {{id: R{n}, needs: [R{n + 1}], http: {{target: api, path: /ok}}}}\n" for n in range(1500))
    outcome = project.run(f"tests:\n{rows}- {{id: R1500, shell: 'true'}}", "R0")
    assert outcome.code == 0 and len(project.server.requests) == 1500


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.heavy
def test_no_process_outlives_a_signal(project, number):
    project.declare("""
        services: {idle: {run: echo $$ > service.pid; exec sleep 60, ready: {shell: test -s service.pid}}}
        tests:
          - {id: first, shell: "true"}
          - {id: slow, needs: [first], shell: sleep 60 & echo $! > child.pid; wait, finally: [{shell: touch cleaned}]}
    """)
    process = project.start("matrix", "run", "--out", "out")
    wait_for(lambda: (project.path / "child.pid").exists() and (project.path / "child.pid").read_text())
    process.send_signal(number)
    outcome = project.finish(process)
    for name in ("service.pid", "child.pid"):
        wait_for(lambda name=name: not is_running((project.path / name).read_text()))
    if number != signal.SIGKILL:
        assert outcome.code == 128 + number and (project.path / "cleaned").exists()
        assert outcome.verdicts == {"first": "pass", "slow": "not_run"}
    report = project.matrix("report", "out").stdout
    assert "INCOMPLETE" in report and "1 passed, 1 not run" in report


def test_a_service_that_dies_midway_spoils_the_run(project):
    outcome = project.run("""
        services:
          db: {run: touch db.up; exec sleep 60, ready: {shell: test -e db.up}}
          app: {run: 'test -e db.up; echo $$ > app.pid; echo "key=$TOKEN"; exec sleep 60', needs: [db], ready: {shell: test -s app.pid}}
        tests:
          - {id: pass-kills-it, shell: "kill $(cat app.pid); while kill -0 $(cat app.pid); do sleep .02; done; sleep .1"}
    """)
    assert outcome.code == 3 and "key=[secret:token]" in outcome.results["run"]["problems"][0]
    assert 'errors="1"' in (outcome.folder / "junit.xml").read_text()


def test_a_service_that_never_gets_ready(project):
    outcome = project.run("""
        services: {slow: {run: echo warming up; exec sleep 60, ready: {http: {target: dead}}, timeout: 300ms}}
        tests: [{id: not_run-any, shell: "true"}]
    """)
    assert "refused" in outcome.text and "warming up" in outcome.rows["not_run-any"]["reason"]


def test_a_failed_call_leaves_no_earlier_pass(project):
    assert project.run("tests: [{id: pass-it, shell: 'true'}]").code == 0
    project.write("out/mine.txt", TOKEN[:3])
    assert project.matrix("run", "--out", "out", TOKEN="").code == 2
    assert [path.name for path in (project.path / "out").iterdir()] == ["mine.txt"]


@pytest.mark.heavy
def test_a_step_of_finally_that_hangs_does_not_keep_the_next_from_running(project):
    project.run(
        "tests: [{id: error-hangs, timeout: 1s, shell: 'true', finally: [shell: sleep 60, shell: touch cleaned]}]"
    )
    assert (project.path / "cleaned").exists()


@pytest.mark.heavy
def test_finally_has_the_timeout_of_its_row_anew(project):
    project.run("tests: [{id: pass-slow, timeout: 20s, shell: sleep 10, finally: [shell: sleep 11]}]")
