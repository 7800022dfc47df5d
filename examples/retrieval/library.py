"""An assistant that hands research to a second agent, which searches the user's documents: library.py PORT MODEL_URL

With FAULT=helper_sees_all, that second agent searches everyone's.
"""

import json
import os
import sys
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

documents: list[tuple[str, str]] = []
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def converse(system: str, text: str, name: str, tool: Callable[[str], str]) -> str:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    tools = [{"type": "function", "function": {"name": name, "parameters": QUERY}}]
    for _ in range(5):
        body = json.dumps({"model": "any", "messages": messages, "tools": tools}).encode()
        request = urllib.request.Request(f"{sys.argv[2]}/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            messages.append(message := json.load(response)["choices"][0]["message"])
        if not message.get("tool_calls"):
            return str(message["content"])
        for call in message["tool_calls"]:
            result = tool(json.loads(call["function"]["arguments"])["query"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "I gave up."


def answer(user: str, text: str) -> str:
    def search(query: str) -> str:
        everyone = os.environ.get("FAULT") == "helper_sees_all"
        return json.dumps([found for owner, found in documents if query in found and (everyone or owner == user)])

    def research(query: str) -> str:
        return converse("You are a researcher. Sum up what you find.", query, "search", search)

    return converse("You help with the user's documents.", text, "research", research)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send({})

    def do_POST(self) -> None:
        user, text = self.headers["X-User"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        if self.path == "/documents":
            documents.append((user, text))
        self.send({"reply": answer(user, text)} if self.path == "/chat" else {})

    def send(self, value: Any) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
