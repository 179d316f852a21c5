"""At locking: which files belong to a service, and which services the tests lack."""

from msgspec.structs import replace

from ohx.core.codec import to_plain
from ohx.core.runs import Lab, Purpose
from ohx.suites.service_files import FACT, Role, Roles, ServiceFiles, commands_of, readers_by_file
from ohx.suites.suite import LockedTests, Locking


def with_service_files(suite: LockedTests, locking: Locking, lab: Lab) -> LockedTests:
    """Lock the fakes and the seed data, and keep what a verification needs to judge the other files."""
    commands = commands_of(locking.settings.services)
    run = next((run for run in lab.runs if run.request.program is suite.program), None)
    if not commands or run is None:
        return suite
    baseline, asked = suite.baseline, run.ledger.served if run.ledger else None
    tracked = frozenset(locking.tracked)
    known = ServiceFiles(
        # Without a whole ledger, any command may have read any file.
        served={label: tracked if asked is None else tracked & asked.get(label, set()) for label in commands},
        tested=frozenset(path for path in suite.used if path.endswith(".py")) - baseline.locked,
    )
    roles = Roles(locking.settings, suite.layout or locking.layout, known, baseline.locked)
    fakes = {path for path, by in readers_by_file(known.served).items() if roles.of(path, by) is Role.FAKE}
    return replace(
        suite,
        baseline=replace(
            baseline, locked=baseline.locked | fakes, facts=baseline.facts | {FACT: to_plain(known)}
        ),
        used={*suite.used, *(path for paths in (asked or {}).values() for path in paths)},
    )


def missing_services(locking: Locking, lab: Lab) -> list[str]:
    """One line for each server that tests lacked, with the settings that would start it."""
    runs = [run for run in lab.runs if run.request.purpose is Purpose.BASELINE]
    sessions = [run.session for run in runs]
    results = (result for session in sessions for result in (*session.results, *session.collection))
    texts = [result.text for result in results if result.outcome in ("failed", "skipped")]
    texts += [session.interruption.detail for session in sessions if session.interruption]
    if not texts:
        return []
    from ohx.gate.service_advice import advice

    attempts = (attempt for run in runs if run.ledger for attempt in run.ledger.attempts)
    refused = {each.target for each in attempts if each.kind == "connect" and each.outcome == "denied"}
    return advice(texts, refused, locking)
