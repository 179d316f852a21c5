"""At locking: the layout and the settings of one of a project's Python suites."""

import contextlib
import posixpath
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.settings.pytest_meaning import Meaning
from ohx.core.errors import SetupError
from ohx.core.frameworks import Framework
from ohx.core.paths import is_below, join, parent, relative
from ohx.core.settings import Settings
from ohx.core.suites import SuiteSettings
from ohx.environments.project import Modules
from ohx.formats import pytest_config
from ohx.suites.pytest.change import find_config
from ohx.suites.pytest.frameworks import detect_framework
from ohx.suites.pytest.ids import split_path
from ohx.suites.pytest.runner_commands import with_suite_arguments
from ohx.suites.suite import Locking


class _Files(Struct, frozen=True):
    collected: set[str]


def locking_for(project: Locking, name: str, asked: SuiteSettings) -> Locking:
    """The suite with no name is the one that its runner finds by itself."""
    top, files = project.layout.folder, project.tracked
    folder, settings = join(top, asked.folder), _settings_for(project.settings, asked)
    if not any(is_below(path, folder) and path != folder for path in files) and folder != top:
        cause = f"The suite {name} has the `folder` {asked.folder}, in which git tracks no file."
        raise SetupError("settings-bad-value", cause, "Give a folder relative to the project.")

    def framework(settings: Settings) -> Framework:
        return detect_framework(project.read_if_tracked, files, folder, settings, project.environment, top)

    def runner_args() -> tuple[str, ...]:
        # The `args` may be all that tells how to start the tests.
        with contextlib.suppress(SetupError):
            if not settings.runner_args and (declared := framework(settings)).name == "django":
                return with_suite_arguments(declared, asked.args)
        return (*settings.runner_args, *asked.args)

    layout = replace(project.layout, folder=folder)
    if asked.args and (settings.runner or framework(settings).name) != "pytest":
        settings = replace(settings, runner_args=runner_args())
    elif asked.args:
        settings = replace(settings, pytest_args=(*settings.pytest_args, *_without_config(asked.args)))
        layout = replace(layout, config_start=_config_start(project, folder, asked.args) if name else None)
    layout = replace(layout, framework=framework(settings))
    config, _ = find_config(project.read_if_tracked, layout, project.environment)
    layout = replace(layout, pytest_config=config)
    if name:
        layout = replace(layout, project=top, label=f"{name}:")
    locking = replace(project, layout=layout, settings=settings)
    return locking if folder == top else _with_own_roots(locking)


def meaning_of(locking: Locking, folder: str, arguments: Sequence[str]) -> Meaning:
    """What these arguments mean by themselves, to a pytest that starts in `folder`."""
    return Meaning({}, list(arguments), _Files(_below(locking.tracked, folder)))


def meaning_in_force(locking: Locking) -> Meaning:
    """What a suite's arguments and pytest's settings mean together."""
    layout = locking.layout
    config, options = find_config(locking.read_if_tracked, layout, locking.environment)
    if config and parent(config) != layout.folder:
        options = {key: value for key, value in options.items() if key != "testpaths"}
    return Meaning(
        options, list(locking.settings.pytest_args), _Files(_below(locking.tracked, layout.folder))
    )


def test_modules(locking: Locking) -> set[str]:
    """The Python files that pytest would collect, as far as its settings tell. Doctests do not count."""
    folder, meaning = locking.layout.folder, meaning_in_force(locking)
    meaning.operands = [join(split_path(operand)[0]) or "." for operand in meaning.operands]
    meaning.flags.pop("--doctest-modules", None)
    python = {path for path in _below(locking.tracked, folder) if path.endswith(".py")}
    return {join(folder, path) for path in meaning.collects(python)}


def has_own_config(locking: Locking, folder: str) -> bool:
    config, _ = pytest_config.find(locking.read_if_tracked, folder, locking.environment.pytest_version or "9")
    return config is not None and parent(config) == folder


def _settings_for(settings: Settings, asked: SuiteSettings) -> Settings:
    wanted = settings.services if asked.services is None else asked.services
    is_another_runner = (
        asked.runner not in (None, settings.runner or asked.runner) or asked.runner == "pytest"
    )
    return replace(
        settings,
        services={name: service for name, service in settings.services.items() if name in wanted},
        env=settings.env | asked.env,
        runner=asked.runner or settings.runner,
        pytest_args=settings.pytest_args if asked.runner in (None, "pytest") else (),
        runner_args=() if is_another_runner else settings.runner_args,
    )


def _below(files: Collection[str], folder: str) -> set[str]:
    return {relative(path, folder) for path in files if is_below(path, folder)}


def _config_start(project: Locking, folder: str, arguments: Sequence[str]) -> str | None:
    """pytest takes the file that `-c` names, or looks upwards from the folder that its paths share."""
    meaning = meaning_of(project, folder, arguments)
    if named := meaning.last("-c"):
        if join(folder, named) not in project.tracked:
            cause = f"A suite's `args` name the settings {named}, which git does not track."
            raise SetupError("settings-bad-value", cause, "Give a path relative to the suite's folder.")
        return join(folder, named)
    paths = (join(folder, split_path(operand)[0]) for operand in meaning.operands if operand[:1] != "/")
    folders = [parent(path) if path in project.tracked else path for path in paths]
    shared = posixpath.commonpath(folders) if folders else None
    return None if shared is None or is_below(shared, "..") else shared


def _without_config(arguments: Sequence[str]) -> list[str]:
    """Each run is given the locked copy of that file, or the change's, as it needs."""
    kept, rest = [], iter(arguments)
    for word in rest:
        if word in ("-c", "--config-file"):
            next(rest, None)
        elif not word.startswith(("-c", "--config-file=")):
            kept.append(word)
    return kept


def _with_own_roots(locking: Locking) -> Locking:
    """The suite's folder comes first on the import path, since another may have a `tests` package too."""
    layout, modules = locking.layout, Modules(locking.tree)
    source = join(layout.folder, "src")
    has_source = modules.importable(source) and not modules.is_package(source, locking.tree)
    guessed = (source,) if has_source and source not in layout.import_roots else ()
    own = [source] if has_source else []
    own += [] if modules.is_package(layout.folder, locking.tree) else [layout.folder]
    roots = tuple(dict.fromkeys((*own, *layout.import_roots)))
    return replace(
        locking,
        layout=replace(layout, import_roots=roots, own_names=tuple(modules.own_names(roots))),
        guessed_roots=(*locking.guessed_roots, *guessed),
    )
