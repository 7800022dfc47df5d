"""The service of `matrix init`: each user has one note, at /notes/NAME. Starter files name this module, so it stays."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

USERS = {f"Bearer {os.environ[f'{name.upper()}_TOKEN']}": name for name in ("alice", "bob")}
notes = {name: f"Hello {name}".encode() for name in USERS.values()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        user = USERS.get(self.headers.get("Authorization", ""))
        if user is None or self.path != f"/notes/{user}":
            return self.send_error(403 if user else 401)
        if self.command == "PUT":
            notes[user] = sent
        self.send_response(200)
        self.end_headers()
        self.wfile.write(notes[user])

    do_PUT = do_GET


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
