"""Clients that misbehave, against a server under a memory cap, while someone else is served."""

import contextlib
import json
import resource
import socket
import sys
import time
from pathlib import Path

import httpx
import pytest
from harness import bearer, free_port, token
from rest import message, send

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit and /proc")

CAP_BYTES = 256 << 20
SEND = "/a2a/assistant/message:send"
UPGRADE = (
    b"GET /hub HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
# The start of a masked text frame of 1 MiB less one byte.
LARGE_FRAME = b"\x81\xff" + ((1 << 20) - 1).to_bytes(8) + bytes(4)


@pytest.fixture
def capped(serve, request):
    metrics = f"127.0.0.1:{free_port()}"
    server = serve(
        # From its start, or the allocator would have reserved its room before the cap came.
        launcher=["prlimit", f"--data={CAP_BYTES}"],
        server={"send_timeout_s": 2, "metrics_listen": metrics},
        a2a={"max_message_chars": 8 << 20, "max_body_bytes": 16 << 20},
        agents={"echo": {"kind": "echo"}},
    )
    server.metrics = f"http://{metrics}/metrics"
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    yield server
    serves_bob(server)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    print(request.node.name, *status.split("VmHWM:")[1].split()[:2], "at its peak")


@pytest.fixture
def dial(capped):
    with contextlib.ExitStack() as sockets:
        address = ("127.0.0.1", httpx.URL(capped.url).port)
        yield lambda: sockets.enter_context(socket.create_connection(address, timeout=30))


def serves_bob(server):
    assert send(server, "bob", "hello")["status"]["state"] == "TASK_STATE_COMPLETED"


def head(path, framing):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token('alice')}"]
    return "\r\n".join([*lines, framing, "", ""]).encode()


def is_closed(peer):
    """Reads whatever has arrived."""
    peer.setblocking(False)
    try:
        while peer.recv(1 << 20):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def test_an_endless_body_is_cut_off(dial):
    peer = dial()
    peer.sendall(head(SEND, "Transfer-Encoding: chunked"))
    with pytest.raises(ConnectionError):
        for _ in range(CAP_BYTES >> 16):
            peer.sendall(b"10000\r\n" + b" " * (1 << 16) + b"\r\n")


@pytest.mark.parametrize("path", [SEND, "/a2a/assistant"])
def test_deep_nesting_is_refused(capped, path):
    params = message("deep")
    params["message"]["metadata"] = {"deep": "HERE"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    for depth, outcome in ((10, "COMPLETED"), (100_000, "recursion limit"), (10**6, "too large")):
        body = json.dumps(params if path == SEND else call)
        body = body.replace('"HERE"', "[" * depth + "]" * depth)
        headers = bearer("alice") | {"A2A-Version": "1.0"}
        assert outcome in httpx.post(capped.url + path, headers=headers, content=body).text


def test_a_request_sent_a_byte_at_a_time_is_dropped(capped, dial):
    peer = dial()
    with pytest.raises(ConnectionError):
        for byte in head(SEND, "X-Padding: " + "x" * 100):
            peer.sendall(bytes([byte]))
            serves_bob(capped)
            time.sleep(0.3)


@pytest.mark.parametrize("opening", [b"", UPGRADE], ids=["silent", "upgraded"])
def test_5000_sockets_that_never_sign_in_keep_only_1024_places(capped, dial, opening):
    peers = []
    for number in range(5000):
        peers.append(dial())
        peers[-1].sendall(opening)
        if number % 100 == 99:
            serves_bob(capped)
    assert sum(not is_closed(peer) for peer in peers) <= 1024


def test_strangers_cannot_fill_the_memory_with_unfinished_frames(dial):
    peers = []
    for _ in range(400):
        peers.append(peer := dial())
        peer.sendall(UPGRADE)
        assert b" 101 " in peer.recv(4096)
        with contextlib.suppress(ConnectionError):
            peer.sendall(LARGE_FRAME + b" " * 1_000_000)
    assert sum(map(is_closed, peers)) > 300


def test_a_subscriber_that_never_reads_is_dropped(capped, dial):
    peer, body = dial(), json.dumps(message("x" * (7 << 20))).encode()
    peer.sendall(head("/a2a/echo/message:stream", f"Content-Length: {len(body)}") + body)
    peer.recv(1)
    serves_bob(capped)
    while 'dropped_total{why="not_reading"} 1' not in httpx.get(capped.metrics).text:
        time.sleep(0.2)
    assert b"COMPLETED" not in peer.makefile("rb").read()
