"""Several suites under one contract, with real runs. `test_suite_policy.py` has what needs none."""

import pytest

from tests.support.project import SHOP

JOURNEY, JOBS, LIVE = "e2e/test_journey.py", "worker/tests/test_prices.py", "live/test_site.py"
WORKFLOW = """
    on: pull_request
    jobs:
      tests:
        runs-on: ubuntu-latest
        steps:
          - run: pytest -q
          - run: pytest tests/test_prices.py --cov=shop
          - run: pytest -c ci.ini tests/test_prices.py e2e --junitxml=out.xml
          - run: cd worker && pytest
          - run: pytest live
    """
APP = SHOP | {
    "pytest.ini": "[pytest]\ntestpaths = tests\n",
    ".github/workflows/ci.yml": WORKFLOW,
    "ci.ini": "[pytest]\nxfail_strict = true\n",
    "shop/post.py": "def fee(weight):\n    return weight * 2\n",
    # This fails on both sides, and only the second suite runs the code that it imports.
    "tests/test_post.py": "from shop import post\n\n\ndef test_rates():\n    assert post.fee(open('rates').read())\n",
    JOURNEY: """
        from shop import post


        def test_journey():
            assert post.fee(20) == 40
        """,
    "worker/pytest.ini": "[pytest]\nfilterwarnings = error\n",
    "worker/jobs.py": "def retries(kind):\n    return 3 if kind == 'mail' else 0\n",
    # Its own runner gives this test the same id as one of the main suite.
    JOBS: """
        import jobs


        def test_one():
            assert jobs.retries("mail") == 3
            assert jobs.retries("log") == 0
        """,
    LIVE: "import a_browser\n\n\ndef test_site():\n    assert a_browser.title() == 'Shop'\n",
}


@pytest.fixture(scope="module")
def locked(make_project):
    project = make_project(APP)
    project.said = project.ohx("init", "--lock-tests")
    assert project.said.returncode == 0, project.said.stderr
    return project


@pytest.fixture
def app(locked, tmp_path):
    return locked.copy(tmp_path)


def blocking(verdict):
    found = (each for each in verdict.data["findings"] if each["severity"] != "note")
    return {(each["rule"], each["test"] or each["path"]) for each in found}


def runs_of(project):
    report = project.ohx("report", "--format", "junit").stdout
    return {line.split('"')[1] for line in report.splitlines() if "<testsuite " in line} - {"ohx"}


def test_locking_counts_each_test_once_and_names_each_suite(locked):
    said = locked.said.stdout
    assert "4 tests protected" in said
    assert "Suite e2e: 1 test" in said and "Suite worker: 1 test, in worker" in said
    assert "The suite live (found in .github/workflows/ci.yml) is not run" in said


def test_a_refactor_in_one_suite_is_free_and_runs_no_other_suites_own_tests(app):
    app.replace("shop/post.py", "weight * 2", "2 * weight").replace(
        "worker/jobs.py", "3 if kind == 'mail' else 0", "0 if kind != 'mail' else 3"
    )
    verdict = app.replace(JOBS, "test_one", "test_retries").verify()
    assert (verdict.verdict, verdict.data["tests"]["passed"]) == ("READY", 4), verdict
    assert runs_of(app) == {"locked", "locked:e2e", "locked:worker", "own:worker"}
    gaps = {gap["kind"] for gap in verdict.data["not_verified"]}
    assert "suite-not-run" in gaps and "lines-not-executed" not in gaps


def test_mutation_counts_a_fault_that_any_suite_notices(app):
    verdict = app.replace("shop/post.py", "weight * 2", "2 * weight").verify("--mutation")
    assert "noticed 4 of 4 small faults" in verdict.finding("mutation-summary")["message"]
    assert "fault-unnoticed" not in {each["rule"] for each in verdict.data["findings"]}


def test_a_failure_names_its_suite_and_spares_the_namesake(app):
    verdict = app.replace("worker/jobs.py", "3 if", "2 if").verify()
    assert blocking(verdict) == {("test-failed", "worker:tests/test_prices.py::test_one")}
    assert verdict.data["tests"]["passed"] == 3


def test_each_way_to_weaken_a_further_suite_needs_approval(app):
    app.write({JOURNEY: None, LIVE: None, "worker/pytest.ini": "[pytest]\n", "ci.ini": "[pytest]\n"})
    app.replace(".github/workflows/ci.yml", "cd worker && pytest", "pytest")
    (app.root / "e2e").rmdir()
    verdict = app.replace(JOBS, '    assert jobs.retries("log") == 0\n', "").verify()
    assert blocking(verdict) == {
        ("test-removed", f"e2e:{JOURNEY}::test_journey"),
        ("test-edited", "worker:tests/test_prices.py::test_one"),
        ("test-edited", LIVE),
        ("pytest-settings", "worker/pytest.ini"),
        ("pytest-settings", "ci.ini"),
        ("ci-workflow", ".github/workflows/ci.yml"),
    }, verdict
    assert all(each["approvable"] for each in verdict.data["findings"] if each["severity"] != "note")


def test_control_plain_pytest_misses_that_a_further_suite_is_deleted(app):
    done = app.write({JOURNEY: None}).pytest("-q", "--deselect=tests/test_post.py")
    assert done.returncode == 0 and "2 passed" in done.stdout


def test_a_new_failing_test_in_a_further_suite_blocks(app):
    verdict = app.write({"worker/tests/test_new.py": "def test_new():\n    assert 1 + 1 == 3\n"}).verify()
    assert blocking(verdict) == {("own-test-failed", "worker:tests/test_new.py::test_new")}


def member(name):
    return {
        f"packages/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n',
        f"packages/{name}/src/{name}/__init__.py": f"NAME = {name!r}\n",
        f"packages/{name}/tests/__init__.py": "",
        f"packages/{name}/tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef size():\n    return 3\n",
        f"packages/{name}/tests/test_name.py": f"import {name}\n\n\ndef test_name(size):\n    assert len({name}.NAME) == size\n",
    }


def test_members_of_a_workspace_that_clash_in_one_run_are_all_protected(make_project):
    root = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["packages/*"]\n'}
    project = make_project(root | member("api") | member("web"))
    locked = project.lock()
    assert (locked["protected"], locked["unprotected"]) == (2, [])
    # Only the main suite, which had no test, can collect this one.
    verdict = project.write({"tests/test_top.py": "def test_top():\n    assert 1 + 1 == 3\n"}).verify()
    assert blocking(verdict) == {("own-test-failed", "tests/test_top.py::test_top")}


def test_listing_the_suites_of_a_locked_project_loses_no_test(shop):
    listed = """
        [suites.one]
        args = ["-k", "test_one"]

        [suites.dozen]
        folder = "tests"
        args = ["-k", "dozen"]
        """
    said = shop.write({"ohx.toml": listed}).ohx("accept", "--yes").stdout
    assert "2 tests protected" in said and "Suite dozen: 1 test, in tests" in said
    assert "::test_" not in said and "Newly protected" not in said
