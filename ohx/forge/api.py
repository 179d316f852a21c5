"""A client for GitHub's API. The token goes to the API's own origin, and nowhere else."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

import msgspec

from ohx import __version__

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")
MOST_BYTES = 64 << 20
_MOST_PAGES, _MOST_REDIRECTS, _MOST_TRIES = 50, 5, 4
_SECONDS, _PATIENCE = 30, 180  # for one answer; for all waiting together
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": f"ohx/{__version__}",
}


class NoAnswerError(Exception):
    """GitHub did not answer, or not in full. That never counts as a yes."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Api:
    def __init__(self, url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._url, self._token, self._sleep = url.rstrip("/"), token.strip(), sleep
        self._patience: float = _PATIENCE

    def get(self, path: str, shape: type[T]) -> T:
        return _decoded(self._ask(self._url + path)[1], shape)

    def pages(self, path: str, shape: type[list[T]], **filters: str) -> list[T]:
        """Return every page or none, since the last may take back what the first gave."""
        found: list[T] = []
        url = f"{self._url}{path}?{urlencode({**filters, 'per_page': 100})}"
        for _ in range(_MOST_PAGES):
            response, body = self._ask(url)
            found += _decoded(body, shape)
            if "next" not in response.links:
                return found
            url = response.links["next"]["url"]
        raise NoAnswerError(f"it has more than {_MOST_PAGES} pages")

    def query(self, text: str, variables: dict[str, str], shape: type[T]) -> T:
        """Ask GraphQL, which on GitHub Enterprise Server lies beside `/api/v3`."""
        url = self._url.removesuffix("/v3") + "/graphql"
        return _decoded(self._ask(url, {"query": text, "variables": variables})[1], shape)

    def post(self, path: str) -> None:
        self._ask(self._url + path, {})

    def download(self, path: str) -> bytes:
        """Fetch a file. It comes from another origin, which is asked without the token."""
        return self._ask(self._url + path, anywhere=True)[1]

    def _ask(self, url: str, json: object = None, *, anywhere: bool = False) -> tuple[httpx2.Response, bytes]:
        import httpx2

        for tries in range(_MOST_TRIES):
            try:
                response, body = self._send(url, json, anywhere)
            except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError):
                # The error's words are dropped, since they may quote the token. A SOCKS proxy gives ImportError.
                failure, wait = NoAnswerError("the connection failed"), float(2**tries)
            else:
                if response.status_code in ((200,) if json is None else (200, 201, 202)):
                    return response, body
                failure, wait = _failure(response, body, tries)
            if wait > self._patience or tries + 1 == _MOST_TRIES:
                break
            self._patience -= wait
            self._sleep(wait)
        raise failure

    def _send(self, url: str, json: object, anywhere: bool) -> tuple[httpx2.Response, bytes]:
        import httpx2

        home = httpx2.URL(self._url)

        def admit(request: httpx2.Request) -> None:
            """Check each request, redirects included. httpx drops the token when one changes origin."""
            if request.url.origin != home.origin and not anywhere:
                raise NoAnswerError("it pointed to another origin")
            if request.url.scheme != "https" and (request.url.scheme, request.url.host) != (
                "http",
                "127.0.0.1",
            ):
                raise NoAnswerError("its address is not https")

        client = httpx2.Client(
            headers=_HEADERS | ({"Authorization": f"Bearer {self._token}"} if self._token else {}),
            event_hooks={"request": [admit]},
            follow_redirects=True,
            max_redirects=_MOST_REDIRECTS,
            timeout=_SECONDS,
            trust_env=home.scheme == "https",  # Over plain HTTP, a proxy would see the token.
        )
        body = bytearray()
        with client, client.stream("GET" if json is None else "POST", home.join(url), json=json) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise NoAnswerError("its answer is too large")
        return response, bytes(body)


def _failure(response: httpx2.Response, body: bytes, tries: int) -> tuple[NoAnswerError, float]:
    """Return the error, and how long GitHub asks us to wait. Raise it where asking again would not help."""
    status, headers = response.status_code, response.headers
    if status >= 500:
        return NoAnswerError(f"HTTP {status}", status), 2**tries
    if status in (403, 429):
        limited = NoAnswerError(f"HTTP {status} (a rate limit)", status)
        if (after := _number(headers.get("retry-after"))) is not None:
            return limited, after
        if headers.get("x-ratelimit-remaining") == "0" and (
            reset := _number(headers.get("x-ratelimit-reset"))
        ):
            return limited, max(reset - time.time(), 0) + 1
        if status == 429 or b"rate limit" in body.lower():
            return limited, 60 * 2**tries
    raise NoAnswerError(f"HTTP {status}", status)


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,12}", text) else None


def _decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise NoAnswerError("its answer has an unexpected form") from None
