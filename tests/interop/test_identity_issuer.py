"""Signing in at all three doors with tokens from oauth2-mock-server."""

import asyncio
import json
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from ag2 import Agent
from ag2 import network as net
from ag2.testing import TestConfig
from rest import message
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
LEEWAY_S = 60


class Issuer:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()

    def token(self, alg="RS256", header=None, **claims):
        claims = {"sub": "alice", "aud": "partywall"} | claims
        order = {"alg": alg, "header": header or {}, "claims": claims}
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def auth(self, **settings):
        jwt = {"issuer": self.url, "audience": "partywall", "direct_clients": ["*"]} | settings
        return {"policy": "jwt", "tokens": [], "jwt": jwt}


@pytest.fixture
def issuer():
    command = ["node", Path(__file__).with_name("issuer.mjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        yield Issuer(process)
        process.kill()


def presenting(token):
    return {"Authorization": f"Bearer {token}"}


def tasks(server, token):
    return httpx.get(f"{server.url}/a2a/assistant/tasks", headers=presenting(token))


async def call(socket, method, **params):
    await socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    while "id" not in (answer := json.loads(await socket.recv())):
        pass
    return answer


async def test_one_token_is_one_principal_at_every_door(serve, issuer):
    server = serve(auth=issuer.auth())
    concierge = issuer.token(act={"sub": "concierge"})

    async with connect(f"{server.ws_url}/acp/assistant") as editor:
        await call(editor, "initialize", protocolVersion=1)
        await call(editor, "authenticate", methodId="token", _meta={"token": concierge})
        session = (await call(editor, "session/new", cwd="/", mcpServers=[]))["result"]
        answer = await call(
            editor, "session/prompt", **session, prompt=[{"type": "text", "text": "hi"}]
        )
        assert answer["result"]["stopReason"] == "end_turn"

    for token in (concierge, issuer.token()):
        [task] = tasks(server, token).json()["tasks"]
        assert task["contextId"] == session["sessionId"]
    for stranger in (issuer.token(sub="bob"), issuer.token(act={"sub": "billing"})):
        assert tasks(server, stranger).json()["tasks"] == []

    hub = net.HubClient(net.WsLink(server.ws_url.replace("://", f"://x:{concierge}@") + "/hub"))
    await hub.register(Agent("helper", config=TestConfig("")))
    await hub.close()
    for token, kind in ((issuer.token(sub="bob"), "error"), (issuer.token(), "welcome")):
        async with connect(f"{server.ws_url}/hub") as socket:
            hello = {"kind": "hello", "name": "helper", "auth_claim": {"token": token}}
            await socket.send(json.dumps(hello))
            assert json.loads(await socket.recv())["kind"] == kind


@pytest.mark.parametrize("door", ["hub", "acp/assistant"])
async def test_a_socket_is_refused_as_a_request_would_be(serve, issuer, door):
    async def status(server, token):
        try:
            async with connect(f"{server.ws_url}/{door}", additional_headers=presenting(token)):
                return 101
        except InvalidStatus as refusal:
            return refusal.response.status_code

    server, good = serve(auth=issuer.auth()), issuer.token()
    assert await status(server, good) == 101
    assert await status(server, issuer.token(aud="payroll")) == 401
    assert await status(server, issuer.token(act={"sub": "unlisted"})) == 403
    assert await status(serve(auth=issuer.auth(jwks_url=f"{issuer.url}/none")), good) == 503


async def test_an_expired_token_stops_working_on_open_connections(serve, issuer, model):
    server = serve(auth=issuer.auth())
    headers = presenting(issuer.token(exp=int(time.time()) - LEEWAY_S + 6))
    async with (
        connect(f"{server.ws_url}/hub", additional_headers=headers) as hub,
        connect(f"{server.ws_url}/acp/assistant", additional_headers=headers) as editor,
        httpx.AsyncClient(timeout=20) as client,
    ):
        await call(editor, "initialize", protocolVersion=1)
        assert "result" in await call(editor, "session/new", cwd="/", mcpServers=[])
        url = f"{server.url}/a2a/assistant/message:stream"
        stream = await client.post(url, headers=headers, json=message("slow"))
        assert "working..." in stream.text and "COMPLETED" not in stream.text
        await asyncio.wait_for(hub.wait_closed(), 20)
        assert hub.close_code == 1008
        assert "error" in await call(editor, "session/new", cwd="/", mcpServers=[])
    [task] = tasks(server, issuer.token()).json()["tasks"]
    assert task["status"]["state"] == "TASK_STATE_WORKING"


def test_each_algorithm_works_once_it_is_listed(serve, issuer):
    tokens = {alg: issuer.token(alg) for alg in [*ALGORITHMS, "EdDSA"]}
    listing, default = serve(auth=issuer.auth(algorithms=list(tokens))), serve(auth=issuer.auth())
    for alg, token in tokens.items():
        assert tasks(listing, token).status_code == 200, alg
        assert tasks(default, token).status_code == (200 if alg in ("RS256", "ES256") else 401), alg


def test_a_new_key_is_picked_up_and_a_token_must_name_its_own(serve, issuer):
    server = serve(auth=issuer.auth(algorithms=["RS256", "PS256"]))
    assert tasks(server, issuer.token()).status_code == 200
    assert tasks(server, issuer.token("PS256")).status_code == 200
    assert tasks(server, issuer.token("PS256", {"kid": "RS256"})).status_code == 401


def test_a_token_that_is_too_long_or_has_an_extension_is_refused(serve, issuer):
    server = serve(auth=issuer.auth())
    assert tasks(server, issuer.token(groups="g" * 11_000)).status_code == 200
    assert "16 KiB" in tasks(server, issuer.token(groups="g" * 13_000)).text
    critical = issuer.token(header={"crit": ["b64"], "b64": True})
    assert "critical" in tasks(server, critical).text


def test_an_issuer_under_another_name_is_explained_in_the_log(serve, issuer):
    server = serve(auth=issuer.auth(issuer=f"{issuer.url}/"))
    assert tasks(server, issuer.token()).status_code == 503
    assert "calls itself" in server.log.read_text()


def test_the_server_does_not_start_until_told_which_clients_are_peoples(serve, issuer):
    with pytest.raises(RuntimeError, match="direct_clients"):
        serve(auth=issuer.auth(direct_clients=[]))
