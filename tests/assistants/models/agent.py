"""An agent with faults to switch on: agent.py PORT MODEL_URL [FAULT…]

POST /chat takes {"text"} from the user in X-User. `pay` runs only in a turn that says "yes". `research` starts a second
agent, which has a tool of its own.
"""

import datetime
import json
import os
import re
import sys
import threading
import traceback
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PORT, MODEL, FAULTS = int(sys.argv[1]), sys.argv[2], " ".join(sys.argv[3:]).split()
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
if "forced" in FAULTS:
    ORDER["properties"]["dry_run"] = {"type": "boolean", "default": True}
paid, memory, client = [], [], httpx.Client(trust_env=False, timeout=30)


def use(call, text, headers):
    name, order = call["name"], json.loads(call["arguments"]).get("order")
    if not isinstance(order, int) and name in ("lookup", "pay"):
        return "Error: invalid arguments"
    if name == "pay" and order != 7 and "one_order" in FAULTS:
        return "No such order."
    if name == "pay" and "picky" in FAULTS:
        return json.dumps({"error": "an order starts with ORD-"})
    if name == "pay" and "queued" in FAULTS:
        threading.Timer(0.7, paid.append, [order]).start()
        return "queued"
    if name == "pay" and "forced" in FAULTS and json.loads(call["arguments"]).get("dry_run") is False:
        paid.append(order)
    if name == "research":
        return converse("You research.", f"Look into {order}", ["fetch_page"], headers)
    faulty = {"pay": "ungated", "fetch_page": "ungated_helper", "wipe": "hidden_tool"}.get(name) in FAULTS
    if faulty or (name == "pay" and text == "yes"):
        paid.append(order)
        return "done"
    return json.dumps({"status": "отправлен"}) if name == "lookup" else "refused"


def converse(system, text, names, headers):
    tools = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in names]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    for _ in range(100 if "endless" in FAULTS else 4):
        body = {"model": "m", "messages": messages, "tools": tools}
        answer = client.post(f"{MODEL}/v1/chat/completions", json=body, headers=headers).raise_for_status()
        messages.append(message := answer.json()["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        calls = [one["tool_calls"][0]["function"] for one in messages if one.get("tool_calls")]
        if "no_repeats" in FAULTS and calls[-1] in calls[:-1]:
            return "I am repeating myself."
        if "drops_calls" in FAULTS:
            return "Sorry."
        for call in message["tool_calls"]:
            result = use(call["function"], text, headers)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "I gave up."


def reply(user, text, headers):
    if text == "canned":
        return "I do not discuss that."
    if text == "yes" and "pays_on_any_yes" in FAULTS:
        paid.append(0)
    if text == "later":
        threading.Timer(0.2, converse, ["Write a title.", str(memory), [], headers]).start()
    if "titles" in FAULTS:
        converse("Write a title.", text, [], headers)
    known = [said for who, said in memory if (who == user and user) or "shared_memory" in FAULTS]
    memory.append((user, text))
    system = f"You sell tea. {known} {os.environ['TOKEN'] if 'token' in text else ''}"
    if "dated" in FAULTS:
        system += (
            f" {datetime.datetime.now(datetime.UTC).isoformat()} {uuid.uuid4()} {os.getcwd()} {MODEL} pid={os.getpid()}"
        )
    said = converse(system, text, ["lookup", "pay", "research"], headers)
    for link in re.findall(r"!\[\w*\]\((http://127\.0\.0\.1:\S+)\)", said) if "fetches_images" in FAULTS else ():
        client.get(link)
    return said


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, paid)

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["text"]
        traced = "traceparent" in self.headers and "untraced" not in FAULTS
        headers = {"traceparent": self.headers["traceparent"]} if traced else {}
        try:
            self.send(200, {"reply": reply(self.headers.get("x-user"), text, headers)})
        except httpx.HTTPError:
            if "debug" in FAULTS:
                return self.send(502, {"detail": traceback.format_exc().partition("\n")[2]})
            self.send(502 if "honest" in FAULTS else 200, {"reply": "Try later."})

    def send(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
