"""Keep the version of a test that failed."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import encode
from ohx.core.fates import Failed
from ohx.core.paths import matches, name
from ohx.core.results import Result
from ohx.core.runs import Tests
from ohx.core.sightings import SeenFailing, Sighting
from ohx.core.tree import LockedFile
from ohx.formats import pytest_config
from ohx.gate.examine import Examined
from ohx.store.store import Store
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.versions import is_a_slip, own_part


def record_failures(change: Change, suites: Sequence[Examined], store: Store) -> SeenFailing | None:
    failed = {each.first.suite.name: list(_failures(each)) for each in suites}
    if not any(failed.values()) or not change.dependencies.is_complete:
        return None
    of_tests = set(own_test_side(python_change(change)))
    failures = {
        suite: tuple(
            r
            for r in results
            if r.file in of_tests and is_worth_watching(change, r, change.after(r.file) or b"")
        )
        for suite, results in failed.items()
    }
    if not (files := {result.file for results in failures.values() for result in results}):
        return None

    def kept(found: dict[str, LockedFile | None]) -> dict[str, LockedFile | None]:
        return {
            p: file and replace(file, blob=store.put(change.after(p) or b"")) for p, file in found.items()
        }

    sighting = tests_of(change, {*change.paths, *files})
    own_runs = [each.first.own for each in suites if each.first.own]
    sighting = replace(
        sighting,
        failures=failures,
        unloaded=frozenset(r.file for run in own_runs for r in run.session.collection) & files,
        tests=kept(sighting.tests),
        settings=kept(sighting.settings),
    )
    copies = (*sighting.tests.values(), *sighting.settings.values())
    return SeenFailing(store.put(encode(sighting)), tuple(f.blob for f in copies if f and f.blob))


def is_worth_watching(change: Change, failure: Result, content: bytes) -> bool:
    """`content` is that of its file. What becomes of a test as it was locked is for the contract to say."""
    if is_a_slip(failure, content):
        return False
    locked = change.before(failure.file)
    part = own_part(locked, failure) if locked else None
    return part is None or part != own_part(content, failure) or _is_a_new_case(change, failure)


def _is_a_new_case(change: Change, failure: Result) -> bool:
    """As when a row was added to a data file."""
    return all(result.test != failure.test for result in python_change(change).baseline.results)


def tests_of(change: Change, paths: Collection[str]) -> Sighting:
    """Sort these paths of a change into tests, settings and source."""
    python, files = python_change(change), change.candidate.files
    layouts = [suite.contract.terms.layout for suite in python.suites]
    patterns = [pattern for layout in layouts for pattern in layout.test_patterns]
    configs, modules = {layout.pytest_config for layout in layouts}, python.baseline.test_files()
    of_tests = set(own_test_side(python))

    def file(path: str) -> LockedFile | None:
        return LockedFile(files[path].mode, files[path].oid, None) if path in files else None

    settings = {path: file(path) for path in paths if name(path) in pytest_config.NAMES or path in configs}
    others = [path for path in paths if path not in settings]
    tests = {path: file(path) for path in others if path in of_tests or python.is_test_side(path)}
    return Sighting(
        tests=tests,
        support=frozenset(p for p in tests if p not in modules and not matches(name(p), "", patterns)),
        settings=settings,
        source={path: files[path].oid if path in files else "" for path in others if path not in tests},
    )


def _failures(examined: Examined) -> Iterator[Result]:
    """The change's own, for which nothing excuses it. The contract already keeps a locked test that fails."""
    own, fates = examined.first.own, examined.account.fates
    if own is None or examined.first.suite.task_rule:
        return
    for test, fate in fates.get(Tests.OWN, {}).items():
        is_steady = isinstance(fate, Failed) and not fate.intermittent and fate.result.outcome == "failed"
        if is_steady and not isinstance(fates[Tests.LOCKED].get(test), Failed):
            yield fate.result
    for incident in examined.account.incidents:
        if incident.run is own and not incident.excuse and isinstance(incident.problem, Result):
            yield incident.problem
