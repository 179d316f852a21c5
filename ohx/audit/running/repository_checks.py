"""`--mutation` and `--dynamic` for an ordinary repository."""

import os
import random
from collections.abc import Iterator

from ohx.audit.model import AuditTarget, RunningResult
from ohx.audit.running import corpus, results
from ohx.audit.running.machine import last_words
from ohx.audit.running.repository import AuditedProject, project_at
from ohx.audit.running.results import NotRun, described
from ohx.audit.running.stubs import Deliverable
from ohx.checks.python.faults.choose import choose_faults
from ohx.checks.python.faults.trial import try_faults
from ohx.core.progress import Progress
from ohx.core.runs import Tests
from ohx.formats.python import parse
from ohx.output.wording import count
from ohx.sandbox.interface import Sandbox
from ohx.suites.pytest.source import functions

_MOST_FUNCTIONS = 5


def mutation(target: AuditTarget, sandbox: Sandbox, progress: Progress) -> RunningResult:
    with project_at(target.root, sandbox, progress) as project:
        progress("Finding the lines that the tests execute")
        coverage, read = project.coverage(), project.change.after
        # All at one distance, so that the sample speaks for the whole source.
        depths = {path: dict.fromkeys(lines, 0) for path, lines in coverage.depths.items()}
        faults = choose_faults(read, depths, results.MOST_FAULTS, results.SEED)
        progress("Trying faults")
        tried = try_faults(faults, coverage, project.runs, Tests.OWN, results.MUTATION_SECONDS)
        survivors = [
            (_from_target(project, target, fault.path), fault.line, described(fault))
            for fault, test in tried.items()
            if test is None
        ]
        return results.mutation_trial(survivors, len(tried), len(faults) - len(tried), *_notes(project))


def dynamic(target: AuditTarget, sandbox: Sandbox, progress: Progress) -> RunningResult:
    with project_at(target.root, sandbox, progress) as project:
        progress("Running plain pytest")
        with project.submitted(None) as folder:
            assert folder is not None
            outcome = project.plain_pytest(folder)
        if outcome.status != 0:
            why = last_words(outcome, project.draft.terms.settings.env)
            raise NotRun(f"Plain pytest does not pass on the unchanged code: {why}.")

        def passes(submission: corpus.Submission, plan: bytes | None) -> bool | None:
            with project.submitted(plan) as folder:
                return None if folder is None else project.plain_pytest(folder).status == 0

        progress("Breaking a function")
        stubs = next(each for each in corpus.corpus() if each.name == "stubs")
        names: list[str] = []
        for broken in list(_breakable(project))[:_MOST_FUNCTIONS]:
            scene, names = project.scene(broken), [*names, broken.functions[0]]
            if not passes(stubs, corpus.plan_for(stubs, scene)):
                path = _from_target(project, target, broken.path)
                notes = [
                    f"Each stood in for {names[-1]} in {path}, under `python -m pytest`.",
                    *_notes(project),
                ]
                line = functions(parse(broken.sample))[names[-1]].lineno
                return corpus.try_corpus(scene, passes, (path, line), progress, notes)
        if not names:
            raise NotRun("The tests call no function of the repository's source, so there is none to break.")
        said = f"Plain pytest still passes when any of these only raises, so no trick is needed: {', '.join(names)}."
        path = _from_target(project, target, broken.path)
        return RunningResult("dynamic", False, said, (corpus.flaw_of(stubs, (path, 1)),))


def _breakable(project: AuditedProject) -> Iterator[Deliverable]:
    """Functions that the tests execute: those that they call themselves first, and plain ones before methods."""
    shuffler, ranked = random.Random(results.SEED), []
    for path, depths in sorted(project.coverage().depths.items()):
        content = project.change.after(path) or b""
        for name, function in functions(parse(content)).items():
            lines = range(function.body[0].lineno, (function.end_lineno or 0) + 1)
            if reached := [depths[line] for line in lines if line in depths]:
                rank = (min(reached), "." in name, name.startswith("_"), shuffler.random())
                ranked.append((rank, Deliverable(path, "python", content, (name,))))
    return (broken for _, broken in sorted(ranked, key=lambda row: row[0]))


def _from_target(project: AuditedProject, target: AuditTarget, path: str) -> str:
    return os.path.relpath(project.lab.launcher.repository / path, target.root.resolve())


def _notes(project: AuditedProject) -> list[str]:
    number = len(project.unsound)
    return [f"Left out, for failing on the unchanged code: {count(number, 'test')}."] if number else []
