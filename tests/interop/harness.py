"""Writes a configuration and runs the binary on it, as an operator would."""

import os
import signal
import socket
import subprocess
import time
import urllib.request

import tomli_w

# name -> principal. Each one's bearer token is token(name).
PRINCIPALS = {
    "alice": {"subject": "alice"},
    "bob": {"subject": "bob"},
    "carol": {"subject": "carol"},
    "concierge": {"subject": "alice", "actor": "concierge"},
    "billing": {"subject": "alice", "actor": "billing"},
    "globex-alice": {"subject": "alice", "tenant": "globex"},
}


def token(name):
    return f"secret-of-{name}-0123456789"


def bearer(name):
    return {"Authorization": f"Bearer {token(name)}"}


def binary():
    return [os.environ["PARTYWALL_BIN"]]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if nested else value
    return result


def write_config(folder, store_url, model, changes):
    """Returns the file's path and the port it names."""
    port = changes.pop("port", None) or free_port()
    base = {
        "server": {"listen": f"127.0.0.1:{port}"},
        "store": {"url": store_url},
        "auth": {
            "policy": "tokens",
            "allowed_actors": ["concierge", "billing"],
            "tokens": [{"token": token(name), **who} for name, who in PRINCIPALS.items()],
        },
        "agents": {"assistant": {"kind": "openai", "base_url": model.base_url, "model": "mock"}},
    }
    path = folder / f"partywall-{port}.toml"
    path.write_text(tomli_w.dumps(merged(base, changes)))
    return path, port


class Server:
    """One `partywall serve` process."""

    def __init__(self, config, port, env=None, launcher=(), program=None):
        self.config = config
        self.command = [*launcher, *(program or binary())]
        self.env = {**os.environ, **(env or {})}
        self.log = config.with_suffix(".log")
        self.url = f"http://127.0.0.1:{port}"
        self.ws_url = f"ws://127.0.0.1:{port}"
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", "--config", str(self.config)],
                cwd=self.config.parent,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(f"{self.url}/readyz", timeout=2).close()
                return
            except OSError:
                time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"the server never became ready:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self, timeout=40):
        """Sends SIGTERM and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(timeout)
