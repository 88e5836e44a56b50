"""The console, in headless Chromium."""

import json
import re

import pytest
from console_support import PLAIN_HTTP, Proxy, over_a2a, state_over_a2a
from harness import bearer, token
from playwright.sync_api import expect

ECHO = {"echo": {"kind": "echo"}}
MARKUP = (
    '<img src="x" onerror="window.ran = 1"><script>window.ran = 1</script>'
    '<a href="javascript:window.ran = 1">link</a><style>* { display: none }</style>&amp;'
)


def call(server, name, headers, **params):
    return PLAIN_HTTP.post(f"{server.url}/console/calls/{name}", headers=headers, json=params)


def test_she_signs_in_chats_and_stops_a_reply(server, model, visit):
    tab = visit(server.url).sign_in("a-stranger")
    expect(tab.page.get_by_role("alert")).to_contain_text("Invalid credential")
    tab.sign_in("concierge")
    expect(tab.page.get_by_role("alert")).to_contain_text("for people")
    tab.sign_in("alice")

    tab.say("slow, and stopped")
    expect(tab.chat).to_contain_text("working...")
    tab.button("Stop").click()
    expect(tab.chat).to_contain_text("Cancelled")
    assert model.dropped.wait(20)

    tab.say("slow, and finished")
    second = tab.chat.get_by_role("article").nth(1)
    expect(second).to_contain_text("working...")
    tab.page.reload()
    expect(tab.button("Stop")).to_be_visible()
    expect(second).not_to_contain_text("you said")
    model.release.set()
    expect(second.locator(".reply")).to_have_text("working...you said: slow, and finished")
    expect(tab.chat.get_by_role("article")).to_have_count(2)
    expect(tab.conversations).to_have_count(1)

    tab.button("Sign out").click()
    expect(tab.page.get_by_label("Token")).to_be_visible()
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_she_reopens_continues_and_deletes_a_conversation_from_another_door(server, model, visit):
    # No URL's path could hold this id.
    task = over_a2a(server, "alice", "assistant", "from a script", context="..")
    tab = visit(server.url).sign_in("alice")
    tab.conversations.get_by_role("link", name="from a script").click()
    expect(tab.chat).to_contain_text("you said: from a script")
    tab.say("from the page")
    expect(tab.chat).to_contain_text("you said: from the page")
    assert "from a script" in json.dumps(model.requests[-1])

    tab.button("Delete").click()
    tab.button("Cancel", tab.page.get_by_role("dialog")).click()
    assert state_over_a2a(server, "assistant", task) == "TASK_STATE_COMPLETED"
    tab.button("Delete").click()
    tab.button("Delete", tab.page.get_by_role("dialog")).click()
    expect(tab.conversations).to_have_count(0)
    expect(tab.chat).to_be_empty()
    assert state_over_a2a(server, "assistant", task) == 404


def test_she_sees_an_actors_task_and_cancels_it_and_he_sees_none_of_it(server, visit):
    alice, bob = visit(server.url).sign_in("alice"), visit(server.url).sign_in("bob")
    expect(alice.draft).to_be_visible()
    task = over_a2a(server, "concierge", "assistant", "slow errand", returnImmediately=True)
    expect(alice.tasks).to_contain_text(re.compile("slow errand.*concierge.*Working"))
    alice.tasks.get_by_role("link").click()
    expect(alice.chat).to_contain_text("working...")

    # His own task shows that his page has caught up.
    over_a2a(server, "bob", "assistant", "his own")
    expect(bob.tasks).to_have_text([re.compile("his own")])
    expect(bob.conversations).to_have_text([re.compile("his own")])
    bob.page.goto(alice.page.url)
    expect(bob.page.get_by_text("This conversation is not here")).to_be_visible()
    assert not re.search("errand|concierge|working", bob.page.locator("body").text_content())
    his_cancel = call(server, "cancel", bearer("bob"), agent="assistant", task=task["id"])
    assert his_cancel.status_code == 404

    alice.button("Cancel").click()
    expect(alice.tasks).to_contain_text("Cancelled")
    expect(alice.chat).to_contain_text("Cancelled")
    assert state_over_a2a(server, "assistant", task) == "TASK_STATE_CANCELED"
    assert "cancel_for_actor" in server.log.read_text()


def test_an_approval_shows_the_exact_call_and_one_click_answers_it(serve, clerk, visit):
    server = serve(agents=clerk)
    disguised = {"path": "a\u202etxt.sh", "content": "no\u200bte\U000e0041", "n": 2**53 + 1}
    over_a2a(server, "concierge", "clerk", f"write_file {json.dumps(disguised)}")
    over_a2a(server, "billing", "clerk", 'write_file {"path": "bill.txt", "content": "paid"}')
    tab = visit(server.url).sign_in("alice")
    expect(tab.approvals).to_have_text([re.compile("concierge"), re.compile("billing")])
    shown = tab.approvals.first.get_by_role("definition")
    expect(shown).to_have_text(["aU+202Etxt.sh", "noU+200BteU+E0041", str(2**53 + 1)])
    expect(tab.approvals.first.get_by_role("mark")).to_have_count(3)

    tab.button("Reject", tab.approvals.first).click()
    expect(tab.approvals).to_have_count(1)
    tab.approvals.get_by_role("link").click()
    expect(tab.chat).to_contain_text("Waiting for an approval")
    tab.button("Approve").click()
    expect(tab.chat).to_contain_text("Successfully wrote to bill.txt")
    expect(tab.approvals).to_have_count(0)
    assert re.findall("approved|rejected", server.log.read_text()) == ["rejected", "approved"]


def test_markup_stays_text_and_the_policy_would_stop_it_anyway(serve, visit):
    server = serve(agents={"echo": {"kind": "echo", "description": MARKUP}})
    tab = visit(server.url).sign_in("alice")
    tab.pick("echo")
    expect(tab.page.get_by_role("main")).to_contain_text(MARKUP)
    tab.say(MARKUP)
    expect(tab.chat.locator(".said .prose")).to_have_text(MARKUP)
    expect(tab.chat.locator(".reply")).to_have_text(MARKUP.replace("&amp;", "&"))
    expect(tab.tasks.get_by_role("link")).to_have_text(MARKUP)
    expect(tab.conversations.get_by_role("link")).to_have_text(MARKUP[:80])
    expect(
        tab.page.locator("body").locator("script, style, [onerror], [href^=java]")
    ).to_have_count(0)
    assert tab.page.evaluate("window.ran") is None and tab.faults == []

    with pytest.raises(Exception, match="TrustedHTML"):
        tab.page.evaluate("markup => document.body.innerHTML = markup", MARKUP)
    while not tab.faults:
        tab.page.wait_for_timeout(20)
    assert tab.faults.pop() == "require-trusted-types-for"


def test_the_keyboard_alone_will_do_at_phone_width(serve, clerk, visit):
    tab = visit(serve(agents=clerk).url, viewport={"width": 360, "height": 640})
    keys = tab.page.keyboard

    def press(target):
        tab.tab_to(target)
        keys.press("Enter")

    expect(tab.page.get_by_label("Token")).to_be_focused()
    keys.type(f" {token('alice')} \n")
    expect(tab.draft).to_be_focused()
    press(tab.button("Conversations"))
    tab.tab_to(tab.page.get_by_role("combobox"))
    keys.press("ArrowDown")
    press(tab.button("New conversation"))
    expect(tab.draft).to_have_attribute("placeholder", "Message clerk")
    keys.insert_text(f'write_file {{"path": "{"long" * 40}",')
    keys.press("Shift+Enter")
    keys.type('"content": "x"}\n')

    approve = tab.button("Approve")
    tab.tab_to(approve)
    expect(approve).to_be_in_viewport(ratio=1)
    keys.press("Enter")
    expect(tab.page.get_by_role("region", name="Messages")).to_be_focused()
    press(tab.button("Tasks and files"))
    press(tab.tasks.get_by_role("link"))
    expect(tab.chat).to_contain_text("Successfully wrote")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360

    press(tab.button("Delete"))
    expect(tab.button("Cancel")).to_be_focused()
    press(tab.button("Delete", tab.page.get_by_role("dialog")))
    expect(tab.page.get_by_role("heading", name="New conversation")).to_be_visible()
    press(tab.button("Conversations"))
    expect(tab.conversations).to_have_count(0)


def test_a_long_past_is_paged_and_hides_no_running_task(serve, visit):
    server = serve()
    over_a2a(server, "concierge", "assistant", "slow errand", returnImmediately=True)
    for number in range(35):
        over_a2a(server, "alice", "assistant", f"turn {number}", context="long")
    for number in range(50):
        over_a2a(server, "concierge", "assistant", f"chore {number}")
    tab = visit(server.url).sign_in("alice")
    expect(tab.tasks).to_have_count(51)
    expect(tab.tasks.first).to_contain_text("slow errand")
    expect(tab.conversations).to_have_count(50)
    tab.button("Show older").click()
    expect(tab.conversations).to_have_count(52)

    tab.conversations.get_by_role("link", name="turn 0").click()
    replies = [f"you said: turn {number}" for number in range(35)]
    expect(tab.chat.locator(".reply")).to_have_text(replies[5:])
    expect(tab.chat.locator(".reply").last).to_be_in_viewport()
    tab.button("Show earlier messages").click()
    expect(tab.chat.locator(".reply")).to_have_text(replies)


def test_the_page_outlasts_a_restart_and_not_her_token(server, visit):
    tab, shared = visit(server.url).sign_in("alice"), visit(server.url).sign_in("alice")
    tab.draft.fill("unsent")
    shared.draft.fill("unsent")
    assert server.terminate() == 0
    expect(tab.page.get_by_role("status")).to_contain_text("Reconnecting")
    server.start()
    over_a2a(server, "alice", "assistant", "after the restart")
    expect(tab.tasks).to_contain_text("after the restart")

    server.config.write_text(server.config.read_text().replace(token("alice"), token("anew")))
    expect(tab.page.get_by_role("alert")).to_contain_text("Invalid credential")
    expect(tab.tasks).to_have_count(0)
    tab.page.keyboard.type(" and kept")
    expect(tab.page.get_by_label("Token")).to_have_value("")
    tab.sign_in("anew")
    expect(tab.tasks).to_have_count(1)
    expect(tab.draft).to_have_value("unsent and kept")

    shared.sign_in("bob")
    expect(shared.page.get_by_role("navigation")).to_contain_text("bob")
    expect(shared.draft).to_have_value("")
    expect(shared.tasks).to_have_count(0)


@pytest.mark.parametrize(
    ("policy", "added"), [("header", {"X-User": "alice"}), ("tokens", bearer("alice"))]
)
def test_behind_a_proxy_with_a_prefix_she_needs_no_token(serve, visit, policy, added):
    with Proxy() as proxy:
        auth = {"policy": policy, "tokens": []} if policy == "header" else {}
        server = serve(server={"public_url": proxy.url}, auth=auth)
        proxy.upstream, proxy.adds = server.url, added
        tab = visit(proxy.url)
        tab.say("hello")
        expect(tab.chat).to_contain_text("you said: hello")
        expect(tab.page.get_by_role("navigation")).to_contain_text("alice")
        expect(tab.button("Sign out")).to_be_hidden()
        proxy.shutdown()


def test_another_site_can_change_nothing_on_a_server_that_asks_for_no_credential(serve):
    server = serve(auth={"policy": "none", "tokens": []}, agents=ECHO)

    def status(**headers):
        return call(server, "send", headers, agent="echo", text="hi").status_code

    assert status(Origin="https://other.test") == status(Origin="null") == 403
    assert status(Host="rebound.test") == 403
    assert status(**{"Content-Type": "text/plain"}) == 415
    assert PLAIN_HTTP.get(f"{server.url}/console/calls/send").status_code == 405
    assert call(server, "list", {}, agent="echo").json()["conversations"] == []
    assert status(Origin=server.url) == 200
    policy = PLAIN_HTTP.get(server.url).headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_its_streams_and_bodies_count_against_the_servers_limits(serve):
    server = serve(limits={"connections_per_subject": 1}, a2a={"max_body_bytes": 200}, agents=ECHO)

    def send(who, text="hi"):
        return call(server, "send", bearer(who), agent="echo", text=text)

    url = f"{server.url}/console/calls/overview"
    with PLAIN_HTTP.stream("POST", url, headers=bearer("alice"), json={}) as overview:
        assert overview.status_code == 200
        assert "limits.connections_per_subject" in send("alice").json()["detail"]
        tasks = PLAIN_HTTP.get(f"{server.url}/a2a/echo/tasks", headers=bearer("alice"))
        assert tasks.status_code == 429
        assert send("bob").status_code == 200
    while (sent := send("alice")).status_code == 429:
        pass
    assert sent.status_code == 200
    assert "a2a.max_body_bytes" in send("bob", "x" * 200).json()["detail"]


@pytest.mark.parametrize(("console", "status"), [(True, 200), (False, 404)])
def test_a_setting_removes_the_page_and_its_routes(serve, console, status):
    server = serve(server={"console": console})
    assert PLAIN_HTTP.get(server.url).status_code == status
    assert PLAIN_HTTP.get(f"{server.url}/console/main.js").status_code == status
    assert call(server, "list", bearer("alice"), agent="assistant").status_code == status
    assert over_a2a(server, "alice", "assistant", "hi")["status"]["state"] == "TASK_STATE_COMPLETED"
