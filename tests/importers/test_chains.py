"""Importing into a file that has users."""

import json

import pytest

from tests.support import CatchAll, reply

FILE = """
    version: 1
    targets: {app: {url: "${{ env.URL }}"}}
    users:
      root: {headers: {X-Key: key-of-root}, sees: all}
      alice: {headers: {X-Key: key-of-alice}}
      bob: {headers: {X-Key: key-of-bob}}
"""
NOTE = {"properties": {"title": {"type": "string"}, "text": {"type": "string"}}, "required": ["title"]}
DESCRIPTION = {
    "openapi": "3.1.0",
    "security": [{"key": []}],
    "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
    "paths": {
        "/notes/{noteId}": {"delete": {"operationId": "remove"}, "get": {"operationId": "read"}},
        "/notes": {"post": {"operationId": "add", "requestBody": {"content": {"application/json": {"schema": NOTE}}}}},
        "/export": {"get": {"operationId": "export"}, "delete": {"operationId": "wipe"}},
        "/accounts/{id}": {"delete": {"operationId": "close"}},
        "/admin/stats": {"get": {"operationId": "stats"}},
    },
}


@pytest.mark.heavy
def test_an_id_needs_no_todo_and_the_rows_find_bugs(project):
    notes, bugs = {}, set()

    def serve(request):
        name = {f"key-of-{name}": name for name in ("root", "alice", "bob")}.get(request.headers.get("x-key"))
        if not name:
            return reply({}, 401)
        if request.path == "/notes":
            notes[7] = request.json
            return reply({"id": 7}, 201)
        if request.path == "/export":
            return reply(list(notes.values()) if name == "alice" or "export" in bugs else [])
        if request.path == "/admin/stats":
            return reply({}, 200 if name == "root" else 403)
        if 7 not in notes or (name != "alice" and request.method not in bugs):
            return reply({}, 404)
        return reply(notes.pop(7) if request.method == "DELETE" else notes[7])

    project.server.routes |= dict.fromkeys(("/notes", "/notes/7", "/export", "/admin/stats"), serve)
    project.write("matrix.yaml", FILE)
    project.write("api.json", json.dumps(DESCRIPTION))
    imported = project.matrix("import", "api.json", "--add-to", "matrix.yaml")
    assert "6 ready to run, 2 todo" in imported.text
    sound = project.matrix("run", "--out", "out")
    assert {name for name, verdict in sound.verdicts.items() if verdict != "pass"} == {"wipe", "close"}, sound.text
    assert not notes and not sound.results["caveats"]
    assert {one.path for one in project.server.requests if one.method == "DELETE"} == {"/notes/7"}
    bugs |= {"export", "DELETE"}
    buggy = project.matrix("run", "--out", "out")
    assert {name for name, verdict in buggy.verdicts.items() if verdict == "fail"} == {"app-sweep", "remove"}
    assert "Imported 0 tests" in project.matrix("import", "api.json", "--add-to", "matrix.yaml").text


@pytest.mark.heavy
def test_where_data_may_be_lost_the_rows_swap_ids(project):
    boards, tasks, bugs = {}, {}, set()

    def serve(request):
        name = {"key-of-alice": "alice", "key-of-bob": "bob"}.get(request.headers.get("x-key"))
        if not name:
            return reply({}, 401)
        match request.path.split("/")[2:]:
            case []:
                boards[key := f"board-{len(boards)}"] = name
                return reply({"id": key}, 201)
            case [board, "tasks"] if boards.get(board) == name:
                tasks[key := f"task-{len(tasks)}"] = board
                return reply({"id": key}, 201)
            case [board, "tasks", task] if boards.get(board) == name and task in tasks:
                if bugs or tasks[task] == board:
                    return reply({"id": task})
        return reply({}, 404)

    project.server.routes = CatchAll({"/": serve})
    paths = {
        "/boards": {"post": {"operationId": "board"}},
        "/boards/{board}/tasks": {"post": {"operationId": "task"}},
        "/boards/{board}/tasks/{task}": {"get": {"operationId": "read"}},
    }
    project.write("api.json", json.dumps(DESCRIPTION | {"paths": paths}))
    project.write("matrix.yaml", FILE)
    assert "No `swap`" in project.matrix("import", "api.json", "--add-to", "matrix.yaml").text
    project.write("matrix.yaml", FILE + "    profiles: {sandbox: {disposable: true}}\n")
    project.matrix("import", "api.json", "--add-to", "matrix.yaml")
    assert project.matrix("run", "read", "--out", "out").verdicts["read"] == "pass"
    bugs.add("trusts the child")
    assert "bob used alice's" in project.matrix("run", "read", "--out", "out").rows["read"]["reason"]


@pytest.mark.heavy
def test_an_import_that_is_mostly_todo_points_to_suite(project):
    project.write("matrix.yaml", FILE)
    project.write("api.json", json.dumps(DESCRIPTION))
    assert "`suite`" not in project.matrix("import", "api.json", "--add-to", "matrix.yaml", "--only", "* /notes*").text
    assert "`suite`" in project.matrix("import", "api.json", "--credential", "KEY", "--url", "http://app.test").text


def test_a_recording_gets_a_form_step_a_private_word_and_a_sweep(imported):
    def entry(method, path, status, answer="", sent=None, cookie=True, **headers):
        request = {"method": method, "url": f"http://app.test{path}"}
        request["headers"] = [{"name": "Cookie", "value": "sid=9f2c41d07be35a68"}] * cookie
        if sent:
            request["postData"] = {"mimeType": "application/x-www-form-urlencoded", "text": sent}
        listed = [{"name": name.replace("_", "-"), "value": value} for name, value in headers.items()]
        return {
            "request": request,
            "response": {"status": status, "headers": listed, "content": {"mimeType": "text/html", "text": answer}},
        }

    page = '<form method="post"><input type="hidden" name="csrf" value="c0ffee41d07be35a"><input name="username"><input type="password" name="password"></form>'
    entries = [
        entry("GET", "/login", 200, page, cookie=False),
        entry(
            "POST",
            "/login",
            302,
            "",
            "csrf=c0ffee41d07be35a&username=alice&password=tea-for-2",
            False,
            Location="/",
            Set_Cookie="sid=9f2c41d07be35a68",
        ),
        entry("POST", "/notes", 302, "", "text=buy+tea", Location="/notes"),
        entry("GET", "/notes", 200, "<li>buy tea"),
    ]
    rows = imported({"log": {"entries": entries}})
    fields = {"username": "${{ vars.name }}", "password": "${{ vars.password }}"}
    assert imported.file["flows"]["sign_in"]["steps"] == [
        {"form": {"target": "app", "path": "/login", "fields": fields}}
    ]
    assert rows["R3"]["http"]["form"] == {"text": "buy tea ${{ private.owner }}"}
    assert (rows["sweep"]["sweep"], rows["sweep"]["needs"]) == ("app", ["R3", "R4"])
