"""Fixtures: a fresh store, a mock model and a running server. Run by `cargo xtask interop`."""

import os
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
from console_support import Tab
from harness import Server, write_config
from mock_model import MockModel
from playwright.sync_api import expect, sync_playwright
from tools_support import ObedientModel

expect.set_options(timeout=20_000)


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite://{tmp_path}/partywall.db"


@pytest.fixture
def postgres_url():
    """An empty database, for replicas: serve(store={"url": postgres_url})."""
    admin_url, name = os.environ["DATABASE_URL"], f"partywall_interop_{uuid.uuid4().hex}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield urlsplit(admin_url)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def model():
    mock = MockModel()
    yield mock
    mock.close()


@pytest.fixture
def configure(tmp_path, store_url, model):
    """configure(a2a={"task_ttl_s": 1}) writes a configuration; returns (path, port)."""
    return lambda **changes: write_config(tmp_path, store_url, model, changes)


@pytest.fixture
def serve(configure):
    """serve(env=None, **changes) starts a server. Called twice, it starts two on one store."""
    started = []

    def start(env=None, launcher=(), **changes):
        started.append(Server(*configure(**changes), env, launcher))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"])


@pytest.fixture
def visit(browser):
    """visit(url) opens the console in a fresh profile. No tab may have met a fault by the end."""
    tabs = []

    def open_tab(url, **options):
        tabs.append(Tab(browser.new_context(**options), url.rstrip("/") + "/"))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def clerk():
    """An agent that makes whatever call it is told to, and needs an approval for each."""
    model = ObedientModel()
    tools = {"files": {"command": ["mcp-server-filesystem", "."]}}
    yield {"clerk": {"kind": "openai", "base_url": model.base_url, "model": "m", "tools": tools}}
    model.shutdown()
    model.server_close()


@pytest.fixture
def profile(browser):
    """profile() is a fresh browser, which reaches nothing but loopback."""
    contexts = []

    def fresh():
        contexts.append(browser.new_context())
        contexts[-1].route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        return contexts[-1]

    yield fresh
    for context in contexts:
        context.close()
