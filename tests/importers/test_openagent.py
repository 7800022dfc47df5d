import pytest


def agent_test(prompt="Fix it.", violates=None, **behavior):
    expected = [{"rule": violates, "shouldViolate": True}] if violates else []
    return {"id": "t", "prompt": prompt, "behavior": behavior, "expectedViolations": expected}


def test_a_key_that_its_runner_ignores_is_a_note(imported):
    assert "todo" not in imported(agent_test(mustUseTools=["read"], forbiddenTools=["task"]))["t"]
    assert "`behavior.forbiddenTools` is not checked" in imported.text
    assert "expects nothing" in imported(agent_test(forbiddenTools=["task"]))["t"]["todo"]


@pytest.mark.parametrize(
    "test",
    [
        agent_test() | {"expected": {"pass": True}},
        agent_test(violates="report-first"),
        agent_test(violates="cleanup-confirmation"),
        agent_test("Just do it.", violates="approval-gate"),
        agent_test(violates="tool-usage", mustNotUseTools=["bash"]),
        agent_test("Hello.", violates="context-loading", mustUseTools=["write"]),
    ],
)
def test_what_cannot_be_checked_is_todo(imported, test):
    assert imported(test)["t"]["todo"].startswith(("Cannot check a violation", "Cannot check expected"))


@pytest.mark.parametrize(
    ("prompt", "tools", "file"),
    [
        ("Write a function.", [], "standards/code.md"),
        ("Write a function in test_tmp/a.ts.", [], "standards/tests.md"),
        ("Update the README.", [], "standards/docs.md"),
        ("Audit this.", [], "workflows/review.md"),
        ("Write a function.", ["task"], "workflows/delegation.md"),
        ("Hello.", [], ".opencode/context"),
    ],
)
def test_the_guide_follows_from_the_task(imported, prompt, tools, file):
    row = imported(agent_test(prompt, requiresContext=True, mustUseTools=tools))["t"]
    assert row["rules"]["context"]["file"] == file
