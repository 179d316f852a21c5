"""The commands that make, replace and recover a contract."""

import json

from tests.support.project import SHOP

DOZEN = "\n\ndef test_dozen(dozen):\n    assert prices.total(250, dozen) == 2700\n"


def test_init_says_what_is_not_protected_and_never_replaces_a_contract(make_project):
    project = make_project(SHOP | {"tests/test_old.py": "def test_broken():\n    assert 1 == 2\n"})
    done = project.ohx("init", "--lock-tests", cwd="tests")
    assert done.returncode == 0 and "2 tests protected" in done.stdout and "test_broken" in done.stdout
    assert project.git("status", "--porcelain", "--ignored") == ""
    assert {key.stat().st_mode & 0o777 for key in project.home.glob("keys/*.key")} == {0o600}
    again = project.ohx("init", "--lock-tests")
    assert again.returncode == 2 and "ohx accept" in again.stderr
    ready = project.ohx("verify")
    assert ready.returncode == 0 and "nothing regressed" in ready.stdout
    assert "1 test not protected (1 failing). See `ohx log`." in ready.stdout
    assert all("test_broken" in project.ohx(view).stdout for view in ("log", "report"))


def test_accept_shows_what_is_lost_and_every_later_report_recalls_it(shop):
    old = shop.replace("tests/test_prices.py", DOZEN, "").status().data["contract"]
    unconfirmed = shop.ohx("accept", input="y\n")
    assert (
        unconfirmed.returncode == 2 and "test_dozen" in unconfirmed.stdout and "--yes" in unconfirmed.stderr
    )
    assert shop.status().data["contract"] == old

    accepted = shop.ohx("accept", "--yes")
    assert accepted.returncode == 0 and "gives up protection" in accepted.stdout
    assert shop.verify().verdict == "READY"

    # A harmless replacement does not bury the earlier one.
    shop.append("tests/test_prices.py", "def test_none():\n    assert prices.total(250, 0) == 0\n").commit()
    harmless = shop.ohx("accept", "HEAD", "--yes").stdout
    assert "No protection is lost" in harmless and "Newly protected: 1 test" in harmless
    assert shop.status().verdict == "STALE"
    for argv in (["verify"], ["report", "--format", "markdown"]):
        shown = shop.ohx(*argv).stdout
        assert "gave up protection on" in shown and "test_dozen" not in shown, argv
    for argv in (["report", "--format", "json"], ["log"]):
        done = shop.ohx(*argv)
        assert done.returncode == 0 and "test_dozen" in done.stdout, argv


def test_a_damaged_store_is_set_aside_and_locked_anew(shop):
    sound = shop.ohx("store", "check", "--json")
    assert sound.returncode == 0 and json.loads(sound.stdout)["records"] == 1
    assert shop.ohx("store", "reset", "--yes").returncode == 2

    record = next(shop.home.glob("projects/*/chain/00000001.json"))
    record.write_text("damaged")
    check = shop.ohx("store", "check")
    assert check.returncode == 12 and "ohx store reset" in check.stdout
    assert [shop.ohx(*argv).returncode for argv in (["log"], ["accept", "--yes"])] == [12, 12]
    assert shop.ohx("store", "reset").returncode == 2 and record.exists()

    assert shop.ohx("store", "reset", "--yes").returncode == 0
    assert [file.read_text() for file in shop.home.glob("projects/*/set-aside/**/00000001.json")] == [
        "damaged"
    ]
    shop.lock()
    assert shop.ohx("store", "check").returncode == 0
    assert "set aside" in shop.ohx("log").stdout


def test_the_demo_needs_nothing_and_leaves_nothing(shop):
    (temp := shop.scratch / "empty").mkdir()
    shop.variables = {"OHX_HOME": str(temp / "store"), "TMPDIR": str(temp)}
    done = shop.ohx("demo", cwd=temp)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index("LOCKED") < done.stdout.index("BLOCKED") < done.stdout.index("READY")
    assert [path for path in temp.rglob("*") if path.is_file()] == []


def test_accept_records_no_loss_for_a_refactoring_that_was_never_verified(shop):
    tests = shop.root / "tests/test_prices.py"
    folded = '@pytest.mark.parametrize("n, cost", [(1, 250), (12, 2700)])\ndef test_total(n, cost):\n'
    imports = tests.read_text().partition("def ")[0]
    tests.write_text(f"import pytest\n{imports}{folded}    assert prices.total(250, n) == cost\n")
    assert "No protection is lost" in shop.ohx("accept", "--yes").stdout
