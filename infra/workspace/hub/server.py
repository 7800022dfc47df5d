"""Workers only call out: they poll for jobs, post events, and ask for actions. The Hub says whose they are."""

import contextlib
import queue
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workspace import config, faults, web
from workspace.web import Refusal, Request

app = web.App("hub")
BUILD = web.build_digest(Path(__file__).parents[1 if faults.on("stale_build") else 0])
RELAY_IS_ON = not faults.on("hub_degraded")


@dataclass
class Worker:
    id: str
    owner: str
    workspace: str
    jobs: queue.Queue[dict[str, Any]] = field(default_factory=queue.Queue)
    last_poll: float = float("-inf")

    @property
    def connected(self) -> bool:
        return time.monotonic() - self.last_poll < 15


codes: dict[str, str] = {}
"""The owner that each unused pairing code is for."""
workers: dict[str, Worker] = {}
"""By token."""
events: dict[str, queue.Queue[dict[str, Any]]] = {}
"""By job."""


def calling_worker(request: Request) -> Worker:
    if request.bearer not in workers:
        raise Refusal(401, "unauthorized")
    return workers[request.bearer]


@app.route("GET /healthz", None)
def health(_: Request) -> Any:
    return {"service": "hub", "status": "ok" if RELAY_IS_ON else "degraded", "build": BUILD}


@app.route("POST /pairings")
def offer_pairing(request: Request) -> Any:
    codes[code := secrets.token_hex(12)] = request.text("owner")
    return {"code": code}


@app.route("POST /workers", None)
def pair(request: Request) -> Any:
    take = codes.get if faults.on("pairing_code_reusable") else codes.pop
    workspace = request.text("workspace")
    if not (owner := take(request.text("code"), None)):
        raise Refusal(403, "pairing_code_invalid")
    worker = workers[token := secrets.token_hex(16)] = Worker(secrets.token_hex(4), owner, workspace)
    return {"id": worker.id, "owner": owner, "token": token}


@app.route("GET /workers")
def list_workers(_: Request) -> Any:
    known = list(workers.values())
    return {
        "workers": [{"id": w.id, "owner": w.owner, "workspace": w.workspace, "connected": w.connected} for w in known]
    }


@app.route("DELETE /worker", None)
def unpair(request: Request) -> Any:
    return {"unpaired": workers.pop(request.bearer, calling_worker(request)).id}


@app.route("GET /worker/jobs", None)
def next_job(request: Request) -> Any:
    worker = calling_worker(request)
    worker.last_poll = time.monotonic()
    with contextlib.suppress(queue.Empty):
        return worker.jobs.get(timeout=10)
    return {}


@app.route("POST /worker/jobs/{job}", None)
def post_event(request: Request) -> Any:
    calling_worker(request)
    events.get(request.data["job"], queue.Queue()).put(request.data.get("event", {}))
    return {}


@app.route("POST /relay/actions/{phase}", None)
def relay_action(request: Request) -> Any:
    owner = calling_worker(request).owner
    if faults.on("owner_header_trusted"):
        owner = request.owner or owner
    if (phase := request.data.pop("phase")) not in ("preview", "execute"):
        raise Refusal(404, "no_such_route")
    assistant = config.urls_for("hub")["internal"]["assistant"]
    return web.call("POST", f"{assistant}/actions/{phase}", web.internal(owner), request.data)


def dispatch(owner: str, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    worker = next((w for w in reversed(list(workers.values())) if w.owner == owner and w.connected), None)
    if not worker or not RELAY_IS_ON:
        raise Refusal(503, "no_worker_connected")
    inbox = events[job_id := secrets.token_hex(8)] = queue.Queue()
    worker.jobs.put({**job, "id": job_id, "correlation_id": web.current.correlation_id})

    def relayed() -> Iterator[dict[str, Any]]:
        try:
            with contextlib.suppress(queue.Empty):
                while not (event := inbox.get(timeout=120)).get("done"):
                    yield event
                yield event
        finally:
            del events[job_id]

    return relayed()


@app.route("POST /jobs")
def start_job(request: Request) -> Any:
    return dispatch(request.owner, request.data)


@app.route("GET /admin/worker")
def worker_status(request: Request) -> Any:
    """What an owner's worker says of its own processes, and its log."""
    return next(dispatch(request.owner, {"kind": "status"}))


def main() -> None:
    codes[config.token("PAIRING_CODE")] = "demo"
    app.serve()
