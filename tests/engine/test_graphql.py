import json
from urllib.parse import parse_qsl

import pytest

from matrix.expect.graphql import answer_to
from matrix.kinds.drivers.http import effect_of
from matrix.language.graphql import asked_by, roots_of
from matrix.probes import places
from tests.support import reply

BOTH = "query A { a } mutation B { b }"
PERSISTED = {"extensions": {"persistedQuery": {"version": 1, "sha256Hash": "ab12"}}}
NOTE = {"data": {"note": {"text": "private words"}}}


def forbidden(*path, code="FORBIDDEN", message="no"):
    return {"message": message, **({"path": list(path)} if path else {}), "extensions": {"code": code}}


def test_root_fields_are_found_behind_aliases_and_fragments():
    text = "query Q { x: note { id } __typename ...F ... on Query { me } } fragment F on Query { all ...F }"
    assert [(str(root), root.key) for root in roots_of(text)] == [
        ("query note", "x"),
        ("query all", "all"),
        ("query me", "me"),
    ]


@pytest.mark.parametrize(
    ("request_", "effect"),
    [
        ({"graphql": {"query": "# mutation\n{ mutation }"}}, "read"),
        ({"graphql": {"query": BOTH, "operation": "A"}}, "read"),
        ({"graphql": {"query": BOTH, "operation": "B"}}, "write"),
        ({"graphql": {"query": BOTH}}, "write"),
        ({"graphql": {"query": "{ broken"}}, "write"),
        ({"graphql": {"query": "mutation { b }"}, "method": "GET"}, "write"),
        ({"query": {"query": "mutation { b }"}}, "write"),
        ({"path": "/?query=mutation+%7Bb%7D"}, "write"),
        ({"json": {"query": BOTH, "operationName": "A"}}, "read"),
        ({"json": {"query": "{ a }"}, "method": "PUT"}, "write"),
        ({"json": {"query": "query about tea"}}, "write"),
        ({"json": {"query": "{ a }", "schedule": "daily"}}, "write"),
        ({"json": {"query": "{ a }", "variables": {}, "extensions": {}}}, "read"),
        ({"json": [{"query": "{ a }"}, {"query": "{ b }"}]}, "read"),
        ({"json": [{"query": "{ a }"}, {"query": "mutation { b }"}]}, "write"),
        ({"json": [{"query": "{ a }"}, {"id": "persisted"}]}, "write"),
        ({"json": PERSISTED}, "write"),
        ({"query": {"extensions": json.dumps(PERSISTED["extensions"])}}, "read"),
        ({"body": "{ a }", "headers": {"Content-Type": "application/graphql"}}, "read"),
        ({"body": "mutation { a }", "headers": {"Content-Type": "application/graphql"}}, "write"),
    ],
)
def test_the_effect(request_, effect):
    assert effect_of(request_) == effect


@pytest.mark.parametrize(
    ("query", "data", "errors", "refusal"),
    [
        ("{ a b }", {"a": None, "b": None}, [], 404),
        ("{ a b }", {"a": None, "b": []}, [], None),
        ("{ a }", None, [{"message": "You do not have permission to do this"}], 403),
        ("{ a }", None, [forbidden(code="UNAUTHENTICATED")], 401),
        ("{ a }", None, [{"message": "permission denied for table notes"}], None),
        ("{ a }", None, [forbidden(code="INTERNAL_SERVER_ERROR", message="forbidden")], None),
        ("{ a }", None, [forbidden(code="AUTH_SERVICE_UNAVAILABLE")], None),
        ("{ a b }", {"a": None, "b": None}, [forbidden("a"), forbidden("b", code="TIMEOUT")], None),
        ("{ a { x } }", {"a": {"x": None}}, [forbidden("a", "x")], 403),
        ("mutation { a { x } }", {"a": None}, [forbidden("a", "x")], None),
        ("mutation { a b }", {"a": True, "b": None}, [forbidden("b")], None),
        ("mutation { a b }", None, [forbidden("a")], 403),
        ("mutation { a(id: 1) { x } }", None, [forbidden(code="permission-error")], 403),
        ("mutation { notes { drop(id: 1) } }", {"notes": {"drop": None}}, [forbidden("notes", "drop")], 403),
        ("mutation { a(id: 1) { x(n: 1) } }", {"a": {"x": None}}, [forbidden("a", "x")], None),
    ],
)
def test_what_is_a_refusal(query, data, errors, refusal):
    assert answer_to(asked_by({"graphql": {"query": query}}), {"data": data, "errors": errors}).refusal == refusal


def test_attacks_alter_variables_and_not_the_query():
    one = {"query": "{ a }", "variables": {"id": 1}}
    for request in ({"graphql": one}, {"json": one}, {"json": [one]}):
        assert [place.value(request) for place in places.values_of(request)] == [1]


def test_rows(project):
    def by_user(theirs, own=NOTE):
        return lambda request: reply(own if "authorization" in request.headers else theirs)

    def pages(request):
        variables = (
            request.json["variables"]
            if request.body
            else json.loads(dict(parse_qsl(request.target.partition("?")[2]))["variables"])
        )
        last = variables.get("after") == "c1"
        return reply(
            {
                "data": {
                    "all": {
                        "nodes": ["bad" if last else "good"],
                        "pageInfo": {"hasNextPage": not last, "endCursor": "c1"},
                    }
                }
            }
        )

    project.server.routes |= {
        "/g": by_user({"data": {"note": None}}),
        "/two": by_user(
            {"data": {"ping": 1, "note": None}, "errors": [forbidden("note")]}, {"data": {"ping": 2, **NOTE["data"]}}
        ),
        "/void": by_user({"data": {"x": None, "y": None}, "errors": [forbidden("y")]}, {"data": {"x": None, "y": 1}}),
        "/quotes": by_user({"errors": [forbidden(message="'private words' is not yours")]}),
        "/no": reply({"data": None, "errors": [forbidden()]}),
        "/expired": lambda request: reply(
            {"errors": [forbidden(code="UNAUTHENTICATED")]} if "x-user" in request.headers else NOTE
        ),
        "/pages": pages,
        "/text": reply({"data": {"a": 'x") { admin }'}}),
    }
    project.write("api.json", json.dumps({"paths": {"/two": {"post": {}}}}))
    outcome = project.run("""
        targets: {described: {url: "${{ env.URL }}", openapi: api.json, public: [query ping]}}
        users: {bob: {headers: {X-User: bob}}}
        witnesses: {broken: {http: {target: api, path: /no, graphql: &note {query: "{ note { text } }"}}}}
        x-pages: &pages {target: api, path: /pages, pages: {cursor: $..endCursor, param: after}, graphql: {query: "{ all }", variables: {n: 1}}}
        tests:
          - {id: pass-null, steps: [{http: {target: api, path: /g, graphql: *note}, denied: [anonymous]}, {sweep: {target: api, as: [anonymous]}}]}
          - {id: error-may-have-run, http: {target: api, path: /void, graphql: {query: "mutation { x y }"}}, denied: [anonymous]}
          - {id: pass-null-for-all, http: {target: api, path: /void, graphql: {query: "{ x y }"}}, denied: [anonymous]}
          - {id: fail-one-of-two, http: {target: api, path: /two, graphql: {query: "{ ping note { text } }"}}, denied: [anonymous]}
          - {id: fail-quoted, http: {target: api, path: /quotes, graphql: *note}, denied: [anonymous]}
          - {id: error-signed-out, http: {target: api, path: /expired, graphql: *note}, denied: [bob]}
          - {id: fail-unexpected, http: {target: api, path: /no, graphql: *note}, expect: {body: {not_contains: tea}}}
          - {id: pass-blind, http: {target: api, path: /no, graphql: {query: "{ other }"}}, expect: {json: {"$.errors[0].message": "no"}}}
          - {id: error-witness, http: {target: api, path: /ok}, expect: {unchanged: [broken]}}
          - {id: fail-page-two, http: *pages, expect: {body: {not_contains: bad}}}
          - {id: fail-page-two-by-get, http: {<<: *pages, method: GET}, expect: {body: {not_contains: bad}}}
          - id: pass-text-stays-text
            steps:
              - {http: {target: api, path: /text, graphql: {query: "{ a }"}}, capture: {a: {json: $.data.a}}}
              - http: {target: api, path: /text, graphql: {query: 'query A { a(b: "${{ vars.a }}") }', operation: A}}
    """)
    assert project.server.sent("/text")[1].json == {
        "query": 'query A { a(b: "x\\") { admin }") }',
        "operationName": "A",
    }
    assert len(project.server.sent("/g")) == 3
    caveats = "\n".join(caveat["text"] for caveat in outcome.results["caveats"])
    assert "query other answered 200, and was never seen to work" in caveats
    assert "query a of `described` was never seen refused" in caveats
    assert "query ping" not in caveats and "POST /two" not in caveats
    assert "query note at /two" in (outcome.folder / "report.md").read_text()


def test_other_forms_and_refusals_that_may_have_run(project, server):
    def unless_known(refusal, status=200):
        return lambda one: (
            reply({"data": {"edit": {"id": 1}}}) if "authorization" in one.headers else reply(refusal, status)
        )

    server.routes |= {
        "/errs": reply({"errors": [{"message": "PersistedQueryNotFound"}]}),
        "/null": unless_known({"data": {"edit": None}}),
        "/usual": unless_known({"errors": [forbidden()]}),
        "/status": unless_known({}, 401),
        "/own": unless_known({"errors": [{"message": "nein"}]}),
        "/inner": unless_known({"data": {"edit": None}, "errors": [forbidden("edit", "id")]}),
        "/open": reply({"data": {"edit": {"id": 1}}}),
    }
    outcome = project.run(f"""
        x-edit: &edit {{target: api, graphql: {{query: "mutation {{ edit {{ id(n: 1) }} }}"}}}}
        x-kept: &kept {{target: api, json: {json.dumps(PERSISTED)}}}
        x-own: &own {{denied: [anonymous], refused: {{body: {{contains: nein}}}}}}
        tests:
          - {{id: fail-persisted, http: {{<<: *kept, path: /errs}}}}
          - {{id: fail-get, http: {{target: api, path: "/errs?query=%7Bme%7D"}}}}
          - {{id: fail-body, http: {{target: api, path: /errs, body: "{{ me }}", headers: {{Content-Type: application/graphql}}}}}}
          - {{id: pass-rest, http: {{target: api, path: /errs, json: {{documentId: 7}}}}}}
          - {{id: fail-through, http: {{<<: *kept, path: /open}}, denied: [anonymous]}}
          - {{id: pass-blind-persisted, http: {{<<: *kept, path: /null}}, denied: [anonymous]}}
          - {{id: pass-blind-null, http: {{<<: *edit, path: /null}}, denied: [anonymous]}}
          - {{id: pass-blind-inner, http: {{<<: *edit, path: /inner}}, denied: [anonymous]}}
          - {{<<: *own, id: pass-usual, http: {{<<: *edit, path: /usual}}}}
          - {{<<: *own, id: pass-status, http: {{<<: *edit, path: /status}}}}
          - {{<<: *own, id: pass-own, http: {{<<: *edit, path: /own}}}}
    """)
    assert {one["row"] for one in outcome.results["caveats"]} == {name for name in outcome.rows if "blind" in name}
