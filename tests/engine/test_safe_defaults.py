"""What the shortest command must not do: write to live data, pass on a part, or let the order of rows decide."""

import base64
import contextlib
import gzip
import json
import os
import sqlite3
import time
from urllib.parse import parse_qs, quote
from xml.etree import ElementTree

import pytest

from tests.support import TOKEN, reply, sse


def blind(outcome):
    return {caveat["row"] for caveat in outcome.results["caveats"] if caveat["kind"] == "blind"}


def test_read_only_sends_nothing_that_may_write(project, server):
    server.routes["/search"] = reply({"how": "DELETE"})
    server.routes["/go"] = reply("", 302, Location="/store?_method=DELETE")
    outcome = project.run("""
        profiles: {live: {read_only: true, hosts: [127.0.0.1]}}
        targets:
          overriding: {url: "${{ env.URL }}", headers: {X-HTTP-Method-Override: DELETE}}
          proxied: {url: "${{ env.URL }}", proxy: "http://localhost:1"}
        servers: {proxied: {url: "${{ env.URL }}/mcp", proxy: "http://localhost:1"}}
        witnesses: {found: {http: {target: api, path: /posted, json: {}}}}
        users: {ann: {sign_in: [{http: {target: api, method: POST, path: /search}}], headers: {X-User: ann}},
                dan: {headers: {X-HTTP-Method: DELETE}}}
        tests:
          - {id: not_run-by-the-target, http: {target: overriding, path: /store}}
          - {id: not_run-by-the-user, as: dan, http: {target: api, path: /store}}
          - {id: not_run-by-a-redirect, http: {target: api, path: /go, follow_redirects: true}}
          - {id: error-proxy, http: {target: proxied, path: /ok}}
          - {id: error-mcp-proxy, mcp: {server: proxied, list: tools}, expect: {json: {$: {exists: true}}}}
          - {id: not_run-plain, steps: [{http: {target: api, path: /first}}, {http: {target: api, method: PUT, path: /store}}]}
          - {id: not_run-override, http: {target: api, path: /store, headers: {X-HTTP-Method-Override: DELETE}}}
          - {id: not_run-in-the-address, http: {target: api, path: "/store?_method=delete"}}
          - {id: not_run-one-sample, samples: {m: [GET, POST]}, http: {target: api, method: "${{ vars.m }}", path: /store}}
          - {id: not_run-captured, steps: [{http: {target: api, path: /search}, capture: {m: {json: $.how}}}, {http: {target: api, method: "${{ vars.m }}", path: /store}}]}
          - {id: not_run-a-witness, shell: "true", expect: {unchanged: [found]}}
          - {id: not_run-a-message, ws: {target: api, path: /store, send: [hi]}}
          - {id: pass-signs-in, as: ann, http: {target: api, path: /ok}}
          - {id: pass-a-step-only-reads, steps: [{http: {target: api, path: /search, json: {}}, writes: false}]}
        """)
    assert {(one.method, one.path) for one in server.requests} == {("POST", "/search"), ("GET", "/ok"), ("GET", "/go")}
    for row in ("error-proxy", "error-mcp-proxy"):
        assert "localhost is not among the `hosts`" in outcome.rows[row]["reason"]
    assert all(
        word in outcome.rows["not_run-plain"]["reason"] for word in ("step 2", "`writes: true`", "`writes: false`")
    )


def test_read_only_sends_the_probes_of_a_graphql_query(project, server):
    server.routes["/g"] = lambda request: (
        reply({"data": {"a": 1}}) if "authorization" in request.headers else reply("", 401)
    )
    project.run("""
        profiles: {live: {read_only: true}}
        tests: [{id: pass-x, http: {target: api, path: /g, graphql: {query: "{ a }"}}, denied: [anonymous], attacks: [bypass]}]
        """)
    assert "OPTIONS" in {one.method for one in server.requests}


def test_read_only_holds_back_the_top_level_setup(project, server):
    outcome = project.run("""
        profiles: {live: {read_only: true}}
        setup: [{http: {target: api, method: POST, path: /store}}]
        tests: [{id: not_run-x, http: {target: api, path: /ok}}]
        """)
    assert not server.requests and "writes: false" in outcome.text


def test_all_pages_are_read_where_something_must_be_absent(project, server):
    def numbered(request):
        page = int(parse_qs(request.target.partition("?")[2]).get("after", ["0"])[0])
        return reply({"data": [{"id": page + 1}], "has_more": page < 2, "by": "eve" if page == 1 else "ann"})

    def counted(first, fields):
        def answer(request):
            page = int(parse_qs(request.target.partition("?")[2]).get("p", [first])[0])
            return reply({"items": [page - first], **fields(page)}, 200 if page - first < 2 else 404)

        return answer

    server.routes |= {
        "/total": counted(1, lambda page: {"page": page, "total_pages": 2}),
        "/spring": counted(0, lambda page: {"number": page, "totalPages": 2, "last": page == 1}),
        "/laravel": counted(1, lambda page: {"meta": {"current_page": page, "last_page": 2}}),
        "/algolia": counted(0, lambda page: {"page": page, "nbPages": 2}),
        "/wp": reply([1], X_WP_TotalPages="2"),
        "/single": reply({"items": [1], "page": 1, "total_pages": 1}),
        "/book": reply({"authors": ["ann"], "pages": 300}),
        "/linked": reply([{"id": 1}], Link='</linked/1>; rel="prev", </linked/2>; title="a, b"; rel="next last"'),
        "/linked/2": reply([{"id": 3}]),
        "/drf": reply({"next": f"{server.url}/drf/2", "results": [1]}),
        "/drf/2": [reply({"next": None, "results": [2]}), reply({"next": None, "results": [2, 3]})],
        "/stripe": numbered,
        "/relay": reply({"data": {"me": {"notes": {"edges": [1], "pageInfo": {"hasNextPage": True}}}}}),
        "/away": reply([1], Link=f"<{project.env['DEAD']}/2>; rel=next"),
        "/circle": reply([1], Link="</circle>; rel=next"),
        "/broken": reply([1], Link="</nowhere>; rel=next"),
        "/login": reply({"next": "/home", "user": "ann"}),
        "/items": reply({"items": [{"next": "/soon"}], "next_cursor": ""}),
        "/part": reply("the start", 206),
    }
    project.run("""
        x-cursor: &stripe {target: api, path: /stripe, pages: {cursor: "$.data[-1].id", param: after}}
        x-absent: &absent {body: {not_contains: nothing}}
        witnesses: {list: {http: {target: api, path: /drf}, select: $.results}, cut: {http: {target: api, path: /relay}}, part: {http: {target: api, path: /part}}}
        tests:
          - {id: fail-link, http: {target: api, path: /linked}, expect: {json: {"$[?@.id == 3]": {count: 0}}}}
          - {id: fail-each, http: {target: api, path: /linked}, expect: {json: {"$[*].id": {each: {lt: 3}}}}}
          - {id: fail-text, http: {target: api, path: /linked}, expect: {body: {not_contains: "3"}}}
          - {id: pass-counted-over-all, http: *stripe, expect: {json: {$.data: {count: 3}, $.has_more: true}}}
          - {id: fail-outside-the-list, http: *stripe, expect: {json: {$.by: {not_equals: eve}}}}
          - {id: fail-a-witness-on-page-two, shell: "true", expect: {unchanged: [list]}}
          - {id: error-a-witness-in-part, shell: "true", expect: {unchanged: [cut]}}
          - {id: error-a-witness-of-a-206, shell: "true", expect: {unchanged: [part]}}
          - {id: error-unfollowed, each: {p: [relay, away, circle, broken, stripe, part, total, spring, laravel, algolia, wp]}, http: {target: api, path: "/${{ vars.p }}"}, expect: *absent}
          - {id: pass-total, http: {target: api, path: /total, pages: {cursor: $.page, param: p}}, expect: &two {json: {$.items: {count: 2}}}}
          - {id: pass-spring, http: {target: api, path: /spring, pages: {cursor: $.number, param: p}}, expect: *two}
          - {id: pass-laravel, http: {target: api, path: /laravel, pages: {cursor: $.meta.current_page, param: p}}, expect: *two}
          - {id: pass-algolia, http: {target: api, path: /algolia, pages: {cursor: $.page, param: p}}, expect: *two}
          - {id: error-only-a-read-is-repeated, http: {target: api, method: POST, path: /linked}, expect: *absent}
          - {id: fail-already-on-the-first, http: {target: api, path: /relay}, expect: {body: {not_contains: edges}}}
          - {id: pass-no-pages, each: {p: [login, items, single, book]}, http: {target: api, path: "/${{ vars.p }}"}, expect: *absent}
          - {id: pass-a-range-was-asked-for, http: {target: api, path: /part, headers: {Range: bytes=0-8}}, expect: *absent}
        """)


def test_a_secret_is_searched_for_in_all_that_came_before_its_capture(project, server):
    late = "ZebraQuartz9917xk"
    server.routes |= {"/feed": reply({"note": late}), "/split": sse({"text": late[:9]}, {"text": late[9:]})}
    outcome = project.run(
        """
        proof: {stages: [{tests: [fail-*]}, {tests: [pass-*]}, {tests: [not_run-*]}]}
        tests:
          - {id: fail-plain, http: {target: api, path: /feed}}
          - {id: fail-in-pieces, http: {target: api, path: /split}}
          - {id: fail-under-a-rate, samples: {p: [ok, feed]}, pass_rate: 0.5, http: {target: api, path: "/${{ vars.p }}"}}
          - {id: pass-meant, http: {target: api, path: /feed}, reveals: [invite]}
          - {id: pass-captures, after: [pass-meant], http: {target: api, path: /feed}, capture: {invite: {json: $.note, secret: true}}}
          - {id: not_run-next-stage, shell: "true"}
        """,
        command="prove",
    )
    assert [stage["verdict"] for stage in outcome.results["proof"]["stages"]] == ["fail", "pass", "not_run"]
    assert late[:9] not in outcome.everything and late[9:] not in outcome.everything
    assert "FAIL    fail-plain" in outcome.text


def test_checks_that_a_typo_would_pass_are_blind(project, server):
    server.routes |= {
        "/none": reply({"a": [], "b": [], "c": []}),
        "/some": reply({"a": [{"who": "ann"}], "c": [{"who": "ann"}]}),
    }
    outcome = project.run("""
        tests:
          - {id: pass-seen, http: {target: api, path: /some}, expect: {json: {"$.a[*].who": {contains: ann}}}}
          - {id: pass-empty-and-seen, http: {target: api, path: /none}, expect: {json: {"$.a[*].who": {not_matches: ann}}}}
          - {id: pass-empty, http: {target: api, path: /none}, expect: {json: {"$.b[*].who": {not_contains: ann}}}}
          - {id: pass-each, http: {target: api, path: /none}, expect: {json: {$.b: {each: {not_matches: ann}}}}}
          - {id: fail-a-typo, http: {target: api, path: /some}, expect: {json: {"$.a[*].woh": {not_contains: ann}}}}
          - {id: fail-an-item-matches, http: {target: api, path: /some}, expect: {json: {"$.a[*].who": {not_matches: ^an}}}}
          - {id: pass-filter, http: {target: api, path: /some}, expect: {json: {"$.c[?@.who == 'bob']": {count: 0}}}}
          - {id: pass-asks-for-a-field, http: {target: api, path: /some}, expect: {json: {"$.c[?@.password]": {count: 0}, $..password: {exists: false}}}}
          - {id: pass-filter-typo, http: {target: api, path: /some}, expect: {json: {"$.c[?@.who == 'ann' && @.rloe == 'admin']": {count: 0}}}}
        """)
    assert blind(outcome) == {"pass-empty", "pass-each", "pass-filter-typo"}


def test_a_refused_user_must_have_been_treated_otherwise_than_a_stranger(project, server):
    def by_user(**statuses):
        return lambda request: reply("", statuses.get(request.headers.get("x-user", "nobody"), 200))

    server.routes |= {
        "/mine": by_user(nobody=404, bob=404, cat=404, dan=404, eve=404),
        "/bobs": by_user(nobody=401),
        "/admin": by_user(nobody=401, cat=403),
    }
    outcome = project.run("""
        users:
          {ann: {headers: {X-User: ann}}, bob: {headers: {X-User: bob}}, cat: {headers: {X-User: cat}}, eve: {headers: {X-User: eve}},
           dan: {headers: {X-User: dan}, check: {target: api, path: /bobs}}}
        tests:
          - {id: pass-denied, each: {who: [bob, cat, dan, eve]}, as: ann, http: {target: api, path: /mine}, denied: ["${{ vars.who }}"]}
          - {id: pass-by-hand, as: eve, http: {target: api, path: /mine}, expect: {status: 404}}
          - {id: pass-bob, as: bob, http: {target: api, path: /bobs}, denied: [anonymous]}
          - {id: pass-cat, as: ann, http: {target: api, path: /admin}, denied: [cat, anonymous]}
          - {id: pass-eve, as: eve, http: {target: api, path: /ok}}
        """)
    assert blind(outcome) == {"pass-denied/4", "pass-by-hand"}


def test_refusals_in_headers_echoes_and_unknown_answers(project, server):
    def guarded(refusal, own):
        return lambda request: own if "authorization" in request.headers else refusal

    own = reply({"text": "the patient has gout", "id": 7})
    server.routes |= {
        "/moved": guarded(reply("", 302, Location="/login?was=the%20patient%20has%20gout"), own),
        "/whole": guarded(reply("", 403, X_Row=json.dumps({"text": "the patient has gout", "id": 7})), own),
        "/echo": guarded(reply({"text": "the patient has gout", "error": "no"}, 403), own),
        "/odd": lambda request: reply("", {"ann": 500, "bob": 200}.get(request.headers.get("x-user"), 201)),
        "/keys": lambda request: reply({"key": request.headers.get("authorization")}),
    }
    outcome = project.run("""
        users: {ann: {headers: {X-User: ann}}, bob: {headers: {X-User: bob}}}
        witnesses: {keys: {http: {target: api, path: /keys}}}
        x-gout: &gout {json: {$.text: the patient has gout}}
        tests:
          - {id: fail-location, http: {target: api, path: /moved}, denied: [anonymous], refused: {status: 302}, expect: *gout}
          - {id: fail-all-of-it, http: {target: api, path: /whole}, denied: [anonymous]}
          - {id: pass-only-an-echo, http: {target: api, path: /echo, json: {text: the patient has gout}}, denied: [anonymous], expect: *gout}
          - {id: fail-after-an-unknown-answer, http: {target: api, method: POST, path: /odd}, denied: [ann, bob]}
          - {id: pass-a-witness-may-reveal, http: {target: api, path: /store}, denied: [anonymous], reveals: [token], expect: {unchanged: [keys]}}
        """)
    assert "bob got through" in outcome.rows["fail-after-an-unknown-answer"]["reason"]


def test_a_renewal_that_failed_once_is_tried_again(project, server):
    server.routes["/login"] = [reply({}), reply("", 503), reply({})]
    project.run("""
        jobs: 1
        users: {ann: {sign_in: [{http: {target: api, method: POST, path: /login}}], renew: 1ms}}
        defaults: {as: ann}
        tests: [{id: pass-1, http: &ok {target: api, path: /ok}}, {id: error-2, http: *ok}, {id: pass-3, http: *ok}]
        """)


def test_one_try_never_answers_for_the_change_of_another(project, server):
    def slowly(request):
        time.sleep(0.1)
        server.store += ["x"] * request.target.endswith("n=1")
        return reply()

    server.routes["/slow"] = slowly
    outcome = project.run("""
        witnesses: {all: {http: {target: api, path: /store}, overlap: true}}
        tests: [{id: pass-x, samples: {n: [1, 2, 3, 4]}, pass_rate: 0.75, http: {target: api, path: "/slow?n=${{ vars.n }}"}, expect: {unchanged: [all]}}]
        """)
    assert outcome.rows["pass-x"]["rate"]["passed"] == 3


def test_a_value_stays_a_value_in_a_raw_body(project, server):
    text = 'a "b" & c=]]><d>\\'
    project.run(
        f"""
        vars: {{text: {json.dumps(text)}, id: "7"}}
        """
        + """
        tests:
          - {id: pass-json, http: {target: api, path: /ok?json, headers: {content-type: application/ld+json}, body: '{"a\\"": "${{ vars.text }}", "b": ${{ vars.text }}, "c": ${{ vars.id }}}'}}
          - {id: pass-xml, http: {target: api, path: /ok?xml, headers: {Content-Type: text/xml}, body: '<a b="${{ vars.text }}"><![CDATA[${{ vars.text }}]]></a>'}}
          - {id: pass-form, http: {target: api, path: /ok?form, headers: {Content-Type: application/x-www-form-urlencoded}, body: 'a=${{ vars.text }}&b=1'}}
          - {id: pass-whole, http: {target: api, path: /ok?whole, headers: {Content-Type: application/json}, body: '${{ vars.text }}'}}
        """
    )
    sent = {request.target.partition("?")[2]: request.body.decode() for request in server.requests}
    assert json.loads(sent["json"]) == {'a"': text, "b": text, "c": 7} and sent["whole"] == text
    assert (root := ElementTree.fromstring(sent["xml"])).text == root.get("b") == text
    assert parse_qs(sent["form"]) == {"a": [text], "b": ["1"]}


def test_readings_that_parsers_or_shells_would_take_otherwise(project, server):
    server.routes["/twice"] = reply('{"a": [{"admin": false, "admin": true, "admin": false}], "b": 1, "b": 1}')
    project.write("work/a", "1")
    project.run("""
        witnesses: {work: {files: [work]}}
        tests:
          - {id: error-through-a-filter, http: {target: api, path: /twice}, expect: {json: {"$.a[?@.admin == true]": {count: 0}}}}
          - {id: pass-the-same-value-twice, http: {target: api, path: /twice}, expect: {json: {$.b: 1}}}
          - {id: error-unset-in-a-subshell, shell: 'test -z "$(echo $NO_SUCH_THING)"'}
          - {id: error-unset-and-expected-to-fail, shell: 'grep -q "$NO_SUCH_THING" work/a', expect: {exit: 1}}
          - {id: fail-a-folder, shell: mkdir work/new, expect: {unchanged: [work]}}
          - {id: fail-the-mode-of-a-folder, shell: chmod 777 work, expect: {unchanged: [work]}}
          - {id: fail-a-link-is-turned, setup: [{shell: ln -s a work/l; cp -p work/a work/b}], shell: ln -sf b work/l, expect: {unchanged: [work]}}
        """)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_files_witness_sees_an_owner(project):
    project.write("work/a", "1")
    project.run("""
        witnesses: {work: {files: [work]}}
        tests: [{id: fail-given-away, shell: chown 1 work/a, expect: {unchanged: [work]}}]
        """)


def test_gzip_in_base64_is_searched_and_hidden(project, server):
    packed = base64.encodebytes(gzip.compress(f"{list(range(60))} {TOKEN}".encode())).decode()
    server.routes |= {"/lines": reply(f"{packed}and more"), "/json": reply({"log": f"release:\n{packed}"})}
    server.routes["/url"] = reply("/view?state=" + quote("".join(packed.split()), safe=""))
    outcome = project.run("""
        tests: [{id: fail-leak, each: {path: [lines, json, url]}, http: {target: api, path: "/${{ vars.path }}"}}]
        """)
    assert "leaked in gzip in" in outcome.text
    assert not any(line in outcome.everything for line in packed.split() if len(line) > 8)


@pytest.mark.heavy
def test_gzip_in_base64_that_is_not_read_whole_may_hold_private_data(project, server):
    packed = gzip.compress(str(list(range(300))).encode())
    files = {
        "whole": packed,
        "cut": packed[:200],
        "damaged": packed[:-8] + bytes(8),
        "large": gzip.compress(bytes(33 << 20)),
    }
    server.routes |= {f"/{name}": reply({"file": base64.b64encode(data).decode()}) for name, data in files.items()}
    server.routes["/chance"] = reply({"image": f"{'iVBORw0K' * 5}H4sI{'iVBORw0K' * 5}"})
    server.routes["/mine"] = reply({"word": "quince-hedge-4417"})
    project.run("""
        users: {ann: {headers: {X-User: ann}}, bob: {headers: {X-User: bob}}}
        x-get: &get {as: bob, after: [pass-mine], http: {target: api, path: "/${{ vars.path }}"}}
        tests:
          - {id: pass-mine, as: ann, http: {target: api, path: /mine}, capture: {word: {json: $.word, private: true}}}
          - {<<: *get, id: pass-read, each: {path: [whole, chance]}}
          - {<<: *get, id: error-unread, each: {path: [cut, damaged, large]}}
        """)


def test_a_sign_in_writes_to_no_database_under_read_only(project):
    with contextlib.closing(sqlite3.connect(project.path / "a.db")) as database:
        database.execute("create table users (name)")
        outcome = project.run("""
            profiles: {live: {read_only: true}}
            databases: {main: {url: "sqlite:///a.db"}}
            users:
              joe:
                headers: {X-User: joe}
                sign_in: [{sql: {database: main, writes: true, query: "insert into users values ('joe')"}}]
            tests: [{id: error-seeded, as: joe, http: {target: api, path: /ok}}]
            """)
        assert "read-only" in outcome.text and not database.execute("select * from users").fetchall()


def test_a_column_in_another_letter_case_is_named(project):
    project.write("prompts.csv", "n,Prompt\n1,first\n")
    project.declare("""
        vars: {prompt: hello}
        tests: [{id: S1, each: prompts.csv, shell: [echo, "${{ vars.n }}", "${{ vars.prompt }}"]}]
        """)
    outcome = project.matrix("validate")
    assert outcome.code == 2 and "rows.yaml:2: prompts.csv has the columns `n`, `Prompt`" in outcome.text
