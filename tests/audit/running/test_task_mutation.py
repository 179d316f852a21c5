import pytest

from ohx.audit.running import run_check
from ohx.audit.running.results import NotRun, mutation_trial, within
from ohx.audit.running.scripts import python_in
from ohx.core.progress import no_progress
from tests.support.harbor import PLAIN, make_task

SOLVE = "#!/bin/sh\ncat > fee.py <<'EOF'\ndef free(n):\n    return n >= 10\nEOF\n"


@pytest.fixture
def mutation(tmp_path_factory, sandbox):
    def run(files, check=None):
        if check:
            script = f"python -c 'from fee import free; assert {check}' && echo 1 > /logs/verifier/reward.txt"
            files = files | {"tests/test.sh": script}
        return run_check(
            "mutation", make_task(tmp_path_factory.mktemp("task"), PLAIN | files), sandbox.name, no_progress
        )

    return run


def test_survivors_are_listed_at_their_lines_in_the_script(mutation):
    (flaw,) = mutation({"solution/solve.sh": SOLVE}, "free(10) and not free(2)").flaws
    assert (flaw.severity, flaw.rule, flaw.line) == ("medium", "SG027", 4)
    assert "4 of 5" in flaw.message
    assert flaw.detail == "solution/solve.sh:4: `10` -> `9`"


def test_good_tests_notice_faults_in_the_lines_that_a_solution_edits(mutation):
    files = {
        "environment/Dockerfile": "FROM python\nWORKDIR /app\nCOPY fee.py .\n",
        "environment/fee.py": "UNRELATED = 3\ndef free(n):\n    return n >= 99\n",
        "solution/solve.sh": "sed -i s/99/10/ fee.py",
    }
    trial = mutation(files, "free(10) and not free(9)")
    assert trial.ran and not trial.flaws and "5 of 5" in trial.said


def test_a_fault_that_changes_no_output_is_not_counted(mutation):
    script = """python3 -c "print('Lisbon', 48213)" > out.txt\npython3 <<EOF\nprint('done')\nEOF\n"""
    trial = mutation({"solution/solve.sh": script})
    assert not trial.flaws and "3 of 3" in trial.said and "Not counted: 1 fault" in trial.said


def test_without_python_or_a_failing_empty_submission_it_is_not_run(mutation):
    assert "any Python" in mutation({}).said
    trial = mutation({"solution/solve.sh": SOLVE, "tests/test.sh": "echo 1 > /logs/verifier/reward.txt"})
    assert not trial.ran and "empty submission passes" in trial.said


def test_ninety_per_cent_is_enough():
    survivor = [("a.py", 1, "x")]
    assert not mutation_trial(survivor, 10, 0).flaws
    assert mutation_trial(survivor, 9, 0).flaws


def test_nothing_starts_once_the_time_is_up():
    assert within(-1, str, [1, 2], "", no_progress) == []
    assert within(60, str, [1, 2], "", no_progress) == [(1, "1"), (2, "2")]
    with pytest.raises(NotRun, match="Time ran out before 2 more faults"):
        mutation_trial([("a.py", 1, "x")], 6, 2)
    assert mutation_trial([], 20, 2).ran


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("cat <<'E' > /app/a.py\nx = '$1'\nE\n", [(2, "x = '$1'\n")]),
        ("cd x && python3 - <<E\n\nif 1:\n  x = 1\nE\n", [(3, "if 1:\n  x = 1\n")]),
        ("if a; then\n  python -c 'x = 1'\nfi\n", [(2, "x = 1")]),
        ("cat > a.py <<E\nx = '$1'\nE\n", []),
        ("cat > a.json <<E\n[1]\nE\n", []),
        ("# python -c 'x = 1'\nsh -c 'ls'\n", []),
    ],
)
def test_python_in_scripts(script, found):
    assert [(each.line, each.code.decode()) for each in python_in(script.encode())] == found
