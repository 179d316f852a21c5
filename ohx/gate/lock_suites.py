"""At locking: take the baseline of each of the project's suites."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.contract import Layout, SuiteTerms
from ohx.core.errors import BrokenTree, SetupError
from ohx.core.paths import has_python, is_below, name, parent
from ohx.core.runs import Lab
from ohx.core.suites import IdleSuite, SuiteSettings
from ohx.formats.patterns import locks, unlocks
from ohx.gate.found_suites import Search
from ohx.gate.service_locking import with_service_files
from ohx.gate.suite_layout import locking_for, test_modules
from ohx.gate.suite_overlap import Tried
from ohx.suites.pytest.change import PYTEST, suite_key, used_files, with_shared_files
from ohx.suites.pytest.ids import from_the_top, split_path
from ohx.suites.pytest.runner import PytestRunner
from ohx.suites.pytest.sides import test_folder
from ohx.suites.runners import runners_for
from ohx.suites.suite import Found, LockedTests, Locking, Use

_NAMED = 3


class LockedSuites(Struct, frozen=True):
    suites: dict[str, LockedTests]  # by their keys in `Inventory.baselines`
    layout: Layout  # of the whole project
    idle: tuple[IdleSuite, ...]
    warnings: tuple[str, ...]
    left_out: tuple[str, ...] = ()  # in words, what no suite runs


def lock_suites(project: Locking, lab: Lab) -> LockedSuites:
    """Each runner may have several suites."""

    def lock(locking: Locking) -> LockedTests:
        return PytestRunner().lock(locking, lab)

    found: list[tuple[SuiteTerms, LockedTests]] = []
    idle: list[Tried] = []
    runners = {} if project.use is Use.GUESS else runners_for(project.tracked)
    if project.settings.suites:
        lockings = {
            each: locking_for(project, each, asked) for each, asked in project.settings.suites.items()
        }
        for each, locking in lockings.items():
            tests = _lock_listed(each, locking, lock)
            found.append((_terms(each, project.settings.suites[each], "", locking, tests), tests))
    elif not runners or has_python(project.tracked):
        running, idle = Search(project, lab, lock).suites()
        found = [
            (_terms(t.name, t.candidate.asked, t.candidate.origin, t.locking, t.tests), t.tests)
            for t in running
            if t.tests
        ]
    if len(found) == 1 and not found[0][0].name:
        suites, layout = {PYTEST: found[0][1]}, found[0][0].layout
    else:
        suites = {suite_key(t.name): replace(s, baseline=replace(s.baseline, suite=t)) for t, s in found}
        layout = _whole_layout(project.layout, [terms for terms, _ in found])
    others: list[Found] = []
    for runner in runners.values():
        others.append(runner.lock(replace(project, earlier=tuple(others)), lab))
    every = suites | {key: tests for other in others for key, tests in other.suites.items()}
    every = dict(zip(every, with_service_files(list(every.values()), project, lab), strict=True))
    suites = _together({key: every[key] for key in suites})
    idle_suites = tuple(_idle(tried, suites.values()) for tried in idle)
    idle_suites += tuple(suite for other in others for suite in other.idle)
    warnings = tuple(_left_behind(project, suites.values()))
    return LockedSuites(every | suites, layout, idle_suites, warnings, tuple(_left_out(others)))


def _left_out(found: Sequence[Found]) -> Iterator[str]:
    places = defaultdict(list)
    for gap in (gap for each in found for gap in each.gaps):
        places[gap.text].append(gap.path)
    for text, (first, *others) in places.items():
        yield f"{first}{f' and {len(others)} more' * bool(others)}: {text}."


def _lock_listed(name: str, locking: Locking, lock: Callable[[Locking], LockedTests]) -> LockedTests:
    try:
        tests = lock(locking)
    except SetupError as refusal:
        remedy = f"{refusal.remedy} Its own arguments are the `args` of [suites.{name}]."
        kind = BrokenTree if isinstance(refusal, BrokenTree) else SetupError
        raise kind(refusal.code, f"In the suite {name}: {refusal.cause}", remedy) from refusal
    if not tests.baseline.test_files():
        cause = f"The suite {name} has no tests. {tests.remark}"
        raise SetupError("no-tests", cause, f"Correct the `folder` or the `args` of [suites.{name}].")
    return tests


def _terms(name: str, asked: SuiteSettings, origin: str, locking: Locking, tests: LockedTests) -> SuiteTerms:
    layout, used = tests.layout or locking.layout, used_files(tests.baseline)
    left_out = tuple(test for test in layout.left_out if split_path(test)[0] in used)
    layout = replace(layout, left_out=left_out)
    return SuiteTerms(name=name, origin=origin, asked=asked, layout=layout, settings=locking.settings)


def _together(suites: dict[str, LockedTests]) -> dict[str, LockedTests]:
    locked = frozenset().union(*(tests.baseline.locked for tests in suites.values()))
    return {
        key: replace(tests, baseline=with_shared_files(tests.baseline, locked.intersection(tests.used)))
        if tests.baseline.suite
        else tests
        for key, tests in suites.items()
    }


def _whole_layout(project: Layout, suites: Sequence[SuiteTerms]) -> Layout:
    """For the checks that read the whole change."""
    layouts = [suite.layout for suite in suites]

    def of_all(*fields: str) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(v for layout in layouts for field in fields for v in getattr(layout, field))
        )

    return replace(
        project,
        framework=layouts[0].framework if layouts else project.framework,
        own_names=of_all("own_names"),
        search_path=of_all("import_roots", "search_path"),
        test_folders=of_all("test_folders"),
        test_patterns=of_all("test_patterns"),
        doctest_modules=any(layout.doctest_modules for layout in layouts),
    )


def _idle(tried: Tried, running: Collection[LockedTests]) -> IdleSuite:
    locking, layout = tried.locking, tried.locking.layout
    taken = {path for suite in running for path in used_files(suite.baseline)}
    known = {from_the_top(result) for suite in running for result in suite.baseline.results}
    modules = test_modules(locking) | tried.used.intersection(
        tried.tests.baseline.locked if tried.tests else ()
    )
    modules -= taken
    # A running suite may have loaded a file and then deselected all its tests.
    with_tests = {result.file for suite in running for result in suite.baseline.results}
    modules |= (test_modules(locking) & {result.file for result in tried.results}) - with_tests
    homes = {parent(path) for path in modules if test_folder(path, layout.project_folder)}
    homes -= {parent(path) for path in taken if name(path) != "conftest.py"}
    beside = {
        path
        for path in locking.tracked
        if any(is_below(path, home) for home in homes)
        or (name(path) == "conftest.py" and any(is_below(module, parent(path)) for module in modules))
    }
    tests = defaultdict[str, dict[str, None]](dict)
    for result in tried.results:
        if result.file in with_tests and result.test.prefix and from_the_top(result) not in known:
            tests[result.file][result.test.name] = None
    source = locking.settings.source
    files = {
        p for p in beside - taken if not unlocks(source, layout.project_folder, p, layout.cautious_patterns)
    }
    shares_config = any(s.layout and s.layout.pytest_config == layout.pytest_config for s in running)
    return IdleSuite(
        name=tried.name,
        origin=tried.candidate.origin,
        cause=_cause(tried),
        files=frozenset(modules | files),
        tests={path: tuple(names) for path, names in tests.items()},
        config=None if shares_config else layout.pytest_config,
    )


def _cause(tried: Tried) -> str:
    if tried.tests:
        first = tried.tests.baseline.unprotected[0]
        return f"none of its tests passes here ({first.test}: {first.cause or first.reason})"
    if stop := tried.interruption:
        said = "" if stop.by_limit else stop.detail.rpartition("\n")[2].strip()[:200]
        return (
            stop.cause
            + (f" in {stop.test or stop.file}" if stop.test or stop.file else "")
            + f" ({said})" * bool(said)
        )
    return tried.refusal.cause.partition("\n")[0].rstrip(".") if tried.refusal else ""


def _left_behind(project: Locking, suites: Collection[LockedTests]) -> Iterator[str]:
    """Listing suites takes the place of the one that pytest finds by itself."""
    settings, folder = project.settings, project.layout.folder
    if not settings.suites or not project.environment.pytest_version:
        return
    left = sorted(
        path
        for path in test_modules(project).difference(*(used_files(suite.baseline) for suite in suites))
        if not locks(settings.lock, folder, path, False) and not unlocks(settings.source, folder, path, False)
    )
    if left:
        more = f" and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
        yield (
            f"No suite of the settings runs {', '.join(left[:_NAMED])}{more}. "
            "Add a [suites.NAME] table for them, or name them in `lock` or `source`."
        )
