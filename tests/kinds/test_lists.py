"""A long list must say that it ended, or be read to its end."""

from urllib.parse import parse_qsl

import pytest

from matrix.expect import lists
from tests.support import reply

TEN = list(range(10))


@pytest.mark.parametrize(
    ("headers", "document", "paths", "found"),
    [
        ({}, TEN[:9], None, []),
        ({}, TEN, None, [("$", None)]),
        ({}, {"items": TEN, "weiter": "x"}, None, [("$.items", None)]),
        ({}, {"items": TEN, "count": 10}, None, [("$.items", None)]),
        ({}, {"items": TEN, "count": 11}, None, [("$.items", "count")]),
        ({}, {"items": TEN, "total": 10}, None, []),
        ({}, {"items": TEN, "next": None, "meta": {"totalCount": 31}}, None, [("$.items", "totalCount")]),
        ({}, {"hits": {"total": {"value": 31}, "hits": TEN}}, None, [("$.hits.hits", "total")]),
        ({}, {"items": TEN, "links": {"next": ""}}, None, []),
        ({}, {"content": TEN, "number": 0, "last": True}, None, []),
        ({}, {"data": {"a": {"nodes": TEN, "pageInfo": {"hasNextPage": False}}, "b": TEN}}, None, [("$.data.b", None)]),
        ({}, [{"comments": TEN}], None, [("$[*].comments", None)]),
        ({}, {"items": [{"tags": TEN}], "has_more": False}, None, []),
        ({"x-total-count": "31"}, TEN, None, [("$", "x-total-count")]),
        ({"content-range": "0-9/31"}, TEN, None, [("$", "content-range")]),
        ({"content-range": "0-9/10"}, TEN, None, []),
        ({"content-length": "10"}, TEN, None, [("$", None)]),
        ({"x-next-page": ""}, TEN, None, []),
        ({}, {"tags": TEN}, ["$.error"], []),
        ({}, {"tags": TEN}, ["$..error"], [("$.tags", None)]),
        ({}, {"tags": TEN, "a": [1]}, ["$.a[?@ > 1]"], []),
        ({}, {"tags": TEN}, ["$.tags[?@ > 20]"], [("$.tags", None)]),
        ({}, {"tags": TEN}, ["$.tags[10]"], [("$.tags", None)]),
    ],
)
def test_which_lists_may_go_on(headers, document, paths, found):
    assert [(one.where, one.counted_by) for one in lists.unended(headers, document, paths)] == found


def test_numbered_pages(project, server):
    def paged(name, first=0, size=1, wrap=lambda items: items, past_the_end=200):
        def route(request):
            start = (int(dict(parse_qsl(request.target.partition("?")[2])).get(name, first)) - first) * size
            items = list(range(25))[start : start + 10]
            return reply(wrap(items), 200 if items else past_the_end)

        return route

    def graphql(request):
        skip = request.json.get("variables", {}).get("skip", 0)
        return reply({"data": {"all": list(range(25))[skip : skip + 10]}})

    server.routes |= {
        "/offset": paged("skip"),
        "/from-1": paged("page", 1, 10, past_the_end=404),
        "/from-0": paged("page", 0, 10),
        "/beside": paged(
            "skip", wrap=lambda items: {"items": items, "facets": list("abcdefghijklmno"), "sort": ["id"]}
        ),
        "/graphql": graphql,
        "/fixed": reply(TEN),
        "/short": reply({"items": [1], "has_more": True}),
        "/counted": reply({"items": TEN, "total": 31}),
    }
    outcome = project.run("""
        witnesses:
          long: {http: {target: api, path: /fixed}}
          meant: {http: {target: api, path: /fixed, pages: false}}
          counted: {http: {target: api, path: /counted}}
        x-all: &all {json: {$: {count: 25}}}
        tests:
          - {id: pass-offset, http: {target: api, path: /offset, pages: {offset: skip}}, expect: *all}
          - {id: pass-own, http: {target: api, path: "/offset?skip=5", pages: {offset: skip}}, expect: {json: {$: {count: 20}}}}
          - {id: pass-from-1, http: {target: api, path: /from-1, pages: {page: page}}, expect: *all}
          - {id: pass-from-0, http: {target: api, path: /from-0, pages: {page: page}}, expect: *all}
          - {id: pass-beside, http: {target: api, path: /beside, pages: {offset: skip}}, expect: {json: {$.items: {count: 25}}}}
          - id: pass-graphql
            http: {target: api, path: /graphql, graphql: {query: "query($skip: Int) { all(skip: $skip) }"}, pages: {offset: skip}}
            expect: {json: {$.data.all: {count: 25}}}
          - {id: error-mistyped, http: {target: api, path: /offset, pages: {offset: skp}}, expect: {body: {not_contains: "24"}}}
          - {id: error-short, http: {target: api, path: /short, pages: {page: p}}, expect: {body: {not_contains: x}}}
          - {id: error-cursor, http: {target: api, path: /counted, pages: {cursor: $.x, param: x}}, expect: {body: {not_contains: x}}}
          - {id: pass-blind, http: {target: api, path: /fixed}, expect: {body: {not_contains: x}}}
          - {id: pass-present, http: {target: api, path: /fixed}, expect: {json: {$: {contains: 3}}}}
          - {id: pass-witness, shell: "true", expect: {unchanged: [long, meant]}}
          - {id: error-witness, shell: "true", expect: {unchanged: [counted]}}
    """)
    gaps = {(name, one.get("subject")) for name, row in outcome.rows.items() for one in row.get("relies_on", ())}
    assert {gap for gap in gaps if gap[1] and "list" in gap[1]} == {
        ("pass-blind", "the list of GET /fixed"),
        ("pass-witness", "the list of witness long"),
    }
