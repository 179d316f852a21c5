"""Make a contract from a revision."""

import functools
import os
from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.commands import take_baselines
from ohx.checks.registry import require_known
from ohx.checks.settings.suite_commands import commands_of
from ohx.core.codec import encode
from ohx.core.contract import Agreement, Baseline, Contract, Inventory, Layout, Terms
from ohx.core.dependencies import Provision
from ohx.core.errors import BrokenTree, SetupError
from ohx.core.hints import Hint, Setting
from ohx.core.paths import has_python, name
from ohx.core.progress import Progress, no_progress
from ohx.core.runs import Lab, Purpose
from ohx.core.settings import Settings
from ohx.core.suites import IdleSuite
from ohx.core.toolchains import Toolchain
from ohx.core.tree import LockedFile, MadeFile, Revision
from ohx.environments import bytecode, generated
from ohx.environments.project import Modules
from ohx.environments.survey import Survey
from ohx.formats import pytest_config
from ohx.formats.settings import Reader, read_settings
from ohx.gate.absences import absences_at_locking, explaining_absences
from ohx.gate.approvals import signers_text
from ohx.gate.context import Context
from ohx.gate.environments import identify, ignored_files, shortfall_warnings
from ohx.gate.hidden_places import tasks_of
from ohx.gate.identity import own_version
from ohx.gate.labs import draw_seed, lab_at_locking
from ohx.gate.lent import lent_digests
from ohx.gate.lock_patterns import pattern_warnings, quarantine_warnings
from ohx.gate.lock_suites import LockedSuites, lock_suites
from ohx.gate.mainline import find_mainline, fork_point
from ohx.gate.owners import require_anchor, require_authority
from ohx.gate.service_locking import missing_services
from ohx.gate.toolchains import AtLocking
from ohx.git.remote import pinned_url
from ohx.lab.lending import loans_of
from ohx.lab.retry import flaky_at_locking
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import sign_contract
from ohx.store.ssh_signer import SshSigner
from ohx.suites.build import build
from ohx.suites.pytest.sides import likely_test_side
from ohx.suites.suite import LockedTests, Locking, Use
from ohx.suites.trees import without_caches
from ohx.trust.owners import CONTRACT
from ohx.trust.record import Record

# Rules compare these with their locked versions, which git may have pruned by then.
_COMPARED = (
    *(".py", ".pyi", ".toml", ".ini", ".cfg", ".yml", ".yaml", ".json", ".txt", ".lock", ".sh", ".mk"),
    *(".mod", ".sum"),
)


class Draft(Agreement, frozen=True):
    """A contract that is not signed yet."""

    revision: Revision
    signer: SshSigner | None = None  # None: the store's key will sign


class Given(Struct, frozen=True):
    """For a baseline that no owner looks at: all that would otherwise be taken from this machine as it is."""

    settings: Settings
    survey: Survey
    ignored: dict[str, MadeFile]
    lent: dict[str, dict[str, str]]
    cautious_patterns: bool
    provision: Provision | None = None
    toolchains: tuple[Toolchain, ...] = ()  # those whose packages are as they were
    hash_seed: int | None = None


class Company(Protocol):
    """Work that goes on beside a baseline."""

    def begin(self, guess: Callable[[], Agreement], test_bytes: int) -> None: ...

    def finish(self, locked: LockedSuites, settings: Settings) -> None: ...

    def may_have_upset(self, locked: LockedSuites, lab: Lab) -> bool: ...


def lock(context: Context, sandbox: Sandbox, progress: Progress, signer: SshSigner | None = None) -> Contract:
    def refuse_to_replace(records: Collection[Record]) -> None:
        if any(record.kind == "contract" for record in records):
            raise SetupError(
                "already-locked",
                "This project already has a contract, and `init` never replaces one.",
                "To make the present tests the contract, the owner runs `ohx accept`.",
            )

    revision, folder = context.repository.working(), context.project_folder()
    if project := context.project_at(folder):
        refuse_to_replace(project.records())
    require_anchor(context, (), signer, revision)
    return sign(
        context,
        replace(draft(context, revision, folder, sandbox, progress), signer=signer),
        refuse_to_replace,
    )


def draft(
    context: Context,
    revision: Revision,
    folder: str,
    sandbox: Sandbox,
    progress: Progress,
    *,
    as_base: bool = False,
    foreign: Collection[str] = (),
    needs_a_pass: bool = False,
    given: Given | None = None,
    use: Use = Use.EDITS,
    company: Company | None = None,
) -> Draft:
    """A contract `as_base` follows no branch. `foreign`: what a candidate wrote in the working tree."""
    repository = context.repository
    again = functools.partial(draft, context, revision, folder, sandbox, as_base=as_base, foreign=foreign)

    def read(path: str) -> bytes | None:
        return repository.read(revision.files[path]) if path in revision.files else None

    settings = given.settings if given else read_settings(read, folder)[1]
    require_known(settings.notes)
    follow_url = None if as_base else _follow_url(context, settings.follow)
    progress("Identifying the environment")
    found = given.survey if given else identify(context, revision, folder, settings, read, sandbox, foreign)
    config, _ = pytest_config.find(read, folder, found.environment.pytest_version or "9")
    ignored = given.ignored if given else ignored_files(context, revision, settings, found, foreign)
    layout = Layout(
        folder=folder,
        pytest_config=config,
        import_roots=found.import_roots,
        own_names=tuple(Modules([*revision.files, *ignored]).own_names(found.import_roots)),
        hash_seed=(given and given.hash_seed) or draw_seed(),
        cautious_patterns=given.cautious_patterns if given else as_base,
    )
    if company and settings.build is None:
        same = Given(settings, found, ignored, {}, layout.cautious_patterns, hash_seed=layout.hash_seed)
        tests = likely_test_side(revision.files, folder)[0]
        company.begin(
            lambda: again(no_progress, given=same, use=Use.GUESS),
            sum(len(read(path) or b"") for path in tests if path.endswith(".py")),
        )
    tasks = tasks_of(context, revision, layout.project_folder)
    lab = lab_at_locking(context, layout, settings, found.environment, sandbox, progress, tasks)
    if given and (provision := given.provision):
        lab.provision = lambda side, tests: provision
    known = given.toolchains if given else ()
    toolchains = AtLocking(context, revision, sandbox, not given and not foreign, known, progress)
    lab.supply = toolchains.supply
    tracked = without_caches(revision.files)
    built = build(lab, settings, tracked)
    if built.failure:
        cause = f"The `build` command failed: {built.failure}.\n{built.output}"
        remedy = "It runs with no network, with the environment's tools alone."
        if built.by_limit:
            raise SetupError("build-failed", cause, remedy)
        raise BrokenTree("build-failed", cause, remedy)
    ignored = {path: file for path, file in ignored.items() if path not in built.files}
    locking = Locking(
        tree={**ignored, **built.files, **tracked},
        tracked=tracked.keys(),
        read=lambda path: read(path) or b"",
        layout=layout,
        settings=settings,
        environment=found.environment,
        guessed_roots=found.guessed_roots,
        variables=list(os.environ),
        use=use,
        toolchain=toolchains.toolchain,
        commands=functools.partial(
            commands_of, lambda path: read(path) if path in tracked else None, tracked
        ),
    )
    with explaining_absences(locking, lab):
        try:
            locked = lock_suites(locking, lab)
        except SetupError as refusal:
            refusal.remedy = "\n".join(hint.text for hint in missing_services(locking, lab)) or refusal.remedy
            raise
    if company:
        progress("Running the locked tests")
        company.finish(locked, settings)
        if company.may_have_upset(locked, lab):
            return again(progress, use=use)
    suites, layout = locked.suites, locked.layout
    # With any of these, the machine may be why no test passes, and no work on the code would mend that.
    obstacles = [
        *map(Hint, shortfall_warnings(found.environment, (suite.baseline for suite in suites.values()))),
        *missing_services(locking, lab),
        *absences_at_locking(locking, lab),
    ]
    causes = [*(hint.text for hint in obstacles), *locked.warnings]
    suggested = [hint for hint in obstacles if hint.setting]
    if wanted := sorted({name for suite in suites.values() for name in suite.baseline.wanted_variables}):
        text = f"Tests that do not pass name {', '.join(wanted)}, which the sandbox leaves unset."
        suggested.append(Hint(text, Setting("pass_env", (*settings.pass_env, *wanted))))
    if not any(result.outcome == "passed" for suite in suites.values() for result in suite.baseline.results):
        if needs_a_pass or obstacles or not any(suite.baseline.unprotected for suite in suites.values()):
            if locked.idle and not has_python(tracked):
                raise _none_runs(locked.idle)
            raise _nothing_passes(suites.values(), [*causes, *(suite.in_words for suite in locked.idle)])
        causes.append(
            "No test passed at locking, so only a task can make a change READY. "
            "If some should have passed, install what they need, and run `ohx accept`."
        )
    baselines = {
        key: _with_flaky(s, lab) for key, s in suites.items() if s.baseline.test_files() or s.baseline.suite
    }
    lab.needs = tuple(toolchains.met)
    checkers = () if use is Use.GUESS else take_baselines(lab, settings, folder, locking.tree)

    progress("Signing")
    roots = {root for suite in suites.values() for root in (suite.layout or layout).import_roots}
    needed = generated.used(ignored, sorted(roots), {path for s in suites.values() for path in s.used})
    kept = {path for each in baselines.values() for path in (*each.locked, *each.test_files())}
    kept |= {path for suite in locked.idle for path in suite.files}
    ledgers = [run.ledger for run in lab.runs if run.ledger]
    inventory = Inventory(
        files=_stored_files(context, revision, kept, read),
        generated={p: LockedFile(ignored[p].mode, "", context.store.put(ignored[p].content)) for p in needed},
        baselines=baselines,
        idle_suites=locked.idle,
        left_out=locked.left_out,
        usual_attempts=frozenset(attempt.key for ledger in ledgers for attempt in ledger.attempts),
        fills_ledger=any(ledger.is_full for ledger in ledgers),
        lent=given.lent if given else lent_digests(loans_of(lab.launcher), context.store),
    )
    runs = [run for run in lab.runs if run.request.purpose is Purpose.BASELINE]
    in_doubt = {path for suite in suites.values() for path in suite.in_doubt}
    commit = revision.commit or repository.resolve("HEAD")
    main = None if as_base else find_mainline(repository, settings.follow)
    terms = Terms(
        ohx=own_version(),
        commit=commit,
        tree=revision.tree,
        settings=settings,
        layout=layout,
        environment=found.environment,
        toolchains=tuple(toolchains.met.values()),
        unmet=tuple(toolchains.unmet),
        suite=context.store.put(encode(inventory)),
        protected=sum(len(each.protected()) for each in baselines.values()),
        unprotected=sum(len(each.unprotected) for each in baselines.values()),
        baseline_seconds=round(sum(each.seconds for each in baselines.values()), 2),
        sandbox=runs[0].confinement,
        bytecode=bytecode.merged(context.store.cache("bytecode"), [r.bytecode for r in runs if r.bytecode]),
        follow_url=follow_url,
        main=main,
        forked_at=fork_point(repository, main, commit) if main else None,
        checks=checkers,
        hints=tuple(causes),
        suggested=tuple(suggested),
        warnings=(
            *pattern_warnings(settings, folder, tracked, in_doubt, layout.cautious_patterns),
            *quarantine_warnings(settings, baselines.values()),
        ),
    )
    return Draft(terms, inventory, revision)


def _none_runs(idle: Collection[IdleSuite]) -> SetupError:
    causes = "".join(f"\n  {suite.name} ({suite.origin}): {suite.cause}" for suite in idle)
    cause = f"No suite can run here, so there is nothing to protect:{causes}"
    return SetupError(
        "no-passing-tests", cause, "Install what they need, so that the tests pass, and try again."
    )


def _nothing_passes(suites: Collection[LockedTests], causes: Collection[str]) -> SetupError:
    unprotected = [entry for suite in suites for entry in suite.baseline.unprotected]
    if not unprotected:
        return SetupError(
            "no-tests",
            " ".join(["There are no tests here.", *(suite.remark for suite in suites), *causes]).strip(),
            "Add a test (a function `test_...` in a file `test_....py` that git does not ignore)."
            if suites
            else "Add a test that git does not ignore, for a runner that docs/languages.md lists.",
        )
    examples = "".join(f"\n  {entry.test}: {entry.cause or entry.reason}" for entry in unprotected[:5])
    return SetupError(
        "no-passing-tests",
        f"No test passes, so there is nothing to protect:{examples}",
        "\n".join(causes)
        or "Install the tests' dependencies in the project's .venv, or set `python` in ohx.toml.",
    )


def _with_flaky(suite: LockedTests, lab: Lab) -> Baseline:
    flaky = set(map(str, flaky_at_locking(suite.program, suite.baseline, lab)))
    entries = (replace(e, reason="flaky") if e.test in flaky else e for e in suite.baseline.unprotected)
    return replace(suite.baseline, unprotected=tuple(entries))


def sign(context: Context, draft: Draft, check: Callable[[tuple[Record, ...]], None]) -> Contract:
    """`check` sees the chain under the store's lock, and may refuse."""
    terms, repository = draft.terms, context.repository

    def check_all(records: tuple[Record, ...]) -> None:
        check(records)
        require_authority(records, draft.signer, CONTRACT)
        require_anchor(context, records, draft.signer, draft.revision)

    allowed = signers_text(repository, draft.revision)
    project = context.project_at(terms.layout.folder) or context.store.create_project(
        terms.layout.folder, [repository.root_commit(terms.commit)], repository.top.name
    )
    project.add_anchor(terms.commit)
    return sign_contract(
        project,
        draft,
        draft.revision.subject(),
        repository.user(),
        more={"signers": allowed} if allowed else {},
        check=check_all,
        signer=draft.signer,
    )


def _follow_url(context: Context, follow: str | None) -> str | None:
    if follow is None:
        return None
    remote, _, branch = follow.partition("/")
    url = context.repository.config(f"remote.{remote}.url")
    if not url or not branch:
        raise SetupError(
            "settings-bad-value",
            f"`follow` names {follow}, which is not a branch of one of this repository's remotes.",
            'Write it as follow = "origin/main".',
        )
    return pinned_url(url, context.repository.top)


def _stored_files(
    context: Context, revision: Revision, always: Collection[str], read: Reader
) -> dict[str, LockedFile]:
    committed = revision.files if revision.commit else context.repository.commit("HEAD", measured=False).files

    def is_kept(path: str) -> bool:
        compared = path.endswith(_COMPARED) or "." not in name(path)[1:]
        return compared or path in always or committed.get(path) != revision.files[path]

    kept = [path for path in revision.files if is_kept(path)]
    blobs = dict(zip(kept, context.store.put_all(read(path) or b"" for path in kept), strict=True))
    return {
        path: LockedFile(entry.mode, entry.oid, blobs.get(path)) for path, entry in revision.files.items()
    }
