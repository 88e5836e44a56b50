"""The official MCP conformance suite's scenarios that apply. Run by `cargo xtask conformance`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
AUTHORIZATION = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd
    scope-from-www-authenticate
    scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none pre-registration
    2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback resource-mismatch
    offline-access-scope offline-access-not-supported authorization-server-migration iss-supported
    iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
    metadata-issuer-mismatch
"""
OF_CLIENTS = [f"auth/{name}" for name in AUTHORIZATION.split()] + [
    "elicitation-sep1034-client-defaults",
    "sep-2322-client-request-state",
]
# The others call tools, prompts and resources of fixed names and arguments.
OF_SERVERS = [
    "server-initialize",
    "server-session-lifecycle",
    "server-stateless",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
    "caching",
    "http-header-validation",
]


def passes(tmp_path, *arguments):
    env = os.environ | {"PATH": os.environ["CONFORMANCE_PATH"], "PYTHONPATH": str(HERE.parent)}
    done = subprocess.run(
        ["conformance", *arguments],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("scenario", OF_CLIENTS)
def test_as_a_client(tmp_path, scenario):
    passes(
        tmp_path,
        "client",
        "--scenario",
        scenario,
        "--command",
        f"{sys.executable} {HERE}/client.py",
    )


@pytest.mark.parametrize("scenario", OF_SERVERS)
def test_as_a_server(serve, tmp_path, scenario):
    server = serve(auth={"policy": "none", "tokens": []})
    left_out = ("--expected-failures", HERE / "not-applicable.yml")
    passes(tmp_path, "server", "--scenario", scenario, "--url", f"{server.url}/mcp", *left_out)
