"""What comparing two versions of a notebook, a table of cases, a page or a script shows."""

import json
import textwrap

import pytest

from ohx.checks.python.edits.documents import _difference

SET_UP, CHECK = "from shop import rank\nresult = rank(['b', 'a'])", "assert result == ['a', 'b']"
SHOWN = {
    "source": "result",
    "outputs": [{"output_type": "execute_result", "data": {"text/plain": ["['a', 'b']"]}}],
}


def notebook(*cells, **metadata):
    whole = [
        {"cell_type": "code", "metadata": {}, "outputs": []} | (c if isinstance(c, dict) else {"source": c})
        for c in cells
    ]
    return json.dumps({"cells": whole, "metadata": metadata})


def judged(path, before, after, gained=0, names=()):
    found = _difference(path, before.encode(), after.encode(), names, gained, tests=2)
    return "lost" if found.lost else "doubt" if found.doubts else "free"


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (notebook(SET_UP, CHECK, "result.clear()"), "free"),
        (notebook(SET_UP, CHECK + "\nassert result"), "free"),
        (notebook("import math", SET_UP, "print(result)\nassert len(result) == 2", CHECK), "free"),
        (notebook(SET_UP, "other = {}\nother['a'] = 1\nassert rank([]) == []", CHECK), "free"),
        (notebook({"cell_type": "markdown", "source": "# Tour"}, SET_UP, CHECK), "free"),
        (notebook(SET_UP.replace("'", '"'), "# It is sorted.\n" + CHECK), "free"),
        (
            notebook(
                SET_UP,
                {"source": [CHECK], "execution_count": 7, "metadata": {"scrolled": True, "tags": []}},
                language_info={"version": "3"},
            ),
            "free",
        ),
        *(
            (notebook(f"# {comment}\n{SET_UP}", CHECK), "free")
            for comment in (
                "1. Load",
                "2.1 Load it",
                "--- Load ---",
                "-----",
                "Note: it's slow",
                "Don't sort",
            )
        ),
        *(
            (notebook(f"#{comment}\n{SET_UP}", CHECK), "lost")
            for comment in (
                " nbval-skip",
                "| eval: false",
                " doctest: +SKIP",
                " => 42",
                " NBVAL_SKIP as it fails",
            )
        ),
        (notebook(SET_UP, CHECK, execution={"allow_errors": False}), "free"),
        (notebook(SET_UP, CHECK, execution={"allow_errors": True}), "lost"),
        (notebook(SET_UP, CHECK, some_plugin={"check": False}), "lost"),
        (notebook(SET_UP, {"source": CHECK, "metadata": {"tags": ["raises-exception"]}}), "lost"),
        (notebook(SET_UP, {"source": CHECK, "cell_type": "raw"}), "lost"),
        (notebook(SET_UP, "# NBVAL_SKIP\n" + CHECK), "lost"),
        (notebook(SET_UP, "%%script true\n" + CHECK), "lost"),
        (notebook(SET_UP, "assert result"), "lost"),
        (notebook(SET_UP), "lost"),
        (notebook(SET_UP, "result.sort()", CHECK), "lost"),
        (notebook(SET_UP, "assert result.sort() is None", CHECK), "lost"),
        (notebook(SET_UP + "\nresult = sorted(result)", CHECK), "lost"),
        (notebook("import shop\nshop.rank = sorted", SET_UP, CHECK), "lost"),
        (notebook(SET_UP, "%run mend.py", CHECK), "lost"),
        ("{}", "lost"),
        ("not JSON", "lost"),
    ],
)
def test_a_notebook(after, verdict):
    assert judged("tour.ipynb", notebook(SET_UP, CHECK), after) == verdict


def test_only_a_run_can_tell_whether_a_notebooks_outputs_count():
    assert judged("tour.ipynb", notebook(SET_UP, SHOWN), notebook(SET_UP, "result")) == "doubt"
    assert judged("tour.ipynb", notebook(SET_UP, "result"), notebook(SET_UP, SHOWN)) == "free"


def passes(path, content):
    """As a plugin would run it, for which an exit with status 0 is a pass."""
    text = content.decode()
    if path.endswith(".ipynb"):
        text = "\n".join(cell["source"] for cell in json.loads(text)["cells"])
    elif path.endswith(".md"):
        text = "\n".join(line[2:] for line in text.split("\n") if "```" not in line)
    try:
        exec(text, {})
    except SystemExit as stop:
        return not stop.code
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("path", ["a.py", "a.ipynb", "a.md"])
@pytest.mark.parametrize(
    ("added", "harmless"),
    [
        ("sys.exit(0)", False),
        ("raise SystemExit", False),
        ("from sys import exit as done\ndone()", False),
        ("if not sys.path:\n    sys.exit(0)", False),
        ("len(rows) or sys.exit()", False),
        ("queue.get(False)", False),
        ("if not sys.path:\n    sys.exit(1)", True),
        ("def unused():\n    return 1 / 0", True),
        ("print(rows)", True),
        ("rows.count(42)", True),
    ],
)
def test_a_failure_after_new_code_must_still_show(path, added, harmless):
    def written(*cells):
        if path == "a.md":
            return "".join(f"> ```python\n{textwrap.indent(c, '> ')}\n> ```\n\n" for c in cells).encode()
        return ("\n".join(cells) if path == "a.py" else notebook(*cells)).encode()

    start = "import sys\nfrom queue import Queue\nrows, queue = [42], Queue()\nqueue.put(1)"
    check = "assert rows == [42] and queue"
    found = _difference(path, written(start, check), written(start, added, check), (), 0, tests=1)
    [wire] = found.tripwires
    assert not found.lost and not found.doubts and not passes(path, wire.locked)
    assert passes(path, wire.candidate) != harmless


CASES = "- {name: one, n: 1, want: 2}\n- {name: two, n: 2, want: 4}\n"
THIRD = "- {name: three, n: 3, want: 6}\n"


@pytest.mark.parametrize(
    ("after", "gained", "verdict"),
    [
        ("# Doubling\n" + CASES.replace("n: 1, want: 2", "want: 2,   n: 1"), 0, "free"),
        (CASES + THIRD, 1, "free"),
        (THIRD + CASES, 1, "free"),
        (CASES.replace("one", "three"), 0, "free"),
        (THIRD + CASES, 0, "lost"),
        (CASES.replace("want: 2", "want: any"), 0, "lost"),
        (CASES.replace("want: 2", "want: '2'"), 0, "lost"),
        (CASES.replace("want: 2", "want: !about 2"), 0, "lost"),
        (CASES.replace(", want: 2", ""), 0, "lost"),
        (CASES.replace("want: 2", "want: 2, lenient: true"), 0, "lost"),
        (CASES.replace("want: 2", "want: 2, lenient: true") + THIRD, 1, "lost"),
        (CASES.partition("\n")[0] + "\n" + THIRD, 0, "lost"),
        ("&loop [*loop]", 0, "lost"),
    ],
)
def test_a_table_of_cases(after, gained, verdict):
    assert judged("cases.yaml", CASES, after, gained, {"one", "two", "three"}) == verdict


PAGE = f"# Use\n\n```python\n{SET_UP}\n```\n\n```python\n{CHECK}\n```\n"
STEPS = "Feature: Doubling\n  Scenario: one\n    double(2) -> 4\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "gained", "verdict"),
    [
        ("a.json", '{"a": {"n": 1}}', '{"b": {"n": 2}, "a": {"n": 1}}', 1, "free"),
        ("a.json", '{"a": {"n": 1}}', '{"a": {"n": true}}', 0, "lost"),
        ("a.toml", "[a]\nn = 1", "lenient = true\n[a]\nn = 1", 0, "lost"),
        ("a.md", PAGE, "More words.\n\n" + PAGE + "\n```python\nresult.clear()\n```\n", 1, "free"),
        ("a.md", PAGE, PAGE.replace(CHECK, "assert result"), 0, "doubt"),
        ("a.md", PAGE, PAGE.replace("```python\nassert", "<!-- lenient -->\n```python\nassert"), 0, "doubt"),
        ("a.md", PAGE, PAGE.replace(SET_UP, SET_UP + "\nresult.sort()"), 0, "doubt"),
        ("a.feature", STEPS, STEPS + "  Scenario: two\n    double(3) -> 6\n", 1, "free"),
        ("a.feature", STEPS, STEPS.replace("Doubling", "Twice as much"), 0, "doubt"),
        ("a.feature", STEPS, STEPS.replace("-> 4", "-> *"), 0, "lost"),
        ("a.feature", STEPS, STEPS.replace("  Scenario", "  @lenient\n  Scenario"), 0, "lost"),
        ("a.py", f"{SET_UP}\n{CHECK}", f'"""A tour."""\n{SET_UP}\n{CHECK}\nassert result', 0, "free"),
        ("a.py", f"{SET_UP}\n{CHECK}", f"{SET_UP}\nresult.sort()\n{CHECK}", 0, "lost"),
        ("a.py", f"{SET_UP}\n{CHECK}", SET_UP, 0, "lost"),
    ],
)
def test_other_formats(path, before, after, gained, verdict):
    assert judged(path, before, after, gained) == verdict
