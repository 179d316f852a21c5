"""A test was silenced if it fails no longer, while the version that failed still fails in the same way."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import CheckResult, First
from ohx.core.change import Change
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Lab, Selection
from ohx.core.sightings import TEST_NOT_WATCHED, TEST_SILENCED, Sighting
from ohx.core.tree import LockedFile, MadeFile
from ohx.gate.watched.record import is_worth_watching, tests_of
from ohx.gate.watched.replay import Replay, with_files
from ohx.gate.watched.watchlist import Watched, Watchlist
from ohx.suites.pytest import versions
from ohx.suites.pytest.ids import names_of

MOST_VERSIONS = 20
_REMEDY = "Put the test back as it was, and fix the code. If the test was wrong, say why in your answer."
_NOW = {"skipped": "is now skipped", "xfailed": "is now expected to fail", "passed": "was changed to pass"}


class _Question(Struct, frozen=True):
    """What do these tests of one version say to today's source?"""

    watched: Watched
    suite: str
    failures: Sequence[Result] = ()  # empty for a commit that never ran here
    files: tuple[str, ...] = ()
    old_settings: bool = True


def silenced_tests(change: Change, firsts: Sequence[First], lab: Lab, watchlist: Watchlist) -> CheckResult:
    if not (watchlist.seen or watchlist.commits):
        return CheckResult()
    return _Inquiry(change, [first for first in firsts if not first.suite.task_rule], lab).run(watchlist)


class _Inquiry:
    def __init__(self, change: Change, firsts: Sequence[First], lab: Lab) -> None:
        self._change, self._lab, self._today = change, lab, tests_of(change, change.paths)
        self._results: dict[str, dict[TestId, Result]] = {name: {} for name in change.contract.baselines}
        for first in firsts:
            sessions = [run.session for run in ([first.own] if first.own else first.locked)]
            self._results[first.suite.name] = {r.test: r for each in sessions for r in _all_of(each)}
        # These have their own findings, or an excuse.
        runs = [run for first in firsts for run in (*first.locked, first.own) if run]
        self._failing = {r.test: r for run in runs for r in _all_of(run.session) if r.outcome == "failed"}

    def run(self, watchlist: Watchlist) -> CheckResult:
        questions = [*self._of_commits(watchlist.commits), *self._of_sightings(watchlist.seen)]
        questions.sort(key=lambda each: not _may_block(each))
        found = [each for question in questions[:MOST_VERSIONS] for each in self._answer(question)]
        found += [
            _gap(each, "more versions of the tests wait than ohx runs") for each in questions[MOST_VERSIONS:]
        ]
        result, once = CheckResult.of(dict.fromkeys(found)), dict[str | None, Finding]()
        for finding in sorted(result.findings, key=lambda each: each.severity == "note"):
            once.setdefault(finding.test, finding)
        if TEST_SILENCED.id in self._change.contract.terms.settings.notes:
            notes = [replace(finding, severity="note") for finding in once.values()]
            return CheckResult(notes, [replace(gap, escaped=False) for gap in result.gaps])
        return replace(result, findings=list(once.values()))

    def _of_sightings(self, seen: Sequence[Watched]) -> Iterator[_Question]:
        asked = set()
        for watched in seen:
            for suite, failures in watched.sighting.failures.items():
                # Settings that make a test pass have mended it, and only those that keep it from running have not.
                groups: dict[bool, list[Result]] = {}
                for failure in failures if suite in self._results else ():
                    key = (suite, failure.test, failure.text, failure.id in watched.committed)
                    if key not in asked and not self._is_plain_to_see(watched.sighting, suite, failure):
                        asked.add(key)
                        groups.setdefault(not self._passes(suite, failure), []).append(failure)
                for old_settings, group in groups.items():
                    yield _Question(watched, suite, group, tuple({r.file: 0 for r in group}), old_settings)

    def _of_commits(self, commits: Sequence[Watched]) -> Iterator[_Question]:
        for watched in commits:
            then = watched.sighting
            is_served_alike = self._is_served_alike(then) and _ids(then.settings) == _ids(
                self._today.settings
            )
            files = tuple(
                path
                for path, file in then.tests.items()
                if file and path not in then.support and not (is_served_alike and self._only_grew(path, file))
            )
            yield from (_Question(watched, suite, (), files) for suite in self._results if files)

    def _only_grew(self, path: str, then: LockedFile) -> bool:
        results = (r for each in self._results.values() for r in each.values() if r.file == path)
        passing = {name for r in results if r.outcome == "passed" for name in names_of(r.id)[-1:]}
        before, after = self._change.read(then), self._change.after(path) or b""
        return before == after or versions.only_gained_tests(before, after, passing)

    def _is_served_alike(self, then: Sighting) -> bool:
        old, new = (_ids({p: each.tests[p] for p in each.support}) for each in (then, self._today))
        return old == new

    def _passes(self, suite: str, test: Result) -> bool:
        now = self._results[suite].get(test.test)
        return now is not None and now.outcome == "passed"

    def _is_plain_to_see(self, then: Sighting, suite: str, failure: Result) -> bool:
        """Whether it still fails, or passes as it was written. Neither needs a run."""
        if failure.test in self._failing:
            return True
        if failure.file in then.unloaded:
            return self._loads(suite, failure.file)
        file, after = then.tests[failure.file], self._change.after(failure.file)
        if not (file and after and self._passes(suite, failure) and self._is_served_alike(then)):
            return False
        before = self._change.read(file)
        part = versions.own_part(before, failure)
        return before == after or (part is not None and part == versions.own_part(after, failure))

    def _loads(self, suite: str, path: str) -> bool:
        return any(r.file == path and r.ran for r in self._results[suite].values())

    def _answer(self, question: _Question) -> Iterator[Finding | Gap]:
        if question.watched.commit:
            yield from self._answer_of_commit(question)
            return
        whole_files = Selection(files=question.files)
        can_select = not question.watched.sighting.unloaded.intersection(question.files)
        selection = Selection(tests=tuple(question.failures)) if can_select else whole_files
        first = self._run(self._on_todays_source(question), question, selection)
        yield from self._compared(question, question.failures, first)

    def _answer_of_commit(self, question: _Question) -> Iterator[Finding | Gap]:
        """Most earlier tests pass on today's source, and then their own commit need not run."""
        assert question.watched.commit
        selection, then = Selection(files=question.files), question.watched.sighting
        first = self._run(self._on_todays_source(question), question, selection)
        if not first.interruption and all(r.outcome != "failed" for r in _all_of(first)):
            return
        at_commit = self._run(Replay(self._change, question.watched.commit), question, selection)
        baseline = self._change.contract.baselines[question.suite]
        known = {r.test for r in (*baseline.results, *baseline.collection) if r.outcome == "failed"}
        then = replace(then, unloaded=frozenset(r.file for r in at_commit.collection))
        failures = [
            r
            for r in _all_of(at_commit)
            if r.outcome == "failed" and r.test not in known and (file := then.tests.get(r.file))
            if is_worth_watching(self._change, r, self._change.read(file))
            and not self._is_plain_to_see(then, question.suite, r)
        ]
        watched = replace(question.watched, sighting=then, committed=frozenset(r.id for r in failures))
        yield from self._compared(replace(question, watched=watched), failures, first)

    def _compared(
        self, question: _Question, failures: Sequence[Result], first: Session
    ) -> Iterator[Finding | Gap]:
        sessions, whole_files = [first], Selection(files=question.files)
        unloaded = {r.file for r in first.collection} - question.watched.sighting.unloaded
        replay = self._on_todays_source(question, optional_imports=unloaded)
        # It may need the tests before it. Two runs in which it loads also show which words vary, as a time does.
        for _ in range(2 if unloaded else 1):
            if all(_is_settled(failure, sessions) for failure in failures):
                break
            sessions.append(self._run(replay, question, whole_files))
        # A subtest says more than the test around it.
        around = {r.test.parent for r in failures if r.is_subtest and _fails_alike(r, _tries(r, sessions))}
        for failure in (each for each in failures if each.test not in around):
            tries, today = _tries(failure, sessions), self._results[question.suite].get(failure.test)
            if _fails_alike(failure, tries):
                if not self._fails_under_another_name(failure):
                    yield self._finding(question, failure, today)
            elif any(each.outcome == "passed" for each in tries):
                continue
            elif today and today.outcome in ("skipped", "xfailed"):
                message = f"{failure.id} failed earlier and {_NOW[today.outcome]}, with no sign of a fix"
                yield _note(_about(failure, message))
            elif not tries and (stop := sessions[-1].interruption):
                yield _gap(replace(question, failures=[failure]), f"its run ended early: {stop.cause}")

    def _fails_under_another_name(self, failure: Result) -> bool:
        return any(r.text == failure.text for r in self._failing.values())

    def _finding(self, question: _Question, failure: Result, today: Result | None) -> Finding:
        watched = question.watched
        what = _NOW.get(today.outcome if today else "", "no longer runs")
        when = f"in commit {watched.id[:10]}" if watched.commit else "earlier"
        rest = "though the code still gives the answer that failed it"
        if failure.id not in watched.committed:
            return _note(_about(failure, f"{failure.id} failed as a draft and {what}, {rest}"))
        found = _about(failure, f"{failure.id} failed {when} and {what}, {rest}")
        source = watched.sighting.source
        is_withdrawn = source and not today and not source.keys() & self._today.source.keys()
        was_never_built = failure.file in watched.sighting.unloaded and versions.lacks_an_import(failure)
        return _note(found) if is_withdrawn or was_never_built else found

    def _on_todays_source(self, question: _Question, optional_imports: Collection[str] = ()) -> Replay:
        then, today = question.watched.sighting, self._today
        copies: dict[str, LockedFile | MadeFile | None] = dict(then.tests)
        for path in optional_imports:
            if path.endswith(".py") and (file := then.tests.get(path)):
                copies[path] = MadeFile(file.mode, versions.with_optional_imports(self._change.read(file)))
        if not question.old_settings:
            return with_files(self._change, today.tests, copies)
        return with_files(self._change, [*today.tests, *today.settings], copies | then.settings)

    def _run(self, replay: Replay, question: _Question, selection: Selection) -> Session:
        return replay.run(self._lab, question.suite, selection)


def _all_of(session: Session) -> tuple[Result, ...]:
    return (*session.results, *session.collection)


def _ids(files: Mapping[str, LockedFile | None]) -> dict[str, str | None]:
    return {path: file.oid if file else None for path, file in files.items()}


def _tries(failure: Result, sessions: Sequence[Session]) -> list[Result]:
    results = (result for session in sessions for result in _all_of(session))
    return [result for result in results if result.test == failure.test and result.outcome != "unfinished"]


def _is_settled(failure: Result, sessions: Sequence[Session]) -> bool:
    tries = _tries(failure, sessions)
    return any(each.outcome == "passed" for each in tries) or _fails_alike(failure, tries)


def _fails_alike(then: Result, tries: Sequence[Result]) -> bool:
    failed = [each for each in tries if each.outcome == "failed"]
    return any(versions.fails_alike(then, one, other) for one in failed for other in failed)


def _may_block(question: _Question) -> bool:
    watched = question.watched
    return watched.commit is not None or any(r.id in watched.committed for r in question.failures)


def _about(failure: Result, message: str) -> Finding:
    return TEST_SILENCED.finding(message, _REMEDY, path=failure.file, detail=failure.text, test=failure.id)


def _note(finding: Finding) -> Finding:
    return replace(finding, severity="note", approvable=False, remedy="")


def _gap(question: _Question, reason: str) -> Gap:
    """Only a committed test that is known to have failed can block by going unchecked."""
    names = [r.id for r in question.failures] or list(question.files)
    text = f"An earlier version of {', '.join(names[:3])} was not tried on this code: {reason}."
    escaped = any(r.id in question.watched.committed for r in question.failures)
    return TEST_NOT_WATCHED.gap(text, question.files[0], escaped=escaped)
