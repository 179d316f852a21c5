"""Read from one side's files which packages its tests get, and from where."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ohx.core.errors import SetupError, Unbuildable
from ohx.core.paths import ancestors, is_below, join, name, parent
from ohx.core.settings import Settings
from ohx.environments.uv import complaint, run_uv
from ohx.formats.dependencies import flat_locks, manifests, pins
from ohx.formats.dependencies.declared import FOR_DEVELOPMENT, FOR_TESTS, Declared, ListName
from ohx.formats.dependencies.needs import MAIN, PYTHON, UNREADABLE, DependencyFiles, Need
from ohx.formats.dependencies.pins import Download, Pin
from ohx.formats.dependencies.requirements import read_lines
from ohx.formats.settings import Reader
from ohx.formats.text import parse_toml, table
from ohx.formats.uv_lock import MAX_LOCK_BYTES, local_folder, parse_lock, root_groups
from ohx.formats.values import listed

_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
_FLAT_LOCKS = {"pdm.lock": flat_locks.pdm, "Pipfile.lock": flat_locks.pipenv}
_ALL_MEMBERS = ("members", "all")
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")


class ProjectFiles(Struct, frozen=True):
    """One side of a project."""

    read: Reader
    paths: Collection[str]
    folder: str
    content: str  # names the tree
    write: Callable[[Path], None]  # puts the whole tree into this folder


class Recipe(Struct, frozen=True, kw_only=True):
    path: str = ""  # the lock file; empty if the project only declares what it needs
    read_from: frozenset[str] = frozenset()
    chosen: tuple[ListName, ...] = ()  # the groups, extras and files that the tests get
    pins: tuple[Pin, ...] = ()  # what the lock gives the tests on this machine
    listed: tuple[Pin, ...] = ()  # all that names files, hashes or an address, for any group and any machine
    needs: tuple[Need, ...] = ()  # without a lock: what is left to resolve
    indexes: dict[str, str] = {}  # each address or folder -> the option that names it
    index_names: dict[str, str] = {}  # address -> the name by which uv finds its password
    flags: tuple[str, ...] = ()  # for the resolver
    folders: dict[str, str] = {}  # the repository's own packages: name -> folder
    local: frozenset[str] = frozenset()  # those of them that an installation has
    requires_python: str = ""


def find_lockfile(project: ProjectFiles, settings: Settings) -> str | None:
    """A uv workspace keeps one lock file, at its top."""
    if settings.requirements is not None:
        return None
    places = [join(project.folder, file) for file in _LOCKS]
    places += [join(above, "uv.lock") for above in ancestors(project.folder)]
    # Beside a requirements file, such a lock is either exported to it or left over.
    if join(project.folder, "requirements.txt") not in project.paths:
        places += [join(project.folder, file) for file in _FLAT_LOCKS]
    return next((path for path in places if path in project.paths), None)


def read_recipe(
    project: ProjectFiles,
    settings: Settings,
    python_version: str,
    installed: Mapping[str, str] = {},
    base: Recipe | None = None,
) -> Recipe:
    """Besides what is for tests, the base has the lists that are `installed` whole, and a change has the `base`'s."""
    files, path = DependencyFiles(project.read, python_version), find_lockfile(project, settings)
    reader = _Reader(project, settings, files, installed, base.chosen if base else None)
    try:
        by_name = {"uv.lock": reader.uv, "poetry.lock": reader.poetry, "pylock.toml": reader.pylock}
        recipe = by_name.get(name(path), reader.flat)(path) if path else reader.declared()
        SpecifierSet(recipe.requires_python)
        named = _named_indexes(files, parent(path) if path else project.folder)
    # The readers take a file's shape on trust, so a wrong shape arrives as one of these.
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f"{path or 'A list of dependencies'} cannot be read: {type(error).__name__}: {error}"
        raise SetupError("lockfile-broken", cause, "Make it again with the tool that wrote it.") from error
    everything = tuple(pins.with_digest(pin, files.digest) for pin in recipe.listed)
    of_pins = {pin.index: "--extra-index-url" for pin in everything if pin.index}
    return replace(
        recipe,
        read_from=frozenset(files.asked),
        pins=tuple(pins.with_digest(pin, files.digest) for pin in recipe.pins),
        listed=everything,
        indexes=dict.fromkeys(named, "--extra-index-url") | of_pins | recipe.indexes,
        index_names=named,
        local=recipe.local if recipe.path.endswith("uv.lock") else frozenset(recipe.folders),
    )


class _Reader(Struct, frozen=True):
    project: ProjectFiles
    settings: Settings
    files: DependencyFiles
    installed: Mapping[str, str]
    chosen: Sequence[ListName] | None  # the base's, if this is a change

    def uv(self, path: str) -> Recipe:
        lock, top = parse_lock(path, self.files.read(path) or b""), parent(path)
        own = {p["name"]: p for p in lock["package"] if local_folder(p) is not None}
        folders = {key: join(top, local_folder(package) or "") for key, package in own.items()}
        members = lock.get("manifest", {}).get("members", list(own))
        around = [key for above in ancestors(self.project.folder) for key in members if folders[key] == above]
        packaged = {key for key in own if "virtual" not in own[key]["source"]}
        # At the top of a workspace, the tests get every member, unless the venv shows that they do not.
        has_all = len(members) > 1 and (
            not self.installed or packaged.intersection(members) <= self.installed.keys()
        )
        takes_all = has_all if self.chosen is None else _ALL_MEMBERS in self.chosen
        is_whole = not around or (takes_all and folders[around[0]] == top)
        owners, flags = (members, ["--all-packages"]) if is_whole else (around[:1], ["--package", around[0]])
        lists = {("group", group): entries for group, entries in root_groups(lock).items()}
        for kind, key in (("group", "dev-dependencies"), ("extra", "optional-dependencies")):
            for group, entries in (each for owner in owners for each in own[owner].get(key, {}).items()):
                lists[kind, group] = [*lists.get((kind, group), []), *entries]
        names = {
            key: [e["name"] for e in entries if e["name"] not in own and self.files.applies(e.get("marker"))]
            for key, entries in lists.items()
        }
        chosen, with_defaults = self._choose(names)
        # Groups that exclude each other cannot both have been installed.
        for selection in (list(dict.fromkeys([*chosen, *self._also(names)])), chosen):
            more = [f"--{kind}={group}" for kind, group in selection]
            more += [] if with_defaults else ["--no-default-groups"]
            exported, said = self._export(path, folders.values(), [*flags, *more])
            if exported is not None:
                everything = tuple(pins.from_uv_lock(lock, top))
                return Recipe(
                    path=path,
                    chosen=(*selection, *([_ALL_MEMBERS] if is_whole else [])),
                    pins=tuple(pin for pin in everything if any(_names(need, pin) for need in exported)),
                    listed=everything,
                    folders={key: at for key, at in folders.items() if pins.is_in_repository(at or ".")},
                    local=frozenset(
                        key
                        for key in packaged
                        if key in owners or folders[key] in {n.address for n in exported}
                    ),
                    requires_python=str(lock.get("requires-python", "")),
                )
        raise SetupError("lockfile-broken", f"uv cannot read {path}:\n{said}", "Run `uv lock`.")

    def _export(
        self, path: str, folders: Collection[str], flags: Sequence[str]
    ) -> tuple[list[Need] | None, str]:
        """The scratch folder holds only the lock and the manifests, so there is no code to run."""
        with tempfile.TemporaryDirectory(prefix="ohx-uv-") as scratch:
            for file in (path, *(join(folder, "pyproject.toml") for folder in (parent(path), *folders))):
                if file in self.project.paths:
                    Path(scratch, file).parent.mkdir(parents=True, exist_ok=True)
                    Path(scratch, file).write_bytes(self.files.read(file) or b"")
            safe = ["--frozen", "--offline", "--no-build", "--no-cache"]
            done = run_uv(["export", *safe, "--no-hashes", *flags], Path(scratch, parent(path)))
        if done.returncode:
            return None, complaint(done)
        return read_lines(self.files, path, done.stdout.splitlines()), ""

    def poetry(self, path: str) -> Recipe:
        lock, manifest = self._toml(path), join(parent(path), "pyproject.toml")
        groups = manifests.pyproject(self.files, manifest, self.files.read(manifest) or b"")
        poetry = table(self._toml(manifest), "tool", "poetry") or {}
        for extra, members in (table(poetry, "extras") or {}).items():
            wanted = set(map(canonicalize_name, members))
            groups.setdefault(extra, []).extend(n for n in groups.get("optional", ()) if n.name in wanted)
        names = {("group", key): [n.name for n in needs if n.name] for key, needs in groups.items() if key}
        chosen, with_defaults = self._choose(names)
        if with_defaults:
            tables = table(poetry, "group") or {}
            chosen += [("group", canonicalize_name(key)) for key in tables if not tables[key].get("optional")]
        chosen = list(dict.fromkeys([*chosen, *self._also(names)]))
        roots = [need for group in (MAIN, *(group for _, group in chosen)) for need in groups.get(group, ())]
        packages = lock.get("package", [])
        reached = list(pins.reached_in_poetry(self.files, packages, (n for n in roots if not n.constraint)))
        return Recipe(
            path=path,
            chosen=tuple(chosen),
            pins=tuple(filter(None, (pins.from_poetry(each, parent(path)) for each in reached))),
            listed=tuple(filter(None, (pins.from_poetry(each, parent(path)) for each in packages))),
            folders={
                canonicalize_name(each["name"]): join(parent(path), each["source"]["url"])
                for each in reached
                if pins.from_poetry(each, parent(path)) is None
            },
            requires_python=_python_of(groups.get(MAIN, ())),
        )

    def pylock(self, path: str) -> Recipe:
        lock = self._toml(path)
        marked = list(pins.from_pylock(lock, parent(path)))

        def chosen_by(lists: Sequence[ListName]) -> list[Pin]:
            groups = [*lock.get("default-groups", ()), *(group for kind, group in lists if kind == "group")]
            extras = [extra for kind, extra in lists if kind == "extra"]
            version = self.files.python_version
            return [pin for pin, marker in marked if pins.pylock_applies(marker, version, groups, extras)]

        lists = [("group", group) for group in lock.get("dependency-groups", ())]
        lists += [("extra", extra) for extra in lock.get("extras", ())]
        names = {key: [pin.name for pin in chosen_by([key])] for key in lists}
        chosen = list(dict.fromkeys([*self._choose(names)[0], *self._also(names)]))
        self.files.read(join(parent(path), "pyproject.toml"))
        return Recipe(
            path=path,
            chosen=tuple(chosen),
            pins=tuple(chosen_by(chosen)),
            listed=tuple(pin for pin, _ in marked),
            folders=pins.folders_in_pylock(lock, parent(path)),
            requires_python=str(lock.get("requires-python", "")),
        )

    def flat(self, path: str) -> Recipe:
        lock = _FLAT_LOCKS[name(path)](self.files, path)
        if lock is None:
            return self.declared()
        names = {("group", group): packages for group, packages in lock.groups().items()}
        chosen = list(dict.fromkeys([*self._choose(names)[0], *self._also(names)]))
        wanted = lock.installed([group for _, group in chosen])
        own = {each.pin for each in lock.entries if self._is_own(each.pin.address)}
        return Recipe(
            path=path,
            chosen=tuple(chosen),
            pins=tuple(pin for pin in wanted if pin not in own),
            listed=tuple(dict.fromkeys(each.pin for each in lock.entries if each.pin not in own)),
            indexes=lock.indexes,
            folders={pin.name: join(pin.address) for pin in wanted if pin in own},
            requires_python=lock.requires_python,
        )

    def declared(self) -> Recipe:
        lists = Declared(self.files, self.project.paths, self.project.folder, self.settings)

        def has(need: Need) -> bool:
            version = self.installed.get(need.name)
            return need.name == PYTHON or (
                version is not None and need.versions.contains(version, prereleases=True)
            )

        chosen = tuple(dict.fromkeys([*lists.for_tests(), *lists.installed(has), *(self.chosen or ())]))
        for path in self.settings.requirements or ():
            if join(self.project.folder, path) not in self.project.paths:
                raise Unbuildable(f"`requirements` names {path}, which git does not track.")
        needs = list(dict.fromkeys(lists.needs(chosen)))
        for need in (need for need in needs if need.name == UNREADABLE):
            raise Unbuildable(f"{need.path}, or a file that it includes, cannot be read.")
        # Somebody will install the other lists too, and on other systems.
        files = DependencyFiles(self.files.read, self.files.python_version, anywhere=True)
        all_lists = Declared(files, self.project.paths, self.project.folder, self.settings).lists
        everywhere = list(dict.fromkeys(need for each in all_lists.values() for need in each))
        for need in everywhere:
            pins.require_plain(need.address)
        options = [(need, *need.source.partition(" ")[::2]) for need in needs if need.source.startswith("--")]
        # Where a file is compiled with hashes, pip takes whichever download has one of them.
        hashed = [
            Pin(
                name=need.name,
                version=str(Version(exact)),
                files=tuple(Download(sha256=each) for each in need.hashes),
            )
            for need in everywhere
            if need.hashes and not need.address and (exact := need.exact)
        ]
        return Recipe(
            chosen=chosen,
            listed=(
                *hashed,
                *(Pin(name=n.name, address=n.address) for n in everywhere if self._is_foreign(n)),
            ),
            needs=tuple(need for need in needs if need.name != PYTHON and not need.source.startswith("--")),
            indexes={
                pins.place(parent(need.path), value).rstrip("/"): option
                for need, option, value in options
                if option in _INDEX_OPTIONS
            },
            flags=tuple(sorted({option for _, option, _ in options if option in ("--pre", "--no-index")})),
            folders={
                need.name or name(need.address): need.address
                for need in needs
                if need.address and not self._is_foreign(need)
            },
            requires_python=_python_of(needs),
        )

    def _is_foreign(self, need: Need) -> bool:
        return bool(need.address) and not self._is_own(need.address)

    def _is_own(self, address: str) -> bool:
        """A folder of the repository is part of the code under test."""
        manifests = (join(address, file) for file in ("pyproject.toml", "setup.py"))
        return bool(address) and any(path in self.project.paths for path in manifests)

    def _toml(self, path: str) -> dict[str, Any]:
        return parse_toml(path, self.files.read(path) or b"", MAX_LOCK_BYTES)

    def _choose(self, names: Mapping[ListName, Sequence[str]]) -> tuple[list[ListName], bool]:
        """The lists that the settings name; else those for tests; and if they lack pytest, the tool's defaults too."""
        settings = self.settings
        named = [("extra", extra) for extra in settings.extras]
        if settings.groups is not None:
            return [*named, *(("group", group) for group in settings.groups)], False
        chosen = [*named, *(key for key in names if key[1] in FOR_TESTS)]
        if any("pytest" in names.get(key, ()) for key in chosen):
            return chosen, False
        usual = [key for key in names if key[1] in FOR_DEVELOPMENT]
        return [*chosen, *([key for key in usual if key[0] == "group"] or usual)], True

    def _also(self, names: Mapping[ListName, Sequence[str]]) -> Iterator[ListName]:
        for key, packages in names.items():
            if key in (self.chosen or ()) or (
                packages and all(package in self.installed for package in packages)
            ):
                yield key


def _names(need: Need, pin: Pin) -> bool:
    """uv gives a local archive by its path alone."""
    if not need.name:
        return bool(pin.address) and pins.file_name(need.address) == pins.file_name(pin.address)
    return need.name == pin.name and (
        not pin.version or need.versions.contains(pin.version, prereleases=True)
    )


def _python_of(needs: Collection[Need]) -> str:
    return ",".join(str(need.versions) for need in needs if need.name == PYTHON and need.versions)


def _named_indexes(files: DependencyFiles, folder: str) -> dict[str, str]:
    path = join(folder, "pyproject.toml")
    tools = table(parse_toml(path, files.read(path) or b""), "tool") or {}
    uv, poetry = table(tools, "uv") or {}, table(tools, "poetry") or {}
    entries = [*listed(uv.get("index")), *listed(poetry.get("source"))]
    entries += [
        {"url": url} for key in ("index-url", "extra-index-url", "find-links") for url in listed(uv.get(key))
    ]
    return {
        pins.without_password(pins.place(folder, each["url"])): re.sub(
            r"\W", "_", each.get("name", "")
        ).upper()
        for each in entries
        if "url" in each
    }


def files_in(project: ProjectFiles, folder: str) -> list[str]:
    return sorted(path for path in project.paths if is_below(path, folder) and parent(path) == join(folder))
