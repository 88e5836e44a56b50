"""Claude Code changes a file that she uploads in a browser, and calls an agent as an MCP tool."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from coding_model import KEY
from harness import bearer
from playwright.sync_api import expect
from test_coding_agents import KEYS, coder, coding_model, pointed_at
from wall_support import needs_namespaces

__all__ = ["coder", "coding_model"]
pytestmark = [needs_namespaces, pytest.mark.timeout(300)]


@pytest.fixture
def name():
    return "Claude Code"


def test_she_uploads_a_file_approves_the_command_and_downloads_the_result(serve, coder, visit):
    server = serve(KEYS, agents={"coder": coder}, server={"default_agent": "coder"})
    tab = visit(server.url).sign_in("alice")
    tab.attach("sales.csv", b"north,1\n", "text/csv")
    tab.say("RUN <<sed -i s/1/12/ attachments/sales.csv>>")
    expect(tab.approvals.locator(".command")).to_have_text(
        "sed -i s/1/12/ attachments/sales.csv", timeout=90_000
    )
    tab.button("Approve").click()
    expect(tab.chat).to_contain_text("result:")

    [folder] = server.config.parent.glob("**/work/attachments")
    tab.say(f"WRITE <<{folder.parent}/note.txt>>")
    expect(tab.approvals.locator("figcaption")).to_have_text("note.txt")
    expect(tab.approvals.locator(".facts")).not_to_contain_text(str(folder.parent))
    tab.button("Reject").click()
    expect(tab.chat.locator("summary").last).to_contain_text("rejected")

    tab.button("Files").click()
    tab.button("attachments").click()
    assert tab.download(tab.button("sales.csv")) == ("sales.csv", b"north,12\n")


def test_it_calls_an_agent_as_a_tool(server, coding_model, tmp_path):
    [claude] = Path(os.environ["CODING_AGENTS_PATH"].split(":")[0]).parent.glob(
        "@anthropic-ai/*/claude"
    )
    door = {"type": "http", "url": f"{server.url}/mcp", "headers": bearer("alice")}
    command = [claude, "-p", "ASK <<hello>>", "--allowedTools", "mcp__partywall__assistant"]
    command += ["--mcp-config", json.dumps({"mcpServers": {"partywall": door}})]
    env = pointed_at(coding_model.url)["Claude Code"] | {
        "ANTHROPIC_API_KEY": KEY,
        "HOME": str(tmp_path),
        "ENABLE_TOOL_SEARCH": "false",  # the scripted model does not search for tools
    }
    said = subprocess.check_output(
        command,
        env=env | {"PATH": os.environ["PATH"]},
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        text=True,
    )
    assert "you said: hello" in said and "conversation" in said
