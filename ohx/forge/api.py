"""A client for GitHub's API. The token goes to the API's own origin, and nowhere else."""

import http.client
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from email.message import Message
from typing import Any, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import msgspec

from ohx import __version__

T = TypeVar("T")
MOST_BYTES = 64 << 20
_MOST_PAGES, _MOST_REDIRECTS, _MOST_TRIES = 50, 5, 4
_SECONDS, _PATIENCE = 30, 180  # for one answer; for all waiting together
_NEXT = re.compile(r'<([^>]*)>\s*;\s*rel="next"')


class NoAnswerError(Exception):
    """GitHub did not say, or not in full. Never a yes."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the token along."""

    def redirect_request(self, *arguments: Any, **named: Any) -> None:
        return None


class Api:
    def __init__(self, url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._url, self._token, self._sleep = url.rstrip("/"), token.strip(), sleep
        self._patience: float = _PATIENCE

    def get(self, path: str, shape: type[T]) -> T:
        return _decoded(self._ask(self._url + path)[0], shape)

    def pages(self, path: str, shape: type[list[T]], **filters: str) -> list[T]:
        """Every page or none: the last may take back what the first gave."""
        found: list[T] = []
        url = f"{self._url}{path}?{urlencode({**filters, 'per_page': 100})}"
        for _ in range(_MOST_PAGES):
            body, headers = self._ask(url)
            found += _decoded(body, shape)
            if not (link := _NEXT.search(", ".join(headers.get_all("link", [])))):
                return found
            url = _joined(url, link[1])
        raise NoAnswerError(f"it has more than {_MOST_PAGES} pages")

    def query(self, text: str, variables: dict[str, str], shape: type[T]) -> T:
        """GraphQL, which on GitHub Enterprise Server lies beside `/api/v3`."""
        body = msgspec.json.encode({"query": text, "variables": variables})
        return _decoded(self._ask(self._url.removesuffix("/v3") + "/graphql", body)[0], shape)

    def download(self, path: str) -> bytes:
        """Files come from another origin, which is asked without the token."""
        return self._ask(self._url + path, anywhere=True)[0]

    def _ask(self, url: str, data: bytes | None = None, *, anywhere: bool = False) -> tuple[bytes, Message]:
        tries = redirects = 0
        while True:
            own = _origin(url) == _origin(self._url)
            if not own and not anywhere:
                raise NoAnswerError("it pointed to another origin")
            status, body, headers = self._once(url, data, own)
            if status == 200:
                return body, headers
            if status in (301, 302, 307, 308) and "location" in headers and redirects < _MOST_REDIRECTS:
                url, redirects = _joined(url, headers["location"]), redirects + 1
                continue
            wait, tries = _wait(status, body, headers, tries), tries + 1
            if wait is None or wait > self._patience or tries == _MOST_TRIES:
                limit = " (a rate limit)" if wait is not None and status in (403, 429) else ""
                raise NoAnswerError(f"HTTP {status}{limit}" if status else "the connection failed", status)
            self._patience -= wait
            self._sleep(wait)

    def _once(self, url: str, data: bytes | None, own: bool) -> tuple[int, bytes, Message]:
        """Status 0 is a failed connection. Its words are dropped, since they may quote the token."""
        scheme, host, _ = _origin(url)
        if scheme != "https" and (scheme, host) != ("http", "127.0.0.1"):
            raise NoAnswerError("its address is not https")
        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": f"ohx/{__version__}",
        }
        headers |= {"Authorization": f"Bearer {self._token}"} if own and self._token else {}
        headers |= {"Content-Type": "application/json"} if data else {}
        direct = [urllib.request.ProxyHandler({})] if scheme == "http" else []
        try:
            try:
                opener = urllib.request.build_opener(_NoRedirects, *direct)
                answer = opener.open(urllib.request.Request(url, data, headers), timeout=_SECONDS)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                body = answer.read(MOST_BYTES + 1)
        except (OSError, ValueError, http.client.HTTPException):
            return 0, b"", Message()
        if len(body) > MOST_BYTES:
            raise NoAnswerError("its answer is too large")
        return answer.status, body, answer.headers


def _wait(status: int, body: bytes, headers: Message, tries: int) -> float | None:
    """How long GitHub asks us to wait. None where asking again would not help."""
    if status == 0 or status >= 500:
        return float(2**tries)
    if status not in (403, 429):
        return None
    if (after := _number(headers.get("retry-after"))) is not None:
        return after
    if headers.get("x-ratelimit-remaining") == "0" and (reset := _number(headers.get("x-ratelimit-reset"))):
        return max(reset - time.time(), 0) + 1
    return float(60 * 2**tries) if status == 429 or b"rate limit" in body.lower() else None


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,12}", text) else None


def _origin(url: str) -> tuple[str, str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise NoAnswerError("its address is malformed") from None


def _joined(url: str, link: str) -> str:
    try:
        return urljoin(url, link)
    except ValueError:
        raise NoAnswerError("its address is malformed") from None


def _decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise NoAnswerError("its answer has an unexpected form") from None
