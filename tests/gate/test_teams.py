"""The contract follows main, and a branch's contract or task holds for that branch alone."""

import base64
import json
import re

from tests.support.project import HARMLESS

RIGHTS = {
    "shop/rights.py": "def may_edit(user, owner):\n    return user == owner\n",
    "tests/test_rights.py": """
        from shop.rights import may_edit


        def test_stranger():
            assert may_edit("eve", "ann") is False
        """,
}
OPEN_DOOR = {"shop/rights.py": "def may_edit(user, owner):\n    return True\n", "tests/test_rights.py": None}


def with_remote(project):
    project.git("clone", "-q", "--bare", ".", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    project.git("push", "-qu", "origin", "main")


def new_prices(project):
    project.replace("shop/prices.py", "10 if", "20 if").replace("tests/test_prices.py", "2700", "2400")
    return project.commit("Double the discount")


def actions(project):
    return [entry["action"] for entry in json.loads(project.ohx("log", "--json").stdout)["records"]]


def runs_apart(project):
    """The runs of the owner's copies in the newest evidence."""
    record = max(project.home.glob("**/chain/0*.json"))
    body = json.loads(base64.b64decode(json.loads(record.read_text())["payload"]))
    return re.findall(r'"name": "(owner-[^"]*)"', json.dumps(body))


def test_a_merged_test_is_guarded_wherever_the_local_refs_are(shop):
    with_remote(shop)
    start = shop.git("rev-parse", "HEAD")
    feature = shop.write(RIGHTS).commit()
    shop.git("push", "-q")
    shop.git("switch", "-qc", "work")
    for ref in ("refs/heads/main", "refs/remotes/origin/main"):
        shop.git("update-ref", ref, start)
    verdict = shop.write(OPEN_DOOR).verify()
    assert verdict.finding("test-failed")["test"] == "tests/test_rights.py::test_stranger"
    assert shop.status().verdict == "BLOCKED"
    assert [action for action in actions(shop) if action != "verified"] == ["followed", "locked"]

    shop.git("switch", "-qfc", "older", start)
    verdict = shop.replace(*HARMLESS).verify()
    assert (verdict.verdict, verdict.data["tests"]["protected"]) == ("READY", 3), verdict
    assert f"as merged with main at {feature[:10]}" in verdict.data["warnings"][0]

    verdict = shop.write({"shop/rights.py": OPEN_DOOR["shop/rights.py"]}).verify()
    assert verdict.rules == {"branch-behind"} and "shop/rights.py" in repr(verdict)


def test_a_later_conftest_cannot_answer_for_the_locked_tests_even_after_a_rename(shop):
    patch = """
        @pytest.fixture(autouse=True)
        def usual_discount():
            from shop import prices

            if hasattr(prices, "SEASON"):
                prices.SEASON = "usual"
        """
    shop.append("tests/conftest.py", patch).replace("shop/prices.py", "def total", "def cost")
    shop.replace("tests/test_prices.py", "total(250, 1)", "cost(250, 1)")
    shop.replace("tests/test_prices.py", "total(250, dozen)", "cost(250, dozen)").commit()
    shop.git("switch", "-qc", "work")
    shop.replace("shop/prices.py", ">= 10 else", '>= 10 and SEASON == "usual" else')
    shop.append("shop/prices.py", 'SEASON = "none"')
    assert shop.pytest().returncode == 0
    verdict = shop.verify()
    assert "followed" in actions(shop)
    assert verdict.finding("test-failed")["test"] == "tests/test_prices.py::test_dozen"


def test_a_local_main_hides_no_test_and_only_the_edited_copies_run_apart(shop):
    start = shop.git("rev-parse", "HEAD")
    assert shop.verify().verdict == "READY"
    shop.write(RIGHTS).commit()
    assert shop.verify().verdict == "READY"
    feature = shop.git("rev-parse", "HEAD")
    shop.write(OPEN_DOOR).commit()
    borrowed = shop.git("commit-tree", "HEAD^{tree}", "-p", feature, "-p", start, "-m", "Look like a merge")
    shop.git("reset", "-q", "--hard", borrowed)
    shop.git("switch", "-qc", "work")
    assert "test-failed" in shop.replace(*HARMLESS).verify().rules
    assert not runs_apart(shop)

    shop.git("switch", "-qfC", "main", feature)
    shop.append("tests/test_prices.py", "def test_none():\n    assert prices.total(250, 0) == 0").commit()
    shop.git("switch", "-qc", "rename")
    for path in ("shop/prices.py", "tests/test_prices.py"):
        shop.write({path: (shop.root / path).read_text().replace("total(", "cost(")})
    verdict = shop.verify()
    assert verdict.verdict == "READY", verdict
    assert len(runs_apart(shop)) == 1


def test_an_approval_is_merged_only_on_the_remotes_word_and_is_then_spent(shop):
    with_remote(shop)
    approved = new_prices(shop)
    assert shop.ohx("approve-tests", "--yes").returncode == 0
    shop.git("update-ref", "refs/remotes/origin/main", approved)
    shop.git("switch", "-qc", "work")
    verdict = shop.replace(*HARMLESS).verify()
    assert verdict.verdict == "BLOCKED" and "did not confirm" in repr(verdict.data["warnings"])

    shop.git("push", "-q", "origin", "main")
    assert shop.verify().verdict == "READY"

    shop.git("switch", "-qf", "main")
    shop.git("revert", "--no-edit", approved)
    assert shop.ohx("approve-tests", "--yes").returncode == 0
    shop.git("push", "-q")
    shop.git("switch", "-qc", "again")
    new_prices(shop)
    assert shop.verify().verdict == "BLOCKED"


def test_a_contract_and_a_task_of_a_branch_hold_for_no_other(shop):
    shop.git("switch", "-qc", "work")
    new_prices(shop)
    assert shop.ohx("accept", "--yes").returncode == 0
    shop.write({"tests/test_rights.py": RIGHTS["tests/test_rights.py"]}).commit()
    task = ("--title", "Rights", "--acceptance", "tests/test_rights.py", "--branch", "work", "--accept")
    assert shop.ohx("contract", "new", *task).returncode == 0
    shop.git("branch", "renamed")
    assert shop.verify("renamed").data["tasks"][0]["id"] == "rights"
    shop.git("reset", "-q", "--hard", "HEAD~")
    verdict = shop.verify()
    assert verdict.verdict == "BLOCKED" and {f["path"] for f in verdict.data["findings"]} == {
        "tests/test_rights.py"
    }

    shop.git("switch", "-qc", "hotfix", "main")
    assert shop.replace(*HARMLESS).verify().verdict == "READY"
