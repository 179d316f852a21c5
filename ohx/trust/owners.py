"""Who may sign for the owner. Once an SSH key has signed a contract, only the keys that it lists may."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ohx.trust import signers
from ohx.trust.record import Record
from ohx.trust.sshsig import Namespace, SshKey

CONTRACT: Namespace = "ohx-contract"
APPROVAL: Namespace = "ohx-approval"
NAMESPACES = {"contract": CONTRACT, "approval": APPROVAL}


def newest_contract(records: Sequence[Record]) -> Record | None:
    return next((record for record in reversed(records) if record.kind == "contract"), None)


def listed_by(contract: Record) -> list[signers.Allowed]:
    """The allowed-signers file of the locked tree."""
    return signers.parse(str(contract.body.get("signers", "")))


def owner_keys(entries: Sequence[signers.Allowed]) -> set[SshKey]:
    return {entry.key for entry in entries if entry.covers(CONTRACT)}


def may_sign(contract: Record | None, key: SshKey | None, namespace: Namespace, time: datetime) -> bool:
    """Under `contract`. A `key` of None is the store's own."""
    if contract is None or contract.ssh_key is None:
        return True
    return signers.principal(listed_by(contract), key, namespace, time) is not None


def signed_at(record: Record) -> datetime:
    try:
        return datetime.fromisoformat(record.time).astimezone(UTC)
    except (ValueError, OverflowError):
        return datetime.max.replace(tzinfo=UTC)
