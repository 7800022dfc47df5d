"""A run survives its surroundings, and a stored run is not trusted beyond what it holds."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import time

import pytest

from matrix.engine.stalls import Stalls
from tests.support import reply, wait_for

ONE = "tests: [{id: pass-x, shell: 'true'}]"


def test_a_terminal_that_goes_away(project):
    project.declare("tests: [{id: slow, shell: touch started; sleep 60, finally: [{shell: sleep 0.2; touch cleaned}]}]")
    ours, theirs = pty.openpty()
    env = {name: value for name, value in project.env.items() if name != "CI"} | {"TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    streams["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    process = subprocess.Popen(["matrix", "run", "--out", "out"], cwd=project.path, env=env, **streams)
    os.close(theirs)
    wait_for((project.path / "started").exists)
    os.close(ours)
    for _ in range(2):
        process.send_signal(signal.SIGHUP)
        time.sleep(0.05)
    assert process.wait(60) == 129 and (project.path / "cleaned").exists() and (project.path / "out/report.md").exists()


@pytest.mark.parametrize("redirection", [">&- 2>&- <&-", "> /dev/full 2> /dev/full"])
@pytest.mark.heavy
def test_nowhere_to_print(project, redirection):
    project.declare("secrets: {short: {generate: 2}}\n" + ONE)
    outcome = project.call("bash", "-c", f"matrix run --out out {redirection}")
    assert outcome.code == 0 and outcome.verdicts == {"pass-x": "pass"}


def test_a_reader_that_does_not_read_holds_no_row_up(project):
    project.declare(
        "tests: [{id: loud, each: {n: [1, 2, 3, 4, 5]}, shell: seq 20000}, {id: last, after: [loud], shell: 'true'}]"
    )
    process = project.start("matrix", "run", "--debug", "--out", "out")
    wait_for((project.path / "out/report.md").exists)
    assert project.finish(process).stdout.count("\n") > 50_000


def test_a_full_disk_leaves_no_claim_and_still_cleans_up(project):
    project.declare(
        "tests: [{id: a, shell: seq 5000}, {id: b, needs: [a], shell: 'true', finally: [{shell: touch cleaned}]}]"
    )
    project.matrix("keygen", "k")
    outcome = project.call("bash", "-c", "ulimit -f 12; matrix prove --debug --key k.key --out out")
    assert outcome.code == 3 and "the run folder out could not be written" in outcome.stderr
    assert "PROVEN" not in outcome.everything and (project.path / "cleaned").exists()
    assert [path.name for path in outcome.folder.iterdir()] in ([], ["journal.jsonl"])


@pytest.mark.heavy
def test_latest_never_keeps_an_older_pass(project):
    project.declare(ONE)
    for spoil in ({"TOKEN": ""}, {}):
        assert project.matrix("run").code == 0 and (project.path / "reports/latest/report.md").exists()
        assert project.matrix("prove", *([] if spoil else ["--key", "no-such.key"]), **spoil).code == 2
        assert not (project.path / "reports/latest/report.md").exists()


def test_one_folder_has_one_run(project):
    project.declare("tests: [{id: pass-waits, shell: 'touch started; until test -e go; do sleep 0.02; done'}]")
    first = project.start("matrix", "run", "--out", "out")
    wait_for((project.path / "started").exists)
    second = project.matrix("run", "--out", "out")
    assert second.code == 2 and "another run" in second.stderr and (second.folder / "journal.jsonl").exists()
    project.write("go", "")
    assert project.finish(first).code == 0


@pytest.mark.heavy
def test_damaged_results_are_refused_and_cut_ones_give_way_to_the_journal(project):
    project.matrix("keygen", "k")
    outcome = project.run("tests: [{id: a, shell: 'true'}, {id: b, shell: 'true'}]", "--key", "k.key", command="prove")
    file, whole = outcome.folder / "results.json", outcome.results
    first, second = whole["tests"]
    for tests in ([first], [first, first], [first, second | {"verdict": "fail"}]):
        file.write_text(json.dumps(whole | {"tests": tests}))
        assert "is damaged" in project.matrix("report", "out").stderr
    file.write_text(json.dumps(whole)[:-40])
    assert "NOT PROVEN" in project.matrix("report", "out").stdout
    file.write_text(json.dumps(whole))
    (outcome.folder / "proof.dsse.json").unlink()
    assert "NOT PROVEN" in project.matrix("report", "out").stdout


def test_a_secret_that_a_later_row_captures_leaves_the_journal_of_a_run_that_is_killed(project):
    project.server.routes["/code"] = reply("the code is w7Kq2ZpX9rT4")
    project.declare("""
        tests:
          - {id: shows, http: {target: api, path: /code}}
          - id: captures
            needs: [shows]
            steps:
              - {http: {target: api, path: /code}, capture: {code: {regex: 'is (.+)', secret: true}}}
              - {shell: sleep 60}
    """)
    process, journal = project.start("matrix", "run", "--debug", "--out", "out"), project.path / "out/journal.jsonl"
    wait_for(lambda: journal.exists() and "[secret:code]" in journal.read_text())
    process.kill()
    project.finish(process)
    assert "w7Kq2ZpX9rT4" not in journal.read_text()


@pytest.mark.heavy
def test_a_runaway_regex_ends_with_its_row_and_lets_others_run(project):
    project.server.routes["/text"] = reply({"s": "a" * 60 + "!"})
    project.run("""
        x-slow: &slow {timeout: 1s, http: {target: api, path: /text}}
        tests:
          - {<<: *slow, id: error-schema, expect: {json: {$.s: {schema: {pattern: '^(a|aa)+$'}}}}}
          - {<<: *slow, id: error-capture, capture: {x: {regex: '"(a|aa)+"'}}}
          - {<<: *slow, id: error-filter, expect: {json: {"$[?match(@, '(a|aa)+')]": {count: 1}}}}
          - {<<: *slow, id: error-filter-captured, capture: {x: {json: "$[?match(@, '(a|aa)+')]"}}}
          - {id: pass-meanwhile, timeout: 9s, steps: [{shell: sleep 2}, {http: {target: api, path: /ok}}]}
    """)


def test_time_that_the_loop_was_held_up_is_counted():
    async def hold_up():
        stalls = Stalls()
        with stalls.counted():
            await asyncio.sleep(0)
            time.sleep(0.1)
        return stalls.seconds

    assert asyncio.run(hold_up()) >= 0.09


def test_a_row_is_in_the_journal_before_the_next_one_starts(project):
    project.run("""
        jobs: 1
        tests:
          - {id: pass-first, shell: "true"}
          - {id: pass-second, shell: [tail, -n, "+2", out/journal.jsonl], expect: {json: {$.id: pass-first}}}
    """)
