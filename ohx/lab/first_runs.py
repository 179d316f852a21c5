"""The runs that a verdict rests on: the locked tests always, and the change's own wherever they could differ."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.account import account
from ohx.core.fates import Expected, Missing
from ohx.core.history import History
from ohx.core.journal import Journal
from ohx.core.judgement import is_settled
from ohx.core.runs import Lab, Probes, Purpose, Request, Run, Selection, Tests
from ohx.lab.retry import retry
from ohx.suites.suite import Suite

# Below this, the whole suite answers as soon as stopping it and repeating a failure would.
_LEAST_SECONDS_TO_STOP = 2.0
_STAGES = {
    Tests.LOCKED: "Running the locked tests",
    Tests.OWN: "Running the change's own tests",
    Tests.PLAIN: "Running the tests with the project's own settings",
}


class Manner(Struct, frozen=True, kw_only=True):
    may_split: bool = False
    may_spare: bool = False
    may_stop: bool = False  # at the first failure that holds
    decides_merge: bool = False
    locked_only: bool = False  # another examination runs the change's own tests


def first_request(suite: Suite, tests: Tests, probes: Probes, shard: range | None = None) -> Request:
    return Request(
        suite,
        Purpose.VERDICT,
        tests=tests,
        selection=Selection(shard=shard, to_the_end=True),
        probes=probes,
        name=suite.run_name(tests),
        stage="Running a task's tests" if suite.task_rule else _STAGES[tests],
    )


class FirstRuns:
    def __init__(self, suite: Suite, expected: Expected, history: History, probes: Probes, lab: Lab) -> None:
        self._suite, self._expected, self._history = suite, expected, history
        self._probes, self._lab = probes, lab

    def run(self, manner: Manner) -> None:
        # The lab may already have a locked run, which was taken over from earlier evidence.
        spared = bool(self._journal().verdict_runs(Tests.LOCKED))
        edited = self._suite.edited_files()
        beside = [self._request(Tests.OWN)] if edited is None or edited else []
        dependencies = self._suite.change.dependencies
        is_reinstalled = dependencies.needs_plain_run and not self._suite.task_rule
        if is_reinstalled or self._suite.needs_plain_run((), bool(beside), manner.decides_merge, spared):
            beside.append(self._request(Tests.PLAIN))
        if manner.locked_only:
            beside = []
        # Nothing is known of the state that another release keeps between tests.
        may_split = manner.may_split and not dependencies.differs
        jobs = max(1, self._lab.jobs - len(beside)) if may_split else 1
        # Beside a whole run it would save no time, and the change's own run is held against a whole locked one.
        may_spare = (
            manner.may_spare
            and not (beside or self._suite.task_rule)
            and not self._history.is_against_the_change
        )
        locked = [] if spared else self._locked(jobs, may_spare)

        # Where the change has tests of its own, a locked failure may be one that the owner approves.
        if (
            manner.may_stop
            and not (beside or self._suite.task_rule)
            and self._suite.baseline.seconds >= _LEAST_SECONDS_TO_STOP
        ):
            stopped = self._until_a_failure(locked)
            if stopped is None:
                return
            locked = stopped
        self._lab.run([*beside, *locked])
        self._make_up_for_shards()
        if not manner.locked_only:
            self._make_up_for_watching(manner, spared)
        retry(self._suite, self._expected, self._history, self._lab)

    def _journal(self) -> Journal:
        return Journal(self._suite, self._lab.runs, self._history)

    def _request(self, tests: Tests, shard: range | None = None) -> Request:
        return first_request(self._suite, tests, self._probes, shard)

    def _scope(self) -> range:
        return self._expected.scope or range(len(self._suite.baseline.whole_tests()))

    def _locked(self, parts: int, may_spare: bool) -> list[Request]:
        if may_spare and (sparing := self._suite.spare(self._probes, parts)):
            return [
                replace(self._request(Tests.LOCKED), selection=Selection(sparing=sparing, to_the_end=True))
            ]
        shards = self._suite.split(self._scope(), parts)
        return [self._request(Tests.LOCKED, shard) for shard in shards] or [self._request(Tests.LOCKED)]

    def _until_a_failure(self, requests: Sequence[Request]) -> list[Request] | None:
        """The requests that have to be made again, or None if a failure has settled the verdict."""
        protected = frozenset(result.test for result in self._suite.baseline.protected())
        runs = self._lab.run([replace(request, stop_at=protected) for request in requests])
        stopped = [request for request, run in zip(requests, runs, strict=True) if run.stopped_early]
        if not stopped:
            return []
        retry(self._suite, self._expected, self._history, self._lab, first_look_only=True)
        journal = self._journal()
        attempts = [
            journal.attempts(failure.test, Tests.LOCKED) for failure in journal.failures(Tests.LOCKED)
        ]
        is_broken = any(
            tried.change_rounds.always_fails and tried.base_rounds.always_passes for tried in attempts
        )
        return None if is_broken and is_settled(account(self._expected, journal), journal) else stopped

    def _make_up_for_shards(self) -> None:
        """Where parts may not show what one process would, the suite runs again whole. Their failures still count."""
        journal = self._journal()
        shards = [run for run in journal.deciding_runs(Tests.LOCKED) if not run.request.selection.is_whole]
        is_cut_off = any(run.session.met_a_limit and not journal.sparing() for run in shards)
        if shards and not is_cut_off and not self._stand(shards, journal):
            self._lab.run([self._request(Tests.LOCKED)])

    def _stand(self, shards: Sequence[Run], journal: Journal) -> bool:
        found = account(self._expected, journal)
        has_incident = any(incident.run in shards and not incident.excuse for incident in found.incidents)
        lacks_test = any(isinstance(fate, Missing) for fate in found.fates[Tests.LOCKED].values())
        if has_incident or lacks_test:
            return False
        if shards[0].request.selection.sparing:
            return self._suite.confirms_sparing(shards[0])
        return self._suite.shards_agree(shards, self._scope())

    def _make_up_for_watching(self, manner: Manner, spared: bool) -> None:
        """The runs so far may have shown that the runner has more tests or settings than ohx knew of."""
        locked = self._journal().deciding_session(Tests.LOCKED)
        assert locked
        if locked.held_back and not self._journal().verdict_runs(Tests.OWN):
            self._lab.run([self._request(Tests.OWN)])
        own = self._journal().deciding_session(Tests.OWN)
        if self._journal().verdict_runs(Tests.PLAIN) or (own or locked).interruption:
            return
        so_far = [locked, own] if own else [locked]
        if self._suite.needs_plain_run(so_far, own is not None, manner.decides_merge, spared):
            self._lab.run([self._request(Tests.PLAIN)])
