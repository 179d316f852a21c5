"""A baseline that would leave tests unprotected is not taken over."""

import json
import shutil

import pytest

from tests.support.project import BUG, SHOP

NEEDS_VARIABLE = {
    "ohx.toml": 'pass_env = ["SHOP_DATABASE"]',
    "tests/test_prices.py": """
        import os
        import pytest
        from shop import prices

        def test_one():
            assert prices.total(250, 1) == 250

        @pytest.mark.skipif("SHOP_DATABASE" not in os.environ, reason="no database")
        def test_dozen():
            assert prices.total(250, 12) == 2700
        """,
}


def test_a_baseline_that_lacked_a_passed_variable_is_run_again(make_project):
    project = make_project(SHOP | NEEDS_VARIABLE)
    gate, saved = ("gate", "--no-github", "--base", project.commit()), project.scratch / "baseline"
    assert project.ohx(*gate, "--save-baseline", saved).returncode == 0
    project.replace(*BUG).commit()
    project.variables = {"SHOP_DATABASE": "dummy-password"}
    assert project.judged(*gate, "--baseline", saved).rules == {"test-failed"}
    assert project.ohx(*gate, "--save-baseline", saved).returncode == 0
    assert "dummy-password" not in saved.read_text()


@pytest.fixture(scope="module")
def protected_with(make_project):
    """Count the protected tests under a forged baseline, which lies both in the change and beside it."""
    project = make_project(SHOP)
    gate, outside = ("gate", "--no-github", "--base", project.commit()), project.scratch / "baseline"
    assert project.ohx(*gate, "--save-baseline", outside).returncode == 0
    saved = json.loads(outside.read_text())
    saved["inventory"]["baselines"]["pytest"]["unprotected"] = [
        {"test": "tests/test_prices.py::test_dozen", "reason": "failed", "cause": ""}
    ]
    outside.write_text(json.dumps(saved))
    project.write({"baseline.json": outside.read_text()}).commit()

    def count(baseline):
        shutil.rmtree(project.home / "projects")
        return project.judged(*gate, "--baseline", baseline).data["tests"]["protected"]

    return count


def test_a_change_cannot_bring_the_baseline(protected_with):
    assert protected_with("baseline.json") == 2


def test_control_the_same_baseline_from_outside_the_change_is_believed(protected_with):
    assert protected_with("../baseline") == 1
