"""What one side's files say about a module's dependencies, and what a change does to them."""

import hashlib
from collections.abc import Collection, Iterator

from ohx.core.codec import encode
from ohx.core.dependencies import Concern
from ohx.core.paths import ancestors, is_below, join, parent, relative
from ohx.environments.providers import Difference
from ohx.environments.recipe import ProjectFiles
from ohx.formats import go_modules
from ohx.formats.go_modules import Target, is_outside, read_module_file

# No other lower `go` line makes the same code mean something else.
_LOOPS_HAVE_OWN_VARIABLES = (1, 22)


class Modules:
    def __init__(self, files: ProjectFiles, folder: str) -> None:
        self.files, self.folder = files, folder
        self.workspace = go_modules.workspace_of(files.read, folder)
        work = [read_module_file(files.read, self.workspace)] if self.workspace else []
        members = work[0].uses if work else (folder,)
        own = {
            each: read_module_file(files.read, join(each, "go.mod"))
            for each in members
            if not is_outside(each)
        }
        self.language = read_module_file(files.read, join(folder, "go.mod")).language
        self.outside = [each for each in members if is_outside(each)]
        self.replaces = {pair for file in (*own.values(), *work) for pair in file.replaces.items()}
        # The modules that come from folders of the repository: name -> folder.
        self.local = {file.name: each for each, file in own.items()}
        self.local |= {old.path: new.path for old, new in self.replaces if not new.version}
        self.required = {
            module: version
            for file in own.values()
            for module, version in file.requires.items()
            if module not in self.local
        }
        self.vendor = join(parent(self.workspace) if self.workspace else folder, "vendor")
        self.vendored = go_modules.read_vendored(files.read, self.vendor)

        folders = {*own, *(new.path for _, new in self.replaces if not new.version)}
        paths = [
            join(each, name) for each in folders if not is_outside(each) for name in ("go.mod", "go.sum")
        ]
        paths += [self.workspace, f"{self.workspace}.sum"] if self.workspace else []
        self.manifests = {path: text for path in sorted(paths) if (text := files.read(path)) is not None}
        self.sums = go_modules.read_sums(
            b"\n".join(t for p, t in self.manifests.items() if p.endswith(".sum"))
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(encode(self.manifests)).hexdigest()

    def vendored_files(self, among: Collection[str]) -> Iterator[tuple[str, Target | None, str]]:
        """Each with the module that it claims to come from, and its path there."""
        for path in among:
            inside = relative(path, self.vendor)
            if is_below(path, self.vendor) and path != self.vendor and inside != "modules.txt":
                module = next((each for each in ancestors(parent(inside)) if each in self.vendored), "")
                yield path, self.vendored.get(module), relative(inside, module)

    def vendored_folders(self) -> set[str]:
        return {f"{parent(path)} {origin}" for path, origin, _ in self.vendored_files(self.files.paths)}


def difference(before: Modules, after: Modules, changed: Collection[str]) -> Difference:
    paths = before.manifests.keys() | after.manifests.keys()
    files = {path for path in paths if before.manifests.get(path) != after.manifests.get(path)}
    files |= {path for path in changed if is_below(path, after.vendor)}
    if not files:
        return Difference()
    moves = [
        f"{module} {old} -> {new}"
        if old and new
        else f"{module} {new} (new)"
        if new
        else f"{module} (removed)"
        for module in sorted(before.required.keys() | after.required.keys())
        if (old := before.required.get(module)) != (new := after.required.get(module))
    ]
    concerns = (*_new_sources(before, after), *_edits_of_vendored_code(before, after, changed))
    if after.language < _LOOPS_HAVE_OWN_VARIABLES <= before.language:
        text = "go.mod goes back to a Go whose loops share one variable, so parallel subtests may all get the last row"
        concerns += (Concern("runner", "go", text, path=join(after.folder, "go.mod")),)
    return Difference(files=frozenset(files), packages=tuple(moves), concerns=concerns)


def _new_sources(before: Modules, after: Modules) -> Iterator[Concern]:
    earlier = {(old.path, new.path) for old, new in before.replaces}
    for old, new in sorted(after.replaces, key=str):
        is_elsewhere = new.path != old.path if new.version else is_outside(new.path)
        if is_elsewhere and (old.path, new.path) not in earlier:
            yield Concern("source", old.path, f"{old.path} is now replaced by {new}", needs_consent=True)
    for folder in sorted(set(after.outside) - set(before.outside)):
        text = f"The workspace now uses {folder}, which is outside the repository"
        yield Concern("source", folder, text, needs_consent=True)
    # A module of the repository is the change's own code, unless it stands in for one that tests relied on.
    for module, folder in after.local.items():
        hides = any(is_below(module, other) or is_below(other, module) for other in before.required)
        if module and hides and module not in before.local and not is_outside(folder):
            yield Concern("source", module, f"{module} now comes from the folder {folder or '.'}")
    for release, hashes in after.sums.items():
        if release in before.sums and not hashes <= before.sums[release]:
            yield Concern("source", release.path, f"go.sum gives {release} another hash")


def _edits_of_vendored_code(before: Modules, after: Modules, changed: Collection[str]) -> Iterator[Concern]:
    """`go` checks no hash of a vendored file. New packages and versions are checked when they are supplied."""
    touched = list(after.vendored_files(changed))
    kept = before.vendored_folders() & after.vendored_folders() if touched else set()
    edited: dict[str, str] = {}
    for path, origin, inside in touched:
        is_local = origin is not None and not origin.version and not is_outside(origin.path)
        if origin and is_local and after.files.read(path) == after.files.read(join(origin.path, inside)):
            continue
        if f"{parent(path)} {origin}" in kept:
            edited.setdefault(origin.path if origin else parent(path), path)
    for module, path in edited.items():
        yield Concern("source", module, f"{path} was changed, though its module's version was not")
