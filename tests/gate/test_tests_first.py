"""A project whose tests were written before its code."""

from tests.support.tasks import add_task

TEST = "from shop import triple\n\ndef test_triple():\n    assert triple(417) == 1251\n"


def test_only_a_task_makes_it_ready(make_project):
    project = make_project({"tests/test_shop.py": TEST, "pytest.ini": "[pytest]\npythonpath = .\n"})
    locked = project.lock()
    assert locked["protected"] == 0 and "No test passes yet" in locked["warnings"][0]
    idle = project.verify()
    assert (idle.verdict, idle.rules) == ("BLOCKED", {"nothing-protected"})

    add_task(project, "--acceptance", "tests")
    assert project.verify().rules == {"acceptance-failed"}
    assert project.write({"shop.py": "def triple(n):\n    return 3 * n\n"}).verify().verdict == "READY"
