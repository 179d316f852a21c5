"""Single requests to a server with OpenAI's API. Threads may share an endpoint."""

import base64
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct

from ohx.agent.redaction import SHORTEST_SECRET, redacted
from ohx.core.errors import SetupError
from ohx.formats.values import listed, mapping

if TYPE_CHECKING:
    from httpx2 import Request
    from tenacity import RetryCallState

KEY_VARIABLE = "OPENAI_API_KEY"
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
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


class NoReply(Exception):
    def __init__(self, said: str, transient: bool = False, wait: float | None = None) -> None:
        """A `transient` failure is worth another try, after the `wait` in seconds if the server named one."""
        super().__init__(said)
        self.transient, self.wait = transient, wait


class Unavailable(NoReply):
    """No answer came: the network, the key, the quota or the server's load. It says nothing of the model."""


class BadAnswer(NoReply):
    """The server refused this very request, or what it sent is no reply."""


class Rejected(BadAnswer):
    """By its HTTP status, the server works and the request is at fault."""


class Completion(Struct, frozen=True):
    raw: dict[str, Any]  # as it came, but for credentials that it echoed
    usage: dict[str, int]  # only the counts that the server gave
    tries: int


def read_text(api: Api, raw: Mapping[str, Any]) -> tuple[str, str | None]:
    """Returns what a reply says, without its reasoning, and the server's reason if it cut the reply off."""
    if api == "chat/completions":
        choice = mapping(next(iter(listed(raw.get("choices"))), None))
        message, reason = choice.get("message"), choice.get("finish_reason")
        if isinstance(message, dict) and reason != "error":
            text = _text(message.get("content") or message.get("refusal"))
            return text, reason if reason in ("length", "content_filter") else None
    elif isinstance(raw.get("output"), list) and raw.get("status") in (None, "completed", "incomplete"):
        text = "\n\n".join(_text(item.get("content")) for item in output_items(raw, "message"))
        reason = str(_at(raw, "incomplete_details.reason") or "no reason given")
        return text, reason if raw.get("status") == "incomplete" else None
    raise BadAnswer(f"it holds no reply in the form of `{api}`")


def output_items(raw: Mapping[str, Any], kind: str) -> list[dict[str, Any]]:
    return [item for item in map(mapping, raw["output"]) if item.get("type") == kind]


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    parts = [mapping(part) for part in listed(content)]
    spoken = [part for part in parts if part.get("type") in (None, "text", "output_text", "refusal")]
    return "".join(
        text for part in spoken if isinstance(text := part.get("text") or part.get("refusal"), str)
    )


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
        if variable is not None and not VARIABLE_NAME.fullmatch(variable):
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
            cause = "The base URL is not an http or https URL."
            raise SetupError("base-url", cause, "Write it as http://localhost:8000/v1.")
        if not key and not base_url:
            remedy = "Set it to your key, or name another server with --base-url, or `base_url` in a plan."
            raise SetupError("api-key", f"${variable} is not set.", remedy)
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/")
        authorization, basic = key and f"Bearer {key}", ""
        if url.username or url.password:
            basic = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            authorization = f"Basic {basic}"
        query = dict(parse_qsl(url.query))
        written = [url.password or url.username or "", *re.findall(r"=([^&]+)", url.query)]
        keys = (key, os.environ.get(KEY_VARIABLE, "").strip(), basic)
        given = {*keys, *written, *map(unquote, written), *query.values()}
        self._credentials = [each for each in given if len(each) > 3]  # An error text can spare a word.
        self.secrets = tuple(each for each in self._credentials if len(each) >= SHORTEST_SECRET)
        self._sleep = sleep
        try:
            import openai
            import tenacity  # noqa: F401
        except ImportError as error:
            raise SetupError(
                "extra-missing",
                "Asking a model needs OpenAI's SDK and tenacity, which are in ohx's `agent` extra.",
                "In a clone of ohx, run `uv tool install '.[agent]'` or `pip install '.[agent]'`.",
            ) from error
        self._authorization = authorization
        # With $OPENAI_BASE_URL at a gateway, the headers in the environment are meant for that gateway.
        is_theirs = is_openai(base_url) and is_openai(os.environ.get("OPENAI_BASE_URL"))
        self._client = openai.OpenAI(
            api_key=key or "unsent",
            base_url=self.address,
            default_query=query,
            max_retries=0,  # The SDK would repeat what the quota refused, and its waits cannot be interrupted.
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

    def ask(self, api: Api, body: Mapping[str, Any], seconds: float = 3600) -> Completion:
        """Raises `Unavailable` or `BadAnswer`, whose texts hold no credentials. `seconds` is for all tries."""
        import tenacity as retry

        deadline, content = time.monotonic() + seconds, json.dumps(body).encode()
        backoff = retry.wait_exponential(0.375) + retry.wait_random(0, 0.25)

        def wait(state: "RetryCallState") -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
            return backoff(state) if asked is None else float(asked)

        def is_too_long(pause: float) -> bool:
            return pause > min(LONGEST_WAIT, deadline - time.monotonic())

        retrying = retry.Retrying(
            retry=retry.retry_if_exception(lambda error: isinstance(error, NoReply) and error.transient),
            stop=lambda state: state.attempt_number == MOST_TRIES or is_too_long(state.upcoming_sleep),
            wait=wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            raw = retrying(self._try, api, content, deadline)
        except NoReply as failure:
            said = " ".join(redacted(str(failure), self._credentials).split())[:300].rstrip(".")
            if failure.transient and failure.wait and is_too_long(failure.wait):
                said += f"; it asks for a wait of {failure.wait:.0f} s"
            if (tries := retrying.statistics["attempt_number"]) > 1:
                said += f" ({tries} tries)"
            raise type(failure)(said) from None
        return Completion(raw, _usage(raw), retrying.statistics["attempt_number"])

    def _try(self, api: Api, content: bytes, deadline: float) -> dict[str, Any]:
        import openai

        seconds = min(_SECONDS_A_TRY, max(0.1, deadline - time.monotonic()))
        headers = {"Authorization": self._authorization or openai.Omit()}
        options: Any = {"timeout": seconds, "follow_redirects": False, "headers": headers}
        try:
            # Bytes both ways: the SDK's types would mend or drop what an odd server sends.
            received = self._client.post(f"/{api}", cast_to=bytes, content=content, options=options)
        except openai.APIStatusError as error:
            lead = f"HTTP {error.status_code}"
            if error.status_code in (401, 403) and not self._authorization:
                lead = f"${self.variable} is not set: {lead}" if self.variable else f"{_NO_KEY}: {lead}"
            raise _refusal(lead, error.status_code, error.body, error.response.headers, Rejected) from None
        except openai.OpenAIError as error:
            raise Unavailable(f"no whole answer came: {error.__cause__ or error}", transient=True) from None
        try:
            raw = redacted(json.loads(received, parse_constant=str), self.secrets)
        except (ValueError, RecursionError):
            raw = None
        if not isinstance(raw, dict):
            cut_off = received.lstrip()[:1] in (b"", b"{")
            raise BadAnswer("the answer is not a whole JSON object", transient=cut_off)
        if raw.get("error"):
            status = _IN_BODY.get(str(_at(raw, "error.code")), 400)
            raise _refusal("it reported an error", status, raw["error"], {})
        return raw


def _refusal(
    lead: str, status: int, error: object, headers: Mapping[str, str], at_fault: type[BadAnswer] = BadAnswer
) -> NoReply:
    names = [str(name) for name in (_at(error, "code"), _at(error, "type")) if name]
    # OpenAI quotes both ends of a wrong key around asterisks.
    message = re.sub(r"\S*\*{3,}\S*", "[redacted]", str(_at(error, "message") or error or ""))
    said = ": ".join(filter(None, (lead, *names[:1], message)))
    if any(map(_NO_QUOTA.fullmatch, names)):
        return Unavailable(said)
    transient = (status in (408, 409, 429) or status >= 500) and headers.get("x-should-retry") != "false"
    kind = at_fault if status in _REQUEST_AT_FAULT else Unavailable
    return kind(said, transient, _asked_wait(headers))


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
