"""The doors for chat applications and MCP hosts, through the official clients."""

import asyncio
import base64
import json
import subprocess
import time
from pathlib import Path

import httpx2
import mcp
import openai
import pytest
from console_support import PLAIN_HTTP, scripted_coder
from harness import bearer, token
from mcp.client.streamable_http import streamable_http_client

WRITE = 'write_file {"path": "a.txt", "content": "a"}'


def tasks(server, agent="assistant"):
    return PLAIN_HTTP.get(f"{server.url}/a2a/{agent}/tasks", headers=bearer("alice")).json()[
        "tasks"
    ]


def chat(server, who="alice", **options):
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=token(who), **options
    ).chat.completions


def user(content):
    return {"role": "user", "content": content}


def test_the_javascript_clients(serve, clerk):
    server = serve(agents=clerk)
    command = ["node", Path(__file__).with_name("door_clients.mjs"), server.url, token("alice")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        heard = json.loads(host.stdout.readline())
        while tasks(server)[0]["status"]["state"] != "TASK_STATE_CANCELED":
            time.sleep(0.05)
    assert heard["models"] == heard["tools"] == ["assistant", "clerk"]
    assert (heard["streamed"], heard["failed"]) == ("you said: hello", 500)
    assert len(tasks(server)) == 3, "the failed turn was not sent again"
    assert len(heard["asked"]) == 2 and all("a.txt" in it for it in heard["asked"])
    approved, rejected = (it["reply"] for it in heard["results"])
    assert "Successfully wrote" in approved and "rejected" in rejected


def test_a_conversation_goes_on_past_an_approval_with_a_file_in_her_folder(serve):
    server = serve(agents=scripted_coder())
    file = {"filename": "../data.bin", "file_data": base64.b64encode(b"\0sent").decode()}
    said, content = [user([{"type": "text", "text": "ask"}, {"type": "file", "file": file}])], ""
    for chunk in chat(server).create(model="coder", messages=said, stream=True):
        content += (delta := chunk.choices[0].delta.content or "")
        if "in the console" in delta:
            [task] = tasks(server, "coder")
            assert f"{server.url}/#agent=coder&conversation={task['contextId']}" in delta
            [asked] = [it["data"] for it in task["status"]["message"]["parts"] if "data" in it]
            decision = {
                "agent": "coder",
                "task": task["id"],
                "approval": asked["approval"]["approval_id"],
                "approved": True,
            }
            PLAIN_HTTP.post(
                f"{server.url}/console/calls/decide", headers=bearer("alice"), json=decision
            )
    said += [{"role": "assistant", "content": content}, user("sh tail -c 4 attachments/data.bin")]
    reply = chat(server).create(model="coder", messages=said).choices[0].message.content
    assert content.endswith("allow_once") and json.loads(reply)["output"] == "sent"
    assert len({task["contextId"] for task in tasks(server, "coder")}) == 1


def test_an_import_brings_its_files_and_too_many_are_refused(serve):
    server = serve(agents=scripted_coder())
    file = {"type": "file", "file": {"filename": "old.csv", "file_data": "YSxi"}}
    with pytest.raises(openai.BadRequestError, match="100 files"):
        chat(server).create(model="coder", messages=[user([file] * 101)])
    assert tasks(server, "coder") == []
    said = [user([file]), {"role": "assistant", "content": "ok"}, user("sh cat attachments/*")]
    reply = chat(server).create(model="coder", messages=said).choices[0].message.content
    assert json.loads(reply)["output"] == "a,b"


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("messages[0].role", {"messages": [{"role": "tool", "content": "a"}]}),
        (
            "messages[0].content[0]",
            {"messages": [user([{"type": "file", "file": {"file_id": "a"}}])]},
        ),
        ("messages", {"messages": [user("a"), {"role": "assistant", "content": "b"}]}),
        ("response_format", {"messages": [user("a")], "response_format": {"type": "json_object"}}),
    ],
)
def test_bad_input_names_its_field_and_leaves_no_task(server, param, fields):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(server).create(model="assistant", **fields)
    assert refusal.value.param == param and tasks(server) == []


def test_an_idempotency_key_past_its_limit_is_refused_and_leaves_no_task(server):
    def ask(length):
        headers = {"Idempotency-Key": "k" * length}
        chat(server).create(model="assistant", messages=[user("a")], extra_headers=headers)

    with pytest.raises(openai.BadRequestError, match="up to 256"):
        ask(257)
    assert tasks(server) == []
    ask(256)
    assert len(tasks(server)) == 1


def test_one_key_needs_one_valid_name_and_a_repeat_by_a_proxy_runs_once(serve, model):
    entry = {"token": token("chat"), "actor": "concierge", "subject_header": "X-Chat-User"}
    server = serve(auth={"tokens": [entry]})

    def status(*names):
        headers = [
            *bearer("chat").items(),
            ("Idempotency-Key", "k"),
            *(("X-Chat-User", it) for it in names),
        ]
        body = {"model": "assistant", "messages": [user("a")]}
        return PLAIN_HTTP.post(
            f"{server.url}/v1/chat/completions", headers=headers, json=body
        ).status_code

    assert [status(), status(""), status("local"), status("alice", "bob"), status("x" * 300)] == [
        401
    ] * 5
    assert [status("alice"), status("alice"), status("bob")] == [200] * 3 and len(
        model.requests
    ) == 2


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_host_asks_the_person_and_never_her_actor(serve, clerk, mode):
    server, asked = serve(agents=clerk), []

    async def person(context, params):
        asked.append(params.message)
        return mcp.types.ElicitResult(action="accept", content={"approve": True})

    async def calls(who, arguments):
        async with httpx2.AsyncClient(headers=bearer(who), verify=False, timeout=60) as http:
            transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
            async with mcp.Client(transport, mode=mode, elicitation_callback=person) as host:
                return await host.call_tool("clerk", arguments)

    refused = await calls("alice", {"message": 7})
    assert (
        refused.is_error and "message" in refused.content[0].text and tasks(server, "clerk") == []
    )
    assert "Successfully wrote" in (await calls("alice", {"message": WRITE})).content[0].text

    waiting = asyncio.create_task(calls("concierge", {"message": WRITE}))
    while (task := tasks(server, "clerk")[0])["status"]["state"] != "TASK_STATE_INPUT_REQUIRED":
        await asyncio.sleep(0.05)
    PLAIN_HTTP.post(f"{server.url}/a2a/clerk/tasks/{task['id']}:cancel", headers=bearer("alice"))
    assert (await waiting).structured_content["state"] == "canceled" and len(asked) == 1
