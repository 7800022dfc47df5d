import copy
import json

import pytest

from matrix.language.errors import UsageError
from tests.support import TOKEN, reply

ID = [{"name": "id", "in": "path", "required": True, "example": 1}]
API = {
    "openapi": "3.0.3",
    "security": [{"key": []}, {"bearer": []}],
    "components": {
        "securitySchemes": {
            "bearer": {"type": "http", "scheme": "bearer"},
            "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        }
    },
    "paths": {
        "/health": {"get": {"security": []}},
        "/store": {"get": {"operationId": "list"}, "post": {"operationId": "add"}},
        "/store/{id}": {"parameters": ID, "get": {"operationId": "read"}},
    },
}


def with_path(path, item):
    api = copy.deepcopy(API)
    api["paths"][path] = item
    return api


def test_every_alternative_gets_a_wrong_credential(imported):
    steps = imported(API)["list-wrong"]["steps"]
    assert [list(step["http"]["headers"]) for step in steps] == [["X-Key"], ["Authorization"]]


def test_with_a_credential_nothing_is_invented(imported):
    rows = imported(API, credential=["TOKEN"])
    assert rows["list"] == {
        "id": "list",
        "title": "GET /store",
        "http": {"target": "api", "path": "/store"},
        "denied": ["anonymous", "forged"],
    }
    assert "a real id" in rows["read"]["todo"] and "witness" in rows["add"]["todo"] and rows["add"]["writes"]
    target = imported.file["targets"]["api"]
    assert (target["openapi"], target["public"]) == ("plan", ["GET /health"])
    rows = imported(API, credential=["key=KEY"], value={"id": "a b/../c"}, only=["GET /store/*"])
    assert rows["read"]["http"]["path"] == "/store/a%20b%2F..%2Fc" and "todo" not in rows["read"] and "list" not in rows
    assert imported.file["targets"]["api"]["headers"] == {"X-Key": "${{ secrets.key }}"}


@pytest.mark.heavy
def test_a_second_scheme_that_takes_any_value_is_caught(project, server):
    guarded = server.routes["/store"]
    project.write("api.json", json.dumps(API))
    options = ["--url", server.url, "--credential", "TOKEN", "--only", "GET /store"]
    assert project.matrix("import", "api.json", "-o", "matrix.yaml", *options).code == 0
    assert "warning" not in project.matrix("validate").text and project.matrix("prove", "--out", "out").code == 0
    server.routes["/store"] = lambda request: reply([]) if "x-key" in request.headers else guarded(request)
    assert project.matrix("run", "--out", "out").verdicts == {"list": "pass", "api-other-credentials/1": "fail"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"credential": [TOKEN]}, "not its value"),
        ({"credential": ["beerer=TOKEN"]}, "did you mean `bearer`"),
        ({"value": {"idd": "1"}}, "did you mean `id`"),
        ({"only": ["* /stroe"]}, "matches no operation"),
        ({"origin": "http://127.0.0.1:1"}, "--origin does not apply"),
    ],
)
def test_a_wrong_option_is_refused(imported, options, message):
    with pytest.raises(UsageError, match=message) as refusal:
        imported(API, **options)
    assert TOKEN[:8] not in str(refusal.value)


def test_uploads_media_types_and_cookies_are_kept(imported):
    def body(kind, schema):
        return {"operationId": kind[:4], "requestBody": {"required": True, "content": {kind: {"schema": schema}}}}

    upload = {"required": ["file", "name"], "properties": {"file": {"type": "string", "format": "binary"}, "name": {}}}
    item = {
        "parameters": [{"name": "region", "in": "cookie", "required": True, "example": "eu"}],
        "post": body("multipart/form-data", upload),
        "put": body("text/csv", {"example": "a,b"}),
        "patch": body("application/merge-patch+json", {"type": "object"}),
    }
    rows = imported(with_path("/files", item))
    multipart, csv, patch = (rows[f"{name}-none"]["http"] for name in ("mult", "text", "appl"))
    assert list(multipart["files"]) == ["file"] and multipart["form"] == {"name": "example"}
    assert csv["body"] == "a,b" and csv["headers"] == {"Cookie": "region=eu", "Content-Type": "text/csv"}
    assert patch["json"] == {} and patch["headers"]["Content-Type"] == "application/merge-patch+json"


def test_schemas_that_require_each_other_give_a_small_example(imported):
    refs = {f"s{number}": {"$ref": f"#/components/schemas/s{number}"} for number in range(30)}
    content = {"application/json": {"schema": refs["s0"]}}
    api = with_path("/knot", {"post": {"requestBody": {"required": True, "content": content}}})
    schema = {"required": list(refs), "properties": refs, "allOf": list(refs.values())}
    api["components"]["schemas"] = dict.fromkeys(refs, schema)
    assert "post-knot-none" in imported(api) and len(imported.text) < 50_000 and "cut short" in imported.text


def test_importing_again_adds_only_what_is_lacking(project):
    mine = project.write(
        "matrix.yaml",
        """
        version: 1
        vars: {id: 5}
        targets: {shop: {url: "http://127.0.0.1:1", public: [GET /open]}}
        tests:
        - id: list    # mine
          steps:
          - {http: {target: shop, path: /store, json: {}}, capture: {n: {json: $.id}}}
          - {http: {target: shop, path: "/store/${{ vars.n }}"}, denied: [anonymous]}

        # the end
        proof: {strict: true}
        """,
    )
    before, api = mine.read_text(), with_path("/store/mine", {"get": {"operationId": "mine"}})
    api["paths"] |= {"/open": {"get": {}}, "/store/{id}/log": {"parameters": ID, "get": {"operationId": "log"}}}
    project.write("api.json", json.dumps(api))
    assert "Imported 4 tests" in project.matrix("import", "api.json", "--add-to", "matrix.yaml").stdout
    after, (head, _, tail) = mine.read_text(), before.partition("\n# the end")
    assert after.startswith(head) and after.endswith(tail) and "/store/${{ vars.id }}/log" in after
    assert all(f"- id: {name}\n" in after for name in ("list-2", "mine", "log"))
    assert "Imported 0 tests" in project.matrix("import", "api.json", "--add-to", "matrix.yaml").stdout
    assert mine.read_text() == after


def test_an_added_write_is_todo_since_the_file_may_have_no_read_only_profile(project):
    project.write(
        "matrix.yaml", "version: 1\ntargets: {shop: {url: 'http://127.0.0.1:1'}}\ntests:\n- {id: a, shell: ls}\n"
    )
    project.write("api.json", json.dumps(with_path("/bin", {"delete": {}})))
    outcome = project.matrix("import", "api.json", "--only", "DELETE /bin", "--add-to", "matrix.yaml")
    assert "0 ready to run, 2 todo" in outcome.stdout
