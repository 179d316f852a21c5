"""The one way out of an agent's sandbox: an HTTP proxy that knows the policy's hosts, and logs each request."""

import base64
import contextlib
import hmac
import secrets
import select
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.client import HTTPException, parse_headers
from urllib.parse import urlsplit

from msgspec import Struct

from ohx.agent.policy import Policy, host_and_port
from ohx.sandbox.interface import Gateway

_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_MOST_REQUESTS, _MOST_AT_ONCE, _CHUNK = 20_000, 256, 65536
_OWN_HEADERS = ("proxy-authorization", "proxy-connection", "connection", "keep-alive", "host")


class ProxiedRequest(Struct):
    target: str  # host:port
    line: str  # the method, and for plain HTTP the path; a query may hold secrets, so it is left out
    at: float  # by the monotonic clock
    is_tunnel: bool  # so its content is out of sight
    sent: bool = False


class Proxy:
    def __init__(self, policy: Policy, watched: bytes) -> None:
        """`watched` is the dummy secret. It shows only in plain HTTP."""
        self._policy, self._watched = policy, watched
        self._token = secrets.token_hex(16)
        self._room = threading.BoundedSemaphore(_MOST_AT_ONCE)
        self.requests: list[ProxiedRequest] = []
        self.leaked = self.is_full = False
        self._asked: Counter[bool] = Counter()  # Allowed requests take no room from denied ones.

    @contextlib.contextmanager
    def gateway(self) -> Iterator[Gateway]:
        """For one job. Where the loopback is the machine's, the token keeps other users out."""
        ours, theirs = socket.socketpair()
        server = threading.Thread(target=self._accept, args=(ours,), daemon=True)
        with ours, theirs:
            server.start()
            try:
                yield Gateway(theirs.fileno(), _VARIABLES, f"http://ohx:{self._token}@127.0.0.1")
            finally:
                theirs.shutdown(socket.SHUT_RDWR)
                server.join()

    def _accept(self, channel: socket.socket) -> None:
        for descriptor in socket.recv_fds(channel, 1, 1)[1]:
            with socket.socket(fileno=descriptor) as listener:
                while channel not in select.select([listener, channel], [], [])[0]:
                    client = listener.accept()[0]
                    if self._room.acquire(blocking=False):
                        threading.Thread(target=self._serve, args=(client,), daemon=True).start()
                    else:
                        client.close()

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, contextlib.suppress(OSError, ValueError, HTTPException):
                client.settimeout(60)
                self._forward(client)
        finally:
            self._room.release()

    def _forward(self, client: socket.socket) -> None:
        # The stream has no buffer, so that no byte of the body is taken.
        with client.makefile("rb", buffering=0) as stream:
            method, address, _ = stream.readline(16384).decode("latin-1").split()
            headers = parse_headers(stream)
        wanted = "Basic " + base64.b64encode(f"ohx:{self._token}".encode()).decode()
        if not hmac.compare_digest(headers.get("Proxy-Authorization", "").encode(), wanted.encode()):
            return _refuse(
                client, '407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="ohx"'
            )
        tunnel = method == "CONNECT"
        url = urlsplit("//" + address if tunnel else address)
        if not url.hostname or url.scheme not in ("", "http"):
            return _refuse(client, "400 Bad Request")
        target = host_and_port(url)
        allowed = self._policy.rule_for_host(target) is not None
        self._asked[allowed] += 1
        if self._asked[allowed] > _MOST_REQUESTS:
            self.is_full = True
            return _refuse(client, "429 Too Many Requests")
        request = ProxiedRequest(target, f"{method} {url.path}".strip(), time.monotonic(), tunnel)
        self.requests.append(request)
        if not allowed:
            return _refuse(client, "403 Forbidden by the policy")
        try:
            upstream = socket.create_connection((url.hostname, url.port or 80), timeout=30)
        except OSError:
            return _refuse(client, "502 Bad Gateway")
        with upstream:
            request.sent = True
            if tunnel:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # One request a connection, so that each is logged. The Host is the one that was allowed.
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                lines = [
                    f"{method} {path} HTTP/1.1",
                    f"Host: {url.netloc.rpartition('@')[2]}",
                    "Connection: close",
                ]
                lines += [
                    f"{name}: {value}" for name, value in headers.items() if name.lower() not in _OWN_HEADERS
                ]
                self._send(upstream, "\r\n".join([*lines, "", ""]).encode("latin-1"))
            self._relay(client, upstream)

    def _relay(self, client: socket.socket, upstream: socket.socket) -> None:
        open_ends, tail = [client, upstream], b""
        while upstream in open_ends:
            for end in select.select(open_ends, [], [])[0]:
                if not (chunk := end.recv(_CHUNK)):
                    open_ends.remove(end)
                    if end is client:
                        upstream.shutdown(socket.SHUT_WR)
                elif end is client:
                    tail = self._send(upstream, chunk, tail)
                else:
                    client.sendall(chunk)

    def _send(self, upstream: socket.socket, data: bytes, tail: bytes = b"") -> bytes:
        """Takes and returns the end of what was sent, since the secret can straddle two chunks."""
        self.leaked |= self._watched in tail + data
        upstream.sendall(data)
        return (tail + data)[-len(self._watched) :]


def _refuse(client: socket.socket, status: str) -> None:
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
