"""A company: an identity provider, two replicas at one address, and an employee's machine."""

import os
import re
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from harness import binary

TOKEN_S = 4


def outlast_token():
    time.sleep(TOKEN_S + 1)


class Provider:
    def __init__(self, partywall, script="provider.mjs"):
        command = ["node", Path(__file__).with_name(script), partywall, str(TOKEN_S)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)
        self.url = self._ready()

    def _ready(self):
        return next(line for line in self.process.stdout if line.startswith("ready ")).split()[1]

    def order(self, order):
        print(order, file=self.process.stdin, flush=True)
        self._ready()

    def close(self):
        with self.process:
            self.process.kill()


class _Pipe(BaseRequestHandler):
    def handle(self):
        port = urlsplit(self.server.replica.url).port
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
            threading.Thread(target=self.copy, args=(self.request, upstream), daemon=True).start()
            self.copy(upstream, self.request)

    @staticmethod
    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Balancer(ThreadingTCPServer):
    """Joins each new connection to `replica`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.replica, self.url = None, f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


def at_provider(page, who):
    """Fills in the provider's own forms."""
    page.get_by_placeholder("Enter any login").fill(who)
    page.get_by_placeholder("and password").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


class Machine:
    """Someone's own computer, with no token in its environment."""

    def __init__(self, home):
        self.home = home
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "NO_PROXY": "127.0.0.1"}

    def start(self, *args, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*binary(), *args], env=self.env | env, text=True, **pipes)

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=60)
        assert process.returncode == status, out + err
        return out if status == 0 else err

    def run(self, *args, status=0):
        return self.finish(self.start(*args), status)

    @staticmethod
    def told(process, pattern):
        return next(found for line in process.stderr if (found := re.search(pattern, line)))

    def log_in(self, page, url, who):
        process = self.start("login", url, BROWSER="true")
        page.goto(self.told(process, r"^  (http\S+)")[1])
        at_provider(page, who)
        return self.finish(process)

    def log_in_by_code(self, page, url, who):
        process = self.start("login", url)
        address, code = self.told(process, r"visit (\S+) and enter (\S+)").groups()
        page.goto(address)
        page.get_by_placeholder("Enter code").fill(code)
        for _ in range(2):
            page.get_by_role("button", name="Continue").click()
        at_provider(page, who)
        return self.finish(process)
