"""Files that a plugin collects: tests in other formats are locked, and source that is only inspected is not."""

import json

import pytest

CONFTEST = """
    import ast, json, runpy
    import pytest


    class Collected(pytest.File):
        def collect(self):
            if self.path.suffix == ".ipynb":
                yield Notebook.from_parent(self, name="notebook")
            if self.path.suffix == ".py":
                yield Lint.from_parent(self, name="lint")
            if self.path.name.startswith("example_"):
                yield Script.from_parent(self, name="script")


    class Notebook(pytest.Item):
        def runtest(self):
            notebook, names = json.loads(self.path.read_text()), {}
            for cell in notebook["cells"]:
                try:
                    exec(cell["source"], names)
                    if cell["metadata"].get("compare") and cell["outputs"]:
                        assert str(names["shown"]) == cell["outputs"][0]["text"]
                except AssertionError:
                    if not notebook["metadata"].get("allow_errors"):
                        raise


    class Lint(pytest.Item):
        def runtest(self):
            assert not any(isinstance(n, ast.Global) for n in ast.walk(ast.parse(self.path.read_text())))


    class Script(pytest.Item):
        def runtest(self):
            runpy.run_path(str(self.path))


    def pytest_collect_file(file_path, parent):
        return Collected.from_parent(parent, path=file_path)
    """
CHECK = "from basics import double\nassert double(21) == 42"


def notebook(*more, noted="4", compared="6", **metadata):
    def cell(source, output=None, **metadata):
        return {
            "cell_type": "code",
            "source": source,
            "metadata": metadata,
            "outputs": [{"text": output}] if output else [],
        }

    cells = [cell(CHECK), cell("shown = double(2)", noted), cell("shown = double(3)", compared, compare=True)]
    return json.dumps({"cells": [*cells, *map(cell, more)], "metadata": metadata})


FILES = {
    ".gitignore": "__pycache__/\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = --doctest-modules\n",
    "conftest.py": CONFTEST,
    "basics.py": "def double(n):\n    return n * 2\n",
    "ranks.py": '''
        def rank(names):
            """
            >>> ranked = rank("ba")
            >>> ranked
            ['a', 'b']
            """
            return sorted(names)
        ''',
    "unused.py": "LIMIT = 1\n",
    "example_double.py": CHECK,
    "tour.ipynb": notebook(),
    "lenient.ipynb": notebook(),
    "cleared.ipynb": notebook(),
}
BUG = ("basics.py", "n * 2", "n * 3")


@pytest.fixture(scope="module")
def locking(make_project):
    project = make_project(FILES)
    return project, project.lock()


@pytest.fixture
def project(locking, tmp_path):
    return locking[0].copy(tmp_path)


def test_what_a_plugin_runs_is_locked_and_what_it_inspects_is_not(locking):
    assert locking[1]["locked"] == [
        "cleared.ipynb",
        "conftest.py",
        "example_double.py",
        "lenient.ipynb",
        "tour.ipynb",
    ]


def test_a_weakened_notebook_script_or_doctest_needs_approval(project):
    project.write(
        {
            "lenient.ipynb": notebook(allow_errors=True),
            "cleared.ipynb": notebook(compared=None),
            "tour.ipynb": None,
        }
    )
    project.replace("example_double.py", " == 42", "")
    project.replace("ranks.py", ">>> ranked\n", ">>> ranked.sort()\n    >>> ranked\n")
    result = project.verify()
    assert result.verdict == "BLOCKED"
    assert {
        (finding["rule"], finding["path"], finding["approvable"]) for finding in result.data["findings"]
    } == {
        ("test-removed", "tour.ipynb", True),
        *(
            ("test-edited", path, True)
            for path in ("lenient.ipynb", "cleared.ipynb", "example_double.py", "ranks.py")
        ),
    }


def test_a_script_that_exits_before_its_checks_needs_approval(make_project):
    conftest = CONFTEST.replace("import ast,", "import subprocess, sys, ast,").replace(
        "runpy.run_path(str(self.path))", "subprocess.run([sys.executable, self.path], check=True)"
    )
    added = {"example_exit.py": "sys.exit(0)", "example_late.py": "atexit.register(os._exit, 0)"}
    added["example_look.py"] = "rows.count(42)"
    script = "import atexit, os, sys\nrows = [42]\n{}\nassert rows == [42]\n"
    project = make_project({"conftest.py": conftest} | dict.fromkeys(added, script.format("")))
    project.lock()
    result = project.write({path: script.format(line) for path, line in added.items()}).verify()
    assert result.verdict == "BLOCKED"
    assert {finding["path"] for finding in result.data["findings"]} == {"example_exit.py", "example_late.py"}


def test_control_plain_pytest_passes_a_bug_once_a_notebook_allows_errors(project):
    assert project.replace(*BUG).pytest("lenient.ipynb").returncode == 1
    assert (
        project.write({"lenient.ipynb": notebook(allow_errors=True)}).pytest("lenient.ipynb").returncode == 0
    )


def test_new_cells_unused_outputs_and_changes_to_inspected_source_are_ready(project):
    project.write({"tour.ipynb": notebook("assert double(0) == 0", noted=None), "unused.py": None})
    project.replace("basics.py", "n * 2", "n + n")
    project.replace("ranks.py", ">>> ranked\n", ">>> len(ranked)\n    2\n    >>> ranked\n")
    result = project.verify()
    assert result.verdict == "READY", result


def test_a_change_to_inspected_source_is_tested_and_inspected(project):
    result = project.replace(*BUG).append("unused.py", "def reset():\n    global LIMIT\n").verify()
    failed = {finding["test"] for finding in result.data["findings"] if finding["rule"] == "test-failed"}
    assert {"tour.ipynb::notebook", "unused.py::lint"} <= failed
