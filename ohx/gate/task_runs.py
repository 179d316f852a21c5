"""Run what the open tasks demand: acceptance tests, hidden tests and black-box cases."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.attempts import attempt_findings, new_attempts
from ohx.checks.python.gaming.check import WatchedRun
from ohx.checks.python.gaming.task_signs import is_asked_for
from ohx.checks.registry import apply_gaming_rules
from ohx.core.change import Change, Observed
from ohx.core.codec import decode
from ohx.core.contract import Contract, LockedFile
from ohx.core.errors import SetupError, Untrusted
from ohx.core.findings import Finding
from ohx.core.paths import is_below, parent, relative
from ohx.core.results import Result, Run
from ohx.core.review import HiddenRun, Score, TaskResult
from ohx.core.tasks import Cases, Task, TaskTests
from ohx.core.tree import FILE
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.lab.reconcile import run_findings
from ohx.store.store import Store
from ohx.suites.cases import run_cases
from ohx.suites.pytest.own_tests import own_test_side

# A task asks for new behaviour, which may well be a special case or keep state.
_ONLY_SUSPECT = ("answer-hard-coded", "answers-differ")
_MOST_CASE_FINDINGS = 50
# The others share memory or ports with the machine, through which the change could copy hidden tests out.
HIDING_SANDBOX = "bubblewrap"


class TaskRuns(Struct):
    results: list[TaskResult] = []
    findings: list[Finding] = []
    executions: dict[str, Execution] = {}  # never a hidden run
    hidden: list[HiddenRun] = []
    limited: bool = False


class Tried(Struct, frozen=True):
    execution: Execution
    failed: set[str]  # of the signed functions
    findings: list[Finding]


def judge_tasks(change: Change, runs: Runs, store: Store, visible_pass: bool) -> TaskRuns:
    found, tasks = TaskRuns(), change.contract.terms.tasks
    for task in tasks:
        result, before = TaskResult(id=task.id, title=task.title, summary=task.summary), len(found.findings)
        visible = decode(store.get(task.acceptance.blob), TaskTests) if task.acceptance else None
        if visible:
            tried, name = try_tests(change, runs, store, visible), f"acceptance:{task.id}"
            found.executions[name] = tried.execution
            found.findings += [*tried.findings, *_edited(change, visible)]
            total = len(visible.functions)
            result = replace(result, acceptance=Score(total - len(tried.failed), total, name))
        if task.cases:
            result = replace(result, cases=_cases(change, runs, store, task, found))
        if task.hidden:
            hidden = decode(store.get(task.hidden.blob), TaskTests)
            hidden = replace(hidden, files=(visible.files if visible else {}) | hidden.files)
            fine = visible_pass and all(f.severity == "note" for f in found.findings[before:])
            result = replace(result, hidden=_hidden(change, runs, store, task, hidden, fine, found))
        found.results.append(result)
    return found


def try_tests(change: Change, runs: Runs, store: Store, tests: TaskTests, hidden: bool = False) -> Tried:
    """A run of its own, watched as closely as the locked one."""
    change = change.under(_with_tests(change.contract, store, tests))
    watched = WatchedRun(
        change, runs.limited_to(change, {*tests.whole, *map(_file_of, tests.functions)}, hidden)
    )
    execution = watched.run(None)
    run = execution.runs[0]
    findings = list(run_findings(change.contract, replace(run, collection=()), "task's"))
    failed = set()
    for function, finding in _failures(change.contract, tests, run):
        failed.add(function)
        findings += [finding] if finding not in findings and not run.interruption else []
    if run.contradictions or run.interruption or any(f.severity == "invalid" for f in findings):
        failed = failed or set(tests.functions)
    findings += (
        attempt_findings(new_attempts([("hidden", execution.ledger)], change.contract.suite.usual_attempts))
        if hidden
        else ()
    )
    theirs = set(own_test_side(change))
    source = "".join(
        (change.after(path) or b"").decode("latin-1") for path in watched.source.paths if path not in theirs
    )
    signs = tuple(sign for sign in run.signs if not is_asked_for(sign, tests.files, source))
    execution = replace(execution, runs=[replace(run, signs=signs)])
    gaming = watched.findings(
        execution, {_id_of(change.contract, f) for f in tests.functions.keys() - failed}
    )
    for finding in apply_gaming_rules(change, Observed(gaming=gaming)):
        findings.append(
            replace(finding, severity="note", detail="") if finding.rule in _ONLY_SUSPECT else finding
        )
    return Tried(execution, failed, findings)


def _with_tests(contract: Contract, store: Store, tests: TaskTests) -> Contract:
    """The contract as if these were its only tests, and had passed."""
    suite, added = contract.suite, {}
    for path, text in tests.files.items():
        content = text.encode("latin-1")
        added[path] = LockedFile(FILE, git_id(content), store.put(content))
    baseline = tuple(Result(_id_of(contract, name), _file_of(name), "passed") for name in tests.functions)
    suite = replace(
        suite,
        files=suite.files | added,
        locked=suite.locked.union(added),
        baseline=baseline,
        unprotected=(),
        checks={},
    )
    return replace(contract, suite=suite, overlay=frozenset(added))


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def function_of(result: Result) -> str:
    """As a task names it: from the top of the repository, where pytest's ids start at its own root."""
    return f"{result.file}::{result.parent.partition('::')[2].partition('[')[0]}"


def _id_of(contract: Contract, function: str) -> str:
    layout = contract.terms.layout
    root = layout.folder if layout.pytest_config is None else parent(layout.pytest_config)
    return relative(function, root) if is_below(function, root) else function


def _file_of(function: str) -> str:
    return function.partition("::")[0]


def _failures(contract: Contract, tests: TaskTests, run: Run) -> Iterator[tuple[str, Finding]]:
    """Anything but a pass fails: a task's test may not skip itself, or lose a case."""

    def failure(file: str, test: str, why: str, result: Result | None = None) -> Finding:
        return Finding(
            rule="acceptance-failed",
            path=file,
            line=result.line if result else None,
            message=f"{test} {why}",
            detail=result.text if result else "",
            remedy="Change the code so that the test passes.",
            test=test,
        )

    cases, broken = defaultdict(list), {result.file: result for result in run.collection}
    for result in run.results:
        cases[function_of(result)].append(result)
    # Syntax misses inherited and generated tests. They count against a signed function, of their file if it has one.
    stand_in = dict.fromkeys(tests.whole, next(iter(tests.functions)))
    stand_in |= {_file_of(f): f for f in tests.functions if _file_of(f) in stand_in}
    unsigned = [f for f in (*cases, *(f"{file}::" for file in broken)) if _file_of(f) in stand_in]
    for function, fewest in (dict.fromkeys(unsigned, 0) | tests.functions).items():
        file = _file_of(function)
        signed = function if function in tests.functions else stand_in[file]
        ran = [result for result in cases[function] if result.id == result.parent]
        if not ran and (error := broken.get(file)):
            why = "cannot be collected" if error.outcome == "failed" else "is skipped"
            yield signed, failure(file, error.id, why, error)
        elif len(ran) < fewest:
            why = f"has {len(ran)} cases, not {fewest}" if ran else "did not run"
            yield signed, failure(file, _id_of(contract, function), why)
        for result in cases[function]:
            if result.outcome != "passed" and not (
                result.outcome == "skipped" and result.id in tests.excused
            ):
                why = "fails" if result.outcome == "failed" else f"is {result.outcome}, which is not a pass"
                yield signed, failure(file, result.id, why, result)


def _edited(change: Change, tests: TaskTests) -> Iterator[Finding]:
    for path, text in tests.files.items():
        if path in change.paths and change.after(path) not in (None, text.encode("latin-1")):
            message = "This differs from the task's signed copy, which ran in its place"
            yield Finding(rule="acceptance-edited", severity="note", path=path, message=message)


def _hidden(
    change: Change,
    runs: Runs,
    store: Store,
    task: Task,
    tests: TaskTests,
    visible_pass: bool,
    found: TaskRuns,
) -> Score:
    """Only a count of the signed functions leaves this function: the run itself could encode more in any other."""
    if (sandbox := runs.bench.sandbox.name) != HIDING_SANDBOX:
        found.findings.append(
            Finding(
                rule="hidden-not-run",
                severity="invalid",
                message=f"The hidden tests of the task {task.id} did not run: they need bubblewrap, "
                f"and with the sandbox `{sandbox}` the change could copy them out",
                remedy="Verify on Linux with bubblewrap. `ohx doctor` says whether it works here.",
            )
        )
        return Score(0, len(tests.functions))
    try:
        tried = try_tests(change, runs, store, tests, hidden=True)
    except Untrusted as refusal:
        cause = "The sandbox of the hidden tests did not start, or was lost."
        raise Untrusted(refusal.code, cause, refusal.remedy) from None
    except SetupError as refusal:
        cause = f"The hidden tests of the task {task.id} could not be run."
        remedy = "Try again. If it lasts, the owner sees why on signing them again."
        raise SetupError(refusal.code, cause, remedy) from None
    run, total = tried.execution.runs[0], len(tests.functions)
    gamed = any(f.severity != "note" and f.rule != "acceptance-failed" for f in tried.findings)
    failed = len(tried.failed) or (total if gamed else 0)
    output = tried.execution.output.decode(errors="replace")
    found.hidden.append(HiddenRun(task.id, run.results, tuple(tried.findings), output))
    found.limited |= bool(run.interruption and run.interruption.by_limit)
    if failed:
        count = f"{failed} of {total} hidden {'test' if total == 1 else 'tests'} of the task {task.id} failed"
        found.findings.append(
            Finding(
                rule="hidden-failed",
                message=f"The change passes the visible tests and fails the hidden ones: {count}"
                if visible_pass
                else count,
                remedy="Solve the task for every input, not only for those of the visible tests.",
            )
        )
    return Score(total - failed, total)


def _cases(change: Change, runs: Runs, store: Store, task: Task, found: TaskRuns) -> Score:
    assert task.cases
    signed, name = decode(store.get(task.cases.blob), Cases), f"cases:{task.id}"
    execution = try_cases(change, runs, store, signed)
    found.executions[name], results = execution, execution.runs[0].results
    failed = [result for result in results if result.outcome != "passed"]
    found.limited |= any("`test_timeout`" in r.text or "it gave no result" in r.text for r in failed)
    found.findings += [
        Finding(
            rule="case-failed",
            message=f"The case {result.id} fails",
            detail=result.text,
            remedy="Change the code so that it gives the expected result.",
            test=result.id,
        )
        for result in failed[:_MOST_CASE_FINDINGS]
    ]
    return Score(len(results) - len(failed), len(results), name)


def try_cases(change: Change, runs: Runs, store: Store, signed: Cases) -> Execution:
    """Without any test or cases file, since the answers stand there."""
    away, ids = {*own_test_side(change), *change.contract.suite.locked, *signed.paths}, set(signed.files)
    for task in change.contract.terms.tasks:
        away |= decode(store.get(task.acceptance.blob), TaskTests).files.keys() if task.acceptance else set()
        other = decode(store.get(task.cases.blob), Cases) if task.cases else signed
        away, ids = away.union(other.paths), ids.union(other.files)
    files = {
        path: source
        for path, source in runs.locked_files.items()
        if path not in away and (isinstance(source, tuple) or source.oid not in ids)
    }
    return run_cases(runs.bench, files, signed.cases, change.candidate.content)
