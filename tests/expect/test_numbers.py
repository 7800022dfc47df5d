import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.expect.matchers import mismatch, same
from matrix.language.reader import plain_scalar
from matrix.language.values import parse_json, to_json, to_strict_json

JSON_NUMBERS = st.from_regex(r"-?[1-9][0-9]{0,25}(\.[0-9]{1,25})?([eE][-+]?[0-9]{1,3})?", fullmatch=True)
YAML_NUMBERS = st.from_regex(r"[-+]?(\.[0-9]{1,25}|[0-9]{1,25}\.[0-9]{0,25})([eE][-+]?[0-9]{1,3})?", fullmatch=True)


@given(JSON_NUMBERS)
def test_a_number_is_written_as_it_was_read(number):
    document = f'{{"a": [{number}, "x"]}}'
    assert to_json(parse_json(document)) == document


@given(YAML_NUMBERS)
def test_any_yaml_number_is_sent_as_json_of_the_same_value(number):
    assert json.loads(to_strict_json([plain_scalar(number)]), parse_float=Decimal) == [Decimal(number)]


@given(JSON_NUMBERS, st.sampled_from(["", "0", "000000000000000000001"]))
def test_numbers_compare_as_decimals_do(number, more):
    digits, e, exponent = number.lower().partition("e")
    other = digits + ("" if "." in digits else ".0") + more + e + exponent
    received, expected = parse_json(number), plain_scalar(other)
    assert same(received, expected) == same(parse_json(other), received) == (Decimal(number) == Decimal(other))
    assert (mismatch("it", received, {"lt": expected}) is None) == (Decimal(number) < Decimal(other))


def test_the_edges():
    assert mismatch("it", parse_json("1.00000000000000000001"), {"type": "integer"})
    assert same(parse_json("1e+23"), 10**23) and not same(parse_json("1e-999"), 0)
    assert not same(plain_scalar(".nan"), plain_scalar(".nan")) and plain_scalar(".inf") > 10**400
    with pytest.raises(ValueError, match="Out of range"):
        to_strict_json([plain_scalar(".inf")])
