"""Judge a commit of main, take its baseline, and sign that as a `main` record."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import encode, to_plain
from ohx.core.contract import Agreement, Contract, Followed, Unprotected
from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.evidence import Evidence
from ohx.core.findings import Finding
from ohx.core.progress import Progress
from ohx.core.runs import Side, Tests
from ohx.core.tree import FILE, MadeFile, Revision
from ohx.environments.distributions import installed, sites
from ohx.environments.survey import Survey
from ohx.formats.settings import read_settings
from ohx.gate.advance import Judge, NotFollowed, Step, ready_trees
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment
from ohx.gate.environments import identify
from ohx.gate.guard import Guard, guard_for
from ohx.gate.labs import lab_for
from ohx.gate.lock import Given, draft
from ohx.gate.owners_copies import tree_to_lock
from ohx.gate.toolchains import unmoved
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import blobs_of, load_followed
from ohx.store.project import Project


def record_step(
    context: Context,
    project: Project,
    guard: Guard,
    step: Step,
    judge: Judge,
    sandbox_name: str,
    progress: Progress,
) -> None:
    """Signs nothing if the commit neither passes nor is confirmed."""
    sandbox, repository = choose_sandbox(sandbox_name), context.repository
    progress(f"Following main to {step.commit[:10]}")
    confirm_environment(context, guard.contract, guard.tree.files)
    added = [each.terms.commit for each in guard.added]
    replaces = [commit for commit in added if repository.is_ancestor(commit, step.commit)]
    orphans = [commit for commit in added if not guard.place.is_on_main(commit)]
    # What only the remote's word added, its word can change. A rewritten commit's tests last until main meets them.
    without = [commit for commit in added if commit not in orphans] if step.is_confirmed else []
    then, evidence = _judged(context, project, guard, step, without, judge)
    if evidence.verdict == "READY":
        replaces += orphans
    elif step.is_confirmed and orphans:
        then, evidence = _judged(context, project, guard, step, added, judge)
    passed = evidence.verdict == "READY"
    is_overtaken = any(commit != step.commit and _has(context, commit, step.commit) for commit in added)
    if not passed and (is_overtaken or not step.is_confirmed):
        return
    # Main is no base for a branch that has a contract of its own.
    is_base = passed and step.is_shared and then.owners.terms.suite == guard.owners.terms.suite
    is_base = is_base and then.tree.content == step.revision.content
    lifted = _lifted(evidence) if is_base else []
    given = _given(context, then.contract, step.revision, lifted, sandbox, progress)
    taken = _taken_before(context, guard, step, given) or _baseline(
        context, guard, step.revision, step.commit, given, sandbox, progress
    )
    if passed:
        _require_as_much(then.contract, taken, _lifted(evidence))

    given_up = {*(guard.base.given_up if guard.base else ()), *(f.test or f.path or "" for f in lifted)}
    locked = None
    if is_base and (tree := tree_to_lock(context, then, taken)):
        locked = _still_locked(context, guard, tree, step.commit, given, given_up, sandbox, progress)
    body = Followed(
        follows=guard.owners.terms.suite,
        terms=taken.terms,
        passed=passed,
        is_shared=step.is_shared,
        is_base=is_base,
        replaces=tuple(replaces),
        locked=locked.terms if locked else None,
        given_up=tuple(sorted(given_up)) if is_base else (),
        spent=tuple(sorted({finding.loss for finding in lifted})),
    )
    blobs = blobs_of(taken) | (blobs_of(locked) if locked else set())
    project.append(
        "main", step.revision.subject(), to_plain(body), blobs=blobs, actor=context.repository.user()
    )


def _has(context: Context, newer: str, commit: str) -> bool:
    return context.repository.has_commit(newer) and context.repository.is_ancestor(commit, newer)


def _judged(
    context: Context, project: Project, guard: Guard, step: Step, without: Collection[str], judge: Judge
) -> tuple[Guard, Evidence]:
    """An open task need not be done on main. It counts only where it may have replaced a locked test."""
    records, target = project.records(), Target(step.commit)
    replaces_tests = any(task.replaces for task in guard.contract.terms.tasks)
    with_tasks = replaces_tests and step.revision.tree in ready_trees(context, records)
    then = guard_for(context, records, step.revision, target, without=without, with_tasks=with_tasks)
    report = judge(records, then, target)
    if report.evidence is None or report.verdict == "INVALID":
        raise NotFollowed(report.findings[0].message)
    return then, report.evidence


def _lifted(evidence: Evidence) -> list[Finding]:
    return [
        finding for finding in evidence.findings if evidence.approval and evidence.approval.covers(finding)
    ]


def _given(
    context: Context,
    before: Contract,
    revision: Revision,
    lifted: Sequence[Finding],
    sandbox: Sandbox,
    progress: Progress,
) -> Given:
    """The author may have edited the venv or an ignored file, so none of that is taken as it is now."""
    terms, folder = before.terms, before.terms.layout.folder

    def read(path: str) -> bytes | None:
        return context.read(revision.files[path]) if path in revision.files else None

    file, theirs = read_settings(read, folder) if lifted else (None, terms.settings)
    settings = theirs if file and any(finding.path == file for finding in lifted) else terms.settings
    environment, change = (
        confirm_environment(context, before, revision.files),
        Change(before, revision, context.read),
    )
    lab = lab_for(context, change, environment, sandbox, 1, progress)
    ignored = {
        p: MadeFile(f.mode, context.read(f)) for p, f in before.generated.items() if p not in revision.files
    }
    layout, provision = terms.layout, None
    needs = change.dependencies
    if needs.packages or needs.not_installed or (needs.differs and environment.built_by_uv):
        survey = identify(context, revision, folder, replace(settings, environment="uv"), read, sandbox)
        ignored |= {path: MadeFile(FILE, content) for path, content in survey.generated.items()}
    else:
        has_drifted = type(environment) is not Environment
        locked = terms.environment if has_drifted else environment
        if has_drifted or needs.differs:
            provision = lab.provision(Side.CHANGE, Tests.LOCKED)
            locked = _as_released(locked, provision.environment) if needs.differs else locked
        survey = Survey(locked, layout.import_roots, layout.own_names, ())
    moved = any(each.files for each in needs.toolchains)
    kept = unmoved(context, change) if moved else terms.toolchains
    return Given(settings, survey, ignored, before.inventory.lent, layout.cautious_patterns, provision, kept)


def _as_released(locked: Environment, given: Environment) -> Environment:
    """Main's version of the project. Later runs then get it, whichever the venv has."""
    found = {each.name: each for each in installed(sites(given))}
    own = (
        replace(each, version=now.version, entry_points=now.entry_points())
        if (now := found.get(each.name))
        else each
        for each in locked.own
    )
    return replace(locked, own=tuple(own))


def _taken_before(context: Context, guard: Guard, step: Step, given: Given) -> Agreement | None:
    """These very files may have passed before they were pushed, or under another commit."""
    wanted = (step.revision.tree, given.settings, given.survey.environment)
    for _, body in reversed(guard.followed):
        if body.passed and (body.terms.tree, body.terms.settings, body.terms.environment) == wanted:
            terms = replace(body.terms, commit=step.commit, main=guard.place.main)
            return Agreement(terms, load_followed(context.store, guard.owners, terms).inventory)
    return None


def _baseline(
    context: Context,
    guard: Guard,
    tree: Revision,
    commit: str,
    given: Given,
    sandbox: Sandbox,
    progress: Progress,
) -> Agreement:
    folder = guard.owners.terms.layout.folder
    taken = draft(context, tree, folder, sandbox, progress, as_base=True, given=given, needs_a_pass=True)
    return Agreement(replace(taken.terms, commit=commit, main=guard.place.main), taken.inventory)


def _require_as_much(before: Contract, taken: Agreement, lifted: Sequence[Finding]) -> None:
    """Otherwise spoiling this one run would unprotect a test for good."""
    named = {each for finding in lifted for each in (finding.test, finding.path)}
    protected = {
        each
        for baseline in before.baselines.values()
        for test in baseline.protected()
        for each in (test.id, test.file)
    }
    for idle in taken.inventory.idle_suites:
        if not protected.isdisjoint(idle.files - named):
            raise NotFollowed(f"The suite {idle.name} cannot run there now: {idle.cause}.")
    for baseline in taken.baselines.values():
        flaky = {entry.test for entry in baseline.unprotected if entry.reason == "flaky"}
        tests = (test for test in baseline.results if test.id in protected and test.id not in flaky)
        for test in (*tests, *(file for file in baseline.collection if file.file in protected)):
            if test.outcome in ("failed", "unfinished") and named.isdisjoint(
                (test.id, test.family, test.file)
            ):
                raise NotFollowed(f"{test.id} fails there now, though that commit passed.")


def _still_locked(
    context: Context,
    guard: Guard,
    tree: Revision,
    commit: str,
    given: Given,
    given_up: Collection[str],
    sandbox: Sandbox,
    progress: Progress,
) -> Agreement | None:
    """The owner's copies protect what they still pass on main, less what an approval gave up."""
    try:
        taken = _baseline(context, guard, tree, commit, given, sandbox, progress)
    except SetupError as refusal:
        if refusal.code in ("no-tests", "no-passing-tests"):
            return None
        raise
    baselines = {}
    for name, baseline in taken.baselines.items():
        tests = [
            t for t in baseline.protected() if any(each in given_up for each in (t.id, t.family, t.file))
        ]
        entries = (Unprotected(test.id, "replaced", "a merged approval") for test in tests)
        baselines[name] = replace(baseline, unprotected=(*baseline.unprotected, *entries))
    if not any(baseline.protected() for baseline in baselines.values()):
        return None
    inventory = replace(taken.inventory, baselines=baselines)
    return Agreement(replace(taken.terms, suite=context.store.put(encode(inventory))), inventory)
