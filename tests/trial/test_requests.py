"""Arms that ask a model, against a loopback server."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from ohx.store.store import Store
from ohx.trial import run
from tests.support.openai_server import OpenAIServer, call, completion, error, message, response
from tests.support.trials import RIGHT, WRONG, fenced, passed, requests_plan


def by_system(request):
    return completion(fenced(RIGHT if request.body["messages"][0]["role"] == "system" else WRONG))


def test_chat_replies_and_their_counts_are_stored_as_they_came(folder, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "dummy-key-for-tests")
    model = 'id = "m-1"\nkey_variable = "OTHER_KEY"\noptions = {temperature = 0}\nprice = {input = 2, output = 10}'
    odd = completion(fenced(RIGHT) + " \ud800") | {"model": "m-2", "extra": {"z": 1, "a": [None]}}
    odd["choices"][0]["finish_reason"] = "length"
    with OpenAIServer(error(429, "rate_limit_exceeded", retry_after_ms="300"), odd) as server:
        folder.plan(requests_plan(server.url, "runs = 2", model) + 'files = "given"').write(
            {"given/a.txt": "Hello."}
        )
        waits, wait = [], run._Asking._wait
        monkeypatch.setattr(
            run._Asking, "_wait", lambda self, seconds: (waits.append(seconds), wait(self, seconds))
        )
        report = folder.finished()
        assert folder.json("run")["new"] == 0
    assert waits == [0.3] and len(server.requests) == 5
    told = next(request for request in server.requests if len(request.body["messages"]) == 2)
    assert (told.authorization, told.body["model"], told.body["temperature"]) == (
        "Bearer dummy-key-for-tests",
        "m-1",
        0,
    )
    assert [each["content"] for each in told.body["messages"]] == [
        "Be right.",
        "Write double(n).\n\na.txt:\n```\nHello.\n```",
    ]
    assert Store(folder.home).get(report["cells"][0]["raw"]).decode() == json.dumps(odd)
    tokens = {"input_tokens": 200, "output_tokens": 40, "reasoning_tokens": 10, "total_tokens": 240}
    assert report["arms"][0]["spent"] == {"tokens": tokens, "cost": 0.0008, "unpriced": 0, "claimed": False}
    assert report["deviations"] == [
        "Asked for m-1, the server said that m-2 answered: 4 cells (plain 2, told 2)."
    ]
    assert any("cut off (length): 4 cells" in limit for limit in report["limits"])


def test_the_responses_api_as_a_request_and_as_an_agent(folder):
    def answer(request):
        if "tools" not in request.body:
            assert request.body["input"] == "Write double(n)."
            return response(message(fenced(WRONG)))
        assert request.body["input"][0]["content"].startswith("Be right.\n\nWrite double(n).")
        writing = call("write", {"path": "solution.py", "content": RIGHT})
        return response(
            writing if len(request.body["input"]) == 1 else message("Done.\n" + fenced("double(1)"))
        )

    with OpenAIServer(answer) as server:
        folder.plan(
            requests_plan(server.url, "", 'api = "responses"\noptions = {max_output_tokens = 20}')
        ).replace("plan.toml", "system", "agent = true\nsystem")
        report = folder.finished()
    assert passed(report) == {"plain": 1, "told": 2}
    assert [arm["spent"]["tokens"]["reasoning_tokens"] for arm in report["arms"]] == [5, 10]
    short = {cell["cell"]["arm"]: cell["cut_short"] for cell in report["cells"]}
    assert short == {"plain": "used every token that it was allowed", "told": ""}


def test_an_unavailable_model_leaves_cells_missing_and_a_substitute_is_a_deviation(folder):
    gone = error(429, "insufficient_quota")
    with OpenAIServer(by_system, by_system, {"choices": []}, gone) as server:
        report = folder.plan(requests_plan(server.url, "runs = 5")).finished("--jobs", "1")
        assert len(server.requests) == 2 + 1 + 3  # After three refusals it is left alone.
        told = report["arms"][1]["overall"]
        assert (report["status"], told["replies"], told["missing"], told["score"]["value"]) == (
            "INCOMPLETE",
            1,
            4,
            1,
        )
        assert any(
            "not counted as failed" in each and "insufficient_quota" in each for each in report["deviations"]
        )

        folder.replace("plan.toml", "[[model]]", '[grading]\nsolution = "first"\n[[model]]').trial(
            "amend", "--why", "x"
        )
        server.answers[:] = [by_system]
        assert folder.json("run", "--substitute", "m=other")["new"] == 8
    assert {request.body["model"] for request in server.requests[6:]} == {"other"}
    report = folder.json("report")
    assert f"other at {server.url} stood in for m: 8 cells (plain 4, told 4)." in report["deviations"]
    assert (report["status"], report["amendments"][0]["cells"]) == ("COMPLETE", 10)


def test_a_run_that_gets_no_reply_at_all_says_so(folder):
    with OpenAIServer(error(404, "model_not_found")) as server:
        folder.plan(requests_plan(server.url)).trial("lock")
        assert "model_not_found" in folder.trial("run", exits=2).stderr
    assert passed(folder.json("report")) == {"plain": 0, "told": 0}


def test_batches_double_so_the_chain_stays_short(folder, monkeypatch):
    monkeypatch.setattr(run, "_SMALLEST_BATCH", 2)
    with OpenAIServer(completion("No.")) as server:
        report = folder.plan(requests_plan(server.url, "runs = 10")).finished()
    (project,) = Store(folder.home).projects()
    sizes = [len(record.body["attempts"]) for record in project.records() if record.kind == "trial-replies"]
    assert sizes == [2, 2, 4, 8, 4] and len(report["cells"]) == len(server.requests) == 20
    assert not list(project.folder.glob("pending/*"))


@pytest.mark.parametrize(("ending", "paid_twice"), [(signal.SIGKILL, 1), (signal.SIGINT, 0)])
def test_an_interrupted_run_loses_no_reply_and_pays_for_none_twice(folder, ending, paid_twice):
    waiting, released = threading.Event(), threading.Event()

    def held(request):
        waiting.set()
        released.wait(60)
        return by_system(request)

    with OpenAIServer(by_system, by_system, held, by_system) as server:
        server.handle_error = lambda *_: None  # Its client has been killed.
        folder.plan(requests_plan(server.url, "runs = 2")).trial("lock")
        argv = [sys.executable, "-m", "ohx", "trial", "run", folder.path, "--jobs", "1"]
        variables = os.environ | {"OHX_HOME": str(folder.home)}
        heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        with subprocess.Popen(argv, env=variables, stderr=subprocess.PIPE, preexec_fn=heeding) as process:
            assert waiting.wait(60)
            assert folder.json("run", exits=2)["error"]["code"] == "trial-busy"
            process.send_signal(ending)
            process.stderr.readline()
            released.set()
            process.communicate()
        if ending == signal.SIGKILL:
            guards_the_waiting_replies(folder)
        folder.trial("run")
    report = folder.json("report")
    assert (len(server.requests), passed(report)) == (4 + paid_twice, {"plain": 2, "told": 4})
    assert sum("may have been paid for: 1 cell" in each for each in report["deviations"]) == paid_twice


def guards_the_waiting_replies(folder):
    import gc

    gc.collect()  # The refused command's hold on the store.
    folder.ohx("store", "gc")
    assert json.loads(folder.ohx("store", "check", "--json").stdout)["files"] == 1 + 2 * 2
    one, other, _ = folder.home.glob("projects/*/pending/*")
    content = one.read_bytes()
    for forged in (other.read_bytes(), content.replace(b'"payload":"ey', b'"payload":"ez')):
        one.write_bytes(forged)
        for argv in (("store", "check"), ("store", "gc"), ("trial", "run", folder.path)):
            gc.collect()
            folder.ohx(*argv, exits=12)
    one.write_bytes(content)
