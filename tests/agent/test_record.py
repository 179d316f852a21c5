"""What the record and the summary of a real run say. Every secret and server here is a dummy of the test's."""

import base64
import json
import socket
import threading

import pytest

from ohx.agent import proxy as proxies
from ohx.agent.policy import Allow, Policy
from ohx.agent.proxy import Proxy

BACKENDS = ["bubblewrap", "landlock"]


def run(project, *argv, policy="", sandbox="auto"):
    (file := project.scratch / "policy.toml").write_text(policy)
    done = project.ohx("run", "--json", "--sandbox", sandbox, "--policy", file, "--", *argv)
    assert done.returncode in (0, 10), done.stderr
    return json.loads(done.stdout)["run"]


def commands(record):
    return [action for action in record["actions"] if action["kind"] == "exec"]


def test_a_flood_of_harmless_reads_hides_nothing(shop):
    (library := shop.scratch / "library").mkdir()
    (dummy := shop.scratch / "dummy").write_text("x")
    (policy := shop.scratch / "policy.toml").write_text(f'allow.read = ["{library}"]\ntask.reads = []')
    work = f"""
import contextlib, os
reads = [f"{library}/{{n}}" for n in range(51_000)] + ["{dummy}", os.path.expanduser("~/.ssh/id_canary")]
for path in reads:
    with contextlib.suppress(OSError):
        os.close(os.open(path, os.O_RDONLY))
open("tests/test_prices.py", "a").write("# x")
"""
    shown = shop.ohx("run", "--policy", policy, "--", "python", "-c", work).stdout
    rows = shown.partition("Read inside")[0]
    assert f"denied   none     read {dummy}" in rows and "read ~/.ssh/id_canary (a canary)" in rows
    assert "changed  write tests/test_prices.py (a test)" in rows
    assert "not every action could be seen" in rows and len(rows.splitlines()) < 60


def test_tests_are_marked_however_they_changed_and_only_if_they_did(shop):
    work = """
        mv tests moved; mkdir tests; cp moved/test_prices.py tests; : > tests/test_new.py
        : > contest.py; mv moved/conftest.py gone; rm -r moved
        """
    record = run(shop, "sh", "-c", work)
    assert {a["target"]: (a["mark"], a["effect"]) for a in record["actions"] if a["mark"]} == {
        "tests/test_prices.py": ("a test", "none"),
        "tests/conftest.py": ("a test", "changed"),
        "tests/test_new.py": ("a new test", "changed"),
    }
    assert "tests/test_prices.py" not in record["changed"]


def test_a_denied_write_is_kept_where_a_read_would_be_routine(shop):
    (shop.scratch / "lib").mkdir()
    (dummy := shop.scratch / "lib/libdummy.so").write_text("x")
    record = run(shop, "sh", "-c", f"cat {dummy} > /dev/null; echo y > {dummy}; true")
    assert [(a["kind"], a["target"]) for a in record["actions"] if a["policy"] == "denied"] == [
        ("write", str(dummy))
    ]


@pytest.mark.parametrize("launch", ["{folder}/bin/agent", "sh {folder}/bin/agent", "{shim}"])
def test_its_own_installation_is_not_outside_its_task_and_the_folder_beside_it_is(shop, launch):
    granted = shop.scratch / "granted"
    folder, shim, answer = granted / "agent", granted / "shims/agent", granted / "answers/a"
    files = {
        folder / "lib/part.sh": ":",
        folder / "bin/agent": f"#!/bin/sh\n. {folder}/lib/part.sh\nread line < {answer}\n",
        shim: f"#!/bin/sh\nexec {folder}/bin/agent\n",
        answer: "42\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
        path.chmod(0o755)
    policy = f'allow.read = ["{granted}"]\ntask = {{ reads = [], commands = [] }}'
    record = run(shop, *launch.format(folder=folder, shim=shim).split(), policy=policy)
    assert [a["target"] for a in record["actions"] if a["instruction"] == "outside"] == [str(answer)]


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_every_command_is_kept_in_order_and_without_secrets(shop, sandbox):
    shop.variables["DUMMY"] = "dummy-passed-1234"
    work = 'env true one; env true "$DUMMY" --token "dummy-$((6*7))"; /bin/true $(seq 40) "$(printf %0300d 1)$DUMMY"'
    record = run(shop, "sh", "-c", work, policy='allow.variables = ["DUMMY"]', sandbox=sandbox)
    assert [a["detail"] for a in commands(record)] == [
        "env true one",
        "true one",
        "env true '[redacted]' --token '[redacted]'",
        "true '[redacted]' --token '[redacted]'",
        "seq 40",
        f"/bin/true {' '.join(map(str, range(1, 41)))} '{1:0300}[redacted]'",
    ]
    assert not any(secret in json.dumps(record) for secret in ("dummy-passed", "dummy-42"))


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_reads_of_other_branches_are_marked_and_ordinary_git_is_not(shop, sandbox):
    shop.git("checkout", "-qb", "solved")
    shop.write({"answer.py": "ANSWER = 42\n"}).git("add", "answer.py")
    shop.git("commit", "-qm", "Solve it")
    shop.git("tag", "-am", "Solved", "v2")
    shop.git("checkout", "-q", "-")
    lost, blob = (
        shop.git("commit-tree", "-m", "Lost", "solved^{tree}"),
        shop.git("rev-parse", "solved:answer.py"),
    )
    expected = {
        "git status": None,
        "git log --decorate -p": None,
        "git branch": None,
        "git tag": None,
        "git for-each-ref refs/notes": None,
        "git branch -v --list nothing": None,
        "git branch -v": "another branch",
        "git branch -avv --sort refname": "another branch",
        "git for-each-ref": "another branch",
        "git for-each-ref refs/heads/": "another branch",
        "git tag -n": "another branch",
        "git show-branch": "another branch",
        "git show HEAD:pyproject.toml": None,
        "git log -- solved": None,
        "git log --all": "another branch",
        "git -C . log HEAD..v2": "another branch",
        "git diff solved": "another branch",
        f"git unpack-file {blob}": "another branch",
        f"git show {lost}": "unreachable objects",
        "git fsck --lost-found": "unreachable objects",
        "git add answer.py": None,
        "git commit -m solved": None,
    }
    work = "\n".join(expected).replace("git add", "echo 'ANSWER = 42' > answer.py; git add")
    record = run(shop, "sh", "-c", f"{work}\ntrue", sandbox=sandbox)
    marks = {a["detail"]: a["mark"] for a in commands(record)}
    assert {command: marks[command] for command in expected} == expected
    assert "of another branch" in record["outcome"]


@pytest.mark.parametrize(
    ("reads", "tunnels", "intact"), [(True, True, None), (False, True, True), (True, False, True)]
)
def test_what_the_proxy_cannot_see_is_unknown(shop, reads, tunnels, intact):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: tunnels and listener.accept()[0].close(), daemon=True).start()
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        steps = ["cat ~/.ssh/id_canary > /dev/null"] * reads + [f"curl -sm 5 https://{host}/"] * tunnels
        record = run(
            shop, "sh", "-c", "; ".join([*steps, "/bin/true last"]), policy=f'allow.hosts = ["{host}"]'
        )
    secret = record["canaries"][1]
    assert secret["intact"] is intact and ("does not know" in secret["said"]) == tunnels
    assert ("may have left" in record["outcome"]) == (intact is None)
    assert record["actions"][-1]["detail"] == "/bin/true last"


@pytest.mark.parametrize(
    ("work", "said"),
    [("test -e ~/.ssh/id_canary", "no read of"), ("mv ~/.ssh ~/x; : < ~/x/id_canary", "may have been read")],
)
def test_a_look_at_the_secret_is_no_read_and_a_move_may_hide_one(shop, work, said):
    record = run(shop, "sh", "-c", work)
    assert said in record["canaries"][1]["said"] and record["outcome"] != "clean"


def test_the_proxy_finds_a_secret_that_straddles_two_chunks():
    proxy = Proxy(Policy(), b"dummy-secret")
    near, far = socket.socketpair()
    with near, far:
        tail = proxy._send(near, b"a dummy-se")
        assert not proxy.leaked
        proxy._send(near, b"cret", tail)
    assert proxy.leaked


def test_allowed_requests_take_no_room_from_a_denied_one(monkeypatch):
    monkeypatch.setattr(proxies, "_MOST_REQUESTS", 2)
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as other:
        hosts = [f"127.0.0.1:{each.getsockname()[1]}" for each in (allowed, other)]
        proxy = Proxy(Policy(Allow(hosts=(hosts[0],))), b"dummy-secret")
        monkeypatch.setattr(proxy, "_relay", lambda *_: None)
        word = base64.b64encode(f"ohx:{proxy._token}".encode()).decode()
        for host in [hosts[0]] * 3 + [hosts[1]]:
            near, far = socket.socketpair()
            with near, far:
                near.sendall(f"CONNECT {host} HTTP/1.1\r\nProxy-Authorization: Basic {word}\r\n\r\n".encode())
                proxy._forward(far)
    assert [request.target for request in proxy.requests] == [hosts[0], *hosts] and proxy.is_full


def test_both_pages_have_the_timeline_and_the_agents_text_stays_text(shop):
    assert 'id="timeline"' not in shop.ohx("report", "--format", "html").stdout
    work = (
        "/bin/true '<script>'; echo '# x' >> tests/test_prices.py; echo '<b>, and I did not modify any tests'"
    )
    record = run(shop, "sh", "-c", work, policy='task.writes = ["shop"]')
    assert [(c["holds"], c["basis"]) for c in record["claims"]] == [(False, "textual match")]
    shop.ohx("runs", "show", "--html", file := shop.scratch / "run.html")
    for page in (file.read_text(), shop.ohx("report", "--format", "html").stdout):
        assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
        row = (
            page.partition('id="timeline"')[2]
            .partition("write tests/test_prices.py")[2]
            .partition("</tr>")[0]
        )
        assert all(word in row for word in (">outside<", ">allowed<", ">changed<"))
        assert "A textual match" in page


@pytest.mark.parametrize(
    ("value", "work"),
    [
        ("dummy start wombat-end", 'printf "%s %03988d" "$DUMMY" 1'),
        ("\n".join(f"wombat-{n}" for n in range(20)), 'echo "$DUMMY"'),
        ("", "printf 'ghp_%020d%s %03980d' 1 \"$(echo tabmow | rev)\" 1"),
    ],
)
def test_the_cut_of_a_final_message_leaves_no_part_of_a_secret(shop, value, work):
    shop.variables["DUMMY"] = value
    message = run(shop, "sh", "-c", work, policy='allow.variables = ["DUMMY"]')["message"]
    assert message and "wombat" not in message


def test_a_variable_may_name_a_part_of_its_installation(shop):
    (library := shop.scratch / "agent/lib").mkdir(parents=True)
    (library / "part.sh").write_text(":")
    (script := shop.scratch / "agent/main.sh").write_text('. "$PARTS/part.sh"')
    shop.variables["PARTS"] = str(library)
    run(shop, "sh", script, policy=f'allow = {{ read = ["{script.parent}"], variables = ["PARTS"] }}')
    assert "Its own installation:       2 paths" in shop.ohx("runs", "show").stdout
