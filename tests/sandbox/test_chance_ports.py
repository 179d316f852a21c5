"""A port that the kernel picks by chance must not make a sound sandbox look open."""

import os
import socket

from ohx.sandbox.inside import canaries, keeper


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def network_canary_fails(port, tmp_path):
    return "no-network" in canaries.failures(str(tmp_path / "none"), port, str(tmp_path / "s"), os.getpid())


def test_a_client_that_meets_itself_has_not_left_the_sandbox(tmp_path, monkeypatch):
    class Unlucky(socket.socket):
        def connect(self, address):
            if self.family == socket.AF_INET:
                self.bind(address)
            super().connect(address)
            met.append(self.getpeername())

    met, port = [], free_port()
    monkeypatch.setattr(socket, "socket", Unlucky)
    assert not network_canary_fails(port, tmp_path)
    assert met == [("127.0.0.1", port)]


def test_a_client_that_meets_a_listener_has(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert network_canary_fails(listener.getsockname()[1], tmp_path)


def test_the_gateway_keeps_off_the_canarys_port(tmp_path, monkeypatch):
    port, create = free_port(), socket.create_server
    picks = iter([port, 0])
    monkeypatch.setattr(socket, "create_server", lambda address: create((address[0], next(picks))))
    ours, keepers = socket.socketpair()
    plan = {"gateway": (keepers.detach(), [b"PROXY"], b"here"), "canaries": {"port": port}, "variables": {}}
    with ours:
        keeper._open_gateway(plan)
        with socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as gateway:
            assert plan["variables"] == {b"PROXY": b"here:%d" % gateway.getsockname()[1]}
            assert not network_canary_fails(port, tmp_path)
