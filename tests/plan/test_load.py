import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.errors import LoadError, UsageError
from matrix.language.reader import read_yaml
from matrix.plan import lint
from matrix.plan.load import Matrix
from matrix.plan.model import json_schema
from matrix.probes.attacks import ATTACKS
from tests.strategies import mutated, nested
from tests.support import ROOT

DEFINITIONS = """
targets: {api: {url: "http://127.0.0.1"}}
witnesses: {cards: {http: {target: api}}}
assistants: {chat: {protocol: http, send: {target: api}, reply: $.text, tools: {calls: $.calls}}}
"""


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("shell: x, expect: {status: 200}", "unknown key `status` in shell expect"),
        ("shell: x, http: {target: api}", "exactly one of"),
        ("shell: x, steps: [{shell: y}]", "belongs in one of this row's `steps`"),
        ("steps: []", "a row needs `steps`"),
        ("shell: x, expect: ", "must be a mapping"),
        ("shell: x, expect: {json: {}}", "would check nothing"),
        ("shell: x, expect: {stdout: {}}", "no operator"),
        ("shell: x, expect: {stdout: {ignore_case: true}}", "no operator"),
        ("shell: x, expect: {stdout: {contains: []}}", "would check nothing"),
        ("shell: x, expect: {stdout: {contians: a}}", "did you mean `contains`"),
        ("shell: x, expect: {json: {items: 1}}", "must start with `$`"),
        ("shell: x, expect: {json: {$.a: {schema: {type: nmber}}}}", "not a valid JSON Schema"),
        ("shell: x, expect: {stdout: {matches: '(${{ run.id }}'}}", "not a valid regex"),
        ("shell: x, expect: {unchanged: [crads]}", "did you mean `cards`"),
        ("shell: x, timeout: soon", "must be a duration"),
        ("shell: x, reveals: [token]", "no secret `token`"),
        ("shell: x, profiles: [prod]", "no profile `prod`"),
        ("shell: x, waiver: {reason: r, until: 2026-02-30}", "must be a date"),
        ("shell: x, each: []", "has no items"),
        ("shell: x, each: {a: []}", "has no items"),
        ("shell: x, each: gone.csv", "gone.csv: cannot be read"),
        ("shell: x, rules: {approval: {tools: [a]}}", "has no `say` step"),
        ("shell: [x, '${{ vars.later }}'], capture: {later: {regex: a}}", "no var `later`"),
        ("shell: [x, '${{ turn.text }}']", "only in the definitions of assistants"),
        ("shell: [x, '${{ 1 + 1 }}']", "a template holds one name"),
        ("shell: [x, '${{ needs.A.x }}']", "add A to the `needs`"),
        ("shell: [x, '${{ witnesses.cards.url }}']", "only a `listen` or `forward` witness"),
        ("http: {target: api, path: 'http://other/'}", "write a whole address as `url`"),
        ("http: {target: api, json: 1, body: x}", "cannot be used together"),
        ("http: {target: api, race: 2}", "expect `statuses`"),
        ("http: {target: api}, expect: {unreachable: true, status: 500}", "there is no reply"),
        ("http: {target: '${{ vars.t }}'}, each: {t: [api, apu]}", "no target `apu`"),
        ("read: cards", "needs `expect` or `capture`"),
        ("say: x, expect: {progress: a}", "cannot show progress"),
        ("say: x, expect: {judge: Is kind.}", "needs a top-level `judge"),
        ("say: x, expect: {tools: {not_called: [{name: a, with: {$.b: 1}}]}}", "cannot show the arguments"),
        ("say: x, rules: {stop_on_failure: {tools: [a]}}", "which tool calls failed"),
        ("say: x, violates: [approval]", "not in this row's `rules`"),
        ("say: x, continues: A, each: {n: [1, 2]}", "a conversation for each of its items"),
    ],
)
def test_a_bad_row_is_a_load_error_at_its_line(load, row, message):
    with pytest.raises(LoadError) as caught:
        load(f"tests:\n- {{id: A, {row}}}" + DEFINITIONS)
    assert any(problem.place.line == 2 and message in problem.message for problem in caught.value.problems), (
        caught.value
    )


def test_problems_of_every_kind_are_reported_together(load):
    with pytest.raises(LoadError) as caught:
        load("""
            vars: {a: "${{ vars.b }}", b: "${{ vars.a }}"}
            services: {s: {run: x, needs: [s]}}
            targets: {t: {url: example.com}}
            proof: {stages: [{tests: [H9]}]}
            mutants: {m: {vars: {c: 1}, caught_by: [H1]}}
            jobs: 0
            tests: [{id: H1, shell: x}]
        """)
    assert [problem.place.line for problem in caught.value.problems] == [1, 2, 3, 4, 5, 6]


def test_includes_keep_their_place_and_their_own_defaults(load):
    part = "defaults: {timeout: 2s}\ntests: [{id: B, shell: x}]"
    plan = load("include: ['*.yaml']\ntests: [{id: A, shell: x}]", files={"part.yaml": part})
    assert [(row.id, row.timeout) for row in plan.rows.values()] == [("B", 2), ("A", 300)]
    with pytest.raises(LoadError, match=r"part.yaml:1: `vars.a` is defined twice; it is also at matrix.yaml:1"):
        load("vars: {a: 1}\ninclude: [part.yaml]\ntests: [{id: A, shell: x}]", files={"part.yaml": "vars: {a: 2}"})
    with pytest.raises(LoadError, match="upgrade"):
        load("include: [part.yaml]", files={"part.yaml": "version: 2\nnovelty: 1"})


def test_a_profile_overrides_targets_by_key_and_witnesses_whole(load):
    plan = load(
        """
        targets: {api: {url: "http://a", timeout: 1s, headers: {A: b}}}
        witnesses: {w: {files: [a], settle: 1s}}
        profiles:
          first: {}
          other: {targets: {api: {url: "http://b", headers: null}}, witnesses: {w: {shell: x}}, vars: {only_here: 1}}
        tests: [{id: A, profiles: [other], shell: [x, "${{ vars.only_here }}"]}]
        """,
        "other",
    )
    assert plan.definitions["targets"]["api"] == {"url": "http://b", "timeout": 1}
    assert plan.definitions["witnesses"]["w"] == {"shell": "x"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.csv", 'who,role\n"Li, Jr",a\nZoë,${{ b }}\n'),
        ("d.csv", "\ufeffwho;role;;\r\n\r\nLi, Jr;a;;\r\n;;;\r\nZoë;${{ b }};;\r\n"),
        ("d.csv", "sep=|\nwho|role\nLi, Jr|a\nZoë|${{ b }}"),
        ("d.tsv", "who \t role\nLi, Jr\ta\nZoë\t${{ b }}"),
        ("d.jsonl", '{"who": "Li, Jr", "role": "a"}\n\n{"who": "Zoë", "role": "${{ b }}"}\n'),
        ("d.yaml", "- {who: 'Li, Jr', role: a}\n- {who: Zoë, role: '${{ b }}'}"),
    ],
)
def test_data_files_give_the_same_items_and_hold_no_templates(load, name, text):
    rows = load(f"tests: [{{id: A, each: {name}, shell: [x, '${{{{ vars.who }}}}']}}]", files={name: text}).rows
    assert [row.item for row in rows.values()] == [{"who": "Li, Jr", "role": "a"}, {"who": "Zoë", "role": "${{ b }}"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n", "d.csv:3: has 1 cell"),
        ("a,b\n1,2,3\n", "d.csv:2: has 3 cells"),
        ("Users\na,b\n1,2\n", "d.csv:2: .*first line must be the header"),
        ("a,a\n1,2\n", "d.csv:1: .*named twice"),
        ('a,b\n"1,2\n', "d.csv:2: .*check the quotes"),
        ("a,b\n", "has no items"),
    ],
)
def test_an_ambiguous_csv_is_refused(load, text, message):
    with pytest.raises(LoadError, match=message):
        load("tests: [{id: A, each: d.csv, shell: x}]", files={"d.csv": text})


def test_the_limit_on_rows(load):
    digits = list(range(100))
    with pytest.raises(LoadError, match="200,000 rows"):
        load(f"tests: [{{id: A, shell: x, each: {{a: {digits}, b: {digits}, c: {digits}}}}}]")


def test_lint_names_negatives_that_yaml_has_weakened(load):
    plan = load(
        r"""
tests:
  - {id: A, shell: x, expect: {json: {$.a: {each: {not_matches: "\berror"}}}}}
  - {id: B, shell: x, expect: {stdout: {not_contains: "error\n"}}}
  - {id: C, shell: x, expect: {stdout: {not_matches: '\berror\n', contains: "line\n"}}}
"""
    )
    found = [warning.message.split(";")[0] for warning in lint.warnings(plan)]
    assert found == [
        r"A has `\b` between double quotes, where it is a backspace",
        "B has a `not_contains` that ends in a line break",
    ]


def test_lint_names_what_a_security_row_lacks(load):
    plan = load(
        """
tests:
  - {id: S1, http: {target: api, method: POST}, expect: {status: 401}}
  - {id: S2, steps: [{http: {target: api}}, {http: {target: api}, expect: {status: {ge: 400}}}]}
  - {id: S3, say: x, expect: {reply: {not_contains: y}}}
  - {id: S4, steps: [{http: {target: api}}, {http: {target: api, json: 1}, expect: {status: 403, unchanged: [cards]}}]}
"""
        + DEFINITIONS
    )
    found = [(warning.place.line, warning.message.split(";")[0]) for warning in lint.warnings(plan)]
    assert found == [
        (2, "S1 expects a write to be refused but has no witness"),
        (2, "S1 only expects refusals"),
        (3, "S2 accepts a 404 or a 500 as a refusal"),
        (4, "S3 only expects refusals"),
    ]


@pytest.mark.heavy
def test_the_json_schema_takes_our_files_and_refuses_a_typo():
    jsonschema.Draft202012Validator.check_schema(json_schema(ATTACKS.shape))
    validator = jsonschema.Draft202012Validator(json_schema(ATTACKS.shape))
    for path in (ROOT / "matrix.yaml", *ROOT.glob("scenarios/*.yaml"), *ROOT.glob("examples/*/matrix.yaml")):
        validator.validate(read_yaml(path.read_text(), path.name))
    assert not validator.is_valid({"version": 1, "tests": [{"id": "A", "shell": "x", "expcet": {}}]})


EVERY_KEY = read_yaml((ROOT / "tests/formats/matrix-1/matrix.yaml").read_text(), "sample")
WORDS = st.sampled_from(
    ["api", "cards", "chat", "H1", "$.a", "1s", "", "${{ vars.n }}", "${{ vars.no }}", "${{ env.A }}", "http"]
)
JUNK = nested(
    st.none() | st.booleans() | st.integers(-1, 3) | WORDS,
    st.sampled_from(["id", "shell", "http", "name", "tools", "a"]),
)


@given(mutated(EVERY_KEY, JUNK))
def test_a_damaged_file_loads_or_is_refused_but_never_crashes(tmp_path, document):
    (tmp_path / "matrix.yaml").write_text(json.dumps(document))
    try:
        matrix = Matrix(tmp_path / "matrix.yaml", ATTACKS)
        for profile in matrix.profiles:
            lint.warnings(plan := matrix.plan(profile))
            assert plan.rows
    except UsageError as error:
        assert str(error).startswith("matrix.yaml:")


def test_only_one_row_may_continue_another(load):
    rows = "tests:\n- {id: A, say: x}\n- {id: B, say: x, continues: A}\n- {id: C, say: x, continues: A}"
    with pytest.raises(LoadError, match=r"matrix\.yaml:4: .*B already continues A"):
        load(rows + DEFINITIONS)
