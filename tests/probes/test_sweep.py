"""The controls of a sweep, and of a read that sends another's word."""

import itertools
import json
import random
from urllib.parse import parse_qsl

import pytest

from tests.support import reply

USERS = """
x-user: &user {headers: {X-Session: "${{ user.key }}"}}
flows:
  in: {with: [name], steps: [{http: {target: api, path: /in, json: "${{ vars.name }}"}, capture: {key: {json: $.key}}}]}
users:
  ann: {<<: *user, sign_in: [{use: in, with: {name: ann}}]}
  bob: {<<: *user, sign_in: [{use: in, with: {name: bob}}]}
x-hers: &hers {as: ann, http: {target: api, path: /keep, json: "${{ private.ann }}"}}
"""


class App:
    """Each route is given the user and the query."""

    def __init__(self, project):
        self.project, self.sessions, self.kept, self.made = project, {}, [], itertools.count()
        project.server.routes |= {"/in": self.sign_in, "/keep": lambda one: (self.kept.append(one.json), reply({}))[1]}
        self.route("/mine", lambda user, _: reply(self.kept[:1] if user == "ann" else []))

    def sign_in(self, request):
        self.sessions[key := f"s{next(self.made)}"] = request.json
        return reply({"key": key})

    def end(self, user, _=None):
        self.sessions = {key: name for key, name in self.sessions.items() if name != user}
        return reply({})

    def route(self, path, answer):
        def guarded(request):
            user = self.sessions.get(request.headers.get("x-session"))
            return answer(user, dict(parse_qsl(request.target.partition("?")[2]))) if user else reply({}, 401)

        self.project.server.routes[path] = guarded

    def describe(self, name, *paths, **parameters):
        listed = [{"name": key, "in": "query", "schema": schema} for key, schema in parameters.items()]
        self.project.write(
            f"{name}.json", json.dumps({"paths": {one: {"get": {"parameters": listed}} for one in paths}})
        )
        return f'  {name}: {{url: "${{{{ env.URL }}}}", openapi: {name}.json}}\n'


def blind(outcome):
    rows = outcome.rows.items()
    return {(name, one["subject"]) for name, row in rows for one in row.get("relies_on", ()) if one.get("subject")}


@pytest.mark.heavy
def test_a_session_that_ends(project):
    app = App(project)
    app.route("/adieu", app.end)
    app.route("/all", lambda *_: reply(app.kept))
    many = [f"/n{number}" for number in range(12)]
    for path in many:
        app.route(path, lambda *_: reply({}))
    targets = app.describe("sound", "/adieu", *many, "/mine") + app.describe("leaky", "/adieu", *many, "/all")
    outcome = project.run(f"""{USERS}
targets:
{targets}
tests:
  - {{id: pass-sound, steps: [*hers, sweep: sound, {{as: bob, http: {{target: api, path: /mine}}}}]}}
  - {{id: fail-leaky, steps: [*hers, sweep: leaky]}}
""")
    assert outcome.rows["pass-sound"]["unswept"] == ["GET /adieu"] and not blind(outcome)
    assert "private data of ann reached bob" in outcome.rows["fail-leaky"]["reason"]


def test_a_session_that_cannot_be_had_again(project, server):
    left = iter(range(3))
    server.routes |= {
        f"/n{n}": lambda one: reply({}, 200 if "x-session" in one.headers and next(left, None) is not None else 401)
        for n in range(6)
    }
    targets = App(project).describe("site", *(f"/n{n}" for n in range(6)))
    outcome = project.run(f"""
users: {{bob: {{headers: {{X-Session: fixed}}}}}}
targets:
{targets}
tests: [{{id: error-all, sweep: site}}]
""")
    assert "bob" in outcome.rows["error-all"]["reason"]


@pytest.mark.heavy
def test_what_a_sweep_reads_and_doubts(project, server):
    app = App(project)
    app.route("/breaks", lambda user, _: reply({}, 200 if user == "ann" else 500))
    app.route("/paged", lambda _, query: reply([*range(25), *app.kept[:1]][int(query.get("skip", 0)) :][:10]))
    app.route("/counted", lambda *_: reply({"items": list(range(10)), "total": 31}))
    app.route("/flag", lambda _, query: reply(app.kept if query.get("everyone") == "true" else []))
    app.route("/scope", lambda _, query: reply(app.kept if query.get("scope") == "all" else []))
    options = {"everyone": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "scope": {"enum": ["own", "all"]}}
    targets = (
        app.describe("broken", "/mine", "/breaks", "/counted")
        + app.describe("wordless", "/ok")
        + app.describe("paged", "/paged", skip={"type": "integer"})
        + app.describe("flag", "/mine", "/flag", **options)
        + app.describe("scope", "/mine", "/scope", **options)
        + app.describe("marked", "/mine", "/reset", "/things/{id}/drop", "/ok")
    )
    rows = f"""{USERS}
profiles: {{kept: {{}}, lost: {{disposable: true}}}}
targets:
{targets}
tests:
  - {{id: pass-broken, steps: [*hers, sweep: broken]}}
  - {{id: pass-wordless, sweep: wordless}}
  - {{id: fail-paged, steps: [*hers, sweep: paged]}}
  - {{id: flag, steps: [*hers, sweep: flag]}}
  - {{id: scope, steps: [*hers, sweep: scope]}}
  - {{id: skipped-row, profiles: [lost], writes: true, http: {{target: api, path: /reset}}}}
  - id: skipped-step
    profiles: [lost]
    steps:
      - {{http: {{target: api, path: /ok}}, capture: {{thing: {{json: $.ok}}}}}}
      - {{writes: true, http: {{target: api, path: "/things/${{{{ vars.thing }}}}/drop"}}}}
  - id: pass-marked
    steps: [*hers, {{http: {{target: api, path: /in, json: x}}, capture: {{id: {{json: $.key}}}}}}, sweep: marked]
"""
    outcome = project.run(rows)
    assert blind(outcome) == {
        ("pass-broken", "GET /breaks as bob"),
        ("pass-broken", "the list of GET /counted"),
        ("pass-wordless", "no private word in wordless"),
    }
    assert not [one for one in server.requests if one.path.endswith(("reset", "drop")) or "everyone" in one.target]
    assert "left out, since they write: GET /reset, GET /things/{id}/drop" in outcome.stdout
    app.kept.clear()
    assert project.run(rows, "flag", "scope", "--profile", "lost").verdicts == {"flag": "fail", "scope": "fail"}


def test_a_search_for_anothers_word(project):
    app = App(project)

    def count(query):
        return sum(query["q"] in text for text in app.kept)

    page = {"Content_Type": "text/html"}
    app.route("/sound", lambda _, q: reply({"q": q["q"].upper(), "id": random.random()}))
    app.route("/page", lambda _, q: reply(f"<p>0 hits for {q['q'].title()}, or {q['q'][:9]}</p>", **page))
    app.route("/total", lambda _, q: reply({"hits": [], "total": count(q)}))
    app.route("/header", lambda _, q: reply([], X_Found=count(q)))
    app.route("/text", lambda _, q: reply(f"<p>{count(q)} hits for {q['q']}</p>", **page))
    app.route("/refuses", lambda _, q: reply({}, 403 if count(q) else 404))
    row = '  - {{id: {}, as: bob, needs: [pass-hers], http: {{target: api, path: {}, query: {{q: "${{{{ private.ann }}}}"}}}}{}}}\n'
    outcome = project.run(
        f"{USERS}tests:\n  - {{<<: *hers, id: pass-hers}}\n"
        + "".join(row.format(f"pass-{name}", f"/{name}", "") for name in ("sound", "page"))
        + "".join(row.format(f"fail-{name}", f"/{name}", "") for name in ("total", "header", "text"))
        + row.format("pass-refuses", "/refuses", ", expect: {status: 403}")
        + row.format("pass-meant", "/total", ", reveals: [private.ann]")
    )
    assert outcome.rows["fail-total"]["reason"].endswith("than for made-up words, at $.total")
