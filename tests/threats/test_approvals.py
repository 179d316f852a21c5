"""An approval covers one change, and only what it showed."""

import base64
import json
import runpy
import shutil
from pathlib import Path

import jsonschema
import pytest

from ohx.gate.approvals import NOTES
from ohx.gate.context import Context
from ohx.gate.signed_approvals import signed_approval
from ohx.store.store import Store
from ohx.trust.signers import PATH
from tests.support.project import BUG, SHOP
from tests.support.ssh import openssh_accepts

PUBLISHED = Path(__file__).parents[2] / "store"
SOURCE = BUG[0]
TESTS = "tests/test_prices.py"


def end_the_discount(shop):
    return shop.replace(*BUG).replace(TESTS, "2700", "3000").commit()


def approve(shop, *argv):
    done = shop.ohx("approve-tests", "--yes", *argv)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def signers_line(said):
    return next(line for line in said.splitlines() if "namespaces=" in line)


def assert_published_forms(bundle, shop):
    envelope, (project,) = json.loads(bundle.read_bytes()), Store(shop.home).projects()
    forms = {
        "envelope": envelope,
        "bundle": json.loads(base64.b64decode(envelope["payload"])),
        "approval": next(record.body for record in project.records() if record.kind == "approval"),
        "portable-approval": json.loads(shop.git("notes", "--ref", NOTES, "show").partition("\n")[0]),
    }
    render = runpy.run_path(str(PUBLISHED / "make_schemas.py"))["render"]
    for name, form in forms.items():
        schema = (PUBLISHED / f"schemas/{name}.schema.json").read_text()
        assert name == "envelope" or schema == render(name), "run store/make_schemas.py"
        jsonschema.validate(form, json.loads(schema))


def test_an_approval_follows_its_change_and_no_further_edit(shop):
    shop.git("switch", "-qc", "change")
    commit = end_the_discount(shop)
    blocked = shop.ohx("verify")
    assert blocked.returncode == 10 and f"ohx approve-tests {commit[:10]}" in blocked.stdout
    unconfirmed = shop.ohx("approve-tests")
    assert unconfirmed.returncode == 2 and "test_dozen" in unconfirmed.stdout
    assert not shop.git("for-each-ref", NOTES)

    said = approve(shop)
    assert f"git push origin {NOTES}" in said
    assert (
        "was  assert prices.total(250, dozen) == 2700\n    now  assert prices.total(250, dozen) == 3000"
        in said
    )
    assert shop.status().data["approval"]["commit"] == commit
    assert "  approved  " in shop.ohx("log").stdout

    shop.git("commit", "-q", "--amend", "-m", "In other words")
    assert shop.status().verdict == "READY"
    shop.write({"README.md": "Read me.", "unused.py": "X = 1\n"})
    ready = shop.ohx("verify")
    assert ready.returncode == 0 and "Approved by" in ready.stdout

    void = shop.append(SOURCE, "LIMIT = 3\n").verify()
    assert void.verdict == "BLOCKED" and f"void: {SOURCE} changed" in void.data["warnings"][0]


def test_an_approval_lifts_neither_own_failures_nor_invalid(shop):
    shop.replace(*BUG)
    assert "not committed" in shop.ohx("approve-tests", "--yes").stderr
    shop.commit()
    assert "would lift nothing" in shop.ohx("approve-tests", "--yes").stderr

    shop.replace(TESTS, "2700", "3000")
    shop.append(TESTS, "def test_none():\n    assert prices.total(250, 0) == 1\n").commit()
    assert "own-test-failed" in approve(shop).partition("does not lift")[2]
    assert shop.verify().rules == {"own-test-failed"}

    next(shop.home.glob("projects/*/chain/00000001.json")).write_text("damaged")
    assert shop.ohx("approve-tests", "--yes").returncode == 12
    assert shop.verify().verdict == "INVALID"


def test_every_loss_is_shown_however_many_there_are(make_locked, monkeypatch):
    names = [f"test_{number}" for number in range(1000, 1520)]
    legacy = "".join(f"def {name}():\n    assert int({name[5:]!r}) == {name[5:]}\n" for name in names)
    login = "def test_stranger():\n    assert 'eve' != 'admin'\n"
    lost = "    assert str.lower('Ann') == 'ann'\n    assert str.lower('Mallory') == 'mallory'\n"
    project = make_locked(SHOP | {"tests/test_legacy.py": legacy, "tests/test_login.py": login + lost})
    project.git("switch", "-qc", "change")
    project.write({"tests/test_legacy.py": None, "tests/test_login.py": login}).commit()
    assert project.verify().verdict == "BLOCKED"

    def unnamed(text):
        wanted = (*names, "test_stranger", "'ann'", "'mallory'")
        return [name for name in wanted if name not in text.replace("&#95;", "_")]

    assert not unnamed(project.ohx("report", "--format", "markdown").stdout)
    assert not unnamed(project.ohx("accept").stdout)

    # As earlier versions signed it, after showing the evidence: 200 lines, and no digests.
    monkeypatch.setenv("OHX_HOME", str(project.home))
    chain = Context(project.root).project()
    evidence = chain.records()[-1]
    lost = [finding["message"] for finding in evidence.body["findings"][:200]] + ["and 321 more"]
    body = {"contract": evidence.body["key"]["contract"], "lost": lost}
    chain.append("approval", evidence.subject, body, actor="owner")
    assert project.status().verdict == "READY"

    project.commit("The same tree")
    assert project.status().verdict == "BLOCKED", "such an approval holds for its one commit"
    said = approve(project)
    assert not unnamed(said) and not unnamed(project.git("notes", "--ref", NOTES, "show"))
    assert "1  tests/test_login.py" in "".join(said.splitlines()[-10:]), "it is in sight of the question"
    assert project.status().verdict == "READY"


def test_removed_tests_that_check_alike_are_each_named(make_locked):
    alike = "def test_a():\n    assert len('a') == 1\n\n\ndef test_b():\n    assert len('b') == 1\n"
    project = make_locked(SHOP | {"tests/test_alike.py": f"{alike}\n\ndef test_c():\n    int('1')\n"})
    project.git("switch", "-qc", "change")
    said = approve(project.write({"tests/test_alike.py": None}), project.commit())
    assert all(f"::test_{name} " in said for name in "abc")
    project.write({"tests/test_new.py": "def test_new():\n    assert abs(-7) == 7\n"}).commit()
    said = approve(project)
    assert all(f"::test_{name} " in said for name in "ab")


def test_an_approval_lifts_nothing_of_another_base_that_it_did_not_show(shop, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    # Since locking, another branch has gained two tests, and a check in an old one.
    shop.git("switch", "-qc", "release")
    added = "\n\ndef test_none():\n    assert prices.total(250, 0) == 0\n"
    check = "\n    assert prices.discount(1) == 0"
    shop.append(TESTS, "def test_two():\n    assert prices.total(250, 2) == 500\n")
    shop.replace(TESTS, "\n\n\ndef test_one", f"\n{added}\n\ndef test_one").replace(
        TESTS, "== 250", f"== 250{check}"
    )
    shop.commit()
    shop.git("switch", "-qc", "change")
    shop.replace(TESTS, added, "").replace(TESTS, f"== 250{check}", "> 0")
    end_the_discount(shop)
    said = approve(shop)
    assert "test_one" in said and "test_dozen" in said and "test_none" not in said
    assert shop.verify().verdict == "READY"

    blocked = shop.judged("gate", "--base", "release")
    standing = {f["test"] for f in blocked.data["findings"] if f["severity"] == "block"}
    assert standing == {f"{TESTS}::test_none", f"{TESTS}::test_one"}
    report = shop.ohx("gate", "--base", "release").stdout
    assert "did not show 2 findings" in report and "passed in an exact run" in report

    assert "test_none" in approve(shop, "--base", "release")
    assert shop.judged("gate", "--base", "release").verdict == shop.status().verdict == "READY"


def test_only_a_signer_of_the_base_approves_and_only_that_change(shop, tmp_path, monkeypatch):
    start = shop.git("rev-parse", "HEAD")
    commit = end_the_discount(shop)
    file = tmp_path / "approval"
    assert shop.ohx("approve-tests", "--yes", "--out", tmp_path / "no/folder").returncode == 2
    line = signers_line(approve(shop, "--out", file))
    assert not shop.git("for-each-ref", NOTES)
    message, signature = file.read_text().split("\n", 1)
    assert openssh_accepts(
        tmp_path, line, line.split()[0], "ohx-approval", signature, f"{message}\n".encode()
    )

    later = shop.append(SOURCE, "LIMIT = 3\n").commit()
    shop.git("switch", "-qc", "trunk", start)
    listing = shop.write({PATH: line, "sub/pyproject.toml": ""}).commit()
    monkeypatch.setenv("OHX_HOME", str(tmp_path / "ci"))

    def check(head, base=listing, files=(file,), folder=""):
        context = Context(shop.root / folder)
        found, reasons = signed_approval(context, *map(context.repository.commit, (head, base)), files)
        return found.by if found else " ".join(reasons)

    signer = line.split()[0]
    assert check(commit) == signer
    assert "does not allow" in check(commit, start)
    assert f"void: {SOURCE} changed" in check(later)
    assert "for another project" in check(commit, folder="sub")
    assert "cannot be read" in check(commit, files=[tmp_path / "missing"])
    assert check(commit, files=()) == ""
    shop.git("notes", "--ref", NOTES, "add", "-m", "Looks good", commit)
    assert "no signed approval" in check(commit, files=())
    shop.git("notes", "--ref", NOTES, "append", "-F", file, commit)

    # The target edits the same file, and the note stays behind on the old commit.
    source = shop.root / SOURCE
    moved = shop.write({SOURCE: f"import math\n\n\n{source.read_text()}"}).commit()
    shop.git("cherry-pick", commit)
    rebased = shop.git("rev-parse", "HEAD")
    assert check(rebased, moved, files=()) == signer
    assert "void" in check(rebased, listing, files=()), "here that edit is the change's own"

    shop.git("revert", "--no-edit", "HEAD")
    shop.git("cherry-pick", commit)
    assert "is spent" in check("HEAD", "HEAD~", files=())

    shop.git("switch", "-q", "--orphan", "unrelated")
    shop.git("checkout", listing, "--", ".")
    shop.commit("Another project")
    shop.git("cherry-pick", commit)
    assert "for another repository" in check("HEAD", "HEAD~")

    file.write_text(file.read_text().replace(commit, later))
    assert "does not match" in check(later)


@pytest.fixture(scope="module")
def self_approved(locked_shop, tmp_path_factory):
    """The head lists its author's key, and has a note in which that key approves it. The store is new, as in CI."""
    project = locked_shop.copy(tmp_path_factory.mktemp("self-approved"))
    project.git("switch", "-qc", "change")
    end_the_discount(project)
    project.write({PATH: signers_line(approve(project))}).commit()
    approve(project)
    project.git("switch", "-qc", "listing", "HEAD~2")
    project.git("cherry-pick", "change")
    project.git("switch", "-q", "-")
    shutil.rmtree(project.home / "projects")
    return project


def approval_of_the_head(project, monkeypatch, signers_from):
    monkeypatch.setenv("OHX_HOME", str(project.home))
    context = Context(project.root)
    return signed_approval(context, *map(context.repository.commit, ("HEAD", signers_from)))


def test_a_change_cannot_list_its_own_approver(self_approved, monkeypatch):
    approval, reasons = approval_of_the_head(self_approved, monkeypatch, signers_from="HEAD~2")
    assert approval is None and "does not allow" in reasons[0]


def test_control_by_the_changes_own_list_its_author_approves(self_approved, monkeypatch):
    approval, _ = approval_of_the_head(self_approved, monkeypatch, signers_from="listing")
    assert approval.via == "a git note"


def test_a_note_counts_locally_only_if_the_locked_tree_lists_its_signer(shop, tmp_path):
    (tmp_path / "other").mkdir()
    other = shop.copy(tmp_path / "other")
    line = signers_line(approve(other))
    base = other.write({PATH: line}).commit()
    end_the_discount(other)
    approve(other)

    shop.git("pull", "-q", other.root, "main")
    shop.git("fetch", "-q", other.root, f"{NOTES}:{NOTES}")
    self_listed = shop.verify()
    assert self_listed.verdict == "BLOCKED" and "does not allow" in self_listed.data["warnings"][0]
    assert shop.ohx("accept", base, "--yes").returncode == 0
    ready = shop.verify()
    assert (ready.verdict, ready.data["approval"]["via"], ready.data["warnings"]) == (
        "READY",
        "a git note",
        [],
    )
    assert shop.status().verdict == "READY"


def test_exported_evidence_is_checked_offline_and_edits_are_refused(shop, tmp_path):
    bundle, key, nowhere = tmp_path / "evidence.json", tmp_path / "key.pub", tmp_path / "no-store"
    end_the_discount(shop)
    assert shop.ohx("evidence", "export", "--out", bundle).returncode == 11 and not bundle.exists()
    key.write_text(good := shop.ohx("evidence", "key").stdout)

    def elsewhere(*argv):
        argv = ("evidence", "verify", bundle, "--signer", key, *argv)
        shop.variables = {"OHX_HOME": str(nowhere)}
        done = shop.ohx(*argv, cwd=tmp_path)
        shop.variables = {}
        return done.returncode, json.loads(done.stdout) if "--json" in argv else done.stdout

    shop.verify()
    commit = shop.commit("The same tree")
    assert shop.ohx("evidence", "export", "--out", bundle).returncode == 10
    code, shown = elsewhere("--json")
    assert (code, shown["commit"], shown["approval"]) == (10, commit, None)
    assert shown["locked"] == {"commit": shop.git("rev-parse", "HEAD~2"), "unprotected": 0}

    approve(shop)
    assert shop.ohx("evidence", "export", "--out", bundle).returncode == 0
    assert_published_forms(bundle, shop)
    key.write_text(f"ci {good}")
    code, text = elsewhere()
    assert code == 0 and all(
        part in text for part in (commit, shown["tree"], shown["contract"], "Approved by")
    )

    key.write_text("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43)
    assert elsewhere()[0] == 12
    key.write_text("not a key")
    assert elsewhere()[0] == 2
    key.write_text(good)
    raw = bundle.read_bytes()
    bundle.write_bytes(raw[:200] + bytes([raw[200] ^ 1]) + raw[201:])
    code, shown = elsewhere("--json")
    assert (code, shown["verdict"], shown["commit"]) == (12, "INVALID", None)
    assert not nowhere.exists()
