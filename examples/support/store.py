"""A fixture for the examples' tools to change: store.py PORT

GET / gives a JSON object, PUT / replaces it, and PUT /KEY sets one key.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any

state: dict[str, Any] = {}


class Store(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(state).encode())

    def do_PUT(self) -> None:
        value = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/":
            state.clear()
        state.update(value if self.path == "/" else {self.path[1:]: value})
        self.do_GET()


if __name__ == "__main__":
    TCPServer(("127.0.0.1", int(sys.argv[1])), Store).serve_forever()
