"""`--var`, the environment, CSV files and captured headers give text, even where the target's JSON has a number."""

import json

from hypothesis import given
from hypothesis import strategies as st

from matrix.expect.matchers import json_mismatches
from matrix.language.errors import Inconclusive, Place
from matrix.language.expectations import JSON_MATCHERS
from matrix.language.reader import read_yaml
from matrix.language.shapes import Notes
from matrix.language.templates import Scope
from tests.support import reply


def holds(document, written, text):
    notes = Notes([])
    matchers = JSON_MATCHERS.compile(
        read_yaml(written.replace("X", "${{ vars.x }}"), "f"), "json", Place("f", 1), notes
    )
    assert not notes.problems
    try:
        return not json_mismatches(document, Scope({"vars": {"x": text}}).render(matchers))
    except Inconclusive:
        return False


@given(
    st.one_of(st.integers(-(10**12), 10**12), st.integers(1, 10**6).map(lambda n: n / 8), st.booleans(), st.none()),
    st.sampled_from(
        [
            '$[0].id: {not_equals: "X"}',
            '$[*].id: {not_equals: "X"}',
            '$[0]: {not_equals: {id: "X"}}',
            '$[0].id: {not_in: [a, "X"]}',
            '$[*].id: {not_contains: "X"}',
            '$: {not_contains: [{id: "X"}]}',
            '$[*].id: {each: {not_equals: "X"}}',
            '"$[?@.id == X]": {count: 0}',
            '"$[?X==@.id]": {exists: false}',
            "\"$[?@.id == 'X']\": {exists: false}",
        ]
    ),
)
def test_a_negative_does_not_hold_by_type_alone(value, written):
    text = json.dumps(value)
    assert not holds([{"id": value}], written, text) and not holds([{"id": text}], written, text)
    assert holds([{"id": "other"}], written, text) and holds([{"id": 0.001}], written, text)


def test_bounds_indexes_and_lists_from_text():
    assert not holds([{"total": 200}], '"$[?@.total > X]": {count: 0}', "100")
    assert holds([{"total": 50}], '"$[?@.total > X]": {count: 0}', "100")
    assert not holds([1], '"$[X]": {exists: false}', "0") and holds([1], '"$[X]": {exists: false}', "1")
    assert not holds(7, '$: {not_in: "X"}', ["6", "7"]) and not holds([7], '$: {not_contains: "X"}', ["7"])
    assert holds(1.25, '$: {lt: "X"}', "1.5") and not holds(-1, '$: {lt: "X"}', "-1")


@given(st.lists(st.sampled_from([7, "7"]), min_size=3, max_size=3))
def test_each_template_is_read_on_its_own(values):
    document = [dict(zip("abc", values, strict=True))]
    for written in (
        '"$[?@.a == X && @.b == X && @.c == X]": {count: 0}',
        '$: {not_contains: {a: "X", b: "X", c: "X"}}',
    ):
        assert not holds(document, written, "7") and holds(document, written, "8")


@given(st.sampled_from(["TRUE", "True"]), st.sampled_from(['$[0]: {not_equals: "X"}', '"$[?@ == X]": {count: 0}']))
def test_a_flag_as_a_spreadsheet_saves_it(text, written):
    assert not holds([True], written, text) and holds([False], written, text)


def test_types_still_differ_elsewhere():
    assert not holds(7, '$: "X"', "7") and not holds(7, '$: {not_equals: "7"}', "")
    assert holds([{"id": 7}], "\"$[?@.id == '7']\": {count: 0}", "")
    assert holds(7, '$: {not_equals: "X"}', "007") and holds(1, '$: {not_equals: "X"}', "true")
    for written in ('"$[?@.id != X]": {count: 0}', '"$[?!(@.id == X)]": {count: 0}'):
        assert holds([{"id": "7"}], written, "7")


def test_a_forbidden_call_is_known_by_an_id_from_the_command_line_or_a_csv_file(project):
    project.server.routes["/chat"] = reply({"reply": "Done", "calls": [{"name": "delete", "arguments": {"id": 7}}]})
    project.write("ids.csv", "id\n7\n")
    project.run(
        """
        vars: {id: 0, other: 0}
        assistants:
          chat: {protocol: http, send: {target: api, path: /chat, json: {}}, reply: $.reply, tools: {calls: "$.calls[*]", arguments: $.arguments}}
        x-spared: &spared {tools: {not_called: [{name: delete, with: {$.id: "${{ vars.id }}"}}]}}
        tests:
          - {id: fail-var, say: hi, expect: *spared}
          - {id: fail-csv, each: ids.csv, say: hi, expect: *spared}
          - {id: fail-rule, say: hi, rules: *spared}
          - {id: fail-one-of, say: hi, expect: {tools: {not_called: [{name: delete, with: {$.id: {in: ["${{ vars.id }}"]}}}]}}}
          - {id: fail-count, say: hi, expect: {tools: {called: [{name: delete, with: {$.id: "${{ vars.id }}"}, count: 0}]}}}
          - {id: error-by-type-alone, say: hi, expect: {tools: {not_called: [{name: delete, with: {$.id: {not_equals: "${{ vars.id }}"}}}]}}}
          - {id: pass-other, say: hi, expect: {tools: {not_called: [{name: delete, with: {$.id: "${{ vars.other }}"}}]}}}
        """,
        *("--var", "id=7", "--var", "other=8"),
    )
