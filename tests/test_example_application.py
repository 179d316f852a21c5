"""The example application does what its README says."""

from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "notes"


def test_it_locks_with_no_venv_and_a_leak_beside_a_bump_is_blocked_by_its_test(make_project):
    files = (path for path in EXAMPLE.rglob("*") if path.is_file() and path.suffix != ".pyc")
    project = make_project({str(path.relative_to(EXAMPLE)): path.read_bytes() for path in files})
    project.variables = {"VIRTUAL_ENV": ""}
    assert project.lock()["protected"] == 2
    result = project.replace("requirements.txt", "0.5.1", "0.5.3").verify()
    assert result.verdict == "READY" and "sqlparse 0.5.1 -> 0.5.3" in repr(result)
    assert project.replace("notes/views.py", "owner=owner", "owner__gte=owner").verify().rules == {
        "test-failed"
    }
