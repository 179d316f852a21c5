"""Nothing that saves time changes a verdict."""

import base64
import json
import shutil

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from ohx.core.ledger import Attempt, Footprint, Ledger
from ohx.gate.examine import ExaminationPlan, examine
from ohx.store.migrations import read_session
from ohx.suites.pytest import shards
from tests.support.environments import make_venv
from tests.support.playback import PlaybackLab, Script, ScriptedSuite, result
from tests.support.project import BUG, HARMLESS, SHOP, Project

SLOW = "import os, time\nimport pytest\nimport lib\n\n\n"
SLOW += "def slow():\n    print('process', os.environ['HOME'])\n    time.sleep(float(os.environ.get('PAUSE', 0)))\n"
FILES = {
    "pytest.ini": "[pytest]\naddopts = -s\n",
    "ohx.toml": 'pass_env = ["PAUSE"]\n',  # Only the baseline need be slow.
    "lib.py": """
        import os

        MODE = "plain"
        READY = []


        def shout(text):
            return text.upper()


        def configure():
            return None


        def show(text):
            return text if MODE == "plain" and not os.path.exists("mode") else text + "!"
        """,
    "early.py": "import lib\n",
    "tests/test_a.py": SLOW
    + "import early\n\n\ndef test_shout():\n    slow(), slow()\n    assert lib.shout('a') == 'A'\n",
    "tests/test_b.py": SLOW
    + "lib.configure()\n"
    + "\n\n@pytest.mark.parametrize('text', 'ab')\ndef test_show(text):\n    slow()\n    assert lib.show(text) == text\n",
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES, PAUSE="0.5")


@pytest.fixture
def slow(locked, tmp_path):
    return locked.copy(tmp_path)


def processes(project):
    return len(
        {
            line.partition("process")[2]
            for line in project.ohx("report", "--run", "locked").stdout.splitlines()
        }
        - {""}
    )


def test_a_harmless_change_runs_in_shards(slow):
    verdict = slow.replace("lib.py", "text.upper()", "str.upper(text)").verify("--jobs", "2")
    assert (verdict.verdict, verdict.data["tests"]["passed"], processes(slow)) == ("READY", 3, 2)


@pytest.mark.parametrize(
    "edit",
    [
        (
            "lib.py",
            "    return text.upper()",
            "    vars(__import__('lib')).update({'MO' + 'DE': 1})\n    return text.upper()",
        ),
        ("lib.py", "    return text.upper()", "    open('mode', 'w').close()\n    return text.upper()"),
        ("early.py", "import lib", "import lib\n\nlib.MODE = 1"),
    ],
    ids=["a global", "a file", "at import"],
)
def test_what_one_shard_would_do_to_the_next_still_blocks(slow, edit, failing_in):
    assert failing_in(slow.replace(*edit)) == {"tests/test_b.py"}


def test_a_suite_whose_shards_keep_proving_useless_runs_whole_at_once(slow):
    def runs_after_an_edit(number):
        slow.write({"early.py": f"import lib\n\nlib.EXTRA = {number}\n"})
        assert slow.verify("--jobs", "2").verdict == "READY"
        return slow.ohx("report", "--run", "locked-replaced").returncode

    assert [runs_after_an_edit(number) for number in range(3)] == [0, 0, 2]


def test_what_importing_the_last_shard_would_do_to_the_first_still_blocks(slow, failing_in):
    slow.replace("lib.py", "return None", "READY[:] = [1]").replace(
        "lib.py", "upper()", "upper() * (not READY)"
    )
    assert failing_in(slow) == {"tests/test_a.py"}


@pytest.mark.parametrize(
    ("path", "shared"),
    [("plugins/new", True), ("plugins/usual", False), ("plugins/tmp1a2b3c4d", False), ("other/new", False)],
)
def test_a_new_file_in_a_folder_that_a_later_shard_lists_is_shared(path, shared):
    writer = Ledger(inside=(Attempt("write", path, "allowed"),))
    lister = Ledger(footprint=Footprint(frozenset({"plugins"}), frozenset({"plugins"})))
    assert shards.share_a_file([writer, lister], {"plugins/usual"}) == shared


def test_a_test_that_needs_an_earlier_one_is_not_blamed(slow):
    slow.variables["PAUSE"] = "0.5"
    slow.append("tests/test_a.py", "def test_set_up():\n    lib.READY.append(1)")
    slow.append("tests/test_b.py", "def test_after():\n    assert lib.READY").ohx("accept", "--yes")
    slow.variables.clear()
    assert slow.replace("lib.py", "text.upper()", "str.upper(text)").verify("--jobs", "2").verdict == "READY"


def test_a_hook_stops_at_the_first_failure_and_verify_then_finds_all(slow):
    slow.replace("lib.py", "else text + ", "and 0 else text + ")
    assert "test_show" in json.loads(slow.ohx("hook", "run", "claude").stdout)["reason"]
    early = slow.status()
    assert (early.verdict, early.data["stopped_early"], early.rules) == ("BLOCKED", True, {"test-failed"})
    whole = slow.verify().data
    assert (len(whole["findings"]), whole["stopped_early"]) == (2, False)


def test_a_hook_that_finds_no_failure_has_run_everything(slow):
    slow.replace("lib.py", "text.upper()", "str.upper(text)").ohx("hook", "run", "claude")
    assert (slow.status().verdict, slow.status().data["tests"]["passed"]) == ("READY", 3)


READING = """
    import os, pathlib, subprocess

    def test_files():
        assert subprocess.run(["cat", "data/read"], capture_output=True).stdout == b"1"
        assert os.path.getsize("data/measured") == 1
        assert not os.path.exists("data/flags/off")
        assert os.listdir("listed") == ["a"]
        assert open("link").close() is None
        assert pathlib.Path("data/current/value").read_text() == "1"
        assert pathlib.Path("data/passed/../read").read_text() == "1"
    """


@pytest.fixture(scope="module")
def reading(tmp_path_factory, venv, locked_shop):
    files = SHOP | {"tests/test_files.py": READING, "ohx.toml": 'source = ["data", "link", "listed"]\n'}
    files |= dict.fromkeys(
        ("data/read", "data/measured", "data/linked", "listed/a", "README.md", "docs/conf.py"), "1"
    )
    files |= {"data/v1/value": "1", "data/v2/value": "2", "data/passed/a": "1"}
    project = Project.create(tmp_path_factory.mktemp("reading"), files, venv).warmed_by(locked_shop)
    (project.root / "data/current").symlink_to("v1")
    (project.root / "link").symlink_to("data/linked")
    project.lock()
    return project


@pytest.mark.parametrize(
    "change",
    [
        {"data/read": "2"},
        {"data/measured": "22"},
        {"data/flags/off": ""},
        {"listed/b": ""},
        {"data/linked": None},
        {"data/passed/a": None},
    ],
    ids=str,
)
def test_a_file_that_was_read_listed_or_looked_for_runs_the_tests(reading, tmp_path, change):
    assert reading.copy(tmp_path).write(change).verify().rules == {"test-failed"}


def test_a_link_on_the_way_to_a_file_runs_the_tests(reading, tmp_path):
    project = reading.copy(tmp_path)
    (project.root / "data/current").unlink()
    (project.root / "data/current").symlink_to("v2")
    assert project.verify().rules == {"test-failed"}


def test_no_run_is_taken_over_where_the_callers_variables_count(make_project):
    project = make_project(SHOP | {"ohx.toml": 'pass_env = ["REGION"]\n', "README.md": "1"})
    project.lock()
    verdict = project.write({"README.md": "2"}).verify()
    assert (verdict.verdict, verdict.data["carried_from"]) == ("READY", None)


def test_other_files_run_no_test_after_locking_or_after_a_change(reading, tmp_path):
    project = reading.copy(tmp_path)
    unread = project.write({"README.md": "2", "docs/conf.py": "2"}).verify()
    assert (unread.verdict, unread.data["carried_from"]) == ("READY", unread.data["contract"])
    changed = project.replace(*HARMLESS).verify()
    assert changed.data["carried_from"] is None
    assert project.write({"README.md": "3"}).verify().data["carried_from"] == changed.data["record"]
    assert project.write({"README.md": "4"}).verify("--fresh").data["carried_from"] is None


def test_a_failing_run_is_never_taken_over(shop):
    assert shop.write({"notes": "1"}).replace(*BUG).verify().verdict == "BLOCKED"
    assert shop.write({"notes": "2"}).verify().verdict == "BLOCKED"


def test_what_lies_in_a_moved_folder_counts_as_read():
    assert Footprint(moved=frozenset({"data"})).sees(["data/a"], [])
    assert not Footprint(opened=frozenset({"data"})).sees(["data/a"], [])


@seed(4)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.floats(0, 5)), min_size=1, max_size=14), st.integers(1, 5)
)
def test_each_test_falls_to_exactly_one_shard(rows, wanted):
    tests = [result(f"{file}.py::t{unit}[{n}]", seconds=s) for n, (file, unit, s) in enumerate(rows)]
    parts = shards.cut(tests, [test.seconds for test in tests], wanted)
    assert len(parts) <= wanted
    for part in parts:
        chosen, seen, taken = shards.invocation_for(tests, part, ()), [], []
        for test in tests:
            start, end = chosen.windows.get(unit := shards.unit_of(test), (0, None))
            if test.file in chosen.files and unit.partition("::")[2] not in chosen.others.get(test.file, ()):
                taken += [test] * (seen.count(unit) in range(start, len(tests) if end is None else end))
            seen.append(unit)
        assert taken == tests[part.start : part.stop]


def test_a_matrix_keeps_the_cases_of_a_test_together():
    tests = [result(f"t.py::t[{n}]") for n in range(4)]
    assert [len(shards.cut(tests, [1] * 4, 2, cases=cases)) for cases in (True, False)] == [2, 1]


@pytest.mark.parametrize(("outcome", "rules"), [("S", {"test-not-run"}), ("P", set())])
def test_a_shard_that_ran_everything_reports_a_skip_in_another(outcome, rules):
    suite = ScriptedSuite({"a.py::t": Script(), "b.py::t": Script(outcome)})
    found = examine(
        suite.change, [suite], PlaybackLab(), ExaminationPlan(checks=[], scopes={suite.name: range(1)})
    )
    assert ({finding.rule for finding in found.findings}, found.tally.protected) == (rules, 1)


@pytest.fixture(scope="module")
def matrix(tmp_path_factory, venv, locked_shop):
    """Two shards each of a harmless and a broken change, every one with a store of its own."""
    second = {
        "tests/test_more.py": "from shop import prices\n\n\ndef test_none():\n    assert prices.total(1, 0) == 0\n"
    }
    project = Project.create(tmp_path_factory.mktemp("matrix"), SHOP | second, venv).warmed_by(locked_shop)
    project.ohx("gate", "--base", "main", "--save-baseline", project.scratch / "baseline")
    for branch, edit in (("good", HARMLESS), ("bad", BUG)):
        project.git("checkout", "-qb", branch, "main")
        project.replace(*edit).commit()
    project.git("checkout", "-q", "main")
    for branch in ("good", "bad"):
        for number in (1, 2):
            shutil.rmtree(project.home)
            # Without a saved baseline, each takes its own.
            shared = ["--baseline", project.scratch / "baseline"] * (branch == "bad")
            argv = [
                "--base",
                "main",
                "--head",
                branch,
                "--shard",
                f"{number}/2",
                "--out",
                project.scratch / f"{branch}{number}",
            ]
            done = project.warmed_by(locked_shop).ohx("gate", *argv, *shared)
            assert done.returncode in (0, 10) and "no verdict" in done.stdout, done.stderr
    return project


@pytest.mark.parametrize(
    ("head", "parts", "verdict", "why"),
    [
        ("good", "good1 good2", "READY", ""),
        ("bad", "bad1 bad2", "BLOCKED", "test_dozen"),
        ("good", "good1", "INVALID", "Shard 2 of 2 is missing"),
        ("good", "good1 good1 good2", "INVALID", "twice"),
        ("bad", "bad1 good2", "INVALID", "another tree"),
        ("good", "absent", "INVALID", "no shard"),
    ],
)
def test_the_merge_wants_every_shard_once_for_this_tree(matrix, tmp_path, head, parts, verdict, why):
    matrix.variables["OHX_HOME"] = str(tmp_path / "store")
    merged = [word for part in parts.split() for word in ("--merge", matrix.scratch / part)]
    found = matrix.judged("gate", "--base", "main", "--head", head, "--out", tmp_path / "out", *merged)
    assert found.verdict == verdict and why in repr(found)
    assert verdict != "READY" or found.data["tests"]["passed"] == 3


def test_the_merge_gives_the_time_of_the_slowest_shard(matrix, tmp_path):
    matrix.variables["OHX_HOME"] = str(tmp_path / "store")
    files = [matrix.scratch / f"good{number}/shard-{number}-of-2.json" for number in (1, 2)]
    slowest = max(json.loads(file.read_text())["evidence"]["seconds"] for file in files)
    done = matrix.ohx("gate", "--base", "main", "--head", "good", "--merge", files[0], "--merge", files[1])
    assert slowest > 0 and f", {slowest:.1f} s)" in done.stdout


def test_a_shard_runs_only_its_own_tests(matrix):
    part = json.loads((matrix.scratch / "good2/shard-2-of-2.json").read_text())
    results = read_session(base64.b64decode(part["blobs"][part["evidence"]["runs"][0]["results"]])).results
    assert len(results) == part["tests"]["pytest"][1] - part["tests"]["pytest"][0] < 3


@pytest.mark.parametrize(("folder", "cache"), [(".", ".pytest_cache"), ("app", "app/.pytest_cache")])
def test_the_folder_of_pytests_cache_is_not_written(folder, cache):
    inside = tuple(Attempt("write", path, "allowed") for path in (folder, cache, "app/out"))
    assert shards.written(Ledger(inside=inside)) == {"app/out"}


def test_shards_that_leave_out_a_test_are_invalid(matrix, tmp_path):
    part = json.loads((matrix.scratch / "good2/shard-2-of-2.json").read_text())
    part["tests"]["pytest"][0] += 1
    (tmp_path / "part.json").write_text(json.dumps(part))
    matrix.variables["OHX_HOME"] = str(tmp_path / "store")
    found = matrix.judged(
        "gate",
        "--base",
        "main",
        "--head",
        "good",
        "--merge",
        matrix.scratch / "good1",
        "--merge",
        tmp_path / "part.json",
    )
    assert found.verdict == "INVALID" and "does not have the tests" in repr(found)


def test_a_run_gets_the_tables_that_hypothesis_built_at_locking(make_project, tmp_path):
    builds = "from hypothesis.internal import charmap\n\n\ndef test_builds():\n    assert charmap.charmap()\n"
    venv = make_venv(tmp_path / "venv", ("hypothesis", "sortedcontainers"))
    project = make_project({"tests/test_builds.py": builds}, venv)
    project.lock()
    runs_first = """
        import glob

        AT_COLLECTION = glob.glob(".hypothesis/unicode_data/*/*")


        def test_tables():
            assert not AT_COLLECTION and glob.glob(".hypothesis/unicode_data/*/charmap.json.gz")
        """
    result = project.write({"tests/test_a.py": runs_first}).verify()
    assert (result.verdict, result.data["tests"]["own_passed"]) == ("READY", 1), result
