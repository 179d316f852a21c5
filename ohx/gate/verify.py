"""One verification. `docs/architecture.md` follows these steps."""

import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.core.codec import to_plain
from ohx.core.contract import Contract
from ohx.core.errors import Untrusted
from ohx.core.evidence import Approval, Confinement, Evidence
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.core.tree import Revision
from ohx.core.verdict import under
from ohx.gate.advance import follow_main
from ohx.gate.anchor import standing_of
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, digest_of, key_for, require_unchanged
from ohx.gate.earlier import history_for, latest_evidence, reusable
from ohx.gate.guard import Guard, approval_under, guard_for
from ohx.gate.options import Options
from ohx.gate.status import invalid_finding, refusal_report, report_of, with_messages, with_warnings
from ohx.gate.watched.watchlist import watchlist
from ohx.git.branches import Branches
from ohx.sandbox.choose import choose_sandbox
from ohx.store.project import Project
from ohx.trust.record import Record

if TYPE_CHECKING:
    from ohx.gate.head_start import HeadStart


def verify(context: Context, target: Target, options: Options, progress: Progress) -> Report:
    def judge(records: Sequence[Record], guard: Guard, target: Target, options: Options) -> Report:
        judged, contract = guard.place.candidate, guard.contract
        approval = approval_under(context, records, guard, judged)
        return verify_against(
            context, project, records, contract, judged, target, approval, options, progress, guard
        )

    # 1. Resolve the change to a tree, and load the contract that holds for it, with what main has gained.
    candidate = context.resolve(target)
    try:
        project = context.project()
        records: Sequence[Record] = project.records()
        guard = guard_for(context, records, candidate, target)
        if guard.owners.terms.follow_url is not None:
            from ohx.gate.follow import follow_upstream

            follow_upstream(context, guard.owners, candidate, options.sandbox, progress)
            records = project.records()
            guard = guard_for(context, records, candidate, target)
        standing = standing_of(context, project, records, candidate.commit)
        if standing.refusal:
            report = refusal_report(standing.refusal, candidate, target, guard.owners)
            return replace(report, warnings=standing.warnings)
        judge_main = functools.partial(judge, options=Options(options.sandbox, jobs=options.jobs))
        records, guard = follow_main(context, project, records, guard, judge_main, options.sandbox, progress)
    except Untrusted as refusal:
        return refusal_report(refusal, candidate, target)  # Nothing is signed on top of a damaged store.
    return with_warnings(context, records, standing, judge(records, guard, target, options), guard)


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
    guard: Guard | None = None,
    head_start: "HeadStart | None" = None,
) -> Report:
    """Hooks, CI and pull requests all come this way. `records` are the project's, already checked."""
    # 2. Compute the key, and check the environment by its content. An old branch is judged as merged.
    tree = guard.tree if guard else candidate
    key = key_for(context, contract, tree)
    try:
        environment = confirm_environment(context, contract, tree.files)

        # 3. The same key in the same sandbox needs no second run.
        evidence = reusable(records, key, options)
        sandbox = choose_sandbox(options.sandbox)
        watched = watchlist(context, records, contract, tree, target, options.decides_merge)
        if guard and guard.conflict:
            findings = (guard.conflict,)
            evidence = Evidence(
                verdict="BLOCKED", key=key, sandbox=Confinement(sandbox.name), findings=findings
            )
        elif evidence and evidence.sandbox.name == sandbox.name and watched.is_answered_by(evidence):
            for blob in evidence.blobs():
                context.store.get(blob)
        else:
            # These are imported late, since a hook that reuses evidence needs none of them.
            from ohx.core.change import Change
            from ohx.gate.claims import with_claims
            from ohx.gate.evidence import gather_evidence
            from ohx.gate.labs import lab_for

            # 4. Run the suites, retry, run the checks, account for each test, and decide.
            started, change = time.monotonic(), Change(contract, tree, context.read)
            change, claims = with_claims(context, change, environment, sandbox, options, progress)
            lab = lab_for(context, change, environment, sandbox, options.jobs, progress, approval)
            if head_start:
                head_start.offer_to(lab)
            history = history_for(context.store, records, key, sandbox.name)
            earlier = () if options.fresh or options.decides_merge else records
            evidence = gather_evidence(
                change, lab, context.store, key, options, history, earlier, watchlist=watched, claims=claims
            )
            if guard and (guard.base or guard.added):
                from ohx.gate.extra_runs import ExtraRuns

                evidence = ExtraRuns(context, guard, history, approval, options, progress).added_to(evidence)

            # 5. The environment must not have changed under the runs.
            require_unchanged(context, contract, tree.files, environment)
            ahead = max((run.seconds for run in lab.runs), default=0)  # A run may have had a head start.
            seconds, awaits = (
                round(max(time.monotonic() - started, ahead), 2),
                change.dependencies.awaits_consent,
            )
            evidence = replace(evidence, seconds=seconds, awaits_packages=awaits)
            added = tuple(lab.admitted)
            evidence = replace(evidence, toolchains=added, toolchains_digest=digest_of(context, added))
    except Untrusted as refusal:
        findings = (invalid_finding(refusal),)
        evidence = Evidence(
            verdict="INVALID", key=key, sandbox=Confinement(options.sandbox), findings=findings
        )

    # 6. Apply the approval, then sign and append, unless this very commit already has this evidence.
    evidence = with_messages(context, contract, under(approval, evidence), target.revision)
    subject, last = candidate.subject(), latest_evidence(records, key)
    if evidence.seen_failing:  # A run that is reused may have been made on another branch.
        position = Branches(context.repository).position(target.revision)
        evidence = replace(evidence, seen_failing=replace(evidence.seen_failing, position=position))
    said = (subject, evidence.approval, evidence.seen_failing)
    if last and evidence.reused_from and (last[0].subject, last[1].approval, last[1].seen_failing) == said:
        return report_of(context, contract, records, candidate, target, last[0], evidence, tree)
    try:
        actor = context.repository.user()
        record = project.append("evidence", subject, to_plain(evidence), blobs=evidence.blobs(), actor=actor)
    except Untrusted as refusal:
        return refusal_report(refusal, candidate, target)
    return report_of(context, contract, records, candidate, target, record, evidence, tree)
