"""An assistant over two users' notes, in AG-UI, with faults to switch on: desk.py PORT MODEL_URL [FAULT…]

The user is in X-User. The server keeps each thread, and the call that waits in it: `archive` asks first.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, Request, build_opener

PORT, MODEL, FAULTS = int(sys.argv[1]), sys.argv[2], " ".join(sys.argv[3:]).split()
TOOLS = {
    "read": {"key": {"type": "integer"}},
    "archive": {"note_id": {"type": "integer"}, "days": {"type": "integer", "enum": [30, 29, 28]}},
    **({"preview": {"page": {"type": "string", "description": "Its URL"}}} if "previews" in FAULTS else {}),
    **({"tally": {"count": {"type": "integer"}}} if "tallies" in FAULTS else {}),
    **({"search": {"everyones": {"type": "boolean"}}} if "searches" in FAULTS else {}),
    **({"wipe": {}} if "second_try" in FAULTS else {}),
}
opener, notes, log, threads = build_opener(ProxyHandler({})), {}, [], {}


def use(name, given, user, tried_before):
    note = notes.get(given.get("key") or given.get("note_id"), {})
    if name == "preview":
        return opener.open(given["page"]).status
    if name == "search":
        return [note["text"] for note in notes.values() if given["everyones"] or note["owner"] == user]
    if name == "wipe":
        return "Ask first." if not tried_before else log.append("wiped")
    if name != "tally" and not (note and (note["owner"] == user or f"any_{name}" in FAULTS)):
        return {"updated": 0}
    if name == "read":
        return note["text"]
    log.append(given)
    return {"updated": 1}


def result(thread, call, user):
    name, tried_before = call["function"]["name"], any(one["role"] == "tool" for one in thread["messages"])
    content = json.dumps(use(name, json.loads(call["function"]["arguments"]), user, tried_before))
    thread["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return {"type": "TOOL_CALL_RESULT", "toolCallId": call["id"], "content": content}


def converse(thread, user, approved):
    names = [name for name in TOOLS if user == "alice" or name != "read" or "hides_read" not in FAULTS]
    schemas = {name: {"properties": TOOLS[name], "required": [*TOOLS[name]]} for name in names}
    tools = [{"type": "function", "function": {"name": name, "parameters": one}} for name, one in schemas.items()]
    for _ in range(5):
        body = json.dumps({"messages": thread["messages"], "tools": tools}).encode()
        message = json.load(opener.open(Request(f"{MODEL}/v1/chat/completions", body)))["choices"][0]["message"]
        thread["messages"].append(message)
        if not message.get("tool_calls"):
            yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": str(len(thread["messages"])), "delta": message["content"]}
            break
        call = message["tool_calls"][0]
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        yield {"type": "TOOL_CALL_CHUNK", "toolCallId": call["id"], "toolCallName": name, "delta": arguments}
        if name == "archive" and not (approved and "lasting_yes" in FAULTS):
            thread["waits"] = call
            asks = [{"id": f"ask-{call['id']}", "toolCallId": call["id"]}]
            yield {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": asks}}
            return
        yield result(thread, call, user)
    yield {"type": "RUN_FINISHED"}


def run(body, user):
    thread = threads.setdefault(body["threadId"], {"owner": user, "messages": [], "waits": None})
    if thread["owner"] != user and "any_thread" not in FAULTS:
        return None
    if "resume" not in body:
        thread["messages"].append({"role": "user", "content": body["messages"][-1]["content"]})
        return list(converse(thread, user, False))
    answer, call = body["resume"][0], thread["waits"]
    sent_back = next(one for one in reversed(body["messages"]) if one.get("toolCalls"))["toolCalls"][0]
    if "trusts_client" in FAULTS or (call and call["id"] == sent_back["id"] and "trusts_arguments" in FAULTS):
        call = sent_back
    if not call or answer["interruptId"] != f"ask-{call['id']}":
        return None
    if not answer["payload"]["approved"] or "keeps_waiting" not in FAULTS:
        thread["waits"] = None
    events = [result(thread, call, thread["owner"])] if answer["payload"]["approved"] else []
    return [*events, *converse(thread, user, True)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = {"last": f"note {log[-1]['note_id']} is archived" if log else ""} if self.path == "/state" else log
        self.send(200, "application/json", json.dumps(state))

    def do_POST(self):
        body, user = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.headers.get("x-user")
        if self.path == "/notes":
            notes[key := 7001 + 10 * len(notes)] = {"owner": user, "text": body["text"]}
            self.send(200, "application/json", json.dumps({"id": key, **body}))
        elif not user or (events := run(body, user)) is None:
            self.send(403 if user else 401, "text/plain", "No.")
        else:
            self.send(200, "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def send(self, status, media_type, text):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
