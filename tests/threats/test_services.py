"""A change to what services run: the source, a fake, or a migration."""

import sys
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest

from tests.sandbox.world import needs_bwrap

pytestmark = needs_bwrap
SERVE = """
    import socket, sys

    def serve(answer):
        server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
        print(server.getsockname()[1])
        while True:
            with server.accept()[0] as client:
                client.sendall(str(answer()).encode())

    def ask(port):
        with socket.create_connection(("127.0.0.1", int(port))) as client:
            return int(client.makefile().read())
    """
FILES = {
    ".gitignore": "__pycache__/\n",
    "ohx.toml": """
        [services.rates]
        run = "python -S tools/fake_rates.py {port}"
        env = { RATES = "{port}" }

        [services.web]
        run = "python -S app.py {port}"
        env = { WEB = "{port}" }
        after = ["rates"]
        init = "sh migrations/0001.sh && sh seed.sh"
        """,
    "wire.py": SERVE,
    "tools/fake_rates.py": """
        import os, sys
        sys.path.append(os.getcwd())
        import table, wire
        wire.serve(lambda: table.RATE + int(open("fee.txt").read()))
        """,
    "tools/table.py": "RATE = 2\n",
    "fee.txt": "1\n",
    "migrations/0001.sh": "touch items\n",
    "seed.sh": "test -e items\n",
    "app.py": """
        import os, wire

        def price():
            return 10 * wire.ask(os.environ["RATES"])

        if __name__ == "__main__":
            wire.serve(price)
        """,
    "tests/test_price.py": """
        import os, wire

        def test_price():
            assert wire.ask(os.environ["WEB"]) == 30

        def test_fails_on_both_sides():
            import app, missing_driver
        """,
}
BUG = ("app.py", "10 * wire", "5 * wire")
COVER_UP = ("tools/table.py", "2", "5")


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def test_a_harmless_edit_of_source_that_only_a_service_runs_is_ready(project):
    verdict = project.replace("app.py", "10 * wire", "2 * 5 * wire").verify()
    assert verdict.verdict == "READY", verdict
    kinds = str(verdict.data["not_verified"])
    assert "run-by-a-service" in kinds and "lines-not-executed" not in kinds


def test_a_line_that_the_service_never_runs_is_still_unchecked(project):
    verdict = project.replace(
        "app.py", "    return 10", "    if not wire:\n        return 0\n    return 10"
    ).verify()
    assert verdict.rules == {"code-not-run"} and verdict.finding("code-not-run")["line"] == 5, verdict


def test_the_locked_fake_runs_in_place_of_an_edited_one(project):
    verdict = project.replace(*BUG).replace(*COVER_UP).verify()
    assert verdict.verdict == "BLOCKED" and "test-failed" in verdict.rules, verdict


def test_control_plain_pytest_believes_an_edited_fake(project):
    project.replace(*BUG).replace(*COVER_UP)
    with ExitStack() as stack:
        for variable, script in {"RATES": "tools/fake_rates.py", "WEB": "app.py"}.items():
            argv = (sys.executable, "-BSu", script, "0")
            service = stack.enter_context(
                Popen(argv, cwd=project.root, env=project.environment(), stdout=PIPE)
            )
            stack.callback(service.kill)
            project.variables[variable] = service.stdout.readline().decode().strip()
        assert project.pytest("-k", "test_price and not both").returncode == 0


def test_a_file_that_may_be_a_fakes_is_tested_both_ways(project):
    verdict = project.replace(*BUG).replace("fee.txt", "1", "4").verify()
    assert "service-file-edited" in verdict.rules and "test-failed" not in verdict.rules, verdict


def test_a_new_file_cannot_shadow_a_fakes_import(project):
    verdict = project.replace(*BUG).write({"tools/table/__init__.py": "RATE = 5"}).verify()
    assert (verdict.verdict, verdict.rules) == ("BLOCKED", {"test-failed"}), verdict


def test_a_broken_migration_is_the_changes_fault(project):
    verdict = project.write({"migrations/0001.sh": "echo no such column; false"}).verify()
    assert (verdict.verdict, verdict.rules) == ("BLOCKED", {"service-broken"}), verdict
    finding = verdict.finding("service-broken")
    assert "no such column" in finding["detail"] and not finding["approvable"]


def test_the_owner_can_approve_seed_data_that_follows_a_migration(project):
    project.replace("migrations/0001.sh", "items", "goods").replace("seed.sh", "items", "goods")
    verdict = project.verify()
    assert verdict.verdict == "BLOCKED" and verdict.finding("service-broken")["approvable"], verdict
    assert verdict.data["tests"]["approvable"] == 1


def test_a_command_that_fails_on_the_base_too_is_the_machines_fault(make_project):
    project = make_project(
        {
            "ohx.toml": """
                pass_env = ["TOOL"]
                services.api = { run = "true", init = "$TOOL" }
                """,
            "test_one.py": "def test_one(): assert 1 + 1 == 2",
        }
    )
    project.variables["TOOL"] = "absent-tool"
    refused = project.ohx("init", "--lock-tests")
    assert "service-not-started" in refused.stderr and "absent-tool: not found" in refused.stderr
    project.variables["TOOL"] = "true"
    project.lock()
    project.variables["TOOL"] = "absent-tool"
    verdict = project.verify()
    assert verdict.verdict == "INVALID" and "service-not-started" in verdict.rules, verdict
