"""The change that a job of GitHub Actions is about, and what approves it."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.tree import Revision
from ohx.core.verdict import combined
from ohx.forge.actions import ActionsJob, MergeGroup, PullRequest
from ohx.forge.api import Api
from ohx.forge.reviews import github_approval
from ohx.gate.context import Context
from ohx.gate.merges import merge_of
from ohx.gate.pulls import MergeRequest, branch_tip, fetched_approval
from ohx.git.fetch import Remote, token_settings


def event_request(
    context: Context, job: ActionsJob, api: Api, token: str, files: Sequence[Path], base_commit: str | None
) -> MergeRequest:
    change, repository = job.change, context.repository
    if change is None:
        raise SetupError(
            "no-change",
            "This job's event is about no pull request and no merge queue.",
            "Run it on `pull_request`, `pull_request_review` or `merge_group`, or give --base.",
        )
    # A checkout that kept its credentials has them already, and GitHub refuses two.
    kept = repository.config(f"http.{job.server.rstrip('/')}/.extraheader")
    remote = Remote(repository, "origin", {} if kept else token_settings(job.server, token))
    head: Revision | None
    if isinstance(change, PullRequest):
        # The event's own base commit can be behind the branch.
        target, base = change.base.ref, branch_tip(remote, change.base.ref)
        if base_commit:
            base = _on_branch(context, base_commit, base, target)
        remote.fetch({f"refs/pull/{change.number}/head": change.head.sha})
        merge = merge_of(repository, base, change.head.sha)
        head = merge.head
    else:
        remote.fetch({change.head_ref: change.head_sha})
        target, merge = "the merge queue", merge_of(repository, change.base_sha, change.head_sha)
        head = _queued_head(context, remote, change, merge.result)
    request = MergeRequest(merge, target, *fetched_approval(context, remote, merge.head, merge.base, files))
    if head is not None and head.commit != merge.head.commit:
        approval, reasons = fetched_approval(context, remote, head, merge.base, files)
        request = MergeRequest(merge, target, combined(request.approval, approval), reasons)
    return with_reviews(request, job, api, head.commit) if head and head.commit else request


def with_reviews(request: MergeRequest, job: ActionsJob, api: Api, head: str) -> MergeRequest:
    if job.change is None or job.change.number is None:
        return request
    approval, reasons = github_approval(api, job.repository, job.change.number, head)
    return replace(
        request, approval=combined(request.approval, approval), remarks=[*request.remarks, *reasons]
    )


def _on_branch(context: Context, commit: str, tip: str, branch: str) -> str:
    """The base gives the contract, so it must be a commit that the target branch has had."""
    if not re.fullmatch(r"[0-9a-f]{40}", commit) or not context.repository.is_ancestor(commit, tip):
        raise SetupError(
            "unknown-branch",
            f"--base-commit {commit} is not the full id of a commit on {branch}.",
            "If the branch was rewritten, re-run all jobs.",
        )
    return commit


def _queued_head(context: Context, remote: Remote, group: MergeGroup, result: Revision) -> Revision | None:
    """The pull request's head, if merging it is all that the queue's commit does. Its approval then holds."""
    ref = f"refs/pull/{group.number}/head"
    try:
        if group.number is None or (head := remote.tips(ref).get(ref)) is None:
            return None
        remote.fetch({ref: head})
        merge = merge_of(context.repository, group.base_sha, head)
    except SetupError:
        return None
    return merge.head if merge.result.content == result.content else None
