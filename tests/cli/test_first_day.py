"""`ci install`, report-only, a limited pre-push, in-toto's test result, and `explain`."""

import base64
import json
import shutil

import pytest
import yaml
from click.testing import CliRunner
from msgspec.structs import replace

from ohx.cli import explain
from ohx.core.errors import SetupError
from ohx.core.report import Report
from ohx.core.results import Result, TestId
from ohx.doctor.hooks import check_hooks
from ohx.doctor.machine import Machine
from ohx.doctor.workflows import check_workflows
from ohx.forge import gate_calls
from ohx.gate.in_toto import statement_of
from ohx.hooks import git_run
from ohx.hooks.ci import plan, render, source
from ohx.hooks.ci.setup import GITHUB, GITLAB, Setup
from ohx.hooks.ci.source import Address, Source
from tests.support.project import BUG
from tests.support.settings_pairs import change_of, findings

PIN = "a" * 40
SETUP = Setup(
    forge="github",
    remote=Address("github.com", "ann/shop"),
    branch="trunk",
    folder="apps/shop",
    python="3.12",
    servers=("postgresql",),
    source=Source(Address("github.com", "acme/ohx"), PIN),
)
ON_GITLAB = replace(SETUP, forge="gitlab")


def installed(setup, files):
    edits = [*plan.workflows(setup, files.get), plan.code_owners(setup, files.get, ())]
    return files | {edit.path: edit.after for edit in edits}


def test_a_team_tries_the_gate_and_a_change_cannot_bring_the_trial_back(shop):
    shop.git("remote", "add", "origin", "git@github.com:ann/shop.git")
    install = ("ci", "install", "--source", f"acme/ohx@{PIN}")
    gate = ("gate", "--no-github", "--report-only", "--base", "HEAD~", "--json")
    assert shop.ohx(*install, "--report-only").returncode == 0
    assert [each.code for each in check_workflows(Machine(shop.root, "auto"))] == ["report-only", ""]
    if shutil.which("actionlint"):
        assert shop.run("actionlint").stdout == ""
    shop.replace(*BUG).commit()
    out = shop.scratch / "out"
    done = shop.ohx(*gate, "--out", out)
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["report_only"]) == (0, "BLOCKED", True)
    assert {finding["rule"] for finding in report["findings"] if finding["severity"] == "block"} == {
        "test-failed"
    }
    assert "enforces nothing" in (out / "report.md").read_text()
    checked = shop.ohx("evidence", "verify", out / "evidence.json", "--signer", out / "signer.pub", "--json")
    assert (checked.returncode, json.loads(checked.stdout)["report_only"]) == (10, True)

    unreadable = shop.ohx(*gate, "--baseline", out / "report.md" / "below")
    assert (unreadable.returncode, json.loads(unreadable.stdout)["error"]["code"]) == (0, "file-unreadable")
    assert "enforces nothing" in unreadable.stderr

    assert f"acme/ohx at {PIN[:10]}" in shop.ohx("ci", "install").stdout
    shop.replace(BUG[0], BUG[2], BUG[1]).commit()
    shop.ohx(*install, "--report-only")
    shop.commit()
    done = shop.ohx(*gate)
    report = json.loads(done.stdout)
    assert (done.returncode, report["report_only"]) == (10, False)
    assert [each["path"] for each in report["findings"] if each["severity"] == "block"] == [GITHUB]


@pytest.mark.parametrize("setup", [SETUP, ON_GITLAB])
def test_a_second_install_updates_what_the_first_wrote_and_nothing_else(setup):
    files = installed(setup, {})
    assert installed(setup, files) == files
    fork = Source(Address("github.com", "ann/ohx"), "b" * 40)
    other = replace(setup, report_only=True, source=fork, python=None, servers=())
    assert installed(setup, installed(other, {})) == files
    assert installed(other, files) == installed(other, {}) != files
    path = next(iter(files))
    assert {call.report_only for call in gate_calls.in_file(path, installed(other, {})[path])} == {True}
    edited = files | {path: files[path].replace(b"ohx:\n", b"ohx: # mine\n")}
    assert installed(setup, edited) == edited
    with pytest.raises(SetupError, match="mode cannot be switched"):
        installed(other, edited)


def test_a_decoy_that_enforces_does_not_hide_the_switch():
    strict, lenient = gate_calls.GateCall(False), gate_calls.GateCall(True)
    assert gate_calls.switches_off([strict], [strict, lenient])
    assert not gate_calls.switches_off([strict, lenient], [strict, lenient])
    assert not gate_calls.switches_off([], [lenient])


def test_the_workflows_name_the_project():
    baseline = yaml.safe_load(render.github(SETUP)[".github/workflows/ohx-baseline.yml"])
    assert baseline[True]["push"]["branches"] == ["trunk"]
    assert baseline["jobs"]["baseline"]["steps"][-1] == {
        "uses": f"acme/ohx@{PIN}",
        "with": {"folder": "apps/shop", "python-version": "3.12", "mode": "baseline"},
    }
    with pytest.raises(SetupError, match="does not run the gate for this project"):
        installed(replace(SETUP, folder="apps/other"), installed(SETUP, {}))


def test_gitlabs_jobs_join_the_users_pipeline():
    mine = b"stages: [check]\nworkflow: {name: mine}\nlint: {stage: check, script: [ruff]}"
    after = installed(ON_GITLAB, {GITLAB: mine})[GITLAB]
    pipeline = yaml.safe_load(after)
    assert after.startswith(mine) and pipeline["workflow"] == {"name": "mine"}
    job = pipeline["ohx"]
    assert (job["stage"], job["image"]) == ("check", "python:3.12-bookworm")
    assert "cd ./apps/shop" in job["script"] and job["script"][1].endswith(" postgresql")
    assert job["variables"]["OHX_SOURCE"] == f"git+https://github.com/acme/ohx.git@{PIN}"
    with pytest.raises(SetupError, match="without a change to yours"):
        installed(ON_GITLAB, {GITLAB: b"ohx: {script: [make]}\n"})


def test_on_gitlab_a_trial_stops_no_pipeline():
    pipeline = yaml.safe_load(installed(replace(ON_GITLAB, report_only=True), {})[GITLAB])
    assert pipeline["ohx-needs-merge-request"]["allow_failure"] is True
    assert pipeline["ohx"]["allow_failure"] == {"exit_codes": [1, 2]}


def test_no_file_loses_its_code_owner():
    mine = b"/.github/dependabot.yml @bob\r\n"
    after = installed(SETUP, {"CODEOWNERS": mine})["CODEOWNERS"]
    assert after.endswith(mine) and b"/.github/ @ann\r\n" in after and b"/CODEOWNERS @ann" in after
    assert installed(SETUP, {"CODEOWNERS": b"* @bob"})["CODEOWNERS"] == b"* @bob"


def test_nothing_is_written_through_a_link(tmp_path):
    edits = plan.workflows(SETUP, {}.get)
    plan.require_plain(tmp_path, edits)
    (tmp_path / ".github").symlink_to(tmp_path)
    with pytest.raises(SetupError, match="not a plain file"):
        plan.require_plain(tmp_path, edits)


def test_the_pin_is_the_commit_that_ohx_was_installed_from(tmp_path, monkeypatch):
    monkeypatch.setattr(source.metadata, "distribution", lambda _: source.metadata.PathDistribution(tmp_path))
    with pytest.raises(SetupError, match="not installed from a git repository"):
        source.installed_source()
    origin = {"url": "https://me:secret@github.com/acme/ohx.git", "vcs_info": {"commit_id": PIN}}
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    assert source.installed_source() == SETUP.source
    with pytest.raises(SetupError, match="full commit id"):
        source.given_source("acme/ohx@main", "github.com")


def test_pre_push_goes_by_the_branch_that_is_pushed_to_and_its_verdict_exports(shop, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(shop.scratch / "store"))
    remote, out, key = (shop.scratch / name for name in ("remote.git", "result.json", "key.pub"))
    shop.git("init", "-q", "--bare", remote)
    said = shop.ohx("hook", "install", "--branch", "main", "--branch", "release/*").stdout
    assert "matches release/*" in said and "matches main" not in said
    assert "pushes to main, release/*" in str(list(check_hooks(Machine(shop.root, "auto"))))
    shop.replace(*BUG).commit()
    assert shop.run("git", "push", remote, "main:wip").returncode == 0
    assert "BLOCKED" in shop.run("git", "push", remote, "main:other", "main:release/1").stderr

    assert shop.ohx("evidence", "export", "HEAD", "--format", "test-result", "--out", out).returncode == 10
    envelope = json.loads(out.read_text())
    payload = base64.b64decode(envelope["payload"])
    predicate = json.loads(payload)["predicate"]
    assert (predicate["result"], predicate["failedTests"]) == ("FAILED", ["tests/test_prices.py::test_dozen"])
    key.write_text(shop.ohx("evidence", "key").stdout)
    done = shop.ohx("evidence", "verify", out, "--signer", key)
    assert done.returncode == 10 and "test_dozen" in done.stdout
    forged = base64.b64encode(payload.replace(b"BLOCKED", b"READY")).decode()
    out.write_text(out.read_text().replace(envelope["payload"], forged))
    assert shop.ohx("evidence", "verify", out, "--signer", key).returncode == 12


def test_only_a_branch_can_be_outside_the_limit():
    refs = ("refs/heads/main", "refs/heads/main2", "refs/tags/v1", "refs/for/main", "HEAD")
    assert [ref for ref in refs if git_run.is_outside(ref, ["main"])] == ["refs/heads/main2"]
    with pytest.raises(SetupError, match="not a branch"):
        git_run.branch_globs(["main,release/*"])


@pytest.mark.parametrize("verdict", ["READY", "BLOCKED", "STALE", "INVALID"])
def test_only_ready_is_passed(verdict):
    report = Report(verdict=verdict, commit=None, tree="t", contract="c", findings=())
    results = [Result(TestId("", "a"), "", outcome) for outcome in ("passed", "failed")]
    predicate = statement_of(report, results).predicate
    expected = ("PASSED", ["a"], []) if verdict == "READY" else ("FAILED", [], ["a"])
    assert (predicate.result, predicate.warned_tests, predicate.failed_tests) == expected
    assert predicate.passed_tests == []


def test_explain_prints_rules_gaps_and_errors():
    def run(*names):
        return CliRunner().invoke(explain.command, names)

    assert "+    assert total(250, 12) > 0" in run("test-edited").output
    assert "Verdict: A gap." in run("lines_not_executed").output
    assert "ohx init --lock-tests" in " ".join(run("[no-contract]").output.split())
    assert "`ohx explain test-edited`" in run("test-editd").exception.remedy
    assert "nearest" not in run("zzz").exception.remedy
    assert {"test-edited", "no-contract"} <= set(run().output.replace(",", " ").split())


@pytest.mark.parametrize("setup", [SETUP, ON_GITLAB])
def test_installing_and_enforcing_are_free_but_going_back_is_not(setup):
    def rules(before, after):
        return {finding.rule for finding in findings(change_of(before, after, folder=setup.folder))}

    mine = {"CODEOWNERS": b"/.github/dependabot.yml @bob\n", GITLAB: b"test: {script: [pytest]}\n"}
    strict, lenient = (installed(replace(setup, report_only=mode), mine) for mode in (False, True))
    assert rules(mine, strict) == rules(mine, lenient) == rules(lenient, strict) == set()
    assert rules(strict, lenient) == {"ohx-settings"}
