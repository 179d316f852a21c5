"""Replay commits that are already merged, and find those that no gate ever passed."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ohx.core.codec import from_plain
from ohx.core.contract import Terms
from ohx.core.errors import Refusal, SetupError
from ohx.core.evidence import Approval
from ohx.core.progress import Progress
from ohx.core.replay import Replayed
from ohx.core.verdict import combined
from ohx.gate.bases import anchor, project_folder
from ohx.gate.context import Context
from ohx.gate.merges import Judged, Merge, judge_merge
from ohx.gate.options import Options
from ohx.gate.signed_approvals import signed_approval
from ohx.sandbox import signals
from ohx.sandbox.choose import choose_sandbox
from ohx.trust.record import Record


class Replay:
    """Each first-parent commit is judged with its parent as the contract."""

    def __init__(
        self,
        context: Context,
        tip: str,
        last: int,
        options: Options,
        as_refusal: Callable[[Exception], Refusal | None],
    ) -> None:
        """`as_refusal` explains an error, or gives None for a bug in ohx."""
        self._context, self._options, self._as_refusal = context, options, as_refusal
        repository = context.repository
        commit = repository.resolve(tip)
        self._root = repository.root_commit(commit)
        folder = project_folder(repository.commit(commit, measured=False), repository.prefix)
        records = _gate_records(context, self._root, folder)
        self.uses_ohx = any(record.kind in ("contract", "evidence") for record in records)
        # By the tree's content, so that evidence survives a squash or a rebase that gives the same files.
        self._ready = {
            record.body["key"]["content"]: record.id
            for record in records
            if record.kind == "evidence" and record.body["verdict"] == "READY"
        }
        choose_sandbox(options.sandbox)  # One refusal, not one for each commit.
        self.commits: list[str] = []  # newest first
        while len(self.commits) < last and (parents := repository.parents(commit)):
            self.commits.append(commit)
            commit = parents[0]

    def judge(self, commit: str, progress: Progress) -> Replayed:
        """Whatever goes wrong with this commit is returned, so that the others are still judged."""
        context, repository = self._context, self._context.repository
        replayed = Replayed(commit, repository.parents(commit)[0], repository.subject(commit))
        try:
            revision = repository.commit(commit)
            replayed = replace(replayed, evidence=self._ready.get(revision.content))
            merge = Merge(repository.commit(replayed.parent), revision, revision)
            approval = _approval(context, merge)
            judged = judge_merge(
                context, merge, approval, self._options, progress, purpose="history", root=self._root
            )
            return replace(replayed, report=judged.report, terms=_terms(judged))
        except Exception as error:
            if signals.received():
                raise  # An import may have turned the interruption into another error.
            return replace(replayed, refusal=self._as_refusal(error) or _crash(error))


def _crash(error: Exception) -> Refusal:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return SetupError(
        "replay-crashed",
        f"ohx failed with {error!r}, at {Path(frame.filename).name}:{frame.lineno}.",
        "This is a bug in ohx, and says nothing about the commit. Please report it.",
    )


def _terms(judged: Judged) -> Terms | None:
    records = judged.project.records() if judged.project else ()
    found = next((record for record in records if record.id == judged.report.contract), None)
    return from_plain(found.body, Terms) if found else None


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


def _gate_records(context: Context, root: str, folder: str) -> list[Record]:
    """Those of `init`, `verify`, `gate` and `pr`. A replay's own are not among them."""
    gated = [project for project in context.store.projects() if anchor("gate", root) in project.anchors]
    return [
        record
        for project in (*context.projects(), *gated)
        if project.prefix == folder
        for record in project.records()
    ]
