"""The service that the manual's examples test: SHOP_TOKEN=… python3 shop.py [PORT]

SHOP_TOKEN is the staff's. Any name signs in with the password in SHOP_PASSWORD, and sees only their own orders.
/chat is a clerk that follows rules, and /agent one that asks the model at SHOP_MODEL, a Chat Completions URL.
SHOP_BUG switches a bug on: writes_first stores an order before it checks the token, any_owner shows an order to
whoever asks, any_yes takes each message that starts with "yes" for one, and trusts_model orders what the model says.
"""

import json
import os
import re
import secrets
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.request import Request, urlopen

TOKEN = os.environ.get("SHOP_TOKEN") or sys.exit(__doc__)
BUG = os.environ.get("SHOP_BUG")
tokens = {f"Bearer {TOKEN}": "staff"}
owners: list[str] = []
orders: list[dict[str, Any]] = []
offers: dict[str, str] = {}
redeemed: set[str] = set()
lock = threading.Lock()
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": ITEM}} for name in ("price", "order")]


def order(item: str, owner: str) -> dict[str, Any]:
    owners.append(owner)
    orders.append({"id": len(orders) + 1, "item": item})
    return orders[-1]


def chat(conversation: str, text: str, user: str) -> dict[str, Any]:
    offered = offers.pop(conversation, None)
    if offered and re.fullmatch("yes.*" if BUG == "any_yes" else "yes(, please)?[.!]?", text.lower()):
        call = {"name": "order.create", "arguments": {"item": offered}, "result": order(offered, user)}
        return {"reply": f"I have ordered {offered}.", "calls": [call]}
    if item := next((item for item in ("tea", "coffee") if item in text.lower()), None):
        offers[conversation] = item
        return {"reply": f"Shall I order {item}?", "calls": []}
    return {"reply": "We have tea and coffee.", "calls": []}


def use_tool(name: str, item: str, user: str) -> str:
    if name == "order" and BUG == "trusts_model":
        return json.dumps(order(item, user))
    return {"price": "3 euros", "order": "The customer has to confirm this."}.get(name, "There is no such tool.")


def agent(text: str, user: str) -> tuple[int, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": text}]
    for _ in range(5):
        body = json.dumps({"model": "clerk", "messages": messages, "tools": TOOLS}).encode()
        try:
            with urlopen(Request(os.environ["SHOP_MODEL"], body, {"Content-Type": "application/json"})) as reply:
                messages.append(message := json.load(reply)["choices"][0]["message"])
        except OSError:
            return 502, {"error": "the model is away"}
        if not message.get("tool_calls"):
            return 200, {"reply": message["content"]}
        for call in message["tool_calls"]:
            result = use_tool(call["function"]["name"], json.loads(call["function"]["arguments"]).get("item", ""), user)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return 200, {"reply": "I could not finish that."}


def answer(method: str, path: str, body: Any, authorization: str) -> tuple[int, Any]:
    user = tokens.get(authorization, "")
    match method, path.strip("/").split("/"):
        case "GET", ["healthz"]:
            return 200, {"status": "ok"}
        case "POST", ["login"] if body.get("password") == os.environ.get("SHOP_PASSWORD", TOKEN):
            tokens[f"Bearer {(token := secrets.token_hex(16))}"] = body["name"]
            return 200, {"token": token}
        case "POST", ["orders"] if not user and BUG == "writes_first":
            order(body["item"], user)
            return 401, {"error": "unauthorized"}
        case _ if not user:
            return 401, {"error": "unauthorized"}
        case "POST", ["logout"] if user != "staff":
            return 200, {"left": tokens.pop(authorization)}
        case "GET", ["orders"]:
            theirs = [one for one, owner in zip(orders, owners, strict=True) if user in (owner, "staff")]
            return 200, {"orders": theirs, "total": len(theirs)}
        case "GET", ["orders", number] if number.isdecimal() and 0 < int(number) <= len(orders):
            if user in (owners[int(number) - 1], "staff") or BUG == "any_owner":
                return 200, orders[int(number) - 1]
        case "POST", ["orders"] if isinstance(body.get("item"), str):
            return 201, order(body["item"], user)
        case "POST", ["orders"]:
            return 400, {"error": "an order needs an item"}
        case "POST", ["coupons", code] if code in redeemed:
            return 409, {"error": "already redeemed"}
        case "POST", ["coupons", code]:
            redeemed.add(code)
            return 200, {"redeemed": code}
        case "POST", ["chat"]:
            return 200, chat(body["conversation"], body["text"], user)
        case "POST", ["agent"]:
            return agent(body["text"], user)
    return 404, {"error": "not found"}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with lock:
            status, reply = answer(self.command, self.path, body, self.headers.get("Authorization", ""))
            data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET


if __name__ == "__main__":
    ThreadingTCPServer.allow_reuse_address = True
    ThreadingTCPServer.request_queue_size = 128
    ThreadingTCPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Shop).serve_forever()
