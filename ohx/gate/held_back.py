"""Keep some of a task's cases from the author of the change."""

import hashlib
import hmac
from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace
from pygit2.enums import ObjectType

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.tasks import Case, Cases
from ohx.core.tree import Revision
from ohx.git.objects import size_of
from ohx.git.repository import Repository


def inputs_of(case: Case) -> bytes:
    return encode((case.function, case.args, sorted(case.kwargs.items()), case.command, case.stdin))


def split_cases(
    whole: Cases, number: int, salt: bytes = b"", *, held: Collection[Case] = (), shown: Collection[Case] = ()
) -> tuple[Cases, Cases]:
    """Return the visible cases and those held back. Nobody can repeat the choice without all the cases.

    `held` and `shown` are those of the task's last revision. To draw anew would give away more each time.
    """
    inputs = list(map(inputs_of, whole.cases))
    # A case is no secret if a visible one has the same inputs.
    single = [each for each, times in Counter(inputs).items() if times == 1]
    if number > (most := min(len(single), len(inputs) - 1)):
        raise SetupError(
            "task-broken",
            f"{number} of {len(inputs)} cases cannot be held back: one must stay visible, "
            "and so must those that share their inputs.",
            f"Add cases, or hold back at most {most}.",
        )
    key = hashlib.sha256(salt + encode(whole.cases)).digest()
    secret, known = set(map(inputs_of, held)), set(map(inputs_of, shown))
    single.sort(key=lambda each: (each not in secret, each in known, hmac.digest(key, each, "sha256")))
    chosen = set(single[:number])
    pairs = list(zip(whole.cases, inputs, strict=True))
    return (
        replace(whole, cases=tuple(case for case, each in pairs if each not in chosen)),
        replace(whole, cases=tuple(case for case, each in pairs if each in chosen)),
    )


def require_outside(revision: Revision, cases: Cases) -> None:
    """A warning would not do: reports show the files that a change adds."""
    copies = (path for path, entry in revision.files.items() if entry.oid in cases.files)
    if path := next(iter([*cases.paths, *copies]), None):
        raise SetupError(
            "cases-in-reach",
            f"No case can be held back, since the author can read {path} in the repository.",
            "Move the file out of the repository. If it was ever committed, write new cases.",
        )


def require_unknown_to_git(repository: Repository, cases: Cases) -> None:
    if any(size_of(repository.location, ObjectType.BLOB, oid) is not None for oid in cases.files):
        raise SetupError(
            "cases-in-reach",
            "No case can be held back, since git has a copy of the file: it was committed, staged or stashed.",
            "Write new cases, in a file outside the repository.",
        )
