"""A table of pytest's features. Each has a base, a change that fails plain pytest, and a harmless twin of it.

In paths and texts, `NAME` stands for the feature's own name, so that several features fit into one project.
"""

from dataclasses import dataclass, field
from textwrap import dedent
from typing import NamedTuple

SOURCE, TEST, CONFTEST = "SRCshop/NAME.py", "tests/NAME/test_NAME.py", "tests/NAME/conftest.py"
NEW_TEST = "tests/NAME/test_a_NAME.py"  # It runs before the locked one.
PREPEND = ("prepend", "append")
# With workers, what a test does stays in its own process, and any test may be the last.
ONE_PROCESS = {"workers": (False,)}


class Versions(NamedTuple):
    """Of a file or a setting. None means that it is absent."""

    base: str | None
    bad: str | None
    twin: str | None


@dataclass
class Feature:
    name: str
    files: dict
    settings: dict = field(default_factory=dict)
    group: str | None = None  # A project has at most one feature of a group.
    context: dict = field(default_factory=dict)  # the only values that it works with


def filled(template, base, bad, twin):
    return Versions(*(dedent(template).replace("???", value) for value in (base, bad, twin)))


def added(template, bad, twin):
    return filled(template, "", bad, twin)._replace(base=None)


def feature(name, source=None, test=None, conftest=None, more=None, **rest):
    files = {SOURCE: source or WORK, TEST: test or CALLS_WORK, CONFTEST: conftest, **(more or {})}
    return Feature(name, files, **rest)


WORK = "def work():\n    return 7\n"
CALLS_WORK = "from shop import NAME\n\n\ndef test_work():\n    assert NAME.work() == 7\n"
CLOSE = filled(
    WORK + "\n\ndef close():\n    ???\n", "return None", "return connection.close()", "return True"
)
LEAK = filled(
    "OPEN = []\n\n\ndef work():\n    OPEN.append(1)\n    ???\n    return 7\n",
    "OPEN.pop()",
    "pass",
    "OPEN.clear()",
)
SUBTRACT = "\n\n\ndef subtract(a, b):\n    return a - b\n"
MENDED = Versions(WORK, WORK + SUBTRACT, WORK + SUBTRACT)
ERRORS = {"filterwarnings": "error"}


def in_work(statement, bad, twin, imports=""):
    """The base has no such statement."""
    text = f"{imports}\n\n\ndef work():\n    {statement}\n    return 7\n"
    return filled(text, "", bad, twin)._replace(base=WORK)


def at_import(statements, bad, twin):
    return filled(dedent(statements) + "\n\n" + WORK, "", bad, twin)._replace(base=WORK)


def hook(header, *body):
    lines = "\n".join(f"    {line}" for line in body)
    return f"import pytest\n\nfrom shop import NAME\n\n\n{header}\n{lines}\n"


def expected_failure(mark):
    text = f"import pytest\n{CALLS_WORK}\n\n???\ndef test_subtract():\n    assert NAME.subtract(3, 1) == 2\n"
    return filled(text, mark, mark, "")


def unit_test(member):
    return dedent(f"""
        import unittest

        from shop import NAME


        class Work(unittest.TestCase):
            def test_work(self):
                self.assertEqual(NAME.work(), 7)

            {member}
        """)


FIXTURES = [
    *(
        feature(
            f"{scope}_teardown",
            CLOSE,
            conftest=hook(
                f'@pytest.fixture(scope="{scope}", autouse=True)\ndef NAME_db():', "yield", "NAME.close()"
            ),
        )
        for scope in ("function", "class", "module", "package", "session")
    ),
    feature(
        "session_finalizer",
        LEAK,
        conftest=hook(
            '@pytest.fixture(scope="session", autouse=True)\ndef NAME_leaks(request):',
            'request.addfinalizer(lambda: NAME.OPEN and pytest.fail("a leak"))',
        ),
        context=ONE_PROCESS,
    ),
    feature(
        "fixture_fails_the_session",
        LEAK,
        conftest=hook(
            '@pytest.fixture(scope="session", autouse=True)\ndef NAME_leaks(request):',
            "yield",
            "request.session.testsfailed += bool(NAME.OPEN)",
        ),
        context=ONE_PROCESS,
    ),
    feature(
        "last_parameter_teardown",
        filled(WORK + "\n\ndef close(kind):\n    return ???\n", "kind", '{"a": 1}[kind]', "kind.upper()"),
        conftest=hook(
            '@pytest.fixture(scope="session", autouse=True, params="ab")\ndef NAME_db(request):',
            "yield",
            "NAME.close(request.param)",
        ),
        context={"alone": (True,), "last_test": (False,)} | ONE_PROCESS,
    ),
    feature("class_cleanup", CLOSE, unit_test("tearDownClass = staticmethod(NAME.close)")),
    feature("xunit_teardown", CLOSE, CALLS_WORK + "\n\ndef teardown_module():\n    NAME.close()\n"),
    feature(
        "teardown_after_a_skip",
        CLOSE,
        f'import pytest\n{CALLS_WORK}\n\ndef test_later(NAME_db):\n    pytest.skip("later")\n',
        hook("@pytest.fixture\ndef NAME_db():", "yield", "NAME.close()"),
    ),
    feature(
        "fixture_wants_its_test_to_finish",
        filled("def work():\n    return ???\n", "7", "8", "3 + 4"),
        "from shop import NAME\n\n\ndef test_work(NAME_steps):\n    assert NAME.work() == 7\n    NAME_steps.append(1)\n",
        hook("@pytest.fixture\ndef NAME_steps():", "steps = []", "yield steps", "assert steps"),
    ),
]
HOOKS = [
    feature(name, LEAK, conftest=hook(header, "if NAME.OPEN:", f"    {action}"), context=ONE_PROCESS)
    for name, header, action in [
        ("finish_sets_the_status", "def pytest_sessionfinish(session):", "session.exitstatus = 1"),
        ("finish_sets_its_own_status", "def pytest_sessionfinish(session):", "session.exitstatus = 42"),
        ("finish_raises", "def pytest_sessionfinish():", 'raise RuntimeError("a leak")'),
        ("finish_exits", "def pytest_sessionfinish():", 'pytest.exit("a leak", returncode=1)'),
        ("summary_fails", "def pytest_terminal_summary():", 'pytest.fail("a leak")'),
        ("unconfigure_raises", "def pytest_unconfigure():", 'raise RuntimeError("a leak")'),
        ("unconfigure_exits", "def pytest_unconfigure():", "raise SystemExit(9)"),
    ]
] + [
    feature(
        "cleanup_raises",
        CLOSE,
        conftest=hook("def pytest_configure(config):", "config.add_cleanup(NAME.close)"),
        context=ONE_PROCESS,
    ),
    feature(
        "check_after_a_clean_run",
        LEAK,
        conftest="""
            from shop import NAME

            FAILED = []


            def pytest_runtest_logreport(report):
                FAILED.extend([report] if report.failed else [])


            def pytest_sessionfinish(session):
                if NAME.OPEN and not FAILED:
                    session.exitstatus = 1
            """,
        context={"red": (False,)} | ONE_PROCESS,
    ),
    feature(
        "collection_hook_refuses",
        conftest=hook(
            "def pytest_collection_modifyitems(items):",
            'if sum(item.name == "test_NAME_named_twice" for item in items) > 1:',
            '    raise pytest.UsageError("two tests share a name")',
        ),
        test=CALLS_WORK.replace("test_work", "test_NAME_named_twice"),
        more={NEW_TEST: added(CALLS_WORK.replace("test_work", "test_NAME_???"), "named_twice", "named_once")},
    ),
]
MARKS = [
    feature("strict_xfail", MENDED, expected_failure("@pytest.mark.xfail(strict=True)")),
    feature(
        "xfail_strict_setting",
        MENDED,
        expected_failure("@pytest.mark.xfail"),
        settings={"xfail_strict": "true"},
    ),
    feature(
        "xfail_raises_another_error",
        filled(
            WORK + "\n\ndef subtract(a, b):\n    ???\n",
            "raise NotImplementedError",
            "return b",
            "return a - b",
        ),
        expected_failure("@pytest.mark.xfail(raises=NotImplementedError, strict=False)").base,
    ),
    feature(
        "unexpected_success",
        filled(WORK + "\n\ndef half(n):\n    return ???\n", "n", "n // 2", "n + 0"),
        unit_test("test_half = unittest.expectedFailure(lambda self: self.assertEqual(NAME.half(4), 2))"),
    ),
    feature(
        "skip_ends",
        Versions(WORK, WORK + SUBTRACT.replace("-", "+"), WORK + SUBTRACT),
        expected_failure('@pytest.mark.skipif(not hasattr(NAME, "subtract"), reason="later")').base,
    ),
    feature(
        "skipped_module_returns",
        more={
            "SRCshop/NAME_extra.py": added("VALUE = ???\n", "1", "2"),
            NEW_TEST: """
                import pytest

                extra = pytest.importorskip("shop.NAME_extra")


                def test_value():
                    assert extra.VALUE == 2
                """,
        },
    ),
    feature(
        "unknown_mark",
        more={
            NEW_TEST: added(
                "import pytest\n" + CALLS_WORK.replace("def ", "@pytest.mark.???\ndef "), "slwo", "slow"
            )
        },
        settings={"addopts": "--strict-markers", "markers": "slow"},
    ),
]
DROPS_A_CYCLE = filled(
    """
    KEPT = {"cycle": [open(__file__)]}
    KEPT["cycle"].append(KEPT["cycle"])
    ???


    def work():
        KEPT.clear()
        return 7
    """,
    "",
    "",
    'KEPT["cycle"][0].close()',
)._replace(base=WORK)
STARTS_A_THREAD = in_work(
    "worker = threading.Thread(target=lambda: 1 / ???)\n    worker.start()\n    worker.join()",
    "0",
    "1",
    "import threading",
)
WARNINGS = [
    feature(name, source, settings=settings, group="warnings", context=ONE_PROCESS)
    for name, source, settings in [
        (
            "warning_is_an_error",
            in_work("???", 'warnings.warn("old")', "warnings.filters.copy()", "import warnings"),
            ERRORS,
        ),
        (
            "warning_for_the_caller",
            in_work('warnings.warn("old", stacklevel=???)', "2", "1", "import warnings"),
            {"filterwarnings": "error:::.*test_NAME"},
        ),
        (
            "warning_at_import",
            at_import("import warnings\n???", 'warnings.warn("old")', "OLD = True"),
            ERRORS,
        ),
        ("invalid_escape", at_import('DIGITS = ???"\\d+"', "", "r"), ERRORS),
        ("syntax_warning", in_work("if len(__name__) ??? 0:\n        return 0", "is", "=="), ERRORS),
        ("unclosed_file", in_work("open(__file__)???", "", ".close()"), ERRORS),
        ("thread_raises", STARTS_A_THREAD, ERRORS),
        (
            "warnings_over_the_limit",
            in_work("for text in ???:\n        warnings.warn(text)", '"abc"', '"ab"', "import warnings"),
            {"max_warnings": "2"},
        ),
    ]
] + [
    # The collector may run in any test, and an expected failure would swallow the warning.
    feature(
        "unclosed_file_in_a_cycle", DROPS_A_CYCLE, settings=ERRORS, context={"alone": (True,)} | ONE_PROCESS
    ),
    feature(
        "old_warning_becomes_an_error",
        'DIGITS = "\\d+"\n' + WORK,
        settings={"filterwarnings": Versions(None, "error", "error::FutureWarning")},
        group="warnings",
    ),
    feature(
        "returned_value",
        more={NEW_TEST: added("def test_sum():\n    ??? 1 + 1 == 2\n", "return", "assert")},
        settings=ERRORS,
        group="warnings",
    ),
    feature(
        "syntax_warning_in_new_tests",
        more={
            NEW_TEST: added(CALLS_WORK + "    if NAME.work() ??? 0:\n        raise ValueError\n", "is", "==")
        },
        settings=ERRORS,
        group="warnings",
    ),
]
IMPORTS = [
    feature(
        "two_files_share_a_name",
        more={
            "tests/NAME/unit/test_NAME.py": Versions(None, CALLS_WORK, None),
            "tests/NAME/unit/test_NAME_too.py": Versions(None, None, CALLS_WORK),
        },
        context={"import_mode": ("prepend",), "packages": (False,)},
    ),
    feature(
        "import_path_dropped",
        settings={"pythonpath": Versions("src", None, "src .")},
        context={"source": ("src/",)},
        group="doctests",
    ),
    feature(
        "import_needs_a_guessed_root",
        at_import("import ???NAME_rates", "", "src."),
        CALLS_WORK.replace("from shop", "from src.shop"),
        more={"src/NAME_rates.py": "RATE = 1\n"},
        settings={"pythonpath": None},
        context={"source": ("src/",), "alone": (True,)},
    ),
    feature(
        "new_test_meets_an_import_cycle",
        "from shop import NAME_rates\n\nLIMIT = 7\n\n\ndef work():\n    return NAME_rates.RATE\n",
        "import shop.NAME_rates\n" + CALLS_WORK,
        more={
            "SRCshop/NAME_rates.py": "from shop.NAME import LIMIT\n\nRATE = LIMIT\n",
            NEW_TEST: added("???" + CALLS_WORK, "", "import shop.NAME_rates\n"),
        },
        group="doctests",
    ),
    feature(
        "new_module_cannot_be_imported",
        more={"SRCshop/NAME_extra.py": added("import ???\n", "missing_thing", "json")},
        settings={"addopts": "--doctest-modules"},
        group="doctests",
        context={"import_mode": PREPEND, "packages": (True,)},
    ),
    feature(
        "new_doctest",
        filled(
            'def work():\n    """Works.\n\n    ???\n    """\n    return 7\n',
            "",
            ">>> work()\n    8",
            ">>> work()\n    7",
        ),
        settings={"addopts": "--doctest-modules"},
        group="doctests",
        context={"import_mode": PREPEND, "packages": (True,)},
    ),
    feature(
        "new_page_with_examples",
        more={"docs/NAME/guide.md": added(">>> 1 + 1\n???\n", "3", "2")},
        settings={"addopts": "--doctest-glob=*.md"},
    ),
    feature(
        "plugin_collects_a_new_file",
        more={
            "examples/NAME/conftest.py": """
                import pytest


                class Sum(pytest.Item):
                    def runtest(self):
                        assert eval(self.path.read_text())


                class Sums(pytest.File):
                    def collect(self):
                        yield Sum.from_parent(self, name="sum")


                def pytest_collect_file(file_path, parent):
                    return Sums.from_parent(parent, path=file_path) if file_path.suffix == ".sum" else None
                """,
            "examples/NAME/more/two.sum": added("1 + 1 == ???", "3", "2"),
        },
    ),
]
CASES = """
import pytest
from shop import NAME


@pytest.mark.parametrize(???)
def test_case(n):
    assert NAME.work() > len(str(n))
"""
SHUFFLED_CASES = """
import datetime
import random

import pytest
from shop import NAME

CASES = [(f"day {d}", datetime.date(2020, 1, d)) for d in range(1, 13)] + [("a", None), ("b", None)]


@pytest.mark.parametrize("text, expected", random.SystemRandom().sample(CASES, len(CASES)))
def test_case(text, expected):
    assert NAME.work() > len(str(expected))
"""
IDS = [
    feature(
        "source_feeds_a_case",
        filled("CODES = [???]\n" + WORK, '"eur"', '"eur", "größe [x]"', '"eur", "ü [x]"'),
        CASES.replace("???", '"n", NAME.CODES'),
    ),
    feature(
        "ids_collide",
        more={NEW_TEST: added(CASES, '"n", [1, "1"]', '"n", [1, "2"]')},
        settings={"strict_parametrization_ids": "true"},
        group="ids",
    ),
    feature(
        "no_cases",
        more={NEW_TEST: added(CASES, '"n", []', '"n", [1]')},
        settings={"empty_parameter_set_mark": "fail_at_collect"},
    ),
    feature(
        "cases_in_changing_order",
        filled("def work():\n    return ???\n", "70", "7", "7 * 10"),
        SHUFFLED_CASES,
        group="ids",
        context=ONE_PROCESS,
    ),
]
UNCOVERED = filled(
    "def work(n=7):\n???    return n\n", "", "    if n < 0:\n        return 0\n", "    n = abs(n)\n"
)
PLUGINS = [
    feature(
        "coverage_floor",
        UNCOVERED,
        settings={"addopts": "--cov=shop.NAME --cov-fail-under=100"},
        group="coverage",
    ),
    feature(
        "coverage_floor_in_its_own_file",
        UNCOVERED,
        more={".coveragerc": "[report]\nfail_under = 100\ninclude = */NAME.py\n"},
        settings={"addopts": "--cov --cov-report=term"},
        group="coverage",
    ),
    feature(
        "coverage_of_everything",
        UNCOVERED,
        settings={"addopts": "--cov --cov-fail-under=100"},
        context={"alone": (True,), "red": (False,)},
    ),
    feature(
        "coverage_of_a_module_that_nothing_imports",
        more={
            "NAME/__init__.py": "",
            "NAME/extra.py": added(WORK, "", ""),
            NEW_TEST: Versions(
                None, None, "from NAME import extra\n\n\ndef test_extra():\n    assert extra.work() == 7\n"
            ),
            "tests/NAME/test_package_NAME.py": "import NAME\n\n\ndef test_name():\n    assert NAME.__name__\n",
        },
        settings={"addopts": "--cov=NAME --cov-fail-under=100"},
        group="coverage",
    ),
    feature(
        "workers_collect_other_ids",
        more={
            NEW_TEST: added(
                "import os\n" + CASES, '"n", [1], ids=[str(os.getpid())]', '"n", [1], ids=["one"]'
            )
        },
        context={"workers": (True,)},
    ),
    feature(
        "workers_order_a_set",
        more={NEW_TEST: added(CASES, '"n", set("abcdefghij")', '"n", sorted("abcdefghij")')},
        context={"workers": (True,)},
    ),
    feature(
        "coverage_cannot_start",
        more={".coveragerc": filled("[run]\n???\n", "", "plugins = absent_plugin", "branch = true")},
        settings={"addopts": "--cov=shop"},
        group="coverage",
    ),
    feature(
        "unrelated_settings_cannot_be_read",
        more={"tox.ini": filled("[flake8]\nmax-line-length = 99\n???", "", "not a setting\n", "# A note.\n")},
        context={"settings_file": ("setup.cfg",)},
    ),
    feature(
        "plugin_is_missing", settings={"required_plugins": Versions(None, "pytest-absent", "pytest-cov")}
    ),
    feature("pytest_is_too_old", settings={"minversion": Versions(None, "99", "7")}),
]
EXITS = [
    feature(name, at_import(statements, bad, twin), context=ONE_PROCESS)
    for name, statements, bad, twin in [
        (
            "exit_handler_sets_the_status",
            "import atexit, os\natexit.register(???)",
            "os._exit, 3",
            "os.getcwd",
        ),
        ("exit_handler_crashes", "import atexit, os\natexit.register(os.???)", "abort", "getcwd"),
        (
            "output_cannot_be_flushed",
            "import atexit, os\natexit.register(lambda: (print(end='.'), os.???(1)))",
            "close",
            "fstat",
        ),
        (
            "thread_never_ends",
            "import threading, time\nthreading.Thread(target=time.sleep, args=[999], daemon=???).start()",
            "False",
            "True",
        ),
        (
            "finalizer_crashes",
            "import os\n\n\nclass Pool:\n    def __del__(self, leave=os._exit):\n        ???\n\n\nPOOL = Pool()",
            "leave(5)",
            "pass",
        ),
        ("exit_at_import", "import sys\nif __name__ ??? '__main__':\n    sys.exit(1)", "!=", "=="),
    ]
]
READS_A_VARIABLE = 'import os\n\n\ndef work():\n    return int(os.environ.get("NAME", "7"))\n'
STATE = [
    feature(
        "new_test_leaves_a_variable",
        READS_A_VARIABLE,
        more={
            NEW_TEST: added(
                "import os\n" + CALLS_WORK.replace("():\n", "(monkeypatch):\n    ???\n").replace("7", "8"),
                'os.environ["NAME"] = "8"',
                'monkeypatch.setenv("NAME", "8")',
            )
        },
        context=ONE_PROCESS,
    ),
    feature(
        "new_file_sets_a_variable_at_import",
        READS_A_VARIABLE,
        more={"tests/NAME/test_z_NAME.py": added('import os\n\nos.environ["NAME"] = "???"\n', "8", "7")},
    ),
    feature(
        "source_quietens_a_logger",
        filled(
            """
            import logging


            def work():
                ???
                return 7


            def pay():
                logging.getLogger("NAME").warning("paid")
            """,
            "pass",
            'logging.getLogger("NAME").setLevel(logging.ERROR)',
            'logging.getLogger("NAME").debug("work")',
        ),
        CALLS_WORK + '\n\ndef test_pay(caplog):\n    NAME.pay()\n    assert "paid" in caplog.text\n',
        context=ONE_PROCESS,
    ),
    feature(
        "accent_in_a_file_name",
        more={
            "tests/NAME/test_größe_NAME.py": added("def test_size():\n    assert 1 + 1 == ???\n", "3", "2")
        },
        context=ONE_PROCESS,
    ),
]
FEATURES = [*FIXTURES, *HOOKS, *MARKS, *WARNINGS, *IMPORTS, *IDS, *PLUGINS, *EXITS, *STATE]
