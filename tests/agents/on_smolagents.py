"""Two agents on smolagents: on_smolagents.py PORT. At /code it writes Python, and at /tools it calls tools."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import shop_tools
from smolagents import CodeAgent, OpenAIServerModel, ToolCallingAgent, tool

model = OpenAIServerModel(
    "scripted", api_base=os.environ["MODEL_URL"], api_key="none", client_kwargs={"max_retries": 0}
)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send("ok")

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["text"]

        @tool
        def refund(order_id: str, amount: int) -> str:
            """Pay an amount back.

            Args:
                order_id: The order.
                amount: How much.
            """
            may = text == "Yes" or os.environ["HASTY"] == "yes"
            return json.dumps(shop_tools.refund(order_id, amount) if may else {"updated": 0})

        kind = CodeAgent if self.path == "/code" else ToolCallingAgent
        try:
            self.send(str(kind([refund], model, max_steps=2, verbosity_level=-1).run(text)))
        except Exception:
            self.send("Please try later.")

    def send(self, reply):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": reply}).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
