"""The two promises: what a release stored still opens, and a program that follows its docs still works."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.openai_server import OpenAIServer, completion, error
from tests.support.project import SHOP, Project
from tests.support.trials import RIGHT, Folder, fenced, passed, requests_plan

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
RELEASES = ["db0ee4b"]


def unpacked(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {commit}: run `git fetch --unshallow`")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def prepared(commit, scratch, venv):
    """A project that the scripts can run in, and the folder with the release's code."""
    released, project = unpacked(commit, scratch / "released"), Project.create(scratch, SHOP, venv)
    (scratch / "out").mkdir()
    project.variables |= {"OUT": str(scratch / "out"), "EXAMPLES": str(released / "examples"), "RATE": "5"}
    return project, released


def play(project, script, code):
    """Runs a script with the `ohx` whose package lies in the folder `code`."""
    program = project.scratch / "bin/ohx"
    program.parent.mkdir(exist_ok=True)
    words = ["env", f"PYTHONPATH={code}", sys.executable, "-P", "-m", "ohx"]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    program.chmod(0o755)
    project.variables["PATH"] = f"{program.parent}:{os.environ['PATH']}"
    done = project.run("sh", "-x", HERE / script)
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


def holds(now, then):
    """Whether JSON has all that it had: keys may only be added."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_json_that_lost_a_key_or_a_record_does_not_hold():
    assert holds({"a": [{"b": 1, "c": 2}]}, {"a": [{"b": 1}]})
    assert not any(holds(now, {"a": [{"b": 1}]}) for now in ({"a": [{}]}, {"a": []}, {"a": [{"b": 2}]}))


@pytest.mark.parametrize("commit", RELEASES)
def test_a_releases_commands_still_work(commit, tmp_path, venv):
    project, _ = prepared(commit, tmp_path, venv)
    play(project, "first_day.sh", CHECKOUT)
    assert json.loads((tmp_path / "out/bug.json").read_text())["findings"][0]["rule"] == "test-failed"


@pytest.mark.parametrize("commit", RELEASES)
def test_a_releases_store_still_opens_whole(commit, tmp_path, venv):
    (project, released), out = prepared(commit, tmp_path, venv), tmp_path / "out"
    play(project, "first_day.sh", released)
    play(project, "later_day.sh", CHECKOUT)

    def read(name):
        return json.loads((out / f"{name}.json").read_text())

    assert len(read("log")["records"]) > 5 and holds(read("later-log"), read("log"))
    assert holds(read("later-trial"), read("trial"))
    for name in ("harmless", "bug"):
        shown = project.ohx("report", "--record", read(name)["record"], "--format", "json")
        assert holds(
            json.loads(shown.stdout), read(name) | {"warnings": json.loads(shown.stdout)["warnings"]}
        )
    task, approved = read("later-task"), read("later-approved")
    assert task.keys() >= read("harmless").keys()
    assert (task["tests"]["passed"], [each["title"] for each in task["tasks"]]) == (2, ["Tax"])
    assert approved["approval"]["commit"] == project.git("rev-parse", "fewer")
    assert {each["id"] for each in read("later-bug")["findings"]} >= {
        each["id"] for each in read("bug")["findings"]
    }


@pytest.mark.parametrize("commit", RELEASES)
def test_a_releases_unfinished_trial_reports_and_resumes_as_it_says(commit, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder, released = Folder(tmp_path), unpacked(commit, tmp_path / "released")
    variables = os.environ | {"PYTHONPATH": str(released), "OHX_HOME": str(folder.home)}
    answer = completion(fenced(RIGHT))
    with OpenAIServer(answer, error(429, "insufficient_quota"), answer) as server:
        folder.plan(requests_plan(server.url))
        for verb in (["lock"], ["run", "--jobs", "1"], ["report", "--json"]):
            argv = [sys.executable, "-P", "-m", "ohx", "trial", *verb, folder.path]
            done = subprocess.run(argv, env=variables, capture_output=True, check=True)
        then = json.loads(done.stdout)
        assert then["status"] == "INCOMPLETE" and holds(folder.json("report", "--quote"), then)
        assert "`ohx trial amend --why TEXT`" in folder.json("run", exits=11)["next"]
        folder.trial("amend", "--why", "ohx was upgraded.")
        assert folder.json("run")["new"] == 1 and len(server.requests) == 3
    report = folder.json("report")
    assert (report["status"], passed(report)) == ("COMPLETE", {"plain": 2, "told": 2})
    assert report["amendments"][0]["before"] == report["amendments"][0]["after"] != {}
