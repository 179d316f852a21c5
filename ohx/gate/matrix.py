"""One gate spread over a CI matrix: each job runs a shard, and a last step accounts for all of them."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.disclosures import with_commit_messages
from ohx.core.change import Change
from ohx.core.codec import decode, encode, to_plain
from ohx.core.contract import Contract, Suite, Terms, protected_results
from ohx.core.errors import Untrusted
from ohx.core.evidence import Approval, Evidence, RecordedRun
from ohx.core.progress import Progress
from ohx.core.results import Run
from ohx.core.review import Place
from ohx.core.verdict import decide, under
from ohx.gate import bases
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, key_for
from ohx.gate.examine import examine
from ohx.gate.identity import own_version
from ohx.gate.merges import Judged, Merge, contract_for
from ohx.gate.options import Options
from ohx.gate.runs import Runs
from ohx.gate.status import as_approved, refusal_report, report_of
from ohx.sandbox.choose import choose_sandbox
from ohx.suites.pytest import shards
from ohx.suites.pytest.sharing import undivided_files


class Part(Struct, frozen=True, kw_only=True):
    """Partial evidence. It is no verdict, and is as trusted as the CI's artifacts are."""

    number: int
    of: int
    content: str  # of the merged tree
    terms: Terms
    suite: Suite
    tests: tuple[int, int]  # from and to, in the baseline without subtests
    evidence: Evidence | None  # None: no test fell to it
    blobs: dict[str, str] = {}  # those of the evidence, as Latin-1

    @property
    def contract(self) -> str:
        """The same for the baselines of one commit on like machines, whose times and ids may differ."""
        terms, protected = self.terms, {test.id for test in protected_results(self.suite)}
        environment = terms.environment.python_version, terms.environment.packages
        tests = [(test.family, test.id in protected) for test in self.suite.baseline]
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
) -> Part:
    sandbox = choose_sandbox(options.sandbox)
    _, contract = contract_for(context, merge, "gate", None, options, progress, saved)
    suite = contract.suite
    tests = [test for test in suite.baseline if test.id == test.parent]
    # Every job must cut alike, so durations count only if they all have the same baseline.
    shared = saved is not None and bases.is_baseline_of(saved, contract)
    costs = shards.costs_of(tests, suite.collecting) if shared else [1.0] * len(tests)
    whole = undivided_files(suite) if shared else None
    whole = {test.file for test in tests} if whole is None else whole
    # A test's checks are counted, and its calls replayed, only where all its cases ran.
    parts = shards.cut(tests, costs, of, whole, cases=False)
    scope = parts[number - 1] if number <= len(parts) else range(len(tests), len(tests))
    evidence = None
    if scope:
        ours, candidate = replace(contract, scope=scope), merge.result
        change = Change(ours, candidate, context.read)
        runs = Runs(context, change, confirm_environment(context, ours, candidate.files), sandbox)
        evidence = examine(
            change, runs, context.store, key_for(context, ours, candidate), (), options, progress
        )
        confirm_environment(context, ours, candidate.files)
        if not evidence.tally.protected:  # It has only tests that were skipped at locking.
            findings = tuple(finding for finding in evidence.findings if finding.rule != "results-missing")
            against = any(finding.severity != "note" for finding in findings)
            evidence = replace(evidence, findings=findings, verdict=evidence.verdict if against else "READY")
    return Part(
        number=number,
        of=of,
        content=merge.result.content,
        terms=contract.terms,
        suite=suite,
        tests=(scope.start, scope.stop),
        evidence=evidence,
        blobs={
            blob: context.store.get(blob).decode("latin-1") for blob in (evidence.blobs() if evidence else ())
        },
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
            if context.store.put_all(
                text.encode("latin-1", "replace") for text in part.blobs.values()
            ) != list(part.blobs):
                raise _unsound(f"Shard {part.number} is damaged")
        project, contract = bases.adopted(context, merge.base, parts[0].terms, parts[0].suite)
        evidence = _joined(context, contract, merge, [part.evidence for part in parts if part.evidence])
    except Untrusted as refusal:
        return Judged(replace(refusal_report(refusal, merge.result, target), commit=merge.head.commit), None)
    evidence = with_commit_messages(
        under(approval, evidence), context.repository, contract.terms.commit, merge.head.commit or ""
    )
    subject, actor = merge.result.subject(), context.repository.user()
    record = project.append("evidence", subject, to_plain(evidence), blobs=evidence.blobs(), actor=actor)
    report = report_of(context, contract, (), merge.result, target, record, evidence)
    return Judged(
        replace(report, findings=tuple(as_approved(evidence)), commit=merge.head.commit, upstream=None),
        project,
    )


def _read(name: str, content: bytes) -> Part:
    try:
        return msgspec.convert(json.loads(content), Part)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise _unsound(f"{name} is not a shard's evidence, or is damaged") from None


def _unsound(cause: str) -> Untrusted:
    remedy = "Run every shard once, for this base and head, with the same --baseline; then merge again."
    return Untrusted("shards-incomplete", f"{cause}.", remedy)


def _faults(parts: Sequence[Part], merge: Merge) -> Iterator[str]:
    if not parts:
        yield "There is no shard's evidence to merge"
    first, numbers = parts[0], [part.number for part in parts]
    for part in parts:
        if (part.content, part.terms.commit, part.terms.ohx) != (
            merge.result.content,
            merge.base.commit,
            own_version(),
        ):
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
    position = 0
    for part in parts:
        scope = range(*part.tests)
        protected = len(Contract("", part.terms, part.suite, scope=scope).protected())
        if scope.start != position or (
            part.evidence.tally.protected != protected if part.evidence else bool(scope)
        ):
            yield f"Shard {part.number} does not have the tests that the others leave to it"
        position = scope.stop
    if position != sum(test.id == test.parent for test in first.suite.baseline):
        yield "No shard has the last tests"


def _joined(context: Context, contract: Contract, merge: Merge, all_: Sequence[Evidence]) -> Evidence:
    first, get = all_[0], context.store.get
    found = [finding for each in all_ for finding in each.findings]
    # Of two with one id, the one that no approval lifts stands.
    findings = tuple({(f.id, f.line): f for f in (*found, *(f for f in found if not f.approvable))}.values())
    sums = {
        name: sum(getattr(each.tally, name) for each in all_) for name in ("protected", "passed", "flaky")
    }
    tally = replace(first.tally, **sums)
    sandbox = next((each.sandbox for each in all_ if not each.sandbox.guarantees), first.sandbox)
    locked = [run for each in all_ for run in each.runs if run.name == "locked"]
    results = {result.id: result for run in locked for result in decode(get(run.results), Run).results}
    output = b"\n".join(get(run.output) for run in locked)[-64 * 1024 :]
    joined = RecordedRun(
        "locked", context.store.put(encode(Run(tuple(results.values())))), context.store.put(output)
    )
    unexecuted = set.intersection(
        *({(p.path, n) for p in each.review.unexecuted for n in range(p.line, p.end + 1)} for each in all_)
    )
    return replace(
        first,
        verdict=decide(findings, tally, sandbox),
        key=key_for(context, contract, merge.result),
        sandbox=sandbox,
        findings=findings,
        tally=tally,
        attempts=tuple({attempt.key: attempt for each in all_ for attempt in each.attempts}.values()),
        ledger_gap=next(filter(None, (each.ledger_gap for each in all_)), None),
        runs=tuple(joined if run.name == "locked" else run for run in first.runs),
        review=replace(first.review, unexecuted=tuple(Place(path, n, n) for path, n in sorted(unexecuted))),
        reusable=False,
    )
