"""A probe's silence counts only while the unaltered request still works, and its difference only if that is steady."""

import itertools
import random

import pytest

from tests.probes.test_rules import blind
from tests.support import reply

SANDBOX = "profiles: {sandbox: {disposable: true}}\n"


def away(first, last, answer):
    """A route that gives an answer in place of its own, from one request to another."""
    count = itertools.count(1)
    return lambda _: answer if first <= next(count) <= last else reply({"items": [1]})


def test_an_outage_in_the_middle_of_an_attack_is_an_error(project, server):
    outages = {
        "gateway": reply(status=503),
        "crash": reply(status=500),
        "shut-out": reply(status=403),
        "polite": reply({"error": "later"}),
    }
    server.routes |= {f"/{name}": away(6, 20, answer) for name, answer in outages.items()}
    server.routes["/choosy"] = lambda request: reply({"items": [1]}, 200 if request.target.endswith("?q=tea") else 500)
    outcome = project.run(f"""
        jobs: 1
        tests:
          - {{id: error-away, each: {{path: [{", ".join(outages)}]}}, http: {{target: api, path: "/${{{{ vars.path }}}}?q=tea"}}, attacks: injection}}
          - {{id: pass-only-the-probes-fail, http: {{target: api, path: /choosy?q=tea}}, attacks: injection}}
    """)
    assert not blind(outcome)


def test_a_page_that_varies_is_blind_and_a_nonce_is_not(project, server):
    chance, turns, ticks = random.Random(1), itertools.cycle(["milk", "teas", "milk"]), itertools.count()
    server.routes |= {
        "/random": lambda _: reply(f"<p>Try {chance.choice(['milk', 'teas'])}</p>"),
        "/in-turn": lambda _: reply({"advert": next(turns), "items": [1]}),
        "/nonce": lambda _: reply(
            {"items": [1], "took": next(ticks) % 3, "ray": "".join(chance.choices("abcdef", k=9))}
        ),
    }
    outcome = project.run("""
        tests: [{id: pass-x, each: {path: [random, in-turn, nonce]}, http: {target: api, path: "/${{ vars.path }}?q=tea"}, attacks: injection}]
    """)
    assert blind(outcome) == {"pass-x/1", "pass-x/2"}


def test_things_are_kept_only_while_they_serve(project, server):
    notes, codes = [], {}

    def make(_):
        notes.append({"text": "old", "admin": False})
        codes[len(notes) - 1] = True
        return reply({"id": len(notes) - 1})

    def edit(request):
        note = notes[int(request.target.rpartition("=")[2])]
        note.update({key: value for key, value in request.json.items() if key == "text"})
        return reply(note)

    def once(request):
        """Any try uses the code up, and a used one is refused just as a bad request is."""
        fresh = codes.pop(int(request.target.rpartition("=")[2]), False)
        fits = request.json.keys() <= {"text", "discount"}
        return reply({"discount": 0} | request.json) if fresh and fits else reply({}, 400)

    server.routes |= {"/make": make, "/edit": edit, "/once": once}
    outcome = project.run(
        SANDBOX
        + """
defaults: {setup: [{http: {target: api, method: POST, path: /make}, capture: {id: {json: $.id}}}]}
tests:
  - {id: pass-edit, http: {target: api, method: PUT, path: "/edit?id=${{ vars.id }}", json: {text: new}}, attacks: all}
  - {id: fail-once, after: [pass-edit], http: {target: api, path: "/once?id=${{ vars.id }}", json: {text: new}}, attacks: extra_fields}
"""
    )
    edits = server.sent("/edit")
    assert (
        len({request.target for request in edits}) < len(edits) / 6
        and "`discount` can be set" in outcome.rows["fail-once"]["reason"]
    )


@pytest.mark.heavy
def test_a_described_field_and_another_records_value_are_tried(project, server):
    users = [{"id": 1, "group": "staff-group"}]

    def create(settable):
        def answer(request):
            sent = {key: value for key, value in request.json.items() if key in settable}
            if sent.get("group", "staff-group") != "staff-group" or sent.get("theme", "dark") not in ("light", "dark"):
                return reply({}, 422)
            users.append({"id": len(users) + 1, "group": "guests", "theme": "light", "is_superuser": False} | sent)
            return reply({"id": len(users)})

        return answer

    server.routes |= {f"/{name}": create([name]) for name in ("theme", "is_superuser", "group")} | {
        "/users": lambda _: reply(users)
    }
    body = "{post: {requestBody: {content: {application/json: {schema: {properties: {theme: {enum: [light, dark]}, is_superuser: {type: boolean}}}}}}}}"
    project.write("api.yaml", f"paths: {{/theme: {body}, /is_superuser: {body}}}")
    outcome = project.run(
        SANDBOX
        + """
targets: {app: {url: "${{ env.URL }}", openapi: api.yaml, public: ["* /*"]}}
witnesses: {users: {http: {target: app, path: /users, pages: false}}}
x-it: &it {attacks: extra_fields, expect: {changed: [users]}}
tests:
  - {id: fail-group, <<: *it, http: {target: app, path: /group, json: {name: a}}}
  - {id: pass-open, <<: *it, no_control: It is no excuse, http: {target: app, path: /theme, json: {name: a}}}
  - {id: pass-allowed, <<: *it, attacks: [{extra_fields: {allow: theme}}], http: {target: app, path: /theme, json: {name: a}}}
  - {id: fail-usual, <<: *it, http: {target: app, path: /is_superuser, json: {name: a}}}
"""
    )
    assert [(one["kind"], one["row"], one["subject"]) for one in outcome.results["caveats"]] == [
        ("open", "pass-open", "the field theme of POST /theme")
    ]
    assert '`group` can be set: it was sent as "staff-group"' in outcome.rows["fail-group"]["reason"]


@pytest.mark.parametrize(
    ("profile", "url", "runs"),
    [
        ("{}", "http://127.0.0.1:${{ ports.a }}/v1", True),
        ("{}", "${{ vars.base }}", True),
        ("{vars: {base: 'https://example.com'}}", "${{ vars.base }}", False),
        ("{}", "https://example.com/${{ ports.a }}", False),
        ("{disposable: false}", "http://127.0.0.1:${{ ports.a }}", False),
        ("{disposable: true}", "https://example.com", True),
        ("{disposable: true, read_only: true}", "http://127.0.0.1:${{ ports.a }}", False),
    ],
)
def test_which_data_may_be_lost(tmp_path, profile, url, runs):
    from matrix.plan.load import Matrix
    from matrix.probes.attacks import ATTACKS

    (tmp_path / "matrix.yaml").write_text(f"""
version: 1
vars: {{base: "http://localhost:${{{{ ports.a }}}}"}}
profiles: {{it: {profile}}}
targets: {{app: {{url: "{url}"}}}}
tests:
  - {{id: write, http: {{target: app, json: {{a: b}}}}, attacks: all}}
  - {{id: marked, steps: [{{http: {{target: app, path: /reset?a=b}}, writes: true, denied: [anonymous], attacks: all}}]}}
  - {{id: read, http: {{target: app, path: /find, json: {{a: b}}}}, writes: false, attacks: all}}
""")
    rows = Matrix(tmp_path / "matrix.yaml", ATTACKS).plan().rows
    assert [not (row.held_back or row.skip) for row in rows.values()] == [runs, runs, True]
