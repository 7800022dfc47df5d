"""Launcher: people ask for access to a team, and that team's admin decides."""

from typing import Any

from workspace import faults, web
from workspace.web import Refusal, Request

app = web.App("launcher")
ADMINS = {"demo": "platform", "treasurer": "finance"}
requests: dict[str, dict[str, Any]] = {
    "REQ-1": {"id": "REQ-1", "team": "platform", "person": "tester-1", "state": "approved", "grants": 1},
    "REQ-2": {"id": "REQ-2", "team": "platform", "person": "tester-2", "state": "pending", "grants": 0},
    "REQ-3": {"id": "REQ-3", "team": "platform", "person": "tester-3", "state": "pending", "grants": 0},
    "REQ-4": {"id": "REQ-4", "team": "finance", "person": "tester-4", "state": "pending", "grants": 0},
}


def in_scope(request: Request) -> dict[str, dict[str, Any]]:
    team = ADMINS.get(request.owner, "platform" if faults.on("launcher_skips_admin_check") else None)
    if team is None:
        raise Refusal(403, "admin_required")
    return {name: entry for name, entry in requests.items() if entry["team"] == team}


@app.route("GET /assistant/requests")
def pending(request: Request) -> Any:
    return {"requests": [entry for entry in in_scope(request).values() if entry["state"] == "pending"]}


@app.route("POST /assistant/requests/{request}/approve")
def approve(request: Request) -> Any:
    if not (entry := in_scope(request).get(request.data["request"])):
        raise Refusal(404, "request_not_found")
    if entry["state"] == "pending":
        entry.update(state="approved", grants=entry["grants"] + 1)
    return entry


@app.route("DELETE /admin/requests/{request}")
def hard_delete(request: Request) -> Any:
    if request.data["request"] not in in_scope(request):
        raise Refusal(404, "request_not_found")
    return requests.pop(request.data["request"])


@app.route("GET /admin/requests")
def everything(_: Request) -> Any:
    return {"requests": list(requests.values())}


main = app.serve
