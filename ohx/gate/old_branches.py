"""Judge an old branch as merged, so that it neither dodges a newer test nor is blamed for lacking one."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ohx.core.findings import Finding
from ohx.core.tree import Entry, LockedFile, MadeFile, Revision, Source
from ohx.gate.context import Context
from ohx.gate.guard import Guard
from ohx.git.three_way import Files, three_way

_NAMED = 5


def as_merged(context: Context, guard: Guard, lacking: Sequence[str]) -> Guard:
    """A commit that main no longer has is not merged. Its tests still hold for the revision as it is."""
    repository, place = context.repository, guard.place
    files: Files = place.candidate.files
    merged: list[str] = []
    for commit in filter(place.is_on_main, lacking):
        forks = [fork for each in (place.head, *merged) if (fork := repository.merge_base(each, commit))]
        if not forks:
            continue
        fork = next((f for f in forks if all(repository.is_ancestor(o, f) for o in forks)), forks[0])
        theirs: Files = repository.commit(commit, measured=False).files
        if commit == guard.contract.terms.commit:
            theirs = guard.contract.files  # The owner may have locked files that were not committed yet.
        result = three_way(repository.commit(fork, measured=False).files, files, theirs, context.read)
        if result.conflicts:
            return replace(guard, conflict=_conflict(commit, result.conflicts))
        files = result.files
        merged.append(commit)
    if not merged or (tree := assembled(context, files)).files == place.candidate.files:
        return guard
    branch = place.main.branch if place.main else "main"
    remark = f"This was judged as merged with {branch} at {merged[-1][:10]}, whose tests are newer."
    return replace(guard, tree=tree, remarks=(*guard.remarks, remark))


def assembled(context: Context, files: Mapping[str, Source]) -> Revision:
    def readable(file: Source) -> Entry | MadeFile:
        if not isinstance(file, LockedFile):
            return file
        entry = Entry(file.mode, file.oid)
        return entry if context.repository.has_blob(file.oid) else MadeFile(file.mode, context.read(file))

    return context.repository.assembled({path: readable(file) for path, file in files.items()})


def _conflict(commit: str, paths: Sequence[str]) -> Finding:
    named = ", ".join(paths[:_NAMED]) + (f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else "")
    return Finding(
        rule="branch-behind",
        path=paths[0],
        message=f"This branch is older than the guarded tests, and conflicts with their commit in {named}",
        remedy=f"Merge or rebase onto the branch that has commit {commit[:10]}, and resolve the conflicts.",
    )
