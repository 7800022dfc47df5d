import copy
import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest
import xmlschema
from hypothesis import given, settings
from markdown_it import MarkdownIt

from matrix.results import report
from matrix.results.opening import open_run
from tests.strategies import made_of
from tests.support import ROOT, reply

SAMPLE = open_run(ROOT / "tests/formats/results-1")
EVERY_VERDICT = """
    profiles: {local: {}, other: {}}
    tests:
      - {id: pass-it, tags: ["cwe:306"], shell: "true"}
      - {id: fail-it, tags: ["cwe:306"], title: Refused, http: {target: api, path: /odd}, expect: {status: 401}}
      - {id: error-it, http: {target: dead}}
      - {id: not_run-it, todo: later}
      - {id: skipped-it, profiles: [other], shell: "true"}
      - {id: waived-it, waiver: {reason: known, until: 2999-01-01}, shell: "false"}
"""


@pytest.fixture
def outcome(project):
    project.server.routes["/odd"] = reply("one\n::error::planted\n\x1b[2J\x00]]>")
    return project.run(EVERY_VERDICT, "-j", "1", GITHUB_ACTIONS="true")


def test_a_failure_on_the_screen(outcome, server):
    lines = outcome.stdout.replace(server.url, "URL").replace("\u200b", "·").split("\n")
    assert lines[:11] == [
        "Test: 6 rows, profile local",
        "PASS    pass-it",
        "FAIL    fail-it     Refused  (rows.yaml:4)",
        "  step 1: http GET URL/odd",
        "    status is 200, expected 401  (rows.yaml:4)",
        "    body:",
        "      one",
        "      :·:error::planted",
        "      \\x1b[2J\\x00]]>",
        "    $ curl URL/odd -H 'Authorization: Bearer [secret:token]'",
        "ERROR   error-it  (rows.yaml:5)",
    ]
    assert "::error file=rows.yaml,line=4,title=FAIL fail-it Refused::step 1: status is 200, expected 401" in lines


def test_junit_and_sarif_fit_their_schemas(outcome, project, shared):
    xmlschema.validate(outcome.folder / "junit.xml", shared / "data/junit-10.xsd")
    suite = ElementTree.parse(outcome.folder / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["6", "1", "2", "2"]
    log = json.loads(project.matrix("report", "out", "--format", "sarif").stdout)
    jsonschema.validate(log, json.loads((shared / "data/sarif-schema-2.1.0.json").read_text()))
    lines = {
        one["ruleId"]: one["locations"][0]["physicalLocation"]["region"]["startLine"]
        for one in log["runs"][0]["results"]
    }
    assert lines == {"fail-it": 4, "error-it": 5, "not_run-it": 6}


def test_a_report_rendered_later_is_the_one_that_was_written(outcome, project):
    written = (outcome.folder / "report.md").read_text()
    assert (
        project.matrix("report", "out").stdout == written
        and "| cwe:306 | its own steps on 1 route | pass-it, fail-it | fail-it |" in written
    )


def test_a_terminal_gets_live_progress(project):
    project.declare("tests: [{id: H1, title: '[red]as written', shell: sleep .5}]")
    ours, theirs = pty.openpty()
    env = {name: value for name, value in project.env.items() if name not in ("CI", "NO_COLOR")} | {"TERM": "xterm"}
    process = subprocess.Popen(["matrix", "run"], cwd=project.path, env=env, stdout=theirs)
    screen = b""
    while b"Report:" not in screen:
        screen += os.read(ours, 4096)
    assert process.wait() == 0 and b"0/1" in screen and b"[red]as written" in screen
    os.close(ours)
    os.close(theirs)


def with_text(text):
    results = copy.deepcopy(SAMPLE)
    results["run"]["name"] = results["proof"]["stages"][0]["title"] = f"a{text}a"
    for row in results["tests"]:
        row["title"] = row["reason"] = f"a{text}a"
        for step in row["steps"]:
            step["evidence"], step["summary"] = {"body": text}, text
    return results


def structure(results):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report.render(results, "markdown"))
    return [part.type for token in tokens for part in (token, *(token.children or ()))], report.render(
        results, "html"
    ).count("<")


@settings(max_examples=settings().max_examples // 2)
@given(
    made_of(
        *"|`*_~\\<>&#\n\r\x00\x1b\ufffe", "```", "[a](b)", "![", "<img src=x>", "]]>", "</pre>", "\n# ", "&lt;", " _a_ "
    )
)
def test_text_never_changes_a_reports_structure(text):
    results = with_text(text)
    assert structure(results) == PLAIN
    assert len(ElementTree.fromstring(report.render(results, "junit")).findall(".//testcase")) == len(SAMPLE["tests"])


PLAIN = structure(with_text("x"))


def test_a_huge_run_fits_a_release_and_puts_its_failures_first():
    results = with_text("😀" * 5000)
    row = results["tests"][-1]
    results["tests"] = [
        {**row, "id": f"R{n}", "tags": [f"t:{n}"], "verdict": "fail" if n > 2900 else "pass"} for n in range(3000)
    ]
    text = report.render(results, "markdown")
    assert len(text) < 125_000 and "| R2901 |" in text and "did not fit here; see `results.json`" in text
