"""Which suites ohx finds, and how it judges their settings. Nothing is started."""

import textwrap
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ohx.checks.python.edits import idle_suites
from ohx.checks.settings import ohx_settings
from ohx.core.codec import to_plain
from ohx.core.contract import Agreement, Baseline
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.core.results import Interruption, Session
from ohx.core.suites import IdleSuite
from ohx.formats.settings import read_settings
from ohx.gate.found_suites import Search
from ohx.gate.suite_layout import test_modules as modules_of
from ohx.suites.pytest.change import Facts
from ohx.suites.suite import LockedTests, Locking
from tests.support.playback import result
from tests.support.settings_pairs import change_of

TEST = "def test_a():\n    assert 1\n"
INI = {"pytest.ini": "[pytest]\ntestpaths = tests\n", "tests/test_a.py": TEST, "e2e/test_b.py": TEST}
MEMBERS = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]\n',
    **{f"libs/{name}/pyproject.toml": "" for name in ("one", "two", "old", "untested")},
    **{f"libs/{name}/tests/test_{name}.py": TEST for name in ("one", "two", "old")},
}


def workflow(*commands, on="pull_request", job=""):
    steps = "".join(f"      - run: {command}\n" for command in commands)
    return {".github/workflows/ci.yml": f"on: {on}\njobs:\n  test:\n{job}    steps:\n{steps}"}


def search(files, hanging=()):
    """Each module that a run would collect has one passing test. Return the suites, the idle ones and the runs."""
    terms, lab = change_of({}, {}).contract.terms, SimpleNamespace(runs=[])
    content = {path: text.encode() for path, text in files.items()}
    project = Locking(
        tree=content, tracked=content.keys(), read=content.get, layout=terms.layout,
        settings=read_settings(content.get, "")[1], environment=terms.environment, guessed_roots=(), variables=(),
    )  # fmt: skip

    def lock(locking):
        modules = sorted(modules_of(locking))
        results = tuple(result(f"{path}::test_a") for path in modules)
        results = tuple(each for each in results if each.id not in locking.layout.left_out)
        stop = Interruption("it hung") if set(hanging) & set(modules) else None
        lab.runs.append(SimpleNamespace(session=Session(results, interruption=stop)))
        if stop:
            raise SetupError("baseline-incomplete", "It hung.", "")
        return LockedTests(Baseline(results=results, facts=to_plain(Facts(used=frozenset(modules)))), None)

    running, idle = Search(project, lab, lock).suites()
    suites = {each.name: (each.folder, *each.candidate.asked.args) for each in running}
    return suites, [each.name for each in idle], len(lab.runs)


@pytest.mark.parametrize(
    "declared",
    [
        workflow("pytest", "pytest e2e"),
        workflow("uv run coverage run -m pytest -n auto tests e2e --cov-report=xml"),
        workflow("make e2e") | {"Makefile": "e2e:\n\tpytest -q e2e/\n"},
        workflow("pytest ${{ matrix.suite }}", job="    strategy: {matrix: {suite: [tests, e2e]}}\n"),
        {"tox.ini": "[testenv]\ncommands = pytest\n[testenv:e2e]\ncommands = pytest {posargs:e2e}\n"},
    ],
)
def test_a_command_with_tests_of_its_own_is_a_suite(declared):
    assert search(INI | declared) == ({"": ("",), "e2e": ("", "e2e")}, [], 2)


@pytest.mark.parametrize(
    "declared",
    [
        workflow("pytest -x --cov=shop", "pytest tests/test_a.py", 'pytest -m "not slow" tests'),
        workflow("cd tests && pytest"),
        workflow("pytest --collect-only e2e", "pytest e2e || true", "pytest absent"),
        workflow("pytest e2e", on="{schedule: [{cron: 0 0 * * *}]}"),
        workflow("pytest e2e") | {"ohx.toml": 'pytest_args = ["--ignore=e2e"]'},
    ],
)
def test_other_commands_cost_no_run(declared):
    assert search(INI | declared) == ({"": ("",)}, [], 1)


def test_a_marker_that_the_settings_deselect_is_tried():
    deselecting = {"pytest.ini": "[pytest]\naddopts = -m 'not slow'\n"}
    assert search(INI | deselecting | workflow("pytest -m slow"))[2] == 2
    assert search(INI | workflow("pytest -m slow"))[2] == 1


def test_a_suite_that_never_ends_is_idle_and_the_main_one_is_refused():
    assert search(INI | workflow("pytest", "pytest e2e"), ["e2e/test_b.py"])[:2] == ({"": ("",)}, ["e2e"])
    with pytest.raises(SetupError):
        search(INI | workflow("pytest", "pytest e2e"), ["tests/test_a.py"])


def test_members_share_the_main_suite_unless_they_need_their_own():
    assert search(MEMBERS) == ({"": ("",)}, [], 1)
    own_settings = MEMBERS | {"libs/one/pyproject.toml": "[tool.pytest.ini_options]\nxfail_strict = true\n"}
    assert search(own_settings) == ({"": ("", "--ignore=libs/one"), "one": ("libs/one",)}, [], 2)
    by_glob = own_settings | {"pytest.ini": "[pytest]\ntestpaths = libs/*/tests\n"}
    assert search(by_glob)[0][""] == ("", "--ignore=libs/one", "libs")
    assert search(MEMBERS | INI)[0] == {"": ("",), "one": ("libs/one",), "two": ("libs/two",)}
    assert search(MEMBERS, ["libs/two/tests/test_two.py"])[1] == ["two"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('[suites."a b"]', "cannot be part of a test's id"),
        ('[suites.a]\nfolder = "x/../../other"', "has the `folder`"),
        ('[suites.a]\nservices = ["db"]', "unknown service `db`"),
        ('[suites.a]\nenv = { "A=B" = "1" }', "impossible variable"),
        ('[suites.a]\npath = "x"', "path"),
    ],
)
def test_a_bad_table_is_refused(table, said):
    with pytest.raises(SetupError, match=said):
        read_settings({"ohx.toml": table.encode()}.get, "")


DB = '[services.db]\nkind = "postgresql"\nenv = { URL = "{url}" }\n'
UNIT = '[suites.unit]\nargs = ["tests"]\n'


@pytest.mark.parametrize(
    ("before", "weakened", "innocent"),
    [
        (UNIT + "[suites.b]\nfolder = 'b'", UNIT, UNIT + "[suites.renamed]\nfolder = 'b/'\n[suites.more]"),
        (UNIT, '[suites.unit]\nargs = ["tests/unit"]', '[suites.unit]\nargs = ["-v", "tests"]'),
        (UNIT, UNIT + "env = { FAST = '1' }", UNIT + "runner = 'pytest'"),
        ("", '[suites.unit]\nargs = ["tests/unit"]', "[suites.all]"),
        (DB + UNIT, DB + UNIT + "services = []", DB + UNIT + "services = ['db']"),
        (DB, DB + "init = 'psql -f fake.sql'", DB + "[services.cache]\nkind = 'redis'"),
        (DB, "", "# The tests need it.\n" + DB),
        ("lend = ['a']", "lend = ['a', 'b']", ""),
        (
            "requirements = ['a.txt', 'b.txt']",
            "requirements = ['a.txt']",
            "requirements = ['b.txt', 'a.txt']",
        ),
        ("", "runner = 'unittest'", "runner = 'pytest'"),
        ("runner_args = ['a']", "runner_args = ['a.b']", "runner_args = ['-v', '2', 'a']"),
    ],
)
def test_ohx_settings_are_judged_by_meaning(before, weakened, innocent):
    def rules(after):
        return {
            finding.rule
            for finding in ohx_settings.check(change_of({"ohx.toml": before}, {"ohx.toml": after}))
        }

    assert (rules(weakened), rules(innocent)) == ({"ohx-settings"}, set())


SHARED = textwrap.dedent("""
    def test_total():
        assert 1

    class TestLive:
        def test_site(self):
            assert site() == 1
    """)


@pytest.mark.parametrize(
    ("weakened", "innocent"),
    [
        ({"live/test_a.py": None}, {"live/test_new.py": TEST}),
        ({"live/test_a.py": TEST + TEST}, {"live/test_a.py": f"# Why.\n{TEST}def test_b():\n    assert 2\n"}),
        ({"live/conftest.py": "collect_ignore = ['test_a.py']"}, {"docs/conftest.py": ""}),
        ({"live/pytest.ini": "[pytest]\naddopts = -k none"}, {"live/pyproject.toml": "[tool.ruff]"}),
        (
            {"tests/test_prices.py": SHARED.replace("class", "@skip\nclass")},
            {"tests/test_prices.py": SHARED.replace("test_total", "test_sum")},
        ),
    ],
)
def test_edits_of_a_suite_that_cannot_run_need_approval(weakened, innocent):
    tests = {"tests/test_prices.py": ("TestLive::test_site",)}
    idle = IdleSuite(name="live", origin="", cause="", files=frozenset({"live/test_a.py"}), tests=tests)

    def blocking(after):
        change = change_of({"live/test_a.py": TEST, "tests/test_prices.py": SHARED}, after)
        change.contract = Agreement(
            change.contract.terms, replace(change.contract.inventory, idle_suites=(idle,))
        )
        return [
            each.path for each in idle_suites.check(change) if isinstance(each, Finding) and each.liftable
        ]

    assert (blocking(weakened), blocking(innocent)) == (list(weakened), [])
