"""Replay commits that are already merged, and find those that no gate ever passed."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.core.evidence import Approval
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.core.verdict import combined
from ohx.gate.bases import anchor, project_folder
from ohx.gate.context import Context
from ohx.gate.merges import Merge, judge_merge
from ohx.gate.options import Options
from ohx.gate.signed_approvals import signed_approval
from ohx.sandbox.choose import choose_sandbox


class Replayed(Struct, frozen=True):
    commit: str
    parent: str
    subject: str
    evidence: str | None  # the READY record that this commit's tree had before, never a replay's
    report: Report | None
    refusal: SetupError | None = None  # why there is no report


def replay(context: Context, tip: str, last: int, options: Options, progress: Progress) -> Iterator[Replayed]:
    """Newest first. Each first-parent commit is judged with its parent as the contract."""
    repository = context.repository
    commit = repository.resolve(tip)
    root = repository.root_commit(commit)
    ready = _ready_records(
        context, root, project_folder(repository.commit(commit, measured=False), repository.prefix)
    )
    choose_sandbox(options.sandbox)  # One refusal, not one for each commit.
    pairs: list[tuple[str, str]] = []
    while len(pairs) < last and (parents := repository.parents(commit)):
        pairs.append((commit, parents[0]))
        commit = parents[0]

    for number, (commit, parent) in enumerate(pairs):

        def show(
            stage: str, done: int = 0, total: int = 0, at: int = number, name: str = commit[:10]
        ) -> None:
            progress(f"{name}  {stage}", at, len(pairs))

        show("Starting")
        evidence, report, refusal = None, None, None
        try:
            revision = repository.commit(commit)
            evidence = ready.get(revision.content)
            merge = Merge(repository.commit(parent), revision, revision)
            approval = _approval(context, merge)
            report = judge_merge(context, merge, approval, options, show, purpose="history", root=root).report
        except SetupError as raised:
            refusal = raised
        yield Replayed(commit, parent, repository.subject(commit), evidence, report, refusal)


def _approval(context: Context, merge: Merge) -> Approval | None:
    """Of the commit, or of the branch that it merged, if merging was all that it did."""
    repository = context.repository
    assert merge.head.commit
    approval, _ = signed_approval(context, merge.head, merge.base)
    parents = repository.parents(merge.head.commit)
    if len(parents) == 2:
        with suppress(SetupError):  # A conflict was resolved by hand.
            found, _ = signed_approval(context, repository.commit(parents[1]), merge.base)
            if found and repository.merged(*parents).content == merge.result.content:
                return combined(approval, found)
    return approval


def _ready_records(context: Context, root: str, folder: str) -> dict[str, str]:
    """By the tree's content, so that evidence survives a squash or a rebase that gives the same files."""
    gated = [project for project in context.store.projects() if anchor("gate", root) in project.anchors]
    return {
        record.body["key"]["content"]: record.id
        for project in (*context.projects(), *gated)
        if project.prefix == folder
        for record in project.records()
        if record.kind == "evidence" and record.body["verdict"] == "READY"
    }
