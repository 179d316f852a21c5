"""At locking: describe an interpreter, and how the project is imported with it."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from ohx.core.environment import Environment, OwnPackage
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join, relative
from ohx.environments.distributions import Distribution, installed, linked_folders
from ohx.environments.interpreter import Interpreter, needed_paths, root_of
from ohx.environments.project import Modules, packages_in
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits, Sandbox

_SCRIPT = Path(__file__).parent / "describe.py"


class Description(Struct, frozen=True):
    version: str
    stdlib: str
    shared_library: str | None
    sites: list[str]
    pytest_version: str | None
    plugins: dict[str, str]
    standard: list[str]
    installed: list[str]


class Survey(Struct, frozen=True):
    environment: Environment  # its manifest is still to be taken
    import_roots: tuple[str, ...]
    own_names: tuple[str, ...]
    guessed_roots: tuple[str, ...]  # import roots that neither the environment nor the settings name
    generated: Mapping[str, bytes] = {}  # what the project's backend wrote, where ohx ran that


class ProjectFolder(Struct, frozen=True):
    top: Path
    folder: str
    packages: Mapping[str, str]  # the distributions that the repository builds, and their folders
    files: Collection[str]
    import_roots: tuple[str, ...]
    tests_a_wheel: bool = False  # its own runner installs a copy, however the environment has it


def survey(interpreter: Interpreter, project: ProjectFolder, sandbox: Sandbox) -> Survey:
    readable = needed_paths(interpreter.python)
    found = _describe(interpreter, readable, project.top, sandbox)
    root = root_of(interpreter.python)
    modules = Modules(project.files)
    distributions = installed(found.sites)
    own = [d for d in distributions if _is_own(d, project)]

    parts = {"python": str(interpreter.python.resolve()), "stdlib": found.stdlib}
    parts |= {f"site{number}": site for number, site in enumerate(found.sites)}
    if found.shared_library:
        parts["libpython"] = found.shared_library
    if (root / "pyvenv.cfg").is_file():
        parts |= {"pyvenv.cfg": str(root / "pyvenv.cfg"), "scripts": str(root / "bin")}

    roots: list[str | None] = list(project.import_roots)
    for folder in linked_folders(found.sites):
        if any(folder.is_relative_to(site) for site in found.sites):
            continue
        if folder.resolve().is_relative_to(project.top) and not folder.is_relative_to(root):
            roots.append(join(str(folder.resolve().relative_to(project.top))))
        elif (here := modules.counterpart(folder, project.folder)) is not None:
            roots.append(here)
        else:
            readable.append(folder)
            parts |= {f"linked:{path.name}:{len(readable)}": str(path) for path in packages_in(folder)}
    # A copy installed in the environment must not answer for the tree.
    roots += [modules.root_of(module, "") for d in own for module in sorted(d.top_level_names())]
    source = join(project.folder, "src")
    is_root = modules.importable(source) and not modules.is_package(source, project.files)
    guessed = (source,) if is_root and source not in roots else ()
    roots += guessed
    if not modules.is_package(project.folder, project.files) or not project.folder:
        roots.append(project.folder)
    import_roots = tuple(dict.fromkeys(root for root in roots if root is not None))

    environment = Environment(
        origin=interpreter.origin,
        python=str(interpreter.python),
        root=str(root),
        root_in_repository=str(root.relative_to(project.top)) if project.top in root.parents else None,
        parts=parts,
        readable=tuple(map(str, readable)),
        python_version=found.version,
        pytest_version=found.pytest_version or "",
        plugins=found.plugins,
        packages={d.name: d.version for d in distributions if d not in own},
        own_packages=tuple(d.name for d in own),
        own=tuple(_own_package(d, project, modules) for d in own),
        modules=tuple(sorted({*found.standard, *found.installed})),
        manifest="",
    )
    return Survey(environment, import_roots, tuple(modules.own_names(import_roots)), guessed)


def _is_own(distribution: Distribution, project: ProjectFolder) -> bool:
    if distribution.name in project.packages:
        return True
    source = distribution.source_folder()
    return source is not None and source.resolve().is_relative_to(project.top)


def _own_package(distribution: Distribution, project: ProjectFolder, modules: Modules) -> OwnPackage:
    source, folder = distribution.source_folder(), project.packages.get(distribution.name)
    if folder is None:
        assert source
        folder = join(str(source.resolve().relative_to(project.top)))
    shipped = {path for path, _ in distribution.recorded_files()}
    roots = {top: modules.root_of(top, folder) for top in distribution.top_level_names()}
    packages = {join(root, top): root for top, root in roots.items() if root is not None}
    omits = (
        path
        for path in project.files
        for package, root in packages.items()
        if is_below(path, package) and relative(path, root) not in shipped
    )
    as_wheel = bool(packages) or (project.tests_a_wheel and folder == project.folder)
    points = distribution.entry_points()
    return OwnPackage(
        distribution.name, folder, distribution.version, points, as_wheel, tuple(sorted(omits)[:200])
    )


def _describe(interpreter: Interpreter, readable: list[Path], top: Path, sandbox: Sandbox) -> Description:
    """Even this much runs in the sandbox: a venv inside the repository is the candidate's code."""
    lines: list[bytes] = []

    def keep(line: bytes) -> bool:
        lines.append(line)
        return len(lines) == 1

    with run_folder() as folder:
        (folder / "tree").mkdir()
        (script := folder / _SCRIPT.name).write_bytes(_SCRIPT.read_bytes())
        argv = (str(interpreter.python), "-I", "-B", str(script))
        job = Job(argv, folder, folder / "tree", top, readable=tuple(readable), limits=Limits(seconds=120))
        outcome = sandbox.run(job, keep)
    try:
        found = msgspec.json.decode(b"".join(lines), type=Description)
    except msgspec.DecodeError:
        last = outcome.output.decode(errors="replace").strip().rpartition("\n")[2]
        raise SetupError(
            "python-broken",
            f"{interpreter.python} ({interpreter.origin}) did not start in the sandbox: {last}",
            "Set `python` in ohx.toml to a real interpreter, 3.9 or later, not to a shim or a wrapper.",
        ) from None
    _require_pytest(interpreter, found)
    return found


def _require_pytest(interpreter: Interpreter, found: Description) -> None:
    where = f"{interpreter.python} ({interpreter.origin})"
    install = f"`uv pip install --python {os.fspath(interpreter.python)} --upgrade pytest`"
    if tuple(map(int, found.version.split(".")[:2])) < (3, 9):
        raise SetupError("python-old", f"{where} is Python {found.version}.", "Use Python 3.9 or later.")
    if found.pytest_version and int(found.pytest_version.partition(".")[0]) < 7:
        raise SetupError("pytest-old", f"{where} has pytest {found.pytest_version}.", f"Run {install}.")
