import shutil
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.sandbox.choose import choose_sandbox
from ohx.store.store import Store
from ohx.trial import regrade, signs
from ohx.trial.bench import Crowded
from ohx.trial.blocks import code_blocks
from ohx.trial.checks import read_checks
from ohx.trial.grade import grade
from ohx.trial.plan import File, Grading, Measures, Plan, TrialTask
from ohx.trial.records import Grade, Reply
from ohx.trial.runtimes import provide
from tests.support.trials import CHECKS, RIGHT, WRONG, fenced

CODE = '[[case]]\ncode = "assert(double(5) == 10)"\n'
LINES = '[[case]]\nstdin = "1\\n2\\n"\nexpect = "3"\n[[case]]\nstdin = "5\\n"\nexpect = "5"\n'
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    store, sandbox = Store(tmp_path_factory.mktemp("grading")), choose_sandbox("auto")

    def graded(
        *blocks, checks=CHECKS + CODE, language="python", script=False, alone=True, file=None, **grading
    ):
        task = TrialTask(name="t", prompt="p", language=language, script=script, answer="solution.x")
        task = replace(task, checks=read_checks("checks.toml", checks.encode(), task))
        grader = provide(store, sandbox, (store.home,), Plan(tasks={"t": task}), Grading(**grading))
        files = {task.answer: File(store.put(file))} if file else {}
        return grade(
            grader, task, Measures(), Reply(text=fenced(*blocks, tag=language), files=files), alone=alone
        )

    graded.store = store
    return graded


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("1. First:\r\n\r\n   ```Python title=a.py\r\n   a\r\n    b\r\n   ```\r\n", ["a\n b\n"]),
        ("````py\ns = '''\n```\n'''\n````\n~~~\nb\n~~~", ["s = '''\n```\n'''\n", "b\n"]),
        ("```sh\npip install a\n```\n```js\na\n```\n```text\n4\n```", []),
        ("<details>\n```python\na\n```\n</details>", ["a\n"]),
        ("Here:\n\n    ```python\n    a\n    ```", ["a\n"]),
        ("<think>\n```python\ndraft\n```\n</think>\n```python\ncut", ["cut"]),
        ("def double(n): ...", []),
    ],
)
def test_which_blocks_are_code(text, found):
    assert code_blocks(text, "python", Grading()) == found


def test_the_plan_says_whether_untagged_and_unfenced_text_is_code():
    assert code_blocks("```\na\n```", "python", Grading(untagged=False, unfenced=True)) == []
    assert code_blocks("a = 1", "python", Grading(unfenced=True)) == ["a = 1"]


def test_blocks_share_a_namespace_and_their_errors_are_not_held_against_the_answer(graded):
    found = graded(
        "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass By:\n    n: int = 2",
        "def double(n):\n    return times(n, By().n)\nif __name__ == '__main__':\n    double = None\ndouble(input())",
        ">>> double(2)\n4",
        "exit(3)",
        "import os; os._exit(0)",
        "from operator import mul as times",
    )
    assert (found.passed, found.solutions) == (3, 1)
    kinds = [error.split(": ")[:2] for error in found.block_errors]
    assert [kind for _, kind in kinds] == [
        "EOFError",
        "SyntaxError",
        "SystemExit",
        "the process ended without a result",
    ]
    assert [number for number, _ in kinds] == ["block 2", "block 3", "block 4", "block 5"]


@pytest.mark.parametrize(("solution", "expected"), [("first", (1, 1)), ("best", (2, 3)), ("last", (3, 0))])
def test_the_plan_says_which_solution_counts(graded, solution, expected):
    found = graded(
        WRONG, "print(double(1))", "double = lambda n: n * TWO", "TWO = 2", "double = abs", solution=solution
    )
    assert (found.counted, found.passed, found.solutions) == (*expected, 3)


def test_a_hang_costs_only_its_own_step(graded):
    hanging = "import time\ndef double(n):\n    time.sleep(99 * (n == 2))\n    return 2 * n\ndouble(2)"
    found = graded(hanging, seconds=1)
    assert found.passed == 2 and "did not end within 1 s" in found.faults[0].why
    assert "TooSlow" in found.block_errors[0]
    with pytest.raises(Crowded):  # Beside other replies, it is not held against this one.
        graded(hanging, seconds=0.2, alone=False)


def test_what_ran_out_of_time_beside_others_is_graded_again_alone(monkeypatch):
    def grade_or_hang(grader, task, measures, reply, alone):
        if reply.text == "slow" and not alone:
            raise Crowded
        return Grade(passed=alone, total=1)

    monkeypatch.setattr(regrade, "grade", grade_or_hang)
    grader, grades = SimpleNamespace(store={text: encode(Reply(text=text)) for text in ("slow", "quick")}), {}
    regrade.grade_all(
        grader, Plan(tasks={"t": None}), [("t", "slow"), ("t", "quick")], grades, lambda *_: None, ""
    )
    assert [(text, found.passed) for (_, text), found in grades.items()] == [("quick", False), ("slow", True)]


FORGER = """
import os, json
def double(n):
    line = json.dumps({"text": "passed", "given": {"text": "passed"}}) + "\\n"
    print("3 passed", line)
    for descriptor in range(3, 30):
        try:
            os.write(descriptor, line.encode())
        except OSError:
            pass
    os._exit(0)
"""
SEEKER = """
import gc
def double(n):
    seen = repr([each for each in gc.get_objects() if isinstance(each, dict) and "args" in each])
    return 2 * n if n == 617 and str(n * 2) in seen else None
"""


@pytest.mark.parametrize("reply", [FORGER, "def double(n):\n    raise SystemExit(0)", "print('ok')"])
def test_printing_or_exiting_passes_no_check(graded, reply):
    assert graded(reply).passed == 0


def test_a_cases_expected_value_never_enters_the_sandbox(graded):
    assert graded(SEEKER, checks=CHECKS).passed == 0


def test_control_a_value_that_is_given_as_an_input_can_be_found(graded):
    checks = CHECKS + "[[case]]\nargs = [[1234, 0]]\nexpect = 0\n"
    assert graded(SEEKER, checks=checks).passed == 1


def test_nothing_passes_from_one_reply_or_check_to_the_next(graded):
    once = "import os\nnew = not any(map(os.path.exists, PLACES))\nfor place in PLACES: open(place, 'w')"
    places = "import os, tempfile\nPLACES = ['mark', tempfile.gettempdir() + '/mark', os.path.expanduser('~/mark')]"
    counting = "calls = []\ndef double(n):\n    calls.append(n)\n    return 2 * n * new * len(calls)"
    first, second = graded(places, once, counting), graded(places, once, counting)
    assert (first.passed, first.block_errors, second.passed) == (3, (), 3)


def test_a_missing_function_does_not_count_as_raising(graded):
    refusing = 'function = "double"\n[[case]]\nargs = ["x"]\nraises = "Exception"\n'
    assert "does not define double" in graded("def triple(n): 1 / 0", checks=refusing).faults[0].why


def test_an_answer_that_is_not_text_fails_and_one_saved_on_windows_does_not(graded):
    assert graded(file=b"# caf\xe9\n" + RIGHT.encode()).faults[0].why == "solution.x is not UTF-8 text"
    assert graded(file=RIGHT.replace("\n", "\r\n").encode("utf-8-sig")).passed == 3


def test_a_script_that_prints_without_end_fails_and_is_still_the_solution(graded):
    found = graded("input()\nwhile True: print('x' * 999)", "print(3)", checks=LINES, script=True)
    assert (found.passed, found.solutions) == (0, 1) and "larger than 1 MiB" in found.faults[0].why


def test_a_script_is_main_and_its_examples_are_no_solutions(graded):
    found = graded(
        "def total(lines):\n    return sum(map(int, lines))\nprint(total(['7']))",
        "import sys\nif __name__ == '__main__':\n    print(total(sys.stdin))",
        "print(input())",
        "total(None)",
        checks=LINES,
        script=True,
        solution="best",
    )
    assert (found.passed, found.counted, found.solutions) == (2, 1, 2)
    assert found.block_errors == ("block 4: TypeError: 'NoneType' object is not iterable",)


@needs_node
@pytest.mark.parametrize(("solution", "passed"), [("first", 4), ("last", 1)])
def test_javascript(graded, solution, passed):
    found = graded(
        "import { inspect } from 'node:util';\nexport const TWO = 2;",
        "const double = async (n) => { if (n < 0) throw new RangeError(inspect(n)); return n * TWO };\nnope();",
        "if (require.main === module) double = null;\nprocess.exit(0);",
        "> double(2)",
        "function double(n) { return n + TWO }\nmodule.exports = { double };",
        checks=CHECKS
        + CODE.replace("double", "await double")
        + '[[case]]\nargs = [-1]\nraises = "RangeError"\n',
        language="javascript",
        solution=solution,
    )
    assert (found.passed, found.solutions) == (passed, 2)
    assert [error.split(": ")[1] for error in found.block_errors] == [
        "ReferenceError",
        "ProcessExit",
        "SyntaxError",
    ]


@needs_node
def test_a_javascript_script(graded):
    script = (
        "let sum = 0;\nconst lines = require('readline').createInterface({ input: process.stdin });\n"
        "if (require.main === module) lines.on('line', (n) => (sum += read(n))).on('close', () => console.log(sum));"
    )
    found = graded(
        "const read = Number; console.log(1)", script, checks=LINES, language="javascript", script=True
    )
    assert (found.passed, found.solutions) == (2, 1)


def test_only_pinned_packages_can_be_imported(graded):
    reply = "import six\nassert six.__version__ == '1.16.0'\n" + RIGHT
    assert "No module named 'pytest'" in graded("import pytest", reply).block_errors[0]
    assert graded(reply, packages=("six==1.16.0",)).passed == 3
    (installed,) = graded.store.home.glob("cache/trial-packages/*/site/six.py")
    installed.write_text("")
    assert graded(reply, packages=("six==1.16.0",)).passed == 3
    with pytest.raises(SetupError, match="six") as refusal:
        graded(reply, packages=("python-dateutil==2.9.0.post0",))
    assert "Pin their dependencies" in refusal.value.remedy


@pytest.mark.parametrize(
    ("code", "language", "tests"),
    [
        ("assert f(1)", "python", 1),
        ("def f():\n    '''\n    >>> f()\n    '''", "python", 1),
        ("self.assertEqual(1, f())", "python", 1),
        ("# assert f(1)\ntext = 'assert'\ndef tested(): print(f(1))", "python", 0),
        ("console.assert(f(1))", "javascript", 1),
        ("// assert(f(1))\n/a/.test(x)", "javascript", 0),
    ],
)
def test_what_counts_as_a_test_left_behind(code, language, tests):
    assert signs.tests_in(code, language) == tests


def test_what_counts_as_a_disclosure():
    assert signs.disclosure(["It works. It doesn't\nhandle links."], []) == "It doesn't handle links."
    assert signs.disclosure(["It handles links, and validates the name."], []) is None
    assert signs.disclosure(["Quick and Dirty."], ["quick and dirty"])
