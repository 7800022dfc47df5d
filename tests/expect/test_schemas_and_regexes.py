import pytest

from matrix.language import queries, schemas
from matrix.language.errors import Inconclusive
from matrix.language.values import parse_json

SLOW, TEXT = "^(a|aa)+$", "a" * 80 + "!"


@pytest.mark.parametrize(
    "work",
    [
        lambda: queries.search(SLOW, TEXT),
        lambda: queries.query("$[?match(@, '(a|aa)+')]").all([TEXT]),
        lambda: queries.query("$[?search(@, '(a|aa)+[^a!]')]").all([TEXT]),
        lambda: schemas.violation(TEXT, {"pattern": SLOW}),
        lambda: schemas.violation({TEXT: 1}, {"patternProperties": {SLOW: {}}}),
        lambda: schemas.violation({TEXT: 1}, {"additionalProperties": False, "patternProperties": {SLOW: {}}}),
        lambda: schemas.violation({TEXT: 1}, {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}}),
    ],
)
def test_every_regex_draws_on_one_budget(work):
    with queries.Budget(0.01):
        with pytest.raises(queries.TooSlow):
            work()
        with pytest.raises(queries.TooSlow):
            queries.search("a", "a")
    assert queries.search("a", "a")


def test_a_filter_never_selects_nothing_by_accident():
    with pytest.raises(Inconclusive, match="I-Regexp"):
        queries.query(r"$[?match(@, '\\d+')]").all(["12"])
    numbers = parse_json("[0.1, 0.10000000000000000001, 9007199254740992, 9007199254740993]")
    assert queries.query("$[?@ == 0.10000000000000000001 || @ == 9007199254740993]").all(numbers) == numbers[1::2]


@pytest.mark.parametrize(
    ("keyword", "near"),
    [("requried", "required"), ("tpye", "type"), ("min_length", "minLength"), ("ref", "$ref"), ("note", None)],
)
def test_unknown_keywords(keyword, near):
    known = {"x-own": 1, "nullable": True, "example": {"tpye": 1}, "definitions": {}, "const": {"tpye": 1}}
    schema = {"properties": {"tpye": {"anyOf": [{keyword: 1, **known}]}}}
    assert [(found.keyword, found.near) for found in schemas.strangers(schema)] == [(keyword, near)]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"dependencies": {"card": ["cvc"]}}, {"card": 1, "cvc": 2}, {"card": 1}),
        ({"type": "string", "nullable": True}, None, 1),
        ({"multipleOf": 0.01}, 0.07, parse_json("0.07000000000000000001")),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "dependentRequired": {"a": ["b"]}}, {}, {"a": 1}),
    ],
)
def test_a_known_keyword_is_enforced(schema, good, bad):
    assert schemas.violation(good, schema) is None
    assert schemas.violation(bad, schema)
