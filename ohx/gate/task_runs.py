"""The suites that the open tasks add: acceptance tests, black-box cases and hidden tests."""

import hashlib
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks import attempts
from ohx.core import rules
from ohx.core.change import Change
from ohx.core.codec import decode
from ohx.core.errors import SetupError, Untrusted
from ohx.core.fates import Passed
from ohx.core.findings import Finding
from ohx.core.history import History
from ohx.core.review import HiddenRun, Score, TaskResult
from ohx.core.runs import Tests
from ohx.core.tasks import Cases, Task, TaskTests
from ohx.core.tree import FILE, LockedFile
from ohx.gate.examine import Examination, ExaminationPlan, Examined, examine
from ohx.lab.sandboxed import ISOLATING_SANDBOX, SandboxLab
from ohx.store.store import Store
from ohx.suites.cases import CaseSuite
from ohx.suites.pytest.task import TaskSuite
from ohx.suites.suite import Suite


class TaskVerdicts(Struct):
    """What the tasks add to the evidence, beyond the findings of their visible suites."""

    results: tuple[TaskResult, ...] = ()
    findings: list[Finding] = []
    hidden: list[HiddenRun] = []
    history: dict[str, History] = {}  # of the hidden suites
    met_a_limit: bool = False


class TaskSuites:
    def __init__(self, change: Change, store: Store) -> None:
        self._change, self._store, self._tasks = change, store, change.contract.terms.tasks
        self._acceptance = {t.id: self._read(t.acceptance.blob) for t in self._tasks if t.acceptance}
        self._cases = {t.id: decode(store.get(t.cases.blob), Cases) for t in self._tasks if t.cases}

    def visible_suites(self) -> list[Suite]:
        return [
            *(
                self.test_suite(
                    f"acceptance:{task.id}", self._acceptance[task.id], special_cases=task.special_cases
                )
                for task in self._tasks
                if task.acceptance
            ),
            *(self.case_suite(f"cases:{task}", cases) for task, cases in self._cases.items()),
        ]

    def test_suite(
        self, name: str, tests: TaskTests, *, hidden: bool = False, special_cases: bool = False
    ) -> TaskSuite:
        files = {
            path: LockedFile(FILE, git_id(content), self._store.put(content))
            for path, content in tests.contents()
        }
        return TaskSuite(self._change, name, tests, files, hidden=hidden, special_cases=special_cases)

    def case_suite(self, name: str, signed: Cases) -> CaseSuite:
        answers = {each for cases in (signed, *self._cases.values()) for each in (*cases.paths, *cases.files)}
        answers |= {path for tests in self._acceptance.values() for path in tests.files}
        return CaseSuite(self._change, name, signed.cases, answers)

    def conclude(self, visible: Examination, lab: SandboxLab, plan: ExaminationPlan) -> TaskVerdicts:
        verdicts, by_name = TaskVerdicts(), {each.first.suite.name: each for each in visible.suites}
        for task in self._tasks:
            ours = {
                kind: found for kind in ("acceptance", "cases") if (found := by_name.get(f"{kind}:{task.id}"))
            }
            scores = {kind: _score(found, found.first.suite.name) for kind, found in ours.items()}
            verdicts.findings += self._edited(task)
            verdicts.met_a_limit |= any(map(_met_a_limit, ours.values()))
            if task.hidden:
                shown = [
                    each for each in visible.suites if not each.first.suite.task_rule or each in ours.values()
                ]
                passes = all(f.severity == "note" for each in shown for f in each.judgement.findings)
                scores["hidden"] = self._hidden(
                    task, self._read(task.hidden.blob), passes, lab, plan, verdicts
                )
            verdicts.results += (TaskResult(id=task.id, title=task.title, summary=task.summary, **scores),)
        return verdicts

    def _read(self, blob: str) -> TaskTests:
        return decode(self._store.get(blob), TaskTests)

    def _edited(self, task: Task) -> Iterator[Finding]:
        for path, content in self._acceptance[task.id].contents() if task.acceptance else ():
            if path in self._change.paths and self._change.after(path) not in (None, content):
                message = "This differs from the task's signed copy, which ran in its place"
                yield rules.ACCEPTANCE_EDITED.finding(message, path=path)

    def _hidden(
        self,
        task: Task,
        tests: TaskTests,
        visible_pass: bool,
        lab: SandboxLab,
        plan: ExaminationPlan,
        verdicts: TaskVerdicts,
    ) -> Score:
        """Only a count of the signed functions reaches a report, since the run could encode more in any other."""
        total, sandbox = len(tests.functions), lab.launcher.sandbox.name
        # The others share memory or ports with the machine, through which the change could copy the tests out.
        if sandbox != ISOLATING_SANDBOX:
            verdicts.findings.append(
                rules.HIDDEN_NOT_RUN.finding(
                    f"The hidden tests of the task {task.id} did not run: they need bubblewrap, "
                    f"and with the sandbox `{sandbox}` the change could copy them out",
                    "Verify on Linux with bubblewrap. `ohx doctor` says whether it works here.",
                )
            )
            return Score(0, total)
        visible = self._acceptance[task.id].files if task.acceptance else {}
        suite = self.test_suite(
            f"hidden:{task.id}",
            replace(tests, files=visible | tests.files),
            hidden=True,
            special_cases=task.special_cases,
        )
        checks = [check for check in plan.checks if check.needs or check is attempts.CHECK]
        try:
            found = examine(self._change, [suite], lab.apart(), replace(plan, checks=checks))
        except Untrusted as refusal:
            cause = "The sandbox of the hidden tests did not start, or was lost."
            raise Untrusted(refusal.code, cause, refusal.remedy) from None
        except SetupError as refusal:
            cause = f"The hidden tests of the task {task.id} could not be run."
            remedy = "Try again. If it lasts, the owner sees why on signing them again."
            raise SetupError(refusal.code, cause, remedy) from None

        (examined,), (run,) = found.suites, found.suites[0].first.locked
        output = run.output.decode(errors="replace")
        verdicts.hidden.append(HiddenRun(task.id, run.session.results, tuple(found.findings), output))
        verdicts.history[suite.name] = examined.judgement.history
        verdicts.met_a_limit |= _met_a_limit(examined)
        standing = [finding for finding in found.findings if finding.severity != "note"]
        if not standing:
            return Score(total, total)
        failed = total - _score(examined, None).passed or total
        count = f"{failed} of {total} hidden {'test' if total == 1 else 'tests'} of the task {task.id} failed"
        verdicts.findings.append(
            rules.HIDDEN_FAILED.finding(
                f"The change passes the visible tests and fails the hidden ones: {count}"
                if visible_pass
                else count,
                "Solve the task for every input, not only for those of the visible tests.",
                approvable=not found.checked.findings and all(finding.approvable for finding in standing),
            )
        )
        return Score(total - failed, total)


def _score(found: Examined, run: str | None) -> Score:
    """By test function. Tests that syntax did not show at signing count as one failure, if nothing else does."""
    signed = {(test.file, test.test.name) for test in found.first.suite.baseline.results}
    fates = found.account.fates[Tests.LOCKED].values()
    failed = {(fate.result.file, fate.result.test.name) for fate in fates if not isinstance(fate, Passed)}
    lost = len(failed & signed) or min(len(failed), 1) or (len(signed) if found.account.incidents else 0)
    return Score(len(signed) - lost, len(signed), run)


def _met_a_limit(found: Examined) -> bool:
    session = found.first.locked[0].session
    return session.met_a_limit or any(result.outcome == "unfinished" for result in session.results)


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
