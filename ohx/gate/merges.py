"""Judge what merging a change would give, with its base as the contract. CI, `pr` and `history` share this."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import to_plain
from ohx.core.contract import Contract
from ohx.core.errors import ForeignEnvironment, SetupError, Untrusted
from ohx.core.evidence import Approval, Evidence
from ohx.core.paths import has_python, is_below
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.core.tree import Revision
from ohx.core.verdict import under
from ohx.environments.interpreter import written_in
from ohx.gate.bases import Purpose, base_contract, base_project, project_folder, save
from ohx.gate.broken_base import Breakage, contract_or_last
from ohx.gate.context import Context, Target
from ohx.gate.contracts import key_for
from ohx.gate.head_start import HeadStart
from ohx.gate.hidden_places import hidden_folder
from ohx.gate.options import Options
from ohx.gate.status import as_approved, refusal_report, report_of, with_messages
from ohx.gate.verify import verify_against
from ohx.git.repository import Repository
from ohx.lab.sandboxed import ISOLATING_SANDBOX
from ohx.sandbox.choose import choose_sandbox
from ohx.store.project import Project


class Merge(Struct, frozen=True):
    base: Revision
    head: Revision
    result: Revision


class Judged(Struct, frozen=True):
    report: Report
    project: Project | None  # holds the report's record


def merge_of(repository: Repository, base: str, head: str) -> Merge:
    ours, theirs = repository.resolve(base), repository.resolve(head)
    if repository.is_ancestor(theirs, ours):
        # READY here would pass every change of a job that checked out the wrong commit.
        raise SetupError(
            "nothing-to-merge",
            f"{head} ({theirs[:10]}) is already part of {base}, so there is no change to judge.",
            "Name the change's commit, and the branch that it is to join. `ohx history` judges merged commits.",
        )
    return Merge(repository.commit(ours), repository.commit(theirs), repository.merged(ours, theirs))


def judge_merge(
    context: Context,
    merge: Merge,
    approval: Approval | None,
    options: Options,
    progress: Progress,
    *,
    purpose: Purpose = "gate",
    root: str | None = None,
    saved: bytes | None = None,
) -> Judged:
    """`approval` is for the head. `root`, the first commit, saves finding it again. `saved`: a baseline."""
    target, sandbox = Target(merge.head.commit), choose_sandbox(options.sandbox)
    has_room = options.exact and options.jobs > 1 and sandbox.name == ISOLATING_SANDBOX
    head_start = HeadStart(context, merge.result, sandbox) if has_room else None
    try:
        project, contract, breakage = contract_for(
            context, merge, purpose, root, options, progress, saved, head_start
        )
        if breakage:
            return _judge_mend(
                context, project, contract, breakage, merge, approval, options, progress, purpose
            )
        records = project.records()
    except Untrusted as refusal:
        return Judged(replace(refusal_report(refusal, merge.result, target), commit=merge.head.commit), None)
    report = verify_against(
        context,
        project,
        records,
        contract,
        merge.result,
        target,
        approval,
        options,
        progress,
        None,
        head_start,
    )
    if report.evidence:
        # As recorded: what a report says of upstream branches is about an owner's contract.
        report = replace(report, findings=tuple(as_approved(report.evidence)))
    return Judged(replace(report, commit=merge.head.commit, base=merge.base.commit, upstream=None), project)


def _judge_mend(
    context: Context,
    project: Project,
    contract: Contract,
    breakage: Breakage,
    merge: Merge,
    approval: Approval | None,
    options: Options,
    progress: Progress,
    purpose: Purpose,
) -> Judged:
    """`contract` is that of the last commit that gave one."""
    repository, terms, target = context.repository, contract.terms, Target(merge.head.commit)
    apart = base_project(context, "mend", repository.root_commit(terms.commit), terms.layout.folder)
    foreign = _foreign_files(repository, merge) if purpose == "gate" else []
    earlier, sandbox = repository.commit(terms.commit), choose_sandbox(options.sandbox)
    copy = base_contract(context, apart, earlier, foreign, sandbox, progress, save(contract))
    report = verify_against(
        context, apart, apart.records(), copy, merge.result, target, approval, options, progress
    )
    if report.evidence is None:
        return Judged(replace(report, commit=merge.head.commit), None)
    evidence = replace(report.evidence, key=key_for(context, contract, merge.result), reused_from=None)
    return concluded(context, project, contract, breakage, merge, approval, evidence)


def concluded(
    context: Context,
    project: Project,
    contract: Contract,
    breakage: Breakage | None,
    merge: Merge,
    approval: Approval | None,
    evidence: Evidence,
) -> Judged:
    """Sign evidence that was put together here, as from shards."""
    warnings: tuple[str, ...] = ()
    if breakage:
        from ohx.gate import mending

        mending.require_mended(evidence, breakage)
        evidence = mending.as_a_mend(context, contract, breakage, merge.result, evidence)
        warnings = (mending.in_words(contract, breakage),)
    evidence = with_messages(context, contract, under(approval, evidence), merge.head.commit)
    subject, actor = merge.result.subject(), context.repository.user()
    record = project.append("evidence", subject, to_plain(evidence), blobs=evidence.blobs(), actor=actor)
    report = report_of(context, contract, (), merge.result, Target(merge.head.commit), record, evidence)
    report = replace(report, base=merge.base.commit)
    findings = tuple(as_approved(evidence))
    return Judged(
        replace(report, findings=findings, commit=merge.head.commit, upstream=None, warnings=warnings),
        project,
    )


def contract_for(
    context: Context,
    merge: Merge,
    purpose: Purpose,
    root: str | None,
    options: Options,
    progress: Progress,
    saved: bytes | None,
    head_start: HeadStart | None = None,
) -> tuple[Project, Contract, Breakage | None]:
    def contract_of(base: Revision) -> Contract:
        try:
            return base_contract(context, project, base, foreign, sandbox, progress, saved, head_start)
        except BaseException:
            if head_start:
                head_start.abandon()
            raise

    repository = context.repository
    assert merge.base.commit
    hidden_folder(context)  # A wrong one is refused here, so that the base is not blamed for it.
    # Commits that are already merged are judged in the owner's checkout, which of course has them.
    foreign = _foreign_files(repository, merge) if purpose == "gate" else []
    try:
        folder = project_folder(merge.base, repository.prefix)
        project = base_project(context, purpose, root or repository.root_commit(merge.base.commit), folder)
        sandbox = choose_sandbox(options.sandbox)
        contract, breakage = contract_or_last(context, merge.base, contract_of)
        if purpose == "gate":
            _require_dependencies(contract)
    except SetupError as refusal:
        if isinstance(refusal, ForeignEnvironment):
            raise
        # Otherwise it reads as the change's fault.
        cause = f"The base ({merge.base.commit[:10]}) gives no contract. {refusal.cause}"
        raise SetupError(refusal.code, cause, refusal.remedy) from refusal
    return project, contract, breakage


def baseline_of(context: Context, rev: str, sandbox: str, progress: Progress) -> bytes:
    """For later gates on this base to reuse."""
    repository = context.repository
    commit = repository.resolve(rev)
    base = repository.commit(commit)
    project = base_project(
        context, "gate", repository.root_commit(commit), project_folder(base, repository.prefix)
    )
    foreign = [] if repository.bare else sorted(_differences(base, repository.staged()))
    return save(base_contract(context, project, base, foreign, choose_sandbox(sandbox), progress))


def _require_dependencies(contract: Contract) -> None:
    """Nobody reads a green job, so one with no environment must not pass on the few tests that need none."""
    files = (file for baseline in contract.baselines.values() for file in baseline.collection)
    unloaded = {file.id: file.file for file in files if file.outcome == "failed"}
    entries = [entry for entry in contract.unprotected if entry.test in unloaded]
    lacking = [entry for entry in entries if has_python([unloaded[entry.test]])]
    for folder in (each.need.folder for each in contract.terms.toolchains if each.lacks_packages):
        if entry := next(
            (e for e in entries if e not in lacking and is_below(unloaded[e.test], folder)), None
        ):
            raise SetupError(
                "environment-missing",
                f"The packages of {folder or 'the project'} are not here, and {entry.test} does not load: {entry.cause}",
                "Commit a lock file that ohx can install from (docs/languages.md).",
            )
    if lacking and contract.terms.environment.is_fallback:
        raise SetupError(
            "environment-missing",
            "The project has no environment here, and ohx's own lacks what its tests need, "
            f"as in {lacking[0].test}: {lacking[0].cause}",
            "List the tests' dependencies in a requirements file or a lock file, or make a .venv from the base's files.",
        )


def comes_from_change(repository: Repository, merge: Merge, file: Path) -> bool:
    """Whether the change, if it is checked out, wrote this file or a link on the way to it."""
    return written_in(file.absolute(), repository.top, _foreign_files(repository, merge)) is not None


def _foreign_files(repository: Repository, merge: Merge) -> list[str]:
    """If any of the change is checked out: every path at which the checkout differs from the base."""
    if repository.bare:
        return []
    base, head = merge.base, merge.head
    assert base.commit and head.commit
    current, staged = repository.resolve("HEAD"), repository.staged()
    shared = repository.merge_base(current, head.commit)
    has_its_commits = shared is not None and not repository.is_ancestor(shared, base.commit)
    is_old_base = staged.commit is not None and repository.is_ancestor(current, base.commit)
    # A squash, or a merge that is not committed yet.
    has_its_files = not is_old_base and any(
        staged.files.get(path) in (merge.result.files.get(path), head.files.get(path))
        for path in _differences(base, merge.result)
    )
    if not (has_its_commits or has_its_files):
        return []
    return sorted(_differences(base, staged) | _differences(base, repository.commit(current, measured=False)))


def _differences(one: Revision, other: Revision) -> set[str]:
    return {p for p in one.files.keys() | other.files.keys() if one.files.get(p) != other.files.get(p)}
