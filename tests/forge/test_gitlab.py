"""The GitLab template: its rules are read, and its script runs against a local remote."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ohx.doctor.machine import Machine
from ohx.doctor.workflows import check_workflows
from tests.support.project import BUG, HARMLESS, SHOP, Project

TEMPLATE = (Path(__file__).parents[2] / "workflows/gitlab.yml").read_text()
PIPELINE = yaml.safe_load(TEMPLATE)


def run_job(origin, commit, name, **variables):
    """Starts as a runner does, in a new clone at the pipeline's commit, with another job's venv left in it."""
    job = Project(origin.scratch / name, origin.venv)
    origin.git("update-ref", "refs/pipelines/1", commit)
    origin.git("init", "-q", job.root)
    job.git("remote", "add", "origin", origin.root.as_uri())
    job.git("fetch", "-q", "origin", "refs/pipelines/1")
    job.git("checkout", "-q", commit)
    job.write({".venv/pyvenv.cfg": ""})
    job.variables = {
        "GITHUB_ACTIONS": "",
        "CI_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_IID": "2",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_COMMIT_SHA": commit,
    } | variables
    # In place of the first two lines, which install ohx.
    start = [
        f'work="{job.scratch}"; mkdir -p "$work/tool/bin"',
        f'ln -sf "{Path(sys.executable).with_name("ohx")}" "$work/tool/bin"',
    ]
    done = job.warmed_by(origin).run("bash", "-ec", "\n".join([*start, *PIPELINE["ohx"]["script"][2:]]))
    report = job.root / "ohx-out/report.json"
    return done, json.loads(report.read_text()) if report.exists() else None


def test_the_contract_comes_from_the_target_and_nothing_from_other_jobs(make_project):
    origin = make_project(SHOP)
    origin.git("switch", "-q", "--detach")
    head = origin.replace(*BUG).replace("tests/test_prices.py", "2700", "3000").commit()
    assert run_job(origin, head, "fork", CI_PROJECT_ID="2")[0].returncode == 2
    done, _ = run_job(origin, head, "target")
    assert done.returncode == 10, done.stderr
    assert PIPELINE["ohx"]["dependencies"] == PIPELINE["ohx"]["cache"] == []


@pytest.mark.parametrize(
    ("edit", "in_train_only", "verdict"),
    [((">= 10", ">= 11"), None, "BLOCKED"), (HARMLESS[1:], None, "READY"), (HARMLESS[1:], BUG[0], "BLOCKED")],
)
def test_a_train_is_judged_with_the_requests_ahead(make_project, edit, in_train_only, verdict):
    origin = make_project(SHOP)
    origin.git("switch", "-q", "--detach")
    head = origin.replace("shop/prices.py", *edit).commit()
    origin.git("update-ref", "refs/merge-requests/2/head", head)
    origin.git("switch", "-q", "--detach", "main")
    ahead = origin.append(
        "tests/test_prices.py", "def test_ten():\n    assert prices.discount(10) == 10\n"
    ).commit()
    origin.git("merge", "-q", "--squash", head)
    train = origin.write({in_train_only: ""} if in_train_only else {}).commit()
    done, report = run_job(
        origin,
        train,
        "job",
        CI_MERGE_REQUEST_EVENT_TYPE="merge_train",
        CI_MERGE_REQUEST_TARGET_BRANCH_SHA=ahead,
        CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=head,
    )
    assert report, done.stderr
    # An approval is looked up for the report's head.
    assert (report["verdict"], report["base"], report["head"]) == (
        verdict,
        ahead,
        train if in_train_only else head,
    )
    assert report["tree"] == origin.git("rev-parse", f"{train}^{{tree}}")


def when(rules, variables):
    """GitLab takes the first rule that holds. These use only `&&`, `==`, `!=` and variables that are set."""

    def holds(clause):
        values = [
            variables.get(name) if name else text for name, text in re.findall(r'\$(\w+)|"(.*?)"', clause)
        ]
        return values[0] != values[1] if "!=" in clause else bool(values[0]) and len(set(values)) == 1

    matching = (rule for rule in rules if "if" not in rule or all(map(holds, rule["if"].split("&&"))))
    return next((rule.get("when", "on_success") for rule in matching), "never")


OPEN, PROTECTED = {"CI_OPEN_MERGE_REQUESTS": "a!1"}, {"CI_COMMIT_REF_PROTECTED": "true"}


@pytest.mark.parametrize(
    ("source", "branch", "more", "pipeline"),
    [
        ("merge_request_event", None, OPEN, "gated"),
        ("push", "topic", OPEN, None),
        ("push", "topic", {}, "blocked"),
        *((source, "topic", OPEN, "blocked") for source in ("web", "schedule", "trigger", "pipeline", "api")),
        ("push", "next", OPEN | PROTECTED, "blocked"),
        ("push", "main", OPEN, "blocked"),
        ("push", "next", PROTECTED, "free"),
        ("push", "main", {}, "free"),
        ("schedule", "main", {}, "free"),
        ("push", None, {"CI_COMMIT_TAG": "v1"}, "free"),
    ],
)
def test_a_merge_request_has_no_passing_pipeline_without_the_gate(source, branch, more, pipeline):
    variables = {"CI_PIPELINE_SOURCE": source, "CI_COMMIT_BRANCH": branch, "CI_DEFAULT_BRANCH": "main"} | more
    starts, gate, hold = (
        when(PIPELINE[name]["rules"], variables) for name in ("workflow", "ohx", "ohx-needs-merge-request")
    )
    kinds = {("on_success", "never"): "gated", ("never", "manual"): "blocked", ("never", "never"): "free"}
    assert (None if starts == "never" else kinds[gate, hold]) == pipeline


def test_running_the_blocking_job_does_not_pass_the_pipeline():
    job = PIPELINE["ohx-needs-merge-request"]
    done = subprocess.run(["sh", "-ec", "\n".join(job["script"])], capture_output=True)
    assert (done.returncode, job["allow_failure"], job["stage"]) == (1, False, ".post")


@pytest.mark.parametrize(
    ("left_out", "warns"),
    [("  dependencies: []", True), ("workflow", True), ("when: manual", True), ("  cache: []", False)],
)
def test_the_doctor_sees_an_outdated_job(tmp_path, left_out, warns):
    project = Project.create(
        tmp_path, {".gitlab-ci.yml": TEMPLATE.replace(left_out, ".unused" * (left_out == "workflow"))}, None
    )
    codes = [result.code for result in check_workflows(Machine(project.root, "auto"))]
    assert ("workflow-outdated" in codes) == warns


@pytest.mark.parametrize(
    ("approvable", "note_comes", "expected"),
    [(True, True, (0, 2)), (True, False, (10, 1)), (False, True, (10, 1))],
)
def test_the_job_waits_only_for_an_approval_that_could_lift_it(tmp_path, approvable, note_comes, expected):
    """The stand-in for ohx is BLOCKED until it sees a note, which arrives while the job sleeps."""
    origin = Project.create(tmp_path, {"README": ""}, None)
    origin.git("clone", "-q", origin.root, tmp_path / "job")
    report = json.dumps({"findings": [{"severity": "block", "approvable": approvable}]})
    (ohx := tmp_path / "tool/bin/ohx").parent.mkdir(parents=True)
    ohx.write_text(
        f"#!/bin/sh\necho judged; mkdir -p ohx-out; echo '{report}' >ohx-out/report.json\n"
        "git show-ref -q refs/notes/ohx-approvals || exit 10\n"
    )
    ohx.chmod(0o755)
    note = f'git -C "{origin.root}" update-ref refs/notes/ohx-approvals HEAD' if note_comes else ":"
    start = f'work="{tmp_path}" OHX_WAIT_MINUTES=1; sleep() {{ {note}; }}\n'
    done = origin.run("bash", "-ec", start + PIPELINE["ohx"]["script"][-1], cwd=tmp_path / "job")
    assert (done.returncode, done.stdout.count("judged")) == expected, done.stderr
