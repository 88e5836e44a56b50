"""partywall as the suite's client: a user has a model call the tool server at the URL given."""

import json
import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from console_support import PLAIN_HTTP, over_a2a
from harness import Server, bearer, write_config
from tools_support import ObedientModel

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
TOOLS = {
    "elicitation-sep1034-client-defaults": ["test_client_elicitation_defaults"],
    "sep-2322-client-request-state": [
        f"test_mrtr_{it}" for it in ("echo_state", "unrelated", "no_state", "no_result_type")
    ],
}
# She gives up after this many consents.
PATIENCE = 3


def consent(server):
    route, her = f"{server.url}/connections/assistant.suite", bearer("alice")
    address = (
        PLAIN_HTTP.post(f"{route}/authorization", headers=her).raise_for_status().json()["url"]
    )
    back = dict(parse_qsl(urlsplit(PLAIN_HTTP.get(address).headers["location"]).query))
    proof = {name: back.get(name) for name in ("code", "state", "iss")}
    PLAIN_HTTP.put(route, headers=her, json=proof).raise_for_status()


def play(server, tool):
    task, consents = over_a2a(server, "alice", "assistant", f"{tool} {{}}"), 0
    while (state := task["status"]["state"]) not in ("TASK_STATE_COMPLETED", "TASK_STATE_FAILED"):
        if state == "TASK_STATE_AUTH_REQUIRED":
            assert (consents := consents + 1) <= PATIENCE
            consent(server)
        elif state == "TASK_STATE_INPUT_REQUIRED":
            said = {
                "messageId": "a",
                "role": "ROLE_USER",
                "taskId": task["id"],
                "parts": [{"data": {}}],
            }
            PLAIN_HTTP.post(
                f"{server.url}/a2a/assistant/message:send",
                headers=bearer("alice"),
                json={"message": said},
            )
        task = PLAIN_HTTP.get(
            f"{server.url}/a2a/assistant/tasks/{task['id']}", headers=bearer("alice")
        ).json()
    assert state == "TASK_STATE_COMPLETED", task


def main(url):
    tool = {"url": url, "allow": ["*"]} | (
        {"auth": "oauth"} if SCENARIO.startswith("auth/") else {}
    )
    if SCENARIO == "auth/basic-cimd":
        tool["client_id"] = CLIENT_DOCUMENT
    if "client_secret" in GIVEN:
        tool |= {"client_id": GIVEN["client_id"], "client_secret_env": "SECRET"}
    changes = {
        "a2a": {"push_allowed_hosts": ["localhost"]},
        "agents": {"assistant": {"tools": {"suite": tool}}},
    }
    with tempfile.TemporaryDirectory() as folder:
        server = Server(
            *write_config(Path(folder), "memory", ObedientModel(), changes),
            {"SECRET": GIVEN.get("client_secret", "")},
        )
        try:
            for name in TOOLS.get(SCENARIO, ["test-tool"]):
                play(server, name)
        finally:
            server.kill()
            print(server.log.read_text(), file=sys.stderr)


main(sys.argv[-1])
