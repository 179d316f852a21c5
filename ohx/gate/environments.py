"""At locking: choose the checker environment and take its identity."""

import functools
import os
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from ohx.core.codec import encode
from ohx.core.environment import NATIVE
from ohx.core.errors import ForeignEnvironment
from ohx.core.paths import ancestors, join
from ohx.core.settings import Settings
from ohx.core.tree import EXECUTABLE, FILE, MadeFile, Revision
from ohx.environments import generated, protected
from ohx.environments.distributions import irregular_files, linked_folders
from ohx.environments.identity import manifest, sites
from ohx.environments.interpreter import (
    Interpreter,
    chosen_interpreter,
    named_interpreter,
    own_interpreter,
    root_of,
    written_in,
)
from ohx.environments.project import Modules
from ohx.environments.survey import ProjectFolder, Survey, survey
from ohx.formats.settings import Reader
from ohx.formats.text import parse_ini, parse_toml, table
from ohx.gate.context import Context
from ohx.git.tags import latest_tag
from ohx.sandbox.interface import Sandbox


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
    project = ProjectFolder(top, folder, _project_names(read, folder), revision.files.keys(), roots)
    by_uv = settings.environment == "uv"
    interpreter = None if by_uv else chosen_interpreter(settings, top / folder, top, foreign)
    if interpreter is None and (by_uv or protected.find_lockfile(read, folder)):
        return _identify_protected(context, revision, project, settings, read, sandbox)
    is_fallback = interpreter is None
    if interpreter is None:
        # Spoiling the real venv must not leave a contract of the few tests that pass without it.
        venvs = [top / above / name for above in ancestors(folder) for name in (".venv", "venv")]
        active = [Path(os.environ["VIRTUAL_ENV"]).absolute()] if os.environ.get("VIRTUAL_ENV") else []
        _refuse_foreign([*venvs, *active], top, foreign)
        interpreter = own_interpreter()
    _refuse_foreign([interpreter.python, root_of(interpreter.python)], top, foreign)
    found = survey(interpreter, project, sandbox)
    # An editable install names a folder of the working tree, which a link could send elsewhere.
    moved = [path for path in linked_folders(sites(found.environment)) if path.resolve() != path]
    _refuse_foreign(moved, top, [path for path in foreign if (top / path).is_symlink()])
    return _with_identity(
        context, replace(found, environment=replace(found.environment, is_fallback=is_fallback))
    )


def ignored_files(
    context: Context, revision: Revision, settings: Settings, survey: Survey, foreign: Collection[str]
) -> dict[str, MadeFile]:
    # In a candidate's checkout, its .gitignore chose these files, and its code may have built them.
    if context.repository.bare or foreign:
        return {}
    top = context.repository.top
    found = generated.find_generated(
        top, survey.import_roots, survey.own_names, context.repository.ignored_files
    )
    return {
        path: MadeFile(EXECUTABLE if os.access(top / path, os.X_OK) else FILE, content)
        for path, content in found.items()
        if path not in revision.files and not (settings.build is not None and path.endswith(NATIVE))
    }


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


def _identify_protected(
    context: Context,
    revision: Revision,
    project: ProjectFolder,
    settings: Settings,
    read: Reader,
    sandbox: Sandbox,
) -> Survey:
    named = named_interpreter(settings, project.top / project.folder, project.top)
    tag = functools.partial(latest_tag, context.repository, revision.commit or "HEAD")
    provide = functools.partial(
        protected.provide, context.store.cache("environments"), read, project.folder, settings, named, tag
    )
    built = provide()
    modules = Modules(project.files)
    roots = (modules.root_of(member.name.replace("-", "_"), member.folder) for member in built.members)
    project = replace(
        project,
        names=tuple(member.name for member in built.members),
        import_roots=(*project.import_roots, *(root for root in roots if root is not None)),
    )
    interpreter = Interpreter(built.root / "bin" / "python", "uv.lock, in the store")
    found = _with_identity(context, survey(interpreter, project, sandbox))
    if found.environment.irregular:
        # Nobody but uv should have written here.
        protected.discard(built.root)
        provide()
        found = _with_identity(context, survey(interpreter, project, sandbox))
    return replace(found, environment=replace(found.environment, built_by_uv=True))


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


def _project_names(read: Reader, folder: str) -> tuple[str, ...]:
    tables = []
    if content := read(path := join(folder, "pyproject.toml")):
        document = parse_toml(path, content)
        tables += [table(document, "project"), table(document, "tool", "poetry")]
    if content := read(path := join(folder, "setup.cfg")):
        tables.append(table(parse_ini(path, content), "metadata"))
    return tuple(str(found["name"]) for found in tables if found and "name" in found)
