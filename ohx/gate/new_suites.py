"""Run the suites that only the change has, such as a new package's. The contract knows nothing of them."""

import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import First
from ohx.core import rules
from ohx.core.account import account
from ohx.core.change import Change
from ohx.core.contract import Baseline
from ohx.core.evidence import Tally
from ohx.core.failures import in_words
from ohx.core.fates import Expected
from ohx.core.findings import Finding, Gap
from ohx.core.history import History
from ohx.core.journal import Journal
from ohx.core.judgement import judge
from ohx.core.ledger import Attempt
from ohx.core.results import Session
from ohx.core.runs import Purpose, Request, Selection, Side, Tests
from ohx.gate.examine import ExaminationPlan
from ohx.lab.sandboxed import SandboxLab
from ohx.suites.runners import finders_for
from ohx.suites.sighted import Sighted
from ohx.suites.suite import Locking, ProjectCommand
from ohx.suites.trees import change_tree, without_caches


class NewSuites(Struct):
    """They are the change's own tests, so they protect nothing. Any failure in them is new."""

    change: Change
    lab: SandboxLab
    plan: ExaminationPlan
    findings: list[Finding] = []
    gaps: list[Gap] = []
    history: dict[str, History] = {}
    tally: Tally = Tally()
    files: set[str] = set()  # their tests
    used_a_toolchain: bool = False  # The key of evidence covers only the contract's.

    def run(self, firsts: Sequence[First]) -> None:
        """`firsts` show which test files the contract's suites have run."""
        contract, changed = self.change.contract, set(self.change.paths)
        finders = finders_for(self.change)
        if not finders:
            return
        idle = contract.inventory.idle_suites
        taken = {path for suite in idle for path in suite.files}
        for first in (first for first in firsts if not first.suite.task_rule):
            taken |= _files_in(first.own.session) if first.own else first.suite.baseline.test_files()
        locking = self._as_it_stands()
        for found in (found for finder in finders for found in finder.find(locking, taken)):
            tests, namesake = found.tests - taken, contract.baselines.get(found.name)
            is_known = found.is_same(namesake) if namesake else any(found.name == each.name for each in idle)
            is_added = found.is_added(self.change)
            if is_added and isinstance(found.program, str):
                # All the unknown runners of a package share one name.
                found, is_known = replace(found, is_declared=True), False
            if is_added and not is_known and not tests:
                text = f"The new suite {found.name} ({found.origin}) shows no test file of its own, so it was not run"
                self.gaps.append(rules.SUITE_NOT_RUN.gap(text, found.declared_in or None))
            elif tests and not is_known and (is_added or not changed.isdisjoint((*tests, found.declared_in))):
                name = found.name + "#new" * bool(namesake)
                self._run(replace(found, name=name), min(tests & changed or tests))
                taken |= self.files

    def is_routine(self, attempt: Attempt) -> bool:
        """With no baseline to compare with, every program that the runner starts would be reported."""
        is_ours = attempt.run.removeprefix(f"{Tests.OWN}:") in self.history
        return is_ours and attempt.outcome != "denied" and not attempt.sensitive

    def _run(self, found: Sighted, path: str) -> None:
        program = found.program
        if isinstance(program, str) and not found.is_declared:
            return self.gaps.append(rules.SUITE_NOT_RUN.gap("No suite that ohx runs has these tests", path))
        if isinstance(program, str):
            return self._not_run(found, path, program)
        if obstacle := next(filter(None, map(self.lab.admit, found.needs)), None):
            return self._not_run(found, path, obstacle)
        self.used_a_toolchain |= bool(found.needs)
        request = Request(
            program,
            Purpose.VERDICT,
            tests=Tests.OWN,
            selection=Selection(to_the_end=True),
            name=f"{Tests.OWN}:{found.name}",
            stage=f"Running the new suite {found.name}",
        )
        session = self.lab.run([request])[0].session
        if not (session.contradictions or _files_in(session)):
            # The runner may lack something here that it has elsewhere, and no test has failed.
            if stop := session.interruption:
                return self._not_run(found, path, f"{stop.cause}\n{stop.detail}".strip())
            if session.failures:
                return self._not_run(found, path, in_words(session.failures[0]))
            text = f"The suite {found.name} ({found.origin}) finds no test in this file"
            return self.gaps.append(rules.SUITE_NOT_RUN.gap(text, path))
        journal = Journal(program, self.lab.runs, self.plan.history.get(found.name, History()))
        judged = judge(account(Expected(Baseline(), self.plan.quarantine), journal), journal)
        passed = sum(result.outcome == "passed" for result in session.results)
        self.findings += judged.findings
        self.history[found.name] = judged.history
        self.tally += judged.tally + Tally(own=len(session.results), own_passed=passed)
        self.files |= _files_in(session)

    def _not_run(self, found: Sighted, path: str, cause: str) -> None:
        text = f"The change adds the suite {found.name} ({found.origin}), which cannot run here"
        self.gaps.append(replace(rules.SUITE_NOT_RUN.gap(text, path, escaped=True), quote=cause))

    def _as_it_stands(self) -> Locking:
        change, terms = self.change, self.change.contract.terms

        def commands(tool: str, folder: str) -> Sequence[ProjectCommand]:
            from ohx.checks.settings.suite_commands import commands_of

            return commands_of(change.after, change.candidate.files, tool, folder)

        return Locking(
            tree=change_tree(change, self.lab.built(Side.CHANGE).files),
            tracked=without_caches(change.candidate.files).keys(),
            read=lambda path: change.after(path) or b"",
            layout=terms.layout,
            settings=terms.settings,
            environment=terms.environment,
            guessed_roots=(),
            variables=list(os.environ),
            commands=commands,
        )


def _files_in(session: Session) -> set[str]:
    return {result.file for result in (*session.results, *session.collection)}
