"""Evidence that others can check with no store, no repository and no network."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import from_plain, to_plain
from ohx.core.contract import Terms
from ohx.core.errors import SetupError, Untrusted
from ohx.core.report import Report
from ohx.forge.gate_calls import REPORT_ONLY
from ohx.gate.context import Context, Target
from ohx.gate.status import as_approved, status
from ohx.store import keyring
from ohx.store.migrations import read_evidence
from ohx.store.project import Project
from ohx.trust import signers
from ohx.trust.bundle import NAMESPACE, Contents, open_bundle, seal_bundle
from ohx.trust.dsse import Rejected
from ohx.trust.sshsig import SshKey


class Checked(Struct, frozen=True):
    report: Report
    signer: str  # fingerprints
    owner: str | None  # None: the contract was signed with a store's key
    given_up: tuple[str, ...]
    locked_commit: str  # in CI, the base
    unprotected: int
    report_only: bool = False


def verifier_key(context: Context) -> SshKey:
    return SshKey.from_ed25519(keyring.signer(context.store.layout, "verifier").public.raw)


def export(context: Context, target: Target) -> tuple[Report, bytes | None]:
    """The present verdict, and its bundle unless it has no record."""
    report = status(context, target)
    if report.record is None or report.evidence is None:
        return report, None
    project, evidence = context.project(), report.evidence
    record = next(record for record in project.records() if record.id == report.record)
    subject = {"gitTree": report.tree} | ({"gitCommit": report.commit} if report.commit else {})
    recorded = read_evidence(record.body)
    if (record.subject, recorded.approval, recorded.verdict) != (
        subject,
        evidence.approval,
        evidence.verdict,
    ):
        # The run was for another commit of this tree, or came before the approval.
        body = to_plain(replace(evidence, reused_from=evidence.reused_from or record.id))
        record = project.append(
            "evidence", subject, body, blobs=record.blobs, actor=context.repository.user()
        )
    return replace(report, record=record.id), export_bundle(context, project, record.id, report.warnings)


def export_bundle(
    context: Context,
    project: Project,
    record_id: str,
    warned: Sequence[str] = (),
    *,
    report_only: bool = False,
) -> bytes:
    records = project.records()
    evidence = next((r for r in records if r.id == record_id and r.kind == "evidence"), None)
    if evidence is None:
        raise SetupError(
            "no-evidence", f"This project has no evidence {record_id[:10]}.", "Run `ohx verify`."
        )
    contract = next(record for record in records if record.id == evidence.body["key"]["contract"])
    contracts = [record for record in records[: contract.sequence] if record.kind == "contract"]
    contents = Contents(
        evidence=project.envelope(evidence).decode(),
        contract=project.envelope(contract).decode(),
        warnings=(REPORT_ONLY, *warned) if report_only else tuple(warned),
        report_only=report_only,
        given_up=tuple(lost for record in contracts for lost in record.body["lost"]),
    )
    return seal_bundle(contents, keyring.signer(context.store.layout, "verifier"))


def trusted_keys(text: str) -> list[SshKey]:
    """From a public key file, or an allowed-signers file."""
    now = datetime.now(UTC)
    keys = [entry.key for entry in signers.parse(text) if entry.covers(NAMESPACE) and entry.holds_at(now)]
    return keys + [key for line in text.split("\n") if (key := signers.public_key(line))]


def untrusted(rejected: Rejected) -> Untrusted:
    remedy = "Get the file again, and the key from its owner by another way than the file came."
    return Untrusted(rejected.code, f"The evidence {rejected.reason}.", remedy)


def check_bundle(raw: bytes, trusted: Sequence[SshKey]) -> Checked:
    try:
        bundle = open_bundle(raw, trusted)
    except Rejected as rejected:
        raise untrusted(rejected) from None
    record, evidence = bundle.evidence, read_evidence(bundle.evidence.body)
    report = Report(
        verdict=evidence.verdict,
        commit=record.subject.get("gitCommit"),
        tree=record.subject.get("gitTree", ""),
        contract=bundle.contract.id,
        findings=tuple(as_approved(evidence)),
        evidence=evidence,
        record=record.id,
        time=record.time,
        warnings=bundle.warnings,
    )
    key, terms = bundle.contract.ssh_key, from_plain(bundle.contract.body, Terms)
    owner = key.fingerprint if key else None
    return Checked(
        report,
        bundle.signer.fingerprint,
        owner,
        bundle.given_up,
        terms.commit,
        terms.unprotected,
        bundle.report_only,
    )
