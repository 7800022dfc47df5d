import json

import jsonpath_rfc9535
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.expect.matchers import code_mismatch, mismatch, same
from matrix.language import queries
from matrix.language.errors import Inconclusive, Place
from matrix.language.expectations import MATCHER
from matrix.language.queries import Query, Selection
from matrix.language.reader import read_yaml
from matrix.language.shapes import Notes
from matrix.language.values import MISSING
from tests.strategies import json_values, made_of, nested


def matcher(text):
    notes = Notes([])
    compiled = MATCHER.compile(read_yaml(f"m: {text}", "f")["m"], "m", Place("f", 1), notes)
    assert not notes.problems
    return compiled


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1, "1.0"),
        ("Cafe\u0301", "{contains: é, matches: 'é$'}"),
        ("Straße", "{equals: STRASSE, ignore_case: true}"),
        (["A"], "{each: a, ignore_case: true}"),
        (None, "{exists: true, type: null}"),
        (2.0, "{type: integer, gt: 1, le: 2}"),
        ([], "{count: 0, not_contains: a}"),
        ([1, 2], "{count: {ge: 2}, contains: [2, 1], not_contains: [true]}"),
        (Selection([3]), "3"),
        (Selection([{"a": 1}]), "{equals: {a: 1}}"),
        (Selection(), "{count: 0, exists: false}"),
        (Selection(["a", "b"]), "{not_equals: c}"),
        ({"a": 1}, "{schema: {required: [a]}}"),
    ],
)
def test_holds(value, text):
    assert mismatch("it", value, matcher(text)) is None


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1, "true"),
        ("1", "1"),
        ([0], "[false]"),
        (True, "{gt: 0}"),
        (True, "{type: number}"),
        (5, "{not_contains: a}"),
        (5, "{not_matches: a}"),
        ("abc", "{not_contains: 5}"),
        ("abc", "{contains: ''}"),
        ("abc", "{count: 3}"),
        ({}, "{count: 0}"),
        ({"a": 1}, "{not_contains: b}"),
        ([], "{each: {gt: 0}}"),
        ([3], "3"),
        (Selection([3, 3]), "3"),
        (Selection([3]), "{gt: 1}"),
        (Selection(), "[]"),
        (Selection(), "{count: {le: 5}}"),
        (Selection(["guest", "admin"]), "{not_equals: admin}"),
        (Selection(["guest", "admin"]), "{not_in: [admin]}"),
        ({"a": "x"}, "{schema: {properties: {a: {type: number}}}}"),
    ],
)
def test_fails(value, text):
    assert mismatch("it", value, matcher(text))


def test_a_status_is_not_unequal_to_text_for_free():
    assert code_mismatch("status", 200, matcher("{not_equals: '200'}"))
    assert code_mismatch("status", 401, matcher("[401, 503]")) is None


def test_a_schema_fetches_nothing(server):
    with pytest.raises(Inconclusive, match="not within the schema"):
        mismatch("it", 1, matcher(f"{{schema: {{$ref: '{server.url}/ok'}}}}"))
    assert not server.requests


def test_a_runaway_regex_is_an_error(monkeypatch):
    monkeypatch.setattr(queries, "REGEX_SECONDS", 0.05)
    with pytest.raises(Inconclusive, match="regex"):
        mismatch("it", "a" * 60 + "!", matcher("{not_matches: '(a|aa)+$'}"))


@given(st.sampled_from(["is", "equals", "not_equals", "contains", "not_contains"]), json_values)
def test_nothing_observed_never_passes(operator, operand):
    assert mismatch("it", MISSING, {operator: operand}) and mismatch("it", Selection(), {operator: operand})


@given(json_values, json_values)
def test_an_operator_and_its_negative_never_both_hold(value, operand):
    assert same(value, json.loads(json.dumps(value))) and same(value, operand) == same(operand, value)
    for name, given_operand in (("equals", operand), ("contains", operand), ("in", [operand])):
        assert mismatch("it", value, {name: given_operand}) or mismatch("it", value, {f"not_{name}": given_operand})


@given(
    made_of(".a", ".b", "[0]", "[1]", "[01]", ".0", size=4).filter(str.isascii),
    nested(st.integers() | st.just("ab"), st.sampled_from("ab0")),
)
def test_plain_queries_agree_with_the_library(rest, document):
    try:
        expected = jsonpath_rfc9535.find("$" + rest, document).values()
    except (jsonpath_rfc9535.JSONPathError, ValueError):
        with pytest.raises(ValueError, match="JSONPath"):
            Query("$" + rest)
    else:
        assert Query("$" + rest).all(document) == expected


def test_the_jsonpath_compliance_suite(shared):
    cases = json.loads((shared / "data/jsonpath-cts.json").read_text())["tests"]
    assert len(cases) > 500
    for case in cases:
        if case.get("invalid_selector"):
            with pytest.raises(ValueError, match="JSONPath"):
                Query(case["selector"])
        else:
            assert Query(case["selector"]).all(case["document"]) in case.get("results", [case.get("result")]), case[
                "name"
            ]
