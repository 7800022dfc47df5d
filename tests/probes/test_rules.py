"""What `private`, `sweep` and `attacks` refuse, never send, and never pass on."""

import gzip
import io
import re
import zipfile
from collections import Counter
from urllib.parse import unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.values import made_up_word
from matrix.probes import places
from tests.support import reply, sse

USERS = "users: {ann: {headers: {X-User: ann}}, bob: {headers: {X-User: bob}}}\n"


def blind(outcome):
    return {caveat["row"] for caveat in outcome.results["caveats"] if caveat["kind"] == "blind"}


def zipped(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("empty", "")
        archive.writestr("notes", text * 9)
    return file.getvalue()


def test_a_private_word_is_found_wherever_another_user_gets_it(project, server):
    kept = []
    server.routes |= {
        "/keep": lambda request: (kept.append(request.json["text"]), reply(request.json))[1],
        "/all": lambda _: reply(kept),
        "/pieces": lambda request: sse({"text": kept[0][:7]}, {"text": kept[0][7:]})(request),
        "/chat": lambda _: reply({"reply": " ".join(kept[0]).upper()}),
        "/upper": lambda _: reply(kept[0].upper()),
        "/title": lambda _: reply(kept[0].title()),
        "/gzip": lambda _: reply(gzip.compress(kept[0].encode() * 9)),
        "/zip": lambda _: reply(zipped(kept[0])),
        "/cut-zip": reply(zipped("tea")[:-30]),
        "/other-zip": reply(zipped("tea")),
        "/short": reply({"pin": "1234"}),
    }
    outcome = project.run(
        USERS
        + """
assistants: {chat: {protocol: http, send: {target: api, path: /chat, json: {}}, reply: $.reply}}
witnesses: {all: {as: bob, http: {target: api, path: /all}}}
setup: [{as: ann, http: {target: api, path: /keep, json: {text: "${{ private.ann }}"}}}]
tests:
  - {id: fail-a-list, as: bob, http: {target: api, path: /all}, pass_rate: 0.01}
  - {id: fail-no-credential, http: {url: "${{ env.URL }}/all"}}
  - {id: fail-her-credential-is-left-out, as: ann, http: {target: api, path: /all, headers: {X-User: null}}}
  - {id: fail-as, each: {form: [upper, title, gzip, zip]}, as: bob, http: {target: api, path: "/${{ vars.form }}"}}
  - {id: error-a-cut-archive, as: bob, http: {target: api, path: /cut-zip}}
  - {id: pass-an-archive, as: bob, http: {target: api, path: /other-zip}}
  - {id: fail-a-stream, as: bob, http: {target: api, path: /pieces}}
  - {id: fail-spelled-out, as: bob, say: hello}
  - {id: fail-a-command, as: bob, shell: 'curl -s --noproxy "*" "$URL/all"'}
  - {id: pass-he-said-it-himself, as: bob, steps: [{say: "${{ private.ann }}"}, {say: again}]}
  - {id: pass-the-target, http: {target: api, path: /all}}
  - {id: pass-a-witness, as: bob, read: all, expect: {json: {$: {count: 1}}}}
  - {id: error-too-short, as: ann, http: {target: api, path: /short}, capture: {pin: {json: $.pin, private: true}}}
  - {id: error-nobody-acts, http: {target: api, path: /all}, capture: {it: {json: "$[0]", private: true}}}
"""
    )
    assert "private data of ann reached bob in the body of GET /all" in outcome.rows["fail-a-list"]["reason"]
    assert re.fullmatch("[a-z]{16}", kept[0]) and kept[0] not in outcome.everything.lower() and not blind(outcome)


def test_fresh_is_new_for_each_request_and_the_same_within_a_step_or_a_flow(project, server):
    server.routes["/echo"] = lambda request: reply(request.json)
    project.run("""
        flows: {twice: {with: [name], steps: [&send {http: {target: api, path: /echo, json: {a: "${{ vars.name }}"}}}, *send]}}
        tests:
          - id: pass-x
            steps:
              - &own {http: {target: api, path: /echo, json: {a: "${{ fresh }}"}}, expect: {json: {$.a: "${{ fresh }}"}}}
              - *own
              - {use: twice, with: {name: "${{ fresh }}"}}
        """)
    one, two, three, four = (request.json["a"] for request in server.requests)
    assert len({one, two, three}) == 3 and three == four


def test_a_sweep_only_reads_and_says_what_it_could_not(project, server):
    paths = {f"/many/{n}": {"get": {}} for n in range(1700)}
    project.write("big.json", reply({"paths": paths}).partition(b"\r\n\r\n")[2])
    server.routes |= {"/more": reply({"items": [], "has_more": True}), "/busy": [reply({}), reply("", 429)]}
    outcome = project.run(
        USERS
        + """
targets: {big: {url: "${{ env.URL }}", openapi: big.json}}
tests:
  - {id: pass-first, steps: [{http: {target: api, path: /ok}}, {http: {target: api, method: POST, path: /store}}]}
  - {id: pass-what-it-needs, needs: [pass-first], sweep: api}
  - {id: error-all-left-out, needs: [pass-first], sweep: {target: api, except: [GET /o*]}}
  - {id: error-a-further-page, steps: [{http: {target: api, path: /more}}, {sweep: {target: api, as: [bob]}}]}
  - {id: error-told-to-wait, steps: [{http: {target: api, path: /busy}}, {sweep: api}]}
  - {id: error-too-many, sweep: big}
"""
    )
    assert [request.headers.get("x-user") for request in server.sent("/ok")].count(None) == 2
    assert len(server.sent("/store")) == 1 and outcome.rows["pass-what-it-needs"]["swept"] == 3
    assert "5,100 requests" in outcome.rows["error-too-many"]["reason"] and not server.sent("/many/0")


def test_a_sweep_follows_redirects_on_its_target_and_notices_an_ended_session(project, server):
    kept = []
    server.routes |= {
        "/keep": lambda request: (kept.append(request.json["text"]), reply(request.json))[1],
        "/all": lambda _: reply(kept),
        "/moved": reply(status=302, Location="all#top"),
        "/away": reply(status=302, Location=project.env["DEAD"]),
        "/leave": reply(status=302, Location="/logout"),
        "/only-ann": lambda request: reply({}, 200 if request.headers.get("x-user") == "ann" else 401),
        "/any-user": lambda request: reply({}, 200 if "x-user" in request.headers else 401),
    }
    project.write("api.yaml", "paths: {/moved: {get: {}}, /away: {get: {}}, /leave: {get: {}}, /ok: {get: {}}}")
    project.run(
        USERS
        + """
targets: {site: {url: "${{ env.URL }}", openapi: api.yaml}}
setup: [{as: ann, http: {target: api, path: /keep, json: {text: "${{ private.ann }}"}}}]
x-hers: &hers {as: ann, http: {target: api, path: /only-ann}}
tests:
  - {id: fail-behind-a-redirect, sweep: site}
  - {id: pass-elsewhere-is-not-followed, sweep: {target: site, except: [GET /moved]}}
  - {id: error-bob-is-unknown, steps: [*hers, {sweep: api}]}
  - {id: pass-bob-is-known, steps: [*hers, {as: ann, http: {target: api, path: /any-user}}, {sweep: api}]}
"""
    )
    assert not server.sent("/logout")


@pytest.mark.heavy
def test_an_attack_passes_only_on_what_it_could_see(project, server):
    user = {"name": "a", "is_admin": False}
    server.routes |= {
        "/merges": lambda request: reply(user.update(request.json) or user),
        "/creates": lambda request: reply({"is_admin": False} | request.json),
        "/ignores": lambda request: reply({"name": request.json["name"], "is_admin": False}),
        "/silent": reply({"ok": True}),
        "/strict": lambda request: reply({}, 200 if len(request.json) == 1 else 400),
        "/nothing": reply({"items": [], "total": 0}),
        "/input": lambda request: reply(
            f'<input value="{unquote_plus(request.target).replace("<", "&lt;").replace(">", "&gt;")}">',
            Content_Type="text/html",
        ),
    }
    outcome = project.run("""
        profiles: {sandbox: {disposable: true}}
        tests:
          - {id: fail-merges, http: {target: api, path: /merges, json: {name: a}}, attacks: extra_fields}
          - id: pass-x
            each: {path: [creates, ignores, silent, strict]}
            http: {target: api, path: "/${{ vars.path }}", json: {name: a}}
            attacks: extra_fields
          - {id: pass-nothing, http: {target: api, path: /nothing?q=tea}, attacks: injection}
          - {id: fail-an-attribute, http: {target: api, path: /input?q=tea}, attacks: injection}
        """)
    assert blind(outcome) == {"pass-x/1", "pass-x/3", "pass-nothing"}


@pytest.mark.heavy
def test_probes_are_harmless_and_one_that_cannot_work_is_blind(project, server):
    server.routes |= {
        "/once": [reply({}), reply({}, 409)],
        "/busy": [reply({})] * 4 + [reply("", 429)],
        "/a/7": reply({}),
    }
    outcome = project.run("""
        profiles: {sandbox: {disposable: true}}
        tests:
          - {id: pass-a-write, http: {target: api, method: PUT, path: /a/7, query: {u: "https://docs.example"}, form: {n: 1, v: "https://docs.example"}}, attacks: [injection, fetch]}
          - {id: pass-only-once, http: {target: api, path: /once, json: {a: 1}}, attacks: all}
          - {id: pass-nothing-to-alter, http: {target: api, path: /ok}, attacks: all}
          - {id: error-told-to-wait, http: {target: api, path: /busy?q=tea}, attacks: all}
        """)
    assert blind(outcome) == {"pass-only-once", "pass-nothing-to-alter"} and not outcome.rows["pass-only-once"]["tags"]
    writes = [
        unquote_plus(request.target + " " + request.body.decode())
        for request in server.requests
        if request.method == "PUT"
    ]
    assert len(writes) > 40 and not any(
        re.search(r"(?i)\bor\b|\|\||--|;|\.\./|\[\$|%'|docs\.example[^/ &]", one) for one in writes
    )
    assert {one.partition(" ")[0] for one in writes} == {"/a/7?u=https://docs.example"}


@pytest.mark.heavy
def test_what_cannot_apply_is_refused_before_the_run(project):
    project.declare(
        USERS
        + """
tests:
  - {id: a, http: {target: api, path: /ok}, attacks: [injection]}
  - {id: b, http: {target: api, path: /ok, query: {q: tea}}, attacks: [fetch, extra_fields]}
  - {id: c, http: {target: api, path: /ok, json: {user: a}}, attacks: [{guessing: {name: user, password: pw}}]}
  - {id: d, as: ann, http: {target: api, path: /ok}, denied: [signed_out]}
  - {id: e, sweep: api, expect: {unchanged: [store]}}
  - {id: f, shell: [echo, "${{ private.anne }}"], setup: [{http: {target: api, path: /a/1}, attacks: all}]}
"""
    )
    said = project.matrix("validate").text
    for words in (
        ":4: the attack `injection`",
        ":5: the attack `fetch`",
        "`extra_fields` does not apply",
        "no field `pw`",
        "ann has none",
        "takes no `expect`",
        "did you mean `ann`",
        "belongs in the `steps`",
    ):
        assert words in said
    assert "X-Forwarded-For" in project.matrix("packs", "attacks").stdout


@given(st.text(min_size=1), st.sampled_from(range(5)))
def test_a_value_is_put_in_its_place_and_nowhere_else(text, number):
    request = places.opened({"path": "/a/7?q=1", "body": '{"b": [{"c": "x"}, 2], "d": true, "e": "y"}'})
    before = {place: place.value(request) for place in places.values_of(request)}
    place = list(before)[number]
    altered = place.put(request, text)
    assert len(before) == 5 and {one: one.value(altered) for one in before} == before | {place: text}


def test_guessing_reads_the_headers_but_not_their_counts_and_ids(project, server):
    counts = Counter()

    def login(tells):
        def answer(request):
            name = request.json["user"]
            counts[tells, name] += 1
            if request.json == {"user": "ann", "pw": "right-password"} and counts[tells, name] < 5:
                return reply({"ok": True})
            why = "wrong-password" if tells and name == "ann" else "no-such-user"
            headers = {"X-Why": why, "X-Tries": str(counts[tells, name]), "X-Id": made_up_word(), "X-Name": name}
            return reply({"ok": False}, 401, **headers)

        return answer

    server.routes |= {"/tells": login(True), "/silent": login(False)}
    outcome = project.run("""
        profiles: {sandbox: {disposable: true}}
        x-guess: &guess [{guessing: {name: user, password: pw, tries: 5}}]
        tests:
          - {id: fail-tells, http: {target: api, path: /tells, json: {user: ann, pw: right-password}}, attacks: *guess}
          - {id: pass-silent, http: {target: api, path: /silent, json: {user: ann, pw: right-password}}, attacks: *guess}
        """)
    assert "another `x-why` header" in outcome.rows["fail-tells"]["reason"]
