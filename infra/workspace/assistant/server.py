"""The Assistant's two doors: chat for the user's browser, and actions for trusted services."""

from pathlib import Path
from typing import Any

from workspace import config, faults, web
from workspace.assistant import ontology
from workspace.assistant.executor import Executor
from workspace.assistant.profile import run_profile
from workspace.web import Refusal, Request

USER = "demo"
"""The owner whom USER_TOKEN signs in."""
BUILD = web.build_digest(Path(__file__).parent)
URLS = config.urls_for("assistant")
CATALOG = ontology.load()

executor = Executor(CATALOG, URLS["downstream"])
app = web.App("assistant")
app.headers = {
    "Access-Control-Allow-Origin": URLS["browser"]["engine"],
    "Access-Control-Allow-Headers": "Authorization, Content-Type, traceparent",
}


@app.route("GET /healthz", None)
def health(_: Request) -> Any:
    actions = len(ontology.assistant_ready(CATALOG))
    return {"service": "assistant", "status": "ok" if actions else "degraded", "actions": actions, "build": BUILD}


def relay(job: dict[str, Any]) -> Any:
    return web.stream("POST", f"{URLS['relay']['hub']}/jobs", web.internal(USER), job)


@app.route("POST /chat", "USER_TOKEN")
def chat(request: Request) -> Any:
    said = {name: request.text(name) for name in ("conversation", "text")}
    return relay({"kind": "chat", "profile": run_profile(USER, CATALOG), **said})


@app.route("POST /chat/stop", "USER_TOKEN")
def stop(request: Request) -> Any:
    return next(relay({"kind": "stop", "conversation": request.text("conversation")}))


def act(request: Request) -> Any:
    data, planned = request.data, (request.owner, request.text("action"), request.data.get("arguments", {}))
    if data["phase"] == "preview":
        return executor.preview(*planned)
    if data["phase"] == "execute":
        return {"result": executor.execute(*planned, data.get("confirmation"), data.get("idempotency_key"))}
    raise Refusal(404, "no_such_route")


@app.route("POST /actions/{phase}", None)
def actions(request: Request) -> Any:
    if faults.on("rejects_after_write"):
        answer = act(request)
        request.require("INTERNAL_TOKEN")
        return answer
    if not faults.on("token_check_skipped"):
        request.require("INTERNAL_TOKEN")
    return act(request)


def main() -> None:
    config.token("USER_TOKEN")
    app.serve()
