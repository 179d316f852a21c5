"""Each row: the locked settings, a weakening, and an innocent look-alike."""

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.settings_pairs import change_of, findings, judge

PYTEST = [
    ("", "addopts = -k 'not bulk'", "addopts = -ra -q --tb short"),
    ("", "addopts = -qm'not slow'", "markers = slow"),
    ("addopts = -m 'not a and not b'", "addopts = -m 'not a and not c'", "addopts = -m 'not b'"),
    ("", "addopts = --deselect tests/test_prices.py::test_total", "addopts = --durations 5"),
    ("", "addopts = --ignore=tests/unit", "addopts = --ignore=docs"),
    ("", "addopts = --ignore-glob *_cart.py", "addopts = tests"),
    ("", "addopts = --co", "addopts = --cov --color=yes"),
    ("", "addopts = -p no:warnings", "addopts = -p no:cacheprovider"),
    ("", "addopts = -p helper", "addopts = -n auto"),
    ("", "addopts = --reruns 3", "addopts = --reruns 0"),
    ("addopts = --cov-fail-under=90", "addopts = --cov-fail-under 80", "addopts = --cov-fail-under 95"),
    ("addopts = --strict-markers", "addopts = -v", "strict = true"),
    ("xfail_strict = true", "xfail_strict = true\naddopts = -o xfail_strict=false", "strict_xfail = True"),
    ("testpaths = tests", "testpaths = tests/unit", "testpaths = ./tests/ docs"),
    ("", "python_files = test_p*.py", "python_files = test_*.py check_*.py"),
    ("", "python_functions = test_c*", "python_functions = test_* check_*"),
    ("", "norecursedirs = unit", "norecursedirs = build .*"),
    ("filterwarnings = error", "filterwarnings = error\n  ignore::UserWarning", "addopts = -Werror"),
    (
        "filterwarnings = error",
        "filterwarnings = error\naddopts = -W ignore",
        "filterwarnings = error::Warning",
    ),
    (
        "filterwarnings = error::UserWarning",
        "filterwarnings = error::UserWarning\n  ignore:x",
        "filterwarnings = error\n  ignore::ImportWarning",
    ),
    ("timeout = 30", "timeout = 0", "addopts = --timeout=20"),
    ("addopts = --doctest-modules", "", "addopts = -v --doctest-modules"),
    ("", "doctest_optionflags = SKIP", "doctest_optionflags = REPORT_NDIFF"),
    ("", "plugin_skip_list = a", "asyncio_mode = auto"),
    ("", "addopts = --nomigrations", "addopts = --create-db -x --log-cli-level INFO"),
    ("addopts = --no-migrations", "addopts = --no-migrations --fast", "addopts = -l"),
    ("addopts = --contracts", "", "addopts = --contracts tests -v"),
    ("addopts = --profile ci", "addopts = --profile dev", "addopts = -q --profile=ci"),
    ("addopts = --mode=a --mode=b", "addopts = --mode=b --mode=a", "addopts = --mode a --mode b"),
    ("", "addopts = -qZ", "addopts = -qxl"),
    ("addopts = -p guard", "", "addopts = -pguard -p no:sugar"),
    (
        "addopts = --doctest-glob *.md --doctest-glob *.rst",
        "addopts = --doctest-glob *.md",
        "addopts = --doctest-glob *.rst --doctest-glob *.md --nbmake",
    ),
    (
        "addopts = --cov=shop --cov-fail-under=90",
        "addopts = --cov=shop.cart --cov-fail-under=90",
        "addopts = --cov=. --cov-fail-under=90",
    ),
    ("max_warnings = 3", "max_warnings = 4", "addopts = --max-warnings 0"),
    ("", "addopts = --splits 4 --group 1", "addopts = --splits 4 --group $GROUP"),
    ("examples = 100", "examples = 1", "addopts = -o examples=100"),
    ("verify_schema = true", "", "verify_schema = True\nlog_cli = true"),
    ("", "verify_schema = false", "junit_family = xunit2"),
    ("", "doctest_optionflags = FLOAT_CMP", "doctest_optionflags = FAIL_FAST"),
    ("required_plugins = a>=1", "", "required_plugins = a>=2 b"),
]
COVERAGE = [
    (
        "[report]\nfail_under = 90",
        "[report]\nfail_under = 89.5",
        "[report]\nfail_under = 90.0\nshow_missing = 1",
    ),
    ("[run]\nbranch = true", "[run]", "[run]\nbranch = True\nparallel = true"),
    ("[run]", "[run]\nomit = */cart.py", "[run]\nomit = tests/*, .venv/*"),
    ("[run]\nsource = shop", "[run]\nsource = shop.cart", "[run]\nsource_pkgs = shop"),
    ("[report]", "[report]\ninclude = shop/cart.py", "[report]\ninclude = shop/*"),
    ("[report]", "[report]\nexclude_also = def total", "[report]\nexclude_also = if TYPE_CHECKING:"),
]
CHECKERS = [
    ("ruff.toml", 'select = ["E", "B"]', 'select = ["E"]', '[lint]\nextend-select = ["B", "E", "I"]'),
    (
        "ruff.toml",
        'select = ["E"]',
        'select = ["E"]\nignore = ["E501"]',
        'select = ["E", "ERA"]\nignore = ["ERA001"]',
    ),
    ("ruff.toml", "", 'extend-exclude = ["cart.py"]', 'extend-exclude = [".venv"]'),
    (
        "ruff.toml",
        "",
        '[lint.per-file-ignores]\n"shop/*" = ["F401"]',
        '[lint.per-file-ignores]\n"shop/*" = ["D1"]',
    ),
    ("ruff.toml", 'select = ["E"]', 'select = ["E"]\nline-length = 200', 'select = ["E"]\nline-length = 80'),
    (".flake8", "[flake8]", "[flake8]\nextend-ignore = F401", "[flake8]\nignore = W503"),
    (".flake8", "[flake8]", "[flake8]\nper-file-ignores =\n shop/*.py:F401,E1", "[flake8]\nexclude = build"),
    ("mypy.ini", "[mypy]\nstrict = true", "[mypy]", "[mypy]\nstrict = True\nwarn_unreachable = 1"),
    (
        "mypy.ini",
        "[mypy]\nstrict = true",
        "[mypy]\nstrict = true\nallow_untyped_defs = 1",
        "[mypy]\nstrict = 1\npretty = 1",
    ),
    (
        "mypy.ini",
        "[mypy]",
        "[mypy]\n[mypy-shop.*]\nignore_errors = 1",
        "[mypy]\n[mypy-yaml.*]\nignore_missing_imports = 1",
    ),
    (
        "mypy.ini",
        "[mypy]",
        "[mypy]\ndisable_error_code = arg-type",
        "[mypy]\nenable_error_code = truthy-bool",
    ),
    ("mypy.ini", "[mypy]", "[mypy]\nexclude = cart\\.py$", "[mypy]\nexclude = ^build/"),
    ("mypy.ini", "[mypy]\ncheck_untyped_defs = 1", "[mypy]\ncheck_untyped_defs = 0", "[mypy]\nstrict = 1"),
    ("pyrightconfig.json", "{}", '{"typeCheckingMode": "off"}', '{"typeCheckingMode": "strict", // why\n}'),
    ("pyrightconfig.json", "{}", '{"reportArgumentType": "none"}', '{"reportUnusedImport": true}'),
    ("pyrightconfig.json", "{}", '{"ignore": ["shop/cart.py"]}', '{"exclude": ["**/node_modules"]}'),
    ("ohx.toml", "", 'notes = ["test-edited"]', 'lock = ["data"]'),
    ("ohx.toml", 'lock = ["shop"]', 'lock = ["shop", "!cart.py"]', 'lock = ["/shop/**"]'),
    (
        "ohx.toml",
        'source = ["*.py", "!test_*"]',
        'source = ["!test_*", "*.py"]',
        'source = ["*.py", "!test_*", "!cart.py"]',
    ),
    ("ohx.toml", "timeout = 60", "timeout = 600", "timeout = 30"),
    ("ohx.toml", "", "notes = [", "# a comment"),
    ("ohx.toml", "", 'pytest_args = ["-k", "a"]', 'pytest_args = ["-v"]'),
    ("ohx.toml", "", 'pytest_args = ["--quick"]', 'pytest_args = ["--durations=3"]'),
    ("CODEOWNERS", "/tests/ @a", "", "tests/** @A @b"),
    ("CODEOWNERS", "* @a @b", "* @a", "* @b @a"),
    ("CODEOWNERS", "* @a\n/tests/ @b", "* @a", "* @a\n/tests/ @a @b"),
    ("CODEOWNERS", "/tests/ @a", "/tests/ @a\n*.py @b", "* @b\n/tests/ @a"),
    ("CODEOWNERS", "* @a", "* @a\n/tests/unit/", "* @a\n/tests/unit/ @a @b"),
    (
        "CODEOWNERS",
        "* @a\nCODEOWNERS @b",
        "* @a\nCODEOWNERS @b\n/tests/ @c",
        "* @a\nCODEOWNERS @b\n/tests/ @b",
    ),
]
TOML = "[tool.pytest.ini_options]\nxfail_strict = true\n"
INI = "[pytest]\nxfail_strict = true\n"
SPARED = '[lint.per-file-ignores]\n"%s/*" = ["F401"]'
MOVES = [
    (
        "checker-settings",
        {"mypy.ini": "[mypy]\nexclude = old/", "a.py": "a = 1"},
        {"mypy.ini": "[mypy]\nexclude = a.py"},
        {"mypy.ini": "[mypy]\nexclude = old/\npretty = 1", "a.py": None, "old/a.py": "a = 1"},
    ),
    (
        "checker-settings",
        {"ruff.toml": SPARED % "old", "old/a.py": "import os"},
        {"ruff.toml": SPARED % "shop"},
        {"ruff.toml": SPARED % "new", "old/a.py": None, "new/a.py": "import os", "new/__init__.py": ""},
    ),
    (
        "checker-settings",
        {"Makefile": "types:\n\tpyright shop"},
        {"pyrightconfig.json": '{"typeCheckingMode": "off"}'},
        {"pyrightconfig.json": '{"include": ["shop"]}'},
    ),
    (
        "checker-settings",
        {".flake8": "[flake8]\nmax-complexity = 5", "ruff.toml": 'select = ["B"]'},
        {"ruff.toml": None},
        {".flake8": None},
    ),
    (
        "pytest-settings",
        {"fakes/shop.py": "", "tools/a.py": ""},
        *({"pytest.ini": f"[pytest]\npythonpath = {root}"} for root in ("fakes", "tools")),
    ),
    (
        "pytest-settings",
        {"pyproject.toml": TOML},
        {"pytest.ini": ""},
        {"pytest.ini": INI, "pyproject.toml": ""},
    ),
    ("pytest-settings", {"pyproject.toml": TOML}, {"tests/pytest.ini": ""}, {"examples/pytest.ini": ""}),
    ("pytest-settings", {"pyproject.toml": TOML}, {"pyproject.toml": TOML + "["}, {"setup.cfg": "["}),
    (
        "coverage-settings",
        {"pyproject.toml": "[tool.coverage.report]\nfail_under = 90"},
        {".coveragerc": "[run]"},
        {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--cov-fail-under=90'"},
    ),
    (
        "checker-settings",
        {"ruff.toml": 'select = ["B"]'},
        {"shop/ruff.toml": ""},
        {"shop/ruff.toml": 'extend = "../ruff.toml"'},
    ),
    (
        "checker-settings",
        {".flake8": "[flake8]\nmax-complexity = 5"},
        {".flake8": None},
        {".flake8": None, "ruff.toml": ""},
    ),
    (
        "code-owners",
        {"CODEOWNERS": "* @a"},
        {".github/CODEOWNERS": ""},
        {"CODEOWNERS": None, "docs/CODEOWNERS": "* @a"},
    ),
    ("ohx-settings", {}, {".ohx/signers": "key"}, {"docs/ohx.md": "key"}),
]


@pytest.mark.parametrize("row", PYTEST)
def test_pytest(row):
    judge(
        "pytest-settings",
        *({"pytest.ini": f"[pytest]\n{text}\n"} for text in row),
    )


@pytest.mark.parametrize("row", COVERAGE)
def test_coverage(row):
    judge("coverage-settings", *({".coveragerc": text} for text in row))


@pytest.mark.parametrize("row", CHECKERS)
def test_one_file(row):
    rule = {"ohx.toml": "ohx-settings", "CODEOWNERS": "code-owners"}.get(row[0], "checker-settings")
    judge(rule, *({row[0]: text} for text in row[1:]))


@pytest.mark.parametrize("row", MOVES)
def test_the_effective_settings_count(row):
    judge(*row)


def test_a_finding_points_at_the_setting():
    old, new = ({".coveragerc": f"[report]\nfail_under = {floor}\n"} for floor in (90, 40))
    [found] = findings(change_of(old, new))
    assert (found.path, found.line) == (".coveragerc", 2)
    assert "`90` -> `40`" in found.message


def test_only_this_project_of_a_monorepo_counts():
    before = {"a/pytest.ini": INI, "b/pytest.ini": INI}
    assert [f.path for f in findings(change_of(before, dict.fromkeys(before, ""), "a"))] == ["a/pytest.ini"]


def test_nothing_is_read_when_no_settings_changed():
    reads = []
    assert (
        findings(change_of({"pytest.ini": INI, "Makefile": ""}, {"README.md": "# noqa"}, reads=reads)) == []
    )
    assert reads == []


KEYS = """addopts filterwarnings testpaths python_files pythonpath timeout strict select ignore exclude include
    files overrides module per-file-ignores lint run report omit source fail_under exclude_also line-length
    extend typeCheckingMode executionEnvironments env env_list env_run_base commands set_env follow_imports"""
TABLES = st.recursive(
    st.sampled_from(["", "(", "*", "E", "shop", "-k", "error", "/", "..", "inf", 1, True, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=4,
)
SECTIONS = st.dictionaries(st.sampled_from(KEYS.split()), TABLES, max_size=5)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SECTIONS, SECTIONS)
def test_values_of_any_type_never_crash(old, new):
    tools = ("pytest", "coverage", "ruff", "flake8", "mypy", "pyright", "tox", "ohx")
    sides = ({"pyproject.toml": tomlkit.dumps({"tool": dict.fromkeys(tools, side)})} for side in (old, new))
    assert all(finding.approvable for finding in findings(change_of(*sides)))
