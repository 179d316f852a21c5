"""A loopback server that pages, limits and fails as GitHub's API is documented to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "dummy-token-0123456789"
REPOSITORY = "shop/shop"
AT = f"/repos/{REPOSITORY}"
FORK = "author/shop"
EARLIER = "c3" * 20  # The first commit of every pull request.
PAGE = 2
USERS = {"author": "read", "maintainer": "write", "reader": "read", "stranger": None, "robot[bot]": "write"}


def user(login):
    return {"id": list(USERS).index(login), "login": login, "type": "Bot" if "[" in login else "User"}


def comment(login, body, **fields):
    time = "2026-01-02T00:00:00Z"
    known = {"id": 7, "node_id": "C7", "user": user(login), "body": body}
    return known | {"created_at": time, "updated_at": time} | fields


def review(login, body, commit, state="APPROVED", **fields):
    known = {"id": 9, "node_id": "R9", "user": user(login), "submitted_at": "2026-01-02T00:00:00Z"}
    return known | {"body": body, "commit_id": commit, "state": state} | fields


class GitHub(ThreadingHTTPServer):
    """`answers` maps a path to JSON, or to bytes. `trouble` maps the end of an address to its next answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.trouble, self.seen, self.posted = {}, {}, [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def pull_request(
        self, head, reviews=(), comments=(), number=1, edited=None, pushes=None, forced=None, **access
    ):
        """`pushes` maps each commit that was pushed to the fork's branch to who pushed it, newest first."""
        pushes = pushes or {head: "author"}
        branch = {"sha": head, "ref": "change", "repo": {"full_name": FORK}}
        self.answers |= {
            f"{AT}/pulls/{number}": {
                "number": number,
                "user": user("author"),
                "head": branch,
                "base": {"sha": EARLIER, "ref": "main"},
            },
            f"{AT}/pulls/{number}/commits": [{"sha": EARLIER}, {"sha": head}],
            f"/repos/{FORK}/activity": [
                {
                    "after": tip,
                    "actor": user(login),
                    "timestamp": f"2026-01-{28 - age}T00:00:00Z",
                    "activity_type": "force_push" if tip == forced else "push",
                }
                for age, (tip, login) in enumerate(pushes.items())
            ],
            f"{AT}/pulls/{number}/reviews": list(reviews),
            f"{AT}/issues/{number}/comments": list(comments),
            "/graphql": {"data": {"node": {"lastEditedAt": edited}}},
        }
        for login, permission in (USERS | access).items():
            if permission:
                self.answers[f"{AT}/collaborators/{login}/permission"] = {"permission": permission}

    def gate_runs(self, head, *runs):
        """Each is a failed run of the gate, unless its fields say otherwise."""
        usual = {"name": "ohx", "event": "pull_request", "status": "completed", "conclusion": "failure"}
        runs = [usual | {"head_sha": head, "run_attempt": 1} | run for run in runs]
        self.answers[f"{AT}/actions/runs"] = {"workflow_runs": runs}
        for run in runs:
            path = f"{AT}/actions/runs/{run['id']}"
            self.answers[path] = run
            self.trouble |= {f"{path}/rerun": [(201, {}, {})], f"{path}/cancel": [(202, {}, {})]}
        return runs


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.path, self.headers.get("authorization")))
        status, headers, body = self._answer()
        if status == 0:
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.server.posted.append(self.path)
        self.do_GET()

    def _answer(self):
        for end, answers in self.server.trouble.items():
            if self.path.endswith(end) and answers:
                return answers.pop(0)
        address = urlsplit(self.path)
        if address.path not in self.server.answers:
            return 404, {}, {"message": "Not Found"}
        found = self.server.answers[address.path]
        if not isinstance(found, list):
            return 200, {}, found
        page = int(parse_qs(address.query).get("page", ["1"])[0])
        at = f"{self.server.url}{address.path}?page="
        links = [f'<{at}1>; rel="first"'] + [f'<{at}{page + 1}>; rel="next"'] * (page * PAGE < len(found))
        return 200, {"Link": ", ".join(links)}, found[(page - 1) * PAGE : page * PAGE]

    def log_message(self, *arguments):
        pass
