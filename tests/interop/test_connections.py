"""Users connect in a browser to an MCP server of the official SDK, and its tools act as each."""

import base64
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest
from company_support import Provider, at_provider
from console_support import PLAIN_HTTP, Tab, over_a2a, scripted_coder
from harness import bearer, free_port
from playwright.sync_api import expect
from tools_support import ObedientModel, reply
from wall_support import needs_namespaces


def new_key():
    return base64.b64encode(os.urandom(32)).decode()


@pytest.fixture
def site(serve, postgres_url):
    service, model, port, key = (
        Provider("", "guarded_tools.mjs"),
        ObedientModel(),
        free_port(),
        new_key(),
    )
    url = f"http://127.0.0.1:{port}"
    notes = {"url": f"{service.url}/mcp", "auth": "oauth", "allow": ["*"]}

    def start(keys=key, **server):
        return serve(
            {"KEYS": keys},
            server={"public_url": url, "secret_key_env": "KEYS", **server},
            store={"url": postgres_url},
            a2a={"push_allowed_hosts": ["127.0.0.1"]},
            agents={"assistant": {"base_url": model.base_url, "tools": {"notes": notes}}},
            port=port if server else None,
        )

    replicas = [start(listen=f"127.0.0.1:{port}"), start()]
    yield SimpleNamespace(url=url, replicas=replicas, service=service, start=start, key=key)
    service.close()
    model.shutdown()
    model.server_close()


def connected(profile, site, who):
    tab = Tab(profile(), f"{site.url}/").sign_in(who)
    tab.say("whoami {}")
    tab.button("Connect", tab.approvals).click()
    tab.button("Connect", tab.page.get_by_role("dialog")).click()
    at_provider(tab.page, f"{who}-at-notes")
    expect(tab.page.get_by_role("dialog")).to_contain_text("Connected assistant.notes.")
    tab.button("Close", tab.page.get_by_role("dialog")).click()
    expect(tab.chat.locator(".markdown")).to_have_text(f"{who}-at-notes with (hidden)")
    return tab


def acts_as_herself(server, who):
    return reply(over_a2a(server, who, "assistant", "whoami {}")) == f"{who}-at-notes with (hidden)"


def test_each_call_is_her_own_and_no_grant_is_lost_to_load_or_to_a_new_key(
    site, profile, postgres_url
):
    for who in ("alice", "bob"):
        connected(profile, site, who).page.close()
    deadline = time.monotonic() + 7

    def keeps_calling(server, who):
        while time.monotonic() < deadline:
            assert acts_as_herself(server, who)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(keeps_calling, site.replicas * 6, ["alice", "alice", "bob", "bob"] * 3))
    issued = PLAIN_HTTP.get(f"{site.service.url}/issued").json()
    assert len(issued["refresh"]) >= 6, "each grant has been refreshed more than once"

    key = new_key()
    for replica in site.replicas:
        replica.terminate()
    rotating = site.start(f"{key},{site.key}")
    while "every secret is sealed with the first key" not in rotating.log.read_text():
        time.sleep(0.05)
    rotating.terminate()
    rotated = site.start(key)
    assert acts_as_herself(rotated, "alice") and acts_as_herself(rotated, "bob")

    with psycopg.connect(postgres_url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        kept = [
            database.execute(f"SELECT t::text FROM {name} t").fetchall()
            for (name,) in tables.fetchall()
        ]
    kept = str(kept) + "".join(it.log.read_text() for it in [*site.replicas, rotating, rotated])
    assert "alice-at-notes" in kept
    assert [it for it in issued["access"] + issued["refresh"] if it in kept] == []


def test_her_link_and_her_consent_do_nothing_in_his_browser(site, profile):
    task = over_a2a(site.replicas[0], "alice", "assistant", "whoami {}")
    assert task["status"]["state"] == "TASK_STATE_AUTH_REQUIRED"
    link = re.search(r"http\S+", task["status"]["message"]["parts"][0]["text"])[0]
    his = Tab(profile(), link).sign_in("bob")
    expect(his.page.get_by_role("dialog")).to_contain_text("for someone else")
    expect(his.button("Connect")).to_have_count(0)

    # She sends him to the service itself, while he has begun a consent of his own.
    route = f"{site.url}/connections/assistant.notes/authorization"
    hers = PLAIN_HTTP.post(route, headers=bearer("alice")).json()["url"]
    his.button("Close", his.page.get_by_role("dialog")).click()
    his.button("Connections").click()
    his.button("Connect").click()
    expect(his.page.get_by_placeholder("Enter any login")).to_be_visible()
    his.page.goto(hers)
    at_provider(his.page, "bob-at-notes")
    expect(his.page.get_by_role("dialog")).to_contain_text("someone else began it")
    for who in ("alice", "bob"):
        [listed] = PLAIN_HTTP.get(f"{site.url}/connections", headers=bearer(who)).json()["items"]
        assert not listed["connected"]

    her = Tab(profile(), link).sign_in("alice")
    her.button("Connect", her.page.get_by_role("dialog")).click()
    at_provider(her.page, "alice-at-notes")
    her.button("Close", her.page.get_by_role("dialog")).click()
    expect(her.tasks).to_contain_text("Done")


def test_a_tools_question_is_a_form_and_is_asked_again_until_her_answer_fits(site, profile):
    tab = connected(profile, site, "alice")
    tab.say("book {}")
    expect(tab.approvals).to_contain_text("Which seats?")
    tab.button("Answer").click()
    expect(tab.approvals).to_contain_text("seats is required")
    tab.approvals.get_by_label("seats").fill("2")
    tab.approvals.get_by_label("side").select_option("window")
    time.sleep(4)  # until the token with which the call began has expired
    tab.button("Answer").click()
    expect(tab.chat.locator(".markdown").last).to_contain_text('{"seats":2,"side":"window"}')

    tab.say("book {}")
    expect(tab.approvals).to_have_count(1)
    tab.say("decline")
    expect(tab.chat.locator(".markdown").last).to_contain_text('"decline"')

    tab.say("pay {}")
    expect(tab.approvals).to_contain_text(f"It wants you to open {site.service.url}")
    tab.button("Answer").click()
    expect(tab.chat.locator(".markdown").last).to_contain_text("call it again")


@needs_namespaces
def test_her_secret_does_not_follow_a_connection_to_another_host(serve):
    def route(*hosts):
        key = {"GIT_TOKEN": {"hosts": hosts, "auth": "personal"}}
        return f"{serve(agents=scripted_coder(keys=key)).url}/connections"

    her = bearer("alice")
    PLAIN_HTTP.put(
        f"{route('a.test', 'b.test')}/coder.GIT_TOKEN", headers=her, json={"secret": "s"}
    )
    for hosts, holds in [(["b.test"], True), (["a.test", "c.test"], False)]:
        assert PLAIN_HTTP.get(route(*hosts), headers=her).json()["items"][0]["connected"] == holds
