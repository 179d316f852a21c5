"""Lock the suites of Vitest, Jest or node:test."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Place
from ohx.core.contract import Baseline
from ohx.core.errors import SetupError
from ohx.core.findings import Gap
from ohx.core.paths import is_below, join
from ohx.core.results import Result, Session
from ohx.core.runs import Lab, Purpose, Request, Run
from ohx.core.suites import IdleSuite
from ohx.core.toolchains import Need
from ohx.suites.limits import limits_at_locking
from ohx.suites.node.command import Start, node_command
from ohx.suites.node.discovery import Candidate, candidates, owned_tests, packages
from ohx.suites.node.events import Observed
from ohx.suites.node.files import Imports, node_test_files
from ohx.suites.node.further import gains_a_command, gains_a_start, gaps_in
from ohx.suites.node.scripts import Invocation, RunnerName
from ohx.suites.node.sides import locked_files, test_folders_of
from ohx.suites.node.suite import NodeSuite
from ohx.suites.node.unclaimed import unclaimed
from ohx.suites.sighted import Sighted
from ohx.suites.suite import Found, LockedTests, Locking, Suite, unprotected_in

_LAST: RunnerName = "node"  # of the three to be asked, so it alone can tell which tests none has taken
_TITLES = {"vitest": "Vitest", "jest": "Jest", "node": "node:test"}


class _AtLocking(Struct, frozen=True):
    start: Start
    locking: Locking

    def command(self, request: Request, place: Place) -> Command:
        return node_command(
            self.start,
            self.locking.tree,
            place,
            request.selection,
            limits_at_locking(self.locking.settings, self.locking.limits),
            services=self.locking.settings.services,
            counts=lambda sighting: False,
            coverage=request.selection.is_whole,
            guarded=self.locking.tracked,
        )


class NodeRunner(Struct, frozen=True):
    name: RunnerName

    def lock(self, locking: Locking, lab: Lab) -> Found:
        search = _Search(self.name, locking, lab)
        for candidate in candidates(self.name, locking, search.imports):
            search.add(candidate)
        found = Found(search.suites, search.idle_suites())
        if self.name != _LAST:
            return found
        return replace(
            found,
            idle=[*found.idle, *_of_other_runners(locking, search.imports, found)],
            gaps=list(gaps_in(locking.tracked, locking.layout.folder, locking.read_if_tracked)),
        )

    def find(self, locking: Locking, taken: Collection[str]) -> Iterator[Sighted]:
        imports, owned = Imports(locking.tracked, locking.read), owned_tests(locking, packages(locking))
        names: list[str] = []
        for candidate in candidates(self.name, locking, imports):
            folder = candidate.folder
            start = Start(runner=self.name, folder=folder, invocation=candidate.invocation)
            names.append(_key(self.name, candidate, names))
            yield Sighted(
                name=names[-1],
                origin=candidate.origin,
                tests=frozenset(_likely_tests(start, locking, owned)),
                declared_in=join(folder, "package.json"),
                program=_AtLocking(replace(start, left_out=tuple(sorted(taken))), locking),
                needs=(Need("node", folder),),
                is_same=functools.partial(_is_of_script, candidate.invocation.script),
                is_added=functools.partial(_is_added, self.name, candidate),
            )
        for each in unclaimed(locking, imports, taken) if self.name == _LAST else ():
            yield Sighted(
                name=each.name,
                origin=each.candidate.origin,
                tests=each.tests,
                declared_in=join(each.candidate.folder, "package.json") * each.is_scripted,
                program=each.cause,
                is_declared=each.is_scripted,
                is_added=functools.partial(gains_a_command, each.candidate.folder),
            )

    def left_out(self, change: Change, runs: Sequence[Run]) -> Iterator[Gap]:
        if self.name == _LAST:
            yield from gaps_in(change.candidate.files, change.contract.terms.layout.folder, change.after)

    def open(self, change: Change, name: str, baseline: Baseline) -> Suite:
        return NodeSuite(change, name, baseline)


class _Search:
    """Tries the candidates in turn. Each leaves out the test files that an earlier one ran."""

    def __init__(self, runner: RunnerName, locking: Locking, lab: Lab) -> None:
        self._runner, self._locking, self._lab = runner, locking, lab
        self.imports = Imports(locking.tracked, locking.read)
        self.suites: dict[str, LockedTests] = {}
        self._idle: list[tuple[IdleSuite, Collection[str]]] = []  # each with its test files
        self._taken: list[tuple[str, set[str]]] = []  # each suite's folder and test files
        self._likely = owned_tests(locking, packages(locking))

    def idle_suites(self) -> list[IdleSuite]:
        """A workspace's root may have run the tests of a member that could not run alone."""
        taken = {path for _, files in self._taken for path in files}
        return [suite for suite, tests in self._idle if not taken.issuperset(tests)]

    def add(self, candidate: Candidate) -> None:
        folder, invocation = candidate.folder, candidate.invocation
        taken = {path for at, files in self._taken for path in files if at != folder or not candidate.is_main}
        if not invocation.script and taken.issuperset(self._likely[folder]):
            return
        key = self._key(candidate)
        start = Start(
            runner=self._runner,
            folder=folder,
            invocation=invocation,
            label=key.partition("#")[2] if candidate.is_main else "",
            left_out=tuple(sorted(taken)),
            members=tuple(sorted({at for at, _ in self._taken if at != folder and is_below(at, folder)})),
        )
        likely = self._likely_tests(start)
        try:
            if self._runner != "node" or likely:
                self._locking.toolchain(Need("node", folder))
                self._run(key, candidate, start)
        except SetupError as error:
            self._set_aside(key, candidate, start, likely, error.cause)

    def _key(self, candidate: Candidate) -> str:
        return _key(self._runner, candidate, {*self.suites, *(suite.name for suite, _ in self._idle)})

    def _likely_tests(self, start: Start) -> set[str]:
        return _likely_tests(start, self._locking, self._likely).difference(start.left_out)

    def _run(self, key: str, candidate: Candidate, start: Start) -> None:
        program, stage = _AtLocking(start, self._locking), f"Running the {_TITLES[self._runner]} tests"
        (run,) = self._lab.run([Request(program, Purpose.BASELINE, stage=stage)])
        session, observed = run.session, run.observed
        assert isinstance(observed, Observed)
        if cause := _why_idle(session, observed):
            self._set_aside(key, candidate, start, observed.found or self._likely_tests(start), cause)
        elif observed.found:
            tests = observed.found
            usual = tuple(sorted({sighting.key for sighting in observed.sightings}))
            start = replace(start, test_folders=test_folders_of(tests, start.folder), usual=usual)
            baseline = Baseline(
                locked=self._files(start, tests, observed.settings),
                results=session.results,
                collection=session.collection,
                failures=session.failures,
                unprotected=unprotected_in(session, _first_line),
                seconds=run.seconds,
                facts=msgspec.json.decode(msgspec.json.encode(start)),
            )
            self.suites[key] = LockedTests(baseline, program)
            self._taken.append((start.folder, tests))

    def _files(self, start: Start, tests: Collection[str], loaded: Collection[str]) -> frozenset[str]:
        return locked_files(start, self._locking, self.imports, tests, loaded)

    def _set_aside(
        self, key: str, candidate: Candidate, start: Start, tests: Collection[str], cause: str
    ) -> None:
        files = self._files(start, tests, ())
        suite = IdleSuite(name=key, origin=candidate.origin, cause=cause, files=files)
        self._idle.append((suite, tests))


def _of_other_runners(locking: Locking, imports: Imports, own: Found) -> Iterator[IdleSuite]:
    found = (*locking.earlier, own)
    baselines = [suite.baseline for each in found for suite in each.suites.values()]
    idle = {path for each in found for suite in each.idle for path in suite.files}
    # A file that a running suite locks is judged by meaning.
    judged = idle.union(*(each.locked for each in baselines))
    for each in unclaimed(locking, imports, idle.union(*(each.test_files() for each in baselines))):
        candidate = each.candidate
        start = Start(runner=_LAST, folder=candidate.folder, invocation=Invocation(), members=each.members)
        files = locked_files(start, locking, imports, each.tests, ()) - judged
        yield IdleSuite(name=each.name, origin=candidate.origin, cause=each.cause, files=files)


def _key(runner: RunnerName, candidate: Candidate, used: Collection[str]) -> str:
    first = f"{runner}:{candidate.folder}".removesuffix(":")
    named = f"{runner}:{candidate.folder}#{candidate.invocation.script}"
    choices = (first, named, *(f"{named}-{number}" for number in range(2, len(used) + 3)))
    return next(key for key in choices if key not in used)


def _is_added(runner: RunnerName, candidate: Candidate, change: Change) -> bool:
    return candidate.is_main and gains_a_start(runner, candidate.folder, candidate.invocation, change)


def _is_of_script(script: str, baseline: Baseline) -> bool:
    return msgspec.convert(baseline.facts, Start).invocation.script == script


def _likely_tests(start: Start, locking: Locking, owned: dict[str, list[str]]) -> set[str]:
    if start.runner == "node":
        return set(node_test_files(locking.tree, start.folder, start.invocation.patterns))
    return {path for at, paths in owned.items() if is_below(at, start.folder) for path in paths}


def _why_idle(session: Session, observed: Observed) -> str:
    if session.contradictions:
        return f"its run cannot be believed: {session.contradictions[0]}"
    if stop := session.interruption:
        detail = session.failures[0].text if session.failures else stop.detail
        lines = [line.strip() for line in re.sub(r"\x1b\[[\d;]*m", "", detail).splitlines() if line.strip()]
        said = next((line for line in lines if "Error" in line), lines[-1] if lines else "")
        return f"{stop.cause} ({said})" if said else stop.cause
    if observed.found and not any(result.outcome == "passed" for result in session.results):
        first = next((_first_line(each) for each in (*session.collection, *session.results) if each.text), "")
        return f"none of its tests passes here ({first})" if first else "none of its tests passes here"
    return ""


def _first_line(result: Result) -> str:
    return result.text.partition("\n")[0]


VITEST, JEST, NODE_TEST = NodeRunner("vitest"), NodeRunner("jest"), NodeRunner("node")
