"""`suite`: it stays out of the way of a team's tests, and passes only on what it tried."""

import gzip
import hashlib
import itertools
import signal
import sys
import threading

import pytest
from websockets.sync.server import serve

from tests.support import is_running, reply, sse, wait_for

HEAD = """
profiles: {sandbox: {disposable: true}}
users: {bob: {headers: {Authorization: Bearer key-of-bob-himself}, check: {target: api, path: /me}}}
"""
CLIENT = """
import sys, httpx
URL = sys.argv[1]
api = httpx.Client(base_url=URL, headers={"Authorization": "Bearer key-of-the-suite-1"}, trust_env=False, timeout=60)
"""


def run(project, server, script, more="", denied="[bob, anonymous, forged]", verdict="pass", target="api", head=""):
    server.routes["/me"] = guarded(lambda request: reply({"name": who(request)}))
    project.write("suite.py", CLIENT.encode() + project.write("body.py", script).read_bytes())
    command = f'[{sys.executable}, suite.py, "${{{{ suite.url }}}}"]'
    outcome = project.run(
        f"{HEAD}{head}\ntests: [{{id: {verdict}-it, suite: {{target: {target}, run: {command}{more}}}, denied: {denied}}}]"
    )
    assert "key-of-the-suite-1" not in outcome.everything
    return outcome


def who(request):
    return {"Bearer key-of-the-suite-1": "suite", "Bearer key-of-bob-himself": "bob"}.get(
        request.headers.get("authorization")
    )


def guarded(route):
    return lambda request: route(request) if who(request) else reply({}, 401)


def reply_with(value):
    return lambda request: reply(value)


def gaps(outcome):
    return {f"{caveat['kind']}: {caveat['subject']}" for caveat in outcome.results["caveats"]}


@pytest.mark.heavy
def test_what_passes_through_is_what_was_sent(project, server):
    blob = bytes(range(256)) * 4
    server.routes |= {
        "/echo": guarded(
            lambda request: reply(
                {"digest": hashlib.sha256(request.body).hexdigest(), **request.headers} | {"authorization": ""}
            )
        ),
        "/packed": reply(gzip.compress(b"tea" * 99), Content_Encoding="gzip"),
        "/moved": reply(status=302, Location=f"{server.url}/ok", Set_Cookie="seen=1; Domain=example.com; Path=/"),
        "/events": guarded(sse(*range(400), gap=0.05)),
    }
    outcome = run(
        project,
        server,
        f"""
        import hashlib, time, concurrent.futures
        def echo(content):
            got = api.post("/echo", content=content, headers={{"Origin": URL, "Referer": URL + "/a"}}).json()
            assert (got["digest"], got["origin"], got["referer"]) == (hashlib.sha256(content).hexdigest(), "{server.url}", "{server.url}/a")
        list(concurrent.futures.ThreadPoolExecutor(8).map(echo, [{blob!r}] * 24))
        echo(bytes(33 * 2**20))
        assert api.get("/packed").text == "tea" * 99 and api.head("/ok").status_code == 200
        assert api.get("/moved").headers["location"] == URL + "/ok" and api.cookies["seen"] == "1"
        api.cookies.clear()
        began = time.monotonic()
        with api.stream("GET", "/events") as stream:
            assert next(stream.iter_lines()) == "data: 0"
        assert httpx.get(URL + "/store", trust_env=False).status_code == 401
        """,
    )
    assert gaps(outcome) == {"blind: a large body of POST /echo"}
    assert [who(request) for request in server.sent("/echo")] == [None, None] + ["suite"] * 25
    assert {request.body for request in server.sent("/echo")[:3]} == {blob}


def test_a_websocket_is_tried_and_then_passed_on(project, server):
    def gate(connection, request):
        return None if "key-of-" in request.headers.get("Authorization", "")[:14] else connection.respond(401, "")

    with serve(
        lambda socket: [socket.send(text.upper()) for text in socket], "127.0.0.1", 0, process_request=gate
    ) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        script = """
            from websockets.sync.client import connect
            with connect(URL.replace("http", "ws") + "/chat", additional_headers=api.headers.items(), proxy=None) as socket:
                for word in ("tea", "milk"):
                    socket.send(word)
                    assert socket.recv() == word.upper()
        """
        head = f"targets: {{chat: {{url: 'http://127.0.0.1:{sockets.socket.getsockname()[1]}'}}}}"
        run(project, server, script, denied="[anonymous]", target="chat", head=head)


def notes(server, lists_all=False, needs_token=False):
    kept, numbers = {}, itertools.count(1)

    def many(request):
        if request.method == "GET":
            return reply([note for note in kept.values() if lists_all or note["owner"] == who(request)])
        if needs_token and request.headers.get("x-nonce") != who(request):
            return reply({}, 403)
        kept[key] = {"id": (key := next(numbers)), "owner": who(request), **request.json}
        server.routes[f"/notes/{key}"] = guarded(lambda again: one(key, again))
        return reply(kept[key], 201)

    def one(key, request):
        if kept.get(key, {}).get("owner") != who(request):
            return reply({}, 404)
        return reply(kept.pop(key) if request.method == "DELETE" else kept[key])

    server.routes |= {
        "/notes": guarded(many),
        "/app.js": reply("let a", Content_Type="text/javascript"),
        "/page": reply("<p>Hello"),
    }
    return kept


NOTES = """
    api.headers["X-Nonce"] = "suite"
    for path in ("/notes", "/app.js", "/page"):
        api.get(path)
    note = api.post("/notes", json={"text": "Order green tea", "status": "completed"}).json()["id"]
    api.get("/notes")
    api.delete(f"/notes/{note}").raise_for_status()
"""


@pytest.mark.heavy
def test_a_list_that_was_empty_at_first_is_tried_again(project, server):
    notes(server, lists_all=True)
    reason = run(project, server, NOTES, verdict="fail").rows["fail-it"]["reason"]
    assert (
        'GET /notes: bob got what the suite wrote: "Order green tea"' in reason and 'shared: ["GET /notes"]' in reason
    )


def test_twins_are_removed_and_what_is_no_data_is_no_gap(project, server):
    kept = notes(server)
    kept[0] = {"owner": "bob", "status": "completed"}
    outcome = run(project, server, NOTES)
    assert list(kept) == [0] and gaps(outcome) == {
        "open: GET /notes as bob",
        "blind: swap of `note` by bob in DELETE /notes/{note}",
    }
    assert not any(b"green tea" in request.body for request in server.requests if who(request) == "bob")


@pytest.mark.heavy
def test_a_refusal_that_may_be_for_want_of_a_token_is_blind(project, server):
    notes(server, needs_token=True)
    head = 'targets: {site: {url: "${{ env.URL }}", shared: [GET /notes]}}'
    outcome = run(project, server, NOTES + '    api.get("/me")', ", except: [GET /me]", target="site", head=head)
    assert gaps(outcome) == {"blind: writes as bob"} and "left out GET /me" in outcome.text


def test_it_may_not_sign_in_as_one_who_is_denied(project, server):
    script = 'api.get("/me", headers={"Authorization": "Bearer key-of-bob-himself"}).raise_for_status()'
    assert "signed in as bob" in run(project, server, script, verdict="error").rows["error-it"]["reason"]


@pytest.mark.heavy
def test_a_signal_ends_it_and_keeps_what_was_found(project, server):
    project.write(
        "suite.sh",
        'curl -s --noproxy "*" -H "Authorization: Bearer key-of-the-suite-1" "$1/ok"; sleep 60 & echo $! > pid; wait',
    )
    project.declare(
        HEAD + 'tests: [{id: S1, suite: {target: api, run: [sh, suite.sh, "${{ suite.url }}"]}, denied: [anonymous]}]'
    )
    process = project.start("matrix", "run", "--out", "out")
    wait_for(lambda: (project.path / "pid").exists() and (project.path / "pid").read_text())
    process.send_signal(signal.SIGINT)
    outcome = project.finish(process)
    assert outcome.code == 130 and "GET /ok: anonymous got through" in outcome.rows["S1"]["reason"]
    assert not is_running((project.path / "pid").read_text())


@pytest.mark.heavy
def test_what_a_suite_cannot_do_is_refused_before_the_run(project):
    project.declare("""
        tests:
          - {id: a, suite: {target: api, run: "true"}}
          - {id: b, suite: {target: api, run: "true"}, denied: [cross_site]}
          - {id: c, shell: [echo, "${{ suite.url }}"]}
    """)
    said = project.matrix("validate").text
    assert all(
        words in said for words in (":2: a `suite` needs `denied`", "not `cross_site`", ":4: `suite.url` has a value")
    )
    held = project.run('tests: [{id: not_run-it, suite: {target: api, run: "touch ran"}, denied: [anonymous]}]')
    assert "disposable: true" in held.text and not (project.path / "ran").exists()


@pytest.mark.heavy
def test_what_a_user_had_before_is_not_taken_for_a_twin(project, server):
    spaces = {"bob": 2}

    def one(request):
        if spaces.get(who(request)) != int(request.path.rpartition("/")[2]):
            return reply({}, 404)
        return reply({"id": spaces.pop(who(request))})

    server.routes |= dict.fromkeys(("/spaces/2", "/spaces/3"), guarded(one))
    server.routes["/spaces"] = guarded(lambda request: reply({"id": spaces.setdefault(who(request), 3)}))
    run(project, server, 'api.delete("/spaces/%d" % api.post("/spaces").json()["id"]).raise_for_status()')
    assert spaces == {"bob": 2}


@pytest.mark.parametrize("path", ["/notes?search=green", "/export"])
@pytest.mark.heavy
def test_a_search_and_an_archive_may_leak_too(project, server, path):
    kept = notes(server)
    own = server.routes["/notes"]
    server.routes["/notes"] = lambda request: (
        reply(list(kept.values())) if who(request) and "search" in request.target else own(request)
    )
    server.routes["/export"] = guarded(lambda request: reply(gzip.compress(str(kept).encode() * 9)))
    script = f"""
        api.post("/notes", json={{"text": "Order green tea"}})
        api.get("/notes"), api.get("{path}")
    """
    assert "bob got what the suite wrote" in run(project, server, script, verdict="fail").rows["fail-it"]["reason"]


def test_what_was_tried_as_no_user_is_named_and_an_echo_is_no_leak(project, server):
    notes(server)
    code = "qWeRtYuIoPaSdFgHjKlZxCvB"
    server.routes |= {
        "/purge": guarded(reply_with({})),
        "/invites": guarded(reply_with({"link": f"/invite/{code}"})),
        f"/invite/{code}": reply({"ok": True}),
        "/find": guarded(reply_with({"term": "Order green tea"})),
        "/staff.csv": guarded(reply_with("name,pay")),
    }
    script = """
        note = api.post("/notes", json={"text": "Order green tea"}).json()["id"]
        api.post("/purge", json={"ids": [note]}), api.get("/staff.csv"), api.get("/find?term=Order+green+tea")
        httpx.get(URL + api.post("/invites").json()["link"], trust_env=False)
    """
    outcome = run(project, server, script)
    assert gaps(outcome) == {
        "blind: `ids` of POST /purge",
        "open: GET /find as bob",
        "open: GET /invite/{id} as anonymous",
    }
    assert "not tried as a user: GET /staff.csv, POST /invites, POST /notes, POST /purge" in outcome.text


def test_a_token_that_the_suite_got_and_printed_is_masked(project, server):
    server.routes["/login"] = reply({"token": (token := "4090c1f27be35a68d07b")})
    outcome = run(project, server, 'sys.exit(api.post("/login").json()["token"])', denied="[bob]", verdict="fail")
    assert token not in outcome.everything
