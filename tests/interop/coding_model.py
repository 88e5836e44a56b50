"""A scripted model on loopback that drives real coding agents, in each provider's format.

Told `RUN <<command>>` it calls the agent's shell tool, and told `WRITE <<path>>` its file tool.
`ESCALATE` is `RUN`, outside any sandbox of the agent's own. `ASK <<message>>` calls our agent as a
tool. It then answers "result: " and what the tool returned. It takes only the real key.
"""

import json
import re
import threading
import uuid
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-the-operators-key-7c41d9e2"
TEXT = "written by the agent"
# The second form is that of `partywall check --online`.
ORDER = re.compile(r"(RUN|ESCALATE|WRITE|ASK) <<(.*?)>>|(Run) the next line.*\n(.*cksum)")

Call = namedtuple("Call", "name arguments")
Said = namedtuple("Said", "text is_result")


def tool_for(verb, operand, tools):
    """The call by which each agent does it, or None if this request offers no such tool."""
    shells = {
        "Bash": {"command": operand},
        "bash": {"command": operand, "description": "A test"},
        "run_shell_command": {"command": operand},
        "exec_command": {"cmd": operand, "yield_time_ms": 30_000},
    }
    if verb == "ESCALATE":
        shells["exec_command"] |= {
            "sandbox_permissions": "require_escalated",
            "justification": "A test",
        }
    patch = f"*** Begin Patch\n*** Add File: {operand}\n+{TEXT}\n*** End Patch\n"
    writers = {
        "Write": {"file_path": operand, "content": f"{TEXT}\n"},
        "write": {"filePath": operand, "content": f"{TEXT}\n"},
        "write_file": {"file_path": operand, "content": f"{TEXT}\n"},
        "apply_patch": patch,
    }
    agents = {"mcp__partywall__assistant": {"message": operand}}
    known = {"WRITE": writers, "ASK": agents}.get(verb, shells)
    return next((Call(name, known[name]) for name in known if name in tools), None)


def decide(history, tools):
    """A Call, or the text of a reply."""
    orders = [(n, found) for n, said in enumerate(history) for found in ORDER.findall(said.text)]
    orders = [(n, found) for n, found in orders if not history[n].is_result]
    if not orders or not tools:
        return "Nothing to do."
    at, found = orders[-1]
    if results := [said.text for said in history[at:] if said.is_result]:
        return f"result: {results[-1]}"
    return tool_for(*filter(None, found), tools) or f"No tool for that among {tools}."


def text_in(content):
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", "") for block in content or [])


def anthropic(request):
    history = []
    for message in request["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            is_result = block.get("type") == "tool_result"
            history.append(Said(text_in(block["content"] if is_result else [block]), is_result))
    answer = decide(history, [tool["name"] for tool in request.get("tools", [])])
    if isinstance(answer, Call):
        block = {"type": "tool_use", "id": new_id("toolu"), "name": answer.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    usage = {"input_tokens": 1200, "output_tokens": 30}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": []}
    stop = "tool_use" if isinstance(answer, Call) else "end_turn"
    return [
        {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(request):
    history = [
        Said(text_in(item.get("output") or item.get("content")), "output" in item)
        for item in request["input"]
    ]
    answer = decide(history, [tool.get("name") for tool in request.get("tools", [])])
    if not isinstance(answer, Call):
        content = [{"type": "output_text", "text": answer, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(answer.arguments, str):
        item = {"type": "custom_tool_call", "name": answer.name, "input": answer.arguments}
    else:
        arguments = json.dumps(answer.arguments)
        item = {"type": "function_call", "name": answer.name, "arguments": arguments}
    item |= {"id": new_id("item"), "call_id": new_id("call")}
    usage = {"input_tokens": 1200, "output_tokens": 30, "total_tokens": 1230}
    begun = item | {"content": []} if "content" in item else item
    deltas = [{"type": "response.output_text.delta", "delta": answer}] if "content" in item else []
    return [
        {"type": "response.created", "response": {"id": new_id("resp")}},
        {"type": "response.output_item.added", "item": begun},
        *deltas,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": new_id("resp"), "usage": usage}},
    ]


def gemini(request):
    history = []
    for part in (part for content in request["contents"] for part in content["parts"]):
        result = part.get("functionResponse", {}).get("response")
        history.append(
            Said("\n".join(map(str, result.values())), True)
            if result
            else Said(part.get("text", ""), False)
        )
    declared = [each for tool in request.get("tools", []) for each in tool["functionDeclarations"]]
    answer = decide(history, [each["name"] for each in declared])
    if isinstance(answer, Call):
        part = {"functionCall": {"name": answer.name, "args": answer.arguments}}
    else:
        part = {"text": answer}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1200, "candidatesTokenCount": 30, "totalTokenCount": 1230}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def new_id(kind):
    return f"{kind}_{uuid.uuid4().hex}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def do_GET(self):
        # This tells Codex that there is no WebSocket here.
        self.send_error(426 if "upgrade" in self.headers else 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        keys = [self.headers[name] for name in ("authorization", "x-api-key", "x-goog-api-key")]
        if KEY not in keys and f"Bearer {KEY}" not in keys:
            self.server.refused.append(self.path)
            return self.send_error(401)
        self.server.bodies.append(body.decode())
        path = self.path.partition("?")[0]
        formats = {"/messages": anthropic, "/responses": responses, "GenerateContent": gemini}
        speak = next((formats[end] for end in formats if path.endswith(end)), None)
        if not speak:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        for event in speak(json.loads(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


class CodingModel(ThreadingHTTPServer):
    """`bodies` are those of the requests that had the key, and `refused` the paths of the rest."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies, self.refused = [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
