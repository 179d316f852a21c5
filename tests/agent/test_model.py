import base64
import json

import openai
import pytest
from click.testing import CliRunner

from ohx.agent.command import CommandAgent
from ohx.agent.endpoint import Endpoint
from ohx.agent.model import ModelAgent
from ohx.agent.policy import Allow, Bounds, Policy
from ohx.agent.reach import Reach
from ohx.agent.supervise import observe
from ohx.agent.tools import MOST_RESULT
from ohx.cli.main import ohx
from ohx.sandbox.bubblewrap import Bubblewrap
from ohx.store.store import Store
from tests.store.test_formats import validate
from tests.support.openai_server import AMBIENT, OpenAIServer, call, error, message, response

KEY = "dummy-api-key-1234"


def converse(folder, *answers, **limits):
    with OpenAIServer(*answers) as server:
        player = ModelAgent("m", Endpoint(server.url), "Work.")
        return observe(
            folder, "", Reach(), Policy(limits=Bounds(**limits)), Bubblewrap(), player
        ), server.requests


@pytest.fixture
def run(shop, monkeypatch):
    """In this process, which has already paid for importing the SDK."""
    monkeypatch.chdir(shop.root)
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return lambda url, *argv: CliRunner().invoke(ohx, ["run", "--model", "m", "--base-url", url, *argv])


def records(shop):
    (project,) = Store(shop.home).projects()
    return project, project.records()


def test_mistakes_are_answered_and_cut_off_calls_never_run(tmp_path):
    wrong = response(call("write", '{"path": "a", '), call("read", {"path": 1}), call("fly", {}))
    seen, requests = converse(
        tmp_path,
        wrong,
        response(call("write", {"path": "half", "content": ""}), cut_off="max_output_tokens"),
        response(call("write", {"path": "whole", "content": "é"})),
        response(message("Done.")),
    )
    sent = requests[-1].body["input"]
    assert sent[1:5] == wrong["output"] and "cut off" in sent[8]["content"]
    assert [item["output"][:16] for item in sent if "output" in item] == [
        *("error: write tak", "error: read take", "error: there is ", "wrote 2 bytes\n")
    ]
    assert (seen.changed, seen.ending.how, seen.ending.message) == (["whole"], "finished", "Done.")
    assert (seen.ending.usage["reasoning_tokens"], len(seen.trace.replies)) == (20, 4)


@pytest.mark.parametrize(
    ("answer", "limits", "how", "asked"),
    [
        (response(call("fly", {})), {"turns": 3}, "limits.turns", 3),
        (response(call("fly", {})), {"tokens": 360}, "limits.tokens", 2),
        (response(call("fly", {})) | {"usage": None}, {"tokens": 360}, "limits.tokens", 1),
        (response(message("No.", refusal=True)), {}, "refused", 1),
        (response(cut_off="content_filter"), {}, "cut off (content_filter)", 1),
        (response(call("fly", {}) | {"call_id": None}), {}, "no usable answer", 1),
        (response() | {"status": "failed"}, {}, "no usable answer", 1),
        ({"choices": []}, {}, "no usable answer", 1),
        (error(429, "insufficient_quota"), {}, "unavailable", 1),
    ],
)
def test_each_way_to_end(tmp_path, answer, limits, how, asked):
    seen, requests = converse(tmp_path, answer, **limits)
    assert how in seen.ending.how and len(requests) == asked
    assert (seen.ending.kind == "unavailable") == (how == "unavailable")
    assert requests[0].body["max_output_tokens"] <= Bounds(**limits).tokens


def test_the_key_enters_neither_the_sandbox_nor_the_record(shop, run, monkeypatch):
    monkeypatch.setenv("COPY", f"Bearer {KEY}")
    monkeypatch.setenv("OTHER", "passed")
    (policy := shop.scratch / "policy.toml").write_text(
        f'allow.variables = ["OPENAI_API_KEY", "COPY", "OTHER"]\ntask.prompt = "Use {KEY}"'
    )
    looking = call("run", {"command": f"env > seen; echo {KEY} >> seen"})
    with OpenAIServer(response(looking), error(401, None, f"{KEY} is wrong")) as server:
        done = run(server.url, "--policy", str(policy), "--json", "--key-variable", "OPENAI_API_KEY")
    assert done.exit_code == 0, done.output
    assert json.loads(done.stdout)["run"]["outcome"] == "the model was unavailable"
    seen = (shop.root / "seen").read_text()
    assert server.requests[0].authorization == f"Bearer {KEY}" and "OTHER=passed" in seen
    project, (*_, record) = records(shop)
    trace = Store(shop.home).get(record.body["trace"]).decode()
    assert KEY not in seen + done.output + json.dumps(record.body) + trace

    validate("run", json.loads(json.dumps(record.body)))
    validate("trace", json.loads(trace))
    envelope = json.loads(max(project.folder.glob("chain/0*")).read_bytes())
    validate("statement", json.loads(base64.b64decode(envelope["payload"])))


def test_control_a_command_gets_the_key_that_the_policy_allows(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    policy, player = (
        Policy(Allow(variables=("OPENAI_API_KEY",))),
        CommandAgent(("sh", "-c", 'env > "$OPENAI_API_KEY"'), None),
    )
    seen = observe(tmp_path, "", Reach(), policy, Bubblewrap(), player)
    assert KEY in (tmp_path / KEY).read_text() and KEY not in repr(seen)


def test_a_model_that_never_answers_is_not_ready(shop, run):
    with OpenAIServer(error(404, "model_not_found")) as server:
        done = run(server.url, "--prompt", "Work.")
    assert done.exit_code == 2 and "model_not_found" in done.stderr
    assert [record.kind for record in records(shop)[1]] == ["contract", "run"]


def test_another_server_gets_nothing_that_is_meant_for_openai(shop, run, monkeypatch):
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    with OpenAIServer(error(401, None)) as server:
        done = run(server.url, "--prompt", "Work.")
    (request,) = server.requests
    assert request.authorization is None and "dummy" not in repr(request)
    assert done.exit_code == 2 and "--key-variable" in done.stderr


def test_control_the_plain_sdk_gives_another_server_what_is_meant_for_openai(monkeypatch):
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    with OpenAIServer(response(message("Done."))) as server, openai.OpenAI(base_url=server.url) as client:
        client.responses.create(model="m", input="Work.")
    (request,) = server.requests
    assert "dummy" in request.authorization and AMBIENT["OPENAI_ORG_ID"] in request.headers


def test_a_secret_that_was_read_may_have_reached_the_model_encoded(tmp_path):
    asking = response(call("run", {"command": "base64 ~/.ssh/id_canary"}))
    secret = converse(tmp_path, asking, response(message("Done.")))[0].canaries[1]
    assert secret.intact is None and "does not know" in secret.said


@pytest.mark.parametrize(
    "asking",
    [
        call("run", {"command": f'printf "%s%0{MOST_RESULT - 10}d" "$DUMMY" 1'}),
        call("read", {"path": "long"}),
    ],
)
def test_the_cut_of_a_tools_result_leaves_no_part_of_a_secret(tmp_path, monkeypatch, asking):
    monkeypatch.setenv("DUMMY", value := "wombat-dummy-wombat")
    (tmp_path / "long").write_text("0" * (MOST_RESULT - 10) + value)
    with OpenAIServer(response(asking), response(message("Done."))) as server:
        player, policy = ModelAgent("m", Endpoint(server.url), "Work."), Policy(Allow(variables=("DUMMY",)))
        (kept,) = observe(tmp_path, "", Reach(), policy, Bubblewrap(), player).trace.calls
    assert "wombat" not in kept.result and "[redacted]" in kept.result
