"""The suites that the open tasks add: acceptance tests, black-box cases, hidden tests and held-back cases."""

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
from ohx.core.findings import Finding, Rule
from ohx.core.history import History
from ohx.core.review import HiddenRun, Score, TaskResult
from ohx.core.runs import Tests
from ohx.core.tasks import Cases, Task, TaskTests
from ohx.core.tree import FILE, LockedFile
from ohx.gate.examine import Examination, ExaminationPlan, Examined, examine
from ohx.lab.sandboxed import ISOLATING_SANDBOX, SandboxLab
from ohx.store.store import Store
from ohx.suites.cases import CaseSuite
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.task import TaskSuite
from ohx.suites.runners import locked_suites
from ohx.suites.suite import Suite
from ohx.suites.task_tests import TaskFilesSuite

NOTHING_PROTECTED = Rule("nothing-protected", may_be_a_note=False)


class TaskVerdicts(Struct):
    """What the tasks add to the evidence, beyond the findings of their visible suites."""

    results: tuple[TaskResult, ...] = ()
    findings: list[Finding] = []
    hidden: list[HiddenRun] = []
    history: dict[str, History] = {}  # of the hidden suites
    met_a_limit: bool = False


class _Secret(Struct, frozen=True):
    """A suite of which reports give only a count."""

    suite: Suite
    total: int
    noun: str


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
    ) -> Suite:
        if tests.suite:
            owner = self._owner(tests.suite)
            return TaskFilesSuite(owner, name, tests, hidden=hidden, special_cases=special_cases)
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
        contract = visible.suites[0].first.suite.change.contract  # That of the locked suites has every task.
        if not contract.terms.tasks and not any(each.protected() for each in contract.baselines.values()):
            finding = NOTHING_PROTECTED.finding(
                "No test passed at locking, and no task is signed or claimed, so nothing says that a change is good",
                "Do an open task and remove its file. Or the project needs a task, or a lock of the tests that pass by now.",
            )
            verdicts.findings.append(replace(finding, for_owner=True))
        for task in self._tasks:
            ours = {
                kind: found for kind in ("acceptance", "cases") if (found := by_name.get(f"{kind}:{task.id}"))
            }
            scores = {kind: _score(found, found.first.suite.name) for kind, found in ours.items()}
            verdicts.findings += self._edited(task)
            verdicts.met_a_limit |= any(map(_met_a_limit, ours.values()))
            if secret := list(self._secret_suites(task)):
                shown = [
                    each for each in visible.suites if not each.first.suite.task_rule or each in ours.values()
                ]
                passes = all(f.severity == "note" for each in shown for f in each.judgement.findings)
                counts = [self._hidden(task, each, passes, lab, plan, verdicts) for each in secret]
                scores["hidden"] = Score(sum(c.passed for c in counts), sum(c.total for c in counts))
            verdicts.results += (TaskResult(id=task.id, title=task.title, summary=task.summary, **scores),)
        return verdicts

    def _owner(self, name: str) -> Suite:
        if found := next((suite for suite in locked_suites(self._change) if suite.name == name), None):
            return found
        cause = f"A task has tests for the suite {name}, which the contract does not run."
        raise SetupError(
            "task-no-tests", cause, "Make that suite run and `ohx accept` it, or close the task."
        )

    def _read(self, blob: str) -> TaskTests:
        return decode(self._store.get(blob), TaskTests)

    def _edited(self, task: Task) -> Iterator[Finding]:
        for path, content in self._acceptance[task.id].contents() if task.acceptance else ():
            if path in self._change.paths and self._change.after(path) not in (None, content):
                message = "This differs from the task's signed copy, which ran in its place"
                yield rules.ACCEPTANCE_EDITED.finding(message, path=path)
        if task.replaces and task.acceptance:
            from ohx.gate.replacements import weakened_successors

            yield from weakened_successors(
                python_change(self._change), task.replaces, self._acceptance[task.id]
            )

    def _secret_suites(self, task: Task) -> Iterator[_Secret]:
        if task.hidden:
            tests = self._read(task.hidden.blob)
            visible = self._acceptance[task.id].files if task.acceptance else {}
            tests = replace(tests, files=visible | tests.files)
            suite = self.test_suite(f"hidden:{task.id}", tests, hidden=True, special_cases=task.special_cases)
            yield _Secret(suite, len(tests.functions), "hidden test")
        if task.held_back:
            cases = decode(self._store.get(task.held_back.blob), Cases)
            yield _Secret(self.case_suite(f"held-back:{task.id}", cases), len(cases.cases), "held-back case")

    def _hidden(
        self,
        task: Task,
        secret: _Secret,
        visible_pass: bool,
        lab: SandboxLab,
        plan: ExaminationPlan,
        verdicts: TaskVerdicts,
    ) -> Score:
        """Only a count of the signed functions reaches a report, since the run could encode more in any other."""
        suite, total, noun, sandbox = secret.suite, secret.total, secret.noun, lab.launcher.sandbox.name
        # The others share memory or ports with the machine, through which the change could copy the tests out.
        if sandbox != ISOLATING_SANDBOX:
            verdicts.findings.append(
                rules.HIDDEN_NOT_RUN.finding(
                    f"The {noun}s of the task {task.id} did not run: they need bubblewrap, "
                    f"and with the sandbox `{sandbox}` the change could copy them out",
                    "Verify on Linux with bubblewrap. `ohx doctor` says whether it works here.",
                )
            )
            return Score(0, total)
        checks = [check for check in plan.checks if check.needs or check is attempts.CHECK]
        try:
            found = examine(self._change, [suite], lab.apart(), replace(plan, checks=checks))
        except Untrusted as refusal:
            cause = f"The sandbox of the {noun}s did not start, or was lost."
            raise Untrusted(refusal.code, cause, refusal.remedy) from None
        except SetupError as refusal:
            cause = f"The {noun}s of the task {task.id} could not be run."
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
        count = f"{failed} of {total} {noun}{'s' * (total != 1)} of the task {task.id} failed"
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
