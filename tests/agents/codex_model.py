"""A model for the Codex CLI, over the Responses API: codex_model.py PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
COMMAND = {"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": '{"cmd": "true"}'}
SEARCH = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "tea"}}
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"][-1]
        items = [SEARCH, DONE] if "search" in str(last.get("content")) else [COMMAND] if "content" in last else [DONE]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        events = [{"type": "response.output_item.done", "item": item} for item in items]
        for event in (*events, {"type": "response.completed", "response": {"id": "r", "usage": USAGE}}):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
