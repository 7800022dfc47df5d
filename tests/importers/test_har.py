import base64
import json
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matrix.language.errors import UsageError
from tests.conftest import FUZZ
from tests.strategies import made_of, mutated, nested
from tests.support import reply, traces_of

APP = "https://app.example.com"
PASSWORD, TOKEN, SESSION, CSRF = (
    "correct horse/7",
    "tk9Zr4Lq81xWm2Vb7Ne5",
    "s3ss10n8Hq2xLw9Kd4Pf",
    "c5rf7Yt2Mn8Bv4Xz1Qa6",
)


def entry(route, sent=None, got=None, status=200, headers=None, gives=None, origin=APP):
    """`sent` is JSON, or a form as a list of pairs. `got` is JSON, or a page as text."""
    method, path = route.split()
    request = {"method": method, "url": origin + path, "headers": pairs(headers)}
    if isinstance(sent, list):
        request["postData"] = {"mimeType": "application/x-www-form-urlencoded", "text": urlencode(sent)}
    elif sent is not None:
        request["postData"] = {"mimeType": "application/json", "text": json.dumps(sent)}
    page = isinstance(got, str)
    content = {"mimeType": "text/html" if page else "application/json", "text": got if page else json.dumps(got)}
    return {"request": request, "response": {"status": status, "headers": pairs(gives), "content": content}}


def pairs(headers):
    return [{"name": name, "value": value} for name, value in (headers or {}).items()]


def har(*entries):
    return {"log": {"version": "1.2", "entries": list(entries)}}


def posted(route, kind, text):
    made = entry(route, headers=BEARER)
    made["request"]["postData"] = {"mimeType": kind, "text": text}
    return made


BEARER, COOKIE = {"Authorization": f"Bearer {TOKEN}"}, {"Cookie": f"sid={SESSION}"}
SPA = har(
    entry("GET /", got="<html>"),
    entry("GET /app.js", got=""),
    entry("POST /collect", {"token": TOKEN}, origin="https://metrics.example.net"),
    entry("POST /api/login", {"email": "a@example.com", "password": "wrong"}, status=401),
    entry("POST /api/login", {"email": "a@example.com", "password": PASSWORD}, {"token": TOKEN, "user": {"id": 4}}),
    entry("GET /api/notes", got=[], headers=BEARER),
    entry("GET /api/notes", got=[], headers=BEARER),
    entry("POST /api/notes", {"text": "${{ env.HOME }}", "count": 4}, {"id": 4}, 201, BEARER),
    entry("GET /api/notes/4?page=4", got={"id": 4}, headers=BEARER),
    entry("PUT /api/users/4", {"note_id": 4}, {}, headers=BEARER),
    entry("POST /api/logout", got={}, headers=BEARER),
)
FIELD = f'<input value="{CSRF}" type="hidden" name="_csrf">'
FORMS = har(
    entry("GET /login", got=FIELD),
    entry(
        "POST /login",
        [("user[name]", "al"), ("user[password]", PASSWORD), ("_csrf", CSRF)],
        status=302,
        gives={"Location": "/home", "Set-Cookie": f"sid={SESSION}; HttpOnly"},
    ),
    entry("GET /home", got=FIELD, headers=COOKIE),
    entry("POST /cards", [("_csrf", CSRF), ("a", "1"), ("a", "2")], None, 303, COOKIE, {"Location": "/cards/12"}),
    entry("GET /cards/12.json", got={}, headers=COOKIE),
)


def test_a_token_becomes_a_user_and_ids_become_captures(imported):
    rows = imported(SPA)
    assert list(rows) == ["R1", "R6", "R8", "R9", "R10", "other-is-let-in"]
    assert "Left out 6 of 11" in imported.text and "metrics.example.net: 1" in " ".join(imported.text.split())
    assert "denied" not in rows["R1"] and rows["R6"]["denied"] == ["anonymous", "forged"]
    assert rows["R8"]["writes"] and rows["R8"]["http"]["json"] == {"text": "$${{ env.HOME }}", "count": 4}
    assert rows["R8"]["capture"] == {"note_id": {"json": "$.id"}} and rows["R8"]["expect"] == {"status": 201}
    assert rows["R9"]["http"]["path"] == "/api/notes/${{ needs.R8.note_id }}?page=4" and "other" in rows["R9"]["denied"]
    # The same number is the user's id in the path, and it stays the owner's when another user tries it.
    assert rows["R10"]["http"]["path"] == "/api/users/${{ users.owner.user_id }}"
    assert rows["R10"]["http"]["json"] == {"note_id": "${{ needs.R8.note_id }}"}
    owner = imported.file["users"]["owner"]
    assert owner["headers"] == {"Authorization": "Bearer ${{ user.token }}"} and "sign_out" in owner
    assert not traces_of(PASSWORD, imported.text) and not traces_of(TOKEN, imported.text)


def test_a_recording_runs_on_new_ids_and_tokens_and_finds_the_open_route(project, server):
    tokens = {"Bearer token-of-ann": "ann", "Bearer token-of-ben": "ben"}

    def route(body, status=200, only=None):
        def answer(request):
            if not (user := tokens.get(request.headers.get("authorization"))):
                return reply({}, 401)
            return reply(body, status if only in (None, user) else 404)

        return answer

    server.routes |= {
        "/": reply("shell"),
        "/api/login": lambda request: reply({"token": f"token-of-{request.json['email']}", "user": {"id": 70}}),
        "/api/notes": lambda request: route({"id": 81}, 201 if request.body else 200)(request),
        "/api/notes/81": route({}),
        "/api/users/70": route({}, only="ann"),
        "/api/logout": route({}),
    }
    project.write("app.har", json.dumps(SPA))
    assert project.matrix("import", "app.har", "-o", "matrix.yaml", "--url", server.url).code == 0
    env = {"OWNER_NAME": "ann", "OTHER_NAME": "ben", "OWNER_PASSWORD": "pw-of-ann", "OTHER_PASSWORD": "pw-of-ben"}
    outcome = project.matrix("prove", "--profile", "sandbox", "--out", "out", **env)
    assert [row for row, verdict in outcome.verdicts.items() if verdict != "pass"] == ["R9"]
    assert outcome.code == 1 and len(server.sent("/api/logout")) == 2
    assert [one.json["text"] for one in server.sent("/api/notes") if one.body][-1] == "${{ env.HOME }}"


def test_each_user_gets_a_csrf_token_of_their_own(imported):
    rows = imported(FORMS)
    page, login, home = imported.file["flows"]["sign_in"]["steps"]
    assert login["http"]["form"] == {
        "user[name]": "${{ vars.name }}",
        "user[password]": "${{ vars.password }}",
        "_csrf": "${{ user.csrf }}",
    }
    assert list(page["capture"]) == ["csrf"] and home["http"]["path"] == "/home"
    assert rows["R4"]["http"]["form"] == {"_csrf": "${{ user.csrf_2 }}", "a": ["1", "2"]}
    assert "cross_site" in rows["R4"]["denied"] and rows["R5"]["http"]["path"] == "/cards/${{ needs.R4.card_id }}.json"


@pytest.mark.parametrize(
    ("headers", "user"),
    [
        (COOKIE, {"headers": {"Cookie": "${{ secrets.owner_cookie }}"}}),
        ({"x-api-key": TOKEN}, {"headers": {"X-Api-Key": "${{ secrets.owner_x_api_key }}"}}),
        (
            {"Authorization": "Basic " + base64.b64encode(f"al:{PASSWORD}".encode()).decode()},
            {"basic": {"user": "${{ env.OWNER_NAME }}", "password": "${{ secrets.owner_password }}"}},
        ),
    ],
)
def test_a_credential_from_before_the_recording_is_a_secret(imported, headers, user):
    rows = imported(har(entry("GET /me", got={}, headers=headers)))
    assert rows["R1"]["as"] == "owner" and imported.file["users"]["owner"].items() >= user.items()
    assert not any(traces_of(secret, imported.text) for secret in (PASSWORD, TOKEN, SESSION))


def test_a_recording_with_its_headers_taken_out_says_so(imported):
    stripped = [{**one, "request": {**one["request"], "headers": []}} for one in SPA["log"]["entries"]]
    assert imported(har(*stripped))["R9"]["as"] == "owner" and "sensitive data" in " ".join(imported.text.split())
    assert imported.file["users"]["owner"]["headers"] == {"Authorization": "Bearer ${{ user.token }}"}


def test_a_credential_is_not_written_wherever_it_turns_up(imported):
    key, encoded = "Zk81mQw4Rt7Yp2Ls9Dv3", base64.b64encode(TOKEN.encode()).decode()
    rows = imported(
        har(
            entry(f"GET /files/{TOKEN}/a?next=/b%3Ft%3D{TOKEN}&{TOKEN}&sig={key}", got={}, headers=BEARER),
            entry("POST /a", {TOKEN: [encoded], "pin": 4821, "inner": json.dumps({"secret": "abc"})}, headers=BEARER),
            entry("POST /b", [("new_password", "tiny1"), ("retype", "tiny1")], headers=BEARER | {"X-Odd": key[::-1]}),
            posted("POST /c", "text/xml", "<a><password>hunter</password></a>"),
            posted("POST /d", "application/json", json.dumps({"query": 'mutation { set(password: "hunter") }'})),
            entry("GET /e", got={}, origin=f"https://al:{key.lower()}@app.example.com"),
        )
    )
    assert len(rows) >= 6
    for secret in (TOKEN, key, key[::-1], key.lower(), "4821", "tiny1", "hunter", "abc"):
        assert not traces_of(secret, imported.text), secret


def test_an_item_of_a_list_is_found_by_its_name_or_not_changed_blindly(imported):
    listing = {"items": [{"id": 7, "name": "a'b"}, {"id": 8}]}
    deletes = [entry(f"DELETE /files/{number}", headers=BEARER) for number in (7, 8, 9)]
    rows = imported(har(entry("GET /files", got=listing, headers=BEARER), *deletes))
    assert list(rows["R1"]["capture"].values()) == [{"json": '$.items[?@.name=="a\'b"].id'}, {"json": "$.items[1].id"}]
    assert "todo" not in rows["R2"] and "$.items[1].id" in rows["R3"]["todo"] and "R4 has an id" in imported.text


def test_bodies_are_kept_or_the_row_is_todo(imported):
    part = '--b\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'.format
    upload = part("title", "", "é") + part("file", '; filename="a.txt"', "{}") + "--b--\r\n"
    kind = "multipart/form-data; boundary=b"
    rows = imported(
        har(
            posted("POST /a", kind, upload.format("words")),
            posted("POST /b", kind, upload.format("")),
            posted("PATCH /c", "application/merge-patch+json", '{"price": 1.10, "tiny": 0.10000000000000000001}'),
        )
    )
    assert rows["R1"]["http"]["form"] == {"title": "é"} and rows["R1"]["http"]["files"]["file"]["content"] == "words"
    assert "todo" not in rows["R1"] and "not wholly in the recording" in rows["R2"]["todo"]
    assert "price: 1.10, tiny: 0.10000000000000000001" in imported.text
    assert rows["R3"]["http"]["headers"] == {"Content-Type": "application/merge-patch+json"}


def test_the_origin_and_the_routes_can_be_chosen(imported):
    api, ads = "https://api.example.com", "https://ads.example.net"
    calls = [entry(f"GET /{name}", got={}, headers=BEARER, origin=api) for name in "ab"]
    recording = har(entry("GET /", got="<html>"), *calls, *(entry(f"GET /{n}", origin=ads) for n in "cdef"))
    rows = imported(recording, only=["GET /b"], public=["* /b"])
    assert imported.file["vars"]["app_url"] == api and "R2" not in rows and "denied" not in rows["R3"]
    assert list(imported(recording, origin=APP)) == ["R1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{{"log": {{\n"entries": [{{"token": "{TOKEN}', r"a\.har:2: this is not JSON"),
        (json.dumps(har(entry("GET /", headers={"a b": TOKEN}))), "not a valid name"),
        ('{"log": {}}', "no list `log.entries`"),
        (json.dumps(har(entry("GET /"), {"request": {}})), "entry 2 of `log.entries`: its `request` needs"),
        (json.dumps(har(entry("GET /", status=500))), "no call that succeeded"),
    ],
)
def test_a_bad_recording_is_refused_without_being_quoted(imported, text, message):
    with pytest.raises(UsageError, match=message) as refusal:
        imported(text, "a.har")
    assert TOKEN not in str(refusal.value)


TEXT = made_of(*"/?&=$%'\"\n {", "${{ x }}", "csrf", "password", "login", "4", "POST", "Cookie", "Location", size=4)
JUNK = nested(st.none() | st.booleans() | st.integers(-1, 400) | TEXT, st.sampled_from(["name", "value", "text", "id"]))
EXTRA = st.builds(
    lambda method, path, sent, got, at: (at, entry(f"{method} /{''.join(path.split())}", sent, got, 200, BEARER)),
    st.sampled_from(["GET", "POST"]),
    TEXT,
    st.dictionaries(TEXT, JUNK | st.sampled_from([TOKEN, f"a {TOKEN}"]), max_size=2),
    st.dictionaries(TEXT, JUNK | st.just(TOKEN), max_size=2),
    st.integers(0, 11),
).map(lambda extra: har(*SPA["log"]["entries"][: extra[0]], extra[1], *SPA["log"]["entries"][extra[0] :]))


@settings(max_examples=FUZZ or 40)
@given(mutated(SPA, JUNK) | mutated(FORMS, JUNK) | EXTRA)
def test_any_recording_loads_or_is_refused_and_shows_no_credential(imported, recording):
    try:
        assert imported(json.dumps(recording), "a.har")
        shown = imported.text
    except UsageError as error:
        assert "a.har" in (shown := str(error))
    assert not any(traces_of(secret, shown) for secret in (PASSWORD, TOKEN, SESSION, CSRF))
