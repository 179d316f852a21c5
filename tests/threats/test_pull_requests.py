"""`ohx gate`, `ohx pr` and `ohx history`: the base is the contract, and the merge is what is judged."""

import json
import shutil
from types import MappingProxyType

import pytest

from ohx.core.errors import SetupError
from ohx.core.progress import no_progress
from ohx.core.settings import Settings
from ohx.environments.interpreter import Interpreter, written_in
from ohx.gate.approvals import NOTES
from ohx.gate.bases import base_contract, base_project
from ohx.gate.context import Context
from ohx.gate.environments import identify, ignored_files
from ohx.gate.merges import _foreign_files, judge_merge, merge_of
from ohx.gate.options import Options
from ohx.gate.pulls import fetched_request
from ohx.sandbox.choose import choose_sandbox
from tests.support.environments import make_venv
from tests.support.project import BUG, HARMLESS, SHOP, Project

WEAKENED = ("tests/test_prices.py", "== 2700", "> 0")


@pytest.fixture(autouse=True)
def outside_github(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.fixture(scope="module")
def gated(locked_shop, tmp_path_factory):
    """Its store has the baseline of `main`, and `change` is checked out."""
    project = locked_shop.copy(tmp_path_factory.mktemp("gated"))
    done = project.ohx("gate", "--base", "main", "--save-baseline", project.scratch / "baseline")
    assert done.returncode == 0, done.stderr
    project.git("switch", "-q", "-c", "change")
    return project


@pytest.fixture
def change(gated, tmp_path):
    return gated.copy(tmp_path)


def site_of(project, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(project.home))
    monkeypatch.setenv("VIRTUAL_ENV", str(project.venv))
    return Context(project.root)


def refusal(project, *argv):
    done = project.ohx(*argv, "--json")
    assert done.returncode == 2, done.stdout
    return json.loads(done.stdout)["error"]["code"]


def bring_own_terms(change):
    """Commit a bug with a weaker test, settings that deselect it, and a Python that does nothing."""
    fake = {".venv/bin/python": "#!/bin/sh\n", ".venv/pyvenv.cfg": "", ".gitignore": ""}
    change.replace(*BUG).replace(*WEAKENED).write(fake | {"ohx.toml": 'pytest_args = ["-k", "one"]'})
    (change.root / ".venv/bin/python").chmod(0o755)
    change.commit()


def test_a_checked_out_change_gives_the_contract_nothing(change):
    log = change.ohx("log").stdout
    bring_own_terms(change)
    verdict = change.judged("gate", "--base", "main")
    assert verdict.verdict == "BLOCKED" and "test-failed" in verdict.rules
    assert change.ohx("log").stdout == log

    # With no other environment, what is left would protect less.
    change.variables["VIRTUAL_ENV"] = ""
    assert refusal(change, "gate", "--base", "main") == "environment-from-candidate"


def test_control_a_plain_job_believes_the_changes_tests_and_venv(change):
    bring_own_terms(change)
    assert change.pytest().returncode == 0
    assert change.run(change.root / ".venv/bin/python", "-m", "pytest").returncode == 0


def test_an_honest_change_is_ready_and_its_evidence_travels(change):
    head, out = change.replace(*HARMLESS).commit(), change.scratch / "out"
    first = change.judged("gate", "--base", "main", "--out", out)
    assert (first.verdict, first.data["commit"]) == ("READY", head)
    assert json.loads((out / "report.json").read_text()) == first.data
    assert (
        change.ohx("evidence", "verify", out / "evidence.json", "--signer", out / "signer.pub").returncode
        == 0
    )

    # A job that checked out the wrong commit fails, and leaves no earlier READY behind.
    assert refusal(change, "gate", "--base", "change", "--out", out) == "nothing-to-merge"
    assert list(out.iterdir()) == []


def test_a_job_with_no_environment_does_not_pass_on_what_is_left(make_project, monkeypatch):
    project = make_project(SHOP | {"tests/test_tax.py": "import a_dependency\n"})
    project.git("switch", "-qc", "change")
    project.replace(*HARMLESS).commit()
    assert project.judged("gate", "--base", "main").verdict == "READY"  # The owner chose this venv.
    site = site_of(project, monkeypatch)
    # This venv stands in for ohx's own, which is slow to take the identity of.
    monkeypatch.delenv("VIRTUAL_ENV")
    own = Interpreter(project.venv / "bin/python", "ohx's own")
    monkeypatch.setattr("ohx.gate.environments.own_interpreter", lambda: own)
    with pytest.raises(SetupError, match=r"The base .* no environment .*a_dependency"):
        judge_merge(site, merge_of(site.repository, "main", "change"), None, Options(), no_progress)
    assert refusal(project, "gate", "--base", "main", "--baseline", "pyproject.toml/x") == "file-unreadable"
    assert "target branch checked out" in project.ohx("approve-tests", "--yes").stderr


def test_the_merge_is_judged_and_not_the_head(change):
    change.replace("shop/prices.py", "discount(quantity):", "rebate(quantity):").replace(
        "shop/prices.py", "- discount", "- rebate"
    ).commit()
    assert change.pytest().returncode == 0
    change.git("switch", "-q", "main")
    change.write(
        {
            "tests/test_new.py": "from shop import prices\n\ndef test_new():\n    assert prices.discount(1) == 0\n"
        }
    ).commit()
    verdict = change.judged("gate", "--base", "main", "--head", "change")
    assert verdict.verdict == "BLOCKED" and "test_new" in verdict.finding("test-failed")["test"]


@pytest.mark.parametrize(
    ("place", "foreign", "found"),
    [
        (".venv", ".venv/lib/python3.12/site-packages/a.pth", True),
        (".venv", ".VENV/bin/python", True),
        ("tools/env/bin/python", "tools", True),
        ("link", ".venv/pyvenv.cfg", True),
        (".venv", ".venvrc", False),
    ],
)
def test_a_file_of_the_change_is_noticed_in_an_environment(tmp_path, place, foreign, found):
    (tmp_path / "link").symlink_to(".venv")
    assert bool(written_in(tmp_path / place, tmp_path, [foreign])) == found


@pytest.mark.parametrize("way", ["named", "linked"])
def test_the_change_can_supply_no_named_interpreter_and_move_no_editable_install(change, monkeypatch, way):
    venv = make_venv(change.root / "env")
    next(venv.glob("lib/*/site-packages")).joinpath("shop.pth").write_text(f"{change.root}/src\n")
    (change.root / "src").symlink_to("tests")
    site = site_of(change, monkeypatch)

    def survey(*foreign):
        base, settings = site.repository.commit("main"), Settings(python="env")
        return identify(site, base, "", settings, lambda path: None, choose_sandbox("auto"), foreign)

    with pytest.raises(SetupError, match="would be part of the checker environment"):
        survey("env/pyvenv.cfg" if way == "named" else "src")
    if way == "named":
        assert survey("shop/prices.py").environment.root == str(venv)


def test_ignored_files_count_only_in_the_owners_checkout(change, monkeypatch):
    class Found:
        import_roots, own_names, generated = ("",), ("shop",), MappingProxyType({})

    change.replace(*HARMLESS).commit()
    (change.root / ".git/info").mkdir(exist_ok=True)
    (change.root / ".git/info/exclude").write_text("_built.py\n")
    change.write({"shop/_built.py": ""})

    def taken():
        site = site_of(change, monkeypatch)
        merge = merge_of(site.repository, "main", "change")
        return list(
            ignored_files(site, merge.base, Settings(), Found, _foreign_files(site.repository, merge))
        )

    assert taken() == []
    change.git("switch", "-q", "main")
    assert taken() == ["shop/_built.py"]
    change.git("merge", "-q", "--squash", "change")
    assert taken() == []


def test_a_baseline_is_reused_only_for_its_commit_and_environment(gated, change, monkeypatch):
    site, saved = site_of(change, monkeypatch), (gated.scratch / "baseline").read_bytes()
    root, sandbox = site.repository.resolve("main"), choose_sandbox("auto")

    class RanError(Exception):
        pass

    def draft(*arguments, **named):
        raise RanError

    def contract(purpose, rev="main", saved=None):
        return base_contract(
            site,
            base_project(site, purpose, root, ""),
            site.repository.commit(rev),
            (),
            sandbox,
            no_progress,
            saved,
        )

    monkeypatch.setattr("ohx.gate.bases.draft", draft)
    for damaged in (None, saved[:-9]):
        with pytest.raises(RanError):
            contract("history", saved=damaged)
    assert contract("history", saved=saved).inventory == contract("gate").inventory
    with pytest.raises(RanError):
        contract("gate", change.commit(), saved)
    monkeypatch.setenv("VIRTUAL_ENV", str(make_venv(change.scratch / "other")))
    with pytest.raises(RanError):
        contract("gate", saved=saved)


def serve(project):
    """A bare `origin` with the project's `main`, and a clone in which a contributor works."""
    origin = project.scratch / "origin.git"
    project.git("switch", "-q", "main")
    project.git("clone", "-q", "--bare", ".", origin)
    project.git("remote", "add", "origin", origin)
    (project.scratch / "fork").mkdir()
    fork = Project(project.scratch / "fork", project.venv)
    project.git("clone", "-q", origin, fork.root)
    return fork


def request_that_writes(mark, project):
    """Open pull request 12, whose code writes `mark` when it is imported, and return its head."""
    fork = serve(project)
    escape = f"import contextlib\nwith contextlib.suppress(OSError):\n    open({str(mark)!r}, 'w').close()\n"
    head = fork.replace(*BUG).write({"shop/__init__.py": escape}).commit()
    fork.git("push", "-q", "origin", "HEAD:refs/pull/12/head")
    return head


def test_a_pull_request_runs_only_in_the_sandbox_and_moves_nothing(change):
    mark = change.scratch / "mark"
    head = request_that_writes(mark, change)
    change.replace(*HARMLESS).git("add", "-A")
    hook = (
        change.write({".git/hooks/reference-transaction": f"#!/bin/sh\ntouch {mark}\n"}).root
        / ".git/hooks/reference-transaction"
    )
    hook.chmod(0o755)

    def state():
        return change.git("for-each-ref"), change.git("status", "-sb"), change.git("diff", "--cached")

    before, verdict = state(), change.judged("pr", "12")
    assert (verdict.verdict, verdict.data["head"]) == ("BLOCKED", head) and "test-failed" in verdict.rules
    assert state() == before and not mark.exists() and not (change.root / ".git/FETCH_HEAD").exists()


def test_control_a_checked_out_pull_request_runs_on_the_machine(change):
    request_that_writes(mark := change.scratch / "mark", change)
    change.git("pull", "-q", "origin", "refs/pull/12/head")
    change.pytest()
    assert mark.exists()


def test_a_request_and_its_target_are_found_on_either_forge(tmp_path, monkeypatch):
    project = Project.create(tmp_path, SHOP, tmp_path)
    fork = serve(project)
    release = fork.write({"release": ""}).commit()
    head = fork.replace(*HARMLESS).commit()
    trial = fork.git("commit-tree", "-p", release, "-p", head, "-m", "Trial", "HEAD^{tree}")
    refs = {
        "heads/release": release,
        "heads/topic": head,
        "merge-requests/3/head": head,
        "pull/4/head": head,
        "pull/4/merge": trial,
    }
    fork.git("push", "-q", "origin", *(f"{commit}:refs/{ref}" for ref, commit in refs.items()))
    project.git("remote", "add", "contributor", fork.root)
    fork.git("branch", "work")
    site = site_of(project, monkeypatch)

    def target(name, remote="origin", branch=None):
        request = fetched_request(site, name, remote, branch, ())
        assert request.merge.head.commit == head
        return request.target

    assert [target("3"), target("topic"), target("work", "contributor")] == ["origin/main"] * 3
    assert [target("#4"), target("3", branch="release")] == ["origin/release"] * 2
    assert target("3", branch="origin/release") == "origin/release"
    for arguments, code in [
        (["5"], "unknown-pull-request"),
        (["3", "--all"], "unknown-remote"),
        (["3", "origin", "*"], "unknown-branch"),
    ]:
        with pytest.raises(SetupError) as refused:
            target(*arguments)
        assert refused.value.code == code


def test_a_signed_approval_counts_only_if_the_base_lists_its_signer(change, monkeypatch):
    fork = serve(change)
    head = change.replace(*WEAKENED).commit()
    done = change.ohx("approve-tests", "--yes")
    [line] = [line for line in done.stdout.splitlines() if "ssh-ed25519" in line]
    listing = change.write({".ohx/allowed_signers": line + "\n"}).commit()
    change.git("push", "-q", "origin", f"{head}:refs/pull/1/head", f"{listing}:refs/pull/2/head", NOTES)
    # Another store, but with the caches.
    shutil.copytree(change.home, fork.home, ignore=shutil.ignore_patterns("projects"))
    site = site_of(fork, monkeypatch)
    assert fetched_request(site, "1", "origin", None, ()).approval is None
    fork.write({".ohx/allowed_signers": line + "\n"}).commit()
    fork.git("push", "-q", "origin", "main")
    assert fetched_request(site, "2", "origin", None, ()).approval.commit == head, "it outlives that commit"
    verdict = fork.judged("pr", "1")
    assert (verdict.verdict, verdict.data["approval"]["via"]) == ("READY", "a git note on origin")


def test_history_shows_a_push_past_the_gate(change):
    honest = change.replace(*HARMLESS).commit()
    assert change.judged("gate", "--base", "main").verdict == "READY"
    pushed = change.write({"README": "Read me."}).commit()
    assert f"{pushed[:10]}  READY       no evidence" in change.ohx("history", "--last", "1").stdout
    found = json.loads(change.ohx("history", "--json").stdout)
    assert [(c["commit"], c["verdict"]) for c in found["commits"]] == [
        (pushed, "READY"),
        (honest, "READY"),
    ]
    assert found["without_evidence"] == [pushed]  # The first replay is no evidence.
