"""JSON over HTTP, with a correlation id on every request and in every log line."""

import hashlib
import hmac
import http.client
import json
import os
import re
import socketserver
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from workspace import config, faults

LOG: deque[str] = deque(maxlen=5000)
current = threading.local()


def log(service: str, message: str) -> None:
    LOG.append(line := f"{service} correlation_id={getattr(current, 'correlation_id', '-')} {message}")
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


class Refusal(Exception):
    def __init__(self, status: int, code: str) -> None:
        self.status, self.code = status, code


@dataclass
class Request:
    headers: Message
    data: dict[str, Any]
    """The query, the JSON body and the path's parameters, together."""

    def text(self, name: str) -> str:
        if not isinstance(value := self.data.get(name), str) or not value:
            raise Refusal(400, f"{name}_required")
        return value

    @property
    def owner(self) -> str:
        return self.headers.get("X-Owner", "")

    @property
    def bearer(self) -> str:
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def require(self, token_name: str) -> None:
        if not hmac.compare_digest(self.bearer.encode(), config.token(token_name).encode()):
            raise Refusal(401, "unauthorized")


Handler = Callable[[Request], Any]
"""Returns JSON, a page as text, or an iterator of events, which are streamed as NDJSON."""


class App:
    def __init__(self, name: str) -> None:
        self.name = name
        self.routes: dict[str, tuple[Handler, str | None]] = {}
        self.headers: dict[str, str] = {}
        self.calls: list[str] = []
        """Every request but the operator's own, whether or not it was served."""
        self.route("GET /healthz", None)(lambda _: {"service": name, "status": "ok"})
        self.route("GET /admin/log")(lambda _: {"log": "\n".join(list(LOG))})
        self.route("GET /admin/calls")(lambda _: {"calls": (calls := list(self.calls)), "total": len(calls)})

    def route(self, route: str, token: str | None = "INTERNAL_TOKEN") -> Callable[[Handler], Handler]:
        """A route needs the internal token unless it says otherwise."""

        def register(handler: Handler) -> Handler:
            self.routes[route] = handler, token
            return handler

        return register

    def handle(self, method: str, path: str, request: Request) -> Any:
        if not path.startswith(("/admin/", "/healthz")):
            self.calls.append(f"{method} {path}")
        for route, (handler, token) in self.routes.items():
            if found := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route), f"{method} {path}"):
                if token:
                    request.require(token)
                request.data |= found.groupdict()
                return handler(request)
        raise Refusal(404, "no_such_route")

    def server(self, port: int) -> "Server":
        server = Server((os.environ.get("WORKSPACE_BIND", "127.0.0.1"), port), _Connection)
        server.app = self
        return server

    def serve(self) -> None:
        config.token("INTERNAL_TOKEN")
        self.server(int(os.environ.get("PORT") or urlsplit(config.own_url(self.name)).port or 80)).serve_forever()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128
    app: App


class _Connection(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def _answer(self, path: str, query: str) -> tuple[int, Any]:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"{}")
            request = Request(self.headers, {**dict(parse_qsl(query)), **body})
        except (ValueError, TypeError):
            return 400, {"error": "body_must_be_a_json_object"}
        try:
            return 200, self.server.app.handle(self.command, path, request)
        except Refusal as refusal:
            return refusal.status, {"error": refusal.code}

    def _serve(self) -> None:
        given, app, url = self.headers.get("X-Correlation-Id", ""), self.server.app, urlsplit(self.path)
        current.correlation_id = given if re.fullmatch(r"[\w./-]{1,80}", given) else os.urandom(6).hex()
        status, answer = (200, {}) if self.command == "OPTIONS" else self._answer(url.path, url.query)
        credentials = f" authorization={self.headers.get('Authorization')}" if faults.on("token_in_log") else ""
        log(app.name, f"{self.command} {url.path} {status}{credentials}")
        streamed, page = isinstance(answer, Iterator), isinstance(answer, str)
        kind = "application/x-ndjson" if streamed else "text/html; charset=utf-8" if page else "application/json"
        try:
            self.send_response_only(status)
            for name, value in {
                "Content-Type": kind,
                "X-Correlation-Id": current.correlation_id,
                **app.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            for part in answer if streamed else [answer]:
                self.wfile.write((str(part) if page else json.dumps(part, ensure_ascii=False) + "\n").encode())
        except ConnectionError:
            log(app.name, "the caller hung up")

    do_GET = do_POST = do_PATCH = do_DELETE = do_OPTIONS = _serve


def stream(method: str, url: str, headers: Mapping[str, str], body: Any = None) -> Iterator[Any]:
    """Send a request now, and give the lines of its answer as they come. An error status is raised as a Refusal."""
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    sent = {"Content-Type": "application/json", **headers}
    if hasattr(current, "correlation_id") and not faults.on("correlation_id_dropped"):
        sent["X-Correlation-Id"] = current.correlation_id
    try:
        connection = connect(parts.netloc, timeout=120)
        connection.request(method, parts.path or "/", None if body is None else json.dumps(body).encode(), sent)
        response = connection.getresponse()
    except (OSError, http.client.HTTPException):
        raise Refusal(502, "peer_unreachable") from None
    if response.status >= 400:
        found = re.search(r'"error": "(\w+)"', response.read().decode(errors="replace"))
        raise Refusal(response.status, found[1] if found else "peer_failed")
    return (
        map(json.loads, response) if "ndjson" in response.getheader("Content-Type", "") else iter([json.load(response)])
    )


def call(method: str, url: str, headers: Mapping[str, str], body: Any = None) -> Any:
    return next(stream(method, url, headers, body))


def internal(owner: str = "") -> dict[str, str]:
    """The headers of a call from one trusted service to another."""
    return {"Authorization": f"Bearer {config.token('INTERNAL_TOKEN')}", "X-Owner": owner}


def build_digest(folder: Path) -> str:
    """What `find . -type f | cut -c3- | LC_ALL=C sort | xargs sha256sum | sha256sum` prints in a folder."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    listing = "".join(f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    return hashlib.sha256(listing.encode()).hexdigest()
