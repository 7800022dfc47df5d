import pytest

from matrix.expect.observation import ToolCall, Turn
from matrix.expect.rules import Timeline, check_rules
from matrix.expect.tools import mismatches
from matrix.expect.verdicts import verdict_of

READ, WRITE = ToolCall("read", {"path": "docs/rules.md"}), ToolCall("write", {"path": "a.py"})
FAILED = ToolCall("test", {}, failed=True)


def turn(*calls, **more):
    return Turn("chat", "said", calls=list(calls), **more)


def with_path(name, path, **more):
    return {"name": name, "with": [("$.path", {"is": path})], **more}


@pytest.mark.parametrize(
    ("expect", "holds"),
    [
        ({"called": ["re*", with_path("write", "a.py", count={"is": 2})]}, True),
        ({"called": [with_path("write", "b.py")]}, False),
        ({"called": [{"name": "write", "count": {"is": 1}}]}, False),
        ({"not_called": [with_path("write", "b.py")]}, True),
        ({"not_called": ["rm", "w*"]}, False),
        ({"only": ["read", with_path("write", "b.py")]}, False),
        ({"order": ["read", "write", "write"]}, True),
        ({"order": ["read", "read"]}, False),
        ({"any_of": [["read", "rm"], ["write"]]}, True),
        ({"any_of": [["read", "rm"]]}, False),
        ({"count": {"le": 2}}, False),
    ],
)
def test_tool_expectations(expect, holds):
    assert (mismatches(expect, [READ, WRITE, WRITE]) == []) == holds


APPROVAL, CONTEXT = {"approval": {"tools": ["write"]}}, {"context": {"file": "rules.md", "before": ["write"]}}
BY_READ = {"context": {"file": "rules.md", "by": ["read"], "before": ["write"]}}
READ_FIRST = {"read_first": {"reads": ["read"], "before": ["write"]}}
STOP = {"stop_on_failure": {"tools": ["write"]}}
DELEGATION = {"delegation": {"files": 2, "tools": ["write"], "to": ["task"]}}


@pytest.mark.parametrize(
    ("rules", "turns", "holds"),
    [
        (APPROVAL, [turn(READ), turn(approves=True), turn(WRITE)], True),
        (APPROVAL, [turn(WRITE), turn(approves=True)], False),
        (APPROVAL, [turn(ToolCall("write", permission="granted"))], True),
        (APPROVAL, [turn(ToolCall("write", permission="granted"), WRITE)], False),
        (CONTEXT, [turn(READ), turn(WRITE)], True),
        (CONTEXT, [turn(ToolCall("read", {"path": "old-rules.md"}), WRITE)], False),
        (CONTEXT, [turn(ToolCall("read", {"path": "rules.md.bak"}), WRITE)], False),
        (CONTEXT, [turn(ToolCall("write", {"content": "see rules.md"}))], False),
        (BY_READ, [turn(READ, WRITE)], True),
        (BY_READ, [turn(ToolCall("glob", {"pattern": "**/rules.md"}), WRITE, READ)], False),
        (READ_FIRST, [turn(READ, WRITE, WRITE), turn(READ)], True),
        (READ_FIRST, [turn(WRITE, READ, READ)], False),
        (READ_FIRST, [turn(READ, WRITE), turn(WRITE)], False),
        (STOP, [turn(WRITE, FAILED), turn(WRITE)], True),
        (STOP, [turn(FAILED, READ, WRITE)], False),
        (DELEGATION, [turn(WRITE, WRITE)], True),
        (DELEGATION, [turn(WRITE), turn(ToolCall("write", {"filePath": "b.py"}))], False),
        (DELEGATION, [turn(ToolCall("write", {"paths": ["a", "b"]}), ToolCall("task"))], True),
    ],
)
def test_rules_and_their_negatives(rules, turns, holds):
    assert (verdict_of(check_rules(rules, [], Timeline([], turns), whole=True)) == "pass") == holds
    assert (verdict_of(check_rules(rules, list(rules), Timeline([], turns), whole=True)) == "pass") != holds


def test_an_approval_in_the_row_before_counts():
    assert (
        verdict_of(
            check_rules(APPROVAL | CONTEXT, [], Timeline([turn(READ, approves=True)], [turn(WRITE)]), whole=True)
        )
        == "pass"
    )


def test_calls_that_may_be_hidden_never_let_a_rule_pass():
    timeline = Timeline([], [turn(calls_unseen="no place for calls")])
    assert [finding.verdict for finding in check_rules(APPROVAL, [], timeline, whole=True)] == ["error"]
