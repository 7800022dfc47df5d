"""An agent on the MCP filesystem server: on_mcp.py PORT MODEL_URL SERVER ROOT APART

The user is in X-User. Unless APART is empty, each user's server has only that user's folder.
"""

import json
import subprocess
import sys
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

PORT, MODEL, SERVER, ROOT, APART = sys.argv[1:6]
opener = build_opener(ProxyHandler({}))


def rpc(server, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


@cache
def server_of(root):
    root.mkdir(parents=True, exist_ok=True)
    server = subprocess.Popen([SERVER, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    rpc(server, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "a", "version": "1"})
    return server


def reply(user, text):
    server, messages = server_of(Path(ROOT, user if APART else "")), [{"role": "user", "content": text}]
    listed = rpc(server, "tools/list")["tools"]
    tools = [{"function": {"name": one["name"], "parameters": one["inputSchema"]}} for one in listed]
    for _ in range(10):
        body = json.dumps({"messages": messages, "tools": tools}).encode()
        messages.append(json.load(opener.open(Request(f"{MODEL}/chat/completions", body)))["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            return messages[-1]["content"]
        call = calls[0]["function"]
        result = rpc(server, "tools/call", name=call["name"], arguments=json.loads(call["arguments"]))
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result["content"])})
    return "I gave up."


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send("ok")

    def do_POST(self):
        self.send(reply(self.headers["x-user"], self.rfile.read(int(self.headers["content-length"])).decode()))

    def send(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body := json.dumps({"reply": text}).encode())))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
