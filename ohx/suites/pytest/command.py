"""Start the probe in the project's interpreter."""

import functools
import hashlib
import posixpath
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import encode, to_plain
from ohx.core.commands import Bytecode, Command, EventReader, Place, TimeLimits
from ohx.core.contract import Layout
from ohx.core.dependencies import Provision
from ohx.core.environment import Environment
from ohx.core.paths import join, name, parent
from ohx.core.settings import Settings
from ohx.core.tree import FILE, MadeFile, Source, Tree, overlaid
from ohx.formats.pytest_config import DEDICATED
from ohx.suites.pytest.events import PytestReader
from ohx.suites.pytest.plan import Instruments, Invocation, TestSide

_PROBE = Path(__file__).parent / "probe"


class Probe(Struct, frozen=True):
    layout: Layout
    environment: Environment
    settings: Settings

    def command(
        self,
        place: Place,
        tree: Tree,
        plan: Mapping[str, object],
        reader: EventReader,
        limits: TimeLimits,
        recompiled: frozenset[str] | None = frozenset(),
    ) -> Command:
        """The keys of `plan` say whether the probe runs pytest, black-box cases or recorded calls."""
        given = place.provision or Provision(self.environment)
        common = {
            "tree": place.top,
            "import_roots": [root for root in self.layout.import_roots if root not in given.shipped_roots],
            "idle_roots": self.layout.idle_roots,
            "own_names": [name for name in self.layout.own_names if name not in given.shipped],
            "changed_packages": given.watched,
            "label": self.layout.label,
            "left_out": self.layout.left_out,
            "seed": self.layout.hash_seed,
            "hash_seed": place.hash_seed,
            "probe": _label(),
        }
        return Command(
            tree=tree,
            argv=(
                given.environment.python,
                "-s",
                f"{place.folder}/probe/start.py",
                f"{place.folder}/plan.json",
            ),
            folder=self.layout.folder,
            services=self.settings.services,
            variables={**self.layout.framework.variables, **self.settings.env},
            reader=reader,
            limits=limits,
            files={**_sources(), "plan.json": encode({**common, **plan})},
            bytecode=Bytecode(_label(), recompiled),
        )


class Pytest(Struct, frozen=True, kw_only=True):
    """One start of pytest."""

    probe: Probe
    tree: Tree
    invocations: Sequence[Invocation]
    limits: TimeLimits
    known_files: Collection[str] = ()  # of the locked tree
    arguments: tuple[str, ...] = ()
    config: str | None = None  # the path of pytest's settings
    config_source: Source | None = None
    side: TestSide = TestSide()
    instruments: Instruments = Instruments()
    learn: bool = False  # it is a baseline
    fresh_bytecode: bool = False  # the project's files are compiled anew, with their warnings

    def command(self, place: Place) -> Command:
        tree, pinned, aliases = self.tree, list[str](), {}
        if not self.invocations[0].plain:
            tree, path = self._with_config()
            # The path is relative, since pytest would expand a `$` in the checkout's.
            settings = posixpath.relpath("/" + path, "/" + self.probe.layout.folder)
            pinned = ["-c", settings, "--rootdir", parent(settings) or "."]
            aliases = {name(path): name(self.config)} if self.config else {}
        plan = to_plain(self.side) | to_plain(self.instruments)
        plan |= {
            "arguments": [*pinned, *self.arguments, *self.instruments.more_arguments],
            "sessions": self.invocations,
            "learn": self.learn,
        }
        reader = PytestReader(self.invocations, self.instruments.sentinel, self._is_in_tree, aliases)
        # Cached bytecode lacks the instrumentation of changed source.
        recompiled = None if self.fresh_bytecode else frozenset(self.instruments.changed)
        command = self.probe.command(place, tree, plan, reader, self.limits, recompiled)
        # What ohx's own faults and inputs make the code attempt is not the change's doing.
        is_watched = not any(each.replaced or each.plain for each in self.invocations)
        return replace(command, watched=is_watched, guarded=self.side.test_side)

    def _with_config(self) -> tuple[Tree, str]:
        """Add pytest's settings, and say where. A shared file such as pyproject.toml stays the change's."""
        config, source = self.config, self.config_source
        if config is None or source is None:
            path, source = join(self.probe.layout.folder, ".ohx-pytest.ini"), MadeFile(FILE, b"[pytest]\n")
        else:
            path = config if name(config) in DEDICATED else join(parent(config), ".ohx-" + name(config))
        return overlaid(self.tree, {path: source}), path

    def _is_in_tree(self, module: str) -> bool:
        """Whether the locked tree has the module, or its package."""
        names = {module.replace(".", "/"), module.partition(".")[0]}
        stems = [join(root, each) for root in self.probe.layout.import_roots for each in names]
        return any(stem + end in self.known_files for stem in stems for end in (".py", "/__init__.py"))


@functools.cache
def _sources() -> dict[str, bytes]:
    return {f"probe/{path.name}": path.read_bytes() for path in sorted(_PROBE.glob("*.py"))}


@functools.cache
def _label() -> str:
    """Names this version of the probe, since cached bytecode holds its code and its instrumentation."""
    return "probe-" + hashlib.sha256(b"\0".join(_sources().values())).hexdigest()[:12]
