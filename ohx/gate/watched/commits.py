"""Where a merge is decided, the store may be new. The change's own commits still have its earlier tests."""

from ohx.core.change import Change
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.sightings import Sighting
from ohx.core.tree import Revision
from ohx.gate.context import Context
from ohx.gate.watched.record import tests_of
from ohx.gate.watched.watchlist import Watched
from ohx.git.branches import Branches

_MOST_COMMITS = 100


def earlier_versions(context: Context, contract: Contract, head: str) -> tuple[Watched, ...]:
    """The last commit of each version of the tests but the head's, newest first."""
    repository, base = context.repository, contract.terms.commit
    if not repository.has_commit(base):
        return ()
    commits = Branches(repository).commits(repository.resolve(head), base)[:_MOST_COMMITS]
    if len(commits) < 2:
        return ()

    def version(commit: str) -> tuple[Revision, Sighting]:
        revision, fork = repository.commit(commit), repository.merge_base(commit, base)
        ours, shared = revision.files, repository.commit(fork or base, measured=False).files
        paths = [path for path in sorted({*ours, *shared}) if ours.get(path) != shared.get(path)]
        return revision, tests_of(Change(contract, revision, context.read), paths)

    found, known = [], []
    for commit in commits:
        try:
            revision, sighting = version(commit)
        except SetupError:  # A partial clone may lack it, and the change is judged without it.
            continue
        if (sighting.tests, sighting.settings) not in known:
            known.append((sighting.tests, sighting.settings))
            if commit != commits[0] and any(sighting.tests.values()):
                found.append(Watched(commit, sighting, commit=revision))
    return tuple(found)
