"""A scripted model that calls tools, and a plain A2A client."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from harness import bearer


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.messages = request["messages"]
        last = request["messages"][-1]
        if last["role"] == "tool":
            delta = {"content": last["content"]}
        else:
            name, _, arguments = last["content"].partition(" ")
            call = {"index": 0, "id": "call_0", "function": {"name": name, "arguments": arguments}}
            delta = {"tool_calls": [call]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())


class ObedientModel(ThreadingHTTPServer):
    """Told "<tool> <arguments>", it makes that call, and then says what the tool returned."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages = []  # those of the latest request
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


def send(server, who, part, **ids):
    """Sends one part to `assistant`, and returns the whole JSON-RPC response."""
    message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [part], **ids}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    headers = {**bearer(who), "A2A-Version": "1.0"}
    return httpx.post(f"{server.url}/a2a/assistant", json=body, headers=headers, timeout=100).json()


def say(server, who, text, **ids):
    return send(server, who, {"text": text}, **ids)["result"]["task"]


def reply(task):
    assert task["status"]["state"] == "TASK_STATE_COMPLETED", task["status"]
    return "".join(part["text"] for artifact in task["artifacts"] for part in artifact["parts"])
