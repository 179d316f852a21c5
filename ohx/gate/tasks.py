"""Add, revise and close tasks. Each step signs a new revision of the contract."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import from_plain
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.paths import relative
from ohx.core.progress import Progress
from ohx.core.review import HiddenRun
from ohx.core.runs import Lab
from ohx.core.tasks import Task, TaskFile
from ohx.core.tree import Entry, Revision
from ohx.gate.accept import sign_replacement
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment
from ohx.gate.guard import guard_for
from ohx.gate.held_back import require_outside, require_unknown_to_git
from ohx.gate.labs import lab_for
from ohx.gate.lock import Draft
from ohx.gate.replacements import given_up, id_of, named_tests, overwritten_in_files, overwritten_tests
from ohx.gate.status import status
from ohx.gate.task_changes import differences
from ohx.gate.task_files import gather_cases
from ohx.gate.task_parts import Parts, is_only_in_store, paths_of
from ohx.gate.task_runs import TaskSuites
from ohx.lab.sandboxed import ISOLATING_SANDBOX
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract
from ohx.store.migrations import read_hidden_runs
from ohx.store.ssh_signer import SshSigner
from ohx.store.store import Store
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.task import TaskSuite
from ohx.trust.record import Record


class Proposed(Struct, frozen=True):
    contract: Contract  # the one to be replaced
    task: Task
    closing: bool
    changes: tuple[str, ...]
    lost: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    given_up: tuple[tuple[str, str], ...] = ()  # for the locked tests that it replaces: a heading and a diff


def all_tasks(records: Sequence[Record]) -> list[tuple[Task, bool]]:
    """Each task as it last stood, and whether it is open."""
    revisions = [r.body.get("tasks", []) for r in records if r.kind == "contract"]
    latest = {task["id"]: task for tasks in revisions for task in tasks}
    return [(from_plain(task, Task), task in revisions[-1]) for task in latest.values()]


def find_task(records: Sequence[Record], wanted: str | None, only_open: bool = True) -> Task:
    """With no id, the one open task."""
    tasks = [(task, is_open) for task, is_open in all_tasks(records) if is_open or not only_open]
    found = [task for task, is_open in tasks if task.id == wanted or (wanted is None and is_open)]
    if len(found) != 1:
        what = (
            f"No {'open ' * only_open}task is called {wanted}." if wanted else f"{len(found)} tasks are open."
        )
        raise SetupError("no-task", what, "Name one that `ohx contract list` shows.")
    return found[0]


def as_file(context: Context, task: Task) -> TaskFile:
    given, folder = paths_of(context.store, task), context.project().prefix
    return TaskFile(
        id=task.id,
        title=task.title,
        summary=task.summary,
        acceptance=given.get("acceptance", ()),
        hidden=given.get("hidden", ()),
        cases=given.get("cases", ()),
        hold_back=task.held_back.count if task.held_back else 0,
        replaces=tuple(relative(id_of(test), folder) for test in task.replaces),
        special_cases=task.special_cases,
        branch=task.branch,
    )


def propose_task(context: Context, wanted: TaskFile, sandbox: Sandbox, progress: Progress) -> Proposed:
    records, store, top = context.project().records(), context.store, context.repository.top
    contract = load_contract(store, records)
    old = next((task for task in contract.terms.tasks if task.id == wanted.id), None)
    commit = _commit_of(context, wanted.branch, old)
    guard = guard_for(context, records, context.repository.working())
    change = Change(guard.contract, guard.tree, context.read)

    def is_stored(kind: str) -> bool:
        return is_only_in_store(store, top / contract.terms.layout.folder, old, kind, getattr(wanted, kind))

    if wanted.hidden and not is_stored("hidden"):
        _require_isolation(sandbox, "Hidden tests", "--hidden")
    if wanted.hold_back:
        _require_isolation(sandbox, "Held-back cases", "--hold-back")
        if not is_stored("cases"):
            require_secret_cases(context, wanted)
    environment = confirm_environment(context, guard.contract, change.candidate.files)
    lab = lab_for(context, change, environment, sandbox, 1, progress)
    wanted = replace(wanted, id=wanted.id or _new_id(records, wanted.title))
    named = named_tests(python_change(change), wanted.replaces, old.replaces if old else ())
    parts = Parts(store, change, top, wanted, lab, old)
    task, visible = parts.task(named, salt=os.urandom(16), commit=commit)
    if visible:
        suite = TaskSuites(change, store).test_suite("acceptance", visible)
        if isinstance(suite, TaskSuite):
            overwritten = overwritten_tests(python_change(change), suite, lab)
        else:
            overwritten = overwritten_in_files(change, visible)
        task = replace(task, replaces=tuple(sorted({*named, *overwritten})))
    if task == old:
        raise SetupError("task-unchanged", f"The task {task.id} already says exactly this.", "Edit it first.")
    changes, lost = differences(store, old, task)
    newly = [test for test in task.replaces if not old or test not in old.replaces]
    shown = tuple(given_up(python_change(change), newly, visible))
    return Proposed(contract, task, False, changes, lost, tuple(parts.warnings), shown)


def _commit_of(context: Context, branch: str, old: Task | None) -> str:
    """A revision keeps the commit, so that the task still holds for all that it held for."""
    if old and old.branch == branch:
        return old.commit
    return context.repository.resolve(branch) if branch else ""


def build_task(store: Store, change: Change, top: Path, wanted: TaskFile, lab: Lab) -> Task:
    """For a task that nobody signs, whose paths lie below `top`.

    Nobody is there to be asked, so it replaces only the tests that it names. It holds back the same cases
    each time, or every run would show others.
    """
    named = named_tests(python_change(change), wanted.replaces)
    return Parts(store, change, top, wanted, lab, None).task(named, salt=b"")[0]


def require_secret_cases(context: Context, wanted: TaskFile) -> None:
    cases = gather_cases(context.repository.top, context.project().prefix, wanted.cases)
    require_outside(context.repository.working(), cases)
    require_unknown_to_git(context.repository, cases)


def _require_isolation(sandbox: Sandbox, what: str, option: str) -> None:
    if sandbox.name != ISOLATING_SANDBOX:
        raise SetupError(
            "hidden-not-run",
            f"{what} need bubblewrap: with the sandbox `{sandbox.name}`, the code could copy them out.",
            f"Sign them on Linux with bubblewrap, or leave out {option}.",
        )


def propose_closing(context: Context, wanted: str | None) -> Proposed:
    records = context.project().records()
    task = find_task(records, wanted)
    reports = (status(context, target) for target in (Target(), Target("HEAD")))
    done = next((report for report in reports if report.verdict == "READY"), None)
    how = f"done at tree {done.tree[:10]}" if done else "with no READY evidence that it is done"
    said = (f"closed the task {task.id}, {how}",)
    return Proposed(load_contract(context.store, records), task, True, said, () if done else said)


def sign_task(context: Context, proposed: Proposed, signer: SshSigner | None) -> Contract:
    """All else stays as it was locked: nothing in the working tree rides along."""
    old, task = proposed.contract, proposed.task
    tasks = {each.id: each for each in old.terms.tasks} | {task.id: task}
    if proposed.closing:
        del tasks[task.id]
    terms = replace(
        old.terms, tasks=tuple(tasks.values()), changes=proposed.changes, lost=proposed.lost, replaces=old.id
    )
    subject = next(record.subject for record in context.project().records() if record.id == old.id)
    files = {path: Entry(file.mode, file.oid) for path, file in old.files.items()}
    locked = Revision(subject.get("gitCommit"), terms.tree, "", files)
    return sign_replacement(context, Draft(terms, old.inventory, locked, signer))


def hidden_run(context: Context, task: Task, target: Target) -> HiddenRun:
    """For the owner alone."""
    evidence = status(context, target).evidence
    kept = read_hidden_runs(context.store.get(evidence.hidden)) if evidence and evidence.hidden else []
    if runs := [run for run in kept if run.task == task.id]:
        results = tuple(result for run in runs for result in run.results)
        findings = tuple(finding for run in runs for finding in run.findings)
        return HiddenRun(task.id, results, findings, "".join(run.output for run in runs))
    raise SetupError(
        "no-evidence", f"No hidden test of {task.id} has run on this tree.", "Run `ohx verify` first."
    )


def _new_id(records: Sequence[Record], title: str) -> str:
    stem = "-".join(re.findall(r"\w+", title.lower())[:4])[:40] or "task"
    taken = {task.id for task, _ in all_tasks(records)}
    return next(
        name for n in range(1, len(taken) + 2) if (name := stem if n == 1 else f"{stem}-{n}") not in taken
    )
