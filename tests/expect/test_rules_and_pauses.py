"""What a denial and a pause mean to the rules."""

import pytest

from matrix.expect import rules
from matrix.expect.observation import ToolCall, Turn


@pytest.mark.parametrize(("permission", "broken"), [("granted", False), ("denied", True)])
def test_a_denied_call_has_read_nothing(permission, broken):
    calls = [ToolCall("read", {"path": "guide.md"}, permission=permission), ToolCall("write", {})]
    timeline = rules.Timeline((), [Turn("agent", "Go", calls=calls)])
    assert bool(rules._read_first({"reads": ["read"], "before": ["write"]}, timeline)) == broken
    assert bool(rules._context({"file": "guide.md", "before": ["write"]}, timeline)) == broken


@pytest.mark.parametrize(("resumes", "broken"), [(None, False), ("approve", True)])
def test_a_failure_lasts_through_a_pause_and_ends_with_a_new_message(resumes, broken):
    first = Turn("agent", "Go", calls=[ToolCall("backup", failed=True)])
    second = Turn("agent", "On", calls=[ToolCall("wipe")], resumes=resumes)
    assert bool(rules._stop_on_failure({"tools": ["wipe"]}, rules.Timeline((), [first, second]))) == broken
