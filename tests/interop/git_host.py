"""`git http-backend` over HTTPS, where each token opens only its owner's repository."""

import base64
import os
import subprocess

from wall_support import Host, _Handler


class _Git(_Handler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        basic = self.headers.get("authorization", "Basic ").split(" ")[1]
        owner = self.server.owners.get(base64.b64decode(basic).decode().partition(":")[2])
        path, _, query = self.path.partition("?")
        head, content = b'WWW-Authenticate: Basic realm="git"', b""
        is_allowed = path.startswith(f"/{owner}.git/")
        if is_allowed:
            cgi = {
                "GIT_PROJECT_ROOT": str(self.server.folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": owner,
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("content-type", ""),
            }
            answer = subprocess.check_output(
                ["git", "http-backend"], input=body, env=os.environ | cgi
            )
            head, _, content = answer.partition(b"\r\n\r\n")
        self.send_response(200 if is_allowed else 401)
        for line in head.decode().splitlines():
            self.send_header(*line.split(": ", 1))
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET


def git_host(tls, folder, owners):
    """`owners` says whose each token is."""
    for owner in owners.values():
        subprocess.run(["git", "init", "-q", "--bare", folder / f"{owner}.git"], check=True)
    host = Host(tls=tls, folder=folder)
    host.RequestHandlerClass, host.owners = _Git, owners
    return host
