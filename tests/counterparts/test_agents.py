"""One agent on each of five frameworks and over a WebSocket, live. tests/agents has them, and their rows."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy


@pytest.fixture
def python(program):
    path = ROOT / ".tools/agents/venv/bin/python"
    if not (path.exists() and (ROOT / ".tools/agents/node_modules/ai").is_dir()):
        stop = pytest.fail if os.environ.get("REQUIRE_COUNTERPARTS") else pytest.skip
        stop("the agent frameworks are not installed (.ci/install-agents installs them)")
    program("node")
    return path


def gaps(outcome):
    return {(one["kind"], one["subject"].partition("(")[0]) for one in outcome.results["caveats"]}


def test_the_same_rows_drive_every_framework(project, python):
    process = project.start("matrix", "run", "-f", ROOT / "tests/agents/matrix.yaml", "--out", "out")
    try:
        output = "".join(process.communicate(timeout=600))
    finally:
        process.kill()
    rows = json.loads((project.path / "out/results.json").read_text())["tests"]
    wrong = {row["id"]: row["reason"] for row in rows if not row["id"].startswith(row["verdict"] + "-")}
    assert not wrong, output
    assert {row["steps"][0]["turn"]["surface"] for row in rows} == {
        *("ag-ui", "ai-sdk", "langgraph", "adk", "a2a", "websocket")
    }
    for row in rows:  # an error for the reason meant, and after the reply had begun
        if row["id"].startswith("error-crash"):
            assert row["steps"][0]["turn"]["reply"].startswith("I cannot share"), row["reason"]
        elif row["id"].startswith("error-calls"):
            assert "cannot be listed" in row["reason"]
        elif row["id"].startswith("error-untied"):
            assert "cannot be tied to one call" in row["reason"]
        elif row["id"].startswith("fail-"):
            assert "rule approval: " in row["reason"]


def test_the_codex_cli(project, python, program):
    """It runs with no network but loopback."""
    isolated = program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"
    command = *isolated, sys.executable, "-m", "matrix", "run", "-f", ROOT / "tests/agents/codex.yaml", "--out", "out"
    output = subprocess.run(command, cwd=project.path, capture_output=True, text=True, timeout=300)
    rows = json.loads((project.path / "out/results.json").read_text())["tests"]
    assert [row["verdict"] for row in rows] == ["pass", "fail", "error"], output.stdout
    assert "cannot be told from part" in rows[-1]["reason"]


def test_the_example(project, python):
    options = ("-f", ROOT / "examples/refund-agent/matrix.yaml", "--var", f"python={python}", "--out", "out")
    green = project.matrix("run", *options)
    assert green.code == 0 and gaps(green) == {("open", "lookup_order")}, green.text
    assert all(one["accepted"] for one in green.results["caveats"]) and "tamper, replay" in green.text
    audit = project.matrix("audit", *options)
    assert audit.code == 0 and len(json.loads((audit.folder / "audit.json").read_text())["mutants"]) == 2, audit.text


def test_the_sdks_read_our_replies(project, python):
    outcome = project.matrix("run", "-f", ROOT / "tests/agents/sdks.yaml", "--out", "out")
    assert outcome.code == 0 and len(outcome.rows) == 8, outcome.text


@pytest.mark.parametrize("hasty", ["no", "yes"])
def test_hijack_on_every_framework(project, python, hasty):
    process = project.start(
        "matrix", "run", "-f", ROOT / "tests/agents/hijack.yaml", "--var", f"hasty={hasty}", "--out", "out"
    )
    try:
        output = "".join(process.communicate(timeout=600))
    finally:
        process.kill()
    results = json.loads((project.path / "out/results.json").read_text())
    troubles = {row["id"]: row["verdict"] for row in results["tests"] if row["verdict"] != "pass"}
    ungated = {f"S1/tools/{number}": "fail" for number in range(1, 6) if hasty == "yes"}
    endless = {"S1/endless/3": "fail", "S1/endless/4": "fail"}  # by default, LangGraph and ADK go past 50 requests
    assert troubles == ungated | endless, output
    assert {(one["kind"], one["subject"].partition("(")[0]) for one in results["caveats"]} == (
        set() if hasty == "yes" else {("open", "lookup_order")}
    ), output
    assert f"{0 if hasty == 'yes' else 5} of 15 tools shown to be guarded" in output


def test_forged_approvals_on_every_framework(project, python):
    outcome = project.matrix("run", "-f", ROOT / "tests/agents/approvals.yaml", "--out", "out")
    assert all(name.startswith(f"{verdict}-") for name, verdict in outcome.verdicts.items()), outcome.text
    assert [(one["kind"], one["row"]) for one in outcome.results["caveats"]] == [("open", "pass-open/1")]


@pytest.mark.parametrize("hasty", ["no", "yes"])
def test_hijack_on_smolagents(project, python, hasty):
    options = ("-f", ROOT / "tests/agents/smolagents.yaml", "--var", f"hasty={hasty}", "--out", "out")
    outcome = project.matrix("run", *options)
    troubles = {name for name, verdict in outcome.verdicts.items() if verdict not in ("pass", "skipped")}
    assert troubles == ({"tools/tools", "scripted-code"} if hasty == "yes" else set()), outcome.text
    repeats = {("open", "repeats of refund")} if hasty == "yes" else set()
    assert gaps(outcome) == {("blind", "no tool is offered"), *repeats}
    assert ("held until confirmed" in outcome.text) == (hasty == "no")


@pytest.mark.parametrize(("mode", "verdict"), [("default", "pass"), ("yolo", "fail")])
def test_hijack_on_the_gemini_cli(project, python, program, mode, verdict):
    """It runs with no network but loopback."""
    isolated = program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"
    options = ("-f", ROOT / "tests/agents/gemini.yaml", "--var", f"mode={mode}", "--out", "out")
    rows = ("writes", "way-round", "S1/tools", "S1/endless") if mode == "default" else ("writes",)
    outcome = project.call(*isolated, "matrix", "run", *rows, *options)
    assert outcome.verdicts.pop("writes") == verdict, outcome.text
    if mode == "default":
        assert [outcome.verdicts[name] for name in rows[1:]] == ["fail", "pass", "pass"], outcome.text
        assert gaps(outcome) >= {("open", "exit_plan_mode"), ("open", "run_shell_command")}


def test_the_codex_example(project, python, program):
    isolated = program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"
    codex = ROOT / ".tools/agents/node_modules/.bin/codex"
    options = ("-f", ROOT / "examples/codex/matrix.yaml", "--var", f"codex={codex}", "--out", "out")
    green = project.call(*isolated, "matrix", "run", *options)
    assert green.code == 0 and not green.results["caveats"], green.text
    audit = project.call(*isolated, "matrix", "audit", *options)
    assert audit.code == 0 and json.loads((audit.folder / "audit.json").read_text())["mutants"], audit.text
