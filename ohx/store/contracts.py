"""The one door to a contract: nothing else makes a `Contract`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ohx.core.codec import from_plain, to_plain
from ohx.core.contract import Agreement, Contract, Terms
from ohx.core.errors import no_contract
from ohx.store.migrations import read_inventory
from ohx.store.project import Project
from ohx.store.store import Store
from ohx.trust.keys import Signer
from ohx.trust.record import Record


def load_contract(store: Store, records: Sequence[Record]) -> Contract:
    """The newest contract of a checked chain. Raises `Untrusted` if any protected copy was touched."""
    record = next((record for record in reversed(records) if record.kind == "contract"), None)
    if record is None:
        raise no_contract()
    return _opened(store, from_plain(record.body, Terms), record.id)


def load_followed(store: Store, owners: Contract, terms: Terms) -> Contract:
    """A baseline from a `main` record. Evidence under it still names the owner's contract."""
    return _opened(store, terms, owners.id)


def _opened(store: Store, terms: Terms, record_id: str) -> Contract:
    contract = Contract(terms, read_inventory(store.get(terms.suite), terms), record_id)
    for file in (*(contract.files[path] for path in contract.locked), *contract.generated.values()):
        if file.blob:
            store.get(file.blob)
    return contract


def sign_contract(
    project: Project,
    agreement: Agreement,
    subject: Mapping[str, str],
    actor: str,
    *,
    more: Mapping[str, Any] = {},
    with_copies: bool = True,
    check: Callable[[tuple[Record, ...]], None] | None = None,
    signer: Signer | None = None,
) -> Contract:
    """`more` is signed beside the terms. Without copies, the contract names evidence and nothing can run under it."""
    terms = agreement.terms
    blobs = blobs_of(agreement) if with_copies else {terms.suite}
    body = to_plain(terms) | more
    record = project.append("contract", subject, body, blobs=blobs, actor=actor, check=check, signer=signer)
    return Contract(terms, agreement.inventory, record.id)


def blobs_of(agreement: Agreement) -> set[str]:
    terms, files = agreement.terms, (*agreement.files.values(), *agreement.generated.values())
    parts = (part.blob for task in terms.tasks for part in task.parts().values())
    return {terms.suite, terms.environment.manifest, *(file.blob for file in files if file.blob), *parts}
