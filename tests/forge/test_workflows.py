"""The action and the templates: linted, and their own steps run."""

import io
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from uv import find_uv_bin

from ohx.doctor.machine import Machine
from ohx.doctor.workflows import check_workflows
from ohx.forge.rerun import WORKFLOW
from ohx.store.store import Store
from tests.support.github import AT, REPOSITORY, TOKEN, GitHub, review, user
from tests.support.project import BUG, SHOP, Project

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TEMPLATE = (ROOT / "workflows/github.yml").read_text()
GITHUB = [*sorted(ROOT.glob("workflows/github*.yml")), *ROOT.glob(".github/workflows/*.yml")]
PINNED = {
    f".github/workflows/ohx{end}.yml": (ROOT / f"workflows/github{end}.yml")
    .read_text()
    .replace("0" * 40, "a" * 40)
    for end in ("", "-review", "-rerun")
}
NO_TOKEN = f"import os\n\nassert {TOKEN[:5]!r} not in os.environ.get('GITHUB_TOKEN', '')\n"


@pytest.fixture
def installed(tmp_path):
    """A repository with the action and every workflow where GitHub looks for them."""
    files = {f".github/workflows/{path.name}": path.read_bytes() for path in GITHUB}
    return Project.create(tmp_path, files | {"action.yml": (ROOT / "action.yml").read_bytes()}, None)


def test_zizmor_finds_nothing(installed):
    zizmor = (Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection", ".")
    done = installed.run(*zizmor)
    assert done.returncode == 0, done.stdout + done.stderr
    installed.replace("action.yml", '"$GITHUB_SHA"', "${{ github.head_ref }}")
    assert "template-injection" in installed.run(*zizmor).stdout


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_finds_nothing(installed):
    # As a local action, its inputs and outputs are checked too.
    for name in ("github.yml", "github-baseline.yml", "github-rerun.yml"):
        installed.replace(f".github/workflows/{name}", f"OWNER/ohx@{'0' * 40}", "./")
    done = installed.run("actionlint")
    assert done.returncode == 0, done.stdout + done.stderr
    installed.replace("action.yml", "  verdict:", "  renamed:")
    assert "verdict" in installed.run("actionlint").stdout


def test_only_a_finished_ready_job_passes_the_required_check(installed):
    job = yaml.safe_load(TEMPLATE)["jobs"]["ohx"]
    assert job["if"] == "always()"
    passing = []
    for result in ("success", "failure", "skipped", "cancelled"):
        for verdict in ("READY", "BLOCKED", ""):
            installed.variables = {"RESULT": result, "VERDICT": verdict}
            passing += [(result, verdict)] * (
                installed.run("bash", "-ec", job["steps"][0]["run"]).returncode == 0
            )
    assert passing == [("success", "READY")]


@pytest.mark.parametrize(
    ("owners", "codes"),
    [
        ("", ["workflow-unprotected"]),
        ("/.github/workflows/ohx.yml @shop/core", ["workflow-unprotected"]),
        ("/.github/ @shop/core", [""]),
    ],
)
def test_the_doctor_sees_a_workflow_without_code_owners(tmp_path, owners, codes):
    project = Project.create(tmp_path, PINNED | {".github/CODEOWNERS": owners}, None)
    assert [result.code for result in check_workflows(Machine(project.root, "auto"))] == codes
    project.replace(".github/workflows/ohx.yml", "a" * 40, "main")
    assert next(check_workflows(Machine(project.root, "auto"))).code == "action-unpinned"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("ohx.yml", "  merge_group:", "  pull_request_review:"),
        ("ohx-review.yml", "pull_request_review:", "issues:"),
        ("ohx-rerun.yml", "mode: rerun", "mode: baseline"),
    ],
)
def test_the_doctor_sees_that_an_approval_would_leave_the_old_check(tmp_path, name, old, new):
    project = Project.create(tmp_path, PINNED, None).replace(f".github/workflows/{name}", old, new)
    assert next(check_workflows(Machine(project.root, "auto"))).code == "workflow-outdated"


def test_the_templates_fit_together():
    gate, sharded, review, rerun = (
        yaml.safe_load((ROOT / f"workflows/github{end}.yml").read_text())
        for end in ("", "-sharded", "-review", "-rerun")
    )
    # PyYAML reads the key `on` as True.
    assert set(gate[True]) == set(sharded[True]) == {"pull_request", "merge_group"}
    assert gate["name"] == sharded["name"] == WORKFLOW
    assert rerun[True]["workflow_run"]["workflows"] == [review["name"]]
    for job in (sharded["jobs"]["shard"], sharded["jobs"]["ohx"]):
        assert "base" in job["needs"]
        assert job["steps"][-1]["with"]["base-commit"] == "${{ needs.base.outputs.commit }}"


class Runner:
    """Runs the action's `run` steps as GitHub's runner would. The `uses` steps need the live service."""

    def __init__(self, project, github):
        self.project, self.github, self.temp = project, github, project.scratch / "temp"
        self.temp.mkdir()

    def step(self, name, event="pull_request", payload=None, variables=None, **inputs):
        [step] = [step for step in ACTION["runs"]["steps"] if step.get("id") == name]
        values = {f"inputs.{key}": inputs.get(key, spec["default"]) for key, spec in ACTION["inputs"].items()}
        values |= {"inputs.token": TOKEN, "runner.temp": str(self.temp)}

        def expand(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: values[match[1]], text)

        for file, text in {"event": json.dumps(payload or {}), "summary": "", "output": ""}.items():
            (self.temp / file).write_text(text)
        self.project.variables = {
            "PATH": f"{Path(find_uv_bin()).parent}{os.pathsep}{os.environ['PATH']}",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_WORKSPACE": str(self.project.root),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SHA": self.project.git("rev-parse", "HEAD"),
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(self.temp / "event"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "RUNNER_TEMP": str(self.temp),
            "RUNNER_OS": "Linux",
            "RUNNER_ENVIRONMENT": "self-hosted",
            **{key: expand(value) for key, value in step.get("env", {}).items()},
            **(variables or {}),
        }
        return self.project.run(
            "bash", "-eo", "pipefail", "-c", step["run"], cwd=expand(step.get("working-directory", "."))
        )

    def wrote(self, name):
        return (self.temp / name).read_text()


def pull_request_event(base, head):
    """As GitHub sends it, less most of the fields that ohx does not read."""
    target, fork = {"full_name": REPOSITORY, "fork": False}, {"full_name": "author/shop", "fork": True}
    request = {
        "number": 1,
        "state": "open",
        "title": "$(exit 9)",
        "user": {"login": "author", "id": 0, "type": "User"},
        "head": {"label": "author:change", "ref": "change", "sha": head, "repo": fork},
        "base": {"label": "shop:main", "ref": "main", "sha": base, "repo": target},
        "mergeable": None,
    }
    return {"action": "synchronize", "number": 1, "pull_request": request, "repository": target}


def test_the_actions_own_steps_judge_a_pull_request(tmp_path, venv, make_project):
    (tmp_path / "origin").mkdir()
    origin = Project.create(tmp_path / "origin", SHOP | {"ohx.toml": 'pass_env = ["GITHUB_TOKEN"]'}, venv)
    old = origin.git("rev-parse", "HEAD")
    origin.git("switch", "-q", "--detach")
    head = origin.replace(*BUG).replace("tests/test_prices.py", "2700", "3000").commit()
    origin.git("update-ref", "refs/pull/1/head", head)
    origin.git("switch", "-q", "main")
    base = origin.append("tests/conftest.py", NO_TOKEN).commit()
    checkout = Project(tmp_path, venv)
    origin.git("clone", "-q", origin.root.as_uri(), checkout.root)

    with GitHub() as github:
        runner, event = Runner(checkout, github), pull_request_event(old, head)
        shutil.move(make_project(SHOP).home, runner.temp / "ohx-store")  # For its caches.
        local = runner.step("install", variables={"GITHUB_ACTION_PATH": str(checkout.root)})
        assert local.returncode == 2 and "must not come from the checkout" in local.stdout
        for name in ("install", "sandbox"):
            done = runner.step(name)
            assert done.returncode == 0, done.stderr
        assert (
            checkout.run(runner.temp / "ohx-tool/bin/ohx", "gate", "--template", "github").stdout == TEMPLATE
        )

        # A push saves the baseline; a pull request cannot pass by that mode.
        assert runner.step("gate", payload=event, mode="baseline").returncode == 2
        done = runner.step("gate", "push", mode="baseline")
        assert done.returncode == 0, done.stderr
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
            files.writestr("baseline.json", saved := runner.wrote("ohx-out/baseline.json"))
        shutil.rmtree(runner.temp / "ohx-store/projects")
        github.answers |= {
            f"{AT}/actions/artifacts": {
                "artifacts": [{"id": 3, "expired": False, "workflow_run": {"id": 4, "head_sha": base}}]
            },
            f"{AT}/actions/runs/4": {"event": "push", "head_sha": base},
            f"{AT}/actions/artifacts/3/zip": archive.getvalue(),
        }

        github.pull_request(head)
        done = runner.step("gate", payload=event)
        assert (done.returncode, runner.wrote("output")) == (10, "verdict=BLOCKED\n"), done.stderr
        assert re.search(r"(?m)^::error title=ohx [\w-]+,file=tests/test_prices.py,line=\d+::", done.stderr)
        assert f"ohx approve-tests {head}" in runner.wrote("summary") and "ohx verify" not in runner.wrote(
            "summary"
        )
        assert json.loads(runner.wrote("ohx-out/report.json"))["base"] == base
        contract = Store(runner.temp / "ohx-store").projects()[0].records()[0].body
        assert contract["layout"]["hash_seed"] == json.loads(saved)["terms"]["layout"]["hash_seed"]

        github.pull_request(head, [review("maintainer", f"ohx approve-tests {head}", head)])
        github.gate_runs(head, {"id": 5})
        reviewed = {"workflow_run": {"head_sha": head, "actor": user("maintainer")}}
        done = runner.step("gate", "workflow_run", reviewed, mode="rerun")
        assert (done.returncode, github.posted) == (0, [f"{AT}/actions/runs/5/rerun"]), done.stderr

        # A matrix keeps its base though the branch moves, but takes none from outside the branch.
        origin.write({"moved": ""}).commit()
        done = runner.step("gate", payload=event, **{"base-commit": head})
        assert done.returncode == 2 and "not the full id of a commit on main" in done.stderr
        done = runner.step("gate", payload=event, **{"base-commit": base})
        assert json.loads(runner.wrote("ohx-out/report.json"))["base"] == base
        assert (done.returncode, runner.wrote("output")) == (0, "verdict=READY\n"), done.stdout + done.stderr
        records = Store(runner.temp / "ohx-store").projects()[0].records()
        blobs = [Store(runner.temp / "ohx-store").get(blob) for record in records for blob in record.blobs]
        assert TOKEN not in repr((records, blobs, done))

        # The approval holds in the queue, but not for a commit that does more than merge.
        origin.git("switch", "-q", "--detach", base)
        origin.git("merge", "-q", "--no-edit", head)
        for files, status in (({}, 0), ({"extra": ""}, 10)):
            ref = f"refs/heads/gh-readonly-queue/main/pr-1-{base}"
            origin.git("update-ref", ref, queued := origin.write(files).commit())
            group = {"head_sha": queued, "head_ref": ref, "base_sha": base, "base_ref": "refs/heads/main"}
            assert (
                runner.step(
                    "gate", "merge_group", {"action": "checks_requested", "merge_group": group}
                ).returncode
                == status
            )

        done = runner.step("gate", payload=pull_request_event(old, "c" * 40))
        assert (done.returncode, runner.wrote("output")) == (2, "") and "no verdict" in runner.wrote(
            "summary"
        )
