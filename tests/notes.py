"""A multi-user service with access bugs to switch on, as routes of the test server."""

import base64
import hmac
import json
import re
import secrets
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl

from tests.support import reply

BUGS = {
    "any_reader": "read",
    "tells_anyway": "read",
    "unsigned_jwt": "read",
    "unchecked_signature": "read",
    "any_editor": "edit",
    "deletes_first": "delete",
    "no_csrf": "create",
    "open_create": "create",
    "any_admin": "stats",
    "key_prefix": "export",
}
"""Each bug, and a row of ROWS that must find it."""
KEY = "export-key-5f1c9e7a22b04d68"
DEFINITIONS = """
secrets: {key: {env: KEY}}
targets: {app: {url: "${{ env.URL }}"}}
witnesses: {notes: {as: admin, http: {target: app, path: /all}, select: $.notes}}
flows:
  token:
    with: [name]
    steps:
      - {http: {target: app, path: /token, json: {name: "${{ vars.name }}"}}, capture: {token: {json: $.token}}}
  note:
    steps: [{http: {target: app, path: /notes, json: {text: private words}}, capture: {id: {json: $.id}}}]
x-bearer: &bearer {headers: {Authorization: "Bearer ${{ user.token }}"}, sign_out: [{http: {target: app, path: /out}}]}
x-form: &form
  - http: {target: app, path: /login, form: {name: carol}}
    capture: {csrf: {json: $.csrf}}
users:
  alice: {<<: *bearer, sign_in: [{use: token, with: {name: alice}}]}
  bob: {<<: *bearer, sign_in: [{use: token, with: {name: bob}}]}
  admin: {<<: *bearer, sign_in: [{use: token, with: {name: admin}}]}
  carol: {sign_in: *form}
  robot: {headers: {X-Key: "${{ secrets.key }}"}}
x-note: &note {target: app, path: "/notes/${{ vars.id }}"}
"""
ROWS = """
tests:
  - {id: read, as: alice, steps: [{use: note}, {http: *note, denied: [bob, forged], expect: {json: {$.text: private words}}}]}
  - id: edit
    as: alice
    steps: [{use: note}, {http: {<<: *note, method: PUT, json: {text: new}}, denied: [bob], expect: {changed: [notes]}}]
  - id: delete
    as: bob
    steps: [{use: note}, {http: {<<: *note, method: DELETE}, denied: [alice], expect: {changed: [notes]}}]
  - id: create
    as: carol
    http: {target: app, path: /notes, form: {text: x, csrf: "${{ user.csrf }}"}}
    denied: [anonymous, forged, cross_site]
    expect: {changed: [notes]}
  - {id: stats, as: admin, http: {target: app, path: /stats}, denied: [alice, carol]}
  - {id: export, as: robot, http: {target: app, path: /export}, denied: [anonymous, forged]}
"""


def _encoded(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _signature(signed):
    return _encoded(hmac.digest(KEY.encode(), signed.encode(), "sha256"))


class Notes(dict):
    """Takes the place of the server's routes."""

    def __init__(self, bug=""):
        super().__init__()
        self.bug, self.notes, self.sessions, self.live, self.issued = bug, {}, {}, set(), []

    def get(self, path, default=None):
        return super().get(path, self.answer)

    def user_of(self, request):
        cookie = SimpleCookie(request.headers.get("cookie", "")).get("session")
        if cookie and cookie.value in self.sessions:
            return self.sessions[cookie.value]
        try:
            head, claims, mark = request.headers.get("authorization", "").removeprefix("Bearer ").split(".")
            header, body = (json.loads(base64.urlsafe_b64decode(part + "==")) for part in (head, claims))
        except ValueError:
            return None, None
        unsigned = self.bug == "unsigned_jwt" and header["alg"] == "none"
        trusted = mark == _signature(f"{head}.{claims}") or unsigned or (self.bug == "unchecked_signature" and mark)
        return body["sub"] if trusted else None, None

    def answer(self, request):
        is_json = "json" in request.headers.get("content-type", "")
        sent = request.json if is_json else dict(parse_qsl(request.body.decode()))
        if request.path == "/token":
            claims = {"sub": sent["name"], "jti": secrets.token_hex(4)}
            signed = ".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
            self.issued.append(token := f"{signed}.{_signature(signed)}")
            self.live.add(token)
            return reply({"token": token})
        if request.path == "/login":
            session, csrf = secrets.token_hex(16), secrets.token_hex(8)
            self.sessions[session] = sent["name"], csrf
            self.issued += [session, csrf]
            return reply({"csrf": csrf}, Set_Cookie=f"session={session}; Path=/")
        if request.path == "/export":
            given = request.headers.get("x-key", "")
            return reply({}, 200 if given == KEY or (self.bug == "key_prefix" and given[:12] == KEY[:12]) else 401)
        user, csrf = self.user_of(request)
        if not user and not (self.bug == "open_create" and request.path == "/notes"):
            return reply({}, 401)
        if csrf and request.method != "GET" and sent.get("csrf") != csrf and self.bug != "no_csrf":
            return reply({}, 403)
        return self.act(request, user, sent)

    def act(self, request, user, sent):
        if request.path == "/out":
            self.live.remove(request.headers["authorization"].removeprefix("Bearer "))
            return reply({})
        if request.path in ("/all", "/stats"):
            return reply({"notes": self.notes}) if user == "admin" or self.bug == "any_admin" else reply({}, 403)
        if request.path == "/notes":
            self.notes[name := secrets.token_hex(3)] = {"owner": user, "text": sent["text"]}
            return reply({"id": name}, 201)
        found = re.fullmatch(r"/notes/(\w+)", request.path)
        if not (note := found and self.notes.get(found[1])):
            return reply({}, 404)
        allowed = user == note["owner"] or self.bug == {"GET": "any_reader", "PUT": "any_editor"}.get(request.method)
        if request.method == "DELETE" and (allowed or self.bug == "deletes_first"):
            del self.notes[found[1]]
        if not allowed:
            return reply(note if self.bug == "tells_anyway" else {}, 404)
        note.update(sent)
        return reply(note)
