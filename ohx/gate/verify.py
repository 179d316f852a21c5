"""One verification. The steps are numbered to be read beside THREAT_MODEL.md."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from ohx.checks.disclosures import with_commit_messages
from ohx.core.codec import to_plain
from ohx.core.contract import Contract
from ohx.core.errors import Untrusted
from ohx.core.evidence import Approval, Confinement, Evidence
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.core.tree import Revision
from ohx.core.verdict import under
from ohx.gate.anchor import standing_of
from ohx.gate.approvals import approval_for
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, key_for, load_contract
from ohx.gate.options import Options
from ohx.gate.status import invalid_finding, latest_evidence, refusal_report, report_of, with_warnings
from ohx.sandbox.choose import choose_sandbox, likely_sandbox
from ohx.sandbox.interface import Sandbox
from ohx.store.project import Project
from ohx.trust.record import Record


def verify(context: Context, target: Target, options: Options, progress: Progress) -> Report:
    # 1. Resolve the candidate to a tree, and load the contract through the one function that checks it.
    candidate = context.resolve(target)
    try:
        project = context.project()
        records = project.records()
        contract = load_contract(context, records)
        if contract.terms.follow_url is not None:
            from ohx.gate.follow import follow_upstream

            follow_upstream(context, contract, candidate, options.sandbox, progress)
            records = project.records()
            contract = load_contract(context, records)
    except Untrusted as refusal:
        return refusal_report(refusal, candidate, target)  # Nothing is signed on top of a damaged store.
    standing = standing_of(context, project, records, candidate.commit)
    if standing.refusal:
        return replace(
            refusal_report(standing.refusal, candidate, target, contract), warnings=standing.warnings
        )
    approval = approval_for(context, records, candidate)
    report = verify_against(
        context, project, records, contract, candidate, target, approval, options, progress
    )
    return with_warnings(context, records, standing, report)


def verify_against(
    context: Context,
    project: Project,
    records: Sequence[Record],
    contract: Contract,
    candidate: Revision,
    target: Target,
    approval: Approval | None,
    options: Options,
    progress: Progress,
) -> Report:
    """The path that hooks, CI and pull requests share. `records` are the project's, already checked."""
    try:
        evidence = under(approval, _evidence(context, contract, candidate, records, options, progress))
    except Untrusted as refusal:
        key, findings = key_for(context, contract, candidate), (invalid_finding(refusal),)
        evidence = Evidence(
            verdict="INVALID", key=key, sandbox=Confinement(options.sandbox), findings=findings
        )

    evidence = with_commit_messages(
        evidence, context.repository, contract.terms.commit, target.revision or "HEAD"
    )

    # 6. Sign and append, unless this very commit already has this evidence.
    subject = candidate.subject()
    last = latest_evidence(records, evidence.key)
    if (
        last
        and (last[0].subject, last[1].approval) == (subject, evidence.approval)
        and evidence.reused_from in (last[0].id, last[1].reused_from or "-")
    ):
        return report_of(context, contract, records, candidate, target, last[0], evidence)
    try:
        record = project.append(
            "evidence", subject, to_plain(evidence), blobs=evidence.blobs(), actor=context.repository.user()
        )
    except Untrusted as refusal:
        return refusal_report(refusal, candidate, target)
    return report_of(context, contract, records, candidate, target, record, evidence)


def _evidence(
    context: Context,
    contract: Contract,
    candidate: Revision,
    records: Sequence[Record],
    options: Options,
    progress: Progress,
) -> Evidence:
    started, key = time.monotonic(), key_for(context, contract, candidate)
    last = None if options.fresh or options.mutation else latest_evidence(records, key)
    if last and options.decides_merge and not last[1].exact:
        last = None

    # 2. Check the environment by content.
    environment = confirm_environment(context, contract, candidate.files)

    # 3. The same tree, contract, environment, sandbox and ohx need no second run.
    sandbox = None
    if last and (last[1].reusable or (last[1].stopped_early and options.verdict_only)):
        sandbox = choose_sandbox(options.sandbox)
        if last[1].sandbox.name == sandbox.name:
            for blob in last[1].blobs():
                context.store.get(blob)
            return replace(last[1], reused_from=last[1].reused_from or last[0].id)

    # 4. In a sandbox, run the locked tests and, each apart, the candidate's own, the tasks' and the other checks.
    #    Apply the rules, and compute the verdict.
    from ohx.core.change import Change
    from ohx.gate.examine import examine
    from ohx.gate.runs import Runs

    def examined(sandbox: Sandbox) -> Evidence:
        change, earlier = (
            Change(contract, candidate, context.read),
            () if options.fresh or options.decides_merge else records,
        )
        return examine(
            change,
            Runs(context, change, environment, sandbox),
            context.store,
            key,
            earlier,
            options,
            progress,
        )

    likely = sandbox or likely_sandbox(
        options.sandbox, contract.terms.sandbox.name if contract.terms.sandbox else None
    )
    try:
        evidence = examined(likely or choose_sandbox(options.sandbox))
    except Untrusted as refusal:
        if sandbox or not likely or refusal.code != "sandbox-not-started":
            raise
        evidence = examined(choose_sandbox(options.sandbox))

    # 5. The environment must not have changed under the run.
    confirm_environment(context, contract, candidate.files)
    return replace(evidence, seconds=round(time.monotonic() - started, 2))
