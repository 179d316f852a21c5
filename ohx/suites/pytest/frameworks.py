"""Tell how a project starts its tests: with pytest, Django's runner or unittest, and with which variables."""

import functools
import posixpath
from collections.abc import Collection

from msgspec.structs import replace

from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.frameworks import TOP, Framework
from ohx.core.paths import join, name, parent
from ohx.core.settings import Settings
from ohx.formats import pytest_config
from ohx.formats.declared_commands import may_declare_commands, other_steps, tox_steps
from ohx.formats.settings import Reader
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.runner_commands import CommandReader, widest
from ohx.suites.pytest.usual_commands import TestFiles, is_named_for_pytest

_DISCOVERY_OPTIONS = ("-s", "-p", "-t", "--start-directory", "--pattern", "--top-level-directory")


def detect_framework(
    read: Reader,
    files: Collection[str],
    folder: str,
    settings: Settings,
    environment: Environment,
    top: str | None = None,
) -> Framework:
    """For a suite that starts in another `folder`, `top` is the project's."""
    project = _Project(read, files, folder, settings, environment, top)
    runner = settings.runner or project.runner()
    if runner == "pytest":
        _require_pytest(settings, environment)
        return Framework(variables=project.tox_variables())
    if settings.pytest_args:
        raise SetupError(
            "settings-bad-value",
            f"`pytest_args` is set, but the runner is {runner}.",
            "Give that runner's arguments in `runner_args`.",
        )
    found = project.with_settings(project.declared(runner) or project.usual(runner))
    return replace(found, doubtful=project.tests.doubtful(found))


@functools.lru_cache(maxsize=8)
def own_framework(change: PythonChange) -> Framework:
    """For the change's own runs: the locked runner, with the command and the variables that the change declares."""
    terms = change.contract.terms
    locked = terms.layout.framework
    if not any(map(may_declare_commands, change.paths)):
        return locked
    before, after = (
        _Project(read, files, terms.layout.folder, terms.settings, terms.environment, terms.layout.project)
        for read, files in ((change.before, change.base_files), (change.after, change.candidate.files))
    )
    if locked.command and not terms.settings.runner_args and (declared := after.declared(locked.name)):
        now = replace(locked, command=declared.command, folder=declared.folder, variables=declared.variables)
        return locked if declared == before.declared(locked.name) else now
    variables = after.tox_variables()
    return locked if variables == before.tox_variables() else replace(locked, variables=variables)


class _Project:
    def __init__(
        self,
        read: Reader,
        files: Collection[str],
        folder: str,
        settings: Settings,
        environment: Environment,
        top: str | None,
    ) -> None:
        self._top = folder if top is None else top
        self._read, self._files, self._folder = read, files, folder
        self._settings, self._environment = settings, environment
        self._reader, self.tests = CommandReader(read, files, folder), TestFiles(read, files, folder)

    @functools.cached_property
    def _in_tox(self) -> list[list[Framework]]:
        """The test commands of each environment that has any."""
        steps = tox_steps(self._read, self._folder, self._environment.python_version)
        return [found for each in steps if (found := self._reader.commands(each))]

    @functools.cached_property
    def _declared(self) -> list[list[Framework]]:
        others = map(self._reader.commands, other_steps(self._read, self._files, self._folder))
        return [[each for found in self._in_tox for each in found], *others]

    def declared(self, runner: str) -> Framework | None:
        for commands in self._declared:
            if ours := [each for each in commands if each.name == runner]:
                return widest(ours)
        return None

    def tox_variables(self) -> dict[str, str]:
        """What only some environments set is for a variant, such as another database, that the tests can do without."""
        each = [commands[0].variables for commands in self._in_tox] or self._variables_from_above()
        return {key: value for key, value in (each or [{}])[0].items() if all(key in other for other in each)}

    def _variables_from_above(self) -> list[dict[str, str]]:
        """Those of the project's tox: of the environments that start in the suite's folder, or else of all."""
        if self._top == self._folder:
            return []
        reader = CommandReader(self._read, self._files, self._top)
        steps = tox_steps(self._read, self._top, self._environment.python_version)
        commands = [found[0] for found in map(reader.commands, steps) if found]
        here = [command for command in commands if command.folder == self._folder]
        return [_from_any_folder(command) for command in here or commands]

    def runner(self) -> str:
        return self._beside_pytest() if self._environment.pytest_version else self._without_pytest()

    def _beside_pytest(self) -> str:
        """pytest stays the runner wherever it can run the tests. It may also be there only as another tool's dependency."""
        if self._settings.pytest_args:
            return "pytest"
        if "django" in self._environment.packages and not self._pytest_sets_django_up():
            has_command = self.declared("django") or self.tests.django_command()
            if has_command and not self._declares_pytest() and self.tests.are_mostly_unittest:
                return "django"
        if self._pytest_options()[0] or any(name(path) == "conftest.py" for path in self.tests.paths):
            return "pytest"
        if not any(map(is_named_for_pytest, self.tests.paths)):
            is_unittest = self.tests.are_mostly_unittest
        else:
            is_unittest = bool(self.declared("unittest")) and self.tests.need_unittest
        return "unittest" if is_unittest and not self._declares_pytest() else "pytest"

    def _without_pytest(self) -> str:
        declared = next((runner for runner in ("django", "unittest") if self.declared(runner)), None)
        if self._settings.pytest_args or (self._declares_pytest() and not declared):
            return "pytest"
        if declared and (not self._declares_pytest() or self.tests.are_mostly_unittest):
            # A Django project may check one corner with plain unittest.
            return "django" if declared == "unittest" and self._has_manage_py() else declared
        if self._pytest_options()[0] or self.tests.import_pytest:
            return "pytest"
        if self.tests.for_pytest and not self.tests.are_mostly_unittest:
            return "pytest"
        return (
            "django" if self.tests.django_command() else "unittest" if self.tests.for_unittest else "pytest"
        )

    def _has_manage_py(self) -> bool:
        return join(self._folder, "manage.py") in self._files and self.tests.django_command() is not None

    def _declares_pytest(self) -> bool:
        return any(each.name == "pytest" for commands in self._declared for each in commands)

    def _pytest_options(self) -> tuple[str | None, object]:
        return pytest_config.find(self._read, self._folder, self._environment.pytest_version or "9")

    def _pytest_sets_django_up(self) -> bool:
        options, variable = str(self._pytest_options()[1]), "DJANGO_SETTINGS_MODULE"
        given = variable in (*self._settings.env, *self._settings.pass_env)
        if (
            variable in options
            or "--ds" in options
            or (given and "pytest-django" in self._environment.packages)
        ):
            return True
        conftests = (self._read(path) or b"" for path in self.tests.paths if name(path) == "conftest.py")
        return any(b"django" in content.lower() for content in conftests)

    def usual(self, runner: str) -> Framework:
        found = self.tests.django_command() if runner == "django" else self.tests.unittest_command()
        if found is None and not self._settings.runner_args:
            raise SetupError(
                "settings-bad-value",
                'The settings have `runner = "django"`, but ohx found no manage.py, runtests.py or test settings.',
                'Name them in `runner_args`, as in ["--settings=tests.settings"] or ["tools/manage.py", "test"].',
            )
        found = found or Framework(name="django", command=("-m", "django", "test"), folder=self._folder)
        return replace(found, variables=self.tox_variables())

    def with_settings(self, found: Framework) -> Framework:
        """`runner_args` take the place of the command's arguments. For Django they may begin with a script, or `-m`."""
        arguments, command = self._settings.runner_args, found.command
        if not arguments:
            return found
        is_declared_here = bool(found.origin) and (found.folder, command[0]) == (self._folder, arguments[0])
        found = replace(found, origin="")
        if found.name == "unittest":
            searches = "discover" not in arguments and any(
                word.startswith(_DISCOVERY_OPTIONS) for word in arguments
            )
            command = ("-m", "unittest", *["discover"] * searches, *arguments)
            return replace(found, command=command, folder=self._folder)
        if arguments[0] == "-m" or (is_declared_here and arguments[1:2] == ("test",)):
            return replace(found, command=arguments, folder=self._folder)
        if arguments[0].endswith(".py"):
            if (script := join(self._folder, arguments[0])) not in self._files:
                raise SetupError(
                    "settings-bad-value",
                    f"`runner_args` begins with the script {script}, which git does not track.",
                    "Give its path from the project's folder. Django takes dotted names for tests, not files.",
                )
            if name(script) == "manage.py":
                rest = arguments[1:] if arguments[1:2] == ("test",) else ("test", *arguments[1:])
                return replace(found, command=("manage.py", *rest), folder=parent(script))
            return replace(found, command=arguments, folder=self._folder)
        kept = command.index("test") + 1 if "test" in command else 2 if command[0] == "-m" else 1
        return replace(found, command=(*command[:kept], *arguments))


def _from_any_folder(command: Framework) -> dict[str, str]:
    """Its variables, with a `PYTHONPATH` that does not depend on where it starts."""
    if "PYTHONPATH" not in command.variables:
        return command.variables
    paths = filter(None, command.variables["PYTHONPATH"].split(":"))
    absolute = (p if p.startswith(TOP) else posixpath.join(TOP, command.folder, p) for p in paths)
    return command.variables | {"PYTHONPATH": ":".join(absolute)}


def _require_pytest(settings: Settings, environment: Environment) -> None:
    if not environment.pytest_version:
        raise SetupError(
            "pytest-missing",
            f"pytest is not installed in {environment.python} ({environment.origin}).",
            f"Install it with `uv pip install --python {environment.python} --upgrade pytest`, "
            "or set `python` in ohx.toml to the interpreter that has it. "
            'If the tests do not need pytest, set `runner = "unittest"` or `runner = "django"`.',
        )
    if settings.runner_args:
        raise SetupError(
            "settings-bad-value",
            "`runner_args` is set, but the runner is pytest.",
            'Give pytest\'s arguments in `pytest_args`, or set `runner` to "django" or "unittest".',
        )
