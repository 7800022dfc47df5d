"""A provider whose calls count as a model's own, and which can stall or crash: scripted_model.py PORT SCRIPT

It speaks OpenAI's Chat Completions. The script is a YAML list of {when, do}. The first entry whose `when` regex is
found in the user's last message is played, one item of `do` for each request: {tool, with} calls a tool, {say} answers,
{wait} stalls, and {crash} fails after what it says. `$name` is a group of the regex, `$first` the first message of the
user, and `$result` the last tool result, or what `pick` finds in it.
"""

import json
import re
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from string import Template
from typing import Any

import yaml

USAGE = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def next_message(script: list[Any], messages: list[Any]) -> dict[str, Any]:
    asked = [index for index, message in enumerate(messages) if message["role"] == "user"]
    said = text_of(messages[asked[-1]])
    results = [message["content"] for message in messages[asked[-1] :] if message["role"] == "tool"]
    for entry in script:
        if found := re.search(entry["when"], said, re.I | re.S):
            break
    else:
        return {"content": "I have no script for that."}
    item = entry["do"][min(len(results), len(entry["do"]) - 1)]
    result = re.search(item.get("pick", "(?s).*"), results[-1]) if results else None
    values = {**found.groupdict(), "first": text_of(messages[asked[0]]), "result": result[0] if result else ""}
    time.sleep(item.get("wait", 0))
    if "crash" in item:
        return {"content": item["say"], "crash": item["crash"]}
    if "say" in item:
        return {"content": Template(item["say"]).safe_substitute(values)}
    arguments = {
        key: Template(value).safe_substitute(values) if isinstance(value, str) else value
        for key, value in item.get("with", {}).items()
    }
    function = {"name": item["tool"].replace(".", "_"), "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call_{len(messages)}", "type": "function", "function": function}]}


def in_pieces(message: dict[str, Any]) -> list[dict[str, Any]]:
    if "content" in message:
        return [{"content": piece} for piece in re.findall("(?s).{1,12}", message["content"])]
    call = message["tool_calls"][0]
    rest = [
        {"index": 0, "function": {"arguments": part}} for part in re.findall(".{1,24}", call["function"]["arguments"])
    ]
    return [{"tool_calls": [piece]} for piece in [call | {"function": call["function"] | {"arguments": ""}}, *rest]]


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
        message = next_message(script, request["messages"])
        head = {"id": uuid.uuid4().hex, "created": 1, "model": "scripted", "object": "chat.completion"}
        ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        failure = {"error": {"message": message.get("crash"), "type": "server_error"}}
        if not request.get("stream"):
            whole = head | {"choices": [ending | {"message": {"role": "assistant", **message}}], "usage": USAGE}
            return self.answer("application/json", json.dumps(failure if "crash" in message else whole))
        head["object"] = "chat.completion.chunk"
        chunks = [
            head | {"choices": [{"index": 0, "delta": {"role": "assistant", **one}}]} for one in in_pieces(message)
        ]
        last = failure if "crash" in message else head | {"choices": [ending | {"delta": {}}], "usage": USAGE}
        events = [*map(json.dumps, [*chunks, last]), "[DONE]"]
        return self.answer("text/event-stream", "".join(f"data: {event}\n\n" for event in events))


if __name__ == "__main__":
    ThreadingTCPServer.request_queue_size = 128
    ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
