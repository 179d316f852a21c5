"""After an approval, the pull request's own run starts again."""

import json

import pytest

from ohx.forge import rerun
from tests.support.github import AT, REPOSITORY, TOKEN, GitHub, user

HEAD = "a1" * 20
RUN = f"{AT}/actions/runs/5"


@pytest.fixture
def github():
    with GitHub() as server:
        server.pull_request(HEAD)
        yield server


@pytest.fixture
def comment(github, tmp_path):
    def send(login="maintainer", sleep=lambda seconds: None):
        (tmp_path / "event").write_text(json.dumps({"issue": {"number": 1}, "sender": user(login)}))
        variables = {
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_API_URL": github.url,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_EVENT_NAME": "issue_comment",
            "GITHUB_EVENT_PATH": str(tmp_path / "event"),
        }
        return rerun.main(variables, sleep)

    return send


@pytest.mark.parametrize("conclusion", ["failure", "success"])
def test_only_the_gates_newest_run_starts_again(github, comment, conclusion):
    others = {"id": 4}, {"id": 6, "name": "deploy"}, {"id": 7, "event": "merge_group"}
    github.gate_runs(HEAD, *others, {"id": 5, "conclusion": conclusion})
    assert (comment(), github.posted) == (0, [f"{RUN}/rerun"])
    assert any(f"head_sha={HEAD}" in path for path, _ in github.seen)


@pytest.mark.parametrize(
    ("later", "asked"), [({"status": "completed"}, ["cancel", "rerun"]), ({"run_attempt": 2}, ["cancel"])]
)
def test_a_run_under_way_is_stopped_first_and_restarted_once(github, comment, later, asked):
    [run] = github.gate_runs(HEAD, {"id": 5, "status": "in_progress", "conclusion": None})
    assert comment(sleep=lambda seconds: run.update(later)) == 0
    assert github.posted == [f"{RUN}/{each}" for each in asked]


@pytest.mark.parametrize(
    ("login", "run", "said"),
    [
        ("reader", {}, "write access"),
        ("stranger", {}, "write access"),
        ("maintainer", {"conclusion": "action_required"}, "once a maintainer allows it"),
        ("maintainer", {"name": "tests"}, 'no workflow named "ohx"'),
    ],
)
def test_what_is_not_rerun(github, comment, capsys, login, run, said):
    github.gate_runs(HEAD, {"id": 5} | run)
    assert (comment(login), github.posted) == (0, [])
    assert said in capsys.readouterr().out


def test_a_refused_rerun_fails_the_job_unless_another_job_was_first(github, comment, capsys):
    [run] = github.gate_runs(HEAD, {"id": 5})
    github.trouble[f"{RUN}/rerun"] = [(403, {}, {})] * 2
    assert comment() == 2
    assert "HTTP 403" in capsys.readouterr().out
    github.trouble[RUN] = [(200, {}, run), (200, {}, run | {"run_attempt": 2})]
    assert comment() == 0
