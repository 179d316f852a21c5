"""Take over an earlier run of the locked pytest tests, where nothing that its processes asked for has changed."""

import functools
import operator
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.attempts import ledgers_of_the_change
from ohx.checks.check import CheckResult
from ohx.core.codec import decode, encode
from ohx.core.evidence import Evidence, Key
from ohx.core.fates import has_passed
from ohx.core.findings import Gap
from ohx.core.ledger import Attempt, Footprint, Ledger
from ohx.core.results import Session
from ohx.core.review import Behaviour
from ohx.core.runs import Purpose, Request, Run, Tests
from ohx.gate.examine import Examination, Examined
from ohx.lab.sandboxed import SandboxLab
from ohx.store.migrations import read_evidence, read_session
from ohx.store.store import Store
from ohx.suites.pytest.differences import Differences, could_show, differences, differs_only_in_files
from ohx.suites.pytest.experiments import Probed
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Suite
from ohx.trust.record import Record

_RECENT = 5


class Carried(Struct, frozen=True):
    """Kept in a blob, for a run in which every protected test passed and nothing was found."""

    differences: Differences  # of its tree, from the locked one
    footprint: Footprint
    attempts: tuple[Attempt, ...] = ()
    executed: dict[str, list[str]] = {}
    imported: list[str] = []
    gaps: tuple[Gap, ...] = ()  # of the checks that watched it
    behaviour: tuple[Behaviour, ...] = ()


class Carrier:
    """Each suite's run is taken over by itself, so a change to one part of a project spares the others' suites."""

    def __init__(self, suites: Sequence[Suite], lab: SandboxLab, store: Store, key: Key) -> None:
        self._lab, self._store, self._key = lab, store, key
        self._count = len(suites)
        self._suites = [s for s in suites if isinstance(s, PytestSuite) and differs_only_in_files(s.change)]

    def take_over(self, records: Sequence[Record]) -> tuple[str | None, dict[str, CheckResult]]:
        """Add to the lab each earlier run that holds, and return what its watching checks gave, by suite.

        If that spares every suite, the id of a record that had such a run is returned too.
        """
        found = {
            suite.name: taken
            for suite in self._suites
            if records and suite.change.paths and (taken := self._take_over(suite, records))
        }
        record = next(iter(found.values()))[0] if found and len(found) == self._count else None
        return record, {name: watched for name, (_, watched) in found.items()}

    def to_carry(self, found: Examination, spared: Collection[str]) -> bytes | None:
        carried = {
            each.first.suite.name: one
            for each in found.suites
            if each.first.suite.name not in spared and (one := self._to_carry(each))
        }
        return encode(carried) if carried else None

    def _take_over(self, suite: PytestSuite, records: Sequence[Record]) -> tuple[str, CheckResult] | None:
        baseline, now = suite.baseline, differences(suite.change)
        for record, carried, evidence in self._candidates(suite, records):
            confinement = evidence.sandbox if evidence else suite.change.contract.terms.sandbox
            if confinement is None or confinement.name != self._lab.launcher.sandbox.name:
                continue
            if could_show(suite.change, carried.footprint, carried.differences, now):
                continue
            session, output = Session(baseline.results, baseline.collection, failures=baseline.failures), b""
            if evidence:
                locked = next(run for run in evidence.runs if run.name == suite.run_name(Tests.LOCKED))
                session, output = (
                    read_session(self._store.get(locked.results)),
                    self._store.get(locked.output),
                )
            observed = Observations()
            observed.executed, observed.imported = carried.executed, carried.imported
            request = Request(suite, Purpose.VERDICT, name=suite.run_name(Tests.LOCKED))
            ledger = Ledger(carried.attempts, footprint=carried.footprint)
            self._lab.runs.append(Run(request, [session], confinement, [observed], output, ledger))
            return record, CheckResult(gaps=carried.gaps, behaviour=carried.behaviour)
        return None

    def _to_carry(self, examined: Examined) -> Carried | None:
        suite = next((each for each in self._suites if each is examined.first.suite), None)
        if suite is None or examined.watched.findings:
            return None
        others = [each for each in self._suites if each is not suite]
        runs = [run for run in self._lab.runs if not any(run.request.program is each for each in others)]
        fates, ledgers = examined.account.fates[Tests.LOCKED], ledgers_of_the_change(runs)
        footprints = [ledger.footprint for _, ledger in ledgers if ledger.footprint]
        is_clean = (
            all(has_passed(fates[test.test]) for test in suite.baseline.protected())
            and not any(finding.is_final for finding in examined.judgement.findings)
            and not any(run.request.purpose is Purpose.RETRY for run in runs)
            and not any(
                incident.run.request.tests is Tests.LOCKED and not incident.excuse
                for incident in examined.account.incidents
            )
        )
        if not is_clean or len(footprints) < len(ledgers) or any(ledger.is_full for _, ledger in ledgers):
            return None
        probed = Probed.of_shards(examined.first.locked)
        return Carried(
            differences(suite.change),
            functools.reduce(operator.or_, footprints, Footprint()),
            tuple(attempt for ledger in probed.ledgers for attempt in ledger.attempts),
            probed.observed[0].executed,
            probed.observed[0].imported,
            tuple(examined.watched.gaps),
            tuple(examined.watched.behaviour),
        )

    def _candidates(
        self, suite: Suite, records: Sequence[Record]
    ) -> Iterator[tuple[str, Carried, Evidence | None]]:
        """The newest first, and the baseline last."""
        key, terms = self._key, suite.change.contract.terms
        same = [r for r in records if r.kind == "evidence" and r.body["key"]["contract"] == key.contract]
        failed = [record for record in same if record.body.get("history")]
        recent = [record for record in reversed(same) if record.body["carry"]][:_RECENT]
        for record in {record.body["carry"]: record for record in recent}.values():
            evidence = read_evidence(record.body)
            if evidence.carry and replace(evidence.key, content=key.content) == key:
                # The key has ohx's own code, so the blob is in the present form.
                carried = decode(self._store.get(evidence.carry), dict[str, Carried]).get(suite.name)
                if carried and not _is_refuted(
                    carried, [each for each in failed if each.sequence > record.sequence]
                ):
                    yield record.id, carried, evidence
        # The contract does not say which release of a server its baseline had.
        if suite.baseline.footprint is not None and terms.ohx == key.ohx and not terms.settings.services:
            carried = Carried({}, suite.baseline.footprint)
            if not _is_refuted(carried, failed):
                yield key.contract, carried, None


def _is_refuted(carried: Carried, failed: Sequence[Record]) -> bool:
    """Whether one of these later failures may have come from the very files that this run passed with."""
    others = carried.footprint.touched.difference(carried.differences)
    return any(others.isdisjoint(record.body["changed"]) for record in failed)
