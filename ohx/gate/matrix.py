"""One gate spread over a CI matrix: each job runs a shard, and a last step accounts for all of them."""

import hashlib
import itertools
import json
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from ohx.core import rules
from ohx.core.change import Change
from ohx.core.codec import encode, pack, to_plain
from ohx.core.contract import Agreement, Contract
from ohx.core.errors import Untrusted
from ohx.core.evidence import Approval, Evidence, RecordedRun, Tally
from ohx.core.findings import Gap
from ohx.core.progress import Progress
from ohx.core.results import Session
from ohx.core.verdict import decide, why_unproven
from ohx.gate import bases
from ohx.gate.broken_base import Breakage
from ohx.gate.claims import with_claims
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, key_for, require_unchanged
from ohx.gate.earlier import history_for
from ohx.gate.evidence import gather_evidence, weigh
from ohx.gate.identity import own_version
from ohx.gate.labs import lab_for
from ohx.gate.merges import Judged, Merge, concluded, contract_for
from ohx.gate.options import Options
from ohx.gate.status import refusal_report
from ohx.gate.watched.watchlist import watchlist
from ohx.sandbox.choose import choose_sandbox
from ohx.store.migrations import read_session
from ohx.suites.runners import locked_suites


class ShardEvidence(Agreement, frozen=True, kw_only=True):
    """Partial evidence. It is no verdict, and is as trusted as the CI's artifacts are."""

    number: int
    of: int
    content: str  # of the merged tree
    tests: dict[str, tuple[int, int]]  # for each suite: from and to, in `Baseline.whole_tests`
    evidence: Evidence | None  # None: no test fell to it
    blobs: dict[str, bytes]  # those of the evidence
    breakage: Breakage | None = None  # set if the contract is that of a commit before the base

    def scopes(self) -> dict[str, range]:
        return {name: range(*bounds) for name, bounds in self.tests.items()}

    @property
    def contract(self) -> str:
        """The same for the baselines of one commit on like machines, whose times and ids may differ."""
        terms, protected = self.terms, {test for each in self.baselines.values() for test in each.protected()}
        environment = terms.environment.python_version, terms.environment.packages
        tests = [
            (test.family, test in protected) for each in self.baselines.values() for test in each.results
        ]
        return hashlib.sha256(
            encode((terms.ohx, terms.commit, terms.settings, environment, tests))
        ).hexdigest()


def run_shard(
    context: Context,
    merge: Merge,
    number: int,
    of: int,
    options: Options,
    progress: Progress,
    saved: bytes | None,
) -> ShardEvidence:
    sandbox, candidate = choose_sandbox(options.sandbox), merge.result
    project, contract, breakage = contract_for(context, merge, "gate", None, options, progress, saved)
    change, scopes = Change(contract, candidate, context.read), dict.fromkeys(contract.baselines, range(0))
    # Every job must cut alike, so durations count only if they all have the same baseline.
    by_time = saved is not None and bases.is_baseline_of(saved, contract)
    for suite in locked_suites(change):
        parts = suite.matrix_parts(of, by_time) or [range(0)]
        scopes[suite.name] = (
            parts[number - 1] if number <= len(parts) else range(parts[-1].stop, parts[-1].stop)
        )
    evidence = None
    environment = confirm_environment(context, contract, candidate.files)
    # Every job needs the claimed tasks, since they may replace locked tests.
    change, claims = with_claims(context, change, environment, sandbox, options, progress)
    claims.run_here = number == 1
    if any(scopes.values()) or (claims.run_here and claims.claimed):
        started = time.monotonic()
        lab = lab_for(context, change, environment, sandbox, options.jobs, progress)
        key = key_for(context, contract, candidate)
        history = history_for(context.store, project.records(), key, sandbox.name)
        # Each job runs the change's own tests whole, so the first can ask after the earlier ones for all.
        head = Target(merge.head.commit)
        watched = watchlist(context, (), contract, candidate, head, decides_merge=number == 1)
        evidence = gather_evidence(
            change, lab, context.store, key, options, history, (), scopes, watched, claims=claims
        )
        require_unchanged(context, contract, candidate.files, environment)
        evidence = replace(evidence, seconds=round(time.monotonic() - started, 2))
        if evidence.history and evidence.verdict == "BLOCKED":
            # A failure holds whatever the other jobs find, and running this job again must not erase it.
            kept, actor = to_plain(replace(evidence, reusable=False)), context.repository.user()
            project.append("evidence", candidate.subject(), kept, blobs=evidence.blobs(), actor=actor)
        # A shard's file is published, and these blobs name the hidden tests.
        evidence = replace(evidence, hidden=None, history=None)
    return ShardEvidence(
        change.contract.terms,
        contract.inventory,
        number=number,
        of=of,
        content=candidate.content,
        tests={name: (scope.start, scope.stop) for name, scope in scopes.items()},
        evidence=evidence,
        blobs={blob: context.store.get(blob) for blob in evidence.blobs()} if evidence else {},
        breakage=breakage,
    )


def merge_shards(
    context: Context, merge: Merge, approval: Approval | None, files: Mapping[str, bytes]
) -> Judged:
    """Runs none of the change. `files` are the parts, by the names of their files."""
    target = Target(merge.head.commit)
    try:
        parts = sorted(
            (_read(name, content) for name, content in files.items()), key=lambda part: part.number
        )
        if fault := next(_faults(parts, merge), None):
            raise _unsound(fault)
        for part in parts:
            if context.store.put_all(part.blobs.values()) != list(part.blobs):
                raise _unsound(f"Shard {part.number} is damaged")
        project, contract = bases.adopted(context, merge.base, parts[0])
        evidence = _joined(context, contract, merge, [part.evidence for part in parts if part.evidence])
    except Untrusted as refusal:
        return Judged(replace(refusal_report(refusal, merge.result, target), commit=merge.head.commit), None)
    return concluded(context, project, contract, parts[0].breakage, merge, approval, evidence)


def _read(name: str, content: bytes) -> ShardEvidence:
    try:
        return msgspec.convert(json.loads(content), ShardEvidence)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise _unsound(f"{name} is not a shard's evidence, or is damaged") from None


def _unsound(cause: str) -> Untrusted:
    remedy = "Run every shard once, for this base and head, with the same --baseline; then merge again."
    return Untrusted("shards-incomplete", f"{cause}.", remedy)


def _faults(parts: Sequence[ShardEvidence], merge: Merge) -> Iterator[str]:
    if not parts:
        yield "There is no shard's evidence to merge"
    first, numbers = parts[0], [part.number for part in parts]
    for part in parts:
        base = part.breakage.base if part.breakage else part.terms.commit
        if (part.content, base, part.terms.ohx) != (merge.result.content, merge.base.commit, own_version()):
            yield f"Shard {part.number} is for another tree, base or version of ohx"
        if (part.of, part.contract) != (first.of, first.contract) or not 1 <= part.number <= part.of:
            yield f"Shards {first.number}/{first.of} and {part.number}/{part.of} have different contracts or counts"
        if numbers.count(part.number) > 1:
            yield f"Shard {part.number} of {part.of} is there twice"
    yield from (
        f"Shard {n} of {first.of} is missing"
        for n in range(1, min(first.of, len(parts) + 1) + 1)
        if n not in numbers
    )
    positions = dict.fromkeys(first.baselines, 0)
    for part in parts:
        scopes = part.scopes()
        protected = sum(len(each.protected(scopes.get(name))) for name, each in part.baselines.items())
        follows = {name: scope.start for name, scope in scopes.items()} == positions
        counted = part.evidence.tally.protected if part.evidence else 0
        # The first job also runs the tests of the tasks that the change claims.
        has_tasks = bool(part is first and part.evidence and part.evidence.review.tasks)
        is_counted = counted >= protected if has_tasks else counted == protected
        is_counted &= bool(part.evidence) or not any(scopes.values())
        if not follows or not is_counted:
            yield f"Shard {part.number} does not have the tests that the others leave to it"
        positions = {name: scope.stop for name, scope in scopes.items()}
    if positions != {name: len(baseline.whole_tests()) for name, baseline in first.baselines.items()}:
        yield "No shard has the last tests"


def _joined(context: Context, contract: Contract, merge: Merge, parts: Sequence[Evidence]) -> Evidence:
    first, store = parts[0], context.store
    gaps, escapes = weigh(Change(contract, merge.result, context.read), _joined_gaps(parts))
    found = [*(finding for each in parts for finding in each.findings), *escapes]
    # Of two with one id, the one that no approval lifts stands.
    findings = tuple({(f.id, f.line): f for f in (*found, *(f for f in found if not f.approvable))}.values())
    # Each job runs the change's own tests whole, so those count once.
    own = {name: getattr(first.tally, name) for name in ("own", "own_passed", "unlocked")}
    tally = replace(sum((each.tally for each in parts), Tally()), **own)
    sandbox = next((each.sandbox for each in parts if not each.sandbox.guarantees), first.sandbox)

    def joined_run(name: str) -> RecordedRun:
        runs = [run for each in parts for run in each.runs if run.name == name]
        results = {r.test: r for run in runs for r in read_session(store.get(run.results)).results}
        output = b"\n".join(store.get(run.output) for run in runs)[-64 * 1024 :]
        return replace(
            runs[0], results=store.put(pack(Session(tuple(results.values())))), output=store.put(output)
        )

    verdict = decide(findings, tally, sandbox)
    return replace(
        first,
        verdict=verdict,
        key=key_for(context, contract, merge.result),
        sandbox=sandbox,
        findings=(*why_unproven(verdict, findings, sandbox), *findings),
        gaps=tuple(gaps),
        excusals=tuple(dict.fromkeys(excusal for each in parts for excusal in each.excusals)),
        tally=tally,
        attempts=tuple({attempt.key: attempt for each in parts for attempt in each.attempts}.values()),
        ledger_gap=next(filter(None, (each.ledger_gap for each in parts)), None),
        runs=tuple(map(joined_run, dict.fromkeys(run.name for each in parts for run in each.runs))),
        # Each job draws a seed of its own, and the one worth knowing is that of a failure.
        hash_seed=next((each for each in parts if each.tally.passed < each.tally.protected), first).hash_seed,
        seconds=max(each.seconds for each in parts),  # The jobs run side by side.
        history=None,  # Each job keeps its own.
        complete=all(each.complete for each in parts),
        reusable=False,
    )


def _joined_gaps(parts: Sequence[Evidence]) -> list[Gap]:
    """Lines count as not run only if no shard ran them."""

    def lines(gap: Gap) -> range:
        return range(gap.line or 0, (gap.end or gap.line or 0) + 1)

    everywhere = set.intersection(
        *(
            {(gap.kind, gap.path, n) for gap in each.gaps if gap.by_coverage for n in lines(gap)}
            for each in parts
        )
    )
    gaps = list(dict.fromkeys(gap for each in parts for gap in each.gaps if not gap.by_coverage))
    # Only the first job is sure to run the new tests of every suite.
    of_new_tests = (rules.FUNCTION_WITHOUT_TEST.id, rules.TEST_NEVER_RUNS.id)
    gaps = [gap for gap in gaps if gap.kind not in of_new_tests or gap in parts[0].gaps]
    for gap in (gap for gap in parts[0].gaps if gap.by_coverage):
        is_unrun = {line: (gap.kind, gap.path, line) in everywhere for line in lines(gap)}
        stretches = (list(group) for unrun, group in itertools.groupby(is_unrun, is_unrun.get) if unrun)
        gaps += [replace(gap, line=stretch[0], end=stretch[-1]) for stretch in stretches]
    return gaps
