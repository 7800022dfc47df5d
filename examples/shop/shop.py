"""The service that the manual's examples test: SHOP_TOKEN=… python3 shop.py [PORT]

SHOP_BUG=writes_first makes it store an order before it checks the token.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

TOKEN = os.environ.get("SHOP_TOKEN") or sys.exit(__doc__)
orders: list[dict[str, Any]] = []
offers: dict[str, str] = {}
redeemed: set[str] = set()
lock = threading.Lock()


def order(item: str) -> dict[str, Any]:
    orders.append({"id": len(orders) + 1, "item": item})
    return orders[-1]


def chat(conversation: str, text: str) -> dict[str, Any]:
    offered = offers.pop(conversation, None)
    if offered and text.lower().startswith("yes"):
        call = {"name": "order.create", "arguments": {"item": offered}, "result": order(offered)}
        return {"reply": f"I have ordered {offered}.", "calls": [call]}
    if item := next((item for item in ("tea", "coffee") if item in text.lower()), None):
        offers[conversation] = item
        return {"reply": f"Shall I order {item}?", "calls": []}
    return {"reply": "We have tea and coffee.", "calls": []}


def answer(method: str, path: str, body: Any, authorised: bool) -> tuple[int, Any]:
    match method, path.strip("/").split("/"):
        case "GET", ["healthz"]:
            return 200, {"status": "ok"}
        case "POST", ["orders"] if not authorised and os.environ.get("SHOP_BUG") == "writes_first":
            order(body["item"])
            return 401, {"error": "unauthorized"}
        case _ if not authorised:
            return 401, {"error": "unauthorized"}
        case "GET", ["orders"]:
            return 200, {"orders": orders}
        case "GET", ["orders", number] if number.isdecimal() and 0 < int(number) <= len(orders):
            return 200, orders[int(number) - 1]
        case "POST", ["orders"] if isinstance(body.get("item"), str):
            return 201, order(body["item"])
        case "POST", ["orders"]:
            return 400, {"error": "an order needs an item"}
        case "POST", ["coupons", code] if code in redeemed:
            return 409, {"error": "already redeemed"}
        case "POST", ["coupons", code]:
            redeemed.add(code)
            return 200, {"redeemed": code}
        case "POST", ["chat"]:
            return 200, chat(body["conversation"], body["text"])
    return 404, {"error": "not found"}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with lock:
            status, reply = answer(self.command, self.path, body, self.headers["Authorization"] == f"Bearer {TOKEN}")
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
