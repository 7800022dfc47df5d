"""Pair with the Hub, then take its jobs."""

import os
import signal
import sys
import threading
import time
from typing import Any

from workspace import config, faults, web
from workspace.web import Refusal
from workspace.worker import chat


class Worker:
    def __init__(self) -> None:
        self.hub = config.urls_for("worker")["worker_facing"]["hub"]
        self.workspace = os.environ.get("WORKSPACE_NAME", "local")
        self.runtime, self.connected = "starting", False
        self.headers: dict[str, str] = {}
        self.conversations: dict[str, chat.Conversation] = {}

    def post(self, path: str, body: Any) -> Any:
        return web.call("POST", self.hub + path, self.headers, body)

    def pair(self) -> None:
        paired = self.post("/workers", {"code": config.token("PAIRING_CODE"), "workspace": self.workspace})
        self.headers = {"Authorization": f"Bearer {paired['token']}"}
        if not faults.on("runtime_never_ready"):
            self.runtime = "ready"

    def status(self) -> dict[str, Any]:
        return {"workspace": self.workspace, "runtime": self.runtime, "hub": self.connected}

    def conversation(self, name: str) -> chat.Conversation:
        fresh = chat.Conversation(lambda phase, body: self.post(f"/relay/actions/{phase}", body), self.status)
        return self.conversations.setdefault(name, fresh)

    def work(self, job: dict[str, Any]) -> None:
        def emit(event: Any) -> None:
            self.post(f"/worker/jobs/{job['id']}", {"event": event})

        web.current.correlation_id = job["correlation_id"]
        web.log("worker", f"job {job['kind']}")
        if job["kind"] == "chat":
            reply = self.conversation(job["conversation"]).answer(job["text"], job["profile"], emit)
            for line in reply.splitlines(keepends=True):
                emit({"text": line})
            emit({"done": True})
        elif job["kind"] == "stop":
            self.conversation(job["conversation"]).stop()
            emit({"done": True, "stopped": True})
        else:  # a process's state is the operating system's word, not the worker's
            states = [{"query": query, "pid": child.pid, "exit": child.poll()} for query, child in chat.searches]
            emit({"done": True, "searches": states, "log": "\n".join(list(web.LOG))})

    def run(self) -> None:
        while True:
            try:
                if not self.headers:
                    self.pair()
                job = web.call("GET", f"{self.hub}/worker/jobs", self.headers)
                self.connected = True
            except Refusal as refusal:
                if refusal.status == 403:
                    sys.exit("the Hub refused the pairing code")
                self.connected, job = False, None
                self.headers = {} if refusal.status == 401 else self.headers  # the Hub was restarted
                time.sleep(0.05)
            if job:
                threading.Thread(target=self.work, args=[job], daemon=True).start()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        Worker().run()
    finally:
        for _, child in chat.searches:
            child.kill()
