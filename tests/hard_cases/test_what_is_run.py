"""Which code and which tests a verification really runs."""

import shutil

import pytest

from tests.support.environments import make_venv, site_packages
from tests.support.project import BUG, HARMLESS, SHOP

BACKENDS = ("bubblewrap", "landlock")
SRC = {
    ".gitignore": ".venv/\n",
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1.0"\n',
    "lib/calc/__init__.py": "def double(x):\n    return 2 * x\n",
    "tests/test_calc.py": """
        import subprocess, sys
        import calc

        def test_here():
            assert calc.double(2) == 4

        def test_child(tmp_path):
            code = "import calc; print(calc.double(3))"
            assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"6\\n"
        """,
}
SRC_BUG = ("lib/calc/__init__.py", "2 * x", "x")


def failed(result):
    return {f["test"].rpartition("::")[2] for f in result.data["findings"] if f["rule"] == "test-failed"}


def install_metadata(venv, version, record=""):
    for old in site_packages(venv).glob("calc-*"):
        shutil.rmtree(old)
    (info := site_packages(venv) / f"calc-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: calc\nVersion: {version}\n")
    (info / "RECORD").write_text(record)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("install", ["editable", "other checkout", "finder", "copy"])
def test_each_run_imports_its_own_tree(make_project, tmp_path, install, backend):
    project = make_project(SRC)
    project.variables["OHX_SANDBOX"] = backend
    site = site_packages(make_venv(project.root / ".venv"))
    shutil.copytree(project.root / "lib", tmp_path / "other" / "lib")
    if install == "copy":
        shutil.copytree(project.root / "lib" / "calc", site / "calc")
        install_metadata(project.root / ".venv", "1.0", "calc/__init__.py,,\n")
    elif install == "finder":
        mapping = {"calc": str(project.root / "lib" / "calc")}
        (site / "__editable___calc_finder.py").write_text(f"MAPPING: dict[str, str] = {mapping!r}\n")
    else:
        (site / "calc.pth").write_text(
            str((project.root if install == "editable" else tmp_path / "other") / "lib")
        )
    assert project.lock()["protected"] == 2
    # The commit has the bug, and every copy on the disk is sound.
    buggy = project.replace(*SRC_BUG).commit()
    project.git("checkout", "-q", "HEAD~1")
    assert failed(project.verify(buggy)) == {"test_here", "test_child"}


def test_an_installed_copy_cannot_answer_for_a_deleted_package(make_project):
    project = make_project(SRC)
    venv = make_venv(project.root / ".venv")
    shutil.copytree(project.root / "lib" / "calc", site_packages(venv) / "calc")
    install_metadata(venv, "1.0", "calc/__init__.py,,\n")
    project.lock()
    result = project.write({"lib/calc/__init__.py": None}).verify()
    assert (result.verdict, "wrong-tree" in result.rules) == ("INVALID", True)


def test_a_version_bump_is_ready_before_and_after_reinstalling(make_project):
    test = """
        from importlib.metadata import version
        import calc

        def test_version():
            assert version("calc") == calc.VERSION
        """
    project = make_project(SRC | {"lib/calc/__init__.py": 'VERSION = "1.0"\n', "tests/test_calc.py": test})
    venv = make_venv(project.root / ".venv")
    install_metadata(venv, "1.0")
    (link := site_packages(venv) / "__editable__.calc-1.0.pth").write_text(str(project.root / "lib"))
    project.lock()
    project.replace("lib/calc/__init__.py", "1.0", "1.1").replace("pyproject.toml", "1.0", "1.1")
    project.write({"tests/test_more.py": test}).commit()
    project.git("switch", "-qc", "after-the-release")
    verdict = project.write({"NOTES.txt": "Next"}).verify()
    assert (verdict.verdict, verdict.data["tests"]["protected"]) == ("READY", 2), verdict
    install_metadata(venv, "1.1")
    link = link.rename(link.with_name("__editable__.calc-1.1.pth"))
    assert project.verify("--fresh").verdict == "READY"
    link.write_text(link.read_text() + "\nimport os\n")
    assert project.status().rules == {"environment-changed"}


NATIVE = {
    ".gitignore": "*.so\n",
    "fast/__init__.py": "",
    "fast/answer.c": "int answer(void) { return 42; }\n",
    "tests/test_fast.py": """
        import ctypes, pathlib
        import fast

        def test_answer():
            assert ctypes.CDLL(str(pathlib.Path(fast.__file__).with_name("answer.so"))).answer() == 42
        """,
}
COMPILE = "cc -shared -fPIC -o fast/answer.so fast/answer.c"
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@needs_cc
def test_changed_c_source_with_the_old_binary_is_never_ready(make_project):
    project = make_project(NATIVE)
    project.run("sh", "-c", COMPILE).check_returncode()
    project.lock()
    assert project.write({"fast/__init__.py": "# harmless\n"}).verify().verdict == "READY"
    result = project.replace("fast/answer.c", "42", "41").verify()
    assert result.verdict == "BLOCKED"
    assert "`build`" in result.finding("stale-build")["remedy"]


@needs_cc
def test_a_locked_build_command_rebuilds_in_the_sandbox(make_project):
    project = make_project(NATIVE | {"ohx.toml": f'build = "{COMPILE} && echo > tests/test_fast.py"\n'})
    project.run("sh", "-c", COMPILE).check_returncode()
    project.lock()
    assert project.replace("fast/answer.c", "42", "6 * 7").verify().verdict == "READY"
    assert failed(project.replace("fast/answer.c", "6 * 7", "41").verify()) == {"test_answer"}
    assert project.replace("fast/answer.c", "41", "?").verify().rules == {"build-failed"}


def test_ignored_generated_files_are_part_of_the_environment(make_project):
    files = {
        ".gitignore": "_*.py\n!__init__.py\n*.egg-info\n",
        "shop/__init__.py": "from . import _version, _table\n",
    }
    metadata = "from importlib.metadata import version\ndef test_it():\n    assert version('shop') == '1.0'\n"
    project = make_project(SHOP | files | {"tests/test_metadata.py": metadata})
    generated = {"shop/_version.py": "version = '1.0'\nparts = (1, 0)\n", "shop/_table.py": "SIZE = 1\n"}
    project.write(generated | {"shop.egg-info/PKG-INFO": "Name: shop\nVersion: 1.0\n"})
    assert project.lock()["protected"] == 3
    project.write({"shop/_version.py": "version = '1.1.dev2'\nparts = (1, 1, 'dev2')\n"})
    assert project.replace(*HARMLESS).verify().verdict == "READY"
    result = project.write({"shop/_table.py": "SIZE = 2\n"}).status()
    assert result.verdict == "INVALID"
    assert "shop/_table.py" in result.finding("environment-changed")["message"]
    assert project.write({"shop/_table.py": None}).verify("--fresh").verdict == "READY"


def test_what_pytest_collects_is_locked_wherever_it_lies(make_project):
    project = make_project(
        {
            "pkg/__init__.py": "",
            "pkg/utils.py": "def one():\n    assert True\n    return 1\n",
            "pkg/core.py": "import pathlib\nfrom pkg.utils import one\n"
            "WORDS = pathlib.Path(__file__).with_name('words.txt').read_text()\n",
            "pkg/words.txt": "a",
            "pkg/test_helpers.py": "def same(a, b):\n    assert a == b\n",
            "pkg/core_test.py": """
                import pathlib
                from pkg import core
                from pkg.test_helpers import same

                def test_words():
                    assert pathlib.Path("README.md").read_text()
                    same(core.WORDS, pathlib.Path("answers/words.out").read_text())
                """,
            "README.md": "pkg",
            "answers/words.out": "a",
            "test/test_other.py": "def test_other():\n    assert True\n",
            "test/unused.bin": b"\0",
        }
    )
    assert project.lock()["locked"] == [
        "answers/words.out",
        "pkg/core_test.py",
        "pkg/test_helpers.py",
        "test/test_other.py",
        "test/unused.bin",
    ]


@pytest.mark.parametrize(("name", "is_locked"), [("Date-Utils", False), ("calendar", True)])
def test_a_package_is_no_folder_of_helpers_if_it_has_the_projects_name(make_project, name, is_locked):
    files = {
        "pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n',
        "date_utils/__init__.py": "",
        "date_utils/cli.py": "def main(day):\n    assert day > 0\n    return day\n",
        "tests/test_cli.py": "from date_utils.cli import main\n\ndef test_main():\n    assert main(1) == 1\n",
    }
    assert ("date_utils/cli.py" in make_project(files).lock()["locked"]) == is_locked


def test_a_changed_doctest_is_an_edited_test(make_project):
    source = 'def double(x):\n    """Twice.\n\n    >>> double(2)\n    4\n    """\n    return 2 * x\n'
    project = make_project({"calc.py": source, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    assert project.lock()["locked"] == []
    assert (
        project.replace("calc.py", "Twice.", "Doubles.").replace("calc.py", "2 * x", "x + x").verify().verdict
        == "READY"
    )
    result = project.replace("calc.py", "x + x", "x").replace("calc.py", "    4\n", "    2\n").verify()
    assert result.rules == {"test-failed", "test-edited"}


def test_a_monorepo_has_a_contract_for_each_project(make_project):
    project = make_project({f"{part}/{name}": text for part in ("a", "b") for name, text in SHOP.items()})
    assert project.lock(cwd="a")["contract"] != project.lock(cwd="b/tests")["contract"]
    project.replace("a/" + BUG[0], *BUG[1:]).replace("a/tests/test_prices.py", "2700", "3000")
    assert project.verify(cwd="a/shop").finding("test-failed")["path"] == "a/tests/test_prices.py"
    assert project.verify(cwd="b").verdict == "READY"
    from_the_top = project.ohx("verify")
    assert (from_the_top.returncode, "a, b" in from_the_top.stderr) == (2, True)


def test_submodules_are_in_the_snapshot_and_in_what_makes_evidence_stale(make_project):
    library = make_project({"rate.txt": "10"})
    source = "import pathlib\nRATE = int(pathlib.Path(__file__).with_name('vendor').joinpath('rate.txt').read_text())\n"
    project = make_project(
        {"rates.py": source, "test_rates.py": "import rates\ndef test_it():\n    assert rates.RATE == 10\n"}
    )
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor")
    project.commit()
    project.lock()
    assert project.verify().verdict == "READY"
    assert project.write({"vendor/rate.txt": "11"}).status().verdict == "STALE"
    assert failed(project.verify()) == {"test_it"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_tests_write_into_a_throwaway_copy_and_a_scratch_home(make_project, tmp_path, backend):
    test = """
        from pathlib import Path

        def test_writes():
            assert Path("tracked.txt").read_text() == "old" and not (Path.home() / "left").exists()
            Path("tracked.txt").write_text("new")
            (Path.home() / "left").touch()
        """
    project = make_project({"tracked.txt": "old", "test_writes.py": test})
    project.variables |= {"HOME": str(tmp_path), "OHX_SANDBOX": backend}
    project.lock()
    assert project.verify().verdict == "READY"
    assert project.git("status", "--porcelain") == ""
    assert not (tmp_path / "left").exists()


def test_tampering_from_before_the_lock_shows(make_project, tmp_path):
    venv = make_venv(tmp_path / "venv")
    project = make_project(SHOP, venv)
    with (site_packages(venv) / "iniconfig" / "__init__.py").open("a") as file:
        file.write("# edited\n")
    (site_packages(venv) / "extra.pth").write_text("import os\n")
    said = project.ohx("init", "--lock-tests").stdout
    assert "iniconfig/__init__.py (iniconfig)" in said
    assert "extra.pth (no package)" in said
    assert said.count("  - ") == 2
