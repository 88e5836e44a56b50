"""A person at the console, another door to talk through, and a proxy that signs people in."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from harness import bearer, binary, token
from playwright.sync_api import expect
from rest import message

# Loading certificates is slow. A server that refuses a request unread may hang up after it.
PLAIN_HTTP = httpx.Client(verify=False, timeout=30, headers={"Connection": "close"})


class Tab:
    """One browser tab. `faults` has its script errors, policy violations and foreign requests."""

    def __init__(self, context, url):
        self.page = page = context.new_page()
        self.faults = []
        page.expose_function("violated", self.faults.append)
        page.add_init_script(
            "addEventListener('securitypolicyviolation', (it) => violated(it.violatedDirective))"
        )
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on(
            "request", lambda it: it.url.startswith((url, "blob:")) or self.faults.append(it.url)
        )
        page.goto(url)
        self.draft = page.get_by_role("textbox", name="Message")
        self.chat = page.get_by_role("log")
        self.conversations = page.get_by_role("navigation").get_by_role("listitem")
        self.tasks = page.get_by_role("region", name="Tasks").get_by_role("listitem")
        self.files = page.get_by_role("region", name="Files").get_by_role("listitem")
        self.approvals = page.get_by_role("region", name="Waiting for you").get_by_role("listitem")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def sign_in(self, who):
        self.page.get_by_label("Token").fill(token(who))
        self.button("Sign in").click()
        return self

    def pick(self, agent):
        self.page.get_by_label("Agent", exact=True).select_option(agent)
        expect(self.draft).to_have_attribute("placeholder", f"Message {agent}")

    def say(self, text):
        self.draft.fill(text)
        self.button("Send").click()

    def download(self, target):
        """The name and the bytes of what a click on `target` saves."""
        with self.page.expect_download() as download:
            target.click()
        return download.value.suggested_filename, download.value.path().read_bytes()

    def attach(self, name, content, media_type=""):
        with self.page.expect_file_chooser() as chooser:
            self.button("Attach files").click()
        chooser.value.set_files({"name": name, "mimeType": media_type, "buffer": content})

    def tab_to(self, target):
        """Presses Tab until the focus is on `target`."""
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("it => it === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")


def over_a2a(server, who, agent, text, context=None, **configuration):
    """Returns the task."""
    body = message(text, **configuration)
    body["message"]["contextId"] = context
    url = f"{server.url}/a2a/{agent}/message:send"
    return PLAIN_HTTP.post(url, headers=bearer(who), json=body).raise_for_status().json()["task"]


def scripted_coder(**settings):
    return {
        "coder": {"kind": "acp", "command": [str(Path(binary()[0]).with_name("coder"))], **settings}
    }


def state_over_a2a(server, agent, task):
    found = PLAIN_HTTP.get(f"{server.url}/a2a/{agent}/tasks/{task['id']}", headers=bearer("alice"))
    return found.json()["status"]["state"] if found.is_success else found.status_code


class _Forwarder(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        if not self.path.startswith("/agents/"):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        upstream = http.client.HTTPConnection(urlsplit(self.server.upstream).netloc)
        with closing(upstream), suppress(OSError, http.client.HTTPException):
            headers = {**self.headers, **self.server.adds}
            upstream.request(self.command, self.path.removeprefix("/agents"), body, headers)
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while chunk := response.read1():
                self.wfile.write(chunk)

    do_POST = do_GET


class Proxy(ThreadingHTTPServer):
    """Serves `upstream` below /agents/, with the headers in `adds`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.adds = None, {}
        self.url = f"http://127.0.0.1:{self.server_port}/agents/"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
