"""Single requests to a server with OpenAI's API. Threads may share an endpoint."""

import base64
import json
import os
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.redaction import SHORTEST_SECRET, redacted
from ohx.core.errors import SetupError

if TYPE_CHECKING:
    from httpx2 import Request

KEY_VARIABLE = "OPENAI_API_KEY"
MOST_TRIES, LONGEST_WAIT = 5, 120
Api = Literal["responses", "chat/completions"]

_OPENAI = "https://api.openai.com/v1"
_OPENAI_URL = re.compile(r"https://([a-z]+\.)?api\.openai\.com(:443)?([/?].*)?", re.IGNORECASE)
_NO_KEY = "no key was sent, so name its variable with --key-variable, or `key_variable` in a plan"
_SECONDS_A_TRY = 600
_NO_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|\w*spend_limit_exceeded")
_REQUEST_AT_FAULT = (400, 413, 422)
# Failures that come in the body of a 200, and the status that each stands for.
_IN_BODY = {"server_error": 500, "rate_limit_exceeded": 429}
# Where each count stands in `usage`, in either API.
_COUNTS = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "cached_tokens": ("input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "reasoning_tokens": (
        "output_tokens_details.reasoning_tokens",
        "completion_tokens_details.reasoning_tokens",
    ),
    "total_tokens": ("total_tokens",),
}


class Unavailable(Exception):
    """No answer came: the network, the key, the quota or the server's load. It says nothing of the model."""


class BadAnswer(Exception):
    """The server refused this very request, or what it sent is no reply."""


class Reply(Struct, frozen=True):
    raw: dict[str, Any]  # as it came, but for credentials that it echoed
    usage: dict[str, int]  # only the counts that the server gave
    tries: int


class _Failure(Struct, frozen=True):
    kind: type[Exception]
    said: str
    retry: bool
    wait: float | None = None


def is_openai(base_url: str | None) -> bool:
    return not base_url or bool(_OPENAI_URL.fullmatch(base_url.strip()))


def key_variable_for(base_url: str | None, named: str | None) -> str | None:
    """Any server but OpenAI's gets a key only from a variable that the user named for it."""
    return named or (KEY_VARIABLE if is_openai(base_url) else None)


class Endpoint:
    def __init__(
        self, base_url: str | None, sleep: Callable[[float], None] = time.sleep, variable: str | None = None
    ) -> None:
        """`variable` is the one that the user named for this server's key."""
        if variable is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            cause = "--key-variable takes the name of a variable."  # What was given may be the key itself.
            raise SetupError("api-key", cause, "Put the key in a variable, and give that name.")
        self.variable = variable = key_variable_for(base_url, variable)
        key = os.environ.get(variable, "").strip() if variable else ""
        if not re.fullmatch(r"[!-~]*", key):
            cause = f"${variable} has a space or a character that no key has."
            raise SetupError("api-key", cause, "Copy the key again.")
        try:
            url = urlsplit((base_url or _OPENAI).strip())
            printable = re.fullmatch(r"[!-~]+", url.geturl())
            sound = bool(url.scheme in ("http", "https") and url.hostname and url.port != 0 and printable)
        except ValueError:
            sound = False
        if not sound:  # It is not quoted, since it may hold a password.
            raise SetupError(
                "base-url",
                "The base URL is not an http or https URL.",
                "Write it as http://localhost:8000/v1.",
            )
        if not key and not base_url:
            raise SetupError(
                "api-key", f"${variable} is not set.", "Set it, or name a server with --base-url."
            )
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/")
        authorization, basic = key and f"Bearer {key}", ""
        if url.username or url.password:
            basic = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            authorization = f"Basic {basic}"
        query = dict(parse_qsl(url.query))
        written = [url.password or url.username or "", *re.findall(r"=([^&]+)", url.query)]
        given = {
            key,
            os.environ.get(KEY_VARIABLE, "").strip(),
            basic,
            *written,
            *map(unquote, written),
            *query.values(),
        }
        self._credentials = [each for each in given if len(each) > 3]  # An error text can spare a word.
        self.secrets = tuple(each for each in self._credentials if len(each) >= SHORTEST_SECRET)
        self._sleep = sleep
        try:
            import openai
        except ImportError as error:
            raise SetupError(
                "extra-missing",
                "Asking a model needs OpenAI's SDK, which is in ohx's `agent` extra.",
                "In a clone of ohx, run `uv tool install '.[agent]'` or `pip install '.[agent]'`.",
            ) from error
        self._authorization = authorization
        # With $OPENAI_BASE_URL at a gateway, the headers in the environment are meant for that gateway.
        is_theirs = is_openai(base_url) and is_openai(os.environ.get("OPENAI_BASE_URL"))
        self._client = openai.OpenAI(
            api_key=key or "unsent",
            base_url=self.address,
            default_query=query,
            max_retries=0,  # The SDK's own retries would also repeat a request that the quota refused.
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [] if is_theirs else [self._strip]}
            ),
        )

    def _strip(self, request: "Request") -> None:
        """Replaces every header, so that nothing that the SDK takes from the environment goes out."""
        request.headers.clear()
        request.headers.update(
            {
                "Host": request.url.netloc.decode(),
                "User-Agent": "ohx",
                "Accept": "application/json",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
            }
        )
        if self._authorization:
            request.headers["Authorization"] = self._authorization

    def ask(self, api: Api, body: Mapping[str, Any], seconds: float = 3600) -> Reply:
        """Raises `Unavailable` or `BadAnswer`, whose texts hold no credentials. `seconds` is for all tries."""
        deadline, content, tries = time.monotonic() + seconds, json.dumps(body).encode(), 0
        while True:
            tries += 1
            answer = self._try(api, content, min(_SECONDS_A_TRY, max(0.1, deadline - time.monotonic())))
            if not isinstance(answer, _Failure):
                return Reply(answer, _usage(answer), tries)
            wait = 2 ** (tries - 2) * random.uniform(0.75, 1) if answer.wait is None else answer.wait
            too_long = wait > min(LONGEST_WAIT, deadline - time.monotonic())
            if not answer.retry or tries == MOST_TRIES or too_long:
                said = " ".join(redacted(answer.said, self._credentials).split())[:300].rstrip(".")
                said += (
                    f"; it asks for a wait of {wait:.0f} s"
                    if answer.retry and answer.wait and too_long
                    else ""
                )
                raise answer.kind(said + f" ({tries} tries)" * (tries > 1))
            self._sleep(wait)

    def _try(self, api: Api, content: bytes, seconds: float) -> dict[str, Any] | _Failure:
        import openai

        headers = {"Authorization": self._authorization or openai.Omit()}
        options: Any = {"timeout": seconds, "follow_redirects": False, "headers": headers}
        try:
            # Bytes both ways: the SDK's types would mend or drop what an odd server sends.
            received = self._client.post(f"/{api}", cast_to=bytes, content=content, options=options)
        except openai.APIStatusError as error:
            refusal = _refusal(error.status_code, error.body, error.response.headers)
            if error.status_code in (401, 403) and not self._authorization:
                why = f"${self.variable} is not set" if self.variable else _NO_KEY
                return replace(refusal, said=f"{why}: {refusal.said}")
            return refusal
        except openai.OpenAIError as error:
            return _Failure(Unavailable, f"no whole answer came: {error.__cause__ or error}", retry=True)
        try:
            raw = redacted(json.loads(received, parse_constant=str), self.secrets)
        except (ValueError, RecursionError):
            raw = None
        if not isinstance(raw, dict):
            cut_off = received.lstrip()[:1] in (b"", b"{")
            return _Failure(BadAnswer, "the answer is not a whole JSON object", retry=cut_off)
        if raw.get("error"):
            return _refusal(
                _IN_BODY.get(str(_at(raw, "error.code")), 400), raw["error"], {}, "it reported an error"
            )
        return raw


def _refusal(status: int, error: object, headers: Mapping[str, str], lead: str = "") -> _Failure:
    names = [str(name) for name in (_at(error, "code"), _at(error, "type")) if name]
    # OpenAI quotes both ends of a wrong key around asterisks.
    message = re.sub(r"\S*\*{3,}\S*", "[redacted]", str(_at(error, "message") or error or ""))
    said = ": ".join(filter(None, (lead or f"HTTP {status}", *names[:1], message)))
    if any(map(_NO_QUOTA.fullmatch, names)):
        return _Failure(Unavailable, said, retry=False)
    retry = (status in (408, 409, 429) or status >= 500) and headers.get("x-should-retry") != "false"
    return _Failure(
        BadAnswer if status in _REQUEST_AT_FAULT else Unavailable, said, retry, _asked_wait(headers)
    )


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", text := headers.get(name, "")):
            return float(text) / per_second
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return None


def _usage(raw: dict[str, Any]) -> dict[str, int]:
    found = ((name, _at(raw, f"usage.{place}")) for name, places in _COUNTS.items() for place in places)
    return {name: count for name, count in found if type(count) is int and 0 <= count < 2**53}


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
