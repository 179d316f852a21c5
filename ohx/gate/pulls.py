"""Fetch a pull request and its target branch, and find what approves it."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.core.evidence import Approval
from ohx.core.tree import Revision
from ohx.gate.approvals import NOTES
from ohx.gate.context import Context
from ohx.gate.merges import Merge, merge_of
from ohx.gate.signed_approvals import signed_approval
from ohx.git.fetch import Remote
from ohx.git.repository import Repository


class MergeRequest(Struct, frozen=True):
    merge: Merge
    target: str  # in words
    approval: Approval | None
    remarks: list[str]  # why other approvals do not count


def local_request(context: Context, base: str, head: str, files: Sequence[Path]) -> MergeRequest:
    merge = merge_of(context.repository, base, head)
    return MergeRequest(merge, base, *signed_approval(context, merge.head, merge.base, files))


def fetched_request(
    context: Context, name: str, remote_name: str, branch: str | None, files: Sequence[Path]
) -> MergeRequest:
    """`name` is a pull request's number, or a branch."""
    repository = context.repository
    remote = Remote(repository, remote_name)
    number = re.fullmatch(r"[#!]?([0-9]+)", name)
    places = [f"refs/pull/{number[1]}", f"refs/merge-requests/{number[1]}"] if number else []
    heads = [*(f"{place}/head" for place in places)] or [f"refs/heads/{name}"]
    tips = remote.tips(*heads, *(f"{place}/merge" for place in places))
    if (ref := next((ref for ref in heads if ref in tips), None)) is None:
        raise SetupError(
            "unknown-pull-request",
            f"{remote.name} has no {' or '.join(heads)}.",
            "Give the number alone, or a branch, and name the remote that has it with --remote.",
        )
    remote.fetch({ref: tips[ref]})
    # A branch may lie in a contributor's fork, whose main branch is theirs to write.
    home = remote if number or not repository.config("remote.origin.url") else Remote(repository, "origin")
    trial = {ref: oid for ref, oid in tips.items() if ref in [f"{place}/merge" for place in places]}
    if branch and branch.startswith(f"{home.name}/") and not home.tips(f"refs/heads/{branch}"):
        branch = branch.removeprefix(f"{home.name}/")  # As `ohx gate --base` takes it.
    branch = branch or _target(repository, home, trial)
    merge = merge_of(repository, branch_tip(home, branch), tips[ref])
    return MergeRequest(
        merge, f"{home.name}/{branch}", *fetched_approval(context, home, merge.head, merge.base, files)
    )


def branch_tip(remote: Remote, branch: str) -> str:
    ref = f"refs/heads/{branch}"
    if (tip := remote.tips(ref).get(ref)) is None:
        raise SetupError(
            "unknown-branch", f"{remote.name} has no branch {branch!r}.", "Name the target with --base."
        )
    remote.fetch({ref: tip})
    return tip


def _target(repository: Repository, remote: Remote, trial: dict[str, str]) -> str:
    """The default branch, unless the forge's trial merge shows that the target is another."""
    default = remote.default_branch()
    remote.fetch(trial)
    onto = next((parents[0] for oid in trial.values() if (parents := repository.parents(oid))), None)
    if default and (onto is None or repository.is_ancestor(onto, branch_tip(remote, default))):
        return default
    tips = remote.tips("refs/heads/*")
    branches = [ref for ref, oid in tips.items() if oid == onto and ref.startswith("refs/heads/")]
    if len(branches) != 1:
        raise SetupError(
            "unknown-branch",
            f"{remote.name} does not show which branch is the target.",
            "Name it with --base.",
        )
    return branches[0].removeprefix("refs/heads/")


def fetched_approval(
    context: Context, remote: Remote, head: Revision, base: Revision, files: Sequence[Path]
) -> tuple[Approval | None, list[str]]:
    """Also looks in the remote's notes, without putting them in the place of the local ones."""
    try:
        if tip := remote.tips(NOTES).get(NOTES):
            remote.fetch({NOTES: tip})
    except SetupError as refusal:
        found, reasons = signed_approval(context, head, base, files)
        return found, [*reasons, f"The approvals on {remote.name} cannot be read: {refusal.cause}"]
    return signed_approval(context, head, base, files, (remote.name, tip) if tip else None)
