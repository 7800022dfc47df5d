"""A folder to run the installed command in, and a loopback server to aim it at."""

import base64
import contextlib
import json
import os
import re
import socketserver
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote, quote_plus

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent
TOKEN = "tok-7Qx+9f/Lm2=Zp41wYd"
BASE = """\
version: 1
name: Test
include: [rows.yaml]
secrets: {token: {env: TOKEN}}
targets:
  api: {url: "${{ env.URL }}", headers: {Authorization: "Bearer ${{ secrets.token }}"}}
  dead: {url: "${{ env.DEAD }}"}
witnesses:
  store: {http: {target: api, path: /store}}
"""
VERDICTS = ("pass", "fail", "error", "not_run", "skipped", "waived")


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def json(self):
        return json.loads(self.body)


def reply(body="", status=200, **headers):
    """A whole HTTP reply, as bytes."""
    kind = "text/plain" if isinstance(body, str | bytes) else "application/json"
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    fields = {"Content-Type": kind, "Content-Length": len(data)} | {k.replace("_", "-"): v for k, v in headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + data


def sse(*events, gap=0.0):
    """A route that streams events and then closes the connection."""

    def stream(_):
        yield reply(Content_Type="text/event-stream", Content_Length=None)
        for event in events:
            yield f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            time.sleep(gap)

    return stream


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.requests.append(request)
        answer = self.server.routes.get(request.path, reply("no such route", 404))
        if isinstance(answer, list):  # in turn; the last one repeats
            answer = answer.pop(0) if len(answer) > 1 else answer[0]
        answer = answer(request) if callable(answer) else answer
        self.close_connection = not isinstance(answer, bytes)
        with contextlib.suppress(ConnectionError):
            for piece in [answer] if isinstance(answer, bytes) else answer:
                self.server.said.append(piece[:100_000])
                self.wfile.write(piece)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = answer

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    """A route is bytes, a function of the request that gives bytes or yields them, or a list of those."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.said, self.store = [], [], []
        self.routes = {"/ok": reply({"ok": True}), "/store": self._store}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def _store(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return reply({"error": "unauthorized"}, 401)
        self.store += [request.body.decode()] * (request.method == "POST")
        return reply(self.store)

    def sent(self, path):
        return [request for request in self.requests if request.path == path]

    def captured(self):
        """What this server handed out and got back as a credential."""
        names = ("authorization", "cookie", "x-csrf-token", "x-api-key")
        headers = {request.headers.get(name, "") for request in self.requests for name in names}
        words = {word for header in headers for word in re.findall(r"[\w.-]{12,}(?![\w.-]*=)", header)}
        return {word for word in words if any(word.encode() in piece for piece in self.said)}

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    @property
    def rows(self):
        return {row["id"]: row for row in self.results["tests"]}

    @property
    def verdicts(self):
        return {name: row["verdict"] for name, row in self.rows.items()}

    @property
    def everything(self):
        """All that was printed or written."""
        return self.text + "".join(path.read_text(errors="replace") for path in self.folder.glob("*") if path.is_file())


def traces_of(secret, text):
    """The forms of a secret that some text shows: whole or a line of it, encoded, or wrapped over lines."""
    raw = secret.encode()
    forms = {secret, json.dumps(secret)[1:-1], quote(secret, safe=""), quote_plus(secret), raw.hex(), raw.hex().upper()}
    forms |= {line for line in secret.splitlines() if len(line) >= 8}
    for offset, skipped in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.add(encode(bytes(offset) + raw).decode()[skipped : (offset + len(raw)) * 8 // 6])
    unwrapped = re.sub(r"\s|\\+[nr]", "", text)
    return {form for form in forms if form in text or form in unwrapped}


class Project:
    def __init__(self, path, server, dead):
        self.path, self.server = path, server
        self.env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        self.env |= {"URL": server.url, "DEAD": dead, "TOKEN": TOKEN}
        for name in ("GITHUB_ACTIONS", "PYTEST_XDIST_WORKER", "PYTEST_CURRENT_TEST"):
            self.env.pop(name, None)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def declare(self, rows):
        self.write("matrix.yaml", BASE)
        self.write("rows.yaml", rows)

    def start(self, *argv, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([str(word) for word in argv], cwd=self.path, env=self.env | env, text=True, **pipes)

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=150)
        finally:
            process.kill()
        outcome = Outcome(process.returncode, stdout, stderr, self.path / "out")
        assert "Traceback (most recent" not in outcome.text, outcome.text
        assert "internal error" not in outcome.text and "could not finish" not in outcome.text, outcome.text
        everything = outcome.everything
        assert not [secret for secret in (TOKEN, *self.server.captured()) if traces_of(secret, everything)]
        return outcome

    def call(self, *argv, **env):
        return self.finish(self.start(*argv, **env))

    def matrix(self, *arguments, **env):
        return self.call("matrix", *arguments, **env)

    def run(self, rows, *arguments, command="run", **env):
        """Run some rows. One whose id starts with a verdict must get that verdict."""
        self.declare(rows)
        outcome = self.matrix(command, "--out", "out", *arguments, **env)
        assert outcome.code != 2, outcome.text
        named = {name: row for name, row in outcome.rows.items() if name.partition("-")[0] in VERDICTS}
        wrong = {
            name: (row["verdict"], row["reason"])
            for name, row in named.items()
            if not name.startswith(row["verdict"] + "-")
        }
        assert not wrong, wrong
        if not arguments:  # with no selector, every row that was written must be there
            written = set(re.findall(rf"\bid: ((?:{'|'.join(VERDICTS)})-[\w.-]+)", rows))
            assert written <= {name.partition("/")[0] for name in outcome.rows}
        return outcome


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid).strip()], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class CatchAll(dict):
    """Routes in which `/` answers any other path too."""

    def get(self, path, default=None):
        return super().get(path, self["/"])
