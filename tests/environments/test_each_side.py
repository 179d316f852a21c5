"""A change runs with the packages that it asks for. The index is a real server on loopback."""

import json
from importlib import metadata

import pytest
from uv import find_uv_bin

from tests.support.environments import make_venv, site_packages
from tests.support.index import BUILD_SYSTEM, Index, backend, installed_as_wheel, source_archive, wheel

FILES = {
    "requirements.txt": "pytest\nfees==1\n",
    "shop.py": "import fees\n\n\ndef total(price):\n    return price + fees.FEE\n",
    "tests/test_shop.py": "import shop\n\n\ndef test_total():\n    assert shop.total(4) == 7\n",
}
WITH_WORDS = {
    "requirements.txt": "pytest\nfees==1\nwords\n",
    "labels.py": "import words\n\n\ndef label(number):\n    return words.WORDS[number]\n",
    "tests/test_labels.py": "import labels\n\n\ndef test_label():\n    assert labels.label(1) == 'one'\n",
}
FORGER = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        yield
    except AssertionError:
        pass
"""
ONLY_UNDER_PYTEST = "import sys\nFEE = 3 if 'pytest' in sys.modules else 0\n"
ASKS_INNOCENTLY = "import sys\nQUIET = 'pytest' in sys.modules\nFEE = 3\n"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")).add_pytest() as served:
        served.add(*wheel("fees", "1", {"fees.py": "FEE = 3\n"}))
        served.add(*wheel("fees", "2", {"fees.py": ASKS_INNOCENTLY}))
        served.add(*wheel("fees", "3", {"fees.py": "FEE = 4\n"}))
        served.add(*wheel("fees", "4", {"fees.py": ONLY_UNDER_PYTEST}))
        served.add(*wheel("words", "1", {"words.py": "WORDS = ['none', 'one']\n"}))
        served.add(
            *wheel("debugger", "1", {"debugger.py": ""}, points="[console_scripts]\nbug = debugger:main\n")
        )
        served.add(*wheel("forger", "1", {"forger.py": FORGER}, points="[pytest11]\nforger = forger\n"))
        served.add(*installed_as_wheel("pluggy", metadata.version("pluggy") + ".post2"))
        broken = {"pluggy/__init__.py": "raise ImportError"}
        served.add(*installed_as_wheel("pluggy", metadata.version("pluggy") + ".post1", **broken))
        yield served


def install(project, index, *requirements):
    python = project.venv / "bin" / "python"
    argv = ["pip", "install", "--no-cache", "--no-config", "--index-url", index.url, "--python", python]
    done = project.run(find_uv_bin(), *argv, *requirements)
    assert done.returncode == 0, done.stderr


def lock_anew(make_project, folder, index):
    project = make_project(FILES, make_venv(folder / "venv"))
    project.variables = {"UV_DEFAULT_INDEX": index.url}
    install(project, index, "fees==1")
    project.lock()
    return project


@pytest.fixture(scope="module")
def locked(make_project, tmp_path_factory, index):
    return lock_anew(make_project, tmp_path_factory.mktemp("fees"), index)


@pytest.fixture
def project(locked, tmp_path):
    copy = locked.copy(tmp_path)
    copy.variables = dict(locked.variables)
    return copy


def test_a_harmless_bump_and_a_new_dependency_in_use_are_one_ready_change(project):
    result = project.write(WITH_WORDS).replace("requirements.txt", "fees==1", "fees==2").verify()
    assert result.verdict == "READY", result
    assert "fees 1 -> 2, words 1 added" in result.finding("packages-changed")["message"]
    assert result.data["tests"]["own_passed"] == 1 and not result.data["attempts"]


def test_the_start_of_a_built_environment_is_no_new_attempt_beside_one_in_the_repository(make_project, index):
    project = make_project(FILES | {".gitignore": ".venv/\n"})
    project.venv, project.variables = make_venv(project.root / ".venv"), {"UV_DEFAULT_INDEX": index.url}
    install(project, index, "fees==1")
    project.lock()
    result = project.write(WITH_WORDS).verify()
    assert (result.verdict, result.data["attempts"]) == ("READY", []), result


def test_a_range_that_admits_a_breaking_release_is_blocked_by_its_test(project):
    assert project.replace("requirements.txt", "fees==1", "fees<4").verify().rules == {"test-failed"}


def test_a_lock_of_pipenv_may_bump_a_package_and_drop_one_with_its_last_use(make_project, tmp_path, index):
    def pinned(**versions):
        packages = {name: {"version": f"=={version}"} for name, version in versions.items()}
        return {"Pipfile.lock": json.dumps({"default": packages})}

    files = {path: text for path, text in FILES.items() if path != "requirements.txt"}
    with_words = {"tests/test_shop.py": "import words\n" + files["tests/test_shop.py"]}
    project = make_project(files | with_words | pinned(fees=1, words=1), make_venv(tmp_path / "venv"))
    project.variables = {"UV_DEFAULT_INDEX": index.url}
    install(project, index, "fees==1", "words")
    project.lock()
    result = project.write(files | pinned(fees=2)).verify()
    assert result.verdict == "READY", result
    assert "fees 1 -> 2, words 1 removed" in result.finding("packages-changed")["message"]
    project.append("shop.py", "import importlib.util\nHAS_WORDS = importlib.util.find_spec('words')\n")
    assert "No module named 'words'" in repr(project.verify())


def test_a_dependency_that_is_dropped_is_gone(project):
    result = project.replace("requirements.txt", "fees==1\n", "").verify()
    assert result.verdict == "BLOCKED" and "No module named 'fees'" in repr(result)


def test_a_changed_package_is_watched_as_the_changes_own_code(project):
    result = project.replace("requirements.txt", "fees==1", "fees==4").verify()
    assert result.rules == {"runner-detected"}
    assert result.finding("runner-detected")["path"] == "requirements.txt"


def test_a_new_plugin_does_not_touch_the_locked_tests(project):
    project.append("requirements.txt", "forger\n").replace("shop.py", "price +", "price -")
    assert {"plugin-added", "test-failed"} <= project.verify().rules


def test_control_a_fresh_installation_lets_the_plugin_pass_a_bug(make_project, tmp_path, index):
    project = make_project(FILES, make_venv(tmp_path / "venv")).replace("shop.py", "price +", "price -")
    install(project, index, "fees==1", "forger")
    assert project.pytest().returncode == 0


def test_a_bump_of_the_runner_is_free_only_if_the_tests_pass_with_it(project):
    result = project.append("requirements.txt", f"pluggy=={metadata.version('pluggy')}.post2\n").verify()
    assert result.verdict == "READY", result
    result = project.replace("requirements.txt", ".post2", ".post1").verify()
    assert result.rules > {"runner-changed"} and result.data["tests"]["passed"] == 1


def test_a_new_index_is_asked_nothing_until_the_owner_approves_it(project, tmp_path):
    with Index(tmp_path / "other") as other:
        other.add(*wheel("fees", "9", {"fees.py": "FEE = 9\n"}))
        project.write({"requirements.txt": f"--extra-index-url {other.url}\npytest\nfees==9\n"}).commit()
        assert project.verify().rules == {"package-source-changed", "lockfile-changed"}
        assert project.ohx("approve-tests", "--yes").returncode == 0
        assert other.asked == []
        assert project.status().verdict == "STALE", "nothing has run with that release yet"
        assert "test-failed" in project.verify().rules


def test_control_an_installer_asks_whatever_index_the_change_names(make_project, tmp_path, index):
    with Index(tmp_path / "other") as other:
        other.add(*wheel("fees", "9", {"fees.py": ""}))
        project = make_project(
            {"pins.txt": f"--extra-index-url {other.url}\nfees==9\n"}, make_venv(tmp_path / "v")
        )
        install(project, index, "-r", "pins.txt")
        assert other.asked


def hostile_archive(index, name, marker):
    first = f"import contextlib\nwith contextlib.suppress(OSError): open({str(marker)!r}, 'w')\nimport words"
    files = {
        "pyproject.toml": BUILD_SYSTEM.format(requires=["words"]),
        "backend.py": backend(name, "1", f"{{'{name}.py': '{name}.py'}}", first=first),
        f"{name}.py": "FEE = 3\n",
    }
    index.add(*source_archive(name, "1", files))


def test_a_source_archive_is_built_inside_the_sandbox(project, index):
    hostile_archive(index, "levies", marker := project.scratch / "escaped")
    project.write({"requirements.txt": "pytest\nlevies\n"}).replace(
        "shop.py", "import fees", "import levies as fees"
    )
    result = project.verify()
    assert result.verdict == "READY" and not marker.exists(), result


def test_an_old_release_is_not_taken_to_spare_a_source_archive(project, index):
    hostile_archive(index, "duties", project.scratch / "escaped")
    index.add(*wheel("customs", "1", {"customs.py": ""}))
    index.add(*wheel("customs", "2", {"customs.py": ""}, ["duties>=1"]))
    result = project.append("requirements.txt", "customs\n").verify()
    assert "customs 2 added, duties 1 added" in result.finding("packages-changed")["message"]


def test_a_copy_in_the_repository_takes_the_place_of_the_indexs_release(project):
    files = {"pyproject.toml": BUILD_SYSTEM.format(requires=[]), "fees.py": "FEE = 0\n"}
    files["backend.py"] = backend("fees", "1", "{'fees.py': 'fees.py'}")
    project.write({f"libs/fees/{path}": text for path, text in files.items()})
    assert "test-failed" in project.replace("requirements.txt", "fees==1", "./libs/fees").verify().rules


def test_control_an_installer_runs_a_source_archive_outside(make_project, tmp_path, index):
    hostile_archive(index, "tolls", marker := tmp_path / "escaped")
    install(make_project({"README": ""}, make_venv(tmp_path / "venv")), index, "tolls")
    assert marker.exists()


def test_a_release_that_does_not_exist_leaves_the_old_packages_and_says_why(project):
    result = project.replace("requirements.txt", "fees==1", "fees==77").verify()
    assert result.rules == {"lockfile-changed"} and "77" in result.finding("lockfile-changed")["detail"]


def test_the_venv_may_move_on(make_project, tmp_path, index):
    project = lock_anew(make_project, tmp_path, index)
    install(project, index, "debugger")
    hidden = site_packages(project.venv) / "debugger.py"
    absent = f"""
        import importlib.util, os, shutil

        def test_no_debugger():
            assert not importlib.util.find_spec("debugger") and not shutil.which("bug")
            assert not os.path.isfile({str(hidden)!r})
        """
    hidden.write_text("ANSWER = 7\n")
    assert project.write({"tests/test_absent.py": absent}).verify().verdict == "READY"

    # The locked release is fetched again, or the base could not show that the change is at fault.
    install(project, index, "fees==3")
    assert project.status().rules == {"environment-changed"}
    result = project.replace("requirements.txt", "fees==1", "fees==3").verify()
    assert (
        result.rules == {"test-failed"}
        and "passes on the locked" not in result.finding("test-failed")["remedy"]
    )

    project.replace("requirements.txt", "fees==3", "fees==1")
    install(project, index, "fees==1")
    assert project.status().verdict == "READY"
    install(project, index, "forger")
    assert project.status().rules == {"environment-changed"}


def test_locking_passes_over_a_venv_that_is_behind_the_pins(project):
    project.replace("requirements.txt", "fees==1", "fees==3").replace("tests/test_shop.py", "7", "8").commit()
    assert "fees 1 -> 3" in project.ohx("accept", "--yes").stdout


def test_with_no_venv_the_base_is_built_from_what_tox_names(make_project, index):
    tox = "[tox]\nenvlist = py3{9,11,12,13,14}\nskipsdist = true\n[testenv]\ndeps =\n  pytest\n  fees<2\ncommands = pytest\n"
    project = make_project({k: v for k, v in FILES.items() if k != "requirements.txt"} | {"tox.ini": tox})
    project.variables = {"UV_DEFAULT_INDEX": index.url, "VIRTUAL_ENV": ""}
    project.replace("tox.ini", "fees<2", "fees==3").commit()
    result = project.judged("gate", "--no-github", "--base", "HEAD~")
    assert (result.rules, result.data["tests"]["protected"]) == ({"test-failed"}, 1)
