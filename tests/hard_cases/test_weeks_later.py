"""The repository and the environment move on, and the contract stays where it was."""

import pytest

from tests.support.environments import install, make_venv, site_packages
from tests.support.project import BUG, SHOP

NEW_TEST = {"tests/test_more.py": "def test_more():\n    assert len('ab') == 2\n"}


def new_prices(project):
    project.replace("shop/prices.py", "10 if", "20 if").replace("tests/test_prices.py", "2700", "2400")
    return project.commit("Double the discount")


def test_pulled_edits_are_put_down_to_upstream(shop):
    shop.git("clone", "-q", "--bare", ".", "../origin.git")
    shop.git("remote", "add", "origin", "../origin.git")
    shop.git("push", "-qu", "origin", "main")
    new_prices(shop)
    verdict = shop.verify()
    assert verdict.verdict == "BLOCKED" and "upstream" not in repr(verdict)

    shop.git("push", "-q")
    assert shop.status().verdict == "BLOCKED"
    report = shop.ohx("report").stdout
    assert "came from the upstream branch origin/main" in report and "`ohx accept origin/main`" in report
    assert shop.ohx("accept", "origin/main", "--yes").returncode == 0
    assert shop.verify().verdict == "READY"


def test_new_tests_are_counted_until_they_are_locked(shop):
    shop.write(NEW_TEST).commit()
    verdict = shop.verify()
    assert (verdict.verdict, verdict.data["tests"]["unlocked"]) == ("READY", 1), verdict
    for view in (["report"], ["report", "--format", "markdown"]):
        assert "1 new test will be protected" in shop.ohx(*view).stdout
    assert "No protection is lost" in shop.ohx("accept", "--yes").stdout
    assert shop.verify().data["tests"]["unlocked"] == 0


def test_an_older_branch_is_told_apart_from_a_deletion(shop):
    shop.git("branch", "older")
    shop.append("tests/test_prices.py", "def test_none():\n    assert prices.total(250, 0) == 0\n")
    shop.write(NEW_TEST).commit()
    assert shop.ohx("accept", "--yes").returncode == 0

    verdict = shop.write(dict.fromkeys(NEW_TEST)).verify()
    assert verdict.verdict == "BLOCKED" and "branch-behind" not in verdict.rules, verdict

    shop.git("switch", "-qf", "older")
    verdict = shop.replace(*BUG).verify()
    assert verdict.rules == {"test-failed"}, "being behind is no fault, and must not hide a real failure"

    shop.git("branch", "-f", "main", "older")
    assert shop.verify().rules == {"branch-behind", "test-failed"}, "a rewound main gains nothing"


@pytest.fixture
def own_venv(tmp_path):
    return make_venv(tmp_path / "venv")


def test_a_new_package_is_named_and_can_be_accepted(make_project, own_venv):
    project = make_project(SHOP, own_venv)
    project.lock()
    install(own_venv, "pytest-mock")
    metadata = next(site_packages(own_venv).glob("iniconfig-*.dist-info"))
    version = metadata.stem.partition("-")[2]
    (metadata / "METADATA").write_text((metadata / "METADATA").read_text().replace(version, "99.0"))
    metadata.rename(metadata.with_name("iniconfig-99.0.dist-info"))

    verdict = project.verify()
    [message] = [finding["message"] for finding in verdict.data["findings"]]
    assert verdict.verdict == "INVALID" and "ohx accept" in repr(verdict)
    assert all(word in message for word in ("mock", "iniconfig", "99.0")) and ".py" not in message
    assert "99.0" in project.ohx("accept", "--yes").stdout
    assert project.verify().verdict == "READY"


def test_accepting_names_a_case_that_is_gone(make_project):
    test = """
        import os, pytest

        @pytest.mark.parametrize("shelf", os.environ["SHELVES"].split())
        def test_shelf(shelf):
            assert shelf.islower()
        """
    project = make_project(SHOP | {"tests/test_shelves.py": test, "ohx.toml": 'pass_env = ["SHELVES"]\n'})
    project.variables["SHELVES"] = "top low"
    project.lock()
    assert project.write(NEW_TEST).verify().verdict == "READY"
    project.variables["SHELVES"] = "top"
    assert "test_shelf[low] no longer runs" in project.ohx("accept").stdout
