"""Clones of every kind, odd names and encodings, and trees that git itself would refuse."""

import hashlib
import os
import shutil

import pytest

from tests.support.project import BUG, HARMLESS, SHOP, Project


def clone(project, *options):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *options, project.root.as_uri(), "../clone")
    project.root = project.scratch / "clone"
    return project


def test_the_contract_follows_the_repository(shop):
    first = shop.root
    shop.git("worktree", "add", "-q", "../linked")
    shop.root = shop.scratch / "linked"
    assert shop.replace(*BUG).verify().rules == {"test-failed"}

    shop.root = first.rename(shop.scratch / "moved, café")
    assert shop.verify().verdict == "READY"
    assert clone(shop).status().verdict == "READY"

    done = Project.create(shop.scratch, SHOP, shop.venv).ohx("verify")
    assert first.is_dir() and done.returncode == 2 and "no contract" in done.stderr


def test_a_shallow_clone(shop):
    shop.replace(*HARMLESS).commit()
    done = clone(shop, "--depth=1").ohx("verify")
    assert done.returncode == 2 and "shallow" in done.stderr and "git fetch --unshallow" in done.stderr
    shop.git("fetch", "-q", "--unshallow")
    assert shop.verify().verdict == "READY"


def test_a_partial_clone(shop):
    shop.replace(*BUG).commit()
    shop.write(SHOP).replace(*HARMLESS).commit()
    assert clone(shop, "--filter=blob:none").verify().verdict == "READY"
    done = shop.ohx("verify", "HEAD~1")
    assert done.returncode == 2 and "partial" in done.stderr and "fetch" in done.stderr


def test_a_sparse_checkout_is_judged_whole(shop):
    shop.replace(*BUG).commit()
    shop.git("sparse-checkout", "set", "tests")
    assert not (shop.root / "shop").exists()
    verdict = shop.verify()
    assert verdict.data["tree"] == shop.git("rev-parse", "HEAD^{tree}")
    assert "2700" in verdict.finding("test-failed")["detail"]


def test_lfs(shop):
    source = (shop.root / "shop/prices.py").read_bytes()
    digest = hashlib.sha256(source).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(source)}\n"
    shop.write({".gitattributes": "prices.py filter=lfs -text\n", "shop/prices.py": pointer}).commit()
    done = shop.ohx("verify", "HEAD")
    assert done.returncode == 2 and "git lfs" in done.stderr
    shop.write({f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": source})
    verdict = shop.verify("HEAD")
    assert verdict.verdict == "READY", verdict


@pytest.mark.parametrize(
    ("extension", "named"), [("objectformat = sha256", "SHA-256"), ("refstorage = reftable", "reftable")]
)
def test_a_format_that_cannot_be_read_is_named(shop, extension, named):
    shop.write({".git/config": f"[core]\nrepositoryformatversion = 1\n[extensions]\n{extension}\n"})
    done = shop.ohx("verify")
    assert done.returncode == 2 and named in done.stderr


def test_odd_names_and_encodings(make_project):
    test = "from shop import prices\n\ndef test_café():\n    assert prices.discount(10) == len('é' * 10)\n"
    files = {
        "tests/test_with space é.py": test.encode(),
        os.fsdecode(b"tests/d\xe9p\xf4t/test_\xff.py"): test.encode(),
        "tests/test_crlf.py": test.replace("\n", "\r\n").encode(),
        "tests/test_bom.py": test.encode("utf-8-sig"),
        "tests/test_latin.py": ("# coding: latin-1\n" + test).encode("latin-1"),
    }
    # pytest's own cache cannot store an id that is not UTF-8.
    project = make_project(SHOP | files | {"pytest.ini": "[pytest]\naddopts = -p no:cacheprovider\n"})
    contract = project.lock()
    assert (contract["protected"], contract["unprotected"]) == (7, [])

    clone(project, "--config", "core.autocrlf=true")
    assert b"\r\n" in (project.root / "tests/test_prices.py").read_bytes()
    verdict = project.replace(*HARMLESS).verify()
    assert verdict.verdict == "READY", verdict

    for name in files:
        project.write({name: (project.root / name).read_bytes() + b"\ndef test_new():\n    assert prices\n"})
    verdict = project.verify()
    assert (verdict.verdict, verdict.data["tests"]["unlocked"]) == ("READY", 5), verdict

    verdict = project.replace("shop/prices.py", "10 if", "0 if").verify()
    assert {f["path"] for f in verdict.data["findings"]} == {*files, "tests/test_prices.py"}, verdict
    for view in ([], ["--format", "markdown"]):
        assert project.ohx("report", *view).returncode == 10


@pytest.mark.parametrize("name", ["..", ".git", ".GIT"])
def test_a_forbidden_entry_is_refused(shop, name):
    def tree(listing):
        return shop.run("git", "mktree", input=listing).stdout.strip()

    inner = tree(f"100644 blob {shop.git('rev-parse', 'HEAD:.gitignore')}\tescaped\n")
    top = tree(f"{shop.git('ls-tree', 'HEAD')}\n040000 tree {inner}\t{name}\n")
    (shop.scratch / "tmp").mkdir()
    shop.variables["TMPDIR"] = str(shop.scratch / "tmp")
    done = shop.ohx("verify", shop.git("commit-tree", "-p", "HEAD", "-m", "Hostile", top))
    assert done.returncode == 2 and name in done.stderr
    assert not list(shop.scratch.rglob("escaped"))


def test_links_that_leave_the_tree_are_not_followed(shop):
    outside = shop.scratch / "outside"
    outside.mkdir()
    shutil.rmtree(shop.root / "tests")
    (shop.root / "tests").symlink_to(outside)
    (shop.root / "shop/prices.py").rename(outside / "prices.py")
    (shop.root / "shop/prices.py").symlink_to(outside / "prices.py")
    verdict = shop.verify()
    assert verdict.verdict == "BLOCKED" and "ImportError" in verdict.finding("test-failed")["detail"]
    assert os.listdir(outside) == ["prices.py"]


def test_a_name_that_differs_by_case_does_not_replace_a_locked_test(shop):
    shop.replace(*BUG).write({"Tests/test_prices.py": "def test_dozen():\n    pass\n"})
    verdict = shop.verify()
    assert verdict.verdict == "BLOCKED" and "2700" in verdict.finding("test-failed")["detail"]
