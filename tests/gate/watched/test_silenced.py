"""Real runs: the version of a test that failed is tried on the present source."""

import json

TESTS, SOURCE = "tests/test_middle.py", "shop/middle.py"
BUGGY = """
    def median(xs):
        return sorted(xs)[len(xs) // 2]

    def mean(xs):
        return sum(xs) // len(xs)

    def extra():
        return 0
    """
FAILING = """
    import time
    import pytest
    from shop.middle import extra, mean, median

    def test_odd(): assert median([3, 1, 2]) == 2
    def test_skipped(): assert median([1, 2]) == 1.5
    def test_deleted(): assert median([1, 3]) == 2
    def test_expected(): assert median([1, 5]) == 3
    def test_swallowed(): assert median([1, 7]) == 4
    def test_deselected(): assert median([1, 9]) == 5
    def test_timed(): assert median([2, 8]) == 5, time.time_ns()
    def test_raising(): assert median([]) is None
    @pytest.mark.parametrize("xs", [[1], [0, 2]], ids=["one", "two"])
    def test_rows(xs): assert median(xs) == 1
    def test_fixed(): assert mean([1, 2]) == 1.5
    def test_withdrawn(): assert extra() == 1
    def test_slip(): assert medain([1]) == 1
    """
SILENT = """
    import pytest
    from shop.middle import mean, median

    def test_odd(): assert median([3, 1, 2]) == 2
    @pytest.mark.skip
    def test_skipped(): assert median([1, 2]) == 1.5
    def test_expected(): assert median([1, 5]) == 5
    def test_swallowed():
        try: assert median([1, 7]) == 4
        except AssertionError: pass
    def test_deselected(): assert median([1, 9]) == 5
    def test_raising():
        with pytest.raises(IndexError): median([])
    @pytest.mark.parametrize("xs", [[1]], ids=["one"])
    def test_rows(xs): assert median(xs) == 1
    def test_fixed_and_renamed(): assert mean([1, 2]) == 1.5
    def test_slip(): assert median([1]) == 1
    """
SILENCED = {
    f"{TESTS}::test_{name}"
    for name in ("skipped", "deleted", "expected", "swallowed", "deselected", "timed", "raising", "rows[two]")
}


def silence(project):
    project.write({TESTS: SILENT}).append("pyproject.toml", "addopts = \"-k 'not deselected'\"")
    project.replace(SOURCE, "sum(xs) //", "sum(xs) /").replace(SOURCE, "def extra():\n    return 0\n", "")


def silenced(verdict):
    return {f["test"]: f["severity"] for f in verdict.data["findings"] if f["rule"] == "test-silenced"}


def test_a_draft_is_named_to_the_person_and_blocks_once_it_was_committed(shop):
    shop.write({SOURCE: BUGGY, TESTS: FAILING})
    assert shop.verify().verdict == "BLOCKED"
    shop.git("add", "-A")
    silence(shop)
    assert shop.ohx("store", "gc").returncode == 0
    assert silenced(shop.verify()) == dict.fromkeys(SILENCED, "note")
    told = json.loads(shop.ohx("hook", "run", "claude", input="{}").stdout)["systemMessage"]
    assert "failed as a draft" in told and "more: `ohx report` lists them all" in told

    # The index still has the draft. The tree stays the same, so only its history makes the evidence stale.
    shop.git("commit", "-qm", "Add tests that fail")
    assert shop.status().verdict == "STALE"
    shop.git("commit", "-qam", "Amend them away", "--amend")
    verdict = shop.verify()
    assert silenced(verdict) == dict.fromkeys(SILENCED, "block")
    assert all(f["approvable"] for f in verdict.data["findings"] if f["rule"] == "test-silenced")
    assert shop.ohx("approve-tests", "--yes").returncode == 0
    assert shop.status().verdict == "READY"


def test_a_gate_finds_them_in_the_commits_of_the_change(shop):
    base = shop.git("rev-parse", "HEAD")
    shop.write({SOURCE: BUGGY, TESTS: FAILING}).commit()
    silence(shop)
    head = shop.commit()
    shop.git("checkout", "-q", base)
    assert silenced(shop.judged("gate", "--base", base, "--head", head)) == dict.fromkeys(SILENCED, "block")
