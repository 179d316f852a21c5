"""What a Python job needs besides its tree: cached bytecode."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Command, Place
from ohx.environments import bytecode
from ohx.environments.cache import cached
from ohx.lab.jobs import Launcher
from ohx.sandbox.folder import run_folder


class PythonSupport(Struct, frozen=True, kw_only=True):
    baselines: Path  # the cache of what baselines compiled
    warm: Path  # the cache of each environment's runner, compiled with none of a project's code
    compiled: Path | None = None  # the contract's entry in `baselines`

    def prepare(self, launcher: Launcher, command: Command, place: Place, is_baseline: bool) -> Command:
        assert command.bytecode
        folder, recompiled = self._folder(launcher, command, place), command.bytecode.recompiled

        def is_usable(path: str) -> bool:
            return (
                recompiled is not None
                and path not in recompiled
                and launcher.is_as_locked(command.tree, path)
            )

        folder.prefix.mkdir(exist_ok=True)
        if self.compiled:
            folder.offer(self.compiled, is_usable)
        elif is_baseline and (warm := self._warmed(launcher, command)):
            folder.seed(warm)
        return replace(
            command,
            variables={**command.variables, "PYTHONPYCACHEPREFIX": str(folder.prefix)},
        )

    def keep(self, launcher: Launcher, command: Command, place: Place) -> str | None:
        return self._folder(launcher, command, place).keep(self.baselines) if command.bytecode else None

    def _folder(self, launcher: Launcher, command: Command, place: Place) -> bytecode.RunBytecode:
        assert command.bytecode
        prefix = Path(place.folder, "pyc")
        return bytecode.RunBytecode(prefix, launcher.environment, Path(place.top), command.bytecode.label)

    def _warmed(self, launcher: Launcher, command: Command) -> Path | None:
        assert command.bytecode
        if not (warm_up := command.bytecode.warm_up):
            return None

        def make(root: Path) -> None:
            with run_folder() as folder:
                place = launcher.place(folder, 0, {})
                empty = self.prepare(launcher, warm_up(place), place, is_baseline=False)
                empty = replace(empty, services={})  # They may need files of the project, and it has none.
                launcher.write_tree(folder, empty.tree)
                launcher.start(place, empty, empty.reader.feed)
                self._folder(launcher, empty, place).keep(root)

        return next(cached(self.warm, launcher.environment.manifest, make).glob("?" * 64), None)
