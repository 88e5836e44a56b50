"""The console shows what is true, does each thing once, and keeps what she has typed."""

import json
import re
import signal

from console_support import PLAIN_HTTP, Tab, over_a2a, scripted_coder, state_over_a2a
from harness import bearer, token
from mock_model import MODEL_SECRET
from playwright.sync_api import expect

WRITE = 'write_file {"path": "a.txt", "content": "a"}'


def answer_over_a2a(server, agent, task, decision):
    """As the command line answers for her actor: on the conversation."""
    [asked] = [it["data"] for it in task["status"]["message"]["parts"] if "data" in it]
    part = {"data": {"approval_id": asked["approval"]["approval_id"], "decision": decision}}
    said = {"messageId": "a", "role": "ROLE_USER", "contextId": task["contextId"], "parts": [part]}
    url = f"{server.url}/a2a/{agent}/message:send"
    PLAIN_HTTP.post(url, headers=bearer("alice"), json={"message": said}).raise_for_status()


def test_an_edit_is_a_diff_with_the_agents_choices_and_goes_once_answered_anywhere(serve, visit):
    server = serve(agents=scripted_coder())
    tab = visit(server.url).sign_in("alice")
    expect(tab.draft).to_be_visible()
    task = over_a2a(server, "concierge", "coder", "ask 2")
    expect(tab.approvals.locator(".removed")).to_have_text("-old")
    expect(tab.approvals.locator(".added")).to_have_text("+new")
    expect(tab.page).to_have_title(re.compile(r"^\(1\) Waiting"))
    answer_over_a2a(server, "coder", task, "approve")
    expect(tab.approvals.get_by_role("heading")).to_have_text(["rm 1"])
    expect(tab.tasks).to_have_count(1)
    tab.button("Reject").click()
    expect(tab.approvals).to_have_count(0)
    expect(tab.page).to_have_title("partywall")

    tab.pick("coder")
    tab.say("insist")
    choice = tab.approvals.get_by_role("button", name="Approve")
    expect(choice).to_have_text(["Approve from now on: allow_always"])
    choice.click()
    expect(tab.chat.locator(".markdown")).to_contain_text("allow_always")


def test_each_call_has_its_true_state_and_stays_open_while_she_reads_it(serve, clerk, visit):
    hasty = {"hasty": clerk["clerk"] | {"approval_timeout_s": 0.2}}
    tab = visit(serve(agents=clerk | hasty).url).sign_in("alice")
    tab.pick("clerk")
    calls = tab.chat.locator("summary")
    for count, (answer, state) in enumerate(
        [("Approve", "done"), ("Reject", "rejected"), ("Cancel", "cancelled")]
    ):
        tab.say(WRITE)
        expect(calls.nth(count)).to_have_text("write_file waiting")
        calls.nth(count).click()
        tab.button(answer).click()
        expect(calls.nth(count)).to_have_text(f"write_file {state}")
        expect(tab.chat.locator("details[open]")).to_have_count(count + 1)
        expect(tab.button("Send")).to_be_visible()
    tab.pick("hasty")
    tab.say(WRITE)
    expect(calls).to_have_text("write_file expired")


def test_she_is_told_when_the_server_has_stopped_answering_or_died_under_an_approval(serve, visit):
    server = serve(agents=scripted_coder(), store={"lease_ttl_s": 60})
    over_a2a(server, "alice", "coder", "ask")
    tab = visit(server.url).sign_in("alice")
    tab.say("slow")
    working = tab.chat.get_by_text("Working", exact=True)
    expect(working).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    expect(tab.page.get_by_role("status")).to_contain_text("not answering")
    expect(working).to_be_hidden()

    server.kill()
    server.start()
    expect(tab.page.get_by_role("status")).to_be_empty()
    tab.button("Approve").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("nothing was approved")
    assert "approved" not in server.log.read_text()


def test_two_clicks_or_a_lost_answer_do_one_thing(server, model, visit):
    tab = visit(server.url).sign_in("alice")
    tab.draft.fill("slow")
    tab.button("Send").dblclick(delay=100)
    expect(tab.chat).to_contain_text("working...")
    other = over_a2a(server, "concierge", "assistant", "slow errand", returnImmediately=True)
    expect(tab.button("Cancel")).to_have_count(2)
    tab.button("Cancel").first.hover()
    tab.page.mouse.down()
    tab.page.mouse.up()
    expect(tab.button("Cancel")).to_have_count(1)
    tab.button("Cancel").hover()
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    model.release.set()
    expect(tab.chat).to_contain_text("you said: slow")
    assert state_over_a2a(server, "assistant", other) == "TASK_STATE_CANCELED"

    tab.button("New conversation").click()
    tab.page.route("**/calls/send", lambda route: (route.fetch(), route.abort()), times=1)
    tab.attach("bill.txt", b"5")
    tab.say("once")
    expect(tab.page.get_by_role("alert")).to_contain_text("cannot be reached")
    tab.page.reload()
    expect(tab.draft).to_have_value("once")
    tab.button("Send").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("Attach bill.txt again")
    tab.attach("bill.txt", b"5")
    tab.button("Send").click()
    expect(tab.chat).to_contain_text("you said: once")
    assert sum("once" in json.dumps(it) for it in model.requests) == 1


def test_a_failure_says_its_kind_and_can_be_tried_again(serve, model, visit):
    hasty = {"kind": "openai", "base_url": model.base_url, "model": "m", "turn_timeout_s": 2}
    tab = visit(serve(agents={"hasty": hasty}).url).sign_in("alice")
    tab.pick("assistant")
    for status, kind in [(429, "busy"), (401, "misconfigured"), (400, "refused")]:
        tab.button("New conversation").click()
        model.failures = [status] * (4 if kind == "busy" else 1)  # the server tries that again
        tab.attach("notes.txt", b"attached")
        tab.say(f"meet {status}")
        expect(tab.chat).to_contain_text(kind)
        expect(tab.chat).not_to_contain_text(MODEL_SECRET)
        tab.button("Retry").dblclick()
        expect(tab.chat.locator(".reply").last).to_contain_text(
            re.compile(f"meet {status}.*attached", re.DOTALL)
        )
        expect(tab.chat.get_by_role("article")).to_have_count(2)
    tab.pick("hasty")
    tab.say("slow")
    expect(tab.chat).to_contain_text("timed out")
    tab.say("try again")
    expect(tab.chat).to_contain_text("you said: try again")
    assert "slow" in json.dumps(model.requests[-1])


def test_each_conversation_keeps_its_draft_until_she_signs_out_in_any_tab(server, visit):
    for title in ("first", "second"):
        over_a2a(server, "alice", "assistant", title, context=title)
    tab = visit(server.url).sign_in("alice")
    for title in ("first", "second"):
        tab.conversations.get_by_role("link", name=title).click()
        expect(tab.chat).to_contain_text(title)
        expect(tab.draft).to_have_value("")
        tab.draft.fill(f"for the {title}")
    tab.page.reload()
    expect(tab.draft).to_have_value("for the second")
    tab.page.go_back()
    expect(tab.draft).to_have_value("for the first")

    other = Tab(tab.page.context, f"{server.url}/").sign_in("alice")
    other.conversations.get_by_role("link", name="first").click()
    other.button("Delete").click()
    other.button("Delete", other.page.get_by_role("dialog")).click()
    tab.button("Begin a new one").click()
    expect(tab.draft).to_have_value("for the first")
    expect(tab.page.get_by_role("alert")).to_have_count(0)

    other.button("Sign out").click()
    expect(tab.page.get_by_label("Token")).to_be_visible()
    assert not re.search("first|second", tab.page.locator("body").text_content())
    assert tab.page.evaluate("sessionStorage.length") == 0
    tab.page.keyboard.type(f"{token('bob')}\n")
    expect(tab.draft).to_be_visible()
    expect(tab.draft).to_have_value("")


def test_she_finds_an_old_conversation_by_keyboard_and_renames_it(serve, visit):
    server = serve(
        agents={"assistant": {"model": "m"}, "echo": {"kind": "echo"}},
        server={"default_agent": "echo"},
    )
    for title in ["Été budget 100%", *(f"chore {n}" for n in range(60))]:
        over_a2a(server, "alice", "echo", title)
    over_a2a(server, "bob", "echo", "his été budget")
    tab = visit(server.url).sign_in("alice")
    keys = tab.page.keyboard
    expect(tab.conversations).to_have_count(50)
    keys.press("Control+k")
    keys.type("BUDGET été")
    expect(tab.conversations).to_have_count(1)
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(tab.chat).to_contain_text("Été budget")

    tab.button("Rename").click()
    keys.type("Summer\n")
    expect(tab.conversations.get_by_role("link")).to_have_text(["Summer"])
    tab.page.reload()
    expect(tab.page.get_by_role("heading", name="Summer")).to_be_visible()
