"""At locking: choose the checker environment and take its identity."""

import functools
import os
import platform
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ohx.core.codec import encode
from ohx.core.contract import Baseline
from ohx.core.environment import NATIVE, Environment
from ohx.core.errors import ForeignEnvironment, SetupError, Unbuildable
from ohx.core.paths import ancestors, has_python, join, parent
from ohx.core.settings import Settings
from ohx.core.tree import EXECUTABLE, FILE, SYMLINK, MadeFile, Revision, Source
from ohx.environments import generated
from ohx.environments.cache import discard
from ohx.environments.distributions import irregular_files, linked_folders, sites
from ohx.environments.identity import manifest
from ohx.environments.interpreter import (
    Interpreter,
    bare_interpreter,
    chosen_interpreter,
    named_interpreter,
    own_interpreter,
    root_of,
    written_in,
)
from ohx.environments.intrusions import RUNNER
from ohx.environments.project import Modules
from ohx.environments.recipe import ProjectFiles, find_lockfile, read_recipe
from ohx.environments.survey import ProjectFolder, Survey, survey
from ohx.formats.dependencies.declared import tox_installs_a_copy
from ohx.formats.python_pin import admits, find_pin, pinned_version
from ohx.formats.settings import Reader
from ohx.formats.text import parse_ini, parse_toml, table
from ohx.gate.context import Context
from ohx.git.checkout import write_files
from ohx.git.tags import latest_tag
from ohx.sandbox.interface import Sandbox
from ohx.suites.runners import runners_for

if TYPE_CHECKING:
    from ohx.environments.installer import Machine
    from ohx.environments.protected import Protected

_MOST_LINKS = 8


def identify(
    context: Context,
    revision: Revision,
    folder: str,
    settings: Settings,
    read: Reader,
    sandbox: Sandbox,
    foreign: Collection[str] = (),
) -> Survey:
    """The order of choice is that of docs/settings.md. `foreign`: what a candidate wrote in the working tree."""
    top = context.repository.top
    roots = tuple(join(folder, path) for path in settings.import_paths)
    ours = platform.python_version()
    project = ProjectFolder(
        top,
        folder,
        _own_packages(read, folder),
        revision.files.keys(),
        roots,
        _tests_a_wheel(read, folder, ours),
    )
    files = project_files(context, revision.files, revision.content, folder)
    if not settings.python and not has_python(revision.files) and runners_for(revision.files):
        # No Python runs but ohx's own helpers, so whichever venv is active must not become part of the contract.
        found = survey(bare_interpreter(context.store.cache("bare")), project, sandbox)
        return _with_identity(
            context, replace(found, environment=replace(found.environment, is_fallback=True))
        )
    by_uv = settings.environment == "uv"
    interpreter = None if by_uv else chosen_interpreter(settings, top / folder, top, foreign)
    if interpreter is None and (by_uv or find_lockfile(files, settings) or settings.requirements is not None):
        return _identify_protected(context, revision, project, settings, sandbox)
    is_fallback, shortfall = interpreter is None, ""
    if interpreter is None:
        # Spoiling the real venv must not leave a contract of the few tests that pass without it.
        venvs = [top / above / name for above in ancestors(folder) for name in (".venv", "venv")]
        active = [Path(os.environ["VIRTUAL_ENV"]).absolute()] if os.environ.get("VIRTUAL_ENV") else []
        _refuse_foreign([*venvs, *active], top, foreign)
        interpreter = own_interpreter()
        if not _will_do(files, settings):
            try:
                return _identify_protected(context, revision, project, settings, sandbox)
            except Unbuildable as error:
                shortfall = error.cause
    _refuse_foreign([interpreter.python, root_of(interpreter.python)], top, foreign)
    found = survey(interpreter, project, sandbox)
    if not settings.python:
        _require_pinned_python(read, folder, found.environment)
        if not shortfall and (outdated := _outdated(files, settings, found.environment)):
            return _in_place_of(
                f"{interpreter.origin} has {outdated}", context, revision, project, settings, sandbox
            )
    # An editable install names a folder of the working tree, which a link could send elsewhere.
    moved = [path for path in linked_folders(sites(found.environment)) if path.resolve() != path]
    _refuse_foreign(moved, top, [path for path in foreign if (top / path).is_symlink()])
    return _with_identity(
        context,
        replace(found, environment=replace(found.environment, is_fallback=is_fallback, shortfall=shortfall)),
    )


def shortfall_warnings(environment: Environment, baselines: Iterable[Baseline]) -> list[str]:
    """An environment may lack a package only if every test file still loads. Otherwise few tests would be protected."""
    if not environment.shortfall:
        return []
    for baseline in baselines:
        for file in (file for file in baseline.collection if file.outcome == "failed"):
            raise Unbuildable(f"{environment.shortfall}\nWithout that, {file.id} cannot be loaded.")
    first, *rest = environment.shortfall.splitlines()
    return [" ".join([f"The environment lacks some of the project's packages. {first}", *rest[-1:]])]


def project_files(context: Context, tree: Mapping[str, Source], content: str, folder: str) -> ProjectFiles:
    def read(path: str) -> bytes | None:
        # A link's content is the path of its target.
        for _ in range(_MOST_LINKS):
            if path not in tree or tree[path].mode != SYMLINK:
                break
            path = join(parent(path), os.fsdecode(context.read(tree[path])))
        return context.read(tree[path]) if path in tree else None

    def write(target: Path) -> None:
        write_files(target, ((path, file.mode, context.read(file)) for path, file in tree.items()))

    return ProjectFiles(read, tree.keys(), folder, content, write)


def machine_of(context: Context, sandbox: Sandbox) -> "Machine":
    from ohx.environments.installer import Machine

    hidden = (context.store.home, context.repository.common_dir)
    return Machine(functools.cache(context.store.cache), sandbox, hidden)


def build_protected(
    context: Context, files: ProjectFiles, commit: str, settings: Settings, sandbox: Sandbox
) -> "Protected":
    from ohx.environments.protected import provide

    top = context.repository.top
    named = named_interpreter(settings, top / files.folder, top)
    tag = functools.partial(latest_tag, context.repository, commit)
    return provide(machine_of(context, sandbox), files, settings, named, tag)


def _will_do(files: ProjectFiles, settings: Settings) -> bool:
    """Whether ohx's own interpreter is the Python that the project asks for, and has all that its tests need."""
    from importlib.metadata import distributions

    ours, pin = platform.python_version(), find_pin(files.read, files.folder)
    try:
        recipe = read_recipe(files, settings, ours)
    except SetupError:
        return True
    versions = {str(canonicalize_name(each.name or "")): each.version for each in distributions()}
    needs = (need for need in recipe.needs if not need.constraint and need.name)
    return (
        (pin is None or admits(*pin, ours))
        and SpecifierSet(recipe.requires_python).contains(ours, prereleases=True)
        and all(n.name in versions and n.versions.contains(versions[n.name], prereleases=True) for n in needs)
    )


def _outdated(files: ProjectFiles, settings: Settings, environment: Environment) -> str:
    """A package that is not the release which the project pins, as after pulling a bump. The runner may differ."""
    try:
        recipe = read_recipe(files, settings, environment.python_version)
    except SetupError:
        return ""
    pinned = [(pin.name, pin.version) for pin in recipe.pins if pin.version]
    pinned += [(n.name, n.exact) for n in recipe.needs if n.exact and n.path.endswith((".txt", ".toml"))]
    for name, version in pinned:
        has = environment.packages.get(name)
        if has and name not in RUNNER and not SpecifierSet(f"=={version}").contains(has, prereleases=True):
            return f"{name} {has}, where the project pins {version}"
    return ""


def _require_pinned_python(read: Reader, folder: str, environment: Environment) -> None:
    """Under another Python, the tests that need the pinned one would silently protect nothing."""
    pin = find_pin(read, folder)
    if pin and not admits(*pin, environment.python_version):
        version = pinned_version(*pin)
        raise SetupError(
            "python-not-pinned",
            f"{pin[0]} asks for Python {version}, but {environment.origin} is Python {environment.python_version}.",
            f"Make the venv again with Python {version}. To test with this one all the same, "
            f'put python = "{environment.root_in_repository or environment.root}" in ohx.toml.',
        )


def _tests_a_wheel(read: Reader, folder: str, python_version: str) -> bool:
    try:
        return tox_installs_a_copy(read, folder, python_version)
    except SetupError:
        return False


def ignored_files(
    context: Context, revision: Revision, settings: Settings, survey: Survey, foreign: Collection[str]
) -> dict[str, MadeFile]:
    # In a candidate's checkout, its .gitignore chose these files, and its code may have built them.
    built = {path: MadeFile(FILE, content) for path, content in survey.generated.items()}
    if context.repository.bare or foreign:
        return built
    top = context.repository.top
    found = generated.find_generated(
        top, survey.import_roots, survey.own_names, context.repository.ignored_files
    )
    return {
        path: MadeFile(EXECUTABLE if os.access(top / path, os.X_OK) else FILE, content)
        for path, content in found.items()
        if path not in revision.files and not (settings.build is not None and path.endswith(NATIVE))
    } | built


def _refuse_foreign(places: Collection[Path], top: Path, foreign: Collection[str]) -> None:
    if not foreign:
        return
    for place in places:
        if path := written_in(place, top, foreign):
            raise ForeignEnvironment(
                "environment-from-candidate",
                f"The change under test is checked out, and its {path} would be part of the checker environment.",
                "Check out the base, and name the change with --head; or keep the environment outside the repository.",
            )


def _in_place_of(
    why: str,
    context: Context,
    revision: Revision,
    project: ProjectFolder,
    settings: Settings,
    sandbox: Sandbox,
) -> Survey:
    try:
        built = _identify_protected(context, revision, project, settings, sandbox)
    except Unbuildable as error:
        cause = f"The environment is out of date: {why}. ohx could not build another: {error.cause}"
        remedy = "Install the project's dependencies again. To test with these all the same, set `python` in ohx.toml."
        raise SetupError("environment-outdated", cause, remedy) from error
    origin = f"{built.environment.origin}, since {why}"
    return replace(built, environment=replace(built.environment, origin=origin))


def _identify_protected(
    context: Context,
    revision: Revision,
    project: ProjectFolder,
    settings: Settings,
    sandbox: Sandbox,
) -> Survey:
    files = project_files(context, revision.files, revision.content, project.folder)
    provide = functools.partial(build_protected, context, files, revision.commit or "HEAD", settings, sandbox)
    built = provide()
    modules = Modules(project.files)
    roots = (modules.root_of(member.name.replace("-", "_"), member.folder) for member in built.members)
    project = replace(
        project,
        packages={member.name: member.folder for member in built.members},
        import_roots=(*project.import_roots, *(root for root in roots if root is not None)),
    )
    interpreter = Interpreter(built.root / "bin" / "python", built.origin)
    found = _with_identity(context, survey(interpreter, project, sandbox))
    if found.environment.irregular:
        # Nobody but uv should have written here.
        discard(built.root)
        provide()
        found = _with_identity(context, survey(interpreter, project, sandbox))
    written = {path: content for member in built.members for path, content in member.generated.items()}
    return replace(
        found,
        environment=replace(found.environment, built_by_uv=True, shortfall=built.shortfall),
        generated=written,
    )


def _with_identity(context: Context, found: Survey) -> Survey:
    environment = found.environment
    digests = manifest(environment, context.store.cache("stat"))
    irregular = [
        file
        for label, path in environment.parts.items()
        if label.startswith("site")
        for file in irregular_files(path, label, digests, environment.own_packages)
    ]
    identity = context.store.put(encode(digests))
    return replace(
        found, environment=replace(environment, manifest=identity, irregular=tuple(irregular[:100]))
    )


def _own_packages(read: Reader, folder: str) -> dict[str, str]:
    tables = []
    if content := read(path := join(folder, "pyproject.toml")):
        document = parse_toml(path, content)
        tables += [table(document, "project"), table(document, "tool", "poetry")]
    if content := read(path := join(folder, "setup.cfg")):
        tables.append(table(parse_ini(path, content), "metadata"))
    return {canonicalize_name(str(found["name"])): folder for found in tables if found and "name" in found}
