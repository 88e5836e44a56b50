"""Claude Code, Codex, Gemini CLI and opencode, each from the manual's recipe, behind the wall."""

import asyncio
import json
import os
import re
import subprocess
import tomllib
import uuid
from pathlib import Path

import pytest
from acp_editor import dial
from coding_model import KEY, TEXT, CodingModel
from harness import binary, free_port, merged
from wall_support import is_running, needs_namespaces, until

MANUAL = (Path(__file__).parents[2] / "docs/coding-agents.md").read_text()
KEYS = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], KEY)
pytestmark = [needs_namespaces, pytest.mark.timeout(300)]


def pointed_at(url):
    """What each agent needs, beside its recipe, to use the model at `url` and nothing else."""
    opencode = {
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
    }
    return {
        "Claude Code": {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        "Codex": {
            "OPENAI_BASE_URL": f"{url}/v1",
            "CODEX_CONFIG": json.dumps({"openai_base_url": f"{url}/v1", "model": "gpt-5.5"}),
        },
        "Gemini CLI": {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-flash"},
        "opencode": {
            "ANTHROPIC_BASE_URL": url,
            "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",
        },
    }


@pytest.fixture
def coding_model():
    with CodingModel() as model:
        yield model


@pytest.fixture(params=pointed_at(""))
def name(request):
    return request.param


@pytest.fixture
def coder(name, coding_model):
    """The recipe. With no network, whatever else an agent would dial stays on this machine."""
    text = re.search(rf"### {name}\n.*?```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
    env = pointed_at(coding_model.url)[name] | {"PATH": os.environ["CODING_AGENTS_PATH"]}
    return merged(tomllib.loads(text)["agents"]["coder"], {"env": env, "network": []})


async def run(editor, session, command, verb="RUN"):
    return await editor.say(session, f"{verb} <<{command}>>")


def asked(editor):
    return json.dumps([call.model_dump(mode="json") for call in editor.asked])


async def runs_commands(name, alice, hers, bob, his):
    """Returns her folder."""
    assert alice.opened.modes or alice.opened.config_options
    command = "expr 40 + 2000; pwd"
    said = await asyncio.gather(run(alice, hers, command), run(bob, his, command))
    assert all("2040" in each for each in said)
    assert "2040" in alice.shown_in_calls()
    assert alice.told("available_commands_update")[-1].available_commands
    assert alice.told("usage_update") or name == "Gemini CLI", "which reports none"
    return Path(re.search(r"/\S*/work\b", said[0])[0])


async def asks_before_writing(alice, hers, note):
    alice.answer = "reject_once"
    await alice.prompt(hers, f"WRITE <<{note}>>")
    assert TEXT in asked(alice) and '"diff"' in asked(alice) and not note.exists()
    alice.answer, alice.asked = "allow_once", []
    await alice.say(hers, f"WRITE <<{note}>>")
    assert alice.asked and note.read_text().strip() == TEXT


async def keeps_hers_from_him_until_cancelled(alice, hers, bob, his, note):
    port, mark = free_port(), f"120.{uuid.uuid4().int}"
    fetch = f"curl -sS -m 5 http://127.0.0.1:{port}/note.txt"
    serve = f"python3 -m http.server -b 127.0.0.1 {port} & {fetch} --retry 9 --retry-connrefused"
    turn = asyncio.create_task(alice.prompt(hers, f"ESCALATE <<{serve} -o got; sleep {mark}>>"))
    await until(lambda: note.with_name("got").exists())
    assert str(port) in asked(alice), "she was shown the command"

    # The brackets keep the search from finding itself.
    search = f"grep -rlas '{KEY[:-1]}[{KEY[-1]}]' /proc/[0-9]*/environ ~ /etc /tmp | wc -l"
    found = await run(bob, his, f"cat {note}; {fetch}; env; {search} | sed s/^/keys:/", "ESCALATE")
    assert "No such file" in found and "curl: (7)" in found and "keys:0" in found
    assert TEXT not in found and note.with_name("got").read_text().strip() == TEXT

    await alice.rpc.cancel(session_id=hers)
    assert await turn == "cancelled"
    return mark


async def test_two_users_work_side_by_side_and_neither_reaches_the_others(
    serve, name, coder, coding_model
):
    server = serve(KEYS, agents={"coder": coder})
    async with dial(server, "alice", "coder") as alice, dial(server, "bob", "coder") as bob:
        hers, his = await alice.new(), await bob.new()
        note = await runs_commands(name, alice, hers, bob, his) / "note.txt"
        await asks_before_writing(alice, hers, note)
        mark = await keeps_hers_from_him_until_cancelled(alice, hers, bob, his, note)

    assert server.terminate() == 0 and not is_running(mark)
    server.start()
    async with dial(server, "alice", "coder") as alice:
        await alice.load(hers)
        assert TEXT in await run(alice, hers, "cat note.txt")
    assert any("expr 40 + 2000" in body and "cat note" in body for body in coding_model.bodies)
    assert not coding_model.refused
    assert KEY not in "".join(coding_model.bodies) + server.log.read_text()


def check(configure, coder):
    config, _ = configure(agents={"coder": coder, "assistant": {"model": "mock"}})
    command = [*binary(), "check", "--online", "--config", config]
    options = {"cwd": config.parent, "env": os.environ | KEYS, "text": True}
    return subprocess.run(command, capture_output=True, check=False, **options)


def test_a_check_runs_a_command(configure, coder, coding_model):
    done = check(configure, coder)
    assert done.returncode == 0 and "coder: ok" in done.stdout, done
    assert any("144763564" in body for body in coding_model.bodies)


@pytest.mark.parametrize("name", ["Codex", "Gemini CLI"])
def test_a_check_fails_where_commands_cannot_run(configure, coder):
    del coder["network"]
    # Landlock does not cover the network, so an absent proxy keeps them from dialling out.
    nowhere = {"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}", "NO_PROXY": "127.0.0.1"}
    done = check(configure, merged(coder, {"sandbox": "landlock", "env": nowhere}))
    assert done.returncode == 1 and "coder: it did not run a shell command" in done.stdout, done
