"""Apply the rules to each target, and the running checks that were asked for."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ohx.audit.model import LEVELS, AuditTarget, Flaw, RunningResult, TargetReport, Unexamined
from ohx.audit.quotes import settled
from ohx.audit.reading.files import is_foreign_test
from ohx.audit.rules import RULES
from ohx.audit.rules.credentials import find_credentials, scrubbed
from ohx.audit.rules.rule import some
from ohx.audit.subject import Subject
from ohx.audit.targets import find_targets
from ohx.core.progress import Progress, no_progress
from ohx.formats.shell.script import TooLong


def audit(
    path: Path,
    run_checks: Callable[[AuditTarget], list[RunningResult]] = lambda target: [],
    progress: Progress = no_progress,
    quote: bool = False,
) -> list[TargetReport]:
    """With `quote`, messages may hold what a run printed."""
    targets = find_targets(path)
    tasks = frozenset(target.name for target in targets if target.name)
    reports = []
    for done, target in enumerate(targets):
        progress("Auditing", done, len(targets))
        subject = Subject(target, without=frozenset() if target.name else tasks)
        reports.append(_report(target, subject, run_checks(target), quote))
    return reports


def _report(target: AuditTarget, subject: Subject, runs: list[RunningResult], quote: bool) -> TargetReport:
    flaws: set[Flaw] = {flaw for run in runs for flaw in run.flaws}
    problems = []
    for rule in RULES.values():
        try:
            if rule.check and (subject.is_task or rule.repositories):
                flaws.update(map(rule.flaw, rule.check(subject)))
        except (RecursionError, TooLong):
            problems.append(
                Unexamined("", f"{rule.id} was not finished: a file is too long or too deeply nested.")
            )
    secrets = {found.value for found in find_credentials(subject)}
    if subject.is_task and not subject.entry_scripts:
        subject.files.complain("tests/test.sh" if subject.kind == "harbor" else "run-tests.sh", "is missing")
    unread = _unread_tests(subject)
    if unread and not subject.tests:
        problems.append(Unexamined("", f"No test was read. {unread}"))
    shown = [
        replace(
            flaw,
            path=target.from_top(scrubbed(flaw.path)),
            message=scrubbed(flaw.message, secrets),
            detail=scrubbed(flaw.detail, secrets),
            target=target.from_top(),
        )
        for flaw in flaws
    ]
    return TargetReport(
        target,
        sorted(
            shown,
            key=lambda flaw: (LEVELS.index(flaw.severity), flaw.rule, flaw.path, flaw.line, flaw.message),
        ),
        [
            Unexamined(target.from_top(scrubbed(each.path)), scrubbed(each.message, secrets))
            for each in (*subject.files.problems.values(), *problems)
        ],
        [RunningResult(run.check, run.ran, scrubbed(settled(run.said, quote), secrets)) for run in runs],
        (scrubbed(unread, secrets),) if unread and subject.tests else (),
    )


def _unread_tests(subject: Subject) -> str:
    paths = [] if subject.is_task else list(filter(is_foreign_test, subject.files.paths))
    return f"Only tests in Python are understood, and not {some(paths, 3)}." if paths else ""
