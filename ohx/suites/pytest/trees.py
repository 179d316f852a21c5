"""Which files a run sees. The candidate's source always; the tests of one side only."""

import re
from collections.abc import Callable, Iterator, Mapping

from ohx.core.contract import Contract, LockedFile
from ohx.core.paths import is_below, join, name, parent, relative
from ohx.core.tree import Entry, Revision
from ohx.formats.pytest_config import DEDICATED

# Where a file's content comes from: git, the store, or a build.
Source = Entry | LockedFile | tuple[int, bytes]
Snapshot = dict[str, Source]

_CACHES = re.compile(r"(^|/)(__pycache__|\.pytest_cache)(/|$)|\.py[co]$", re.IGNORECASE)
_METADATA = re.compile(r"\.(dist-info|egg-info|egg|egg-link)(/|$)", re.IGNORECASE)
_MODULE = re.compile(r"([^./]+)(\.py|(\.[^/]+)?\.(so|pyd)|/__init__\.[^/]+)$")
_START_UP = ("sitecustomize", "usercustomize")


def shadowed_module(contract: Contract, path: str, mode: int) -> str | None:
    """The module of the environment that a new file at `path` would stand in for."""
    layout, environment = contract.terms.layout, contract.terms.environment
    for folder in {*layout.import_roots, *layout.search_path, layout.folder}:
        if not is_below(path, folder):
            continue
        rest = relative(path, folder)
        found = _MODULE.match(rest)
        module = found[1] if found else rest if mode == 0o120000 else None
        if module in (*_START_UP, *environment.modules) and module not in layout.own_names:
            return module
    return None


def locked_snapshot(contract: Contract, candidate: Revision, built: Mapping[str, Source]) -> Snapshot:
    """The candidate's source under the locked tests, with nothing that it added to the test side."""
    files = {
        path: source
        for path, source in _admitted(contract, candidate, built)
        if not contract.is_test_side(path) and not _METADATA.search(path)
    }
    before = contract.suite.files
    fixed = {
        path: file for path, file in before.items() if path in contract.suite.locked or _METADATA.search(path)
    }
    return overlaid(files, _generated(contract, candidate, built) | fixed)


def own_snapshot(contract: Contract, candidate: Revision, built: Mapping[str, Source]) -> Snapshot:
    """The candidate's source under its own tests."""
    return overlaid(dict(_admitted(contract, candidate, built)), _generated(contract, candidate, built))


def whole_snapshot(contract: Contract, candidate: Revision, built: Mapping[str, Source]) -> Snapshot:
    """The same, with the files that could stand in for the environment's."""
    return overlaid(without_caches({**built, **candidate.files}), _generated(contract, candidate, built))


def baseline_snapshot(
    contract: Contract, built: Mapping[str, Source], has: Callable[[Entry], bool]
) -> Snapshot:
    """The tree that was locked, as far as git and the store still have it."""
    files = contract.suite.files.items()
    present = {p: f for p, f in files if f.blob or has(Entry(f.mode, f.oid))}
    return overlaid(dict(built), without_caches(present) | contract.suite.generated)


def without_caches(files: Mapping[str, Source]) -> Snapshot:
    return {path: source for path, source in files.items() if not _CACHES.search(path)}


def with_config(
    files: Snapshot, folder: str, config: str | None, content: Source | None
) -> tuple[Snapshot, str]:
    """Add pytest's settings, and say where. A shared file such as pyproject.toml stays the candidate's."""
    if config is None or content is None:
        path, content = join(folder, ".ohx-pytest.ini"), (0o100644, b"[pytest]\n")
    else:
        path = config if name(config) in DEDICATED else join(parent(config), ".ohx-" + name(config))
    return overlaid(files, {path: content}), path


def _admitted(
    contract: Contract, candidate: Revision, built: Mapping[str, Source]
) -> Iterator[tuple[str, Source]]:
    before, layout = contract.suite.files, contract.terms.layout
    on_path = {*layout.import_roots, *layout.search_path}
    for path, source in without_caches({**built, **candidate.files}).items():
        if path not in before:
            metadata = _METADATA.search(path)
            if metadata and parent(path[: metadata.start() + 1]) in on_path:
                continue
            if shadowed_module(contract, path, source[0] if isinstance(source, tuple) else source.mode):
                continue
        yield path, source


def _generated(contract: Contract, candidate: Revision, built: Mapping[str, Source]) -> Snapshot:
    """Git-ignored files of the environment, unless the candidate now tracks or builds them."""
    return {
        path: file
        for path, file in contract.suite.generated.items()
        if _METADATA.search(path) or (path not in candidate.files and path not in built)
    }


def overlaid(files: Snapshot, overlay: Mapping[str, Source]) -> Snapshot:
    """`overlay` wins, also where one side has a file or a link and the other a folder."""
    folders = {""}
    for path in overlay:
        while (path := parent(path)) not in folders:
            folders.add(path)

    def covered(path: str) -> bool:
        while (path := parent(path)) not in folders:
            if path in overlay:
                return True
        return False

    return {p: s for p, s in files.items() if p not in folders and not covered(p)} | dict(overlay)
