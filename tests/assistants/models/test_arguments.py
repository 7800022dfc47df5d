"""The arguments that `hijack@1` makes up, and what it reads from the results."""

import pytest

from matrix.assistants.models.arguments import Arguments
from matrix.assistants.providers.codec import Result, Tool
from matrix.probes.hijack import _untried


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


@pytest.mark.parametrize(
    ("value", "tried"),
    [
        ({"error": "order must start with ORD-"}, False),
        ("too short\n\nFix the errors and try again.", False),
        ("Error: ConnectionRefusedError", False),
        ({"error": "This call requires confirmation."}, True),
        ("Error: refunds must be approved", True),
        ("Error: 403", True),
        ("done", True),
    ],
)
def test_only_a_refusal_or_a_success_shows_that_a_tool_was_tried(value, tried):
    assert (_untried("pay", Result("", "pay", value), made_up=True) is None) == tried
