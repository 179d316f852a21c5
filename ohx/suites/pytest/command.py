"""Start the probe in the project's interpreter."""

import functools
import hashlib
import os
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
from ohx.core.frameworks import LENT_PYTEST, TOP
from ohx.core.paths import join, matches, name, parent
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
        framework = self.layout.framework
        lent = [path for label, path in given.environment.parts.items() if label.startswith(LENT_PYTEST)]
        variables = self._declared_variables(place)
        # The probe adds these once it runs, or a `sitecustomize` there would come before it.
        declared = filter(None, variables.pop("PYTHONPATH", "").split(":"))
        python_path = [join(place.top, framework.folder or self.layout.folder, path) for path in declared]
        common = {
            "framework": {"name": framework.name, "command": framework.command, "folder": framework.folder}
            if framework.command
            else None,
            "lent_pytest": next(iter(lent), None),
            "python_path": python_path,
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
                *lent,
            ),
            folder=self.layout.folder,
            services=self.settings.services,
            import_roots=(*python_path, *self.layout.import_roots),
            variables={**variables, **self.settings.env},
            reader=reader,
            limits=limits,
            files={**_sources(), "plan.json": encode({**common, **plan})},
            bytecode=Bytecode(_label(), recompiled),
        )

    def _declared_variables(self, place: Place) -> dict[str, str]:
        """Those of the project's own files. What the settings pass on from the caller goes before them."""
        passed = set(self.settings.pass_env).intersection(os.environ)
        declared = self.layout.framework.variables.items()
        return {
            variable: text.replace(TOP, place.top) for variable, text in declared if variable not in passed
        }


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
        if self.probe.layout.framework.command:
            return self._hosting(place)
        tree, pinned, aliases = self.tree, list[str](), {}
        if not self.invocations[0].plain:
            tree, path = self._with_config()
            # The path is relative, since pytest would expand a `$` in the checkout's.
            settings = posixpath.relpath("/" + path, "/" + self.probe.layout.folder)
            pinned = ["-c", settings, "--rootdir", parent(settings) or "."]
            aliases = {name(path): name(self.config)} if self.config else {}
        arguments = [*pinned, *self.arguments, *self.instruments.more_arguments]
        return self._start(place, tree, {"arguments": arguments}, aliases)

    def _hosting(self, place: Place) -> Command:
        """The project's own command runs inside pytest, which gets none of the project's settings."""
        layout, is_plain = self.probe.layout, self.invocations[0].plain
        root = layout.folder if layout.pytest_config is None else parent(layout.pytest_config)
        added = [path for path in self.tree if path.endswith(".py") and path not in self.known_files]
        plan = {
            "arguments": [
                "-c",
                f"{place.folder}/pytest.ini",
                "--rootdir",
                posixpath.relpath("/" + root, "/" + layout.folder),
                *self.instruments.more_arguments,
            ],
            "root": root,
            # A test file that the change added is never loaded beside the locked ones.
            "added": [] if self.side.own or is_plain else added,
        }
        side = self.side
        if self.learn:
            named = (
                path for path in self.tree if matches(name(path), "", ["tests.py", "test.py", "tests_*.py"])
            )
            side = replace(side, test_side=(*side.test_side, *named))
        command = replace(self, side=side)._start(place, self.tree, plan, {})
        return replace(command, files={**command.files, "pytest.ini": b"[pytest]\n"})

    def _start(
        self, place: Place, tree: Tree, more: Mapping[str, object], aliases: Mapping[str, str]
    ) -> Command:
        plan = (
            to_plain(self.side)
            | to_plain(self.instruments)
            | {"sessions": self.invocations, "learn": self.learn}
        )
        plan |= more
        runner = self.probe.layout.framework.title
        reader = PytestReader(self.invocations, self.instruments.sentinel, self._is_in_tree, aliases, runner)
        # Cached bytecode lacks the instrumentation of changed source.
        recompiled = None if self.fresh_bytecode else frozenset(self.instruments.changed)
        command = self.probe.command(place, tree, plan, reader, self.limits, recompiled)
        # What ohx's own faults and inputs make the code attempt is not the change's doing.
        is_watched = not (
            self.instruments.variation or any(each.replaced or each.plain for each in self.invocations)
        )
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
