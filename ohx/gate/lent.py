"""Hold lent files to what they were at locking. No diff shows an edit to one, and it could make a test pass."""

import hashlib
import hmac
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ohx.core import rules
from ohx.core.change import Change
from ohx.core.codec import encode
from ohx.core.contract import Terms
from ohx.core.environment import NATIVE
from ohx.core.findings import Finding
from ohx.core.ledger import Footprint
from ohx.core.paths import ancestors
from ohx.core.runs import Run
from ohx.environments.digests import digest_files
from ohx.gate.context import Context
from ohx.lab.loans import Loan, find_loans
from ohx.store import keyring
from ohx.store.store import Store

# For each entry of `lend`, a digest of each file, by its path from there.
Digests = dict[str, dict[str, str]]
_CODE = (".py", ".pyc", ".pth", *NATIVE)
_STORE = ""  # No entry is empty. This one tells whether two sets of digests were made with one store's key.
_SHOWN = 8


def lent_digests(loans: Sequence[Loan], store: Store) -> Digests:
    """They are keyed, so that a reader of the contract cannot try guesses at a password."""
    if not loans:
        return {}
    key = keyring.keyed_digest(store.layout, b"lend").encode()

    def keyed(text: str) -> str:
        return hmac.new(key, os.fsencode(text), "sha256").hexdigest()[:32]

    found = {_STORE: {"": keyed("")}}
    for loan in loans:
        files = {str(file.relative_to(loan.path)): file for file in loan.files}
        links = {
            name: f"a link to {file.readlink()}"
            for name, file in files.items()
            if file.is_symlink() and (loan.in_repository or file != loan.path)
        }
        cache = store.cache("stat") / f"lent-{hashlib.sha256(os.fsencode(loan.path)).hexdigest()[:32]}"
        digests = digest_files({name: str(file) for name, file in files.items() if name not in links}, cache)
        if not loan.is_absent:
            found[loan.entry] = {name: keyed(digest) for name, digest in (digests | links).items()}
    return found


def lent_digest(context: Context, terms: Terms) -> str:
    """One digest of all that is lent, for the key of evidence. Empty if the settings lend nothing."""
    loans = find_loans(terms.settings.lend, context.repository, terms.layout.folder, context.store.home)
    digests = lent_digests(loans, context.store)
    return hashlib.sha256(encode(digests)).hexdigest() if digests else ""


def lent_changes(before: Digests, after: Digests) -> list[str]:
    """For the owner who accepts a new contract."""
    entries = (entry for entry in after if entry != _STORE and entry in before)
    return [f"{entry}, which is lent, changed" for entry in entries if before[entry] != after[entry]]


def absent_loans(loans: Sequence[Loan]) -> Iterator[str]:
    for loan in loans:
        if loan.is_absent:
            where = "this checkout has no git-ignored" if loan.in_repository else "this machine has no"
            yield f"`lend` names {loan.entry}, but {where} file or folder there, so the tests ran without it."


def lent_findings(
    change: Change, loans: Sequence[Loan], runs: Sequence[Run], store: Store, top: Path
) -> Iterator[Finding]:
    if not loans:
        return
    terms = change.contract.terms
    for text in absent_loans(loans):
        if text not in terms.hints:
            yield rules.LENT_ABSENT.finding(
                text, "If tests need it, create or download it, and verify again."
            )
    locked, now = change.contract.inventory.lent, lent_digests(loans, store)
    brought = change.candidate.files.keys() & change.paths
    # What services and hidden tests read may be in none of these runs' ledgers.
    footprint = None if terms.settings.services or terms.tasks else _footprint(runs)
    for loan in loans:
        folder = str(loan.path.relative_to(top)) if loan.in_repository else loan.entry
        before, after = (
            {
                os.path.normpath(f"{folder}/{name}"): digest
                for name, digest in side.get(loan.entry, {}).items()
            }
            for side in (locked, now)
        )
        changed = set[str]()
        if after and locked.get(_STORE) != now.get(_STORE):
            yield rules.LENT_UNCHECKED.finding(
                f"The contract was made with another store, so ohx cannot tell whether {loan.entry} has changed."
            )
        elif not loan.is_absent:
            changed = _differences(loan, before, after)
        if loan.in_repository:
            # The change's own file, or its link further up, would take the place of a lent one.
            changed |= {path for path in before | after if not brought.isdisjoint(ancestors(path))}
            if footprint and not footprint.sees(changed, changed & (before.keys() ^ after.keys())):
                continue
        if shown := sorted(changed):
            more = f" and {len(shown) - _SHOWN} more" if shown[_SHOWN:] else ""
            yield rules.LENT_CHANGED.finding(
                f"Lent files are not as they were at locking: {', '.join(shown[:_SHOWN])}{more}",
                "Put them back as they were at locking. If you did not change them, say so.",
            )


def _differences(loan: Loan, before: Mapping[str, str], after: Mapping[str, str]) -> set[str]:
    names = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    if loan.in_repository or not loan.folders:
        return names
    # Other projects fill and empty a shared cache.
    return {name for name in names & after.keys() if name in before or name.endswith(_CODE)}


def _footprint(runs: Sequence[Run]) -> Footprint | None:
    """What all the watched runs asked of their trees. None if some of that is not known."""
    found = Footprint()
    ledgers = [run.ledger for run in runs if run.ledger]
    for ledger in ledgers:
        if ledger.footprint is None:
            return None
        found |= ledger.footprint
    return found if ledgers else None
