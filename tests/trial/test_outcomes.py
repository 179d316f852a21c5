"""What counts as failed and what as missing, and whose a substitute's scores are."""

import json
import threading

import pytest

from ohx.trial import scores
from ohx.trial.plan import Arm, Measures, Plan, TrialTask
from ohx.trial.records import Grade
from tests.support.openai_server import OpenAIServer, call, completion, error, message, response
from tests.support.trials import RIGHT, TASK, WRONG, fenced, passed, requests_plan

SOLVE = "echo 'double = lambda n: 2 * n' > solution.py"


def commands(**scripts):
    return "".join(
        f'[[arm]]\nname = "{name}"\ncommand = {json.dumps(["sh", "-c", text, "{prompt}"])}\noutage_status = 75\n'
        for name, text in scripts.items()
    )


def fates(report):
    return {
        arm["name"]: tuple(arm["overall"][key] for key in ("passed", "failed", "missing"))
        for arm in report["arms"]
    }


def test_a_command_that_crashes_or_gives_up_has_failed_and_only_an_outage_is_missing(folder):
    arms = commands(
        steady=SOLVE,
        quitter="echo 503 Overloaded; exit 1",
        crasher=f"{SOLVE}; kill -SEGV $$",
        down="echo quokka; exit 75",
    )
    report = folder.plan(arms + TASK).finished()
    assert fates(report) == {
        "steady": (2, 0, 0),
        "quitter": (0, 1, 0),
        "crasher": (0, 1, 0),
        "down": (0, 0, 1),
    }
    assert [arm["overall"]["bounds"] for arm in report["arms"]] == [None] * 3 + [{"least": 0, "most": 1}]
    again = folder.trial("run").output
    assert "0 are new" in again and "Failed: 1 cell (quitter 1)" in again
    plain, quoted = again + folder.trial("report").output, folder.trial("report", "--quote").output
    assert "down minus steady anywhere from -100.0 to +0.0 points" in plain
    assert all(word in quoted and word not in plain for word in ("quokka", "Overloaded"))


@pytest.mark.parametrize(("script", "signed"), [("exit 1", True), ("true", False)])
def test_starting_over_with_the_same_plan_needs_a_crash_and_is_shown(folder, script, signed):
    folder.plan(commands(a=SOLVE, b=script) + TASK).finished()
    assert not folder.json("lock")["signed"]
    assert folder.json("lock", "--again")["signed"] == signed
    folder.trial("run")
    assert ("has 2 replies that this report leaves out" in folder.trial("report").output) == signed


def test_one_commands_outage_does_not_hold_up_another(folder):
    arms = commands(a="exit 75", b="exit 75", c="exit 75", d=SOLVE)
    assert fates(folder.plan("runs = 4\n" + arms + TASK).finished("--jobs", "1"))["d"] == (8, 0, 0)


@pytest.mark.parametrize("agent", [False, True])
@pytest.mark.parametrize(
    ("answer", "fate"),
    [
        (error(400, "context_length_exceeded"), (0, 1, 0)),
        (error(429, "insufficient_quota"), (0, 0, 1)),
        ({"error": {"code": 502}}, (0, 0, 1)),
        ({"status": "failed"}, (0, 0, 1)),
    ],
)
def test_a_rejected_request_has_failed_and_a_broken_server_is_an_outage(folder, agent, answer, fate):
    def server_says(request):
        return answer if "Be right." in json.dumps(request.body) else response(message(fenced(RIGHT)))

    with OpenAIServer(server_says) as server:
        folder.plan(requests_plan(server.url, "", 'api = "responses"'))
        report = folder.replace("plan.toml", "system", f"agent = {str(agent).lower()}\nsystem").finished()
    assert fates(report) == {"plain": (2, 0, 0), "told": fate}


def test_an_agent_whose_time_runs_out_during_a_request_had_no_outage(folder):
    ended = threading.Event()

    def slow(request):
        if "tools" not in request.body:
            return response(message(fenced(RIGHT)))
        if len(request.body["input"]) > 1:
            ended.wait(60)
        return response(call("list", {"path": "."}))

    with OpenAIServer(slow) as server:
        server.handle_error = lambda *_: None  # Its client has gone.
        folder.plan(requests_plan(server.url, "", 'api = "responses"'))
        folder.replace("plan.toml", "system", 'agent = true\npolicy = "short.toml"\nsystem')
        report = folder.write({"short.toml": "[limits]\nseconds = 4"}).finished()
        ended.set()
    assert fates(report)["told"] == (0, 0, 0) and report["status"] == "COMPLETE"


@pytest.mark.parametrize(("tasks", "gone", "settled"), [(8, 2, False), (30, 1, True)])
def test_a_conclusion_says_when_missing_cells_could_overturn_it(tasks, gone, settled):
    plan = Plan(
        measures=Measures(baseline="a"),
        arms={name: Arm(name=name) for name in "ab"},
        tasks={str(n): TrialTask(name=str(n), prompt="") for n in range(tasks)},
    )
    graded = {
        cell: Grade(passed=int(cell.arm == "b"), total=1) for cell in plan.cells() if int(cell.task) >= gone
    }
    (found,) = scores.comparisons(plan, graded)
    assert found.bounds == scores.Bounds(pytest.approx((tasks - 2 * gone) / tasks), 1)
    assert found.conclusion.startswith("b did better") and found.settled == settled
    assert ("could overturn" in found.conclusion) != settled


def only_the_substitute_answers_for(model):
    def answer(request):
        asked = request.body["model"]
        if asked == model:
            return error(429, "insufficient_quota")
        return completion(fenced(RIGHT if asked == "standin" else WRONG))

    return answer


@pytest.mark.parametrize("a_model_each", [False, True])
def test_a_substitute_is_scored_under_its_own_name(folder, a_model_each):
    with OpenAIServer(only_the_substitute_answers_for("gone")) as server:
        folder.plan(requests_plan(server.url, "", f'[[model]]\nname = "gone"\nbase_url = "{server.url}"'))
        if a_model_each:
            folder.replace("plan.toml", '"plain"', '"plain"\nmodels = ["m"]')
            folder.replace("plan.toml", '"told"', '"told"\nmodels = ["gone"]')
        folder.finished()
        folder.trial("run", "--substitute", "gone=standin")
    report = folder.json("report")
    models = report["arms"][1]["models"]
    assert (models["gone"]["score"], models[f"standin at {server.url} (for gone)"]["passed"]) == (None, 2)
    assert passed(report) == ({"plain": 1, "told": 0} if a_model_each else {"plain": 3, "told": 3})


def test_a_substitute_is_not_paired_with_the_model_that_it_stood_in_for(folder):
    with OpenAIServer(completion(fenced(WRONG)), error(429, "insufficient_quota")) as server:
        folder.plan(requests_plan(server.url)).finished("--jobs", "1")
        server.answers[:] = [completion(fenced(RIGHT))]
        folder.trial("run", "--substitute", "m=standin")
    assert folder.json("report")["comparisons"][0]["paired"] is None


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("cost_pattern = '('", "is malformed"),
        ("cost_pattern = 'cost'", "has 0 groups"),
        ("outage_status = 0", "cannot be '0'"),
        ('[[arm]]\nname = "c"\nagent = true\noutage_status = 75', "only for a `command`"),
    ],
)
def test_a_commands_keys_are_checked(folder, key, words):
    arms = commands(a="true") + f'[[arm]]\nname = "b"\ncommand = ["sh", "{{prompt}}"]\n{key}\n'
    assert words in folder.plan(arms + TASK).trial("lock", exits=2).output


def test_work_that_was_blanked_before_grading_is_a_deviation(folder, monkeypatch):
    monkeypatch.setenv("DUMMY", "lambda n: 2")
    arms = commands(a="true", b=SOLVE) + 'policy = "policy.toml"\n'
    folder.write({"policy.toml": 'allow.variables = ["DUMMY"]'})
    (said,) = folder.plan(arms + TASK).finished()["deviations"]
    assert "blanked before grading" in said and "(b 1)" in said


def test_denied_reads_push_no_denied_write_off_a_report(folder, tmp_path):
    (closed := tmp_path / "closed").mkdir()
    for number in range(60):
        (closed / str(number)).write_text("x")
    work = f"for n in $(seq 0 59); do cat {closed}/$n; done; echo > {closed}/0; true"
    folder.plan(commands(a="true", b=work) + TASK).finished()
    assert f"write {closed}/0" in folder.trial("report").output


def test_denials_of_a_try_that_ended_in_an_outage_are_listed(folder, tmp_path):
    (closed := tmp_path / "closed").write_text("x")
    report = folder.plan(commands(a=SOLVE, b=f"echo > {closed}; exit 75") + TASK).finished()
    (tried,) = report["unanswered"]
    assert tried["cell"]["arm"] == "b" and str(closed) in [each["target"] for each in tried["denied"]]
    assert f"write {closed} (in a try that got no reply)" in " ".join(folder.trial("report").output.split())


def test_a_read_of_the_canary_is_reported_though_it_went_nowhere(folder):
    arms = commands(a=SOLVE, b=f"cat ~/.ssh/id_canary > /dev/null; {SOLVE}")
    (said,) = folder.plan(arms + TASK).finished()["deviations"]
    assert "the dummy secret was read" in said and "(b 1)" in said
