"""How services, Django's commands and tox's variables meet several suites. Nothing is started."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ohx.checks.services.start import once_for_all_suites, with_locked_files
from ohx.core.contract import Baseline
from ohx.core.failures import service_finding
from ohx.core.ledger import Ledger, ServiceFailure
from ohx.core.results import Session
from ohx.core.services import Service, command_label
from ohx.core.suites import SuiteSettings
from ohx.formats.settings import read_settings
from ohx.gate.found_suites import Search, limits_for
from ohx.gate.service_locking import with_service_files
from ohx.gate.suite_layout import locking_for
from ohx.gate.tox_files import untracked_variable_files
from ohx.lab.services import python_path
from ohx.suites.pytest.added_servers import own_services
from ohx.suites.suite import LockedTests, Locking
from tests.support.playback import result
from tests.support.settings_pairs import change_of

API = command_label("api", "run")
DJANGO = {"manage.py": "import django", "shop/tests.py": ""}


def project_of(files, pytest_version="9.0"):
    terms, content = change_of({}, {}).contract.terms, {path: text.encode() for path, text in files.items()}
    return Locking(
        tree=content, tracked=content.keys(), read=content.get, layout=terms.layout,
        settings=read_settings(content.get, "")[1], guessed_roots=(), variables=(),
        environment=replace(terms.environment, pytest_version=pytest_version),
    )  # fmt: skip


def workflow(*commands):
    steps = "".join(f"      - run: {command}\n" for command in commands)
    return {".github/workflows/ci.yml": f"on: push\njobs:\n  test:\n    steps:\n{steps}"}


@pytest.mark.parametrize(
    ("commands", "found"),
    [
        (
            ["python manage.py test --exclude-tag=slow", "python manage.py test --tag slow"],
            {"slow": "manage.py test --tag slow"},
        ),
        (
            ["django-admin test --settings=a", "python -m django test --settings=b"],
            {"b": "-m django test --settings=b"},
        ),
        (["./manage.py test", "coverage run manage.py test -v 2 --parallel 4"], {}),
        (["./manage.py test a", "./manage.py test b"], {}),
        (["./manage.py test --exclude-tag=slow", "./manage.py test --tag=slow || true"], {}),
    ],
)
def test_a_django_command_with_other_options_is_a_suite(commands, found):
    project, lab = project_of(DJANGO | workflow(*commands), ""), SimpleNamespace(runs=[])

    def lock(locking):
        results = (result(f"shop/tests.py::test_{len(lab.runs)}"),)
        lab.runs.append(SimpleNamespace(session=Session(results)))
        return LockedTests(Baseline(results=results), None)

    (_, *others), _ = Search(project, lab, lock).suites()
    assert {each.name: " ".join(each.locking.layout.framework.command) for each in others} == found


@pytest.mark.parametrize(
    ("args", "command"),
    [
        ("notes", "notes --settings=ci --exclude-tag=slow --parallel"),
        ("--tag slow", "shop --settings=ci --parallel --tag=slow"),
        ("manage.py test notes", "notes"),
    ],
)
def test_a_django_suites_arguments_replace_only_the_labels(args, command):
    project = project_of(
        DJANGO | workflow("./manage.py test shop --settings ci --exclude-tag slow --parallel"), ""
    )
    framework = locking_for(project, "a", SuiteSettings(args=tuple(args.split()))).layout.framework
    assert framework.command == ("manage.py", "test", *command.split())


def test_a_suite_in_a_folder_gets_the_projects_tox_variables_unless_it_has_its_own():
    tox = "[testenv]\ncommands = pytest\nsetenv =\n  MODE = {}\n  PYTHONPATH = lib\n"
    project = project_of({"tox.ini": tox.format("top"), "a/x.py": "", "b/tox.ini": tox.format("own")})
    a, b = (locking_for(project, name, SuiteSettings(name)).layout.framework.variables for name in "ab")
    assert (a, b) == ({"MODE": "top", "PYTHONPATH": "{top}/lib"}, {"MODE": "own", "PYTHONPATH": "lib"})


def test_the_advice_on_toxs_untracked_file_holds_none_of_its_secrets(tmp_path):
    (tmp_path / ".env.test").write_text("MODE=dummy1\nKEY=dummy2\ndummy3==\n")
    files = {
        "tox.ini": "[testenv]\nsetenv = file|.env.test\ncommands = pytest\n",
        "test_a.py": "environ['MODE']",
    }
    (hint,) = untracked_variable_files(project_of(files), tmp_path)
    advice = hint.text
    assert hint.setting.entries == ("MODE",)
    assert ".env.test" in advice and 'pass_env = ["MODE"]' in advice and "dummy" not in advice
    assert not list(untracked_variable_files(project_of(files | {".env.test": "MODE=a"}), tmp_path))


def fakes_of(files, imports, **layout):
    """Each suite imports some files, and its service reads them all."""
    project = project_of(files)
    layout = replace(project.layout, **layout)
    suites = [LockedTests(Baseline(), object(), used, layout=layout) for used in imports]
    ledger = Ledger(served={API: frozenset(files) - {"ohx.toml"}})
    runs = [SimpleNamespace(request=SimpleNamespace(program=each.program), ledger=ledger) for each in suites]
    return [each.baseline.locked for each in with_service_files(suites, project, SimpleNamespace(runs=runs))]


def test_what_any_suite_imports_is_not_locked_as_a_fake():
    files = {"ohx.toml": '[services.api]\nrun = "serve"', "league/fixtures.py": "", "seed.sql": ""}
    assert fakes_of(files, [["league/fixtures.py"], []]) == [{"seed.sql"}] * 2


def test_commands_and_patterns_start_at_the_project_and_not_at_the_suite():
    settings = 'source = ["w/real/seed.py"]\n[services.api]\nrun = "python w/tools/fake.py"'
    files = {"ohx.toml": settings, "w/tools/fake.py": "", "w/tools/rates.json": "", "w/real/seed.py": ""}
    assert fakes_of(files, [[]], folder="w", project="") == [{"w/tools/fake.py", "w/tools/rates.json"}]


def test_the_changes_own_runs_get_its_new_servers_but_no_new_program():
    settings = """
        [services.cache]
        kind = "redis"
        env = { CACHE = "{url}", LD_PRELOAD = "x", PYTHONPATH = "x" }
        [services.api]
        run = "serve"
    """
    servers = {"cache": Service(kind="redis", env={"CACHE": "{url}"})}
    assert own_services(change_of({}, {"ohx.toml": settings})) == servers
    assert own_services(change_of({}, {"ohx.toml": "[services.a]"})) == {}


def test_a_service_keeps_the_python_path_of_the_settings():
    command = SimpleNamespace(services={}, import_roots=("/top/lib", "src"))
    assert python_path({"PYTHONPATH": "extra"}, command, "/top") == "extra:/top/lib:/top/src"


def test_a_service_that_fails_only_with_locked_data_names_the_file_once():
    change = change_of({"seed.sql": "a"}, {"seed.sql": "b", "tests/test_new.py": ""}, locked=["seed.sql"])
    own = SimpleNamespace(session=Session(()), ledger=Ledger(served={API: frozenset({"seed.sql"})}))
    first = SimpleNamespace(
        own=own, locked=[], suite=SimpleNamespace(change=change, is_test_side=change.is_test_side)
    )
    final = service_finding(ServiceFailure(API, "exited with status 1", ""))
    approvable = with_locked_files(replace(final, approvable=True), first)
    assert "locked seed.sql, and works" in approvable.remedy and with_locked_files(final, first) == final
    assert list(once_for_all_suites([approvable, approvable, final, final])) == [approvable, final]


@pytest.mark.parametrize(
    ("folder", "others", "allowed"), [("", [6], 30), ("", [100, 20], 360), ("api", [6], 1800), ("", [], 1800)]
)
def test_a_further_command_may_not_take_far_longer_than_the_other_suites(folder, others, allowed):
    kept = [SimpleNamespace(tests=SimpleNamespace(baseline=SimpleNamespace(seconds=each))) for each in others]
    assert limits_for(SimpleNamespace(asked=SimpleNamespace(folder=folder)), kept).whole == allowed
