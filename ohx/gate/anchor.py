"""Notice when a contract was started anew behind the owner's back.

Whoever has a shell can replace the whole store, so the memory of who the owner is lies in the
repository: the first committed allowed-signers file that names one.
"""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from ohx.core.errors import SetupError, Untrusted
from ohx.gate.approvals import NOTES
from ohx.gate.context import Context
from ohx.git.notes import read_note
from ohx.git.repository import Repository
from ohx.git.versions import versions
from ohx.store.project import Project
from ohx.store.ssh_signer import SETTING
from ohx.trust import owners, portable, signers
from ohx.trust.dsse import Rejected
from ohx.trust.record import Record
from ohx.trust.sshsig import SshKey

CONTRIBUTOR = "ohx.contributor"
# Who vouches, and for whom.
_Word = tuple[SshKey, set[SshKey]]


class Standing(Struct, frozen=True):
    warnings: tuple[str, ...]  # what every report must say about the project's records
    refusal: Untrusted | None  # why no verdict may rest on them


def warnings(
    context: Context, project: Project, records: Sequence[Record], commit: str | None
) -> tuple[str, ...]:
    return standing_of(context, project, records, commit).warnings


def standing_of(
    context: Context, project: Project, records: Sequence[Record], commit: str | None
) -> Standing:
    """`commit` is the one that is judged."""
    said, disowned = [], []
    if chains := project.set_aside_chains():
        times = "" if len(chains) == 1 else f" {len(chains)} times"
        said.append(
            f"Earlier records were set aside by `ohx store reset`{times}, "
            "so this contract was not compared with those before it."
        )
    try:
        disowned = not_the_owners(context.repository, records, _tips(context.repository, commit))
    except SetupError as error:
        said.append(
            f"The history of {signers.PATH} cannot be read, so the owner is unconfirmed: {error.cause}"
        )
    if not disowned or _is_contributor(context.repository):
        return Standing((*said, *disowned), None)
    refusal = Untrusted(
        "contract-disowned",
        "This repository names an owner, who did not sign this contract.",
        f"The owner names their key with `git config {SETTING} PATH`, and runs `ohx accept`. "
        f"A contributor who locked the tests for their own use runs `git config {CONTRIBUTOR} true`.",
    )
    return Standing((*said, *disowned), refusal)


def _is_contributor(repository: Repository) -> bool:
    return (repository.config(CONTRIBUTOR) or "").lower() in ("true", "yes", "on", "1")


def not_the_owners(repository: Repository, records: Sequence[Record], tips: Sequence[str]) -> list[str]:
    """Why the history of `tips` disowns the newest contract. Empty if it does not."""
    contract = owners.newest_contract(records)
    if contract is None:
        return []
    words: list[_Word] = [
        (record.ssh_key, owners.owner_keys(owners.listed_by(record)))
        for record in records
        if record.kind == "contract" and record.ssh_key
    ]
    founding, owned = {}, set[str]()
    for version in versions(repository, tips, signers.PATH):
        entries = signers.parse(version.content.decode(errors="replace"))
        keys, inherited = owners.owner_keys(entries), not owned.isdisjoint(version.parents)
        if keys or inherited:
            owned.add(version.commit)
        if keys and not inherited:
            founding[version.commit] = entries
        elif keys:
            words += [(approver, keys) for approver in _approvers(repository, version.commit)]
    # A merged, unrelated history can bring a second founder. Each must vouch for the signer.
    for first, entries in founding.items():
        if contract.ssh_key not in _vouched_for(owners.owner_keys(entries), words):
            names = ", ".join(dict.fromkeys(e.principals for e in entries if e.covers(owners.CONTRACT)))
            signer = contract.ssh_key.fingerprint if contract.ssh_key else "the key in the store"
            return [
                f"This contract is not the owner's. It was signed on {contract.time[:10]} with {signer}, "
                f"but commit {first[:10]} named the owner in {signers.PATH}: {names[:200]}."
            ]
    return []


def _tips(repository: Repository, commit: str | None) -> list[str]:
    tips = [commit] if commit else []
    for name in ("HEAD", *repository.upstream_refs()):
        with suppress(SetupError):  # a bare repository's HEAD may name no branch
            tips.append(repository.resolve(name))
    return tips


def _approvers(repository: Repository, commit: str) -> list[SshKey]:
    found = []
    for approval in portable.split((read_note(repository, NOTES, commit) or b"")[: portable.MOST_BYTES]):
        with suppress(Rejected):
            found.append(portable.signer_of(approval, commit))
    return found


def _vouched_for(founders: set[SshKey], words: Sequence[_Word]) -> set[SshKey]:
    trusted = set(founders)
    while more := {key for speaker, keys in words if speaker in trusted for key in keys} - trusted:
        trusted |= more
    return trusted
