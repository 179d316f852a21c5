import base64
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ohx.agent.endpoint import BadAnswer, Endpoint, Unavailable, key_variable_for
from ohx.core.errors import SetupError
from tests.support.openai_server import Answer, OpenAIServer, completion, error, message, response

BODY, FINE = {"model": "m", "input": "Hello \udcff"}, response(message("Hello."))
COUNTS = {"input_tokens": 100, "output_tokens": 20, "reasoning_tokens": 5, "total_tokens": 120}


def test_it_waits_as_asked_and_returns_the_reply_as_it_came():
    refusals = (
        error(429, "rate_limit_exceeded", retry_after="7"),
        error(429, "slow_down", retry_after="7", retry_after_ms="250"),
        error(503, None, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"),
        Answer(b'{"output": [', missing=100),
    )
    waits = []
    with OpenAIServer(*refusals, FINE | {"extra": [1]}) as server:
        reply = Endpoint(server.url, waits.append).ask("responses", BODY)
    assert (reply.raw, reply.usage, reply.tries) == (FINE | {"extra": [1]}, COUNTS, 5)
    assert waits[:3] == [7, 0.25, 0] and 3 <= waits[3] <= 4
    assert all((each.body, each.authorization) == (BODY, None) for each in server.requests)


@pytest.mark.parametrize(
    ("answer", "kind", "tries", "said"),
    [
        (error(429, "rate_limit_exceeded"), Unavailable, 5, "HTTP 429"),
        (error(429, "rate_limit_exceeded", retry_after="3000"), Unavailable, 1, "a wait of 3000 s"),
        (error(429, "insufficient_quota"), Unavailable, 1, "insufficient_quota"),
        (Answer({"error": {"type": "insufficient_quota"}}, 429), Unavailable, 1, "insufficient_quota"),
        (error(429, "project_spend_limit_exceeded"), Unavailable, 1, "spend_limit"),
        (error(500, None, x_should_retry="false"), Unavailable, 1, "HTTP 500"),
        (error(401, "invalid_api_key", "Wrong key: sk-ab****yz."), Unavailable, 1, r"key: \[redacted\]$"),
        (Answer(b"", 307, {"Location": "/v1/responses"}), Unavailable, 1, "HTTP 307"),
        (Answer(b"{", missing=9), Unavailable, 5, "no whole answer"),
        (error(200, "server_error"), Unavailable, 5, "server_error"),
        (error(400, "context_length_exceeded"), BadAnswer, 1, "context_length"),
        (Answer(b'{"output": ['), BadAnswer, 5, "not a whole JSON"),
        (Answer(b"<html>"), BadAnswer, 1, "not a whole JSON"),
    ],
)
def test_no_answer_is_told_from_a_bad_one(answer, kind, tries, said):
    with OpenAIServer(answer) as server, pytest.raises(kind, match=said):
        Endpoint(server.url, lambda _: None).ask("responses", BODY)
    assert len(server.requests) == tries


def test_threads_share_an_endpoint_for_chat_completions(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-1234\n")
    with (
        OpenAIServer(lambda request: completion(request.body["model"])) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        endpoint = Endpoint(server.url, variable="OPENAI_API_KEY")
        replies = list(
            pool.map(lambda name: endpoint.ask("chat/completions", {"model": name, "messages": []}), "abcdef")
        )
    assert [(r.raw, r.usage) for r in replies] == [(completion(name), COUNTS) for name in "abcdef"]
    assert {request.authorization for request in server.requests} == {"Bearer dummy-key-1234"}


def test_credentials_in_the_url_are_sent_and_never_repeated():
    def echo(request):
        return error(403, None, f"{request.authorization} {request.path} p@ss")

    with OpenAIServer(echo) as server, pytest.raises(Unavailable) as raised:
        endpoint = Endpoint(server.url.replace("//", "//me:p%40ss@") + "/?token=dummy-token")
        endpoint.ask("responses", BODY)
    assert server.requests[0].authorization == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert str(raised.value) == "HTTP 403: error: Basic [redacted] /v1/responses?token=[redacted] [redacted]"
    assert endpoint.address == server.url


@pytest.mark.parametrize(
    ("url", "key", "said"),
    [
        ("127.0.0.1:1/v1", "", "not an http"),
        ("http://me:dummy@127.0.0.1:port/v1", "", "not an http"),
        ("http://127.0.0.1:1/v1", "dummy\u2026", "no key has"),
        ("http://127.0.0.1:1/v1", "", "'.[agent]'"),
    ],
)
def test_a_bad_set_up_is_named(monkeypatch, url, key, said):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(SetupError) as raised:
        Endpoint(url, variable="OPENAI_API_KEY")
    text = raised.value.cause + raised.value.remedy
    assert said in text and "dummy" not in text


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        (None, "OPENAI_API_KEY"),
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example.invalid/v1", None),
        ("https://api.openai.com@example.invalid/v1", None),
        ("https://example.invalid/api.openai.com", None),
    ],
)
def test_only_openai_gets_its_key_unasked(url, variable):
    assert key_variable_for(url, None) == variable


def test_a_redirect_takes_the_key_nowhere(monkeypatch):
    monkeypatch.setenv("MINE", "dummy-key-1234")
    with OpenAIServer(FINE) as other:
        moved = Answer(b"", 307, {"Location": f"{other.url}/responses"})
        with OpenAIServer(moved) as server, pytest.raises(Unavailable):
            Endpoint(server.url, variable="MINE").ask("responses", BODY)
    assert server.requests[0].authorization == "Bearer dummy-key-1234" and not other.requests
