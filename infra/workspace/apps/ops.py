"""Ops: cards in projects, and comments on cards."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from workspace import faults, web
from workspace.web import Refusal, Request

app = web.App("ops")
ENTITLEMENTS = {"demo": {"sandbox"}, "guest": {"sandbox"}, "treasurer": {"finance"}}
cards: dict[str, dict[str, Any]] = {
    "OPS-1": {"id": "OPS-1", "project": "sandbox", "title": "Настроить стенд", "comments": []},
    "OPS-2": {"id": "OPS-2", "project": "finance", "title": "Закрыть квартал", "comments": []},
    "OPS-3": {"id": "OPS-3", "project": "sandbox", "title": "Проверить релиз", "comments": []},
}
numbers = itertools.count(len(cards) + 1)
answers: dict[tuple[str, str], Any] = {}
"""By owner and idempotency key."""
lock = threading.Lock()


def entitled(request: Request, project: str) -> str:
    if request.headers.get("X-Forwarded-For") == "127.0.0.1" and faults.on("loopback_trusted"):
        return project
    if project not in ENTITLEMENTS.get(request.owner, ()) and not faults.on("entitlements_skipped"):
        raise Refusal(403, "project_not_entitled")
    return project


def card_of(request: Request) -> dict[str, Any]:
    if not (card := cards.get(request.data["card"])):
        raise Refusal(404, "card_not_found")
    entitled(request, card["project"])
    return card


def once(request: Request, write: Callable[[], Any]) -> Any:
    """A write that is sent again under the same key gets its first answer."""
    if not (key := request.headers.get("Idempotency-Key")):
        raise Refusal(400, "write_requires_idempotency_key")
    with lock:
        if (request.owner, key) not in answers or faults.on("idempotency_ignored"):
            answers[request.owner, key] = write()
        return answers[request.owner, key]


@app.route("GET /projects/{project}/cards")
def recent(request: Request) -> Any:
    project = entitled(request, request.data["project"])
    return {"cards": [card for card in reversed(list(cards.values())) if card["project"] == project][:5]}


@app.route("GET /projects")
def projects(request: Request) -> Any:
    return {"projects": sorted(ENTITLEMENTS.get(request.owner, ()))}


@app.route("GET /projects/{project}/cards/{card}")
def one(request: Request) -> Any:
    project, card = entitled(request, request.data["project"]), cards.get(request.data["card"])
    if not card or (card["project"] != project and not faults.on("card_of_any_project")):
        raise Refusal(404, "card_not_found")
    return card


@app.route("GET /search")
def search(request: Request) -> Any:
    projects, wanted = ENTITLEMENTS.get(request.owner, ()), request.text("title")
    visible = [card for card in list(cards.values()) if card["project"] in projects or faults.on("search_shows_all")]
    return {"cards": [card for card in visible if wanted in card["title"]]}


@app.route("POST /projects/{project}/cards")
def create(request: Request) -> Any:
    project, title = entitled(request, request.data["project"]), request.text("title")

    def write() -> Any:
        name = f"OPS-{next(numbers)}"
        if faults.on("card_id_from_request"):
            name = str(request.data.get("id", name))
        if not faults.on("card_not_saved"):
            cards[name] = {"id": name, "project": project, "title": title, "comments": []}
        return {"id": name}

    return once(request, write)


@app.route("POST /cards/{card}/comments")
def comment(request: Request) -> Any:
    card, text = card_of(request), request.text("text")

    def write() -> Any:
        if not faults.on("comment_not_saved"):
            card["comments"].append(text)
        return {"card": card["id"]}

    return once(request, write)


@app.route("DELETE /cards/{card}")
def delete(request: Request) -> Any:
    return cards.pop(card_of(request)["id"])


@app.route("GET /admin/cards")
def everything(_: Request) -> Any:
    return {"cards": list(cards.values()), "total": len(cards)}


main = app.serve
