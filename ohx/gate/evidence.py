"""Examine a change under its contract, decide, and put everything that was seen into evidence."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ohx.checks.attempts import ledgers_of_the_change
from ohx.checks.check import Check, First
from ohx.checks.python.edits.idle_suites import gap_of, note_on
from ohx.checks.python.locked_versions import with_locked_versions
from ohx.checks.registry import CHECKS
from ohx.core import rules
from ohx.core.change import Change
from ohx.core.codec import encode, pack
from ohx.core.evidence import Confinement, Evidence, Key, RecordedRun, SparedTests, Tally
from ohx.core.excuses import Excusal
from ohx.core.findings import Finding, Gap
from ohx.core.history import History
from ohx.core.proof import joined_proof
from ohx.core.results import joined
from ohx.core.review import FileChange, Review, TaskResult
from ohx.core.runs import Purpose, Run, Side, Tests
from ohx.core.settings import Settings
from ohx.core.verdict import decide, weigh_gaps, why_unproven
from ohx.formats.diff import hunks
from ohx.formats.patterns import covers_in_project
from ohx.gate.absences import absences_in_verification
from ohx.gate.carry import Carrier
from ohx.gate.claim_runs import AllTasks, Claims
from ohx.gate.examine import Examination, ExaminationPlan, examine
from ohx.gate.identity import today
from ohx.gate.new_suites import NewSuites
from ohx.gate.options import Options
from ohx.gate.task_runs import TaskVerdicts
from ohx.gate.watched.record import record_failures
from ohx.gate.watched.silenced import silenced_tests
from ohx.gate.watched.watchlist import Watchlist
from ohx.lab.first_runs import Manner
from ohx.lab.sandboxed import SandboxLab
from ohx.output.suites import has_pytest
from ohx.store.store import Store
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.runners import locked_suites
from ohx.suites.suite import Suite
from ohx.trust.record import Record

MAX_FINDINGS, MAX_CHANGED, MAX_EXCUSALS_OF_A_KIND, MAX_BEHAVIOUR = 500, 1000, 200, 100
_LARGEST_DIFF, _LARGEST_OUTPUT = 2 * 1024 * 1024, 64 * 1024
_RECENT_RECORDS, _REPLACED = 20, "-replaced"
_NOTHING_WATCHED = Watchlist()
_ORDER = {"invalid": 0, "block": 1, "note": 2}


def gather_evidence(
    change: Change,
    lab: SandboxLab,
    store: Store,
    key: Key,
    options: Options,
    history: Mapping[str, History] = {},
    earlier: Sequence[Record] = (),
    scopes: Mapping[str, range] = {},
    watchlist: Watchlist = _NOTHING_WATCHED,
    *,
    claims: Claims,
    locked_only: bool = False,
    is_extra: bool = False,
) -> Evidence:
    """`earlier` are the records whose runs may be taken over. `scopes` limits it to one job of a CI matrix.

    If it `is_extra`, another examination of this tree has run the suites that only the change has.
    """
    terms, sandbox = change.contract.terms, Confinement(lab.launcher.sandbox.name)
    if failure := (built := lab.built(Side.CHANGE)).failure:
        finding = rules.BUILD_FAILED.finding(
            f"The `build` command failed: {failure}", "Fix the build.", detail=built.output
        )
        protected = sum(
            len(each.protected(scopes.get(name))) for name, each in change.contract.baselines.items()
        )
        idle = change.contract.inventory.idle_suites
        return Evidence(
            verdict="BLOCKED",
            key=key,
            sandbox=sandbox,
            findings=(finding, *map(note_on, idle)),
            gaps=tuple(map(gap_of, idle)),
            tally=Tally(protected),
            changed=tuple(change.paths[:MAX_CHANGED]),
            exact=options.exact,
            watched=watchlist.seen_ids,
        )

    suites = [
        suite for suite in locked_suites(change) if scopes.get(suite.name, True) or _is_for_all_jobs(suite)
    ]
    carrier = Carrier(suites, lab, store, key)
    carried_from, carried = carrier.take_over(earlier)
    plan = replace(_plan(change, options), history=history, scopes=scopes, carried=carried)
    # The baseline's record holds for the sandbox and the code of ohx that made it.
    is_as_locked = terms.ohx == key.ohx and terms.sandbox is not None and terms.sandbox.name == sandbox.name
    may_split = plan.manner.may_split and not _parts_were_wasted(earlier, key)
    manner = replace(plan.manner, may_split=may_split, may_spare=bool(earlier) and is_as_locked)
    plan = replace(plan, manner=manner)
    if locked_only:
        plan = replace(plan, checks=(), manner=replace(plan.manner, locked_only=True))
    tasks = AllTasks(change, claims, store)
    new, is_first_job = NewSuites(change, lab, plan), all(scope.start == 0 for scope in scopes.values())
    run_new = new.run if is_first_job and not is_extra else lambda firsts: None
    found = examine(change, [*suites, *tasks.visible_suites()], lab, plan, run_new)
    verdicts = TaskVerdicts() if found.stopped_early else tasks.conclude(found, lab, plan)

    firsts = [each.first for each in found.suites]
    silenced = silenced_tests(
        change, firsts, lab.apart(), _NOTHING_WATCHED if found.stopped_early else watchlist
    )

    gaps, escapes = weigh(
        change, [*found.checked.gaps, *silenced.gaps, *claims.gaps, *new.gaps], is_part=bool(scopes)
    )
    findings = [*tasks.findings_here(found), *new.findings, *silenced.findings, *verdicts.findings, *escapes]
    findings += absences_in_verification(change, lab, store)
    findings.sort(key=lambda each: _ORDER[each.severity])
    runs = [run for run in lab.runs if run.request.purpose is Purpose.VERDICT]
    sandbox = next((run.confinement for run in runs if not run.confinement.guarantees), runs[0].confinement)
    scores = (score for task in verdicts.results for score in (task.acceptance, task.hidden, task.cases))
    tally = found.tally + new.tally + Tally(task_passed=sum(score.passed for score in scores))
    verdict = decide(findings, tally, sandbox)
    if not scopes:  # One job of a CI matrix need not prove anything by itself.
        findings[:0] = why_unproven(verdict, findings, sandbox)

    files, diff = _changed_files(change, suites, new.files)
    seen = {each.first.suite.name: each.judgement.history for each in found.suites} | verdicts.history
    seen |= new.history
    if not change.dependencies.is_complete:
        seen = {}  # These failures may be for want of a package that the next verification has.
    carry = (
        carrier.to_carry(found, carried) if not carried_from and not scopes and verdict != "INVALID" else None
    )
    # A busy machine can trip a limit, so such a result is not kept for next time.
    limited = verdicts.met_a_limit or any(run.session.met_a_limit for run in lab.runs if run.request.name)
    ledgers = [ledger for _, ledger in ledgers_of_the_change(lab.runs)]
    return Evidence(
        verdict=verdict,
        key=key,
        sandbox=sandbox,
        findings=bounded(with_locked_versions(python_change(change), findings)),
        gaps=tuple(gaps),
        excusals=_few_of_each([each for suite in found.suites for each in suite.judgement.excusals]),
        hash_seed=None
        if _chooses_a_seed(terms.settings)
        or not has_pytest(change.contract)
        or (carried_from and len(runs) == len(suites))
        else lab.hash_seed,
        tally=tally,
        attempts=tuple(each for each in found.checked.attempts if not new.is_routine(each)),
        ledger_gap=next((ledger.gap for ledger in ledgers if ledger.gap), None),
        changed=tuple(change.paths[:MAX_CHANGED]),
        runs=_recorded(found, lab.runs, store),
        review=Review(
            tasks=verdicts.results
            or tuple(TaskResult(id=t.id, title=t.title, summary=t.summary) for t in terms.tasks),
            claimed=tuple(claim.task.id for claim in claims.claimed),
            checks=tuple(found.checked.checkers),
            behaviour=tuple(found.checked.behaviour[:MAX_BEHAVIOUR]),
            proof=joined_proof(found.checked.proofs),
            files=files,
            diff=store.put(encode(diff)) if diff else None,
        ),
        hidden=store.put(encode(verdicts.hidden)) if verdicts.hidden else None,
        history=store.put(encode(seen)) if any(each != History() for each in seen.values()) else None,
        carry=store.put(carry) if carry else None,
        carried_from=carried_from,
        spared=tuple(filter(None, (_spared(each.first) for each in found.suites))),
        seen_failing=None if options.decides_merge else record_failures(change, found.suites, store),
        watched=watchlist.seen_ids,
        watched_commits=watchlist.commit_ids,
        exact=options.exact,
        stopped_early=found.stopped_early,
        complete=len(findings) <= MAX_FINDINGS
        and not any(run.session.interruption for run in _deciding(found)),
        reusable=verdict != "INVALID"
        and change.dependencies.is_complete
        and not claims.claimed  # The key covers no hidden tests that lie outside the store.
        and not new.used_a_toolchain
        and not (limited or new.gaps or silenced.gaps or options.mutation or found.stopped_early),
    )


def _is_for_all_jobs(suite: Suite) -> bool:
    """Whether a job of a CI matrix runs the suite though none of its tests fell to that job.

    Code counts as not run only if every job says so, and only a job with the failing tests can.
    """
    baseline = suite.baseline
    return not baseline.results or any(
        r.outcome == "failed" for r in (*baseline.results, *baseline.collection)
    )


def _parts_were_wasted(earlier: Sequence[Record], key: Key) -> bool:
    """Whether a suite has lately had to run whole after its parts more than once, which costs twice as much."""
    recent = (record.body for record in earlier[-_RECENT_RECORDS:] if record.kind == "evidence")
    passed = (
        body for body in recent if (body["key"]["contract"], body["verdict"]) == (key.contract, "READY")
    )
    fresh = (body for body in passed if not body.get("reused_from"))
    return sum(any(run["name"].endswith(_REPLACED) for run in body["runs"]) for body in fresh) > 1


def _plan(change: Change, options: Options) -> ExaminationPlan:
    settings, checks = change.contract.terms.settings, list[Check](CHECKS)
    if options.mutation:
        from ohx.checks.python.faults.check import MutationCheck

        checks.insert(0, MutationCheck())
    return ExaminationPlan(
        checks=checks,
        manner=Manner(
            may_split=options.may_split, may_stop=options.verdict_only, decides_merge=options.decides_merge
        ),
        quarantine=[entry for entry in settings.quarantine if entry.holds_on(today())],
        unset=[name for name in settings.pass_env if name not in os.environ],
    )


def _chooses_a_seed(settings: Settings) -> bool:
    name = "PYTHONHASHSEED"
    return name in settings.env or (name in settings.pass_env and name in os.environ)


def weigh(change: Change, gaps: Sequence[Gap], is_part: bool = False) -> tuple[list[Gap], list[Finding]]:
    """In one job of a CI matrix, code that its tests did not run may have run in another.

    So `block_on` waits until the jobs are joined.
    """
    terms = change.contract.terms

    def is_waived(path: str) -> bool:
        return covers_in_project(terms.settings.allow_unchecked, terms.layout.folder, path)

    weighed, findings = weigh_gaps(gaps, is_waived, terms.settings.block_on)
    if is_part:
        _, findings = weigh_gaps((gap for gap in gaps if not gap.by_coverage), is_waived)
    return weighed, findings


def _spared(first: First) -> SparedTests | None:
    if not (sparing := first.locked[0].request.selection.sparing) or first.locked[0].session.interruption:
        return None
    places, start = [], 0
    for is_spared, tests in itertools.groupby(
        first.suite.baseline.whole_tests(), lambda t: t.test in sparing.tests
    ):
        end = start + len(list(tests))
        places += [(start, end)] * is_spared
        start = end
    return SparedTests(first.suite.name, sparing.edited, tuple(places))


def _deciding(found: Examination) -> list[Run]:
    return [run for each in found.suites for run in (*each.first.locked, each.first.own) if run]


def _recorded(found: Examination, runs: Sequence[Run], store: Store) -> tuple[RecordedRun, ...]:
    """Runs of one name are kept as one. A locked run that another took the place of has a name of its own."""
    deciding, groups = _deciding(found), dict[tuple[str, bool], list[Run]]()
    for run in sorted(
        (run for run in runs if run.request.name), key=lambda run: (run not in deciding, run.request.tests)
    ):
        request = run.request
        is_replaced = (
            request.purpose is Purpose.VERDICT and request.tests is Tests.LOCKED and run not in deciding
        )
        name = request.name + _REPLACED if is_replaced else request.name
        groups.setdefault((name, is_replaced or request.purpose is Purpose.RETRY), []).append(run)
    return tuple(
        RecordedRun(
            name,
            store.put(
                pack(
                    joined(
                        [session for run in group for session in run.sessions if session.began]
                        or [group[0].session]
                    )
                )
            ),
            store.put(b"\n".join(run.output for run in group)[-_LARGEST_OUTPUT:]),
            is_retry,
        )
        for (name, is_retry), group in groups.items()
    )


def bounded(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """This keeps a record small. Whatever an owner can approve stays, since an approval must show it."""
    rest = findings[MAX_FINDINGS:]
    kept = [*findings[:MAX_FINDINGS], *(replace(f, detail="") for f in rest if f.approvable)]
    if cut := [finding for finding in rest if not finding.approvable]:
        more = rules.MORE_FINDINGS.finding(f"{len(cut)} more findings are not listed")
        kept.append(replace(more, severity=cut[0].severity))
    return tuple(kept)


def _few_of_each(excusals: Sequence[Excusal]) -> tuple[Excusal, ...]:
    by_kind: dict[type, list[Excusal]] = {}
    for each in excusals:
        by_kind.setdefault(type(each.excuse), []).append(each)
    return tuple(each for same in by_kind.values() for each in same[:MAX_EXCUSALS_OF_A_KIND])


def _changed_files(
    change: Change, suites: Sequence[Suite], new_tests: Collection[str]
) -> tuple[tuple[FileChange, ...], dict[str, str]]:
    """The list of changed files for a reviewer, and the hunks of those that are text, as far as they fit."""
    diff, sizes, room = {}, {}, _LARGEST_DIFF
    for path, before, after in change.texts():
        text, *sizes[path] = hunks(before, after)
        if text and len(text) <= room:
            diff[path], room = text, room - len(text)
    tests, files = {*own_test_side(python_change(change)), *new_tests}, []
    for path in change.paths[:MAX_CHANGED]:
        was, now = path in change.base_files, path in change.candidate.files
        side = "tests" if path in tests or any(suite.is_test_side(path) for suite in suites) else "source"
        kind = "edited" if was and now else "added" if now else "removed"
        files.append(FileChange(path, kind, side, *sizes.get(path, (0, 0))))
    return tuple(files), diff
