"""The owner's key: which one signs, and whether it may."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.tree import Revision
from ohx.gate.approvals import signers_text
from ohx.gate.context import Context
from ohx.store import keyring
from ohx.store.ssh_signer import SETTING, SshSigner
from ohx.trust import owners, signers
from ohx.trust.record import Record
from ohx.trust.sshsig import Namespace, SshKey


def configured_signer(
    context: Context, namespace: Namespace, announce: Callable[[str], None]
) -> SshSigner | None:
    """None stands for the store's key. Anyone can edit this setting, so it only says which key to try."""
    named = context.repository.config(SETTING)
    if not named:
        return None
    return SshSigner(context.repository.top / Path(os.path.expanduser(named)), namespace, announce)


def require_authority(records: Sequence[Record], signer: SshSigner | None, namespace: Namespace) -> None:
    contract = owners.newest_contract(records)
    key = signer.key if signer else None
    if contract is None or owners.may_sign(contract, key, namespace, datetime.now(UTC)):
        return
    names = ", ".join(dict.fromkeys(e.principals for e in owners.listed_by(contract) if e.covers(namespace)))
    raise SetupError(
        "owner-key-required",
        f"Only a key in this contract's {signers.PATH} may do this ({names or 'it lists none for that'}), "
        f"and {key.fingerprint if key else 'the key in the store'} is not one.",
        f"The owner names their key with `git config {SETTING} PATH`.",
    )


def require_anchor(
    context: Context, records: Sequence[Record], signer: SshSigner | None, revision: Revision
) -> None:
    """A contract that an SSH key signs must list an owner, in a file that history will remember."""
    if signer is None:
        return
    repository, current = context.repository, owners.newest_contract(records)
    text = signers_text(repository, revision)
    entries = signers.parse(text)
    listed = owners.owner_keys(entries)
    handing_over = current is not None and current.ssh_key is not None and listed
    if signer.key not in listed and not handing_over:
        line = signers.line_for(repository.user(), signer.key, (owners.CONTRACT, owners.APPROVAL))
        raise SetupError(
            "owner-key-unlisted",
            f"{signers.PATH} does not list the key in {SETTING} as an owner's. Its line is:\n{line}",
            f"Add that line to {signers.PATH}, commit it, and run this again.",
        )
    if revision.commit is None and text != signers_text(
        repository, repository.commit("HEAD", measured=False)
    ):
        raise SetupError(
            "owner-key-uncommitted",
            f"{signers.PATH} is not committed as it stands, so nothing outside the store would remember it.",
            "Commit it, and run this again.",
        )
    stored = keyring.public_keys(context.store.layout).values()
    exposed = {SshKey.from_ed25519(key.raw) for key in stored}
    for entry in entries:
        if entry.key in exposed and (entry.covers(owners.CONTRACT) or entry.covers(owners.APPROVAL)):
            raise SetupError(
                "store-key-listed",
                f"{signers.PATH} still lists a key from the store, with which anyone in this account can sign.",
                f"Remove the line that has {entry.key.text}, commit, and run this again.",
            )
