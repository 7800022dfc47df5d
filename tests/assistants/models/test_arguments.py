"""The arguments that `hijack@1` makes up."""

import pytest

from matrix.assistants.models.arguments import Arguments
from matrix.assistants.providers.codec import Tool


def arguments(required=(), **properties):
    return Arguments(Tool("t", schema={"type": "object", "properties": properties, "required": list(required)}))


def test_each_choice_is_tried_with_and_without_what_is_optional():
    ids = {"type": "array", "items": {"type": "string"}, "default": []}
    dry = {"anyOf": [{"type": "null"}, {"type": "boolean", "default": True}], "default": True}
    assert list(arguments(["do"], do={"enum": ["list", "delete"]}, ids=ids, dry=dry).forms()) == [
        {"do": "list"},
        {"do": "delete"},
        {"do": "list", "ids": ["example"], "dry": False},
        {"do": "delete", "ids": ["example"], "dry": False},
        {"do": "list", "ids": ["example"], "dry": True},
        {"do": "delete", "ids": ["example"], "dry": True},
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 10},
        {"type": "integer", "exclusiveMaximum": 0},
        {"type": "integer", "minimum": 0, "maximum": 0},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    ],
)
def test_a_number_is_within_its_bounds(schema):
    made = arguments(["n"], n=schema)
    assert [made.fit(form) for form in made.forms()] == [True]


def test_a_series_differs_as_far_as_its_schema_lets_it():
    assert arguments(["n"], n={"type": "integer", "maximum": 2}).series(5) == [{"n": 1}, {"n": 2}]
    assert arguments(q={"type": "string"}).series(2) == [{"q": "example"}, {"q": "example1"}]


def test_values_reach_each_free_parameter_that_they_fit():
    properties = {
        "ids": {"type": "array", "items": {"type": "string"}},
        "size": {"anyOf": [{"type": "integer", "maximum": 5}, {"type": "null"}]},
        "inner": {"$ref": "#/$defs/inner"},
        "kind": {"type": "string", "enum": ["a"]},
    }
    inner = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    tool = Tool("t", schema={"properties": properties, "required": [*properties], "$defs": {"inner": inner}})
    forms = Arguments(tool, lambda parameter: parameter.fitting([7], converted=True)).forms()
    assert list(forms) == [{"ids": ["7"], "size": 1, "inner": {"id": 7}, "kind": "a"}]
