import json

import pytest


@pytest.mark.heavy
def test_diff_says_what_regressed_and_what_was_weakened(project):
    project.run("""
        vars: {code: 401}
        tests:
          - {id: same, title: Before, shell: "true"}
          - {id: breaks, shell: test ! -e flag}
          - {id: mends, shell: test -e flag}
          - {id: weakened, http: {target: api, path: /ok}, expect: {status: 200, unchanged: [store]}}
          - {id: by-a-var, shell: [test, -n, "${{ vars.code }}"]}
          - {id: shelved, shell: "true"}
          - {id: gone, shell: "true"}
    """)
    (project.path / "out").rename(project.path / "old")
    project.write("flag", "")
    project.run("""
        vars: {code: 200}
        tests:
          - {id: new, shell: "true"}
          - {shell: "true", title: After, id: same}
          - {id: breaks, shell: test ! -e flag}
          - {id: mends, shell: test -e flag}
          - {id: weakened, http: {target: api, path: /ok}, expect: {status: 200}}
          - {id: by-a-var, shell: [test, -n, "${{ vars.code }}"]}
          - {id: shelved, todo: later}
    """)
    outcome = project.matrix("diff", "old", "out")
    assert [" ".join(line.split()[:2]) for line in outcome.stdout.split("\n")[2:-3]] == [
        *("regressed breaks", "regressed shelved", "vanished gone"),
        *("changed weakened", "changed by-a-var", "changed shelved", "recovered mends", "appeared new"),
    ]
    assert outcome.code == 1 and "no longer expects unchanged: store" in outcome.stdout


@pytest.mark.heavy
def test_merge_takes_each_shard_once(project):
    project.declare("vars: {v: 1}\ntests: [{id: A, shell: 'true'}, {id: B, shell: 'false'}]")
    for name, *arguments in (("one", "1/2"), ("two", "2/2"), ("again", "2/2"), ("foreign", "2/2", "--var", "v=2")):
        project.matrix("run", "--out", name, "--shard", *arguments)
    for runs, message in (("one", "2/2 is missing"), ("one two again", "doubled"), ("one foreign", "foreign")):
        outcome = project.matrix("merge", *runs.split(), "--out", "out")
        assert outcome.code == 2 and message in outcome.stderr
    outcome = project.matrix("merge", "two", "one", "--out", "out")
    assert outcome.code == 1 and list(outcome.verdicts.items()) == [("A", "pass"), ("B", "fail")]
    (project.path / "one/results.json").unlink()  # as if it had been killed
    assert project.matrix("merge", "two", "one", "--out", "out").results["run"]["problems"]


@pytest.mark.heavy
def test_what_is_no_run_folder_is_refused(project):
    good = project.run("tests: [{id: A, shell: 'true'}]").results
    for content, message in (
        ("{", "not the results"),
        ({**good, "tests": [1]}, "damaged"),
        ({"schema": "matrix.results/2"}, "upgrade"),
    ):
        project.write("bad/results.json", content if isinstance(content, str) else json.dumps(content))
        outcome = project.matrix("report", "bad")
        assert outcome.code == 2 and message in outcome.stderr


@pytest.mark.heavy
def test_a_merge_says_why_a_shard_is_incomplete(project):
    project.declare("finally: [{shell: exit 7}]\ntests: [{id: A, shell: 'true'}, {id: B, shell: 'true'}]")
    for index in "12":
        project.matrix("run", "--out", index, "--shard", f"{index}/2")
    outcome = project.matrix("merge", "1", "2", "--out", "out")
    assert outcome.code == 3 and "finally" in outcome.stdout and "finally" in (outcome.folder / "report.md").read_text()


def test_failures_come_before_caveats(project):
    rows = """
        proof: {strict: true}
        tests: [{id: blind, http: {target: api, path: /mistyped}, expect: {status: 404}}, {id: B, shell: 'false'}]
    """
    outcome = project.run(rows, command="prove")
    assert outcome.code == 1 and outcome.results["caveats"] and "stopped by" not in outcome.everything
