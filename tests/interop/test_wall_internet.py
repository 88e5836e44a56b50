"""The way out to public addresses, on a small internet in a network namespace of the test's own.

The first test makes that namespace, which has no link to any other, and runs the rest inside it.
"""

import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from harness import binary
from wall_support import BEARER, CURL, KEY, Host, Shell, certify, needs_namespaces, python

pytestmark = needs_namespaces
PUBLIC, OWN, PRIVATE = "100.128.0.1", "100.128.1.1", "10.0.0.1"
HOSTS = {
    "127.0.0.1": "localhost",
    PUBLIC: "site.test a.site.test",
    OWN: "server.test",
    PRIVATE: "inner.test b.site.test",
}
SET_UP = f"""
ip link set lo up
ip address add {OWN} dev lo
ip route add local {PUBLIC} dev lo
ip route add local {PRIVATE} dev lo
mount --bind "$0" /etc/hosts
exec "$@"
"""


def test_the_rest_pass_on_an_internet_of_their_own(tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("".join(f"{address} {names}\n" for address, names in HOSTS.items()))
    tests = [sys.executable, "-m", "pytest", __file__, f"--basetemp={tmp_path}/inside"]
    tests += ["-o", "python_functions=inside_"]
    env = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
    subprocess.run(["unshare", "-Urnm", "sh", "-ec", SET_UP, hosts, *tests], env=env, check=True)


@pytest.fixture
def tls(tmp_path):
    return certify(tmp_path, "site.test")


@pytest.fixture
def shell(serve, tls):
    def start(variables=None, **settings):
        coder = {"kind": "acp", "command": [str(Path(binary()[0]).with_name("coder"))]}
        env = {"SSL_CERT_FILE": str(tls[0]), "GIT_TOKEN": KEY, **(variables or {})}
        server = serve(env, agents={"shell": coder | settings})
        return Shell(server, "alice"), server.log

    return start


async def reached(alice, *places):
    return [place for place in places if await alice.can(f"{CURL} http://{place}")]


async def inside_only_public_addresses_are_reached_unless_a_host_is_listed(shell):
    public = ["site.test", "a.site.test", PUBLIC]
    inner = ["inner.test", "b.site.test", PRIVATE, "server.test", OWN, "localhost"]
    odd_ports = ["site.test:5432", "inner.test:5432", f"{PRIVATE}:5432"]
    with Host(("0.0.0.0", 80)), Host(("0.0.0.0", 5432)):
        alice, log = shell()
        assert await reached(alice, *public, *inner, *odd_ports) == public
        for entry in ("inner.test", OWN, "127.0.0.1:80"):
            assert f'"{entry}" in `network` would allow it' in log.read_text()
        for network, allowed in (
            ([], []),
            (["*.site.test"], ["a.site.test"]),
            (["inner.test", OWN], ["inner.test", OWN]),
            (odd_ports[1:], odd_ports[1:]),
        ):
            alice, _ = shell(network=network)
            assert await reached(alice, *public, *inner, *odd_ports) == allowed, network
        await alice.does(python("import socket; socket.create_server(('127.0.0.1', 5432))"))


@pytest.mark.parametrize(
    "keys", [{}, {"GIT_TOKEN": {"hosts": ["site.test"]}}], ids=["plain", "key"]
)
async def inside_programs_get_out_with_no_setting(shell, tls, tmp_path, keys):
    files = tmp_path / "files"
    for name, text in {
        "page": "hello",
        "simple/thing/index.html": '<a href="thing-7.7.tar.gz">thing</a>',
        "thing": '{"name":"thing","dist-tags":{"latest":"7.7.0"},'
        '"versions":{"7.7.0":{"version":"7.7.0"}}}',
    }.items():
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_text(text)
    subprocess.run(
        "git init -q --bare a.git; git -C a.git update-server-info",
        shell=True,
        cwd=files,
        check=True,
    )
    node = Path(shutil.which("node")).resolve().parents[1]
    with Host((PUBLIC, 443), tls[1], files) as site:
        alice, _ = shell(
            keys=keys, readable=[sys.prefix, sys.base_prefix, f"{node}/bin", f"{node}/lib"]
        )
        url = "https://site.test"
        assert await alice.does(f"{CURL} {BEARER} {url}/page") == "hello"
        assert site.has_had(KEY) == bool(keys)
        fetch = f"fetch('{url}/page').then(answer => answer.text()).then(console.log)"
        assert await alice.does(f'node -e "{fetch}"') == "hello"
        await alice.does(f"git clone {url}/a.git")
        assert "7.7" in await alice.does(
            f"{sys.executable} -m pip index versions thing -i {url}/simple"
        )
        assert "7.7" in await alice.does(
            f"npm view thing version --registry {url} --fetch-retries 0"
        )


async def inside_a_key_never_crosses_the_network_in_clear(shell):
    with Host((PUBLIC, 80)) as site:
        alice, _ = shell(keys={"GIT_TOKEN": {"hosts": ["site.test"]}})
        assert await alice.does(f"{CURL} {BEARER} http://site.test") == "outside"
        assert "stand-in" in site.header("authorization")


class Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        target = self.request.recv(4096).split()[1].decode()
        self.server.targets.append(target)
        with socket.create_connection(target.rsplit(":", 1)) as far:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {self.request: far, far: self.request}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)


async def inside_the_servers_proxy_is_used_and_opens_nothing_more(shell, tls):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.targets, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        variables = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}"}
        with Host(("0.0.0.0", 443), tls[1]):
            for network in (["public"], ["site.test"]):
                alice, _ = shell(variables, network=network)
                assert await alice.does(f"{CURL} https://site.test") == "outside"
                assert not await alice.can(f"{CURL} -k https://inner.test")
        proxy.shutdown()
    assert proxy.targets == [f"{PUBLIC}:443", "site.test:443"]
