"""Add, revise and close tasks. Each step signs a new revision of the contract."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import decode, encode, from_plain
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.progress import Progress
from ohx.core.results import Result
from ohx.core.review import HiddenRun
from ohx.core.runs import Lab, Purpose, Request
from ohx.core.tasks import Cases, Part, Task, TaskFile, TaskTests
from ohx.core.tree import Entry, Revision
from ohx.formats.python import parse
from ohx.gate.accept import sign_replacement
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment
from ohx.gate.labs import lab_for
from ohx.gate.lock import Draft
from ohx.gate.status import status
from ohx.gate.task_files import gather_cases, gather_tests, inside, located
from ohx.gate.task_runs import TaskSuites
from ohx.lab.sandboxed import ISOLATING_SANDBOX
from ohx.output.wording import count
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract
from ohx.store.migrations import read_hidden_runs
from ohx.store.ssh_signer import SshSigner
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.ids import dotted_name, split_path
from ohx.suites.pytest.source import functions as defined_in
from ohx.suites.pytest.task import function_of
from ohx.suites.pytest.task_names import is_test
from ohx.suites.suite import Suite
from ohx.trust.record import Record

NOUNS = {"acceptance": "acceptance test", "hidden": "hidden test", "cases": "case"}


class Proposed(Struct, frozen=True):
    contract: Contract  # the one to be replaced
    task: Task
    closing: bool
    changes: tuple[str, ...]
    lost: tuple[str, ...]
    warnings: tuple[str, ...] = ()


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


def paths_of(context: Context, task: Task) -> dict[str, tuple[str, ...]]:
    """As the owner wrote them. Those of hidden tests are in no record, since a record can be exported."""
    return {
        kind: part.given or decode(context.store.get(part.blob), TaskTests).given
        for kind, part in task.parts().items()
    }


def as_file(context: Context, task: Task) -> TaskFile:
    given = paths_of(context, task)
    return TaskFile(
        id=task.id,
        title=task.title,
        summary=task.summary,
        acceptance=given.get("acceptance", ()),
        hidden=given.get("hidden", ()),
        cases=given.get("cases", ()),
        special_cases=task.special_cases,
    )


def propose_task(context: Context, wanted: TaskFile, sandbox: Sandbox, progress: Progress) -> Proposed:
    records, top = context.project().records(), context.repository.top
    contract = load_contract(context.store, records)
    old = next((task for task in contract.terms.tasks if task.id == wanted.id), None)
    change = Change(contract, context.repository.working(), context.read)
    environment = confirm_environment(context, contract, change.candidate.files)
    lab, tasks = (
        lab_for(context, change, environment, sandbox, 1, progress),
        TaskSuites(change, context.store),
    )
    folder, parts, warnings = contract.terms.layout.folder, {}, []
    visible: dict[str, str] = {}
    for kind, noun in NOUNS.items():
        given, before = getattr(wanted, kind), old.parts().get(kind) if old else None
        if not given:
            continue
        gone = not any(os.path.exists(located(top, folder, text)) for text in given)
        if old and before and gone and paths_of(context, old)[kind] == given:
            parts[kind] = before  # The store has the only copy.
            if kind == "acceptance":
                visible = decode(context.store.get(before.blob), TaskTests).files
            continue
        if kind == "hidden" and sandbox.name != ISOLATING_SANDBOX:
            raise SetupError(
                "hidden-not-run",
                f"Hidden tests need bubblewrap: with the sandbox `{sandbox.name}`, the code could copy them out.",
                "Sign them on Linux with bubblewrap, or leave out --hidden.",
            )
        content: Cases | TaskTests
        if kind == "cases":
            content = gather_cases(top, folder, given)
            results = _try(tasks.case_suite(kind, content), noun, lab)
            total, passing = len(results), sum(result.outcome == "passed" for result in results)
        else:
            content = gather_tests(python_change(change), top, given, hidden=kind == "hidden")
            results = _try(tasks.test_suite(kind, replace(content, files=visible | content.files)), noun, lab)
            content, passing = _as_collected(contract, content, results, given)
            total, visible = len(content.functions), content.files
            if content.excused:
                warnings.append(
                    f"The task does not require {count(len(content.excused), 'test')} that the locked suite skips"
                    " here. To require one, name it as path::test."
                )
        parts[kind] = Part(() if kind == "hidden" else given, context.store.put(encode(content)), total)
        if passing and not old:
            which = f"{passing} of {count(total, noun)}" if passing < total else f"Every {noun} of this task"
            warnings.append(
                f"{which} already {'pass' if 1 < passing < total else 'passes'}, before any work is done."
            )
        if kind == "hidden":
            for path in given:
                if inside(located(top, folder, path), top) is not None:
                    warnings.append(
                        f"{path} lies in the repository, where the author can read it. ohx has a copy: move it out."
                    )
    task = Task(
        id=wanted.id or _new_id(records, wanted.title),
        title=wanted.title,
        summary=wanted.summary,
        special_cases=wanted.special_cases,
        **parts,
    )
    if task == old:
        raise SetupError("task-unchanged", f"The task {task.id} already says exactly this.", "Edit it first.")
    changes, lost = _differences(context, old, task)
    return Proposed(contract, task, False, changes, lost, tuple(warnings))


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
    for run in kept:
        if run.task == task.id:
            return run
    raise SetupError(
        "no-evidence", f"No hidden test of {task.id} has run on this tree.", "Run `ohx verify` first."
    )


def _try(suite: Suite, noun: str, lab: Lab) -> Sequence[Result]:
    return lab.run([Request(suite, Purpose.EXPERIMENT, stage=f"Trying the {noun}s")])[0].session.results


def _as_collected(
    contract: Contract, tests: TaskTests, results: Sequence[Result], given: Sequence[str]
) -> tuple[TaskTests, int]:
    """Where a file can be imported today, pytest says what its tests are. This also counts those that pass."""
    skipped = {entry.test for entry in contract.unprotected if entry.reason == "skipped"}
    named = {split_path(text)[1] for text in given}
    asked = [result for result in results if not result.is_subtest]
    # The locked suite skips these here, so no change could make them pass.
    excused = {
        r.id
        for r in asked
        if r.id in skipped and r.outcome == "skipped" and r.file in tests.whole and r.test.name not in named
    }
    required = [r for r in asked if r.id not in excused]
    collected = {result.file for result in results}
    functions = {name: 1 for name in tests.functions if split_path(name)[0] not in collected}
    functions |= Counter(map(function_of, required))
    if not functions:
        cause = f"Every test in {', '.join(given)} is skipped or deselected here."
        raise SetupError("task-no-tests", cause, "Name a test as path::test to require it all the same.")
    failing = {function_of(result) for result in required if result.outcome != "passed"}
    return replace(tests, functions=functions, excused=tuple(sorted(excused))), len(
        set(map(function_of, required)) - failing
    )


def _new_id(records: Sequence[Record], title: str) -> str:
    stem = "-".join(re.findall(r"\w+", title.lower())[:4])[:40] or "task"
    taken = {task.id for task, _ in all_tasks(records)}
    return next(
        name for n in range(1, len(taken) + 2) if (name := stem if n == 1 else f"{stem}-{n}") not in taken
    )


def _differences(context: Context, old: Task | None, new: Task) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What changed, and which of that gives up protection. No hidden test is named."""
    if old is None:
        parts = ", ".join(count(part.count, NOUNS[kind]) for kind, part in new.parts().items())
        allowed = "; special cases are allowed" * new.special_cases
        return (f"added the task {new.id}: {new.title} ({parts}{allowed})",), ()
    changes = [
        f"{new.id}: the {field} is now: {getattr(new, field)[:200]}"
        for field in ("title", "summary")
        if getattr(old, field) != getattr(new, field)
    ]
    lost = []
    if old.special_cases != new.special_cases:
        changes.append(f"{new.id}: special cases are {'now' if new.special_cases else 'no longer'} allowed")
        lost += changes[-1:] if new.special_cases else []
    for kind, noun in NOUNS.items():
        before, after = (dict(_items(context, kind, task.parts().get(kind))) for task in (old, new))
        groups = {
            "added": [item for item in after if item not in before],
            "removed": [item for item in before if item not in after],
            "changed": [item for item in before if item in after and before[item] != after[item]],
        }
        for verb, items in groups.items():
            if items:
                named = "" if kind == "hidden" else f" ({', '.join(items)})"
                changes.append(f"{new.id}: {verb} {count(len(items), noun)}{named}")
                lost += changes[-1:] if verb != "added" else []
        if kind != "cases":
            was, now = (_around_the_tests(context, task.parts().get(kind)) for task in (old, new))
            if files := [path for path in was if now.get(path, was[path]) != was[path]]:
                where = count(len(files), "file") if kind == "hidden" else ", ".join(files)
                changes.append(f"{new.id}: changed what its {noun}s rest on ({where})")
                lost += changes[-1:]
    return tuple(changes or [f"{new.id}: its files moved, or changed outside the tests"]), tuple(lost)


def _around_the_tests(context: Context, part: Part | None) -> dict[str, str]:
    """Each file without its tests and imports: fixtures, constants and data."""

    class Strip(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | None:
            dropped = is_test(node) or isinstance(node, ast.Import | ast.ImportFrom)
            return None if dropped else self.generic_visit(node)

    files = decode(context.store.get(part.blob), TaskTests).files if part else {}
    modules = {path: parse(text.encode("latin-1")) for path, text in files.items() if path.endswith(".py")}
    return files | {
        path: ast.dump(Strip().generic_visit(module)) for path, module in modules.items() if module
    }


def _items(context: Context, kind: str, part: Part | None) -> Iterator[tuple[str, object]]:
    """Each test or case, with what defines it."""
    if part and kind == "cases":
        yield from ((case.name, case) for case in decode(context.store.get(part.blob), Cases).cases)
    elif part:
        tests = decode(context.store.get(part.blob), TaskTests)
        found = {
            path: defined_in(parse(content)) for path, content in tests.contents() if path.endswith(".py")
        }
        for test in tests.functions:
            node = found.get(split_path(test)[0], {}).get(dotted_name(test))
            yield test, node and ast.dump(node)
