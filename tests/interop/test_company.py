"""Signing in at oidc-provider from a browser, a terminal and an editor; and governing."""

import asyncio
import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import acp
import psycopg
import pytest
from acp_editor import launch
from company_support import Balancer, Machine, Provider, at_provider, outlast_token
from console_support import PLAIN_HTTP, Tab
from playwright.sync_api import expect

KEY = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
PAYROLL = {"kind": "echo", "access": [{"group": "finance"}]}


@pytest.fixture
def company(postgres_url, serve):
    balancer = Balancer()
    provider = Provider(balancer.url)
    jwt = {
        "issuer": provider.url,
        "audience": "partywall",
        "client_id": "console",
        "client_secret_env": "CLIENT_SECRET",
        "cli_client_id": "cli",
        "required_scopes": ["agents"],
    }
    settings = {
        "env": {"KEYS": KEY, "CLIENT_SECRET": "secret-of-the-console"},
        "server": {
            "public_url": balancer.url,
            "secret_key_env": "KEYS",
            "default_agent": "assistant",
        },
        "store": {"url": postgres_url},
        "auth": {"policy": "jwt", "tokens": [], "jwt": jwt, "operators": [{"group": "ops"}]},
        "agents": {"assistant": {"price": {"input": 3, "output": 15}}, "payroll": PAYROLL},
    }
    balancer.replica, spare = serve(**settings), serve(**settings)

    def fail_over():
        leaving, balancer.replica = balancer.replica, spare
        leaving.kill()

    yield SimpleNamespace(url=balancer.url, provider=provider, fail_over=fail_over, spare=spare)
    balancer.shutdown()
    balancer.server_close()
    provider.close()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "home")


def at_console(profile, company, who):
    tab = Tab(profile(), f"{company.url}/")
    tab.button("Sign in").click()
    at_provider(tab.page, who)
    expect(tab.draft).to_be_visible()
    return tab


def replies(tab, text):
    tab.say(text)
    expect(tab.chat).to_contain_text(f"you said: {text}")
    expect(tab.button("Send")).to_be_visible()


def test_the_console_stays_signed_in_on_any_replica(company, profile, postgres_url):
    tab = at_console(profile, company, "alice")
    expect(tab.page.get_by_label("Agent", exact=True)).to_contain_text("payroll")
    replies(tab, "one")
    outlast_token()
    replies(tab, "two")
    company.fail_over()
    outlast_token()
    replies(tab, "three")

    readable = "JSON.stringify([document.cookie, sessionStorage, localStorage])"
    assert not re.search("ticket|token|eyJhbGci", tab.page.evaluate(readable))
    [ticket] = [it for it in tab.page.context.cookies() if it["name"].endswith("-ticket")]
    with psycopg.connect(postgres_url) as database:
        [(kept,)] = database.execute("SELECT secrets::text FROM secrets").fetchall()
    assert ticket["value"] not in kept and "eyJhbGci" not in kept

    def status(url=company.url, **headers):
        headers["cookie"] = f"{ticket['name']}={ticket['value']}"
        return PLAIN_HTTP.get(f"{url}/whoami", headers=headers).status_code

    own = {"x-partywall-console": "1"}
    assert [status(**own), status(), status(**own, origin="http://evil.test")] == [200, 401, 403]

    other = Tab(tab.page.context, f"{company.url}/")
    expect(other.conversations).to_have_count(1)
    tab.button("Sign out").click()
    for each in (tab, other):
        expect(each.button("Sign in")).to_be_visible()
        expect(each.conversations).to_have_count(0)
    assert status(**own) == 401
    tab.button("Sign in").click()
    expect(tab.page.get_by_placeholder("Enter any login")).to_be_visible()


def test_replicas_that_refresh_at_once_lose_no_sign_in(company, profile):
    tab = at_console(profile, company, "alice")
    cookies = "; ".join(f"{it['name']}={it['value']}" for it in tab.page.context.cookies())
    tab.page.close()
    headers = {"cookie": cookies, "x-partywall-console": "1"}
    for _ in range(2):
        outlast_token()
        with ThreadPoolExecutor(16) as pool:
            urls = [f"{url}/whoami" for url in (company.url, company.spare.url)] * 8
            answers = pool.map(lambda url: PLAIN_HTTP.get(url, headers=headers), urls)
        assert {answer.status_code for answer in answers} == {200}


def test_a_provider_that_is_down_or_refuses_loses_nothing_typed(company, profile):
    tab = at_console(profile, company, "alice")
    company.provider.order("down")
    outlast_token()
    tab.say("kept")
    expect(tab.page.get_by_role("alert").filter(has_text="cannot be checked")).to_be_visible()
    expect(tab.draft).to_have_value("kept")
    company.provider.order("up")
    replies(tab, "kept")

    tab.draft.fill("half a sent")
    company.provider.order("refuse")
    expect(tab.page.get_by_text("Your sign-in has ended.")).to_be_visible()
    company.provider.order("up")
    tab.button("Sign in").click()
    expect(tab.draft).to_have_value("half a sent")
    expect(tab.chat).to_contain_text("you said: kept")


def test_a_sign_in_that_another_browser_began_signs_nobody_in(company, profile):
    his = profile().new_page()
    his.goto(f"{company.url}/sign-in")
    his.context.clear_cookies(
        name=next(it["name"] for it in his.context.cookies() if "partywall" in it["name"])
    )
    at_provider(his, "mallory")
    expect(his.get_by_role("alert").filter(has_text="another browser")).to_be_visible()
    assert not [it for it in his.context.cookies() if it["name"].endswith("-ticket")]


@pytest.mark.parametrize("way", [Machine.log_in, Machine.log_in_by_code])
def test_commands_go_on_past_a_token_and_a_replica(company, profile, machine, model, way):
    assert "as alice" in way(machine, profile().new_page(), company.url, "alice")
    assert "finance" in machine.run("whoami") and "payroll" in machine.run("agents")
    slow = machine.start("send", "slow")
    assert model.holding.wait(30)
    outlast_token()
    model.release.set()
    assert machine.finish(slow).count("you said") == 1

    company.fail_over()
    outlast_token()
    for sending in [machine.start("send", f"number {n}") for n in range(4)]:
        assert "you said: number" in machine.finish(sending)
    assert len(json.loads(machine.run("export"))["conversations"]) == 5

    company.provider.order("down")
    outlast_token()
    assert "cannot be refreshed now" in machine.run("whoami", status=1)
    company.provider.order("up")
    machine.run("whoami")
    machine.run("logout")
    assert "partywall login" in machine.run("whoami", "--url", company.url, status=1)


def test_an_editor_keeps_its_session_past_a_token_and_a_replica(company, profile, machine, model):
    machine.log_in(profile().new_page(), company.url, "bob")
    logins = {file: file.read_bytes() for file in machine.home.rglob("logins/*.json")}
    machine.log_in(profile().new_page(), company.url, "alice")
    url = f"{company.url.replace('http', 'ws')}/acp/assistant"

    async def edit():
        async with launch("--connect", url, env=machine.env | {"XDG_DATA_HOME": ""}) as editor:
            session = await editor.new()
            assert await editor.say(session, "one") == "you said: one"
            await asyncio.to_thread(outlast_token)
            assert await editor.say(session, "two") == "you said: two"

            turn = await editor.begin(session, model)
            await editor.rpc.cancel(session_id=session)
            await turn
            company.fail_over()
            await asyncio.to_thread(outlast_token)
            assert await editor.say(session, "three") == "you said: three"
            assert (await editor.load(session))[:2] == ["one", "you said: one"]

            await asyncio.to_thread(machine.run, "logout")
            with pytest.raises(acp.RequestError, match="partywall login"):
                await editor.new()
            for name, kept in logins.items():
                name.write_bytes(kept)
            with pytest.raises(acp.RequestError, match="Session not found"):
                await editor.say(session, "as bob")

            turn = await editor.begin(await editor.new(), model)
            company.spare.kill()
            with pytest.raises(acp.RequestError, match="session is kept"):
                await turn
        assert editor.process.returncode == 0

    # Playwright has this thread's event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, edit()).result()


def test_an_operator_sees_and_stops_work_and_never_its_content(company, profile, machine, model):
    bob, olga = (at_console(profile, company, who) for who in ("=bob", "olga"))
    expect(bob.page.get_by_role("link", name="Operations")).to_be_hidden()
    expect(bob.page.get_by_label("Agent", exact=True)).not_to_contain_text("payroll")
    replies(bob, "quince")
    with bob.page.expect_download() as download:
        bob.button("Export").click()
    assert "> you said: quince" in download.value.path().read_text()
    bob.say("slow")
    assert model.holding.wait(30)

    olga.page.get_by_role("link", name="Operations").click()
    usage, work, suspensions, audit = (
        olga.page.get_by_role("region", name=name)
        for name in ("Usage", "Unfinished work", "Suspensions", "Audit")
    )
    expect(usage.get_by_role("img")).to_be_visible()
    expect(usage.get_by_role("row").nth(1)).to_contain_text("=bob2")
    olga.button("Cancel", work).click()
    expect(bob.chat).to_contain_text("An operator cancelled")
    expect(audit).to_contain_text("canceled")

    suspensions.get_by_label("Subject").fill("=bob")
    olga.button("Suspend").click()
    expect(bob.page.get_by_text("This account is suspended.")).to_be_visible()
    assert "quince" not in olga.page.content()
    olga.button("Reinstate").click()
    expect(suspensions).to_contain_text("None.")

    machine.log_in(profile().new_page(), company.url, "olga")
    [row] = csv.DictReader(io.StringIO(machine.run("admin", "usage", "--csv")))
    assert (row["key"], row["turns"]) == ("'=bob", "2") and float(row["cost"]) > 0
    entries = json.loads(machine.run("admin", "audit", "--json", "--subject", "=bob"))
    assert [it["action"] for it in entries] == ["reinstate", "suspend", "cancel"]
    assert not [it for tab in (bob, olga) for it in tab.faults if not it.startswith("http")]
