"""An editor made of the official ACP Python SDK, on stdio or WebSocket."""

import asyncio
import os
from contextlib import asynccontextmanager

import acp
import pytest
from acp.ws.client import create_websocket_stream
from harness import bearer, binary

CWD = "/home/someone/project"


class Editor:
    """`rpc` is the SDK's connection. `updates` is read off the wire, so it is in wire order."""

    def __init__(self, *streams):
        self.updates, self.earlier = [], []
        self.asked, self.answer = [], "allow_once"
        self.rpc = acp.connect_to_agent(self, *streams, observers=[self._observe])

    def _observe(self, event):
        if event.direction == "incoming" and event.message.get("method") == "session/update":
            told = acp.schema.SessionNotification.model_validate(event.message["params"])
            self.updates.append(told.update)

    async def session_update(self, session_id, update, **meta):
        pass

    async def request_permission(self, session_id, tool_call, options, **meta):
        self.asked.append(tool_call)
        chosen = next(option.option_id for option in options if option.kind == self.answer)
        outcome = acp.schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return acp.schema.RequestPermissionResponse(outcome=outcome)

    async def new(self):
        self.opened = await self.rpc.new_session(cwd=CWD)
        return self.opened.session_id

    def told(self, kind):
        """Every update of one kind since it connected."""
        return [u for u in self.earlier + self.updates if u.session_update == kind]

    def shown_in_calls(self):
        calls = self.told("tool_call") + self.told("tool_call_update")
        return str([call.content for call in calls])

    async def prompt(self, session, text):
        self.earlier += self.updates
        self.updates.clear()
        answer = await self.rpc.prompt(session_id=session, prompt=[acp.text_block(text)])
        return answer.stop_reason

    async def say(self, session, text):
        assert await self.prompt(session, text) == "end_turn"
        return "".join(self.texts())

    async def begin(self, session, model):
        """Starts a turn that the mock model holds open, and returns it as an asyncio task."""
        model.holding.clear()
        turn = asyncio.create_task(self.prompt(session, "slow"))
        assert await asyncio.to_thread(model.holding.wait, 30)
        return turn

    async def load(self, session):
        self.updates.clear()
        await self.rpc.load_session(cwd=CWD, session_id=session)
        return self.texts()

    def texts(self):
        chunks = [u for u in self.updates if u.session_update.endswith("_message_chunk")]
        return [chunk.content.text for chunk in chunks]


async def error_code(request):
    with pytest.raises(acp.RequestError) as caught:
        await request
    return caught.value.code


@asynccontextmanager
async def attach(*streams):
    editor = Editor(*streams)
    try:
        editor.hello = await editor.rpc.initialize(protocol_version=1)
        yield editor
    finally:
        await editor.rpc.close()


@asynccontextmanager
async def launch(*args, env=None):
    """Runs `partywall acp ARGS`, and stops it by closing its input."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *binary(), "acp", *args, env={**os.environ, **(env or {})}, stdin=pipe, stdout=pipe
    )
    try:
        async with attach(process.stdin, process.stdout) as editor:
            editor.process = process
            yield editor
    finally:
        process.stdin.close()
        await process.wait()


@asynccontextmanager
async def dial(server, name=None, agent="assistant"):
    headers = bearer(name) if name else None
    socket = await create_websocket_stream(f"{server.ws_url}/acp/{agent}", headers=headers)
    async with attach(socket) as editor:
        yield editor
