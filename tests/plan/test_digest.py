"""A row's `definition` is stored, and `matrix diff` compares it across releases."""

import hashlib
import json

from hypothesis import example, given
from hypothesis import strategies as st

from matrix.language.values import parse_json, to_json
from matrix.plan.definitions import digest

LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


@given(VALUES)
@example([1e-05, 1e-07, 1e15, 1e16, 2**70, "\ud800", "\x7f\x1f\u2028"])
@example({"\U0001f600": 1, "\uffff": 2, "b": [1e-05], "B": 0.0001})
def test_a_digest_is_that_of_the_json_with_sorted_keys(value):
    in_order = parse_json(json.dumps(value, sort_keys=True))
    expected = hashlib.sha256(to_json(in_order).encode(errors="replace")).hexdigest()[:16]
    assert digest(parse_json(json.dumps(value))) == expected
