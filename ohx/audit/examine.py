"""Apply the rules to each target, and the trials that were asked for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.audit.credentials import find_credentials, scrubbed
from ohx.audit.model import Flaw, Outcome, Problem, Target, Trial
from ohx.audit.quotes import settled
from ohx.audit.rules.registry import RULES
from ohx.audit.subject import Subject
from ohx.audit.targets import find_targets
from ohx.core.findings import Finding
from ohx.core.progress import Progress, no_progress
from ohx.formats.shell.script import TooLong

Attempt = Callable[[Target], Trial]


def audit(
    path: Path, attempts: Sequence[Attempt] = (), progress: Progress = no_progress, quote: bool = False
) -> list[Outcome]:
    """`quote`: whether messages may hold what a run printed."""
    targets = find_targets(path)
    tasks = frozenset(target.name for target in targets if target.name)
    outcomes = []
    for done, target in enumerate(targets):
        progress("Auditing", done, len(targets))
        outcomes.append(_examine(target, frozenset() if target.name else tasks, attempts, quote))
    return outcomes


def _examine(target: Target, without: frozenset[str], attempts: Sequence[Attempt], quote: bool) -> Outcome:
    subject = Subject(target, without)
    flaws: dict[Flaw, None] = {}
    stopped = []
    for rule in RULES.values():
        try:
            for hit in rule.check(subject) if rule.check and (subject.is_task or rule.repositories) else ():
                finding = Finding(
                    rule=rule.id, path=hit.path, line=hit.line, message=hit.message, remedy=rule.fix
                )
                flaws[Flaw(finding, hit.level or rule.level)] = None
        except (RecursionError, TooLong):
            stopped.append(
                Problem("", f"{rule.id} was not finished: a file is too long or too deeply nested.")
            )
    secrets = {found.value for found in find_credentials(subject)}

    def clean(flaw: Flaw) -> Flaw:
        found = flaw.finding
        texts = {key: scrubbed(getattr(found, key), secrets) for key in ("message", "detail")}
        return replace(flaw, finding=replace(found, path=found.path and scrubbed(found.path), **texts))

    trials = [attempt(target) for attempt in attempts]
    problems = (*subject.files.problems.values(), *stopped, *_missing(subject))
    return Outcome(
        target,
        tuple(map(clean, flaws)),
        tuple(Problem(scrubbed(each.path), scrubbed(each.message, secrets)) for each in problems),
        tuple(
            replace(
                each, said=scrubbed(settled(each.said, quote), secrets), flaws=tuple(map(clean, each.flaws))
            )
            for each in trials
        ),
    )


def _missing(subject: Subject) -> list[Problem]:
    if not subject.is_task or subject.entry_scripts:
        return []
    path = "tests/test.sh" if subject.kind == "harbor" else "run-tests.sh"
    return [Problem(path, f"{path} is missing.")]
