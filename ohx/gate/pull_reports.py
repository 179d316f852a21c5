"""Find the report of a pull request again. Its evidence is in the chain of its base, not in the owner's."""

from collections.abc import Iterator, Sequence

from ohx.core.errors import NoContract
from ohx.core.report import Report
from ohx.gate.context import Context, Target
from ohx.gate.status import as_approved, earlier_report, status, unrun_code
from ohx.store.contracts import load_contract
from ohx.store.migrations import read_evidence
from ohx.store.project import Project
from ohx.trust.record import Record

# Each empty file is named for a head commit, a project and a record. It only points at signed evidence.
_CACHE = "pull-requests"


def remember(context: Context, head: str, project: Project, record: str) -> None:
    (context.store.cache(_CACHE) / f"{head}.{project.folder.name}.{record}").touch()


def present_report(context: Context, target: Target) -> Report:
    """The owner's contract comes first. Where it has nothing to say of a named commit, `ohx pr` may have."""

    def of_pull_request() -> Report | None:
        head = context.resolve(target).commit if target.revision else None
        return _newest(context, head=head) if head else None

    try:
        report = status(context, target)
    except NoContract:
        if found := of_pull_request():
            return found
        raise
    return (of_pull_request() if report.verdict == "STALE" else None) or report


def report_of_record(context: Context, prefix: str) -> Report:
    return (_newest(context, record=prefix) if prefix else None) or earlier_report(context, prefix)


def _newest(context: Context, *, head: str = "", record: str = "") -> Report | None:
    """Return the newest that `ohx pr` made for this head commit, or whose record begins so."""
    found = list(_reports(context, head, record))
    return max(found, key=lambda each: each[0])[1] if found else None


def _reports(context: Context, head: str, prefix: str) -> Iterator[tuple[tuple[str, int], Report]]:
    for pointer in (context.store.layout.caches / _CACHE).glob(f"{head}*.*.*"):
        commit, folder, wanted = pointer.name.split(".", 2)
        if not (wanted.startswith(prefix) and context.repository.has_commit(commit)):
            continue
        for project in (each for each in context.store.projects() if each.folder.name == folder):
            records = project.records()
            for record in (each for each in records if each.id == wanted and each.kind == "evidence"):
                yield (record.time, record.sequence), _report(context, commit, records, record)


def _report(context: Context, head: str, records: Sequence[Record], record: Record) -> Report:
    evidence = read_evidence(record.body)
    contract = load_contract(context.store, [each for each in records if each.id == evidence.key.contract])
    warning = (
        f"`ohx pr` gave this verdict at {record.time}, for {head[:10]} merged into its target "
        f"branch as that was then ({contract.terms.commit[:10]}). It says nothing of your own contract."
    )
    return Report(
        verdict=evidence.verdict,
        commit=head,
        tree=record.subject["gitTree"],
        contract=evidence.key.contract,
        findings=tuple(as_approved(evidence)),
        evidence=evidence,
        record=record.id,
        time=record.time,
        unprotected=contract.unprotected,
        quarantine=contract.terms.settings.quarantine,
        warnings=(warning,),
        base=contract.terms.commit,
        unrun_code=unrun_code(context, evidence),
    )
