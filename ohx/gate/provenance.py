"""Say where blocking test changes came from, when the author of the change did not make them.

This only words the report. Local refs can be moved by anyone, so it never changes a verdict.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.core.tree import Revision
from ohx.git.repository import Repository


def explain(
    repository: Repository, contract: Contract, candidate: Revision, findings: Sequence[Finding]
) -> tuple[tuple[Finding, ...], str | None]:
    """The findings to show, and the upstream branch whose acceptance would lift some of them."""
    try:
        return _explain(repository, contract, candidate, findings)
    except SetupError:  # A partial clone may lack the history; the verdict stands without it.
        return tuple(findings), None


def _explain(
    repository: Repository, contract: Contract, candidate: Revision, findings: Sequence[Finding]
) -> tuple[tuple[Finding, ...], str | None]:
    changed = set(contract.changes(candidate.files)) if findings else set()
    paths = {
        f.path for f in findings if f.severity == "block" and f.approvable and f.path and f.path in changed
    }
    locked_commit = contract.terms.commit
    if not paths or not repository.has_commit(locked_commit):
        return tuple(findings), None
    head = candidate.commit or repository.resolve("HEAD")

    def untouched_since(commit: str) -> set[str]:
        files = repository.commit(commit, measured=False).files
        return {path for path in paths if files.get(path) == candidate.files.get(path)}

    fork = repository.merge_base(head, locked_commit)
    if fork is not None and fork != locked_commit and (behind := untouched_since(fork)):
        others = (finding for finding in findings if finding.path not in behind or not finding.approvable)
        return (_behind(sorted(behind), locked_commit), *others), None
    for branch in repository.upstream_refs():
        shared = repository.merge_base(head, repository.resolve(branch))
        newer = shared not in (None, locked_commit) and repository.is_ancestor(locked_commit, shared or "")
        if shared and newer and (pulled := untouched_since(shared) - untouched_since(locked_commit)):
            return tuple(
                _pulled(f, branch) if f.path in pulled and f.approvable else f for f in findings
            ), branch
    return tuple(findings), None


def _behind(paths: Sequence[str], locked_commit: str) -> Finding:
    named = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
    return Finding(
        rule="branch-behind",
        path=paths[0],
        message=f"This branch is older than the contract: it never had the locked version of {named}",
        remedy=f"Merge or rebase onto the branch that has commit {locked_commit[:10]}.",
    )


def _pulled(finding: Finding, branch: str) -> Finding:
    return replace(
        finding, message=f"{finding.message} (this came from the upstream branch {branch})", remedy=""
    )
