"""The suites that run apart from the base's: the owner's copies, and the tests that main only added."""

from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import decode, encode
from ohx.core.contract import Terms
from ohx.core.evidence import Approval, Evidence, Key
from ohx.core.findings import Finding, Severity
from ohx.core.history import History
from ohx.core.progress import Progress
from ohx.core.tree import Revision
from ohx.core.verdict import decide
from ohx.gate.claim_runs import Claims
from ohx.gate.claims import with_claims
from ohx.gate.context import Context
from ohx.gate.contracts import confirm_environment, require_unchanged
from ohx.gate.evidence import gather_evidence
from ohx.gate.guard import Guard, beside
from ohx.gate.labs import lab_for
from ohx.gate.options import Options
from ohx.gate.owners_copies import tree_to_verify
from ohx.sandbox.choose import choose_sandbox


class ExtraRuns:
    """Each gets a lab of its own, so that no later test or conftest.py can touch the owner's copies."""

    def __init__(
        self,
        context: Context,
        guard: Guard,
        history: Mapping[str, History],
        approval: Approval | None,
        options: Options,
        progress: Progress,
    ) -> None:
        self._context, self._guard, self._history = context, guard, history
        self._approval, self._options, self._progress = approval, replace(options, mutation=False), progress

    def added_to(self, evidence: Evidence) -> Evidence:
        context, guard = self._context, self._guard
        if guard.base and guard.base.locked and not evidence.stopped_early:
            # The checks have seen this very change under the base's tests, so only the results count here.
            tree = tree_to_verify(context, guard)
            found = self._gather("owner", guard.base.locked, tree, evidence.key, locked_only=True)
            evidence = self._joined(evidence, found, found.findings)
        for added in () if evidence.stopped_early else guard.added:
            found = self._gather(f"main-{added.terms.commit[:10]}", added.terms, guard.tree, evidence.key)
            accepted = _accepted_here(context, guard)
            findings = [f for f in found.findings if f.path not in accepted or f.severity == "invalid"]
            if len(findings) == len(found.findings) and found.tally.protected > evidence.tally.protected:
                evidence = replace(
                    evidence,
                    tally=replace(found.tally, task_passed=evidence.tally.task_passed),
                    spared=found.spared,
                )
            evidence = self._joined(evidence, found, findings)
        return evidence

    def _gather(
        self, name: str, terms: Terms, tree: Revision, key: Key, locked_only: bool = False
    ) -> Evidence:
        """Its runs and its failures are kept under names of their own."""
        context, options, progress, prefix = self._context, self._options, self._progress, f"{name}-"
        contract, sandbox = beside(context, self._guard, terms), choose_sandbox(options.sandbox)
        environment, change = (
            confirm_environment(context, contract, tree.files),
            Change(contract, tree, context.read),
        )
        claims = Claims()
        if not locked_only:
            change, claims = with_claims(context, change, environment, sandbox, options, progress)
        lab = lab_for(context, change, environment, sandbox, options.jobs, progress, self._approval)
        history = {s.removeprefix(prefix): seen for s, seen in self._history.items() if s.startswith(prefix)}
        found = gather_evidence(
            change,
            lab,
            context.store,
            key,
            options,
            history,
            claims=claims,
            locked_only=locked_only,
            is_extra=True,
        )
        require_unchanged(context, contract, tree.files, environment)
        return replace(
            found,
            runs=tuple(replace(run, name=prefix + run.name) for run in found.runs),
            history=self._kept({prefix + suite: seen for suite, seen in self._seen(found).items()}),
        )

    def _joined(self, evidence: Evidence, extra: Evidence, findings: Sequence[Finding]) -> Evidence:
        said = {_about(finding) for finding in evidence.findings}
        every = (*evidence.findings, *(finding for finding in findings if _about(finding) not in said))
        verdict = decide(every, evidence.tally, evidence.sandbox)
        return replace(
            evidence,
            verdict="INVALID" if "INVALID" in (evidence.verdict, extra.verdict) else verdict,
            findings=tuple(sorted(every, key=lambda each: get_args(Severity).index(each.severity))),
            gaps=tuple(dict.fromkeys((*evidence.gaps, *(gap for gap in extra.gaps if gap.escaped)))),
            excusals=(
                *evidence.excusals,
                *(each for each in extra.excusals if each not in evidence.excusals),
            ),
            runs=(*evidence.runs, *extra.runs),
            history=self._kept(self._seen(evidence) | self._seen(extra)),
            stopped_early=evidence.stopped_early or extra.stopped_early,
            complete=evidence.complete and extra.complete,
            reusable=evidence.reusable and extra.reusable,
        )

    def _seen(self, evidence: Evidence) -> dict[str, History]:
        return (
            decode(self._context.store.get(evidence.history), dict[str, History]) if evidence.history else {}
        )

    def _kept(self, seen: dict[str, History]) -> str | None:
        return self._context.store.put(encode(seen)) if seen else None


def _accepted_here(context: Context, guard: Guard) -> set[str]:
    """The files that the owner accepted on this branch. Main's versions of them are the ones that were given up."""
    fork = guard.owners.terms.forked_at
    if fork is None or guard.place.is_on_main(guard.commit) or not context.repository.has_commit(fork):
        return set()
    return set(guard.owners.changes(context.repository.commit(fork, measured=False).files))


def _about(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.path, finding.test or finding.message, finding.severity, finding.approvable
