"""What the lab gives to a run of `go test`."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from ohx.core.toolchains import Need, Toolchain
from ohx.environments.cache import cached
from ohx.environments.go import build_cache
from ohx.environments.go.download import download, require_true_copies
from ohx.environments.go.modules import Modules, difference
from ohx.environments.go.toolchain import find_root, fingerprint, offline_variables, version_of
from ohx.environments.providers import Difference, Host, Supply
from ohx.environments.recipe import ProjectFiles
from ohx.formats.go_modules import C_FILES


class GoProvider:
    def lock(self, folder: str, files: ProjectFiles, host: Host) -> Toolchain:
        root, modules = find_root(host.repository), Modules(files, folder)
        source = "vendor/" if modules.vendored else "go.sum"
        locked = Toolchain(
            need=Need("go", folder),
            version=version_of(root),
            origin=f"{root / 'bin' / 'go'}" + (f", with the modules of {source}" if modules.required else ""),
            packages=modules.required,
            facts={
                "root": str(root),
                "tree": files.content,
                "modules": modules.digest,
                "vendored": sorted(modules.vendored_folders()),
            },
        )
        self.supply(locked, files, host)
        return locked

    def identity(self, locked: Toolchain, host: Host) -> str:
        return fingerprint(find_root(host.repository, locked.facts["root"]), host.machine.caches)

    def compare(
        self,
        locked: Toolchain,
        before: ProjectFiles,
        after: ProjectFiles,
        changed: Collection[str],
    ) -> Difference:
        folder = locked.need.folder
        return difference(Modules(before, folder), Modules(after, folder), changed)

    def supply(self, locked: Toolchain, files: ProjectFiles, host: Host) -> Supply:
        caches, folder = host.machine.caches, locked.need.folder
        root, modules = find_root(host.repository, locked.facts["root"]), Modules(files, folder)
        module_cache = _module_cache(root, modules, locked, host)
        is_base = files.content == locked.facts["tree"]
        # While a change is worked on, what its new modules need is compiled once, not after every edit.
        is_bumped = modules.digest != locked.facts["modules"]
        is_shared = is_bumped and not any(path.endswith(C_FILES) for path in files.paths)
        built = (locked.facts["tree"], modules.digest) if is_shared else files.content
        warm = cached(
            caches(f"go-build-{fingerprint(root, caches)[:16]}"),
            (str(host.repository), str(module_cache), host.machine.sandbox.name, folder, built),
            lambda target: build_cache.warm(target, root, module_cache, modules, host, is_base),
        )
        return Supply(
            path=(root / "bin",),
            readable=(root, module_cache, warm / build_cache.OBJECTS),
            variables=offline_variables(module_cache, "{run}"),
            copies={"gocache": warm / build_cache.INDEX},
        )


def _module_cache(root: Path, modules: Modules, locked: Toolchain, host: Host) -> Path:
    """Both sides share it, since its path is in the key of each compiled module. No other repository sees it."""
    home = host.machine.caches("go-modules") / hashlib.sha256(os.fsencode(host.repository)).hexdigest()[:32]
    cache, fetched = home / "modules", home / "fetched"
    for each in (cache, fetched):
        each.mkdir(parents=True, exist_ok=True)
    known = set(locked.facts["vendored"])
    is_newly_vendored = not modules.vendored_folders() <= known
    if modules.required and (is_newly_vendored or not modules.vendored):
        is_base = modules.digest == locked.facts["modules"]
        cached(fetched, (modules.folder, modules.digest), lambda _: download(root, modules, cache, is_base))
    if is_newly_vendored:
        require_true_copies(modules, known, cache)
    return cache


PROVIDER = GoProvider()
