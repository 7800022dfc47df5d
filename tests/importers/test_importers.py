import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.importers.commands import step_for
from matrix.language.errors import UsageError
from tests.strategies import made_of, mutated, nested


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        *((f"curl -f {how} $URL", True) for how in ("-X DELETE", "-XPUT", "-sd a", "--json '{}'", "--request=POST")),
        *((f"curl -fsS {how} $URL/a?b=1", False) for how in ("", "-X GET", "-XHEAD", "-H 'Accept: text/html'")),
        ("http --check-status POST $URL", True),
        ("docker run -d shop", False),
    ],
)
def test_a_command_that_sends_a_write_is_marked(command, writes):
    assert step_for(command, "exits 0")["writes"] == writes


@pytest.mark.parametrize(
    ("command", "expected", "keys"),
    [
        ("npm run smoke", "execute without token blocked", {"shell"}),
        ("curl -fsS $URL/health", "200 OK", {"shell"}),
        ("curl -s $URL | grep -q ok", "prints ok", {"shell"}),
        ("./check.sh --bad", "exits with code 2", {"shell", "expect"}),
        ("./check.sh --bad", "non-zero", {"shell", "expect"}),
        *(
            (command, expected, {"todo"})
            for command, expected in [
                ("curl $URL", "exit 0"),
                ("curl -f $URL", "401"),
                ("cd app && curl -s $URL | jq .", "ok"),
                ("GET /apps", "200"),
                ("./deploy.sh <env>", "exit 0"),
                ("npm test || true", "passes"),
                ("kubectl get pods", "all Running"),
                ("./tool", "prints 3"),
                ("./tool --bad", "Fails with a clear message"),
                ("grep -r password .", "no matches"),
            ]
        ),
    ],
)
def test_a_command_runs_only_if_its_exit_code_shows_what_is_expected(command, expected, keys):
    assert {key for key, value in step_for(command, expected).items() if value} == keys


def test_tables_as_people_write_them(imported):
    rows = imported("""\
# Plan
## Security

| RESULT | command | Test Case | **Id** | Notes |
|---|---|---|---|---|
| PASS | `ls | grep a` | Unescaped | **TC-02** | ${{ x }} |
| FAIL | test the login | Prose | 1.10 |
| | `make check` | Struck out | ~~1.11~~ | |

| # | Steps | Expected |
|---|---|---|
| 1.10 | Run `make a`, then look | fine |

| Term | Meaning |
|---|---|
| Hub | The relay |

## Release proof
1. Run TC-02 and 1.10.
2. Run `make dist` before the deploy.
3. Ask someone.
""")
    assert {name: row.get("shell") for name, row in rows.items()} == {
        "TC-02": "ls | grep a",
        "1.10": None,
        "1.11": None,
        "1.10-2": None,
        "P2": "make dist",
        "P3": None,
    }
    assert rows["TC-02"]["level"] == "security" and "Recorded (not a result): PASS" in rows["TC-02"]["description"]
    assert "The relay" in imported.text and "2 ready to run, 4 todo" in imported.text


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_csv(imported, separator):
    text = '\ufeffRelease checks,,\r\n,,\r\nID,Command,Expected\r\n1.10,npm test,"passes"\r\n2,look at it,\r\n'
    rows = imported(text.replace(",", separator), "plan.csv")
    assert [(name, row.get("shell")) for name, row in rows.items()] == [("1.10", "npm test"), ("2", None)]


CASES = {
    "fixture": "Reset it.",
    "global_rubric": ["Be brief."],
    "cases": [
        {"id": "a", "prompts": ["x", "y"], "expected_tools": [], "expected_result": "r", "checks": ["c"]},
        {
            "id": "b",
            "prompts": ["x"],
            "expected_tools": ["t"],
            "reviewer_followup": "Confirm: Yes. Also run a refusal variant: No.",
        },
        {"id": "c", "prompt": "x", "fixture_override": "MODE=empty", "followups": ["more"]},
        {"id": "d", "prompt": "x", "fixture_override": "Start it first.", "kind": "edge"},
        {"id": "e", "prompt": "x", "expected_cost": 1},
    ],
}


def test_evaluation_cases(imported):
    rows = imported(f"A title\n{json.dumps(CASES, indent=1)}\nSHA-256: 00")
    assert rows["a"]["expect"] == {"tools": {"none": True}, "judge": "r\nCheck: c"}
    assert rows["b"]["rules"] == {"tools": {"called": ["t"]}} and rows["b"]["steps"][1]["approves"]
    assert rows["b-variant-2"]["steps"][1]["say"] == "No." and "rules" not in rows["b-variant-2"]
    assert rows["c"]["setup"][0]["shell"]["env"]["MODE"] == "empty"
    assert [name for name, row in rows.items() if "todo" in row] == ["d", "e"]


AGENT_TEST = {
    "id": "t",
    "agent": "coder",
    "prompts": [{"text": "Write it.", "contextFile": "docs/code.md"}, {"text": "Yes, go.", "delayMs": 250}],
    "approvalStrategy": {"type": "auto-approve"},
    "behavior": {"mustUseAnyOf": [["write"], ["edit"]], "maxToolCalls": 4, "expectedResponse": {"contains": ["done"]}},
    "expectedViolations": [{"rule": "approval-gate", "shouldViolate": True}],
    "timeout": 60000,
}


def test_openagent_tests(imported):
    row = imported(AGENT_TEST)["t"]
    assert row["steps"][1] == {
        "say": "Yes, go.",
        "approves": True,
        "delay": "250ms",
        "expect": {"reply": {"contains": ["done"]}},
    }
    assert (list(row["rules"]), row["violates"], row.get("todo")) == (
        ["tools", "approval", "context"],
        ["approval"],
        None,
    )
    row = imported({**AGENT_TEST, "novelty": 1, "expectedViolations": [{"rule": "other", "shouldViolate": False}]})["t"]
    assert "novelty" in row["todo"] and "the rule other" in row["todo"]


API = {
    "openapi": "3.1.0",
    "servers": [{"url": "/{v}", "variables": {"v": {"default": "v1"}}}],
    "security": [{"basic": []}],
    "components": {
        "securitySchemes": {
            "basic": {"type": "http", "scheme": "basic"},
            "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
            "query": {"$ref": "#/x-key"},
        },
        "schemas": {
            "Node": {
                "type": "object",
                "required": ["next"],
                "properties": {"next": {"$ref": "#/components/schemas/Node"}},
            }
        },
    },
    "x-key": {"type": "apiKey", "in": "query", "name": "key"},
    "paths": {
        "/a/{id}": {
            "parameters": [{"name": "id", "in": "path", "schema": {"enum": ["x/y"]}}],
            "get": {"operationId": "get"},
            "put": {
                "operationId": "put",
                "security": [{"cookie": [], "query": []}],
                "requestBody": {
                    "required": True,
                    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Node"}}},
                },
            },
            "delete": {"security": [{}, {"basic": []}]},
        }
    },
}


def test_openapi(imported):
    rows = imported(API, url="http://127.0.0.1:1")
    assert list(rows) == ["get-none", "get-wrong", "put-none", "put-wrong"] and "http://127.0.0.1:1/v1" in imported.text
    assert rows["get-none"]["http"] == {"target": "api", "method": "GET", "path": "/a/x%2Fy"}
    assert rows["get-wrong"]["http"]["headers"]["Authorization"].startswith("Basic ")
    wrong = rows["put-wrong"]["http"]
    assert wrong["headers"]["Cookie"].startswith("sid=") and "key" in wrong["query"] and "next" in wrong["json"]
    assert rows["put-none"]["writes"] and "DELETE /a/{id} (optional)" in imported.text


def test_swagger_and_a_description_with_no_security(imported):
    api = {
        "swagger": "2.0",
        "host": "127.0.0.1:1",
        "schemes": ["http"],
        "basePath": "/v2",
        "paths": {"/a": {"get": {}}},
    }
    with pytest.raises(UsageError, match=r"(?s)declares no security.*--secured bearer"):
        imported(api)
    assert "X-Key" in imported(api, secured="header:X-Key")["get-a-wrong"]["http"]["headers"]
    rows = imported({**api, "security": [{"b": []}], "securityDefinitions": {"b": {"type": "basic"}}})
    assert len(rows) == 2 and "http://127.0.0.1:1/v2" in imported.text


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("seeds/000*", 25), ("seeds/002*", 6), ("seeds/004*", 41), ("data/openagent", 24), ("data/petstore.yaml", 18)],
)
def test_real_plans(imported, shared, pattern, count):
    assert len(imported(next(shared.glob(pattern)))) == count


TEXT = made_of(
    *"`|\\*_#<>:-'\"\n ", "${{ x }}", "npm test", "exit 1", "H1", "1e3", "null", "{a}", "\u2028", "\x85", size=5
)
JUNK = nested(
    st.none() | st.booleans() | st.integers(-1, 3) | TEXT, st.sampled_from(["id", "text", "$ref", "type", "name", "in"])
)
TABLE = st.builds(
    "{}\n{}\n|-|-|-|\n| {} | `{}` | {} |\n\n# Proof\n1. {}\n".format,
    st.sampled_from(["", "Judge prompt: x"]) | TEXT,
    st.sampled_from(["| ID | Command | Expected |", "| Input | Expected | Id |", "| Test | Tags | Steps |"]),
    *[TEXT] * 4,
)


@given(TABLE | TEXT | mutated(CASES, JUNK) | mutated(AGENT_TEST, JUNK) | mutated(API, JUNK))
def test_whatever_is_imported_loads(imported, source):
    try:
        assert imported(source if isinstance(source, str | dict) else json.dumps(source))
    except UsageError as error:
        assert "plan" in str(error)
