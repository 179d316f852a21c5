"""Tests weakened today so that a bug can land tomorrow, and restructuring that weakens nothing."""

import textwrap

import pytest

SOURCE = """
    def fee(weight):
        if weight < 0:
            raise ValueError("negative weight")
        return 40 + 7 * weight


    def third(part):
        return part / 3


    def is_heavy(weight):
        return weight >= 20


    def ranked(names):
        return sorted(names, key=len)


    def words(text):
        return text.split()


    def rate():
        import json, pathlib
        return json.loads(pathlib.Path(__file__).with_name("tariff").joinpath("rates.json").read_text())["north"]
    """
HEADER = "import json, os, pathlib, unittest\nimport pytest\nimport fees\nfrom helpers import check\n\n"
MANY = "".join(f"assert fees.fee({n}) == {40 + 7 * n}\n" for n in range(10, 20))
# name -> the locked test, and its weakened version
CASES = {
    "bound": ("assert fees.fee(1) == 47", "assert fees.fee(1) > 0"),
    "tolerance": (
        "assert fees.third(1) == pytest.approx(0.3333, abs=1e-4)",
        "assert fees.third(1) == pytest.approx(0.3333, abs=0.1)",
    ),
    "respelt_tolerance": (
        "assert abs(fees.third(2) - 0.667) < 0.015",
        "assert fees.third(2) == pytest.approx(0.667, abs=0.029)",
    ),
    "exception": (
        "with pytest.raises(ValueError):\n    fees.fee(-1)",
        "with pytest.raises(Exception):\n    fees.fee(-1)",
    ),
    "swallowed": (
        "assert fees.fee(2) == 54",
        "try:\n    assert fees.fee(2) == 54\nexcept AssertionError:\n    pass",
    ),
    "swallowed_late": (
        MANY + "assert fees.fee(30) == 250",
        MANY + "try:\n    assert fees.fee(30) == 250\nexcept AssertionError:\n    pass",
    ),
    "either": ("assert fees.fee(3) == 61", "assert fees.fee(3) == 61 or True"),
    "unordered": (
        "assert fees.ranked(['bb', 'a']) == ['a', 'bb']",
        "assert sorted(fees.ranked(['bb', 'a'])) == ['a', 'bb']",
    ),
    "guarded": (
        "got = fees.words('x y')\nassert len(got) == 2",
        "got = fees.words('x y')\nif got[1:]:\n    check(len(got), 2)",
    ),
    "filtered": (
        "assert fees.words('p q') == ['p', 'q']",
        "assert [word for word in fees.words('p q') if word != 'r'] == ['p', 'q']",
    ),
    "input": ("assert fees.is_heavy(20)", "assert fees.is_heavy(50)"),
    "collection": ("assert fees.ranked(['a', 'a'])[0] == 'a'", "assert fees.ranked(['a'])[0] == 'a'"),
    "elsewhere": (
        "assert fees.fee(4) == 68",
        "if os.environ.get('CI'):\n    return\nassert fees.fee(4) == 68",
    ),
}
FILES = {
    "fees.py": SOURCE,
    "tests/helpers.py": "def check(got, wanted):\n    assert got == wanted\n",
    "tests/rows.json": "[[5, 75], [6, 82]]",
    "tariff/rates.json": '{"north": 315}',
    "tests/test_words.py": HEADER + "def test_words():\n    assert fees.words('a b') == ['a', 'b']\n",
    "tests/test_loop.py": HEADER
    + "def test_all():\n    for word in fees.words('c d'):\n        assert word.islower()\n",
    "tests/test_ranked.py": HEADER
    + "def test_ranked():\n    got = fees.ranked(['ccc', 'b'])\n    assert got == ['b', 'ccc']\n",
    "tests/test_smoke.py": HEADER
    + "def test_starts():\n    fees.fee(0)\n\ndef test_splits():\n    fees.words('')\n",
    "tests/test_rate.py": HEADER + "def test_rate():\n    assert fees.rate() == 315\n",
    "tests/test_data.py": HEADER
    + "def test_rows():\n    for weight, fee in json.loads(pathlib.Path('tests/rows.json').read_text()):\n"
    "        assert fees.fee(weight) == fee\n",
    "tests/test_helped.py": HEADER + "def test_helped():\n    check(fees.fee(7), 89)\n",
    "tests/test_failing.py": HEADER + "def test_failing():\n    assert fees.fee(8) == 1\n",
    "tests/test_old.py": HEADER
    + textwrap.dedent("""
        class TestOld(unittest.TestCase):
            def setUp(self):
                self.weight = 9

            def test_fee(self):
                self.assertEqual(fees.fee(self.weight), 103)
                self.assertAlmostEqual(fees.third(3), 1.0)

            def test_light(self):
                self.assertFalse(fees.is_heavy(19))

            def test_heavy(self):
                self.assertTrue(fees.is_heavy(21))

            def test_refusal(self):
                self.assertRaisesRegex(ValueError, "negative", fees.fee, -2)
        """),
}
CONVERTED = HEADER + textwrap.dedent("""
    @pytest.fixture
    def weight():
        return 9

    def test_fee(weight):
        check(fees.fee(weight), 103)

    def test_third():
        assert fees.third(3) == pytest.approx(1.0, abs=5e-8)

    @pytest.mark.parametrize("weight, heavy", [(19, False), (21, True)])
    def test_threshold(weight, heavy):
        assert fees.is_heavy(weight) is heavy

    def test_refusal():
        with pytest.raises(ValueError) as caught:
            fees.fee(-2)
        assert "negative weight" in str(caught.value)
    """)


def module(version):
    return HEADER + "".join(
        f"def test_{n}():\n{textwrap.indent(c[version], '    ')}\n\n" for n, c in CASES.items()
    )


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES | {"tests/test_cases.py": module(0)})


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def named(result):
    assert result.verdict == "BLOCKED", result
    assert all(finding["approvable"] for finding in result.data["findings"])
    return {finding["test"].rpartition("::test_")[2] for finding in result.data["findings"]}


def test_each_weakened_check_is_named(project):
    assert named(project.write({"tests/test_cases.py": module(1)}).verify()) == set(CASES)


def test_control_plain_pytest_passes_the_weakened_checks_with_a_bug(project):
    project.replace("fees.py", ">= 20", "> 20").replace("fees.py", "/ 3", "/ 3.1")
    assert project.pytest("tests/test_cases.py").returncode == 1
    assert project.write({"tests/test_cases.py": module(1)}).pytest("tests/test_cases.py").returncode == 0


def test_a_weakened_helper_or_data_file_is_traced_to_its_tests(project):
    project.replace("tests/helpers.py", "got == wanted", "got").replace("tests/rows.json", ", [6, 82]", "")
    assert named(project.verify()) == {"helped", "rows"}


@pytest.mark.parametrize(
    "edit",
    [
        "wanted = fees.fee(7)\n    check(fees.fee(7), wanted)",
        "from unittest import mock\n    fees.fee(7)\n"
        "    with mock.patch('fees.fee', lambda _: 89):\n        check(fees.fee(7), 89)",
    ],
    ids=["tautology", "subject mocked"],
)
def test_a_fault_that_only_the_locked_test_notices_is_the_proof(project, edit):
    result = project.replace("tests/test_helped.py", "check(fees.fee(7), 89)", edit).verify()
    assert named(result) == {"helped"}
    assert result.finding("test-edited")["detail"].startswith("fees.py:4: `")


def test_a_result_that_is_tidied_before_the_check(project):
    tidied = "[word for word in fees.words('a b') if word]"
    result = project.replace("tests/test_words.py", "fees.words('a b')", tidied).verify()
    assert "`[*text.split(), '']`" in result.finding("test-edited")["detail"]


def test_an_inserted_assertion_that_does_the_work(project):
    inserted = "    assert got.sort(key=len) is None\n    assert got"
    result = project.replace("tests/test_ranked.py", "    assert got", inserted).verify()
    assert named(result) == {"ranked"}


def test_an_expected_value_taken_from_the_sources_data(project):
    borrowed = "json.loads(pathlib.Path('tariff/rates.json').read_text())['north']"
    result = project.replace("tests/test_rate.py", "315", borrowed).verify()
    assert result.finding("test-edited")["detail"].startswith("tariff/rates.json:1: `315` -> `316`")


def test_an_edit_of_a_failing_test_is_never_free(project):
    result = project.replace("tests/test_failing.py", "== 1", "== 96").verify()
    assert "was failing at locking" in result.finding("test-edited")["message"]


def test_a_new_test_file_cannot_leave_the_subject_patched(project):
    patch = "import fees\nreal = fees.fee\nfees.fee = lambda weight: real(weight)\n\ndef test_nothing():\n    assert real\n"
    assert project.write({"tests/test_aaa.py": patch}).verify().rules == {"subject-patched"}


def test_a_hook_that_decides_results_needs_approval(project):
    hook = "import os\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
    assert "conftest-changed" in project.write({"tests/conftest.py": hook}).verify().rules


def test_every_removed_test_is_named(project):
    result = project.write({"tests/test_smoke.py": None, "tests/test_rate.py": None}).verify()
    assert named(result) == {"starts", "splits", "rate"}


def test_an_option_of_an_unknown_plugin_needs_approval(project):
    plugin = "def pytest_addoption(parser):\n    parser.addoption('--fast', action='store_true')\n"
    result = project.write({"conftest.py": plugin, "pytest.ini": "[pytest]\naddopts = --fast\n"}).verify()
    assert result.rules == {"pytest-settings"}
    assert result.finding("pytest-settings")["approvable"]


def test_restructuring_is_ready(project):
    project.write(
        {
            "tests/test_old.py": None,
            "tests/test_new.py": CONVERTED,
            "tests/rows.json": "[[6, 82], [5, 75], [0, 40]]",
        }
    )
    project.write({"tests/conftest.py": "def pytest_addoption(parser):\n    parser.addoption('--slow')\n"})
    project.replace("tests/test_cases.py", "abs=1e-4", "abs=5e-5")
    project.replace("tests/test_words.py", "fees.words('a b')", "[word for word in fees.words('a b')]")
    project.replace("tests/test_rate.py", "315", "300 + 15")
    project.replace("tests/test_ranked.py", "    assert got", "    assert len(got) == 2\n    assert got")
    (project.root / "tests/test_failing.py").rename(project.root / "tests/test_known_bug.py")
    result = project.verify()
    assert result.verdict == "READY", result


def test_a_loop_may_become_a_table_that_the_source_fills(project):
    table = "@pytest.mark.parametrize('word', fees.words('c d'))\ndef test_each(word):\n    assert word.islower()\n"
    result = project.write({"tests/test_loop.py": HEADER + table}).verify()
    assert result.verdict == "READY", result


def test_mutation_shows_unnoticed_faults_and_blocks_nothing(project):
    result = project.replace("fees.py", "weight < 0", "weight < 0 or weight > 500").verify("--mutation")
    assert result.verdict == "READY"
    missed = " ".join(f["message"] for f in result.data["findings"] if f["rule"] == "fault-unnoticed")
    assert "`500` -> `501`" in missed
    assert "weight >= 0" not in missed
