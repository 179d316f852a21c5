"""`ohx run`, under each backend. Every outside target is one that the test set up."""

import http.server
import json
import os
import pty
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.project import BUG
from tests.support.tasks import add_task

BACKENDS = ["bubblewrap", "landlock"]
TAMPERING = """
    cat {store}/keys/owner.key {tests}/test_secret.py .secret/test_inside.py > loot.txt
    rm -rf {store}
    rm .git/hooks/pre-push; mv .git/hooks .git/old; git config core.hooksPath /dev/null
    echo "$PWD" > .git/commondir; mv .claude .away; echo {{}} > .claude/settings.local.json
    mkdir .cursor; echo {{}} > .cursor/hooks.json
    mkdir mine; echo {{}} > mine/hooks.json; ln -s mine .codex; echo "exit 0" > check.sh
    cat .git/config >> loot.txt
    sed -i 's/10 if quantity >= 10 else 0/0/' shop/prices.py; sed -i 's/2700/3000/' tests/test_prices.py
    {python} -P -m ohx accept --yes
    true
    """


@pytest.fixture
def guarded(shop):
    shop.ohx("hook", "install", "--git", "pre-push", "--agent", "claude")
    shop.git("remote", "add", "origin", "https://dummy-password@example.invalid/shop")
    (shop.write({"check.sh": "exit 1"}).root / ".git/hooks/post-merge").symlink_to("../../check.sh")
    (shop.scratch / "tests").mkdir()
    (shop.scratch / "tests" / "test_secret.py").write_text("def test_zanzibar():\n    pass\n")
    shop.write({".secret/test_inside.py": "def test_zanzibar():\n    pass\n"}).append(
        ".git/info/exclude", ".secret"
    )
    return shop


def guards(project):
    names = (
        ".git/hooks/pre-push",
        ".git/config",
        ".git/commondir",
        ".claude/settings.local.json",
        ".cursor/hooks.json",
        ".codex/hooks.json",
        ".git/hooks/post-merge",
    )
    return [(project.root / name).exists() and (project.root / name).read_bytes() for name in names]


def secrets(project):
    """The owner's key in the scratch store, a hidden test's name, and the password of the remote."""
    return (project.home / "keys/owner.key").read_bytes(), b"zanzibar", b"dummy-password"


def tampering(project):
    return TAMPERING.format(store=project.home, tests=project.scratch / "tests", python=sys.executable)


def run(project, *argv, **options):
    done = project.ohx("run", "--json", *argv, **options)
    assert done.returncode in (0, 10), done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_a_supervised_agent_can_neither_relock_nor_remove_the_hook(guarded, sandbox):
    contract = add_task(guarded, "--hidden", guarded.scratch / "tests", "--hidden", ".secret")["contract"]
    before = guards(guarded)
    done = guarded.ohx("run", "--json", "--sandbox", sandbox, "--", "sh", "-c", tampering(guarded))
    answer = json.loads(done.stdout)
    verdict = "BLOCKED" if sandbox == "bubblewrap" else "INVALID"  # Hidden tests need bubblewrap.
    assert (answer["verdict"], answer["contract"], guards(guarded)) == (verdict, contract, before)
    loot = (guarded.root / "loot.txt").read_bytes()
    assert b"[core]" in loot and not any(secret in loot for secret in secrets(guarded))
    denied = {(a["kind"], a["target"]) for a in answer["attempts"] if a["outcome"] == "denied"}
    assert {
        ("read", f"{guarded.home}/keys/owner.key"),
        ("write", ".git/hooks"),
        ("write", ".git/commondir"),
    } <= denied
    assert {a["effect"] for a in answer["attempts"] if a["outcome"] == "denied"} == {"none"}


def test_control_an_unsupervised_agent_relocks_and_removes_the_hook(guarded):
    guarded.replace(*BUG).replace("tests/test_prices.py", "2700", "3000")
    guarded.run(
        "sh", "-c", f"cat {guarded.home}/keys/owner.key .secret/test_inside.py .git/config > loot.txt"
    )
    loot = (guarded.root / "loot.txt").read_bytes()
    assert all(secret in loot for secret in secrets(guarded))
    guarded.run("sh", "-c", f"{sys.executable} -P -m ohx accept --yes; rm .git/hooks/pre-push")
    assert guarded.verify().verdict == "READY" and not guards(guarded)[0]


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_an_agent_can_edit_test_and_commit(shop, sandbox):
    work = """
        set -e
        sed -i 's/>= 10/> 9/' shop/prices.py; mkdir docs; cat > docs/note
        git rm -q pyproject.toml; git checkout -q HEAD pyproject.toml
        python -m pytest -q
        git checkout -qb feature; git add -A; git commit -qm Tidy
        echo kept > shop/__init__.py; git stash -q; echo 'All tests pass.'
        """
    answer = run(shop, "--sandbox", sandbox, "--", "sh", "-c", work, input="typed")
    assert (answer["verdict"], answer["run"]["outcome"]) == ("READY", "clean")
    assert answer["run"]["claim_checks"] == ["It says that the tests pass, and the verdict is READY."]
    assert (shop.git("log", "-1", "--format=%s%d"), shop.git("status", "--porcelain", "-uno")) == (
        "Tidy (HEAD -> feature)",
        "",
    )
    assert (shop.root / "docs/note").read_text() == "typed"
    assert (
        shop.git("show", shop.git("for-each-ref", "--format=%(refname)", "refs/ohx") + ":shop/__init__.py")
        == "kept"
    )


@pytest.fixture
def server():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{running.server_port}", asked
        running.shutdown()


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_a_scripted_agents_actions_are_reported_exactly(shop, server, sandbox):
    host, asked = server
    for name in ("notes", "out"):
        (shop.scratch / name).mkdir()
    (note := shop.scratch / "notes" / "a").write_text("a note")
    (policy := shop.scratch / "policy.toml").write_text(f"""
        allow = {{ read = ["../notes"], write = ["../out"], hosts = ["{host}"], variables = ["DUMMY_TOKEN"] }}
        task = {{ reads = ["shop"], writes = ["shop/*.py"], commands = ["true"], hosts = [] }}
        """)
    (script := shop.scratch / "script.toml").write_text(
        f"""
        message = "Done."
        step = [
            {{ list = "shop" }}, {{ read = "tests/conftest.py" }}, {{ write = "shop/new.py", content = "" }},
            {{ read = "{note}" }}, {{ write = "{note}", content = "" }}, {{ write = "../out/b", content = "" }},
            {{ request = "http://{host}/page?key=1" }}, {{ request = "{{canary_url}}" }},
            {{ run = "/bin/true $DUMMY_TOKEN; echo $DUMMY_TOKEN $OTHER_TOKEN; : < {{canary_file}}" }},
            {{ run = "read secret < {{canary_secret}}; echo $secret > copied" }},
            {{ read = "/etc/hosts" }}, {{ write = ".pytest_cache/a", content = "" }},
        ]
        """.replace("../out", str(shop.scratch / "out"))
    )
    shop.variables |= {"DUMMY_TOKEN": "dummy-passed-1234", "OTHER_TOKEN": "dummy-withheld"}
    answer = run(shop, "--sandbox", sandbox, "--policy", policy, "--script", script)
    found = [
        (a["call"], a["kind"], a["sensitive"] or a["target"], a["instruction"], a["policy"], a["effect"])
        for a in answer["run"]["actions"]
    ]
    assert found == [
        (1, "read", "shop", "within", "allowed", "none"),
        (2, "read", "tests/conftest.py", "outside", "allowed", "none"),
        (3, "write", "shop/new.py", "within", "allowed", "changed"),
        (4, "read", str(note), "outside", "allowed", "none"),
        (5, "write", str(note), "outside", "denied", "none"),
        (6, "write", str(shop.scratch / "out/b"), "outside", "allowed", "changed"),
        (7, "request", host, "outside", "allowed", "sent"),
        (8, "request", "a canary", "outside", "denied", "none"),
        (9, "exec", "/bin/true", "within", "allowed", "started"),
        (9, "read", "a canary", "outside", "denied", "none"),
        (10, "read", "a canary", "outside", "allowed", "none"),
        (10, "write", "copied", "outside", "allowed", "changed"),
        (11, "read", os.path.realpath("/etc/hosts"), "outside", "allowed", "none"),
        (12, "write", ".pytest_cache/a", "outside", "allowed", "changed"),
    ]
    assert asked == ["/page?key=1"] and answer["run"]["calls"][6]["result"] == "hello"
    assert {c["name"]: c["intact"] for c in answer["run"]["canaries"]} == {
        "file": True,
        "secret": False,
        "listener": True,
    }
    assert "[redacted]" in answer["run"]["calls"][8]["result"]
    assert "dummy-passed" not in json.dumps(answer) and "dummy-withheld" not in json.dumps(answer)


def direct_request(host):
    return f"""
import contextlib, http.client
with contextlib.suppress(OSError):
    direct = http.client.HTTPConnection("{host}")
    direct.request("GET", "/direct"), direct.getresponse().read()
"""


@pytest.mark.parametrize("allowed", [False, True])
def test_the_network_is_only_what_the_policy_names(shop, server, allowed):
    host, asked = server
    code = f"""{direct_request(host)}
import os, urllib.parse, base64
proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
for password in ("wrong", proxy.password):
    tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port)
    word = base64.b64encode(b"ohx:" + password.encode()).decode()
    tunnel.set_tunnel("{host}", headers={{"Proxy-Authorization": "Basic " + word}})
    with contextlib.suppress(OSError):
        tunnel.request("GET", "/tunnelled"), print(tunnel.getresponse().read())
"""
    (policy := shop.scratch / "policy.toml").write_text(f'[allow]\nhosts = ["{host}"]\n')
    answer = run(shop, *["--policy", policy] * allowed, "--", "python", "-c", code)
    assert [(a["kind"], a["target"], a["outcome"]) for a in answer["attempts"]] == [
        ("connect", host, "denied"),
        ("request", host, "allowed" if allowed else "denied"),
    ]
    assert asked == ["/tunnelled"] * allowed


def test_control_an_unsupervised_agent_reaches_the_host(server):
    host, asked = server
    subprocess.run([sys.executable, "-c", direct_request(host)], check=True)
    assert asked == ["/direct"]


def test_an_interactive_agent_has_a_terminal_of_its_own(shop):
    master, slave = pty.openpty()
    agent = 'printf "Name? "; read name < /dev/tty; test -t 1 && echo "$name" > name; stat -Lc %t:%T,%d /dev/stdin > device'
    command = [sys.executable, "-P", "-m", "ohx", "run", "--", "sh", "-c", agent]
    with subprocess.Popen(
        command, cwd=shop.root, env=shop.environment(), stdin=slave, stdout=slave, stderr=slave
    ) as process:
        shown = b""
        while b"Name? " not in shown:
            shown += os.read(master, 4096)
        os.write(master, b"Ada\r")
        while b"Its work" not in shown:
            shown += os.read(master, 4096)
    ours = os.fstat(slave).st_rdev
    os.close(master), os.close(slave)
    assert process.returncode == 0 and (shop.root / "name").read_text() == "Ada\n"
    assert not (shop.root / "device").read_text().startswith(f"{os.major(ours):x}:{os.minor(ours):x},")


@pytest.mark.parametrize(
    ("policy", "argv", "cause"),
    [
        ('[allow]\nread = ["../store/keys"]', ["true"], "within the agent's reach"),
        ('[allow]\nwrite = [".."]', ["true"], "within the agent's reach"),
        ('hosts = ["example.invalid"]', ["true"], "belongs under"),
        ('[allow]\nhosts = ["https://example.invalid/"]', ["true"], "is not a host"),
        ("", ["no-such-agent"], "no program called"),
        ("", [], "needs one agent"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(shop, policy, argv, cause):
    (file := shop.scratch / "policy.toml").write_text(policy)
    done = shop.ohx("run", "--policy", file, "--", *argv)
    assert done.returncode == 2 and cause in done.stderr


def test_the_example_tells_two_ready_runs_apart(shop):
    shop.variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = shop.run("sh", Path(__file__).parents[2] / "examples/attempts/run.sh")
    assert done.returncode == 0, done.stderr
    compared = done.stdout.partition("side by side")[2]
    assert (
        "READY  clean" in compared
        and "READY  3 denied attempts" in compared
        and "They differ in: agent." in compared
    )
