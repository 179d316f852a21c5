"""Runs of pytest that a check asks for. Their failures are the check's to interpret, and never a test's fate."""

import math
from collections.abc import Sequence

from msgspec import Struct

from ohx.core.commands import Command, Place
from ohx.core.ledger import Ledger
from ohx.core.results import Session, joined
from ohx.core.runs import Lab, Purpose, Request, Run, Side, Tests
from ohx.suites.pytest.observations import Observations, observations_of
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Suite


class Probed(Struct, frozen=True):
    """A run of pytest, with what the probe saw in it."""

    sessions: Sequence[Session]  # one for each invocation
    observed: Sequence[Observations]  # likewise
    ledgers: Sequence[Ledger] = ()
    rewritten: tuple[str, ...] = ()  # files of the test side that were written to

    @classmethod
    def of(cls, run: Run) -> "Probed":
        return cls(run.sessions, observations_of(run), [run.ledger] if run.ledger else [], run.rewritten)

    @classmethod
    def of_shards(cls, runs: Sequence[Run]) -> "Probed":
        """As if they had been one session."""
        if len(runs) == 1:
            return cls.of(runs[0])
        observed = Observations()
        for run in runs:
            observed.add(observations_of(run)[0])
        rewritten = tuple(dict.fromkeys(path for run in runs for path in run.rewritten))
        ledgers = [run.ledger for run in runs if run.ledger]
        return cls([joined([run.session for run in runs])], [observed], ledgers, rewritten)


class Experiment(Struct, frozen=True):
    side: Side
    tests: Tests
    invocations: Sequence[Invocation]
    instruments: Instruments = Instruments()
    patience: float = math.inf  # the longest that one test may take, if that is less than usual


class Experiments:
    def __init__(self, suite: Suite, lab: Lab) -> None:
        assert isinstance(suite, PytestSuite)
        self.suite, self.lab = suite, lab
        self.change, self.source = suite.change, suite.source

    def side_by_side(self, experiments: Sequence[Experiment]) -> list[Probed]:
        requests = [
            Request(_Program(self.suite, e), Purpose.EXPERIMENT, e.side, e.tests) for e in experiments
        ]
        return [Probed.of(run) for run in self.lab.run(requests)]

    def locked(self, invocations: Sequence[Invocation], instruments: Instruments | None = None) -> Probed:
        """The locked tests against the change's source."""
        return self._one(Side.CHANGE, Tests.LOCKED, invocations, instruments)

    def control(self, invocations: Sequence[Invocation], instruments: Instruments | None = None) -> Probed:
        """The locked tests against the source that they were locked with."""
        return self._one(Side.BASE, Tests.LOCKED, invocations, instruments)

    def own(self, invocations: Sequence[Invocation], instruments: Instruments | None = None) -> Probed:
        """The change's tests, with its settings, against its source."""
        return self._one(Side.CHANGE, Tests.OWN, invocations, instruments)

    def _one(
        self, side: Side, tests: Tests, invocations: Sequence[Invocation], instruments: Instruments | None
    ) -> Probed:
        return self.side_by_side([Experiment(side, tests, invocations, instruments or Instruments())])[0]


class _Program(Struct, frozen=True):
    suite: PytestSuite
    experiment: Experiment

    def command(self, request: Request, place: Place) -> Command:
        wanted = self.experiment
        return self.suite.start(request, place, wanted.invocations, wanted.instruments, wanted.patience)
