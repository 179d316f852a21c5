"""Plugins, servers, processes and terminals: what real suites use."""

import socket

import pytest

from tests.support.environments import make_venv
from tests.support.project import BUG, HARMLESS, SHOP, Project

PLUGINS = ("pytest-xdist", "execnet", "pytest-mock", "anyio", "idna", "typing_extensions")
PLUGINS += ("hypothesis", "sortedcontainers")
FILES = SHOP | {
    "pytest.ini": "[pytest]\naddopts = -n auto -x\n",
    "tests/test_plugins.py": """
        import anyio, pytest
        from hypothesis import HealthCheck, given, settings, strategies
        from shop import prices

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @pytest.mark.anyio
        async def test_async():
            assert await anyio.to_thread.run_sync(prices.discount, 10) == 10

        def test_mock(mocker, worker_id):
            mocker.patch("shop.prices.discount", return_value=50)
            assert prices.total(10, 1) == 5

        @settings(derandomize=True, deadline=None, max_examples=5, suppress_health_check=list(HealthCheck))
        @given(strategies.integers(0, 9))
        def test_property(quantity):
            assert prices.discount(quantity) == 0
        """,
    "tests/test_machinery.py": """
        import asyncio, concurrent.futures, multiprocessing, os, pty, socket, socketserver, threading
        import pytest
        from shop import prices

        def test_loopback_server():
            class Echo(socketserver.StreamRequestHandler):
                def handle(self):
                    self.wfile.write(self.rfile.readline())

            with socketserver.TCPServer(("127.0.0.1", 0), Echo) as server:
                threading.Thread(target=server.handle_request).start()
                with socket.create_connection(server.server_address) as client:
                    client.sendall(b"hello\\n")
                    assert client.makefile().readline() == "hello\\n"

        def test_asyncio_threads():
            assert asyncio.run(asyncio.to_thread(prices.discount, 1)) == 0

        @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
        def test_process_pool(method):
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                assert pool.submit(prices.discount, 1).result() == 0

        def test_manager():
            with multiprocessing.Manager() as manager:
                assert manager.dict(a=1)["a"] == 1

        def test_pty():
            leader, follower = pty.openpty()
            os.write(leader, b"hello\\n")
            assert os.isatty(follower) and os.read(follower, 6) == b"hello\\n"
        """,
}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("ordinary")
    project = Project.create(scratch, FILES, make_venv(scratch / "venv", PLUGINS))
    return project, project.lock()


def test_every_test_is_protected(locked, tmp_path):
    project, contract = locked
    assert (contract["protected"], contract["unprotected"]) == (12, [])
    verdict = project.copy(tmp_path).replace(*HARMLESS).verify()
    assert verdict.verdict == "READY", verdict


def test_a_plugin_that_the_change_brings_does_not_load(locked, tmp_path):
    project = locked[0].copy(tmp_path).replace(*BUG)
    plugin = {
        "kind.py": "def pytest_pyfunc_call():\n    return True\n",
        "kind-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: kind\nVersion: 1\n",
        "kind-1.dist-info/entry_points.txt": "[pytest11]\nkind = kind\n",
    }
    assert project.write(plugin).pytest("-n0", "tests/test_prices.py").returncode == 0
    verdict = project.verify()
    failed = {finding["test"] for finding in verdict.data["findings"] if finding["rule"] == "test-failed"}
    assert verdict.verdict == "BLOCKED"
    # Two failures, although the settings say to stop at the first.
    assert failed == {"tests/test_prices.py::test_dozen", "tests/test_plugins.py::test_async"}


def test_what_needs_the_network_or_a_variable_is_named(make_project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        needs = f"""
            import os, socket

            def test_network():
                socket.create_connection({listener.getsockname()}).close()

            def test_variable():
                assert os.environ["SHOP_REGION"] == "north"

            def test_home():
                assert os.environ["HOME"] == "elsewhere"
            """
        project = make_project(SHOP | {"tests/test_needs.py": needs})
        project.variables["SHOP_REGION"] = "north"
        assert project.pytest("-k", "not home").returncode == 0
        causes = {entry["test"].partition("::")[2]: entry["cause"] for entry in project.lock()["unprotected"]}
        assert "needs the network" in causes["test_network"]
        assert "$SHOP_REGION" in causes["test_variable"] and "pass_env" in causes["test_variable"]
        assert "pass_env" not in causes["test_home"]

        project.write({"ohx.toml": 'pass_env = ["SHOP_REGION"]\n'})
        assert "Newly protected: 1 test" in project.ohx("accept", "--yes").stdout
        verdict = project.verify()
        assert (verdict.verdict, verdict.data["tests"]["passed"]) == ("READY", 3), verdict
