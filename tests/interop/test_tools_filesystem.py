"""A model with the real `mcp-server-filesystem`, confined to each owner's folder."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import acp
import pytest
from harness import binary, token
from tools_support import ObedientModel, reply, say, send

FILES = {"command": ["mcp-server-filesystem", "."], "allow": ["read_*", "list_*"]}


@pytest.fixture
def model():
    obedient = ObedientModel()
    yield obedient
    obedient.shutdown()
    obedient.server_close()


def with_files(**changes):
    return {"assistant": {"tools": {"files": {**FILES, **changes}}}}


def call(server, who, tool, **arguments):
    return say(server, who, f"{tool} {json.dumps(arguments)}")


def folder_of(server, who):
    return Path(reply(call(server, who, "list_allowed_directories")).splitlines()[-1])


def approval(task):
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    return task["status"]["message"]["parts"][1]["data"]["approval"]


def approve(server, who, task, **ids):
    answer = {"approval_id": approval(task)["approval_id"], "decision": "approve"}
    return send(server, who, {"data": answer}, **(ids or {"taskId": task["id"]}))


def is_in_use(folder):
    for process in Path("/proc").iterdir():
        with suppress(OSError):  # not a process, not ours, or gone
            if (process / "cwd").readlink() == folder:
                return True
    return False


@pytest.mark.parametrize("store", ["store_url", "postgres_url"])
def test_a_write_waits_out_a_crash_and_happens_once_in_her_folder(serve, request, store):
    settings = {"agents": with_files(), "store": {"url": request.getfixturevalue(store)}}
    first, second = serve(**settings), serve(**settings)
    hers, his = folder_of(first, "alice"), folder_of(first, "bob")
    (hers / "tally.txt").write_text("count: |")
    assert reply(call(first, "alice", "read_text_file", path="tally.txt")) == "count: |"

    # Each run of this edit would add a mark.
    edit = {"path": "tally.txt", "edits": [{"oldText": "count: ", "newText": "count: |"}]}
    waiting = call(first, "alice", "edit_file", **edit)
    assert (approval(waiting)["tool"], approval(waiting)["arguments"]) == ("edit_file", edit)
    assert is_in_use(hers)
    first.kill()
    deadline = time.monotonic() + 30
    while is_in_use(hers):
        assert time.monotonic() < deadline, "the tool server outlived its server"
        time.sleep(0.05)

    assert approve(second, "bob", waiting)["error"]["code"] == -32001
    assert (hers / "tally.txt").read_text() == "count: |"
    done = approve(second, "alice", waiting)["result"]["task"]
    assert done["id"] == waiting["id"] and "+count: ||" in reply(done)
    approve(second, "alice", waiting)
    assert (hers / "tally.txt").read_text() == "count: ||"
    assert list(his.iterdir()) == []


def test_a_call_cut_off_by_a_crash_is_reported_and_not_repeated(serve, model):
    settings = {"agents": with_files(), "store": {"lease_ttl_s": 2}}
    first, second = serve(**settings), serve(**settings)
    pipe = folder_of(first, "alice") / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        pool.submit(say, first, "alice", 'read_text_file {"path": "pipe"}', contextId="c")
        with pipe.open("w"):  # opens once the tool is reading, and keeps it waiting
            first.kill()
    assert "pipe" in reply(say(second, "alice", 'list_directory {"path": "."}', contextId="c"))
    lost, _ = [message["content"] for message in model.messages if message["role"] == "tool"]
    assert "its outcome is unknown" in lost


def test_the_person_approves_her_actors_write_into_its_folder(serve):
    server = serve(agents=with_files())
    waiting = call(server, "concierge", "write_file", path="note.txt", content="hello")
    note = folder_of(server, "concierge") / "note.txt"
    assert "approval_direct_only" in json.dumps(approve(server, "concierge", waiting))
    assert not note.exists()
    mirror = approve(server, "alice", waiting, contextId=waiting["contextId"])
    assert "Successfully wrote" in reply(mirror["result"]["task"])
    assert note.read_text() == "hello"
    assert list(folder_of(server, "alice").iterdir()) == []


def test_the_sandbox_holds_where_the_tool_server_would_allow_anything(serve, tmp_path):
    server = serve(agents=with_files(command=["mcp-server-filesystem", ".", "/"], allow=["*"]))
    for who in ("alice", "bob"):
        assert "Successfully" in reply(call(server, who, "write_file", path=who, content=who))
    (hers,) = (tmp_path / "partywall-work").rglob("alice")
    assert reply(call(server, "alice", "read_text_file", path=str(hers))) == "alice"
    for path in (hers, server.config, tmp_path / "partywall.db", tmp_path / "partywall.db-wal"):
        assert "ENOENT" in reply(call(server, "bob", "read_text_file", path=str(path))), path


class Editor:
    """Approves whatever it is asked."""

    def __init__(self):
        self.asked, self.statuses = [], []

    async def session_update(self, session_id, update, **_):
        if update.session_update.startswith("tool_call"):
            self.statuses.append(update.status)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call.title, tool_call.raw_input))
        (once,) = [option for option in options if option.kind == "allow_once"]
        return {"outcome": {"outcome": "selected", "optionId": once.option_id}}


@pytest.mark.parametrize("gated", [False, True])
async def test_an_editor_approves_and_only_the_local_user_is_unconfined(
    configure, tmp_path, tmp_path_factory, gated
):
    work_root = str(tmp_path_factory.mktemp("work"))
    files = with_files(command=["mcp-server-filesystem", "/"], work_root=work_root)
    config, _ = configure(agents=files, acp={"require_auth": gated})
    editor, write = Editor(), {"path": str(tmp_path / "note.txt"), "content": "hello"}
    command = [*binary(), "acp", "--config", str(config)]
    async with acp.spawn_agent_process(editor, *command, cwd=tmp_path) as (agent, _):
        await agent.initialize(protocol_version=1)
        if gated:
            await agent.authenticate(method_id="token", token=token("alice"))
        session = await agent.new_session(cwd="/", mcp_servers=[])
        prompt = [acp.text_block(f"write_file {json.dumps(write)}")]
        await agent.prompt(session_id=session.session_id, prompt=prompt)
    assert editor.asked == [("write_file", write)]
    assert editor.statuses[-2:] == ["in_progress", "failed" if gated else "completed"]
    assert (tmp_path / "note.txt").exists() != gated


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({}, "assistant: ok"),
        ({"command": ["mcp-server-filesystm"]}, "install it or correct `command`"),
        ({"readable": ["."]}, "which no child may read"),
        ({"alow": []}, "the nearest is `allow`"),
    ],
)
def test_check_tries_the_tools_and_says_what_to_fix(configure, changes, says):
    config, _ = configure(agents=with_files(**changes))
    command = [*binary(), "check", "--online", "--config", config]
    checked = subprocess.run(command, cwd=config.parent, capture_output=True, text=True)
    assert says in checked.stdout + checked.stderr
    assert (checked.returncode == 0) == (changes == {})
