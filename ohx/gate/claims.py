"""Make a task of each task file that a change removes. `docs/ci.md` says what a claim must meet."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.checks.open_tasks import TASK_CHANGED, OpenTask, claimed_tasks
from ohx.core.change import Change
from ohx.core.codec import decode
from ohx.core.contract import Agreement
from ohx.core.environment import Environment
from ohx.core.errors import NotAvailable, SetupError, Untrusted
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.paths import is_below, join, name, relative
from ohx.core.progress import Progress
from ohx.core.runs import Purpose, Request
from ohx.core.tasks import Task, TaskFile, TaskTests
from ohx.core.tree import SYMLINK, Entry, Revision
from ohx.gate import labs
from ohx.gate.claim_origins import Origin, as_of, origin_of, present, revised_since, was_written_since
from ohx.gate.claim_runs import Claim, Claims, with_tasks
from ohx.gate.context import Context
from ohx.gate.hidden_places import HiddenMissing, missing, place_of
from ohx.gate.options import Options
from ohx.gate.task_files import digest_of, kept_apart, located
from ohx.gate.task_runs import TaskSuites
from ohx.lab.sandboxed import ISOLATING_SANDBOX, SandboxLab
from ohx.sandbox.interface import Sandbox
from ohx.suites.pytest.ids import spelt, split_path

HIDDEN_MISSING = Rule("hidden-missing", "invalid")
TASK_TEST_SKIPPED = Rule("task-test-skipped", "note")
# It makes the lab in which a task's tests are tried on the commit that added them.
LabMaker = Callable[[Change], SandboxLab]


def with_claims(
    context: Context,
    change: Change,
    environment: Environment,
    sandbox: Sandbox,
    options: Options,
    progress: Progress,
) -> tuple[Change, Claims]:
    """The change under a contract that also has the tasks which it claims."""

    def lab(tried: Change) -> SandboxLab:
        return labs.lab_for(context, tried, environment, sandbox, 1, progress)

    claims = _claims_of(context, change, lab, options.decides_merge)
    tasks = (*change.contract.terms.tasks, *(claim.task for claim in claims.claimed))
    return with_tasks(change, tasks) if claims.claimed else change, claims


def _claims_of(context: Context, change: Change, lab_for: LabMaker, decides_merge: bool) -> Claims:
    """Away from a merge, the hidden tests may be missing, since the author is not meant to have them."""
    claims = Claims()
    for task in claimed_tasks(change):
        if task.file is None:
            claims.findings.append(_dropped(task, f"its file is malformed: {task.fault}"))
            continue
        origin = origin_of(context.repository, change, task)
        taken = {each.id for each in (*change.contract.terms.tasks, *(c.task for c in claims.claimed))}
        stem = name(task.bundle)
        wanted = replace(task.file, id=task.path if stem in taken else stem)
        then = as_of(origin, change, task)
        try:
            try:
                built = _built(context, task, wanted, origin, then, lab_for)
            except HiddenMissing:
                if decides_merge:
                    raise
                text = f"The hidden tests of {task.path} are not here. They run where the merge is decided."
                claims.gaps.append(HIDDEN_MISSING.gap(text, task.path))
                built = _built(context, task, _in_repository(wanted), origin, then, lab_for)
        except _Unsound as fault:
            claims.findings.append(_dropped(task, str(fault)))
            continue
        replaced = tuple(test for test in built.replaces if not was_written_since(origin, change, test))
        built = replace(built, replaces=replaced)
        both = [_claim(built, then, change, _if_it_fails(task, origin, then, change))]
        both += _as_it_is_now(context, task, built.id, origin, change, lab_for)
        if _only_removes_tasks(change) and not all(_is_done(context, each, lab_for(change)) for each in both):
            claims.findings.append(_dropped(task, "its tests do not pass"))
        else:
            claims.claimed += both
            claims.gaps += _not_required(context, task, built)
    return claims


def _claim(built: Task, then: Agreement, change: Change, note: Finding | None = None) -> Claim:
    judged = Agreement(replace(then.terms, tasks=(built,)), then.inventory)
    return Claim(built, Change(judged, change.candidate, change.read), note)


def _as_it_is_now(
    context: Context, task: OpenTask, task_id: str, origin: Origin, change: Change, lab_for: LabMaker
) -> list[Claim]:
    """No suite runs a bundle or cases, so what the owner added to them would leave with the claim, untried."""
    if (wanted := revised_since(origin, change, task)) is None:
        return []
    origin = Origin(origin.added, present(change))
    then = as_of(origin, change, task)
    try:
        built = _built(context, task, replace(wanted, id=f"{task_id}/now"), origin, then, lab_for)
    except _Unsound:  # They were gutted, and the first version still counts.
        return []
    return [_claim(built, then, change)]


def _not_required(context: Context, task: OpenTask, built: Task) -> list[Gap]:
    """Signing warns of these, and nobody signs a task's file."""
    skipped = decode(context.store.get(built.acceptance.blob), TaskTests).excused if built.acceptance else ()
    text = f"The task does not require the tests that the base skips, such as {', '.join(skipped[:3])}."
    return [TASK_TEST_SKIPPED.gap(text, task.path)] if skipped else []


class _Unsound(Exception):
    """The task's own files are at fault, so no work could meet it."""


def _dropped(task: OpenTask, why: str) -> Finding:
    message = f"The task's file was removed, which would cancel the task, since {why.rstrip('.')}"
    return TASK_CHANGED.finding(
        message, f"Restore {task.path}, unless this change does the task.", path=task.path
    )


def _if_it_fails(task: OpenTask, origin: Origin, then: Agreement, change: Change) -> Finding | None:
    """A refactoring may have left the task's tests behind, which only the owner can tell from a gutting."""
    used = (path for path in sorted(then.locked) if task.has_path(path) or name(path) == "conftest.py")
    if not (edited := [path for path in used if change.base_files.get(path) != then.files[path]]):
        return None
    note = TASK_CHANGED.finding(
        f"The task's tests ran as commit {(origin.revised.commit or '')[:10]} has them, "
        f"not as they were changed since: {', '.join(edited)}",
        "Make those pass. If they are out of date, the task's file has to be edited first, and then the present ones count.",
        path=task.path,
    )
    return replace(note, severity="note")


def _in_repository(task: TaskFile) -> TaskFile:
    apart = kept_apart(task)
    acceptance, cases = (tuple(t for t in given if t not in apart) for given in (task.acceptance, task.cases))
    return replace(task, acceptance=acceptance, cases=cases, hidden=(), hold_back=0, hidden_digest="")


def _built(
    context: Context, task: OpenTask, wanted: TaskFile, origin: Origin, then: Agreement, lab_for: LabMaker
) -> Task:
    """As `ohx contract accept` would have signed it at its origin."""
    from ohx.gate.tasks import build_task  # Most verifications claim nothing, and need none of that.

    has_secrets = bool(kept_apart(wanted))
    with tempfile.TemporaryDirectory(prefix="task-", dir=context.store.cache("drafts")) as scratch:
        top = Path(scratch, "repository")
        wanted = _laid_out(context, task, wanted, origin.revised, top)
        files = {path: Entry(file.mode, file.oid) for path, file in then.files.items()}
        unchanged = Change(then, replace(origin.added, files=files), context.read)
        lab = lab_for(unchanged)
        if (wanted.hidden or wanted.hold_back) and (
            sandbox := lab.launcher.sandbox.name
        ) != ISOLATING_SANDBOX:
            raise Untrusted(
                "hidden-not-run",
                f"The hidden tests of {task.path} need bubblewrap: with the sandbox `{sandbox}`, the code could copy them out.",
                "Judge it on Linux with bubblewrap. `ohx doctor` says whether it works here.",
            )
        try:
            return build_task(context.store, unchanged, top, wanted, lab)
        except NotAvailable:
            raise
        except (SetupError, Untrusted) as refusal:
            if has_secrets:
                # The cause could name a hidden file or test.
                raise Untrusted(
                    "hidden-missing",
                    f"The tests of the task {task.path}, some of them hidden, could not be read or tried.",
                    f"The owner sees why with `ohx contract accept {task.path}`.",
                ) from None
            if isinstance(refusal, Untrusted):
                raise
            raise _Unsound(f"it cannot be judged: {refusal.cause.replace(f'{top}/', '')}") from None


def _laid_out(context: Context, task: OpenTask, wanted: TaskFile, revised: Revision, top: Path) -> TaskFile:
    """Write the task's files below `top`, and return the task with the paths at which they now lie."""
    apart = kept_apart(wanted)

    def found(text: str) -> str:
        path, test = split_path(text)
        path = join(task.folder, path)
        tracked = [file for file in revised.files if is_below(file, path)]
        if tracked:
            # No runner looks into a bundle, so it counts as outside, and its tests are put beside the locked ones.
            root = top.with_name("bundle") if is_below(path, task.bundle) else top
            _write(context, revised, tracked, root)
            place = root / path
        elif text not in apart:
            at = (revised.commit or "")[:10]
            raise _Unsound(f"it names {relative(path, task.folder)}, which its commit ({at}) does not have")
        elif (outside := place_of(context, text)) and os.path.exists(outside):
            place = outside
        else:
            raise missing(task)
        return spelt(str(place), test) if test else str(place)

    places = {text: found(text) for text in (*apart, *wanted.acceptance, *wanted.cases)}
    if wanted.hidden_digest:
        _require_digest(task, wanted.hidden_digest, [located(top, "", places[text]) for text in apart])
    acceptance, hidden, cases = (
        tuple(places[text] for text in given) for given in (wanted.acceptance, wanted.hidden, wanted.cases)
    )
    return replace(wanted, acceptance=acceptance, hidden=hidden, cases=cases)


def _write(context: Context, revision: Revision, paths: Sequence[str], root: Path) -> None:
    for path in paths:
        if revision.files[path].mode != SYMLINK:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(context.repository.read(revision.files[path]))


def _require_digest(task: OpenTask, digest: str, paths: Sequence[Path]) -> None:
    try:
        if digest_of(paths) == digest:
            return
    except SetupError:  # Its cause would name a hidden file.
        pass
    raise Untrusted(
        "hidden-missing",
        f"The hidden tests that are here are not those of the task {task.path}: its `hidden_digest` differs.",
        "Provide them as they were. If the owner changed them, `ohx contract new --out` writes the new digest.",
    )


def _only_removes_tasks(change: Change) -> bool:
    """Such a change offers no work, so the owner may approve it as a cancellation."""
    tasks = claimed_tasks(change)
    return all(
        path not in change.candidate.files and any(task.has_path(path) for task in tasks)
        for path in change.paths
    )


def _is_done(context: Context, claim: Claim, lab: SandboxLab) -> bool:
    """Earlier changes may have done the work. If the visible tests pass, the claim is judged in full."""
    suites = TaskSuites(claim.change, context.store).visible_suites()
    runs = lab.run([Request(suite, Purpose.EXPERIMENT, stage="Trying the task") for suite in suites])
    sessions = [run.session for run in runs]
    return all(each.results and all(r.outcome != "failed" for r in each.results) for each in sessions)
