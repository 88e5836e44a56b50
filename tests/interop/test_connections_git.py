"""Real git behind the wall, with each user's own token."""

import os
import subprocess

from console_support import scripted_coder
from git_host import git_host
from harness import binary, token
from wall_support import Shell, State, certify, needs_namespaces

pytestmark = needs_namespaces
TOKENS = {"alice": "pat-of-alice-51c7", "bob": "pat-of-bob-90e2"}


async def test_each_clones_and_pushes_as_herself_and_cannot_print_her_token(serve, tmp_path):
    authority, tls = certify(tmp_path, "localhost")
    with git_host(tls, tmp_path, {secret: who for who, secret in TOKENS.items()}) as host:
        keys = {"GIT_TOKEN": {"auth": "personal", "hosts": [host.entry]}}
        server = serve(
            {"SSL_CERT_FILE": str(authority)}, agents={"shell": scripted_coder(keys=keys)["coder"]}
        )
        waiting = await Shell(server, "alice").attempt("true")
        assert waiting.status.state == State.TASK_STATE_AUTH_REQUIRED

        for who, secret in TOKENS.items():
            connect = [*binary(), "connect", "shell.GIT_TOKEN", "--url", server.url]
            env = os.environ | {"PARTYWALL_TOKEN": token(who)}
            subprocess.run(connect, input=f"{secret}\n", text=True, env=env, check=True)
            shell, url = Shell(server, who), f"https://git:$GIT_TOKEN@{host.entry}"
            commit = f"git -c user.name={who} -c user.email=a@b commit --allow-empty -m by-{who}"
            await shell.does(
                f"git clone {url}/{who}.git own && cd own && {commit} && git push origin HEAD"
            )
            [other] = set(TOKENS) - {who}
            assert not await shell.can(f"git clone {url}/{other}.git")
            assert f"by-{who}" in subprocess.check_output(
                ["git", "-C", tmp_path / f"{who}.git", "log"], text=True
            )

            # The brackets keep the search from finding itself.
            search = "grep -rlasE '{}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline . ~ /tmp /etc"
            assert await shell.can(search.format("stand-i[n]") + " | grep ."), "the search can find"
            assert not await shell.can(search.format("pat-o[f]") + " | grep .")
            assert secret not in await shell.does(
                "env; git -C own config -l; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git -C own fetch"
            )
        assert "pat-of" not in server.log.read_text()
