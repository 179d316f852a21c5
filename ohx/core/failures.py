"""Put an account into words: one finding for each fate and incident that stands, and who may lift it."""

import signal
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.core import excuses, rules
from ohx.core.fates import Account, Excused, Failed, Fate, Missing, Outdated
from ohx.core.findings import Finding, Rule
from ohx.core.incidents import Contradiction, Incident, StrayModule
from ohx.core.ledger import ServiceFailure
from ohx.core.results import Interruption, Result, Session, SessionFailure
from ohx.core.runs import Tests

SERVICE_BROKEN = Rule("service-broken", may_be_a_note=False)
_FIX = "Fix the code so that the test passes."


def fate_finding(
    fate: Fate, tests: Tests, found: Account, own: Session | None, unset: Sequence[str]
) -> Finding | None:
    """`own` is the session of the change's own tests. `unset` are the variables of `pass_env` that have no value."""
    test = fate.result
    match fate:
        case Failed() if found.expected.task_rule:
            why = "fails" if test.outcome == "failed" else f"is {test.outcome}, which is not a pass"
            finding = found.expected.task_rule.finding(
                f"{test.id} {why}{_when(fate)}", _FIX, approvable=fate.intermittent
            )
        case Failed() if tests is Tests.LOCKED and test.test.function in found.expected.baseline.replaced:
            finding = rules.TEST_FAILED.finding(
                f"{test.id} fails. A task replaces it, so the change must update or remove it",
                "Give the test the text that the task has for it. If the task has none, remove the test.",
                approvable=fate.intermittent,
            )
        case Failed() if tests is Tests.LOCKED:
            # The change may mean to replace the test, and its replacement does not fail.
            replaced = _is_complete(own) and not isinstance(
                found.fates[Tests.OWN].get(test.test), Failed | Outdated
            )
            finding = rules.TEST_FAILED.finding(
                f"{test.id} fails{_when(fate)}", _FIX, approvable=fate.intermittent or replaced
            )
        case Failed():
            message = f"{test.id} fails in the change's own version{_when(fate)}"
            finding = rules.OWN_TEST_FAILED.finding(message, _FIX, approvable=fate.intermittent)
        case Missing(cut_off=False) if found.expected.task_rule:
            message = f"{test.test.function} did not run, or has fewer cases than were signed"
            return found.expected.task_rule.finding(
                message, _FIX, path=test.file or None, test=test.test.function
            )
        case Missing(cut_off=False, now=now):
            what = f"is now {now.outcome}" if now else "no longer runs"
            remedy = "Change the code so that the test runs and passes again."
            finding = rules.TEST_NOT_RUN.finding(f"{test.id} passed before this change, and {what}", remedy)
            test = replace(test, text=now.text if now else "")
        case Outdated():
            finding = _outdated(fate, unset)
        case Excused(excuse=excuses.Flaky()):
            finding = rules.TEST_FLAKY.finding(
                f"{test.id} failed, then passed; it is flaky on the locked commit too"
            )
        case Excused(excuse=excuses.DependsOnHashSeed()):
            finding = rules.TEST_FLAKY.finding(
                f"{test.id} passes only under some hash seeds, on the locked commit too"
            )
        case Excused(excuse=excuses.Quarantined()):
            finding = rules.TEST_QUARANTINED.finding(f"{test.id} failed, but it is in quarantine")
        case _:
            return None
    return replace(finding, path=test.file or None, line=test.line, detail=test.text, test=test.id)


def _when(fate: Failed) -> str:
    if fate.only_earlier:
        return " only sometimes: it failed in an earlier verification of this tree"
    if fate.intermittent:
        return " only sometimes, and that was not seen on the locked commit"
    return ", though it can pass when repeated alone" if fate.passes_alone else ""


def _outdated(fate: Outdated, unset: Sequence[str]) -> Finding:
    what = "now fails" if fate.failed else "no longer runs"
    names = ", ".join(f"${name}" for name in unset)
    cause = f"It may need {names}, not set here. Otherwise the" if unset else "The"
    return rules.BASELINE_OUTDATED.finding(
        f"{fate.result.id} {what} on the locked commit too, so it says nothing about this change",
        f"{cause} date or the machine has changed. The owner can take a new baseline with `ohx accept`.",
    )


def incident_finding(incident: Incident, found: Account, own: Session | None) -> Finding | None:
    is_locked = incident.run.request.tests is Tests.LOCKED
    whose = "the locked tests" if is_locked else "the change's own tests"
    if found.expected.task_rule:
        whose = "the task's tests"
    if incident.excuse:
        return _note(incident)
    match problem := incident.problem:
        case Contradiction():
            remedy = (
                "Remove whatever interferes with the runner or writes to descriptors that it did not open."
            )
            return rules.RESULTS_CONTRADICT.finding(
                f"The run of {whose} cannot be believed: {problem.text}", remedy
            )
        case StrayModule():
            remedy = "Keep the module in the tree, or remove the other copy from the environment."
            return rules.WRONG_TREE.finding(
                f"`{problem.name}` was imported from {problem.file}, not from the change", remedy
            )
        case Interruption() if failure := failed_start(incident):
            # The change may mean to replace a locked fake or seed data, and its own version works.
            replaced = is_locked and _is_complete(own)
            return replace(service_finding(failure), approvable=incident.superseded or replaced)
        case Interruption():
            return _incomplete(problem, incident, whose)
        case Result():
            rule = found.expected.task_rule or (rules.TEST_FAILED if is_locked else rules.OWN_TEST_FAILED)
            loads = own and all(
                each.test != problem.test or each.outcome != "failed" for each in own.collection
            )
            return rule.finding(
                f"{problem.id} cannot be collected",
                "Fix the error, so that its tests run.",
                path=problem.file,
                line=problem.line,
                detail=problem.text,
                test=problem.id,
                approvable=incident.superseded or bool(is_locked and _is_complete(own) and loads),
            )
        case SessionFailure():
            # Where the change's own suite ends well, the owner may prefer it.
            ends_well = own and problem.key not in {each.key for each in own.failures}
            return rules.SESSION_FAILED.finding(
                f"After {whose} have run, {in_words(problem)}",
                "Run the tests, and fix what fails the run outside them.",
                detail=problem.text,
                approvable=incident.superseded or bool(is_locked and ends_well),
            )


def service_finding(failure: ServiceFailure) -> Finding:
    return SERVICE_BROKEN.finding(
        f"With this change, {failure.what} {failure.cause}",
        "Fix the code or the migration that it runs.",
        detail=failure.log,
    )


def failed_start(incident: Incident) -> ServiceFailure | None:
    """The service's command that kept the incident's run from beginning."""
    failure = incident.run.ledger.failed_service if incident.run.ledger else None
    return failure if failure and failure.at_start else None


def _incomplete(stop: Interruption, incident: Incident, whose: str) -> Finding:
    where = f"in {stop.test}" if stop.test else f"while importing {stop.file}" if stop.file else "early"
    running = next((result for result in incident.run.session.results if result.id == stop.test), None)
    return rules.RUN_INCOMPLETE.finding(
        f"The run of {whose} ended {where}: {stop.cause}",
        "Fix what hangs, crashes or exits there.",
        path=stop.file,
        line=running.line if running else None,
        detail=stop.detail,
        test=stop.test,
        approvable=incident.superseded,
    )


def _note(incident: Incident) -> Finding | None:
    """A run that fails on both sides may hide a second cause, so the report says so."""
    problem, is_plain = incident.problem, incident.run.request.tests is Tests.PLAIN
    is_usual = is_plain or isinstance(incident.excuse, excuses.FailedAtLocking)
    if isinstance(problem, SessionFailure) and problem.kind != "teardown" and is_usual:
        message = f"After the tests, {in_words(problem)}, as on the locked commit; a new cause would not show"
        return replace(rules.SESSION_FAILED.finding(message, detail=problem.text), severity="note")
    if isinstance(problem, Interruption) and is_plain:
        message = f"The plain run does not finish here, nor on the locked commit: {problem.cause}"
        return replace(rules.SESSION_FAILED.finding(message, detail=problem.detail), severity="note")
    return None


def excusals(found: Account) -> Iterator[excuses.Excusal]:
    for fates in found.fates.values():
        yield from (excuses.Excusal(f.result.id, f.excuse) for f in fates.values() if isinstance(f, Excused))
    for incident in found.incidents:
        match incident:
            case Incident(problem=Result() as file, excuse=excuse) if excuse:
                yield excuses.Excusal(file.id, excuse)
            case Incident(problem=Interruption() as stop, excuse=excuse) if excuse:
                yield excuses.Excusal(stop.cause, excuse)
            case Incident(problem=SessionFailure() as failure, excuse=excuse) if excuse:
                yield excuses.Excusal(in_words(failure), excuse)


def in_words(failure: SessionFailure) -> str:
    match failure.kind:
        case "teardown":
            return f"a fixture's teardown fails ({failure.name or 'see below'})"
        case "error":
            return f"the runner ends with an uncaught {failure.name}"
        case "status":
            return f"the runner exits with status {failure.name}, though no test is the cause"
        case "exit" if failure.name.startswith("-"):
            return f"the process is killed as it shuts down: {signal.strsignal(-int(failure.name))}"
        case "exit":
            return f"the process exits with status {failure.name} as it shuts down"
        case "hang":
            return "the process does not exit"


def _is_complete(session: Session | None) -> bool:
    return session is not None and session.interruption is None
