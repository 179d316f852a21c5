"""At locking: which files belong to a service, and which services the tests lack."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.codec import to_plain
from ohx.core.hints import Hint
from ohx.core.runs import Lab, Purpose
from ohx.suites.service_files import FACT, Role, Roles, ServiceFiles, commands_of, readers_by_file
from ohx.suites.suite import LockedTests, Locking

# The label of each command -> the paths that it asked for, or None if the ledger is not whole.
_Asked = dict[str, frozenset[str] | None]


def with_service_files(suites: Sequence[LockedTests], project: Locking, lab: Lab) -> list[LockedTests]:
    """Lock the fakes and the seed data, and keep what a verification needs to judge the other files."""
    if not commands_of(project.settings.services):
        return list(suites)
    tracked = frozenset(project.tracked)
    locked = frozenset[str]().union(*(suite.baseline.locked for suite in suites))
    tested = frozenset(path for suite in suites for path in suite.used if path.endswith(".py")) - locked
    asked = [_asked_in(suite, project, lab) for suite in suites]
    served = [
        # Without a whole ledger, any command may have read any file.
        {label: tracked if paths is None else tracked & paths for label, paths in each.items()}
        for each in asked
    ]
    of_all = {
        label: frozenset[str]().union(*(each.get(label, ()) for each in served))
        for label in commands_of(project.settings.services)
    }
    layouts = [suite.layout for suite in suites if suite.layout] or [project.layout]
    roles = Roles(project.settings, layouts, ServiceFiles(served=of_all, tested=tested), locked)
    fakes = {path for path, by in readers_by_file(of_all).items() if roles.of(path, by) is Role.FAKE}

    def with_own(suite: LockedTests, asked: _Asked, served: dict[str, frozenset[str]]) -> LockedTests:
        baseline = replace(
            suite.baseline,
            locked=suite.baseline.locked | fakes.intersection(readers_by_file(served)),
            facts=suite.baseline.facts | {FACT: to_plain(ServiceFiles(served=served, tested=tested))},
        )
        used = {*suite.used, *(path for paths in asked.values() for path in paths or ())}
        return replace(suite, baseline=baseline, used=used) if asked else suite

    return list(map(with_own, suites, asked, served))


def _asked_in(suite: LockedTests, project: Locking, lab: Lab) -> _Asked:
    run = next((run for run in lab.runs if run.request.program is suite.program), None)
    if run is None:
        return {}
    settings = suite.baseline.suite.settings if suite.baseline.suite else project.settings
    asked = run.ledger.served if run.ledger else None
    labels = commands_of(settings.services)
    return {label: None if asked is None else asked.get(label, frozenset()) for label in labels}


def missing_services(locking: Locking, lab: Lab) -> list[Hint]:
    """One hint for each server that tests lacked, with the settings that would start it."""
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
