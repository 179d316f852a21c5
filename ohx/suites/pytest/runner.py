"""At locking: run pytest on a revision, and learn which files and tests to protect."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import to_plain
from ohx.core.commands import Command, Place
from ohx.core.contract import Baseline
from ohx.core.errors import BrokenTree, SetupError
from ohx.core.frameworks import Framework
from ohx.core.paths import is_below, join
from ohx.core.results import Result, Session, TestId, joined
from ohx.core.runs import Lab, Purpose, Request, Run
from ohx.suites.limits import limits_at_locking
from ohx.suites.pytest.change import PYTEST, Facts, find_config, python_change
from ohx.suites.pytest.collected import find_inspections
from ohx.suites.pytest.command import Probe, Pytest
from ohx.suites.pytest.differences import has_other_inputs
from ohx.suites.pytest.impact.narrowing import impact_of
from ohx.suites.pytest.impact.record import packed
from ohx.suites.pytest.observations import Learned, Observations, observations_of
from ohx.suites.pytest.plan import Instruments, Invocation, Recording, TestSide, selecting
from ohx.suites.pytest.sides import (
    LockedSide,
    find_test_side,
    imported_by_name,
    likely_test_side,
    test_folder,
)
from ohx.suites.pytest.suite import SECONDS_A_SHARD, PytestSuite
from ohx.suites.sighted import Sighted
from ohx.suites.suite import LockedTests, Locking, Suite, Use, unprotected_in

_USUAL_NAME = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$")
_HAS_A_TEST = re.compile(rb"\b(def\s+test|class\s+Test)")
_HINTS = (
    (
        r"gaierror|name resolution|[Nn]etwork is unreachable|Connect(ion)?\w*Error|URLError|nodename nor",
        "it needs the network, which the sandbox does not have",
    ),
    (r"Read-only file system|Permission denied", "it needs a file outside the sandbox"),
)


class PytestRunner:
    name = PYTEST

    def open(self, change: Change, baseline: Baseline) -> Suite:
        name = baseline.suite.name if baseline.suite else ""
        return PytestSuite(next(each for each in python_change(change).suites if each.suite_name == name))

    def find(self, locking: Locking, taken: Collection[str]) -> Iterator[Sighted]:
        """For a project in which pytest had no test at locking."""
        folder = locking.layout.folder
        named = (path for path in locking.tracked if is_below(path, folder) and _USUAL_NAME.search(path))
        tests = [path for path in named if _HAS_A_TEST.search(locking.read(path))]
        if not tests:
            return
        config, _ = find_config(locking.read_if_tracked, locking.layout, locking.environment)
        locking = replace(locking, layout=replace(locking.layout, pytest_config=config))
        yield Sighted(
            name=PYTEST,
            origin=f"the Python tests in {folder or '.'}/",
            tests=frozenset(tests),
            program=_AtLocking(locking, [Invocation(to_the_end=True)])
            if locking.environment.pytest_version
            else "The locked environment has no pytest.",
        )

    def lock(self, locking: Locking, lab: Lab) -> LockedTests:
        program = _AtLocking(locking)
        run = _baseline_run(program, lab)
        session, (seen,) = run.session, observations_of(run)
        _require_complete(session, locking.layout.framework)
        learned = seen.learned
        assert learned

        def experiment(invocations: Sequence[Invocation]) -> Sequence[Session]:
            return lab.run([Request(_AtLocking(locking, invocations), Purpose.EXPERIMENT)])[0].sessions

        imported = imported_by_name(seen.imported if learned.kinds else (), locking.read)
        surely_tests = set(likely_test_side(locking.tracked, _home(locking))[0])
        inspections = find_inspections(session, learned, imported, surely_tests, experiment)
        at_home = replace(locking, layout=replace(locking.layout, folder=_home(locking)))
        side = find_test_side(at_home, session, learned, seen.imported, inspections)

        # The run already has these, so `pass_env` would not help.
        given = {"HOME", "PATH", "TMPDIR", *locking.settings.pass_env, *locking.settings.env}
        variables = [name for name in locking.variables if name not in given]
        unpassed = (r for r in (*session.results, *session.collection) if r.outcome in ("failed", "skipped"))
        wanted = {name for result in unpassed for name in _named(result, variables)[:1]}
        baseline = Baseline(
            locked=side.locked,
            results=session.results,
            collection=session.collection,
            failures=session.failures,
            unprotected=unprotected_in(session, lambda result: _cause(result, variables)),
            wanted_variables=tuple(sorted(wanted)),
            inspections=inspections,
            seconds=round(run.seconds, 2),
            footprint=run.ledger.footprint if run.ledger else None,
            facts=to_plain(_facts(locking, run, seen, learned, side)),
        )
        layout = replace(
            locking.layout,
            idle_roots=tuple(learned.idle_roots),
            search_path=tuple(learned.search_path),
            test_folders=side.folders,
            test_patterns=tuple(learned.patterns),
            doctest_modules=learned.doctest_modules,
        )
        said = run.output.decode(errors="replace").strip().rpartition("\n")[2].strip("= ")[:300]
        return LockedTests(
            baseline,
            program,
            {*seen.imported, *learned.reads},
            side.in_doubt,
            layout,
            f"{layout.framework.title} says: {said}",
        )


def _baseline_run(program: "_AtLocking", lab: Lab) -> Run:
    """Recording for quick runs marks the project's functions. No test may lose its protection for that."""
    locking, settings = program.locking, program.locking.settings
    stage = f"Running the suite {label[:-1]}" if (label := locking.layout.label) else "Running the tests"
    plain = Request(program, Purpose.BASELINE, stage=stage)
    # A server, or the database that Django makes, keeps state that the probe cannot see.
    is_out_of_sight = settings.services or locking.layout.framework.name == "django"
    if locking.use is not Use.EDITS or has_other_inputs(settings) or is_out_of_sight:
        return lab.run([plain])[0]
    recorded = replace(program, is_recorded=True)
    (run,) = lab.run([replace(plain, program=recorded)])
    return lab.run([plain])[0] if _may_mind_the_marks(run.session, recorded, lab) else run


def _may_mind_the_marks(session: Session, recorded: "_AtLocking", lab: Lab) -> bool:
    if session.met_a_limit or not (session.results or session.collection):
        return False
    if session.interruption or any(failure.kind != "status" for failure in session.failures):
        return True
    tests = [result for result in session.results if result.outcome == "failed"]
    files = tuple(file.file for file in session.collection if file.outcome == "failed")
    again = [*[selecting(tests)] * bool(tests), *[Invocation(files=files, tests=())] * bool(files)]

    def failing(is_recorded: bool) -> set[TestId]:
        program = replace(recorded, invocations=again, is_recorded=is_recorded)
        found = joined(lab.run([Request(program, Purpose.EXPERIMENT)])[0].sessions)
        return {each.test for each in (*found.results, *found.collection) if each.outcome == "failed"}

    failed = {each.test for each in (*session.results, *session.collection) if each.outcome == "failed"}
    mended = failed - failing(is_recorded=False) if failed else set()
    return bool(mended and mended & failing(is_recorded=True))


class _AtLocking(Struct, frozen=True, eq=False):
    locking: Locking
    invocations: Sequence[Invocation] = ()  # for an experiment, or for a suite that a change adds
    is_recorded: bool = False

    def command(self, request: Request, place: Place) -> Command:
        locking, config = self.locking, self.locking.layout.pytest_config
        probe, limits = (
            Probe(locking.layout, locking.environment, locking.settings),
            limits_at_locking(locking.settings, locking.limits),
        )
        repeated = replace(selecting(request.selection.tests or ()), rounds=request.selection.rounds)
        pytest = Pytest(
            probe=probe,
            tree=locking.tree,
            invocations=self.invocations or [repeated],
            limits=limits,
            known_files=locking.tree,
            arguments=locking.settings.pytest_args,
            config=config,
            config_source=locking.tree.get(config or ""),
            instruments=Instruments(impact=Recording() if self.is_recorded else None),
        )
        if request.purpose is not Purpose.BASELINE:
            return pytest.command(place)
        test_side, helpers = likely_test_side(locking.tree, _home(locking))
        command = replace(
            pytest,
            invocations=[Invocation(to_the_end=True)],
            side=TestSide(test_side=test_side, instrumented=helpers, guessed_roots=locking.guessed_roots),
            instruments=replace(pytest.instruments, watching=True, pretending=locking.use is Use.GUESS),
            learn=True,
        ).command(place)
        empty = Pytest(probe=probe, tree={}, invocations=[Invocation()], limits=limits, learn=True)
        assert command.bytecode
        return replace(command, bytecode=replace(command.bytecode, warm_up=empty.command))


def _home(locking: Locking) -> str:
    """The folder below which some are folders of tests. A suite may start in one of those, as in `cd e2e`."""
    layout = locking.layout
    is_project = any(join(layout.folder, file) in locking.tracked for file in ("pyproject.toml", "setup.py"))
    is_for_tests = test_folder(join(layout.folder, "conftest.py"), layout.project_folder) is not None
    return layout.project_folder if is_for_tests and not is_project else layout.folder


def _facts(locking: Locking, run: Run, seen: Observations, learned: Learned, side: LockedSide) -> Facts:
    locked, session = side.locked, run.session
    symptoms = {
        (s.kind, s.detail) for s in session.symptoms if s.kind not in ("read", "write") or s.detail in locked
    }
    own_modules = [name for name in learned.preload if name.partition(".")[0] in locking.layout.own_names]
    helpers = likely_test_side(locking.tree, _home(locking))[1]
    return Facts(
        doctests=learned.doctests,
        scripts=side.scripts,
        switched_off=session.switched_off,
        checks={family: kept for family, sites in seen.counts.items() if (kept := _in_files(sites, locked))},
        usual_types=learned.usual_types,
        usual_symptoms=frozenset(symptoms | {("rewritten", path) for path in run.rewritten}),
        residue=frozenset(seen.residue),
        collecting=learned.collecting,
        impact=_impact(run, seen),
        preload=tuple(name for name in own_modules if not _is_locked_module(name, locked)),
        used=locked.intersection([*seen.imported, *learned.reads, *(test.file for test in session.results)]),
        instrumented=tuple(path for path in helpers if path in locked),
        readers={
            p: tuple(sorted({file for _, file in by})) for p, by in learned.reads.items() if p in locked
        },
    )


def _impact(run: Run, seen: Observations) -> str:
    # A hook or a teardown may judge what all the tests did together.
    is_judged_whole = any(name.startswith("session:") for name in seen.residue)
    is_quick = sum(test.seconds for test in run.session.results) < SECONDS_A_SHARD
    return "" if is_judged_whole or is_quick or (impact := impact_of(run)) is None else packed(impact)


def _is_locked_module(module: str, locked: Collection[str]) -> bool:
    return any(f"/{path}".endswith(f"/{module.replace('.', '/')}.py") for path in locked)


def _in_files(sites: dict[str, int], files: Collection[str]) -> dict[str, int]:
    return {site: n for site, n in sites.items() if ":" not in site or site.rpartition(":")[0] in files}


def _require_complete(session: Session, framework: Framework) -> None:
    key = "runner_args" if framework.command else "pytest_args"
    if session.contradictions:
        raise SetupError(
            "baseline-incomplete",
            f"The test run cannot be believed: {session.contradictions[0]}.",
            f"Disable the plugin or the test that does this, with `{key}` in ohx.toml.",
        )
    if stop := session.interruption:
        where = f" in {stop.test or stop.file}" if stop.test or stop.file else ""
        if stop.by_limit:
            remedy = "Raise that limit in ohx.toml, or fix the test."
        elif where:
            remedy = f"Fix that, or deselect the test with `{key}` in ohx.toml."
        elif framework.command:
            remedy = (
                f"Fix what it reports. If {framework.title} is not how the tests are run, "
                "set `runner` or `runner_args` in ohx.toml."
            )
        else:
            remedy = "Fix what pytest reports. It is given your settings, and `pytest_args` from ohx.toml."
        raise (SetupError if stop.by_limit else BrokenTree)(
            "baseline-incomplete",
            f"The tests did not run to their end{where}: {stop.cause}. Nothing was locked.\n{stop.detail}".rstrip(),
            remedy,
        )
    for module, file in session.outside_modules.items():
        raise SetupError(
            "wrong-tree",
            f"The tests import `{module}` from {file}, not from the repository.",
            "Install the project in editable mode, or name its folder in `import_paths` in ohx.toml.",
        )


def _named(result: Result, variables: Sequence[str]) -> list[str]:
    return [name for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", result.text) if name in variables]


def _cause(result: Result, variables: Sequence[str]) -> str:
    errors = [line[1:].strip() for line in result.text.splitlines() if line.startswith("E ")]
    summary = (errors or result.text.strip().splitlines() or [""])[0][:200]
    if named := _named(result, variables):
        return f"{summary} (it may need ${named[0]}: add that to `pass_env`)"
    if result.outcome == "failed":
        for pattern, hint in _HINTS:
            if re.search(pattern, result.text):
                return f"{summary} ({hint})"
    return summary
