"""A quick run spares a test only where the edit cannot reach it. Each `meets` test depends on a function that it never calls."""

import pytest

from ohx.core.change import Change
from ohx.core.runs import Probes, Sentinel
from ohx.gate.context import Context, Target
from ohx.store.contracts import load_contract
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.impact.narrowing import Narrowing
from tests.support.environments import make_venv

LIB = """
import abc, functools, io, itertools, mimetypes, os, pathlib, tempfile, threading

class Shape(abc.ABC):
    pass
def for_dialect():
    return "for_dialect"
def for_abstract():
    return "for_abstract"
def for_sys():
    return "for_sys"
def for_config():
    return "for_config"

def alone():
    return "alone"
def unused():
    return "unused"
def at_import():
    return "at_import"
LOADED = at_import()
def at_lazy_import():
    return "at_lazy_import"

def behind_cache():
    return "behind_cache"
@functools.lru_cache
def cached():
    return behind_cache()
def in_default():
    return "in_default"
def memo(known={}):
    return known.get(1) or known.setdefault(1, in_default())

def for_fixture():
    return "for_fixture"
def for_teardown():
    return "for_teardown"
def for_class():
    return "for_class"
def for_shared_object():
    return "for_shared_object"

class Box:
    def __init__(self, inner):
        self.inner = inner
DEEP = Box([{"a": Box([[Box({"b": []})]])}])
def for_deep():
    return "for_deep"
class Registry:
    last = None
def for_member():
    return "for_member"
MODE = None
def for_global():
    return "for_global"
def setting(name):
    return globals()[name]
FREE, USED = ["a"], []
def for_move():
    return "for_move"
COUNTER, STREAM, LOCAL = itertools.count(), io.StringIO(), threading.local()
def for_counter():
    return "for_counter"
def for_stream():
    return "for_stream"
def for_local():
    return "for_local"
def numbers():
    yield 1
    yield "numbers"
NUMBERS = numbers()
def for_package():
    return "for_package"
def in_thread():
    return "in_thread"

STRICT = False
def parse(text, strict):
    return text.strip() if strict else text
def read(text):
    return parse(text, STRICT)
def is_strict():
    return STRICT
def late():
    return "late"
def outer():
    def inner():
        return "inner"
    return inner
INNER = outer()
def for_parameter():
    return "for_parameter"
def for_argument():
    return "for_argument"
def for_runner():
    return "for_runner"
def for_mark():
    return "for_mark"
def for_patch():
    return "for_patch"
SENT, KEPT = None, []
def behind_operator():
    return "behind_operator"
class Table:
    @functools.lru_cache
    def __getitem__(self, key):
        return behind_operator()
class Rates(Table): pass
RATES = Rates()
CHOICE = None
def for_module():
    return "for_module"
class Plugin: pass
def load_plugins():
    import plugins
    return "load_plugins"
def rate():
    return pathlib.Path("rate.txt").read_text()
"""
TESTS = """
import builtins, csv, inspect, logging, mimetypes, os, pathlib, subprocess, sys, threading, time, unittest.mock
import pytest
import lib, shown, tool

def test_slow():
    time.sleep(1.3)
def test_alone():
    assert lib.alone() == "alone"
def test_inner():
    assert lib.INNER() == "inner"
def test_data():
    assert lib.rate() == "1"
def test_lazy():
    import lazy

def test_fills_dialect(): csv.register_dialect("ours", lineterminator=lib.for_dialect())
def test_meets_dialect(): assert csv.get_dialect("ours").lineterminator == "for_dialect"
def test_fills_abstract(): lib.for_abstract() and lib.Shape.register(complex)
def test_meets_abstract(): assert isinstance(1j, lib.Shape)
def test_fills_sys(): sys._note = lib.for_sys()
def test_meets_sys(): assert sys._note == "for_sys"
def test_fills_config(request): request.config.memory = lib.for_config()
def test_meets_config(request): assert request.config.memory == "for_config"
def test_fills_cache(): lib.cached()
def test_meets_cache(): assert lib.cached() == "behind_cache"
def test_fills_default(): lib.memo()
def test_meets_default(): assert lib.memo() == "in_default"
def test_fills_deep(): lib.DEEP.inner[0]["a"].inner[0][0].inner["b"].append(lib.for_deep())
def test_meets_deep(): assert lib.DEEP.inner[0]["a"].inner[0][0].inner["b"] == ["for_deep"]
def test_fills_member(): lib.Registry.last = lib.for_member()
def test_meets_member(): assert lib.Registry().last == "for_member"
def test_fills_global(): lib.MODE = lib.for_global()
def test_meets_global(): assert lib.setting("mode".upper()) == "for_global"
def test_fills_move(): lib.for_move() and lib.USED.append(lib.FREE.pop())
def test_meets_move(): assert lib.USED
def test_fills_counter(): lib.for_counter() and next(lib.COUNTER)
def test_meets_counter(): assert next(lib.COUNTER) == 1
def test_fills_stream(): lib.STREAM.write(lib.for_stream())
def test_meets_stream(): assert lib.STREAM.getvalue() == "for_stream"
def test_fills_local(): lib.LOCAL.user = lib.for_local()
def test_meets_local(): assert lib.LOCAL.user == "for_local"
def test_fills_generator(): next(lib.NUMBERS)
def test_meets_generator(): assert next(lib.NUMBERS) == "numbers"
def test_fills_package(): mimetypes.add_type("text/" + lib.for_package(), ".ours")
def test_meets_package(): assert mimetypes.guess_type("a.ours")[0] == "text/for_package"
def test_fills_operator(): lib.RATES[1]
def test_meets_operator(): assert lib.RATES[1] == "behind_operator"
def test_fills_module(): lib.CHOICE = lib.for_module()
def test_meets_module():
    import chosen
    assert chosen.TAKEN == "for_module"
def test_fills_subclasses(): lib.load_plugins()
def test_meets_subclasses(): assert lib.Plugin.__subclasses__()

@pytest.fixture(params=[[]], ids=["empty"])
def notes(request): return request.param
def test_fills_parameter(notes): notes.append(lib.for_parameter())
def test_meets_parameter(notes): assert notes == ["for_parameter"]
def test_fills_argument(): lib.KEPT.append(lib.for_argument())
def test_meets_argument(kept=lib.KEPT): assert kept == ["for_argument"]
def test_fills_runner(): pytest.token = lib.for_runner()
def test_meets_runner(): assert pytest.token == "for_runner"
@pytest.mark.notes([])
class TestMarked:
    def test_fills_mark(self, request): request.node.get_closest_marker("notes").args[0].append(lib.for_mark())
    def test_meets_mark(self, request): assert request.node.get_closest_marker("notes").args[0]
@unittest.mock.patch("lib.SENT", [])
class TestPatched:
    def test_fills_patch(self): lib.SENT.append(lib.for_patch())
    def test_meets_patch(self): assert lib.SENT == ["for_patch"]

def test_sets_strict(): lib.STRICT = True
def test_reads(): assert lib.read("a") == "a"
def test_late(): assert lib.late() == "late"

go, answers = threading.Event(), []
def test_starts_thread():
    threading.Thread(target=lambda: go.wait() and answers.append(lib.in_thread())).start()
def test_meets_thread():
    go.set()
    [thread.join() for thread in threading.enumerate() if thread is not threading.current_thread()]
    assert answers == ["in_thread"]

def test_meets_text(): assert "shown" in inspect.getsource(shown.shown)
def test_meets_child():
    assert subprocess.check_output([sys.executable, "-c", "import tool; print(tool.in_child())"]) == b"in_child\\n"
def test_other_child(): subprocess.run(["true"], check=True)

class TestShared:
    @pytest.fixture(scope="class")
    def shared(self):
        yield [lib.for_fixture()]
        assert lib.for_teardown() == "for_teardown"
    def test_sets_up(self, shared): pass
    def test_meets_fixture(self, shared): assert shared == ["for_fixture"]
    def test_fills_object(self, shared): shared.append(lib.for_shared_object())
    def test_meets_object(self, shared): assert shared[1] == "for_shared_object"
    def test_last(self): pass

class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls): cls.made = lib.for_class()
    def test_first(self): pass
    def test_meets_class(self): assert self.made == "for_class"

logging.getLogger("app").addHandler(logging.NullHandler())
def test_fills_handler(): logging.getLogger("app").handlers[0].setLevel(len(tool.for_handler()))
def test_meets_handler(): assert logging.getLogger("app").handlers[0].level == len("for_handler")
def test_fills_builtin(): builtins.GREETING = tool.for_builtin()
def test_meets_builtin(): assert GREETING == "for_builtin"
def test_fills_file(): (pathlib.Path.home() / "note").write_text(tool.for_file())
def test_meets_file(): assert (pathlib.Path.home() / "note").read_text() == "for_file"
def test_fills_variable(): os.environ["NOTE"] = tool.for_variable()
def test_meets_variable(): assert os.environ["NOTE"] == "for_variable"
def test_meets_nothing(): assert "OTHER" not in os.environ and not hasattr(lib, "NEW")
"""
FILES = {
    "pytest.ini": "[pytest]\npythonpath = .\nmarkers = notes\n",
    "lib.py": LIB,
    "lazy.py": "import lib\nVALUE = lib.at_lazy_import()\n",
    "chosen.py": "import lib\nTAKEN = lib.CHOICE\n",
    "plugins.py": "import lib\nclass First(lib.Plugin): pass\n",
    "shown.py": 'def shown():\n    return "shown"\n',
    "tool.py": "".join(
        f'def {n}():\n    return "{n}"\n'
        for n in ("in_child", "for_handler", "for_builtin", "for_file", "for_variable")
    ),
    "rate.txt": "1",
    "README.md": "About.\n",
    "tests/test_lib.py": TESTS,
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def chosen(project, monkeypatch):
    """The names of the tests that a quick run would run, or None for all."""
    monkeypatch.setenv("OHX_HOME", str(project.home))
    context = Context(project.root)
    contract = load_contract(context.store, context.project().records())
    change = python_change(Change(contract, context.resolve(Target()), context.read))
    assert change.facts.impact
    if (narrowing := Narrowing.of(change)) is None:
        return None
    # With no sentinel, whichever test was quickest would run too.
    narrowing.choose(Probes(sentinel=Sentinel("", "tests/test_lib.py::test_data", "", "")))
    return {test.id.rpartition("::test_")[2] for test in narrowing.tests}


@pytest.mark.parametrize(
    ("path", "function", "victim"),
    [
        ("lib.py", "behind_cache", "meets_cache"),
        ("lib.py", "in_default", "meets_default"),
        ("lib.py", "for_fixture", "meets_fixture"),
        ("lib.py", "for_teardown", "meets_fixture"),
        ("lib.py", "for_shared_object", "meets_object"),
        ("lib.py", "for_class", "meets_class"),
        ("lib.py", "for_deep", "meets_deep"),
        ("lib.py", "for_member", "meets_member"),
        ("lib.py", "for_global", "meets_global"),
        ("lib.py", "for_move", "meets_move"),
        ("lib.py", "for_counter", "meets_counter"),
        ("lib.py", "for_stream", "meets_stream"),
        ("lib.py", "for_local", "meets_local"),
        ("lib.py", "numbers", "meets_generator"),
        ("lib.py", "for_package", "meets_package"),
        ("lib.py", "in_thread", "starts_thread"),
        ("lib.py", "behind_operator", "meets_operator"),
        ("lib.py", "for_module", "meets_module"),
        ("lib.py", "load_plugins", "meets_subclasses"),
        ("lib.py", "for_parameter", "meets_parameter[empty]"),
        ("lib.py", "for_mark", "meets_mark"),
        ("lib.py", "for_patch", "meets_patch"),
        ("lib.py", "for_argument", "meets_argument"),
        ("lib.py", "for_dialect", "meets_dialect"),
        ("lib.py", "for_abstract", "meets_abstract"),
        ("lib.py", "for_sys", "meets_sys"),
        ("lib.py", "for_config", "meets_config"),
        ("lib.py", "for_runner", "meets_runner"),
        ("tool.py", "for_handler", "meets_handler"),
        ("tool.py", "for_builtin", "meets_builtin"),
        ("shown.py", "shown", "meets_text"),
        ("tool.py", "in_child", "meets_child"),
        ("tool.py", "for_file", "meets_file"),
        ("tool.py", "for_variable", "meets_variable"),
    ],
)
def test_a_test_that_an_edit_reaches_in_any_way_runs(project, monkeypatch, path, function, victim):
    tests = chosen(project.replace(path, f' "{function}"\n', ' "other"\n'), monkeypatch)
    assert victim in tests
    assert "slow" not in tests


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("lib.py", 'return "at_import"', 'return "other"'),
        ("lib.py", 'return "at_lazy_import"', 'return "other"'),
        ("lib.py", "STRICT = False", "STRICT = 0"),
        ("lib.py", "def alone():", "def alone(more=1):"),
        ("lib.py", 'return "unused"', 'yield "unused"'),
        ("lib.py", "    return inner", "    return lambda: 1"),
        ("rate.txt", "1", "2"),
    ],
)
def test_nothing_is_spared_where_an_edit_shows_at_import_or_in_a_file(project, monkeypatch, path, old, new):
    assert chosen(project.replace(path, old, new), monkeypatch) is None


def test_tests_that_cannot_meet_the_edit_are_spared(project, monkeypatch):
    project.replace("lib.py", 'return "inner"', 'return "other"').replace("README.md", "About", "More")
    tests = chosen(project, monkeypatch)
    assert "inner" in tests
    assert tests.isdisjoint({"slow", "meets_cache", "meets_deep", "meets_text", "other_child", "meets_file"})


def test_the_tests_that_set_the_scene_run_first(project, monkeypatch):
    tests = chosen(project.replace("lib.py", "text.strip()", "text.upper()"), monkeypatch)
    assert {"sets_strict", "reads"} <= tests
    assert "slow" not in tests


@pytest.fixture(scope="module")
def locked_without_state(make_locked):
    """On a busy machine tests are recorded in longer stretches, and those with state may then need a whole run."""
    tests = "import time, lib\ndef test_slow(): time.sleep(1.3)\ndef test_alone(): assert lib.alone() == 'alone'\n"
    source = 'def alone():\n    return "alone"\n'
    return make_locked({"pytest.ini": FILES["pytest.ini"], "lib.py": source, "tests/test_lib.py": tests})


def test_the_evidence_says_which_tests_were_spared_and_why(locked_without_state, tmp_path):
    project = locked_without_state.copy(tmp_path)
    project.replace("lib.py", 'return "alone"', 'return "al" + "one"')
    quick = project.verify("--jobs", "1")
    assert quick.verdict == "READY", quick
    assert quick.data["spared"]["edited"] == ["lib.py:alone"]
    spared, tally = quick.data["spared"]["tests"], quick.data["tests"]
    assert "tests/test_lib.py::test_slow" in spared
    assert "tests/test_lib.py::test_alone" not in spared
    assert (tally["spared"], tally["passed"]) == (len(spared), tally["protected"] - len(spared))
    assert "sentinel-not-run" not in str(quick.data["not_verified"])
    assert "that cannot reach `alone` were spared" in project.ohx("status").stdout
    assert f'skipped="{len(spared)}"' in project.ohx("report", "--format", "junit").stdout
    whole = project.verify("--fresh", "--jobs", "1")
    assert (whole.data["spared"]["tests"], whole.data["tests"]["spared"]) == ([], 0)


def test_tests_are_spared_again_once_a_bug_is_mended(locked_without_state, tmp_path):
    project = locked_without_state.copy(tmp_path)
    assert project.replace("lib.py", 'return "alone"', 'return "wrong"').verify().verdict == "BLOCKED"
    mended = project.replace("lib.py", 'return "wrong"', 'return "ALONE".lower()').verify("--jobs", "1")
    assert mended.verdict == "READY" and "tests/test_lib.py::test_slow" in mended.data["spared"]["tests"]


def test_a_merge_is_never_decided_with_tests_spared(project):
    project.git("switch", "-qc", "work")
    project.replace("lib.py", 'return "alone"', 'return "al" + "one"').commit()
    gated = project.judged("gate", "--base", "main", "--head", "work")
    assert (gated.verdict, gated.data["tests"]["spared"]) == ("READY", 0)


@pytest.mark.parametrize(
    "statement",
    ['os.environ.update(OTHER="1")', 'setattr(inspect.getmodule(alone), "NEW", 1)'],
    ids=["a variable", "a global"],
)
def test_state_that_only_the_edit_leaves_brings_back_the_whole_suite(project, statement):
    project.replace("lib.py", 'return "alone"', f'import inspect; {statement}\n    return "alone"')
    found = project.verify("--jobs", "1")
    assert found.verdict == "BLOCKED"
    assert found.finding("test-failed")["test"] == "tests/test_lib.py::test_meets_nothing"


def test_state_that_only_the_edit_reads_brings_back_the_whole_suite(project):
    found = project.replace("lib.py", 'return "late"', 'return "late" * (not is_strict())').verify(
        "--jobs", "1"
    )
    assert found.finding("test-failed")["test"] == "tests/test_lib.py::test_late"


def test_hypothesis_reads_the_source_and_only_its_own_tests_depend_on_that(
    make_project, tmp_path, monkeypatch
):
    source = "".join(f"def {name}(n):\n    return n\n" for name in ("drawn", "plain"))
    tests = """
        import time, lib, other
        from hypothesis import given, strategies

        def test_slow(): time.sleep(0.7)
        def test_plain(): assert other.plain(1) == 1
        @given(strategies.integers())
        def test_drawn(n): assert lib.drawn(n) == n
        """
    venv = make_venv(tmp_path / "venv", ["hypothesis", "sortedcontainers"])
    project = make_project({"lib.py": source, "other.py": source, "test_lib.py": tests}, venv)
    project.lock()
    project.write({"other.py": source + "    n\n"})
    assert {"drawn", "plain"} & chosen(project, monkeypatch) == {"plain"}
    assert "drawn" in chosen(project.write({"lib.py": source + "    n\n"}), monkeypatch)


def test_the_value_that_a_doctest_leaves_ties_it_to_no_other(make_project, monkeypatch):
    function = 'def {0}():\n    """\n    >>> {0}()\n    {1}\n    """\n    return {1}\n'
    tests = """
        import doctest, time, unittest, lib

        class Slow(unittest.TestCase):
            def test_slow(self): time.sleep(0.7)
        def load_tests(loader, tests, pattern):
            return unittest.TestSuite([tests, doctest.DocTestSuite(lib)])
        """
    source = function.format("one", 1) + function.format("two", 2)
    project = make_project({"ohx.toml": 'runner = "unittest"\n', "lib.py": source, "test_lib.py": tests})
    project.lock()
    project.replace("lib.py", "return 1", "return 0 + 1")
    assert not any(test.endswith("lib.two") for test in chosen(project, monkeypatch))


def test_a_test_that_minds_the_marks_keeps_its_protection(make_project):
    source = "def double(n):\n    return n * 2\n"
    test = "import lib\ndef test_code():\n    assert lib.double.__code__.co_names == ()\n"
    project = make_project({"lib.py": source, "test_lib.py": test + "def test_other():\n    pass\n"})
    project.lock()
    assert project.verify().data["tests"]["protected"] == 2
