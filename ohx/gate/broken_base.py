"""Find the contract for a merge: the base's or, if the base is broken, that of the last commit that gave one."""

from collections.abc import Callable

from msgspec import Struct

from ohx.core.contract import Contract
from ohx.core.errors import BrokenTree, SetupError
from ohx.core.tree import Revision
from ohx.environments.recipe import read_recipe
from ohx.gate.context import Context
from ohx.gate.environments import project_files
from ohx.git.repository import Repository

MOST_COMMITS = 20
# These come from the commit's files alone. With any other refusal the machine may be at fault.
_OF_THE_FILES = (
    "no-tests",
    "settings-bad-value",
    "settings-broken",
    "settings-twice",
    "settings-unknown-key",
    "settings-unknown-rule",
)


class Breakage(Struct, frozen=True):
    """Why a base gives no contract."""

    base: str
    code: str
    cause: str
    remedy: str


def contract_or_last(
    context: Context, base: Revision, contract_of: Callable[[Revision], Contract]
) -> tuple[Contract, Breakage | None]:
    assert base.commit
    found = _attempt(base, contract_of)
    if isinstance(found, BrokenTree):
        found = _attempt(base, contract_of)  # A run that the machine killed looks the same, but only once.
    if not isinstance(found, SetupError) and found.terms.protected:
        return found, None
    earlier = _last_sound(context.repository, base.commit, contract_of)
    if earlier and not _lacks_a_package(context, earlier, base):
        why = found if isinstance(found, SetupError) else _nothing_passes(found)
        return earlier, Breakage(base.commit, why.code, why.cause, why.remedy)
    if isinstance(found, SetupError):
        raise found
    return found, None  # A project may begin with tests that are all red.


def _attempt(revision: Revision, contract_of: Callable[[Revision], Contract]) -> Contract | SetupError:
    """A refusal is returned if the commit is at fault, and raised if the machine may be."""
    try:
        return contract_of(revision)
    except SetupError as refusal:
        if isinstance(refusal, BrokenTree) or refusal.code in _OF_THE_FILES:
            return refusal
        raise


def _last_sound(
    repository: Repository, commit: str, contract_of: Callable[[Revision], Contract]
) -> Contract | None:
    """It follows first parents, since the other commits were never the branch's own."""
    for _ in range(MOST_COMMITS):
        if not (parents := repository.parents(commit)):
            break
        commit = parents[0]
        try:
            found = _attempt(repository.commit(commit), contract_of)
        except SetupError:
            break  # This commit may be sound, so no older one may stand in.
        if not isinstance(found, SetupError) and found.terms.protected:
            return found
    return None


def _lacks_a_package(context: Context, earlier: Contract, base: Revision) -> bool:
    """Whether the base asks for a new package that the machine's environment lacks, and so may not be broken."""
    terms = earlier.terms
    environment, folder = terms.environment, terms.layout.folder

    def needs(revision: Revision) -> set[str | None]:
        files = project_files(context, revision.files, revision.content, folder)
        return {need.name for need in read_recipe(files, terms.settings, environment.python_version).needs}

    if environment.built_by_uv:
        return False
    try:
        new = needs(base) - needs(context.repository.commit(terms.commit))
    except SetupError:
        return False
    return any(name not in environment.packages for name in new)


def _nothing_passes(contract: Contract) -> SetupError:
    examples = "".join(f"\n  {each.test}: {each.cause or each.reason}" for each in contract.unprotected[:5])
    return SetupError("no-passing-tests", f"No test passes:{examples}", "Mend what the tests report.")
