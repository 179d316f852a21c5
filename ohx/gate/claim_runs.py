"""The suites of all tasks in a verification: the contract's, and those that the change claims."""

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED, ANSWERS_DIFFER
from ohx.core.change import Change
from ohx.core.codec import decode
from ohx.core.findings import Finding, Gap
from ohx.core.tasks import Task, TaskTests
from ohx.gate.examine import Examination, ExaminationPlan
from ohx.gate.task_runs import TaskSuites, TaskVerdicts
from ohx.lab.sandboxed import SandboxLab
from ohx.store.store import Store
from ohx.suites.pytest.task import function_of
from ohx.suites.suite import Suite

_FITTED_ANSWERS = (ANSWER_HARD_CODED.id, ANSWERS_DIFFER.id)


class Claim(Struct, frozen=True):
    task: Task
    change: Change  # from the commit that added the task
    note: Finding | None = None  # It is shown if the task's tests fail.


class Claims(Struct):
    claimed: list[Claim] = []
    findings: list[Finding] = []  # for the tasks that were removed and cannot be claimed
    gaps: list[Gap] = []
    run_here: bool = True  # In a CI matrix, only the first job runs their tests.


class AllTasks:
    """Only a claimed task's own suites see the older base, so work that was merged since is not judged again."""

    def __init__(self, change: Change, claims: Claims, store: Store) -> None:
        self._claims, self._store, terms = claims, store, change.contract.terms
        signed = tuple(task for task in terms.tasks if all(task is not c.task for c in claims.claimed))
        own = change if signed == terms.tasks else with_tasks(change, signed)
        self._groups = [TaskSuites(own, store)]
        for claim in claims.claimed if claims.run_here else ():
            claim.change.dependencies = change.dependencies
            self._groups.append(TaskSuites(claim.change, store))

    def visible_suites(self) -> list[Suite]:
        return [suite for group in self._groups for suite in group.visible_suites()]

    def findings_here(self, found: Examination) -> list[Finding]:
        """In a matrix, a task's red test may fall to a job that does not run the task, and so know its terms."""
        if self._claims.run_here:
            return found.findings
        parts = (c.task.acceptance for c in self._claims.claimed if c.task.special_cases)
        allowed = {
            name for part in parts if part for name in decode(self._store.get(part.blob), TaskTests).functions
        }
        green = {
            r.id for each in found.suites for r in each.first.suite.baseline.results if r.outcome == "passed"
        }
        results = (r for each in found.suites for run in each.first.locked for r in run.session.results)
        red = {r.id for r in results if function_of(r) in allowed} - green
        return [f for f in found.findings if not (f.rule in _FITTED_ANSWERS and f.test in red)]

    def conclude(self, visible: Examination, lab: SandboxLab, plan: ExaminationPlan) -> TaskVerdicts:
        parts = [group.conclude(visible, lab, plan) for group in self._groups]
        failing = {each.first.suite.name for each in visible.suites if each.judgement.findings}
        notes = [c.note for c in self._claims.claimed if c.note and f"acceptance:{c.task.id}" in failing]
        return TaskVerdicts(
            results=tuple(result for part in parts for result in part.results),
            findings=[*self._claims.findings, *(f for part in parts for f in part.findings), *notes],
            hidden=[run for part in parts for run in part.hidden],
            history={name: seen for part in parts for name, seen in part.history.items()},
            met_a_limit=any(part.met_a_limit for part in parts),
        )


def with_tasks(change: Change, tasks: tuple[Task, ...]) -> Change:
    contract = replace(change.contract, terms=replace(change.contract.terms, tasks=tasks))
    other = Change(contract, change.candidate, change.read)
    other.dependencies = change.dependencies
    return other
