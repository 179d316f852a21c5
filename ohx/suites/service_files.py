"""Which of the files that services read are a fake's, which are the project's source, and which may be either."""

import enum
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from ohx.core.codec import from_plain
from ohx.core.contract import Baseline, Layout
from ohx.core.paths import is_below, join, name, parent, relative
from ohx.core.runs import Run
from ohx.core.services import Service, command_label
from ohx.core.settings import Settings
from ohx.formats.patterns import unlocks

FACT = "services"  # the key in `Baseline.facts`
_STANDS_IN = re.compile(r"(?<![a-z])(fake|mock|stub|seed|fixture)s?(?![a-z])|(fake|mock|stub)(api|server)")
_BUILDS_THE_SCHEMA = re.compile(r"(?<![a-z])(migrations?|migrate|alembic|schemas?)(?![a-z])")
_WORD = re.compile(r"[\w./-]+")
_MODULE = re.compile(r"-m\s+([\w.]+)")
_APPLICATION = re.compile(r"([\w.]+):[A-Za-z_]")  # as in `uvicorn shop.api:app`


class ServiceFiles(Struct, frozen=True, kw_only=True):
    """What the baseline showed."""

    served: dict[str, frozenset[str]] = {}  # the label of a service's command -> the files that it read
    tested: frozenset[str] = frozenset()  # the source that the tests of any suite imported


def service_files(baseline: Baseline) -> ServiceFiles:
    return from_plain(baseline.facts.get(FACT, {}), ServiceFiles)


def readers_by_file(*records: Mapping[str, Collection[str]]) -> dict[str, frozenset[str]]:
    readers: dict[str, frozenset[str]] = {}
    for label, paths in (item for served in records for item in served.items()):
        for path in paths:
            readers[path] = readers.get(path, frozenset()) | {label}
    return readers


def served_in(runs: Iterable[Run]) -> dict[str, frozenset[str]]:
    """Each path that a service asked for in these runs, with the labels of the commands that did."""
    return readers_by_file(*(run.ledger.served or {} for run in runs if run.ledger))


def commands_of(services: Mapping[str, Service]) -> dict[str, str]:
    """By their labels."""
    runs = {command_label(key, "run"): each.run for key, each in services.items() if each.run}
    return runs | {command_label(key, "init"): each.init for key, each in services.items() if each.init}


class Role(enum.Enum):
    FAKE = enum.auto()  # it is locked
    SOURCE = enum.auto()  # it comes from the change
    UNKNOWN = enum.auto()  # the tests must pass with the change's version, and with the locked one


class Roles:
    """A file has one role in all suites, so each argument covers them all."""

    def __init__(
        self, settings: Settings, layouts: Sequence[Layout], known: ServiceFiles, locked: Collection[str]
    ) -> None:
        self._settings, self._tested, self._locked = settings, known.tested, locked
        # Services start in the project's folder, wherever a suite does.
        self._folder, self._cautious = layouts[0].project_folder, layouts[0].cautious_patterns
        roots = {root for layout in layouts for root in (*layout.import_roots, layout.folder)}
        self._roots = sorted({*roots, self._folder, ""}, key=len, reverse=True)
        self._product = {self.package_of(path) for path in known.tested}
        self._inits = {command_label(key, "init") for key in settings.services}
        self._scripts = {
            label: set(self._named_in(command)).intersection(known.served.get(label, ()))
            for label, command in commands_of(settings.services).items()
        }

    def package_of(self, path: str) -> str:
        """Its outermost folder on the import path, or the file itself if it lies in none."""
        root = next(root for root in self._roots if is_below(path, root))
        return join(root, relative(path, root).partition("/")[0])

    def of(self, path: str, readers: Collection[str]) -> Role:
        """`readers` are the labels of the commands that read it."""
        if unlocks(self._settings.source, self._folder, path, self._cautious):
            return Role.SOURCE
        # A migration ships with the project, even one that inserts rows.
        is_numbered = any(map(str.isdigit, name(path))) and not self._says(_STANDS_IN, parent(path))
        is_schema = self._says(_BUILDS_THE_SCHEMA, path) and (is_numbered or not self._says(_STANDS_IN, path))
        if is_schema and self._inits.issuperset(readers):
            return Role.SOURCE
        scripts = {script for label in readers for script in self._scripts.get(label, ())}
        beside = [s for s in scripts if parent(s) not in self._roots and is_below(path, parent(s))]
        beside_a_fake = any(script in self._locked or self._says(_STANDS_IN, script) for script in beside)
        in_product = self.package_of(path) in self._product
        if self._says(_STANDS_IN, path):
            return Role.UNKNOWN if path in self._tested else Role.FAKE
        if beside_a_fake:
            # The folder may also hold a program that another service runs as the real thing.
            only_for_fakes = all(map(self._runs_a_fake, readers))
            return Role.FAKE if only_for_fakes and not in_product else Role.UNKNOWN
        if path in scripts:
            return Role.UNKNOWN
        return Role.SOURCE if path in self._tested or (in_product and not beside) else Role.UNKNOWN

    def _runs_a_fake(self, label: str) -> bool:
        scripts = self._scripts.get(label, set())
        return bool(scripts) and all(s in self._locked or self._says(_STANDS_IN, s) for s in scripts)

    def _says(self, words: re.Pattern[str], path: str) -> bool:
        """The project's own name says nothing about one of its files."""
        package, folder = self.package_of(path), self._folder
        start = package if package in self._product and not package.endswith(".py") else folder
        return words.search((relative(path, start) if is_below(path, start) else path).lower()) is not None

    def _named_in(self, command: str) -> Iterator[str]:
        yield from (join(self._folder, word) for word in _WORD.findall(command))
        yield from self._files_of(_MODULE.findall(command))
        yield from set(self._files_of(_APPLICATION.findall(command))) - self._tested

    def _files_of(self, modules: Iterable[str]) -> Iterator[str]:
        for stem in (join(root, *module.split(".")) for module in modules for root in self._roots):
            yield from (f"{stem}.py", f"{stem}/__main__.py")
