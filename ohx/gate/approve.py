"""Sign an approval of one change to the tests."""

import functools
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.binding import Binding, ProjectName
from ohx.core.change import Change
from ohx.core.codec import to_plain
from ohx.core.errors import NoContract, SetupError, Untrusted
from ohx.core.evidence import Approval
from ohx.core.findings import Finding
from ohx.core.losses import Cause
from ohx.core.progress import Progress
from ohx.core.verdict import under
from ohx.gate.approvals import NOTES, trusted_base
from ohx.gate.approved_files import bind, footprint_of
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment
from ohx.gate.guard import guard_for
from ohx.gate.labs import lab_for
from ohx.gate.losses import causes_of
from ohx.gate.merges import judge_merge, merge_of
from ohx.gate.options import Options
from ohx.gate.owners import require_authority
from ohx.gate.verify import verify
from ohx.git.notes import read_note, write_note
from ohx.sandbox.choose import choose_sandbox
from ohx.store import keyring
from ohx.store.contracts import load_contract
from ohx.store.ssh_signer import SshSigner
from ohx.trust import owners, portable, signers, sshsig
from ohx.trust.record import Record


class ApprovalRequest(Struct, frozen=True):
    """What the owner is asked to sign."""

    commit: str
    tree: str
    contract: str
    given_up: tuple[Finding, ...]
    remaining: tuple[Finding, ...]  # these block even with an approval
    project: ProjectName
    binding: Binding | None  # None if it can hold for this one commit only
    causes: tuple[Cause, ...]  # what is given up, as it is shown


class Signed(Struct, frozen=True):
    portable: str
    signers_line: str | None  # None where the locked tree lists the key already


def request(
    context: Context,
    target: Target,
    base: str | None,
    signer: SshSigner | None,
    options: Options,
    progress: Progress,
) -> ApprovalRequest:
    """With `base`, what is given up is what `ohx gate` finds on merging the commit into it."""
    revision = context.resolve(target)
    commit = revision.commit
    if commit is None:
        raise SetupError(
            "not-committed",
            "An approval is given for a commit, and the working tree has changes that are not committed.",
            "Commit them, or name a commit, as in `ohx approve-tests HEAD`.",
        )
    if not context.projects() and not context.repository.is_shallow():
        # `pr` and `gate` lead here, and need no contract themselves.
        raise NoContract(
            "no-contract",
            "This repository has no contract yet, so nothing can show what the commit gives up.",
            "With the target branch checked out, not the change, run `ohx init --lock-tests`. Then try again.",
        )
    records, repository = context.project().records(), context.repository
    require_authority(records, signer, owners.APPROVAL)
    if base is None:
        report = verify(context, Target(commit), options, progress)
    else:
        merge = merge_of(repository, base, commit)
        gated = judge_merge(context, merge, None, replace(options, decides_merge=True), progress)
        report = gated.report
    if report.verdict == "INVALID" or report.evidence is None:
        why = next(finding for finding in report.findings if finding.severity == "invalid")
        raise Untrusted(why.rule, f"No approval lifts this: {why.message}", why.remedy)
    blocking = [finding for finding in report.evidence.findings if finding.severity == "block"]
    given_up = tuple(finding for finding in blocking if finding.approvable)
    if blocking and under(Approval(commit, "", ""), report.evidence).approval is None:
        raise SetupError(
            "nothing-to-approve",
            f"With an approval, commit {commit[:10]} would have no passing test from a sandbox to show."
            if given_up
            else f"An approval would lift nothing that blocks commit {commit[:10]}: {blocking[0].message}",
            f"`ohx report {commit[:10]}` shows what to fix.",
        )
    if base is None:
        records = context.project().records()
        guard = guard_for(context, records, revision, Target(commit))
        contract, judged = guard.contract, guard.tree
        main, shared = guard.place.main, guard.place.shared_tip
        confirmed = [shared] if shared and main and main.url else []
        start = trusted_base(repository, records, revision, [guard.base_commit, *confirmed])
    else:
        assert gated.project
        contract = load_contract(
            context.store, [r for r in gated.project.records() if r.id == report.contract]
        )
        judged, start = merge.result, repository.merge_base(repository.resolve(base), commit)
    change, binding = Change(contract, judged, context.read), None
    if given_up and start:
        environment = confirm_environment(context, contract, judged.files)
        lab = lab_for(context, change, environment, choose_sandbox(options.sandbox), options.jobs, progress)
        footprint = footprint_of(change, given_up, lab)
        binding = bind(change, given_up, footprint, revision, repository.commit(start), repository.read)
    project = ProjectName(repository.root_commit(commit), context.project().prefix)
    causes = tuple(causes_of(change, given_up))
    remaining = tuple(finding for finding in blocking if not finding.approvable)
    newest = load_contract(context.store, records).id
    return ApprovalRequest(commit, revision.tree, newest, given_up, remaining, project, binding, causes)


def approve(context: Context, asked: ApprovalRequest, signer: SshSigner | None) -> Signed:
    """Records the approval in the store, and returns its portable copy."""
    project, now, user = context.project(), datetime.now(UTC), context.repository.user()
    gives_up = tuple(finding.in_words for finding in asked.given_up)
    lifts = tuple(sorted({finding.loss for finding in asked.given_up}))
    stamp = now.strftime("%Y-%m-%dT%H:%M:%SZ")
    said = portable.Statement(
        portable.TYPE, asked.commit, stamp, gives_up, lifts, asked.project, asked.binding
    )
    if signer is None:
        stored = keyring.signer(context.store.layout, "owner")
        key = sshsig.SshKey.from_ed25519(stored.public.raw)
        copy = portable.seal(said, functools.partial(sshsig.sign, stored, owners.APPROVAL))
    else:
        key, copy = signer.key, portable.seal(said, signer.sign)
    allowed: list[signers.Allowed] = []

    def still_current(records: tuple[Record, ...]) -> None:
        contract = owners.newest_contract(records)
        if contract is None or contract.id != asked.contract:
            cause = "Another command replaced the contract meanwhile."
            raise SetupError("contract-moved", cause, "Run `ohx approve-tests` again.")
        require_authority(records, signer, owners.APPROVAL)
        allowed.extend(owners.listed_by(contract))

    subject = {"gitTree": asked.tree, "gitCommit": asked.commit}
    body = {"contract": asked.contract, "lost": gives_up, "lifts": lifts}
    bound = {"project": asked.project, "binding": asked.binding}
    project.append(
        "approval", subject, to_plain(body | bound), actor=user, check=still_current, signer=signer
    )
    listed = signers.principal(allowed, key, owners.APPROVAL, now)
    return Signed(copy, None if listed else signers.line_for(user, key, [owners.APPROVAL]))


def attach(context: Context, commit: str, approval: str) -> None:
    """Keeps what others have put in the commit's note."""
    before = (read_note(context.repository, NOTES, commit) or b"").decode(errors="replace")
    write_note(context.repository, NOTES, commit, approval + before.replace("\0", ""))
