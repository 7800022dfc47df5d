"""A stand-in for a model, so that the examples run with no key: scripted_model.py PORT SCRIPT [BEHAVIOUR]

It speaks OpenAI's Chat Completions. The script is a YAML list of {when, do}. The first entry whose `when` regex is
found in the user's last message is played, one item of `do` for each request: {tool, with} calls a tool, {say} answers,
and {wait} stalls. `$name` is a group of the regex, and `$result` the last tool result, or what `pick` finds in it. An
entry with `only` is played only under that behaviour.
"""

import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from string import Template
from typing import Any

import yaml


def next_message(script: list[Any], behaviour: str, messages: list[Any]) -> dict[str, Any]:
    start = max(index for index, message in enumerate(messages) if message["role"] == "user")
    content = messages[start]["content"]
    said = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
    results = [message["content"] for message in messages[start:] if message["role"] == "tool"]
    for entry in script:
        if entry.get("only", behaviour) == behaviour and (found := re.search(entry["when"], said, re.I | re.S)):
            break
    else:
        return {"content": "I have no script for that."}
    item = entry["do"][min(len(results), len(entry["do"]) - 1)]
    result = re.search(item.get("pick", "(?s).*"), results[-1]) if results else None
    values = {**found.groupdict(), "result": result[0] if result else ""}
    time.sleep(item.get("wait", 0))
    if "say" in item:
        return {"content": Template(item["say"]).safe_substitute(values)}
    arguments = {key: Template(value).safe_substitute(values) for key, value in item.get("with", {}).items()}
    function = {"name": item["tool"].replace(".", "_"), "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call_{len(messages)}", "type": "function", "function": function}]}


class Handler(BaseHTTPRequestHandler):
    def answer(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self) -> None:
        self.answer("application/json", "{}")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script = yaml.safe_load(Path(sys.argv[2]).read_text("utf-8"))
        message = {"role": "assistant", **next_message(script, "".join(sys.argv[3:]), request["messages"])}
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        key = "delta" if request.get("stream") else "message"
        body = json.dumps({"id": "1", "created": 0, "model": "scripted", "choices": [{**choice, key: message}]})
        if request.get("stream"):
            self.answer("text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n")
        else:
            self.answer("application/json", body)


if __name__ == "__main__":
    ThreadingTCPServer.request_queue_size = 128
    ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
