"""A changed file that a service reads may be the source, or a fake that was edited to suit a bug.

The first runs had the change's version. Here the tests that passed there must pass with the locked one too.
"""

import ast
import functools
import itertools
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.findings import Finding, Rule
from ohx.core.paths import ancestors, name
from ohx.core.runs import Lab, Purpose, Request, Run
from ohx.core.tree import overlaid
from ohx.suites.pytest.change import PythonChange, python_change
from ohx.suites.pytest.imports import module_name, parts_imported_in
from ohx.suites.service_files import Role, Roles, commands_of, readers_by_file, served_in, service_files
from ohx.suites.suite import Ability, Suite

SERVICE_FILE_EDITED = Rule("service-file-edited", approvable=True)
# Any of the groups may be fakes, so each choice among them costs a run of the suite.
MOST_GROUPS = 3
_REMEDY = "If it is a fake or seed data, leave it as it was and change the code instead."
_SETTLE = "The owner can say which it is, with `source` or `lock` in ohx.toml."


class BothWaysCheck(Check):
    rules = (SERVICE_FILE_EDITED,)
    needs = frozenset({Ability.WATCH})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        suite = first.suite
        if not commands_of(change.contract.terms.settings.services):
            return CheckResult()
        passed = {r.test for run in first.locked for r in run.session.results if r.outcome == "passed"}
        required = {test.test for test in suite.baseline.protected()} & passed
        required = passed if suite.task_rule else required
        required = {test for test in required if not any(entry.covers(test) for entry in first.quarantine)}
        groups = groups_in_doubt(python_change(suite.change), first.locked) if required else []
        if len(groups) > MOST_GROUPS:
            text = (
                "A service reads this changed file, and too many others to try each with its locked version"
            )
            gaps = [SERVICE_FILE_EDITED.gap(text, group[0], 1, escaped=True) for group in groups]
            return CheckResult(gaps=[replace(gap, quote=_SETTLE) for gap in gaps])

        def loss(paths: Sequence[str]) -> str | None:
            """What goes wrong with the locked versions of these files."""
            (run,) = lab.run([Request(_AsLocked(suite, paths), Purpose.EXPERIMENT)])
            if failure := run.ledger and run.ledger.failed_service:
                return f"{failure.what} {failure.cause}"
            lost = required - {result.test for result in run.session.results if result.outcome == "passed"}
            return f"{min(map(str, lost))} does not pass" if lost else None

        for paths in _choices(groups):
            # With nothing else changed this would be the base, which passes every test but a task's.
            is_base = set(paths) == set(suite.change.paths) and not change.dependencies.differs
            # It takes two failures, since one may be a flaky test's.
            if (suite.task_rule or not is_base) and loss(paths) and (why := loss(paths)):
                return CheckResult([_finding(suite.change, path, why) for path in paths])
        return CheckResult()


def groups_in_doubt(change: PythonChange, runs: Sequence[Run]) -> list[list[str]]:
    """The changed files that may be a fake's. Those of one package and the same services are one or the other."""
    terms, known = change.contract.terms, service_files(change.baseline)
    readers = readers_by_file(known.served)
    for path, labels in served_in(runs).items():
        readers[path] = readers.get(path, frozenset()) | labels
    everyone = frozenset(commands_of(terms.settings.services))
    if any(run.ledger is None or run.ledger.served is None for run in runs):
        readers = dict.fromkeys(change.paths, everyone) | readers
    whole = change.whole
    layouts = [suite.contract.terms.layout for suite in whole.suites]
    roles = Roles(
        whole.contract.terms.settings, layouts, service_files(whole.baseline), change.baseline.locked
    )

    @functools.cache
    def already_imported() -> set[str]:
        files = (path for path in readers_by_file(known.served) if path.endswith(".py"))
        modules = filter(None, map(change.module_before, files))
        return {*terms.environment.modules, *(word for each in modules for word in _names_loaded_by(each))}

    groups: dict[tuple[str, frozenset[str]], list[str]] = {}
    for path in change.paths:
        # A file can matter by its name alone, to a command that lists its folder.
        by = readers.get(path) or _listers(change, path, readers)
        if not by or change.is_test_side(path) or (role := roles.of(path, by)) is Role.SOURCE:
            continue
        # Only changed code can import a new module, unless that takes the place of another.
        is_new_module = path.endswith(".py") and path not in change.base_files
        if is_new_module and role is Role.UNKNOWN and already_imported().isdisjoint(_new_names(change, path)):
            continue
        groups.setdefault((roles.package_of(path), by), []).append(path)
    return list(groups.values())


def _listers(change: PythonChange, path: str, readers: dict[str, frozenset[str]]) -> frozenset[str]:
    """Python lists each folder from which it imports, so only those without modules say anything."""
    came_or_went = (path in change.base_files) != (path in change.candidate.files)
    folder = ancestors(path)[1]
    if not (came_or_went and folder in readers and folder):
        return frozenset()
    has_modules = any(other.endswith(".py") and other.startswith(f"{folder}/") for other in readers)
    return frozenset() if has_modules else readers[folder]


def _names_loaded_by(module: ast.Module) -> set[str]:
    """A module may also be loaded by a name or a path that is held in a text."""
    texts = (n.value for n in ast.walk(module) if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return {*parts_imported_in(module), *map(module_name, texts)}


def _new_names(change: PythonChange, path: str) -> set[str]:
    """Those by which a new file, or a new folder around it, can be imported."""
    old = {folder for file in change.base_files for folder in ancestors(file)[1:]}
    return {module_name(path), *(name(folder) for folder in ancestors(path)[1:] if folder not in old)}


def _choices(groups: Sequence[list[str]]) -> Iterator[list[str]]:
    for size in range(1, len(groups) + 1):
        for chosen in itertools.combinations(groups, size):
            yield [path for group in chosen for path in group]


def _finding(change: Change, path: str, why: str) -> Finding:
    how = "with its locked version" if path in change.base_files else "without it"
    return SERVICE_FILE_EDITED.finding(
        f"A service reads this file, which may be a fake or seed data, and the tests fail {how}",
        _REMEDY,
        path=path,
        line=1,
        detail=f"Then {why}.\n{_SETTLE}",
    )


class _AsLocked(Struct, frozen=True):
    """The suite, with some files as the contract has them."""

    suite: Suite
    paths: Collection[str]

    def command(self, request: Request, place: Place) -> Command:
        command, base = self.suite.command(request, place), self.suite.change.base_files
        others = {path: source for path, source in command.tree.items() if path not in self.paths}
        return replace(command, tree=overlaid(others, {p: base[p] for p in self.paths if p in base}))


CHECK = BothWaysCheck()
