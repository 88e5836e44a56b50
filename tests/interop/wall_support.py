"""A shell behind the wall, and hosts of the tests' own outside it."""

import asyncio
import contextlib
import json
import shlex
import socketserver
import ssl
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from a2a_user import State, User, reply

KEY = "the-real-key-5be02c71"
CURL = "curl -sS -m 10"
BEARER = '-H "Authorization: Bearer $GIT_TOKEN"'
# The system's own, which is there inside whoever runs the tests.
PYTHON = "/usr/bin/python3"

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-Urnmpf", "true"], check=False).returncode != 0,
    reason="it needs user namespaces; see docs/sandbox.md",
)


class Shell:
    """One user's shell, through the scripted coding agent."""

    def __init__(self, server, who):
        self.user = User(server, who, "shell")

    async def attempt(self, command):
        return await self.user.send(f"sh {command}")

    async def run(self, command):
        task = await self.attempt(command)
        assert task.status.state == State.TASK_STATE_COMPLETED, task
        return json.loads(reply(task))

    async def can(self, command):
        return (await self.run(command))["ok"]

    async def does(self, command):
        ran = await self.run(command)
        assert ran["ok"], f"{command}\n{ran['output']}"
        return ran["output"]


def python(code):
    return shlex.join([PYTHON, "-c", code])


def is_running(mark):
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if mark.encode() in command_line.read_bytes():
                return True
    return False


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


def certify(folder, *names):
    """Makes an authority, and returns its file and a server's context for these names."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{name}" for name in names)
    for options in (
        "-subj /CN=tests -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        "-subj /CN=host -keyout host.key -out host.crt -CA ca.crt -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        subprocess.run(
            [*request.split(), *options.split()], cwd=folder, check=True, capture_output=True
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "host.crt", folder / "host.key")
    return folder / "ca.crt", context


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.heard.append((self.path, self.headers, body))
        if self.server.folder:
            self.directory = self.server.folder
            return super().do_GET()
        self.send_response(200)
        self.send_header("content-length", "7")
        self.end_headers()
        self.wfile.write(b"outside")

    do_POST = do_GET


class Host(ThreadingHTTPServer):
    """Records each request, and answers with a file of `folder`, or else "outside"."""

    def __init__(self, address=("127.0.0.1", 0), tls=None, folder=None):
        super().__init__(address, _Handler)
        self.heard, self.folder = [], folder
        self.entry = f"{'localhost' if tls else address[0]}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.entry}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        # Its parent's would look its own name up.
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, *args):
        pass

    def header(self, name):
        return self.heard[-1][1][name]

    def has_had(self, text):
        return any(text in f"{path} {headers} {body}" for path, headers, body in self.heard)

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
