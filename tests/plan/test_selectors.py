import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.errors import UsageError
from matrix.plan.selectors import groups, select, shard
from tests.strategies import made_of


@pytest.fixture
def plan(load):
    return load("""
        witnesses: {w: {files: [a]}}
        tests:
          - {id: S1, shell: x, tags: [Fast], lock: db}
          - {id: S2, shell: x, each: {n: [1, 2]}}
          - {id: S10, shell: x, needs: [V1], tags: [slow]}
          - {id: S1-S2, shell: x, lock: db}
          - {id: V1, shell: x, expect: {changed: [w]}}
          - {id: V, read: w, expect: {text: a}}
          - {id: TC-02, shell: x, level: security}
          - {id: 1.10, shell: x}
    """)


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        ("s1", "S1"),
        ("S2", "S2/1 S2/2"),
        ("s2/2", "S2/2"),
        ("S1-S2", "S1-S2"),
        ("S1..S2", "S1 S2/1 S2/2"),
        ("S3 – S12", "S10 V1"),
        ("tc-01..tc-03, 1.9-1.10", "TC-02 1.10"),
        ("V", "V"),
        ("vertical", "V1"),
        ("S", "S1 S2/1 S2/2 S10 V1 TC-02"),
        ("s?", "S1 S2/1 S2/2"),
    ],
)
def test_selectors(plan, selector, ids):
    assert [row.id for row in select(plan, [selector])] == ids.split()


def test_tags_narrow_and_an_exclusion_beats_a_need(plan):
    assert [row.id for row in select(plan, ["S*"], ["fast,slow"], ["V1"])] == ["S1", "S10"]


@pytest.mark.parametrize(
    "arguments", [([""],), (["1.1"],), (["S9-S3"],), ([], ["fats"]), ([], [], ["S99"]), (["S1"], [], ["S1"])]
)
def test_choosing_nothing_is_a_wrong_call(plan, arguments):
    with pytest.raises(UsageError):
        select(plan, *arguments)


@given(made_of(*"S1*?[]!-–,/ \\", "..", "99999999999999999999"))
def test_any_selector_gives_rows_or_a_wrong_call(plan, selector):
    try:
        assert select(plan, [selector])
    except UsageError as error:
        assert "row" in str(error)


@given(st.integers(1, 12))
def test_shards_take_every_row_once_and_keep_joined_rows_together(plan, count):
    rows = select(plan)
    shares = [{row.id for row in shard(rows, index, count)} for index in range(1, count + 1)]
    assert sorted(name for share in shares for name in share) == sorted(plan.rows)
    assert [{row.id for row in group} for group in groups(rows) if len(group) > 1] == (
        joined := [{"S1", "S1-S2"}, {"S10", "V1", "V"}]
    )
    assert all(any(group <= share for share in shares) for group in joined)
