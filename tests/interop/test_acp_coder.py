"""Which of the binary's commands confine a coding agent: the scripted one that the tests build."""

from pathlib import Path

import pytest
from acp_editor import dial, launch
from harness import binary

LOCAL_TOKEN = "secret-of-the-local-user"


@pytest.fixture
def settings():
    command = [str(Path(binary()[0]).with_name("coder"))]
    return {
        "agents": {"coder": {"kind": "acp", "command": command, "work_root": "work"}},
        "auth": {"tokens": [{"token": LOCAL_TOKEN, "subject": "local"}]},
    }


async def can_write(editor, path):
    return await editor.say(await editor.new(), f"write {path}") == "true"


async def test_only_an_ungated_local_process_leaves_its_child_unconfined(
    configure, serve, settings, tmp_path
):
    outside = tmp_path / "outside.txt"
    config, _ = configure(**settings)
    async with launch("--config", config, "--agent", "coder") as editor:
        assert await can_write(editor, outside)
    outside.unlink()

    gated, _ = configure(**settings, acp={"require_auth": True})
    async with (
        launch("--config", gated, "--agent", "coder") as on_stdio,
        dial(serve(**settings), agent="coder") as remote,
    ):
        for editor in (on_stdio, remote):
            await editor.rpc.authenticate(method_id="token", token=LOCAL_TOKEN)
            assert await can_write(editor, "inside.txt")
            # The path is in /tmp, so inside it may name a file in her own.
            await can_write(editor, outside)
            assert not outside.exists()
