"""The wall from a shell inside it, with the server run as root and as an ordinary user."""

import base64
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
import websockets
from a2a_user import State
from harness import Server, binary, free_port, write_config
from wall_support import (
    BEARER,
    CURL,
    KEY,
    PYTHON,
    Host,
    Shell,
    certify,
    is_running,
    needs_namespaces,
    python,
    until,
)

pytestmark = needs_namespaces
NOBODY = 65534


class Site:
    """A folder that the server's user owns, and the means to run the binary as that user."""

    def __init__(self, folder, programs, model, launcher):
        self.folder, self.programs, self.model, self.launcher = folder, programs, model, launcher
        self.started = []

    def configure(self, **settings):
        shell = {"kind": "acp", "command": [str(self.programs / "coder")], **settings}
        return write_config(self.folder, "memory", self.model, {"agents": {"shell": shell}})

    def serve(self, variables=None, **settings):
        env = {"HOME": str(self.folder), "GIT_TOKEN": KEY, **(variables or {})}
        program = [self.programs / "partywall"]
        self.started.append(Server(*self.configure(**settings), env, self.launcher, program))
        return self.started[-1]

    def command(self, name, through=(), **settings):
        command = [*self.launcher, *through, self.programs / "partywall", name]
        command += ["--config", self.configure(**settings)[0]]
        env = os.environ | {"HOME": str(self.folder), "GIT_TOKEN": KEY, "OPENAI_API_KEY": KEY}
        options = {"cwd": self.folder, "env": env, "text": True, "timeout": 60}
        return subprocess.run(command, capture_output=True, check=False, **options)


@pytest.fixture(scope="module")
def programs():
    """Copies, since another user may not be able to reach the build."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name in ("partywall", "coder"):
            shutil.copy(Path(binary()[0]).with_name(name), folder)
        yield Path(folder)


@pytest.fixture(params=["root", "ordinary"])
def site(request, programs, model):
    is_root, launcher = os.geteuid() == 0, []
    if request.param == "root" and not is_root:
        pytest.skip("it needs to be run as root")
    with tempfile.TemporaryDirectory() as folder:
        if request.param == "ordinary" and is_root:
            os.chown(folder, NOBODY, NOBODY)
            launcher = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        site = Site(Path(folder), programs, model, launcher)
        yield site
        for server in site.started:
            server.terminate()


@pytest.fixture
def host():
    with Host() as host:
        yield host


@pytest.fixture
def other():
    with Host() as host:
        yield host


async def test_a_child_sees_nothing_that_is_not_its_owners_and_changes_no_mode(site):
    shown = site.folder / "shown"
    shown.write_text("for all")
    os.chown(shown, site.folder.stat().st_uid, -1)
    server = site.serve(readable=[str(shown)])
    alice, bob = Shell(server, "alice"), Shell(server, "bob")
    hers = await alice.does("echo hers | tee note /tmp/note /dev/shm/note >/dev/null; pwd")
    assert (
        await alice.does(f"cat {hers}/note /tmp/note /dev/shm/note {shown}")
        == "hers\n" * 3 + "for all"
    )
    for path in (hers, "/tmp/note", "/dev/shm/note", server.config, "/etc/shadow", "/etc/fstab"):
        assert "No such file" in (await bob.run(f"ls -d {path}"))["output"], path
    assert str(server.config) not in await bob.does(
        "cat /proc/mounts /proc/self/mountinfo; ps -eww -o args"
    )
    # Each mode is set to what it is, so a failure of the wall would harm nothing.
    keep_mode = "chmod $(stat -Lc %a {0}) {0}"
    for path in (shown, "/usr/bin/env", "/dev/null", "/proc/version", "/proc/sys/kernel", "/"):
        assert not await bob.can(keep_mode.format(path)), path
    assert not await bob.can(f"touch {shown}")
    assert await bob.can("touch own && " + keep_mode.format("own"))
    for path in ("/proc/sys/kernel/core_pattern", "/proc/sys/net/ipv4/ip_forward"):
        assert await bob.can(f"test -r {path} -a ! -w {path}"), path


async def test_inside_is_an_ordinary_machine_with_no_privileges(site):
    alice = Shell(site.serve(), "alice")
    assert await alice.does("id -u; whoami; hostname") == "1000\nagent\npartywall"
    held = await alice.does("grep ^Cap /proc/self/status | cut -f2 | sort -u")
    assert held == "0" * 16
    assert "coder" in await alice.does("ps -e -o args")
    assert int(await alice.does("nice")) > os.nice(0)
    await alice.does(python("import os; assert os.isatty(os.openpty()[1])"))
    await alice.does("mkdir inner && unshare -Urmn mount -t tmpfs none inner")
    await alice.does(python("import socket; socket.socket(socket.AF_INET)"))
    for refused in (
        python("import socket; socket.socket(socket.AF_VSOCK)"),
        "unshare -UrC true",
        "unshare -Urm mount -o remount,bind,rw /usr/bin",
        "cat /proc/1/environ",
    ):
        assert not await alice.can(refused), refused


async def test_a_port_is_its_owners_alone_and_nothing_outlives_a_killed_server(site):
    server, port, mark = site.serve(), free_port(), uuid.uuid4().hex
    serve = f"setsid {PYTHON} -X {mark} -m http.server -b 127.0.0.1 {port}"
    page = f"{CURL} http://127.0.0.1:{port}/page"
    for who in ("alice", "bob"):
        await Shell(server, who).does(f"echo {who} >page; {serve} >/dev/null 2>&1 &")
    for who in ("alice", "bob"):
        assert await Shell(server, who).does(f"{page} --retry 9 --retry-connrefused 2>&-") == who
    assert not await Shell(server, "carol").can(page)
    assert is_running(mark)
    server.kill()
    await until(lambda: not is_running(mark))


async def test_loopback_is_reached_only_where_it_is_listed(site, host, other):
    server = site.serve(network=["public", host.entry])
    alice = Shell(server, "alice")
    for url in (host.url, f"http://localhost:{host.server_port}"):
        assert await alice.does(f"{CURL} {url}") == "outside"
    for url in (other.url, server.url):
        assert "(7)" in (await alice.run(f"{CURL} {url}"))["output"]
    assert not other.heard


async def test_a_key_goes_only_where_it_is_the_credential_for_its_host(site, other):
    authority, tls = certify(site.folder, "localhost")
    with Host(tls=tls) as host:
        keys = {"GIT_TOKEN": {"hosts": [host.entry], "paths": ["/acme/*"]}}
        server = site.serve({"SSL_CERT_FILE": str(authority)}, keys=keys, network=[other.entry])
        alice, bob = Shell(server, "alice"), Shell(server, "bob")
        his, url = await bob.does("printenv GIT_TOKEN"), f"{host.url}/acme/a"
        for request in (
            f"{BEARER} {other.url}/acme/a",
            f"{BEARER} {host.url}/other",
            f"{BEARER} --path-as-is {host.url}/acme/../other",
            f"{BEARER} {host.url}/acme/..%2fother",
            f'-H "x-note: $GIT_TOKEN" -d $GIT_TOKEN {url}?$GIT_TOKEN',
            f'-H "Authorization: Bearer {his}" {url}',
        ):
            assert await alice.does(f"{CURL} {request}") == "outside"
        assert "Host is not" in await alice.does(f"{CURL} {BEARER} -H 'Host: a.test' {url}")
        assert not host.has_had(KEY) and not other.has_had(KEY)

        assert await alice.does(f"{CURL} {BEARER} {url} {url}") == "outside" * 2
        assert host.header("authorization") == f"Bearer {KEY}"
        await alice.does(f"{CURL} -u git:$GIT_TOKEN {url}")
        assert base64.b64decode(host.header("authorization")[6:]).decode() == f"git:{KEY}"
        everything = await alice.run("cat /proc/[0-9]*/environ; grep -rh '' ~ /etc/partywall")
        assert "stand-in" in everything["output"]
        assert KEY not in everything["output"] and "PRIVATE KEY" not in everything["output"]

        host.heard.clear()
        unverified = Shell(site.serve(keys=keys), "alice")
        assert not await unverified.can(f"{CURL} -k {BEARER} {url}") and not host.heard


async def test_asking_for_an_upgrade_reads_nothing_with_a_providers_key(site, other):
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{other.url}/v1"}
    alice = Shell(site.serve(variables, pass_env=list(variables)), "alice")
    ask = f'{CURL} -H "Authorization: Bearer $OPENAI_API_KEY" {other.url}/v1/responses'
    assert await alice.does(f"{ask} -H 'Upgrade: h2c'") == "outside" and not other.has_had(KEY)
    assert "did not open a WebSocket" in await alice.does(f"{ask} -H 'Upgrade: websocket'")
    assert await alice.does(f"{ask} -d hi") == "outside"
    assert other.header("authorization") == f"Bearer {KEY}"


async def test_she_cannot_lock_herself_out_of_her_folder(site):
    alice = Shell(site.serve(max_pids=40), "alice")
    stopped = await alice.attempt(
        "touch kept; chmod 0 .; for n in $(seq 60); do sleep 20 & done; wait"
    )
    assert stopped.status.state == State.TASK_STATE_FAILED
    assert await alice.does("ls") == "kept"


async def test_a_websocket_carries_a_key_and_passes_both_ways(site):
    async def greet(socket):
        await socket.send(str(socket.request.headers["authorization"] == f"Bearer {KEY}"))
        await socket.send("heard " + await socket.recv())

    async with websockets.serve(greet, "127.0.0.1", 0) as far:
        port = far.sockets[0].getsockname()[1]
        alice = Shell(site.serve(keys={"GIT_TOKEN": {"hosts": [f"127.0.0.1:{port}"]}}), "alice")
        client = rf"""
import os, socket
far = socket.create_connection(("127.0.0.1", {port}), 10)
far.sendall((
    "GET / HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    "Authorization: Bearer " + os.environ["GIT_TOKEN"] + "\r\n\r\n").encode())
heard = b""
for awaited in (b"True", b"heard hi"):
    while awaited not in heard:
        heard += far.recv(99) or exit(heard)
    far.sendall(b"\x81\x82\0\0\0\0hi")
"""
        await alice.does(python(client))


HOLD = "import os, time; {}; time.sleep({{seconds}})"
FILL_MEMFD = "f = os.memfd_create(str()); [os.write(f, bytes(1 << 20)) for _ in range({n})]"
FILL_TMPFS = "mount -t tmpfs none . && head -c {n}M /dev/zero >$PWD/big && sleep {seconds}"
START_THREADS = "import _thread; [_thread.start_new_thread(time.sleep, (99,)) for _ in range({n})]"
FILL_FILE = "head -c {n}M /dev/zero >&3; sleep {seconds}"
USES = {
    "heap": ("memory_mb", 120, python(HOLD.format("held = bytes([1]) * ({n} << 20)"))),
    "memfd": ("memory_mb", 120, python(HOLD.format(FILL_MEMFD))),
    "own tmpfs": ("memory_mb", 120, f"unshare -Urm sh -c '{FILL_TMPFS}'"),
    "threads": ("max_pids", 40, python(HOLD.format(START_THREADS))),
    "file": ("disk_mb", 24, f"mkdir -p locked; exec 3>locked/big; chmod 0 locked; {FILL_FILE}"),
    "deleted file": ("disk_mb", 24, f"exec 3>big; rm big; {FILL_FILE}"),
}


@pytest.mark.parametrize("use", USES)
async def test_past_a_limit_her_turn_fails_by_its_name_and_she_can_clean_up(site, use):
    setting, limit, command = USES[use]
    server = site.serve(**{setting: limit})
    alice, bob = Shell(server, "alice"), Shell(server, "bob")
    clean_up = "chmod -f 700 locked; rm -rf locked"
    await bob.does("touch /tmp/his")
    task = await alice.attempt(command.format(n=limit * 3 // 2, seconds=20))
    assert task.status.state == State.TASK_STATE_FAILED
    assert f"{setting} = {limit}" in task.status.message.parts[0].text
    await alice.does(f"sleep 1.5; {clean_up}")
    await alice.does(command.format(n=limit // 4, seconds=1.5))
    await alice.does(clean_up)
    assert await bob.can("test -e /tmp/his"), "his child is the one that he had"


async def test_memory_that_processes_share_is_counted_once(site):
    forks = "held = bytes([1]) * (60 << 20); [os.fork() for _ in range(3)]"
    await Shell(site.serve(memory_mb=160), "alice").does(
        python(HOLD.format(forks)).format(seconds=2)
    )


def test_a_check_says_what_is_covered_and_what_the_child_can_read(site):
    said = site.command("check", pass_env=["OPENAI_API_KEY", "GIT_TOKEN"], memory_mb=99).stdout
    assert "network: public" in said and "memory_mb = 99" in said
    assert "lent unseen: OPENAI_API_KEY to api.openai.com" in said
    assert "every user: GIT_TOKEN" in said and "every user: OPENAI" not in said
    weaker = site.command("check", pass_env=["OPENAI_API_KEY"], sandbox="landlock").stdout
    assert "not the network" in weaker and "every user: OPENAI_API_KEY" in weaker


def test_a_host_without_namespaces_is_refused_with_its_fix(site):
    # The setting belongs to the namespace that this makes.
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    through = ["unshare", "-Ur", "sh", "-c", forbid, "sh"]
    for command in ("check", "serve"):
        done = site.command(command, through)
        assert done.returncode == 1 and "user.max_user_namespaces=15000" in done.stderr, done
    assert site.command("check", through, sandbox="landlock").returncode == 0
